"""TorchScript never returns to Python, so a scripted call counts as one torch call.

To the interpreter, `x.device` is the CPU wherever `x` is. So what a script creates on that device,
or moves to it, goes beside the call's inputs, as a guess.
"""

import functools
import json
import re
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet

from todevice.simulator.api.unsupported import unsupported
from todevice.simulator.calls.layer import FUNCTION_LAYER
from todevice.simulator.hardware.call import Call, thread
from todevice.simulator.hardware.kinds import is_gpu
from todevice.simulator.hardware.residence import Place, gpu_of, settle
from todevice.simulator.operators.operator import EagerMode, Kwargs, Operator, describe
from todevice.simulator.patches import Original, Patches
from todevice.simulator.tracebacks import hidden

_REACHED_REAL_GPU = re.compile(
    "not linked with support for (cuda|mps)|without ATen_cuda|no NVIDIA driver|CUDA driver version"
)
# A `to` that seems to change nothing returns before any mode sees it. A spare key, which is on
# only in a scripted call, comes sooner.
_KEY = DispatchKey.AutocastHPU  # type: ignore[attr-defined]
_KEYS = DispatchKeySet(_KEY)
# C++ saves every tensor as the CPU's, so an extra file in the archive says where the weights were.
_DEVICES = "todevice-devices.json"


def _destination(call: Call, bound: Kwargs) -> Place:
    if "other" in bound:
        return gpu_of(bound["other"])
    return call.likely_place() if bound["device"] else None


@hidden
def _to(operator: Operator, /, *args: Any, **kwargs: Any) -> torch.Tensor:
    with torch._C._ExcludeDispatchKeyGuard(_KEYS), torch._C.DisableTorchFunction():
        call, result = thread.call, operator.run(*args, **kwargs)
        is_on_cpu = result.is_cpu and gpu_of(result) is None
        if call and is_on_cpu and (gpu := _destination(call, operator.bind(args, kwargs))):
            result = FUNCTION_LAYER.__torch_function__(torch.Tensor.to, (), (result, gpu.device))
            settle(result, gpu, call.serial)
        return result


@functools.cache
def _watch_moves() -> tuple[torch.library.Library, ...]:
    everything, aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    if not torch._C._dispatch_has_backend_fallback(_KEY):
        everything.fallback(torch.library.fallthrough_kernel, _KEY.name)
    to = torch.ops.aten.to
    for overload in (to.device, to.dtype_layout, to.other, torch.ops.aten.type_as.default):
        aten.impl(overload, functools.partial(_to, describe(overload)), _KEY.name)
    return everything, aten  # the registrations last as long as these do


class _Witness(EagerMode):
    """Keeps an operator's error, whose type and text the interpreter would drop."""

    error: Exception | None = None

    @hidden
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            with torch._C._ExcludeDispatchKeyGuard(_KEYS):  # a kernel's own `to` moves nothing
                return func(*args, **(kwargs or {}))
        except Exception as error:
            self.error = error
            raise


def _run_as_one_call(call: Original, script: Any, /, *args: Any, **kwargs: Any) -> Any:
    _watch_moves()
    witness = _Witness()
    try:
        with (
            torch._C.DisableTorchFunction(),
            torch._C._IncludeDispatchKeyGuard(_KEY),
            torch._C._SetExcludeDispatchKeyGuard(_KEY, False),
            torch.jit.optimized_execution(False),  # or it drops the moves that it sees no need for
            witness,
        ):
            return FUNCTION_LAYER.__torch_function__(
                lambda *_: call(script, *args, **kwargs), (), (*args, *kwargs.values())
            )
    except RuntimeError as error:
        cause = witness.error or error
    if _REACHED_REAL_GPU.search(str(cause)):
        raise unsupported("naming a GPU inside TorchScript", "move the tensors before the call")
    raise cause


def _weights(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _save_with_devices(save: Original, module: Any, /, *args: Any, **kwargs: Any) -> Any:
    devices = {name: str(gpu) for name, t in _weights(module).items() if (gpu := gpu_of(t))}
    if devices:
        kwargs["_extra_files"] = kwargs.get("_extra_files", {}) | {_DEVICES: json.dumps(devices)}
    return save(module, *args, **kwargs)


def _load_through_the_cpu(
    load: Original,
    /,
    f: Any,
    map_location: Any = None,
    _extra_files: dict[str, Any] | None = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if is_gpu(str(map_location)):
        device = torch.jit._serialization.validate_map_location(map_location)
        return load(f, "cpu", _extra_files, *args, **kwargs).to(device)
    files = (_extra_files or {}) | {_DEVICES: ""}
    module = load(f, map_location, files, *args, **kwargs)
    devices = json.loads(files.pop(_DEVICES) or "{}")
    if _extra_files:
        _extra_files.update(files)
    for name, tensor in _weights(module).items():
        if map_location is None and name in devices:
            tensor.data = tensor.data.to(devices[name])
    return module


def install(patches: Patches) -> None:
    for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        patches.wrap(kind, "__call__", _run_as_one_call)
    if hasattr(torch.jit, "load"):  # TorchScript is on its way out
        patches.wrap(torch.jit, "load", _load_through_the_cpu)
        for module in (torch.jit.RecursiveScriptModule, torch.jit.ScriptModule):
            patches.wrap(module, "save", _save_with_devices)
            patches.wrap(module, "save_to_buffer", _save_with_devices)
