"""For `where`: the device of each tensor in a value, and which ones a model's move would skip.

Only a tensor's description is read, never its values, so nothing is copied and nothing waits.
"""

import types
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from todevice.language import N_, _
from todevice.tutor.search import Parts, Path, Walker, contents, is_a, registered, unregistered
from todevice.tutor.words import shorten

_OPAQUE = (str, bytes, int, float, type, types.NoneType, types.ModuleType, types.FunctionType)
_READ_APART = (torch.Tensor, np.ndarray, nn.Module, Optimizer)


class Badge(NamedTuple):
    """What a card says about its tensors. `advice` goes under the picture, once."""

    label: str
    advice: str = ""
    is_trouble: bool = False


# What a model can hold and its `.to` does not reach.
ATTRIBUTE = Badge(
    N_("will not move: plain attribute"),
    N_("A model's .to() skips plain attributes. Use register_buffer or nn.Parameter."),
)
LAYER = Badge(
    N_("will not move: not a submodule"),
    N_("A model's .to() does not look in a list or dict. Use nn.ModuleList or nn.ModuleDict."),
)
ARRAY = Badge(
    N_("will not move: NumPy array"),
    N_("A NumPy array cannot move. If the GPU needs it, make it a tensor and register it."),
)
_LEFT_BEHIND = {
    ATTRIBUTE: N_("left behind: plain attribute"),
    LAYER: N_("left behind: not a submodule"),
    ARRAY: N_("left behind: NumPy array"),
}

APART = Badge(
    N_("apart from most of the model"),
    N_("This model is on more than one device. If you did not mean that, move it again."),
    is_trouble=True,
)
OLD_STATE = Badge(
    N_("left behind: optimizer state"),
    N_("To bring state to its parameters: optimizer.load_state_dict(optimizer.state_dict())"),
    is_trouble=True,
)
COUNTER = Badge(N_("on the CPU on purpose"))


@dataclass(frozen=True)
class Placed:
    """A description of one tensor or array. `identity` tells whether two are the same."""

    path: Path
    identity: int
    device: str
    detail: str
    nbytes: int
    badge: Badge | None = None


def locate(arguments: list[tuple[str, object]]) -> tuple[list[Placed], list[str]]:
    """Everything in the named values, and remarks on what could not be shown."""
    found: list[Placed] = []
    remarks = []
    # Optimizers go last, so that parameters appear under their model's name if it is given.
    for name, value in sorted(arguments, key=lambda pair: is_a(pair[1], Optimizer)):
        locator = _Locator(shown={each.identity for each in found})
        new = list(locator.visit([(name, value)]))
        found += new
        if locator.walker.gave_up:
            remarks.append(
                _("{name} is too large to search fully. Part is not shown.", name=shorten(name, 30))
            )
        elif not new and is_a(value, Optimizer):
            remarks.append(_("{name} holds no state yet.", name=shorten(name, 30)))
        elif not new:
            remarks.append(_("{name} holds no tensors.", name=shorten(name, 30)))
    return found, remarks


class _Locator:
    """Describes the tensors of one argument. `shown` has those of the arguments before it."""

    def __init__(self, shown: set[int]) -> None:
        self.shown = shown
        self.walker = Walker()

    def visit(self, parts: Parts, above: Path = (), in_model: bool = False) -> Iterator[Placed]:
        for path, value in self.walker.walk(parts, _contents, above):
            if is_a(value, (torch.Tensor, np.ndarray)):
                badge = ARRAY if is_a(value, np.ndarray) else ATTRIBUTE
                yield _describe(value, path, badge if in_model else None)
                yield from _gradient(value, (*path, ".grad"))
            elif is_a(value, nn.Module):
                yield from self._module(value, path, in_model)
            elif is_a(value, Optimizer):
                yield from self._optimizer(value, path)

    def _module(self, model: nn.Module, path: Path, in_model: bool) -> Iterator[Placed]:
        # Registered parts are met first, so whatever turns up later is something that stays.
        parts = [(path, model), *self.walker.walk(registered(model), registered, path)]
        tensors = [_describe(part, at) for at, part in parts if is_a(part, torch.Tensor)]
        to_gradients = (*path, " " + _("gradients"))
        gradients = [each for _at, part in parts for each in _gradient(part, to_gradients)]
        extras = [
            each
            for at, part in parts
            if is_a(part, nn.Module)
            for each in self.visit(unregistered(part), at, in_model=True)
        ]
        if in_model:  # the outer model decides whether these were left behind
            yield from (replace(each, badge=LAYER) for each in tensors + gradients)
            yield from extras
            return
        home = _home(tensors)
        for each in tensors:
            yield each if each.device == home else replace(each, badge=APART)
        yield from gradients
        for each in extras:
            yield each if home in (None, each.device) else _left_behind(each)

    def _optimizer(self, optimizer: Optimizer, path: Path) -> Iterator[Placed]:
        for group in getattr(optimizer, "param_groups", ()):
            for parameter in group["params"]:
                owner = _describe(parameter, (*path, " " + _("parameters")))
                if id(parameter) not in self.shown and id(parameter) not in self.walker.seen:
                    yield owner
                # `state` is a defaultdict, so indexing would add to it.
                for key, value in optimizer.state.get(parameter, {}).items():
                    step = " " + _("state: {key}", key=key)
                    for each in self.visit([(step, value)], path):
                        badge = None
                        if each.device != owner.device:
                            is_counter = _is_counter(key, value, parameter, group)
                            badge = COUNTER if is_counter else OLD_STATE
                        yield replace(each, path=(*path, step), badge=badge)


def _contents(value: Any) -> Parts:
    return () if is_a(value, _OPAQUE + _READ_APART) else contents(value)


def _left_behind(found: Placed) -> Placed:
    if found.badge is None or found.badge is COUNTER:
        return found
    label = _LEFT_BEHIND.get(found.badge, found.badge.label)
    return replace(found, badge=Badge(label, found.badge.advice, is_trouble=True))


def _is_counter(key: str, value: Any, parameter: torch.Tensor, group: dict[str, Any]) -> bool:
    """Optimizers keep their single numbers on the CPU, unless they are fused or capturable."""
    if not is_a(value, torch.Tensor) or group.get("fused") or group.get("capturable"):
        return False
    return value.is_cpu and value.dim() == 0 and (key == "step" or parameter.dim() > 0)


def _home(tensors: list[Placed]) -> str | None:
    """The device with most of the bytes. A GPU wins a tie, since that takes a move."""
    sizes: Counter[str] = Counter()
    for each in tensors:
        sizes[each.device] += each.nbytes
    return max(sizes, key=lambda device: (sizes[device], device != "cpu"), default=None)


def _gradient(value: Any, path: Path) -> list[Placed]:
    with suppress(Exception):  # a tensor subclass may refuse any question
        if is_a(value, torch.Tensor) and value.is_leaf and value.grad is not None:
            return [_describe(value.grad, path)]
    return []


def _describe(value: Any, path: Path, badge: Badge | None = None) -> Placed:
    if is_a(value, np.ndarray):
        return Placed(path, id(value), "cpu", f"NumPy {value.shape}", value.nbytes, badge)
    device, detail, nbytes = "unknown", _("no shape"), 0
    with suppress(Exception):  # lazy parameters and nested tensors answer only some of these
        device = str(value.device)
        nbytes = value.numel() * value.element_size()
        detail = f"{tuple(value.shape)} {str(value.dtype).removeprefix('torch.')}"
        if "sparse" in str(value.layout):
            detail, nbytes = (
                _("sparse {detail}", detail=detail),
                value._nnz() * value.element_size(),
            )
    return Placed(path, id(value), device, detail, nbytes, badge)
