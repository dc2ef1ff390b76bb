"""How long each solved lesson runs on the simulator, and in how much memory.

    python benchmarks/lessons.py [LESSON ...]

Times are wall times, with the kernel's start. Memory is the peak of the kernel's own process.
"""

import argparse
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from nbclient import NotebookClient
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from todevice.course import cells, files, layout, materials

ROOT = Path(__file__).resolve().parents[1]
PRINT_PEAK_BYTES = """
import sys
if sys.platform == "win32":
    import psutil
    print(psutil.Process().memory_info().peak_wset)
else:
    from resource import RUSAGE_SELF, getrusage
    print(getrusage(RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


@dataclass
class Cost:
    seconds: float = 0.0
    peak_bytes: int = 0
    slowest_check: tuple[float, str] = (0.0, "")


def measure(lesson: layout.Lesson) -> Cost:
    notebook, cost, cell_start = files.read_notebook(lesson.solution), Cost(), 0.0
    notebook.cells.append(new_code_cell(PRINT_PEAK_BYTES))

    def start_cell(**_: object) -> None:
        nonlocal cell_start
        cell_start = time.perf_counter()

    def end_cell(cell: NotebookNode, **_: object) -> None:
        if cells.is_check(cell):
            check = time.perf_counter() - cell_start, cells.grade_id(cell)
            cost.slowest_check = max(cost.slowest_check, check)

    client = NotebookClient(
        notebook,
        on_cell_execute=start_cell,
        on_cell_executed=end_cell,
        extra_arguments=["--IPKernelApp.log_level=ERROR"],
    )
    environment = os.environ | {"TODEVICE_BACKEND": "simulated", "JUPYTER_PREFER_ENV_PATH": "1"}
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        materials.deliver(materials.read(lesson.source.parent), Path(scratch))
        client.execute(cwd=scratch, env=environment)
    cost.seconds = time.perf_counter() - start
    cost.peak_bytes = int(notebook.cells[-1].outputs[0].text)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*", metavar="LESSON", help="a name or a number")
    total = 0.0
    for lesson in layout.select_lessons(ROOT, parser.parse_args().lessons):
        cost = measure(lesson)
        total += cost.seconds
        seconds, name = cost.slowest_check
        print(
            f"{lesson.name:<18} {cost.seconds:6.1f} s {cost.peak_bytes / 2**20:6.0f} MiB"
            f"   slowest check {seconds:.1f} s ({name})",
            flush=True,
        )
    print(f"{'all':<18} {total:6.1f} s")


if __name__ == "__main__":
    main()
