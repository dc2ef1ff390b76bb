"""Reversible replacements for the parts of torch that no mode can reach.

Where it is possible they replace the C functions beneath `torch.cuda`, so that torch's own
Python code still checks the arguments and words the errors.
"""

import warnings
from importlib import import_module

import torch._tensor_str

from todevice.simulator import interrupts
from todevice.simulator.api import (
    attention,
    autocast,
    devices,
    legacy_types,
    libraries,
    mps,
    parallel,
    profiler,
    storages,
    streams,
    torchscript,
    unsupported,
    user_code,
)
from todevice.simulator.calls.queries import add_device_suffix
from todevice.simulator.hardware.machine import Machine
from todevice.simulator.operators import host
from todevice.simulator.patches import Patches, missing, warn_if_untried
from todevice.simulator.tracebacks import show_at_caller

# These find the running machine when they are called, so a nested machine shares them.
_SHARED = (
    storages,
    legacy_types,
    autocast,
    attention,
    user_code,
    torchscript,
    parallel,
    unsupported,
    host,
    profiler,
    interrupts,
)


def install(machine: Machine) -> Patches:
    with Patches() as patches:  # undone here if a part fails
        for own in (devices, streams, mps):
            own.install(patches, machine)
        libraries.install(patches)
        if torch.distributed.is_available():  # or its classes are not there to build on
            import_module("todevice.simulator.api.distributed").install(patches, machine)
        if Machine.running is None:
            for part in _SHARED:
                try:
                    part.install(patches)
                except AttributeError as error:
                    missing.add(str(error.name))
            patches.wrap(torch._tensor_str, "_add_suffixes", add_device_suffix)
            patches.wrap(warnings, "_showwarnmsg", show_at_caller)
        warn_if_untried()
        return patches.pop_all()
