"""Calls that put a tensor on a device: `.to`, `.cuda`, `.cpu`, `.type` and `device=`.

Each runs torch's own CPU code, having told the dispatch layer where the result goes. Torch has
already matched the arguments to a signature when a handler is called.
"""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext, _device_constructors

from todevice.simulator.calls.handlers import as_device, handles, is_index, place_of
from todevice.simulator.hardware.call import Call
from todevice.simulator.hardware.kinds import CUDA, KINDS, MPS
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import (
    Place,
    device_type_of,
    gpu_of,
    pin,
    tensors_in,
    type_name,
)
from todevice.simulator.operators.placement import no_cuda_kernel
from todevice.simulator.operators.races import note_read
from todevice.simulator.operators.transfers import read_scalar

_CPU = torch.device("cpu")
_CURRENT_CUDA = torch.device(CUDA.name)
_SIMULATED = {"cpu", *KINDS}
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor)
_SPARSE = [f for f in _device_constructors() if f.__name__.startswith("sparse_")]
_PLAIN = _device_constructors() - {*_FROM_DATA, *_SPARSE}


def move(call: Call, tensor: Tensor, place: Place, **options: Any) -> Tensor:
    origin = gpu_of(tensor)
    if origin is not None:
        origin.require_access()
    if origin is not place:
        options["copy"] = True
        call.note_crossing(tensor)  # under torch.func, dispatch sees only the unwrapped tensor
    call.send_to(place)
    return torch._C.TensorBase.to(tensor, device=_CPU, **options)


@handles(Tensor.to)
def _to(call: Call, tensor: Tensor, /, *args: Any, **options: Any) -> Tensor:
    first = args[0] if args else options.get("device", options.get("tensor"))
    if isinstance(first, Tensor):
        if not first.is_cpu:
            return call.proceed()
        options |= dict(zip(("tensor", "non_blocking", "copy"), args, strict=False))
        del options["tensor"]
        return move(call, tensor, gpu_of(first), dtype=first.dtype, **options)
    if not (isinstance(first, (str, torch.device)) or is_index(first)):
        return call.proceed()  # only the dtype or the memory format changes
    device = as_device(first)
    if device.type not in KINDS and (device.type != "cpu" or gpu_of(tensor) is None):
        return call.proceed()
    options |= dict(zip(("device", "dtype", "non_blocking", "copy"), args, strict=False))
    del options["device"]
    return move(call, tensor, place_of(device), **options)


@handles(Tensor.cuda)
def _cuda(
    call: Call, tensor: Tensor, device: Any = None, non_blocking: bool = False, **options: Any
) -> Tensor:
    target = (
        torch.device(CUDA.name, device)
        if is_index(device)
        else torch.device(device or _CURRENT_CUDA)
    )
    if target.type != CUDA.name:
        raise RuntimeError("Invalid device, must be cuda device")
    return move(call, tensor, place_of(target), non_blocking=non_blocking, **options)


@handles(Tensor.cpu)
def _cpu(call: Call, tensor: Tensor, **options: Any) -> Tensor:
    return move(call, tensor, None, **options)


@handles(Tensor.type_as)
def _type_as(call: Call, tensor: Tensor, other: Tensor) -> Tensor:
    if not other.is_cpu:
        return call.proceed()
    return move(call, tensor, gpu_of(other), dtype=other.dtype)


@handles(Tensor.type)
def _type(
    call: Call, tensor: Tensor, dtype: Any = None, non_blocking: bool = False, **options: Any
) -> Any:
    if dtype is None:
        return type_name(tensor)
    if dtype is Tensor:
        dtype = torch.empty(0, device=_CPU).type()
    name = f"{dtype.__module__}.{dtype.__name__}" if isinstance(dtype, type) else dtype
    if not isinstance(name, str):
        return call.proceed()
    if name.startswith(f"torch.{MPS}."):  # a Mac's tensors have such names, but cannot be given one
        raise ValueError(f"invalid type: '{name}'")
    probe = torch.empty(0, device=_CPU).type(name.replace("torch.cuda.", "torch."))
    place = None
    if name.startswith("torch.cuda."):
        current = place_of(_CURRENT_CUDA)
        place = gpu_of(tensor) or current
    return move(call, tensor, place, dtype=probe.dtype, non_blocking=non_blocking, **options)


@handles(torch._C._nn._parse_to)
def _parse_to(call: Call, *args: Any, **kwargs: Any) -> Any:
    """How `Module.to` reads its arguments."""
    if args and is_index(args[0]):
        args = (as_device(args[0]), *args[1:])
    if is_index(kwargs.get("device")):
        kwargs["device"] = as_device(kwargs["device"])
    device, *rest = call.function(*args, **kwargs)
    like = args[0] if args else kwargs.get("tensor")
    gpu = gpu_of(like) if isinstance(like, Tensor) else None
    return (gpu.device if gpu else device, *rest)


def _default_device() -> torch.device | None:
    # `set_default_device` puts its mode beneath ours, where its device would reach C++.
    for mode in _get_current_function_mode_stack():
        if isinstance(mode, DeviceContext):
            return mode.device
    return _CURRENT_CUDA if running_machine().default_type_is_cuda else None


def _wants_pinning(kwargs: dict[str, Any], device: torch.device | None) -> bool:
    if not kwargs.pop("pin_memory", False):
        return False
    running_machine().gpu()
    if device is not None and device.type in KINDS:
        raise RuntimeError("Only dense CPU tensors can be pinned")
    return True


def create(call: Call, /, *args: Any, **kwargs: Any) -> Any:
    """Any call with `device=` or `pin_memory=`."""
    device = None if kwargs.get("device") is None else as_device(kwargs["device"])
    pinned = _wants_pinning(kwargs, device)
    if device is not None and device.type in _SIMULATED:
        if device.type == MPS.name and running_machine().kind is not MPS:
            first = "empty_strided" if call.tensors else "empty.memory_format"
            raise no_cuda_kernel(f"aten::{first}", MPS.backend)
        for out in tensors_in([kwargs.get("out")]):
            if (found := device_type_of(gpu_of(out))) != device.type:
                raise RuntimeError(
                    f"device type {device.type} does not match device type of out parameter "
                    f"({found})"
                )
        call.send_to(place_of(device))
        kwargs["device"] = _CPU
    result = call.function(*args, **kwargs)
    return pin(result) if pinned else result


@handles(*_PLAIN)
def _factory(call: Call, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("device") is None and kwargs.get("out") is None:
        kwargs["device"] = _default_device() or _CPU
    return create(call, *args, **kwargs)


@handles(*_FROM_DATA, *_SPARSE)
def _from_data(call: Call, /, *args: Any, **kwargs: Any) -> Any:
    """Data is gathered on the CPU and then copied, as on hardware."""
    given = [*args, *kwargs.values()]
    like = next((value for value in given if isinstance(value, Tensor)), None)
    device = kwargs.get("device")
    if call.function is torch.as_tensor and len(args) > 2:
        args, device = args[:2], args[2]
    if device is None and call.function is not Tensor.new_tensor:
        device = _default_device()
    if device is None and like is not None:
        device = gpu.device if (gpu := gpu_of(like)) else like.device
    device = _CPU if device is None else as_device(device)
    pinned = _wants_pinning(kwargs, device)
    if device.type not in _SIMULATED:
        return call.function(*args, **kwargs | {"device": device})

    place = place_of(device)
    data = given[call.function is Tensor.new_tensor] if given else None
    if isinstance(data, (list, tuple)) and data and isinstance(data[0], Tensor):
        for element in tensors_in(data):
            note_read(element)
            read_scalar(element)
    call.constants_stay_on_cpu = True
    if call.function in _SPARSE:
        call.send_to(place)
        args = tuple(move(call, a, place) if isinstance(a, Tensor) else a for a in args)
        call.constants_stay_on_cpu = False
        return call.function(*args, **kwargs | {"device": _CPU})
    result = call.function(*args, **kwargs | {"device": _CPU})
    if gpu_of(result) is not place:
        is_new_leaf = kwargs.get("requires_grad") and result.is_leaf
        result = move(call, result.detach() if is_new_leaf else result, place)
        result = result.requires_grad_() if is_new_leaf else result
    return pin(result) if pinned else result
