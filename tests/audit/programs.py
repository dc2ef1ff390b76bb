"""Audits small programs in this process."""

import textwrap
import warnings

from todevice.launch.audit import audit
from todevice.simulator.runner import Script

START = """\
import collections, copy, math, time
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
device = "mps" if torch.mps.is_available() else "cuda"
torch.manual_seed(0)
def new_model():
    return nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)).to(device)
def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)
def batch(rows=4):
    return torch.randn(rows, 8).to(device)
model = new_model()
optimizer = sgd(model)
def update(loss, optimizer=optimizer):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
def train(rows=4):
    loss = model(batch(rows)).mean()
    update(loss)
    return loss
"""


def audited(folder, code, steps=None, **machine):
    """The report on `code`, which follows START, and the text of the whole script."""
    script, text = folder / "train.py", START + textwrap.dedent(code)
    script.write_text(text, encoding="utf-8")
    with warnings.catch_warnings(action="ignore"):
        return audit(Script(script), {"gpus": 1} | machine, steps), text
