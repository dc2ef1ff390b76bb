"""The cheat sheet's snippets run in order on each machine, and do what their comments say."""

import warnings
from pathlib import Path

import pytest
import torch

import todevice
from tests.docs.test_troubleshooting import SNIPPET
from todevice import check

PAGE = (Path(__file__).parents[2] / "docs" / "cheat-sheet.md").read_text(encoding="utf-8")
MOVE, TRAIN, CHECKPOINT, MEASURE, SPEED, PROFILE, TUNE, PORTABLE = SNIPPET.findall(PAGE)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*snippets):
    names = {}
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        exec("".join(snippets), names)
    return names


@pytest.mark.parametrize(("gpus", "place"), [(0, "cpu"), (1, "cuda:0"), (2, "cuda:0")])
def test_the_page_runs_and_everything_ends_on_the_device(gpus, place):
    with todevice.simulate(gpus=gpus):
        names = run(MOVE, TRAIN, CHECKPOINT, MEASURE)
        for name in ("x", "mask", "model", "optimizer", "losses", "guesses"):
            check.on_device(names[name], place, name)
        assert names["array"].tolist() == names["x"].tolist()
        assert not any(loss.requires_grad for loss in names["losses"])
        if gpus:
            assert names["milliseconds"] > 0
            assert names["peak_bytes"] > torch.cuda.memory_allocated()


@pytest.mark.parametrize(
    ("gpus", "card", "dtype"),
    [(0, None, torch.float32), (1, "T4", torch.float16), (2, "A100", torch.bfloat16)],
)
def test_the_fast_settings_suit_the_card(gpus, card, dtype, request):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    with todevice.simulate(gpus=gpus, card=card):
        features = run(MOVE, SPEED)["features"]
        assert features.dtype == dtype and features.is_contiguous(memory_format=torch.channels_last)
    assert torch.backends.cuda.matmul.allow_tf32


@pytest.mark.parametrize(
    ("machine", "place"), [({"gpus": 0}, "cpu"), ({"gpus": 1}, "cuda:0"), ({"mps": True}, "mps:0")]
)
def test_the_portable_snippet_finds_each_kind_of_device(machine, place):
    with todevice.simulate(**machine):
        scores = run(MOVE, PORTABLE)["scores"]
        check.on_device(scores, place, "scores")
        assert scores.dtype == (torch.float16 if place == "cuda:0" else torch.float32)


def test_training_waits_once_and_copies_only_pinned_batches():
    with todevice.simulate():
        names = run(MOVE)
        with todevice.trace() as traced:
            exec(TRAIN, names)
    assert traced.syncs == 1
    assert traced.copies == traced.count_copies(pinned=True) == 2 * len(names["losses"])


@pytest.mark.parametrize(("saved_with", "loaded_with"), [(1, 0), (0, 1)])
def test_a_checkpoint_resumes_on_another_machine(saved_with, loaded_with):
    save, load = CHECKPOINT.split("\n\n")
    with todevice.simulate(gpus=saved_with):
        weights = run(MOVE, TRAIN, save)["model"].weight.tolist()
    with todevice.simulate(gpus=loaded_with):
        names = run(MOVE, load)
        assert names["model"].weight.tolist() == weights
        check.on_device(names["optimizer"], names["device"], "the optimizer's state")


@pytest.mark.parametrize("gpus", [0, 1])
def test_fine_tuning_changes_what_was_unfrozen_and_not_the_copy(gpus):
    with todevice.simulate(gpus=gpus):
        names = run(MOVE, TUNE)
        net, best = names["net"], names["best"]
        net(torch.rand(2, 3, 32, 32, device=names["device"])).sum().backward()
        names["tuner"].step()
        changed = [key for key, each in net.state_dict().items() if not best[key].equal(each.cpu())]
    assert {key.partition(".")[0] for key in changed} == {"layer4", "fc"}
    assert not any("running" in key for key in changed)


@pytest.mark.filterwarnings("ignore:.*(times are modelled|Profiler clears events)")
@pytest.mark.parametrize("gpus", [0, 1])
def test_the_profile_has_two_steps_with_their_loading(gpus, capsys):
    with todevice.simulate(gpus=gpus):
        names = run(MOVE, TRAIN)
        exec(PROFILE, names)
    assert ("Self CUDA" in capsys.readouterr().out) == bool(gpus)
    assert Path("trace.json").read_text(encoding="utf-8").count("enumerate(DataLoader)") == 2
