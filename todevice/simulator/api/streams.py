"""Streams, events and waiting. Each tells the clock when, and the order of work what, has ended."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any, NoReturn

import torch

from todevice.simulator.hardware.clock import Kernel, StreamKey
from todevice.simulator.hardware.kinds import CUDA, KINDS, is_gpu
from todevice.simulator.hardware.machine import Machine, running_machine, with_raw_indices
from todevice.simulator.hardware.order import Progress, Queue, is_done
from todevice.simulator.operators.races import next_access
from todevice.simulator.patches import Patches, stand_in
from todevice.simulator.tracebacks import hidden

_CUDA_TYPE = 1
_STREAM_POOL = 32


def _poll(progress: Progress, until: float) -> bool:
    """Work that nobody has waited for is still running when first asked about, and then done.

    So a program that polls goes on, and one that trusts to luck has none.
    """
    machine = running_machine()
    if not is_done(progress):
        if any(queue.polled < number for queue, number in progress.items()):
            for queue, number in progress.items():
                queue.polled = max(queue.polled, number)
            return False
        machine.order.finish(progress)
    machine.clock.now = max(machine.clock.now, until)
    return True


class Stream:
    device_type = _CUDA_TYPE

    @hidden
    def __init__(self, device: Any = None, priority: int = 0, **existing: int) -> None:
        self.priority = priority
        if existing:
            self.device_index, self.stream_id = existing["device_index"], existing["stream_id"]
        elif running_machine().kind.is_built_in:
            self.device_index = self.stream_id = 0
        else:
            gpu = running_machine().gpu(torch.cuda._get_device_index(device, optional=True))
            self.device_index, self.stream_id = gpu.index, gpu.streams_made % _STREAM_POOL + 1
            gpu.streams_made += 1
            gpu.machine.order.has_side_streams = True
        self.device = torch.device(running_machine().kind.name, self.device_index)
        self.cuda_stream = self.stream_id * 16
        self.key: StreamKey = (self.device_index, self.stream_id)
        self._contexts: list[Any] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        if self.device.type != CUDA.name:
            return f"torch.Stream device_type={self.device.type}, device_index=0, stream_id=0"
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> Stream:
        is_only_one = running_machine().kind.is_built_in
        self._contexts.append(nullcontext() if is_only_one else torch.cuda.stream(self))  # type: ignore[arg-type]
        self._contexts[-1].__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._contexts.pop().__exit__(*exception)

    def is_capturing(self) -> bool:
        return False

    def query(self) -> bool:
        return _poll(self._queue.progress(), running_machine().clock.busy_until[self.key])

    @property
    def _queue(self) -> Queue:
        return running_machine().gpu(self.device_index).queues[self.stream_id]

    @hidden
    def synchronize(self) -> None:
        running_machine().gpu(self.device_index).synchronize_stream("synchronize", self.key)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        self.wait_event(stream.record_event())


def _current_stream(index: int | None = None) -> Stream:
    gpu = running_machine().gpu(index)
    return Stream(device_index=gpu.index, stream_id=gpu.stream[1])


class Event:
    def __init__(
        self,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> None:
        self.device: torch.device | None = None
        self.cuda_event = 0
        self._is_timed = enable_timing
        self._stream: StreamKey = (0, 0)
        self._reached_at = 0.0
        self._progress: Progress = {}

    def __repr__(self) -> str:
        return f"<torch.cuda.Event {hex(self.cuda_event) if self.cuda_event else 'uninitialized'}>"

    @hidden
    def record(self, stream: Stream | None = None) -> None:
        stream = stream or _current_stream()
        if self.device not in (None, stream.device):
            text = "Event device {} does not match recording stream's device {}."
            raise with_raw_indices(text, self._stream[0], stream.device_index)
        self.device, self.cuda_event, self._stream = stream.device, id(self), stream.key
        clock = running_machine().clock
        clock.times_everything |= self._is_timed
        self._reached_at, self._progress = clock.mark(stream.key), stream._queue.progress()

    def wait(self, stream: Stream | None = None) -> None:
        stream = stream or _current_stream()
        running_machine().clock.hold(stream.key, self._reached_at)
        stream._queue.follow(self._progress)

    def query(self) -> bool:
        return self.device is None or _poll(self._progress, self._reached_at)

    @hidden
    def synchronize(self) -> None:
        if self.device is not None:
            running_machine().wait("synchronize", self._stream, self._reached_at, [self._progress])

    @hidden
    def elapsed_time(self, end_event: Event) -> float:
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self.device is None or end_event.device is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if not max(end_event, self, key=lambda event: event._reached_at).query():
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        return round((end_event._reached_at - self._reached_at) * 1000, 6)


def synchronize(index: int | None = None) -> None:
    gpu = running_machine().gpu(index)
    gpu.machine.wait(
        "synchronize", gpu.stream, gpu.machine.clock.idle_at(gpu.index), gpu.progress()
    )


def _identify(index: int, *, default: bool = False) -> tuple[int, int, int]:
    machine = running_machine()
    if index >= len(machine.gpus):
        raise RuntimeError(
            f"Device index value {index} is out of index range [0, {len(machine.gpus)})"
        )
    gpu = machine.gpu(index)
    return 0 if default else gpu.stream[1], gpu.index, _CUDA_TYPE


def _set_stream(stream_id: int, device_index: int, device_type: int = _CUDA_TYPE) -> None:
    selection = running_machine().selection
    selection.device, selection.streams[device_index] = device_index, stream_id


def _set_sync_debug_mode(mode: int) -> None:
    machine = running_machine()
    machine.warn_once(
        "Synchronization debug mode is a prototype feature and does not yet detect all "
        "synchronizing operations"
    )
    if mode not in (0, 1, 2):
        raise RuntimeError("invalid value of debug_mode, expected one of 0,1,2")
    machine.sync_debug_mode = mode


def _sleep(cycles: int) -> None:
    gpu = running_machine().gpu()
    next_access(gpu)
    kernel = Kernel(gpu.machine.card.launch / 1e6, cycles / 1e9, "arithmetic", fill=0)
    gpu.machine.clock.kernel("sleep", gpu.stream, kernel)


def _for_any_device(original: Any, simulated: type) -> type:
    def make(device: Any = None, **options: Any) -> Any:
        if "stream_id" in options or (device is not None and not is_gpu(torch.device(device))):
            return original(**options) if device is None else original(device, **options)
        if device is not None:
            running_machine().gpu(kind=KINDS[torch.device(device).type])
        return simulated(device, **options) if simulated is Stream else simulated(**options)

    return stand_in(original, make, simulated)


_AnyStream, _AnyEvent = _for_any_device(torch.Stream, Stream), _for_any_device(torch.Event, Event)


def _without_cuda(simulated: type, text: str) -> type:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(text)

    return stand_in(simulated, refuse)


_NoStream = _without_cuda(Stream, "torch.cuda.Stream requires CUDA support")
_NoEvent = _without_cuda(Event, "Tried to instantiate dummy base class Event")


def install(patches: Patches, machine: Machine) -> None:
    has_cuda = machine.kind is CUDA
    for owner in (torch.cuda, torch.cuda.streams):
        patches.set(owner, Stream=Stream if has_cuda else _NoStream)
        patches.set(owner, Event=Event if has_cuda else _NoEvent)
    patches.set(torch, Stream=_AnyStream, Event=_AnyEvent)
    patches.set(torch.Tensor, record_stream=lambda tensor, stream: None)
    patches.set(torch.cuda.graphs, _cuda_isCurrentStreamCapturing=lambda: False)
    patches.set_or_remove(
        has_cuda,
        torch._C,
        _cuda_synchronize=synchronize,
        _cuda_getCurrentStream=_identify,
        _cuda_getDefaultStream=lambda index: _identify(index, default=True),
        _cuda_getCurrentRawStream=lambda index: _current_stream(index).cuda_stream,
        _cuda_setStream=_set_stream,
        _cuda_set_sync_debug_mode=_set_sync_debug_mode,
        _cuda_get_sync_debug_mode=lambda: running_machine().sync_debug_mode,
        _cuda_sleep=_sleep,
    )
    patches.set(
        torch._C,
        _accelerator_synchronizeDevice=synchronize,
        _accelerator_getStream=_current_stream,
        _accelerator_setStream=lambda stream: _set_stream(stream.stream_id, stream.device_index),
    )
