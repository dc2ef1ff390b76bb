"""Dtypes that an operator has on CUDA and not on the CPU, which computes them in a wider one.

The table is read only after the CPU has refused, so that other calls pay nothing for it.
"""

import re
from typing import Any

import torch
from torch.utils._pytree import tree_map, tree_map_only

from todevice.simulator.hardware.residence import tensors_in
from todevice.simulator.operators.operator import Args, Kwargs, Operator

Widening = dict[torch.dtype, torch.dtype]

HALF: Widening = {torch.half: torch.float, torch.chalf: torch.cfloat}
_BFLOAT16: Widening = {torch.bfloat16: torch.float}
_INTEGERS = {
    "Byte": torch.uint8,
    "Char": torch.int8,
    "Short": torch.int16,
    "Int": torch.int32,
    "Long": torch.int64,
}
_BOTH_HALVES = """avg_pool3d avg_pool3d_backward _upsample_bilinear2d_aa _upsample_bicubic2d_aa
    _upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa_backward multi_margin_loss
    multi_margin_loss_backward multilabel_margin_loss_forward multilabel_margin_loss_backward
    _pdist_backward rrelu_with_noise"""
_COMPLEX_HALF = """acos acosh angle asin asinh atan atanh cos cosh exp log rsqrt sigmoid sin sinh
    sqrt tan tanh sigmoid_backward tanh_backward div pow ldexp lerp logaddexp _logcumsumexp sum prod
    trace eye gather channel_shuffle pixel_shuffle pixel_unshuffle"""
# By the operator's name, and the dtype as the CPU's error spells it.
_WIDENINGS: dict[tuple[str, str], Widening] = {
    **{(name, "Half"): HALF for name in _BOTH_HALVES.split()},
    **{(name, "BFloat16"): _BFLOAT16 for name in _BOTH_HALVES.split()},
    **{(name, "ComplexHalf"): HALF for name in _COMPLEX_HALF.split()},
    **{
        (name, spelling): {dtype: torch.double}
        for name in ("max_unpool2d", "max_unpool3d")
        for spelling, dtype in _INTEGERS.items()
    },
    ("abs", "Bool"): {torch.bool: torch.uint8},
}


def run_widened(operator: Operator, args: Args, kwargs: Kwargs, widening: Widening) -> Any:
    """Compute with the dtypes on the right, and return those on the left."""
    narrowing = {wide: narrow for narrow, wide in widening.items()}

    def widen(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.to(widening[value.dtype]) if value.dtype in widening else value
        return widening.get(value, value) if isinstance(value, torch.dtype) else value

    bound = operator.bind(args, kwargs)
    wide = bound | {name: tree_map(widen, bound[name]) for name in bound if name != "indices"}
    result = operator.run(
        *(wide[name] for name in operator.names[: len(args)]), **{key: wide[key] for key in kwargs}
    )
    written = {}
    for name in operator.written:
        for given, used in zip(tensors_in([bound[name]]), tensors_in([wide[name]]), strict=True):
            written[id(used)] = given if used is given else given.resize_(used.shape).copy_(used)

    def narrow(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) in written:
            return written[id(tensor)]
        return tensor.to(narrowing.get(tensor.dtype, tensor.dtype))

    return tree_map_only(torch.Tensor, narrow, result)


def after_refusal(error: Exception, operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    """Compute what the CPU has refused with `error`, unless CUDA would refuse it too."""
    refused = re.search(r"not implemented for '(\w+)'", str(error))
    widening = refused and _WIDENINGS.get((operator.name, refused[1]))
    if not widening:
        raise error
    return run_widened(operator, args, kwargs, widening)


def run(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    try:
        return operator.run(*args, **kwargs)
    except NotImplementedError as error:
        return after_refusal(error, operator, args, kwargs)


def through_float32(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    """Half precision is many times slower on a CPU, and GPUs accumulate in float32 as well."""
    dtype = args[0].dtype
    is_half = dtype in (torch.float16, torch.bfloat16)
    if not is_half or operator.written or any(t.dtype != dtype for t in tensors_in(args)):
        return operator.run(*args, **kwargs)
    result = operator.run(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs)
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(dtype), result)
