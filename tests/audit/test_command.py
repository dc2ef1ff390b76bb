"""`todevice audit` as a whole: its report, exit statuses, `--steps` and child processes."""

import json
import subprocess
import sys

import pytest
import torch

from tests.audit.programs import START, audited
from todevice.cli import main
from todevice.tutor.audit import terminal

COUNTED = """
for step in range(50):
    try:
        print("begins", step)
        {step}
    except {caught}:
        continue
print("the end")
"""


def test_exit_statuses_and_the_json(tmp_path, capsys):
    def status_of(name, code, *options):
        (script := tmp_path / name).write_text(START + code, encoding="utf-8")
        return main(["audit", *options, str(script)])

    out = tmp_path / "report.json"
    code = "for step in range(6):\n    print(train().item())\n"
    assert status_of("waits.py", code, "--card", "T4", "--out", str(out)) == 1
    written, shown = json.loads(out.read_bytes()), capsys.readouterr().out
    (finding,) = written["findings"]
    line = START.count("\n") + 2
    assert (finding["rule"], finding["line"]) == ("wait-in-loop", line)
    assert finding["file"] == str(tmp_path / "waits.py")
    assert (written["steps"], written["limit"]) == (6, "launching")
    for words in ("Peak GPU memory", "T4", "A step takes", f"waits.py:{line}: wait-in-loop"):
        assert words in shown
    assert status_of("clean.py", "train()") == 0
    assert status_of("exits.py", "raise SystemExit(1)") == 2
    capsys.readouterr()
    assert status_of("fails.py", "model(torch.ones(8))") == 2
    shown, error = capsys.readouterr()
    assert "The program failed" in shown
    assert "Note from To Device" in error
    assert "watcher.py" not in error
    assert main(["audit", str(tmp_path / "absent.py")]) == 2
    assert status_of("clean.py", "", "--card", "none") == 2
    with pytest.raises(SystemExit, match="2"):
        main(["audit", "--steps", "0", "clean.py"])


def test_a_step_has_the_time_that_a_trace_gives_it(tmp_path, capsys):
    code = """
    import todevice
    for step in range(12):
        train(2048)
        if step % 6 == 5:  # no part of a usual step
            with torch.no_grad():
                [model(batch()) for _ in range(20)]
    with todevice.trace() as t:
        train(2048)
    print(t.time)
    """
    report, _ = audited(tmp_path, code)
    assert report.step_time == pytest.approx(float(capsys.readouterr().out), rel=0.05)


@pytest.mark.parametrize(
    ("step", "caught"),
    [
        ("train()", "Exception"),
        ("train()", "BaseException"),
        ("train(); update(other(batch()).mean(), others)", "Exception"),
        ("update(model(batch()).mean(), extended)", "Exception"),
    ],
)
def test_steps_stops_the_program(tmp_path, capsys, step, caught):
    code = """
class Extended(torch.optim.SGD):
    def step(self):
        super().step()
other, extended = new_model(), Extended(model.parameters())
others = sgd(other)
"""
    tracer = sys.gettrace()
    report, _ = audited(tmp_path, code + COUNTED.format(step=step, caught=caught), steps=3)
    assert (report.steps, report.stopped, report.exit_status) == (3, True, 0)
    last = "begins 2" if caught == "Exception" else "begins 3"
    assert capsys.readouterr().out.splitlines()[-1] == last
    assert sys.gettrace() is tracer


def test_without_an_optimizer_a_backward_pass_is_a_step(tmp_path):
    script = tmp_path / "by_hand.py"
    script.write_text(
        "import torch\n"
        "w = torch.ones(4, device='cuda', requires_grad=True)\n"
        "while True:\n"
        "    (loss := w.sum()).backward()\n"
        "    w.data -= w.grad\n"
        "    print(loss.item())\n",
        encoding="utf-8",
    )
    out = tmp_path / "report.json"
    assert main(["audit", "--steps", "5", "--out", str(out), str(script)]) == 1
    written = json.loads(out.read_bytes())
    assert (written["steps"], [each["line"] for each in written["findings"]]) == (5, [6])


@pytest.mark.parametrize(("change", "status"), [("w.data -= w.grad", 1), ("print(w.grad)", 0)])
def test_gradients_on_the_cpu_are_training_only_if_a_weight_changes(tmp_path, change, status):
    script = tmp_path / "on_cpu.py"
    script.write_text(
        "import torch\n"
        "w = torch.ones(4, requires_grad=True)\n"
        f"for step in range(4):\n    w.sum().backward()\n    {change}\n",
        encoding="utf-8",
    )
    assert main(["audit", str(script)]) == status


def test_the_report_says_what_it_could_not_judge(tmp_path):
    code = """
    for step in range(3):
        loss = train()
        print(loss.item())  # todevice: ignore[wait-in-lop]
        print(loss.item())  # todevice: ignore[wait-in-loop]
    """
    call = torch.nn.Module._call_impl
    shown = " ".join(terminal.render(audited(tmp_path, code)[0]).split())
    assert "`wait-in-lop`, which is no rule" in shown
    assert "comment silenced: 1." in shown
    assert "need five steps" in shown
    assert torch.nn.Module._call_impl is call


def test_child_processes_are_audited_and_a_lost_one_is_owned_up_to(tmp_path):
    script, out = tmp_path / "ranks.py", tmp_path / "report.json"
    script.write_text(
        """\
import os, torch
def work(rank):
    model = torch.nn.Linear(8, 8).to(rank)
    optimizer = torch.optim.SGD(model.parameters())
    for step in range(1000):
        (loss := model(torch.randn(8).to(rank)).sum()).backward()
        optimizer.step()
        if rank == 1:
            os._exit(0)
        print(loss.item())
if __name__ == "__main__":
    torch.multiprocessing.spawn(work, nprocs=2)
""",
        encoding="utf-8",
    )
    words = ["audit", "--gpus", "2", "--steps", "4", "--out", out, script]
    done = subprocess.run(
        [sys.executable, "-m", "todevice", *words], capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 2, done.stderr
    assert "The audit is incomplete" in done.stdout
    written = json.loads(out.read_bytes())
    assert (written["steps"], written["failed"], written["lost_processes"]) == (4, False, 1)
    assert [(each["rule"], each["line"]) for each in written["findings"]] == [("wait-in-loop", 10)]


def test_a_stopped_rank_is_not_blamed_for_leaving_its_group(tmp_path, capsys):
    (script := tmp_path / "train.py").write_text(
        """\
import torch, torch.distributed as dist
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).cuda())
optimizer = torch.optim.SGD(model.parameters())
for step in range(1000):
    model(torch.randn(8, device="cuda")).sum().backward()
    optimizer.step()
dist.destroy_process_group()
""",
        encoding="utf-8",
    )
    assert main(["audit", "--steps", "2", str(script)]) == 0
    out, err = capsys.readouterr()
    assert "stopped the program at step 2" in out
    assert "destroy_process_group" not in err


def test_a_laptop_s_report_names_no_gpu(tmp_path, capsys):
    (script := tmp_path / "train.py").write_text(
        START.replace('"cuda"', '"cpu"') + "for step in range(6):\n    train()\n", encoding="utf-8"
    )
    assert main(["audit", "--gpus", "0", str(script)]) == 0
    assert capsys.readouterr().out == "\nAudit from To Device\n\nNo findings.\n"
