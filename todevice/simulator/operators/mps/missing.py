"""Operators that have no kernel for `mps`, and the fallback that runs them on the CPU.

The list is read from torch's own table, so it shrinks with each release as the real one does.
"""

import functools
from typing import Any

import torch

from todevice.simulator.hardware.call import thread
from todevice.simulator.hardware.machine import Gpu
from todevice.simulator.hardware.residence import gpu_of, settle_result, tensors_in
from todevice.simulator.operators import cost, transfers
from todevice.simulator.operators.kernels import CPU_ONLY
from todevice.simulator.operators.operator import Args, Kwargs, Operator, backends_of, entry_of

_WHOLE_SVD = (torch.linalg.svd, torch.svd, torch.Tensor.svd, torch.pca_lowrank)


def _lacks_kernel(name: str) -> bool:
    """One that CUDA lacks too is a path of the CPU's own, which no Mac would have taken."""
    backends = backends_of(entry_of(name))
    return "CUDA" in backends and not any(key.startswith(("MPS", "Composite")) for key in backends)


@functools.cache
def missing_kernel(operator: Operator) -> str | None:
    """The name that PyTorch reports, which for many operators is that of their `out=` form."""
    name = operator.overload.name().removeprefix("aten::")
    entry = entry_of(name)
    name = entry.get("structured_delegate", name)
    backends = backends_of(entry) | backends_of(entry_of(name))
    if "MPS" in backends:
        return None
    if operator.name in CPU_ONLY:
        return operator.overload.name()
    forms = [name]
    if "CompositeExplicitAutograd" in backends:  # it makes a result and has another form fill it
        forms = [f"{operator.name}{suffix}" for suffix in (".out", ".Tensor_out", "_")]
    return next((f"aten::{form}" for form in forms if _lacks_kernel(form)), None)


def not_implemented(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"The operator '{name}' is not currently implemented for the MPS device. If you want this "
        "op to be considered for addition please comment on "
        "https://github.com/pytorch/pytorch/issues/141287 and mention use-case, that resulted in "
        f"missing op as well as commit hash {torch.version.git_version}. As a temporary fix, you "
        "can set the environment variable `PYTORCH_ENABLE_MPS_FALLBACK=1` to use the CPU as a "
        "fallback for this op. WARNING: this will be slower than running natively on MPS."
    )


def _falls_back_unasked(operator: Operator) -> str | None:
    if operator.name == "_linalg_svd" and thread.call and thread.call.function in _WHOLE_SVD:
        return "aten::linalg_svd"
    return "aten::embedding_renorm_" if operator.name == "embedding_renorm" else None


def fall_back(
    gpu: Gpu, operator: Operator, args: Args, kwargs: Kwargs, inputs: list[torch.Tensor]
) -> Any:
    """Copy the operands to the CPU, compute there and copy back, if that was asked for."""
    machine = gpu.machine
    name = _falls_back_unasked(operator)
    if name is None:
        name = str(missing_kernel(operator))
        if not machine.falls_back:
            raise not_implemented(name)
    if not any(" will fall back " in text for text in machine.warned):  # once for all operators
        machine.warn_once(
            f"The operator '{name}' is not currently supported on the MPS backend and will fall "
            "back to run on the CPU. This may have performance implications."
        )
    for tensor in inputs:
        transfers.transfer(tensor, None)
    result = operator.run(*args, **kwargs)
    outputs = operator.written_tensors(args, kwargs) or tensors_in([result])
    if machine.clock.is_timing:
        cost.charge_cpu(machine.clock, operator, args, kwargs, inputs, outputs)
    for tensor in outputs:
        transfers.transfer(torch.empty(0), gpu, nbytes=tensor.numel() * tensor.element_size())
    for tensor in tensors_in([result]):
        settle_result(tensor, gpu_of(tensor) or gpu)
    return result
