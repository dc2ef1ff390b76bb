"""Operators that create on a device or move between devices, instead of following an operand."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from todevice.simulator.hardware.call import Call, thread
from todevice.simulator.hardware.kinds import KINDS, MPS
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import (
    Place,
    gpu_of,
    gpu_of_storage,
    name_of,
    pin,
    residence_of,
    settle,
    tensors_in,
)
from todevice.simulator.operators.launch import launch, run_on_cpu
from todevice.simulator.operators.mps.kernels import refuse_wide
from todevice.simulator.operators.operator import Args, Kwargs, Operator, describe
from todevice.simulator.operators.placeholders import run_without_values
from todevice.simulator.operators.races import copy_in_order
from todevice.simulator.operators.shapes import require_room
from todevice.simulator.operators.transfers import charge_copy

_CPU = torch.device("cpu")


def is_guess(tensor: torch.Tensor, call: Call | None) -> bool:
    residence = residence_of(tensor)
    return call is not None and residence is not None and residence.guessed_in == call.serial


def _unnamed_place(call: Call | None, resizable: bool = True) -> tuple[Place, int]:
    """Where a tensor goes that is made with no device, and in which call that is a guess."""
    if call is None:  # a legacy constructor, or from_numpy
        machine = running_machine()
        return (machine.gpu() if machine.default_type_is_cuda and resizable else None), 0
    if call.has_destination:
        return call.destination, 0
    return (call.likely_place(), call.serial) if call.involves_gpu else (None, 0)


def _named_gpu(kwargs: Kwargs) -> Place:
    """A GPU's device that reached C++ without passing the function layer, as from TorchScript."""
    device = kwargs.get("device")
    if device is None or device.type not in KINDS:
        return None
    kwargs["device"] = _CPU
    return running_machine().gpu(device.index, KINDS[device.type])


def create(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    """A factory, or a `*_like` or `new_*` that was given a device."""
    place, guessed_in = _named_gpu(kwargs), 0
    if place is None and kwargs.get("device", _CPU) in (None, _CPU):
        place, guessed_in = _unnamed_place(thread.call)
        if guessed_in and kwargs.get("device") is None:
            place = None  # C++ that meant "beside the input" would have named the input's device
    if place is not None:
        return launch(place, operator, args, kwargs, tensors_in(args), guessed_in)
    result = run_on_cpu(operator, args, kwargs, tensors_in(args))
    if guessed_in and isinstance(result, torch.Tensor):
        settle(result, None, guessed_in)
    return result


def _lift_fresh(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    """A tensor that was just built from Python data."""
    tensor, call = args[0], thread.call
    is_new = tensor.is_cpu and residence_of(tensor) is None
    if is_new and not (call and call.constants_stay_on_cpu):
        place, guessed_in = _unnamed_place(call, tensor.untyped_storage().resizable())
        if place or guessed_in:
            settle(tensor, place, guessed_in)
    return operator.run(*args, **kwargs)


def _send(place: Place, operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    run = partial(operator.run, *args, **kwargs)
    if place is None or place.machine.computes:
        return run()
    return run_without_values(run, operator, args, kwargs, tensors_in(args))


def _to_copy(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    source, call = args[0], thread.call
    origin = gpu_of(source)
    place = _named_gpu(kwargs) or (call.destination if call and call.has_destination else origin)
    if kwargs.get("device") not in (None, _CPU):
        return operator.run(*args, **kwargs)
    guessed_in = call.serial if call and is_guess(source, call) else 0
    if place is origin and place is not None:
        return launch(place, operator, args, kwargs, [source], guessed_in)
    if place is origin:
        result = run_on_cpu(operator, args, kwargs, [source])
        if guessed_in:
            settle(result, None, guessed_in)
        return result
    if place is not None:
        place.require_health()
        if place.kind is MPS:
            refuse_wide(kwargs.get("dtype") or source.dtype)
        require_room(place, operator, args, kwargs, [source])
    non_blocking = bool(kwargs.get("non_blocking"))

    def copy() -> torch.Tensor:
        result = _send(place, operator, args, kwargs)
        if place is not None:
            settle(result, place)
        return pin(result) if place is None and non_blocking else result

    result = copy_in_order(copy, source, None, place)
    charge_copy(source, result, place, non_blocking)
    return result


def _copy(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    target, source = args[:2]
    call = thread.call
    if gpu_of(target) is not gpu_of(source) and call:
        if is_guess(source, call):
            settle(source, gpu_of(target))
        elif call.is_backward and is_guess(target, call):
            settle(target, gpu_of(source))
    place = gpu_of(target)
    if place is gpu_of(source) or target.is_meta or source.is_meta:
        if place is None:
            return run_on_cpu(operator, args, kwargs, [target, source])
        return launch(place, operator, args, kwargs, [target, source])

    def copy() -> torch.Tensor:
        result = _send(place, operator, args, kwargs)
        if place is not None and not operator.written:
            settle(result, place)
        return result

    result = copy_in_order(copy, source, target if operator.written else None, place)
    charge_copy(source, target, place, operator.bind(args, kwargs)["non_blocking"])
    return result


def _set(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    tensor, place = args[0], gpu_of(args[0])
    if len(args) == 1:
        settle(operator.run(tensor), place)
        return tensor
    source = args[1]
    origin = gpu_of(source) if isinstance(source, torch.Tensor) else gpu_of_storage(source)
    # A storage's own methods work through an empty byte tensor that C++ makes for it.
    is_carrier = operator.overload_name == "source_Storage" and not tensor.numel()
    if origin is not place and not is_carrier and not is_guess(tensor, thread.call):
        raise RuntimeError(
            f'Attempted to set the storage of a tensor on device "{name_of(place)}" to a storage '
            f'on different device "{name_of(origin)}".  This is no longer allowed; the devices '
            "must match."
        )
    return operator.run(*args, **kwargs)


def _zeros(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    """Autograd's memoryless zeros would have no storage to tag."""
    return create(describe(torch.ops.aten.zeros.default), args, kwargs)


OVERRIDES: dict[str, Callable[[Operator, Args, Kwargs], Any]] = {
    "lift_fresh": _lift_fresh,
    "_to_copy": _to_copy,
    "copy": _copy,
    "set": _set,
    "_efficientzerotensor": _zeros,
}
