"""Starting and stopping machines. A spawned process starts a machine like its parent's."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib import import_module
from multiprocessing import get_all_start_methods, spawn
from typing import Any

import torch

from todevice.simulator import api
from todevice.simulator.api.autocast import autocast_set_aside
from todevice.simulator.api.user_code import layers_on_this_thread
from todevice.simulator.hardware.allocator import MIB, bytes_in
from todevice.simulator.hardware.cards import Card, card_named
from todevice.simulator.hardware.kinds import CUDA, MPS
from todevice.simulator.hardware.machine import VISIBLE_DEVICES, Machine, running_machine
from todevice.simulator.hardware.unified_memory import OUT_OF_MEMORY, TOO_LARGE
from todevice.simulator.interrupts import WholeBlock, uninterrupted
from todevice.simulator.patches import Patches

MOST_GPUS = 16

_lasting = ExitStack()
_lasting_machine: Machine | None = None
# Held inside `simulate`. Blocks of two threads would undo each other's patches.
_in_block = threading.RLock()
_visibility_set_aside: list[dict[str, str]] = []  # for each open block, outermost first


def require_gpu_count(gpus: int, mps: bool = False) -> None:
    if isinstance(gpus, bool) or not isinstance(gpus, int) or not 0 <= gpus <= MOST_GPUS:
        raise ValueError(f"gpus must be a whole number from 0 to {MOST_GPUS}, not {gpus!r}")
    if mps and gpus != 1:
        raise ValueError(f"A Mac has exactly one GPU, so ask for mps or for {gpus} GPUs, not both.")


def build_machine(
    gpus: int,
    memory: int | str | None = None,
    card: str | None = None,
    compute: bool = True,
    mps: bool = False,
) -> Machine:
    require_gpu_count(gpus, mps)
    row = card_named(card, MPS if mps else CUDA)
    nbytes = row.memory * MIB if memory is None else bytes_in(memory)
    if nbytes < 2 * MIB:
        raise ValueError(
            f"memory must be at least 2MiB, the least PyTorch reserves, not {memory!r}"
        )
    return Machine(gpus, nbytes, row, compute)


@contextmanager
def running(machine: Machine) -> Iterator[None]:
    outer = Machine.running
    # Autocast is set aside twice: for the outer machine's switch, then for this one's.
    with autocast_set_aside(), api.install(machine) as patches, layers_on_this_thread():
        if outer is None:
            _start_in_new_processes(patches)
        Machine.running = machine
        try:
            with autocast_set_aside():
                yield
        except RuntimeError as error:
            is_full_mac = str(error).startswith((OUT_OF_MEMORY, TOO_LARGE))
            if is_full_mac or isinstance(error, torch.OutOfMemoryError):
                machine.stopped_by = str(error)
            raise
        finally:
            Machine.running = outer
            for gpu in machine.gpus:  # downloads arrive, so that their tensors outlive it whole
                for progress in gpu.progress():
                    machine.order.finish(progress)


@contextmanager
def _running_fresh(machine: Machine) -> Iterator[None]:
    if not _in_block.acquire(blocking=False):
        raise RuntimeError(
            "Another thread is inside `with todevice.simulate():`, and a process can run only "
            "one simulated machine at a time."
        )
    # The variable's present value is about another machine, and a new one must not outlast this.
    outer = os.environ.pop(VISIBLE_DEVICES, None)
    _visibility_set_aside.append({} if outer is None else {VISIBLE_DEVICES: outer})
    try:
        with running(machine):
            yield
    finally:
        os.environ.pop(VISIBLE_DEVICES, None)
        os.environ.update(_visibility_set_aside.pop())
        _in_block.release()


def is_in_block() -> bool:
    """Whether the running machine is that of a `simulate` block, as a check's is."""
    return bool(_visibility_set_aside)


def real_environment() -> dict[str, str]:
    """The environment with the real machine's CUDA_VISIBLE_DEVICES, which a block sets aside."""
    environment = dict(os.environ)
    environment.pop("TODEVICE_RUN_MACHINE", None)  # or a child would inherit a simulated one
    if _visibility_set_aside:
        environment.pop(VISIBLE_DEVICES, None)
        environment.update(_visibility_set_aside[0])
    return environment


def simulate(
    gpus: int = 1,
    memory: int | str | None = None,
    *,
    card: str | None = None,
    compute: bool = True,
    mps: bool = False,
) -> AbstractContextManager[None]:
    """Run a `with` block on a fresh simulated machine with `gpus` GPUs of `memory` each.

    `card`, such as "T4", sets their name, abilities, speed and usual memory. With `compute=False`
    they work out shapes, memory and time, but no values.

    `gpus=0` is a laptop, and `mps=True` a Mac with an Apple GPU and no CUDA. Blocks nest, work
    beside a real GPU, and leave torch as they found it.
    """
    return WholeBlock(_running_fresh(build_machine(gpus, memory, card, compute, mps)))


def temporary_machine() -> Machine | None:
    """The running machine, if it is that of a `simulate` block or of `todevice run`."""
    return None if Machine.running is _lasting_machine else Machine.running


def start(
    gpus: int = 1,
    memory: int | str | None = None,
    *,
    card: str | None = None,
    compute: bool = True,
    mps: bool = False,
) -> Machine:
    """Run a machine until `stop`. One that is already running is kept if it fits and works."""
    return uninterrupted(_keep_running, build_machine(gpus, memory, card, compute, mps))


def _keep_running(machine: Machine) -> Machine:
    global _lasting_machine
    old = _lasting_machine
    fits = old is not None and old.specification == machine.specification
    works = old is Machine.running and old and not (old.failed_assertion or old.in_bad_fork)
    if old is not None and fits and works:
        return old
    stop()
    machine.ignored_visibility = os.environ.get(VISIBLE_DEVICES)
    _lasting.enter_context(running(machine))
    _lasting_machine = machine
    return machine


def stop() -> None:
    if temporary_machine():
        raise RuntimeError("The machine cannot be changed inside `with todevice.simulate():`.")
    uninterrupted(_stop)


def _stop() -> None:
    global _lasting_machine
    _lasting.close()
    _lasting_machine = None


def inherit(machine: Machine) -> Machine:
    """Run a machine until this process ends. Like that of `todevice run`, `setup` keeps it."""
    _lasting.enter_context(running(machine))
    return machine


def _start_in_child(
    specification: tuple[int, int, Card, bool], ignored_visibility: str | None
) -> None:
    begin = inherit if temporary_machine() else _keep_running
    begin(Machine(*specification)).ignored_visibility = ignored_visibility


class _SameKindOfMachine:
    """Starts the simulator in a spawned process, by being unpickled there before anything else."""

    def __reduce__(self) -> tuple[Any, ...]:
        machine = running_machine()
        return _start_in_child, (machine.specification, machine.ignored_visibility)


def _start_in_new_processes(patches: Patches) -> None:
    first = {"todevice": _SameKindOfMachine()}
    patches.wrap(spawn, "get_preparation_data", lambda prepare, name: prepare(name) | first)
    if "forkserver" in get_all_start_methods():
        # The server has no machine, so a script that it imported would find no GPU.
        server = import_module("multiprocessing.forkserver")._forkserver
        others = [name for name in server._preload_modules if name != "__main__"]
        patches.set(server, _preload_modules=[*others, "todevice.simulator"])


atexit.register(_lasting.close)  # torch cannot free a mode once Python is shutting down
