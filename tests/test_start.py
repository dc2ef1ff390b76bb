"""start.py's decisions, with the installers replaced by a recorder. CI runs the real ones."""

import ast
import importlib.util
import shutil
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture
def start(tmp_path, monkeypatch):
    for name in ("start.py", "environment.yml", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "tests").mkdir()
    spec = importlib.util.spec_from_file_location("start", tmp_path / "start.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.commands, module.tools, module.failing = [], [], "nothing"

    def succeeds(command, environment):
        module.commands.append(" ".join(command))
        if "--file" in command:
            module.packages = Path(command[-1]).read_text(encoding="utf-8").split()
        module.python().parent.mkdir(parents=True, exist_ok=True)
        module.python().touch()
        return module.failing not in command

    module.succeeds = succeeds
    module.hand_over = lambda *words: list(words)
    monkeypatch.setattr(shutil, "which", lambda name: name if name in module.tools else None)
    monkeypatch.chdir(tmp_path)
    return module


def installs(start, *words):
    start.commands.clear()
    start.main(list(words))
    return list(start.commands)


@pytest.mark.parametrize("tool", ["micromamba", "mamba", "conda"])
def test_conda_is_preferred_and_installs_once(start, tool):
    start.tools = [tool]
    create, package = installs(start)
    assert create.startswith(f"{tool} create --prefix {start.VENV} --override-channels -c conda-f")
    listed = yaml.safe_load((ROOT / "environment.yml").read_bytes())["dependencies"]
    assert start.packages == listed
    assert package.endswith("install --no-deps jupyterlab-language-pack-zh-CN>=4.2 --editable .")
    assert installs(start) == []


def test_a_mirror_takes_the_place_of_conda_forge(start, monkeypatch):
    start.tools = ["conda"]
    monkeypatch.setenv("TODEVICE_CONDA_CHANNEL", "file:///mirror/forge")
    assert "--override-channels -c file:///mirror/forge --yes" in installs(start)[0]


@pytest.mark.parametrize("tools", [[], ["conda"]])
def test_pip_serves_when_conda_is_missing_or_fails(start, tools):
    start.tools, start.failing = tools, "create"
    *_, create, package = installs(start)
    assert create.endswith(f"-m venv {start.VENV}")
    assert package.endswith("--editable .[instructor,test]")


@pytest.mark.parametrize(
    ("system", "machine", "wheels", "advice"),
    [("Darwin", "x86_64", "macosx", "Miniforge"), ("Windows", "ARM64", "win-arm64", "x64 build")],
)
def test_a_computer_with_no_torch_wheel_is_told_before_pip_runs(
    start, monkeypatch, system, machine, wheels, advice
):
    monkeypatch.setattr(start.platform, "system", lambda: system)
    monkeypatch.setattr(start.platform, "machine", lambda: machine)
    monkeypatch.setattr(start.sysconfig, "get_platform", lambda: wheels)
    with pytest.raises(SystemExit, match=advice):
        start.main([])
    assert start.commands == []
    assert installs(start, "--torch-index", "file:///wheels")


def test_an_unfinished_install_starts_afresh(start):
    start.failing = "--editable"
    with pytest.raises(SystemExit, match="install failed"):
        start.main([])
    (start.VENV / "half a package").touch()
    start.failing = "nothing"
    assert installs(start)
    assert not (start.VENV / "half a package").exists()


@pytest.mark.parametrize(
    ("name", "old", "new", "reinstalls"),
    [
        ("environment.yml", "tqdm>=", "tqdm>", True),
        ("pyproject.toml", "tqdm>=", "tqdm>", True),
        ("pyproject.toml", "line-length = ", "line-length = 1", False),
        (".venv/todevice-install.json", "}", "", True),
        (".venv/todevice-install.json", '"folder": "', '"folder": "moved', True),
    ],
)
def test_what_makes_the_environment_out_of_date(start, name, old, new, reinstalls):
    installs(start)
    path = start.ROOT / name
    assert old in path.read_text(encoding="utf-8")
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    assert bool(installs(start)) == reinstalls


def test_the_torch_index_is_used_remembered_and_forgotten(start):
    start.tools = ["conda"]
    _, torch, _ = installs(start, "--torch-index", "file:///wheels")
    assert "--index-url file:///wheels torch>=2.10 torchvision>=" in torch
    assert installs(start) == installs(start, "--torch-index=file:///wheels") == []
    assert installs(start, "--torch-index", "default")[0].startswith("conda")


@pytest.mark.parametrize("words", [["--torch-index"], ["--torch-index", "test"]])
def test_the_torch_index_needs_an_address(start, words):
    with pytest.raises(SystemExit, match="needs an address"):
        start.main(words)
    assert start.commands == []


@pytest.mark.parametrize(
    ("words", "command"),
    [
        ([], ["todevice", "lab"]),
        (["--no-browser"], ["todevice", "lab", "--no-browser"]),
        (["--lang", "zh"], ["todevice", "lab", "--lang", "zh"]),
        (["run", "a b.py", "--torch-index"], ["todevice", "run", "a b.py", "--torch-index"]),
        (["test", "-x"], ["pytest", "--numprocesses=auto", "--maxprocesses=4", "-x"]),
    ],
)
def test_where_the_words_go(start, words, command):
    assert start.main(words) == command


def test_help_installs_nothing(start, capsys):
    assert installs(start, "--help") == []
    assert "--torch-index" in capsys.readouterr().out


def test_it_needs_only_the_standard_library_of_an_old_python():
    tree = ast.parse((ROOT / "start.py").read_text(encoding="utf-8"), feature_version=(3, 8))
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    modules |= {node.names[0].name for node in ast.walk(tree) if isinstance(node, ast.Import)}
    assert modules <= sys.stdlib_module_names - {"tomllib"}


def test_a_students_bundle_says_that_it_has_no_tests(start):
    (start.ROOT / "tests").rmdir()
    with pytest.raises(SystemExit, match="has no tests"):
        start.main(["test"])
    assert start.commands == []
