"""`graph-in-eval`: a model's call builds an autograd graph, and no backward pass ever enters it.

Autograd numbers its nodes as it makes them. So a call is a range of numbers, and it has been used
once a backward pass reaches a node in that range.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from todevice.language import N_
from todevice.tutor.audit import source
from todevice.tutor.audit.report import Finding
from todevice.tutor.audit.source import Stack
from todevice.tutor.audit.steps import Steps
from todevice.tutor.words import size_text

_LEAST_BYTES = 64 * 1024  # of a graph that is built only once
_SENTENCES = (
    N_("This call builds an autograd graph that no backward pass uses."),
    N_("Each call holds {size} of GPU memory for as long as its result lives."),
    N_(
        "Put the evaluation inside `with torch.no_grad():`. `model.eval()` does not turn autograd "
        "off."
    ),
)


def graph_of(roots: Iterable[Any]) -> set[Any]:
    """All the nodes that these lead to."""
    nodes, waiting = set(), list(roots)
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return nodes


@dataclass
class _Passes:
    """The forward passes that one call in the user's code has made."""

    count: int = 0
    is_used: bool = False
    latest: deque[range] = field(default_factory=lambda: deque(maxlen=8))
    nbytes: int = 0
    model: int = 0  # its id
    first_step: int = 0
    last_step: int = -1
    steps: int = 0  # in which there was one


class UnusedGraphs:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._passes: dict[tuple[Stack, bool], _Passes] = defaultdict(_Passes)

    def on_forward(self, model: nn.Module, nodes: range, nbytes: int) -> None:
        own, step = self._passes[source.current_stack(), model.training], self._steps.count
        # The first call of a program also allocates cuBLAS's workspace.
        own.nbytes = nbytes if own.count < 2 else max(own.nbytes, nbytes)
        own.first_step = own.first_step if own.count else step
        own.count, own.steps = own.count + 1, own.steps + (step != own.last_step)
        own.last_step, own.model = step, id(model)
        own.latest.append(nodes)

    def on_backward(self, nodes: set[Any]) -> None:
        numbers = sorted(node._sequence_nr() for node in nodes)
        for own in self._passes.values():
            own.is_used = own.is_used or any(
                bisect_left(numbers, made.start) < bisect_left(numbers, made.stop)
                for made in own.latest
            )

    def findings(self, is_cut_short: bool) -> Iterator[Finding]:
        trained = {own.model for (_, trains), own in self._passes.items() if trains and own.is_used}
        for (stack, trains), own in self._passes.items():
            span = own.last_step - own.first_step + 1
            if own.is_used or (is_cut_short and trains and own.first_step == self._steps.count):
                continue
            if own.steps > span / 2 and (span > 1 or (is_cut_short and own.first_step == 0)):
                # It is a part of the step, as a teacher or a GAN's generator is, or may be one.
                is_sure = not trains and own.model in trained
            elif own.count == 1:
                is_sure = not trains and own.model in trained and own.nbytes >= _LEAST_BYTES
            else:
                is_sure = own.count >= (3 if trains else 2)
            if is_sure:
                yield source.finding(
                    "graph-in-eval",
                    source.line_of(stack),
                    *_SENTENCES,
                    weight=own.nbytes,
                    size=size_text(own.nbytes),
                )
