"""Each fault of a distributed job, made on real ranks: what its note must say, and must not."""

import linecache
import sys
from typing import NamedTuple

import pytest

from todevice import check, simulate

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="each rank would import torch")

IMPORTS = """\
import os, torch, torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
rank = int(os.environ.get("LOCAL_RANK", 0))
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(2, 2).requires_grad_(False)
        self.body, self.spare = nn.Linear(2, 2), nn.Linear(2, 2)
    def forward(self, x):
        return self.body(x)
    def predict(self, x): ...
"""
JOIN = "dist.init_process_group('nccl')\n"
PLACED = "torch.cuda.set_device(rank)\n" + JOIN
GLOO = "dist.init_process_group('gloo')\n"
SUM = "dist.all_reduce(torch.ones(1, device='cuda'))"
STEPS = "for _ in range(2):\n    model(torch.ones(1, 2).cuda()).sum().backward()"
SLURM = {"SLURM_PROCID": 1, "SLURM_LOCALID": 1}
# For the words of hardware that the simulator does not use. The error comes from a library's file.
SAYS = "exec(compile('raise RuntimeError(text)', torch.__file__, 'exec'), {{'text': {!r}}})".format
NCCL = "NCCL error in: NCCLUtils.hpp:275, invalid usage\nncclInvalidUsage: ...\nLast error:\n"


class Fault(NamedTuple):
    script: str
    has: list  # no words: no note
    lacks: tuple = ()
    gpus: int = 2
    size: int = 2
    env: dict | None = None


def alone(script, has, lacks=(), gpus=2, **env):
    return Fault(script, has, lacks, gpus, 1, env)


FAULTS = {
    "every rank on GPU 0": Fault(
        JOIN + SUM, ["same GPU", 'torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))']
    ),
    "the index wrapped round": Fault(JOIN + SUM, ["2 ranks on 1 GPU"], ["set_device"], gpus=1),
    "device_id alone": Fault(
        "dist.init_process_group('nccl', device_id=torch.device(rank))\n" + SUM, ["set_device"]
    ),
    "newer NCCL": alone(
        SAYS(NCCL + "Multiple Ranks are using the same GPU/Partition."),
        ["same GPU", "SLURM_LOCALID"],
        **SLURM,
    ),
    "another NCCL error": alone(SAYS(NCCL + "Cuda failure 'out of memory'"), []),
    "a CPU tensor": Fault(
        PLACED + "total = torch.zeros(1)\ndist.all_reduce(total)", ["`total` is on cpu", "NCCL"]
    ),
    "a CPU model": Fault(PLACED + "DDP(Net())", ["model is still on the CPU"], ["tensor"]),
    "a CPU model with device_ids": Fault(
        PLACED + "DDP(Net(), device_ids=[rank])", ["model is still on the CPU"]
    ),
    "a model on two GPUs with device_ids": Fault(
        PLACED + "net = Net().cuda(0)\nnet.spare.cuda(1)\nDDP(net, device_ids=[0])", [], size=1
    ),
    "more ranks than GPUs": Fault(
        "torch.cuda.set_device(rank)", ["local rank 2", "more ranks", "2 on this node"], size=3
    ),
    "too high a device_id": Fault(
        "dist.init_process_group('nccl', device_id=torch.device(2))",
        ["more ranks"],
        size=1,
        env={"LOCAL_RANK": 2},
    ),
    "a rank's typing slip": Fault("torch.ones(1).cuda(7)", ["numbered from 0"], ["rank"]),
    "one GPU for each task": alone("torch.cuda.set_device(1)", ["GPU 0 in each"], gpus=1, **SLURM),
    "the global rank as a GPU": alone(
        "n = int(os.environ['RANK'])\ntorch.cuda.set_device(n)",
        ["Its rank, 2"],
        RANK=2,
        LOCAL_RANK=0,
    ),
    "an unused layer": Fault(
        PLACED + "model = DDP(Net().cuda())\n" + STEPS,
        ["no gradient reached `spare.weight`, `spare.bias`.", "find_unused_parameters=True"],
    ),
    "unused layers were looked for": Fault(
        GLOO + "model = DDP(Net())\nmodel(torch.ones(2)).sum().backward()\n"
        "model.find_unused_parameters = True\nmodel(torch.ones(2))",
        [],
    ),
    "a hidden method": Fault(
        PLACED + "net = DDP(Net().cuda())\nnet.predict(1)", ["your `Net`", "`net.module.predict`"]
    ),
    "a hidden layer": alone("nn.DataParallel(Net()).body", [".module.body`"]),
    "a method that nobody has": alone("nn.DataParallel(Net()).perdict", []),
    "saved from the wrapper": alone(
        "Net().load_state_dict(nn.DataParallel(Net()).state_dict())", ["removeprefix"]
    ),
    "loaded into the wrapper": alone(
        "nn.DataParallel(Net()).load_state_dict(Net().state_dict())", ["before you wrap"]
    ),
    "another model's weights": alone(
        "nn.Linear(1, 1).load_state_dict(nn.DataParallel(Net()).state_dict())", []
    ),
    "no launcher": alone(JOIN, ["sets RANK", "torchrun --nproc-per-node"]),
    "no launcher, found sooner": alone("os.environ['LOCAL_RANK']", ["sets LOCAL_RANK"]),
    "srun alone": alone(JOIN, ["RANK from SLURM_PROCID"], ["--nproc"], **SLURM),
    "some other dict": alone("{}['RANK']", []),
    "no process group": alone("DDP(Net())", ["`dist.init_process_group` before it"]),
    "no NCCL in the build": alone(SAYS("Distributed package doesn't have NCCL built in"), ["gloo"]),
    "no GPU for NCCL": Fault(JOIN, ['"gloo"'], gpus=0),
    "only rank 0 calls": Fault(
        PLACED + f"{SUM}\nif rank == 0:\n    {SUM}", ["same collective calls"]
    ),
    "different sizes": Fault(
        PLACED + "dist.all_reduce(torch.ones(1 + rank).cuda())", ["same shape"]
    ),
    "a peer of gloo's has gone": Fault(GLOO + "rank or dist.barrier()", ["Another rank ended"]),
    "any other connection": alone(SAYS("Connection reset by peer"), []),
    "different models": Fault(
        PLACED + "DDP(nn.Linear(2, 2, bias=rank).cuda())", ["different models"]
    ),
}


def run(script):
    file = "/home/ada/train.py"
    linecache.cache[file] = (0, None, script.splitlines(True), file)
    exec(compile(script, file, "exec"), {})


@pytest.mark.parametrize("name", FAULTS)
def test_note(name):
    script, has, lacks, gpus, size, env = FAULTS[name]
    with simulate(gpus), pytest.raises(check.CheckFailed) as caught:
        check.ranks(run, IMPORTS + script, size=size, env=None if env is None else [env])
    result = caught.value.result
    note = " ".join(result.note.split())
    assert (result.state, bool(note)) == ("error", bool(has)), result.details()
    assert not result.error.startswith(
        ("NameError", "TypeError", "SyntaxError", "NotImplementedError")
    )
    assert [words for words in has if words not in note] == [], result.details()
    assert [words for words in lacks if words in note] == [], note
