"""The truth about a prediction: how a notebook carries it, and how a student is told.

It is encoded only so that a glance at the cell gives nothing away. Students keep their notebooks,
so the encoding must stay readable.
"""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from todevice.language import _, current, sentences


class Truth(NamedTuple):
    name: str
    value: str  # a Python literal
    reason: str
    translations: Mapping[str, str] = {}  # of the reason, by language


def encode(truths: Sequence[Truth]) -> str:
    fields = [truth if truth.translations else truth[:-1] for truth in truths]
    text = json.dumps(fields, ensure_ascii=not any(truth.translations for truth in truths))
    return base64.urlsafe_b64encode(text.encode()).decode("ascii")


def decode(encoded: str) -> list[Truth]:
    return [Truth(*each) for each in json.loads(base64.urlsafe_b64decode(encoded))]


def in_markdown(truths: Sequence[Truth], misses: dict[str, str]) -> str:
    """`misses` has what the student said, for each name that they got wrong."""
    lines = [
        _(
            "**You got {right} of {total} right.**",
            right=len(truths) - len(misses),
            total=len(truths),
        ),
        "",
    ]
    for name, value, reason, translations in truths:
        verdict = _("✓ `{name}` is `{value}`.", name=name, value=value)
        if name in misses:
            verdict = _(
                "✗ **`{name}` is `{value}`, and you said `{said}`.**",
                name=name,
                value=value,
                said=misses[name],
            )
        lines.append("- " + sentences(verdict, translations.get(current()) or _sentence(reason)))
    return "\n".join(lines)


def _sentence(reason: str) -> str:
    first = reason.split()[0].rstrip(",:;")
    opening = reason[0].upper() if first.isalpha() and first.islower() else reason[0]  # not code
    return opening + reason[1:] + ("" if reason[-1] in ".!?" else ".")
