"""`send` and `recv`, between two ranks of a group."""

from contextlib import suppress

from torch import Tensor

from todevice.simulator.api.distributed.communicator import MISMATCH, Communicator, contents
from todevice.simulator.api.distributed.peers import Notice, at_users_line, fault
from todevice.simulator.api.distributed.transport import Parcel
from todevice.simulator.api.distributed.work import Queued, finish, ring_seconds
from todevice.simulator.api.unsupported import unsupported
from todevice.simulator.hardware.residence import Place


class Message:
    """One end of a send and its recv. Unlike a collective, it meets its peer only in `finish`."""

    def __init__(
        self, group: Communicator, tensor: Tensor, gpu: Place, peer: int, is_send: bool
    ) -> None:
        if peer == group.rank:
            raise unsupported("a rank that sends to itself", "copy the tensor instead")
        self._group, self._tensor, self._peer = group, tensor, peer
        writes = [] if is_send else [tensor]
        self._queued = Queued(gpu, [tensor], writes, is_async=True) if gpu else None
        self._epoch = group.epoch
        action = "send of {} to rank {}" if is_send else "recv of {} from rank {}"
        self._notice: Notice = {
            "terms": contents([tensor]),
            "doing": at_users_line(action.format(contents([tensor]), group.ranks[peer])),
            "seat": gpu and group.seat(gpu),
            "ready": self._queued.ready - self._epoch if self._queued else 0,
        }
        source, target = (group.rank, peer) if is_send else (peer, group.rank)
        channel = f"{group.name}: {source} to {target}"
        self._turn = group.peers.post(channel, [group.ranks[peer]], self._notice)
        self._parcels: list[Parcel] | None = None
        if is_send:  # gloo holds it back until it is asked for
            self._parcels = []
            with suppress(RuntimeError):  # the peer has left, which `finish` puts into words
                self._parcels = group.transport.send(tensor, peer, self._turn.number)
        group.messages.append(self)

    def _answer(self) -> Notice | None:
        return self._group.peers.peek(self._group.ranks[self._peer], self._turn)

    def start_receiving(self) -> None:
        answer = self._answer()
        if self._parcels is None and answer and answer["terms"] == self._notice["terms"]:
            receive = self._group.transport.receive
            self._parcels = receive(self._tensor, self._peer, self._turn.number)

    def finish(self, waits: bool) -> bool:
        if self in self._group.messages:
            self._group.peers.listen(0)
            if not (waits or self._answer()):
                return False
            self._deliver()
        return finish(self._queued, "send", waits)

    def _deliver(self) -> None:
        group, own = self._group, self._notice
        try:
            [answer] = group.collect(self._turn, [group.ranks[self._peer]], own["doing"])
        finally:
            group.messages.remove(self)
        notices = {group.rank: own, self._peer: answer}
        if answer["terms"] != own["terms"]:
            doings = {group.ranks[at]: f"calls {each['doing']}" for at, each in notices.items()}
            raise fault(MISMATCH, doings)
        for parcel in self._parcels or ():
            parcel.wait()
        group.require_own_gpus({rank: notice["seat"] for rank, notice in notices.items()})
        if self._queued:
            nbytes, all_ready = self._tensor.nbytes, max(own["ready"], answer["ready"])
            seconds = ring_seconds("send", nbytes, 2, group.speed)
            self._queued.charge("send", self._epoch + all_ready, seconds, nbytes)
