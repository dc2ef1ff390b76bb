import os
import shutil
import subprocess
import sys

import pytest

from tests.course import toy
from todevice.cli import lab, main


@pytest.mark.parametrize("words", [["--version"], ["--help"], ["lab", "-h"], ["run", "-h"]])
def test_help_loads_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "todevice", *words]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "todevice" in result.stdout
    assert "argparse" in loaded
    assert not loaded & {"torch", "nbgrader", "nbformat"}


def test_build_makes_only_the_named_lesson(lesson):
    other = toy.make_lesson(lesson.root, "02-other")
    assert main(["build", "02"]) == 0
    assert other.solution.exists()
    assert not lesson.release.exists()


def test_check_names_what_is_out_of_date_and_writes_nothing(built, capsys):
    assert main(["build", "--check"]) == 0
    shutil.copytree(built.release.parent, built.root / "notebooks" / "01-old-name")
    built.solution.unlink()
    assert main(["build", "--check"]) == 1
    stale, stray = capsys.readouterr().err.splitlines()
    assert "Run `todevice build 01-toy`" in stale
    assert "01-old-name" in stray
    assert not built.solution.exists()


def test_a_slip_fails_the_build_and_names_the_cell(lesson, capsys):
    toy.edit(lesson.source, "guess_check", "guess == 'cpu'")
    assert main(["build"]) == 1
    assert "01-toy.ipynb: cell 9 (guess_check): it ends in an expression" in capsys.readouterr().err
    assert not lesson.release.exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["build", "99"], "The lessons are: 01-toy"),
        (["lab"], "holds no lessons"),
        (["run", "missing.py"], "no script missing.py"),
        (["run", "--memory", "lots", "nbgrader_config.py"], "lots"),
        (["run", "--gpus", "-1", "nbgrader_config.py"], "-1"),
    ],
)
def test_a_mistake_gets_one_line(lesson, capsys, words, cause):
    assert main(words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_build_outside_a_course(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["build"]) == 1
    assert "Run this in the course's folder" in capsys.readouterr().err


def test_run_gives_the_script_its_machine_arguments_and_exit_status(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "import sys, torch\nprint(torch.cuda.device_count(), sys.argv[1:])\nsys.exit(3)",
        encoding="utf-8",
    )
    words = ["run", "--gpus", "2", script, "--gpus", "7", "--", "-h"]
    result = subprocess.run(
        [sys.executable, "-m", "todevice", *words], capture_output=True, encoding="utf-8"
    )
    assert (result.returncode, result.stdout) == (3, "2 ['--gpus', '7', '--', '-h']\n")


@pytest.mark.parametrize(
    ("words", "folder", "passed_on"),
    [
        ([], "work", []),
        (["--port", "8890"], "work", ["--port", "8890"]),
        (["--no-browser", "mine", "--port=1"], "mine", ["--no-browser", "--port=1"]),
        (["--port", "8890", "mine"], "mine", ["--port", "8890"]),
    ],
)
def test_lab_serves_the_copy(built, monkeypatch, words, folder, passed_on):
    calls = []
    monkeypatch.setattr(lab, "_hand_over", lambda *arguments: calls.append(arguments) or 0)
    assert main(["lab", *words]) == 0
    ((command, where, language),) = calls
    assert language == "en"
    assert os.path.samefile(where, built.root / folder)
    assert (where / "01-toy" / "01-toy.ipynb").read_bytes() == built.release.read_bytes()
    assert f"--ServerApp.root_dir={where}" in command
    assert command[len(command) - len(passed_on) :] == passed_on
