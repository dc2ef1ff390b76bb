"""Cuts a program's run into steps, and says how long a usual one takes and what limits it.

A step is one turn of a training loop, however many optimizers take part in it.
"""

from collections import Counter, deque
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from todevice.tracing import Recording
from todevice.tutor.audit.source import Stack

FEWEST_TURNS = 2  # that show what happens "in every step"
_MOST_KEPT = 256


class LoopTurn(NamedTuple):
    """From the end of one step to the end of the next."""

    seconds: Counter[str]  # by what they were spent waiting for
    operators: int
    starts_workers: bool


@dataclass(eq=False)
class Loop:
    """The steps that one line takes. What came before its first is setting up, and no turn."""

    stack: Stack
    turns: int = 0
    seconds: float = 0
    latest: deque[LoopTurn] = field(default_factory=lambda: deque(maxlen=_MOST_KEPT))

    def is_every_step(self, turns: int) -> bool:
        return self.turns >= FEWEST_TURNS and turns >= 0.9 * self.turns

    def usual_step(self) -> Counter[str]:
        """The mean seconds by limit, without turns that also evaluate or begin an epoch."""
        most = 1.5 * median(turn.operators for turn in self.latest)
        usual = [turn for turn in self.latest if turn.operators <= most]
        usual = [turn for turn in usual if not turn.starts_workers] or usual
        total = sum((turn.seconds for turn in usual), Counter[str]())
        return Counter({limit: seconds / len(usual) for limit, seconds in total.items()})


class Steps:
    def __init__(self, recording: Recording) -> None:
        self.count = 0
        self.loops: dict[Stack, Loop] = {}
        self.operators = 0  # in this turn
        self.starts_workers = False
        self._recording = recording
        self._spent: Counter[str] = Counter()

    def end_one(self, stack: Stack) -> Loop | None:
        """The loop that has made a whole turn, unless this was its first step."""
        self.count += 1
        before, self._spent = self._spent, self.spent()
        loop = self.loops.get(stack)
        if loop:
            # The critical path may move to another chain, which shifts seconds between limits.
            seconds, parts = self._spent.total() - before.total(), self._spent - before
            scale = seconds / parts.total() if parts else 0
            shares = Counter({limit: part * scale for limit, part in parts.items()})
            loop.latest.append(LoopTurn(shares, self.operators, self.starts_workers))
            loop.turns, loop.seconds = loop.turns + 1, loop.seconds + seconds
        else:
            self.loops[stack] = Loop(stack)
        self.operators, self.starts_workers = 0, False
        return loop

    def spent(self) -> Counter[str]:
        """The seconds so far, by limit."""
        time = self._recording.time
        return Counter({limit: share * time for limit, share in time.limits})

    def main_loop(self) -> Loop | None:
        turning = (loop for loop in self.loops.values() if loop.turns)
        return max(turning, key=lambda loop: loop.seconds, default=None)
