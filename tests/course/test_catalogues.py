"""The catalogues as they stand. English that has changed since is no fault."""

import json
import re
import unicodedata
from collections import Counter
from html import unescape
from xml.etree import ElementTree

import mistune
import pytest

from tests.course.toy import ROOT
from todevice.course import cells, files, inlining, layout, manual, reading
from todevice.course.recognising import Catalogue, Recognised
from todevice.course.template import Template
from todevice.course.translation import passages, translating
from todevice.engine.rebuilding import rebuild
from todevice.language import Translations, catalogue, read_catalogue
from todevice.tutor.checks import truths

LESSONS = layout.select_lessons(ROOT, appendices=True)
PATHS = [*ROOT.glob("todevice/locale/zh/*.po"), *ROOT.glob("solutions/locale/zh/*.po")]
KEPT = {
    "code": r"`([^`]+)`",
    "link": r"\]\(([^)]*)\)",
    "placeholder": r"\{\w+\}",
}
SHAPE = r"<(a|li|tr|td|th|pre|img|ul|ol|blockquote|h\d)\b|(\*\*)"  # `**` if bold did not close
to_html = mistune.create_markdown(escape=False, plugins=["table"])


def test_a_translation_keeps_code_links_placeholders_and_shape():
    faults = []
    for path in sorted(path for path in PATHS if path.stem != "messages"):
        for key, chinese in Translations.read([path]).entries.items():
            english = key.rpartition("\x04")[2]
            pair = [" ".join(text.split()) for text in (english, chinese)]
            for kind, pattern in KEPT.items():
                if differs := set(re.findall(pattern, pair[0])) ^ set(re.findall(pattern, pair[1])):
                    faults.append(f"{path.name}: {kind} {differs} in {english[:40]!r}")
            before, after = (Counter(re.findall(SHAPE, to_html(x))) for x in (english, chinese))
            if before != after:
                faults.append(f"{path.name}: the shape of {english[:40]!r}")
    assert faults == []


def test_each_catalogue_is_sound():
    """Any other reader passes over a damaged one."""
    assert all(len(read_catalogue(path)) for path in PATHS)


def test_a_message_with_counts_in_it_is_all_chinese():
    what = "rank 1's result, when the ranks get [4, 0] of [6, 1] rows right"
    known = catalogue("16-distributed", "zh")
    assert set(re.findall("[a-z]+", known.match(what))) == {"rank"}
    assert known.match("the size of it") == "the size of it"


def width(label):
    """In ems, roughly."""
    text = unescape(re.sub("<[^>]*>", "", label))
    wide = sum(unicodedata.east_asian_width(each) in "WF" for each in text)
    return wide + 0.5 * (len(text) - wide)


def test_the_drawings_labels_fit():
    too_wide, seen = [], 0
    for lesson in LESSONS:
        known = catalogue(lesson.name, "zh")
        for name in re.findall(r"drawings/([\w-]+\.svg)", lesson.source.read_text("utf-8")):
            svg = (inlining.DRAWINGS / name).read_text("utf-8")
            ElementTree.fromstring(translating.drawing(svg, name, known))
            for label in passages.in_drawing(svg):
                chinese = known.get(label.text, name)
                seen += chinese != label.text
                if label.role == "text" and width(chinese) > width(label.text) + 1:
                    too_wide.append(f"{name}: {chinese} for {label.text}")
    assert seen > 50
    assert too_wide == []


@pytest.fixture(scope="module")
def releases():
    return {lesson.name: files.read_notebook(lesson.release) for lesson in LESSONS}


def stripped(notebook):
    """As some editors save it."""
    bare = [
        {"cell_type": cell.cell_type, "source": cell.source.replace("\n", "\r\n")}
        for cell in notebook.cells
    ]
    return json.dumps({"cells": bare}).encode()


def test_each_lesson_in_chinese_is_the_same_lesson(releases):
    lessons = Catalogue(releases)
    for name, release in releases.items():
        chinese = translating.notebook(release, name, "zh")
        assert "".join(cell.source for cell in chinese.cells).count("未经中文母语者审校") == 1
        for ours, theirs in zip(release.cells, chinese.cells, strict=True):
            assert ours == (
                theirs if ours.cell_type == "code" else theirs | {"source": ours.source}
            )
        assert files.is_untouched(files.parse_notebook(files.encode_notebook(chinese), ROOT))

        handed, _ = reading.read(stripped(chinese))
        assert lessons.recognise(handed, "x.ipynb") == Recognised(name, is_clear=True)
        assert files.digest(handed) == files.digest(reading.read(stripped(release))[0])
        rebuilt = rebuild(handed, Template.of_release(release))
        assert (rebuilt.repairs, rebuilt.notes) == ([], [])
        assert rebuilt.is_blank and not any(map(cells.is_added, rebuilt.notebook.cells))


def test_a_reveal_cell_holds_the_translated_reasons(releases):
    seen = 0
    for name, release in releases.items():
        known = translating.secret_catalogue(ROOT, name, "zh").entries
        for cell in filter(cells.is_reveal, release.cells):
            for truth in truths.decode(cell.source.split('"')[-2]):
                assert truth.translations.get("zh") == known.get(truth.reason)
                seen += bool(truth.translations)
    assert seen > 20


@pytest.mark.parametrize("page", manual.PAGES)
def test_a_page_keeps_its_code_and_its_anchors(page):
    english = (ROOT / page).read_text("utf-8")
    chinese = translating.page(english, page, "zh")
    code = re.compile(r"```.*?```|^### `.*?`$", re.DOTALL | re.MULTILINE)
    assert code.findall(chinese) == code.findall(english)
    headings = [re.findall(r"(?m)^#+ (.+)", code.sub("", text)) for text in (english, chinese)]
    for before, after in zip(*headings, strict=True):
        assert after == before or f'id="{translating.anchor(before)}"' in after
