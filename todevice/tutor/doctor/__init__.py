"""`todevice doctor`: does the GPU work? `facts` observes, `causes` decides, and this file reports.

The report is plain text, to be pasted into a request for help. Nothing here imports torch into
the caller, since it may be broken, or have a simulated machine on it.
"""

from todevice.language import _, pgettext
from todevice.tutor.doctor.causes import Diagnosis, diagnose
from todevice.tutor.doctor.facts import Facts, TorchFacts, gather
from todevice.tutor.words import aligned, blank, labelled, listed, wrap


def doctor() -> None:
    """Test this computer's real GPU, and say what to do next if PyTorch cannot use it.

    The test runs in another process, so it ignores the simulator and changes nothing here.
    """
    facts = gather()
    print(render(facts, diagnose(facts)))


def render(facts: Facts, diagnosis: Diagnosis) -> str:
    rows = {
        _("Computer"): [f"{facts.system.replace('Darwin', 'macOS')} {facts.processor}"],
        "Python": [facts.python],
        _("NVIDIA driver"): [_driver(facts)],
        "PyTorch": [_build(facts.torch)],
        _("Visible GPUs"): _gpus(facts),
        _("Smoke test"): [
            labelled(place, _("FAILED: {error}", error=error) if error else _("passed"))
            for place, error in facts.torch.smoke.items()
        ]
        or [_("not run")],
    }
    lines = [
        f"{blank(title) if number else title}  {text}"
        for title, texts in zip(aligned(list(rows)), rows.values(), strict=True)
        for number, text in enumerate(texts)
    ]
    lines += ["", *wrap(diagnosis.summary)]
    for number, step in enumerate(diagnosis.steps):
        lines += wrap(step, (_("Then:") if number else _("Next:")) + " ")
    return "\n".join(lines)


def _driver(facts: Facts) -> str:
    if facts.driver is None:
        return _("no nvidia-smi to ask") if facts.torch.gpus else _("not found")
    if facts.driver.error:
        return _("not working")
    names = dict.fromkeys(card.name for card in facts.driver.cards)
    return _("{version}, for {names}", version=facts.driver.version, names=listed(names))


def _build(torch: TorchFacts) -> str:
    if not torch.version:
        return _("not installed") if torch.missing else _("cannot be imported")
    if torch.cuda or torch.hip:
        platform = f"CUDA {torch.cuda}" if torch.cuda else f"ROCm {torch.hip}"
        return _("{version}, built for {platform}", version=torch.version, platform=platform)
    if torch.mps_built:
        return _("{version}, built for {platform}", version=torch.version, platform="mps")
    return _("{version}, CPU-only build", version=torch.version)


def _gpus(facts: Facts) -> list[str]:
    lines = [
        f"cuda:{index}: {gpu.name}, {gpu.memory / 2**30:.1f} GiB"
        for index, gpu in enumerate(facts.torch.gpus)
    ]
    lines = lines or ["mps" if "mps" in facts.torch.smoke else pgettext("visible GPUs", "none")]
    if facts.visible_devices is not None:
        lines.append(
            _(
                "(CUDA_VISIBLE_DEVICES is {visible_devices})",
                visible_devices=repr(facts.visible_devices),
            )
        )
    return lines
