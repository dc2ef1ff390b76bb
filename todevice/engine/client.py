"""Runs cells on one kernel through nbclient, and gives up on it at the first hang or crash.

A hang is judged by the time that the code really got, so a busy or suspended computer costs no
marks. A kernel is charged while it computes or chooses to sleep, but not while it waits for a core
or a disk, or while it or the engine is stopped.
"""

import asyncio
import json
import secrets
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty
from typing import Any, Literal

import psutil
import zmq
import zmq.asyncio
from jupyter_client.asynchronous.client import AsyncKernelClient
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionComplete
from nbformat import NotebookNode, ValidationError
from nbformat.v4 import new_notebook

from todevice.engine.output import OUTPUTS, OutputBudget
from todevice.engine.processes.environment import KILLED, START_SECONDS, KernelProcess
from todevice.engine.verdict import MIB, EngineError, Limits
from todevice.language import _

_PLAIN_OUTPUTS = ("stream", "error")  # valid once admitted, which spares them a slow check
TICK_SECONDS = 0.25
MOST_WITHHELD_SECONDS = 600  # for one notebook; after that it is left for another run
_LONGEST_TICK = 2 * TICK_SECONDS  # any longer, and the engine itself was not running
_NOT_ASLEEP = (psutil.STATUS_RUNNING, psutil.STATUS_STOPPED, psutil.STATUS_DISK_SLEEP)


class Stopwatch:
    def __init__(self) -> None:
        self.given = 0.0
        self._withheld = 0.0
        self.start(0)

    @property
    def is_starved(self) -> bool:
        return self._withheld > MOST_WITHHELD_SECONDS

    def start(self, pid: int) -> float:
        """Begin a cell in this process or its descendants. Returns the time given so far."""
        self._pid, self._last = pid, time.monotonic()
        self._computed: float | None = None
        return self.given

    def tick(self, is_running: bool) -> None:
        now = time.monotonic()
        elapsed = charged = min(now - self._last, _LONGEST_TICK)
        self._last = now
        # Other systems call a sleeping process "running" too.
        if is_running and sys.platform == "linux":
            computed, wants_to_run = _look_at(self._pid)
            if wants_to_run and self._computed is not None:
                charged = min(elapsed, max(0.0, computed - self._computed))
            self._computed = computed
        self.given += charged
        self._withheld += elapsed - charged


def _look_at(pid: int) -> tuple[float, bool]:
    """The processor time of a family of processes, and whether any of them is not asleep."""
    seconds, wants_to_run = 0.0, False
    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error), process.oneshot():
                seconds += sum(process.cpu_times()[:4])  # with that of its finished children
                wants_to_run |= process.status() in _NOT_ASLEEP
    return seconds, wants_to_run


@dataclass(frozen=True)
class KernelLoss:
    """Why a kernel is of no more use."""

    state: Literal["timeout", "crashed"]
    text: str  # completes a sentence about the cell
    was_killed: bool = False  # perhaps by the system, and not by the cell


@dataclass
class CellRun:
    budget: OutputBudget
    outputs: list[NotebookNode] = field(default_factory=list)
    report: dict[str, Any] = field(default_factory=dict)  # empty unless it bore the cell's token
    loss: KernelLoss | None = None
    seconds: float = 0.0


@asynccontextmanager
async def connected(process: KernelProcess, limits: Limits) -> AsyncIterator["CellClient"]:
    """A client for the process, which is ended on the way out."""
    context = zmq.asyncio.Context()
    # A kernel may send anything, or put a link to another socket in place of its own.
    context.setsockopt(zmq.MAXMSGSIZE, 6 * limits.cell_output_bytes + 2 * MIB)
    context.setsockopt(zmq.RCVHWM, 16)
    context.setsockopt(zmq.RECONNECT_IVL, -1)
    context.setsockopt(zmq.SNDTIMEO, 0)  # or sending to a kernel that has gone would never end
    try:
        channels = AsyncKernelClient(context=context)
        channels.load_connection_info(process.connection)  # type: ignore[arg-type]
        client = CellClient(channels, process)
        await client.wait_until_ready()
        yield client
    finally:
        context.destroy(linger=0)
        process.close()


class CellClient(NotebookClient):
    def __init__(self, channels: AsyncKernelClient, process: KernelProcess) -> None:
        super().__init__(new_notebook(), allow_errors=True, record_timing=False)
        self.timeout = None  # `run_cell` keeps the time
        self.on_cell_executed = self._keep_reply
        self.kc = self._channels = channels
        self._process = process
        self._budget = OutputBudget(0)
        self._reply: dict[str, Any] = {}

    async def wait_until_ready(self) -> None:
        """As jupyter_client's `wait_for_ready`, less its fifth of a second of silence."""
        self._channels.start_channels(stdin=False, hb=False, control=False)
        for _attempt in range(START_SECONDS):
            if self._process.ending():
                break
            with suppress(Empty, zmq.Again):
                self._channels.kernel_info()
                await self._channels.get_shell_msg(timeout=1)
                await self._channels.get_iopub_msg(timeout=0.02)  # lost until this has subscribed
                return
        raise EngineError("A new kernel did not answer.")

    async def run_cell(
        self,
        source: str,
        orders: dict[str, Any],
        stopwatch: Stopwatch,
        seconds: float,
        output_bytes: int,
    ) -> CellRun:
        token = secrets.token_hex(16)
        first_line = json.dumps(orders | {"token": token})
        text = f"{first_line}\n{source}".encode("utf-8", "replace").decode("utf-8")
        cell = NotebookNode(cell_type="code", source=text, metadata=NotebookNode(), outputs=[])
        self.nb.cells.append(cell)
        self._budget, self._reply = OutputBudget(output_bytes), {}
        run = CellRun(self._budget)
        started = time.monotonic()
        run.loss = await self._execute(cell, stopwatch, seconds)
        run.seconds = time.monotonic() - started
        run.outputs = _join_streams(cell.outputs)
        run.budget.was_cut |= bool(self._reply.get("cut"))
        report = self._reply.get("report")
        if isinstance(report, dict) and report.get("token") == token:
            run.report = report
        return run

    async def _execute(
        self, cell: NotebookNode, stopwatch: Stopwatch, seconds: float
    ) -> KernelLoss | None:
        deadline = stopwatch.start(self._process.pid) + seconds
        task = asyncio.ensure_future(self._await_reply(cell))
        while True:
            await asyncio.wait([task], timeout=TICK_SECONDS)
            stopwatch.tick(is_running=not task.done())
            if task.done() and not task.exception():
                return None
            if ending := self._process.ending():
                loss = KernelLoss(
                    "crashed", _("killed the kernel ({ending})", ending=ending), ending == KILLED
                )
            elif task.done():
                loss = KernelLoss("crashed", _("made the kernel send a broken message"))
            elif stopwatch.given > deadline or stopwatch.is_starved:
                loss = KernelLoss(
                    "timeout", _("did not finish in {seconds} seconds", seconds=f"{seconds:.3g}")
                )
            else:
                continue
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            return loss

    async def _await_reply(self, cell: NotebookNode) -> None:
        try:
            await self.async_execute_cell(cell, len(self.nb.cells) - 1)
        except zmq.Again:  # the kernel has hung up, so none will come; `_execute` learns why
            await asyncio.Event().wait()

    def _keep_reply(self, execute_reply: dict[str, Any], **_: Any) -> None:
        self._reply = dict(execute_reply["content"])

    def process_message(
        self, msg: dict[str, Any], cell: NotebookNode, cell_index: int
    ) -> NotebookNode | None:
        kind = msg["msg_type"]
        if kind == "status" and msg["content"]["execution_state"] == "idle":
            raise CellExecutionComplete
        if kind not in (*OUTPUTS, "error"):
            return None
        try:
            content = self._budget.admit(kind, msg["content"])
            if content is None:
                return None
            storable = json.dumps(content, ensure_ascii=False).encode("utf-8", "replace")
            msg["content"] = json.loads(storable)
            if kind in _PLAIN_OUTPUTS and not self.clear_before_next_output:
                cell.outputs.append(NotebookNode(msg["content"], output_type=kind))
                return None
            return super().process_message(msg, cell, cell_index)
        except (ValidationError, LookupError, TypeError, AttributeError):
            return None  # `display(..., raw=True)` can send what no notebook may hold


def _join_streams(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """nbclient's own `coalesce_streams` takes quadratic time over one long line."""
    joined: list[NotebookNode] = []
    for output in outputs:
        last = joined[-1] if joined else {}
        if output.output_type == "stream" and last.get("name") == output.name:
            joined[-1] = NotebookNode(output, text=last["text"] + output.text)
        else:
            joined.append(output)
    return joined
