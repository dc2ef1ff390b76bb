"""The training code that the course holds up as right gets no finding.

A check runs on a machine of its own, which no audit watches. So here each answer gets a small
program that uses it as a student would.
"""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from torchvision.models import resnet18

from tests.data.messy import write_messy_folder
from tests.exercises.course import ROOT, exercises_of
from todevice.data import finetune
from todevice.launch.audit import audit
from todevice.simulator.runner import Script

START = """
import numpy as np, torch, torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
device = torch.accelerator.current_accelerator()
torch.manual_seed(0)
dataset = TensorDataset(torch.randn(48, 8), torch.arange(48) % 4)
loader = DataLoader(dataset, batch_size=4)
model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 4)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
def on_device():
    return ((x.to(device), y.to(device)) for x, y in loader)
"""
USES = {
    "05-resnet18": """
        fit(model, loader, 2, 0.01, device)
        accuracy(model, loader, device)
    """,
    "06-debugging": """
        fit_line([(0, 1), (1, 3)], device)
        model = TwoHeads()
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(12):
            keep_training(model, optimizer, torch.randn(4, 3), torch.randn(4, 2), device)
    """,
    "07-checkpoints": """
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 1}
        torch.save(state, "run.pt")
        resume(model.cpu(), optimizer, "run.pt", device)
        for x, y in on_device():
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
    """,
    "08-transfers": "train_epoch(model, optimizer, loader, torch.ones(4), device)",
    "09-memory": """
        train_and_watch(model, optimizer, on_device(), next(on_device()))
        scaler = torch.amp.GradScaler()
        for x, y in on_device():
            mixed_step(model, optimizer, scaler, x, y)
        for x, y in on_device():
            step_in_pieces(model, optimizer, x, y, 3)
    """,
    "10-multi-gpu": """
        model[1].to("cuda:1")
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(run_split(model, x), y.to("cuda:1")).backward()
            optimizer.step()
        replicas = [nn.Linear(8, 4, device=f"cuda:{index}") for index in range(2)]
        optimizers = [torch.optim.SGD(each.parameters()) for each in replicas]
        for x, y in loader:
            for each in replicas:
                each.zero_grad()
                F.cross_entropy(each(x.to(each.weight.device)), y.to(each.weight.device)).backward()
            average_gradients(replicas)
            for each in optimizers:
                each.step()
    """,
    "11-capstone": """
        device = my_choose_device(1)
        images = TensorDataset(torch.rand(48, 3, 2, 2), torch.arange(48) % 10)
        loader = my_make_loader(images, 4, True, device)
        model = MyClassifier(nn.Sequential(nn.Flatten(), nn.Linear(12, 8)), 8)
        optimizer, _ = my_resume(model, Path("run.pt"), device)
        for _ in range(2):
            step = partial(my_train_step, model.train(), optimizer, piece_size=2)
            my_train_epoch(step, loader, device)
            my_evaluate(model, loader, device)
    """,
    "13-profiling": "train(model, optimizer, dataset, 4, 2, device)",
    "14-fine-tuning": """
        backbone, head = model
        optimizer = torch.optim.SGD(head.parameters())
        train_head(backbone.requires_grad_(False), head, optimizer, loader, 2, device)
        unfreeze(backbone, optimizer, 0.001)
        scaler = torch.amp.GradScaler()
        for x, y in loader:
            tuning_step(model, optimizer, scaler, x, y, device)
    """,
    "15-apple-gpus": "fit(model, np.random.rand(48, 8), np.arange(48) % 4, 4, 2)",
    "16-distributed": """
        dist.init_process_group("nccl")
        train(model, TensorDataset(torch.randn(48, 8), torch.randn(48, 4)), device, 2)
        model = DDP(nn.Linear(8, 8).to(device))
        optimizer = torch.optim.SGD(model.parameters())
        for x, _ in on_device():
            careful_step(model, optimizer, x, x)
        for x, _ in on_device():
            accumulate(model, optimizer, [(x[:2], x[:2]), (x[2:], x[2:])])
        dist.destroy_process_group()
    """,
}


@pytest.fixture(autouse=True)
def as_the_only_rank_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("WORLD_SIZE", "1")
    for name in ("RANK", "LOCAL_RANK", "MASTER_PORT"):
        monkeypatch.setenv(name, "0")


def findings_of(script, *arguments, mps=False):
    report = audit(Script(script, arguments), {"gpus": 1 if mps else 2, "mps": mps})
    assert not report.failed and report.steps >= 6
    return [(each.rule, each.code) for each in report.findings]


def findings_in_answers(folder, lesson, version):
    exercises = [each for each in exercises_of(lesson) if not each.is_prediction]
    setup, use = exercises[0].locked[0], textwrap.dedent(USES[lesson])
    imports = [line for line in setup.splitlines() if line.startswith(("import ", "from "))]
    answers = [getattr(each, version) for each in exercises]
    definitions = [text for text in answers if text.startswith(("def ", "class ", "@"))]
    script = folder / "train.py"
    script.write_text("\n".join([*imports, *definitions, START, use]), encoding="utf-8")
    return findings_of(script, mps="mps=True" in setup)


@pytest.mark.parametrize("lesson", USES)
def test_the_solutions_get_no_finding(tmp_path, lesson):
    assert findings_in_answers(tmp_path, lesson, "solution") == []


def test_a_faulty_starter_does_get_findings(tmp_path):
    found = findings_in_answers(tmp_path, "08-transfers", "starter")
    assert {rule for rule, _ in found} == {"repeated-copy", "wait-in-loop"}


def test_the_script_of_lesson_14_gets_no_finding(tmp_path):
    write_messy_folder(tmp_path / "mine")
    torch.save(resnet18().state_dict(), "weights.pt")
    options = "--weights weights.pt --size 32 --batch-size 2 --epochs 2 --head-epochs 1"
    assert findings_of(finetune.__file__, "train", "mine", *options.split()) == []


def test_the_script_of_lesson_16_gets_no_finding():
    assert findings_of(ROOT / "source" / "16-distributed" / "files" / "train.py") == []


def test_the_ranks_of_a_check_are_not_taken_for_lost_processes():
    code = "import torch\nfrom todevice import check\n"
    code += "print(check.ranks(lambda: torch.ones(2).cuda().sum().item(), size=2))"
    Path("ranks.py").write_text(code, encoding="utf-8")
    command = [sys.executable, "-m", "todevice", "audit", "ranks.py"]
    job = subprocess.run(command, capture_output=True, text=True)
    assert job.returncode == 0, job.stdout + job.stderr
    assert "[2.0, 2.0]" in job.stdout
