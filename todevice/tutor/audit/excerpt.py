"""The timeline of a few steps from early in a run. That of a whole run would be a blur.

It is cut out of the run's own recording. A second recording would miss the work already queued.
"""

import copy
from collections import Counter, deque
from typing import Any, NamedTuple

from todevice.language import N_, _
from todevice.simulator.lines import Line
from todevice.tracing.recording import Lane, Modelled, Recording, Span, Traffic
from todevice.tutor.pictures.charts import draw_timeline
from todevice.tutor.pictures.drawing import Picture

_SHOWN = 3
_LAST = 7  # past the warm-up, and before a long recording merges its spans
_TITLE = N_("Steps {first} to {last} (modelled, not measured)")


class _StepEnd(NamedTuple):
    step: int
    time: float
    computing: float
    spent: Counter[Any]  # seconds by limit
    traffic: dict[Line, Traffic]


class _Excerpt(Recording):
    """What a timeline reads of a recording, between the ends of two steps."""

    def __init__(self, whole: Recording, start: _StepEnd, end: _StepEnd) -> None:
        super().__init__()
        self._start, self._end = start, end
        self.card, self.kind = whole.card, whole.kind
        self.cpu_working = self._cut(whole.cpu_working)
        self.cpu_launching = self._cut(whole.cpu_launching)
        self.cpu_waiting = self._cut(whole.cpu_waiting)
        self.stream_lanes = {key: self._cut(lane) for key, lane in whole.stream_lanes.items()}
        for line, now in end.traffic.items():
            then = start.traffic.get(line, Traffic())
            self.traffic[line] = Traffic(
                copies=now.copies - then.copies, waits=now.waits - then.waits
            )

    def _cut(self, whole: Lane) -> Lane:
        lane, zero = Lane(), self._start.time
        for span in whole.spans:
            start, end = max(span.start, zero), min(span.end, self._end.time)
            if start < end:
                busy = span.busy * (end - start) / (span.end - span.start)
                lane.spans.append(Span(start - zero, end - zero, busy))
        return lane

    @property
    def time(self) -> Modelled:
        return Modelled(self._end.time - self._start.time)

    @property
    def busy(self) -> Modelled:
        return Modelled((self._end.computing - self._start.computing) / self.time)

    def limits(self) -> list[tuple[Any, float]]:
        spent = self._end.spent - self._start.spent
        return [(limit, seconds / spent.total()) for limit, seconds in spent.most_common()]


class EarlySteps:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._ends: deque[_StepEnd] = deque(maxlen=_SHOWN + 1)
        self._excerpt: _Excerpt | None = None

    def on_step(self, step: int) -> None:
        whole, ends = self._recording, self._ends
        if self._excerpt:
            return
        if step == 1:  # the count starts again with the first optimizer
            ends.clear()
        if step <= _LAST:
            time = whole.time
            spent = Counter({limit: share * time for limit, share in time.limits})
            ends.append(
                _StepEnd(step, time, whole.busy * time, spent, copy.deepcopy(whole.traffic))
            )
        elif any(span.end >= ends[-1].time for span in whole.cpu_launching.spans[-1:]):
            # The CPU queues work early, so only now is all that it did in that time known.
            self._excerpt = _Excerpt(whole, ends[0], ends[-1])

    def timeline(self) -> Picture:
        """Of the whole run, if it has too few steps or they did not use a GPU."""
        whole, ends = self._recording, self._ends
        if len(ends) < 3 or ends[0].computing == ends[-1].computing:
            return draw_timeline(whole)
        title = _(_TITLE, first=ends[0].step + 1, last=ends[-1].step)
        return draw_timeline(self._excerpt or _Excerpt(whole, ends[0], ends[-1]), title)
