"""Runs a test's function on several ranks that have each chosen their GPU and joined a group."""

import os

import torch
import torch.distributed as dist

import todevice
from todevice import check


def on_ranks(program, size=2, gpus=None, backend="nccl", env=None, **machine):
    def in_group():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group(backend)
        result = program(dist.get_rank())
        dist.destroy_process_group()
        return result

    with todevice.simulate(gpus or size, **machine):
        return check.ranks(in_group, size=size, env=env, timeout=120)
