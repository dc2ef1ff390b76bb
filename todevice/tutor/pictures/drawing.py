"""What every picture shares: a palette, a few SVG shapes, and the object that a notebook shows.

A picture is an SVG inside an `<img>`. JupyterLab strips inline SVG from an untrusted notebook and
will not show `image/svg+xml` there, but it keeps an image with a data URL. An image inherits
nothing from the theme, so each picture paints its own paper. All text is monospaced, which lets
us lay it out without measuring a font.

An image that is too wide for its cell shrinks, labels and all. So a picture can be elastic instead:
its shapes are placed by shares of the width, and its text keeps its size and fits the narrowest.
"""

import base64
import html
import textwrap
from dataclasses import dataclass
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from todevice.tutor.words import columns, printable, shorten, wrap_wide

PAPER = "#ffffff"
INK = "#1f2328"
MUTED = "#57606a"
RULE = "#c6ccd2"
HATCHED = "url(#hatched)"  # a fill for trouble that does not rely on colour

FONT_SIZE = 12
CHAR_WIDTH = 7.3  # of FONT_SIZE text; monospaced fonts are at most 0.603 em wide
_FONTS = "Menlo,Consolas,'DejaVu Sans Mono','Liberation Mono',monospace"

LINE = 16  # from one baseline to the next
NARROWEST = 330  # a cell's output in an 800 px window, with the file panel open
MARGIN = 0.03  # of an elastic picture's width
COLUMNS = int(NARROWEST * (1 - 2 * MARGIN) / CHAR_WIDTH)
_LEAST_SCALE = 0.86  # of a picture that is not elastic; a narrower cell scrolls

Length = float | str  # pixels, or what `across` gives


class Tone(NamedTuple):
    """A colour in two strengths: `strong` for lines and headings, `pale` for backgrounds."""

    strong: str
    pale: str


CPU = Tone("#0b5cad", "#e3effb")
GPU = Tone("#1a7048", "#e0f3e8")
COPY = Tone("#6f42c1", "#efe8fb")
TROUBLE = Tone("#b33c00", "#ffe9d6")
OTHER = Tone(MUTED, "#eef0f2")


def tone_of(device: str) -> Tone:
    return {"cpu": CPU, "meta": OTHER}.get(device.partition(":")[0], GPU)


def element(tag: str, content: str = "", **attributes: str | float) -> str:
    """Any SVG element. `content` is markup; attributes are escaped, and `a_b` becomes `a-b`."""
    pairs = "".join(
        f' {name.replace("_", "-")}="{_attribute(value)}"' for name, value in attributes.items()
    )
    return f"<{tag}{pairs}>{content}</{tag}>" if content else f"<{tag}{pairs}/>"


def _attribute(value: str | float) -> str:
    return html.escape(value) if isinstance(value, str) else f"{round(value, 1):g}"


def across(share: float) -> str:
    """A place in an elastic picture, from 0 at its left margin to 1 at its right."""
    return f"{MARGIN + share * (1 - 2 * MARGIN):.2%}"


def wide(share: float) -> str:
    """A width in an elastic picture, as a share of that between its margins."""
    return f"{share * (1 - 2 * MARGIN):.2%}"


def text(
    x: Length,
    y: float,
    words: str,
    fill: str = INK,
    anchor: Literal["start", "middle", "end"] = "start",
    bold: bool = False,
    dx: float = 0,
) -> str:
    """One line of escaped text, with its baseline at `y`."""
    style: dict[str, str | float] = {"text_anchor": anchor} if anchor != "start" else {}
    style |= {"dx": dx} if dx else {}
    weight = {"font_weight": "bold"} if bold else {}
    return element("text", html.escape(printable(words)), x=x, y=y, fill=fill, **style, **weight)


def wrapped(words: str, most: int = COLUMNS) -> list[str]:
    """`words` as lines that fit the narrowest picture, even if some characters are double-width."""
    words = printable(words)
    lines = wrap_wide(words, most) if columns(words) > len(words) else [words]
    return [shorten(part, most) for each in lines for part in textwrap.wrap(each, most)]


def paragraph(
    y: float, lines: list[str], fill: str = INK, bold: bool = False, dx: float = 0
) -> list[str]:
    """Lines at an elastic picture's left margin, the first with its baseline at `y`."""
    return [
        text(across(0), y + at * LINE, each, fill, bold=bold, dx=dx)
        for at, each in enumerate(lines)
    ]


def rect(x: Length, y: float, width: Length, height: float, fill: str, **more: str | float) -> str:
    return element("rect", "", x=x, y=y, width=width, height=height, fill=fill, **more)


def line(
    x1: Length, y1: float, x2: Length, y2: float, stroke: str = RULE, **more: str | float
) -> str:
    return element("line", "", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, **more)


def svg(width: float, height: float, shapes: list[str]) -> str:
    """A whole document: `shapes` on paper. It shrinks a little in a narrower cell."""
    paper = rect(0.5, 0.5, width - 1, height - 1, PAPER, stroke=RULE, rx=6)
    view = f"0 0 {_attribute(width)} {_attribute(height)}"
    return _document([paper, *shapes], width=width, height=height, viewBox=view)


def elastic(widest: int, height: float, shapes: list[str], words: str) -> "Picture":
    """A picture as wide as its cell, up to `widest`, whose height and text never change."""
    paper = rect(0, 0, "100%", height, PAPER, stroke=RULE, stroke_width=2, rx=6)
    return Picture(_document([paper, *shapes], width="100%", height=height), words, widest)


def _document(shapes: list[str], **size: str | float) -> str:
    stripes = rect(0, 0, 6, 6, TROUBLE.pale) + rect(0, 0, 2, 6, TROUBLE.strong)
    hatching = element(
        "pattern",
        stripes,
        id="hatched",
        width=6,
        height=6,
        patternUnits="userSpaceOnUse",
        patternTransform="rotate(45)",
    )
    return element(
        "svg",
        "".join([element("defs", hatching), *shapes]),
        xmlns="http://www.w3.org/2000/svg",
        **size,
        font_family=_FONTS,
        font_size=FONT_SIZE,
        style="white-space:pre",
    )


@dataclass(frozen=True, repr=False)
class Picture:
    """A drawing in a notebook, and `text` anywhere else. It holds strings only, never a tensor."""

    svg: str
    text: str
    widest: int = 0  # of an elastic one

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        data = base64.b64encode(self.svg.encode()).decode("ascii")
        size = f' width="{self.widest}" style="max-width:100%;min-width:{NARROWEST}px"'
        if not self.widest:
            width = float(ElementTree.fromstring(self.svg).attrib["width"])
            size = f' style="min-width:{width * _LEAST_SCALE:.0f}px"'
        return f'<img{size} alt="{html.escape(self.text)}" src="data:image/svg+xml;base64,{data}">'
