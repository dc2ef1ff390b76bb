"""For checks: find where an answer differs from what is wanted, and put that into words.

The answer's own `==` is never called: containers are walked, and a leaf is compared only once its
exact type is known. Devices are ignored here, so that a wrong value and a wrong place get
different messages.
"""

import inspect
import math
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from todevice.language import _, ngettext
from todevice.tracing import Count, Modelled
from todevice.tutor.search import Parts, Walker

_PLAIN = (bool, int, float, str, bytes, type(None), torch.dtype)
_SHOWN_VALUES = 8
_short = reprlib.Repr()
_short.maxstring = _short.maxother = 70


@dataclass(frozen=True)
class Difference:
    """Where two values differ (such as `['images'][0]`), and what each has there."""

    path: str
    saw: str
    wanted: str


def describe(value: object) -> str:
    """A short noun phrase for any value."""
    value = _unwrap(value) if isinstance(value, Count | Modelled) else value
    if value is None:
        return "None"
    if isinstance(value, torch.Tensor):
        return _(
            "a tensor of shape {shape} on {device}", shape=tuple(value.shape), device=value.device
        )
    if isinstance(value, np.ndarray):
        return _("a NumPy array of shape {shape}", shape=value.shape)
    if isinstance(value, torch.device):
        return _("the torch.device {value}", value=value)
    if isinstance(value, list | tuple | Mapping):
        count = len(value)
        return ngettext(
            "a {kind} of {n} item", "a {kind} of {n} items", count, kind=_kind(value), n=count
        )
    if type(value) in _PLAIN:
        return _("{value} (type {name})", value=_short.repr(value), name=type(value).__name__)
    if inspect.isroutine(value):
        return _("the function `{name}` itself (to call it, add `()`)", name=value.__name__)
    if isinstance(value, torch.cuda.device):
        return _("a torch.cuda.device, which is for `with` blocks and is not a torch.device")
    return _("an object of type {name}", name=type(value).__name__)


def movable_tensors(value: object) -> Iterator[tuple[str, torch.Tensor]]:
    """Each tensor in a nested batch, a module or an optimizer's state, with the path to it."""
    for path, part in Walker(complete=True).walk([("", value)], _movable_parts):
        if isinstance(part, torch.Tensor):
            yield "".join(path), part


def _movable_parts(value: object) -> Parts:
    """A check runs the answer anyway, so it asks each object, as the student's own code would."""
    if isinstance(value, torch.nn.Module):
        return [(f".{k}", part) for k, part in (*value.named_parameters(), *value.named_buffers())]
    if isinstance(value, torch.optim.Optimizer):
        # PyTorch keeps the step counter on the CPU on purpose.
        states = value.state.values()
        return [(f".state[{k!r}]", v) for each in states for k, v in each.items() if k != "step"]
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", item) for key, item in value.items()]
    items = value if isinstance(value, list | tuple) else ()
    return [(f"[{index}]", item) for index, item in enumerate(items)]


def differences(
    actual: Any, expected: Any, rtol: float, atol: float, path: str = ""
) -> Iterator[Difference]:
    """The places where `actual` is not `expected`, in order. Take the first and stop."""
    kind = _kind(expected)
    if kind is None:
        raise TypeError(f"a check cannot compare with {describe(expected)}")
    actual, expected = _unwrap(actual), _unwrap(expected)
    if _kind(actual) != kind and (kind, _kind(actual)) != ("float", "int"):
        arrays = {"tensor": _("a tensor"), "NumPy array": _("a NumPy array")}
        wanted = arrays.get(kind) or describe(expected)
        yield Difference(path, describe(actual), wanted)
    elif kind in ("tensor", "NumPy array"):
        yield from _array_differences(actual, expected, rtol, atol, path)
    elif kind == "dict":
        if sorted(map(repr, actual)) != sorted(map(repr, expected)):
            keys = (
                _("the keys {keys}", keys=_short.repr(list(each))) for each in (actual, expected)
            )
            yield Difference(path, *keys)
            return
        for key in expected:
            yield from differences(actual[key], expected[key], rtol, atol, f"{path}[{key!r}]")
    elif kind in ("list", "tuple"):
        if len(actual) != len(expected):
            yield Difference(path, describe(actual), describe(expected))
            return
        for index, item in enumerate(expected):
            yield from differences(actual[index], item, rtol, atol, f"{path}[{index}]")
    elif kind == "float":
        both_nan = math.isnan(actual) and math.isnan(expected)
        if not (both_nan or math.isclose(actual, expected, rel_tol=rtol, abs_tol=atol)):
            yield Difference(path, repr(actual), repr(expected))
    elif actual != expected:
        yield Difference(path, _short.repr(actual), _short.repr(expected))


def _unwrap(value: Any) -> Any:
    if type(value) in (Count, Modelled):  # a trace's figures
        return int(value) if type(value) is Count else float(value)
    return value.item() if isinstance(value, np.generic) else value


def _kind(value: object) -> str | None:
    """Leaves go by their exact type, since a subclass can redefine what equal means."""
    exact = type(_unwrap(value))
    if exact in (torch.Tensor, torch.nn.Parameter):
        return "tensor"
    if exact is np.ndarray:
        return "NumPy array"
    if exact in _PLAIN:
        return exact.__name__
    for family, name in ((torch.device, "device"), (Mapping, "dict"), (list, "list")):
        if isinstance(value, family):
            return name
    return "tuple" if isinstance(value, tuple) else None


def _array_differences(
    actual: Any, expected: Any, rtol: float, atol: float, path: str
) -> Iterator[Difference]:
    if tuple(actual.shape) != tuple(expected.shape):
        yield Difference(
            path,
            _("shape {shape}", shape=tuple(actual.shape)),
            _("shape {shape}", shape=tuple(expected.shape)),
        )
        return
    if actual.dtype != expected.dtype:
        yield Difference(
            path, _("dtype {dtype}", dtype=actual.dtype), _("dtype {dtype}", dtype=expected.dtype)
        )
        return
    saw, wanted = _as_numpy(actual), _as_numpy(expected)
    if wanted.dtype.kind in "fc":
        wrong = ~np.isclose(saw, wanted, rtol=rtol, atol=atol, equal_nan=True)
    else:
        wrong = saw != wanted
    if not wrong.any():
        return
    if wanted.size <= _SHOWN_VALUES:
        yield Difference(path, *_numbers(saw, wanted))
        return
    first = tuple(int(i) for i in np.argwhere(wrong)[0])
    seen, right = _numbers(saw[first], wanted[first])
    seen = _(
        "{value} at {index} ({count} of {total} values differ)",
        value=seen,
        index=list(first),
        count=int(wrong.sum()),
        total=wanted.size,
    )
    yield Difference(path, seen, right)


def _as_numpy(array: torch.Tensor | np.ndarray) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    tensor = array.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _numbers(*arrays: np.ndarray) -> list[str]:
    """To six decimals, or to as many as it takes to tell them apart."""
    for digits in (6, 20):
        texts = [np.array2string(np.asarray(a), separator=", ", precision=digits) for a in arrays]
        if len(set(texts)) > 1:
            break
    return [" ".join(text.split()) for text in texts]
