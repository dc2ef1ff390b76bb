"""What `launch` does, in one pass, for the operators that make up most of a program.

It applies when all operands are on one CUDA GPU, the operator has no rule about waits, random
numbers or bad indices, and nothing is being timed, checked for races or skipped. All else goes the
long way.
"""

import functools
from typing import Any

from torch import Tensor

from todevice.simulator.hardware.call import thread
from todevice.simulator.hardware.clock import Clock
from todevice.simulator.hardware.kinds import CUDA
from todevice.simulator.hardware.machine import Machine
from todevice.simulator.hardware.residence import Residence, tensors_in
from todevice.simulator.lines import current_site
from todevice.simulator.operators import crossings, device_asserts, races, randomness
from todevice.simulator.operators.kernels import KERNELS
from todevice.simulator.operators.launch import charge_results
from todevice.simulator.operators.operator import Args, Kwargs, Operator
from todevice.simulator.operators.shapes import LARGEST_OVERHEAD, WIDEST_ELEMENT, require_room
from todevice.simulator.operators.transfers import WAITS_WHEN
from todevice.simulator.operators.wide_dtypes import after_refusal

_FRAMES_OF_OURS = 4  # at least, from the function layer down
_WITH_RULES = (crossings.OVERRIDES, WAITS_WHEN, randomness.UNREPEATABLE, device_asserts.ASSERTIONS)


@functools.cache
def has_shortcut(operator: Operator) -> bool:
    if operator.is_implicit or operator.takes_device or operator.is_random:
        return False
    if operator.launches_nothing or operator.reads_only_shapes:
        return False
    return not any(operator.name in names for names in _WITH_RULES)


def launch_directly(machine: Machine, operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    """The result, or NotImplemented before anything has been done."""
    call = thread.call
    if Clock.observers or machine.clock.times_everything or machine.order.has_side_streams:
        return NotImplemented
    if call is None or machine.halted or machine.in_bad_fork or not machine.computes:
        return NotImplemented
    if machine.kind is not CUDA:
        return NotImplemented
    inputs = tensors_in((*args, *kwargs.values()) if kwargs else args)
    gpu, wholes, most_bytes = None, [], WIDEST_ELEMENT
    try:
        for tensor in inputs:
            residence = tensor.untyped_storage().__dict__["_residence"]
            gpu = gpu or residence.gpu
            if gpu is None or residence.gpu is not gpu:
                return NotImplemented
            if 0 < residence.guessed_in == call.serial_if_any:
                return NotImplemented
            if not tensor._is_view():
                wholes.append(residence)
            if operator.is_pointwise:
                most_bytes *= tensor.numel() or 1
    except (KeyError, RuntimeError, ValueError):  # on the CPU, or with no single storage
        return NotImplemented
    if gpu is None or gpu.machine is not machine:
        return NotImplemented

    if call.is_backward:
        call.follow(gpu)
    queue = gpu.queues[0]
    queue.queued += 1
    call.site = call.site or current_site(_FRAMES_OF_OURS)
    access = queue, queue.queued, call.site
    for residence in wholes:
        residence.read = access
    if operator.written:
        for tensor in operator.written_tensors(args, kwargs):
            races.note(machine, access, tensor, writes=True)
    elif not operator.is_pointwise or most_bytes + LARGEST_OVERHEAD > gpu.allocator.unreserved:
        require_room(gpu, operator, args, kwargs, inputs)

    try:
        if kernel := KERNELS.get(operator.name):
            result = kernel(operator, args, kwargs)
        else:
            result = operator.run(*args, **kwargs)
    except NotImplementedError as error:
        result = after_refusal(error, operator, args, kwargs)
    if operator.is_pointwise and type(result) is Tensor:
        storage = result.untyped_storage()
        if not (tags := storage.__dict__):  # it is new
            residence = tags["_residence"] = Residence(gpu, storage.nbytes())
            residence.written = access
            return result
    charge_results(gpu, operator, inputs, tensors_in([result]), access)
    return result
