"""What NCCL does with a collective: check its tensors, meet the other ranks, and take its time."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import torch.distributed as dist
from torch import Tensor

from todevice.simulator.api.distributed.peers import Notice, Peers, Turn, at_users_line, fault
from todevice.simulator.api.distributed.transport import Transport
from todevice.simulator.api.distributed.work import (
    NETWORK_GB_PER_SECOND,
    Queued,
    WorkNCCL,
    finish,
    node_number,
    ring_seconds,
)
from todevice.simulator.hardware.machine import Gpu, running_machine
from todevice.simulator.hardware.residence import Place

NCCL_VERSION = (2, 27, 7)
MISMATCH = (
    "The ranks have called collectives that do not match. On real GPUs this hangs, or gives wrong "
    "numbers."
)


def _duplicate_gpu(rank: int, other: int, slot: int) -> dist.DistBackendError:
    return dist.DistBackendError(
        "NCCL error in: NCCLUtils.cpp, invalid usage (run with NCCL_DEBUG=WARN for details), "
        f"NCCL version {'.'.join(map(str, NCCL_VERSION))}\n"
        "ncclInvalidUsage: This usually reflects invalid usage of NCCL library.\nLast error:\n"
        f"Duplicate GPU detected : rank {rank} and rank {other} both on CUDA device {slot + 1:x}000"
    )


def contents(tensors: list[Tensor]) -> str:
    count, dtype = sum(each.numel() for each in tensors), str(tensors[0].dtype).partition(".")[2]
    return f"{count:,} {dtype} value{'s' * (count != 1)}"


@dataclass
class Collective:
    name: str
    place: Place
    terms: str = ""  # what every rank must say alike, after the name
    own_terms: str = ""  # what may differ between them
    reads: list[Tensor] = field(default_factory=list)
    writes: list[Tensor] = field(default_factory=list)
    # By rank in the group. A reduction has none of these, and a function instead.
    sends: dict[int, Tensor] = field(default_factory=dict)
    receives: dict[int, Tensor] = field(default_factory=dict)
    reduce: Callable[[], None] | None = None

    @property
    def nbytes(self) -> int:
        return max(sum(each.nbytes for each in side) for side in (self.reads, self.writes))


def _sizes(tensors: dict[int, Tensor], ranks: int) -> list[str | None]:
    return [contents([tensors[rank]]) if rank in tensors else None for rank in range(ranks)]


class Communicator:
    """One group's connections. `ranks` has the global rank of each of its members."""

    live: ClassVar[list["Communicator"]] = []
    _lock = threading.RLock()

    def __init__(self, store: dist.Store, name: str, rank: int, ranks: list[int]) -> None:
        self.name, self.rank, self.ranks = name, rank, ranks
        self.machine, self._node = running_machine(), node_number()
        self.peers: Peers = self.live[0].peers if self.live else Peers(ranks[rank])
        self.messages: list[Any] = []  # each `Message` that nobody has waited for yet
        self._others = [each for each in ranks if each != ranks[rank]]
        # torchrun's store outlives a group, and still holds the addresses of the one before.
        store = dist.PrefixStore(f"{store.add(f'joined/{rank}', 1)}/", store)
        self.peers.connect(dist.PrefixStore("peers/", store), ranks)
        self._joining = "new_group" if dist.is_initialized() else "init_process_group"
        nodes = {notice["node"] for notice in self._meet(self._joining, "", node=self._node)}
        link = self.machine.card.link
        self.speed = link if len(nodes) == 1 else min(link, NETWORK_GB_PER_SECOND)
        self.transport = Transport(store, rank, len(ranks))
        # Each rank has its own clock. All count from the end of the group's last collective.
        self.epoch = self.machine.clock.now
        self.live.append(self)

    def close(self, says_goodbye: bool = True) -> None:
        if self not in self.live:
            return
        try:
            while says_goodbye and self.messages:
                self.messages[0].finish(True)
        finally:
            self.live.remove(self)
            if not self.live:
                self.peers.leave() if says_goodbye else self.peers.close()
            self.messages.clear()
            del self.transport

    def collect(self, turn: Turn, ranks: list[int], doing: str) -> list[Notice]:
        with self._lock:
            return self.peers.collect(turn, ranks, doing, _start_receiving)

    def _meet(self, terms: str, own_terms: str, **facts: object) -> list[Notice]:
        """Every member's notice, in order, once they are known to be for the same collective."""
        own: Notice = {"terms": terms, "doing": at_users_line(terms + own_terms), **facts}
        with self._lock:
            turn = self.peers.post(self.name, self._others, own)
            notices = self.collect(turn, self._others, own["doing"])
        notices.insert(self.rank, own)
        if any(notice["terms"] != terms for notice in notices):
            raise self._mismatch(notices)
        return notices

    def _mismatch(self, notices: list[Notice], detail: str = "") -> dist.DistBackendError:
        doings = (f"calls {notice['doing']}" for notice in notices)
        return fault(MISMATCH + detail, dict(zip(self.ranks, doings, strict=True)))

    def seat(self, gpu: Gpu) -> list[int]:
        """Which GPU of the whole cluster this is, whatever CUDA_VISIBLE_DEVICES calls it."""
        return [self._node, gpu.slot]

    def require_own_gpus(self, seats: dict[int, list[int] | None]) -> None:
        for rank in (self.rank, *seats):
            for other, seat in seats.items():
                if other != rank and seat and seat == seats[rank]:
                    raise _duplicate_gpu(rank, other, seat[1])

    def connect(self, gpu: Gpu) -> None:
        notices = self._meet(self._joining, "", seat=self.seat(gpu))
        self.require_own_gpus({rank: notice["seat"] for rank, notice in enumerate(notices)})

    def run(self, collective: Collective, is_async: bool) -> WorkNCCL:
        name, gpu, size = collective.name, collective.place, len(self.ranks)
        queued = Queued(gpu, collective.reads, collective.writes, is_async) if gpu else None
        notices = self._meet(
            name + collective.terms + ("" if gpu else " on the CPU"),
            collective.own_terms,
            seat=gpu and self.seat(gpu),
            ready=queued and queued.ready - self.epoch,
            nbytes=collective.nbytes,
            sends=_sizes(collective.sends, size),
            receives=_sizes(collective.receives, size),
        )
        self.require_own_gpus({rank: notice["seat"] for rank, notice in enumerate(notices)})
        self._require_matching_sizes(notices)
        if collective.reduce:
            collective.reduce()
        else:
            self.transport.exchange(collective.sends, collective.receives)
        if queued and size > 1:
            all_ready = self.epoch + max(notice["ready"] for notice in notices)
            nbytes = max(notice["nbytes"] for notice in notices)
            queued.charge(name, all_ready, ring_seconds(name, nbytes, size, self.speed), nbytes)
            self.epoch = queued.end
        return WorkNCCL(collective.writes, partial(finish, queued, name))

    def _require_matching_sizes(self, notices: list[Notice]) -> None:
        for source, notice in enumerate(notices):
            for target, sent in enumerate(notice["sends"]):
                if sent != (room := notices[target]["receives"][source]):
                    ends = f"Rank {self.ranks[source]} sends {sent} to rank {self.ranks[target]}"
                    raise self._mismatch(notices, f"\n{ends}, which expects {room}.")


def _start_receiving() -> None:
    """A sender may be waiting for this, whatever this rank itself is waiting for."""
    for communicator in Communicator.live:
        for message in communicator.messages:
            message.start_receiving()


def _hang_up_after_fork() -> None:
    """Or a loader's worker would keep the connections of a rank that has exited open."""
    for communicator in Communicator.live:
        communicator.peers.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_hang_up_after_fork)
