"""Gradients go back to the device their tensor is on.

Autograd does that itself on hardware. Here it sees one device, so each edge of the graph that
crosses devices gets a hook, and the nodes keep their real names.
"""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from todevice.simulator.calls.handlers import handles
from todevice.simulator.hardware.call import Call
from todevice.simulator.hardware.machine import with_raw_indices
from todevice.simulator.hardware.residence import device_type_of, gpu_of, name_of, tensors_in
from todevice.simulator.tracebacks import hidden


def _send_back(slot: int, device: str, gradients: tuple[Any, ...], _: Any) -> tuple[Any, ...]:
    moved = gradients[slot] if gradients[slot] is None else gradients[slot].to(device)
    return *gradients[:slot], moved, *gradients[slot + 1 :]


def _leads_to(edge: tuple[Any, int], source: Tensor) -> bool:
    node, output = edge
    if source.grad_fn is None:
        return getattr(node, "variable", None) is source
    return node is source.grad_fn and output == source.output_nr


def tangents_of(tensors: list[Tensor]) -> list[Tensor]:
    """What forward-mode differentiation carries beside the tensors."""
    if forward_ad._current_level < 0 or torch.is_inference_mode_enabled():
        return []
    if torch._C._are_functorch_transforms_active():
        return []
    tangents = (forward_ad.unpack_dual(t).tangent for t in tensors if not t.is_inference())
    return [tangent for tangent in tangents if tangent is not None]


def hook_crossings(call: Call, result: Any) -> None:
    written = tensors_in(call.args[:1])
    ends = tensors_in([result]) + written + [t._base for t in written if t._base is not None]
    oldest = min(sequence for _, sequence in call.crossings) - 1
    sources = [source for source, _ in call.crossings]
    sources += tangents_of(sources)
    pending, seen = [tensor.grad_fn for tensor in ends + tangents_of(ends)], set()
    while pending:
        node = pending.pop()
        if node is None or node in seen or node._sequence_nr() < oldest:
            continue
        seen.add(node)
        for slot, edge in enumerate(node.next_functions):
            pending.append(edge[0])
            for source in sources:
                if _leads_to(edge, source):
                    node.register_hook(functools.partial(_send_back, slot, name_of(gpu_of(source))))
                    break


@handles(*(getattr(torch._C.TensorBase, name).__set__ for name in ("grad", "_grad")))
def _assign_gradient(call: Call, tensor: Tensor, gradient: Any) -> None:
    if isinstance(gradient, Tensor) and gradient.dtype == tensor.dtype:
        place, given = gpu_of(tensor), gpu_of(gradient)
        advice = "Please ensure that the gradient and the tensor are on the same device"
        if (place is None) != (given is None):
            raise RuntimeError(
                f"attempting to assign a gradient with device type '{device_type_of(given)}' "
                f"to a tensor with device type '{device_type_of(place)}'. {advice}"
            )
        if place and given and place is not given:
            raise with_raw_indices(
                "attempting to assign a gradient located on device with index '{}' to a tensor "
                f"located on device with index '{{}}'. {advice}",
                given.index,
                place.index,
            )
    call.proceed()


def checked_gradient(index: int, gradient: Any, device: torch.device, node: str = "") -> Any:
    """Autograd's check on a gradient that user code supplies. Call with the function layer on."""
    if not isinstance(gradient, Tensor) or gradient.device == device or gradient.is_meta:
        return gradient
    if torch._C._functorch.is_legacy_batchedtensor(gradient):  # it hides where it is
        return gradient
    if gradient.dim() == 0:
        return gradient.to(device)
    origin = f"Function {node} returned an " if node else ""
    raise RuntimeError(
        f"{origin}invalid gradient at index {index} - expected device {device} "
        f"but got {gradient.device}"
    )


@hidden
def check_returned_gradients(
    node: str, devices: list[torch.device], gradients: tuple[Any, ...], _: Any
) -> tuple[Any, ...]:
    """A hook for the node of a custom autograd function."""
    pairs = enumerate(zip(gradients, devices, strict=True))
    return tuple(checked_gradient(at, gradient, device, node) for at, (gradient, device) in pairs)


@handles(Tensor.register_hook)
def _register_hook(call: Call, tensor: Tensor, hook: Any) -> Any:
    @hidden
    @functools.wraps(hook)
    def keeping_device(gradient: Tensor) -> Any:
        result = hook(gradient)
        if isinstance(result, Tensor) and gradient is not None and result.device != gradient.device:
            change = f"type of value (was {gradient.type()} got {result.type()})"
            if result.type() == gradient.type():
                change = "device of value"
            name = getattr(hook, "__name__", "<unknown>")
            raise RuntimeError(f"hook '{name}' has changed the {change}")
        return result

    return call.function(tensor, keeping_device)
