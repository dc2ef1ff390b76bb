"""Which work is sure to come before which, and the races that follow where nothing says so.

Work in one stream is in order. Only a wait, an event or a stream dependency orders anything else,
however long the work takes. Each storage remembers the accesses that the CPU has not seen end.
"""

from __future__ import annotations

import ctypes
import os
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from todevice.language import N_, _
from todevice.simulator.lines import Line, Site, current_site, line_at, warn_at_users_line

_MOST_ACCESSES = 64  # for one storage; forgetting the oldest can hide a race, but not invent one


class RaceWarning(UserWarning):
    """Two accesses to the same memory, one of them a write, with no wait between them."""


class Race(NamedTuple):
    problem: str
    first: Line
    second: Line
    cure: str
    device_type: str

    def what_is_missing(self) -> str:
        return _(self.cure, device_type=self.device_type)

    def describe(self, hidden_file: str | None = None) -> str:
        def quote(line: Line) -> str:
            if line.file == hidden_file:
                return _("a line of the check")
            if not line.number:
                return line.code
            if not os.path.isfile(line.file):
                return _("line {number}: {code}", number=line.number, code=line.code)
            return _(
                "line {number} of {file}: {code}",
                number=line.number,
                file=os.path.basename(line.file),
                code=line.code,
            )

        return _(
            "{problem} On a real GPU this can give wrong numbers, with no error.\n"
            "  First:   {first}\n"
            "  Then:    {second}\n"
            "  Missing: {cure}",
            problem=_(self.problem),
            first=quote(self.first),
            second=quote(self.second),
            cure=self.what_is_missing(),
        )


_WAIT = N_(
    "a wait between them, such as `torch.{device_type}.synchronize()`, or no `non_blocking=True`."
)
_EARLY_DOWNLOAD = (
    N_("The CPU uses a tensor whose copy from the GPU may not have arrived yet."),
    _WAIT,
)
_EARLY_REUSE = (
    N_("The CPU overwrites pinned memory that may still be on its way to the GPU."),
    _WAIT,
)
_TWO_STREAMS = (
    N_("One stream uses a tensor that another may still be working on."),
    N_("`second_stream.wait_stream(first_stream)` between them, or an event to wait for."),
)
_EARLY_RESULT = (
    N_("A tensor is used while an asynchronous collective may still be working on it."),
    N_("`work.wait()` between them, on the `work` that the collective returned."),
)


class Queue:
    """One stream's work, numbered from 1."""

    def __init__(self) -> None:
        self.is_for_collectives = False
        self.queued = 0
        self.done = 0  # as far as the CPU knows
        self.polled = 0  # how far it has been asked about
        self.follows: Progress = {}  # other streams' work that its next work comes after

    def progress(self) -> Progress:
        """All that has ended once this stream has run what it holds now."""
        return self.follows | {self: self.queued}

    def follow(self, progress: Progress) -> None:
        for queue, number in progress.items():
            self.follows[queue] = max(number, self.follows.get(queue, 0))


Progress = dict[Queue, int]
Access = tuple[Queue, int, Site]  # a piece of work, and the line that queued it
Region = tuple[int, torch.Size, tuple[int, ...], int] | None  # None is the whole storage


def is_done(progress: Progress) -> bool:
    return all(queue.done >= number for queue, number in progress.items())


def comes_after(queue: Queue | None, access: Access) -> bool:
    """Whether what `queue` does next comes after `access`. None is the CPU."""
    other, number, _ = access
    if other is queue or other.done >= number:
        return True
    return queue is not None and queue.follows.get(other, 0) >= number


def region_of(tensor: torch.Tensor) -> Region:
    if tensor.is_nested or tensor.layout != torch.strided:
        return None
    return int(tensor.storage_offset()), tensor.size(), tensor.stride(), tensor.element_size()


def _overlap(one: Region, other: Region) -> bool:
    if one is None or other is None:
        return True
    arrays = []
    for offset, shape, strides, size in (one, other):  # NumPy solves this without reading memory
        layout = {"shape": tuple(shape), "strides": tuple(step * size for step in strides)}
        memory = {"data": (1 + offset * size, True), "typestr": f"|V{size}", "version": 3}
        arrays.append(np.asarray(SimpleNamespace(__array_interface__=layout | memory)))
    return bool(np.shares_memory(arrays[0], arrays[1]))


def accesses_of(storage: torch.UntypedStorage) -> dict[tuple[Queue, bool, Region], Access]:
    """The latest access by each stream, as a write or as a read, to each region."""
    return storage.__dict__.setdefault("_accesses", {})


def conflicts(
    storage: torch.UntypedStorage, region: Region, queue: Queue | None, writes: bool
) -> Iterator[tuple[Access, bool]]:
    """The earlier accesses that this one would race with, and whether each is a write."""
    for (_queue, wrote, where), access in list(storage.__dict__.get("_accesses", {}).items()):
        if (writes or wrote) and not comes_after(queue, access) and _overlap(region, where):
            yield access, wrote


def remember(storage: torch.UntypedStorage, region: Region, access: Access, writes: bool) -> None:
    accesses = accesses_of(storage)
    accesses.pop((access[0], writes, region), None)
    accesses[access[0], writes, region] = access
    if len(accesses) > _MOST_ACCESSES:
        accesses.pop(next(iter(accesses)), None)


class _Download(NamedTuple):
    access: Access
    start: int
    values: bytes


class _Upload(NamedTuple):
    access: Access
    span: slice
    checksum: int


def _span_of(dense: torch.Tensor) -> slice:
    start = int(dense.storage_offset()) * dense.itemsize
    return slice(start, start + dense.nbytes)


def _bytes_of(storage: torch.UntypedStorage) -> memoryview:
    memory = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
    return memoryview(memory).cast("B")


def contents_of(dense: torch.Tensor) -> bytes:
    return bytes(_bytes_of(dense.untyped_storage())[_span_of(dense)])


def _write(storage: torch.UntypedStorage, start: int, values: bytes) -> None:
    if start + len(values) <= storage.nbytes():  # it may have been resized since
        _bytes_of(storage)[start : start + len(values)] = values


class Order:
    """One machine's races, and its downloads that the CPU has not waited for."""

    observers: ClassVar[list[Callable[[Race], None]]] = []  # told of each race on any machine

    def __init__(self, device_type: str) -> None:
        self._device_type = device_type
        # Until one of these is true, no race is possible and nothing is checked.
        self.has_side_streams = False
        self.shares_cpu_memory = False
        self.first_race: Race | None = None
        self._downloads: weakref.WeakKeyDictionary[torch.UntypedStorage, list[_Download]] = (
            weakref.WeakKeyDictionary()
        )
        self._uploads: weakref.WeakKeyDictionary[torch.UntypedStorage, _Upload] = (
            weakref.WeakKeyDictionary()
        )

    def finish(self, progress: Progress) -> None:
        """The CPU learns that this work has ended, and its downloads arrive."""
        for queue, number in progress.items():
            queue.done = max(queue.done, number)
        for storage, upload in list(self._uploads.items()) if self._uploads else ():
            if comes_after(None, upload.access):
                self._verify_upload(storage)
        for storage, downloads in list(self._downloads.items()) if self._downloads else ():
            for download in [each for each in downloads if comes_after(None, each.access)]:
                self._uploads.pop(storage, None)
                _write(storage, download.start, download.values)
                downloads.remove(download)
            if not downloads:
                self._downloads.pop(storage, None)

    def hold_back(self, target: torch.Tensor, access: Access, stale: bytes) -> None:
        """What the dense `target` has just received is `stale` until the CPU waits for it."""
        storage, span = target.untyped_storage(), _span_of(target)
        downloads = self._downloads.setdefault(storage, [])
        downloads.append(_Download(access, span.start, contents_of(target)))
        _write(storage, span.start, stale)
        if len(downloads) > _MOST_ACCESSES:  # a loop that never waits must not fill the memory
            _write(storage, *downloads.pop(0)[1:])

    def note_upload(self, source: torch.Tensor, access: Access) -> None:
        storage = source.untyped_storage()
        storage.__dict__["_last_upload"] = access, _span_of(source)
        self._watch(storage)

    def lend(self, storage: torch.UntypedStorage) -> None:
        """NumPy writes with no operator, so pinned memory that it shares is compared afterwards."""
        self._verify_upload(storage)
        storage.__dict__["_lent_at"] = current_site()
        self._watch(storage)

    def _watch(self, storage: torch.UntypedStorage) -> None:
        self._verify_upload(storage)
        access, span = storage.__dict__.get("_last_upload", (None, None))
        if access and "_lent_at" in storage.__dict__ and not comes_after(None, access):
            self._uploads[storage] = _Upload(access, span, zlib.crc32(_bytes_of(storage)[span]))

    def _verify_upload(self, storage: torch.UntypedStorage) -> None:
        upload = self._uploads.pop(storage, None)
        if upload and zlib.crc32(_bytes_of(storage)[upload.span]) != upload.checksum:
            self.report(upload.access, False, True, storage.__dict__["_lent_at"])

    @contextmanager
    def seen_by(self, queue: Queue, source: torch.Tensor) -> Iterator[None]:
        """For the block, `source` holds the downloads that come before that stream's next work."""
        storage = source.untyped_storage()
        earlier = [d for d in self._downloads.get(storage, []) if comes_after(queue, d.access)]
        stale = bytes(_bytes_of(storage)) if earlier else b""
        try:
            for download in earlier:
                _write(storage, download.start, download.values)
            yield
        finally:
            if earlier:
                _write(storage, 0, stale)

    def report(self, earlier: Access, wrote: bool, by_cpu: bool, site: Site = None) -> None:
        kind = _TWO_STREAMS if not by_cpu else _EARLY_DOWNLOAD if wrote else _EARLY_REUSE
        kind = _EARLY_RESULT if earlier[0].is_for_collectives else kind
        first, second = line_at(earlier[2]), line_at(site or current_site())
        race = Race(kind[0], first, second, kind[1], self._device_type)
        self.first_race = self.first_race or race
        for observer in self.observers:
            observer(race)
        warn_at_users_line(race.describe(), RaceWarning)
