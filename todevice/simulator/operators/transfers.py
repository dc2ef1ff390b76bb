"""Data that crosses between devices: what it costs, and when the CPU has to wait for it.

Besides a blocking copy, an operator waits if a value decides a shape or is needed in Python.
"""

from collections.abc import Callable

import torch

from todevice.simulator.hardware.call import thread
from todevice.simulator.hardware.kinds import is_gpu
from todevice.simulator.hardware.residence import (
    Place,
    Residence,
    gpu_of,
    is_pinned,
    name_of,
    tensors_in,
)
from todevice.simulator.operators.operator import Args, Kwargs, Operator
from todevice.simulator.operators.placeholders import warn_of_read

_ALWAYS = """_local_scalar_dense nonzero masked_select _unique _unique2 unique_dim
    unique_consecutive unique_dim_consecutive bincount equal allclose _linalg_check_errors
    _linalg_eigh linalg_eig _linalg_svd linalg_lstsq"""


def is_mask(index: torch.Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def _on_gpu(tensor: torch.Tensor) -> bool:
    return gpu_of(tensor) is not None or is_gpu(tensor.device)  # traces ask of real GPUs too


def _has_gpu_mask(bound: Kwargs) -> bool:
    return any(is_mask(index) and _on_gpu(index) for index in tensors_in(bound["indices"]))


def is_masked_fill(bound: Kwargs) -> bool:
    """Whether an `index_put` is `x[mask] = number`, which needs no copy and no wait."""
    values, indices = bound["values"], tensors_in(bound["indices"])
    is_one_number = values.numel() == 1 and not _on_gpu(values)
    return is_one_number and not bound["accumulate"] and len(indices) == 1 and is_mask(indices[0])


def _writes_through_mask(bound: Kwargs) -> bool:
    return _has_gpu_mask(bound) and not is_masked_fill(bound)


def _fills_with_gpu_value(bound: Kwargs) -> bool:
    return isinstance(bound["value"], torch.Tensor) and _on_gpu(bound["value"])


WAITS_WHEN: dict[str, Callable[[Kwargs], bool]] = {
    **dict.fromkeys(_ALWAYS.split(), lambda bound: True),
    "index": _has_gpu_mask,
    "index_put": _writes_through_mask,
    "_index_put_impl": _writes_through_mask,
    "masked_fill": _fills_with_gpu_value,
    "index_fill": _fills_with_gpu_value,
    "histc": lambda bound: bound["min"] == bound["max"],
    "repeat_interleave": lambda bound: bound["output_size"] is None,
}


def wait_name(operator: Operator, args: Args, kwargs: Kwargs) -> str | None:
    """What to call the wait, if this call makes the CPU wait for the GPU."""
    name = operator.name
    if name in WAITS_WHEN and WAITS_WHEN[name](operator.bind(args, kwargs)):
        return "item" if name == "_local_scalar_dense" else name.strip("_")
    return None


def transfer(
    source: torch.Tensor,
    place: Place,
    *,
    nbytes: int | None = None,
    non_blocking: bool = False,
    pinned: bool = False,
) -> None:
    """Account for copying `source` to `place`. `pinned` describes a destination on the CPU."""
    origin = gpu_of(source)
    gpu = origin or place
    if gpu is None or origin is place:
        return
    for end in filter(None, (origin, place)):
        end.require_health()
    if nbytes is None:
        nbytes = source.numel() * source.element_size()
    if not nbytes:
        return
    if place is None:
        warn_of_read(gpu.machine)
    clock = gpu.machine.clock
    clock.copy(gpu.stream, name_of(origin), name_of(place), nbytes, pinned or is_pinned(source))
    if origin and place:
        clock.hold(place.stream, clock.busy_until[origin.stream])
    elif not non_blocking:
        gpu.synchronize_stream("copy")
    elif origin and not pinned:  # the driver returns only once pageable memory is filled
        gpu.machine.order.finish(gpu.queue.progress())


def read_scalar(tensor: torch.Tensor, name: str = "item") -> None:
    """Account for the CPU reading one number from a tensor."""
    if gpu := gpu_of(tensor):
        gpu.require_health()
        gpu.synchronize_stream(name)
        warn_of_read(gpu.machine)


def borrow(tensor: torch.Tensor, place: Place, *, non_blocking: bool = False) -> None:
    """Account for an operator that makes its own short-lived copy of an operand on `place`."""
    if gpu_of(tensor) is not place:
        Residence(place, tensor.numel() * tensor.element_size())
        transfer(tensor, place, non_blocking=non_blocking)


def bring_index(index: torch.Tensor, place: Place) -> None:
    # A CPU mask is turned into indices on the CPU, and those are sent without waiting.
    is_cpu_mask = is_mask(index) and gpu_of(index) is None
    borrow(index, place, non_blocking=is_cpu_mask)


def bytes_crossing(
    source: torch.Tensor, target: torch.Tensor, from_gpu: bool, non_blocking: bool
) -> int:
    """A blocking copy changes the dtype on the CPU, and a non-blocking one on the GPU."""
    return target.numel() * (target if from_gpu == non_blocking else source).element_size()


def _stage(source: torch.Tensor, target: torch.Tensor, place: Place, non_blocking: bool) -> None:
    """A copy moves one dense block, so other layouts and dtypes pass through temporary buffers."""
    origin, same_dtype = gpu_of(source), source.dtype == target.dtype
    if source.layout != torch.strided or target.layout != torch.strided or source.is_nested:
        return
    is_dense = target.untyped_storage().nbytes() == target.numel() * target.element_size()
    if (
        same_dtype
        and is_dense
        and (source.size(), source.stride()) == (target.size(), target.stride())
    ):
        return
    converts_first = (origin is not None) == non_blocking
    nbytes = bytes_crossing(source, target, origin is not None, non_blocking)
    buffers = []
    if not target.is_contiguous() or not (same_dtype or converts_first):
        buffers.append(Residence(place, nbytes))
    is_packed = source.is_contiguous() and source.size() == target.size()
    if not is_packed or (converts_first and not same_dtype):
        buffers.append(Residence(origin, nbytes))


def charge_copy(
    source: torch.Tensor, target: torch.Tensor, place: Place, non_blocking: bool
) -> None:
    """Account for a copy into `target`, on `place`, whose gradient will have to cross back."""
    _stage(source, target, place, non_blocking)
    nbytes = bytes_crossing(source, target, gpu_of(source) is not None, non_blocking)
    transfer(source, place, nbytes=nbytes, non_blocking=non_blocking, pinned=is_pinned(target))
    if thread.call:
        thread.call.note_crossing(source)
