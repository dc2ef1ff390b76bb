"""`growing-memory`: each step leaves GPU memory or an autograd graph behind, and what holds it.

A graph counts though it may take little of the GPU: after backward, its nodes fill the main memory.
"""

import ast
import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from todevice.language import N_
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import gpu_of
from todevice.simulator.lines import Line
from todevice.tutor.audit import source
from todevice.tutor.audit.graphs import graph_of
from todevice.tutor.audit.report import Finding
from todevice.tutor.audit.source import Stack, last_name
from todevice.tutor.audit.steps import Loop
from todevice.tutor.audit.variables import is_plain, variables
from todevice.tutor.search import Path, is_a
from todevice.tutor.words import size_text

_LEAST_BYTES = 16 * 1024  # in each step; a history of a few numbers is harmless
_FEWEST_RISES, _FEWEST_WITHOUT_HOLDER = 3, 8
_LOOKS = (1, 2, 7, 8)  # the rises after which the variables are compared
_ADDS = {"append", "appendleft", "extend", "add", "insert", "setdefault", "update"}

_GRAPHS = N_("`{holder}` keeps the autograd graph of every step.")
_SOME_GRAPHS = N_("The autograd graph of every step is kept.")
_TENSORS = N_("`{holder}` holds more GPU memory after every step.")
_SOME_TENSORS = N_("More GPU memory is in use after every step.")
_FILLS = N_("{size} more in each step, which fills the GPU in about {steps} steps.")
_FILLS_THE_HOST = N_(
    "One more graph in the computer's main memory in each step: {kept} in this run."
)
_DETACH = N_("Store the value without its graph, as in `loss.detach()`.")
_OFFLOAD = N_("Keep only what you need, such as a sum, or move each result away with `.cpu()`.")


class _Marker:
    """Lives in each node of one graph, and so for as long as any part of it."""


class _Level(NamedTuple):
    nbytes: int
    blocks: int
    graphs: int


@dataclass
class _Growth:
    """One loop's."""

    rises: int = 0
    flat_turns: int = 0  # since the last rise
    nbytes: int = 0  # net, over all turns
    risen_bytes: int = 0
    new_blocks: int = 0
    new_graphs: int = 0  # turns that added one
    most_graphs: int = 0
    level: _Level = field(default_factory=lambda: _Level(0, 0, 0))
    sizes: Counter[Path] | None = None
    holder: Path = ()
    is_bounded: bool = False
    line: Line | None = None


class GrowingMemory:
    def __init__(self) -> None:
        self._markers: weakref.WeakSet[_Marker] = weakref.WeakSet()
        self._growths: dict[Loop, _Growth] = defaultdict(_Growth)
        self._level = _Level(0, 0, 0)
        self._capacity = 0

    def on_backward(self, nodes: set[Any]) -> None:
        self._markers.add(marker := _Marker())
        for node in nodes:
            if node.next_functions:  # a weight's node is part of every graph
                node.metadata.setdefault("todevice", marker)

    def on_step(self, loop: Loop | None) -> None:
        machine = running_machine()
        nbytes = sum(gpu.allocator.allocated for gpu in machine.gpus)
        blocks = sum(gpu.allocator.all.allocation.current for gpu in machine.gpus)
        before, now = self._level, _Level(nbytes, blocks, len(self._markers))
        self._level, self._capacity = now, machine.memory
        if loop is None:
            return
        own, added = self._growths[loop], now.nbytes - before.nbytes
        own.level, own.nbytes = now, own.nbytes + added
        if added < _LEAST_BYTES and now.graphs <= before.graphs:
            own.flat_turns += 1
            return
        own.rises, own.flat_turns = own.rises + 1, 0
        own.risen_bytes += max(added, 0)
        own.new_blocks += now.blocks > before.blocks
        own.new_graphs += now.graphs > before.graphs
        own.most_graphs = max(own.most_graphs, now.graphs)
        if own.rises in _LOOKS and not own.holder:
            _look_for_holder(own, loop.stack, by_graphs=now.graphs > before.graphs)

    def findings(self) -> Iterator[Finding]:
        for loop, own in self._growths.items():
            fewest = _FEWEST_RISES if own.holder else _FEWEST_WITHOUT_HOLDER
            if own.rises < max(fewest, 0.7 * loop.turns) or own.flat_turns > 1 or own.is_bounded:
                continue
            keeps_graphs = own.new_graphs >= 0.9 * own.rises and own.most_graphs > _FEWEST_RISES
            # Longer inputs take more memory too, but in no more blocks.
            piles_up = own.new_blocks >= 0.9 * own.rises or bool(own.holder)
            if keeps_graphs:
                message, change = _GRAPHS if own.holder else _SOME_GRAPHS, _DETACH
            elif piles_up and own.nbytes >= 0.8 * own.risen_bytes >= _LEAST_BYTES:
                message, change = _TENSORS if own.holder else _SOME_TENSORS, _OFFLOAD
            else:
                continue
            each = own.risen_bytes / own.rises
            fills = each >= _LEAST_BYTES and own.nbytes >= 0.8 * own.risen_bytes
            steps = int(float(f"{max(self._capacity - own.level.nbytes, 0) / (each or 1):.2g}"))
            yield source.finding(
                "growing-memory",
                own.line or source.line_of(loop.stack),
                *(message, _FILLS if fills else _FILLS_THE_HOST, change),
                weight=each,
                holder="".join(own.holder),
                size=size_text(each),
                steps=f"{steps:,}",
                kept=f"{own.most_graphs:,}",
            )


def _look_for_holder(own: _Growth, stack: Stack, by_graphs: bool) -> None:
    """It is the innermost variable that has gained about as much as any, since the last look."""
    sizes, bounded, tensors = Counter[Path](), set(), set()
    for path, value in variables():
        if is_a(value, deque) and value.maxlen:
            bounded.add(path)
        elif is_plain(value) and (size := _size(value, by_graphs)):
            tensors.add(path)
            for end in range(len(path)):
                sizes[path[: end + 1]] += size
    before, own.sizes = own.sizes, sizes
    if before is None:
        return
    gains = {path: size - before[path] for path, size in sizes.items() if before[path]}
    gains = gains or dict(sizes - before)
    if (most := max(gains.values(), default=0)) <= 0:
        return
    holders = sorted((path for path in gains if gains[path] >= most / 2), key=len, reverse=True)
    lines = {path: _line_that_adds(path, stack) for path in holders[:8]}
    own.holder = next(filter(lines.get, lines), holders[0])
    own.line = lines[own.holder]
    is_longer_input = own.holder in tensors and not (by_graphs or own.line)
    own.is_bounded = own.holder in bounded or is_longer_input


def _size(tensor: torch.Tensor, by_graphs: bool) -> int:
    if not by_graphs:
        return tensor.untyped_storage().nbytes() if gpu_of(tensor) else 0
    return sum("todevice" in node.metadata for node in graph_of([tensor.grad_fn]))


def _line_that_adds(holder: Path, stack: Stack) -> Line | None:
    """Such as `holder.append(x)`, `holder[key] = x` or `holder += x`."""
    name = next(step for step in reversed(holder) if not step.startswith("[")).lstrip(".")
    for instruction in stack:
        found = [node for node in source.nodes_of(instruction.file) if _adds_to(name, node)]
        if found:
            here = instruction.line.number
            return source.line_in(instruction.file, min(found, key=lambda n: abs(n.lineno - here)))
    return None


def _adds_to(name: str, node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Attribute(owner, method)):
            return method in _ADDS and last_name(owner) == name
        case ast.AugAssign(target) | ast.Assign([ast.Subscript() as target]):
            return last_name(target) == name
        case ast.Assign([target], ast.BinOp() | ast.Call() as value) if last_name(target) == name:
            joins = isinstance(value, ast.BinOp) or "cat" in last_name(value.func)
            return joins and name in map(last_name, ast.walk(value))
    return False
