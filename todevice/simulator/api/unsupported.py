"""What needs real hardware.

If a feature only speeds up or measures a GPU, the code runs without it and a warning says so.
Anything else is refused in one sentence.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import nn

from todevice.simulator.hardware.kinds import is_gpu
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import tensors_in
from todevice.simulator.patches import Original, Patches, set_when_imported
from todevice.simulator.tracebacks import hidden

_KERNELS = "custom CUDA kernels"
_SNAPSHOTS = "allocator snapshots and pools"
_TRACING = (
    "torch.export and other tracing with fake tensors",
    "move the model and its inputs to the CPU first",
)
_REFUSED = {
    "CUDA graphs": ("CUDAGraph", "graph", "graph_pool_handle"),
    _KERNELS: ("_compile_kernel", "ExternalStream", "current_blas_handle"),
    "readings from the driver": (
        *("utilization", "memory_usage", "temperature", "power_draw", "clock_rate"),
        *("device_memory_used", "list_gpu_processes"),
    ),
    _SNAPSHOTS: ("memory_snapshot", "MemPool", "caching_allocator_alloc"),
}


def unsupported(subject: str, advice: str = "use a real GPU") -> NotImplementedError:
    return NotImplementedError(f"The simulated GPU does not support {subject}; {advice}.")


def _refusal(subject: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(subject)

    return refuse


def _refusing(original: Any, subject: str) -> Any:
    if isinstance(original, type):  # it must stay a class, for annotations and subclasses
        return type(original.__name__, (), {"__init__": hidden(_refusal(subject))})
    return _refusal(subject)


def _fake_cpu_tensor(
    new: Original, /, cls: type, mode: Any, elem: Any, device: Any, *args: Any, **kwargs: Any
) -> Any:
    """A fake tensor would show a GPU's device to C++, where autograd aborts the process."""
    if is_gpu(torch.device(device)):
        raise unsupported(*_TRACING)
    return new(cls, mode, elem, device, *args, **kwargs)


def _export_from_the_cpu(export: Original, /, mod: Any, *args: Any, **kwargs: Any) -> Any:
    """Strict export would bury the fake tensor's refusal in an error of the compiler's."""
    weights = list(mod.parameters()) if isinstance(mod, torch.nn.Module) else []
    if any(is_gpu(tensor.device) for tensor in tensors_in((weights, args))):
        raise unsupported(*_TRACING)
    return export(mod, *args, **kwargs)


class OptimizedModule(nn.Module):
    """Wraps as torch.compile does, so that checkpoint keys gain the same `_orig_mod.` prefix."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._orig_mod = module
        self.training = module.training

    def __getattr__(self, name: str) -> Any:
        if name == "_orig_mod":
            return super().__getattr__(name)
        if name.startswith("__") or "_modules" not in vars(self):  # being copied or unpickled
            raise AttributeError(name)
        return getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod" or name in vars(self):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._orig_mod(*args, **kwargs)


def _uncompiled(model: Any) -> Any:
    return OptimizedModule(model) if isinstance(model, nn.Module) else model


def _compile(model: Any = None, **options: Any) -> Any:
    if options.get("disable"):
        return (lambda function: function) if model is None else model
    running_machine().warn_once("The simulated GPU runs torch.compile's code without compiling it.")
    return _uncompiled if model is None else _uncompiled(model)


def _make_graphed_callables(callables: Any, *args: Any, **kwargs: Any) -> Any:
    running_machine().warn_once("The simulated GPU runs these callables without a CUDA graph.")
    return callables


def _nothing(*args: Any, **kwargs: Any) -> None:
    """Marks for NVIDIA's tools do nothing on hardware either, unless such a tool is attached."""


def install(patches: Patches) -> None:
    for subject, names in _REFUSED.items():
        for name in names:
            refusing = _refusing(getattr(torch.cuda, name), subject)
            for owner in (torch.cuda, torch.cuda.graphs, torch.cuda.memory):
                if name in vars(owner):
                    patches.set(owner, **{name: refusing})
    patches.set(
        torch._C,
        _cuda_record_memory_history=_refusal(_SNAPSHOTS),
        _cuda_memorySnapshot=_refusal(_SNAPSHOTS),
    )
    building, launching = _refusal("building C++ and CUDA extensions"), _refusal("Triton kernels")
    set_when_imported(patches, "torch.utils.cpp_extension", "", _jit_compile=building)
    set_when_imported(patches, "triton.runtime.jit", "KernelInterface", __getitem__=launching)
    patches.set(torch._C, _cuda_jiterator_compile_and_launch_kernel=_refusal(_KERNELS))
    patches.wrap(torch._subclasses.FakeTensor, "__new__", _fake_cpu_tensor)
    patches.wrap(torch.export, "export", _export_from_the_cpu)
    patches.set(torch, compile=_compile)
    # `torch.compiler.reset` imports this on seeing CUDA, and a CPU build lacks it.
    if not hasattr(torch._C, "_cuda_CUDAAllocator_AllocatorState"):
        patches.add(torch._C, _cuda_CUDAAllocator_AllocatorState=object)
    patches.set(torch.cuda, make_graphed_callables=_make_graphed_callables)
    patches.set(torch.autograd.profiler.emit_nvtx, __enter__=lambda self: self, __exit__=_nothing)
    patches.set(torch.cuda.profiler, start=_nothing, stop=_nothing)
    patches.set(torch.cuda.nvtx, range_push=lambda msg: 0, range_pop=lambda: 0, mark=_nothing)
    patches.set(torch.cuda.nvtx, range_start=lambda msg: 0, range_end=_nothing)
