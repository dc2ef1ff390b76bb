"""The collectives of an NCCL group: what each one sends where, and NCCL's rules for its tensors.

The methods are those of torch's C++ class, which sends DDP's own collectives here too.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import ReduceOp
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from todevice.simulator.api.distributed.backend import NcclBackend
from todevice.simulator.api.distributed.communicator import (
    Collective,
    contents,
)
from todevice.simulator.api.distributed.messages import Message
from todevice.simulator.api.distributed.work import WorkNCCL, together
from todevice.simulator.hardware.call import thread
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import (
    Place,
    gpu_of,
    scalar_type_name,
    settle_result,
    tensors_in,
)
from todevice.simulator.operators.layer import DISPATCH_LAYER
from todevice.simulator.tracebacks import hidden

_NOT_IN_NCCL = (torch.int16, torch.uint16, torch.uint32, torch.uint64)
_LAYOUTS = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
_NOT_DENSE = "Tensors must be CUDA and dense"
# For a wrong dtype, and for a wrong size.
_GATHERING = (
    "output tensor must have the same type as input tensor",
    "output tensor size must be equal to world_size times input tensor size",
)
_SCATTERING = (
    "input tensor must be the same type as the output tensor.",
    "input tensor must be the same size as output size times world size",
)


def _require_dense(*tensors: Tensor) -> None:
    for tensor in filter(gpu_of, tensors):
        if tensor.layout != torch.strided:
            raise ValueError(_NOT_DENSE)
        if not any(tensor.is_contiguous(memory_format=layout) for layout in _LAYOUTS):
            raise ValueError("Tensors must be contiguous")


def _require_whole(whole: Tensor, part: Tensor, ranks: int, texts: tuple[str, str]) -> None:
    if (gpu_of(whole) is None) != (gpu_of(part) is None):
        raise ValueError(_NOT_DENSE)
    _require_dense(whole, part)
    if whole.dtype != part.dtype:
        raise TypeError(texts[0])
    if whole.numel() != ranks * part.numel():
        raise ValueError(texts[1])


def _require_list_like(
    tensor: Tensor, tensors: list[Tensor], ranks: int, name: str, side: str
) -> None:
    """The root's list in a gather or a scatter."""
    prefix = f"ProcessGroupNCCL::{name}: "
    if len(tensors) != ranks:
        raise ValueError(
            f"{prefix}Incorrect {side} list size {len(tensors)}. {side.title()} list size should "
            f"be {ranks}, same as size of the process group."
        )
    for at, each in enumerate(tensors):
        if each.shape != tensor.shape:
            expected, got = (", ".join(map(str, t.shape)) for t in (tensor, each))
            raise ValueError(
                f"{prefix}invalid tensor size at index {at} (expected ({expected}), got ({got}))"
            )


def _reduction(opts: Any, parts: list[Tensor]) -> tuple[Any, str]:
    """The operation, and the terms on which the ranks must agree."""
    op = getattr(opts, "reduceOp", opts) or ReduceOp.SUM
    name = getattr(op, "op", op).name
    if gpu_of(parts[0]) and name in ("BAND", "BOR", "BXOR"):
        raise ValueError(f"Cannot use ReduceOp.{name} with NCCL")
    if name == "AVG" and parts[0].dtype == torch.bool:
        raise TypeError("Cannot use ReduceOp.AVG with boolean inputs")
    return op, f" ({name}) of {contents(parts)}"


def _collective(describe: Callable[..., Collective]) -> Callable[..., WorkNCCL]:
    """Make a method of one that only describes its collective. The options come last."""

    @hidden
    @functools.wraps(describe)
    def run(group: "ProcessGroupNCCL", *args: Any, **kwargs: Any) -> WorkNCCL:
        is_async = getattr([None, *args, *kwargs.values()][-1], "asyncOp", True)
        with torch._C.DisableTorchFunction():
            if DISPATCH_LAYER not in _get_current_dispatch_mode_stack() and thread.call:
                # A functional collective: an operator, whose new tensors have no place yet.
                is_async, place = False, thread.call.likely_place()
                for tensor in tensors_in(args):
                    settle_result(tensor, place)
            return group.started(group.communicator.run(describe(group, *args, **kwargs), is_async))

    return run


class ProcessGroupNCCL(NcclBackend):
    def _place(self, *values: Any) -> Place:
        first, *others = tensors = tensors_in(values)
        gpu = gpu_of(first)
        if gpu is None and torch.device("cpu") not in self._device_types:
            raise RuntimeError(f"No backend type associated with device type {first.device.type}")
        if gpu and not all(map(gpu_of, others)):
            raise ValueError(_NOT_DENSE)
        if any(gpu_of(other) is not gpu for other in others):
            raise ValueError("Expecting all tensors on the same device")
        if gpu is None:
            return None
        gpu.require_health()
        if self.bound_device_id not in (None, gpu.device):
            raise dist.DistBackendError(
                f"Tensor found on device {gpu} but backend constrained to {self.bound_device_id}"
            )
        for tensor in tensors:
            if tensor.dtype in _NOT_IN_NCCL:
                text = "Input tensor data type is not supported for NCCL process group: "
                raise TypeError(text + scalar_type_name(tensor))
        self._used.add(gpu.index)
        return gpu

    def _reducing(
        self, name: str, parts: list[Tensor], target: Tensor | None, opts: Any, root: str = ""
    ) -> Collective:
        place, (op, terms) = self._place(parts, target), _reduction(opts, parts)
        part = self.rank() if len(parts) > 1 else 0
        reduce = functools.partial(self.communicator.transport.reduce, parts, op, target, part)
        return Collective(name, place, terms + root, "", parts, tensors_in([target]), reduce=reduce)

    def _moving(
        self, name: str, sends: dict[int, Tensor], receives: dict[int, Tensor], root: str = ""
    ) -> Collective:
        reads = list({id(tensor): tensor for tensor in sends.values()}.values())
        writes = list(receives.values())
        place, own = self._place(reads, writes), f" of {contents(reads or writes)}"
        return Collective(name, place, root, own, reads, writes, sends, receives)

    def _to_all(self, tensor: Tensor) -> dict[int, Tensor]:
        return dict.fromkeys(range(self.size()), tensor)

    def _by_rank(self, tensors: Any) -> dict[int, Tensor]:
        if len(tensors) != self.size():
            raise ValueError(
                f"Expected a list of {self.size()} tensors, one for each rank, not {len(tensors)}"
            )
        return dict(enumerate(tensors))

    def _pieces(self, whole: Tensor, rows: list[int] | None = None) -> list[Tensor]:
        return list(whole.data.split(rows) if rows else whole.data.view(self.size(), -1))

    def _root(self, preposition: str, opts: Any) -> str:
        return f" {preposition} rank {self.communicator.ranks[opts.rootRank]}"

    @_collective
    def allreduce(self, tensors: Any, opts: Any = None) -> Collective:
        [tensor] = tensors_in([tensors])
        if tensor.is_sparse and self._place(tensor):
            raise RuntimeError(
                "NCCL does not support all_reduce with sparse tensors. Please use dense tensors "
                "instead."
            )
        _require_dense(tensor)
        return self._reducing("all_reduce", [tensor], tensor, opts)

    @_collective
    def reduce(self, tensors: list[Tensor], opts: Any) -> Collective:
        _require_dense(*tensors)
        target = tensors[0] if opts.rootRank == self.rank() else None
        return self._reducing("reduce", tensors, target, opts, self._root("to", opts))

    @_collective
    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Collective:
        _require_dense(*outputs)
        parts = list(self._by_rank(inputs[0]).values())
        return self._reducing("reduce_scatter", parts, outputs[0], opts)

    @_collective
    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Collective:
        _require_whole(input, output, self.size(), _SCATTERING)
        return self._reducing("reduce_scatter", self._pieces(input), output, opts)

    @_collective
    def broadcast(self, tensors: list[Tensor], opts: Any) -> Collective:
        _require_dense(*tensors)
        root, [tensor] = opts.rootRank, tensors
        sends = self._to_all(tensor) if root == self.rank() else {}
        return self._moving("broadcast", sends, {root: tensor}, self._root("from", opts))

    @_collective
    def allgather(self, outputs: Any, inputs: list[Tensor], opts: Any = None) -> Collective:
        _require_dense(*inputs)
        return self._moving("all_gather", self._to_all(inputs[0]), self._by_rank(outputs[0]))

    @_collective
    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Collective:
        _require_whole(output, input, self.size(), _GATHERING)
        return self._moving("all_gather", self._to_all(input), self._by_rank(self._pieces(output)))

    @_collective
    def gather(self, outputs: Any, inputs: list[Tensor], opts: Any) -> Collective:
        _require_dense(*inputs)
        receives = {}
        if opts.rootRank == self.rank():
            _require_list_like(inputs[0], outputs[0], self.size(), "gather", "output")
            receives = dict(enumerate(outputs[0]))
        return self._moving("gather", {opts.rootRank: inputs[0]}, receives, self._root("to", opts))

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> WorkNCCL:
        opts = opts or dist.GatherOptions()
        is_root = opts.rootRank == self.rank()
        return self.gather([self._pieces(output)] if is_root else [], [input.flatten()], opts)

    @_collective
    def scatter(self, outputs: list[Tensor], inputs: Any, opts: Any) -> Collective:
        _require_dense(*outputs)
        sends = {}
        if opts.rootRank == self.rank():
            _require_list_like(outputs[0], inputs[0], self.size(), "scatter", "input")
            sends = dict(enumerate(inputs[0]))
        return self._moving("scatter", sends, {opts.rootRank: outputs[0]}, self._root("from", opts))

    @_collective
    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Collective:
        _require_dense(*outputs, *inputs)
        return self._moving("all_to_all", self._by_rank(inputs), self._by_rank(outputs))

    @_collective
    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_rows: Any, input_rows: Any, opts: Any = None
    ) -> Collective:
        _require_dense(output, input)
        for tensor, rows in ((input, input_rows), (output, output_rows)):
            if not rows and len(tensor) % self.size():
                raise RuntimeError("Tensor's dim 0 does not divide equally across group size")
            if rows and sum(rows) != len(tensor):
                raise RuntimeError("Split sizes doesn't match total dim 0 size")
        sends, receives = self._pieces(input, input_rows), self._pieces(output, output_rows)
        return self._moving("all_to_all", self._by_rank(sends), self._by_rank(receives))

    @_collective
    def _barrier(self, opts: Any) -> Collective:
        if opts.device in (None, torch.device("cpu")) and torch.device("cpu") in self._device_types:
            return Collective("barrier", None)
        bound = [self.bound_device_id.index] if self.bound_device_id else []
        guess = self.communicator.peers.rank % torch.cuda.device_count()
        gpu = running_machine().gpu([*opts.device_ids, *bound, *sorted(self._used), guess][0])
        self._used.add(gpu.index)
        return Collective("barrier", gpu)

    def barrier(self, opts: Any = None) -> WorkNCCL:
        return self._barrier(opts or dist.BarrierOptions())

    def _message(self, tensor: Tensor, peer: int, is_send: bool) -> WorkNCCL:
        with torch._C.DisableTorchFunction():
            gpu = self._place(tensor)
            if gpu and not tensor.data.permute(tensor.dim_order()).is_contiguous():
                raise ValueError("Tensors for P2P must be non-overlapping and dense")
            message = Message(self.communicator, tensor, gpu, peer, is_send)
            return self.started(WorkNCCL([tensor], message.finish))

    @hidden
    def send(self, tensors: list[Tensor], peer: int, tag: int = 0) -> WorkNCCL:
        return self._message(tensors[0], peer, is_send=True)

    @hidden
    def recv(self, tensors: list[Tensor], peer: int, tag: int = 0) -> WorkNCCL:
        return self._message(tensors[0], peer, is_send=False)

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> WorkNCCL:
        raise NotImplementedError("ProcessGroupNCCL does not support recvAnysource")

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> WorkNCCL:
        return together([self.allreduce([tensor], opts) for tensor in tensors])

    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> WorkNCCL:
        pairs = zip(outputs, inputs, strict=True)
        return together([self.all_gather_single(*pair, opts) for pair in pairs])

    def reduce_scatter_single_coalesced(
        self, outputs: Any, inputs: Any, opts: Any = None
    ) -> WorkNCCL:
        pairs = zip(outputs, inputs, strict=True)
        return together([self.reduce_scatter_single(*pair, opts) for pair in pairs])

    # The names before torch 2.13.
    _allgather_base, _reduce_scatter_base = all_gather_single, reduce_scatter_single
    allgather_into_tensor_coalesced: Any = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced: Any = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single
