"""A short note after a device error: what was where, on which line, and the likely fix.

The note is worked out after the error, from the traceback's frames and their source, so it costs
nothing until then and is the same on real CUDA. It is added where errors are shown, and not with
`add_note`, so code that catches the error sees just what PyTorch raised.

This file picks the rule for an error and shows its note. `mismatch`, `hardware`, `misuse`, `mps`
and `distributed` have the rules.
"""

import ast
import linecache
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any

import torch

from todevice.simulator.lines import is_library
from todevice.simulator.tracebacks import entries_of, prune
from todevice.tutor.notes import distributed, hardware, mismatch, misuse, mps
from todevice.tutor.notes.frames import Scene, ipython
from todevice.tutor.notes.text import Note

_KEPT_AS = "_device_note"
_MIXED = (
    r"Expected all tensors to be on the same device|Input type \(.*\) and \w+ type"
    r"|Input and \w+ tensors are not at the same device|indices should be either on cpu"
    r"|expected self and mask to be on the same device|Expected out tensor to have device"
    r"|Expected query, key, and value to have the same device|expected device \S+ but got device"
    r"|masked_fill_: Expected inputs to be on same device"
)
# PyTorch has few exception types, so an error is known by the start of its message.
_RULES: dict[str, Callable[[Scene], Note | None]] = {
    **distributed.RULES,
    _MIXED: mismatch.mixed_devices,
    mismatch.ONLY_ON_MPS: mismatch.mixed_devices,
    r"Found no NVIDIA driver|No CUDA GPUs are available": hardware.no_gpu,
    r"Torch not compiled with CUDA": mps.no_cuda,
    r"PyTorch is not linked with support for mps": mps.no_mps,
    r"Could not run 'aten::\S+' with arguments from the 'MPS' backend": mps.no_mps,
    r"Invalid device id": hardware.no_such_gpu,
    r"Attempting to deserialize object on (a )?CUDA": mps.saved_on_cuda,
    r"CUDA error: device-side assert": hardware.failed_kernel,
    r"CUDA out of memory": hardware.out_of_memory,
    r"can't convert (cuda|mps):\d+ device type tensor to numpy": misuse.numpy_on_a_gpu,
    r"can't optimize a non-leaf Tensor": misuse.optimizing_a_copy,
    r"'NoneType' object|unsupported operand type.*'NoneType'": misuse.gradient_of_a_copy,
    r"legacy constructor expects device type": misuse.legacy_constructor,
    r"Invalid device string|Expected one of cpu, cuda": misuse.misspelt_device,
    r"Cannot convert a (MPS Tensor to float64|float64 Tensor to MPS)": mps.no_float64,
    r"float64 is not supported on MPS": mps.no_float64,
    r"Trying to convert ComplexDouble to the MPS|Undefined type ComplexDouble": mps.no_complex128,
    r"MPS device does not support linear for|Convolution is supported only for": mps.not_a_float,
    r"Mismatched Tensor types in NNPack": mps.mixed_devices_or_dtypes,
    r"The operator '\S+' is not currently implemented for the MPS": mps.no_kernel,
    r"Adaptive pool MPS|LSTM with projections .* MPS|scaled_dot_\w+ for MPS": mps.kernel_limit,
    r"index -?\d+ is out of bounds": mps.late_index,
    r"MPS backend out of memory|Invalid buffer size": mps.out_of_memory,
}
_INSTALLED = "shows_device_notes"  # an attribute of our hooks, so that none is installed twice
_is_on = True


def explain(on: bool = True) -> None:
    """Switch the notes that follow device errors on or off. `setup()` keeps the choice."""
    global _is_on
    if not isinstance(on, bool):
        raise TypeError(f"explain takes True or False, not {on!r}")
    _is_on = on
    install()


def is_explaining() -> bool:
    return _is_on


@contextmanager
def explaining(on: bool) -> Iterator[None]:
    """Switch the notes on or off while one script runs."""
    global _is_on
    before = _is_on, sys.excepthook
    _is_on = on
    _hook_python()
    try:
        yield
    finally:
        _is_on, sys.excepthook = before


def install() -> None:
    """Show notes under tracebacks from now on, in IPython or in a script. Safe to call again."""
    if shell := ipython():
        _hook_ipython(shell)
    else:
        _hook_python()


def note_for(error: BaseException, in_check: bool = False) -> str:
    """The note, or "". The first answer is kept with the error, since variables change later."""
    if _KEPT_AS not in vars(error):
        try:
            with torch._C.DisableTorchFunction():
                note = _worked_out(error, in_check)
        except Exception:  # a missing note is better than a second error on top of the first
            note = ""
        if not (note or in_check):
            return ""
        vars(error)[_KEPT_AS] = note
    return vars(error)[_KEPT_AS]


def _worked_out(error: BaseException, in_check: bool) -> str:
    message = error.args[0] if error.args and type(error.args[0]) is str else ""
    rule = next((rule for words, rule in _RULES.items() if re.match(words, message)), None)
    if rule is None:
        return ""
    scene = Scene(error, message, in_check)
    if scene.spots and isinstance(scene.spots[0].node, ast.Raise):
        return ""  # the student's own error, whatever it says
    note = rule(scene)
    return note.text(str(scene.spots[0]) if scene.spots else "") if note else ""


def note_lines(error: BaseException) -> list[str]:
    note = note_for(error) if _is_on else ""
    return ["", *note.splitlines()] if note else []


def _hook_ipython(shell: Any) -> None:
    """Not with `set_custom_exc`: it has one slot, which belongs to the user."""
    lay_out, show = shell.showtraceback, shell._showtraceback
    if hasattr(lay_out, _INSTALLED):
        return

    def tidy_first(*args: Any, **kwargs: Any) -> None:
        tidy(sys.exception())
        lay_out(*args, **kwargs)

    def add_note(kind: type, error: BaseException, lines: Any) -> None:
        # A check lays out its own errors, with the note.
        if isinstance(error, Exception) and "_render_traceback_" not in vars(error):
            getattr(lines, "stb", lines).extend(note_lines(error))  # Colab wraps the list
        show(kind, error, lines)

    setattr(tidy_first, _INSTALLED, True)
    shell.showtraceback, shell._showtraceback = tidy_first, add_note


def _hook_python() -> None:
    show = sys.excepthook
    if hasattr(show, _INSTALLED):
        return

    def excepthook(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> Any:
        tidy(error)
        show(kind, error, error.__traceback__)
        for line in note_lines(error):
            print(line, file=sys.stderr)

    setattr(excepthook, _INSTALLED, True)
    sys.excepthook = excepthook


def tidy(error: BaseException | None) -> None:
    """Make the tracebacks of an error and its causes read as they would on a GPU."""
    seen: set[int] = set()
    while error is not None and id(error) not in seen and not os.getenv("TODEVICE_FULL_TRACEBACKS"):
        seen.add(id(error))
        prune(error)
        _drop_first_calls(error)
        error = error.__context__ if error.__cause__ is None else error.__cause__


def _drop_first_calls(error: BaseException) -> None:
    """Under a function mode, each of torch's Python functions is called twice: it hands itself to
    `handle_torch_function`. The first frame joins the traceback after the simulator has pruned it.
    """
    kept: TracebackType | None = None
    handed_over = False
    for entry in reversed(entries_of(error)):
        # A decorator's frame is doubled along with the function that it wraps.
        doubled = handed_over and kept and kept.tb_frame.f_code is entry.tb_frame.f_code
        handed_over = _hands_over(entry)
        if not (handed_over or doubled):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = kept


def _hands_over(entry: TracebackType) -> bool:
    code = entry.tb_frame.f_code
    return (
        "handle_torch_function" in code.co_names
        and is_library(code.co_filename)
        and "handle_torch_function(" in linecache.getline(code.co_filename, entry.tb_lineno or 0)
    )
