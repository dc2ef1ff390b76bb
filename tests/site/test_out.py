"""`--out` replaces an earlier site and nothing else, and only once the new one is whole."""

import shutil
from pathlib import Path

import pytest

from todevice import cli
from todevice.course.site import publishing

ROOT = Path(__file__).resolve().parents[2]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def course(tmp_path, monkeypatch):
    """A course of one lesson, whose pages have lost their links."""
    root = tmp_path / "course"
    for name in ("source/01-devices", "notebooks", "solutions", "docs"):
        shutil.copytree(ROOT / name, root / name)
    for name in ("start.py", "pyproject.toml", "environment.yml", "LICENSE", "nbgrader_config.py"):
        shutil.copy(ROOT / name, root)
    for page in root.glob("docs/*.md"):
        page.write_text(f"# {page.stem}\n")
    (root / "todevice").mkdir()
    (root / "todevice/__init__.py").touch()
    monkeypatch.chdir(root)
    return root


def test_a_folder_that_is_no_site_is_refused(course, tmp_path, capsys):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis/index.html").write_text("mine")
    before = contents(tmp_path)
    for out in ("../thesis", "../thesis/index.html", ".", "..", "docs/site", "notebooks/new"):
        assert cli.main(["site", "--out", out]) == 1
        said = capsys.readouterr().err
        assert "not an earlier site" in said or "part of the course itself" in said
    assert contents(tmp_path) == before


def test_the_folder_that_it_is_run_in_is_not_replaced(course, capsys, monkeypatch):
    (course / "site").mkdir()
    monkeypatch.chdir(course / "site")
    monkeypatch.setattr(publishing, "_run_sphinx", lambda source, built: None)
    assert cli.main(["site", "--out", "."]) == 1
    assert "from outside it" in capsys.readouterr().err and Path.cwd().is_dir()


def test_an_earlier_site_is_replaced_only_by_a_whole_one(course, tmp_path, capsys, monkeypatch):
    out = tmp_path / "served/site"
    (course / "docs/old.md").write_text("# Old\n\n[Answers](../solutions)\n")
    assert cli.main(["site", "--out", str(out)]) == 0
    assert "<p>Answers</p>" in (out / "docs/old.html").read_text("utf-8")
    before = contents(out.parent)

    (course / "docs/old.md").write_text("# Old\n\n[A slip](cheatsheet.md)\n")
    assert cli.main(["site", "--out", str(out)]) == 1
    assert "docs/old.md links to cheatsheet.md: no such file" in capsys.readouterr().err
    assert contents(out.parent) == before

    (out / "CNAME").write_text("example.org")
    assert cli.main(["site", "--out", str(out)]) == 1
    assert "CNAME is no part of the earlier site" in capsys.readouterr().err
    (out / "CNAME").unlink()

    monkeypatch.setattr(publishing, "_run_sphinx", lambda source, built: None)  # for speed
    assert cli.main(["site", "--out", str(out)]) == 0
    assert (out / "to-device.zip").is_file() and not (out / "docs/old.html").exists()


def test_outputs_that_are_out_of_date_are_refused(course, capsys):
    solution = course / "solutions/01-devices/01-devices.ipynb"
    solution.write_bytes(solution.read_bytes().replace(b"torch.ones(3).device", b"torch.ones(4)"))
    assert cli.main(["site", "--out", "site"]) == 1
    assert "Run `todevice build 01-devices`" in capsys.readouterr().err
    assert not (course / "site").exists()
