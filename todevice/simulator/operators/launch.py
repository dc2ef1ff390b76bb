"""Runs one operator: checks for room and for races, computes, and charges memory and time."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from todevice.simulator.hardware.kinds import MPS
from todevice.simulator.hardware.machine import Gpu, running_machine
from todevice.simulator.hardware.order import Access
from todevice.simulator.hardware.residence import gpu_of, settle_result, tensors_in
from todevice.simulator.operators import (
    cost,
    device_asserts,
    placeholders,
    races,
    randomness,
    wide_dtypes,
)
from todevice.simulator.operators.kernels import BLAS_KERNELS, KERNELS
from todevice.simulator.operators.mps.kernels import MPS_KERNELS, check_results
from todevice.simulator.operators.mps.missing import fall_back, missing_kernel
from todevice.simulator.operators.operator import Args, Kwargs, Operator
from todevice.simulator.operators.shapes import require_room
from todevice.simulator.operators.transfers import WAITS_WHEN, wait_name


def _compute(gpu: Gpu, operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    run: Callable[[Args, Kwargs], Any]
    if gpu.kind is MPS:
        run = functools.partial(MPS_KERNELS.get(operator.name, wide_dtypes.run), operator)
    elif operator.name in KERNELS:
        run = functools.partial(KERNELS[operator.name], operator)
    else:
        run = lambda args, kwargs: operator.run(*args, **kwargs)  # noqa: E731
    if operator.is_random:
        run = functools.partial(randomness.draw, gpu, run, operator)
    if operator.name in device_asserts.ASSERTIONS and gpu.kind is not MPS:
        return device_asserts.run_deferring_bad_values(gpu.machine, run, operator, args, kwargs)
    return run(args, kwargs)


def launch(
    gpu: Gpu,
    operator: Operator,
    args: Args,
    kwargs: Kwargs,
    inputs: list[torch.Tensor],
    guessed_in: int = 0,
) -> Any:
    name, machine, is_mps = operator.name, gpu.machine, gpu.kind is MPS
    if operator.launches_nothing:
        gpu.require_access()
        if machine.clock.is_timing:
            cost.charge_gpu(machine.clock, gpu.stream, operator, args, kwargs, inputs, [])
        result = operator.run(*args, **kwargs)
        if inputs and inputs[0].is_sparse:  # its "views", such as a transpose, can be copies
            for output in tensors_in([result]):
                settle_result(output, gpu, guessed_in)
        return result
    gpu.require_health()
    access = None if operator.only_allocates else races.next_access(gpu)
    races.note_operands(machine, access, operator, args, kwargs, inputs)
    if is_mps and missing_kernel(operator) and all(t.layout == torch.strided for t in inputs):
        return fall_back(gpu, operator, args, kwargs, inputs)
    if name in WAITS_WHEN and (wait := wait_name(operator, args, kwargs)):
        gpu.synchronize_stream(wait)
        placeholders.warn_of_read(machine)
    if name in randomness.UNREPEATABLE and not is_mps:
        randomness.alert_unrepeatable(operator, args)
    if not operator.written:
        require_room(gpu, operator, args, kwargs, inputs)

    if not machine.computes:
        compute = functools.partial(_compute, gpu, operator, args, kwargs)
        result = placeholders.run_without_values(compute, operator, args, kwargs, inputs)
    elif is_mps or operator.is_random or name in device_asserts.ASSERTIONS:
        result = _compute(gpu, operator, args, kwargs)
    else:
        try:
            if name in KERNELS:
                result = KERNELS[name](operator, args, kwargs)
            else:
                result = operator.run(*args, **kwargs)
        except NotImplementedError as error:
            result = wide_dtypes.after_refusal(error, operator, args, kwargs)

    outputs = [result] if type(result) is torch.Tensor else tensors_in([result])
    if is_mps and not guessed_in:
        check_results(inputs, outputs)
    charge_results(gpu, operator, inputs, outputs, access, guessed_in)
    if machine.clock.is_timing:
        cost.charge_gpu(machine.clock, gpu.stream, operator, args, kwargs, inputs, outputs)
    return result


def charge_results(
    gpu: Gpu,
    operator: Operator,
    inputs: list[torch.Tensor],
    outputs: list[torch.Tensor],
    access: Access | None,
    guessed_in: int = 0,
) -> None:
    if not (operator.is_pointwise and operator.written and not operator.outs):  # in place
        for output in outputs:
            settle_result(output, gpu, guessed_in)
            if access and not operator.written:
                races.note(gpu.machine, access, output, writes=True)
    if operator.name in BLAS_KERNELS and all(t.numel() and not t.is_sparse for t in inputs):
        gpu.use_blas()


def run_on_cpu(operator: Operator, args: Args, kwargs: Kwargs, inputs: list[torch.Tensor]) -> Any:
    machine = running_machine()
    if operator.is_random:
        randomness.given_generator(None)
    if machine.order.shares_cpu_memory:
        races.note_operands(machine, None, operator, args, kwargs, inputs)
    result = operator.run(*args, **kwargs)
    if machine.clock.is_timing:
        cost.charge_cpu(machine.clock, operator, args, kwargs, inputs, tensors_in([result]))
    return result


def launch_each(
    operator: Operator,
    args: Args,
    kwargs: Kwargs,
    dispatch: Callable[[Any, Args, Kwargs], Any],
) -> Any:
    """A `_foreach_` operator over tensors in several places falls back to one call a tensor."""
    single = getattr(torch.ops.aten, operator.full_name.removeprefix("_foreach_"))
    results = []
    for at in range(len(next(arg for arg in args if isinstance(arg, list)))):
        row = [arg[at] if isinstance(arg, list) else arg for arg in args]
        options = dict(kwargs)
        if operator.name in ("_foreach_addcmul", "_foreach_addcdiv") and len(row) == 4:
            value = row.pop()
            is_tensor = isinstance(value, torch.Tensor) and gpu_of(value) is None
            options["value"] = value[at].item() if is_tensor else value
        results.append(dispatch(single, tuple(row), options))
    return None if operator.written else results
