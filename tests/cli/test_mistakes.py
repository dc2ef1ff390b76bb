"""A mistake on any command gets one line and a non-zero exit, on any console."""

import io
import shlex
import sys

import pytest

from todevice import cli

MISTAKES = {
    "lob": "invalid choice: 'lob'",
    "--verbose": "COMMAND",
    "doctor 课": "todevice doctor: it does not take",
    "lab one two": "does not take 'two'",
    "lab ''": "it is empty",
    "lab --port": "--port needs a number",
    "lab --port=99999": "--port needs a number",
    "lab --port 课": "--port needs a number",
    "lab --copy-only --bogus": "does not take '--bogus'",
    "lab source": "part of the course itself",
    "lab nbgrader_config.py": "is a file",
    "lab nbgrader_config.py/inside": "Cannot use",
    "progress": "holds no lessons",
    "progress 课": "holds no lessons",
    "progress --timeout soon": "'soon'",
    "progress --timeout nan": "--timeout must be",
    "run": "SCRIPT",
    "run 课.py": "There is no script",
    "run source": "There is no script source",
    "run source/01-toy/02-toy.ipynb": "There is no notebook",
    "run --gpus two nbgrader_config.py": "'two'",
    "run --gpu=2 nbgrader_config.py": "does not take '--gpu=2'",
    "build 课": "The lessons are: 01-toy",
    "build --chek": "does not take '--chek'",
    "release": "--out",
    "release --out ''": "it is empty",
    "release --out .": "name of a zip file",
    "release --out 01": "name of a zip file",
    "release --out a.zip 99": "The lessons are: 01-toy",
    "release --out notebooks/01-toy.zip": "part of the course itself",
    "release --out a.zip": "start.py. Release from a whole copy",
    "grade a.zip": "--out",
    "grade --out graded --jobs 0": "--jobs must be",
    "grade --out graded --course 课": "is not a course",
}


def run_on_console(monkeypatch, words, encoding="ascii"):
    """The status, stdout and stderr. Python itself makes only stderr forgiving."""
    out = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    err = io.TextIOWrapper(io.BytesIO(), encoding, "backslashreplace", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", err)
        try:
            status = cli.main(words)
        except SystemExit as request:
            status = request.code
    return status, out.buffer.getvalue().decode(encoding), err.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_one_line(built, monkeypatch, line):
    status, _, said = run_on_console(monkeypatch, shlex.split(line))
    assert status in (1, 2)
    assert len(said.splitlines()) == 1
    assert MISTAKES[line] in said


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_name_that_the_console_lacks_is_still_printed(built, monkeypatch, encoding):
    status, printed, _ = run_on_console(monkeypatch, ["lab", "课", "--copy-only"], encoding)
    assert status == 0
    assert "\\u8bfe" in printed


@pytest.mark.parametrize("line", ["build", "release --out a.zip", "grade --out graded"])
def test_an_instructors_command_says_what_to_install(built, monkeypatch, line):
    monkeypatch.setitem(sys.modules, "nbgrader", None)
    status, _, said = run_on_console(monkeypatch, line.split())
    assert (status, len(said.splitlines())) == (1, 1)
    assert 'pip install ".[instructor]"' in said


def test_broken_settings_are_named(built, monkeypatch):
    (built.root / "nbgrader_config.py").write_text("c = (", encoding="utf-8")
    status, _, said = run_on_console(monkeypatch, ["build", "--check"])
    assert (status, len(said.splitlines())) == (1, 1)
    assert "nbgrader_config.py: SyntaxError" in said


@pytest.mark.parametrize("name", cli._COMMANDS)
def test_help_has_an_example_that_parses(monkeypatch, name):
    status, printed, _ = run_on_console(monkeypatch, [name, "--help"])
    assert status == 0
    assert printed.isascii()
    assert "\\" not in printed
    example = printed.partition("example: todevice")[2].split()
    monkeypatch.setattr(cli._COMMANDS[name], "main", lambda arguments: 7)
    assert cli.main(example) == 7
