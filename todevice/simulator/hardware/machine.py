"""A simulated machine, its GPUs, and the errors that its driver raises.

One machine at a time is running in a process.
"""

from __future__ import annotations

import os
import re
import sys
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterable

import torch

from todevice.simulator.hardware.allocator import KIB, MIB
from todevice.simulator.hardware.cards import Card
from todevice.simulator.hardware.clock import Clock, StreamKey
from todevice.simulator.hardware.generator import GpuGenerator
from todevice.simulator.hardware.kinds import CUDA, Kind
from todevice.simulator.hardware.order import Order, Progress, Queue
from todevice.simulator.lines import warn_at_users_line

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
MPS_FALLBACK = "PYTORCH_ENABLE_MPS_FALLBACK"
_BLAS_WORKSPACE_BYTES, _HOPPER_BLAS_WORKSPACE_BYTES = 8_519_680, 32 * MIB
_NO_DRIVER = (
    "Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU and "
    "installed a driver from http://www.nvidia.com/Download/index.aspx"
)
_BAD_FORK = (
    "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, you must "
    "use the 'spawn' start method"
)


def _runtime_error(code: int, text: str) -> RuntimeError:
    error = torch.AcceleratorError(f"CUDA error: {text}")
    error.error_code = code  # type: ignore[attr-defined]
    return error


def launches_block() -> bool:
    return os.environ.get("CUDA_LAUNCH_BLOCKING") == "1"


def _device_side_assert() -> RuntimeError:
    text = (
        "device-side assert triggered\nSearch for `cudaErrorAssert' in https://docs.nvidia.com/"
        "cuda/cuda-runtime-api/group__CUDART__TYPES.html for more information.\n"
    )
    if not launches_block():
        text += (
            "CUDA kernel errors might be asynchronously reported at some other API call, so the "
            "stacktrace below might be incorrect.\n"
            "For debugging consider passing CUDA_LAUNCH_BLOCKING=1\n"
        )
    return _runtime_error(710, text)


def from_another_machine(device: object, kind: str) -> RuntimeError:
    return RuntimeError(
        f"This tensor is on {device} of another machine ({kind}), not of the simulated machine "
        "that is running now. Make it again here, or take a .cpu() copy before changing machines."
    )


def with_raw_indices(template: str, *indices: int) -> RuntimeError:
    """Some messages print a GPU's index as a raw byte, and a zero ends the message there."""
    return RuntimeError(
        template.format(*(chr(index % 256) for index in indices)).partition("\0")[0]
    )


class _Selection(threading.local):
    """Each thread has its own current GPU, and its own current stream on each GPU."""

    def __init__(self) -> None:
        self.device = 0
        self.streams: dict[int, int] = {}


class _Workspace:
    """Owns a block of cuBLAS's."""


class Gpu:
    def __init__(self, machine: Machine, index: int, slot: int) -> None:
        self.machine = machine
        self.kind = machine.kind
        self.index = index
        self.slot = slot  # its number before CUDA_VISIBLE_DEVICES renumbers
        self.device = torch.device(self.kind.name, index)
        self.allocator = self.kind.allocator(self.device, machine.memory)
        self.generator = GpuGenerator(self.device)
        self.generator.seed()
        self.streams_made = 0
        self.queues: dict[int, Queue] = defaultdict(Queue)  # by the stream's id
        self._blas_workspaces: dict[tuple[int, int], _Workspace] = {}

    def __str__(self) -> str:
        return f"{self.kind.name}:{self.index}"

    @property
    def stream(self) -> StreamKey:
        return self.index, self.machine.selection.streams.get(self.index, 0)

    @property
    def queue(self) -> Queue:
        return self.queues[self.machine.selection.streams.get(self.index, 0)]

    def require_access(self) -> None:
        if self.machine is not Machine.running:
            raise from_another_machine(self, "a simulated one")
        if self.machine.in_bad_fork:
            raise RuntimeError(_BAD_FORK)

    def require_health(self) -> None:
        self.require_access()
        if self.machine.halted:
            raise _device_side_assert()

    def synchronize_stream(self, name: str, stream: StreamKey | None = None) -> None:
        """Wait for a stream: the kind of wait that `set_sync_debug_mode` reports."""
        self.require_access()
        machine, stream = self.machine, stream or self.stream
        if machine.sync_debug_mode == 2:
            raise RuntimeError("called a synchronizing CUDA operation")
        if machine.sync_debug_mode == 1:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        progress = self.queues[stream[1]].progress()
        machine.wait(name, stream, machine.clock.busy_until[stream], [progress])

    def progress(self) -> list[Progress]:
        """All the work that its streams hold."""
        return [queue.progress() for queue in list(self.queues.values())]

    def use_blas(self) -> None:
        """cuBLAS keeps a workspace for each thread and stream; backward has its own thread."""
        in_backward = torch._C._current_graph_task_id() != -1
        key = (0 if in_backward else threading.get_ident(), self.stream[1])
        if key not in self._blas_workspaces and (
            nbytes := _blas_workspace_bytes(self.machine.card)
        ):
            self.allocator.allocate(nbytes, key[1], workspace := _Workspace())
            self._blas_workspaces[key] = workspace

    def clear_blas_workspaces(self) -> None:
        self._blas_workspaces.clear()


def _blas_workspace_bytes(card: Card) -> int:
    if card.kind is not CUDA:
        return 0
    pairs = re.findall(r":(\d+):(\d+)", os.environ.get("CUBLAS_WORKSPACE_CONFIG", ""))
    if pairs:
        return sum(int(kib) * KIB * int(n) for kib, n in pairs)
    return _HOPPER_BLAS_WORKSPACE_BYTES if card.capability == (9, 0) else _BLAS_WORKSPACE_BYTES


def gpu_uuid(slot: int) -> str:
    return f"{slot + 1:08x}-0000-4000-8000-000000000000"


class Machine:
    running: Machine | None = None

    def __init__(self, installed: int, memory: int, card: Card, computes: bool = True) -> None:
        self.installed = installed
        self.memory = memory
        self.card = card
        self.computes = computes
        self.kind = card.kind
        # Whether the CPU stands in for a missing mps kernel. Torch reads this as it is imported.
        self.falls_back = bool(re.match(r"\s*[-+]?0*[1-9]", os.environ.get(MPS_FALLBACK, "")))
        self.gpus: list[Gpu] = []  # filled when CUDA is initialized
        self.clock = Clock(card)
        self.order = Order(self.kind.name)
        self.selection = _Selection()
        self.sync_debug_mode = 0
        self.default_type_is_cuda = False
        self.warned: set[str] = set()
        # A value of CUDA_VISIBLE_DEVICES that was meant for the real machine.
        self.ignored_visibility: str | None = None
        self.stopped_by: str | None = None  # the out-of-memory message that ended its block
        self.driver_slots: list[int] | None = None  # the GPUs that the driver found
        self.in_bad_fork = False
        self.failed_assertion: str | None = None  # a kernel has failed ...
        self.halted = False  # ... and the CPU has found out
        if self.kind.is_built_in:
            self.gpus = [Gpu(self, 0, 0)]

    @property
    def specification(self) -> tuple[int, int, Card, bool]:
        """What it takes to build one like it."""
        return self.installed, self.memory, self.card, self.computes

    def load_driver(self) -> list[int]:
        """The driver reads CUDA_VISIBLE_DEVICES once, when it is first asked anything."""
        if self.driver_slots is None and self.installed:
            self.driver_slots = self.visible_slots()
        return self.driver_slots or []

    def visible_slots(self) -> list[int]:
        """The GPUs that the variable names now."""
        slots = range(self.installed)
        if os.environ.get(VISIBLE_DEVICES) in (None, self.ignored_visibility):
            return list(slots)
        listed = torch.cuda._parse_visible_devices()
        if listed and isinstance(listed[0], str):
            uuids = [f"GPU-{gpu_uuid(slot)}" for slot in slots]
            return torch.cuda._transform_uuid_to_ordinals(list(map(str, listed)), uuids)
        end = next((at for at, slot in enumerate(listed) if slot not in slots), len(listed))
        return [int(slot) for slot in listed[:end]]

    def initialize(self) -> None:
        if not self.installed:
            raise RuntimeError(_NO_DRIVER)
        self.gpus = [Gpu(self, index, slot) for index, slot in enumerate(self.load_driver())]
        if not self.gpus:
            raise RuntimeError("No CUDA GPUs are available")
        torch.cuda.default_generators = tuple(gpu.generator for gpu in self.gpus)  # type: ignore[assignment]

    def gpu(self, index: int | None = None, kind: Kind | None = None) -> Gpu:
        """The GPU with this index, or the current one. It has to be of `kind`, if one is given."""
        if kind and kind is not self.kind:
            raise kind.absent()
        if self.kind.is_built_in:
            return self.gpus[0]
        torch.cuda._lazy_init()
        if index is None or index < 0:
            index = self.selection.device
        if index >= len(self.gpus):
            hint = "GPU device may be out of range, do you have enough GPUs?"
            raise _runtime_error(101, f"invalid device ordinal\n{hint}\n")
        return self.gpus[index]

    def wait(self, name: str, stream: StreamKey, until: float, work: Iterable[Progress]) -> None:
        self.clock.wait(name, stream, until)
        for progress in work:
            self.order.finish(progress)
        self.report_failed_assertion()

    def report_failed_assertion(self) -> None:
        if self.failed_assertion is None:
            return
        if not self.kind.errors_are_sticky:
            text, self.failed_assertion = self.failed_assertion, None
            raise torch.AcceleratorError(text)
        if not self.halted:
            self.halted = True
            print(self.failed_assertion, file=sys.stderr)
        raise _device_side_assert()

    def warn_once(self, message: str) -> None:
        if message not in self.warned:
            self.warned.add(message)
            warn_at_users_line(message)


def running_machine() -> Machine:
    if Machine.running is None:
        raise RuntimeError("This object belongs to a simulated machine that is no longer running.")
    return Machine.running
