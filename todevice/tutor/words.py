"""How messages and pictures spell sizes, times, counts and the student's own code."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from todevice.language import ENGLISH, N_, _, current, is_wide, ngettext, pgettext

if TYPE_CHECKING:  # the doctor uses this module, and must not load torch
    from todevice.tracing import Line

_WIDTH = 88
_WIDE_SPACE = "\N{IDEOGRAPHIC SPACE}"
_OPENING, _CLOSING = "（《“‘(", "，。、；：？！）》”’…,.;:?!)"  # noqa: RUF001
_IDEOGRAPHS = r"\u2e80-\u9fff\uff00-\uffef"
# What stays on one line: a word, `code` or Chinese character, with the punctuation around it.
_UNBROKEN = re.compile(
    rf" *[{_OPENING}]*(?:(?:`[^`]*`|[^ “{_IDEOGRAPHS}])+|.)[{_CLOSING}]*", re.DOTALL
)
_LIMITS = {
    N_("loading"): N_("the GPU sits idle until the next batch is ready"),
    N_("the CPU"): N_("the GPU sits idle while the CPU prepares data or computes"),
    N_("launching"): N_("the GPU finishes its kernels faster than the CPU can send them"),
    N_("copies"): N_("the data takes longer to cross than to use"),
    N_("communication"): N_("the GPU waits for collectives, or for slower ranks to reach them"),
    N_("memory traffic"): N_("the kernels mostly read and write the GPU's memory"),
    N_("arithmetic"): N_("the kernels keep the GPU's cores at work"),
}


def gpu_count(number: int) -> str:
    return ngettext("{n} GPU", "{n} GPUs", number) if number else _("no GPU")


def listed(items: Iterable[str]) -> str:
    return pgettext("between the items of a list", ", ").join(items)


def labelled(label: str, text: str) -> str:
    return _("{label}: {text}", label=label, text=text)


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
    return _("Limited by {limit}: {detail}", limit=_(limit), detail=_(_LIMITS[limit]))


def printable(text: str) -> str:
    """Spell out control characters, which XML refuses and a terminal obeys."""
    kept = "" if text.isprintable() or current() == ENGLISH else _WIDE_SPACE
    return "".join(c if c.isprintable() or c == kept else ascii(c)[1:-1] for c in text)


def columns(text: str) -> int:
    """The width of `text` in characters. Chinese and Japanese ones count twice."""
    return len(text) + sum(map(is_wide, text))


def padded(text: str, width: int) -> str:
    return text + " " * (width - columns(text))


def aligned(labels: Sequence[str]) -> list[str]:
    """All of one width, even in a browser, where a wide character is less than two narrow ones."""
    most = max(sum(map(is_wide, label)) for label in labels)
    labels = [label + _WIDE_SPACE * (most - sum(map(is_wide, label))) for label in labels]
    return [padded(label, max(map(columns, labels))) for label in labels]


def blank(text: str) -> str:
    """Spaces as wide as `text`."""
    return "".join(_WIDE_SPACE if is_wide(char) else " " for char in text)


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
    most = _WIDTH - columns(lead)
    if any(map(is_wide, text)):
        lines = wrap_wide(text, most)
    else:
        glued = re.sub(r"`[^`]*`", lambda code: code[0].replace(" ", "\0"), text)
        lines = textwrap.wrap(glued, most, break_long_words=False, break_on_hyphens=False)
    indent = blank(lead)
    return [(indent if at else lead) + line.replace("\0", " ") for at, line in enumerate(lines)]


def wrap_wide(text: str, most: int) -> list[str]:
    """Chinese has no spaces, so `textwrap` cannot break it."""
    lines: list[str] = []
    for piece in _UNBROKEN.findall(" ".join(text.split())):
        if lines and columns(lines[-1] + piece) <= most:
            lines[-1] += piece
        else:
            lines.append(piece.lstrip())
    return lines


def place(line: "Line") -> str:
    """Such as `line 4 in train`. It has no path or cell number, so a rerun reads the same."""
    if not line.number:
        return "?"
    if not line.function:
        return _("line {number}", number=line.number)
    return _("line {number} in {function}", number=line.number, function=shorten(line.function, 28))


def location(file: str, number: int, function: str = "") -> str:
    """As a traceback puts it."""
    if function:
        return _(
            "{file}, line {number}, in {function}", file=file, number=number, function=function
        )
    return _("{file}, line {number}", file=file, number=number)


def quote(line: "Line") -> str:
    return labelled(place(line), shorten(line.code, 60)) if line.code else place(line)
