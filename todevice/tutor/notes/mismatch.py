"""Notes for two devices that met in one operation: which tensors those were, and which to move.

If a layer was running, its own frame has both its weights and its input, so nothing is guessed.
Otherwise the operands of the student's line are compared with the devices in PyTorch's message.
"""

import ast
import builtins
import re
from types import FunctionType
from typing import Any, cast

import torch
from torch import nn
from torch.optim import Optimizer

from todevice.language import _
from todevice.tutor.notes.advice import advice_for, thrown_away
from todevice.tutor.notes.containers import left_in_a_container, models_in
from todevice.tutor.notes.frames import UNKNOWN, Scene, attribute, quote
from todevice.tutor.notes.operands import (
    Operand,
    device_of,
    devices_in,
    is_tensor,
    made_on_cpu,
    named_tensors,
    operands,
    operands_in,
    walk,
)
from todevice.tutor.notes.text import Note, spelling
from todevice.tutor.search import contents, is_a
from todevice.tutor.words import listed

_THIN_WRAPPERS = ("torch.nn.functional", "torch.functional", "torch._tensor", "torch.overrides")
# These name one device or none, but a Mac has only two.
ONLY_ON_MPS = (
    r"Tensor for argument \w+ is on cpu but expected on mps|Tensor for .* to be on GPU"
    r"|Placeholder storage has not been allocated on MPS|Passed CPU tensor to MPS op"
    r"|slow_conv2d_forward_mps: input|Expected \w+\.is_mps\(\) to be true"
    r"|torch\.cat\(\): all input tensors must be on the same device.*mps"
)


def mixed_devices(scene: Scene) -> Note | None:
    on_gpus = re.findall(r"torch\.cuda\.|torch\.mps\.|MPS\w+Type", scene.message)
    if scene.message.startswith("Input type") and len(on_gpus) != 1:
        return None  # the same words report two dtypes on one device
    for optimizer, _frame in scene.running(Optimizer):
        return _optimizer_state(optimizer) or _unsure([])
    if note := _layer_apart_from_its_input(scene):
        return note
    if not scene.spots:
        return None
    found = _operands(scene)
    _infer_new_tensors(scene, found)
    _infer_the_last_unknown(scene, found)
    if len({each.device for each in found if each.device and not each.is_cpu_scalar}) > 1:
        found = [each for each in found if not each.is_cpu_scalar]
    facts = where_each_is(found)
    devices = list(dict.fromkeys(each.device for each in found if each.device))
    if len(devices) != 2 or not _could_have_met(scene, found, devices):
        return _unsure(facts)
    if isinstance(scene.spots[0].node, ast.Subscript) and scene.message.startswith("indices"):
        return _index_elsewhere(scene, found, facts)
    wanted = devices[1] if devices[0] == "cpu" else devices[0]
    if _device_of_forward(scene) == "cpu" in devices:
        visitors = _where([each.name for each in found if each.device == wanted], wanted)
        cause = _("The layer and its input are on cpu, but {fact}", fact=visitors)
        return Note(facts, cause, _("inside `forward`, use the input's own `.device`."))
    odd = [each for each in found if each.device not in (wanted, None)]
    note = advice_for(scene, odd[0], wanted)
    note.facts[:0] = facts
    return note


def where_each_is(found: list[Operand]) -> list[str]:
    devices = dict.fromkeys(each.device for each in found if each.device)
    return [_where([o.name for o in found if o.device == d], d) for d in devices]


def _where(names: list[str], device: str) -> str:
    *first, last = [f"`{name}`" for name in dict.fromkeys(names)]
    if not first:
        return _("{name} is on {device}.", name=last, device=device)
    if len(first) < 3:
        return _(
            "{names} and {last} are on {device}.", names=listed(first), last=last, device=device
        )
    return _(
        "{names} and {more} more are on {device}.",
        names=listed(first[:3]),
        more=len(first) - 2,
        device=device,
    )


def _unsure(facts: list[str]) -> Note:
    cause = _("This line used tensors on two devices, but it is not clear which ones they were.")
    step = _("print `.device` of each tensor that this line uses, and move the odd one.")
    return Note(facts, cause, step, is_next_step=True)


def _devices_named(scene: Scene) -> set[str]:
    if re.match(ONLY_ON_MPS, scene.message):
        return {"cpu", "mps:0"}
    return set(re.findall(r"\bcpu\b|\b(?:cuda|mps):\d+", scene.message))


def _could_have_met(scene: Scene, found: list[Operand], devices: list[str]) -> bool:
    on_cpu = [each for each in found if each.device == "cpu"]
    only_scalars = on_cpu and all(each.is_cpu_scalar for each in on_cpu)
    others_unknown = any(each.device is None for each in found)
    return _devices_named(scene) <= set(devices) and not (only_scalars and others_unknown)


def _infer_new_tensors(scene: Scene, found: list[Operand]) -> None:
    """A tensor made with no `device=` is on the CPU, unless a default device was in force."""
    blocks = [node for spot in scene.spots for node in spot.path if isinstance(node, ast.With)]
    if any(re.search(r"\bdevice\b", ast.unparse(item)) for each in blocks for item in each.items):
        return
    if getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None) is not None:
        return
    made = [o for o in found if o.device is None and made_on_cpu(scene.spots[0], o.node)]
    if sum(each.device != "cpu" for each in found) > len(made):  # something else is on the GPU
        for operand in made:
            operand.device = "cpu"


def _infer_the_last_unknown(scene: Scene, found: list[Operand]) -> None:
    """The message names two devices. If all operands but one are on the first, it is on the other.

    That holds for an operator alone: a layer or a library may bring tensors of its own.
    """
    if any(frame.f_globals.get("__name__") not in _THIN_WRAPPERS for frame in scene.below):
        return
    unknown = [each for each in found if each.device is None]
    known = {each.device for each in found if each.device}
    rest = _devices_named(scene) - known
    if len(unknown) == len(known) == len(rest) == 1 and not any(o.is_cpu_scalar for o in found):
        unknown[0].device = rest.pop()


def _index_elsewhere(scene: Scene, found: list[Operand], facts: list[str]) -> Note:
    indexed = found[0]
    index = next((o for o in found if o.device not in (None, "cpu", indexed.device)), None)
    if index is None or index.device is None or indexed.device is None:
        return _unsure(facts)
    note = thrown_away(scene, scene.spots[0], indexed, index.device) or Note(
        cause=_(
            "An index must be on the CPU, or on the same device as the tensor that it indexes."
        ),
        fix=_(
            'index with `{index}.to("{device}")`, or move `{name}` to {index_device} first.',
            index=index.name,
            device=indexed.device,
            name=indexed.name,
            index_device=index.device,
        ),
    )
    note.facts = facts
    return note


def _optimizer_state(optimizer: Optimizer) -> Note | None:
    for parameter, state in attribute(optimizer, "state").items():
        for key, value in contents(state):
            # Step counts are kept on the CPU on purpose.
            if is_tensor(value) and value.dim() and device_of(value) != device_of(parameter):
                return Note(
                    [
                        _(
                            "The optimizer's parameters are on {device}.",
                            device=device_of(parameter),
                        ),
                        _(
                            "Its state (such as `{key}`) is on {device}.",
                            key=key[2:-2],
                            device=device_of(value),
                        ),
                    ],
                    _("Moving a model does not move the state that its optimizer already has."),
                    _("move the model first. Only then make the optimizer, or load its state."),
                )
    return None


def _innermost_call(scene: Scene) -> tuple[Any, list[Any]]:
    """The library's layer whose `forward` was running, and its arguments."""
    for layer, frame in scene.running(nn.Module):
        code = frame.f_code
        if code.co_name == "forward":
            return layer, [frame.f_locals.get(n) for n in code.co_varnames[1 : code.co_argcount]]
    return None, []


def _called(scene: Scene) -> tuple[Any, list[tuple[ast.expr, Any]]]:
    """The layer or function that the student's line calls, and each argument with its value.

    The frame below that line has them, so the callee can be any expression, even another call.
    """
    call = scene.spots[0].node if scene.spots else None
    if not isinstance(call, ast.Call) or not scene.below:
        return None, []
    code, names = scene.below[-1].f_code, scene.below[-1].f_locals
    layer, callee = names.get("self"), scene.spots[0].value(call.func)
    if type(callee) is FunctionType and callee.__code__ is code:
        layer, kwargs = callee, names
        args = [names.get(name) for name in code.co_varnames[: code.co_argcount][: len(call.args)]]
    elif not is_a(layer, nn.Module):
        return None, []
    elif code.co_name == "forward" and getattr(call.func, "attr", "") == "forward":
        args = [names.get(name) for name in code.co_varnames[1 : 1 + len(call.args)]]
        kwargs = names
    elif callee is layer or (callee is UNKNOWN and not _is_builtin(call.func)):
        args, kwargs = names.get("args", []), names.get("kwargs", {})
    else:
        return None, []
    given = [(each.value, kwargs.get(each.arg)) for each in call.keywords if each.arg]
    # With `*batch` or a `partial`, the places of the arguments are not those in the source.
    if len(args) == len(call.args) and not any(isinstance(a, ast.Starred) for a in call.args):
        given += zip(call.args, args, strict=True)
    return layer, given


def _is_builtin(node: ast.AST) -> bool:
    """Such as `list` in `list(map(layer, batches))`, which has no frame of its own."""
    return isinstance(node, ast.Name) and node.id in vars(builtins)


def _operands(scene: Scene) -> list[Operand]:
    """In `criterion(model(x), y)`, the loss's frame still has the result of `model(x)`."""
    spot = scene.spots[0]
    found = operands(spot)
    for node, value in _called(scene)[1]:
        if len(devices := devices_in(value)) == 1:
            nodes = [each.node for each in operands_in(spot, node)]
            for operand in found:
                if operand.device is None and operand.node in nodes:
                    operand.device = min(devices)
    return found


def _device_of_forward(scene: Scene) -> str | None:
    """The one device of the running layer and its inputs, if they agree: they are not at fault."""
    frame = scene.spots[0].frame
    names = frame.f_code.co_varnames[: frame.f_code.co_argcount]
    layer, *arguments = [frame.f_locals.get(name) for name in names] or [None]
    if frame.f_code.co_name != "forward" or not is_a(layer, nn.Module):
        return None
    given = devices_in(arguments)
    devices = given | devices_in(layer) if given else given
    return min(devices) if len(devices) == 1 else None


def _layer_apart_from_its_input(scene: Scene) -> Note | None:
    layer, arguments = _innermost_call(scene)
    if layer is None or not arguments or not is_tensor(arguments[0]):
        return None
    devices, given = devices_in(layer), device_of(arguments[0])
    if len(devices) != 1 or given in devices:
        return None
    (home,) = devices
    name, model_name, model = _named(scene, layer)
    subject = f"`{name}`" if name else _("A {kind} layer", kind=type(layer).__name__)
    found = _operands(scene) if scene.spots else []
    data = next((each for each in found if each.device == given), None)
    facts = [
        _("{name} is on {device}.", name=subject, device=home),
        _("Its input is on {device}.", device=given),
    ]
    if data and (data.tensor is arguments[0] or data.tensor is None):
        facts[1] = _("Its input, `{name}`, is on {device}.", name=data.name, device=given)
    elif data:
        facts[1] = _("Its input is on {device}, like `{name}`.", device=given, name=data.name)
    # A layer on a GPU is the stray only if the rest of its model is with the input.
    is_stray = home == "cpu" or devices_in(model) == {given}
    if is_stray and (contained := left_in_a_container(scene, layer, given)):
        note = contained
    elif home == "cpu":
        note = _made_on_this_line(scene, model, given) or _layer_left_behind(
            scene, layer, model_name, model, given
        )
    elif data and (devices_in(model) == {home} or _called(scene)[0] is layer):
        note = advice_for(scene, data, home)
    else:
        note = Note(fix=_("move the input to {device} before it reaches this layer.", device=home))
    note.facts[:0] = facts
    return note


def _named(scene: Scene, layer: nn.Module) -> tuple[str, str, Any]:
    """The layer's name, and the name and value of the outermost model that holds it."""
    models = list(models_in(scene))
    if is_a(called := _called(scene)[0], nn.Module):
        callee = cast(ast.Call, scene.spots[0].node).func
        models.append((quote(callee).removesuffix(".forward"), called))
    for model_name, model in models:
        for plain_attributes in (False, True):
            for name, part in walk(model_name, model, plain_attributes):
                if part is layer:
                    return name, model_name, model
    running = [module for module, _ in scene.running(nn.Module)]
    return "", "", running[-1]


def _made_on_this_line(scene: Scene, model: Any, gpu: str) -> Note | None:
    """For `nn.Linear(3, 3)(x)`, where the layer has no name to move it by."""
    spot = scene.spots[0] if scene.spots else None
    match spot.node if spot else None:
        case ast.Call(ast.Call(maker)) if spot and spot.value(maker) is type(model):
            made = quote(maker)
        case _:
            return None
    move = f"`.to({spelling(spot, gpu)})`"
    tensors = named_tensors("", model)
    if not any(is_a(tensor, nn.Parameter) for _, tensor in tensors):
        return Note(
            cause=_(
                "This line makes a new `{layer}`, and its `{buffer}` is on the CPU.",
                layer=made,
                buffer=tensors[0][0][1:],
            ),
            fix=_("add {move} straight after `{layer}(...)`.", move=move, layer=made),
        )
    in_a_model = is_a(spot.instance(), nn.Module)
    return Note(
        cause=_(
            "This line makes a new `{layer}` each time it runs. That starts on the CPU, with new "
            "weights.",
            layer=made,
        ),
        fix=_("make the layer once, in `__init__`, so that it moves and learns with the model.")
        if in_a_model
        else _("make the layer once, give it a name, and move it with {move}.", move=move),
    )


def _layer_left_behind(scene: Scene, layer: nn.Module, name: str, model: Any, gpu: str) -> Note:
    if not any(part is layer for _, part in walk(name, model)):
        return Note(fix=_("move the layer to {gpu}.", gpu=gpu))
    if name in ("", "self") or "(" in name:  # to move what a call returns may change nothing
        name, code = _("the model"), ""
    else:
        spot = next((s for s in reversed(scene.spots) if name in quote(s.node)), scene.spots[0])
        name, code = f"`{name}`", f"{name}.to({spelling(spot, gpu)})"
    if any(device_of(tensor) == gpu for _, tensor in named_tensors("", model)):
        return Note(
            cause=_(
                "Other parts of {name} are on {gpu}. A layer that is added or replaced after the "
                "move stays on the CPU.",
                name=name,
                gpu=gpu,
            ),
            fix=_("move {name} after its last layer is in place.", name=name),
            code=code,
        )
    cause = "" if model is layer else _("All of {name} is on the CPU.", name=name)
    return Note(
        cause=cause, fix=_("move {name} to {gpu} before you use it.", name=name, gpu=gpu), code=code
    )
