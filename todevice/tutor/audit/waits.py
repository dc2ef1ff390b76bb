"""`wait-in-loop`: the CPU reads a value in every step, only to add it up, store it or log it.

That it waits is seen on the clock. That it need not is read from the source, by following the value
to each of its uses. Any use that is not plainly bookkeeping makes the wait a needed one.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from todevice.language import N_
from todevice.simulator.hardware.clock import Activity
from todevice.simulator.hardware.machine import running_machine
from todevice.tutor.audit import source
from todevice.tutor.audit.report import Finding
from todevice.tutor.audit.source import FUNCTIONS, Stack, around, last_name
from todevice.tutor.audit.steps import Loop
from todevice.tutor.words import time_text

_MOST_BYTES = 4096  # a larger result is brought to the CPU to make room on the GPU
_LOOPS = (ast.For, ast.While)
_STORES = {"append", "extend", "update"}
_LOGS = re.compile(
    r"p?print\w*|log|log_\w+|info|debug|write|writerow|add_scalars?|set_postfix\w*|set_description\w*"
)
_CONVERTS = {
    *("float", "int", "str", "repr", "round", "format", "abs", "sum", "min", "max", "dict", "list"),
    *("item", "tolist", "numpy", "cpu", "detach", "mean", "exp", "sqrt", "array", "join", "dumps"),
}
_PASSES_ON = (
    *(ast.BinOp, ast.UnaryOp, ast.FormattedValue, ast.keyword, ast.Starred),
    *(ast.Tuple, ast.List, ast.Dict, ast.ListComp, ast.DictComp, ast.GeneratorExp, ast.Attribute),
)
_TIMERS = re.compile(r"time|perf_counter|monotonic|now\b|clock", re.IGNORECASE)

_READS = (
    N_(
        "The CPU waits for the GPU in every step, for a value that is only added up, stored or "
        "logged."
    ),
    N_(
        "Read it only now and then, such as every 50 steps. Until then keep it on the GPU, as in "
        "`total += loss.detach()`."
    ),
)
_SYNCHRONIZES = (
    N_("The CPU waits for the GPU in every step, though nothing is timed or read here."),
    N_("Remove this call. PyTorch waits by itself wherever a value is needed."),
)
_LONG = N_("For {time} of a step's {step}, the CPU cannot prepare the next one.")
_SHORT = N_(
    "Little as yet: {time} of a step's {step}. It grows once the GPU has more work to finish."
)


@dataclass
class _Waits:
    turns: int = 0
    seconds: float = 0


class NeedlessWaits:
    def __init__(self) -> None:
        self._in_this_turn: dict[tuple[Stack, bool], float] = defaultdict(float)
        self._tallies: dict[tuple[Loop, Stack, bool], _Waits] = defaultdict(_Waits)
        self._is_small_download = False

    def on_copy(self, copy: Activity) -> None:
        self._is_small_download = copy.destination == "cpu" and copy.nbytes <= _MOST_BYTES

    def on_wait(self, wait: Activity) -> None:
        is_read = wait.name in ("item", "print") or (
            wait.name == "copy" and self._is_small_download
        )
        order = running_machine().order
        could_race = order.has_side_streams or order.shares_cpu_memory
        is_idle = wait.name == "synchronize" and not could_race
        if (is_read or is_idle) and source.is_users_own_call():
            self._in_this_turn[source.current_stack(), is_read] += wait.end - wait.start

    def on_step(self, loop: Loop | None) -> None:
        if loop:
            for key, seconds in self._in_this_turn.items():
                tally = self._tallies[loop, *key]
                tally.turns, tally.seconds = tally.turns + 1, tally.seconds + seconds
        self._in_this_turn.clear()

    def findings(self) -> Iterator[Finding]:
        by_statement = defaultdict(list)
        for (loop, stack, is_read), tally in self._tallies.items():
            if not loop.is_every_step(tally.turns) or _is_between_epochs(stack, loop.stack):
                continue
            if _is_bookkeeping(stack[0].node, stack, set()) if is_read else _is_untimed(stack):
                statement = around(stack[0].node, ast.stmt)
                by_statement[loop, statement, is_read].append((stack[0].line, tally.seconds))
        for (loop, _, is_read), waits in by_statement.items():
            message, change = _READS if is_read else _SYNCHRONIZES
            time, step = (
                sum(seconds for _, seconds in waits) / loop.turns,
                loop.usual_step().total(),
            )
            yield source.finding(
                "wait-in-loop",
                min(line for line, _ in waits),
                *(message, _LONG if time > step / 20 else _SHORT, change),
                weight=time,
                time=time_text(min(time, step)),
                step=time_text(step),
            )


def _loop_around(node: Any) -> Any:
    outer = node and around(node, (*_LOOPS, *FUNCTIONS))
    return outer if isinstance(outer, _LOOPS) else None


def _is_between_epochs(wait: Stack, step: Stack) -> bool:
    """Whether the wait is outside the loop over batches, which had only one batch in this run."""
    for call in (each.node for each in step):
        loop = _loop_around(call)
        stepper = last_name(getattr(getattr(call, "func", None), "value", ast.Pass()))
        if (
            isinstance(loop, ast.For)
            and stepper
            and stepper in map(last_name, ast.walk(loop.target))
        ):
            loop = _loop_around(loop)  # that one goes through the optimizers
        if loop:
            return set(ast.walk(loop)).isdisjoint(each.node for each in wait)
    return False


def _is_untimed(stack: Stack) -> bool:
    for instruction in stack:
        if (node := instruction.node) is None:
            return False
        scope = around(node, (*_LOOPS, *FUNCTIONS, ast.Module))
        calls = (each.func for each in ast.walk(scope) if isinstance(each, ast.Call))
        if any(_TIMERS.search(ast.unparse(call)) for call in calls):
            return False
        if isinstance(scope, _LOOPS):
            break
    return True


def _is_bookkeeping(node: Any, stack: Stack, seen: set[Any]) -> bool:
    """Whether the value of `node` decides nothing before the loop's next turn."""
    if node is None:
        return False
    if node in seen:
        return True
    seen.add(node)
    parent = node.parent
    if isinstance(node, ast.Call) and (call := last_name(node.func)) not in _CONVERTS:
        if isinstance(parent, ast.Expr) and _LOGS.fullmatch(call):
            return True
        if isinstance(parent, ast.Expr) and call in _STORES:
            return _is_only_kept(getattr(node.func, "value", node.func), stack, seen)
    user: Any = parent if isinstance(node, ast.expr | ast.keyword) else node
    match user:
        case ast.Expr():
            return True
        case (
            ast.JoinedStr()
            | ast.BinOp(ast.Constant(str()), ast.Mod())
            | ast.Call(ast.Attribute(ast.Constant(str()), "format"))
        ):
            return True  # text is for people to read, whichever function shows it
        case ast.Assign(targets):
            return all(_is_only_kept(target, stack, seen) for target in targets)
        case ast.AugAssign(target) | ast.AnnAssign(target):
            return _is_only_kept(target, stack, seen)
        case ast.Return():
            function = around(user, FUNCTIONS).name
            outer = next((at for at, s in enumerate(stack) if s.code.co_name == function), None)
            callers = () if outer is None else stack[outer + 1 :]
            return bool(callers) and _is_bookkeeping(callers[0].node, callers, seen)
        case ast.Call(function):
            name = last_name(function)
            is_known = name in _CONVERTS or name in _STORES or _LOGS.fullmatch(name)
            return bool(is_known) and _is_bookkeeping(user, stack, seen)
        case ast.Compare(ops=[ast.Is() | ast.IsNot()]):  # asks whether there is a value yet
            return True
        case ast.IfExp(test):
            return test is not node and _is_bookkeeping(user, stack, seen)
        case ast.Subscript(value):
            return value is node and _is_bookkeeping(user, stack, seen)
    return isinstance(user, _PASSES_ON) and _is_bookkeeping(user, stack, seen)


def _is_only_kept(target: Any, stack: Stack, seen: set[Any]) -> bool:
    """Whether every use of this variable, in the loop or else in its function, is bookkeeping."""
    if isinstance(target, ast.Tuple | ast.List):
        return all(_is_only_kept(each, stack, seen) for each in target.elts)
    while isinstance(target, ast.Subscript):
        target = target.value
    scope, name = around(target, (*_LOOPS, *FUNCTIONS, ast.Module)), ast.unparse(target)
    if isinstance(target, ast.Attribute) and isinstance(scope, FUNCTIONS):
        scope = around(scope, ast.ClassDef) or scope  # its other methods can read it
    if re.search("sched|buffer|replay|memory|param_group", name, re.IGNORECASE):
        return False  # these act on what they are given
    parts = [*scope.body, *([scope.test] if isinstance(scope, ast.While) else [])]
    use: Any
    for use in (node for part in parts for node in ast.walk(part)):
        if last_name(use) == last_name(target) and hasattr(use, "ctx") and ast.unparse(use) == name:
            is_written = isinstance(use.ctx, ast.Store) or (
                isinstance(use.parent, ast.Subscript) and isinstance(use.parent.ctx, ast.Store)
            )
            is_counted = isinstance(use.parent, ast.Call) and last_name(use.parent.func) == "len"
            is_emptied = getattr(use.parent, "attr", "") in ("clear", "reset")
            if not (is_written or is_counted or is_emptied or _is_bookkeeping(use, stack, seen)):
                return False
    return True
