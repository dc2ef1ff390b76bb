"""environment.yml and pyproject.toml are two spellings of one list."""

import re
import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[1]
CONDA = yaml.safe_load((ROOT / "environment.yml").read_text(encoding="utf-8"))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
SEPARATE = {"tensorflow", "libraries", "site"}  # each has an environment of its own, made in .ci/
PIP_NAMES = {"pytorch": "torch", "matplotlib-base": "matplotlib"}


def versions(requirements):
    pairs = [re.fullmatch(r"([\w-]+)(.*)", requirement).groups() for requirement in requirements]
    return {PIP_NAMES.get(name, name): version for name, version in pairs}


def test_the_two_lists_agree():
    extras = [item for name in EXTRAS.keys() - SEPARATE for item in EXTRAS[name]]
    conda = versions(CONDA["dependencies"])
    del conda["python"], conda["pip"]
    pip = versions([*PROJECT["dependencies"], *extras])
    del pip["jupyterlab-language-pack-zh-CN"]  # start.py takes it from PyPI
    assert conda == pip


def test_tensorflow_is_only_an_extra():
    assert versions(EXTRAS["tensorflow"]).keys() == {"tensorflow"}
    assert "tensorflow" not in versions(CONDA["dependencies"])
    assert "tensorflow" not in (ROOT / "start.py").read_text(encoding="utf-8")


def test_every_library_that_is_installed_for_testing_has_tests():
    tested = {file.stem[5:] for file in (ROOT / "tests/libraries").glob("test_*.py")}
    assert versions(EXTRAS["libraries"]).keys() <= tested


def test_torch_has_no_upper_bound_to_keep_a_new_python_out():
    assert versions(PROJECT["dependencies"])["torch"] == ">=2.10"


def test_conda_forge_is_the_only_channel():
    assert CONDA["channels"] == ["conda-forge"]
