"""What `mps` says when an operator is given tensors from both the CPU and the GPU.

CUDA has one check in front of most operators. `mps` has none, so each kernel fails in its own
words, and most of them fail only when they reach for a tensor's memory.
"""

import torch
import torch.nn.functional as F

from todevice.simulator.hardware.call import thread
from todevice.simulator.hardware.residence import Place, gpu_of, scalar_type_name, tensors_in
from todevice.simulator.operators.mps.missing import missing_kernel, not_implemented
from todevice.simulator.operators.operator import (
    EXPLICIT_KEYS,
    Kwargs,
    Operator,
    backends_of,
    entry_of,
)
from todevice.simulator.operators.own_rules import ON_EVERY_GPU, RULES
from todevice.simulator.operators.placement import check_elementwise

NO_PLACEHOLDER = "Placeholder storage has not been allocated on MPS device!"
# Kernels written in Metal. The rest are taken to be graphs that Apple's MPSGraph compiles.
_METAL = {"index_select", "cat"}
# `linear` is one kernel on mps. C++ sees CPU tensors, and takes it apart into these.
_PARTS_OF_LINEAR = {
    "addmm": {"input": "mat1", "weight": "mat2", "bias": "self"},
    "mm": {"input": "self", "weight": "mat2"},
    "bmm": {"input": "self", "weight": "mat2"},
}
_CALLERS_OF_LINEAR = (F.linear, F.multi_head_attention_forward, torch.lstm_cell, torch.gru_cell)


def check_as_linear(operator: Operator, bound: Kwargs) -> None:
    """If this product is part of a linear layer, check it as that layer's kernel does."""
    if not (thread.call and thread.call.function in _CALLERS_OF_LINEAR):
        return
    for role, name in _PARTS_OF_LINEAR.get(operator.name, {}).items():
        tensor = bound[name]
        if tensor.dtype == torch.float64 or not (tensor.is_floating_point() or tensor.is_complex()):
            plural = role if role == "bias" else f"{role}s"
            raise RuntimeError(f"MPS device does not support linear for non-float {plural}")
        if gpu_of(tensor) is None:
            raise RuntimeError(f"Tensor for argument {role} is on cpu but expected on mps")


def _type_name(tensor: torch.Tensor) -> str:
    kind = scalar_type_name(tensor)
    return f"MPS{kind}Type" if gpu_of(tensor) else f"torch.{kind}Tensor"


def check_convolution_types(bound: Kwargs) -> None:
    images = _type_name(bound["input"])
    for name in ("weight", "bias"):
        if bound[name] is not None and _type_name(bound[name]) != images:
            raise RuntimeError(
                f"Input type ({images}) and {name} type ({_type_name(bound[name])}) should be "
                "the same"
            )


def _refuse_convolution(bound: Kwargs) -> None:
    """An input on the CPU takes one of the CPU's paths, and the error is that path's."""
    torch._C._select_conv_backend(*bound.values())  # raises for wrong shapes, which come first
    images, weight = bound["input"], bound["weight"]
    if gpu_of(images) or gpu_of(weight) is None:
        check_convolution_types(bound)
    if weight.dim() == 5 and not bound["transposed"]:
        raise not_implemented("aten::slow_conv3d_forward")
    if bound["transposed"]:
        is_3d = weight.dim() == 5
        raise not_implemented("aten::slow_conv_transpose" + ("3d" if is_3d else "2d.out"))
    if max(bound["dilation"]) > 1:
        raise not_implemented("aten::slow_conv_dilated2d")
    if images.dtype == torch.float32 and len(images) >= 16 and max(weight.shape[2:]) <= 16:
        raise RuntimeError("Mismatched Tensor types in NNPack convolutionOutput")
    raise RuntimeError(
        f"slow_conv2d_forward_mps: input(device='cpu') and weight(device={gpu_of(weight)}')  must "
        "be on the same device"
    )


def _refuse_product(bound: Kwargs) -> None:
    if gpu_of(bound["self"]):
        who, them = "Tensor for argument #2 'mat2' is on CPU", "it"
    else:  # the result is made beside the first factor
        who, them = "Tensor for 'out' is on CPU, Tensor for argument #1 'mat1' is on CPU", "them"
    raise RuntimeError(f"{who}, but expected {them} to be on GPU (while checking arguments for mm)")


def _has_kernel(operator: Operator) -> bool:
    entry = entry_of(operator.overload.name().removeprefix("aten::"))
    return "structured_delegate" in entry or "MPS" in backends_of(entry)


def place_of_mixed(operator: Operator, bound: Kwargs) -> Place:
    """Raise, or say where the operator runs. NotImplemented for one that is made of others."""
    name, tensors = operator.name, tensors_in(bound.values())
    gpu = next(filter(None, map(gpu_of, tensors)))
    check_as_linear(operator, bound)
    if name in ON_EVERY_GPU:
        return RULES[name](operator, bound)
    if missing_kernel(operator):  # it is refused, or all its operands go to the CPU
        return gpu
    if name == "convolution":
        _refuse_convolution(bound)
    if name == "mm" and not operator.outs:
        _refuse_product(bound)
    if name == "smooth_l1_loss":
        stray = "target" if gpu_of(bound["self"]) else "input"
        raise RuntimeError(f"Expected {stray}.is_mps() to be true, but got false.")
    if operator.is_pointwise or name == "mse_loss":
        return check_elementwise(operator, bound)
    if name.startswith("_fused_"):  # an optimizer's rate may be on the CPU
        tensors = tensors_in((bound | {"lr": None}).values())
    elif not _has_kernel(operator) and any(map(operator.has_kernel, EXPLICIT_KEYS)):
        return NotImplemented
    if name in _METAL:  # it takes a number by value, and never reads an empty tensor
        tensors = [tensor for tensor in tensors if tensor.dim() and tensor.numel()]
    if all(map(gpu_of, tensors)):
        return gpu
    raise RuntimeError("Passed CPU tensor to MPS op" if name in _METAL else NO_PLACEHOLDER)
