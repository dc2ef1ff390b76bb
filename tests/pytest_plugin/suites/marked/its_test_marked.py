"""For pytest with no flag."""

import os
import subprocess
import sys

import pytest
import torch

from todevice.simulator.hardware.machine import Machine


@pytest.fixture(scope="module")
def wide():
    assert Machine.running is None
    yield
    assert Machine.running is None


@pytest.fixture
def narrow():
    tensor = torch.ones(2, device="cuda:1")
    yield tensor
    assert tensor.sum().item() == 2


@pytest.mark.simulate(gpus=2)
def test_with_fixtures(narrow, wide):
    assert str(narrow.device) == "cuda:1"
    torch.cuda.set_device(1)


@pytest.mark.simulate(2, "1GiB", card="T4", compute=False)
def test_every_argument_on_a_fresh_machine():
    assert (torch.cuda.device_count(), torch.cuda.current_device()) == (2, 0)
    assert "T4" in torch.cuda.get_device_name()
    assert torch.cuda.get_device_properties(0).total_memory == 2**30
    assert not Machine.running.computes


@pytest.mark.simulate
def test_an_unseen_assert():
    torch.ones(3, device="cuda")[torch.tensor([7], device="cuda")]


@pytest.mark.simulate(gpus=3)
class TestTheClosestMarkerWins:
    def test_of_the_class(self):
        assert torch.cuda.device_count() == 3

    @pytest.mark.simulate(mps=True)
    def test_a_mac_and_its_subprocess(self):
        assert not torch.cuda.is_available()
        code = "import torch; print(torch.ones(1, device='mps').device)"
        assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"mps:0"


@pytest.mark.parametrize("n", [pytest.param(n, marks=pytest.mark.simulate(n)) for n in (0, 1, 4)])
def test_a_machine_for_each_parameter(n):
    assert torch.cuda.device_count() == n


@pytest.mark.parametrize(
    "_",
    [
        pytest.param("gpus", marks=pytest.mark.simulate(gpus=99)),
        pytest.param("name", marks=pytest.mark.simulate(gpu=1)),
    ],
)
def test_bad(_):
    pass


def test_an_unmarked_test_has_no_machine(tmp_path):
    assert Machine.running is None
    assert "TODEVICE_RUN_MACHINE" not in os.environ


@pytest.mark.simulate(gpus=2)
def test_the_last_ends_its_machine_before_wide_fixtures(narrow, wide):
    assert narrow.is_cuda
