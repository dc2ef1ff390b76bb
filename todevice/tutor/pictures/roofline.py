"""A trace's roofline: each operator's speed, against its operations for each byte that it moves."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from todevice.language import N_, _
from todevice.simulator.hardware.cards import Card
from todevice.tracing import Recording
from todevice.tracing.kernels import Group, Sums
from todevice.tutor.pictures import drawing
from todevice.tutor.pictures.drawing import INK, MUTED, Picture, element, text
from todevice.tutor.words import listed, shorten, time_text

_WIDTH = 520  # pixels, like the sizes below
_LEFT, _RIGHT, _TOP, _BOTTOM, _ROW = 68, 504, 76, 340, 20
_FONT_SIZE = 14
_CHAR = drawing.CHAR_WIDTH * _FONT_SIZE / drawing.FONT_SIZE
_ACROSS, _DECADES_UP = (-1.5, 3.8), 6  # powers of ten
_NEAR = 14  # dots that are closer share a label
_MOST_ROWS = 6
_WORTH_NAMING = 0.05  # of the time
_TONES = {"launching": drawing.TROUBLE, "memory traffic": drawing.CPU, "arithmetic": drawing.GPU}
_DTYPES = {
    "fp64": "float64",
    "fp32": "float32",
    "tf32": "TF32",
    "fp16": "float16",
    "bf16": "bfloat16",
}
_NOTHING = N_("Roofline: no kernel ran on a GPU.")

_Box = tuple[float, float, float, float]  # two corners, or the two ends of a line


class _Dot(NamedTuple):
    x: float
    y: float
    share: float
    group: Group

    @property
    def radius(self) -> float:
        return math.sqrt(12 + 100 * self.share)


class _Row(NamedTuple):
    name: str
    limit: str
    kernels: int
    share: float


class _Axes(NamedTuple):
    """Both are logarithmic. What lies outside them is drawn at the edge."""

    top: int  # FLOP/s, as a power of ten

    def x(self, intensity: float) -> float:
        share = (math.log10(intensity) - _ACROSS[0]) / (_ACROSS[1] - _ACROSS[0])
        return _LEFT + (_RIGHT - _LEFT) * min(max(share, 0), 1)

    def y(self, flops: float) -> float:
        share = (self.top - math.log10(flops)) / _DECADES_UP
        return _TOP + (_BOTTOM - _TOP) * min(max(share, 0), 1)


def draw_roofline(recording: Recording) -> Picture:
    """A panel for each card. The text form has no times, which follow torch's choice of kernels."""
    panels, words, height = [], [], 0.0
    for card, groups in recording.kernels.by_card.items():
        rows = _rows(groups)
        roofs = _roofs(card, groups)
        shapes = _heading(card, groups) + _plot(card, groups, roofs) + _table(rows)
        panels.append(
            element("g", "".join(shapes), transform=f"translate(0 {height})", font_size=_FONT_SIZE)
        )
        height += _BOTTOM + 78 + _ROW * min(len(rows), _MOST_ROWS + 1)
        words.append(_in_words(card, roofs, rows))
    if not panels:
        return Picture(drawing.svg(_WIDTH, 36, [text(14, 22, _(_NOTHING))]), _(_NOTHING))
    return Picture(drawing.svg(_WIDTH, height, panels), "\n".join(words))


def _rows(groups: dict[Group, Sums]) -> list[_Row]:
    """One for each operator and limit, the longest first."""
    kernels: Counter[tuple[str, str]] = Counter()
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for group, sums in groups.items():
        kernels[group[:2]] += sums.kernels
        seconds[group[:2]] += sums.seconds
    total = sum(seconds.values())
    rows = [_Row(*key, kernels[key], seconds[key] / total) for key in kernels]
    return sorted(rows, key=lambda row: -row.share)


def _roofs(card: Card, groups: dict[Group, Sums]) -> dict[str, float]:
    """TFLOP/s for each precision in use."""
    used = {group.precision for group in groups}
    return {name: getattr(card, key) for key, name in _DTYPES.items() if key in used}


def _in_words(card: Card, roofs: dict[str, float], rows: list[_Row]) -> str:
    speeds = listed(
        _("{speed} TFLOP/s in {dtype}", speed=f"{speed:g}", dtype=name)
        for name, speed in roofs.items()
    )
    lines = [
        _(
            "Roofline (modelled, not measured) of {name}: {bandwidth} GB/s, {speeds}",
            name=card.name,
            bandwidth=f"{card.bandwidth:g}",
            speeds=speeds,
        )
    ]
    for limit in _TONES:
        own = [row for row in rows if row.limit == limit]
        if sum(row.share for row in own) >= _WORTH_NAMING:
            names = [row.name for row in own if row.share >= _WORTH_NAMING] or [
                _("several operators")
            ]
            lines.append(
                _("Limited by {limit}: {detail}", limit=_(limit), detail=listed(sorted(names)))
            )
    return "\n  ".join(lines)


def _heading(card: Card, groups: dict[Group, Sums]) -> list[str]:
    total = time_text(sum(sums.seconds for sums in groups.values()))
    return [
        text(14, 24, _("Roofline of {name}", name=card.name), bold=True),
        text(14, 43, _("{total} of kernels (modelled, not measured)", total=total), MUTED),
    ]


def _plot(card: Card, groups: dict[Group, Sums], roofs: dict[str, float]) -> list[str]:
    axes = _Axes(math.ceil(math.log10(4e12 * max(roofs.values()))))
    total = sum(sums.seconds for sums in groups.values())
    dots = [
        _Dot(axes.x(s.flops / s.nbytes), axes.y(s.flops / s.seconds), s.seconds / total, group)
        for group, s in groups.items()
        if group.precision
    ]
    dots.sort(key=lambda dot: -dot.share)
    marks = [_mark(dot.group.limit, dot.x, dot.y, dot.radius) for dot in dots]
    lines = _roof_lines(axes, card, roofs)
    # The corner above the slope has room for these, since no dot can be there.
    names = [
        _("roof: {speed} {dtype}", speed=f"{roofs[name]:g}", dtype=name)
        for name in sorted(roofs, key=lambda name: -roofs[name])
    ]
    names.append(_("slope: {bandwidth} GB/s", bandwidth=f"{card.bandwidth:g}"))
    return [
        *_grid(axes),
        *(drawing.line(*line, INK, stroke_width=2) for line in lines),
        *(text(_LEFT + 6, _TOP + 17 * (at + 1), name) for at, name in enumerate(names)),
        *marks,
        *_labels(dots, lines[1:]),
    ]


def _grid(axes: _Axes) -> list[str]:
    shapes = [
        text(14, _TOP - 12, "TFLOP/s", MUTED),
        text((_LEFT + _RIGHT) / 2, _BOTTOM + 39, _("operations for each byte"), MUTED, "middle"),
    ]
    for power in range(axes.top - _DECADES_UP, axes.top + 1):
        y = axes.y(10.0**power)
        shapes.append(drawing.line(_LEFT, y, _RIGHT, y, drawing.OTHER.pale))
        shapes.append(text(_LEFT - 6, y + 5, f"{10.0 ** (power - 12):g}", MUTED, "end"))
    for power in range(math.ceil(_ACROSS[0]), math.ceil(_ACROSS[1])):
        x = axes.x(10.0**power)
        shapes.append(drawing.line(x, _TOP, x, _BOTTOM, drawing.OTHER.pale))
        shapes.append(text(x, _BOTTOM + 21, f"{10.0**power:g}", MUTED, "middle"))
    frame = drawing.rect(_LEFT, _TOP, _RIGHT - _LEFT, _BOTTOM - _TOP, "none", stroke=drawing.RULE)
    return [*shapes, frame]


def _roof_lines(axes: _Axes, card: Card, roofs: dict[str, float]) -> list[_Box]:
    """The slope, and then each flat roof."""
    bandwidth = card.bandwidth * 1e9

    def on_slope(flops: float) -> tuple[float, float]:
        return axes.x(flops / bandwidth), axes.y(flops)

    foot = on_slope(max(bandwidth * 10 ** _ACROSS[0], 10.0 ** (axes.top - _DECADES_UP)))
    head = on_slope(max(roofs.values()) * 1e12)
    ridges = [on_slope(speed * 1e12) for speed in roofs.values()]
    return [(*foot, *head), *((x, y, _RIGHT, y) for x, y in ridges)]


def _mark(limit: str, x: float, y: float, radius: float) -> str:
    """Each limit has a shape as well as a colour."""
    fill, edge = _TONES[limit].strong, drawing.PAPER
    if limit == "arithmetic":
        side = radius * 1.8
        return drawing.rect(x - side / 2, y - side / 2, side, side, fill, stroke=edge)
    if limit == "launching":
        fill, edge = _TONES[limit].pale, fill
    return element("circle", cx=x, cy=y, r=radius, fill=fill, stroke=edge)


def _labels(dots: list[_Dot], roofs: list[_Box]) -> list[str]:
    """The largest dot of each cluster is named, if there is room beside it and the name is new."""
    clusters: dict[_Dot, set[str]] = {}
    for dot in dots:
        first = next((other for other in clusters if math.dist(dot[:2], other[:2]) < _NEAR), dot)
        clusters.setdefault(first, set()).add(dot.group.name)
    taken = [(d.x - d.radius, d.y - d.radius, d.x + d.radius, d.y + d.radius) for d in dots]
    taken += roofs
    shapes: dict[tuple[str, str], str] = {}
    for dot, names in list(clusters.items())[: 2 * _MOST_ROWS]:
        if dot.group[:2] in shapes:
            continue
        words = shorten(dot.group.name, 20) + (f" +{len(names) - 1}" if len(names) > 1 else "")
        width, gap = len(words) * _CHAR, dot.radius + 4
        middle = min(max(dot.x - width / 2, _LEFT + 2), _RIGHT - width - 2)
        beside, below, above = dot.y - 4, dot.y + gap, dot.y - gap - _FONT_SIZE
        for x, y in ((dot.x + gap, beside), (dot.x, below), (middle, below), (middle, above)):
            box = x, y, x + width, y + _FONT_SIZE
            if box[2] < _RIGHT and box[3] < _BOTTOM + 8 and not any(_meet(box, b) for b in taken):
                taken.append(box)
                shapes[dot.group[:2]] = text(x, y + 11, words, _TONES[dot.group.limit].strong)
                break
    return list(shapes.values())


def _meet(one: _Box, other: _Box) -> bool:
    return all(one[at] < other[at + 2] and other[at] < one[at + 2] for at in (0, 1))


def _table(rows: list[_Row]) -> list[str]:
    shown, rest = rows[:_MOST_ROWS], rows[_MOST_ROWS:]
    if rest:
        kernels, share = sum(row.kernels for row in rest), sum(row.share for row in rest)
        shown.append(rest[0] if len(rest) == 1 else _Row(_("the rest"), "", kernels, share))
    y = _BOTTOM + 66
    shapes = _cells(y, _("Operator"), _("Kernels"), _("Time"), _("Limited by"), MUTED)
    for row in shown:
        y += _ROW
        percent = "<1%" if row.share < 0.01 else f"{row.share:.0%}"
        shapes += _cells(y, shorten(row.name, 26), f"{row.kernels:,}", percent, _(row.limit), INK)
        if row.limit:
            shapes.append(_mark(row.limit, 376, y - 5, 5.5))
    return shapes


def _cells(y: float, name: str, kernels: str, share: str, limit: str, fill: str) -> list[str]:
    return [
        text(14, y, name, fill),
        text(312, y, kernels, fill, "end"),
        text(360, y, share, fill, "end"),
        text(388, y, limit or _("various"), fill),
    ]
