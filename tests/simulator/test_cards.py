import tomllib
from importlib import resources

import pytest
import torch

import todevice
from todevice import check
from todevice.cli import main
from todevice.simulator import lifecycle
from todevice.simulator.hardware.cards import card_like, card_named, real_cards
from todevice.tutor import notes

CARDS = {
    "T4": ("Tesla T4", (7, 5), 15),
    "V100": ("Tesla V100-SXM2-16GB", (7, 0), 16),
    "A100": ("NVIDIA A100-SXM4-40GB", (8, 0), 40),
    "H100": ("NVIDIA H100 80GB HBM3", (9, 0), 79),
    "RTX3060": ("NVIDIA GeForce RTX 3060", (8, 6), 12),
    "RTX3090": ("NVIDIA GeForce RTX 3090", (8, 6), 24),
    "RTX4090": ("NVIDIA GeForce RTX 4090", (8, 9), 24),
}


@pytest.mark.parametrize("card", real_cards())
def test_a_card_answers_as_itself(card):
    with todevice.simulate(card=card):
        name, capability = torch.cuda.get_device_name(), torch.cuda.get_device_capability()
        assert (name, capability, round(torch.cuda.mem_get_info()[1] / 2**30)) == CARDS[card]
        assert torch.cuda.is_bf16_supported(including_emulation=False) == (capability >= (8, 0))
        assert torch.cuda.is_tf32_supported() == (capability >= (8, 0))
    assert card_like(name) == card_named(card)


def test_memory_that_is_given_wins():
    with todevice.simulate(memory="1GiB", card="rtx 4090"):
        assert torch.cuda.mem_get_info()[1] == 2**30
        assert "4090" in torch.cuda.get_device_name()


@pytest.mark.parametrize("card", ["K80", "default", "", 4])
def test_an_unknown_card_lists_the_known(card):
    with pytest.raises(ValueError, match="card must be one of T4, V100, A100"):
        todevice.simulate(card=card)


def test_each_figure_names_a_source():
    file = resources.files("todevice.simulator.hardware") / "cards.toml"
    table = tomllib.loads(file.read_text(encoding="utf-8"))
    sources = table.pop("sources")
    cited = {
        row[field][1] for row in table.values() for field in row.keys() - {"name", "device_type"}
    }
    assert cited == set(sources)


def test_a_spawned_process_has_the_same_card(run):
    script = """
        import torch
        def show(rank):
            print(torch.cuda.get_device_name())
        if __name__ == "__main__":
            torch.multiprocessing.spawn(show)
    """
    assert run(script, card="T4")[:2] == (0, "Tesla T4\n")


@pytest.mark.parametrize(
    ("first", "seen"), [("pass", 1), ("cuda.device_count()", 1), ("cuda.is_available()", 2)]
)
def test_the_driver_reads_the_visible_gpus_when_first_asked(run, monkeypatch, first, seen):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    script = f"""
        import os
        from torch import cuda
        {first}
        os.environ["CUDA_VISIBLE_DEVICES"] = "1"
        cuda.init()
        print(cuda.device_count())
    """
    assert run(script, gpus=2)[:2] == (0, f"{seen}\n")


def test_the_command_takes_a_card_and_skips_the_arithmetic(tmp_path, capfd):
    script = tmp_path / "script.py"
    code = "print(torch.cuda.get_device_name(), torch.ones(2, device='cuda').sum().item())"
    script.write_text(f"import torch\n{code}", encoding="utf-8")
    with pytest.warns(UserWarning, match="placeholder"):
        assert main(["run", "--card", "V100", "--no-compute", str(script)]) == 0
    assert capfd.readouterr().out == "Tesla V100-SXM2-16GB 0.0\n"


def test_setup_and_a_check_take_a_card(monkeypatch, capsys):
    monkeypatch.setenv("TODEVICE_BACKEND", "simulated")
    monkeypatch.setattr(notes, "install", lambda: None)
    try:
        todevice.setup(card="T4")
        with check.exercise("anything", card="H100"):
            assert torch.cuda.get_device_capability() == (9, 0)
        assert torch.cuda.get_device_name() == "Tesla T4"
    finally:
        lifecycle.stop()
    assert "1 GPU (Tesla T4)." in capsys.readouterr().out
