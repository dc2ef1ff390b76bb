"""How messages and pictures spell sizes, times, counts and the student's own code."""

import re
import textwrap
import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the doctor uses this module, and must not load torch
    from todevice.tracing import Line

_WIDTH = 88
_LIMITS = {
    "loading": "the GPU sits idle until the next batch is ready",
    "the CPU": "the GPU sits idle while the CPU prepares data or computes",
    "launching": "the GPU finishes its kernels faster than the CPU can send them",
    "copies": "the data takes longer to cross than to use",
    "communication": "the GPU waits for collectives, or for slower ranks to reach them",
    "memory traffic": "the kernels mostly read and write the GPU's memory",
    "arithmetic": "the kernels keep the GPU's cores at work",
}


def several(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def gpu_count(number: int) -> str:
    return several(number, "GPU") if number else "no GPU"


def size_text(nbytes: float) -> str:
    """Such as `12 B` or `44.6 MiB`."""
    if nbytes < 1024:
        return f"{nbytes:.0f} B"
    for unit in ("KiB", "MiB", "GiB", "TiB"):
        nbytes /= 1024
        if nbytes < 1023.95 or unit == "TiB":
            break
    return f"{nbytes:.1f} {unit}"


def time_text(seconds: float) -> str:
    """Such as `4.5 µs` or `20 ms`."""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}" if seconds else "0"


def limit_text(limit: str) -> str:
    return f"Limited by {limit}: {_LIMITS[limit]}"


def printable(text: str) -> str:
    """Spell out control characters, which XML refuses and a terminal obeys."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def columns(text: str) -> int:
    """The width of `text` in characters. Chinese and Japanese ones count twice."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def shorten(text: str, most: int) -> str:
    """`text` as one printable line of at most `most` columns. The middle is what goes."""
    text = printable(text if len(text) <= 2 * most else text[:most] + text[-most:])
    shown, kept = text, min(len(text), most - 3)
    while columns(shown) > most and kept >= 0:
        shown = f"{text[: kept - kept // 2]}...{text[len(text) - kept // 2 :]}"
        kept -= 1
    return shown


def wrap(text: str, lead: str = "") -> list[str]:
    """A paragraph as lines, the first after `lead`. Quoted `code` stays whole, to be copied."""
    glued = re.sub(r"`[^`]*`", lambda code: code[0].replace(" ", "\0"), text)
    lines = textwrap.wrap(glued, _WIDTH - len(lead), break_long_words=False, break_on_hyphens=False)
    indent = " " * len(lead)
    return [(indent if at else lead) + line.replace("\0", " ") for at, line in enumerate(lines)]


def place(line: "Line") -> str:
    """Such as `line 4 in train`. It has no path or cell number, so a rerun reads the same."""
    if not line.number:
        return "?"
    return f"line {line.number}" + (f" in {shorten(line.function, 28)}" if line.function else "")


def quote(line: "Line") -> str:
    return f"{place(line)}: {shorten(line.code, 60)}" if line.code else place(line)
