"""The cards that can be simulated. cards.toml has their figures, with units and sources."""

import functools
import re
import tomllib
from dataclasses import dataclass
from importlib import resources
from typing import Any

from todevice.simulator.hardware.kinds import CUDA, KINDS, MPS, Kind


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]
    memory: int
    cache: float
    multiprocessors: int
    fp64: float
    fp32: float
    fp16: float
    bf16: float
    bandwidth: float
    pinned: float
    pageable: float
    convolution: float
    tensor_convolution: float
    cpu_cores: int
    launch: float
    tf32: float = 0  # before capability 8.0 there is none
    link: float = 0  # a Mac has no second GPU
    device_type: str = CUDA.name

    @property
    def kind(self) -> Kind:
        return KINDS[self.device_type]

    def has_tensor_cores(self, precision: str) -> bool:
        since = {"fp16": (7, 0), "tf32": (8, 0), "bf16": (8, 0)}
        return precision in since and self.capability >= since[precision]


@functools.cache
def _rows() -> dict[str, Card]:
    table = tomllib.loads((resources.files(__package__) / "cards.toml").read_text(encoding="utf-8"))
    del table["sources"]
    cards = {}
    for key, row in table.items():
        # Words stand alone, and a figure is followed by its source.
        fields: dict[str, Any] = {
            field: value if isinstance(value, str) else value[0] for field, value in row.items()
        }
        fields["capability"] = tuple(fields["capability"])
        cards[key] = Card(**fields)
    return cards


def real_cards(kind: Kind = CUDA) -> dict[str, Card]:
    return {key: card for key, card in _rows().items() if key != "default" and card.kind is kind}


def card_named(name: str | None, kind: Kind = CUDA) -> Card:
    """Case and spaces do not matter. None is the card that is simulated unless one is chosen."""
    if name is None:
        return _rows()[kind.default_card]
    cards = {key.upper(): card for key, card in _rows().items() if key != "default"}
    card = cards.get(str(name).upper().replace(" ", ""))
    if card and card.kind is kind:
        return card
    why = ""
    if card and kind is MPS:
        why = ": that is an NVIDIA card, which a Mac cannot have"
    elif card:
        why = ": that is an Apple chip, so ask for mps too"
    raise ValueError(f"card must be one of {', '.join(real_cards(kind))}, not {name!r}{why}")


def card_like(device_name: str, kind: Kind = CUDA) -> Card:
    """The card by which to model a real GPU that has this name."""
    words = re.sub(r"\b(RTX|M\d+) ", r"\1", device_name).replace("-", " ").split()
    return card_named(next((key for key in real_cards(kind) if key in words), None), kind)
