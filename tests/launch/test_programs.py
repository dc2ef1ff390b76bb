"""What `todevice run` runs: a script, a module or a package's command."""

import subprocess
import sys

import pytest

REPORT = """
    import os, sys
    print(__name__, __spec__.name, __package__, sys.argv, os.path.samefile(sys.path[0], "."))
    print(sys.modules["__main__"].__dict__ is globals())
    sys.exit(5)
"""


@pytest.mark.parametrize("module", ["lone_module", "a_package", "b_package.part"])
def test_a_module_runs_as_under_python_itself(write, run_here, module):
    for file in ("lone_module.py", "a_package/__main__.py", "b_package/part.py"):
        write(file, REPORT)
    words = ["-m", module, "--gpus", "7", "-m", "--", "-h"]
    plain = subprocess.run([sys.executable, *words], capture_output=True, encoding="utf-8")
    status, out, err = run_here(*words)
    assert (status, out.splitlines(), err) == (5, plain.stdout.splitlines(), "")


def test_a_missing_module_is_named(run_here):
    status, _, err = run_here("-m", "no_such_module")
    assert status == 1
    assert err.strip().endswith("No module named no_such_module")


def test_a_command_is_found_without_path_and_a_script_of_its_name_comes_first(
    write, run_here, tmp_path, monkeypatch
):
    write("site/tool-1.dist-info/METADATA", "Name: tool\nVersion: 1")
    write("site/tool-1.dist-info/entry_points.txt", "[console_scripts]\na-tool = a_tool:main")
    source = """
        import sys, torch

        def main():
            print(sys.argv, torch.cuda.device_count())
            return 4
    """
    write("site/a_tool.py", source)
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert run_here("--gpus", "3", "a-tool", "go", "-m") == (4, "['a-tool', 'go', '-m'] 3\n", "")
    write("a-tool", "print('the script')")
    assert run_here("a-tool") == (0, "the script\n", "")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("python3 train.py", "Leave out `python3`"),
        ("torchrn train.py", "no script torchrn, and no Python package here has such a command"),
    ],
)
def test_a_word_that_is_neither_gets_one_line(run_here, words, cause):
    status, _, err = run_here(*words.split())
    assert (status, len(err.splitlines())) == (1, 1)
    assert cause in err
