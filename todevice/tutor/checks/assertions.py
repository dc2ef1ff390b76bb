"""`todevice.check`: the assertions that grade an exercise, and the `blocks` that they run in.

    with check.exercise("double"):
        result = double(torch.ones(2), torch.device("cuda"))
        check.on_device(result, "cuda:0", "the result", hint="A move returns a new tensor.")

The body always runs on a fresh simulated machine, so a forgotten move fails on every computer.
Every assertion raises. `what` is a noun phrase for the value; `hint` names the idea to look at
again.
"""

import ast
import operator
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

import torch

from todevice.language import N_, _, lesson_text, sentences
from todevice.simulator.hardware.kinds import KINDS
from todevice.tutor.checks import truths
from todevice.tutor.checks.blocks import (
    CheckFailed,
    NotAnswered,
    count_fact,
    count_form,
    exercise,
    found,
    has_passed,
    machine,
    ranks,
)
from todevice.tutor.checks.budgets import missed
from todevice.tutor.checks.compare import describe, differences, movable_tensors
from todevice.tutor.words import listed

__all__ = [
    "CheckFailed",
    "NotAnswered",
    "at_least",
    "at_most",
    "choice",
    "close",
    "equal",
    "exercise",
    "machine",
    "on_device",
    "ranks",
    "reveal",
    "same_device",
    "that",
]


def that(condition: object, message: str, hint: str = "") -> None:
    """`condition` is true. If it is not, `message` says what was seen and what was wanted."""
    count_fact()
    if not condition:
        raise found(CheckFailed(lesson_text(message)), hint=lesson_text(hint))


def on_device(value: object, device: torch.device | str, what: str, hint: str = "") -> None:
    """Every tensor in `value` is on `device`, and there is at least one.

    `value` is a tensor, a module (its parameters and buffers), an optimizer (its state), or lists,
    tuples and dicts of these.
    """
    _begin(value, what)
    wanted = _full_name(device)
    tensors = list(movable_tensors(value))
    if not tensors:
        _mismatch(what, describe(value), _("a tensor on {device}", device=wanted), hint)
    strays = [(path, tensor) for path, tensor in tensors if str(tensor.device) != wanted]
    if strays:
        path, tensor = strays[0]
        saw = _("a tensor on {device}", device=tensor.device)
        if more := len(strays) - 1:
            saw = _(
                "a tensor on {device} (and {more} more in the wrong place)",
                device=tensor.device,
                more=more,
            )
        _mismatch(what, saw, _("a tensor on {device}", device=wanted), hint, path)


def same_device(value: object, device: torch.device | str, what: str, hint: str = "") -> None:
    """`value` is a `torch.device` that means the same place as `device`, however it is spelt."""
    _begin(value, what)
    if not isinstance(value, torch.device):
        if type(value) is str:
            hint = _("torch.device(name) makes a device from its name.")
        _mismatch(what, describe(value), _("a torch.device"), hint)
    if _full_name(value) != _full_name(device):
        _mismatch(what, str(value), str(device), hint)


def close(
    actual: object,
    expected: object,
    what: str,
    hint: str = "",
    *,
    rtol: float = 1e-4,
    atol: float = 1e-5,
) -> None:
    """The same types, shapes, dtypes and nearly the same numbers, on whichever devices."""
    _begin(actual, what)
    for each in differences(actual, expected, rtol, atol):
        _mismatch(what, each.saw, each.wanted, hint, each.path)


def equal(actual: object, expected: object, what: str, hint: str = "") -> None:
    """As `close`, with no tolerance."""
    close(actual, expected, what, hint, rtol=0, atol=0)


def at_most(value: object, limit: float, what: str, hint: str = "") -> None:
    """A number is within its budget. If it is a trace's, a failure says what spent it."""
    _bound(value, operator.le, N_("at most {limit}"), limit, what, hint)


def at_least(value: object, limit: float, what: str, hint: str = "") -> None:
    """A number reaches its goal. If it is a trace's `busy`, a failure says what limits the work."""
    _bound(value, operator.ge, N_("at least {limit}"), limit, what, hint)


def _bound(
    value: object,
    holds: Callable[[float, float], bool],
    side: str,
    limit: float,
    what: str,
    hint: str,
) -> None:
    _begin(value, what)
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        wanted = _("a number, {bound}", bound=_(side, limit=f"{limit:,}"))
        _mismatch(what, describe(value), wanted, hint)
    if not holds(value, limit):
        seen, bound = missed(value, limit, check_file=sys._getframe(2).f_code.co_filename)
        _mismatch(what, seen, _(side, limit=bound), hint)


def choice(value: object, options: Sequence[object], what: str, hint: str = "") -> None:
    """A prediction has the right form: it is one of `options`. This gives no answer away."""
    count_form()
    wanted = _("one of {options}", options=listed(map(repr, options)))
    if value is ...:
        what = lesson_text(what)
        failure = NotAnswered(_("Replace the ... after {what} and run that cell.", what=what))
        raise found(failure, looked_at=what, seen="...", wanted=wanted)
    if all(any(differences(value, option, 0, 0)) for option in options):
        _mismatch(what, describe(value), wanted, hint)


def reveal(name: str, encoded: str) -> None:
    """Tell the truth about a prediction, once its check has recorded it. The build writes this."""
    from IPython.display import display

    said, known = sys._getframe(1).f_globals, truths.decode(encoded)
    if not has_passed(name) or any(said.get(each.name, ...) is ... for each in known):
        print(_("Make your prediction first: run your answer and its check, and then this cell."))
        return
    misses = {
        each.name: repr(said[each.name])
        for each in known
        if any(differences(said[each.name], ast.literal_eval(each.value), 0, 0))
    }
    text = truths.in_markdown(known, misses)
    display({"text/markdown": text, "text/plain": text}, raw=True)


def _begin(value: object, what: str) -> None:
    count_fact()
    if value is ...:
        wanted = _("a value in its place")
        raise found(NotAnswered(), looked_at=lesson_text(what), seen="...", wanted=wanted)


def _mismatch(what: str, seen: str, wanted: str, hint: str, path: str = "") -> NoReturn:
    what, hint = lesson_text(what), lesson_text(hint)
    if path:
        what = _("{what}, at {path}", what=what, path=path)
    if seen == "None":
        hint = sentences(_("A function with no `return` gives None."), hint).strip()
    raise found(CheckFailed(""), looked_at=what, seen=seen, wanted=wanted, hint=hint)


def _full_name(device: torch.device | str) -> str:
    """The name that a tensor sent to `device` would report."""
    device = torch.device(device)
    kind = KINDS.get(device.type)
    if kind is None:
        return device.type if not device.index else str(device)
    if device.index is None and kind.is_built_in:
        return f"{kind}:0"
    if device.index is None and kind.module.is_available():
        return f"{kind}:{kind.module.current_device()}"
    return str(device)
