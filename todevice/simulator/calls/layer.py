"""The function mode. It answers what Python asks about devices and notes the call in progress.

A mode is off inside its own handler, so torch's code there sees plain CPU tensors. That is what
keeps a GPU's device from ever reaching C++. User code that torch calls back gets it on again.
"""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from todevice.simulator.calls import (
    composites,
    direct,
    fourier,
    gradients,
    moves,
    queries,
    recurrent,
)
from todevice.simulator.calls.handlers import getter, table_of
from todevice.simulator.hardware.call import Call, thread
from todevice.simulator.hardware.machine import Machine
from todevice.simulator.hardware.residence import gpu_of
from todevice.simulator.tracebacks import prune

HANDLERS = table_of(composites, direct, fourier, gradients, moves, queries, recurrent)
# Optimizers ask these hundreds of times a step. They run no operator,
# so they skip all bookkeeping.
_SAME_ON_EVERY_DEVICE = {
    *map(getter, ("grad", "dtype", "is_sparse", "requires_grad", "ndim", "layout")),
    *(torch.is_complex, torch.Tensor.is_complex, torch.Tensor.dim, torch.Tensor.numel),
}
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


class FunctionLayer(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func in _SAME_ON_EVERY_DEVICE and len(args) == 1 and type(args[0]) in _PLAIN_TYPES:
            return func(*args)
        kwargs = kwargs or {}
        # A thread can outlive its machine, and a tracer's proxies must record the call as written.
        if Machine.running is None:
            return func(*args, **kwargs)
        if types and types != (torch.Tensor,):
            if not all(issubclass(t, torch.Tensor) for t in types):
                return func(*args, **kwargs)
            if any(map(_has_own_handler, types)) and torch._C._is_torch_function_enabled():
                return NotImplemented  # it goes first, with this layer on, and then calls again
        outer = thread.call
        call = thread.call = Call(func, args, kwargs)
        try:
            if thread.cpu_autocast and call.involves_gpu:
                with torch._C._ExcludeDispatchKeyGuard(DispatchKeySet(DispatchKey.AutocastCPU)):
                    return _answer(call)
            if kwargs or func in HANDLERS:
                return _answer(call)
            result = func(*args)  # as `_answer` would, a call sooner
            if call.crossings:
                gradients.hook_crossings(call, result)
            return result
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                _drop_stray_layers()
            _name_gpu_types(error, call)
            prune(error)
            raise
        finally:
            thread.call = outer


def _has_own_handler(kind: Any) -> bool:
    default = torch.Tensor.__torch_function__.__func__  # type: ignore[attr-defined]
    return getattr(kind.__torch_function__, "__func__", default) is not default


def _answer(call: Call) -> Any:
    function, args, kwargs = call.function, call.args, call.kwargs
    handler = HANDLERS.get(function)
    if handler is None and kwargs and ("device" in kwargs or "pin_memory" in kwargs):
        handler = moves.create
    result = handler(call, *args, **kwargs) if handler else function(*args, **kwargs)
    if call.crossings:
        gradients.hook_crossings(call, result)
    return result


def _drop_stray_layers() -> None:
    """Ctrl-C may have kept `calling_user_code` from taking the layer off again."""
    while _get_current_function_mode_stack()[-1:] == [FUNCTION_LAYER]:
        torch._C._pop_torch_function_stack()


def _name_gpu_types(error: BaseException, call: Call) -> None:
    """C++ names the types of the CPU tensors that it saw."""
    if len(error.args) == 1 and isinstance(text := error.args[0], str):
        gpus = [gpu_of(tensor) for tensor in call.tensors]
        if gpus and gpus[0] and all(gpus) and (kind := gpus[0].kind).name not in text:
            text = re.sub(r"\btorch\.([A-Z]\w*Tensor)\b", rf"torch.{kind}.\1", text)
            error.args = (re.sub(r"\bCPU(\w+Type)\b", rf"{kind.backend}\1", text),)


FUNCTION_LAYER = FunctionLayer()


class calling_user_code:
    """Puts the layer on again. Not a generator, which Ctrl-C could leave to close much later."""

    def __init__(self, call: Call | None = None) -> None:
        self._call, self._outer = call, thread.call
        self._is_off = FUNCTION_LAYER not in _get_current_function_mode_stack()

    def __enter__(self) -> None:
        thread.call = self._call
        if self._is_off:
            torch._C._push_on_torch_function_stack(FUNCTION_LAYER)

    def __exit__(self, *exception: object) -> None:
        thread.call = self._outer
        if self._is_off:
            torch._C._pop_torch_function_stack()
