"""To Device: learn PyTorch devices on a simulated CUDA machine.

PYTEST_DONT_REWRITE: or pytest warns when this package, which has a plug-in, is imported before it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from todevice import data
    from todevice.lab.progress import progress
    from todevice.lab.starter import starter
    from todevice.simulator import RaceWarning, simulate
    from todevice.tutor.checks import assertions as check
    from todevice.tutor.doctor import doctor
    from todevice.tutor.notes import explain
    from todevice.tutor.pictures.trace import trace
    from todevice.tutor.pictures.where import where
    from todevice.tutor.session import setup

__all__ = [
    "RaceWarning",
    "check",
    "data",
    "doctor",
    "explain",
    "progress",
    "setup",
    "simulate",
    "starter",
    "trace",
    "where",
]

# Loaded on first use, so that the command line can answer without importing torch.
_MODULES = {"check": "todevice.tutor.checks.assertions", "data": "todevice.data"}
_HOMES = {
    "RaceWarning": "todevice.simulator",
    "doctor": "todevice.tutor.doctor",
    "explain": "todevice.tutor.notes",
    "progress": "todevice.lab.progress",
    "setup": "todevice.tutor.session",
    "simulate": "todevice.simulator",
    "starter": "todevice.lab.starter",
    "trace": "todevice.tutor.pictures.trace",
    "where": "todevice.tutor.pictures.where",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(_MODULES[name])
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'todevice' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
