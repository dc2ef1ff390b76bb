"""Modelled time. It measures nothing, so it is the same on every computer.

The CPU pays to queue a piece of work and runs on. Each stream does its work in order, and streams
share their GPU. The CPU's time jumps forward when it waits. Operators are timed only while someone
can tell: in a trace, under the profiler, or once an event with timing has been recorded.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple

from todevice.simulator.hardware.cards import Card

SHORTEST_KERNEL_SECONDS = 2e-6
COPY_LATENCY_SECONDS = 5e-6
WAKE_SECONDS = 2**-18  # 4 us, from the end of the awaited work until the CPU runs again
_TICKS_PER_SECOND = 2**40  # sums of whole ticks are exact, whenever they begin
OTHER_RANKS = "ranks"  # where a collective's copy goes

StreamKey = tuple[int, int]  # a GPU's index and a stream's id
Limit = Literal[
    "loading", "the CPU", "launching", "copies", "communication", "memory traffic", "arithmetic"
]


class Load(NamedTuple):
    """What a kernel is asked to do."""

    flops: float
    nbytes: float
    precision: str  # the figure of a `Card` that gives the speed of its arithmetic


class Kernel(NamedTuple):
    """What one operator costs on a GPU."""

    launch: float  # seconds of the CPU's time
    seconds: float
    limit: Limit
    fill: float = 1.0  # the share of the GPU that it takes from other streams
    load: Load | None = None


class Activity(NamedTuple):
    """One span of modelled time, as observers receive it. The CPU's part begins at `queued`."""

    kind: Literal["kernel", "copy", "wait", "cpu"]
    name: str
    limit: Limit
    queued: float
    start: float
    end: float
    stream: StreamKey = (0, 0)
    source: str = ""
    destination: str = ""
    nbytes: int = 0
    pinned: bool = False
    load: Load | None = None


class _ThreadState(threading.local):
    is_loading = False


def _ticks(seconds: float) -> float:
    return round(seconds * _TICKS_PER_SECOND) / _TICKS_PER_SECOND


class Clock:
    # Shared by all clocks, so that a trace also sees machines that start inside it.
    observers: ClassVar[list[Callable[[Clock, Activity], None]]] = []
    onlookers: ClassVar[int] = 0  # how many of them the program knows nothing of

    def __init__(self, card: Card) -> None:
        self.card = card
        self.now = 0.0
        self.busy_until: dict[StreamKey, float] = defaultdict(float)
        self.times_everything = False
        self.thread = _ThreadState()
        # A GPU's cores, and each direction of its bus, serve all its streams.
        self._booked_until: dict[object, float] = defaultdict(float)

    @property
    def is_timing(self) -> bool:
        return self.times_everything or bool(self.observers)

    @classmethod
    def is_being_measured(cls) -> bool:
        """Whether the program has a trace or a profiler open."""
        return len(cls.observers) > cls.onlookers

    def catch_up(self) -> None:
        """A measurement begins with idle GPUs, whatever was queued before it."""
        self.now = max([self.now, *self.busy_until.values()])

    def work(self, name: str, seconds: float, limit: Limit = "the CPU") -> None:
        """The CPU does something of its own. A background thread has another core for that."""
        if threading.current_thread().daemon:
            return
        start, self.now = self.now, self.now + _ticks(seconds)
        limit = "loading" if self.thread.is_loading else limit
        self._report(Activity("cpu", name, limit, start, start, self.now))

    def kernel(self, name: str, stream: StreamKey, kernel: Kernel) -> None:
        if not kernel.seconds:  # a view or an allocation
            return self.work(name, kernel.launch, "launching")
        times = self._queue(stream, kernel, stream[0])
        self._report(Activity("kernel", name, kernel.limit, *times, stream, load=kernel.load))

    def copy(
        self, stream: StreamKey, source: str, destination: str, nbytes: int, pinned: bool
    ) -> None:
        pageable = not pinned and "cpu" in (source, destination)
        seconds = nbytes / (self.card.pageable if pageable else self.card.pinned) / 1e9
        cost = Kernel(self.card.launch / 1e6, COPY_LATENCY_SECONDS + seconds, "copies")
        times = self._queue(stream, cost, (source, destination))
        if pageable:
            # The CPU itself stages pageable memory for the transfer, even with `non_blocking`.
            self.now = times[2] if destination == "cpu" else self.now + _ticks(seconds)
        self._report(
            Activity("copy", "copy", "copies", *times, stream, source, destination, nbytes, pinned)
        )

    def ready_for_collective(self, current: StreamKey, stream: StreamKey) -> float:
        """Launch one in `stream`, behind the `current` stream's work. Return when it can begin."""
        self.work("collective", self.card.launch / 1e6, "launching")
        return max(self.now, self.busy_until[current], self.busy_until[stream])

    def collective(
        self, name: str, stream: StreamKey, source: str, start: float, end: float, nbytes: int
    ) -> float:
        """The other ranks have a say in when it ends. Observers see a copy that goes to them."""
        start = max(start, self.busy_until[stream])
        end = self.busy_until[stream] = max(start, _ticks(end))
        times = self.now, start, end
        self._report(
            Activity("copy", name, "communication", *times, stream, source, OTHER_RANKS, nbytes)
        )
        return end

    def mark(self, stream: StreamKey) -> float:
        """Queue an event, and return when the stream will reach it."""
        self.work("event", self.card.launch / 4e6, "launching")
        self.hold(stream, self.now)
        return self.busy_until[stream]

    def hold(self, stream: StreamKey, until: float) -> None:
        """The stream starts no more work before then. The CPU does not wait."""
        self.busy_until[stream] = max(self.busy_until[stream], until)

    def idle_at(self, gpu: int) -> float:
        """When every stream of that GPU will have finished."""
        return max((end for key, end in self.busy_until.items() if key[0] == gpu), default=0.0)

    def wait(self, name: str, stream: StreamKey, until: float) -> None:
        start, self.now = self.now, max(self.now, until) + WAKE_SECONDS
        self._report(Activity("wait", name, "launching", start, start, self.now, stream))

    def _queue(self, stream: StreamKey, cost: Kernel, shared: object) -> tuple[float, float, float]:
        queued, seconds = self.now, _ticks(cost.seconds)
        self.now = queued + _ticks(cost.launch)
        booked = max(self.now, self._booked_until[shared]) + _ticks(seconds * cost.fill)
        end = max(max(self.now, self.busy_until[stream]) + seconds, booked)
        self._booked_until[shared], self.busy_until[stream] = booked, end
        return queued, end - seconds, end

    def _report(self, activity: Activity) -> None:
        for observer in self.observers:
            observer(self, activity)
