"""Damaged files and files past a limit are refused by name, and the rest is graded."""

import json
import os
import stat
import zipfile

import pytest

from tests.course.toy import ROOT, cell
from tests.grading.handins import collect, rebuild, saved, solved, write, zipped
from todevice.course import reading
from todevice.grading.intake import files, notebooks

GOOD = saved(solved(guess='guess = "cpu"  # déjà vu \u2013 €'))
TEXT = GOOD.decode()


def refusal(folder, members):
    """The one refusal among `members`, which must not keep a classmate from being graded."""
    submissions, (found,) = collect(write(folder, members | {"zoe/x.ipynb": GOOD}))
    assert "zoe" in [each.student.id for each in submissions]
    return found


def entry(name, **fields):
    info = zipfile.ZipInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


@pytest.mark.parametrize(
    ("encoding", "repairs"),
    [
        ("utf-8-sig", []),
        ("utf-16", ["read as UTF-16"]),
        ("utf-16-be", ["read as utf-16-be"]),
        ("cp1252", ["read as Windows-1252"]),
    ],
)
def test_other_encodings_read_the_same(tmp_path, encoding, repairs):
    other = TEXT.replace("\n", "\r\n").replace("\\n", "\\r\\n").encode(encoding)
    (a, b), _ = collect(write(tmp_path, {"a/x.ipynb": GOOD, "b/x.ipynb": other}))
    assert (b.load(), b.repairs) == (a.load(), repairs)


@pytest.mark.parametrize(
    ("content", "cause", "lesson"),
    [
        (GOOD[: len(GOOD) // 2], "truncated", "01-toy"),
        (GOOD.replace(b"\n", b"\n<<<<<<< HEAD\n", 1), "merge conflict", "01-toy"),
        (GOOD.replace(b",", b"", 1), "invalid at line", "01-toy"),
        (GOOD.rstrip()[:-1] + b",}", "invalid at line", "01-toy"),
        (GOOD + b"}", "invalid at line", "01-toy"),
        (b"", "is empty", None),
        (b"\0" * 99, "is empty", None),
        (b"\n<!DOCTYPE html><html>", "web page", None),
        (b"import torch\nprint(1)", "Python script", None),
        (b"%PDF-1.7", "PDF", None),
        (b'{"a": 1}', "no cells", None),
        (b'{"worksheets": []}', "format 3", None),
        (b'{"cells": []}', "empty notebook", None),
        (b'{"cells": [3]}', "cell 1", None),
        (b'{"cells": [{"source": "print(1)"}]}', "matches no lesson", None),
        (b'{"a":' + b"[" * 100 + b"]" * 100 + b"}", "100 levels", None),
        (b'{"a":' + b"[" * 400_000, "100 levels", None),
        (b'{"a":[' + b"[]," * 500_000 + b"0]}", "1,000,000 values", None),
        (saved({"cells": [{}] * 1001}), "1,000 cells", None),
        (saved({"cells": [{"source": "#" * 500_001}]}), "500,000 characters", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_notebook_is_refused_with_its_cause(tmp_path, content, cause, lesson):
    found = refusal(tmp_path, {"ada/hw.ipynb": content})
    assert (found.student.id, found.lesson) == ("ada", lesson)
    assert found.cause.startswith("hw.ipynb ") and cause in found.cause


@pytest.mark.parametrize("name", ["01-toy.ipynb", "01-toy.py", "01-toy.html", "01-toy/a.tar.gz"])
def test_the_name_tells_the_lesson_when_the_content_cannot(tmp_path, name):
    assert refusal(tmp_path, {f"ada/{name}": b""}).lesson == "01-toy"


def test_a_folder_with_no_notebook_says_what_it_holds(tmp_path):
    found = refusal(tmp_path / "a", {"ada/a.png": b"", "ada/b.docx": b""})
    assert found.cause == "a.png is not a notebook; b.docx is not a notebook"
    (tmp_path / "b/ada").mkdir(parents=True)
    assert refusal(tmp_path / "b", {}).cause == "ada holds no files"


def test_any_text_in_an_answer_is_kept(tmp_path):
    text = 'guess = "é ж 字 한 🙂 \u00a0 \u2028 \x1b[0m \0"'
    (found,), _ = collect(write(tmp_path, {"ada/x.ipynb": saved(solved(guess=text))}))
    assert cell(rebuild(found.load()).notebook, "guess").source == text


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [("gbk", "答案"), ("gbk", "把张量移动到显卡上"), ("cp1252", "café"), ("cp1252", "größer")],
)
def test_a_few_letters_in_a_large_notebook_read_rightly(encoding, comment):
    cells = [{"source": "import torch\n" * 20_000}, {"source": f"x = 1  # {comment}"}]
    notebook, _ = reading.read(saved({"cells": cells}).decode().encode(encoding))
    assert notebook.cells[1].source == f"x = 1  # {comment}"


def test_a_huge_output_is_dropped(tmp_path):
    notebook = solved()
    notebook.cells[2].outputs = [{"text": "[1], " * 1_000_000}]
    (found,), _ = collect(write(tmp_path, {"ada/x.ipynb": saved(notebook)}))
    assert len(json.dumps(found.load())) < len(GOOD)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *((name, "points outside") for name in ("../x.ipynb", "/x.ipynb", "C:\\x.ipynb")),
        ("a/../../x.ipynb", "points outside"),
        ("a/" * 21 + "x.ipynb", "20 folders deep"),
        (entry("x.ipynb", external_attr=stat.S_IFLNK << 16), "symbolic link"),
        (entry("x.ipynb", external_attr=stat.S_IFIFO << 16), "pipe"),
        (entry("x.ipynb", compress_type=zipfile.ZIP_BZIP2), "Deflate"),
    ],
)
def test_a_hostile_entry_is_refused_alone(tmp_path, name, cause):
    content = zipped({name: GOOD, "fine.ipynb": GOOD})
    found = refusal(tmp_path, {"ada/a.zip": content})
    assert found.student.id == "ada" and "x.ipynb" in found.cause and cause in found.cause
    (fine,), (found,) = collect(tmp_path / "ada/a.zip")
    assert fine.origin.endswith("fine.ipynb") and cause in found.cause


def patched(content, offset, value):
    """A zip of one entry, with a field of its index changed."""
    at = content.rindex(b"PK\x01\x02") + offset
    return content[:at] + value + content[at + len(value) :]


ONE = zipped({"x.ipynb": GOOD})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (patched(ONE, 8, b"\x01"), "x.ipynb is encrypted"),
        (patched(ONE, 24, (2**31).to_bytes(4, "little")), "x.ipynb is larger than 64 MiB"),
        (patched(ONE, 24, (9).to_bytes(4, "little")), "x.ipynb is damaged"),
        (patched(zipped({"b.zip": ONE}), 24, b"\0\0\0\x10"), "b.zip is larger than 128 MiB"),
        (ONE[:-10] + b"\0\0\0\x01" + ONE[-6:], "over 8 MiB"),
        (ONE[:-30], "cut off"),
        (zipped({}), "empty zip"),
        (zipped({"b.zip": zipped({"c.zip": ONE})}), "c.zip is nested more than 2 zips"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_zip_is_refused(tmp_path, content, cause):
    assert cause in refusal(tmp_path, {"ada/a.zip": content}).cause


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [
        ("ZIP_ENTRIES", 3, "more than 3 entries"),
        ("STUDENT_FILES", 3, "limit of 3 files"),
        ("STUDENT_NOTEBOOKS", 3, "limit of 3 notebooks"),
        ("STUDENT_BYTES", 3 * len(GOOD), "MiB for one student"),
    ],
)
def test_too_much_from_one_student(tmp_path, monkeypatch, limit, value, cause):
    monkeypatch.setattr(files if limit == "ZIP_ENTRIES" else notebooks, limit, value)
    many = zipped({f"{number}.ipynb": GOOD for number in range(9)})
    assert cause in refusal(tmp_path, {"ada/a.zip": many}).cause


@pytest.mark.skipif(os.name == "nt", reason="makes links and pipes")
@pytest.mark.parametrize("kind", ["file", "folder", "pipe"])
def test_links_and_pipes_on_disk_are_not_opened(tmp_path, kind):
    path = tmp_path / "ada/x.ipynb"
    path.parent.mkdir()
    if kind == "pipe":
        os.mkfifo(path)
    else:
        path.symlink_to(tmp_path / ("zoe" if kind == "folder" else "zoe/x.ipynb"))
    assert ("pipe" if kind == "pipe" else "symbolic link") in refusal(tmp_path, {}).cause


def test_the_manual_states_every_limit():
    rows = (ROOT / "docs/submissions.md").read_text(encoding="utf-8").partition("## Limits")[2]
    for name, value in (vars(files) | vars(notebooks) | vars(reading)).items():
        if name.isupper() and name[0] != "_" and isinstance(value, int):
            stated = f"{value >> 20} MiB" if name.endswith("BYTES") else f"{value:,}"
            assert f"| {stated} |" in rows, name
