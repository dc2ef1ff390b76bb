"""The same starting conditions for every check, whatever the student ran before it.

Each context manager puts back what it found, so a check also leaves no trace in the notebook.
"""

import dis
import os
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stderr
from types import FrameType
from typing import Any

import numpy as np
import torch

from todevice.simulator import RaceWarning
from todevice.simulator.hardware.machine import MPS_FALLBACK
from todevice.simulator.hardware.unified_memory import WATERMARK
from todevice.simulator.operators.cost import allows_tf32

SEED = 0
_MPS_VARIABLES = (MPS_FALLBACK, WATERMARK)


@contextmanager
def fresh_machine(simulation: AbstractContextManager[None]) -> Iterator[None]:
    with ExitStack() as undo:
        _use_torch_defaults(undo)
        _seed(undo)
        undo.enter_context(simulation)
        undo.callback(torch.set_default_device, None)
        torch.cuda.manual_seed_all(SEED)
        torch.mps.manual_seed(SEED)
        yield


@contextmanager
def mps_variables_set_aside() -> Iterator[None]:
    """A student's own settings must not decide a verdict. A check may set them for its machines."""
    before = {name: os.environ.pop(name) for name in _MPS_VARIABLES if name in os.environ}
    try:
        yield
    finally:
        for name in _MPS_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def names_restored(cell: FrameType) -> Iterator[None]:
    """Undo the cell's assignments, so that a check's `x` does not replace the lesson's `x`."""
    names = cell.f_globals
    steps = dis.get_instructions(cell.f_code) if cell.f_locals is names else ()
    assigned = {step.argval for step in steps if step.opname in ("STORE_NAME", "STORE_GLOBAL")}
    before = {name: names[name] for name in assigned if name in names}
    try:
        yield
    finally:
        for name in assigned:
            names.pop(name, None)
        names.update(before)


@contextmanager
def warnings_as_output() -> Iterator[None]:
    """Show warnings on stdout: nbgrader gives no points to a cell that writes to stderr."""
    with warnings.catch_warnings(record=True) as caught, redirect_stderr(sys.stdout):
        warnings.simplefilter("ignore", RaceWarning)  # the check's failure tells of it
        warnings.filterwarnings("ignore", ".* is a placeholder")  # the check chose not to compute
        try:
            yield
        finally:
            for text in dict.fromkeys(f"{w.category.__name__}: {w.message}" for w in caught):
                print(text)


def _seed(undo: ExitStack) -> None:
    undo.callback(random.setstate, random.getstate())
    undo.callback(np.random.set_state, np.random.get_state())
    undo.callback(torch.default_generator.set_state, torch.default_generator.get_state())
    random.seed(SEED)
    np.random.seed(SEED)
    torch.default_generator.manual_seed(SEED)


def _use_torch_defaults(undo: ExitStack) -> None:
    # get_default_device cannot tell "never set" from "cpu", and gives a bare "cuda" an index.
    context = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    undo.callback(torch.set_default_device, context.device if context else None)
    undo.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_device(None)
    torch.set_default_dtype(torch.float32)
    undo.enter_context(torch.enable_grad())
    # The TF32 switches decide modelled times. Torch has an old and a new kind, which must agree.
    undo.callback(setattr, torch.backends.cudnn, "allow_tf32", allows_tf32("conv"))
    torch.backends.cudnn.allow_tf32 = True
    on_cpu: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    lowered = "medium" if on_cpu.fp32_precision == "bf16" else "high"
    undo.callback(setattr, on_cpu, "fp32_precision", on_cpu.fp32_precision)
    undo.callback(
        torch.set_float32_matmul_precision, lowered if allows_tf32("matmul") else "highest"
    )
    torch.set_float32_matmul_precision("highest")  # which sets the CPU's switch too
    on_cpu.fp32_precision = "none"
