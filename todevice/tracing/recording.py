"""Listens to the clock and the allocators while a `with` block runs, and sums by source line.

Its histories have a bounded size. When one is full, neighbours merge; totals and peaks stay exact.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import torch

from todevice.simulator.hardware.allocator import Allocator
from todevice.simulator.hardware.clock import OTHER_RANKS, Activity, Clock, Limit, StreamKey
from todevice.simulator.hardware.kinds import CUDA, KINDS
from todevice.simulator.hardware.machine import Machine
from todevice.simulator.interrupts import WholeBlock
from todevice.simulator.lines import Line, LineFinder
from todevice.tracing import real_gpu
from todevice.tracing.kernels import KernelSums
from todevice.tracing.timing import ModelledTime

MOST_POINTS = 4096
Device = torch.device | str | None
Pool = Allocator | real_gpu.RealAllocator


class Span(NamedTuple):
    start: float
    end: float
    busy: float  # less than its length, if it was merged across gaps


def merged(spans: list[Span], resolution: float) -> list[Span]:
    """Join neighbours for as long as the result is no longer than `resolution`."""
    result: list[Span] = []
    for span in spans:
        if result and span.end - result[-1].start <= resolution:
            result[-1] = Span(result[-1].start, span.end, result[-1].busy + span.busy)
        else:
            result.append(span)
    return result


class Lane:
    """When one resource was busy."""

    def __init__(self) -> None:
        self.spans: list[Span] = []

    def add(self, start: float, end: float) -> None:
        self.spans.append(Span(start, end, end - start))
        if len(self.spans) > MOST_POINTS:
            # Any two neighbours then cover more than this, so at most half the points remain.
            self.spans = merged(self.spans, (end - self.spans[0].start) * 4 / MOST_POINTS)


class MemoryUse:
    """The bytes in use on one GPU, as the lowest and highest level in each run of allocations."""

    def __init__(self, device: str, start: int) -> None:
        self.device = device
        self.start = self.peak = self.end = start
        self.peak_line: Line | None = None
        self.allocations = 0
        self.levels: list[tuple[int, int]] = []
        self._run = 1

    def add(self, before: int, after: int) -> bool:
        """Note an allocation, and say whether it set a new peak."""
        if self.allocations % self._run:
            low, high = self.levels[-1]
            self.levels[-1] = min(low, before), max(high, after)
        else:
            if len(self.levels) == MOST_POINTS:
                pairs = zip(self.levels[::2], self.levels[1::2], strict=True)
                self.levels = [(min(a[0], b[0]), max(a[1], b[1])) for a, b in pairs]
                self._run *= 2
            self.levels.append((before, after))
        self.allocations += 1
        is_peak, self.peak = after > self.peak, max(self.peak, after)
        return is_peak


class Count(int):
    """An int that remembers each line's share, so that a missed budget can name the lines."""

    lines: dict[Line, int]
    is_bytes: bool

    def __new__(
        cls, total: int, lines: Mapping[Line, int] | None = None, is_bytes: bool = False
    ) -> Self:
        count = super().__new__(cls, total)
        count.lines = {line: share for line, share in (lines or {}).items() if share}
        count.is_bytes = is_bytes
        return count


class Modelled(float):
    """Seconds, or a share of them, with what a missed budget should say about them."""

    card: str
    limits: list[tuple[Limit, float]]
    is_share: bool


class Route(NamedTuple):
    source: str
    destination: str
    pinned: bool  # of the end that is on the CPU


@dataclass
class Traffic:
    """One line's copies and their bytes by route, and its waits by cause."""

    copies: Counter[Route] = field(default_factory=Counter)
    nbytes: Counter[Route] = field(default_factory=Counter)
    waits: Counter[str] = field(default_factory=Counter)


def _matches(wanted: Device) -> Callable[[str], bool]:
    """A bare `cuda` or `mps` stands for every GPU of that kind."""
    if wanted is None:
        return lambda name: True
    if wanted == OTHER_RANKS:
        return lambda name: name == OTHER_RANKS
    device = torch.device(wanted)
    if device.type == "cpu" or device.index is None:
        return lambda name: name.partition(":")[0] == device.type
    return lambda name: name == str(device)


class Recording:
    def __init__(self) -> None:
        self.traffic: dict[Line, Traffic] = defaultdict(Traffic)
        self.memory_uses: list[MemoryUse] = []
        # Modelled time, from the start of the recording.
        self.cpu_working, self.cpu_launching, self.cpu_waiting = Lane(), Lane(), Lane()
        self.card = ""
        self.kind = CUDA
        self._timing = ModelledTime()
        self.stream_lanes: dict[tuple[str, StreamKey], Lane] = defaultdict(Lane)
        self.kernels = KernelSums()
        self.saw_real_gpu = False
        self._used = False
        self._offset = 0.0
        self._clock: Clock | None = None
        self._at_start: dict[Pool, int] = {}
        self._uses: dict[Pool, MemoryUse] = {}

    @property
    def time(self) -> Modelled:
        """Modelled seconds from the start of the block until all its work has ended."""
        return self._modelled(self._timing.end, is_share=False)

    @property
    def busy(self) -> Modelled:
        """The share of `time` in which a GPU computes."""
        share = self._timing.computing / self.time if self.time else 0.0
        return self._modelled(share, is_share=True)

    def _modelled(self, number: float, is_share: bool) -> Modelled:
        figure = Modelled(number)
        figure.card, figure.limits, figure.is_share = self.card, self.limits(), is_share
        return figure

    def limits(self) -> list[tuple[Limit, float]]:
        """What `time` is spent waiting for, as shares of it, the largest first."""
        return self._timing.limits()

    @property
    def copies(self) -> Count:
        """How many times data went from one device to another."""
        return self.count_copies()

    @property
    def bytes_copied(self) -> Count:
        return self.count_bytes()

    @property
    def syncs(self) -> Count:
        """How many times the CPU waited for a GPU. A blocking copy is one of them."""
        shares = {line: traffic.waits.total() for line, traffic in self.traffic.items()}
        return Count(sum(shares.values()), shares)

    @property
    def peak_memory(self) -> Count:
        """The most bytes allocated on any one GPU, including what was there at the start."""
        return max(map(self.peak_memory_on, KINDS))

    def peak_memory_on(self, device: torch.device | str) -> Count:
        uses = [use for use in self.memory_uses if _matches(device)(use.device)]
        top = max(uses, key=lambda use: use.peak, default=MemoryUse("", 0))
        return Count(top.peak, {top.peak_line: top.peak} if top.peak_line else {}, is_bytes=True)

    def count_copies(
        self, *, source: Device = None, to: Device = None, pinned: bool | None = None
    ) -> Count:
        """The copies that fit every condition given, such as `to="cuda", pinned=False`."""
        return self._count(False, source, to, pinned)

    def count_bytes(
        self, *, source: Device = None, to: Device = None, pinned: bool | None = None
    ) -> Count:
        """The bytes of the copies that `count_copies` would count."""
        return self._count(True, source, to, pinned)

    def _count(self, is_bytes: bool, source: Device, to: Device, pinned: bool | None) -> Count:
        leaves, reaches = _matches(source), _matches(to)
        shares: Counter[Line] = Counter()
        for line, traffic in self.traffic.items():
            for route, amount in (traffic.nbytes if is_bytes else traffic.copies).items():
                fits = leaves(route.source) and reaches(route.destination)
                shares[line] += amount if fits and pinned in (None, route.pinned) else 0
        return Count(shares.total(), shares, is_bytes)

    def __enter__(self) -> Self:
        if self._used:
            raise RuntimeError("A trace records one block. Call todevice.trace() again for more.")
        self._used = True
        self._lines, self._lock = LineFinder(threading.get_ident()), threading.RLock()
        self._block = WholeBlock(self._listening())
        self._block.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._block.__exit__(None, None, None)

    @contextmanager
    def _listening(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self._sum_up)
            pools: list[Pool] = []
            if Machine.running:
                pools += [gpu.allocator for gpu in Machine.running.gpus]
            elif kind := real_gpu.kind_present():
                pools += stack.enter_context(real_gpu.watching(kind))
            self._at_start = {pool: pool.allocated for pool in pools}
            if not Clock.is_being_measured():
                (Machine.running.clock if Machine.running else real_gpu.CLOCK).catch_up()
            Clock.observers.append(self._on_activity)
            stack.callback(Clock.observers.remove, self._on_activity)
            Allocator.observers.append(self._on_allocation)
            stack.callback(Allocator.observers.remove, self._on_allocation)
            yield

    def _sum_up(self) -> None:
        touched = {use.device for use in self.memory_uses}
        for pool, level in self._at_start.items():
            if level and str(pool.device) not in touched:
                self._use_of(pool, level)
        for pool, use in self._uses.items():
            use.end = pool.allocated
        self.memory_uses.sort(key=lambda use: int(use.device.partition(":")[2]))
        self._at_start, self._uses, self._clock = {}, {}, None  # keep no machine alive

    def _use_of(self, pool: Pool, level: int) -> MemoryUse:
        if pool not in self._uses:
            self._uses[pool] = MemoryUse(str(pool.device), self._at_start.get(pool, level))
            self.memory_uses.append(self._uses[pool])
        return self._uses[pool]

    def _on_allocation(self, pool: Pool, before: int, after: int) -> None:
        with self._lock:
            use = self._use_of(pool, before)
            if use.add(before, after):
                use.peak_line = self._lines.current()

    def _on_activity(self, clock: Clock, activity: Activity) -> None:
        with self._lock:
            if clock is not self._clock:
                self._follow(clock, activity.queued)
            offset, kind = self._offset, activity.kind
            queued, start, end = (time + offset for time in activity[3:6])
            now = clock.now + offset
            activity = activity._replace(queued=queued, start=start, end=end)
            self._timing.add(activity, now)
            if kind == "wait":
                self.cpu_waiting.add(start, end)
                self.traffic[self._lines.current()].waits[activity.name] += 1
            elif kind == "cpu" and activity.limit != "launching":
                self.cpu_working.add(start, end)
            else:
                self.cpu_launching.add(queued, now)
            if kind in ("kernel", "copy"):
                self.stream_lanes[kind, activity.stream].add(start, end)
                self.kernels.add(clock.card, activity, now)
            if kind == "copy":
                route = Route(activity.source, activity.destination, activity.pinned)
                traffic = self.traffic[self._lines.current()]
                traffic.copies[route] += 1
                traffic.nbytes[route] += activity.nbytes

    def _follow(self, clock: Clock, now: float) -> None:
        """Each machine has a clock of its own. Their times are laid end to end."""
        self._clock, self._offset, self.card = clock, self.time - now, clock.card.name
        self.kind = clock.card.kind
        self.saw_real_gpu |= clock is real_gpu.CLOCK
