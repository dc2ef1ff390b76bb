"""The tensors that went into the failing expression, and where each one was.

Intermediate results are gone once an error is raised. The device of `x.view(-1)` or `a + b` is
still known from `x`, `a` and `b`. Any other result is left as unknown.

A tensor is asked only what the CPU knows about it, so no operator runs and nothing waits.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import nn

from todevice.simulator.hardware.residence import gpu_of
from todevice.tutor.notes.frames import UNKNOWN, Spot, quote
from todevice.tutor.search import Parts, Walker, contents, is_a, registered, unregistered

# Methods and functions whose result is on the same device as their input.
_STAYS = re.compile(
    r"view|reshape|flatten|(un)?squeeze|permute|transpose|t|m?T|data|contiguous|expand|repeat"
    r"|clone|detach|float|double|half|long|int|bool|sum|mean|std|argmax|argmin|abs|exp|log|sqrt"
    r"|pow|(log_)?softmax|sigmoid|tanh|relu|tri[lu]|requires_grad_"
)
TAKES_DEVICE = re.compile(r"zeros|ones|empty|full|eye|arange|linspace|rand(n|int|perm)?|tensor")
_ALWAYS_CPU = re.compile(r"from_numpy|(Float|Double|Half|Long|Int|Byte|Bool)?Tensor")


@dataclass
class Operand:
    """An input of the failing expression.

    `device` is None when it is not known. `tensor` is set when the expression names one.
    """

    name: str
    node: ast.AST
    device: str | None
    tensor: Any = None

    @property
    def is_cpu_scalar(self) -> bool:
        """Most operators accept a single number on the CPU beside tensors on a GPU."""
        return self.device == "cpu" and self.tensor is not None and self.tensor.dim() == 0


def is_tensor(value: object) -> bool:
    """A subclass does not count, since it could answer with code of its own."""
    return type(value) is torch.Tensor or type(value) is nn.Parameter


def device_of(tensor: torch.Tensor) -> str:
    """A simulated tensor still knows its GPU after its machine has stopped."""
    return str(gpu_of(tensor) or tensor.device)


def walk(name: str, value: Any, plain_attributes: bool = False) -> Iterator[tuple[str, Any]]:
    """`value` and all that is inside it, each by the shortest code that reaches it."""

    def parts_of(held: Any) -> Parts:
        if is_a(held, (list, tuple, dict)):
            return ((step, part) for step, part in contents(held) if not step.startswith("[<"))
        return chain(registered(held), unregistered(held) if plain_attributes else ())

    for path, part in Walker(nearest_first=True).walk([(name, value)], parts_of):
        yield "".join(path), part


def named_tensors(name: str, value: Any) -> list[tuple[str, torch.Tensor]]:
    return [(path, part) for path, part in walk(name, value) if is_tensor(part)]


def devices_in(value: Any) -> set[str]:
    return {device_of(tensor) for _, tensor in named_tensors("", value)}


def source_of(spot: Spot, node: ast.AST) -> ast.AST:
    """`x` for `x[0].float()`: the expression that decides the device."""
    while not is_tensor(spot.value(node)):
        match node:
            case ast.Call(ast.Attribute(owner, name), [first, *_]) if _STAYS.fullmatch(
                name
            ) and _is_torch(spot.value(owner)):
                node = first
            case ast.Call(ast.Attribute(owner, name)) | ast.Attribute(owner, name) if (
                _STAYS.fullmatch(name) and _may_be_tensor(spot, owner)
            ):
                node = owner
            case ast.Subscript(owner) | ast.UnaryOp(_, owner) if _may_be_tensor(spot, owner):
                node = owner
            case ast.BinOp(left, _, right) if _is_number(spot, right):
                node = left
            case ast.BinOp(left, _, right) if _is_number(spot, left):
                node = right
            case _:
                break
    return node


def _is_torch(value: Any) -> bool:
    return value is torch or value is nn.functional


def _may_be_tensor(spot: Spot, node: ast.AST) -> bool:
    return (value := spot.value(node)) is UNKNOWN or is_tensor(value)


def _is_number(spot: Spot, node: ast.AST) -> bool:
    return type(spot.value(node)) in (int, float, bool)


def made_on_cpu(spot: Spot, node: ast.AST) -> str | None:
    """The name of the torch function, if `node` makes a tensor and names no device."""
    match node:
        case ast.Call(ast.Attribute(owner, name), args, keywords) if spot.value(owner) is torch:
            if any(keyword.arg in ("device", "out", None) for keyword in keywords):
                return None
            copies = name in ("tensor", "Tensor") and args and _could_copy(spot, args[0])
            if not copies and (TAKES_DEVICE.fullmatch(name) or _ALWAYS_CPU.fullmatch(name)):
                return name
    return None


def _could_copy(spot: Spot, node: ast.AST) -> bool:
    return not isinstance(node, (ast.List, ast.Tuple, ast.ListComp)) and _may_be_tensor(spot, node)


def device_named(spot: Spot, node: ast.AST) -> str | None:
    """The device that an argument such as `device`, `"cuda"` or `x.device` stands for."""
    match node:
        case ast.Attribute(owner, "device") if is_tensor(spot.value(owner)):
            return device_of(spot.value(owner))
    value = spot.value(node)
    if type(value) is int:
        return "mps:0" if torch.backends.mps.is_available() else f"cuda:{value}"
    if is_tensor(value):
        return device_of(value)
    if type(value) not in (str, torch.device):
        return None
    return "mps:0" if str(value) == "mps" else str(value)


def destination(spot: Spot, node: ast.AST) -> str | None:
    """Where a call of `.to`, `.cuda` or `.cpu` sends a tensor. A bare `cuda` has no index."""
    match node:
        case ast.Call(ast.Attribute(_, "to" | "cuda" | "cpu" as method), args, keywords):
            given = [*args[:1], *(each.value for each in keywords if each.arg == "device")]
            if given:
                return device_named(spot, given[0])
            return None if method == "to" else method
    return None


def operands(spot: Spot) -> list[Operand]:
    return [operand for node in _inputs(spot) for operand in operands_in(spot, node)]


def operands_in(spot: Spot, node: ast.AST) -> list[Operand]:
    if isinstance(node, (ast.List, ast.Tuple)):
        return [operand for each in node.elts for operand in operands_in(spot, each)]
    if isinstance(node, ast.Starred):
        return operands_in(spot, node.value)
    node = source_of(spot, node)
    value, name = spot.value(node), quote(node)
    if is_a(value, nn.Module) or isinstance(node, ast.Slice):
        return []
    if value is not UNKNOWN and (is_tensor(value) or not is_a(value, torch.Tensor)):
        return [Operand(path, node, device_of(t), t) for path, t in named_tensors(name, value)]
    if isinstance(node, ast.BinOp):  # it worked, so its result is where its operands are
        sides = [*operands_in(spot, node.left), *operands_in(spot, node.right)]
        known = {side.device for side in sides if not side.is_cpu_scalar}
        return [Operand(name, node, known.pop() if len(known) == 1 else None)]
    sent_to = destination(spot, node)
    return [Operand(name, node, None if sent_to == "cuda" else sent_to)]


def _inputs(spot: Spot) -> list[ast.expr]:
    match spot.node:
        case ast.Call(function, args, keywords):
            owner = []
            if isinstance(function, ast.Attribute) and function.attr != "forward":
                owner = [function.value]
            named = [keyword.value for keyword in keywords if keyword.arg != "device"]
            return [*owner, *args, *named]
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
            return [left, right]
        case ast.Compare(left, _, others):
            return [left, *others]
        case ast.Subscript(owner, _, ast.Store()) if isinstance(spot.path[-2], ast.Assign):
            return [owner, spot.path[-2].value]
        case ast.Subscript(owner, index):
            return [owner, index]
    return []
