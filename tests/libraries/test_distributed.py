"""Each library starts its own ranks, and two of them train as one process on the joined batch."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.libraries import tiny

SCRIPTS = Path(__file__).with_name("scripts")


def run_on_two_gpus(*words):
    search_path = os.pathsep.join([str(SCRIPTS.parents[2]), os.environ.get("PYTHONPATH", "")])
    return subprocess.run(
        [sys.executable, "-m", "todevice", "run", "--gpus", "2", *map(str, words)],
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )


def accelerate_launch(*words):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    return run_on_two_gpus("accelerate", "launch", *options, SCRIPTS / "with_accelerate.py", *words)


def assert_both_ranks_trained(done):
    assert done.returncode == 0, done.stderr
    for rank in (0, 1):
        saved = torch.load(f"rank{rank}.pt", map_location="cpu")
        assert saved["seen"] == ("nccl", f"cuda:{rank}", [0, 1])
        tiny.assert_same(saved["weights"], tiny.trained_on_the_cpu(epochs=2))


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_lightning(strategy):
    assert_both_ranks_trained(run_on_two_gpus(SCRIPTS / "with_lightning.py", strategy))


def test_accelerate():
    assert_both_ranks_trained(accelerate_launch())


def test_a_mistake_under_accelerate_gets_its_note_last():
    done = accelerate_launch("--forget-the-loader")
    assert done.returncode == 1
    last = done.stderr.partition("todevice run: the first error was in rank")[2]
    assert tiny.MISMATCH in last
    assert "`y` is on cpu" in last
