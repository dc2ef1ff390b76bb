"""The timeline of a few steps, in an audit's page."""

from xml.etree import ElementTree

import pytest
import torch

import todevice
from todevice.tutor.audit.excerpt import EarlySteps


def words_of_timeline(steps, device="cuda"):
    with todevice.simulate(compute=False), todevice.trace() as recording:
        early = EarlySteps(recording)
        x = torch.empty(4096, 4096, device=device) if device == "cuda" else torch.ones(2, 2)
        for step in range(1, steps + 1):
            x @ x
            early.on_step(step)
    return list(ElementTree.fromstring(early.timeline().svg).itertext())


@pytest.mark.parametrize(("steps", "title"), [(3, "Steps 2 to 3"), (40, "Steps 5 to 7")])
def test_a_gpu_with_work_queued_is_drawn_busy(steps, title):
    words = words_of_timeline(steps)
    assert words[0].startswith(title)
    assert words[words.index("cuda:0 computes") + 1] == "100%"
    assert any(each.startswith("Limited by arithmetic") for each in words)


def test_too_few_steps_or_no_gpu_show_the_whole_run():
    assert words_of_timeline(2)[0] == "Timeline (modelled, not measured)"
    assert words_of_timeline(9, "cpu") == ["Timeline: nothing ran on a GPU."]
