"""An audit's report as text."""

import os
import sys
from pathlib import Path

from todevice.language import _
from todevice.tutor.audit.report import AuditReport, Finding
from todevice.tutor.words import aligned, printable, shorten, wrap

_MOST_SHOWN = 3  # of one rule's findings, in full


def show(report: AuditReport) -> None:
    """On the process's own output, which the program may have replaced in `sys.stdout`."""
    out = sys.__stdout__ if getattr(sys.stdout, "closed", True) else sys.stdout
    encoding = getattr(out, "encoding", None) or "utf-8"
    print("\n" + render(report).encode(encoding, "backslashreplace").decode(encoding), file=out)


def render(report: AuditReport) -> str:
    lines = [_("Audit from To Device")]
    lines += [line for sentence in report.opening() for line in wrap(sentence, "  ")]
    for at, finding in enumerate(report.findings):
        is_brief = at >= _MOST_SHOWN and report.findings[at - _MOST_SHOWN].rule == finding.rule
        lines += ["", *_what_and_where(finding), *([] if is_brief else _advice(finding))]
    for sentence in (*report.caveats(), report.verdict()):
        lines += ["", *wrap(printable(sentence))]
    return "\n".join(lines)


def _what_and_where(finding: Finding) -> list[str]:
    file = Path(finding.source)
    shown = file.relative_to(os.getcwd()) if file.is_relative_to(os.getcwd()) else file
    return [
        f"{printable(str(shown))}:{finding.line}: {finding.rule}",
        f"      {shorten(finding.code, 82)}",
        *wrap(printable(finding.message), "  "),
    ]


def _advice(finding: Finding) -> list[str]:
    labels = aligned([_("Cost:"), _("Change:"), _("Lesson:")])
    texts = finding.cost, finding.change, finding.lesson
    return [
        line
        for label, text in zip(labels, texts, strict=True)
        for line in wrap(text, f"  {label} ")
    ]
