"""`todevice.where`: draw tensors as cards, in one lane for each device.

An argument is opened as many levels deep as its share of cards allows: a small model shows each
weight, and a ResNet each block. Cards for trouble come first, and have a hatched edge, a heavy
frame and a `!` as well as their colour. Lanes and cards are stacked, to fit a narrow window.
"""

import ast
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import takewhile
from types import FrameType
from typing import Any, NamedTuple

import executing

from todevice.language import _, pgettext
from todevice.simulator.hardware.kinds import KINDS, Kind, is_gpu
from todevice.tutor.pictures import drawing
from todevice.tutor.pictures.drawing import LINE, Picture, across, rect, text, wide
from todevice.tutor.pictures.placement import Badge, Placed, locate
from todevice.tutor.words import columns, padded, shorten, size_text

MOST_PER_ARGUMENT = 9
MOST_PER_LANE = 21

_WIDEST = 560  # pixels, like the sizes below
_GAP, _HEADING, _INSET = 4, 24, 12
_CARD_COLUMNS = drawing.COLUMNS - 3  # characters that fit a card


class TensorCard(NamedTuple):
    name: str
    detail: str
    nbytes: int
    badge: Badge | None


class DeviceLane(NamedTuple):
    device: str
    nbytes: int
    cards: list[TensorCard]


def where(*values: object, **named: object) -> Picture:
    """Draw where each value's tensors are, and mark what a model's move left behind.

    A value is a tensor, a NumPy array, a module, an optimizer, or anything that holds them. It is
    labelled as the call spells it, or by its keyword. Make the call the last line of a cell, or
    `print` its result for plain text.
    """
    if not values and not named:
        raise TypeError("where() needs something to draw, as in where(model, batch)")
    names = _argument_names(sys._getframe(1), values)
    found, remarks = locate([*zip(names, values, strict=True), *named.items()])
    lanes = _arrange(
        found, next((kind for kind in KINDS.values() if kind.module.device_count()), None)
    )
    advice = [badge.advice for lane in lanes for card in lane.cards if (badge := card.badge)]
    notes = [*map(_, dict.fromkeys(filter(None, advice))), *remarks]
    return _draw(lanes, notes)


def _argument_names(caller: FrameType, values: Sequence[object]) -> list[str]:
    """As the call spells them, or else as the caller's globals do.

    Never its `f_locals`: before Python 3.13, reading that keeps a deleted tensor's memory in use.
    """
    match executing.Source.executing(caller).node:
        case ast.Call(callee, args) if len(args) == len(values):
            name = ast.unparse(callee).rpartition(".")[2]  # not ours in `list(map(where, x))`
            is_direct = name == "where" or caller.f_globals.get(name) is where
            if is_direct and not any(isinstance(each, ast.Starred) for each in args):
                return list(map(ast.unparse, args))
    return [
        _global_name(value, caller) or _("argument {n}", n=n) for n, value in enumerate(values, 1)
    ]


def _global_name(value: object, caller: FrameType) -> str | None:
    names = [name for name, held in list(caller.f_globals.items()) if held is value]
    return next((name for name in names if not name.startswith("_")), None)


def _arrange(found: list[Placed], kind: Kind | None) -> list[DeviceLane]:
    """The CPU's lane comes first. A lane is drawn for it and for one GPU even if they are empty."""
    by_device = {"cpu": [], **_grouped(found, lambda each: each.device)}
    if kind and not any(map(is_gpu, by_device)):
        by_device[f"{kind}:0"] = []
    order = sorted(by_device, key=lambda name: (name != "cpu", name.split(":")[0], len(name), name))
    return [_lane(device, by_device[device]) for device in order]


def _lane(device: str, found: list[Placed]) -> DeviceLane:
    parts = _grouped(found, lambda each: (each.path[0], each.badge)).values()
    piles = [pile for part in parts for pile in _piles(part)]
    piles.sort(key=lambda pile: not (pile[0].badge and pile[0].badge.is_trouble))
    first_seen = {each.identity: each for each in reversed(found)}
    cards = [_card(pile, first_seen) for pile in piles]
    if len(cards) > MOST_PER_LANE:
        rest = [each for pile in piles[MOST_PER_LANE - 1 :] for each in pile]
        more = _("{count} more tensors", count=f"{len(rest):,}")
        cards[MOST_PER_LANE - 1 :] = [TensorCard("...", more, _size(rest), None)]
    return DeviceLane(device, _size(found), cards)


def _piles(found: list[Placed]) -> list[list[Placed]]:
    """One argument's tensors, grouped so that each group gets a card."""
    piles = list(_grouped(found, lambda each: each.path[:2]).values())
    if len(piles) > MOST_PER_ARGUMENT:
        # What went wrong is worth naming. A long list of healthy tensors is one card.
        named = MOST_PER_ARGUMENT - 1 if found[0].badge else 0
        return [*piles[:named], [each for pile in piles[named:] for each in pile]]
    for depth in range(3, max(len(each.path) for each in found) + 1):
        deeper = _grouped(found, lambda each, depth=depth: each.path[:depth])
        if len(deeper) > MOST_PER_ARGUMENT:
            break
        piles = list(deeper.values())
    return piles


def _card(pile: list[Placed], first_seen: dict[int, Placed]) -> TensorCard:
    steps = zip(*(each.path for each in pile), strict=False)
    name = "".join(step[0] for step in takewhile(lambda step: len(set(step)) == 1, steps))
    if len(pile) > 1:
        return TensorCard(
            name, _("{count} tensors", count=f"{len(pile):,}"), _size(pile), pile[0].badge
        )
    only, original = pile[0], first_seen[pile[0].identity]
    alias = (
        None if original is only else Badge(_("same tensor as {name}", name="".join(original.path)))
    )
    return TensorCard(name, only.detail, only.nbytes, only.badge or alias)


def _size(found: list[Placed]) -> int:
    return sum({each.identity: each.nbytes for each in found}.values())


def _grouped(found: Iterable[Placed], key: Callable[..., Hashable]) -> dict[Any, list[Placed]]:
    groups: dict[Any, list[Placed]] = {}
    for each in found:
        groups.setdefault(key(each), []).append(each)
    return groups


def _as_text(lanes: list[DeviceLane], notes: list[str]) -> str:
    cards = [card for lane in lanes for card in lane.cards]
    name_width = max((columns(shorten(card.name, 48)) for card in cards), default=0)
    detail_width = max((columns(shorten(card.detail, 32)) for card in cards), default=0)
    lines = []
    for lane in lanes:
        lines.append(f"{lane.device}  ({_total(lane)})")
        for card in lane.cards:
            name = padded(shorten(card.name, 48), name_width)
            detail = padded(shorten(card.detail, 32), detail_width)
            line = f"  {name}  {detail}  {size_text(card.nbytes):>9}  {shorten(_label(card), 48)}"
            lines.append(line.rstrip())
    return "\n".join(lines + notes)


def _draw(lanes: list[DeviceLane], notes: list[str]) -> Picture:
    shapes: list[str] = []
    top = 3 * _GAP
    for lane in lanes:
        height, drawn = _draw_lane(lane, top)
        shapes += drawn
        top += height + 3 * _GAP
    for lines in map(drawing.wrapped, notes):
        shapes += drawing.paragraph(top + 10, lines)
        top += len(lines) * LINE + 2 * _GAP
    return drawing.elastic(_WIDEST, top, shapes, _as_text(lanes, notes))


def _label(card: TensorCard) -> str:
    if card.badge is None:
        return ""
    return ("! " if card.badge.is_trouble else "") + _(card.badge.label)


def _total(lane: DeviceLane) -> str:
    return size_text(lane.nbytes) if lane.cards else pgettext("on a device", "nothing")


def _draw_lane(lane: DeviceLane, top: int) -> tuple[int, list[str]]:
    tone = drawing.tone_of(lane.device)
    cards, y = [], top + _HEADING + _GAP
    size_columns = 1 + max((len(size_text(card.nbytes)) for card in lane.cards), default=0)
    for card in lane.cards:
        height, drawn = _draw_card(card, y, tone, size_columns)
        cards += drawn
        y += height + (_GAP if card.badge else 0)
    height = y + _GAP - top if cards else _HEADING
    return height, [
        rect(across(0), top, wide(1), height, tone.pale),
        rect(across(0), top, wide(1), _HEADING, tone.strong),
        text(across(0), top + LINE, shorten(lane.device, 20), drawing.PAPER, bold=True, dx=_INSET),
        text(across(1), top + LINE, _total(lane), drawing.PAPER, "end", dx=-_INSET),
        *cards,
    ]


def _draw_card(
    card: TensorCard, y: int, tone: drawing.Tone, size_columns: int
) -> tuple[int, list[str]]:
    is_trouble = card.badge is not None and card.badge.is_trouble
    name, room = shorten(card.name, _CARD_COLUMNS), _CARD_COLUMNS - size_columns
    detail = _detail(card, room)
    first = y + 14
    second = first + (0 if columns(name) + 1 + columns(detail) <= room else LINE)
    height = second - y + (LINE if card.badge else 0) + 5
    box = across(0.01), y, wide(0.98), height
    if is_trouble:
        colour = drawing.TROUBLE.strong
        shapes = [
            rect(*box, drawing.TROUBLE.pale, stroke=colour, stroke_width=2),
            rect(across(0.01), y, 7, height, drawing.HATCHED),
        ]
    else:
        colour = drawing.MUTED
        dashes = "4 3" if card.badge and card.badge.advice else "none"
        shapes = [rect(*box, drawing.PAPER, stroke=tone.strong, stroke_dasharray=dashes)]
    size_width = size_columns * drawing.CHAR_WIDTH
    shapes += [
        text(across(0.01), first, name, bold=True, dx=_INSET - 1),
        text(across(1), second, detail, drawing.MUTED, "end", dx=-_INSET - size_width),
        text(across(1), second, size_text(card.nbytes), anchor="end", dx=-_INSET),
    ]
    if card.badge:
        label = shorten(_label(card), _CARD_COLUMNS)
        shapes.append(
            text(across(0.01), second + LINE, label, colour, bold=is_trouble, dx=_INSET - 1)
        )
    return height, shapes


def _detail(card: TensorCard, most: int) -> str:
    """A batch's shape is long. Its spaces go before any of its numbers do."""
    return shorten(card.detail.replace(", ", ",") if len(card.detail) > most else card.detail, most)
