"""Moves the values of collectives between processes, with gloo, out of the simulator's sight.

Gloo is given only what it does reliably: contiguous bytes to deliver, and common dtypes to reduce.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import ReduceOp
from torch.utils._python_dispatch import _disable_current_modes

from todevice.simulator.api.distributed.peers import LOOPBACK
from todevice.simulator.hardware.residence import gpu_of
from todevice.simulator.operators.placeholders import is_computed

_PATIENCE = timedelta(days=1)  # `Peers` decides when a wait is hopeless
COLLECTIVE_TAG = 0  # the messages from one rank to another count from 1


@contextmanager
def _unobserved() -> Iterator[None]:
    """Gloo's threads inherit the modes, and NCCL writes to tensors behind autograd's back."""
    with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.inference_mode():
        yield


def _skips_values(tensor: Tensor) -> bool:
    gpu = gpu_of(tensor)
    return gpu is not None and not gpu.machine.computes


def _is_worth_moving(tensor: Tensor) -> bool:
    """With `compute=False` only whole numbers can be real. Both ends must answer alike."""
    is_placeholder = _skips_values(tensor) and (tensor.is_floating_point() or tensor.is_complex())
    return tensor.numel() > 0 and not is_placeholder


def _packed(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format).view(-1)


def _fill(target: Tensor, flat: Tensor) -> None:
    if is_computed(target) or not _skips_values(target):
        target.data.copy_(flat.view(target.shape))


class Parcel:
    """A tensor on its way to or from one rank."""

    def __init__(self, work: Any, buffer: Tensor, target: Tensor | None = None) -> None:
        self._work, self._buffer, self._target = work, buffer, target

    def wait(self) -> None:
        self._work.wait()
        if self._target is not None:
            with _unobserved():
                _fill(self._target, self._buffer.view(self._target.dtype))


class Transport:
    def __init__(self, store: dist.Store, rank: int, size: int) -> None:
        self._rank, self._size = rank, size
        options: Any = dist.ProcessGroupGloo._Options()  # type: ignore[attr-defined]
        options._devices = [dist.ProcessGroupGloo.create_device(hostname=LOOPBACK)]
        options._timeout, options._threads = _PATIENCE, 1
        self._gloo: Any = dist.ProcessGroupGloo(store, rank, size, options)

    def send(self, tensor: Tensor, rank: int, tag: int) -> list[Parcel]:
        with _unobserved():
            if not _is_worth_moving(tensor):
                return []
            buffer = _packed(tensor).view(torch.uint8)
            return [Parcel(self._gloo.send([buffer], rank, tag), buffer)]

    def receive(self, tensor: Tensor, rank: int, tag: int) -> list[Parcel]:
        with _unobserved():
            if not _is_worth_moving(tensor):
                return []
            buffer = torch.empty(tensor.nbytes, dtype=torch.uint8)
            return [Parcel(self._gloo.recv([buffer], rank, tag), buffer, tensor)]

    def exchange(self, sends: dict[int, Tensor], receives: dict[int, Tensor]) -> None:
        parcels = []
        for start, tensors in ((self.send, sends), (self.receive, receives)):
            for rank in tensors.keys() - {self._rank}:
                parcels += start(tensors[rank], rank, COLLECTIVE_TAG)
        with _unobserved():
            if self._rank in receives and _is_worth_moving(receives[self._rank]):
                _fill(receives[self._rank], _packed(sends[self._rank]))
        for parcel in parcels:
            parcel.wait()

    def reduce(self, parts: list[Tensor], op: Any, target: Tensor | None, part: int = 0) -> None:
        """Reduce the ranks' `parts`, and keep one of the results in `target`."""
        with _unobserved():
            if not any(map(_is_worth_moving, parts)):
                return
            dtype = parts[0].dtype
            flat = torch.cat([each.reshape(-1) for each in parts])
            if dtype.itemsize == 1:  # so a sum of booleans is their "or", as in NCCL
                flat = flat.to(torch.float32 if dtype.is_floating_point else torch.int32)
            if op == ReduceOp.PREMUL_SUM:
                flat *= op.__getstate__()[1]
            is_sum = op == ReduceOp.AVG or op == ReduceOp.PREMUL_SUM
            options: Any = dist.AllreduceOptions()
            options.reduceOp = ReduceOp.SUM if is_sum else op
            self._gloo.allreduce([flat], options).wait()
            if op == ReduceOp.AVG:
                flat.div_(self._size, rounding_mode=None if dtype.is_floating_point else "trunc")
            if target is not None:
                _fill(target, flat.split([each.numel() for each in parts])[part].to(dtype))
