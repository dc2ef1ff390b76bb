"""How a handler says which torch functions it answers, and what all handlers need."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from todevice.simulator.hardware.kinds import KINDS
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import Place

# Called as handler(call, *args, **kwargs), with the function layer off.
Handler = Callable[..., Any]


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    """Mark a handler for `table_of`."""

    def mark(handler: Handler) -> Handler:
        vars(handler)["handles"] = functions
        return handler

    return mark


def table_of(*modules: ModuleType) -> dict[Any, Handler]:
    """The marked handlers of `modules`, by the torch function that each answers."""
    table: dict[Any, Handler] = {}
    for module in modules:
        for handler in filter(inspect.isfunction, vars(module).values()):
            for function in vars(handler).get("handles", ()):
                if table.setdefault(function, handler) is not handler:
                    raise ValueError(f"{function} has two handlers")
    return table


def getter(name: str) -> Any:
    """What a function mode is handed when a tensor's attribute is read."""
    return getattr(torch._C.TensorBase, name).__get__


def is_index(value: Any) -> bool:
    return not isinstance(value, (bool, torch.Tensor)) and hasattr(value, "__index__")


def as_device(device: Any) -> torch.device:
    """An int means that GPU. Real torch would ask the real machine what kind it has."""
    if is_index(device):
        return torch.device(running_machine().kind.name, int(device))
    return torch.device(device)


def place_of(device: torch.device) -> Place:
    kind = KINDS.get(device.type)
    return running_machine().gpu(device.index, kind) if kind else None
