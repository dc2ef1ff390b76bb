"""PyTorch's caching allocator as bookkeeping: it counts bytes and holds none.

Segments are reserved from the GPU and cut into blocks. A freed block stays reserved until
`empty_cache`, or until a new segment cannot be had.
"""

from __future__ import annotations

import re
import threading
import weakref
from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, pairwise
from typing import ClassVar

import torch

KIB, MIB, GIB = 2**10, 2**20, 2**30
_GRAIN = 512
_SMALL_REQUEST = MIB
_UNITS = {"": 1, "b": 1, "bytes": 1, "kib": KIB, "mib": MIB, "gib": GIB, "tib": 2**40}
_UNITS |= {"kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}


def bytes_in(size: int | str) -> int:
    """An amount of memory, as people write it."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", str(size).lower())
    if not match or match[2] not in _UNITS:
        raise ValueError(f"memory must be a size such as '16GiB' or '512MiB', not {size!r}")
    return int(float(match[1]) * _UNITS[match[2]])


def format_size(nbytes: int) -> str:
    if nbytes <= KIB:
        return f"{nbytes} bytes"
    if nbytes <= MIB:
        return f"{nbytes / KIB:.2f} KiB"
    if nbytes <= GIB:
        return f"{nbytes / MIB:.2f} MiB"
    return f"{nbytes / GIB:.2f} GiB"


@dataclass(slots=True)
class Stat:
    current: int = 0
    peak: int = 0
    allocated: int = 0

    def grow(self, amount: int) -> None:
        self.current += amount
        if amount > 0:
            self.allocated += amount
            if self.current > self.peak:
                self.peak = self.current


class Ledger:
    """The counters of one pool, or of both, under their names in `memory_stats()`."""

    def __init__(self) -> None:
        self.allocation, self.allocated_bytes, self.requested_bytes = Stat(), Stat(), Stat()
        self.segment, self.reserved_bytes = Stat(), Stat()
        # Free blocks that cannot be given back, because their segment is partly in use.
        self.inactive_split, self.inactive_split_bytes = Stat(), Stat()

    def count_use(self, size: int, requested: int) -> None:
        """`grow` for three counters, written out because every operator comes here."""
        blocks, whole, asked = self.allocation, self.allocated_bytes, self.requested_bytes
        blocks.allocated, blocks.current = blocks.allocated + 1, blocks.current + 1
        whole.allocated, whole.current = whole.allocated + size, whole.current + size
        asked.allocated, asked.current = asked.allocated + requested, asked.current + requested
        if blocks.current > blocks.peak:
            blocks.peak = blocks.current
        if whole.current > whole.peak:
            whole.peak = whole.current
        if asked.current > asked.peak:
            asked.peak = asked.current


@dataclass(slots=True, eq=False)
class Block:
    size: int
    segment: int
    offset: int
    pool: Pool
    before: Block | None = None
    after: Block | None = None
    requested: int = 0


class Pool:
    """The free blocks of one size class on one stream."""

    def __init__(self, ledgers: tuple[Ledger, Ledger]) -> None:
        self.ledgers = ledgers
        # Sorted with the best fit first: the smallest, then the oldest segment, then the front.
        self.free: list[tuple[int, int, int, Block]] = []

    def remove(self, block: Block) -> None:
        del self.free[bisect_left(self.free, (block.size, block.segment, block.offset))]


class Allocator:
    # Told of each allocation on any machine: the bytes in use before it and after it.
    observers: ClassVar[list[Callable[[Allocator, int, int], None]]] = []
    small_segment, medium_segment = 2 * MIB, 20 * MIB

    def __init__(self, device: torch.device, capacity: int) -> None:
        self.device = device
        self.capacity = capacity
        self.fraction = 1.0
        self.all, self.small, self.large = Ledger(), Ledger(), Ledger()
        self.events: dict[str, int] = defaultdict(int)
        self.pools: dict[tuple[int, bool], Pool] = {}
        self._segments: dict[int, tuple[int, Pool]] = {}
        self._owned: dict[weakref.ref[object], Block] = {}
        # An owner can die at any moment, even inside `allocate`, so its death is only queued.
        self._released: deque[weakref.ref[object]] = deque()
        self._segment_ids = count()
        self._lock = threading.RLock()

    @property
    def allocated(self) -> int:
        self.collect()
        return self.all.allocated_bytes.current

    @property
    def reserved(self) -> int:
        return self.all.reserved_bytes.current

    @property
    def unreserved(self) -> int:
        """What a new segment may still take."""
        return int(self.capacity * self.fraction) - self.all.reserved_bytes.current

    def allocate(self, nbytes: int, stream: int, owner: object) -> Block:
        """The block is in use for as long as `owner` lives."""
        size = -(-nbytes // _GRAIN) * _GRAIN
        with self._lock:
            try:
                while self._released:
                    self._free(self._released.popleft())
                block = self._cut(size, nbytes, self._pool(size, stream))
                self._owned[weakref.ref(owner, self._released.append)] = block
            except KeyboardInterrupt:
                self._mend()
                raise
            in_use = self.all.allocated_bytes.current
        for observer in self.observers:
            observer(self, in_use - block.size, in_use)
        return block

    def require_room(self, nbytes: int, stream: int) -> None:
        """Raise what `allocate` would raise, and allocate nothing."""
        size = -(-nbytes // _GRAIN) * _GRAIN
        with self._lock:
            self.collect()
            free = self._pool(size, stream).free
            if size and not (free and free[-1][0] >= size):
                self._make_room(self._segment_size(size))

    def collect(self) -> None:
        with self._lock:
            try:
                while self._released:
                    self._free(self._released.popleft())
            except KeyboardInterrupt:
                self._mend()
                raise

    def empty_cache(self) -> None:
        with self._lock:
            self.collect()
            try:
                for pool in self.pools.values():
                    for *_, block in list(pool.free):
                        if not (block.before or block.after):
                            self._give_back(block)
            except KeyboardInterrupt:
                self._mend()
                raise

    def _give_back(self, whole: Block) -> None:
        del self._segments[whole.segment]
        whole.pool.remove(whole)
        self.events["num_device_free"] += 1
        for ledger in whole.pool.ledgers:
            ledger.segment.current -= 1
            ledger.reserved_bytes.current -= whole.size

    def _pool(self, size: int, stream: int) -> Pool:
        key = (stream, size <= _SMALL_REQUEST)
        if (pool := self.pools.get(key)) is None:
            pool = self.pools[key] = Pool((self.all, self.small if key[1] else self.large))
        return pool

    def _segment_size(self, size: int) -> int:
        if size <= _SMALL_REQUEST:
            return self.small_segment
        if size < 10 * MIB:
            return self.medium_segment
        return -(-size // (2 * MIB)) * 2 * MIB

    def _reserve(self, size: int, pool: Pool) -> Block:
        size = self._segment_size(size)
        self._make_room(size)
        self.events["num_device_alloc"] += 1
        for ledger in pool.ledgers:
            ledger.segment.grow(1)
            ledger.reserved_bytes.grow(size)
        segment = next(self._segment_ids)
        self._segments[segment] = size, pool
        return Block(size, segment, 0, pool)

    def _cut(self, size: int, requested: int, pool: Pool) -> Block:
        """Take the free block that fits best, and leave what is worth keeping of it."""
        free = pool.free
        place = bisect_left(free, (size,))
        block = free.pop(place)[3] if place < len(free) else self._reserve(size, pool)
        spare, after = block.size - size, block.after
        gaps, gap_bytes = (-1, -block.size) if block.before or after else (0, 0)
        if spare >= _GRAIN if size <= _SMALL_REQUEST else spare > _SMALL_REQUEST:
            rest = Block(spare, block.segment, block.offset + size, pool, block, after)
            if after:
                after.before = rest
            block.size, block.after = size, rest
            insort(free, (spare, rest.segment, rest.offset, rest))
            gaps, gap_bytes = gaps + 1, gap_bytes + spare
        block.requested = requested
        for ledger in pool.ledgers:
            ledger.count_use(block.size, requested)
            if gaps:
                ledger.inactive_split.grow(gaps)
            ledger.inactive_split_bytes.grow(gap_bytes)
        return block

    def _make_room(self, segment: int) -> None:
        if segment > self.unreserved:
            self.events["num_alloc_retries"] += 1
            self.empty_cache()
        if segment > self.unreserved:
            self.events["num_ooms"] += 1
            raise self._out_of_memory(segment)

    def _free(self, owner: weakref.ref[object]) -> None:
        block = self._owned.pop(owner, None)
        if block is None:
            return
        pool, before, after = block.pool, block.before, block.after
        size, requested, merged = block.size, block.requested, 0
        block.requested = 0
        if before and not before.requested:
            pool.remove(before)
            merged += 1
            block.offset, block.before = before.offset, before.before
            block.size += before.size
            if block.before:
                block.before.after = block
        if after and not after.requested:
            pool.remove(after)
            merged += 1
            block.size, block.after = block.size + after.size, after.after
            if block.after:
                block.after.before = block
        insort(pool.free, (block.size, block.segment, block.offset, block))
        is_gap = block.before or block.after
        gaps, gap_bytes = (1 - merged, size) if is_gap else (-merged, size - block.size)
        for ledger in pool.ledgers:
            ledger.allocation.current -= 1
            ledger.allocated_bytes.current -= size
            ledger.requested_bytes.current -= requested
            if gaps:
                ledger.inactive_split.grow(gaps)
            ledger.inactive_split_bytes.grow(gap_bytes)

    def _mend(self) -> None:
        """After Ctrl-C in mid-change, work all else out from the segments and the blocks in use."""
        self._owned = {owner: block for owner, block in self._owned.items() if owner() is not None}
        in_use: dict[int, list[Block]] = defaultdict(list)
        for block in sorted(self._owned.values(), key=lambda block: block.offset):
            in_use[block.segment].append(block)
        for pool in self.pools.values():
            pool.free.clear()
        for ledger in (self.all, self.small, self.large):
            for stat in vars(ledger).values():
                stat.current = 0
        for segment, (size, pool) in self._segments.items():
            used = in_use[segment]
            starts = [0, *(block.offset + block.size for block in used)]
            spans = zip(starts, [*(block.offset for block in used), size], strict=True)
            free = [Block(end - start, segment, start, pool) for start, end in spans if end > start]
            chain = sorted(used + free, key=lambda block: block.offset)
            chain[0].before = chain[-1].after = None
            for left, right in pairwise(chain):
                left.after, right.before = right, left
            for block in free:
                insort(pool.free, (block.size, segment, block.offset, block))
            gaps = free if used else []
            for ledger in pool.ledgers:
                ledger.segment.current += 1
                ledger.reserved_bytes.current += size
                ledger.allocation.current += len(used)
                ledger.allocated_bytes.current += sum(block.size for block in used)
                ledger.requested_bytes.current += sum(block.requested for block in used)
                ledger.inactive_split.current += len(gaps)
                ledger.inactive_split_bytes.current += sum(block.size for block in gaps)

    def _out_of_memory(self, segment: int) -> RuntimeError:
        if segment >= 2**60:
            return torch.OutOfMemoryError(
                "CUDA out of memory. Tried to allocate more than 1EB memory."
            )
        limit = f"{format_size(int(self.capacity * self.fraction))} allowed; "
        return torch.OutOfMemoryError(
            f"CUDA out of memory. Tried to allocate {format_size(segment)}. GPU "
            f"{self.device.index} has a total capacity of {format_size(self.capacity)} of which "
            f"{format_size(self.capacity - self.reserved)} is free. Including non-PyTorch memory, "
            f"this process has {format_size(self.reserved)} memory in use. "
            f"{limit if self.fraction < 1 else ''}Of the allocated memory "
            f"{format_size(self.allocated)} is allocated by PyTorch, and "
            f"{format_size(self.reserved - self.allocated)} is reserved by PyTorch but "
            "unallocated. If reserved but unallocated memory is large try setting "
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation.  See "
            "documentation for Memory Management  (https://docs.pytorch.org/docs/stable/notes/"
            "cuda.html#optimizing-memory-usage-with-pytorch-cuda-alloc-conf)"
        )
