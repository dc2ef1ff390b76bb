"""Keeps a user's code on the simulated machine, wherever torch or a thread runs it.

- Torch keeps its modes separately for each thread, so each thread is given both layers.
- Autograd calls hooks and custom functions with the function layer off, so it is put on again.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures.thread import _WorkItem
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
import torch.utils._device
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from todevice.simulator.calls.gradients import check_returned_gradients, checked_gradient
from todevice.simulator.calls.layer import FUNCTION_LAYER, calling_user_code
from todevice.simulator.hardware.call import Call
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import gpu_of, tensors_in
from todevice.simulator.operators.layer import DISPATCH_LAYER
from todevice.simulator.operators.operator import EagerMode
from todevice.simulator.patches import Original, Patches
from todevice.simulator.tracebacks import hidden


def _replace_function_modes(modes: list[Any]) -> None:
    while torch._C._len_torch_function_stack():
        torch._C._pop_torch_function_stack()
    for mode in modes:
        torch._C._push_on_torch_function_stack(mode)


@contextmanager
def layers_on_this_thread() -> Iterator[None]:
    """A default device belongs to a machine, so it is set aside here and restored afterwards."""
    before = _get_current_function_mode_stack()
    others = [m for m in before if m is not FUNCTION_LAYER and not isinstance(m, DeviceContext)]
    with Patches() as patches:
        patches.add(torch._GLOBAL_DEVICE_CONTEXT, device_context=None)
        if threading.current_thread() is threading.main_thread():
            patches.set(torch.utils._device, CURRENT_DEVICE=None)
        patches.callback(_replace_function_modes, before)
        _replace_function_modes([*others, FUNCTION_LAYER])
        patches.enter_context(DISPATCH_LAYER.on_this_thread())
        yield


def _run_with_layers(work: Original, *args: Any) -> None:
    has_layers = DISPATCH_LAYER in _get_current_dispatch_mode_stack()
    with nullcontext() if has_layers else layers_on_this_thread():
        work(*args)


class _Relay(EagerMode):
    """Hands backward's operators to a user's dispatch mode with the function layer off.

    They say `device="cpu"` for "beside the input", which that layer would take at its word.
    """

    @hidden
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return func(*args, **(kwargs or {}))


def _backward_with_devices(
    run_backward: Original, /, outputs: Any, gradients: Any, *args: Any, **kwargs: Any
) -> Any:
    """Hooks, custom functions and recomputed checkpoints all run inside the engine."""
    call = Call(run_backward, (), {})
    call.is_backward = True
    selection = running_machine().selection
    with Patches() as restore, calling_user_code(call):
        restore.callback(setattr, selection, "device", selection.device)
        with torch._C.DisableTorchFunction():
            call.follow(next(map(gpu_of, tensors_in(outputs)), None))
        gradients = tuple(
            checked_gradient(at, gradient, output.device)
            if isinstance(output, torch.Tensor)
            else gradient
            for at, (output, gradient) in enumerate(zip(outputs, gradients, strict=True))
        )
        if not all(isinstance(mode, EagerMode) for mode in _get_current_dispatch_mode_stack()):
            restore.enter_context(_Relay().on_this_thread())
        return run_backward(outputs, gradients, *args, **kwargs)


def _run_hook(hook: Callable[[Any], Any], value: Any) -> Any:
    # The operator that saves the tensor may have been called with torch functions switched off.
    with torch._C._EnableTorchFunction(), calling_user_code():
        return hook(value)


def _push_hooks_with_devices(push: Original, pack: Any, unpack: Any) -> None:
    packing = partial(_run_hook, pack)
    packing.__dict__ = getattr(pack, "__dict__", {})  # checkpointing marks its own hooks there
    push(packing, partial(_run_hook, unpack))


def _apply_and_check(apply: Any, cls: type, /, *args: Any, **kwargs: Any) -> Any:
    result = apply.__get__(None, cls)(*args, **kwargs)
    with torch._C._EnableTorchFunction(), calling_user_code():
        devices = [arg.device for arg in args if isinstance(arg, torch.Tensor)]
    nodes: set[Any] = {output.grad_fn for output in tensors_in([result])}
    for node in nodes:
        if type(node) is cls._backward_cls and len(node.next_functions) == len(devices):  # type: ignore[attr-defined]
            name = type(node).__name__
            node.register_hook(partial(check_returned_gradients, name, devices))
    return result


def _run_with_devices(function: Original, /, *args: Any, **kwargs: Any) -> Any:
    with calling_user_code():
        return function(*args, **kwargs)


def _distance_with_devices(loss: Original, /, *args: Any, **kwargs: Any) -> Any:
    if distance := kwargs.get("distance_function"):
        kwargs["distance_function"] = partial(_run_with_devices, distance)
    return loss(*args, **kwargs)


def install(patches: Patches) -> None:
    patches.wrap(threading.Thread, "_bootstrap_inner", _run_with_layers)
    patches.wrap(_WorkItem, "run", _run_with_layers)  # a pool may be older than the machine
    patches.wrap(torch.autograd, "_engine_run_backward", _backward_with_devices)
    patches.wrap(torch._C._autograd, "_push_saved_tensors_default_hooks", _push_hooks_with_devices)
    apply = partial(_apply_and_check, vars(torch.autograd.Function)["apply"])
    patches.set(torch.autograd.Function, apply=classmethod(hidden(apply)))
    patches.wrap(torch.nn.functional, "triplet_margin_with_distance_loss", _distance_with_devices)
    # Under torch.func, a custom function is a torch call of its own.
    custom_call = torch._functorch.autograd_function.custom_function_call
    patches.wrap(custom_call, "dispatch", _run_with_devices)
