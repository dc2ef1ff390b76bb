"""Questions about where a tensor is, and ways of reading its values from Python."""

from typing import Any

import torch
from torch import Tensor

from todevice.simulator.calls.handlers import as_device, getter, handles, is_index
from todevice.simulator.hardware.call import Call, thread
from todevice.simulator.hardware.kinds import KINDS
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import gpu_of, is_pinned, name_of, pin, type_name
from todevice.simulator.operators.races import lend_to_numpy, note_read
from todevice.simulator.operators.transfers import read_scalar, transfer
from todevice.simulator.patches import Original


@handles(getter("device"))
def _device(call: Call, tensor: Tensor, *_: Any) -> torch.device:
    gpu = gpu_of(tensor)
    return gpu.device if gpu else call.function(tensor)


_KIND_ASKED = {getter(f"is_{kind}"): kind for kind in KINDS.values()}


@handles(*_KIND_ASKED)
def _is_of_kind(call: Call, tensor: Tensor, *_: Any) -> bool:
    gpu = gpu_of(tensor)
    return gpu.kind is _KIND_ASKED[call.function] if gpu else call.function(tensor)


@handles(Tensor.is_shared)
def _is_shared(call: Call, tensor: Tensor) -> bool:
    gpu = gpu_of(tensor)
    return gpu.kind.shares_with_processes if gpu else call.function(tensor)


@handles(getter("is_cpu"))
def _is_cpu(call: Call, tensor: Tensor, *_: Any) -> bool:
    return gpu_of(tensor) is None and call.function(tensor)


@handles(Tensor.get_device, torch.get_device)
def _get_device(call: Call, input: Tensor) -> int:
    gpu = gpu_of(input)
    return gpu.index if gpu else call.function(input)


@handles(torch.device)
def _make_device(call: Call, *args: Any, **kwargs: Any) -> torch.device:
    given = (*args, *kwargs.values())
    return as_device(*given) if len(given) == 1 and is_index(*given) else call.proceed()


@handles(Tensor.share_memory_)
def _share_memory(call: Call, tensor: Tensor) -> Tensor:
    gpu = gpu_of(tensor)
    if gpu and not gpu.kind.shares_with_processes:
        raise RuntimeError("_share_filename_: only available on CPU")
    return tensor if gpu else call.function(tensor)


@handles(Tensor.is_pinned)
def _is_pinned(call: Call, tensor: Tensor, device: Any = None) -> bool:
    return is_pinned(tensor)


@handles(Tensor.pin_memory)
def _pin_memory(call: Call, tensor: Tensor, device: Any = None) -> Tensor:
    if gpu_of(tensor):
        raise RuntimeError(f"cannot pin '{type_name(tensor)}' only dense CPU tensors can be pinned")
    running_machine().gpu()
    return tensor if is_pinned(tensor) else pin(tensor.clone())


@handles(Tensor.numpy, Tensor.__array__)
def _numpy(call: Call, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    gpu = gpu_of(tensor)
    if gpu is None:
        lend_to_numpy(tensor)
        return call.proceed()
    if not kwargs.get("force"):
        raise TypeError(
            f"can't convert {gpu} device type tensor to numpy. Use Tensor.cpu() to copy the "
            "tensor to host memory first."
        )
    call.send_to(None)
    return call.function(tensor.detach().to("cpu", copy=True), force=True)


@handles(Tensor.__dlpack__)
def _dlpack(call: Call, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    if gpu_of(tensor):
        raise BufferError("A simulated GPU tensor cannot be handed to another library by DLPack.")
    note_read(tensor)
    return call.proceed()


@handles(Tensor.tolist)
def _tolist(call: Call, tensor: Tensor) -> Any:
    note_read(tensor)
    transfer(tensor, None)
    return call.function(tensor)


@handles(Tensor.apply_, Tensor.map_, Tensor.map2_)
def _cpu_only(call: Call, tensor: Tensor, *args: Any) -> Any:
    if gpu_of(tensor):
        raise TypeError(f"{call.function.__name__} is only implemented on CPU tensors")
    return call.proceed()


@handles(Tensor.__repr__, Tensor.__format__)
def _print(call: Call, tensor: Tensor, *args: Any, **kwargs: Any) -> str:
    gpu, machine = gpu_of(tensor), running_machine()
    if call.function is Tensor.__format__ and tensor.dim() == 0:
        return call.proceed()
    note_read(tensor)
    if gpu and tensor.numel():
        read_scalar(tensor, "print")
    default = machine.gpu() if machine.default_type_is_cuda else None
    call.printed_device = None if gpu is default or not tensor.is_cpu else name_of(gpu)
    return call.proceed()


def add_device_suffix(
    add_suffixes: Original, /, text: str, suffixes: list[str], *args: Any, **kwargs: Any
) -> str:
    """Wrap the step of torch's printing that lays out `dtype=`, `grad_fn=` and the like."""
    if thread.call and thread.call.printed_device:
        suffixes = [f"device='{thread.call.printed_device}'", *suffixes]
    return add_suffixes(text, suffixes, *args, **kwargs)
