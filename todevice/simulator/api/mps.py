"""What `torch.mps` and `torch.backends.mps` answer: on a Mac, and on a machine that is not one.

The real computer may be a Mac too, so both cases replace the C functions.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch

from todevice.simulator.api.streams import Event, synchronize
from todevice.simulator.hardware.kinds import MPS
from todevice.simulator.hardware.machine import Machine
from todevice.simulator.patches import Patches

_MACOS = (15, 0)
# Each function beneath `torch.mps`, and what a build without mps calls it in its error.
_HOOKS = {
    "_mps_deviceSynchronize": "deviceSynchronize",
    "_mps_get_default_generator": "getDefaultGenerator",
    "_mps_emptyCache": "emptyCache",
    "_mps_setMemoryFraction": "setMemoryFraction",
    "_mps_currentAllocatedMemory": "getCurrentAllocatedMemory",
    "_mps_driverAllocatedMemory": "getDriverAllocatedMemory",
    "_mps_recommendedMaxMemory": "getRecommendedMaxMemory",
    "_mps_is_on_macos_or_newer": "isOnMacOSorNewer",
}


def _without_backend(hook: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any) -> NoReturn:
        raise RuntimeError(f"Cannot execute {hook}() without MPS backend.")

    return refuse


def _needs_metal(*args: Any) -> NoReturn:
    raise NotImplementedError("The simulated GPU does not support Metal code; use a real Mac.")


class _MpsEvent(Event):
    """Metal has no error for timing unfinished work: it waits."""

    def __init__(self, enable_timing: bool = False) -> None:
        super().__init__(enable_timing)

    def __repr__(self) -> str:
        return f"<torch.mps.event.Event object at {id(self):#x}>"

    def elapsed_time(self, end_event: Event) -> float:
        end_event.synchronize()
        return super().elapsed_time(end_event)


def _install_mac(patches: Patches, machine: Machine) -> None:
    gpu = machine.gpu()
    allocator = gpu.allocator
    patches.add(
        torch._C,
        _mps_deviceSynchronize=synchronize,
        _mps_get_default_generator=lambda: gpu.generator,
        _mps_emptyCache=allocator.empty_cache,
        _mps_setMemoryFraction=lambda fraction: setattr(allocator, "fraction", fraction),
        _mps_currentAllocatedMemory=lambda: allocator.allocated,
        _mps_driverAllocatedMemory=lambda: allocator.reserved,
        _mps_recommendedMaxMemory=lambda: allocator.capacity,
        _mps_is_on_macos_or_newer=lambda major, minor: (major, minor) <= _MACOS,
        _mps_get_name=lambda: machine.card.name,
        _mps_get_core_count=lambda: machine.card.multiprocessors,
        # Marks for Apple's Instruments do nothing on a Mac either, unless it is attached.
        _mps_profilerStartTrace=lambda mode, waits: None,
        _mps_profilerStopTrace=lambda: None,
        _mps_isCaptureEnabled=lambda: False,
        _mps_isCapturing=lambda: False,
    )
    patches.add(torch.mps, compile_shader=_needs_metal, load_metallib=_needs_metal)
    patches.set(torch.mps.profiler, metal_capture=_needs_metal)
    for owner in (torch.mps, torch.mps.event):
        patches.set(owner, Event=_MpsEvent)


def _forget_answers() -> None:
    for function in vars(torch.backends.mps).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()


def install(patches: Patches, machine: Machine) -> None:
    is_mac = machine.kind is MPS
    _forget_answers()
    patches.callback(_forget_answers)
    patches.set(torch._C, _has_mps=is_mac, _mps_is_available=lambda: is_mac)
    patches.set(torch.mps, _default_mps_generator=None, _is_in_bad_fork=lambda: False)
    if is_mac:
        _install_mac(patches, machine)
    else:
        patches.add(torch._C, **{name: _without_backend(hook) for name, hook in _HOOKS.items()})
        patches.remove(torch._C, "_mps_get_name", "_mps_get_core_count")
        patches.set(torch.mps, Event=_without_backend("acquireEvent"))
