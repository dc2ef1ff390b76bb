"""Storages on a GPU, and tensors that share one: between processes, by DLPack, and in an RNN.

A storage reports its GPU and can be made on one, which is all that `torch.save` and `torch.load`
need to write and read real location tags.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any
from weakref import WeakValueDictionary

import torch
import torch.multiprocessing
from torch import Tensor, UntypedStorage, nn

from todevice.simulator.calls.handlers import as_device, place_of
from todevice.simulator.hardware.call import Call, inside_torch, thread
from todevice.simulator.hardware.kinds import MPS, is_gpu
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import gpu_of, gpu_of_storage, settle, settle_storage
from todevice.simulator.patches import Original, Patches
from todevice.simulator.tracebacks import hidden

_Base: Any = torch._C.StorageBase
# GPU memory that went into a DLPack capsule, which calls it the CPU's, by the tensor's address.
_in_capsules: WeakValueDictionary[int, UntypedStorage] = WeakValueDictionary()


def _device(storage: UntypedStorage) -> torch.device:
    gpu = None if inside_torch() else gpu_of_storage(storage)
    return gpu.device if gpu else _Base.device.__get__(storage)


@hidden
def _new(cls: type, *args: Any, **kwargs: Any) -> UntypedStorage:
    device = None if kwargs.get("device") is None else as_device(kwargs["device"])
    if device and device.type == MPS.name and running_machine().kind is not MPS:
        raise RuntimeError(f"torch.UntypedStorage(): Storage device not recognized: {MPS}")
    gpu = place_of(device) if device else None
    if gpu is None:
        return _Base.__new__(cls, *args, **kwargs)
    if args and isinstance(args[0], int):
        gpu.allocator.require_room(args[0], gpu.stream[1])
    storage = _Base.__new__(cls, *args)
    settle_storage(storage, gpu)
    return storage


def _clone(storage: UntypedStorage) -> UntypedStorage:
    gpu = gpu_of_storage(storage)
    device = gpu.device if gpu else storage.device
    return type(storage)(storage.nbytes(), device=device).copy_(storage)


def _resize(storage: UntypedStorage, nbytes: int) -> UntypedStorage:
    _Base.resize_(storage, nbytes)
    if gpu := gpu_of_storage(storage):
        settle_storage(storage, gpu)
    return storage


@contextmanager
def _as_cpu_tensors() -> Iterator[None]:
    """Both layers off, so that tensors and storages are the CPU ones that they really are."""
    outer, thread.call = thread.call, Call(None, (), {})
    try:
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            yield
    finally:
        thread.call = outer


def _arrive(shared: bytes, device: torch.device) -> Tensor:
    gpu = running_machine().gpu(device.index)
    with _as_cpu_tensors():
        tensor: Tensor = ForkingPickler.loads(shared)
        if gpu_of(tensor) is None:  # another view of its storage may have arrived first
            settle(tensor, gpu)
    return tensor


def _share(reduce: Original, tensor: Tensor) -> Any:
    """Both processes see the same GPU memory, as on hardware. Here it is shared CPU memory."""
    device = tensor.device
    if not is_gpu(device):
        return reduce(tensor)
    tensor.share_memory_()  # which a Mac refuses
    with _as_cpu_tensors():
        return _arrive, (bytes(ForkingPickler.dumps(tensor)), device)


def _to_capsule(to_dlpack: Original, /, data: Tensor, **options: Any) -> Any:
    capsule = to_dlpack(data, **options)
    if gpu_of(data) and data.numel():
        _in_capsules[data.data_ptr()] = data.untyped_storage()
    return capsule


def _from_dlpack(from_dlpack: Original, /, source: Any, **options: Any) -> Tensor:
    if isinstance(source, Tensor) and is_gpu(source.device):
        return source.detach().to(options.get("device"), copy=bool(options.get("copy")))
    tensor = from_dlpack(source, **options)
    storage = _in_capsules.get(tensor.data_ptr())
    if storage is None:
        return tensor
    offset = (tensor.data_ptr() - storage.data_ptr()) // tensor.element_size()
    view = torch.empty(0, dtype=tensor.dtype, device=storage.device)
    return view.set_(storage, offset, tensor.shape, tensor.stride())


def _flatten_parameters(module: nn.RNNBase) -> None:
    """cuDNN wants all the weights in one block, and they become views of it."""
    weights: list[Any] = module._flat_weights
    if not torch.backends.cudnn.enabled or not all(isinstance(w, Tensor) for w in weights):
        return
    if len({(w.device, w.dtype) for w in weights}) > 1 or not weights[0].is_cuda:
        return
    if weights[0].dtype not in torch.backends.cudnn.CUDNN_TENSOR_DTYPES:
        return
    if len({weight.untyped_storage().data_ptr() for weight in weights}) == 1:
        return
    with torch.no_grad():
        block = torch.cat([weight.reshape(-1) for weight in weights])
        for weight, part in zip(weights, block.split([w.numel() for w in weights]), strict=True):
            weight.data = part.view_as(weight)


def install(patches: Patches) -> None:
    patches.set(
        UntypedStorage,
        __new__=staticmethod(_new),
        device=property(_device),
        clone=_clone,
        resize_=_resize,
    )
    reducers = ForkingPickler._extra_reducers  # type: ignore[attr-defined]
    for kind in (Tensor, nn.Parameter):
        patches.replace_item(reducers, kind, partial(_share, reducers[kind]))
    for owner in (torch, torch.utils.dlpack):
        patches.wrap(owner, "to_dlpack", _to_capsule)
        patches.wrap(owner, "from_dlpack", _from_dlpack)
    patches.set(nn.RNNBase, flatten_parameters=_flatten_parameters)
