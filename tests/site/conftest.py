from pathlib import Path

import pytest

from todevice import cli

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The real course in both languages, built once."""
    out = tmp_path_factory.mktemp("served") / "course"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        assert cli.main(["site", "--out", str(out), "--lang", "en", "zh"]) == 0
    return out
