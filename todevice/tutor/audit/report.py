"""The result of an audit. It is plain data, which the terminal, JSON and the page all render."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from todevice.language import _, ngettext
from todevice.simulator.lines import cell_file
from todevice.tutor.words import limit_text, size_text, time_text

# Each rule and the lesson that explains it, worst first: wrong results, then a crash, then waste.
LESSONS = {
    "race": "08-transfers",
    "not-trained": "04-moving-models",
    "unused-gpu": "04-moving-models",
    "growing-memory": "09-memory",
    "starved-gpu": "13-profiling",
    "graph-in-eval": "09-memory",
    "repeated-copy": "08-transfers",
    "wait-in-loop": "08-transfers",
}


@dataclass(frozen=True)
class Finding:
    """In its sentences, code stands between backticks."""

    rule: str
    file: str
    line: int
    code: str  # the text of that line
    message: str
    cost: str
    change: str
    lesson: str
    weight: float = 0.0  # seconds or bytes, to order the findings of one rule
    cell: int | None = None  # of a notebook, whose `line` counts from the cell's top

    @property
    def source(self) -> str:
        """The name that Python knows the code by."""
        return self.file if self.cell is None else cell_file(self.file, self.cell)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """One for each rule and line."""
    ordered = sorted(findings, key=lambda each: (each.file, each.cell or 0, each.line))
    ordered.sort(key=lambda each: (list(LESSONS).index(each.rule), -each.weight))
    first: dict[object, Finding] = {}
    for each in ordered:
        first.setdefault((each.rule, each.source, each.line), each)
    return list(first.values())


@dataclass
class AuditReport:
    card: str
    card_memory: int  # 0 on a computer with no GPU
    peak_memory: int = 0  # on the fullest GPU
    steps: int = 0
    step_time: float | None = None  # modelled seconds; None with fewer than two steps
    time: float = 0.0  # modelled seconds in all
    limit: str | None = None  # of a step or, without one, of the whole program
    findings: list[Finding] = field(default_factory=list)  # worst first
    ignored: int = 0  # findings that a comment silenced
    remarks: list[str] = field(default_factory=list)  # what the audit could not judge, and why
    failed: bool = False
    stopped: bool = False  # by `--steps`
    processes: int = 1  # that did work
    lost_processes: int = 0  # that began to work, and left no report
    pictures: dict[str, str] = field(default_factory=dict)  # "timeline" and "memory", as SVG

    @property
    def exit_status(self) -> int:
        return 2 if self.failed or self.lost_processes else 1 if self.findings else 0

    def opening(self) -> list[str]:
        """The sentences that come before the findings. They are all about the GPU."""
        if not self.card_memory:
            return []
        lines = [
            _(
                "Peak GPU memory: {peak} of the {card}'s {memory} ({share}).",
                peak=size_text(self.peak_memory),
                card=self.card,
                memory=size_text(self.card_memory),
                share=f"{self.peak_memory / self.card_memory:.0%}",
            )
        ]
        if not self.time:
            return lines
        if self.step_time is None:
            lines.append(_("The program takes {time} (modelled).", time=time_text(self.time)))
        else:
            time = time_text(self.step_time)
            lines.append(
                _(
                    "A step takes {time} (modelled, from {steps} steps).",
                    time=time,
                    steps=f"{self.steps:,}",
                )
            )
        return [*lines, _("{sentence}.", sentence=limit_text(self.limit))] if self.limit else lines

    def verdict(self) -> str:
        """The sentence that sums it up."""
        if self.failed:
            return _("The program failed. This report covers only what ran before that.")
        if self.lost_processes:
            return _(
                "The audit is incomplete. Processes that were killed or outlived the program, and "
                "so left no report: {lost_processes}.",
                lost_processes=f"{self.lost_processes:,}",
            )
        if self.findings:
            return ngettext("{n} finding.", "{n} findings.", len(self.findings))
        return _("No findings.")

    def caveats(self) -> list[str]:
        """What the verdict does not cover."""
        caveats = self.remarks.copy()
        if not (self.failed or self.lost_processes):
            if not (self.steps or self.peak_memory):
                caveats.append(_("The audit saw no training, and nothing on a GPU."))
            elif 0 < self.steps < 5:
                caveats.append(_("Some rules need five steps or more, and this run took fewer."))
        if self.stopped:
            caveats.append(
                _("`--steps` stopped the program at step {steps}.", steps=f"{self.steps:,}")
            )
        if self.processes > 1:
            caveats.append(
                _(
                    "This covers {processes} processes. A step is the slowest one's.",
                    processes=f"{self.processes:,}",
                )
            )
        if self.ignored:
            caveats.append(
                _(
                    "Findings that a `# todevice: ignore` comment silenced: {ignored}.",
                    ignored=f"{self.ignored:,}",
                )
            )
        return caveats

    def joined(self, children: list[Self], lost: int) -> Self:
        """With the reports of the processes that the program started."""
        parts = [self] * bool(self.steps or self.peak_memory or self.findings) + children or [self]
        slowest = max(parts, key=lambda part: (part.step_time or 0, part.time))
        found = [each for part in parts for each in part.findings]
        if any(part.steps and part.peak_memory and not part._is_on_cpu for part in parts):
            found = [each for each in found if each.rule != "unused-gpu"]  # a helper on the CPU
        return replace(
            slowest,
            peak_memory=max(part.peak_memory for part in parts),
            findings=worst_first(found),
            ignored=max(part.ignored for part in parts),
            remarks=list(
                dict.fromkeys(remark for part in (self, *children) for remark in part.remarks)
            ),
            failed=any(part.failed for part in (self, *children)),
            processes=len(parts),
            lost_processes=lost,
        )

    @property
    def _is_on_cpu(self) -> bool:
        return any(each.rule == "unused-gpu" for each in self.findings)

    def to_json(self, pictures: bool = False) -> str:
        fields = asdict(self)
        if not pictures:
            del fields["pictures"]
        return json.dumps(fields, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields: dict[str, Any] = json.loads(text)
        fields["findings"] = [Finding(**each) for each in fields["findings"]]
        return cls(**fields)
