"""One notebook's way through as many kernels as it takes.

A cell that hangs or kills the kernel is dropped. A new kernel quietly runs the cells before it
again, checks apart, and goes on after it. An interrupt would be cheaper, but can be caught, and
may leave the simulator half way through an operator.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from nbformat import NotebookNode
from nbformat.v4 import new_output

from todevice.course import cells
from todevice.engine.client import CellRun, KernelLoss, Stopwatch, connected
from todevice.engine.output import bounded, clean
from todevice.engine.processes.environment import START_SECONDS, KernelProcess
from todevice.engine.verdict import Limits, Verdict
from todevice.language import _, current
from todevice.tutor.checks.result import CheckResult, State

Owner = Literal["check", "locked", "lesson", "student"]


@dataclass
class Step:
    """A cell to run, and what came of it."""

    cell: NotebookNode
    label: str  # for the instructor
    done: bool = False
    was_killed: bool = False
    loss: KernelLoss | None = None
    result: CheckResult | None = None  # of a check, or of another cell's error

    @property
    def exercise(self) -> str:
        return cells.exercise(self.cell)

    @property
    def role(self) -> Owner:
        if cells.is_answer(self.cell) or cells.is_added(self.cell):
            return "student"
        if cells.is_check(self.cell):
            return "check"
        return "locked" if cells.grade_id(self.cell) else "lesson"

    @property
    def place(self) -> str:
        """What the student is told that the cell is."""
        if cells.is_answer(self.cell):
            return _("Your answer to {exercise}", exercise=self.exercise)
        is_own = self.role == "student" and not cells.is_inherited(self.cell)
        return _("A cell of your own") if is_own else _("A cell of the lesson")


class NotebookRun:
    """Fills in the outputs of the verdict's notebook, and its notes on how the cells behaved."""

    def __init__(
        self, verdict: Verdict, limits: Limits, modules: Mapping[str, str], shell: bool
    ) -> None:
        self.steps: list[Step] = []
        self._verdict, self._limits = verdict, limits
        self._first_orders = {"modules": modules, "no_shell": not shell}
        self._stopwatch = Stopwatch()
        self._output_left = limits.notebook_output_bytes
        for number, cell in enumerate(verdict.notebook.cells, 1):
            if cell.cell_type == "code":
                cell.outputs, cell.execution_count = [], None
                if cell.source.strip() and cells.SLOW not in cells.tags(cell):
                    self.steps.append(Step(cell, cells.label(number, cell)))

    @property
    def cut_short(self) -> str:
        """Why no more cells may run, if so."""
        if self._stopwatch.is_starved:
            return _("was given too little of the computer's time")
        if self._stopwatch.given >= self._limits.notebook_seconds:
            return _(
                "ran out of its {seconds} seconds", seconds=f"{self._limits.notebook_seconds:g}"
            )
        return ""

    @property
    def finished(self) -> bool:
        return bool(self.cut_short) or all(step.done for step in self.steps)

    async def continue_on(self, process: KernelProcess) -> None:
        """Run cells until the end, or until this kernel is lost."""
        limits, stopwatch = self._limits, self._stopwatch
        extra: dict[str, Any] = self._first_orders
        async with connected(process, limits) as client:
            for step in self.steps:
                if step.loss or (step.done and step.role == "check"):
                    continue
                orders = {"role": step.role, "exercise": step.exercise, "place": step.place}
                orders["language"] = current()
                # A first import can take minutes on a slow disk.
                is_setup = step is self.steps[0] and step.role == "locked"
                seconds = max(limits.cell_seconds, START_SECONDS if is_setup else 0)
                seconds = min(seconds, limits.notebook_seconds - stopwatch.given)
                room = 0 if step.done else min(limits.cell_output_bytes, self._output_left)
                run = await client.run_cell(
                    step.cell.source, orders | extra, stopwatch, seconds, room
                )
                extra = {}
                self._verdict.starved = stopwatch.is_starved
                self._verdict.cell_seconds += run.seconds
                if run.loss and run.loss.was_killed and not step.was_killed:
                    step.was_killed = True  # it gets a second try
                elif not (run.loss and stopwatch.is_starved):
                    self._record(step, run)
                if run.loss or self.cut_short:
                    return

    def _record(self, step: Step, run: CellRun) -> None:
        verdict = self._verdict
        if not step.done:
            self._keep_outputs(step, run)
            step.result = _read_result(run.report)
            if isinstance(touched := run.report.get("touched"), list):
                found = "found a change to" if step.role == "check" else "changed"
                verdict.review += [f"{step.label} {found} {clean(x, 80)}" for x in touched[:5]]
        if run.loss:
            step.loss = run.loss
            verdict.notes.append(f"{step.label} {run.loss.text}")
            if step.role in ("locked", "lesson"):
                self._lesson_failed(step, run.loss.text)
            show_error(step.cell, run.loss.state, f"This cell {run.loss.text}.")
        elif not run.report:
            verdict.review.append(f"the kernel gave no report on {step.label}")
        elif step.result and step.role == "locked" and cells.MAY_RAISE not in cells.tags(step.cell):
            self._lesson_failed(step, f"raised {clean(step.result.error, 160)}")
        step.done = True

    def _lesson_failed(self, step: Step, how: str) -> None:
        """The installation may be at fault, and not the student."""
        self._verdict.review.append(f"{step.label}, which is the lesson's own, {how}")
        if not any(each.done and each.role == "student" for each in self.steps):
            self._verdict.setup_error = self._verdict.setup_error or f"{step.label} {how}"

    def _keep_outputs(self, step: Step, run: CellRun) -> None:
        step.cell.outputs = run.outputs
        step.cell.execution_count = 1 + sum(each.done for each in self.steps)
        self._output_left = max(0, self._output_left - run.budget.spent)
        if run.budget.was_cut:
            self._verdict.notes.append(f"the output of {step.label} was cut")
            run.outputs.append(new_output("stream", name="stdout", text="\n[Output cut here.]\n"))
        if step.role == "check":
            # nbgrader reads stderr as a failure, and a result as a number of points.
            step.cell.outputs = [
                NotebookNode(each, name="stdout") if "text" in each else each
                for each in run.outputs
                if each.output_type in ("stream", "display_data")
            ]


def _read_result(report: dict[str, Any]) -> CheckResult | None:
    try:
        result = CheckResult.from_dict(bounded(report["result"]))
        str(result)  # fails if a field is of the wrong type
    except (LookupError, TypeError, AttributeError, RecursionError):
        return None
    return result if result.state in get_args(State) else None


def show_error(cell: NotebookNode, state: State, message: str) -> None:
    name = state.title().replace(" ", "")
    error = new_output("error", ename=name, evalue=message, traceback=message.splitlines())
    cell.outputs = [*(each for each in cell.outputs if each.output_type != "error"), error]
