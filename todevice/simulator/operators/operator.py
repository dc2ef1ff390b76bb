"""What the rules need to know about an ATen operator.

It is read from the operator's schema and from the native_functions.yaml that ships with torch, so
it follows the installed version.
"""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from typing import Any

import torch
import yaml  # type: ignore[import-untyped]
from torch._C import DispatchKey
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from todevice.simulator.hardware.residence import tensors_in

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

# These share memory with their input or only read its metadata, yet are not marked as views.
_NO_KERNEL = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "is_same_size"}
_NO_KERNEL |= {"_nnz", "is_coalesced", "sparse_dim", "dense_dim", "_coalesced"}
_ONLY_ALLOCATES = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_ONLY_ALLOCATES |= {"resize", "resize_as", "empty_permuted"}
# Under these keys, an operator that has its own gradient is made of other operators.
EXPLICIT_KEYS = (
    DispatchKey.CompositeExplicitAutograd,
    DispatchKey.CompositeExplicitAutogradNonFunctional,
)


class EagerMode(TorchDispatchMode):
    """The base of every dispatch mode in this package."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator would import the compiler, which takes seconds

    @contextmanager
    def on_this_thread(self) -> Iterator[None]:
        """Put the mode on for a block, unless it is on already."""
        if self in _get_current_dispatch_mode_stack():
            yield
            return
        torch._C._push_on_torch_dispatch_stack(self)
        try:
            yield
        finally:
            above = []  # it is not on top if a mode that was entered later is still on
            while (mode := torch._C._pop_torch_dispatch_stack(None)) is not self:
                above.append(mode)
            for mode in reversed(above):
                torch._C._push_on_torch_dispatch_stack(mode)


class Operator:
    def __init__(self, overload: OpOverload) -> None:
        schema = overload._schema
        self.overload = overload
        self.run: Callable[..., Any] = overload._op
        self.full_name = schema.name.partition("::")[2]
        self.overload_name = schema.overload_name
        # add, add_ and __iand__, __and__ follow the same rules.
        name = self.full_name
        self.name = name if name.endswith("__") else name.removesuffix("_")
        self.arguments = schema.arguments
        self.names = [argument.name for argument in self.arguments]
        self.outs = [argument.name for argument in self.arguments if argument.is_out]
        self.written = [a.name for a in self.arguments if a.alias_info and a.alias_info.is_write]
        self.takes_device = "device" in self.names
        self.is_pointwise = torch.Tag.pointwise in overload.tags
        self.is_random = torch.Tag.nondeterministic_seeded in overload.tags
        self.launches_nothing = (
            overload.is_view
            or self.name in _NO_KERNEL
            or (torch.Tag.inplace_view in overload.tags and "resize" not in name)
        )
        self.only_allocates = self.name in _ONLY_ALLOCATES
        self.reads_only_shapes = (
            self.only_allocates or name.endswith("_like") or name.startswith("new_")
        )
        # Such operators are normally taken apart before dispatch, but not in inference mode.
        self.is_implicit = self.has_kernel(DispatchKey.CompositeImplicitAutograd) and not any(
            map(self.has_kernel, (DispatchKey.CPU, *EXPLICIT_KEYS))
        )

    def has_kernel(self, key: DispatchKey) -> bool:
        name = self.overload.name()
        return torch._C._dispatch_has_kernel(name) and (
            torch._C._dispatch_has_kernel_for_dispatch_key(name, key)
        )

    def bind(self, args: Args, kwargs: Kwargs) -> Kwargs:
        """Every argument by its name in the schema, defaults included."""
        bound = {argument.name: argument.default_value for argument in self.arguments}
        return bound | dict(zip(self.names, args, strict=False)) | kwargs

    def written_tensors(self, args: Args, kwargs: Kwargs) -> list[torch.Tensor]:
        given = dict(zip(self.names, args, strict=False)) | kwargs if self.written else {}
        return tensors_in([given.get(name) for name in self.written])

    def named_tensors(self, bound: Kwargs, names: list[str]) -> list[tuple[str, torch.Tensor]]:
        return [(name, tensor) for name in names for tensor in tensors_in([bound[name]])]


_described: dict[int, Operator] = {}  # by id: hashing an overload runs Python code


def describe(overload: OpOverload) -> Operator:
    operator = _described.get(id(overload))
    if operator is None:
        operator = _described[id(overload)] = Operator(overload)
    return operator


@dataclass(frozen=True)
class CudaKernel:
    """Whether an operator's generated CUDA wrapper checks devices, and the wrapper's name."""

    checks_devices: bool
    wrapper: str


@functools.cache
def _entry_texts() -> dict[str, str]:
    """Parsing the whole file takes half a second, so entries stay text until they are needed."""
    path = resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = re.split(r"^(?=- func: )", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {text.removeprefix("- func: ").partition("(")[0]: text for text in entries[1:]}


def entry_of(name: str) -> dict[str, Any]:
    text = _entry_texts().get(name)
    return yaml.safe_load(text)[0] if text else {}


def backends_of(entry: dict[str, Any]) -> set[str]:
    """The dispatch keys for which an entry names a kernel."""
    keys = {key.strip() for keys in entry.get("dispatch", {}) for key in keys.split(",")}
    return keys | {"CPU", "CUDA"} if "ufunc_inner_loop" in entry else keys


@functools.cache
def cuda_kernel(operator: Operator) -> CudaKernel | None:
    """None for an operator that CUDA runs by calling other operators."""
    name, overload = operator.full_name, operator.overload_name
    entry = entry_of(f"{name}.{overload}" if overload else name)
    delegate = entry_of(entry.get("structured_delegate", ""))
    if "CUDA" not in backends_of(entry) | backends_of(delegate):
        return None
    if operator.outs:
        name += "_out"
    if entry.get("structured") or delegate:
        wrapper = f"{name}_{overload}" if overload else name
    else:
        wrapper = f"{overload}_{name}"
    return CudaKernel(entry.get("device_check") != "NoCheck", wrapper)
