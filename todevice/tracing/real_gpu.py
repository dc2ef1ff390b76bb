"""Makes a real GPU report as a simulated one does: to a modelled clock, and of each allocation.

A dispatch mode sees each operator, in backward too, and applies the simulator's rules for copies
and waits. Waits that pass no operator are wrapped while a trace is open. PyTorch's sync debug mode
would find waits too, but it speaks through `warnings`, misses `synchronize()`, and is a switch that
the student's code may be using.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch._C import DispatchKey
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode

from todevice.simulator.hardware.allocator import Allocator
from todevice.simulator.hardware.cards import card_like, card_named
from todevice.simulator.hardware.clock import Clock, StreamKey
from todevice.simulator.hardware.kinds import CUDA, KINDS, MPS, Kind, is_gpu
from todevice.simulator.hardware.machine import Machine
from todevice.simulator.hardware.residence import tensors_in
from todevice.simulator.operators import host
from todevice.simulator.operators.cost import charge_cpu, charge_gpu
from todevice.simulator.operators.operator import Args, EagerMode, Kwargs, Operator, describe
from todevice.simulator.operators.transfers import (
    bytes_crossing,
    is_mask,
    is_masked_fill,
    wait_name,
)
from todevice.simulator.patches import Original, Patches

CLOCK = Clock(card_named(None))

_INDEXING = {"index", "_unsafe_index", "index_put", "_index_put_impl", "_unsafe_index_put"}
_ONLY_STREAM = (0, 0)
_CPU = torch.device("cpu")
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray, torch.Tensor.new_tensor)


def kind_present() -> Kind | None:
    """The kind of the real computer's GPUs. Ask while no machine is simulated."""
    return next((kind for kind in KINDS.values() if kind.module.is_available()), None)


def _stream_of(device: torch.device) -> StreamKey:
    if KINDS[device.type].is_built_in:
        return _ONLY_STREAM
    return device.index, torch._C._cuda_getCurrentStream(device.index)[0]


def _wait(name: str, stream: StreamKey) -> None:
    CLOCK.wait(name, stream, CLOCK.busy_until[stream])


def _copy(
    source: torch.device, to: torch.device, nbytes: int, blocks: bool, pinned: bool = False
) -> None:
    if source == to or not nbytes or "meta" in (source.type, to.type):
        return
    stream = _stream_of(to if source.type == "cpu" else source)
    CLOCK.copy(stream, str(source), str(to), nbytes, pinned)
    if source.type == to.type:
        CLOCK.hold(_stream_of(to), CLOCK.busy_until[stream])
    elif blocks:
        _wait("copy", stream)


def _is_pinned(*tensors: torch.Tensor) -> bool:
    return any(t.is_cpu and t.layout == torch.strided and t.is_pinned() for t in tensors)


def _bring_operands(bound: Kwargs, device: torch.device) -> None:
    """Indexing copies its indices, and a single value, to where the indexed tensor is."""
    indices, values = tensors_in(bound["indices"]), bound.get("values")
    if values is not None:
        if is_masked_fill(bound) and indices[0].device == device:
            return
        _copy(values.device, device, values.nbytes, True, _is_pinned(values))
    for index in indices:
        blocks = not (is_mask(index) and index.is_cpu)
        _copy(index.device, device, index.nbytes, blocks, _is_pinned(index))


def _account(operator: Operator, args: Args, kwargs: Kwargs, result: Any) -> None:
    """Tell the clock about an operator that has just run."""
    name = operator.name
    inputs, outputs = tensors_in((*args, *kwargs.values())), tensors_in([result])
    device = next((tensor.device for tensor in outputs + inputs if is_gpu(tensor.device)), None)
    if device is None:
        if name != "lift_fresh":
            charge_cpu(CLOCK, operator, args, kwargs, inputs, outputs)
        return
    if name == "lift_fresh":  # torch.tensor(data, device=...) copies out of a mode's sight
        _copy(_CPU, device, result.nbytes, True)
    elif name in ("_to_copy", "copy") and len({t.device for t in inputs + outputs}) > 1:
        source = inputs[name == "copy"]
        blocks = not operator.bind(args, kwargs)["non_blocking"]
        nbytes = bytes_crossing(source, result, is_gpu(source.device), not blocks)
        _copy(source.device, result.device, nbytes, blocks, _is_pinned(source, result))
    else:
        if name in _INDEXING:
            _bring_operands(operator.bind(args, kwargs), inputs[0].device)
        if name == "fill" and inputs[0].is_cpu:
            _wait("item", _stream_of(device))
        elif cause := wait_name(operator, args, kwargs):
            _wait(cause, _stream_of(device))
        charge_gpu(CLOCK, _stream_of(device), operator, args, kwargs, inputs, outputs)


class _ListReads(TorchFunctionMode):
    """`torch.tensor(losses)` reads each GPU tensor in the list, with dispatch modes off."""

    def __torch_function__(
        self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        if Machine.running is None and func in _FROM_DATA:
            lists = [arg for arg in args if isinstance(arg, (list, tuple))]
            for element in tensors_in(lists):
                if is_gpu(element.device):
                    _wait("item", _stream_of(element.device))
        return func(*args, **(kwargs or {}))


def _then(report: Callable[..., None]) -> Callable[..., Any]:
    """A wrapper that calls `report` with the same arguments after the original."""

    def call(original: Original, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if Machine.running is None:
            report(*args, **kwargs)
        return result

    return call


def _key(stream: Any = None) -> StreamKey:
    stream = torch.cuda.current_stream() if stream is None else stream
    return stream.device_index, stream.stream_id


def _device_waited(index: int | None = None) -> None:
    index = torch.accelerator.current_device_index() if index is None else index
    CLOCK.wait("synchronize", (index, 0), CLOCK.idle_at(index))


def _event_recorded(event: Any, stream: Any = None) -> None:
    # Kept on the event: in torch 2.11, a weak reference to one outlives it and crashes Python.
    event._reached_at = _key(stream), CLOCK.mark(_key(stream))


def _event_waited(event: Any) -> None:
    if event.device is not None:
        CLOCK.wait("synchronize", *getattr(event, "_reached_at", (_key(), 0.0)))


def _stream_follows(event: Any, stream: Any = None) -> None:
    if hasattr(event, "_reached_at"):
        CLOCK.hold(_key(stream), event._reached_at[1])


def _printed(tensor: torch.Tensor, **_: Any) -> None:
    if is_gpu(tensor.device) and tensor.numel():
        _wait("print", _stream_of(tensor.device))


@dataclass(frozen=True)
class RealAllocator:
    """The real allocator of one GPU. Its peak is read and never reset: it is the user's."""

    device: torch.device

    @property
    def allocated(self) -> int:
        return self.counters()["current"]

    def counters(self) -> dict[str, int]:
        if self.device.type == MPS.name:  # which keeps no history
            return dict.fromkeys(
                ("current", "peak", "allocated"), torch.mps.current_allocated_memory()
            )
        if not torch.cuda.is_initialized():
            return {"current": 0, "peak": 0, "allocated": 0}
        return torch._C._cuda_memoryStats(self.device.index)["allocated_bytes"]["all"]


def _pools_of(args: Args, kwargs: Kwargs) -> set[RealAllocator]:
    devices = [tensor.device for tensor in tensors_in((*args, *kwargs.values()))]
    devices += [kwargs["device"]] if kwargs.get("device") else []
    kind = CLOCK.card.kind
    indices = {
        0 if kind.is_built_in else device.index for device in devices if device.type == kind.name
    }
    return {
        RealAllocator(torch.device(kind.name, torch.cuda.current_device() if at is None else at))
        for at in indices
        if (at or 0) < kind.module.device_count()
    }


def _report_allocations(pool: RealAllocator, before: dict[str, int], fresh: int) -> None:
    """`fresh` bytes were allocated just before the operator, out of the mode's sight."""
    after = pool.counters()
    taken = after["allocated"] - before["allocated"]
    if taken > 0 or fresh:
        top = min(before["current"] + taken, after["peak"])
        observer: Any
        for observer in Allocator.observers:
            observer(pool, max(before["current"] - fresh, 0), top)


class _Watcher(EagerMode):
    supports_higher_order_operators = True
    is_open = False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if Machine.running or not self.is_open or not isinstance(func, OpOverload):
            return func(*args, **kwargs)
        operator = describe(func)
        # In inference mode, `to` and `item` arrive whole. On mps, `linear` has to stay so.
        if operator.is_implicit and not (
            CLOCK.card.kind is MPS and operator.has_kernel(DispatchKey.MPS)
        ):
            with self.on_this_thread():
                return func._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        before = {pool: pool.counters() for pool in _pools_of(args, kwargs)}
        result = func(*args, **kwargs)
        if before:
            fresh = -(-result.nbytes // 512) * 512 if operator.name == "lift_fresh" else 0
            for pool, counters in before.items():
                _report_allocations(pool, counters, fresh)
        if operator.name != "detach":
            _account(operator, args, kwargs, result)
        return result


_WATCHER = _Watcher()


def _run_with_mode(work: Original, *args: Any) -> None:
    with _WATCHER.on_this_thread():
        work(*args)


def _real_clock() -> Clock | None:
    return None if Machine.running else CLOCK


def _watch_mps_waits(patches: Patches) -> None:
    patches.wrap(torch._C, "_mps_deviceSynchronize", _then(lambda: _device_waited(0)))
    patches.wrap(torch._C, "_mps_synchronizeEvent", _then(lambda event: _device_waited(0)))


def _watch_cuda_waits(patches: Patches) -> None:
    patches.wrap(torch._C, "_cuda_synchronize", _then(_device_waited))
    patches.wrap(torch.cuda.Stream, "synchronize", _then(lambda s: _wait("synchronize", _key(s))))
    patches.wrap(torch.cuda.Event, "record", _then(_event_recorded))
    patches.wrap(torch.cuda.Event, "synchronize", _then(_event_waited))
    patches.wrap(torch.cuda.Event, "wait", _then(_stream_follows))


def _install(patches: Patches, kind: Kind) -> None:
    if kind is CUDA:
        CLOCK.card = card_like(torch.cuda.get_device_name())
        _watch_cuda_waits(patches)
    else:
        CLOCK.card = card_like(torch.backends.mps.get_name(), MPS)
        _watch_mps_waits(patches)
    patches.wrap(torch._C, "_accelerator_synchronizeDevice", _then(_device_waited))
    patches.wrap(torch._tensor_str, "_str", _then(_printed))
    patches.wrap(threading.Thread, "_bootstrap_inner", _run_with_mode)  # for DataParallel
    patches.set(_WATCHER, is_open=True)


@contextmanager
def watching(kind: Kind) -> Iterator[list[RealAllocator]]:
    """Nested blocks share one watcher, so that nothing is reported twice."""
    with ExitStack() as stack:
        if not _WATCHER.is_open:
            patches = stack.enter_context(Patches())
            _install(patches, kind)
            host.time_the_host(patches, _real_clock)
            stack.enter_context(_ListReads())
        stack.enter_context(_WATCHER.on_this_thread())
        yield [
            RealAllocator(torch.device(kind.name, at)) for at in range(kind.module.device_count())
        ]
