"""`scaled_dot_product_attention` on a GPU: the operators that the GPU would call for it.

C++ would choose among the CPU's kernels. It is replaced in the dispatcher, not in the function
layer, since that is after autocast and also reaches the call inside `nn.MultiheadAttention`.
"""

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._C import DispatchKey
from torch.nn.attention import SDPBackend

from todevice.simulator.api.attention_choice import Attention, choose
from todevice.simulator.hardware.kinds import MPS
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import gpu_of, name_of, tensors_in
from todevice.simulator.patches import Original, Patches
from todevice.simulator.tracebacks import hidden

aten = torch.ops.aten
_ATTENTION = aten.scaled_dot_product_attention.default
_ALIGNMENT = 8  # in elements: of a head for flash attention, of a mask's rows for the efficient one


def _as_bias(mask: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    if mask is None or mask.dtype != torch.bool:
        return mask
    return mask.new_zeros((), dtype=dtype).where(mask, mask.new_full((), -math.inf, dtype=dtype))


def _padded(tensor: Tensor) -> Tensor:
    missing = -tensor.size(-1) % _ALIGNMENT
    return F.pad(tensor, (0, missing)) if missing else tensor


def _flash(call: Attention, scale: float | None) -> Tensor:
    width = call.query.size(-1)
    output = aten._scaled_dot_product_flash_attention(
        *map(_padded, call.inputs),
        call.dropout,
        call.is_causal,
        scale=width**-0.5 if scale is None else scale,
    )[0]
    return output[..., :width] if width % _ALIGNMENT else output


def _efficient(call: Attention, scale: float | None) -> Tensor:
    query, key, value = call.inputs
    if (bias := _as_bias(call.mask, query.dtype)) is not None:
        if any(stride % _ALIGNMENT for stride in bias.stride()[:-1]):
            bias = _padded(bias)[..., : bias.size(-1)]
        bias = bias.expand(*query.shape[:3], key.size(2))
    if (group := query.size(1) // key.size(1)) > 1:  # older releases' operator cannot share heads
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    return aten._scaled_dot_product_efficient_attention(
        query, key, value, bias, call.needs_gradient, call.dropout, call.is_causal, scale=scale
    )[0]


def _cudnn(call: Attention, scale: float | None) -> Tensor:
    bias = _as_bias(call.mask, call.query.dtype)
    return aten._scaled_dot_product_cudnn_attention(
        *call.inputs, bias, call.needs_gradient, call.dropout, call.is_causal, scale=scale
    )[0]


def _math(call: Attention, scale: float | None) -> Tensor:
    bias = _as_bias(call.mask, call.query.dtype)
    return aten._scaled_dot_product_attention_math(
        *call.inputs, bias, call.dropout, call.is_causal, scale=scale, enable_gqa=call.grouped
    )[0]


def _on_mps(call: Attention, scale: float | None) -> Tensor:
    """Its own kernel has no backward, so it is taken only when no gradient is needed."""
    if call.dropout and not call.needs_gradient:
        raise NotImplementedError("scaled_dot_product_attention for MPS does not support dropout.")
    return _math(call, scale)


_PATHS = {
    SDPBackend.FLASH_ATTENTION: _flash,
    SDPBackend.EFFICIENT_ATTENTION: _efficient,
    SDPBackend.CUDNN_ATTENTION: _cudnn,
    SDPBackend.MATH: _math,
}


def _needs_no_choice(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    """Whether C++ will refuse the call, or answer it in the same way on every device."""
    return (
        any(t.is_nested or t.dim() < 2 or not t.numel() for t in (query, key, value))
        or not query.dtype == key.dtype == value.dtype
        or (mask is not None and mask.dtype not in (torch.bool, torch.float32, query.dtype))
    )


def _on_gpu(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    if _needs_no_choice(query, key, value, attn_mask):
        return None
    q, k, v = (name_of(gpu_of(tensor)) for tensor in (query, key, value))
    if not q == k == v:
        raise RuntimeError(
            "Expected query, key, and value to have the same device type, but got query.device: "
            f"{q} key.device: {k} and value.device: {v} instead."
        )
    if attn_mask is not None and is_causal:
        raise RuntimeError(
            "_scaled_dot_product_attention: Explicit attn_mask should not be set when "
            "is_causal=True"
        )
    mask = attn_mask if attn_mask is None or attn_mask.dim() else attn_mask[None]
    options = (mask, dropout_p, is_causal, enable_gqa)
    if (machine := running_machine()).kind is MPS:
        return _on_mps(Attention(query, key, value, *options, machine.card.capability), scale)
    rest = (*options, torch.cuda.get_device_capability())
    call = batched = Attention(query, key, value, *rest)
    if query.dim() == key.dim() == value.dim() == 3:
        batched = Attention(query[None], key[None], value[None], *rest)
    backend = choose(batched)
    if batched is call or backend == SDPBackend.MATH:
        return _PATHS[backend](call, scale)
    return _PATHS[backend](batched, scale).squeeze(0)


@hidden
def _attend(take_apart: Original, key: DispatchKey, /, *args: Any, **kwargs: Any) -> Tensor:
    with torch._C.DisableTorchFunction():
        result = _on_gpu(*args, **kwargs) if any(map(gpu_of, tensors_in(args[:3]))) else None
        return take_apart(key, *args, **kwargs) if result is None else result


def install(patches: Patches) -> None:
    # Inference mode skips autograd's key, and leaves the operator for the dispatch layer to split.
    patches.wrap(_ATTENTION, "_op_dk", _attend)
    library = torch.library.Library("aten", "IMPL")
    patches.callback(library._destroy)
    whole = partial(_ATTENTION._op_dk, DispatchKey.CompositeImplicitAutograd)
    for key in ("AutogradCPU", "FuncTorchBatched"):
        library.impl(_ATTENTION, whole, key)
