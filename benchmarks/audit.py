"""What `todevice audit` costs beside `todevice run`, and whether its memory grows with the steps.

    python benchmarks/audit.py [STEPS]

Times are CPU times, and the two commands alternate. Memory is the process's resident set.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RESNET = """
import time, torch, torchvision
model = torchvision.models.resnet18(num_classes=10).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
for step in range(21):
    images, labels = torch.randn(16, 3, 64, 64).cuda(), torch.randint(10, (16,)).cuda()
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    if step == 0:
        start = time.process_time()
print(time.process_time(), time.process_time() - start)
"""
LONG = """
import sys, psutil, torch
model = torch.nn.Linear(8, 8).cuda()
optimizer, weights, total = torch.optim.SGD(model.parameters()), torch.ones(8), 0
steps, sizes = int(sys.argv[1]), []
for step in range(1, steps + 1):
    optimizer.zero_grad()
    (loss := (model(torch.randn(4, 8).cuda()) * weights.cuda()).mean()).backward()
    optimizer.step()
    total += loss.item()
    if step in (steps // 4, steps):
        sizes += [psutil.Process().memory_info().rss / 2**20]
print(*sizes)
"""


def figures(command: str, script: Path, *args: str) -> list[float]:
    """The numbers that the script prints."""
    words = [sys.executable, "-m", "todevice", command, str(script), *args]
    done = subprocess.run(words, stdout=subprocess.PIPE, encoding="utf-8")
    return [float(word) for word in done.stdout.splitlines()[0].split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="?", type=int, default=20_000)
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "train.py")
        script.write_text(RESNET, encoding="utf-8")
        rounds = [(figures("run", script), figures("audit", script)) for _ in range(3)]
        for at, what in enumerate(("from the start", "the steps alone")):
            ratio = statistics.median(audit[at] / run[at] for run, audit in rounds)
            print(f"ResNet18, audit against run, {what}: {ratio:.2f}x")
        script.write_text(LONG, encoding="utf-8")
        early, late = figures("audit", script, str(steps))
    print(f"Memory: {early:.1f} MiB after {steps // 4:,} steps, {late:.1f} MiB after {steps:,}")


if __name__ == "__main__":
    main()
