"""A collective as work for a GPU: how long it takes, in which stream, and who waits for it."""

import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from todevice.simulator.hardware.call import thread
from todevice.simulator.hardware.machine import Gpu
from todevice.simulator.lines import current_site
from todevice.simulator.operators import races
from todevice.simulator.tracebacks import hidden

NCCL_STREAM = 64  # beyond the pool that `torch.cuda.Stream` draws from
HOP_SECONDS = 5e-6
NETWORK_GB_PER_SECOND = 12.5  # 100 Gbit/s between nodes


def node_number() -> int:
    """Which computer of a cluster this rank's launcher says that it is on."""
    numbers = {name: int(value) for name, value in os.environ.items() if value.isdecimal()}
    for name in ("GROUP_RANK", "NODE_RANK", "SLURM_NODEID"):
        if name in numbers:
            return numbers[name]
    for rank, local in (("SLURM_PROCID", "SLURM_LOCALID"), ("RANK", "LOCAL_RANK")):
        if rank in numbers and local in numbers:
            return numbers[rank] - numbers[local]  # the node's first rank
    return 0


def ring_seconds(name: str, nbytes: int, ranks: int, gb_per_second: float) -> float:
    """The ranks pass pieces round a ring. An all-reduce goes round twice: to sum, then to share."""
    hops = (ranks - 1) * (2 if name in ("all_reduce", "barrier") else 1)
    is_whole = name in ("broadcast", "reduce", "send")  # every link carries all of it
    return (
        hops * HOP_SECONDS + (nbytes if is_whole else nbytes * hops / ranks) / gb_per_second / 1e9
    )


def in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


class Queued:
    """One collective in a stream: the current one, or NCCL's own if it is asynchronous."""

    def __init__(self, gpu: Gpu, reads: list[Tensor], writes: list[Tensor], is_async: bool) -> None:
        machine = gpu.machine
        self.gpu, self.stream = gpu, (gpu.index, NCCL_STREAM) if is_async else gpu.stream
        self.ready = self.end = machine.clock.ready_for_collective(gpu.stream, self.stream)
        # DDP always waits for its own collectives, and looking for races slows every operator.
        is_ddps = in_backward() or (thread.call and thread.call.has_destination)
        queue = gpu.queue if is_ddps else gpu.queues[self.stream[1]]
        if queue is not gpu.queue:
            machine.order.has_side_streams = queue.is_for_collectives = True
            queue.follow(gpu.queue.progress())
        queue.queued += 1
        access = queue, queue.queued, current_site()
        for tensor in reads:
            races.note(machine, access, tensor, writes=False)
        for tensor in writes:
            races.note(machine, access, tensor, writes=True)
        self._progress = queue.progress()

    def charge(self, name: str, all_ready: float, seconds: float, nbytes: int) -> None:
        """It occupies its stream while it waits for the slowest rank, as NCCL's kernel does."""
        gpu = self.gpu
        self.end = gpu.machine.clock.collective(
            name, self.stream, str(gpu), self.ready, all_ready + seconds, nbytes
        )

    def join(self) -> None:
        """The current stream's next work comes after it. The CPU does not wait."""
        self.gpu.machine.clock.hold(self.gpu.stream, self.end)
        self.gpu.queue.follow(self._progress)

    def synchronize(self, name: str) -> None:
        self.gpu.machine.wait(name, self.stream, self.end, [self._progress])


def finish(queued: Queued | None, name: str, waits: bool) -> bool:
    if queued and (name == "barrier" or not waits):  # who sees that it has ended has waited for it
        queued.synchronize(name)
    elif queued:
        queued.join()
    return True


class WorkNCCL(dist.Work):
    """What an asynchronous call returns. `finish` is called with False to ask without waiting."""

    def __init__(self, results: list[Tensor], finish: Callable[[bool], bool]) -> None:
        super().__init__()
        self._results, self._finish = results, finish

    @hidden
    def wait(self, timeout: Any = None) -> bool:
        with torch._C.DisableTorchFunction():
            return self._finish(True)

    @hidden
    def is_completed(self) -> bool:
        with torch._C.DisableTorchFunction():
            return self._finish(False)

    def is_success(self) -> bool:
        return True

    def synchronize(self) -> None:
        self.wait()

    def result(self) -> list[Tensor]:
        return self._results

    def get_future(self) -> torch.futures.Future[list[Tensor]]:
        if in_backward():  # DDP takes its buckets' futures at once, and waits when backward ends
            torch.autograd.Variable._execution_engine.queue_callback(self.synchronize)
        else:
            self.wait()
        future: torch.futures.Future[list[Tensor]] = torch.futures.Future()
        future.set_result(self._results)
        return future


def together(works: list[WorkNCCL]) -> WorkNCCL:
    results = [tensor for work in works for tensor in work.result()]
    return WorkNCCL(results, lambda waits: all(work.wait() for work in works))
