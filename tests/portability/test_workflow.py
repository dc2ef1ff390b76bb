"""The GitHub Actions workflows, which cannot be run from here."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

WORKFLOW = Path(__file__).resolve().parents[2] / ".github/workflows/tests.yml"


def test_it_runs_the_readmes_command_on_three_systems():
    job = yaml.safe_load(WORKFLOW.read_text(encoding="utf-8"))["jobs"]["tests"]
    systems = [name.partition("-")[0] for name in job["strategy"]["matrix"]["os"]]
    assert systems == ["ubuntu", "macos", "windows"]
    assert job["steps"][-1]["run"] == "python start.py test"
    assert "if" not in job["steps"][-1]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint; see .ci/tools")
def test_actionlint_finds_nothing():
    workflows = WORKFLOW.parent.glob("*.yml")
    done = subprocess.run(["actionlint", *workflows], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
