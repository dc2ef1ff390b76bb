"""Recurrent layers, which CUDA hands to cuDNN. The CPU computes them, under cuDNN's limits."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from todevice.simulator.calls.handlers import handles
from todevice.simulator.hardware.call import Call
from todevice.simulator.hardware.kinds import CUDA, MPS
from todevice.simulator.hardware.residence import gpu_of, name_of, tensors_in
from todevice.simulator.operators.cudnn_rnn import MODES
from todevice.simulator.operators.mps.mismatch import NO_PLACEHOLDER
from todevice.simulator.operators.placement import check_as_wrapper

_SCATTERED = (
    "RNN module weights are not part of single contiguous chunk of memory. This means they need to "
    "be compacted at every call, possibly greatly increasing memory usage. To compact weights "
    "again call flatten_parameters()."
)


@handles(torch.lstm_cell, torch.gru_cell)
def _recurrent_cell(call: Call, input: Tensor, state: Any, weight: Tensor, *_: Any) -> Any:
    gpu = gpu_of(input)
    if gpu and gpu.kind is CUDA:  # the fused kernel multiplies first and adds the bias later
        check_as_wrapper("mm", [("self", input), ("mat2", weight)])
    return call.proceed()


def _check_beside_input(input: Tensor, tensors: Any, kind: str) -> None:
    for tensor in tensors_in([tensors]):
        if gpu_of(tensor) is not gpu_of(input):
            raise RuntimeError(
                f"Input and {kind} tensors are not at the same device, found input tensor at "
                f"{name_of(gpu_of(input))} and {kind} tensor at {name_of(gpu_of(tensor))}"
            )


def _check_as_cudnn(weights: list[Tensor]) -> None:
    if torch._C._are_functorch_transforms_active():
        raise NotImplementedError("Cannot access storage of TensorWrapper")
    is_scattered = len({id(weight.untyped_storage()) for weight in weights}) > 1
    if is_scattered and not torch.is_autocast_enabled("cuda"):  # which casts into a new block
        warnings.warn(_SCATTERED, stacklevel=1)


def _check_as_mps_lstm(state: Any, weights: list[Tensor]) -> None:
    if state[0].size(-1) != state[1].size(-1):
        raise RuntimeError("LSTM with projections is not currently supported with MPS.")
    if not all(map(gpu_of, tensors_in([state, weights]))):
        raise RuntimeError(NO_PLACEHOLDER)


def _step_by_step(call: Call) -> Any:
    """In ordinary operators, and not in the fused one that the CPU's library has."""
    was_enabled = torch._C._get_mkldnn_enabled()
    try:
        torch._C._set_mkldnn_enabled(False)
        return call.proceed()
    finally:
        torch._C._set_mkldnn_enabled(was_enabled)


@handles(*MODES)
def _recurrent(call: Call, input: Tensor, *args: Any) -> Any:
    # A packed sequence puts its batch sizes before the rest.
    is_packed = isinstance(args[2], (list, tuple))
    state, weights, _, layers, dropout, trains, both_ways, *layout = args[is_packed:]
    is_mps = (gpu := gpu_of(input)) and gpu.kind is MPS
    if is_mps and call.function is torch.lstm and not is_packed:
        _check_as_mps_lstm(state, weights)
    _check_beside_input(input, state, "hidden")
    _check_beside_input(input, weights, "parameter")
    if is_mps:
        return _step_by_step(call)
    is_batched = any(map(torch._C._functorch.is_batchedtensor, call.tensors))
    if is_batched or not (gpu_of(input) and torch.backends.cudnn.enabled and input.numel()):
        return call.function(input, *args)
    _check_as_cudnn(weights)
    if torch.is_autocast_enabled("cuda") and input.dtype != torch.float64:
        input, state, weights = tree_map_only(Tensor, Tensor.half, (input, state, weights))
    elif len({tensor.dtype for tensor in tensors_in([input, state, weights])}) > 1:
        return call.function(input, *args)  # which words the error
    hidden, cell = state if call.function is torch.lstm else (state, None)
    units = (hidden if cell is None else cell).size(-1)
    operands: Any = input, weights, len(weights) // len(hidden), None, hidden, cell
    kind: Any = MODES.index(call.function), units, hidden.size(-1) % units, layers
    sizes = args[0].tolist() if is_packed else []
    options: Any = any(layout), dropout, trains, both_ways, sizes, None
    results = torch._cudnn_rnn(*operands, *kind, *options)
    return results[: 2 if cell is None else 3]
