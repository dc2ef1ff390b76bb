"""The result of an audit. It is plain data, which the terminal, JSON and the page all render."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from todevice.tutor.words import limit_text, size_text, time_text

# Each rule and the lesson that explains it, worst first: wrong results, then a crash, then waste.
LESSONS = {
    "race": "08-transfers",
    "not-trained": "04-moving-models",
    "unused-gpu": "04-moving-models",
    "growing-memory": "09-memory",
    "starved-gpu": "12-speed",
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


@dataclass
class Report:
    card: str
    card_memory: int
    peak_memory: int = 0  # on the fullest GPU
    steps: int = 0
    step_time: float | None = None  # modelled seconds; None with fewer than two steps
    time: float = 0.0  # modelled seconds in all
    limit: str | None = None  # of a step or, without one, of the whole program
    findings: list[Finding] = field(default_factory=list)  # worst first
    ignored: int = 0  # findings that a comment silenced
    remarks: list[str] = field(default_factory=list)  # what the audit could not judge, and why
    failed: bool = False
    pictures: dict[str, str] = field(default_factory=dict)  # "timeline" and "memory", as SVG

    @property
    def exit_status(self) -> int:
        return 2 if self.failed else 1 if self.findings else 0

    def opening(self) -> list[str]:
        """The sentences that come before the findings."""
        lines = [
            "Peak GPU memory: {peak} of the {card}'s {memory} ({share:.0%}).".format(  # noqa: UP032
                peak=size_text(self.peak_memory),
                card=self.card,
                memory=size_text(self.card_memory),
                share=self.peak_memory / self.card_memory,
            )
        ]
        if self.step_time is None:
            lines.append(f"The program takes {time_text(self.time)} (modelled).")
        else:
            time = time_text(self.step_time)
            lines.append(f"A step takes {time} (modelled, from {self.steps:,} steps).")
        return [*lines, f"{limit_text(self.limit)}."] if self.limit else lines

    def to_json(self, pictures: bool = False) -> str:
        fields = asdict(self)
        if not pictures:
            del fields["pictures"]
        return json.dumps(fields, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields: dict[str, Any] = json.loads(text)
        return cls(**fields | {"findings": [Finding(**each) for each in fields["findings"]]})
