"""Lesson 10 prints a DDP script and the command that runs it. Here the two are run as printed."""

import re
import subprocess
import sys

import torch
from torch import nn

from tests.course.toy import ROOT
from todevice.course.files import read_notebook


def test_the_ddp_script_trains_and_saves_once(tmp_path):
    notebook = read_notebook(ROOT / "source" / "10-multi-gpu" / "10-multi-gpu.ipynb")
    (text,) = [cell.source for cell in notebook.cells if cell.id == "ddp-script"]
    (script,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    (command,) = re.findall(r"^todevice run .*", text, re.MULTILINE)
    (tmp_path / "train.py").write_text(script, encoding="utf-8")

    job = subprocess.run(
        [sys.executable, "-m", *command.split()],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("Saved model.pt") == 1

    saved_on = set()
    state = torch.load(tmp_path / "model.pt", lambda data, place: saved_on.add(place) or data)
    assert saved_on == {"cuda:0"}
    model, inputs = nn.Linear(3, 1), torch.linspace(-1, 1, 192).reshape(64, 3)
    model.load_state_dict(state)
    assert (model(inputs) - inputs.sum(dim=1, keepdim=True)).abs().max() < 0.2  # of sums up to 3
