"""Functions whose C++ code looks at the device before it calls any operator.

Some compare their arguments' devices and word their own error. Others take another path on CUDA,
as batch norm does through cuDNN. C++ sees only CPU tensors here, so these handlers do both for it.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from todevice.simulator.calls.handlers import handles
from todevice.simulator.hardware.call import Call
from todevice.simulator.hardware.kinds import CUDA
from todevice.simulator.hardware.machine import running_machine, with_raw_indices
from todevice.simulator.hardware.residence import (
    Place,
    device_type_of,
    gpu_of,
    name_of,
    scalar_type_name,
)
from todevice.simulator.operators.placement import check_as_wrapper
from todevice.simulator.operators.transfers import transfer

# The first tensor is on {a}; tensor number {i} is the first that differs, and is on {b}.
_MESSAGES: dict[tuple[Callable[..., Any], ...], str] = {
    (torch.meshgrid, torch.cartesian_prod): "meshgrid expects all tensors to have the same device",
    (torch.block_diag,): "torch.block_diag: input tensors must all be on the same device. "
    "Input 0 is on device {a} and input {i} is on device {b}",
    (torch.linalg.multi_dot,): "multi_dot(): all tensors must be on the same device but tensor 0 "
    "is on {a} and tensor {i} on {b}",
    (torch.stft, Tensor.stft): "stft input and window must be on the same device but got self on "
    "{a} and window on {b}",
    (torch.istft, Tensor.istft): "istft input and window must be on the same device but got self "
    "on {a} and window on {b}",
    (torch.gradient,): "torch.gradient expected each tensor to be on the same device, but got "
    "devices {a} and {b}!",
    (torch.cholesky_solve, Tensor.cholesky_solve): "Expected b and A to be on the same device, "
    "but found b on {a} and A on {b} instead.",
    (torch.take_along_dim, Tensor.take_along_dim): "Expected tensor to have {a} Device, but got "
    "tensor with {b} Device (while checking arguments for torch.take_along_dim():)",
}
_MESSAGE_OF = {function: text for functions, text in _MESSAGES.items() for function in functions}


@handles(*_MESSAGE_OF)
def _all_on_one_device(call: Call, /, *args: Any, **kwargs: Any) -> Any:
    places = [gpu_of(tensor) for tensor in call.tensors]
    for at, place in enumerate(places):
        if place is not places[0]:
            text = _MESSAGE_OF[call.function]
            raise RuntimeError(text.format(a=name_of(places[0]), b=name_of(place), i=at))
    return call.proceed()


@handles(torch.inner, Tensor.inner)
def _inner(call: Call, input: Tensor, other: Tensor, **_: Any) -> Tensor:
    first, second = (device_type_of(gpu_of(tensor)) for tensor in (input, other))
    if first != second:
        raise RuntimeError(
            f"Expected tensor to have {first} DeviceType, but got tensor with {second} DeviceType "
            "(while checking arguments for inner())"
        )
    return call.proceed()


@handles(torch.cdist)
def _cdist(call: Call, x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "") -> Tensor:
    is_large = any(rows > 25 for rows in (*x1.shape[-2:-1], *x2.shape[-2:-1]))
    may_multiply = p == 2 and not compute_mode.startswith("donot")
    if not (may_multiply and (is_large or compute_mode == "use_mm_for_euclid_dist")):
        return call.proceed()  # one kernel does it, and its wrapper checks
    first, second = gpu_of(x1), gpu_of(x2)
    if first and second and first is not second:
        text = "device of X1 ({}) must match device of X2 ({})"
        raise with_raw_indices(text, first.index, second.index)
    if first is not second:
        kinds = f"{device_type_of(first)} X2: {device_type_of(second)}"
        raise RuntimeError(f"X1 and X2 must have the same device type. X1: {kinds}")
    return call.proceed()


@handles(F.rms_norm, torch.rms_norm)
def _rms_norm(call: Call, /, *args: Any, **kwargs: Any) -> Tensor:
    if running_machine().kind is CUDA:
        check_as_wrapper("__fused_rms_norm", zip(("input", "weight"), call.tensors, strict=False))
    return call.proceed()


@handles(F.cosine_similarity)
def _cosine_similarity(call: Call, x1: Tensor, x2: Tensor, *_: Any, **__: Any) -> Tensor:
    if running_machine().kind is CUDA:
        # Its epsilon is a tensor beside x1, with which the norm of x2 is clamped.
        check_as_wrapper("clamp_min__Tensor", [("self", x2), ("min", x1)])
    return call.proceed()


@handles(torch._pack_padded_sequence)
def _pack(call: Call, input: Tensor, lengths: Tensor, *_: Any) -> Any:
    if gpu := gpu_of(lengths):
        raise RuntimeError(
            f"'lengths' argument should be a 1D CPU int64 tensor, but got {lengths.dim()}D {gpu} "
            f"{scalar_type_name(lengths)} tensor"
        )
    return call.proceed()


@handles(F.ctc_loss, torch.ctc_loss)
def _ctc_loss(
    call: Call,
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    """C++ reads the lengths on the CPU, wherever they are. Under a mode it would leave them."""
    lengths = input_lengths, target_lengths
    are_counts = all(isinstance(each, Tensor) and not each.is_floating_point() for each in lengths)
    if not are_counts or all(gpu_of(each) is gpu_of(log_probs) for each in lengths):
        return call.proceed()
    for each in filter(gpu_of, lengths):
        transfer(each, None)
    lists = [each.flatten().tolist() for each in lengths]
    return call.function(log_probs, targets, *lists, *args, **kwargs)


@handles(torch.tensor_split, Tensor.tensor_split)
def _tensor_split(call: Call, /, *args: Any, **kwargs: Any) -> Any:
    for gpu in filter(None, map(gpu_of, call.tensors[1:])):
        raise RuntimeError(
            f"tensor_split expected tensor_indices_or_sections to be on cpu, but it's on {gpu}"
        )
    return call.proceed()


@handles(Tensor.__getitem__, Tensor.__setitem__)
def _indexing(call: Call, self: Tensor, index: Any, *value: Any) -> Any:
    call.constants_stay_on_cpu = True  # lists of indices and assigned numbers start on the CPU
    if value and isinstance(value[0], int | float | complex) and _crosses(index, gpu_of(self)):
        # Newer torch assigns a number with a fill, if it sees the index beside the tensor.
        value = (torch.scalar_tensor(value[0], dtype=self.dtype),)
    return call.function(self, index, *value)


def _crosses(index: Any, place: Place) -> bool:
    if isinstance(index, tuple):
        return any(_crosses(each, place) for each in index)
    if isinstance(index, Tensor):
        return gpu_of(index) is not place
    return place is not None and hasattr(index, "__len__")  # a list or an array


@handles(F.dropout)
def _dropout(
    call: Call, input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    if gpu_of(input) and training and not inplace and 0 < p < 1 and input.numel():
        return torch.native_dropout(input, p, True)[0]
    return call.proceed()


@handles(F.batch_norm)
def _batch_norm(
    call: Call,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    statistics = (weight, bias, running_mean, running_var)
    precision = torch.float32 if input.dtype == torch.float16 else input.dtype
    wanted = (input.shape[1:2].numel(), precision)
    suits_cudnn = (
        (gpu := gpu_of(input))
        and gpu.kind is CUDA
        and torch.backends.cudnn.enabled
        and input.dim() >= 3
        and input.numel() > input.shape[1]
        and input.dtype in (torch.float16, torch.float32, torch.float64)
        and all(t is not None and (t.numel(), t.dtype) == wanted for t in statistics)
        and eps > 0
    )
    if not suits_cudnn or weight is None:
        return call.proceed()
    return torch.cudnn_batch_norm(
        input, weight, bias, running_mean, running_var, training, momentum, eps
    )[0]


@handles(F.one_hot)
def _one_hot(call: Call, input: Tensor, num_classes: int = -1) -> Tensor:
    if gpu_of(input) is None or input.dtype != torch.int64 or not input.numel():
        return call.proceed()
    if num_classes == -1:
        num_classes = int(input.max()) + 1
    # The CPU path would read the values to check them; on CUDA that is left to the kernel.
    return input.new_zeros(*input.shape, num_classes).scatter_(-1, input.unsqueeze(-1), 1)


@handles(torch._pad_packed_sequence)
def _pad(call: Call, *args: Any) -> Any:
    padded, lengths = call.function(*args)
    call.send_to(None)
    return padded, lengths.to("cpu", copy=True) if gpu_of(lengths) else lengths
