"""What an operator will return, found on meta tensors, which allocate and compute nothing.

So out-of-memory is raised before the CPU kernel tries to allocate the result for real. Meta kernels
are slow: a cheap upper bound clears nearly every operator first, and answers are remembered.
"""

import functools
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from todevice.simulator.hardware.allocator import MIB
from todevice.simulator.hardware.machine import Gpu
from todevice.simulator.hardware.residence import tensors_in
from todevice.simulator.operators.kernels import KERNELS
from todevice.simulator.operators.operator import Args, Kwargs, Operator

WIDEST_ELEMENT = 16
LARGEST_OVERHEAD = 20 * MIB  # the segment that a small request may need
_NO_LARGER_THAN_OPERANDS = ("_norm", "_norm_backward", "convolution_backward")
_SIZE_ARGUMENTS = {"size", "output_size", "repeats", "pad", "padding", "n", "m", "start", "end"}
_SIZE_ARGUMENTS |= {"steps", "num_samples", "minlength", "window_length", "row", "col"}


class _Operand(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype


class _Number(NamedTuple):
    value: Any
    kind: type  # or 1, 1.0 and True would be one key


class Outline:
    """One result, without values. `operand` says which of the tensors given it is, if any."""

    def __init__(self, meta: torch.Tensor, operands: list[torch.Tensor]) -> None:
        self.shape, self.strides, self.dtype = meta.size(), meta.stride(), meta.dtype
        self.offset, self.nbytes = int(meta.storage_offset()), meta.untyped_storage().nbytes()
        self.operand = next((at for at, tensor in enumerate(operands) if tensor is meta), None)


def _frozen(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return _Operand(value.size(), value.stride(), value.dtype)
    if isinstance(value, (list, tuple)):
        return tuple(map(_frozen, value))
    if isinstance(value, (int, float, complex)):
        return _Number(value, type(value))
    return None if isinstance(value, torch._C.Generator) else value


def _on_meta(value: Any) -> Any:
    if isinstance(value, _Operand):
        return torch.empty_strided(value.shape, value.strides, dtype=value.dtype, device="meta")
    if isinstance(value, _Number):
        return value.value
    return list(map(_on_meta, value)) if isinstance(value, tuple) else value


def _as_kernels_give_it(operator: Operator, args: Args, result: Any) -> Any:
    """Where a meta kernel's layout or size is not that of the real ones."""
    name = operator.name
    if name in ("mse_loss", "smooth_l1_loss", "binary_cross_entropy") and not result.dim():
        return result.new_empty(max(1, args[0].numel()))[0]  # reduced in place
    if name in ("hardswish_backward", "hardsigmoid_backward"):
        result = (args[0] + args[1]).to(result.dtype)
    if name in ("native_batch_norm", "cudnn_batch_norm") and not args[5]:  # no statistics to save
        result = result[0], *(tensor.new_empty(0) for tensor in result[1:])
    if "memory_format" in operator.names or re.search("convolution|pool|upsample", name):
        return result
    # Pictures of one pixel fit both layouts, and these kernels then choose the usual one.
    return tree_map_only(
        torch.Tensor,
        lambda t: t.view(-1).view(t.size()) if t.is_contiguous() and t.numel() else t,
        result,
    )


@contextmanager
def _without_warnings() -> Iterator[None]:
    """After `catch_warnings`, Python would show again each warning that it has shown once."""
    filters: Any = warnings.filters
    ignore_all = ("ignore", None, Warning, re.compile(""), 0)
    filters.insert(0, ignore_all)
    try:
        yield
    finally:
        filters.remove(ignore_all)


@functools.lru_cache(maxsize=4096)
def _outlines(operator: Operator, frozen_args: Args, frozen_kwargs: Args, _: torch.dtype) -> Any:
    args, kwargs = tuple(_on_meta(frozen_args)), dict(_on_meta(frozen_kwargs))
    if operator.takes_device:
        kwargs["device"] = torch.device("meta")
    try:
        with _without_warnings():
            # Our stand-ins for the fused kernels need values.
            if operator.name in KERNELS and "scaled_dot_product" not in operator.name:
                result = KERNELS[operator.name](operator, args, kwargs)
            else:
                result = operator.run(*args, **kwargs)
        if not operator.written:
            result = _as_kernels_give_it(operator, args, result)
        operands = tensors_in((*args, *kwargs.values()))
        return tree_map_only(torch.Tensor, lambda meta: Outline(meta, operands), result)
    except Exception:  # the size depends on values, or the real kernel has an error to report
        return NotImplemented


def outlines_of(operator: Operator, args: Args, kwargs: Kwargs, inputs: list[torch.Tensor]) -> Any:
    """The result with an `Outline` for each tensor, or NotImplemented if it cannot be known."""
    if any(tensor.layout != torch.strided or tensor.is_nested for tensor in inputs):
        return NotImplemented
    frozen = _frozen(args), _frozen(list(kwargs.items()))
    return _outlines(operator, *frozen, torch.get_default_dtype())


def each_outline(result: Any) -> list[Outline]:
    return [leaf for leaf in tree_leaves(result) if isinstance(leaf, Outline)]


@functools.cache
def _size_positions(operator: Operator) -> list[int]:
    return [at for at, name in enumerate(operator.names) if name in _SIZE_ARGUMENTS]


def _most_elements(operator: Operator, args: Args, tensors: list[torch.Tensor]) -> float:
    if operator.name.startswith("_foreach_"):
        return 0  # many small results, each charged as it is made
    if operator.is_pointwise:
        shapes = {tensor.size() for tensor in tensors}
        return math.prod([shape.numel() or 1 for shape in shapes])
    elements: float = sum([tensor.numel() for tensor in tensors]) or 1
    # A product or a look-up is no larger than an operand times a dimension.
    if len(tensors) > 1 and not operator.name.endswith(_NO_LARGER_THAN_OPERANDS):
        elements *= max([max(tensor.size(), default=1) for tensor in tensors])
    for at in _size_positions(operator):
        if at < len(args):
            for size in args[at] if isinstance(args[at], (list, tuple)) else [args[at]]:
                elements *= abs(size) + 1 if isinstance(size, (int, float)) else 1
    if operator.name == "eye":
        elements *= elements
    if operator.name == "arange" and len(args) == 3 and args[2]:
        elements /= min(1, abs(args[2]))
    return elements


def require_room(
    gpu: Gpu, operator: Operator, args: Args, kwargs: Kwargs, tensors: list[torch.Tensor]
) -> None:
    if any(tensor.is_nested for tensor in tensors):
        return
    most = _most_elements(operator, args, tensors) * WIDEST_ELEMENT + LARGEST_OVERHEAD
    if most > gpu.allocator.unreserved:
        for outline in each_outline(outlines_of(operator, args, kwargs, tensors))[:1]:
            gpu.allocator.require_room(outline.nbytes, gpu.stream[1])
