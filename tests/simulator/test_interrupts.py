"""After Ctrl-C at any moment, the next cell works.

A profile function sends the signal on the way into or out of a call, which is where Python itself
looks for signals. So each moment is chosen by a count, and the tests are repeatable.
"""

import gc
import random
import signal
import sys
from unittest import mock

import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from torch import nn
from torch.overrides import _get_current_function_mode_stack
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack
from torch.utils.checkpoint import checkpoint

import todevice
from todevice import check
from todevice.simulator import lifecycle
from todevice.simulator.hardware.call import thread
from todevice.simulator.hardware.clock import Clock
from todevice.simulator.hardware.machine import Machine

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
TRIES = 150


def train():
    net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).cuda()
    x = torch.ones(3, 4, requires_grad=True)
    x.register_hook(lambda gradient: gradient * 2)
    loss = nn.functional.cross_entropy(net(x.cuda()), torch.tensor([0, 1, 0]).cuda())
    loss.backward()
    assert loss.is_cuda and loss.item() > 0 and x.grad.is_cpu
    torch.cuda.empty_cache()


def recompute():
    layer = nn.Linear(4, 4).cuda()
    checkpoint(layer, torch.ones(2, 4).cuda().requires_grad_(), use_reentrant=True).sum().backward()


def nested():
    with todevice.simulate(gpus=2), todevice.trace():
        torch.ones(2, device="cuda:1").cpu()


def checked():
    with check.exercise("anything"), check.machine(gpus=2):
        torch.ones(2, device="cuda:1")


def run_interrupted(work, moment):
    """Returns how many moments there were, if that one never came."""
    moments = 0

    def count(frame, event, argument):
        nonlocal moments
        if event in ("call", "c_return"):
            moments += 1
            if moments == moment:
                signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    try:
        sys.setprofile(count)
        work()
    finally:
        sys.setprofile(None)
    return moments


def state():
    modes = _get_current_function_mode_stack(), _get_current_dispatch_mode_stack()
    hooks = signal.getsignal(signal.SIGINT), list(Clock.observers)
    return Machine.running, modes, hooks, thread.call, torch.cuda.device_count()


@pytest.fixture
def shell(monkeypatch):
    monkeypatch.setenv("TODEVICE_BACKEND", "simulated")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    shell = InteractiveShell.instance()
    todevice.setup()
    monkeypatch.setattr(shell, "showtraceback", lambda *args, **kwargs: None)
    yield shell
    lifecycle.stop()
    InteractiveShell.clear_instance()
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("work", [train, recompute, nested, checked])
def test_the_next_cell_works(work, shell):
    work()
    train()
    moments, before, held = run_interrupted(work, 0), state(), torch.cuda.memory_allocated()
    shell.user_ns.update(run_interrupted=run_interrupted, work=work)
    errors = []
    for moment in random.Random(0).sample(range(1, moments), TRIES):
        errors.append(type(shell.run_cell(f"run_interrupted(work, {moment})").error_in_exec))
        torch.set_grad_enabled(True)  # torch's own blocks are no safer than on hardware
        assert state() == before, moment
        train()
    assert errors.count(KeyboardInterrupt) > TRIES * 0.9
    shell.run_cell("pass")  # the last result holds its traceback
    gc.collect()
    assert torch.cuda.memory_allocated() == held
    assert state() == before


def test_an_interrupted_start_of_cuda_does_not_reach_the_next_machine():
    tracker = mock.Mock(**{"get_calls.side_effect": KeyboardInterrupt})
    interrupting = mock.patch("torch.cuda._lazy_seed_tracker", tracker)
    with pytest.raises(KeyboardInterrupt), todevice.simulate(), interrupting:
        torch.cuda.init()
    with todevice.simulate():
        assert torch.ones(1, device="cuda").is_cuda
