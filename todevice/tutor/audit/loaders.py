"""`starved-gpu`: most of a step passes in waiting for a `DataLoader`'s next batch."""

import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from todevice.language import N_
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.lines import Line
from todevice.tutor.audit import source
from todevice.tutor.audit.report import Finding
from todevice.tutor.words import time_text

_LEAST_SECONDS = 2e-3  # for a batch
_LEAST_SAMPLE_SECONDS = 50e-6  # below this the data is in memory, and workers would not help
_FEWEST_BATCHES = 3

_IDLES = N_("The GPU idles while this loader prepares the next batch.")
_COST = N_("{share} of the time, or {time} for each batch.")
_ADD_WORKERS = N_("Load in parallel, with `num_workers=4` or more and `persistent_workers=True`.")
_MORE_WORKERS = N_("Raise `num_workers` from {workers}, or do less work for each sample.")
_LESS_WORK = N_(
    "Do less work for each sample: prepare the data once, or transform batches on the GPU."
)


@dataclass
class _Loading:
    """That of the loaders which one line has made."""

    batches: int = 0
    fed: int = 0  # batches after which a model ran on the GPU
    samples: int = 0
    seconds: float = 0
    workers: int = 0
    cores: int = 0


class SlowLoaders:
    def __init__(self) -> None:
        self._made_at: weakref.WeakKeyDictionary[Any, Line] = weakref.WeakKeyDictionary()
        self._loadings: dict[Line, _Loading] = defaultdict(_Loading)
        self._latest: _Loading | None = None

    def on_loader(self, loader: Any) -> None:
        self._made_at[loader] = source.line_of(source.current_stack())

    def on_iterator(self, batches: Any, loader: Any) -> None:
        if loader in self._made_at:
            self._made_at[batches] = self._made_at[loader]

    def on_batch(self, batches: Any, seconds: float) -> None:
        if batches in self._made_at:
            own = self._latest = self._loadings[self._made_at[batches]]
            own.batches, own.seconds = own.batches + 1, own.seconds + seconds
            own.samples += getattr(batches._index_sampler, "batch_size", None) or 1
            own.workers, own.cores = batches._num_workers, running_machine().card.cpu_cores

    def on_gpu_work(self) -> None:
        if self._latest:
            self._latest.fed += 1
        self._latest = None

    def findings(self, spent: Counter[str]) -> Iterator[Finding]:
        """`spent` is the seconds of a usual step by limit or, without steps, of the program."""
        feeding = [each for each in self._loadings.items() if each[1].fed >= _FEWEST_BATCHES]
        if not feeding or spent["loading"] < max(spent.total() / 2, _LEAST_SECONDS):
            return
        line, own = max(feeding, key=lambda each: each[1].seconds)
        least = max(own.batches * _LEAST_SECONDS, own.samples * _LEAST_SAMPLE_SECONDS)
        if (
            own.seconds >= least
            and own.seconds >= sum(e.seconds for e in self._loadings.values()) / 2
        ):
            change = _MORE_WORKERS if own.workers < own.cores else _LESS_WORK
            yield source.finding(
                "starved-gpu",
                line,
                *(_IDLES, _COST, change if own.workers else _ADD_WORKERS),
                share=f"{spent['loading'] / spent.total():.0%}",
                time=time_text(own.seconds / own.batches),
                workers=own.workers,
            )
