"""A trace's two charts over a run: its timeline, and the GPU memory in use."""

import math

from todevice.language import N_, _, ngettext, sentences
from todevice.tracing import Line, Recording
from todevice.tracing.recording import Lane, MemoryUse, merged
from todevice.tutor.pictures import drawing
from todevice.tutor.pictures.drawing import (
    GPU,
    HATCHED,
    LINE,
    MUTED,
    TROUBLE,
    Picture,
    across,
    paragraph,
    rect,
    text,
    wide,
    wrapped,
)
from todevice.tutor.words import (
    columns,
    labelled,
    limit_text,
    place,
    quote,
    shorten,
    size_text,
    time_text,
)

_WELL_FED = 0.75  # of the time, in which the GPU computes
_WIDEST = 720  # pixels, like the sizes below
_LANE, _ROW, _PLOT_HEIGHT = 20, 42, 120  # a lane's bar; that with its name; the memory chart
_FINEST = 0.005  # of the time: the shortest span that is drawn on its own
_MOST_STEPS = 340  # of the memory chart
_KEY = 20  # from the margin to the words beside a key
_MOST_LISTED = 3


def draw_timeline(
    recording: Recording, title: str = N_("Timeline (modelled, not measured)")
) -> Picture:
    """Lanes for the CPU, and for each stream's copies and kernels.

    The text form gives counts and no times, because times follow torch's choice of operators.
    """
    if not (recording.stream_lanes or recording.cpu_waiting.spans):
        return _only_words(_("Timeline: nothing ran on a GPU."))
    title, lanes, total = _(title), _lanes(recording), recording.time
    counts = ngettext(
        "{copies}, and the CPU waits {n} time",
        "{copies}, and the CPU waits {n} times",
        recording.syncs,
        copies=ngettext("{n} copy", "{n} copies", recording.copies),
    )
    origin = _("{time} in all (card: {card})", time=time_text(total), card=recording.card)
    if recording.saw_real_gpu:
        origin = _("This ran on a real GPU, but the times come from a model, not from it.")
    heading = [*wrapped(counts), *wrapped(origin)]
    shapes = [*paragraph(22, [title], bold=True), *paragraph(22 + LINE, heading, MUTED)]
    y, ticks = 26 + LINE * len(heading), _ticks(total)
    for name, lane, fill in lanes:
        y += _ROW
        share = sum(span.busy for span in lane.spans) / total
        percent = "<1%" if 0 < share < 0.01 else f"{share:.0%}"
        shapes.append(text(across(0), y - _LANE - 4, name))
        shapes.append(text(across(1), y - _LANE - 4, percent, anchor="end"))
        shapes.append(rect(across(0), y - _LANE, wide(1), _LANE, drawing.OTHER.pale))
        shapes += [drawing.line(x, y - _LANE, x, y) for x in (across(t / total) for t in ticks)]
        shapes += _bars(lane, fill, y, total)
    for tick in ticks:
        x, is_at_edge = across(tick / total), tick / total > 0.95
        shapes.append(drawing.line(x, y, x, y + 4, MUTED))
        shapes.append(text(x, y + LINE, time_text(tick), MUTED, "end" if is_at_edge else "middle"))

    limit, share = recording.limits()[0]
    is_idling = limit in ("arithmetic", "memory traffic") and recording.busy < _WELL_FED
    aside = _("Yet the GPU is often idle.") if is_idling else ""
    verdict = wrapped(
        sentences(
            _("{limit} ({share} of the time).", limit=limit_text(limit), share=f"{share:.0%}"),
            aside,
        )
    )
    shapes += paragraph(y + 42, verdict, bold=True)
    y += 46 + LINE * len(verdict)
    for words, line in (waits := _waits(recording)):
        lines = _beside_key(words, line)
        shapes += [rect(across(0), y - 10, 14, 12, HATCHED), *paragraph(y, lines, dx=_KEY)]
        y += LINE * len(lines) + 2
    if any(_is_crowded(lane, total) for _name, lane, _fill in lanes):
        note = wrapped(
            _("Where events are too short to draw, a bar's height is their share of the time.")
        )
        shapes += paragraph(y + 2, note, MUTED)
        y += LINE * len(note) + 2
    limited = sentences(_("{sentence}.", sentence=limit_text(limit)), aside)
    told = [labelled(title, counts), limited, *(_at(*each) for each in waits)]
    return drawing.elastic(_WIDEST, y - 4, shapes, "\n  ".join(told))


def _ticks(total: float) -> list[float]:
    """At most five, so that their labels stay apart."""
    power = 10 ** math.floor(math.log10(total / 4.9))
    step = next(power * m for m in (1, 2, 5, 10) if power * m >= total / 4.9)
    return [step * at for at in range(int(total / step) + 1)]


def _lanes(recording: Recording) -> list[tuple[str, Lane, str]]:
    lanes = [
        (_("CPU sends work"), recording.cpu_launching, drawing.CPU.strong),
        (_("CPU waits"), recording.cpu_waiting, HATCHED),
    ]
    if recording.cpu_working.spans:
        lanes.insert(0, (_("CPU loads, computes"), recording.cpu_working, drawing.CPU.strong))
    streams = sorted({stream for _, stream in recording.stream_lanes})
    for stream in streams:
        # Real streams have arbitrary ids, so they are numbered here.
        others = [other for other in streams if other[0] == stream[0] and other[1]]
        name = f"{recording.kind}:{stream[0]}"
        if stream[1]:
            name = _("{device} stream {number}", device=name, number=others.index(stream) + 1)
        for kind, label, tone in (
            ("copy", _("{stream} copies", stream=name), drawing.COPY),
            ("kernel", _("{stream} computes", stream=name), GPU),
        ):
            lanes.append((label, recording.stream_lanes.get((kind, stream), Lane()), tone.strong))
    return lanes


def _bars(lane: Lane, fill: str, floor: float, total: float) -> list[str]:
    """Spans too short to see are merged, and then a bar's height is the busy share of its time."""
    bars = []
    for span in merged(lane.spans, _FINEST * total):
        x, share = across(span.start / total), (span.end - span.start) / total
        height = _LANE * min(1, span.busy / total / share) if share else _LANE
        if share > 3 * _FINEST:
            edge = TROUBLE.strong if fill == HATCHED else drawing.PAPER
            bars.append(rect(x, floor - height, wide(share), height, fill, stroke=edge))
        else:  # too narrow for stripes or an edge
            solid, height = TROUBLE.strong if fill == HATCHED else fill, max(height, 1)
            bars.append(rect(x, floor - height, wide(max(share, _FINEST / 3)), height, solid))
    return bars


def _is_crowded(lane: Lane, total: float) -> bool:
    return any(s.busy < 0.9 * (s.end - s.start) for s in merged(lane.spans, _FINEST * total))


def _waits(recording: Recording) -> list[tuple[str, Line | None]]:
    shares = sorted(recording.syncs.lines.items(), key=lambda share: -share[1])
    found: list[tuple[str, Line | None]]
    found = [(ngettext("{n} wait", "{n} waits", n), line) for line, n in shares[:_MOST_LISTED]]
    if rest := sum(n for _line, n in shares[_MOST_LISTED:]):
        found.append(
            (_("{amount} at other lines", amount=ngettext("{n} wait", "{n} waits", rest)), None)
        )
    return found


def _at(words: str, line: Line | None) -> str:
    return _("{amount} at {line}", amount=words, line=quote(line)) if line else words


def _beside_key(words: str, line: Line | None) -> list[str]:
    """If it does not fit one line, the code starts a new one."""
    most = drawing.COLUMNS - 3
    if line is None or not line.code or columns(_at(words, line)) <= most:
        return wrapped(_at(words, line), most)
    return [
        *wrapped(_("{amount} at {line}:", amount=words, line=place(line)), most),
        *wrapped(shorten(line.code, 60), most),
    ]


def draw_memory(recording: Recording) -> Picture:
    # It runs over allocations, not time, so that quick lines show too.
    uses = recording.memory_uses
    if not uses:
        return _only_words(_("Memory: nothing was on a GPU."))
    shapes: list[str] = []
    height = 0
    for use in uses:
        height, drawn = _panel(use, height)
        shapes += drawn
    words = "\n".join("\n  ".join(_memory_in_words(use)) for use in uses)
    return drawing.elastic(_WIDEST, height, shapes, words)


def _memory_in_words(use: MemoryUse) -> tuple[str, str]:
    title = _(
        "Memory on {device}: {start} at the start, {peak} at the peak, {end} at the end",
        device=use.device,
        start=size_text(use.start),
        peak=size_text(use.peak),
        end=size_text(use.end),
    )
    if use.peak_line is None:
        return title, _("It never rose above the start.")
    return title, _at(_("The peak is"), use.peak_line)


def _heights(use: MemoryUse) -> list[tuple[int, int]]:
    """A (lowest, highest) pair for each step of the chart, between the start and the end."""
    step = len(use.levels) // _MOST_STEPS + 1
    runs = [use.levels[at : at + step] for at in range(0, len(use.levels), step)]
    middle = [(min(low for low, _ in run), max(high for _, high in run)) for run in runs]
    margin = len(middle) // 40 + 1
    return [(use.start, use.start)] * margin + middle + [(use.end, use.end)] * margin


def _panel(use: MemoryUse, top: int) -> tuple[int, list[str]]:
    """Where the panel ends, and its shapes."""
    heights, said = _heights(use), [_memory_in_words(use)[1]]
    if use.peak_line:
        said = _beside_key(_("The peak is"), use.peak_line)
    ceiling = top + 30 + LINE * (len(said) + 1)
    floor = ceiling + _PLOT_HEIGHT
    shapes = [
        *paragraph(
            top + 22,
            [
                _(
                    "Memory on {device}: {size} at the peak",
                    device=use.device,
                    size=size_text(use.peak),
                )
            ],
            bold=True,
        ),
        *paragraph(top + 24 + LINE, said, dx=_KEY if use.peak_line else 0),
    ]
    left = 0.22  # the share of the width that the scale's labels take
    for share in (0, 0.5, 1):
        y = floor - share * _PLOT_HEIGHT
        shapes.append(drawing.line(across(left), y, across(1), y))
        shapes.append(text(across(left), y + 4, size_text(share * use.peak), MUTED, "end", dx=-6))
    shapes.append(_area(heights, max(use.peak, 1), left, ceiling))
    if use.peak_line:
        at = ([high for _, high in heights].index(use.peak) + 0.5) / len(heights)
        for x, y in ((0.015, top + 20 + LINE), (left + at * (1 - left), ceiling)):
            shapes.append(drawing.element("circle", cx=across(x), cy=y, r=4, fill=drawing.INK))
    return floor + 2 * LINE + 12, [
        *shapes,
        text(across(left), floor + LINE, _("start: {size}", size=size_text(use.start))),
        text(across(1), floor + LINE, _("end: {size}", size=size_text(use.end)), anchor="end"),
        text(
            across((1 + left) / 2),
            floor + 2 * LINE,
            _("each allocation, in order"),
            MUTED,
            "middle",
        ),
    ]


def _area(heights: list[tuple[int, int]], peak: int, left: float, ceiling: float) -> str:
    """A polygon takes no shares of the width, so it is stretched in a frame of its own."""
    points = [(0, 0)]
    for at, (low, high) in enumerate(heights):
        if at and low < heights[at - 1][1]:  # something was freed first
            points.append((at, low))
        points += [(at, high), (at + 1, high)]
    points.append((len(heights), 0))
    outline = " ".join(f"{x},{(1 - level / peak) * _PLOT_HEIGHT:.1f}" for x, level in points)
    area = drawing.element(
        "polygon",
        points=outline,
        fill=GPU.pale,
        stroke=GPU.strong,
        vector_effect="non-scaling-stroke",
    )
    return drawing.element(
        "svg",
        area,
        x=across(left),
        y=ceiling,
        width=wide(1 - left),
        height=_PLOT_HEIGHT,
        viewBox=f"0 0 {len(heights)} {_PLOT_HEIGHT}",
        preserveAspectRatio="none",
        overflow="visible",
    )


def _only_words(words: str) -> Picture:
    return drawing.elastic(drawing.NARROWEST, 36, paragraph(22, [words]), words)
