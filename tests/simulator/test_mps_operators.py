"""Operators on the simulated Mac. tests/conformance/mac has what a real one can be asked too."""

import itertools
import re
import warnings

import pytest
import torch
import torch.nn.functional as F

import todevice


def test_the_fallback_warns_once_a_machine_and_a_trace_shows_its_copies(monkeypatch):
    monkeypatch.setenv("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    for _ in range(2):
        with todevice.simulate(mps=True), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            x = torch.rand(4, 8, device="mps", requires_grad=True)
            with todevice.trace() as trace:
                x.mode()
            F.pdist(x).sum().backward()
            assert x.grad.device.type == "mps"
        assert [str(each.message)[:25] for each in caught] == ["The operator 'aten::mode'"]
        assert (trace.count_bytes(to="cpu"), trace.count_bytes(to="mps")) == (128, 16 + 32)
        assert trace.syncs == 3


def test_no_kernel_of_cudas_runs_and_one_hot_does_not_wait():
    with todevice.simulate(mps=True):
        x, labels = torch.rand(2, 4, 8, device="mps"), torch.tensor([0, 1], device="mps")
        layers = [torch.nn.BatchNorm1d(4), torch.nn.LSTM(8, 8), torch.nn.Conv1d(4, 4, 1)]
        layers = [layer.to("mps") for layer in layers]
        with todevice.trace() as trace:
            for layer in layers:
                layer(x)
            F.scaled_dot_product_attention(x[None], x[None], x[None])
            F.one_hot(labels, 2)
    names = " ".join(group.name for groups in trace.kernels.by_card.values() for group in groups)
    assert "native_batch_norm" in names
    assert not re.search("cudnn|mkldnn|flash|efficient", names)
    assert not trace.syncs


@pytest.mark.parametrize(
    "write",
    [
        *("x[at] = 7", "x.scatter_(0, at, 7)", "x.index_fill_(0, at, 7)"),
        *("x.index_add_(0, at, x[:2] + 1)", "x.index_copy_(0, at, x[:2] + 1)"),
    ],
)
def test_a_write_with_a_bad_index_spares_the_elements_that_it_did_not_name(write):
    with todevice.simulate(mps=True):
        x, at = torch.ones(3, device="mps"), torch.tensor([2, 5], device="mps")
        exec(write, {"torch": torch, "x": x, "at": at})
        with pytest.raises(torch.AcceleratorError, match="index 5 is out of bounds"):
            torch.mps.synchronize()
        assert x[:2].tolist() == [1, 1]


@pytest.mark.parametrize("read", ["x[:0][at]", "x[:0].gather(0, at)", "x[0].index_select(0, at)"])
def test_an_index_into_no_rows_fails_once_in_torchs_own_words(read):
    def failure(device):
        x, at = torch.ones(3, device=device), torch.tensor([2], device=device)
        with pytest.raises((IndexError, RuntimeError)) as error:
            eval(read, {"x": x, "at": at})
        return error.type, str(error.value)

    wanted = failure("cpu")
    with todevice.simulate(mps=True):
        assert failure("mps") == wanted
        torch.mps.synchronize()


@pytest.mark.filterwarnings("ignore:.* will fall back")
@pytest.mark.parametrize("gpu", ["mps", "cuda"])
def test_ctc_loss_takes_its_lengths_from_any_device(gpu, monkeypatch):
    def loss_and_gradient(*devices):
        scores = torch.linspace(0, 3, 40).view(5, 2, 4).to(devices[0]).requires_grad_()
        given = zip(([[1, 2], [3, 0]], [5, 4], [2, 1]), devices[1:], strict=True)
        loss = torch.nn.CTCLoss()(scores, *(torch.tensor(row, device=at) for row, at in given))
        loss.backward()
        assert loss.device == scores.grad.device == scores.device
        return loss.cpu(), scores.grad.cpu()

    wanted = loss_and_gradient(*["cpu"] * 4)
    monkeypatch.setenv("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    with todevice.simulate(mps=gpu == "mps"):
        for devices in itertools.product(("cpu", gpu), repeat=4):
            torch.testing.assert_close(loss_and_gradient(*devices), wanted)
