"""What every process of a run has: the same kind of machine, and the notes after device errors."""

import json
import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from todevice.launch import watching
from todevice.launch.startup import sitecustomize as startup
from todevice.simulator import lifecycle, loopback
from todevice.simulator.patches import Original, Patches
from todevice.tutor import notes


def pass_on(
    patches: Patches, machine_options: dict[str, Any], explain: bool, folder: Path | None = None
) -> None:
    """Have the Python processes that start from now on call `start_machine`.

    The options are `build_machine`'s. With a run's `folder`, the processes end if that run fails.
    """
    search_path = [os.path.dirname(startup.__file__), os.environ.get("PYTHONPATH")]
    variables = {
        **{name: os.environ.get(name, value) for name, value in loopback.DEFAULTS.items()},
        **({startup.FOLDER: str(folder)} if folder else {}),
        startup.MACHINE: json.dumps([machine_options, explain]),
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
    }
    for name, value in variables.items():
        if name in os.environ:
            patches.callback(os.environ.__setitem__, name, os.environ[name])
        else:
            patches.callback(os.environ.pop, name, None)
        os.environ[name] = value


def start_machine(description: str) -> None:
    machine_options, explain = json.loads(description)
    lifecycle.inherit(lifecycle.build_machine(**machine_options))
    notes.explain(explain)
    install(Patches())
    watching.join_audit()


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
        startup.leave_word(error)
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # not this frame
        raise
