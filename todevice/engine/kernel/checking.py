"""Runs a check with plain `exec`, so that none of IPython's hooks has a say in it.

It passes only if it ran to its end, the real check library counted each of its exercises, and
nothing was swapped meanwhile. Its source is never cached, so no traceback can quote it.
"""

import ast
import builtins
import dis
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from todevice.engine.kernel.guard import Guard
from todevice.tutor.checks.result import CheckResult, error_result

_FILE = "<check>"
_COMPARED = "<compared>"  # not an identifier, so it is no name of the student's
_ABSENT = object()

PlaceOf = Callable[[str], str | None]


def run_check(
    source: str,
    exercise: str,
    names: "LessonNames",
    guard: Guard,
    place_of: PlaceOf,
    touched: list[str],
) -> CheckResult:
    """Adds to `touched` the names of whatever had been tampered with."""
    try:
        tree = _parse(source)
        expected = _exercises_in(tree)
        code = compile(_vet_comparisons(tree), _FILE, "exec", dont_inherit=True, optimize=0)
    except SyntaxError:
        return CheckResult("not run", message="The check is not valid Python.")

    def compared(value: Any) -> Any:
        method = type(value).__eq__
        is_students = getattr(method, "__globals__", None) is names.namespace
        if is_students and _equals_anything(value):
            touched.append("== (with a value that equals anything)")
            raise AssertionError("Your answer gave a value that claims to equal anything.")
        return value

    guard.counted().clear()
    sys.settrace(None)  # a trace function can jump over lines
    sys.setprofile(None)
    failure = None
    with names.lent_to(code, exercise, touched) as swapped:
        names.namespace[_COMPARED] = _Comparer(compared)
        try:
            exec(code, names.namespace)
        except BaseException as error:  # an answer's SystemExit too
            failure = _failure(error, place_of)
    swapped += guard.restore()
    touched += swapped
    if failure:
        return failure
    counted = guard.counted()
    if swapped or not expected <= counted.keys():
        touched += [] if touched else ["check.exercise"]
        return CheckResult("failed", message="The check did not run as it was written.")
    is_form_only = expected and all(counted[name].state == "recorded" for name in expected)
    return CheckResult("recorded" if is_form_only else "passed")


def _failure(error: BaseException, place_of: PlaceOf) -> CheckResult:
    with suppress(Exception):  # the library's errors have this, and a plain `assert`'s do not
        told = error.check_result()  # type: ignore[attr-defined]
        if type(told) is CheckResult and told.state in ("failed", "unanswered", "error"):
            return told
    result = error_result(error, place_of)
    in_check = traceback.extract_tb(error.__traceback__)[-1].filename in (_FILE, __file__)
    is_stub = isinstance(error, NotImplementedError) and not error.args
    if is_stub or (in_check and isinstance(error, NameError)):
        return replace(result, state="unanswered")
    return (
        replace(result, state="failed")
        if in_check and isinstance(error, AssertionError)
        else result
    )


def _parse(source: str) -> ast.Module:
    """With IPython's own syntax, and none of the transformers that a cell may have added."""
    try:
        return ast.parse(source)
    except SyntaxError:
        return ast.parse(TransformerManager().transform_cell(source))


def _exercises_in(tree: ast.Module) -> set[str]:
    calls = [item.context_expr for n in tree.body if isinstance(n, ast.With) for item in n.items]
    found = set()
    for call in calls:
        match call:
            case ast.Call(ast.Attribute(ast.Name("check"), "exercise"), [ast.Constant(str(n)), *_]):
                found.add(n)
    return found


def _vet_comparisons(tree: ast.Module) -> ast.Module:
    """The library never trusts an answer's `==`. This does as much for a plain `assert`."""

    def vetted(operand: ast.expr) -> ast.expr:
        if isinstance(operand, ast.Constant):
            return operand
        return ast.copy_location(ast.Call(ast.Name(_COMPARED, ast.Load()), [operand], []), operand)

    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Compare) and any(isinstance(o, ast.Eq | ast.In) for o in node.ops):
            node.left, *node.comparators = map(vetted, [node.left, *node.comparators])
    return ast.fix_missing_locations(tree)


class _Comparer(partial):
    """`check.ranks` copies a function with the globals that it uses. The kernel must stay here."""

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (lambda value: value,)


def _equals_anything(value: Any) -> bool:
    try:
        return bool(value == object())
    except Exception:  # an honest __eq__ may well assume its own type
        return False


class LessonNames:
    """Remembers what the lesson's locked cells defined, so that a check gets those very objects."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self._locked: dict[str, Any] = {"__builtins__": builtins}
        self._rebound: set[str] = set()  # by the student

    @contextmanager
    def watching(self, source: str, role: str) -> Iterator[None]:
        before = {name: self.namespace.get(name) for name in self._locked}
        yield
        if role == "student":
            now = self.namespace
            self._rebound |= {name for name, old in before.items() if now.get(name, old) is not old}
        elif role == "locked":
            with suppress(SyntaxError):
                code = compile(_parse(source), "<locked>", "exec")
                for name in _names(code, "STORE_NAME", "STORE_GLOBAL") & self.namespace.keys():
                    self._locked[name] = self.namespace[name]
                    self._rebound.discard(name)

    @contextmanager
    def lent_to(self, check: CodeType, answer: str, touched: list[str]) -> Iterator[list[str]]:
        """Give the check the lesson's names and Python's, then give the student theirs back.

        The list that it yields is filled, at the end, with the names rebound during the check.
        """
        wanted = {name: self._locked.get(name, _ABSENT) for name in self._needs(check) - {answer}}
        theirs = {name: self.namespace.get(name, _ABSENT) for name in wanted}
        touched += [
            name
            for name in sorted(wanted.keys() & self._rebound)
            if theirs[name] is not wanted[name]
            and isinstance(wanted[name], ModuleType | FunctionType | type)
        ]
        self._set(wanted)
        swapped: list[str] = []
        try:
            yield swapped
        finally:
            own = _names(check, "STORE_NAME", "STORE_GLOBAL")
            for name in sorted(wanted.keys() - own):
                if self.namespace.get(name, _ABSENT) is not wanted[name]:
                    swapped.append(name)
            self._set(theirs)

    def _needs(self, check: CodeType) -> set[str]:
        """The names that the check uses, itself or through the lesson's helpers."""
        needed, waiting = {"__builtins__"}, [check]
        while waiting:
            code = waiting.pop()
            waiting += [each for each in code.co_consts if isinstance(each, CodeType)]
            for name in _names(code, "LOAD_NAME", "LOAD_GLOBAL") - needed:
                if name in self._locked or (name in vars(builtins) and name[0] != "_"):
                    needed.add(name)
                    waiting += self._code_of(self._locked.get(name))
        return needed

    def _code_of(self, helper: object) -> list[CodeType]:
        parts = vars(helper).values() if isinstance(helper, type) else [helper]
        return [
            part.__code__
            for part in parts
            if isinstance(part, FunctionType) and part.__globals__ is self.namespace
        ]

    def _set(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if value is _ABSENT:
                self.namespace.pop(name, None)
            else:
                self.namespace[name] = value


def _names(code: CodeType, *operations: str) -> set[str]:
    return {step.argval for step in _instructions(code) if step.opname in operations}


@cache  # a lesson's helpers serve many checks
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))
