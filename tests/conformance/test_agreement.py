"""The simulator against the recorded answers of real CUDA PyTorch."""

import pytest
import torch

from . import recordings
from .agreement import measure
from .backends import on_simulator
from .case import OTHER_VALUES
from .suites import scripts, statements

VERDICTS = 0.995
FIRST_LINES = 0.95
# Another torch has other samples; this many in common shows that they are still being matched up.
SHARED_WITH_THE_RECORDING = 0.75


@pytest.fixture(autouse=True)
def one_thread():
    """As when recording: the choice of CPU convolution, hence its error, depends on it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def assert_exact(agreement):
    assert agreement.verdicts.total
    assert not agreement.disagreements, "\n".join([*agreement.disagreements, agreement.figures()])
    assert "not in the recording" not in agreement.left_out, "record again: see README.md"


@pytest.mark.parametrize("case", list(scripts.cases("")), ids=lambda case: case.name)
def test_script_finishes(case):
    assert list(on_simulator([case])) == [scripts.FINISHES]


@pytest.mark.parametrize("topic", sorted(path.stem for path in statements.FOLDER.glob("*.txt")))
def test_statements_match_exactly(topic):
    assert_exact(measure("statements", on_simulator, f"{topic}: "))


@pytest.mark.parametrize("suite", ["combinations", "dtypes"])
def test_suite_matches_exactly(suite):
    agreement = measure(suite, on_simulator)
    assert agreement.verdicts.total >= SHARED_WITH_THE_RECORDING * len(recordings.load(suite))
    assert not agreement.disagreements, "\n".join([*agreement.disagreements, agreement.figures()])


def test_a_mac_gives_the_answers_that_were_written_down():
    assert_exact(measure("mac", on_simulator))


def test_programs_match_to_the_byte():
    assert_exact(measure("programs", on_simulator))


def test_held_out_programs_match_to_the_byte():
    agreement = measure("programs-held-out", on_simulator)
    # Only figures, so that a failure does not show what to tune to.
    agreed, total = agreement.whole_answers.agreed, len(recordings.load("programs-held-out"))
    assert agreed == total, agreement.figures()


@pytest.mark.parametrize("suite", ["operators", "operators-held-out"])
def test_operators_meet_the_targets(suite):
    agreement = measure(suite, on_simulator)
    figures = agreement.figures()
    assert agreement.verdicts.total >= SHARED_WITH_THE_RECORDING * len(recordings.load(suite))
    assert agreement.verdicts.share >= VERDICTS, figures
    assert agreement.first_lines.share >= FIRST_LINES, figures
    assert agreement.values.total
    assert not [text for text in agreement.disagreements if OTHER_VALUES in text], figures
