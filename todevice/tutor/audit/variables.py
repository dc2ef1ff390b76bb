"""The user's variables while the program runs: their names, and whether a tensor has changed."""

import inspect
import sys
import zlib
from collections.abc import Iterator
from itertools import chain
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import nn

from todevice.simulator.hardware.order import contents_of
from todevice.tutor.audit.source import users_frames
from todevice.tutor.search import Parts, Path, Walker, contents, is_a, registered, unregistered

_CLOSED = (torch.Tensor, type, ModuleType, FunctionType, str, bytes, int, float)
_OPAQUE = (torch.optim.Optimizer, torch.utils.data.Dataset, torch.utils.data.DataLoader)


def _parts_of(value: Any) -> Parts:
    if is_a(value, nn.Module):
        return chain(registered(value), unregistered(value))
    return () if is_a(value, (*_CLOSED, *_OPAQUE)) else contents(value)


def variables() -> Iterator[tuple[Path, Any]]:
    """All that the user's running code can reach, each by its shortest path."""
    frames = list(users_frames())
    start: list[tuple[str, Any]] = []
    for frame in frames:
        names = frame.f_locals
        start += names.items()
        if sys.version_info < (3, 13) and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            names.clear()  # a copy, which would keep the tensors alive
    start += [each for frame in frames for each in frame.f_globals.items()]
    own = [(name, value) for name, value in start if not name.startswith(("_", "."))]
    return Walker(nearest_first=True).walk(own, _parts_of)


def is_plain(tensor: Any) -> bool:
    """Whether it is a tensor with memory of its own, which can be read."""
    if type(tensor) not in (torch.Tensor, nn.Parameter) or not torch._C._has_storage(tensor):
        return False
    is_dense = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_meta)
    return is_dense and not torch._is_functional_tensor(tensor) and tensor.data_ptr() != 0


def checksum(tensor: torch.Tensor) -> int:
    with (
        torch._C._DisableTorchDispatch()
    ):  # the simulator must not take this for the program's work
        return zlib.crc32(contents_of(tensor.detach().contiguous()))
