"""`check.ranks`, called from cells as a lesson calls it. One launcher serves the whole file."""

import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
import torch

from tests.exercises.runner import new_notebook
from todevice import check, simulate
from todevice.simulator import stop
from todevice.tutor.checks import ranks

SETUP = """\
import os, sys, time, warnings
import torch
import torch.distributed as dist
from todevice import check

def joined(answer, *args):
    dist.init_process_group("gloo")
    try:
        return answer(*args)
    finally:
        dist.destroy_process_group()
"""
CHECK = """\
with check.exercise("answer", gpus=2):
    check.ranks(lambda hidden_words: joined(answer), 1, timeout={})
"""


@pytest.fixture
def notebook():
    if sys.platform != "linux":
        pytest.skip("here every rank imports torch, which takes seconds")
    with new_notebook() as notebook:
        assert notebook.run(SETUP).passed
        yield notebook


def shown(notebook, body, timeout=30):
    answer = "def answer():\n    rank = dist.get_rank()\n    " + body.replace("\n", "\n    ")
    verdict = notebook.run(answer, CHECK.format(timeout))
    assert "hidden_words" not in verdict.shown
    return verdict.shown


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_ranks_meet_and_their_results_and_prints_come_back_in_order(notebook, capsys):
    cell = """\
class Scaled(torch.nn.Module):
    def forward(self, x):
        return x * SCALE
SCALE = 10
def answer(start):
    rank = int(os.environ["LOCAL_RANK"])
    time.sleep(0.05 * (2 - rank))
    print("I am", rank)
    total = torch.tensor(start + rank)
    dist.all_reduce(total)
    print("done", rank, file=sys.stderr)
    return {"total": Scaled()(total.to(rank)), "gpu": (torch.cuda.get_device_name(), os.getpid())}
"""
    assert notebook.run(cell).passed
    with simulate(3, card="T4"):
        results = check.ranks(notebook.names["joined"], notebook.names["answer"], 1, size=3)
        totals = [(each["total"].item(), str(each["total"].device)) for each in results]
        assert totals == [(60, "cuda:0"), (60, "cuda:1"), (60, "cuda:2")]
        names, pids = zip(*(each["gpu"] for each in results), strict=True)
        assert names == (torch.cuda.get_device_name(),) * 3
    assert len({*pids, os.getpid()}) == 4
    assert all(map(has_ended, pids))
    assert capsys.readouterr() == ("".join(f"I am {n}\ndone {n}\n" for n in range(3)), "")


def test_each_call_starts_afresh_where_the_notebook_now_is(notebook):
    def look():
        was_here = hasattr(torch, "was_here")
        torch.was_here = True
        return was_here, os.getcwd(), os.environ.get("STEP"), torch.rand(1, device="cuda").item()

    first = check.ranks(look)
    os.environ["STEP"] = "2"
    second = check.ranks(look)
    assert [each[:3] for each in second] == [(False, os.getcwd(), "2")] * 2
    assert [each[3] for each in first] == [each[3] for each in second]
    assert first[0][3] != first[1][3]


def test_other_variables_replace_torchruns(notebook):
    def under_slurm():
        rank = int(os.environ["SLURM_PROCID"])
        torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
        torch.distributed.barrier()
        return rank, os.environ.get("RANK"), torch.cuda.device_count()

    os.environ["RANK"] = "7"
    env = [{"SLURM_PROCID": 1, "CUDA_VISIBLE_DEVICES": "0,1"}, {"SLURM_PROCID": 0}]
    assert check.ranks(under_slurm, env=env) == [(1, None, 2), (0, None, 4)]


def test_the_root_cause_is_shown_with_its_rank_line_and_note(notebook):
    text = shown(notebook, "if rank:\n    x = torch.ones(2)\n    x + x.cuda()\ndist.barrier()")
    assert text.startswith(
        "Not passed: answer (on a simulated machine with 2 GPUs)\n"
        "Your code raised an error on rank 1 of 2:\n"
    )
    assert "line 5, in answer\n    x + x.cuda()\nRuntimeError: Expected all tensors" in text
    assert "`x` is on cpu" in text
    assert "peer" not in text


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("time.sleep(0.1 * (1 - rank))\n1 / 0", "on rank 0 of 2"),
        ("raise NotImplementedError()", "Not answered yet: answer."),
        ("return ...", "Not answered yet: answer."),
        ("check.equal(rank, 0, 'the rank', 'Count.')", "On rank 1 of 2:\n  Looked at: the rank"),
        ("sys.exit(0)", "SystemExit: 0"),
        ("rank and os._exit(0)", "Rank 1's process ended, with status 0, before it returned."),
        ("rank and os._exit(9)\ndist.barrier()", "Rank 1's process ended, with status 9"),
        ("return [torch.nn.Linear(1, 1)]", "Linear, which cannot leave its process"),
        ("torch.ones(2).cuda().to('cpu', non_blocking=True).tolist()", "may not have arrived"),
    ],
)
def test_each_way_to_fail(notebook, body, words):
    assert words in shown(notebook, body)


def test_a_peer_that_nccl_leaves_waiting_is_not_the_cause(notebook):
    notebook.run(SETUP.replace('"gloo"', '"nccl", device_id=int(os.environ["RANK"])'))
    assert "rank 1 of 2" in shown(notebook, "1 / (1 - rank)\ndist.barrier()")
    assert "Not every rank has reached" in shown(notebook, "rank or dist.barrier()")


def test_a_hang_ends_and_gives_each_ranks_line(notebook):
    text = shown(notebook, "if rank:\n    time.sleep(600)\ndist.barrier()", timeout=1.5)
    rows = [row.strip() for row in text.splitlines() if "line" not in row]
    assert rows[1:6] == [
        "The ranks had not all finished after 1.5 seconds.",
        *("Rank 0 was at:", "dist.barrier()", "Rank 1 was at:", "time.sleep(600)"),
    ]


def test_a_demonstration_shows_its_own_line_and_no_verdict(notebook):
    verdict = notebook.run("def demo():\n    return 1 / 0\ncheck.ranks(demo, size=1)")
    text = verdict.shown
    assert verdict.error == f"RankFailed: {text}"
    assert text.startswith("Your code raised an error on rank 0 of 1:")
    assert text.endswith("line 2, in demo\n    return 1 / 0\nZeroDivisionError: division by zero")


def test_a_result_runs_no_code_in_the_notebook(notebook):
    class Active(torch.Tensor):
        def __reduce_ex__(self, protocol):
            return os.mkdir, ("made",)

    with pytest.raises(check.CheckFailed, match="cannot leave its process"):
        check.ranks(lambda: torch.ones(1).as_subclass(Active), size=1)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (None, {}, "a function to call, not NoneType"),
        (print, {"size": 0}, "size must be a whole number"),
        (print, {"env": {"RANK": 0, "WORLD_SIZE": 2}}, "a list of 2 dicts"),
        (print, {"timeout": 0}, "timeout must be more than 0"),
        (lambda lock=threading.Lock(): 1, {}, "cannot be copied"),  # noqa: B008
    ],
)
def test_bad_input_is_named(function, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        check.ranks(function, **options)


def test_with_no_simulated_machine_ranks_are_spawned_as_on_macos_and_windows():
    def total():
        torch.distributed.init_process_group("gloo")
        torch.distributed.all_reduce(ones := torch.ones(1))
        return ones.item(), "--multiprocessing-fork" in psutil.Process().cmdline()

    stop()
    assert check.ranks(total) == [(2, True)] * 2


def test_a_ranks_own_children_end_with_it(notebook):
    (pid,) = check.ranks(lambda: subprocess.Popen(["sleep", "600"]).pid, size=1)
    wait_until(lambda: has_ended(pid))


def test_an_interrupt_leaves_no_process(notebook):
    def sleep(notebook_pid):
        torch.distributed.init_process_group("gloo")
        with open("pids", "a") as file:
            print(os.getpid(), os.getppid(), file=file)
        torch.distributed.barrier()
        if os.environ["RANK"] == "0":
            os.kill(notebook_pid, signal.SIGINT)
        time.sleep(600)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        check.ranks(sleep, os.getpid())
    signal.signal(signal.SIGINT, before)
    with open("pids") as file:
        pids = set(map(int, file.read().split()))
    assert len(pids) == 3
    assert all(map(has_ended, pids))
    assert ranks._idle == []
