"""The text of a note, and the student's own word for a device."""

import ast
from dataclasses import dataclass, field

from todevice.language import _
from todevice.tutor.notes.frames import Spot
from todevice.tutor.notes.operands import device_named, operands
from todevice.tutor.words import labelled, wrap


@dataclass
class Note:
    """It is plain text, since it is read in terminals and feedback pages too.

    `facts` were seen. `cause` is given only when they show it. `code` is the fix, to copy.
    """

    facts: list[str] = field(default_factory=list)
    cause: str = ""
    fix: str = ""
    code: str = ""
    is_next_step: bool = False  # `fix` only leads towards the cure

    def text(self, place: str) -> str:
        lines = [
            _("Note from To Device ({place})", place=place) if place else _("Note from To Device")
        ]
        label = _("Next step") if self.is_next_step else _("Likely fix")
        for sentence in (*self.facts, self.cause, self.fix and labelled(label, self.fix)):
            lines += [f"  {line}" for line in wrap(sentence)]
        return "\n".join(lines + [f"      {line}" for line in self.code.splitlines()])


def spelling(spot: Spot, wanted: str) -> str:
    """How the student would write the device here."""
    has_device = device_named(spot, ast.Name("device")) in (wanted, wanted.removesuffix(":0"))
    # A function should not lean on a global, which in a check may even be the check's own.
    if has_device and "device" in spot.frame.f_locals:
        return "device"
    for other in operands(spot):
        if other.device == wanted and other.tensor is not None:
            return f"{other.name}.device"
    return f'"{wanted}"'
