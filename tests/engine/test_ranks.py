"""Ranks under the grader: they meet on the sandbox's own loopback, and see no other network."""

from nbformat.v4 import new_notebook

from tests.course import toy
from tests.engine.notebooks import kinds, printed

SETUP = """\
import os, torch, torch.distributed as dist
from todevice import check
def joined(answer):
    dist.init_process_group("nccl")
    torch.cuda.set_device(dist.get_rank())
    return answer(torch.ones(2).cuda()), os.readlink("/proc/self/ns/net")
"""
ANSWERS = {
    "total": "def total(x):\n    dist.all_reduce(x)\n    return x",
    "mixed": "def mixed(x):\n    return x + torch.ones(2).cuda(0)",
}
CHECK = """\
with check.exercise("{0}", gpus=2):
    results = check.ranks(lambda: os.environ["WORLD_SIZE"] == "2" and joined({0}))
    for rank, (result, network) in enumerate(results):
        check.on_device(result, f"cuda:{{rank}}", "the result")
        check.equal(result, torch.full((2,), 2.0), "the result")
        check.equal(network, os.readlink("/proc/self/ns/net"), "the network")
"""


def test_a_check_runs_ranks_in_the_sandbox(torch_runner):
    cells = [toy.code("setup", SETUP, locked=True)]
    for name, answer in ANSWERS.items():
        cells += [toy.code(name, answer, solution=True), toy.check(name, CHECK.format(name), 1)]
    verdict = torch_runner.run(new_notebook(cells=cells))
    assert (kinds(verdict), verdict.review) == (["passed", "error"], []), verdict.checks
    assert printed(verdict).startswith("Passed: total")
    failure = verdict.checks["mixed_check"]
    assert failure.message == "Your code raised an error on rank 1 of 2:"
    assert failure.lines[-1].code == "return x + torch.ones(2).cuda(0)"
    assert f"({failure.lines[-1].place}, line 2, in mixed)\n  `x` is on cuda:1" in failure.note
    assert "ipykernel" not in failure.lines[-1].place and ".py" not in failure.lines[-1].place
