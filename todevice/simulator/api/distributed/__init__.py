"""NCCL, for ranks that are real processes, each with a simulated machine of its own.

`group` has NCCL's rules, and hands each collective to a `communicator`. That compares it with the
other ranks' (`peers`), moves its values (`transport`) and puts it on the clock (`work`).
"""

import sys
import threading
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from todevice.simulator.api.distributed import ddp
from todevice.simulator.api.distributed.communicator import NCCL_VERSION, Communicator
from todevice.simulator.api.distributed.group import ProcessGroupNCCL
from todevice.simulator.api.distributed.peers import at_users_line
from todevice.simulator.hardware.kinds import CUDA
from todevice.simulator.hardware.machine import Machine
from todevice.simulator.patches import Original, Patches

_NEED_EVERY_RANK = {"barrier": "barrier", "allreduce": "all_reduce", "allgather": "all_gather"}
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


def _announce_gloo(name: str, call: Original, group: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A rank that waits in a gloo group beside NCCL's says so, or it would pass for a slow one."""
    world = dist.group.WORLD
    if isinstance(world, ProcessGroupNCCL) and group in distributed_c10d._world.pg_group_ranks:
        peers = world.communicator.peers
        turn = peers.post(group.group_name, [], {})
        is_async = getattr([None, *args, *kwargs.values()][-1], "asyncOp", True)
        if not is_async and threading.current_thread() is threading.main_thread():
            others = [rank for rank in dist.get_process_group_ranks(group) if rank != peers.rank]
            peers.listen(0)  # or what the others announce would pile up
            peers.announce(turn, others, at_users_line(f"{name} of a gloo group"), others)
    return call(group, *args, **kwargs)


def _unless_simulated(attach: Original, /, group: Any, *args: Any) -> Any:
    return None if isinstance(group, ProcessGroupNCCL) else attach(group, *args)


def _fit_newer_torch(patches: Patches) -> None:
    """From 2.14, "nccl" names one of several implementations. The first is the one simulated."""
    if create := getattr(distributed_c10d, "_create_nccl_process_group", None):
        plugins, plugin = dist.Backend._plugins, dist.Backend._BackendPlugin(create, True)
        if "NCCL" in plugins:
            patches.replace_item(plugins, "NCCL", plugin)
        else:
            plugins["NCCL"] = plugin
            patches.callback(plugins.pop, "NCCL")
    # These monitors would look for a backend in C++.
    if hasattr(distributed_c10d, "_maybe_attach_flight_recorder"):
        patches.wrap(distributed_c10d, "_maybe_attach_flight_recorder", _unless_simulated)
    if hook := getattr(distributed_c10d, "HealthCheckHook", None):
        patches.wrap(hook, "attach", _unless_simulated)


def install(patches: Patches, machine: Machine) -> None:
    has_nccl = machine.kind is CUDA
    timeout = timedelta(minutes=10) if has_nccl else None
    patches.set(distributed_c10d, _NCCL_AVAILABLE=has_nccl, default_pg_nccl_timeout=timeout)
    if has_nccl:
        for owner in (dist, distributed_c10d):
            patches.add(owner, ProcessGroupNCCL=ProcessGroupNCCL)
        patches.set(distributed_c10d, _get_split_source=lambda *args: None)  # groups start afresh
        _fit_newer_torch(patches)
        major, minor, patch = NCCL_VERSION
        patches.set(
            torch._C,
            _nccl_version=lambda: major << 32 | minor << 16 | patch,
            _nccl_version_suffix=lambda: b"",
        )
        patches.callback(_end_groups, machine)
    if Machine.running is None:
        ddp.install(patches)
        for method, name in _NEED_EVERY_RANK.items():
            patches.wrap(dist.ProcessGroup, method, partial(_announce_gloo, name))
