"""What the built site holds, and whether its links lead anywhere."""

import json
import re
import zipfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from todevice import language
from todevice.course import cells, files, layout
from todevice.course.site import words

ROOT = Path(__file__).resolve().parents[2]
LESSONS = layout.select_lessons(ROOT, appendices=True)
ADDRESS = re.compile(r'<(\w+)\b[^>]*?\s(?:href|src|action)="([^"]*)"')
NOTICE = "母语"  # "native speaker"


def page_of(site, lesson):
    return (site / layout.RELEASE / lesson.name / f"{lesson.name}.html").read_text("utf-8")


def bad_addresses(site):
    """Links that lead nowhere, and whatever a page would fetch from another server."""
    pages = {path: path.read_text("utf-8") for path in site.rglob("*.html")}
    anchors = {path: {"", *re.findall(r'\sid="([^"]*)"', text)} for path, text in pages.items()}
    for path, text in pages.items():
        for tag, address in set(ADDRESS.findall(text)):
            url = urlsplit(address)
            if url.scheme == "data" or (url.netloc and tag == "a"):
                continue
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            is_here = not url.netloc and target.is_relative_to(site) and target.is_file()
            if not is_here or unquote(url.fragment) not in anchors.get(target, {""}):
                yield f"{path.relative_to(site).as_posix()}: {address}"


def test_every_link_leads_somewhere_and_nothing_comes_from_another_server(site):
    assert sorted(bad_addresses(site)) == []
    for sheet in site.rglob("*.css"):
        assert not re.search(r"@import|url\(['\"]?(https?:)?//", sheet.read_text("utf-8")), sheet


def test_a_bad_address_is_noticed(tmp_path):
    links = '<a href="#here"><a href="#gone"><a href="gone.html"><a href="https://example.org">'
    (tmp_path / "a.html").write_text(f'<p id="here">{links}<script src="https://example.org/a.js">')
    wanted = ["#gone", "gone.html", "https://example.org/a.js"]
    assert sorted(bad_addresses(tmp_path)) == [f"a.html: {address}" for address in wanted]


@pytest.mark.parametrize("folder", [".", "zh"])
def test_each_lesson_has_its_outputs_its_exercises_and_its_download(site, folder):
    for lesson in LESSONS:
        page = page_of(site / folder, lesson)
        solved = files.read_notebook(lesson.solution).cells
        demonstrations = [
            cell
            for cell in solved
            if cell.get("outputs")
            and not (cells.is_answer(cell) or cells.is_check(cell) or "spoiler" in cells.tags(cell))
        ]
        assert page.count('class="cell_output') == len(demonstrations), lesson.name
        assert page.count("tag_answer") == sum(map(cells.is_answer, solved))
        assert page.count("<details>") >= sum(map(cells.is_hint, solved))
        drawings = sum(cell.source.count("](data:image/svg") for cell in solved)
        assert page.count('<img alt="') >= drawings
        assert "<details open" not in page
        assert 'class="next-page"' in page and 'class="prev-page"' in page

        (name,) = re.findall(r'href="([^"]+)" download', page)
        download = site / folder / layout.RELEASE / lesson.name / name
        if (lesson.source.parent / "files").is_dir():
            packed = zipfile.Path(download)
            assert (packed / "files/").exists()
            download = packed / lesson.release.name
        given = files.parse_notebook(download.read_bytes(), lesson.release).cells
        wanted = [c for c in files.read_notebook(lesson.release).cells if not cells.is_reveal(c)]
        code = [[c.source for c in each if c.cell_type == "code"] for each in (given, wanted)]
        assert code[0] == code[1]
        assert not any(cell.get("outputs") for cell in given)


def test_no_markdown_is_left_unrendered(site):
    for path in site.rglob("*.html"):
        prose = re.sub(r"<(pre|code)\b.*?</\1>", "", path.read_text("utf-8"), flags=re.DOTALL)
        assert not re.findall(r"(?:\*\*\D|\]\(|\{\.\w).{0,30}", prose), path


def test_an_error_has_its_note(site):
    assert "Likely fix: add `device=on_gpu.device`" in page_of(site, LESSONS[2])


def test_the_whole_manual_is_there(site):
    assert {p.stem for p in site.glob("docs/*.html")} == {p.stem for p in ROOT.glob("docs/*.md")}


def test_the_chinese_site_is_chinese_and_says_who_translated_it(site):
    page = page_of(site / "zh", LESSONS[2])
    for text in (
        'lang="zh-CN" data-content_root',
        "张量",
        "练习 1",
        "下一页",
        "`on_cpu` 在 cpu 上",
        NOTICE,
    ):
        assert text in page
        assert text not in page_of(site, LESSONS[2])
    assert "显存" in (site / "zh/docs/troubleshooting.html").read_text("utf-8")
    download = site / "zh" / LESSONS[2].release.relative_to(ROOT)
    assert "张量" in str(json.loads(download.read_bytes()))


def test_every_note_is_in_chinese_on_the_chinese_site():
    outputs = [
        output
        for lesson in LESSONS
        for cell in files.read_notebook(lesson.solution).cells
        for output in cell.get("outputs", ())
    ]
    notes = [each.traceback[2:] for each in outputs if each.get("traceback", [])[2:]]
    assert len(notes) > 30
    for lines in notes:
        with language.speaking("zh"):
            prose = re.sub(r"`[^`]*`|^   .*", "", words.note(lines), flags=re.MULTILINE)
        assert not re.search("[a-z]+ [a-z]+", prose), prose
