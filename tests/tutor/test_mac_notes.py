"""Each mistake on a Mac as a script: what its note must say, and what it must not."""

import pytest
import torch

from tests.conformance.suites.mac import FOLDER
from tests.tutor.test_note_cases import net, verify
from todevice import simulate
from todevice.simulator.operators.operator import backends_of, entry_of

CHECKPOINT = FOLDER.parent / "recorded" / "cuda-checkpoint.pt"
CONVOLUTION = "conv, x = nn.Conv2d(1, 1, 1).to(device), torch.ones({}, 1, 2, 2)\nconv(x)"
# Each release has other operators with no kernel for their gradient.
FORWARD_ONLY = "F.interpolate(x, 2, mode='bilinear', antialias=True)"
ITS_BACKWARD = "_upsample_bilinear2d_aa_backward"
if "MPS" in backends_of(entry_of(f"{ITS_BACKWARD}.grad_input")):
    FORWARD_ONLY = "torch.segment_reduce(x.flatten(), 'sum', lengths=g.new_tensor([6]).long())"
    ITS_BACKWARD = "_segment_reduce_backward"
CASES = {
    "elementwise": ("g + c", ["`g` is on mps:0", "`c` is on cpu", "c = c.to(device)"]),
    "product": ("g @ c.T", ["`g` is on mps:0", "c = c.to(device)"]),
    "input": (
        net("pass", "return self.fc(x)", "model(c)"),
        ["`model.fc` is on mps:0", "c = c.to("],
    ),
    "model": ("model = nn.Linear(3, 3)\nmodel(g)", ["`model` is on cpu", "model.to(device)"]),
    "labels beside a model": (
        net("pass", "return x", "y = torch.tensor([0, 1])\nF.cross_entropy(model(g), y)"),
        ["`model(g)` is on mps:0", "`y` is on cpu"],
    ),
    "a move that is dropped": ("c.to(device)\ntorch.cat([g, c])", ["does not keep the result"]),
    "a move on the line": ("c.to('mps') + c", ["is on mps:0", "`c` is on cpu"]),
    "a move by number": ("c.to(0) + c", ["is on mps:0"], ["cuda"]),
    "convolution's weight": ("conv = nn.Conv1d(2, 2, 1)\nconv(g)", ["conv.to(device)"]),
    "convolution's input": (CONVOLUTION.format(1), ["x = x.to(device)"]),
    "convolution's large input": (CONVOLUTION.format(16), ["x = x.to(device)"]),
    "transposed convolution's input": (
        "conv = nn.ConvTranspose1d(2, 2, 1).to(device)\nconv(c)",
        ["c = c.to(device)"],
        ["FALLBACK"],
    ),
    "convolution's dtype": ("nn.Conv1d(2, 2, 1).to(device)(g.half())", []),
    "numpy": ("g.numpy()", ["`g` is on mps:0", "`g.cpu()`"]),
    "float64 tensor": ("x = c.double()\nx.to(device)", ["`x` is float64", "`.float()` before"]),
    "float64 array": (
        "a = np.ones(3)\ntorch.tensor(a, device=device)",
        ["`a` is a NumPy array of float64"],
    ),
    "float64 asked for": ("g.double()", ["This line asks for float64"], ["NumPy"]),
    "Python's float": ("g.to(float)", ["This line asks for float64"], ["NumPy"]),
    "float64 made float32 too late": (
        "torch.from_numpy(np.ones(3)).to(device).float()",
        ["`.float()` before the move"],
        ["asks for"],
    ),
    "float64 in a file": (
        "import io\nfile = io.BytesIO()\ntorch.save(c.double(), file)\nfile.seek(0)\n"
        "torch.load(file, map_location=device)",
        ['map_location="cpu"'],
        [".float()"],
    ),
    "complex128": ("g.to(torch.complex128)", ["torch.complex64"]),
    "integer input": ("nn.Linear(3, 3).to(device)(g.long())", ["`.float()` on the layer's input"]),
    "no kernel": ("g.mode()", ["`mode`", "`.cpu()`", "before `import torch`"]),
    "no kernel for backward": (
        f"x = g[None, None].requires_grad_()\nloss = {FORWARD_ONLY}.sum()\nloss.backward()",
        [f"`{ITS_BACKWARD}`", "step of the forward pass"],
        ["this one step"],
    ),
    "padding mask": (
        "layer = nn.TransformerEncoderLayer(2, 2, batch_first=True)\n"
        "model, x = nn.TransformerEncoder(layer, 1).to(device).eval(), g.T[None]\n"
        "model(x, src_key_padding_mask=x[..., 0] < 0)",
        ["enable_nested_tensor=False"],
    ),
    "pool": ("F.adaptive_avg_pool2d(g[None], 2)", ["does not help", "size that divides"]),
    "projections": ("nn.LSTM(3, 4, proj_size=2).to(device)(g)", ["`proj_size`"]),
    "dropout": ("F.scaled_dot_product_attention(g, g, g, dropout_p=0.1)", ["`.eval()`"]),
    "index": ("rows = g[[5]]\nrows.cpu()", ["line 2", "an earlier line"], ["Restart"]),
    "index on the CPU": ("c[5]", []),
    "cuda": ("c.cuda()", ['calls its GPU "mps"', "torch.accelerator"]),
    "checkpoint": (f"torch.load({str(CHECKPOINT)!r})", ["A Mac's GPU", 'map_location="cpu"']),
    "out of memory": (
        "kept = []\nwhile True:\n    kept.append(torch.ones(2**20, device=device))",
        ["largest variables on mps:0: `kept`", "can freeze"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_note(name):
    with simulate(mps=True, memory="64MiB"):
        verify(*CASES[name], gpu="mps")


@pytest.mark.parametrize("line", ["torch.ones(2, device=device)", "nn.Linear(2, 2).to(device)"])
def test_float64_as_the_default_dtype(line):
    script = f"torch.set_default_dtype(torch.float64)\n{line}"
    try:
        with simulate(mps=True):
            verify(script, ["`torch.set_default_dtype`"], ["NumPy"], gpu="mps")
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("line", ["c.to('mps')", "torch.ones(2, device='mps')"])
def test_mps_on_another_machine(line):
    with simulate():
        verify(line, ["this machine has none", "torch.accelerator"])
