"""Where the kernels of `mps` differ from the CPU's: dtypes, limits, and bad labels and indices."""

import re
from typing import Any

import torch
import torch.nn.functional as F

from todevice.simulator.hardware.call import thread
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import gpu_of, tensors_in
from todevice.simulator.operators import device_asserts, wide_dtypes
from todevice.simulator.operators.kernels import BLAS_KERNELS, KERNELS, Kernel
from todevice.simulator.operators.mps.mismatch import check_as_linear, check_convolution_types
from todevice.simulator.operators.operator import Args, Kwargs, Operator

_TOO_WIDE = {
    torch.float64: "Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't "
    "support float64. Please use float32 instead.",
    torch.complex128: "Trying to convert ComplexDouble to the MPS backend but it does not have "
    "support for that dtype.",
}
_NOT_DIVISIBLE = (
    "Adaptive pool MPS: {} sizes must be divisible by {} sizes. Non-divisible input sizes are not "
    "implemented on MPS device yet. For now, you can manually transfer tensor to cpu in this case. "
    "Please refer to [this issue](https://github.com/pytorch/pytorch/issues/96056)"
)


def refuse_wide(dtype: torch.dtype) -> None:
    """Backward is let off: there a gradient for a CPU tensor is widened before it is sent back."""
    if dtype in _TOO_WIDE and not (thread.call and thread.call.is_backward):
        raise TypeError(_TOO_WIDE[dtype])


def check_results(inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> None:
    """A float64 that is on the GPU already is one that C++ made, taking it for the CPU."""
    if not any(tensor.dtype in _TOO_WIDE and gpu_of(tensor) for tensor in inputs):
        for tensor in outputs:
            refuse_wide(tensor.dtype)


def _bincount(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    counts = operator.run(*args, **kwargs)
    return counts.float() if counts.dtype == torch.float64 else counts


def _matrix_product(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    if thread.call and thread.call.function is F.linear and operator.name in ("mm", "addmm"):
        check_as_linear(operator, operator.bind(args, kwargs))
        data, weight = tensors_in(args)[-2:]
        if data.size(1) != weight.size(0):
            rows = thread.call.tensors[0].shape[-2:-1].numel()  # of the input as it was given
            raise RuntimeError(
                "linear(): input and weight.T shapes cannot be multiplied "
                f"({rows}x{data.size(1)} and {weight.size(0)}x{weight.size(1)})"
            )
    return wide_dtypes.through_float32(operator, args, kwargs)


def _convolution(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    check_convolution_types(operator.bind(args, kwargs))
    if not args[0].is_floating_point():
        raise RuntimeError("Convolution is supported only for Floating types")
    return wide_dtypes.through_float32(operator, args, kwargs)


def _adaptive_pool(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    """It is an ordinary pool there, whose windows are all of one size."""
    result = operator.run(*args, **kwargs)
    sides = list(zip(args[0].shape[-2:], args[1], strict=True))
    shrinks = all(old >= new for old, new in sides)
    if not (shrinks or all(old <= new for old, new in sides)):
        raise NotImplementedError(
            "Adaptive pool MPS: Input height and width must both be greater than, or equal to, or "
            "lesser than output height and width"
        )
    if "avg" in operator.name and any(min(side) and max(side) % min(side) for side in sides):
        names = ("input", "output") if shrinks else ("output", "input")
        raise NotImplementedError(_NOT_DIVISIBLE.format(*names))
    return result


def _class_loss(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    """A label that is no class matches none, so its sample has no loss and no gradient."""
    bound = operator.bind(args, kwargs)
    scores, labels, ignored = bound["self"], bound["target"], bound["ignore_index"]
    if labels.dtype != torch.int64 or not scores.dim():
        return operator.run(*args, **kwargs)
    classes = scores.size(min(1, scores.dim() - 1))
    is_bad = ((labels < 0) | (labels >= classes)) & (labels != ignored)
    if not is_bad.any():
        return operator.run(*args, **kwargs)
    bound["target"] = labels.masked_fill(is_bad, ignored)
    if "backward" in operator.name or bound["reduction"] != 1 or bound["weight"] is not None:
        return operator.run(**bound)
    total, counted = operator.run(**bound | {"reduction": 2})
    counted += is_bad.sum()  # the mean is still taken over it
    return total.div_(counted), counted


def _look_up(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    """The kernel notes a bad index and goes on. The CPU reads the note when it next waits."""
    try:
        return wide_dtypes.run(operator, args, kwargs)
    except (IndexError, RuntimeError) as error:
        has_rows = args[0].dim() and args[0].numel()  # or no index can stand in for the bad one
        if not (has_rows and device_asserts.is_bad_value(error)):
            raise
        text = str(error)
    if not re.match(r"index -?\d+ is out of bounds for dimension \d", text):
        bound = operator.bind(args, kwargs)
        size = args[0].size(bound.get("dim", 0))
        index = bound["index" if "index" in bound else "indices"]
        text = (
            f"index {int(index[(index < 0) | (index >= size)][0])} is out of bounds for dimension "
            f"with size {size}"
        )
    machine = running_machine()
    machine.failed_assertion = machine.failed_assertion or text
    if operator.written and not operator.outs:
        return args[0]  # the GPU stays usable, so nothing may be written at a stand-in index
    return operator.run(*device_asserts.harmless(operator, args), **kwargs)


_LOOK_UPS = """index index_put _index_put_impl embedding index_select index_add gather scatter
    scatter_add scatter_reduce index_fill index_copy"""
MPS_KERNELS: dict[str, Kernel] = {
    **dict.fromkeys(BLAS_KERNELS, _matrix_product),
    "bincount": _bincount,
    "convolution": _convolution,
    "convolution_backward": wide_dtypes.through_float32,
    **dict.fromkeys(("_adaptive_avg_pool2d", "adaptive_max_pool2d"), _adaptive_pool),
    **dict.fromkeys(device_asserts.LOSSES, _class_loss),
    **dict.fromkeys(_LOOK_UPS.split(), _look_up),
    "_pack_padded_sequence": KERNELS["_pack_padded_sequence"],
}
