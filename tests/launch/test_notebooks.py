"""A notebook as the program of `todevice run`."""

import json
import re
import subprocess
import sys

import pytest

from todevice import cli
from todevice.cli import program
from todevice.course import reading
from todevice.simulator.lines import cell_file, split_cell

RAISES = "raises-exception"


def code(source, *tags):
    return {"cell_type": "code", "source": source, "metadata": {"tags": list(tags)}}


def notebook(*cells, **metadata):
    title = {"cell_type": "markdown", "source": "# Größe"}
    return json.dumps(
        {"cells": [title, *cells], "metadata": metadata, "nbformat": 4},
        ensure_ascii=False,
        indent=1,
    )


def test_a_notebook_runs_as_it_would_in_a_kernel(tmp_path):
    (tmp_path / "my work").mkdir()
    (tmp_path / "my work" / "beside.py").write_text("WORD = 'neighbour'")
    file = tmp_path / "my work" / "train.ipynb"
    stored = notebook(
        code(
            "%matplotlib inline\nimport asyncio, os, sys, torch, todevice, beside\n"
            "import matplotlib.pyplot as plt\ntodevice.setup()\nplt.plot([1]); plt.show()\n"
            "print(beside.WORD, os.path.basename(os.getcwd()), sys.argv[1:])"
        ),
        code("await asyncio.sleep(0)\nx = torch.ones(2)\nx"),
        code("\n%%time\ny = torch.ones(2).cuda()\nint('timed')", RAISES),
        code("%%capture\n\nprint('hidden')\nint('captured')", RAISES),
        code("!echo from \\\n the shell\nz = %time 1 + 2\nint(f'z is {z}')", RAISES),
        code("\ndef broken(:", RAISES),
        code("print('skipped')", "skip-execution"),
        code("with todevice.simulate(gpus=3):\n    print(torch.cuda.device_count(), 'inside')"),
        code("def add():\n    return x + y"),
        code("\nadd()"),
        code("print('too far')"),
    ).encode("utf-16")
    file.write_bytes(stored)
    done = subprocess.run(
        [sys.executable, "-m", "todevice", "run", "my work/train.ipynb", "--lr", "1"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        "Using a simulated CUDA machine with 1 GPU.",
        "<Figure size 640x480 with 1 Axes>",
        "neighbour my work ['--lr', '1']",
        "Out[3]: tensor([1., 1.])",
        "from the shell",
        "3 inside",
    ]
    for expected in (
        "train.ipynb, cell 4\", line 4, in <module>\n    int('timed')",
        "train.ipynb, cell 5\", line 4, in <module>\n    int('captured')",
        'train.ipynb, cell 6", line 4, in <module>',
        "'z is 3'",
        'train.ipynb, cell 7", line 2\n    def broken(:',
        'train.ipynb, cell 11", line 2, in <module>\n    add()',
        "Note from To Device (train.ipynb, cell 10, line 2, in add)",
        "Line 2 of train.ipynb, cell 3 makes `x`",
    ):
        assert expected in done.stderr
    frames = [line for line in done.stderr.splitlines() if line.startswith('  File "')]
    assert all(".ipynb, cell " in frame for frame in frames)
    assert file.read_bytes() == stored


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_notebook_reads_the_same_however_it_was_saved(encoding):
    text = notebook(code(["a = 'Größe'\r\n", "b = 2"], RAISES), {"cell_type": "raw", "source": "x"})
    stored = text.replace("\n", "\r\n").encode(encoding)
    assert reading.python_cells(stored) == [(2, "a = 'Größe'\nb = 2", [RAISES])]


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ("", "a.ipynb is empty."),
        (notebook(code("x = 1"))[:-30], "a.ipynb is cut off"),
        ("import torch", "a.ipynb is a Python script, not a notebook."),
        (notebook(kernelspec={"language": "R"}), "a.ipynb is a notebook in R, not in Python."),
    ],
)
def test_what_is_no_python_notebook_is_refused(tmp_path, capsys, stored, cause):
    (tmp_path / "a.ipynb").write_text(stored, encoding="utf-8")
    assert cli.main(["run", str(tmp_path / "a.ipynb")]) == 1
    assert cause in capsys.readouterr().err


def test_a_light_install_is_told_what_a_notebook_needs(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(program, "find_spec", lambda module: module == "chardet")
    (tmp_path / "a.ipynb").write_text(notebook(), encoding="utf-8")
    assert cli.main(["run", str(tmp_path / "a.ipynb")]) == 1
    assert capsys.readouterr().err.endswith("pip install IPython nbformat\n")


def test_a_cells_file_name_comes_apart_again():
    assert split_cell(cell_file("a, cell 1/b.IPYNB", 12)) == ("a, cell 1/b.IPYNB", 12)
    assert split_cell("notes, cell 3") == ("notes, cell 3", None)


def test_an_audit_names_the_cell_and_draws_a_few_steps(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "train.ipynb").write_text(
        notebook(
            code(
                "import torch\nmodel = torch.nn.Linear(4096, 4096).cuda()\n"
                "x, y = torch.ones(512, 4096), torch.ones(512, 4096)\n"
                "sgd = torch.optim.SGD(model.parameters(), 0.1)"
            ),
            code(
                "%%time\nwhile True:\n    guess = model(x.cuda())\n"
                "    wanted = y.cuda()  # todevice: ignore[repeated-copy]\n"
                "    (guess - wanted).sum().backward()\n    sgd.step()",
                RAISES,
            ),
            code("print('too far')"),
        ),
        encoding="utf-8",
    )
    options = ["--no-compute", "--steps", "12", "--out", "report.html"]
    done = subprocess.run(
        [sys.executable, "-m", "todevice", "audit", *options, "work/train.ipynb"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (1, "") and "too far" not in done.stdout
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"train\.ipynb, (cell \d+, line \d+)", page) == ["cell 3, line 3"]
    assert "Steps 5 to 7 (modelled, not measured) 6 copies, and the CPU waits 6 times" in page
