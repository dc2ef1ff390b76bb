"""How nbval runs solutions/. A plugin, since pytest reads no conftest.py of tests/ for them."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from nbval.kernel import RunningKernel

from todevice.course import materials

SANITIZE_RULES = Path(__file__).with_name("nbval_sanitize.cfg")


def pytest_configure(config):
    config.option.nbval_sanitize_with = config.option.nbval_sanitize_with or str(SANITIZE_RULES)
    os.environ.setdefault("PYTHONIOENCODING", "utf-8")  # as tests read a child's output
    os.environ.pop("TODEVICE_LANG", None)  # tests compare English
    if hasattr(config, "workerinput"):
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers already fill the cores


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """Start a notebook's kernel as the build did: on the simulator, and beside only its files/."""
    if item.path.suffix != ".ipynb":
        return (yield)

    def in_empty_folder(name, cwd, **options):
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        item.config.add_cleanup(folder.cleanup)
        materials.deliver(materials.read_delivered(item.path.parent), Path(folder.name))
        return RunningKernel(name, cwd=folder.name, **options)

    with (
        mock.patch.dict(os.environ, TODEVICE_BACKEND="simulated"),
        mock.patch("nbval.plugin.RunningKernel", in_empty_folder),
    ):
        return (yield)
