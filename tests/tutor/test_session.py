from unittest import mock

import pytest
import torch

from todevice import setup, simulate
from todevice.simulator import lifecycle
from todevice.tutor import session
from todevice.tutor.doctor import facts

TRY_THE_GPU = session._failure_to_compute


@pytest.fixture(autouse=True)
def computer(monkeypatch, tmp_path):
    """Stands in for the real machine: no NVIDIA card, until a test gives it some GPUs."""

    def give(gpus):
        # Torch's own `is_available` asks this, and the simulator replaces it while it runs.
        monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", lambda: gpus, raising=False)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: torch._C._cuda_getDeviceCount())
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Tesla T4")

    give(0)
    monkeypatch.setattr(session, "_failure_to_compute", lambda kind: "")
    monkeypatch.delenv("TODEVICE_BACKEND", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(facts, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(facts.shutil, "which", lambda name: None)
    session._real_machine.cache_clear()
    yield give
    lifecycle.stop()
    session._real_machine.cache_clear()


def test_a_laptop_gets_the_simulator_and_keeps_its_tensors_on_a_rerun(capsys):
    setup()
    x = torch.ones(2, device="cuda")
    setup()
    assert (x + 1).device == torch.device("cuda:0")
    assert capsys.readouterr().out == "Using a simulated CUDA machine with 1 GPU.\n" * 2


def test_another_number_of_gpus_is_another_machine():
    setup()
    x = torch.ones(2, device="cuda")
    setup(gpus=2)
    assert torch.cuda.device_count() == 2
    with pytest.raises(RuntimeError, match="another machine"):
        x + 1
    setup(gpus=0)
    assert not torch.cuda.is_available()


def test_a_rerun_clears_a_device_side_assert():
    setup()
    with pytest.raises(torch.AcceleratorError):
        torch.ones(2, device="cuda")[torch.tensor([5], device="cuda")].item()
    setup()
    assert torch.ones(1, device="cuda").item() == 1


def test_real_cuda_is_used_when_it_has_enough_gpus(computer, capsys):
    computer(1)
    setup(gpus=2)
    assert torch.cuda.device_count() == 2
    setup()
    assert torch.cuda.device_count() == 1
    assert capsys.readouterr().out.splitlines() == [
        "Using a simulated CUDA machine with 2 GPUs.",
        "Using real CUDA: 1 GPU (Tesla T4).",
    ]


@pytest.mark.parametrize(
    "error",
    [
        "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors",
        "CUDA error: CUDA-capable device(s) is/are busy or unavailable\nCUDA kernel errors",
        "CUDA out of memory. Tried to allocate 2.00 MiB.",
    ],
)
def test_a_gpu_that_cannot_compute_is_passed_over_with_the_reason(
    computer, monkeypatch, capsys, error
):
    computer(1)
    monkeypatch.setattr(session, "_failure_to_compute", TRY_THE_GPU)
    with mock.patch("torch.ones", side_effect=RuntimeError(error)):
        session._real_machine()
    setup()
    using, why = capsys.readouterr().out.splitlines()
    assert using == "Using a simulated CUDA machine with 1 GPU."
    assert f"cannot use: {error[:18]}" in why and "Tried" not in why and "errors" not in why
    assert torch.ones(1, device="cuda").item() == 1


def test_the_simulator_can_be_forced_and_let_go(computer, monkeypatch, capsys):
    computer(3)
    monkeypatch.setenv("TODEVICE_BACKEND", " Simulated ")
    setup()
    assert "simulated" in capsys.readouterr().out
    monkeypatch.delenv("TODEVICE_BACKEND")
    setup()
    assert "real CUDA: 3 GPUs" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("backend", "error", "message"),
    [
        ("cuda", RuntimeError, "real CUDA with 1 GPU, but PyTorch finds no GPU here"),
        ("gpu", ValueError, "must be 'simulated', 'cuda' or 'mps', not 'gpu'"),
    ],
)
def test_a_back_end_that_cannot_be_had(monkeypatch, backend, error, message):
    monkeypatch.setenv("TODEVICE_BACKEND", backend)
    with pytest.raises(error, match=message):
        setup()
    assert not torch.cuda.is_available()


@pytest.mark.parametrize(
    ("vendor", "build", "visible", "reason"),
    [
        ("0x10de", None, None, "CPU-only build"),
        ("0x10de", "13.0", None, "driver is missing"),
        ("0x10de", "13.0", "", "CUDA_VISIBLE_DEVICES"),
        ("0x8086", None, None, None),
    ],
)
def test_a_card_that_torch_cannot_use(
    tmp_path, monkeypatch, capsys, vendor, build, visible, reason
):
    (tmp_path / "card").mkdir()
    (tmp_path / "card" / "vendor").write_text(f"{vendor}\n", encoding="ascii")
    monkeypatch.setattr(torch.version, "cuda", build)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    setup()
    _, *notes = capsys.readouterr().out.splitlines()
    assert [reason in note for note in notes] == ([True] if reason else [])
    assert torch.ones(1, device="cuda").is_cuda


def test_inside_a_block_the_block_s_machine_is_kept(capsys):
    with simulate(gpus=2):
        x = torch.ones(1, device="cuda:1")
        setup()
        assert (x + 1).item() == 2
        with pytest.raises(RuntimeError, match=r"asks for 3 GPUs.*with 2 GPUs"):
            setup(gpus=3)
    assert capsys.readouterr().out == "Using a simulated CUDA machine with 2 GPUs.\n"


def test_a_bad_count_leaves_the_machine_running():
    setup()
    with pytest.raises(ValueError, match="gpus must be a whole number"):
        setup(gpus="2")
    assert torch.cuda.device_count() == 1
