"""Notices changes to the checking machinery, and undoes them.

It compares identities with those it saw first, so it does not matter how a change was spelt.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from operator import is_
from types import FunctionType, ModuleType
from typing import Any

from todevice.engine.processes.environment import GUARDED

_WHOLE_MODULES = (
    *("builtins", "contextlib", "math"),
    *(f"{__package__}.{name}" for name in ("app", "checking", "guard")),
    *GUARDED,
)
# The simulator patches much of torch itself, so only what checks compare with is watched.
_SOME_NAMES = {
    "numpy": ("isclose", "allclose", "array_equal"),
    "torch": ("equal", "allclose", "isclose", "rand", "randn", "randint", "tensor", "Tensor"),
    "torch.testing": ("assert_close",),
}
_SET_BY_IPYTHON = ("_", "input", "display", "get_ipython", "exit", "quit")
_SHELL_HOOKS = (
    *("input_transformers_cleanup", "input_transformers_post", "ast_transformers"),
    *("run_cell", "run_cell_async", "run_code", "run_ast_nodes", "transform_cell"),
)
_ABSENT = object()


class Guard:
    def __init__(self, kernel: Any) -> None:
        self._modules: dict[str, ModuleType] = {}
        self._spaces: list[tuple[str, Any, dict[str, Any]]] = []
        self._functions: list[tuple[str, FunctionType, Any, Any, Any]] = []
        self._slots: list[tuple[str, Any, str, Any]] = []
        self._lists: list[tuple[str, list, list]] = []
        for label, owner, names in (
            ("IPython", kernel.shell, _SHELL_HOOKS),
            ("the kernel", kernel, ("do_execute", "_check")),
            ("the kernel", kernel.session, ("send",)),
        ):
            for name in names:
                self._slots.append((f"{label}'s {name}", owner, name, vars(owner).get(name)))
                if isinstance(value := getattr(owner, name, None), list):
                    self._lists.append((f"{label}'s {name}", value, list(value)))
        self._adopt_new_modules()

    def counted(self) -> dict[str, Any]:
        """The results of the exercises that the real check library saw pass, by name."""
        library = self._modules.get("todevice.tutor.checks.blocks")
        return library._tally.passed if library else {}

    def restore(self) -> list[str]:
        """Put everything back, and name what had changed."""
        changed = [*self._restore_spaces(), *self._restore_the_rest()]
        self._adopt_new_modules()
        return changed

    def _adopt_new_modules(self) -> None:
        for name in (*_WHOLE_MODULES, *_SOME_NAMES):
            if name in self._modules or not (module := sys.modules.get(name)):
                continue
            self._modules[name] = module
            for each in _SOME_NAMES.get(name, ()):
                self._slots.append((f"{name}.{each}", module, each, vars(module).get(each)))
            if name in _WHOLE_MODULES:
                self._adopt(name, module, name)

    def _adopt(self, label: str, owner: Any, home: str) -> None:
        contents = dict(vars(owner))
        self._spaces.append((label, owner, contents))
        for name, value in contents.items():
            if isinstance(value, type) and value.__module__ == home != "builtins":
                self._adopt(f"{label}.{name}", value, home)
            while isinstance(value, FunctionType):
                state = value.__code__, value.__defaults__, dict(value.__kwdefaults__ or {})
                self._functions.append((f"{label}.{name}", value, *state))
                value = vars(value).get("__wrapped__")

    def _restore_spaces(self) -> Iterator[str]:
        for label, owner, contents in self._spaces:
            now = vars(owner)
            if _is_same(now, contents):
                continue
            for name in [*now, *(contents.keys() - now.keys())]:
                old, new = contents.get(name, _ABSENT), now.get(name, _ABSENT)
                if old is new or _may_change(label, name, old, new):
                    continue
                yield f"{label}.{name}"
                if old is _ABSENT:
                    delattr(owner, name)
                else:
                    setattr(owner, name, old)

    def _restore_the_rest(self) -> Iterator[str]:
        for name, module in self._modules.items():
            if sys.modules.get(name) is not module:
                sys.modules[name] = module
                yield name
        for label, function, code, defaults, keywords in self._functions:
            same = function.__code__ is code and function.__defaults__ is defaults
            now = function.__kwdefaults__ or {}
            if not same or ((now or keywords) and not _is_same(now, keywords)):
                function.__code__, function.__defaults__ = code, defaults
                function.__kwdefaults__ = dict(keywords) or None
                yield label
        for label, owner, name, value in self._slots:
            if vars(owner).get(name) is not value:
                with suppress(KeyError):
                    del vars(owner)[name]
                if value is not None:
                    vars(owner)[name] = value
                yield label
        for label, items, original in self._lists:
            if [*map(id, items)] != [*map(id, original)]:
                items[:] = original
                yield label


def _is_same(now: Mapping[str, Any], before: Mapping[str, Any]) -> bool:
    return (
        len(now) == len(before)
        and all(map(is_, now, before))
        and all(map(is_, now.values(), before.values()))
    )


def _may_change(label: str, name: str, old: object, new: object) -> bool:
    if label == "builtins":  # a new builtin replaces nothing
        return old is _ABSENT or name in _SET_BY_IPYTHON
    if old is not _ABSENT:
        return False
    is_submodule = isinstance(new, ModuleType) and sys.modules.get(f"{label}.{name}") is new
    is_cache = name.startswith("__") and not callable(new)  # such as __warningregistry__
    return is_submodule or is_cache
