"""Notes for what only Apple's GPU refuses. They go by PyTorch's words, so a real Mac gets them."""

import ast
import re

import numpy as np
import torch

from todevice.language import N_, _, sentences
from todevice.tutor.notes import hardware, mismatch
from todevice.tutor.notes.frames import Scene, ipython, quote
from todevice.tutor.notes.operands import is_tensor, operands
from todevice.tutor.notes.text import Note

_CHOICE = (
    'device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")'
)
_ON_THE_CPU = N_("do this one step on the CPU: give it `.cpu()` tensors, and move its result back.")
_ALLOCATED = r"MPS allocated: ([\d.]+ \w+)"


def _is_mac(scene: Scene) -> bool:
    """The machine of a `with` block is gone by now, so the block's own words are read."""
    blocks = [node for spot in scene.spots for node in spot.path if isinstance(node, ast.With)]
    headers = " ".join(ast.unparse(item) for block in blocks for item in block.items)
    return "mps=True" in headers or (
        not re.search(r"\b(simulate|machine)\(", headers) and torch.backends.mps.is_available()
    )


def no_cuda(scene: Scene) -> Note:
    if not _is_mac(scene):
        return hardware.no_gpu(scene)
    return Note(
        cause=_('This line asks for a CUDA GPU. A Mac has none: PyTorch calls its GPU "mps".'),
        fix=_("choose the device once, and write `.to(device)` or `device=device` everywhere."),
        code=_CHOICE,
    )


def no_mps(scene: Scene) -> Note:
    return Note(
        cause=_(
            'This line asks for "mps", Apple\'s GPU, and this machine has none. If the device '
            "comes from a variable, it may have been chosen on another machine."
        ),
        fix=_("use the device of your inputs, or choose one on the machine where the code runs."),
        code=_CHOICE,
    )


def saved_on_cuda(scene: Scene) -> Note:
    note = hardware.saved_on_a_missing_gpu(scene)
    if _is_mac(scene):
        note.cause = _("The file's tensors would be loaded onto CUDA. A Mac's GPU is \"mps\".")
    return note


def _doubles(scene: Scene) -> list[str]:
    """What the line names that holds float64 numbers."""
    found = []
    for spot in scene.spots[:1]:
        tensors = [each for each in operands(spot) if is_tensor(each.tensor)]
        found += [
            _("`{name}` is float64.", name=o.name)
            for o in tensors
            if o.tensor.dtype == torch.float64
        ]
        for node in ast.walk(spot.node):
            value = spot.value(node) if isinstance(node, ast.Name | ast.Attribute) else None
            if type(value) is np.ndarray and value.dtype == np.float64:
                found.append(_("`{code}` is a NumPy array of float64.", code=quote(node)))
    return list(dict.fromkeys(found))[:3]


def no_float64(scene: Scene) -> Note:
    facts = _doubles(scene)
    line = ast.unparse(scene.spots[0].node) if scene.spots else ""
    if re.search(r"\bload\(.*\bmap_location=", line) and not re.search(r"\.to\(", line):
        return Note(
            cause=_(
                "`map_location` sends all of a file's tensors, and one is float64. Apple's GPU has "
                "no float64."
            ),
            fix=_('load with `map_location="cpu"`, then move what you need.'),
        )
    if not facts and re.search(r"\b(double|float64)\b|[= (]float[,)]", line):
        return Note(
            cause=_(
                "This line asks for float64, which is also called double. Apple's GPU has no "
                "float64."
            ),
            fix=_("use float32. If you need the extra digits, take a `.cpu()` copy first."),
        )
    if torch.get_default_dtype() == torch.float64:
        return Note(
            facts,
            _("PyTorch's default dtype has been set to float64, and Apple's GPU has no float64."),
            _("set it to float32 with `torch.set_default_dtype`, before you make any tensor."),
        )
    return Note(
        facts,
        _(
            "Apple's GPU has no float64. NumPy makes float64 unless told otherwise, and so does a "
            "`DataLoader` from Python's floats."
        ),
        _(
            "call `.float()` before the move, or give `dtype=torch.float32`. Leave labels as "
            "integers."
        ),
    )


def no_complex128(scene: Scene) -> Note:
    return Note(
        cause=_("A complex128 is two float64 numbers, and Apple's GPU has no float64."),
        fix=_("convert with `.to(torch.complex64)` before the move."),
    )


def not_a_float(scene: Scene) -> Note:
    return Note(
        _doubles(scene),
        _(
            "On Apple's GPU this layer takes float32 or a half precision: no integers, and no "
            "float64."
        ),
        _("call `.float()` on the layer's input, and then move it to the layer's device."),
    )


def mixed_devices_or_dtypes(scene: Scene) -> Note | None:
    """The CPU's convolution has the same words for a wrong dtype."""
    note = mismatch.mixed_devices(scene)
    return note if note and "mps:0" in " ".join(note.facts) else None


def no_kernel(scene: Scene) -> Note | None:
    name = scene.message.split("'")[1].partition("::")[2].partition(".")[0]
    if name.startswith("slow_conv"):  # the CPU's own convolutions, reached by an input left there
        return mismatch.mixed_devices(scene)
    when = _("Setting PYTORCH_ENABLE_MPS_FALLBACK=1 also works, but only before `import torch`.")
    if ipython():
        when = _(
            "Setting PYTORCH_ENABLE_MPS_FALLBACK=1 also works, but only before `import torch`, so "
            "restart the kernel first."
        )
    note = Note(
        [
            _(
                "This line needs the operator `{name}`, which this PyTorch cannot run on Apple's "
                "GPU.",
                name=name,
            )
        ],
        sentences(when, _("It makes the same copies, out of sight.")),
        _(_ON_THE_CPU),
    )
    if any(frame.f_globals.get("__name__") == "torch.autograd" for frame in scene.below):
        note.fix = _(
            "find the step of the forward pass whose gradient needs this operator. Give that step "
            "`.cpu()` tensors, and move its result back."
        )
    if name == "_nested_tensor_from_mask_left_aligned":
        note.facts.append(_("`nn.TransformerEncoder` calls it in eval mode, given a padding mask."))
        note.fix = _("make the encoder with `enable_nested_tensor=False`.")
    return note


def kernel_limit(scene: Scene) -> Note:
    fix = _(_ON_THE_CPU)
    if scene.message.startswith("Adaptive"):
        fix = _(
            "choose an output size that divides the input's height and width, or {fix}", fix=fix
        )
    elif scene.message.startswith("LSTM"):
        fix = _(
            "leave out `proj_size`, and put an `nn.Linear` after the LSTM if you need its size."
        )
    elif scene.message.startswith("scaled_dot"):
        fix = _("call `.eval()` on layers that are frozen or run under `torch.no_grad()`.")
    return Note(
        [_("Apple's GPU has this operator, but not for these arguments.")],
        _("PYTORCH_ENABLE_MPS_FALLBACK does not help: it covers only operators that are missing."),
        fix,
    )


def late_index(scene: Scene) -> Note | None:
    if not issubclass(scene.kind, torch.AcceleratorError):
        return None  # the CPU's IndexError has the same words, on the right line
    return Note(
        [
            _(
                "A GPU operation met an index that is out of range, as in `x[index]` or an "
                "embedding. The GPU reports this late, so the mistake may be on an earlier line."
            )
        ],
        fix=_("run the same code on the CPU. There the error comes on the right line."),
        is_next_step=True,
    )


def out_of_memory(scene: Scene) -> Note:
    if size := re.match(r"Invalid buffer size: (.*)", scene.message):
        return Note(
            [
                _(
                    "This line asks for {size} at once, which is more than one tensor may have.",
                    size=size[1],
                )
            ],
            fix=_("check the shapes on this line, and work on a smaller part at a time."),
        )
    note = hardware.what_fills(scene, "mps:0", _ALLOCATED)
    note.facts.append(
        _(
            "A Mac's GPU shares its memory with every other program. Lifting the limit, as the "
            "message suggests, can freeze the computer."
        )
    )
    return note
