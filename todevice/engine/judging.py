"""The way in: rebuild a notebook on its lesson, run it, and judge each exercise."""

import asyncio
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from nbformat import NotebookNode

from todevice.course import cells, code
from todevice.course.materials import Materials
from todevice.course.template import Template
from todevice.engine import tampering
from todevice.engine.output import clean
from todevice.engine.processes.environment import KERNEL, imports_for
from todevice.engine.processes.forked import ForkingLauncher, WarmProcess
from todevice.engine.processes.shelf import Shelf
from todevice.engine.processes.spawned import SpawningLauncher
from todevice.engine.rebuilding import Rebuilt, rebuild
from todevice.engine.running import NotebookRun, Step, show_error
from todevice.engine.verdict import EngineError, Limits, Verdict
from todevice.language import ENGLISH, _, speaking
from todevice.tutor.checks.result import CheckResult, CodeLine

Launcher = ForkingLauncher | SpawningLauncher
CAN_FORK = sys.platform == "linux"  # macOS has fork, but its own libraries can crash after one
_MOST_REASONS = 20


class Engine:
    """Judges notebooks, one at a time for each thread that calls it.

    With `isolated`, student code runs in a sandbox that covers `hidden`, or not at all. Without
    `shell`, a cell's `!command` does nothing. The slow imports of `lessons` are made once for all
    kernels, in `warm` if `head_start` has begun them. Verdicts are in `language`.
    """

    def __init__(
        self,
        lessons: Iterable[Template] = (),
        limits: Limits | None = None,
        *,
        isolated: bool = True,
        hidden: Sequence[Path] = (),
        shell: bool = True,
        warm: WarmProcess | None = None,
        language: str = ENGLISH,
    ) -> None:
        self.limits = limits or Limits()
        self._imports = imports_for("\n".join(lesson.code for lesson in lessons))
        self._hidden = list(hidden) if isolated else None
        self._shell, self._warm, self._language = shell, warm, language
        self._launcher: Launcher | None = None
        self._shelf = Shelf()
        self._is_open = True
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        if self._hidden is not None and not CAN_FORK:
            raise EngineError("No sandbox could be started: only Linux has one.")
        return self

    def __exit__(self, *_: object) -> None:
        """Ends every kernel. A thread that is still judging gets an EngineError."""
        with self._lock:
            self._is_open = False
        if self._launcher:
            self._launcher.close()
        self._shelf.close()

    def judge(self, notebook: NotebookNode, lesson: Template) -> Verdict:
        """The verdict on a student's notebook, as `course.reading` gives it."""
        return self.run(rebuild(notebook, lesson))

    def run(self, rebuilt: Rebuilt) -> Verdict:
        """Puts the outputs into the rebuilt notebook itself."""
        with speaking(self._language):
            return self._run(rebuilt)

    def _run(self, rebuilt: Rebuilt) -> Verdict:
        verdict = Verdict(rebuilt.notebook, unanswered=rebuilt.unanswered)
        verdict.repairs, verdict.notes = list(rebuilt.repairs), list(rebuilt.notes)
        run = NotebookRun(verdict, self.limits, rebuilt.modules, self._shell)
        while not (rebuilt.is_blank or run.finished):
            process = self._open_launcher().start(self._shelve(rebuilt.materials))
            # Windows' default loop cannot wait on ZeroMQ's sockets.
            with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as loop:
                loop.run(run.continue_on(process))
            self._open_launcher()  # a kernel that we ended ourselves is no crash of the student's
        _judge_exercises(verdict, run, rebuilt)
        reasons = dict.fromkeys([*_suspicions(run.steps, rebuilt.modules), *verdict.review])
        verdict.review = [clean(text) for text in reasons][:_MOST_REASONS]
        del verdict.notes[_MOST_REASONS:]
        return verdict

    def _shelve(self, materials: Materials) -> str | None:
        with self._lock:
            try:
                return self._shelf.put(materials.digest, materials.contents)
            except OSError as error:
                raise EngineError(f"The lesson's files could not be copied: {error}") from error

    def _open_launcher(self) -> Launcher:
        with self._lock:
            if not self._is_open:
                raise EngineError("The engine is closed.")
            if self._launcher is None and CAN_FORK:
                self._launcher = ForkingLauncher(self._take_warm(), self.limits, self._hidden)
            elif self._launcher is None:
                # Our own modules must be there to be guarded. Others are left to the lesson.
                ours = [name for name in self._imports if name.startswith("todevice")]
                self._launcher = SpawningLauncher(self.limits, ours)
            return self._launcher

    def _take_warm(self) -> WarmProcess:
        modules = [*KERNEL, *self._imports]
        if self._warm and self._warm.modules <= set(modules):
            self._warm.load(modules)
            return self._warm
        if self._warm:
            self._warm.close()
        return WarmProcess(modules)


def _suspicions(steps: list[Step], modules: Mapping[str, str]) -> list[str]:
    own = {step.label: step.cell.source for step in steps if step.role == "student"} | dict(modules)
    return [f"{label} {found}" for label, text in own.items() for found in tampering.findings(text)]


def _judge_exercises(verdict: Verdict, run: NotebookRun, rebuilt: Rebuilt) -> None:
    if run.cut_short and (left := [step for step in run.steps if not step.done]):
        verdict.review.insert(0, f"the notebook {run.cut_short} before the end of {left[0].label}")
    results = {
        cells.grade_id(check.cell): _judge(check, work, rebuilt, run.cut_short)
        for check, work in _checks_with_work(run.steps)
    }
    skipped = CheckResult("not run", message=_("The lesson does not run this check when grading."))
    for cell in filter(cells.is_check, verdict.notebook.cells):
        result = replace(results.get(cells.grade_id(cell), skipped), exercise=cells.title(cell))
        verdict.checks[cells.grade_id(cell)] = result
        if not result.passed:  # also as an output, so that nbgrader's scoring agrees
            show_error(cell, result.state, str(result))


def _checks_with_work(steps: list[Step]) -> Iterator[tuple[Step, list[Step]]]:
    """Each check, and the student's cells that lead up to it or to its answer's earlier checks."""
    earlier: dict[str, list[Step]] = {}
    work: list[Step] = []
    for before, step in zip([None, *steps], steps, strict=False):
        if before and before.role == "check" and step.role != "check":
            work = []
        if step.role == "student":
            work.append(step)
        elif step.role == "check":
            known = earlier.get(step.exercise, [])
            earlier[step.exercise] = known + [each for each in work if each not in known]
            yield step, earlier[step.exercise]


def _judge(check: Step, work: list[Step], rebuilt: Rebuilt, cut_short: str) -> CheckResult:
    """A check knows only that it found no right answer. The student's cells may tell why."""
    if rebuilt.is_blank:
        return CheckResult("unanswered")
    if not check.done:
        return CheckResult(
            "not run", message=_("Not checked: the notebook {failed} first.", failed=cut_short)
        )
    answers = [step for step in work if cells.is_answer(step.cell)]
    answer = next((each for each in answers if each.exercise == check.exercise), None)
    answer = answer or next(reversed(answers), None)
    result = check.result
    if result and result.passed:
        return result
    if answer and answer.exercise in rebuilt.unanswered:
        return CheckResult("unanswered")
    if check.loss:
        why = _("When it was checked, your answer {failed}.", failed=check.loss.text)
        return CheckResult(check.loss.state, message=why)
    if result is None:
        return CheckResult("not run", message=_("There is no evidence that the check ran."))

    asked = rebuilt.asks_for.get(answer.exercise, frozenset()) if answer else frozenset()
    later = work[work.index(answer) + 1 :] if answer else []
    retries = [step for step in later if asked & code.read(step.cell.source).binds]
    is_missing = result.state == "unanswered"
    # Any of their cells may have been meant to define a missing answer.
    for step in [*retries[-1:], *filter(None, [answer]), *(reversed(work) if is_missing else [])]:
        if step.loss:
            return CheckResult(
                step.loss.state, message=_("Your answer's cell {failed}.", failed=step.loss.text)
            )
        if step.result and (is_missing or not code.read(step.cell.source).statements):
            return replace(step.result, message=_("Your answer's cell did not finish:"))
        if step.result and not result.error:
            return replace(result, lines=step.result.lines, error=step.result.error)
    return (_misspelling(asked, work) or _unfinished(result)) if is_missing else result


def _misspelling(asked: Iterable[str], work: list[Step]) -> CheckResult | None:
    """If the student defined nearly the name that is asked for, and not that name."""
    defining = {
        name: CodeLine(step.place, statement.line, "", statement.text.partition("\n")[0])
        for step in work
        for statement in code.read(step.cell.source).statements
        for name in statement.binds
        if not statement.is_blank
    }
    others = sorted(defining.keys() - set(asked))
    for wanted in sorted(set(asked) - defining.keys()):
        for name in get_close_matches(wanted, others, n=1):
            what, lines = _("the name of your answer"), (defining[name],)
            return CheckResult("failed", looked_at=what, seen=name, wanted=wanted, lines=lines)
    return None


def _unfinished(result: CheckResult) -> CheckResult:
    """The student wrote something, but the check still met the blank that they were given."""
    if result.lines:
        return replace(result, state="error", message=_("Your answer stops at this line:"))
    if result.error:
        return replace(
            result, state="error", message=_("Your cells do not define what is asked for:")
        )
    return replace(result, state="failed", message="" if result.seen else result.message)
