"""`todevice audit --out`: the page, and which files it may replace."""

import base64
import json
from html.parser import HTMLParser
from pathlib import Path

import pytest

from todevice.cli import report_file
from todevice.course.layout import CourseError
from todevice.tutor.audit import page
from todevice.tutor.audit.report import AuditReport, Finding
from todevice.tutor.pictures import drawing

MARKUP = '</pre><script src="x"></script> & `<b>`'
PICTURE = drawing.elastic(720, 40, [drawing.text(0, 20, MARKUP)], "").svg
FINDING = Finding(
    rule="race",
    line=7,
    lesson="08-transfers",
    **dict.fromkeys(("file", "code", "message", "cost", "change"), MARKUP),
)
REPORT = AuditReport(
    "T4", 2**30, findings=[FINDING], remarks=[MARKUP], pictures={"memory": PICTURE}
)


class Parsed(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_users_text_stays_text():
    parsed = Parsed(page.render(REPORT, MARKUP + "\udcff\x1b"))
    assert not {"script", "b", "link", "a"} & {tag for tag, _ in parsed.tags}
    assert parsed.text.encode().count(b'</pre><script src="x"></script> & ') == 8
    (image,) = (attributes for _, attributes in parsed.tags if "src" in attributes)
    assert image["alt"] == MARKUP
    assert base64.b64decode(image["src"].split("base64,")[1]).decode() == PICTURE
    assert "1 finding." in parsed.text and REPORT.opening()[0] in parsed.text


def test_a_failed_program_gets_no_clean_bill():
    assert "No findings." in page.render(AuditReport("T4", 1), "a.py")
    assert "No findings." not in page.render(AuditReport("T4", 1, failed=True), "a.py")


@pytest.mark.parametrize("name", ["report.html", "REPORT.HTM", "report.json"])
def test_only_an_earlier_report_is_replaced(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    out = report_file.checked(Path(name))
    assert out == tmp_path / name and not out.exists()
    report_file.write(AuditReport("V100", 1), "a.py", out)
    report_file.write(REPORT, "a.py", report_file.checked(out))
    assert "T4" in out.read_text("utf-8") and "V100" not in out.read_text("utf-8")

    for own in ("<!DOCTYPE html><p>Mine", json.dumps({"findings": []}), "[1]", "print(1)"):
        out.write_text(own)
        with pytest.raises(CourseError, match="is not an audit's report"):
            report_file.checked(out)
        with pytest.raises(CourseError, match="The program wrote"):
            report_file.write(REPORT, "a.py", out)
        assert out.read_text() == own


@pytest.mark.parametrize(
    ("name", "cause"),
    [("train.py", "ends in .html"), ("no/a.html", "no folder"), ("folder.json", "exists")],
)
def test_a_bad_name_is_refused(tmp_path, name, cause):
    (tmp_path / "folder.json").mkdir()
    with pytest.raises(CourseError, match=cause):
        report_file.checked(tmp_path / name)
