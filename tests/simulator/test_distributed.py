"""NCCL's collectives and DDP, on ranks that are real processes."""

import copy
import warnings

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed import ReduceOp
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel

import todevice
from tests.simulator.ranks import on_ranks


def gpu(*values, **options):
    return torch.tensor(values, device="cuda", **options)


def test_collectives_give_their_values():
    def program(rank):
        assert dist.get_backend() == "nccl"
        for op, expected in {"SUM": 6, "AVG": 2, "MIN": 1, "MAX": 3, "PRODUCT": 6}.items():
            for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.uint8):
                number = gpu(rank + 1, dtype=dtype)[0]
                dist.all_reduce(number, getattr(ReduceOp, op))
                assert (number.item(), number.device.index) == (expected, rank)
        dist.all_reduce(flags := gpu(rank == 1, True, False))
        assert flags.view(torch.uint8).tolist() == [1, 1, 0]
        dist.all_reduce(scaled := gpu(2.0), dist._make_nccl_premul_sum(0.25))
        assert scaled.item() == 1.5
        dist.reduce(total := gpu(rank + 1.0), dst=1)
        assert total.item() == [1, 6, 3][rank]
        dist.broadcast(weight := gpu(rank + 0.0, requires_grad=True), src=2)
        assert (weight.item(), weight._version) == (2, 0)

        dist.all_gather(uneven := [gpu(*[9] * n) for n in (1, 2, 3)], gpu(*[rank] * (rank + 1)))
        assert [each.tolist() for each in uneven] == [[0], [1, 1], [2, 2, 2]]
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            dist.all_gather_into_tensor(stacked := gpu([9], [9], [9]), gpu(rank))
            dist.reduce_scatter_tensor(share := gpu(0), gpu(1, 2, 3))
        assert (stacked.tolist(), share.item()) == ([[0], [1], [2]], 3 * rank + 3)
        dist.reduce_scatter(share, [gpu(rank), gpu(1), gpu(2)], ReduceOp.MAX)
        assert share.item() == [2, 1, 2][rank]
        stacked.zero_()
        dist.gather(gpu(rank), list(stacked) if rank == 1 else None, dst=1)
        assert stacked.sum().item() == 3 * (rank == 1)
        dist.scatter(share, [gpu(5), gpu(6), gpu(7)] if rank == 0 else None)
        assert share.item() == 5 + rank
        dist.all_to_all_single(column := gpu(0, 0, 0), gpu(0, 1, 2) + 10 * rank)
        dist.all_to_all(pieces := [gpu(0), gpu(0), gpu(0)], list(column.split(1)))
        assert column.tolist() == [rank, 10 + rank, 20 + rank]
        assert torch.cat(pieces).tolist() == [10 * rank + n for n in range(3)]

        if torch.__version__ >= "2.13":  # before, its result is a wrapper that names a real GPU
            assert (functional.all_reduce(gpu(rank), "sum", dist.group.WORLD) + 0).item() == 3
        with dist._coalescing_manager(device=share.device, async_ops=True) as batch:
            dist.all_reduce(one := gpu(1))
            dist.all_reduce(two := gpu(2))
        batch.wait()
        assert (one.item(), two.item()) == (3, 6)

        dist.all_gather_object(names := [None] * 3, "x" * rank)
        dist.broadcast_object_list(settings := [{"from": rank}], src=1)
        assert (names, settings) == (["", "x", "xx"], [{"from": 1}])
        ring = [
            dist.P2POp(dist.isend, gpu(rank), (rank + 1) % 3),
            dist.P2POp(dist.irecv, share, (rank - 1) % 3),
        ]
        for work in dist.batch_isend_irecv(ring):
            work.wait()
        assert share.item() == (rank - 1) % 3

        pair, on_cpu = dist.new_group([1, 2]), dist.new_group(backend="gloo")
        if rank:
            dist.all_reduce(number := gpu(rank), group=pair)
            dist.send(gpu(42), 2, pair) if rank == 1 else dist.recv(number, 1, pair)
            assert number.item() == [None, 3, 42][rank]
        for tensor in (torch.ones(1), gpu(1.0)):
            dist.all_reduce(tensor, group=on_cpu)
            assert tensor.item() == 3
        dist.all_reduce(tensor, async_op=True).wait()
        assert tensor.item() == 9
        with warnings.catch_warnings(record=True, action="always") as caught:
            dist.barrier()
        return ["using the device under current context" in str(w.message) for w in caught]

    assert on_ranks(program, size=3) == [[True], [], []]


def network(norm=nn.Identity):
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, bias=False), norm(4), nn.Tanh(), nn.Flatten(), nn.Linear(16, 1)
    )


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for batch in batches:
        optimizer.zero_grad()
        (model(batch) - 1).square().mean().backward()
        optimizer.step()


def test_two_ranks_give_the_weights_of_one_process_on_the_joined_batch():
    torch.manual_seed(0)
    batches = torch.randn(3, 8, 2, 4, 4)
    plain, normed = network(), network(nn.BatchNorm2d)

    def program(rank):
        own, trained = batches[:, rank::2], []
        for model, options, hook in [
            (plain, {}, None),
            (plain, {"gradient_as_bucket_view": True, "bucket_cap_mb": 1e-5}, None),
            (plain, {"find_unused_parameters": True}, None),
            (plain, {"static_graph": True}, None),
            (plain, {}, default_hooks.allreduce_hook),
            (normed, {}, None),
        ]:
            model = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(model)).cuda()
            model[-1].bias.data += rank  # rank 0's weights replace these
            wrapped = DistributedDataParallel(model, device_ids=[rank], **options)
            if hook:
                wrapped.register_comm_hook(None, hook)
            train(wrapped, own)  # `device_ids` moves the inputs
            assert {p.grad.device.index for p in model.parameters()} == {rank}
            trained.append({name: value.cpu() for name, value in model.state_dict().items()})
        return trained

    first, second = on_ranks(program)
    untrained = copy.deepcopy(plain.state_dict())
    train(plain, batches)
    train(normed, batches)
    assert not torch.allclose(untrained["0.weight"], plain[0].weight, atol=1e-2)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, [dict(m.state_dict()) for m in [plain] * 5 + [normed]])


def test_what_ddp_shares_and_when():
    def program(rank):
        model = DistributedDataParallel(nn.Linear(1, 1, bias=False).cuda())
        with model.no_sync():
            model(gpu(rank + 1.0)).backward()
        assert model.module.weight.grad.item() == rank + 1
        model(gpu(rank + 1.0)).backward()
        assert model.module.weight.grad.item() == 3
        with pytest.raises(RuntimeError, match="same device"):
            model(torch.ones(1))  # with no `device_ids`, inputs stay where they are
        with pytest.raises(AttributeError, match="'DistributedDataParallel' object has no attr"):
            model.in_features  # noqa: B018

        norm = DistributedDataParallel(nn.BatchNorm1d(1, momentum=1).cuda())
        norm(gpu([rank + 1.0], [rank + 3.0])).sum().backward()
        assert norm.module.running_mean.item() == rank + 2
        norm.eval()(gpu([0.0]))
        assert norm.module.running_mean.item() == 2

        before = torch.cuda.memory_allocated()
        wide = DistributedDataParallel(nn.Linear(256, 256, bias=False).cuda())
        assert torch.cuda.memory_allocated() - before == 2 * 256 * 256 * 4  # weights and a bucket
        with Join([wide]):
            for _ in range(1 + 2 * rank):
                wide.zero_grad()
                wide(torch.ones(256, device="cuda")).sum().backward()
        return wide.module.weight.grad[0, 0].item()

    assert on_ranks(program) == [1, 0.5]  # a rank that has run out adds zeros


def test_a_replica_may_span_two_gpus():
    class Halves(nn.Module):
        def __init__(self, first, second):
            super().__init__()
            self.first, self.second = nn.Linear(2, 2).to(first), nn.Linear(2, 1).to(second)

        def forward(self, rows):
            return self.second(self.first(rows).to(self.second.weight.device))

    def program(rank):
        model = DistributedDataParallel(Halves(2 * rank, 2 * rank + 1))
        train(model, torch.randn(3, 4, 2, device=2 * rank))
        return [p.detach().cpu() for p in model.parameters()]

    torch.testing.assert_close(*on_ranks(program, gpus=4))


@pytest.mark.parametrize("backend", ["gloo", "cpu:gloo,cuda:nccl", None])
def test_other_backends_train_gpu_models(backend):
    def program(rank):
        model = DistributedDataParallel(nn.Linear(1, 1).cuda())
        for _ in range(2):
            model(gpu(rank + 1.0)).backward()
        if backend:
            dist.all_reduce(count := torch.ones(1))
            assert count.item() == 2
            dist.barrier()
        return model.module.weight.grad.item(), dist.get_backend_config()

    for gradient, config in on_ranks(program, backend=backend):
        assert gradient == 3
        assert ("cuda:nccl" in config) == (backend != "gloo")


def test_nccl_comes_and_goes_with_the_machine(capsys):
    before = dist.is_nccl_available()
    alone = {"store": dist.HashStore(), "rank": 0, "world_size": 1}
    with todevice.simulate():
        assert dist.is_nccl_available()
        assert torch.cuda.nccl.version() == (2, 27, 7)
        dist.init_process_group("nccl", **alone)
    assert "destroy_process_group() was not called" in capsys.readouterr().err
    assert (dist.is_initialized(), dist.is_nccl_available()) == (False, before)
    with todevice.simulate(gpus=0), pytest.raises(ValueError, match="no GPUs found"):
        dist.init_process_group("nccl", **alone)
    with todevice.simulate(mps=True), pytest.warns(UserWarning, match="NCCL support is not"):
        assert not dist.is_nccl_available()
        with pytest.raises(RuntimeError, match="doesn't have NCCL built in"):
            dist.init_process_group("nccl", **alone)
