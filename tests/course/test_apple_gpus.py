"""The Mac lesson's predictions are what the simulated Mac does, and a real one may differ."""

import re
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import todevice
from tests.course.toy import ROOT
from tests.exercises.course import exercises_of
from todevice.course import layout
from todevice.course.files import read_notebook

LESSON = layout.Lesson(ROOT, "15-apple-gpus")
SOURCES = {cell.id: cell.source for cell in read_notebook(LESSON.source).cells}
EXERCISES = {exercise.name: exercise for exercise in exercises_of(LESSON.name)}


def outcomes(task, **machine):
    """What each line of a task does, by the name in its comment."""
    found = {}
    for line, name in re.findall(r"^(.+)  # (\w+)$", SOURCES[task], re.MULTILINE):
        with todevice.simulate(**machine), warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            kind = torch.accelerator.current_accelerator().type
            names = {"np": np, "torch": torch, "x": torch.ones(3, device=kind)}
            names["pixels"] = np.array([0, 128, 255], dtype=np.uint8)
            try:
                exec(line.replace("mps", kind), names)
                found[name] = "warning" if warned else "neither"
            except (AssertionError, RuntimeError, TypeError):
                found[name] = "error"
    return found


def answers_to(name):
    names = {}
    exec(EXERCISES[name].solution, {}, names)
    return names


def test_the_lines_said_to_fail_do_so_only_on_a_mac():
    words = {"error": "fails", "neither": "works"}
    on_mac = outcomes("predict-float64-task", mps=True)
    assert {name: words[each] for name, each in on_mac.items()} == answers_to("predict_float64")
    assert set(outcomes("predict-float64-task", gpus=1).values()) == {"neither"}


def test_the_predicted_errors_and_warnings_are_the_macs():
    assert outcomes("predict-habits-task", mps=True) == answers_to("predict_habits")


@pytest.mark.parametrize("error", [IndexError, torch.AcceleratorError])
def test_a_mac_that_notices_the_bad_label_does_not_stop_the_lesson(error, monkeypatch, capsys):
    def strict(*arguments, **options):
        raise error("Target 3 is out of bounds.")

    monkeypatch.setattr(F, "cross_entropy", strict)
    exec(SOURCES["bad-label"], {"torch": torch, "F": F, "device": "cpu"})
    assert "Target 3 is out of bounds." in capsys.readouterr().out
