"""Where a tensor lives. The tag is on the storage, so views follow their base.

A storage's Python object lives as long as the storage, so the tag's death is the moment the
memory is freed. Call these functions with the function layer off.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch

from todevice.simulator.hardware.allocator import Block
from todevice.simulator.hardware.machine import Gpu
from todevice.simulator.hardware.order import Access

Place = Gpu | None  # None is the CPU
_NEVER_TENSORS = {int, float, bool, type(None)}


class Residence:
    """`guessed_in` is the serial of the call that made the storage without naming a device.

    `read` and `written` are its last uses as a whole, from before a second stream existed.
    """

    __slots__ = ("__weakref__", "block", "gpu", "guessed_in", "read", "written")

    def __init__(self, gpu: Place, nbytes: int, guessed_in: int = 0) -> None:
        self.gpu = gpu
        self.guessed_in = guessed_in
        self.read: Access | None = None
        self.written: Access | None = None
        self.block: Block | None = None
        if gpu is not None and nbytes:
            stream = gpu.machine.selection.streams.get(gpu.index, 0)
            self.block = gpu.allocator.allocate(nbytes, stream, self)


def storages_of(tensor: torch.Tensor) -> list[torch.UntypedStorage]:
    """The storage that says where the tensor lives, then any others that it owns."""
    with torch._C.DisableTorchFunction():  # a lazy module's parameters refuse most calls
        while _functorch.is_functorch_wrapped_tensor(tensor):
            tensor = _functorch.get_unwrapped(tensor)
        if tensor.is_nested and tensor.layout == torch.jagged:
            tensor = tensor._values  # type: ignore[assignment]
        if torch._C._has_storage(tensor):
            return [tensor.untyped_storage()]
        with torch._C._DisableTorchDispatch(), torch.no_grad():
            if tensor.layout == torch.sparse_coo:
                parts = [tensor._values(), tensor._indices()]
            elif tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
                parts = [tensor.values(), tensor.crow_indices(), tensor.col_indices()]
            elif tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
                parts = [tensor.values(), tensor.ccol_indices(), tensor.row_indices()]
            else:
                parts = []
        return [part.untyped_storage() for part in parts]


def residence_of(tensor: torch.Tensor) -> Residence | None:
    try:
        return tensor.untyped_storage().__dict__.get("_residence")
    except (RuntimeError, ValueError):  # sparse, wrapped or not yet initialized
        storages = storages_of(tensor)
        return storages[0].__dict__.get("_residence") if storages else None


def gpu_of(tensor: torch.Tensor) -> Place:
    residence = residence_of(tensor)
    return residence.gpu if residence else None


def gpu_of_storage(storage: torch.UntypedStorage) -> Place:
    residence = storage.__dict__.get("_residence")
    return residence.gpu if residence else None


def name_of(place: Place) -> str:
    return "cpu" if place is None else str(place)


def device_type_of(place: Place) -> str:
    return "cpu" if place is None else place.kind.name


def settle_storage(storage: torch.UntypedStorage, place: Place, guessed_in: int = 0) -> None:
    storage.__dict__["_residence"] = Residence(place, storage.nbytes(), guessed_in)


def settle(tensor: torch.Tensor, place: Place, guessed_in: int = 0) -> None:
    """Put a tensor's memory on `place`, wherever it was."""
    for storage in storages_of(tensor):
        settle_storage(storage, place, guessed_in)


def settle_result(tensor: torch.Tensor, place: Place, guessed_in: int = 0) -> None:
    """Charge the memory that an operator made or grew."""
    try:
        storages = [tensor.untyped_storage()]
    except RuntimeError:
        storages = storages_of(tensor)
    for storage in storages:
        residence = storage.__dict__.get("_residence")
        if residence is None:
            if not tensor.is_meta:
                settle_storage(storage, place, guessed_in)
        elif storage.nbytes() != (residence.block.requested if residence.block else 0):
            settle_storage(storage, residence.gpu, residence.guessed_in)


def pin(tensor: torch.Tensor) -> torch.Tensor:
    for storage in storages_of(tensor):
        storage.__dict__["_pinned"] = storage.nbytes() > 0
    return tensor


def is_pinned(tensor: torch.Tensor) -> bool:
    return any(storage.__dict__.get("_pinned") for storage in storages_of(tensor))


def tensors_in(values: Any) -> list[torch.Tensor]:
    """The tensors among some arguments or results, in order, looking into lists."""
    found = []
    for value in values:
        if type(value) is Tensor:
            found.append(value)
        elif type(value) in _NEVER_TENSORS:  # most arguments, and isinstance is slow to say no
            continue
        elif isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found


def type_name(tensor: torch.Tensor) -> str:
    """The legacy name, such as `torch.cuda.FloatTensor`."""
    name, gpu = torch._C.TensorBase.type(tensor), gpu_of(tensor)
    return name.replace("torch.", f"torch.{gpu.kind}.", 1) if gpu else name


def scalar_type_name(tensor: torch.Tensor) -> str:
    """As C++ errors spell the dtype, such as `Float`."""
    return torch._C.TensorBase.type(tensor).rpartition(".")[2].removesuffix("Tensor")
