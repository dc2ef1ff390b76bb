"""Each mistake as a script: what its note must say, and what it must not.

The scripts import nothing of ours, so the same table is run on real CUDA under the reference.
"""

import linecache
import textwrap

import pytest
import torch

from todevice import simulate
from todevice.tutor.notes import _worked_out, note_for

NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 3)
        {}
    def forward(self, x):
        {}
model = Net().to(device)
"""
UNSURE = "not clear which"
DROPPED = "does not keep the result"


def net(init, forward, rest="model(g)"):
    return NET.format(init, forward) + rest


# name: (script, words that the note has, words that it lacks). No words at all: no note.
MISTAKES = {
    "labels": (
        "labels = torch.tensor([0, 1]).clone().cpu()\nF.cross_entropy(g, labels)",
        ["lesson.py, line 2", "`g` is on cuda:0", "`labels` is on cpu", "labels.to(device)"],
    ),
    "labels beside a call": (
        "m, loss = nn.Linear(3, 3).cuda(), nn.CrossEntropyLoss()\n"
        "for y in [torch.tensor([0, 1])]:\n    loss(m(g), y)",
        ["`m(g)` is on cuda:0", "`y` is on cpu", "y = y.to(device)"],
    ),
    "labels beside a model": (
        net("pass", "return x", "y = torch.tensor([0, 1])\nF.cross_entropy(model(g), y)"),
        ["`model(g)` is on cuda:0", "`y` is on cpu"],
    ),
    "a loss made on the spot": (
        "m, y = nn.Linear(3, 3).cuda(), torch.tensor([0, 1]).cpu()\nnn.CrossEntropyLoss()(m(g), y)",
        ["`m(g)` is on cuda:0", "`y` is on cpu", "y = y.to(device)"],
    ),
    "two results, by keyword": (
        "f = lambda t: t\nnn.MSELoss()(target=f(c), input=f(g))",
        ["`f(g)` is on cuda:0", "`f(c)` is on cpu"],
    ),
    "two results for a function": (
        "f = lambda t: t\nF.mse_loss(f(g), f(c))",
        ["`f(g)` is on cuda:0", "`f(c)` is on cpu"],
    ),
    "only the labels were moved": (
        "m = nn.Linear(3, 3)\nnn.CrossEntropyLoss()(m(c), torch.tensor([0, 1]).cuda())",
        ["`m(c)` is on cpu", "m.to(device) c = c.to(device)"],
    ),
    "a weighted loss made on the spot": (
        "nn.CrossEntropyLoss(torch.ones(3))(g, torch.tensor([0, 1]).cuda())",
        ["its `weight` is on the CPU", "`.to(device)` straight after"],
    ),
    "a layer made in forward": (
        net("pass", "return nn.Linear(3, 3)(x)"),
        ["makes a new `nn.Linear` each time", "once, in `__init__`"],
        [".to("],
    ),
    "noise beside a layer": (
        net("pass", "return self.fc(x) + torch.randn(3)"),
        ["`self.fc(x)` is on cuda:0", "This line makes a tensor with `torch.randn`"],
    ),
    "input": (
        net("pass", "return self.fc(x)", "model(c)"),
        ["in forward", "`model.fc` is on cuda:0", "passed in as `c`", "c = c.to(device)"],
    ),
    "a fixed device in forward": (
        net("pass", "m = torch.ones(3, device=device)\n        return x + m", "model.cpu()(c)"),
        ["`m` is on cuda:0", "the input's own `.device`"],
        ["move the model"],
    ),
    "reshaped input": (
        net("pass", "x = x.view(-1, 3); x = x.float()\n        return self.fc(x)", "model(c)"),
        ["passed in as `c`", "c = c.to(device)"],
    ),
    "model": (
        "model = nn.Sequential(nn.ReLU(), nn.Linear(3, 3))\nmodel(g)",
        ["`model[1]` is on cpu", "All of `model`", "model.to(device)"],
    ),
    "convolution": (
        "conv = nn.Conv1d(2, 2, 1)\nconv(g)",
        ["`conv` is on cpu", "`g`, is on cuda:0", "conv.to(device)"],
    ),
    "new head": (
        net("self.head = None", "return self.head(x)", "model.head = nn.Linear(3, 1)\nmodel(g)"),
        ["`model.head` is on cpu", "added or replaced after"],
    ),
    "loss weight": (
        "loss = nn.CrossEntropyLoss(torch.ones(3))\nloss(g, torch.tensor([0, 1]).cuda())",
        ["`loss` is on cpu", "loss.to(device)"],
    ),
    "missing GPU": ("where = 'cuda:2'\nc.to(where)", ["cuda:2 (`where`)", "2 GPUs: cuda:0 to"]),
    "checkpoint": (
        "import io\nfile = io.BytesIO()\ntorch.save(g, file)\nfile.seek(0)\n"
        "torch.load(file, map_location='cuda:5')",
        ["does not have", 'map_location="cpu"'],
    ),
    "mask": (
        net("pass", "mask = torch.ones(3).bool()\n        return x.masked_fill(mask, 0)"),
        ["`mask` is on cpu", "Line 8 makes `mask` with `torch.ones` and no `device=`"],
    ),
    "noise": ("g + 0.1 * torch.randn(2, 3)", ["`torch.randn(2, 3)` is on cpu", "device=device"]),
    "hidden state": (
        "rnn = nn.GRU(3, 4).cuda()\nh = torch.zeros(1, 4)\nrnn(g, h)",
        ["`h` is on cpu", "Line 2 makes `h`"],
    ),
    "attribute": (
        net("self.scale = torch.ones(3)", "return self.fc(x) * self.scale"),
        ["`self.scale` is on cpu", "plain attribute", 'register_buffer("scale"'],
    ),
    "numpy": ("g.numpy()", ["`g` is on cuda:0", "`g.cpu()`"]),
    "numpy, with a graph": ("w = g.requires_grad_() * 2\nnp.array(w)", ["`w.detach().cpu()`"]),
    "list for numpy": ("losses = [g.sum(), g.sum()]\nnp.array(losses)", ["for t in losses]"]),
    "moved leaf": (
        "w = torch.ones(2, requires_grad=True).to(device)\ntorch.optim.SGD([w], lr=1)",
        ["`w` is on cuda:0", "copy of a tensor on cpu", "not a leaf"],
    ),
    "gradient of a moved leaf": (
        "w = torch.ones(2, requires_grad=True).cuda()\nw.sum().backward()\n0.1 * w.grad",
        ["`w` is on cuda:0", "Gradients go to the original"],
    ),
    "list of layers": (
        net("self.more = [nn.Linear(3, 3)]", "for layer in self.more: x = layer(x)"),
        ["`model.more[0]` is on cpu", "plain Python list", "self.more = nn.ModuleList("],
    ),
    "list of layers, in no model": (
        "layers = [nn.Linear(3, 3)]\nfor f in layers:\n    g = f(g)",
        ["comes from `layers`", "layers = nn.ModuleList(layers).to(device)"],
        ["f.to("],
    ),
    "list of layers, in a model with no name": (
        net("self.more = [nn.Linear(3, 3)]", "for f in self.more: x = f(x)", "Net().cuda()(g)"),
        ["`self.more[0]` is on cpu", "self.more = nn.ModuleList(self.more)"],
        ["f.to("],
    ),
    "list of layers, left on the GPU": (
        net("self.more = [nn.Linear(3, 3).cuda()]", "self.more[0](x)", "model.cpu()(c)"),
        ["`model.more[0]` is on cuda:0", "nn.ModuleList(self.more)"],
    ),
    "list with a function": (
        net("self.more = [nn.Linear(3, 3), F.relu]", "for f in self.more: x = f(x)"),
        ["not functions", "nn.ModuleList(...)"],
    ),
    "list of pairs": (
        net("self.more = [(nn.Linear(3, 3), nn.ReLU())]", "for f, a in self.more: a(f(x))"),
        ["Each tuple inside it must be an `nn.ModuleList`", "nn.ModuleList(...)"],
    ),
    "dict with numbers for keys": (
        net("self.heads = {0: nn.Linear(3, 3)}", "self.heads[0](x)"),
        ["keys must be strings", "nn.ModuleDict(...)"],
    ),
    "list of tensors": (
        net("self.masks = [torch.ones(3)]", "for mask in self.masks: x = x * mask"),
        ["`model.masks` is a plain Python list", "register_buffer"],
        ["mask.to("],
    ),
    "optimizer": (
        "m = nn.Linear(3, 1)\nopt = torch.optim.Adam(m.parameters())\n"
        "m(c).sum().backward()\nopt.step()\nm.cuda()\nopt.step()",
        ["parameters are on cuda:0", "`exp_avg`) is on cpu"],
    ),
    "too large": ("torch.empty(2**40, device=device)", ["at once. The whole GPU has"]),
    "legacy": ("torch.Tensor([1], device=device)", ["`torch.Tensor` is an old", "torch.tensor("]),
    "dropped move": ("c.to(device)\nn = 1\ng + c", ["Line 1 has", DROPPED, "c = c.to(device)"]),
    "dropped before a call": (
        net("pass", "return self.fc(x)", "c.cuda()\nmodel(c)"),
        [DROPPED, "c = c.cuda()"],
    ),
    "dropped copy back": ("g.cpu()\ng.numpy()", [DROPPED, "g = g.cpu()"]),
    "index": ("at = torch.tensor([0]).cuda()\nc[at]", ["`c` is on cpu", '`at.to("cpu")`']),
    "two GPUs": ("h = g.to(1)\ng + h", ["`h` is on cuda:1", "h = h.to(device)"]),
    "batch": ("b = {'x': g, 'y': c}\nb['x'] - b['y']", ['`b["y"]` is on cpu']),
    "cat": ("rows = [g, c]\ntorch.cat(rows)", ["`rows[0]` is on cuda:0", "`rows[1]` is on cpu"]),
    "several lines": ("(g\n  .float()\n  .add(\n    c))", ["`g` is on cuda:0", "`c` is on cpu"]),
    "spelling": ("c.to('gpu')", ['write "cpu", "cuda"']),
}
NEAR_MISSES = {
    "a dtype is no move": ("c.to(torch.half)\ng + c", ["`c` is on cpu"], [DROPPED]),
    "a move to the CPU": ("device = 'cpu'\nc.to(device)\ng + c", ["c.to(g.device)"], [DROPPED]),
    "set again since": ("c.cuda()\nc = c * 2\ng + c", ["`c` is on cpu"], [DROPPED]),
    "a later move": ("g + c\nc.cuda()", ["`c` is on cpu"], [DROPPED]),
    "another scope": ("def f(c):\n    c.cuda()\ng + c", ["`c` is on cpu"], [DROPPED]),
    "a model moves in place": (
        "m = nn.Linear(3, 3)\nm.to(device)\nm(c)",
        ["c = c.to(device)"],
        [DROPPED],
    ),
    "a branch not taken": ("if not device:\n    c = torch.ones(3)\ng + c", ["`c` is"], ["makes"]),
    "the other branch": (
        "if not device:\n    c = torch.ones(3)\nelse:\n    g + c",
        ["`c` is on cpu"],
        ["makes"],
    ),
    "an innocent scalar": ("s = torch.tensor(2.)\ntorch.addcmul(g, c, s)", ["`c` is"], ["`s`"]),
    "an innocent index": ("at = torch.tensor([0, 1])\ng[at] + c", ["`c` is on cpu"], ["`at`"]),
    "an innocent term": ("h = c\ng + g + c + h", ["`c` is on cpu"], ["`h`"]),
    "a default device": (
        "with torch.device('cuda'):\n    torch.ones(3) + c",
        ["`c` is on cpu"],
        ["no `device=`"],
    ),
    "an unknown result": ("f = lambda t: t\nf(g) + f(c)", [UNSURE], ["Likely", " is on "]),
    "a loop variable": (
        "x = c\n[x + c for x in [g]]",
        ["`c` is on cpu"],
        ["`x` is on cpu", "`x` and"],
    ),
    "a list that is not used": (
        net("self.more = [nn.Linear(3, 3)]", "return self.fc(x)", "model(c)"),
        ["c = c.to(device)"],
        ["ModuleList"],
    ),
    "a list of registered layers": (
        net("self.more = [self.fc]", "return self.more[0](x)", "model.cpu()\nmodel(g)"),
        ["All of `model`"],
        ["ModuleList"],
    ),
    "an input that the model keeps": (
        net("self.seen = []", "self.seen.append(x); return self.fc(x)", "model(c)"),
        ["c = c.to(device)"],
        ["buffer"],
    ),
    "a list of layers that were moved": (
        net("self.more = [nn.Linear(3, 3).cuda()]", "self.more[0](x)", "model(c)"),
        ["c = c.to(device)"],
        ["ModuleList"],
    ),
    "a list of batches": ("rows = [c]\nfor x in rows: g + x", ["x = x.to(device)"], ["plain"]),
    "a parameter is no plain attribute": (
        net("self.w = nn.Parameter(c)", "return x * self.w", "model.cpu()\nmodel(g)"),
        ["move the model"],
        ["plain attribute"],
    ),
    "inside a closure": (
        "opt = torch.optim.SGD([g.requires_grad_()], lr=1)\nopt.step(lambda: g + c)",
        ["`c` is on cpu"],
        ["state"],
    ),
    "two dtypes": ("nn.Conv1d(2, 2, 1).cuda()(g.half())", []),
    "shapes": ("g + torch.ones(7)", []),
    "a cast leaf": ("torch.optim.SGD([g.requires_grad_().double()], lr=1)", []),
    "a computed tensor": ("torch.optim.SGD([g.requires_grad_() * 2], lr=1)", []),
    "no backward yet": ("0.1 * g.requires_grad_().grad", []),
    "numpy with a graph": ("c.requires_grad_().numpy()", []),
    "a label on the CPU": ("F.cross_entropy(c, torch.tensor([0, 9]))", []),
    "the student's words": ("raise RuntimeError('CUDA out of memory')", []),
    "no arguments": ("raise KeyError", []),
}
# The reference runs no kernel, and its memory is not ours to choose.
SIMULATED_ONLY = {
    "label out of range": (
        "y = torch.tensor([0, 3]).cuda()\nloss = F.cross_entropy(g, y)\nloss.item()",
        ["reports this late", "Line 2 computes a loss over 3 classes", "`y` is from 0 to 2"],
    ),
    "padding that the loss does not ignore": (
        "y = torch.tensor([0, -1]).cuda()\nloss = F.cross_entropy(g, y)\nloss.item()",
        ["`y` is from 0 to 2, or is the loss's `ignore_index`"],
    ),
    "an ignored label, bad index": (
        "y = torch.tensor([0, -100]).cuda()\nF.cross_entropy(g, y)\ng[y].sum().item()",
        ["reports this late"],
        ["classes"],
    ),
    "good labels, bad index": (
        "y = torch.tensor([0, 2]).cuda()\nF.cross_entropy(g, y)\ng[y].sum().item()",
        ["reports this late"],
        ["classes"],
    ),
    "scores that have changed since": (
        "y = torch.tensor([0, 3]).cuda()\nloss = F.cross_entropy(g, y)\ng = g.T\nloss.item()",
        ["`y` is from 0 to the number of classes minus 1"],
    ),
    "innocent graphs": (
        "w = g.requires_grad_()\npair = [w * 2, w * 3]\n"
        "big = torch.empty(10 * 2**20, device=device)\nbig + 1",
        ["`big` (40.0 MiB)"],
        ["graph"],
    ),
    "full": (
        "big = torch.empty(2**22, device=device)\nview = big[1:]\nbig + big + big + big.double()",
        ["largest variables on cuda:0: `big` (16.0 MiB), `g` (24 B)"],
        ["`view`", "graph"],
    ),
    "kept graphs": (
        "w = torch.ones(2**20, device=device, requires_grad=True)\nlosses = []\n"
        "while True:\n    losses.append(w.exp().sum())",
        ["`losses` holds", "autograd graphs", ".item()"],
    ),
}
CASES = MISTAKES | NEAR_MISSES


def failure(script, gpu="cuda", **names):
    """Run `script` as a student's file, with `c` on the CPU and `g` on the GPU."""
    import numpy as np

    script = textwrap.dedent(script)
    linecache.cache["/home/ada/lesson.py"] = (0, None, script.splitlines(True), "lesson.py")
    names |= {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "np": np}
    names |= {"c": torch.ones(2, 3), "g": torch.ones(2, 3).to(gpu), "device": torch.device(gpu)}
    with pytest.raises(Exception) as caught:
        exec(compile(script, "/home/ada/lesson.py", "exec"), names)
    return caught.value.with_traceback(caught.tb.tb_next)


def verify(script, has, lacks=(), gpu="cuda"):
    error = failure(script, gpu)
    before = type(error), str(error)
    with torch._C.DisableTorchFunction():
        _worked_out(error, False)  # with no safety net, so that silence is not a crash
    note = " ".join(note_for(error).split())
    assert bool(note) == bool(has), f"{error!r}\n{note}"
    assert [words for words in has if words not in note] == [], note
    assert [words for words in (*lacks, "/home") if words in note] == [], note
    assert (type(error), str(error)) == before
    assert not hasattr(error, "__notes__")


@pytest.mark.filterwarnings("ignore:The .grad attribute", "ignore:__array__")
@pytest.mark.parametrize("name", CASES | SIMULATED_ONLY)
def test_note(name):
    with simulate(gpus=2, memory="64MiB"):
        verify(*(CASES | SIMULATED_ONLY)[name])
