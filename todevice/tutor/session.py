"""`todevice.setup()`, which opens each lesson: choose a real or a simulated GPU, and say which."""

import functools
import os
import re

import torch

from todevice.language import _, sentences
from todevice.simulator import lifecycle
from todevice.simulator.hardware.cards import card_named
from todevice.simulator.hardware.kinds import CUDA, KINDS, MPS, Kind
from todevice.simulator.hardware.machine import Machine
from todevice.simulator.interrupts import WholeBlock
from todevice.tutor import notes
from todevice.tutor.doctor.facts import has_card
from todevice.tutor.notes.frames import ipython
from todevice.tutor.pictures.trace import trace_cell
from todevice.tutor.words import gpu_count

_BACKENDS = ("", "simulated", *KINDS)


@functools.cache  # a simulated machine hides the answer once it runs
def _real_machine() -> tuple[int, str]:
    """How many GPUs PyTorch can use, and a warning if there is a card that it cannot."""
    lifecycle.stop()
    if torch.cuda.is_available():
        if not (why := _failure_to_compute(CUDA)):
            return torch.cuda.device_count(), ""
    elif not has_card():
        return 0, ""
    elif torch.version.cuda is None:
        why = _("this is a CPU-only build of PyTorch")
    elif "CUDA_VISIBLE_DEVICES" in os.environ:
        why = _("CUDA_VISIBLE_DEVICES may be hiding it")
    else:
        why = _("its driver is missing, or too old for this build of PyTorch")
    warning = _(
        "This computer has an NVIDIA card that PyTorch cannot use: {why}. `todevice.doctor()` says "
        "what to do.",
        why=why,
    )
    return 0, warning


@functools.cache
def _real_mac() -> tuple[int, str]:
    """As `_real_machine`. Macs in the cloud often list a GPU on which nothing runs."""
    lifecycle.stop()
    if not torch.backends.mps.is_available():
        return 0, ""
    if why := _failure_to_compute(MPS):
        return 0, _("This Mac has a GPU that PyTorch cannot use: {why}.", why=why)
    return 1, ""


def _failure_to_compute(kind: Kind) -> str:
    """A GPU that PyTorch lists may be full, reserved, or of a kind that it has no kernels for."""
    try:
        torch.ones(1, device=kind.name).neg().item()
    except RuntimeError as error:
        return re.split(r"\n|\. ", str(error))[0]
    return ""


def _say_simulated(kind: Kind, gpus: int, card: str = "") -> None:
    card = card and _(" ({detail})", detail=card)
    if kind.is_built_in:
        print(_("Using a simulated Mac{card}.", card=card))
    else:
        print(
            _("Using a simulated CUDA machine with {gpus}{card}.", gpus=gpu_count(gpus), card=card)
        )


def _keep(machine: Machine, kind: Kind, gpus: int) -> None:
    if machine.kind is not kind:
        raise RuntimeError(
            _(
                "setup() asks for a {wanted}, but `simulate` or `todevice run` has chosen a "
                "{chosen}. Ask for mps in both places, or in neither.",
                wanted=_(kind.computer),
                chosen=_(machine.kind.computer),
            )
        )
    if machine.installed < gpus:
        raise RuntimeError(
            _(
                "setup() asks for {wanted}, but `simulate` or `todevice run` has chosen a machine "
                "with {chosen}. Ask for more there.",
                wanted=gpu_count(gpus),
                chosen=gpu_count(machine.installed),
            )
        )
    _say_simulated(kind, machine.installed)


def setup(gpus: int = 1, *, card: str | None = None, mps: bool = False) -> None:
    """Use real CUDA if this computer has `gpus` GPUs, and a simulated machine if not.

    With `mps=True`, use this Mac's own GPU, or else a simulated Mac. `card`, such as "T4", is the
    one to simulate. Safe to run again. `TODEVICE_BACKEND=simulated` always simulates, and `cuda` or
    `mps` insists on a real GPU in the lessons for that kind. Inside `simulate` or `todevice run`,
    their machine is kept.
    """
    backend = os.environ.get("TODEVICE_BACKEND", "").strip().lower()
    if backend not in _BACKENDS:
        raise ValueError(f"TODEVICE_BACKEND must be 'simulated', 'cuda' or 'mps', not {backend!r}")
    lifecycle.require_gpu_count(gpus, mps)
    kind = MPS if mps else CUDA
    model = "" if card is None else card_named(card, kind).name
    notes.install()
    if shell := ipython():
        shell.register_magic_function(trace_cell, "cell", "trace")
        shell.events.register("post_run_cell", WholeBlock.close_abandoned)
    if machine := lifecycle.temporary_machine():
        return _keep(machine, kind, gpus)

    real, warning = (0, "") if backend == "simulated" else _real_mac() if mps else _real_machine()
    if 0 < gpus <= real or (backend == kind.name and gpus == 0 < real):
        lifecycle.stop()
        if mps:
            print(_("Using this Mac's real GPU ({name}).", name=torch.backends.mps.get_name()))
        else:
            print(
                _(
                    "Using real CUDA: {gpus} ({name}).",
                    gpus=gpu_count(real),
                    name=torch.cuda.get_device_name(0),
                )
            )
        return
    if backend == kind.name:
        lack = _(
            "TODEVICE_BACKEND={kind} asks for real {backend} with {wanted}, but PyTorch finds "
            "{found} here.",
            kind=kind,
            backend=kind.backend,
            wanted=gpu_count(gpus or 1),
            found=gpu_count(real),
        )
        raise RuntimeError(sentences(lack, warning))
    lifecycle.start(gpus, card=card, mps=mps)
    _say_simulated(kind, gpus, model)
    if warning:
        print(warning)
