"""Notes for a layer or a tensor that a move left behind, because a plain container holds it.

A model's `.to(...)` follows its parameters, buffers and layers. It does not look inside a Python
list, tuple, dict or set. Moving the stray by hand would silence the error, but the optimizer and
the checkpoint would still miss it, so the advice is always to register it.
"""

import ast
from collections import deque
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType
from typing import Any

from torch import nn

from todevice.language import _, sentences
from todevice.tutor.notes.frames import Scene, Spot, quote
from todevice.tutor.notes.operands import Operand, device_of, named_tensors, walk
from todevice.tutor.notes.text import Note, spelling
from todevice.tutor.search import Parts, Walker, contents, is_a, registered, unregistered

_PLAIN = (list, tuple, dict, set, frozenset, deque)
_FUNCTIONS = (FunctionType, BuiltinFunctionType)


def models_in(scene: Scene) -> Iterator[tuple[str, nn.Module]]:
    """The modules that the running code belongs to, calls or loops over, outermost first."""
    for spot in reversed(scene.spots):
        for name, value in [("self", spot.instance()), *_reached(spot)]:
            if is_a(value, nn.Module):
                yield name, value


def _reached(spot: Spot) -> Iterator[tuple[str, Any]]:
    """What the running loops go through, then the callee, each after the things it is part of."""
    starts = [loop.iter for loop in _loops(spot)]
    if isinstance(spot.node, ast.Call):
        starts.append(spot.node.func)
    for start in starts:
        for node in reversed(list(ast.walk(start))):
            yield quote(node), spot.value(node)


def _loops(spot: Spot) -> list[ast.For | ast.comprehension]:
    loops = [loop for node in spot.path for loop in getattr(node, "generators", [node])]
    return [loop for loop in loops if isinstance(loop, (ast.For, ast.comprehension))]


def taken_from_a_container(scene: Scene, stray: Operand, wanted: str) -> Note | None:
    """For an operand such as `self.masks[i + 1]`, or `mask` in `for mask in self.masks`.

    Unless it is a module's own, the code must show it being taken out: a model may also keep its
    inputs in a list, and that is not why they are on the CPU.
    """
    spot = scene.spots[0]
    sources = [stray.node] + [
        loop.iter
        for loop in _loops(spot)
        if stray.name in (getattr(node, "id", "") for node in ast.walk(loop.target))
    ]
    if is_a(stray.tensor, nn.Parameter):
        return left_in_a_container(scene, stray.tensor, wanted)
    if stray.tensor is None and not isinstance(stray.node, (ast.Name, ast.Subscript)):
        return None
    for node in (node for source in sources for node in ast.walk(source)):
        if is_a(held := spot.value(node), (*_PLAIN, nn.Module)):
            if stray.tensor is None and is_a(held, nn.Module):
                continue
            for _path, tensor in named_tensors("", held):
                could_be = stray.tensor is None and device_of(tensor) == stray.device
                if could_be or tensor is stray.tensor:
                    return left_in_a_container(scene, tensor, wanted)
    return None


def left_in_a_container(scene: Scene, stray: Any, wanted: str) -> Note | None:
    """None if the outermost model that has `stray` would have moved it."""
    for name, model in models_in(scene):
        parts = list(walk(name, model))
        if any(part is stray for _, part in parts):
            break
        for holder, module in parts:
            for step, held in unregistered(module):
                if route := _route(held, stray):
                    return _in_a_model(f"{holder}{step}", f"self{step}", route)
    else:
        model = None
    if is_a(stray, nn.Module):
        for spot in reversed(scene.spots):
            for name, held in _reached(spot):
                if route := _route(held, stray if model is None else model):
                    return _outside_a_model(spot, name, route, wanted)
    return None


def _route(held: Any, stray: Any) -> list[Any]:
    """The plain containers around `stray`, outermost first, and then the item that they hold."""

    def parts_of(value: Any) -> Parts:
        return contents(value) if is_a(value, _PLAIN) else registered(value)

    if not is_a(held, _PLAIN):
        return []
    met = {}
    for path, part in Walker(nearest_first=True).walk([("", held)], parts_of):
        met[path] = part
        if part is stray:
            route = [met[path[:end]] for end in range(1, len(path) + 1)]
            return route[: sum(is_a(each, _PLAIN) for each in route) + 1]
    return []


def _kind(container: Any) -> str:
    return next(kind.__name__ for kind in _PLAIN if is_a(container, kind))


def _replacement(container: Any, item: Any) -> str:
    family = "Parameter" if is_a(item, nn.Parameter) else "Module"
    return f"nn.{family}{'Dict' if is_a(container, dict) else 'List'}"


def _rewritten(name: str, route: list[Any]) -> tuple[str, str]:
    """The code that makes the container a module, and what else that takes."""
    outer, item = route[0], route[-1]
    also = []
    if is_a(outer, dict) and any(type(key) is not str for key in dict.keys(outer)):
        also.append(_("Its keys must be strings."))
    if len(route) > 2:
        also.append(
            _(
                "Each {kind} inside it must be an `{container}`.",
                kind=_kind(route[-2]),
                container=_replacement(route[-2], item),
            )
        )
    if any(is_a(part, _FUNCTIONS) for _, part in contents(route[-2])):
        also.append(
            _("It can hold layers, such as `nn.ReLU()`, but not functions, such as `F.relu`.")
        )
    return f"{_replacement(outer, route[1])}({'...' if also else name})", sentences(*also)


def _in_a_model(name: str, own_name: str, route: list[Any]) -> Note:
    item, kind = route[-1], _kind(route[0])
    plain = _("`{name}` is a plain Python {kind}.", name=name, kind=kind)
    if is_a(item, (nn.Module, nn.Parameter)):
        code, also = _rewritten(own_name, route)
        things = _("layers") if is_a(item, nn.Module) else _("tensors")
        skipped = _(
            "A model's `.to(...)` does not move the {things} inside one, and its `.parameters()` "
            "leaves them out, so they would not learn.",
            things=things,
        )
        fix = _(
            "wrap the {kind} in `{container}` at the end of `__init__`, then make the model again "
            "and move it.",
            kind=kind,
            container=_replacement(route[0], route[1]),
        )
        return Note(
            cause=sentences(plain, skipped), fix=sentences(fix, also), code=f"{own_name} = {code}"
        )
    cause = sentences(plain, _("A model's `.to(...)` does not move the tensors inside one."))
    if item.requires_grad:
        better = "nn.ParameterDict" if is_a(route[0], dict) else "nn.ParameterList"
        fix = _(
            "keep them in an `{container}` in `__init__`, then make the model again and move it.",
            container=better,
        )
        return Note(cause=cause, fix=fix, code=f"{own_name} = {better}(...)")
    return Note(
        cause=cause,
        fix=_(
            "make each tensor a buffer in `__init__`, with a name of its own, then make the model "
            "again and move it."
        ),
        code='self.register_buffer("name", ...)',
    )


def _outside_a_model(spot: Spot, name: str, route: list[Any], wanted: str) -> Note:
    code, also = _rewritten(name, route)
    fix = _(
        "wrap the {kind} in `{container}`, and move that before you use it.",
        kind=_kind(route[0]),
        container=_replacement(route[0], route[1]),
    )
    return Note(
        cause=_(
            "This layer comes from `{name}`, a plain Python {kind}. Only a module has a `.to(...)` "
            "that moves all the layers inside it.",
            name=name,
            kind=_kind(route[0]),
        ),
        fix=sentences(fix, also),
        code=f"{name} = {code}.to({spelling(spot, wanted)})",
    )
