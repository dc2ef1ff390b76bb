"""Replaces attributes of torch and of Python's library, and puts them back afterwards.

Many of them are private, and a new release of torch may drop one. That costs only what needed it:
the name is noted, and `warn_if_untried` tells the user.
"""

import re
import sys
import warnings
from collections.abc import Callable, MutableMapping
from contextlib import ExitStack
from functools import cache, partial, update_wrapper
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch.torch_version import TorchVersion

from todevice.simulator.tracebacks import hidden

Original = Callable[..., Any]  # the function that a patch has replaced

OLDEST, NEWEST = "2.10", "2.16"  # the releases of torch that the simulator has been tried with
_RELEASE = TorchVersion(".".join(torch.__version__.split(".")[:2]))
_ONLY_IN_CUDA_BUILDS = re.compile("_cuda_|_nccl_|_broadcast|_scatter|_gather")
_IS_CPU_BUILD = torch.version.cuda is None
missing: set[str] = set()
_removed: set[str] = set()  # by us, as for a Mac, so torch does not lack them

if _RELEASE < OLDEST:
    raise RuntimeError(
        f"The simulated GPU needs torch {OLDEST} or newer, but this is torch {torch.__version__}. "
        "`python3 start.py` makes an environment with one that fits."
    )


@cache
def warn_if_untried() -> None:
    if _RELEASE > NEWEST:
        lost = f" What needs {', '.join(sorted(missing))} is not simulated." if missing else ""
        text = f"The simulated GPU has been tried up to torch {NEWEST}, and this is {_RELEASE}."
        warnings.warn(text + lost, stacklevel=1)


def _full_name(owner: Any, name: str) -> str:
    return f"{getattr(owner, '__name__', type(owner).__name__)}.{name}"


def _has(owner: Any, name: str) -> bool:
    if not (hasattr(owner, name) or (_IS_CPU_BUILD and _ONLY_IN_CUDA_BUILDS.match(name))):
        missing.update({_full_name(owner, name)} - _removed)
    return hasattr(owner, name)


class Patches(ExitStack):
    def set(self, owner: Any, **replacements: Any) -> None:
        for name in replacements:
            _has(owner, name)
        self.add(owner, **replacements)

    def add(self, owner: Any, **replacements: Any) -> None:
        """As `set`, for attributes that need not exist yet."""
        for name, value in replacements.items():
            if name in vars(owner):
                self.callback(setattr, owner, name, vars(owner)[name])
            else:
                self.callback(delattr, owner, name)
            is_function = isinstance(value, (FunctionType, partial))
            setattr(owner, name, hidden(value) if is_function else value)

    def set_or_remove(self, wanted: bool, owner: Any, **replacements: Any) -> None:
        """For attributes that only some builds of torch have."""
        if wanted:
            return self.set(owner, **replacements)
        self.remove(owner, *replacements)

    def remove(self, owner: Any, *names: str) -> None:
        for name in vars(owner).keys() & names:
            self.callback(setattr, owner, name, vars(owner)[name])
            delattr(owner, name)
            _removed.add(_full_name(owner, name))

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Send calls to `wrapper`, which is given the original before the caller's arguments."""
        if _has(owner, name):
            original = getattr(owner, name)
            self.add(owner, **{name: update_wrapper(partial(wrapper, original), original)})

    def replace_item(self, mapping: MutableMapping[Any, Any], key: Any, value: Any) -> None:
        self.callback(mapping.__setitem__, key, mapping[key])
        mapping[key] = value


def stand_in(original: type, make: Callable[..., Any], *also: type) -> type:
    """A class that passes for `original` in isinstance checks, and builds with `make`."""

    class StandIn(type(original)):  # type: ignore[misc]
        @hidden
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return make(*args, **kwargs) if cls is made else super().__call__(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return issubclass(type(instance), cls)

        def __subclasscheck__(cls, subclass: type) -> bool:
            if cls is made:
                return issubclass(subclass, (original, *also))
            return bool(super().__subclasscheck__(subclass))

    made: type = StandIn(original.__name__, (original,), {"__module__": original.__module__})
    return made


class _ImportWatcher:
    def __init__(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        self.name, self.patch = name, patch

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self.name else None
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            del loader.exec_module
            execute(module)
            if self in sys.meta_path:
                self.patch(module)

        loader.exec_module = execute_and_patch
        return spec


def set_when_imported(patches: Patches, name: str, owner: str, **replacements: Any) -> None:
    """The attributes are those of the class `owner` in module `name`, or the module's if "" is."""

    def install(late: Patches, module: ModuleType) -> None:
        late.set(getattr(module, owner) if owner else module, **replacements)

    when_imported(patches, name, install)


def when_imported(patches: Patches, name: str, install: Callable[[Patches, Any], None]) -> None:
    """Patch a module that is slow to import, or not installed, only once someone imports it."""
    # `patches` may have handed on its list by then.
    patch = partial(install, patches.enter_context(Patches()))
    if name in sys.modules:
        patch(sys.modules[name])
        return
    watcher = _ImportWatcher(name, patch)
    sys.meta_path.insert(0, watcher)
    patches.callback(sys.meta_path.remove, watcher)
