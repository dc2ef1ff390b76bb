"""Notes about the GPU itself: it is not there, it is full, or a kernel has failed on it."""

import ast
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch
from torch import nn

from todevice.language import _, sentences
from todevice.simulator import simulate
from todevice.simulator.hardware.allocator import MIB, bytes_in
from todevice.simulator.hardware.machine import Machine
from todevice.simulator.hardware.residence import gpu_of
from todevice.tutor.notes.frames import PastStatement, Scene, Spot, assigned, ipython, quote
from todevice.tutor.notes.operands import destination, device_named, device_of, is_tensor, walk
from todevice.tutor.notes.text import Note
from todevice.tutor.search import is_a
from todevice.tutor.words import gpu_count, listed, size_text

_CHOICE = 'device = torch.device("cuda" if torch.cuda.is_available() else "cpu")'
_SHARED_SEGMENT = 20 * MIB  # PyTorch asks for this much on behalf of much smaller tensors
_ALLOCATED = r"([\d.]+ \w+) is allocated by PyTorch"
_CLASS_LOSSES = (nn.functional.cross_entropy, nn.functional.nll_loss)


def _simulate_call(scene: Scene) -> ast.Call | None:
    """The `simulate(...)` that the error came out of. The machine running now is another one."""
    for spot in scene.spots:
        for node in reversed(spot.path):
            for each in node.items if isinstance(node, ast.With) else ():
                if isinstance(call := each.context_expr, ast.Call):
                    function = spot.value(call.func)
                    by_name = quote(call.func).endswith(".simulate")  # loaded lazily
                    if by_name or function is simulate:
                        return call
    return None


def no_gpu(scene: Scene) -> Note:
    return Note(
        cause=_("This line asks for a CUDA GPU, and PyTorch cannot use any on this machine."),
        fix=_("choose the device once, and write `.to(device)` or `device=device` everywhere."),
        code=_CHOICE,
    )


def saved_on_a_missing_gpu(scene: Scene) -> Note:
    return Note(
        cause=_("The file's tensors would be loaded onto a GPU that this machine does not have."),
        fix=_('give `torch.load` the argument `map_location="cpu"`, then move what you need.'),
    )


def no_such_gpu(scene: Scene) -> Note:
    facts, asked = [], []
    for spot in scene.spots[:1]:
        if isinstance(call := spot.node, ast.Call):
            takes_one = re.search(r"\.(to|cuda|\w*device\w*)$", quote(call.func))
            given = [each.value for each in call.keywords if each.arg == "device"]
            for node in given or (call.args[:1] if takes_one else []):
                if re.fullmatch(r"cuda:\d+", name := device_named(spot, node) or ""):
                    asked.append(int(name[5:]))
                    if not isinstance(node, ast.Constant):
                        name += _(" ({detail})", detail=f"`{quote(node)}`")
                    facts.append(_("This line asks for {device}.", device=name))
    if block := _simulate_call(scene):
        facts.append(
            _(
                "It ran inside `{code}`, where no GPU with that number is visible.",
                code=quote(block),
            )
        )
    elif (count := torch.cuda.device_count()) and all(index >= count for index in asked):
        names = "cuda:0" if count == 1 else _("cuda:0 to cuda:{last}", last=count - 1)
        facts.append(_("This machine has {gpus}: {names}.", gpus=gpu_count(count), names=names))
    return Note(
        facts,
        _("GPUs are numbered from 0, so the last one is `torch.cuda.device_count() - 1`."),
        _('use a smaller number, or plain "cuda" for the current GPU.'),
    )


def failed_kernel(scene: Scene) -> Note:
    """The GPU answers nothing now, so the bad value itself cannot be shown."""
    note = Note(
        [
            _(
                "A GPU operation met a bad value, such as a label or an index that is out of "
                "range. The GPU reports this late, so the mistake may be on an earlier line."
            )
        ],
        fix=_(
            "run the same code on the CPU. There the error comes on the right line, and says more."
        ),
        is_next_step=True,
    )
    note.cause = next(_labels_to_check(scene), "")
    if ipython() and not scene.in_check and not _simulate_call(scene):
        restart = _("Restart the notebook's kernel first: until then, every use of this GPU fails.")
        note.fix = sentences(note.fix, restart)
    return note


def _labels_to_check(scene: Scene) -> Iterator[str]:
    for spot in scene.spots:
        own = [PastStatement(n, spot.file, True) for n in spot.path if isinstance(n, ast.stmt)]
        changed: set[str] = set()  # these no longer hold what the loss was given
        for step in chain(own[-1:], scene.statements_before(spot, is_global=False)):
            changed.update(assigned(step.statement))
            for node in () if hasattr(step.statement, "body") else ast.walk(step.statement):
                if isinstance(node, ast.Call) and node.args[1:] and _is_class_loss(spot, node):
                    scores = None if quote(node.args[0]) in changed else spot.value(node.args[0])
                    if sentence := _valid_labels(spot, scores, node.args[1], step.place(scene)):
                        yield sentence


def _valid_labels(spot: Spot, scores: Any, labels: ast.expr, place: str) -> str:
    if isinstance(labels, ast.Call) and destination(spot, labels):
        labels = getattr(labels.func, "value", labels)
    tensor = scores if is_tensor(scores) else spot.value(labels)
    if not is_tensor(tensor) or device_of(tensor) == "cpu":
        return ""
    gpu = gpu_of(tensor)  # the simulator knows which kernel failed
    if gpu and "n_classes" not in (gpu.machine.failed_assertion or ""):
        return ""
    loss, last = _("{place} computes a loss.", place=place), _("the number of classes minus 1")
    if tensor is scores and scores.dim():
        classes = scores.shape[min(1, scores.dim() - 1)]
        loss, last = (
            _("{place} computes a loss over {classes} classes.", place=place, classes=classes),
            str(classes - 1),
        )
    check = _(
        "Check that every label in `{labels}` is from 0 to {last}, or is the loss's `ignore_index` "
        "(-100 unless you set it).",
        labels=quote(labels),
        last=last,
    )
    return sentences(loss, check)


def _is_class_loss(spot: Spot, call: ast.Call) -> bool:
    function = spot.value(call.func)
    is_layer = is_a(function, (nn.CrossEntropyLoss, nn.NLLLoss))
    return is_layer or any(function is loss for loss in _CLASS_LOSSES)


def out_of_memory(scene: Scene) -> Note:
    sizes = re.search(r"allocate ([\d.]+ \w+)\..* capacity of ([\d.]+ \w+)", scene.message)
    if sizes and bytes_in(sizes[1]) > max(bytes_in(sizes[2]), _SHARED_SEGMENT):
        return Note(
            [
                _(
                    "This line asks for {size} at once. The whole GPU has {capacity}.",
                    size=sizes[1],
                    capacity=sizes[2],
                )
            ],
            fix=_("check the shapes on this line, and work on a smaller part at a time."),
        )
    gpu = re.search(r"GPU (\d+) has", scene.message)
    device = f"cuda:{gpu[1]}" if gpu else ""
    return what_fills(scene, device, _ALLOCATED)


def what_fills(scene: Scene, device: str, in_use_pattern: str) -> Note:
    """The pattern finds, in the error's message, how much memory tensors hold."""
    held = _holdings(scene, device)
    note = Note(
        fix=_("use a smaller batch or smaller tensors, and `del` those you no longer need.")
    )
    if held:
        largest = listed(f"`{name}` ({size_text(size)})" for size, name, _ in held[:3] if size)
        note.facts = [
            _("Your largest variables on {device}: {largest}.", device=device, largest=largest)
        ]
    in_use = re.search(in_use_pattern, scene.message)
    without_graphs = sum(size for size, _, graphs in held if graphs < 2)
    for _size, name, graphs in held:
        if graphs > 1 and in_use and without_graphs < bytes_in(in_use[1]) / 2:
            note.cause = _(
                "`{name}` holds {graphs} tensors that still have their autograd graphs. A graph "
                "can keep much more memory than its tensor.",
                name=name,
                graphs=graphs,
            )
            note.fix = _(
                "store `.item()` or `.detach()` in `{name}`, or use `torch.no_grad()`.", name=name
            )
            break
    return note


def _is_the_full_one(machine: Machine, scene: Scene, was_in_block: bool) -> bool:
    return machine.stopped_by == scene.message if was_in_block else machine is Machine.running


def _holdings(scene: Scene, device: str) -> list[tuple[int, str, int]]:
    """Bytes, name and number of graphs in a list, for each variable. A storage counts once."""
    variables: dict[str, Any] = {}
    for spot in scene.spots:
        variables = dict(spot.frame.f_locals) | variables
    was_in_block, counted, held = _simulate_call(scene) is not None, set(), []
    for name, value in variables.items():
        if name.startswith("_"):  # IPython's own names for results, which `Out` has too
            continue
        size = graphs = 0
        for _path, tensor in walk(name, value, plain_attributes=True):
            if not is_tensor(tensor) or tensor.layout != torch.strided:
                continue
            gpu = gpu_of(tensor)
            if device_of(tensor) != device or (
                gpu and not _is_the_full_one(gpu.machine, scene, was_in_block)
            ):
                continue
            graphs += type(value) is list and tensor.grad_fn is not None
            if (storage := tensor.untyped_storage())._cdata not in counted:
                counted.add(storage._cdata)
                size += storage.nbytes()
        if size:
            held.append((size, name, graphs))
    return sorted(held, reverse=True)
