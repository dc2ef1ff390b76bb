"""From the doctor's facts to a cause and the next steps.

The rules go from the bottom of the stack up, and the first that applies decides: a better build
does not help until there is a driver.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from todevice.language import N_, _, sentences
from todevice.tutor.doctor.facts import VISIBLE_DEVICES, Facts

# From NVIDIA's table of minor version compatibility, by CUDA's major version.
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
# From PyTorch's CUDA support matrix, for releases 2.10 to 2.16.
_OLDEST_CARD = (5, 0)  # Maxwell, in the CUDA 12.6 build, whose last release is 2.14
_OLDEST_CARD_OF_CUDA_13 = (7, 5)  # Turing
_OLDEST_CARD_BEYOND_CUDA_12_6 = (10, 0)  # Blackwell

_UPDATE_DRIVER = N_(
    "Update the NVIDIA driver to version {version} or newer (nvidia.com/drivers, or your system's "
    "packages), and restart the computer."
)
_NOTHING_TO_DO = N_("Nothing to fix. The lessons run here on a simulated CUDA machine.")
_RESTART = N_("Restart the computer. If that does not help, install the NVIDIA driver again.")
_CONTAINER = N_("In a container, start it with access to the GPU, as in `docker run --gpus all`.")


@dataclass(frozen=True)
class Diagnosis:
    """`cause` is a short name, and the student reads `summary` and `steps`."""

    cause: str
    summary: str
    steps: Sequence[str]
    needs_fixing: bool = True


def diagnose(facts: Facts) -> Diagnosis:
    rules = (_torch_unusable, _stale_kernel, _mac, _visible_gpus, _hidden, _driver, _build)
    return next(filter(None, (rule(facts) for rule in rules)), None) or _unknown(facts)


def _torch_unusable(facts: Facts) -> Diagnosis | None:
    if facts.torch.missing:
        start = _start_command(facts)
        step = _(
            "In the course's folder, run `{start}`. It installs PyTorch and opens the lessons.",
            start=start,
        )
        return Diagnosis("no-torch", _("PyTorch is not installed for this Python."), [step])
    if error := facts.torch.import_error or facts.torch.smoke.get("cpu"):
        steps = [
            _("If this folder holds a file of yours named torch.py, rename it."),
            _reinstall(facts),
        ]
        return Diagnosis(
            "broken-torch", _("PyTorch is installed but does not work: {error}", error=error), steps
        )
    return None


def _stale_kernel(facts: Facts) -> Diagnosis | None:
    if facts.loaded_version in ("", facts.torch.version):
        return None
    summary = _(
        "This notebook still uses PyTorch {loaded_version}, which has been replaced.",
        loaded_version=facts.loaded_version,
    )
    return Diagnosis("stale-kernel", summary, [_("Restart the kernel.")])


def _mac(facts: Facts) -> Diagnosis | None:
    if facts.system != "Darwin":
        return None
    error = facts.torch.smoke.get("mps")
    if error == "":
        summary = _('A Mac has no CUDA. Its own GPU works: in your projects, use the device "mps".')
        return Diagnosis("mac-mps", summary, [_(_NOTHING_TO_DO)], needs_fixing=False)
    if error:
        why, step = _("failed the test: {error}", error=error), _("update macOS")
    elif facts.processor != "arm64":
        why = _("needs Apple silicon, and this Python is for Intel.")
        step = _("use a Mac with an M-series chip, and an arm64 Python")
    elif not facts.torch.mps_built:
        why, step = (
            _("is not in this build of PyTorch."),
            _("install the usual build from pytorch.org"),
        )
    else:
        why, step = _("is not available."), _("update macOS, and work outside any virtual machine")
    steps = [
        sentences(_(_NOTHING_TO_DO), _("To get mps for your own projects, {step}.", step=step))
    ]
    return Diagnosis(
        "mac-no-mps", _("A Mac has no CUDA. Apple's own GPU, mps, {why}", why=why), steps, False
    )


def _visible_gpus(facts: Facts) -> Diagnosis | None:
    torch = facts.torch
    if not torch.gpus:
        return None
    for index, gpu in enumerate(torch.gpus):
        error = torch.smoke.get(f"cuda:{index}")
        name = f"cuda:{index} ({gpu.name})"
        if not error:
            continue
        if "out of memory" in error or "busy or unavailable" in error:
            step = _(
                "Run `nvidia-smi` to see what is using it. Shut down your other notebooks, or "
                "choose a free GPU with CUDA_VISIBLE_DEVICES."
            )
            return Diagnosis(
                "busy", _("{name} is full, or in use by another program.", name=name), [step]
            )
        if torch.cuda and ("no kernel image" in error or _lacks_code_for(gpu.capability, facts)):
            summary = _(
                "This build of PyTorch has no kernels for {name}, whose compute capability is "
                "{major}.{minor}. It has: {architectures}.",
                name=name,
                major=gpu.capability[0],
                minor=gpu.capability[1],
                architectures=" ".join(torch.architectures),
            )
            return _old_card(facts) or Diagnosis("no-kernels", summary, _steps_to_a_match(facts))
        steps = [_("Restart the computer."), _("If it still fails: {step}", step=_reinstall(facts))]
        return Diagnosis(
            "smoke-failed", _("PyTorch sees {name}, but it failed the test.", name=name), steps
        )
    summary = (
        _("Your GPU works.")
        if len(torch.gpus) == 1
        else _("Your {count} GPUs work.", count=len(torch.gpus))
    )
    if facts.visible_devices is not None and facts.driver:
        hidden = len(facts.driver.cards) - len(torch.gpus)
        if hidden > 0:
            summary = sentences(
                summary, _("CUDA_VISIBLE_DEVICES hides {count} more.", count=hidden)
            )
    step = _(
        "Nothing to fix. The lessons use real CUDA, and simulate only what this computer lacks."
    )
    return Diagnosis("works", summary, [step], needs_fixing=False)


def _lacks_code_for(capability: tuple[int, int], facts: Facts) -> bool:
    """sm_XY runs on X.Y and later cards of series X; compute_XY runs on any later card."""
    for architecture in facts.torch.architectures:
        kind, _underscore, number = architecture.partition("_")
        built = divmod(int(number.rstrip("af")), 10)
        if built <= capability and (kind == "compute" or built[0] == capability[0]):
            return False
    return bool(facts.torch.architectures)


def _old_card(facts: Facts) -> Diagnosis | None:
    if (_capability(facts) or _OLDEST_CARD) >= _OLDEST_CARD:
        return None
    summary = _("This NVIDIA card is too old for every current build of PyTorch.")
    return Diagnosis("card-too-old", summary, [_(_NOTHING_TO_DO)], needs_fixing=False)


def _hidden(facts: Facts) -> Diagnosis | None:
    if not facts.gpus_when_unhidden:
        return None
    summary = _(
        "CUDA_VISIBLE_DEVICES is {visible_devices}, which hides every GPU. Without it, PyTorch "
        "finds {gpus_when_unhidden}.",
        visible_devices=repr(facts.visible_devices),
        gpus_when_unhidden=facts.gpus_when_unhidden,
    )
    unset = "`unset " + VISIBLE_DEVICES + "`"
    if facts.system == "Windows":
        unset = _("`Remove-Item Env:CUDA_VISIBLE_DEVICES` in PowerShell")
    step = _(
        "Run {unset}, then start JupyterLab from that terminal. If your notebook sets the "
        "variable, remove that line and restart the kernel. On a cluster, leave it alone and ask "
        "the scheduler for a GPU.",
        unset=unset,
    )
    return Diagnosis("hidden", summary, [step])


def _driver(facts: Facts) -> Diagnosis | None:
    driver, torch = facts.driver, facts.torch
    if torch.hip:
        return None
    if driver and driver.error:
        summary = _("The NVIDIA driver does not work. nvidia-smi says: {error}", error=driver.error)
        return Diagnosis("broken-driver", summary, [sentences(_(_RESTART), _(_CONTAINER))])
    if driver or (torch.cuda and "no NVIDIA driver" not in torch.cuda_error):
        return None  # a driver may be there without nvidia-smi
    install = _("install the driver (nvidia.com/drivers, or your system's packages) and restart")
    if facts.has_card:
        steps = [
            sentences(
                _(
                    "As administrator, {install}. You do not need the CUDA toolkit.",
                    install=install,
                ),
                _(_CONTAINER),
            )
        ]
        if not torch.cuda:
            steps.append(_("Run this test again: you will also need a CUDA build of PyTorch."))
        return Diagnosis("no-driver", _("This computer has an NVIDIA card, but no driver."), steps)
    build = _("A CUDA build needs both.") if torch.cuda else _("PyTorch is a CPU-only build.")
    summary = sentences(_("CUDA is not available: no NVIDIA card or driver was found."), build)
    steps = [
        sentences(
            _(_NOTHING_TO_DO),
            _("If you know that this computer has an NVIDIA card, {install}.", install=install),
        )
    ]
    return Diagnosis("no-gpu", summary, steps, needs_fixing=False)


def _build(facts: Facts) -> Diagnosis | None:
    torch, driver = facts.torch, facts.driver
    if not torch.cuda and driver and driver.cards:
        summary = _("Your NVIDIA card has a driver, but this build of PyTorch is CPU-only.")
        if torch.hip:
            summary = _(
                "Your NVIDIA card has a driver, but this build of PyTorch is for AMD cards (ROCm)."
            )
        return _old_card(facts) or Diagnosis("cpu-build", summary, _steps_to_a_match(facts))
    needed = _oldest_driver(torch.cuda)
    known_old = bool(driver and driver.series and needed and driver.series < needed)
    if not known_old and "too old" not in torch.cuda_error:
        return None
    summary = _(
        "The NVIDIA driver is too old for this build of PyTorch (CUDA {cuda}).", cuda=torch.cuda
    )
    if needed:
        summary = sentences(summary, _("It needs version {version} or newer.", version=needed))
    steps = _steps_for_an_old_driver(facts)
    return _old_card(facts) or Diagnosis("old-driver", summary, steps)


def _unknown(facts: Facts) -> Diagnosis:
    summary = _(
        "PyTorch cannot start the GPU. It says: {error}",
        error=facts.torch.cuda_error or _("nothing"),
    )
    step = _("See that your AMD card and its driver suit this build, at pytorch.org/get-started.")
    return Diagnosis(
        "unknown", summary, [step if facts.torch.hip else sentences(_(_RESTART), _(_CONTAINER))]
    )


def _oldest_driver(cuda: str | None) -> int | None:
    return _OLDEST_DRIVER.get(int(cuda.partition(".")[0])) if cuda else None


def _start_command(facts: Facts) -> str:
    return "py start.py" if facts.system == "Windows" else "python3 start.py"


def _reinstall(facts: Facts) -> str:
    return _(
        "Close JupyterLab, delete the course's .venv folder, and run `{command}` to install "
        "everything again. Your answers are in work/, and stay.",
        command=_start_command(facts),
    )


def _steps_to_a_match(facts: Facts) -> list[str]:
    """What to install when the build does not suit the card."""
    if usable := _builds_for_card_and_driver(facts):
        return [_install(usable[0], facts)]
    best = _builds_for_card(facts)[0]
    return [_(_UPDATE_DRIVER, version=_oldest_driver(best)), _install(best, facts)]


def _steps_for_an_old_driver(facts: Facts) -> list[str]:
    needed = _oldest_driver(facts.torch.cuda)
    if needed is None or facts.driver is None:
        return [_("Update the NVIDIA driver, and restart the computer.")]
    if needed not in map(_oldest_driver, _builds_for_card(facts)):
        return _steps_to_a_match(facts)  # a new driver alone would not help this card
    usable = _builds_for_card_and_driver(facts)
    other_way = _("If you cannot: {step}", step=_install(usable[0], facts)) if usable else ""
    return [sentences(_(_UPDATE_DRIVER, version=needed), other_way)]


def _builds_for_card(facts: Facts) -> list[str]:
    """CUDA versions, best first."""
    capability = _capability(facts)
    if capability and capability < _OLDEST_CARD_OF_CUDA_13:
        return ["12.6"]
    if capability and capability >= _OLDEST_CARD_BEYOND_CUDA_12_6:
        return ["13.0"]
    return ["13.0", "12.6"]


def _builds_for_card_and_driver(facts: Facts) -> list[str]:
    series = facts.driver.series if facts.driver else None
    return [
        cuda
        for cuda in _builds_for_card(facts)
        if series is None or series >= (_oldest_driver(cuda) or 0)
    ]


def _capability(facts: Facts) -> tuple[int, int] | None:
    """That of the first GPU which failed, or else of the first card."""
    for index, gpu in enumerate(facts.torch.gpus):
        if facts.torch.smoke.get(f"cuda:{index}"):
            return gpu.capability
    return facts.driver.cards[0].capability if facts.driver and facts.driver.cards else None


def _install(cuda: str, facts: Facts) -> str:
    where = _("At pytorch.org/get-started, choose Pip and CUDA 13")
    if cuda == "12.6":
        where = _(
            "At pytorch.org/get-started/previous-versions, find it under 2.14, its last release"
        )
    return _(
        "Install PyTorch's build for CUDA {cuda}. {where}, and copy the address after --index-url. "
        "Close JupyterLab and run `{command} --torch-index ADDRESS`. In an environment of your "
        "own, uninstall torch and torchvision, then run the page's command.",
        cuda=cuda,
        where=where,
        command=_start_command(facts),
    )
