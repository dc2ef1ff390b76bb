"""What the doctor observes: the computer, NVIDIA's driver, and the answers of PyTorch's probe."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from todevice.language import _, sentences
from todevice.tutor.doctor import probe

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
_PROBE_TIMEOUT_S = 180  # a first import of torch from a network disk takes minutes
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR_ID = "0x10de"
_DRIVER_TIMEOUT_S = 20
_ROW = re.compile(r"(?P<driver>\d+\.[\d.]+), (?P<name>.+?)(?:, (?:(\d+)\.(\d+)|\[?N/A\]?))?")
_run: Any = partial(subprocess.run, stdin=subprocess.DEVNULL, capture_output=True)


@dataclass(frozen=True)
class NvidiaCard:
    name: str
    capability: tuple[int, int] | None = None


@dataclass(frozen=True)
class Driver:
    """The answer of `nvidia-smi`, which lists cards whatever CUDA_VISIBLE_DEVICES says."""

    version: str = ""
    cards: tuple[NvidiaCard, ...] = ()
    error: str = ""

    @property
    def series(self) -> int | None:
        return int(self.version.partition(".")[0]) if self.version else None


@dataclass(frozen=True)
class VisibleGpu:
    name: str
    capability: tuple[int, int]
    memory: int


@dataclass(frozen=True)
class TorchFacts:
    version: str = ""
    cuda: str | None = None
    hip: str | None = None
    missing: bool = False
    import_error: str = ""
    cuda_error: str = ""
    gpus: tuple[VisibleGpu, ...] = ()
    architectures: tuple[str, ...] = ()
    mps_built: bool = False
    smoke: Mapping[str, str] = field(default_factory=dict)  # by device: what went wrong, or ""


@dataclass(frozen=True)
class Facts:
    torch: TorchFacts
    system: str = "Linux"
    processor: str = "x86_64"
    python: str = ""
    has_card: bool = False
    driver: Driver | None = None
    visible_devices: str | None = None
    gpus_when_unhidden: int = 0  # asked only if the variable is set and PyTorch sees no GPU
    loaded_version: str = ""  # of the torch that the caller has already imported


def gather() -> Facts:
    # Not imported here: the doctor must work when torch is what is broken.
    lifecycle = sys.modules.get("todevice.simulator.lifecycle")
    environment = lifecycle.real_environment() if lifecycle else dict(os.environ)
    torch = _ask_torch(environment, smoke_test=True)
    visible = environment.pop(VISIBLE_DEVICES, None)
    maybe_hidden = visible is not None and torch.cuda_error
    # No smoke test: on a shared machine, hidden GPUs are someone else's.
    unhidden = _ask_torch(environment, smoke_test=False).gpus if maybe_hidden else ()
    return Facts(
        torch=torch,
        system=platform.system(),
        processor=platform.machine(),
        python=_(
            "{version}, in the environment {name}",
            version=platform.python_version(),
            name=Path(sys.prefix).name,
        ),
        has_card=has_card(),
        driver=ask_driver(),
        visible_devices=visible,
        gpus_when_unhidden=len(unhidden),
        loaded_version=str(getattr(sys.modules.get("torch"), "__version__", "")),
    )


def _ask_torch(environment: dict[str, str], smoke_test: bool) -> TorchFacts:
    output, ending = _run_probe(environment, smoke_test)
    answers: dict[str, Any] = {}
    for line in output.splitlines():
        if line.startswith(probe.MARK) and line.endswith("}"):
            answers |= json.loads(line.removeprefix(probe.MARK))
    testing = answers.pop("testing", "")
    if not answers.pop("finished", False):
        if testing:
            answers["smoke"] = {**answers.get("smoke", {}), testing: ending}
        else:
            uses_cuda = answers.get("cuda") or answers.get("hip")
            answers["cuda_error" if uses_cuda else "import_error"] = ending
    gpus = [
        VisibleGpu(**gpu | {"capability": tuple(gpu["capability"])})
        for gpu in answers.pop("gpus", ())
    ]
    architectures = tuple(answers.pop("architectures", ()))
    return TorchFacts(**answers, gpus=tuple(gpus), architectures=architectures)


def _run_probe(environment: dict[str, str], smoke_test: bool) -> tuple[str, str]:
    """The probe's output, and how it ended, in case that was too early."""
    command = [sys.executable, "-c", f"from {probe.__name__} import main; main({smoke_test})"]
    try:
        done = _run(command, env=environment, timeout=_PROBE_TIMEOUT_S)
    except subprocess.TimeoutExpired as late:
        output = (late.stdout or b"").decode(errors="replace")
        return output, _(
            "{program} gave no answer in {seconds} seconds.",
            program="Python",
            seconds=_PROBE_TIMEOUT_S,
        )
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    ending = sentences(
        _("Python stopped with status {status}.", status=done.returncode), last_words
    )
    return done.stdout.decode(errors="replace"), ending


def has_card() -> bool:
    """A quick look that runs no program. Only on Linux does it find a card with no driver."""
    if shutil.which("nvidia-smi"):
        return True
    try:
        vendors = [file.read_text(encoding="ascii") for file in _PCI_DEVICES.glob("*/vendor")]
    except OSError:  # some containers list devices that they do not let us read
        return False
    return _NVIDIA_VENDOR_ID in map(str.strip, vendors)


def ask_driver() -> Driver | None:
    """None if there is no `nvidia-smi`, which comes with the driver."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return None
    driver = _query(program, "driver_version,name,compute_cap")
    # An old driver does not know the last field.
    return _query(program, "driver_version,name") if "compute_cap" in driver.error else driver


def _query(program: str, fields: str) -> Driver:
    command = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        done = _run(command, timeout=_DRIVER_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return Driver(
            error=_(
                "{program} gave no answer in {seconds} seconds.",
                program="nvidia-smi",
                seconds=_DRIVER_TIMEOUT_S,
            )
        )
    except OSError as error:
        return Driver(error=_("nvidia-smi could not be run: {error}", error=error))
    output = b"\n".join([done.stdout, done.stderr]).decode(errors="replace")
    rows = [row for line in output.splitlines() if (row := _ROW.fullmatch(line.strip()))]
    if not rows:
        return Driver(error=" ".join(output.split()) or _("nvidia-smi printed nothing."))
    cards = [
        NvidiaCard(row["name"], (int(row[3]), int(row[4])) if row[3] else None) for row in rows
    ]
    return Driver(rows[0]["driver"], tuple(cards))
