"""Each rank tells the others which collective it has reached, before any data moves.

So a rank that is waiting knows why. It gives up only if the awaited rank has left, or if the waits
form a circle. However long a rank is busy with something else, that is no fault.
"""

import json
import os
import secrets
import select
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from torch.distributed import DistBackendError, Store

from todevice.simulator.lines import current_site, line_at

LOOPBACK = "127.0.0.1"
_QUIET_SECONDS = 0.1  # most waits are shorter, and need not be announced
_GRACE_SECONDS = 0.5  # for a rank that has failed to report its own error first
_HANGS = "On real GPUs this hangs until NCCL's watchdog ends the run."

Notice = dict[str, Any]  # what a rank says about a collective; "doing" is that in words


class Turn(NamedTuple):
    """The nth collective of a group, or the nth message from one rank to another."""

    channel: str
    number: int


def at_users_line(action: str) -> str:
    line = line_at(current_site())
    file = f" of {os.path.basename(line.file)}" if os.path.isfile(line.file) else ""
    is_shown = line.number and line.code  # a check's hidden lines have no text
    return f"{action}\n    line {line.number}{file}: {line.code}" if is_shown else action


def fault(problem: str, doings: dict[int, str]) -> DistBackendError:
    return DistBackendError(
        problem + "".join(f"\n  Rank {rank} {doings[rank]}" for rank in sorted(doings))
    )


class Peers:
    """This process's connections to other ranks, which all its groups share. Ranks are global."""

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self._sockets: dict[int, socket.socket] = {}
        self._unread: dict[int, bytes] = {}
        self._posted: Counter[str] = Counter()
        self._inbox: dict[tuple[int, Turn], Notice] = {}
        self._waits: dict[int, Notice] = {}  # each rank's last long wait, which may be over
        self._last_seen: dict[int, str] = {}
        self._gone: dict[int, str] = {}

    def connect(self, store: Store, ranks: list[int]) -> None:
        """Of each pair that has not met yet, the lower rank listens and the higher one calls."""
        strangers = set(ranks) - {self.rank, *self._unread}
        if not strangers:
            return
        with socket.create_server((LOOPBACK, 0)) as listener:
            password = secrets.token_hex(16)
            store.set(str(self.rank), f"{listener.getsockname()[1]} {password}")
            for rank in sorted(strangers):
                port, theirs = store.get(str(rank)).split()
                if rank < self.rank:
                    self._add(rank, socket.create_connection((LOOPBACK, int(port))))
                    self._sockets[rank].sendall(b"%s%8d" % (theirs, self.rank))
            listener.settimeout(store.timeout.total_seconds() or None)  # type: ignore[attr-defined]
            while strangers - set(self._unread):
                caller = listener.accept()[0]
                greeting = caller.recv(len(password) + 8, socket.MSG_WAITALL)
                if greeting.startswith(password.encode()):
                    self._add(int(greeting[len(password) :]), caller)
                else:
                    caller.close()

    def _add(self, rank: int, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sockets[rank], self._unread[rank] = connection, b""

    def leave(self) -> None:
        self._send(list(self._sockets), left=at_users_line("has called destroy_process_group"))
        self.close()

    def close(self) -> None:
        while self._sockets:
            self._sockets.popitem()[1].close()

    def post(self, channel: str, ranks: list[int], notice: Notice) -> Turn:
        self._posted[channel] += 1
        turn = Turn(channel, self._posted[channel])
        self._send(ranks, turn=turn, notice=notice)
        return turn

    def peek(self, rank: int, turn: Turn) -> Notice | None:
        return self._inbox.get((rank, turn))

    def collect(
        self, turn: Turn, ranks: list[int], doing: str, meanwhile: Callable[[], None]
    ) -> list[Notice]:
        """Wait for these ranks' notices. `meanwhile` is called whenever there may be news."""
        announce_at: float | None = time.monotonic() + _QUIET_SECONDS
        self.listen(0)
        while True:
            meanwhile()
            missing = [rank for rank in ranks if (rank, turn) not in self._inbox]
            if not missing:
                return [self._inbox.pop((rank, turn)) for rank in ranks]
            if announce_at is None:
                self._require_hope(missing, doing)
            elif time.monotonic() >= announce_at:
                announce_at = None
                self.announce(turn, missing, doing, list(self._sockets))
            self.listen(_QUIET_SECONDS)

    def announce(self, turn: Turn, awaited: list[int], doing: str, to: list[int]) -> None:
        """Say that this rank will do nothing more until the awaited ranks reach this turn."""
        wait = {"doing": doing, "turn": turn, "for": awaited, "posted": dict(self._posted)}
        self._waits[self.rank] = wait
        self._send(to, wait=wait)

    def _require_hope(self, missing: list[int], doing: str) -> None:
        if circle := self._circle([self.rank]):
            doings = {rank: f"waits in {self._waits[rank]['doing']}" for rank in circle}
            raise fault(f"The ranks wait for each other in different collectives. {_HANGS}", doings)
        if self._gone.keys() & missing:
            threading.Event().wait(_GRACE_SECONDS)  # `time.sleep` would move the modelled clock
            self.listen(0)
            doings = {rank: self._gone[rank] for rank in missing if rank in self._gone}
            doings[self.rank] = f"waits in {doing}"
            raise fault(f"Not every rank has reached this collective. {_HANGS}", doings)

    def _circle(self, path: list[int]) -> list[int]:
        """Ranks, from this one on, that each wait for a notice that the next had not yet posted.

        Old news cannot mislead: for one of them to have gone on, the next must have gone on first.
        """
        wait = self._waits[path[-1]]
        channel, number = wait["turn"]
        for rank in wait["for"]:
            if rank in self._waits and self._waits[rank]["posted"].get(channel, 0) < number:
                if rank == self.rank:
                    return path
                if rank not in path and (circle := self._circle([*path, rank])):
                    return circle
        return []

    def _send(self, ranks: list[int], **message: Any) -> None:
        data = json.dumps(message).encode() + b"\n"
        for rank in self._sockets.keys() & ranks:
            with suppress(ConnectionError):  # `listen` will find that it has gone
                self._sockets[rank].sendall(data)

    def listen(self, seconds: float) -> None:
        """Take in all that has arrived, after waiting at most this long for the first of it."""
        while self._sockets and (
            ready := select.select(self._sockets.values(), [], [], seconds)[0]
        ):
            seconds = 0
            for rank in [rank for rank, each in self._sockets.items() if each in ready]:
                self._read(rank)

    def _read(self, rank: int) -> None:
        data = b""
        with suppress(ConnectionError):
            data = self._sockets[rank].recv(1 << 16)
        if not data:
            self._sockets.pop(rank).close()
            self._gone.setdefault(rank, f"has exited, after {self._last_seen.get(rank, 'joining')}")
        *lines, self._unread[rank] = (self._unread[rank] + data).split(b"\n")
        for message in map(json.loads, lines):
            if "notice" in message:
                self._inbox[rank, Turn(*message["turn"])] = message["notice"]
                self._last_seen[rank] = message["notice"]["doing"]
            elif "wait" in message:
                self._waits[rank] = message["wait"]
            else:
                self._gone[rank] = message["left"]
