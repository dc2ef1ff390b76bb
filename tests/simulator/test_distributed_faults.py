"""What goes wrong between ranks: NCCL's own errors, and collectives that do not pair up."""

import os
import re
import threading
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import todevice
from tests.simulator.ranks import on_ranks
from todevice import check


def ones(*shape, **options):
    return torch.ones(*shape, device="cuda", **options)


def error_of(function, *args):
    """The message, without line numbers."""
    with pytest.raises(RuntimeError) as caught:
        function(*args)
    return re.sub(r"line \d+ of test_distributed_faults.py: ", "", str(caught.value))


@pytest.fixture
def alone():
    with todevice.simulate(gpus=2):
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=0)
        yield
        dist.destroy_process_group()


@pytest.mark.parametrize(
    ("statement", "kind", "text"),
    [
        ("dist.all_reduce(torch.ones(1))", RuntimeError, "No backend type .* device type cpu"),
        ("DistributedDataParallel(nn.Linear(1, 1))", RuntimeError, "No backend type associated"),
        ("DistributedDataParallel(nn.Linear(1, 1), [0])", ValueError, "only work with single"),
        ("dist.all_gather([torch.ones(1)], ones(1))", ValueError, "must be CUDA and dense"),
        ("dist.all_reduce(ones(2, 2)[:, 0])", ValueError, "Tensors must be contiguous"),
        ("dist.broadcast(ones(2, 2).T, 0)", ValueError, "Tensors must be contiguous"),
        ("dist.all_reduce(ones(1).short())", TypeError, "NCCL process group: Short"),
        ("dist.all_reduce(ones(1).int(), dist.ReduceOp.BOR)", ValueError, "BOR with NCCL"),
        ("dist.all_reduce(ones(1).bool(), dist.ReduceOp.AVG)", TypeError, "AVG with boolean"),
        ("dist.all_reduce(ones(1).to_sparse())", RuntimeError, "with sparse tensors"),
        ("dist.all_reduce(ones(1).to(1))", dist.DistBackendError, "constrained to cuda:0"),
        ("dist.group.WORLD._allgather_base(ones(3), ones(2))", ValueError, "world_size times"),
        ("dist.all_gather([ones(1), ones(1)], ones(1))", ValueError, "one for each rank"),
        ("dist.group.WORLD._allgather_base(ones(2), torch.ones(2))", ValueError, "must be CUDA"),
        ("dist.group.WORLD._reduce_scatter_base(ones(3), ones(2))", ValueError, "same size as out"),
        ("dist.gather(ones(1), [ones(1), ones(1)])", ValueError, "Incorrect output list size 2"),
        ("dist.scatter(ones(1), [ones(2)])", ValueError, r"expected \(1\), got \(2\)"),
        ("dist.all_to_all_single(ones(2), ones(2), [1], [2])", RuntimeError, "Split sizes doesn't"),
        ("dist.isend(ones(2, 2)[:, 0], 0)", ValueError, "non-overlapping and dense"),
        ("dist.recv(ones(1))", RuntimeError, "does not support recvAnysource"),
        ("dist.monitored_barrier()", ValueError, "monitored_barrier .* GLOO"),
        ("nn.SyncBatchNorm(1)(torch.ones(2, 1))", ValueError, "input tensor to be on GPU"),
    ],
)
def test_nccl_refuses(alone, statement, kind, text):
    with pytest.raises(kind, match=text):
        exec(statement)


def test_a_result_used_before_the_wait_is_a_race(alone):
    dist.all_reduce(total := ones(1), async_op=True).wait()
    assert total.item() == 1
    dist.all_reduce(total, async_op=True)
    with pytest.warns(todevice.RaceWarning, match=r"(?s)async_op=True.*Missing: `work.wait\(\)`"):
        total.item()


def test_ranks_need_a_gpu_each_whatever_it_is_called():
    def outcome(env):
        def program(rank):
            try:
                DistributedDataParallel(nn.Linear(1, 1).cuda())
            except dist.DistBackendError as error:
                return str(error).splitlines()[-1]
            return "trains"

        usual = [{"RANK": rank, "WORLD_SIZE": "2", "LOCAL_RANK": "0"} for rank in "01"]
        return on_ranks(program, env=[a | b for a, b in zip(usual, env, strict=True)])

    one_node = {"GROUP_RANK": "0"}
    assert outcome([one_node] * 2) == [
        f"Duplicate GPU detected : rank {a} and rank {b} both on CUDA device 1000"
        for a, b in ("01", "10")
    ]
    assert outcome([one_node | {"CUDA_VISIBLE_DEVICES": n} for n in "01"]) == ["trains"] * 2
    assert "device 2000" in outcome([one_node | {"CUDA_VISIBLE_DEVICES": "1"}] * 2)[0]
    assert outcome([{"GROUP_RANK": n} for n in "01"]) == ["trains"] * 2
    with pytest.raises(check.CheckFailed, match=r"(?s)rank 1 of 2.*invalid device ordinal"):
        on_ranks(lambda rank: None, gpus=1)


def test_collectives_that_differ_are_named_on_every_rank():
    def reduce_or_wait(rank):
        if rank == 0:
            dist.all_reduce(ones(3))
        else:
            dist.barrier()

    def program(rank):
        return [
            error_of(reduce_or_wait, rank),
            error_of(dist.all_reduce, ones(1 + rank)),
            error_of(dist.all_reduce, ones(1, dtype=[torch.float32, torch.int32][rank])),
            error_of(dist.all_reduce, ones(1), [dist.ReduceOp.SUM, dist.ReduceOp.MAX][rank]),
            error_of(dist.broadcast, ones(1), rank),
            error_of(dist.all_gather, [ones(1 + rank), ones(1 + rank)], ones(1 + rank)),
            error_of([dist.send, dist.recv][rank], ones(2 - rank), 1 - rank),
        ]

    first, second = on_ranks(program)
    assert first == second
    assert first[0].splitlines() == [
        "The ranks have called collectives that do not match. On real GPUs this hangs, or gives "
        "wrong numbers.",
        "  Rank 0 calls all_reduce (SUM) of 3 float32 values",
        "    dist.all_reduce(ones(3))",
        "  Rank 1 calls barrier",
        "    dist.barrier()",
    ]
    differences = "2 float32 values|1 int32 value|(MAX)|from rank 1|expects 2 float32|recv of 1"
    for text, difference in zip(first[1:], differences.split("|"), strict=True):
        assert difference in text


def test_ddps_own_collectives_are_compared():
    def step_or_validate(model, rank):
        if rank == 0:
            with torch.no_grad():
                model(ones(2, 1))  # broadcasts the buffers
        else:
            dist.barrier()

    def one_batch_more(model, rank):
        if rank == 0:
            model(ones(1)).backward()
        else:
            dist.all_reduce(ones(1))

    def program(rank):
        norm, linear = (
            DistributedDataParallel(layer.cuda()) for layer in (nn.BatchNorm1d(1), nn.Linear(1, 1))
        )
        return [
            error_of(step_or_validate, norm, rank),
            error_of(one_batch_more, linear, rank),
            error_of(DistributedDataParallel, nn.Linear(1, 1, bias=bool(rank)).cuda()),
        ]

    for buffers, gradients, counts in on_ranks(program):
        assert re.search(r"Rank 0 calls broadcast from rank 0 .*\n +model\(ones\(2, 1", buffers)
        assert "of 2 float32 values\n    model(ones(1)).backward()\n  Rank 1 calls" in gradients
        assert "DDP expects same model across all ranks" in counts


def test_a_rank_that_has_left_is_named():
    def program():
        rank = int(os.environ["RANK"])
        dist.init_process_group("nccl", device_id=rank)
        dist.all_reduce(torch.ones(1, device=rank))
        if rank == 1:
            dist.destroy_process_group()
        if rank == 2:  # rank 0, which has the store, just ends
            threading.Event().wait(0.3)
            text = error_of(lambda: dist.barrier())
            return text, error_of(dist.send, torch.ones(1, device=rank), 1)

    with todevice.simulate(3):
        text, sending = check.ranks(program, size=3)[2]
    assert "Rank 1 has called destroy_process_group" in sending
    assert text.startswith("Not every rank has reached this collective.")
    assert text.splitlines()[1:] == [
        "  Rank 0 has exited, after all_reduce (SUM) of 1 float32 value",
        "    dist.all_reduce(torch.ones(1, device=rank))",
        "  Rank 1 has called destroy_process_group",
        "    dist.destroy_process_group()",
        "  Rank 2 waits in barrier",
        "    text = error_of(lambda: dist.barrier())",
    ]


def test_ranks_that_wait_in_a_circle_are_named():
    def program(rank):
        pair = dist.new_group([1, 2])
        waits = [
            lambda: dist.recv(ones(1), 1),
            lambda: dist.all_reduce(ones(1), group=pair),
            lambda: dist.send(ones(1), 0),
        ]
        text = error_of(waits[rank])
        threading.Event().wait(0.3)
        return text

    [text] = set(on_ranks(program, size=3))
    assert text.startswith("The ranks wait for each other in different collectives.")
    assert re.findall(r"Rank (\d) waits in (\w+).*\n +lambda: dist\.\2", text) == [
        ("0", "recv"),
        ("1", "all_reduce"),
        ("2", "send"),
    ]


def test_a_rank_that_waits_in_a_gloo_group_is_named():
    def program(rank):
        on_cpu = dist.new_group(backend="gloo")
        for slow in (0, 1):  # a wait in gloo that is over must not count
            dist.barrier(on_cpu)
            threading.Event().wait(0.3 * (rank == slow))
            dist.all_reduce(ones(1))
        text = error_of(dist.all_reduce, ones(1)) if rank == 0 else None
        dist.barrier(on_cpu)
        return text

    text = on_ranks(program)[0]
    assert text.endswith("Rank 1 waits in barrier of a gloo group\n    dist.barrier(on_cpu)")


def test_a_slow_rank_is_no_fault():
    """Not even beyond the group's timeout, nor when the ranks take turns to wait for each other."""

    def program(rank):
        hasty = dist.new_group(timeout=timedelta(seconds=0.5))
        for slow, seconds in ((0, 1.5), (1, 0.3), (2, 0.3), (0, 0.3)):
            if rank == slow:
                threading.Event().wait(seconds)
            if rank < 2:  # so rank 2 waits for a rank that is itself waiting
                (dist.send, dist.recv)[rank](ones(1), 1 - rank)
            dist.all_reduce(total := ones(1), group=hasty)
        return total.item()

    assert on_ranks(program, size=3) == [3, 3, 3]
