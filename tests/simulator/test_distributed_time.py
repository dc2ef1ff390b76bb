"""The modelled time of collectives, as a rank's trace shows it."""

import time
from contextlib import nullcontext

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import todevice
from tests.simulator.ranks import on_ranks

T4_LINK, GIB = 5e9, 2**30


def traced(work):
    dist.barrier(device_ids=[torch.cuda.current_device()])
    with todevice.trace() as t:
        work()
    return {
        "time": float(t.time),
        "collectives": int(t.count_copies(to="ranks")),
        "bytes": int(t.count_bytes(to="ranks")),
        "syncs": int(t.syncs),
        "limits": dict(t.limits()),
        "pictures": f"{t}\n{t.timeline()}",
    }


@pytest.mark.parametrize(("size", "rounds"), [(2, 1), (4, 1.5)])
def test_an_all_reduce_takes_a_rings_time_after_the_slowest_rank(size, rounds):
    def program(rank):
        tensor = torch.empty(GIB // 4, device="cuda")

        def after_a_nap():
            time.sleep(0.05 * (rank == 1))
            dist.all_reduce(tensor)

        dist.all_gather_object(ranks := [None] * size, rank)
        assert ranks == list(range(size))
        return traced(lambda: dist.all_reduce(tensor)), traced(after_a_nap)

    for prompt, late in on_ranks(program, size, card="T4", compute=False):
        assert prompt["time"] == pytest.approx(rounds * GIB / T4_LINK, rel=1e-3)
        assert late["time"] - prompt["time"] == pytest.approx(0.05, rel=1e-3)
        assert (prompt["collectives"], prompt["bytes"], prompt["syncs"]) == (1, GIB, 0)
        assert prompt["limits"]["communication"] > 0.99
        assert "-> ranks" in prompt["pictures"]


def test_buckets_overlap_with_backward_and_no_sync_sends_nothing():
    nbytes = 8 * 2048 * 2048 * 4

    def program(rank):
        layers = nn.Sequential(*(nn.Linear(2048, 2048, False, "cuda") for _ in range(8)))
        model, rows = DistributedDataParallel(layers), torch.ones(4096, 2048, device="cuda")

        def step(context=nullcontext):
            model.zero_grad()
            with context():
                model(rows).sum().backward()

        first, _ = traced(step), step()
        return first, traced(step), traced(lambda: step(model.no_sync))

    results = on_ranks(program, card="T4", compute=False)
    assert results == on_ranks(program, card="T4", compute=False)
    first, synced, alone = results[0]
    assert (alone["collectives"], alone["bytes"]) == (0, 0)
    assert (first["collectives"], first["bytes"]) == (1, nbytes)  # DDP sorts its buckets later
    assert (synced["collectives"], synced["bytes"], synced["syncs"]) == (5, nbytes, 0)
    assert first["time"] - alone["time"] > nbytes / T4_LINK
    assert 0 < synced["time"] - alone["time"] < nbytes / T4_LINK / 4
    assert 0 < synced["limits"]["communication"] < first["limits"]["communication"]
