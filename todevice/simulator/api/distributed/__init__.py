"""NCCL, for ranks that are real processes, each with a simulated machine of its own.

`group` has NCCL's rules, and hands each collective to a `communicator`. That compares it with the
other ranks' (`peers`), moves its values (`transport`) and puts it on the clock (`work`).
"""

import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from todevice.simulator.api.distributed import ddp
from todevice.simulator.api.distributed.communicator import NCCL_VERSION, Communicator
from todevice.simulator.api.distributed.group import ProcessGroupNCCL
from todevice.simulator.hardware.kinds import CUDA
from todevice.simulator.hardware.machine import Machine
from todevice.simulator.patches import Patches

_NOT_DESTROYED = (
    "WARNING: destroy_process_group() was not called before program exit, which can leak "
    "resources. For more info, please see "
    "https://pytorch.org/docs/stable/distributed.html#shutdown"
)


def _end_groups(machine: Machine) -> None:
    """A group cannot outlive its GPUs."""
    groups = [
        group
        for group in distributed_c10d._world.pg_map
        if isinstance(group, ProcessGroupNCCL) and group.communicator.machine is machine
    ]
    if groups and groups[0].rank() == 0 and sys.exception() is None:  # an error says enough
        print(_NOT_DESTROYED, file=sys.stderr)
    for communicator in [each for each in Communicator.live if each.machine is machine]:
        communicator.close(says_goodbye=False)
    for group in reversed(groups):
        dist.destroy_process_group(group)


def install(patches: Patches, machine: Machine) -> None:
    has_nccl = machine.kind is CUDA
    timeout = timedelta(minutes=10) if has_nccl else None
    patches.set(distributed_c10d, _NCCL_AVAILABLE=has_nccl, default_pg_nccl_timeout=timeout)
    if has_nccl:
        for owner in (dist, distributed_c10d):
            patches.add(owner, ProcessGroupNCCL=ProcessGroupNCCL)
        major, minor, patch = NCCL_VERSION
        patches.set(
            torch._C,
            _nccl_version=lambda: major << 32 | minor << 16 | patch,
            _nccl_version_suffix=lambda: b"",
        )
        patches.callback(_end_groups, machine)
    if Machine.running is None:
        ddp.install(patches)
