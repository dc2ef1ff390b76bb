"""Where a check runs (an exercise's block, another machine, or ranks), and how it fails.

A check has to raise, or nbgrader would award its points. IPython asks an exception for
`_render_traceback_`, so the student reads a few lines about their own code, and never a hidden
check's source. The engine asks it for `check_result`.
"""

import dis
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from types import FrameType, FunctionType
from typing import Any

from todevice.language import _
from todevice.simulator import simulate
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.interrupts import WholeBlock
from todevice.simulator.lines import is_library
from todevice.tutor.checks.fresh import (
    fresh_machine,
    mps_variables_set_aside,
    names_restored,
    warnings_as_output,
)
from todevice.tutor.checks.ranks import on_ranks
from todevice.tutor.checks.result import CheckResult, check_title, error_result
from todevice.tutor.notes import note_for, note_lines
from todevice.tutor.notes.frames import file_label
from todevice.tutor.words import gpu_count


@dataclass
class _Tally:
    """What the running exercise has tested. Form alone must not be reported as a right answer."""

    forms: int = 0
    facts: int = 0
    running: tuple[str, str] = ("", "")  # its name, and the file of its check
    passed: dict[str, CheckResult] = field(default_factory=dict)  # the grader's evidence


_tally = _Tally()


def count_fact() -> None:
    _tally.facts += 1


def count_form() -> None:
    _tally.forms += 1


def has_passed(name: str) -> bool:
    return name in _tally.passed


def exercise(
    name: str,
    gpus: int = 1,
    memory: str | None = None,
    *,
    card: str | None = None,
    compute: bool = True,
    mps: bool = False,
    part: str = "",
) -> AbstractContextManager[None]:
    """Run one exercise's checks on a fresh, seeded machine. Print one line if they all pass.

    `part` names this check, if the answer has several.
    """
    cell = sys._getframe(1)
    fresh = _machine(gpus, mps, memory, card, compute, cell)
    return WholeBlock(_exercise(name, check_title(name, part), fresh, cell))


@contextmanager
def _exercise(
    name: str, title: str, fresh: AbstractContextManager[None], cell: FrameType
) -> Iterator[None]:
    _tally.forms = _tally.facts = 0
    outer, _tally.running = _tally.running, (name, cell.f_code.co_filename)
    try:
        if _is_empty_function(cell.f_globals.get(name)):
            raise found(NotAnswered(), looked_at=name, seen=_("a function that does nothing"))
        with names_restored(cell), warnings_as_output(), mps_variables_set_aside(), fresh:
            yield
    except Exception as error:
        file = cell.f_code.co_filename
        failure = error if isinstance(error, CheckFailed) else as_unanswered(error, name, file)
        if failure is None:
            attach_result(error, title, file)
            raise
        # A prediction runs no code, so the machine is beside the point.
        on = "" if _tally.forms else vars(error).get("machine", "")
        is_spoiler = bool(_tally.forms and _tally.facts)
        raise found(failure, exercise=title, machine=on, is_spoiler=is_spoiler) from None
    finally:
        _tally.running = outer
    is_form_only = _tally.forms and not _tally.facts
    _tally.passed[name] = CheckResult("recorded" if is_form_only else "passed", title)
    print(_tally.passed[name])


def machine(
    gpus: int = 0,
    mps: bool = False,
    memory: str | None = None,
    *,
    card: str | None = None,
    compute: bool = True,
) -> AbstractContextManager[None]:
    """Another fresh machine, inside an exercise. A failure in the block names the machine."""
    gpus = 1 if mps and gpus == 0 else gpus
    return WholeBlock(_machine(gpus, mps, memory, card, compute, cell=sys._getframe(1)))


@contextmanager
def _machine(
    gpus: int, mps: bool, memory: str | None, card: str | None, compute: bool, cell: FrameType
) -> Iterator[None]:
    with fresh_machine(simulate(gpus, memory, card=card, compute=compute, mps=mps)):
        try:
            with _failing_on_a_race(cell.f_code.co_filename):
                yield
        except Exception as error:
            name = (
                _("a simulated Mac")
                if mps
                else _("a simulated machine with {gpus}", gpus=gpu_count(gpus))
            )
            name += _(" ({detail})", detail=card) if card else ""
            vars(error).setdefault("machine", name)
            note_for(error, in_check=True)  # now, while the machine and the check's names exist
            raise


@contextmanager
def _failing_on_a_race(check_file: str) -> Iterator[None]:
    """A race comes before any other failure, since stale numbers may have caused that one."""
    order = running_machine().order
    try:
        yield
    except Exception:
        if order.first_race is None:
            raise
    if order.first_race:
        raise CheckFailed(order.first_race.describe(check_file)) from None


def ranks(
    function: Callable[..., object],
    *args: object,
    size: int = 2,
    env: Sequence[Mapping[str, object]] | None = None,
    timeout: float = 30,
) -> list[Any]:
    """Call `function(*args)` in `size` processes, as torchrun would. Return what each returned.

    Each is on a new machine like the running one. `env` has a dict of environment variables for
    each rank, in place of torchrun's. If a rank fails, or runs for `timeout` seconds, so does this.
    """
    outcome = on_ranks(function, args, size, env, timeout, *_tally.running)
    if not isinstance(outcome, CheckResult):
        return outcome
    kind = CheckFailed if any(_tally.running) else RankFailed
    failure = NotAnswered() if outcome.state == "unanswered" else kind(outcome.details())
    failure.result = outcome
    raise failure


def _is_empty_function(answer: Any) -> bool:
    """Whether the body is only `...`, `pass` or a docstring."""
    if not isinstance(answer, FunctionType):
        return False
    steps = [s for s in dis.get_instructions(answer) if s.opname not in ("RESUME", "NOP")]
    allowed = ("LOAD_CONST", "LOAD_COMMON_CONSTANT", "RETURN_CONST", "RETURN_VALUE")
    return all(s.opname in allowed and s.argval is None for s in steps)


class CheckFailed(AssertionError):
    """The answer ran, and did something other than what the task asks."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.result = CheckResult("failed", message=message)

    @property
    def message(self) -> str:
        return self.result.details()

    def check_result(self) -> CheckResult:
        return self.result

    def __str__(self) -> str:
        return str(self.result)

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


class NotAnswered(CheckFailed):
    """There is no answer to check yet."""

    def __init__(self, message: str | None = None) -> None:
        if message is None:
            message = _("Write your answer in the cell above and run it.")
        super().__init__(message)
        self.result = CheckResult("unanswered", message=message)


class RankFailed(CheckFailed):
    """From `ranks` in a demonstration, where there is nothing to pass."""

    def __str__(self) -> str:
        return self.message


def found(failure: CheckFailed, **fields: Any) -> CheckFailed:
    """`failure`, with more fields of its result filled in."""
    failure.result = replace(failure.result, **fields)
    return failure


def as_unanswered(error: Exception, exercise: str, check_file: str) -> CheckFailed | None:
    """What to raise in place of `error`, if it shows that an answer is missing."""
    where = list(traceback.walk_tb(error.__traceback__))[-1][0]
    # A stub has no message. PyTorch's own NotImplementedErrors do, and are real errors.
    if isinstance(error, NotImplementedError) and not error.args:
        advice = _("Replace `raise NotImplementedError()` above and run that cell.")
    elif isinstance(error, NameError) and where.f_code.co_filename == check_file:
        advice = _(
            "`{name}` does not exist: run the cells above first. If your answer's cell is empty, "
            'run todevice.starter("{exercise}") in it.',
            name=error.name,
            exercise=exercise,
        )
    else:
        return None
    cause = _students_part(error, check_file)
    return found(NotAnswered(advice), lines=cause.lines, error=cause.error)


def attach_result(error: Exception, exercise: str, check_file: str, rank: str = "") -> None:
    """Make IPython show only the student's frames. The error's type and text stay as they are."""
    result = _students_part(error, check_file)
    if result.lines:
        message = (
            _("Your code raised an error on {rank}:", rank=rank)
            if rank
            else _("Your code raised an error:")
        )
    elif rank:
        message = _(
            "The check tried to use your answer, and that raised an error on {rank}:", rank=rank
        )
    else:
        message = _("The check tried to use your answer, and that raised an error:")
    machine = vars(error).get("machine", "")
    result = replace(result, exercise=exercise, machine=machine, message=message)

    def check_result() -> CheckResult:
        # Notes are read late, because others may add one while the error travels up.
        notes = [*getattr(error, "__notes__", []), *note_lines(error)]
        return replace(result, note="\n".join(notes).strip("\n"))

    vars(error)["check_result"] = check_result
    vars(error)["_render_traceback_"] = lambda: str(check_result()).splitlines()


def _students_part(error: Exception, check_file: str) -> CheckResult:
    def place_of(file: str) -> str | None:
        return None if file == check_file or is_library(file) else file_label(file)

    return error_result(error, place_of)
