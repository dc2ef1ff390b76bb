"""A GPU's autocast, which C++ would apply only to tensors that it knows to be on a GPU.

The casts are registered under a spare dispatch key that is switched on and off with autocast.
So they reach operators inside composite ones, and cost nothing while autocast is off.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._pytree import tree_map_only

from todevice.simulator.calls.layer import calling_user_code
from todevice.simulator.hardware.call import thread
from todevice.simulator.hardware.kinds import CUDA, KINDS, MPS, Kind
from todevice.simulator.hardware.machine import Machine, running_machine
from todevice.simulator.hardware.residence import gpu_of, tensors_in
from todevice.simulator.patches import Original, Patches
from todevice.simulator.tracebacks import hidden

_KEYS = {CUDA: DispatchKey.AutocastPrivateUse1, MPS: DispatchKey.AutocastIPU}  # type: ignore[attr-defined]
_ALL_KEYS = DispatchKeySet(_KEYS[CUDA]).add(_KEYS[MPS])
_LOW_PRECISION = """conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d
    convolution prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm
    chain_matmul linalg_multi_dot lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell
    scaled_dot_product_attention"""
_FLOAT32 = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow
    softplus layer_norm native_layer_norm rms_norm group_norm frobenius_norm nuclear_norm
    cosine_similarity poisson_nll_loss cosine_embedding_loss nll_loss nll_loss2d
    hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss margin_ranking_loss
    multilabel_margin_loss soft_margin_loss triplet_margin_loss multi_margin_loss
    binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp upsample_nearest1d
    upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d _upsample_bilinear2d_aa
    upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa"""
_FLOAT32_UNLESS_TOLD = """prod softmax log_softmax cumprod cumsum linalg_vector_norm
    linalg_matrix_norm sum norm"""
_WIDEST = """addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot
    scatter_add"""
_TORCHVISION = "nms roi_align roi_pool ps_roi_align ps_roi_pool deform_conv2d"
_UNSAFE_LOSS = (
    "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast.\n"
    "Many models use a sigmoid layer right before the binary cross entropy layer.\n"
    "In this case, combine the two layers using "
    "torch.nn.functional.binary_cross_entropy_with_logits\n"
    "or torch.nn.BCEWithLogitsLoss.  binary_cross_entropy_with_logits and BCEWithLogits are\n"
    "safe to autocast."
)

_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
Policy = Callable[[list[torch.Tensor], tuple[Any, ...]], torch.dtype | None]
# Weights are cast once for each autocast block. The original is kept so that its id stays its own.
_cast_weights: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}


def _refuse(tensors: list[torch.Tensor], arguments: tuple[Any, ...]) -> None:
    raise RuntimeError(_UNSAFE_LOSS)


def _low_precision() -> torch.dtype:
    return torch.get_autocast_dtype(running_machine().kind.name)


_POLICIES: dict[str, Policy] = {
    _LOW_PRECISION: lambda tensors, arguments: _low_precision(),
    _FLOAT32: lambda tensors, arguments: torch.float32,
    _FLOAT32_UNLESS_TOLD: lambda tensors, arguments: (
        None if any(isinstance(value, torch.dtype) for value in arguments) else torch.float32
    ),
    _WIDEST: lambda tensors, arguments: (
        torch.float32
        if any(tensor.dtype == torch.float32 for tensor in tensors)
        else _low_precision()
    ),
    "binary_cross_entropy": _refuse,
}


def _is_eligible(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype != torch.float64 and bool(gpu_of(tensor))


def _cast(dtype: torch.dtype, tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype == dtype or not _is_eligible(tensor):
        return tensor
    is_weight = tensor.requires_grad and tensor.is_leaf and not tensor._is_view()
    if not (is_weight and tensor.dtype == torch.float32 and torch.is_autocast_cache_enabled()):
        return tensor.to(dtype)
    if id(tensor) not in _cast_weights or _cast_weights[id(tensor)][1].dtype != dtype:
        with torch.enable_grad():
            _cast_weights[id(tensor)] = (tensor, tensor.to(dtype))
    return _cast_weights[id(tensor)][1]


@hidden
def _run_cast(overload: Any, policy: Policy, /, *args: Any, **kwargs: Any) -> Any:
    with torch._C._ExcludeDispatchKeyGuard(_ALL_KEYS), torch._C.DisableTorchFunction():
        arguments = (*args, *kwargs.values())
        eligible = list(filter(_is_eligible, tensors_in(arguments)))
        if eligible and (dtype := policy(eligible, arguments)):
            cast = functools.partial(_cast, dtype)
            args, kwargs = tree_map_only(torch.Tensor, cast, (args, kwargs))
        return overload(*args, **kwargs)


@hidden
def _run_in_float32(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Torchvision's operators give their result the dtype of their first operand again."""
    overload = getattr(torch.ops.torchvision, name).default
    result = _run_cast(overload, _POLICIES[_FLOAT32], *args, **kwargs)
    with torch._C.DisableTorchFunction():
        return tree_map_only(
            torch.Tensor, lambda t: t.to(args[0].dtype) if _is_eligible(t) else t, result
        )


@hidden
def _run_own_rule(name: str, /, *args: Any, **kwargs: Any) -> Any:
    overload = torch._library.utils.lookup_op(name)
    has_rule = _has_kernel(name, DispatchKey.AutocastCUDA)
    with torch._C._ExcludeDispatchKeyGuard(_ALL_KEYS), calling_user_code():
        if has_rule:  # an operator can be defined again without one
            rule = torch.library.get_kernel(overload, DispatchKey.AutocastCUDA)
            return rule.call_boxed(DispatchKeySet(DispatchKey.AutocastCUDA), *args, **kwargs)
        return overload(*args, **kwargs)


@functools.cache
def _follow_rule(namespace: str, name: str) -> torch.library.Library:
    library = torch.library.Library(namespace, "IMPL")
    library.impl(name, functools.partial(_run_own_rule, f"{namespace}::{name}"), _KEYS[CUDA].name)
    return library


@functools.lru_cache(maxsize=1)
def _follow_rules(registrations: int) -> None:
    """Those given with `torch.library.register_autocast`. Looks again when the count changes."""
    for entry in [entry for entry in torch.library._impls if entry.endswith("/AutocastCUDA")]:
        namespace, name, _ = entry.split("/")
        if namespace not in ("aten", "torchvision"):
            _follow_rule(namespace, name)


def _overloads(kind: Kind) -> Iterator[tuple[Any, Policy]]:
    """For mps, torch's own table says which of CUDA's rules hold."""
    extra = {"batch_norm": _POLICIES[_FLOAT32]} if kind is MPS else {}
    for names, policy in (_POLICIES | extra).items():
        for name in names.split():
            packet = getattr(torch.ops.aten, name)
            for overload in (getattr(packet, each) for each in packet.overloads()):
                if (
                    torch._C._dispatch_has_kernel(overload.name())
                    and not overload._schema.is_mutable
                    and overload._overloadname != "dtype"  # a product with `out_dtype`
                    and (kind is CUDA or _has_kernel(overload.name(), f"Autocast{kind.backend}"))
                ):
                    yield overload, policy


@functools.cache
def _register(kind: Kind) -> tuple[torch.library.Library, ...]:
    key = _KEYS[kind]
    everything, aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    if not torch._C._dispatch_has_backend_fallback(key):
        everything.fallback(torch.library.fallthrough_kernel, key.name)
    for overload, policy in _overloads(kind):
        aten.impl(overload, functools.partial(_run_cast, overload, policy), key.name)
    vision = torch.library.Library("torchvision", "IMPL")  # it need not have been imported yet
    for name in _TORCHVISION.split() if kind is CUDA else ():
        vision.impl(name, functools.partial(_run_in_float32, name), key.name)
    return everything, aten, vision  # the registrations last as long as these do


def _switch(set_enabled: Original, *args: Any) -> None:
    set_enabled(*args)
    for kind, key in _KEYS.items():
        is_running = Machine.running is not None and Machine.running.kind is kind
        is_on = is_running and torch.is_autocast_enabled(kind.name)
        if is_on:
            _register(kind)
            _follow_rules(len(torch.library._impls))
        torch._C._dispatch_tls_set_dispatch_key_included(key, is_on)
        torch._C._dispatch_tls_set_dispatch_key_excluded(key, not is_on)
    thread.cpu_autocast = torch.is_autocast_enabled("cpu")


def _clear_casts(clear_cache: Original) -> None:
    clear_cache()
    _cast_weights.clear()


@contextmanager
def autocast_set_aside() -> Iterator[None]:
    """Torch's switches are shared by the real machine and all simulated ones."""
    were_on = {name: torch.is_autocast_enabled(name) for name in KINDS}
    for name in KINDS:
        torch.set_autocast_enabled(name, False)
    try:
        yield
    finally:
        for name, was_on in were_on.items():
            torch.set_autocast_enabled(name, was_on)


def install(patches: Patches) -> None:
    patches.wrap(torch, "set_autocast_enabled", _switch)
    patches.wrap(torch, "clear_autocast_cache", _clear_casts)
