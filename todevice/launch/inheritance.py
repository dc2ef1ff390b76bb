"""What every process of a run has: the same kind of machine, and the notes after device errors."""

import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
from multiprocessing.process import BaseProcess
from typing import Any

from todevice.launch.startup.sitecustomize import leave_word
from todevice.simulator import lifecycle, loopback
from todevice.simulator.patches import Original, Patches
from todevice.tutor import notes


def describe(machine_options: dict[str, Any], explain: bool) -> str:
    """For `start_machine`, in another process. The options are `build_machine`'s."""
    return json.dumps([machine_options, explain])


def start_machine(description: str) -> None:
    machine_options, explain = json.loads(description)
    lifecycle.inherit(lifecycle.build_machine(**machine_options))
    notes.explain(explain)
    install(Patches())


def install(patches: Patches) -> None:
    loopback.install(patches)
    # multiprocessing and `mp.spawn` catch a worker's error, so that no excepthook sees it.
    patches.wrap(BaseProcess, "run", _watched)
    patches.wrap(import_module("torch.multiprocessing.spawn"), "_wrap", _watch_spawned)


def _watch_spawned(wrap: Original, function: Callable[..., Any], *args: Any) -> None:
    wrap(partial(_watched, function), *args)


def _watched(function: Callable[..., Any], *args: Any) -> None:
    try:
        function(*args)
    except Exception as error:
        notes.tidy(error)
        leave_word(error)
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # not this frame
        raise
