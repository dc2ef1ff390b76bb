"""All that torch asks of an NCCL group apart from collectives: to start, describe and end it.

On hardware a group holds a backend for each type of device. Here one object is both.
"""

from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from todevice.simulator.api.distributed.communicator import Communicator
from todevice.simulator.api.distributed.work import WorkNCCL, together
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.tracebacks import hidden


class NcclBackend(dist.ProcessGroup):
    class Options:
        def __init__(self, is_high_priority_stream: bool = False) -> None:
            self.is_high_priority_stream = is_high_priority_stream
            self.config = SimpleNamespace()  # for tuning, which changes nothing here
            self._timeout = distributed_c10d.default_pg_nccl_timeout

    supports_splitting = True  # or torch would not connect at once for a `device_id`
    supports_coalescing = False
    bound_device_id: Any = None
    group_name: Any = ""
    group_desc: Any = ""

    @hidden
    def __init__(self, store: dist.Store, rank: int, size: int, options: Any) -> None:
        if not torch.cuda.device_count():
            raise ValueError("ProcessGroupNCCL is only supported with GPUs, no GPUs found!")
        super().__init__(rank, size)  # type: ignore[call-arg,arg-type]
        self.options, self._store, self._used = options, store, set[int]()
        self._batch: list[WorkNCCL] | None = None
        ranks = list(options.global_ranks_in_group or range(size))
        self.communicator = Communicator(store, options.group_name, rank, ranks)

    def started(self, work: WorkNCCL) -> WorkNCCL:
        if self._batch is not None:
            self._batch.append(work)
        return work

    def _start_coalescing(self, device: torch.device) -> None:
        self._batch = []

    def _end_coalescing(self, device: torch.device) -> WorkNCCL:
        works, self._batch = self._batch or [], None
        return together(works)

    @hidden
    def eager_connect_single_device(self, device: torch.device) -> None:
        self.bound_device_id = device
        self.communicator.connect(running_machine().gpu(device.index))

    def _set_sequence_number_for_group(self) -> None:
        """`Peers` numbers the collectives."""

    @hidden
    def shutdown(self) -> None:
        with torch._C.DisableTorchFunction():
            self.communicator.close()

    def abort(self) -> None:
        self.communicator.close(says_goodbye=False)

    @property
    def _device_types(self) -> list[torch.device]:
        """With "cpu:gloo,cuda:nccl", this one object serves both."""
        has_gloo = "cpu:" in distributed_c10d._world.pg_backend_config.get(self, "")
        return [torch.device("cuda"), *[torch.device("cpu")] * has_gloo]

    def _get_backend(self, device: torch.device) -> Any:
        if torch.device(device.type) not in self._device_types:
            raise RuntimeError(f"No backend type associated with device type {device.type}")
        return self

    get_backend = _get_backend

    def _set_group_name(self, name: str) -> None:
        self.group_name = name

    def _set_group_desc(self, desc: str) -> None:
        self.group_desc = desc

    def get_group_store(self) -> dist.Store:
        return self._store

    # C++ asks by these names.
    def getGroupName(self) -> str:
        return str(self.group_name)

    def getBackendName(self) -> str:
        return "nccl"

    _get_backend_name = getBackendName
