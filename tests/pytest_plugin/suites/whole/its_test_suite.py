"""For `--simulate-gpus 2`. In order: each fault comes before a test that it could harm."""

import subprocess
import sys
import unittest

import pytest
import torch

GLOBAL = torch.ones(3, device="cuda")


def fail_a_kernel():
    return GLOBAL[torch.tensor([7], device="cuda")]


@pytest.fixture(autouse=True)
def waits_before():
    torch.cuda.synchronize()


@pytest.fixture
def fails_afterwards():
    yield
    fail_a_kernel()


@pytest.fixture(scope="module")
def fails_first():
    fail_a_kernel()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_it_began_before_collection(kept):
    assert kept.tolist() == [2, 2, 2]


def test_mixing():
    torch.nn.functional.layer_norm(GLOBAL, (3,), torch.ones(3))


class TestOlderStyle(unittest.TestCase):
    def test_mixing_in_unittest(self):
        GLOBAL + torch.ones(3)


def test_an_assert():
    fail_a_kernel().cpu()


def test_an_expected_assert():
    with pytest.raises(RuntimeError, match="device-side assert"):
        fail_a_kernel().cpu()
    with pytest.raises(RuntimeError, match="device-side assert"):
        GLOBAL + 1


def test_an_unseen_assert():
    fail_a_kernel()


def test_an_unseen_assert_and_a_failure():
    fail_a_kernel()
    raise ValueError("its own fault")


def test_an_unseen_assert_and_a_skip():
    fail_a_kernel()
    pytest.skip("too late")


def test_an_assert_in_teardown(fails_afterwards):
    pass


@pytest.mark.simulate
def test_an_assert_in_a_wide_fixture_of_a_marked_test(fails_first):
    pass


@pytest.mark.simulate(gpus=3)
def test_a_marker_wins_over_the_flag():
    assert torch.cuda.device_count() == 3
    assert torch.cuda.memory_allocated() == 0


def test_tensors_stay_usable(kept):
    assert (GLOBAL.to("cuda:1") + kept).tolist() == [3, 3, 3]


def test_a_race():
    copy = GLOBAL.to("cpu", non_blocking=True)
    copy.sum()


def test_a_subprocess_has_the_machine():
    code = "import torch; print(torch.cuda.device_count())"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"2"


def test_state_is_left_behind():
    torch.cuda.set_device(1)


def test_and_stays_as_on_hardware():
    assert torch.cuda.current_device() == 1
