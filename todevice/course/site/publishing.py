"""Runs Sphinx beside the site's folder, and puts the result in place only once it is whole."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from todevice import language
from todevice.course import layout
from todevice.course.layout import CourseError
from todevice.course.site import pages

_RECORD = ".todevice-site"  # lists what the last build wrote, which is all that the next may delete
_COURSE_FOLDERS = (layout.SOURCE, layout.RELEASE, layout.SOLUTIONS, "todevice", "docs")


def write(root: Path, out: Path, languages: Sequence[str]) -> None:
    """The first language is at the top of `out`, and each other in a folder of its name."""
    out = out.resolve()
    _refuse_unfit(root, out)
    out.parent.mkdir(parents=True, exist_ok=True)
    folders = {code: "." if code == languages[0] else code for code in languages}
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        for code, folder in folders.items():
            source, built = Path(scratch, code, "source"), Path(scratch, code, "html")
            with language.speaking(code):
                pages.write(root, source, built, folders)
            _run_sphinx(source, built)
            shutil.move(built, new / folder)
        (new / _RECORD).write_text("\n".join(_contents(new)), encoding="utf-8")
        _refuse_unfit(root, out)  # again, since the build took a while
        try:
            if out.exists():
                out.rename(old)
            new.rename(out)
        finally:
            if old.exists() and not out.exists():
                old.rename(out)


def _refuse_unfit(root: Path, out: Path) -> None:
    for name in _COURSE_FOLDERS:
        if out.is_relative_to((root / name).resolve()):
            raise CourseError(f"{name}/ is part of the course itself. Put the site somewhere else.")
    if Path.cwd().resolve().is_relative_to(out) and not root.resolve().is_relative_to(out):
        raise CourseError(f"A new site replaces the folder {out}, so run this from outside it.")
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out / _RECORD).is_file():
        raise CourseError(f"{out} exists and is not an earlier site. Choose another name.")
    written = {*(out / _RECORD).read_text(encoding="utf-8").splitlines(), _RECORD}
    for name in _contents(out):
        if name not in written and Path(name).name not in (".DS_Store", "Thumbs.db"):
            raise CourseError(
                f"{out / name} is no part of the earlier site, and a new one would delete it. "
                "Move it elsewhere, or choose another name."
            )


def _contents(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def _run_sphinx(source: Path, built: Path) -> None:
    """In a process of its own, since Sphinx keeps its language in globals."""
    options = ["--quiet", "--no-color", "--fail-on-warning", "--conf-dir", Path(__file__).parent]
    options += ["--doctree-dir", source.with_name("doctrees")]
    done = subprocess.run(
        [sys.executable, "-m", "sphinx", *map(str, options), source, built],
        env=os.environ | {"PYTHONUTF8": "1", pages.PLAN_VARIABLE: str(source / pages.PLAN)},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        problems = done.stderr.replace(f"{source}{os.sep}", "").strip()
        raise CourseError(f"Sphinx could not build the site, so nothing has changed.\n{problems}")
