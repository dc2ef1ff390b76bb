"""`not-trained` and `unused-gpu`: where the weights are, and whether anything updates them."""

import ast
import re
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from todevice.language import N_
from todevice.simulator.hardware.kinds import MPS
from todevice.simulator.hardware.machine import Machine, running_machine
from todevice.simulator.hardware.residence import gpu_of, residence_of
from todevice.simulator.lines import Line
from todevice.tutor.audit import source
from todevice.tutor.audit.report import Finding
from todevice.tutor.audit.source import Stack, last_name
from todevice.tutor.audit.variables import checksum, is_plain, variables
from todevice.tutor.search import Path, is_a
from todevice.tutor.words import size_text, time_text

_MAKES_A_LAYER = re.compile(r"\bnn\.(?!Parameter)[A-Z]\w*\(")
_FEWEST_REMAKES = 3

_NEVER_LEARN = N_("Numbers that never learn: {numbers}. Their gradients take {size} for nothing.")
_LEFT_OUT = (
    N_("`{name}` gets gradients, but it is in no optimizer."),
    _NEVER_LEARN,
    N_(
        "Give it to the optimizer, and make that after the model is complete. If it is meant to "
        "stay "
        "as it is, freeze it with `.requires_grad_(False)`."
    ),
)
_IN_A_CONTAINER = (
    N_(
        "`{name}` is in a plain Python container, so its model does not register it and no "
        "optimizer "
        "has it."
    ),
    _NEVER_LEARN,
    N_("Use `nn.ModuleList` or `nn.ModuleDict` for layers, and `nn.ParameterList` for tensors."),
)
_NO_PARAMETER = (
    N_("`{name}` gets gradients, but it is a plain tensor, which its model does not register."),
    _NEVER_LEARN,
    N_("Wrap it in `nn.Parameter(...)`, and let the model's `.to(device)` move it."),
)
_A_COPY = (
    N_("`{name}` is a copy. Its gradients go to the original, which is in no optimizer."),
    _NEVER_LEARN,
    N_(
        "Move it first and wrap it last, as in `nn.Parameter(tensor.to(device))`, and see that the "
        "optimizer has it."
    ),
)
_REMADE = (
    N_("This layer is made anew in each forward pass, so its model does not register it."),
    N_("Its weights are random in every step, and never learn."),
    N_("Make it once in `__init__`, as in `self.layer = ...`, and only call it here."),
)
_ON_THE_CPU = N_("This model trains on the CPU, though the machine has a GPU.")
_SLOW = N_("A step takes {time} on the CPU, and the GPU does none of it.")
_QUICK = N_("Little as yet: a step takes {time} on the CPU, so a GPU may win only with more work.")
_MOVE = N_(
    'Set `device = "{device}"`, then use `model.to(device)`, and `x = x.to(device)` on a batch.'
)


@dataclass
class _Stray:
    """A leaf of the graph that is in no optimizer."""

    tensor: weakref.ref[Tensor]
    step: int
    steps: int = 1  # in which it got a gradient
    state: object = None
    is_innocent: bool = False
    verdict: tuple[Line, tuple[str, ...], Path] | None = None
    numbers: int = 0
    nbytes: int = 0

    def has_changed(self, tensor: Tensor) -> bool:
        """Since this was last asked."""
        before, self.state = self.state, _state_of(tensor)
        return before not in (None, self.state)


class Weights:
    def __init__(self) -> None:
        self.optimizers: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self.uses_gpu = self._trains_by_hand = False
        # By id: torch cannot swap a parameter that has a weak reference.
        self._made_at: dict[int, Stack] = {}
        self._new_layers: dict[int, Line] = {}  # of this step, which a `forward` has made
        self._remade: dict[Line, set[int]] = defaultdict(set)  # the first few such steps
        self._strays: dict[int, _Stray] = {}
        self._gone: dict[object, _Stray] = {}
        self._on_cpu: tuple[Line, str] | None = None
        self._steps = 0

    def on_parameter(self, parameter: Tensor, in_forward: bool) -> None:
        stack = self._made_at[id(parameter)] = source.current_stack()
        self._new_layers.pop(id(parameter), None)
        if in_forward and _MAKES_A_LAYER.search((line := source.line_of(stack)).code):
            self._new_layers[id(parameter)] = line

    def on_inputs(self, tensors: Iterable[Any]) -> None:
        """A model's input, or what `autograd.grad` is asked about, needs its gradient as it is."""
        for tensor in tensors:
            if type(tensor) is Tensor and tensor.requires_grad:
                whole = tensor if tensor._base is None else tensor._base
                if (leaf := whole if whole.is_leaf else _original_of(whole)) is not None:
                    self._stray(leaf).is_innocent |= type(leaf) is Tensor

    def on_backward(self, leaves: list[Tensor]) -> None:
        self.uses_gpu = self.uses_gpu or any(map(gpu_of, leaves))
        optimized = self._optimized()
        for leaf in leaves:
            if id(leaf) not in optimized and is_plain(leaf):
                stray = self._stray(leaf)
                stray.steps, stray.step = stray.steps + (stray.step != self._steps), self._steps
                if not (self.optimizers or self.uses_gpu or self._trains_by_hand):
                    self._trains_by_hand = stray.has_changed(leaf)
                line = self._new_layers.get(id(leaf)) if is_a(leaf, nn.Parameter) else None
                if line and len(self._remade[line]) < _FEWEST_REMAKES:
                    self._remade[line].add(self._steps)
        if leaves and not self.uses_gpu and self._on_cpu is None:
            self._note_cpu_training(leaves)

    def on_step(self) -> None:
        """Only for an optimizer's step: without one, the program updates its weights by hand."""
        optimized, unnamed = self._optimized(), {}
        for key, stray in list(self._strays.items()):
            if (tensor := stray.tensor()) is None:
                self._forget(key)
            elif key in optimized or not is_plain(tensor):
                stray.is_innocent = True
            elif not stray.is_innocent and stray.step == self._steps:
                if stray.steps.bit_count() == 1:  # ever more seldom, since it reads the tensor
                    stray.is_innocent = stray.has_changed(tensor)
                if stray.steps == 2 and not stray.is_innocent:
                    unnamed[key] = tensor
        if unnamed:
            self._judge(unnamed)
        self._new_layers.clear()
        self._steps += 1

    def _optimized(self) -> set[int]:
        groups = (group for each in self.optimizers for group in getattr(each, "param_groups", ()))
        return {id(tensor) for group in groups for tensor in group["params"]}

    def _stray(self, leaf: Tensor) -> _Stray:
        if id(leaf) in self._strays and self._strays[id(leaf)].tensor() is not leaf:
            self._forget(id(leaf))
        return self._strays.setdefault(id(leaf), _Stray(weakref.ref(leaf), self._steps))

    def _forget(self, key: int) -> None:
        if (stray := self._strays.pop(key)).verdict and not stray.is_innocent:
            self._gone[stray.verdict] = stray

    def _judge(self, tensors: dict[int, Tensor]) -> None:
        """One that the user's variables do not reach is a library's own affair."""
        values, stack = dict(variables()), source.current_stack()
        for path, value in values.items():
            if not is_a(value, Tensor):
                continue
            leaf = value if id(value) in tensors else _original_of(value)
            if leaf is None or tensors.pop(id(leaf), None) is None:
                continue
            owners = [values[path[:end]] for end in range(1, len(path))]
            models = [at for at, owner in enumerate(owners) if is_a(owner, nn.Module)]
            name = next(step for step in reversed(path) if step[0] != "[").lstrip(".")
            is_parameter = is_a(leaf, nn.Parameter)
            if models and not owners[models[-1]].training:  # a fixed teacher, or a perceptual loss
                continue
            if not is_parameter and _gradient_is_read(name, stack):
                continue
            if leaf is not value:
                sentences = _A_COPY
            elif models and any(is_a(each, (list, tuple, dict)) for each in owners[models[0] :]):
                sentences = _IN_A_CONTAINER
            else:
                sentences = _NO_PARAMETER if models and not is_parameter else _LEFT_OUT
            made_at = self._made_at.get(id(leaf), ()) if is_parameter else ()
            line = made_at[0].line if made_at else _line_that_assigns(name, stack)
            stray = self._strays[id(leaf)]
            stray.verdict = line, sentences, path
            stray.numbers, stray.nbytes = leaf.numel(), leaf.nbytes

    def _note_cpu_training(self, leaves: list[Tensor]) -> None:
        machine = running_machine()
        if machine.visible_slots() if machine.kind is not MPS else True:
            largest = max(leaves, key=Tensor.numel)
            made_at = self._made_at.get(id(largest), ()) if is_a(largest, nn.Parameter) else ()
            made_at = tuple(each for each in made_at if not each.code.co_name.startswith("_"))
            made_at = tuple(each for each in made_at if "__init__" not in each.code.co_qualname)
            self._on_cpu = source.line_of(made_at or source.current_stack()), machine.kind.name

    def findings(self, time: float) -> Iterator[Finding]:
        """`time` is that of a step."""
        if self._on_cpu and not self.uses_gpu and (self._steps or self._trains_by_hand):
            line, device = self._on_cpu
            yield source.finding(
                "unused-gpu",
                line,
                _ON_THE_CPU,
                _QUICK if time < 1e-3 else _SLOW,
                _MOVE,
                device=device,
                time=time_text(time),
            )
        for line, in_steps in self._remade.items():
            if len(in_steps) == _FEWEST_REMAKES:
                yield source.finding("not-trained", line, *_REMADE)
        by_line = defaultdict(list)
        for stray in {id(s): s for s in (*self._gone.values(), *self._strays.values())}.values():
            if stray.verdict and not stray.is_innocent:
                by_line[stray.verdict[:2]].append((stray.verdict[2], stray))
        for (line, sentences), group in by_line.items():
            strays, nbytes = dict(group).values(), sum(s.nbytes for s in dict(group).values())
            yield source.finding(
                "not-trained",
                line,
                *sentences,
                weight=nbytes,
                name=_name_for([path for path, _ in group]),
                numbers=f"{sum(stray.numbers for stray in strays):,}",
                size=size_text(nbytes),
            )


def _name_for(paths: list[Path]) -> str:
    """What they have in common, unless that is a whole variable of which they may be a part."""
    common = [steps[0] for steps in zip(*paths, strict=False) if len(set(steps)) == 1]
    shared = next(n for n in range(len(common), -1, -1) if len({p[:n] for p in paths}) == 1)
    return "".join(paths[0][: max(shared, 2) if len(paths[0]) > 2 else shared or None])


def _original_of(copy: Tensor) -> Tensor | None:
    node: Any = copy.grad_fn
    is_copy = node is not None and node.name() == "ToCopyBackward0"
    return getattr(node.next_functions[0][0], "variable", None) if is_copy else None


def _state_of(tensor: Tensor) -> object:
    """It changes with any update by hand. One through `.data` leaves the version as it was."""
    residence = residence_of(tensor)
    computes = Machine.running is None or Machine.running.computes
    values = checksum(tensor) if computes else residence and residence.written
    return tensor._version, tensor.data_ptr(), values


def _nodes_on(stack: Stack) -> Iterator[tuple[str, Any]]:
    for file in dict.fromkeys(instruction.file for instruction in stack):
        yield from ((file, node) for node in source.nodes_of(file))


def _gradient_is_read(name: str, stack: Stack) -> bool:
    return any(
        isinstance(node, ast.Attribute) and node.attr == "grad" and last_name(node.value) == name
        for _, node in _nodes_on(stack)
    )


def _line_that_assigns(name: str, stack: Stack) -> Line:
    for file, node in _nodes_on(stack):
        if isinstance(node, ast.Assign) and name in map(last_name, node.targets):
            return source.line_in(file, node)
    return source.line_of(stack)
