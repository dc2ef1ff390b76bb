"""Notes for calls that cannot work with a GPU tensor, or with one that has been moved."""

import ast
import re
from typing import Any

from torch.optim import Optimizer

from todevice.language import _, pgettext
from todevice.tutor.notes.advice import thrown_away
from todevice.tutor.notes.frames import Scene, quote
from todevice.tutor.notes.mismatch import where_each_is
from todevice.tutor.notes.operands import Operand, device_of, is_tensor, operands
from todevice.tutor.notes.text import Note


def numpy_on_a_gpu(scene: Scene) -> Note:
    cause = _(
        "NumPy, and libraries that use it such as Matplotlib, can read only the CPU's memory."
    )
    found = operands(scene.spots[0]) if scene.spots else []
    on_gpu = [each for each in found if each.device not in (None, "cpu")]
    if not on_gpu:
        return Note([], cause, _("copy the tensor to the CPU first, with `.detach().cpu()`."))
    first, spot = on_gpu[0], scene.spots[0]
    learns = any(each.tensor is None or each.tensor.requires_grad for each in on_gpu)
    copy = ".detach().cpu()" if learns else ".cpu()"
    note = thrown_away(scene, spot, first, "cpu")
    if note is not None:
        note.code = f"{first.name} = {first.name}{copy}"
    elif first.tensor is not None and type(spot.value(first.node)) is list:
        name = quote(first.node)
        note = Note([], cause, _("copy each tensor to the CPU."), code=f"[t{copy} for t in {name}]")
    else:
        names = dict.fromkeys(map(_bracketed, on_gpu[:3]))
        copies = pgettext("between the items of a list", " and ").join(
            f"`{name}{copy}`" for name in names
        )
        note = Note([], cause, _("use {copies} here.", copies=copies))
    note.facts = where_each_is(on_gpu)
    return note


def _bracketed(operand: Operand) -> str:
    return f"({operand.name})" if isinstance(operand.node, ast.BinOp) else operand.name


def _moved_from(tensor: Any) -> str | None:
    """The device of the leaf, if `tensor` is a leaf's copy on another device."""
    if not is_tensor(tensor) or tensor.grad_fn is None:
        return None
    if tensor.grad_fn.name() != "ToCopyBackward0":
        return None
    leaf: Any = getattr(tensor.grad_fn.next_functions[0][0], "variable", None)
    return device_of(leaf) if is_tensor(leaf) and device_of(leaf) != device_of(tensor) else None


def _moved_leaf(name: str, tensor: Any) -> Note:
    return Note(
        [
            _(
                "{name} is on {device}. It is a copy of a tensor on {origin}.",
                name=name,
                device=device_of(tensor),
                origin=_moved_from(tensor),
            )
        ],
        _(
            "Moving a tensor that requires grad gives a copy that is not a leaf. Gradients go to "
            "the original, and not to the copy."
        ),
        _(
            "make the tensor on its device with `device=`, or move it first and then call "
            "`.requires_grad_()`."
        ),
    )


def optimizing_a_copy(scene: Scene) -> Note | None:
    for _optimizer, frame in scene.running(Optimizer):
        if _moved_from(tensor := frame.f_locals.get("param")):
            found = operands(scene.spots[0]) if scene.spots else []
            names = [f"`{each.name}`" for each in found if each.tensor is tensor]
            return _moved_leaf(names[0] if names else _("A tensor for the optimizer"), tensor)
    return None


def gradient_of_a_copy(scene: Scene) -> Note | None:
    """For `w.grad` being None, where `w` is the moved copy of a leaf."""
    for spot in scene.spots[:1]:
        for node in ast.iter_child_nodes(spot.node):
            if isinstance(node, ast.Attribute) and node.attr == "grad":
                tensor = spot.value(node.value)
                if _moved_from(tensor) and not tensor.retains_grad:
                    return _moved_leaf(f"`{quote(node.value)}`", tensor)
    return None


def legacy_constructor(scene: Scene) -> Note:
    node = scene.spots[0].node if scene.spots else None
    name = quote(node.func) if isinstance(node, ast.Call) else ""
    cause = _("This call uses an old constructor, which works for one kind of device only.")
    if re.search(r"Tensor$|\.new$", name):
        cause = _(
            "`{name}` is an old constructor, which works for one kind of device only.", name=name
        )
    return Note(
        cause=cause,
        fix=_(
            "use `torch.tensor(data, device=...)`, with a small t. For a shape and no data, use "
            "`torch.zeros(shape, device=...)`."
        ),
    )


def misspelt_device(scene: Scene) -> Note:
    return Note(
        cause=_("PyTorch does not know this name for a device."),
        fix=_(
            'write "cpu", "cuda", or "cuda:0" for one GPU by its number. Use small letters and no '
            "spaces."
        ),
    )
