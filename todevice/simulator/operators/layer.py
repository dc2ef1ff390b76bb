"""The dispatch mode. It finds where an operator's operands live and applies CUDA's rules."""

from typing import Any

import torch
from torch._C import DispatchKey
from torch._ops import HigherOrderOperator, OpOverload
from torch.utils._pytree import tree_map_only

from todevice.simulator.hardware.call import Call, thread
from todevice.simulator.hardware.kinds import CUDA, MPS, is_gpu
from todevice.simulator.hardware.machine import Machine, from_another_machine, running_machine
from todevice.simulator.hardware.residence import (
    Place,
    gpu_of,
    residence_of,
    settle,
    settle_result,
    tensors_in,
)
from todevice.simulator.operators import crossings, own_rules, placement
from todevice.simulator.operators.launch import launch, launch_each, run_on_cpu
from todevice.simulator.operators.mps import mismatch
from todevice.simulator.operators.operator import (
    EXPLICIT_KEYS,
    Args,
    EagerMode,
    Kwargs,
    Operator,
    describe,
)
from todevice.simulator.operators.shortcut import has_shortcut, launch_directly
from todevice.simulator.tracebacks import prune

_DETACH = torch.ops.aten.detach.default
_MIXING_RULES = {CUDA: own_rules.place_of_mixed, MPS: mismatch.place_of_mixed}


class DispatchLayer(EagerMode):
    supports_higher_order_operators = True

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        try:
            with torch._C.DisableTorchFunction():
                if Machine.running is None:
                    return func(*args, **(kwargs or {}))
                if func is _DETACH:  # autograd's bookkeeping, for each saved tensor and gradient
                    return func._op(*args)
                if type(func) is not OpOverload and isinstance(func, HigherOrderOperator):
                    return _run_whole(func, args, kwargs or {})
                operator, kwargs = describe(func), kwargs or {}
                if has_shortcut(operator):
                    result = launch_directly(Machine.running, operator, args, kwargs)
                    if result is not NotImplemented:
                        return result
                return _dispatch(operator, args, kwargs)
        except BaseException as error:
            prune(error)
            raise


DISPATCH_LAYER = DispatchLayer()


def _dispatch(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    if operator.is_implicit:
        return _take_apart(operator, DispatchKey.CompositeImplicitAutograd, args, kwargs)
    tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
    call = thread.call
    places = set()
    guesses = 0
    serial = call.serial_if_any if call else 0
    for tensor in tensors:
        residence = residence_of(tensor)
        if residence is not None:
            places.add(residence.gpu)
            guesses += serial > 0 and residence.guessed_in == serial
        elif not tensor.is_cpu and is_gpu(tensor.device):
            raise from_another_machine(tensor.device, "the real one")
        elif tensor._is_zerotensor():  # it has no memory, and under a mode some kernels read it
            return _dispatch(operator, *tree_map_only(torch.Tensor, _with_memory, (args, kwargs)))
        else:
            places.add(None)

    if operator.name in crossings.OVERRIDES:
        result = crossings.OVERRIDES[operator.name](operator, args, kwargs)
        if call and call.is_backward:
            call.follow(gpu_of(result))
        return result
    if operator.takes_device and (not tensors or (call and call.has_destination)):
        return crossings.create(operator, args, kwargs)
    guessed_in = 0
    if guesses:
        guessed_in = serial if _resolve_guesses(tensors, call) else 0
        places = set(map(gpu_of, tensors))
    if len(places) > 1:
        return _dispatch_mixed(operator, args, kwargs, tensors)
    return _run(places.pop() if places else None, operator, args, kwargs, tensors, guessed_in)


def _run_whole(operator: HigherOrderOperator, args: Args, kwargs: Kwargs) -> Any:
    """`torch.cond` and its kin run their functions out of the mode's sight."""
    gpu = next(filter(None, map(gpu_of, tensors_in(args))), None)
    result = operator(*args, **kwargs)
    for tensor in tensors_in([result]) if gpu else ():
        settle_result(tensor, gpu)
    return result


def _with_memory(tensor: torch.Tensor) -> torch.Tensor:
    return torch.zeros(tensor.shape, dtype=tensor.dtype) if tensor._is_zerotensor() else tensor


def _run(
    place: Place,
    operator: Operator,
    args: Args,
    kwargs: Kwargs,
    tensors: list[torch.Tensor],
    guessed_in: int = 0,
) -> Any:
    call = thread.call
    if call and call.is_backward and tensors:
        call.follow(place)
    if place is not None:
        return launch(place, operator, args, kwargs, tensors, guessed_in)
    result = run_on_cpu(operator, args, kwargs, tensors)
    if guessed_in:
        for tensor in tensors_in([result]):
            settle_result(tensor, None, guessed_in)
    return result


def _resolve_guesses(tensors: list[torch.Tensor], call: Call | None) -> bool:
    """Put guessed tensors with the known operands, for good. True if there are none to go by."""
    guesses = [tensor for tensor in tensors if crossings.is_guess(tensor, call)]
    known = [tensor for tensor in tensors if not crossings.is_guess(tensor, call)]
    # A CPU scalar fits any device, so it says nothing about the right one.
    known = [tensor for tensor in known if not placement.is_cpu_scalar(tensor)]
    if call and call.is_backward:  # forward was right, so what is on the CPU here is an index
        known = [tensor for tensor in known if gpu_of(tensor)] or known
    place = gpu_of(known[0]) if known else next(filter(None, map(gpu_of, guesses)), None)
    for tensor in guesses:
        residence = residence_of(tensor)
        if residence and residence.gpu is not place:
            settle(tensor, place, 0 if known else residence.guessed_in)
        elif residence and known:
            residence.guessed_in = 0
    return not known


def _dispatch_mixed(
    operator: Operator, args: Args, kwargs: Kwargs, tensors: list[torch.Tensor]
) -> Any:
    for gpu in filter(None, map(gpu_of, tensors)):
        gpu.require_access()
    if any(tensor.is_meta for tensor in tensors):
        return operator.run(*args, **kwargs)
    if operator.name.startswith("_foreach_"):
        return launch_each(operator, args, kwargs, _call_with_rules)

    place = _MIXING_RULES[running_machine().kind](operator, operator.bind(args, kwargs))
    if place is NotImplemented:
        return _take_apart(operator, next(filter(operator.has_kernel, EXPLICIT_KEYS)), args, kwargs)
    if thread.call:
        for tensor in tensors:
            if gpu_of(tensor) is not place:
                thread.call.note_crossing(tensor)
    return _run(place, operator, args, kwargs, tensors)


def _call_with_rules(function: Any, args: Args, kwargs: Kwargs) -> Any:
    try:
        torch._C._push_on_torch_dispatch_stack(DISPATCH_LAYER)
        return function(*args, **kwargs)
    finally:
        torch._C._pop_torch_dispatch_stack(None)


def _take_apart(operator: Operator, key: DispatchKey, args: Args, kwargs: Kwargs) -> Any:
    """Run a composite operator's own code, so that the rules meet the operators inside it."""
    return _call_with_rules(operator.overload._op_dk, (key, *args), kwargs)
