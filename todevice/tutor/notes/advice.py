"""Advice for a stray: a tensor that is not where the others are.

The advice says why the tensor is there, if the student's code shows it, and gives a line to copy.
"""

import ast

from torch import nn

from todevice.language import _
from todevice.tutor.notes.containers import taken_from_a_container
from todevice.tutor.notes.frames import PastStatement, Scene, Spot, assigned, quote
from todevice.tutor.notes.operands import (
    TAKES_DEVICE,
    Operand,
    destination,
    devices_in,
    made_on_cpu,
    operands,
    operands_in,
    source_of,
)
from todevice.tutor.notes.text import Note, spelling
from todevice.tutor.search import is_a, registered, unregistered


def thrown_away(scene: Scene, spot: Spot, operand: Operand, wanted: str) -> Note | None:
    """For an earlier `x.to(device)` whose result was not kept."""
    step = _last_change(scene, spot, operand.node, wanted) if operand.tensor is not None else None
    if step is None or not isinstance(step.statement, ast.Expr):
        return None
    move = quote(step.statement)
    if not move.startswith(f"{operand.name}."):
        return None
    return Note(
        cause=_(
            "{place} has `{move}`, but does not keep the result. A move returns a new tensor, and "
            "`{name}` itself stays where it was.",
            place=step.place(scene),
            move=move,
            name=operand.name,
        ),
        fix=_("keep the result."),
        code=f"{operand.name} = {move}",
    )


def advice_for(scene: Scene, stray: Operand, wanted: str) -> Note:
    """Follows the stray out through the calls that passed it in, and advises there."""
    if note := taken_from_a_container(scene, stray, wanted):
        return note
    spot, facts = scene.spots[0], []
    for outer in scene.spots[1:]:
        if thrown_away(scene, spot, stray, wanted):
            break
        passed = _passed_in(scene, spot, stray, outer, wanted)
        if passed is None:
            break
        spot, stray = outer, passed
        facts = [_("It was passed in as `{name}` ({spot}).", name=stray.name, spot=spot)]
    note = (
        _made_here(scene, spot, stray, wanted)
        or _held_by_a_module(spot, stray, wanted)
        or _computed_by_a_model(spot, stray, wanted)
        or thrown_away(scene, spot, stray, wanted)
        or _move(spot, stray, wanted)
    )
    note.facts = facts
    return note


def _passed_in(
    scene: Scene, spot: Spot, stray: Operand, outer: Spot, wanted: str
) -> Operand | None:
    code = spot.frame.f_code
    if stray.name not in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        return None
    given = operands(outer)
    if same := [each for each in given if each.tensor is stray.tensor is not None]:
        return same[0]
    step = _last_change(scene, spot, stray.node, wanted)
    if step and isinstance(step.statement, ast.Assign) and len(given) == 1:
        reshaped = quote(source_of(spot, step.statement.value)) == stray.name
        if reshaped and given[0].device == stray.device:
            return given[0]
    return None


def _made_here(scene: Scene, spot: Spot, stray: Operand, wanted: str) -> Note | None:
    call, place = (
        stray.node,
        _("This line") if spot is scene.spots[0] else _("Line {number}", number=spot.line),
    )
    if stray.tensor is not None:
        step = _last_change(scene, spot, stray.node, wanted)
        if not (step and step.certain and isinstance(step.statement, ast.Assign)):
            return None
        if quote(step.statement.targets[0]) != stray.name:
            return None
        call, place = source_of(spot, step.statement.value), step.place(scene)
    factory = made_on_cpu(spot, call)
    if factory is None or stray.device != "cpu":
        return None
    made = _("a tensor") if call is stray.node else f"`{stray.name}`"
    if not TAKES_DEVICE.fullmatch(factory):
        note = _move(spot, stray, wanted)
        note.cause = _(
            "{place} makes {made} with `torch.{factory}`, which gives a CPU tensor.",
            place=place,
            made=made,
            factory=factory,
        )
        return note
    return Note(
        cause=_(
            "{place} makes {made} with `torch.{factory}` and no `device=`, so it starts on the "
            "CPU.",
            place=place,
            made=made,
            factory=factory,
        ),
        fix=_(
            "add `device={device}` to that call of `torch.{factory}`.",
            device=spelling(spot, wanted),
            factory=factory,
        ),
    )


def _held_by_a_module(spot: Spot, stray: Operand, wanted: str) -> Note | None:
    if not isinstance(stray.node, ast.Attribute) or stray.tensor is None:
        return None
    module, name = spot.value(stray.node.value), stray.node.attr
    if not is_a(module, nn.Module):
        return None
    learns = stray.tensor.requires_grad
    if dict(registered(module)).get(f".{name}") is stray.tensor:
        if devices_in(module) != {stray.device}:
            return None
        return Note(
            cause=_(
                "Every parameter and buffer of this {model} is on {device}.",
                model=type(module).__name__,
                device=stray.device,
            ),
            fix=_('move the model, with `.to("{wanted}")`, before you use it.', wanted=wanted),
        )
    if dict(unregistered(module)).get(f".{name}") is not stray.tensor:
        return None
    return Note(
        cause=_(
            "`{name}` is a plain attribute. A model's `.to(...)` moves only its parameters, "
            "buffers and layers.",
            name=stray.name,
        ),
        fix=_("make it a parameter in `__init__`, then make the model again and move it.")
        if learns
        else _("make it a buffer in `__init__`, then make the model again and move it."),
        code=f"self.{name} = nn.Parameter(...)"
        if learns
        else f'self.register_buffer("{name}", ...)',
    )


def _computed_by_a_model(spot: Spot, stray: Operand, wanted: str) -> Note | None:
    """To move only the result would end the error, and leave all the work on the CPU."""
    if not isinstance(stray.node, ast.Call) or stray.device != "cpu":
        return None
    model, name = spot.value(stray.node.func), quote(stray.node.func)
    if not is_a(model, nn.Module) or devices_in(model) != {"cpu"}:
        return None
    move = f".to({spelling(spot, wanted)})"
    given = [each for node in stray.node.args for each in operands_in(spot, node)]
    inputs = [each.name for each in given if each.device == "cpu" and each.name.isidentifier()]
    return Note(
        cause=_("`{name}` is on the CPU, so its result is too.", name=name),
        fix=_("move `{name}` and its input to {device}.", name=name, device=wanted),
        code="\n".join([name + move, *(f"{each} = {each}{move}" for each in inputs)]),
    )


def _move(spot: Spot, stray: Operand, wanted: str) -> Note:
    move = f".to({spelling(spot, wanted)})"
    if stray.tensor is not None and stray.name.isidentifier():
        code = f"{stray.name} = {stray.name}{move}"
        return Note(fix=_("move `{name}` before it is used.", name=stray.name), code=code)
    return Note(
        fix=_(
            "move `{name}` to {wanted}, with `{move}`.", name=stray.name, wanted=wanted, move=move
        )
    )


def _last_change(scene: Scene, spot: Spot, node: ast.AST, wanted: str) -> PastStatement | None:
    """The newest statement that set `node`, or moved it to `wanted` and dropped the result."""
    names = [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]
    text = ast.unparse(node)
    for step in scene.statements_before(spot, not any(map(spot.is_local, names))):
        match step.statement:
            case ast.Expr(ast.Call(ast.Attribute(owner)) as call) if ast.unparse(owner) == text:
                if destination(spot, call) in (wanted, wanted.partition(":")[0]):
                    return step
        if any(text == each or each in names for each in assigned(step.statement)):
            return step
    return None
