"""A student changes language, is sent corrections and is graded, with a toy catalogue."""

import json
import subprocess
import sys
import zipfile

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell

from tests.course import toy
from tests.grading.classroom import LESSON, Classroom, standing
from todevice import language
from todevice.cli import main
from todevice.course import build, bundle, files, layout
from todevice.course.translation import originals, passages, strings, translating
from todevice.grading.copying import CourseText
from todevice.lab import updating

RIGHT = "def double(x):\n    return x + x"
TASK = "## Double it\n\nReturn `x` twice --> over.\n\n```python\ndouble(1)\n```"
CHINESE = {"A toy lesson, naïvely": "玩具课", "Double it": "加倍", "Try {n} again.": "再试试 {n}"}


@pytest.fixture
def translate(tmp_path, monkeypatch):
    """Writes the toy lesson's catalogue."""

    def write(entries):
        path = tmp_path / f"locale/zh/{LESSON}.po"
        path.parent.mkdir(parents=True, exist_ok=True)
        text = "".join(f'msgid "{key}"\nmsgstr "{value}"\n\n' for key, value in entries.items())
        path.write_text(text, encoding="utf-8")
        language.catalogue.cache_clear()

    monkeypatch.setattr(language, "LOCALE", tmp_path / "locale")
    monkeypatch.delenv(language.VARIABLE, raising=False)
    write(CHINESE)
    yield write
    language.catalogue.cache_clear()


def with_task(lesson, text=TASK):
    source = toy.notebook()
    source.cells.insert(5, new_markdown_cell(text, id="task"))
    nbformat.write(source, lesson.source)
    files.write_notebook(build.generate(lesson)[0], lesson.release)


def test_passages_are_blocks_of_words():
    markdown = (
        "# Title\nOne\nline.\n\n- a list\n\n- goes on\n```python\nif x:\n\n    # no heading\n```\n"
        "### `An error's text`\n\n<!-- a comment -->\nAfter it.\n\n![A cat](cat.png)\n\n"
        "<details><summary>Hint 1</summary>\n\n| A table |\n|---|\n\n</details>"
    )
    assert [each.text for each in passages.in_markdown(markdown)] == [
        *("Title", "One\nline.", "- a list\n\n- goes on", "After it.", "A cat", "Hint 1"),
        "| A table |\n|---|",
    ]


def test_only_the_strings_that_a_student_is_shown_are_taken():
    check = """
for place, tip in [("cuda:0", "Move it first."), ("use the cpu", "")]:
    check.equal(f(place), "a right value", f"the sum on {place!r} of {len(rows):,}", tip)
    check.choice(guess, ["no copy", "one copy"], "guess")
    check.that(ok, "Wrong.", hint="Look at " + name)
"""
    assert [text for text, _ in strings.in_check(check, {"use the cpu"})] == [
        *("Move it first.", "the sum on {place} of {rows}", "Wrong.", "Look at {name}")
    ]


def test_changing_language_and_corrections_lose_nothing(lesson, translate, capsys, monkeypatch):
    path = layout.notebook_path(lesson.root / "work", LESSON)

    def lab(*words):
        assert main(["lab", "--copy-only", *words]) == 0
        return {cell.id: cell.source for cell in nbformat.read(path, 4).cells}

    with_task(lesson)
    assert lab("--lang", "zh")["task"].startswith("## 加倍\n\nReturn `x` twice --> over.\n")
    assert files.is_untouched(files.read_notebook(path))
    mine = nbformat.read(path, 4)
    toy.cell(mine, "double").source = RIGHT
    toy.cell(mine, "double").outputs = [nbformat.v4.new_output("stream", text="kept")]
    toy.cell(mine, "title").source += "\n我的笔记"
    mine.cells.insert(2, new_markdown_cell("## Double it", id="own"))
    nbformat.write(mine, path)
    typed = {name: toy.cell(mine, name).source for name in ("double", "title", "own")}
    stored = path.read_bytes()
    assert lab() and path.read_bytes() == stored

    translate(CHINESE | {"Double it": "翻倍"})
    with monkeypatch.context() as patch:
        patch.setattr(updating, "_server_in", lambda folder: 7)
        assert lab() and path.read_bytes() == stored
    assert "(process 7)" in capsys.readouterr().out
    now = lab()
    assert now["task"].startswith("## 翻倍") and typed.items() <= now.items()
    assert "".join(now.values()).count(translating.NOTICE) == 1

    with_task(lesson, TASK.replace("Double it", "Double this"))
    assert lab()["task"].startswith("## Double this")
    with_task(lesson, TASK + "\n\nMore.")
    now = lab()
    assert now["task"].startswith("## 翻倍") and {*typed.values()} <= {*now.values()}

    for words in (["--lang=en"], []):
        now = lab(*words)
        assert now["task"] == TASK + "\n\nMore." and {*typed.values()} <= {*now.values()}
    assert toy.cell(nbformat.read(path, 4), "double").outputs[0].text == "kept"


def test_a_class_mixes_languages(tmp_path, translate):
    room = Classroom(tmp_path)
    with room.editing() as source:
        source.cells.insert(5, new_markdown_cell(TASK, id="task"))
        source.cells[1].source += "\nfrom todevice import check"
        toy.cell(source, "double_check").source = (
            'with check.exercise("double"):\n'
            '    check.equal(double(1), 2, "it", hint=f"Try {1} again.")'
        )
    room.rebuild()
    wrong = room.solved(double="def double(x):\n    return x")
    room.hand_in("ann", wrong)
    room.hand_in("bo", translating.notebook(wrong, LESSON, "zh", room.blank()))
    room.hand_in("cy", translating.notebook(room.blank(), LESSON, "zh"))
    translate(CHINESE | {"Double it": "翻倍"})  # so theirs are from an earlier catalogue
    rows = room.grade()
    assert standing(rows["ann"]) == standing(rows["bo"]) == (6, "graded")
    assert rows["ann"]["notes"] == rows["bo"]["notes"] == ""
    assert rows["cy"]["notes"] == "No exercise was answered."
    ann, bo = ((room.out / f"feedback/{x}.html").read_text("utf-8") for x in ("ann", "bo"))
    assert "Try 1 again." in ann and "翻倍" not in ann
    assert "再试试 1" in bo and "翻倍" in bo and "Your other cells" not in bo

    room.hand_in("bo", wrong)
    assert room.grade()["bo"] == rows["bo"]  # the same work, so not a later hand-in


def test_quoting_the_chinese_lesson_is_not_copying():
    quoted = "# 看看这一课还有什么没做完。它会像评分时那样，从头重新检查"  # noqa: RUF001
    own = "# 昨天晚上室友告诉我这个地方千万不能偷懒"
    weights = [CourseText([]).weigh([line], is_code=True) for line in (quoted, own)]
    assert weights[0] == 0 and weights[1] > 6


def test_a_damaged_comment_leaves_the_cell_to_the_student():
    cell = originals.with_original("你好", 'He said "-->"\n', "zh")
    assert cell.count("-->") == 1 and originals.in_english(cell) == 'He said "-->"\n'
    for damaged in (cell.replace("你", "您"), cell + "\nmore", cell.replace("\\n", "\\q")):
        assert originals.in_english(damaged) == damaged


def test_changed_english_is_listed(lesson, capsys):
    def listed(*words):
        assert main(["translations", *words]) == 0
        return [line for line in capsys.readouterr().out.splitlines() if LESSON in line]

    with_task(lesson)
    assert f"todevice/locale/zh/{LESSON}.po: missing: Double it" in listed("--update")
    path = lesson.root / f"todevice/locale/zh/{LESSON}.po"
    path.write_text(path.read_text("utf-8").replace('msgstr ""\n\n', 'msgstr "好"\n\n'), "utf-8")
    assert listed() == []
    with_task(lesson, TASK.replace("Double it", "Double it!"))
    assert listed("--update") == [f"todevice/locale/zh/{LESSON}.po: outdated: Double it!"]
    assert language.Translations.read([path]).get("Double it!") == "Double it!"


def test_an_update_keeps_a_mark_scheme_out_and_takes_no_percent_for_a_format(lesson):
    scheme = "=== BEGIN MARK SCHEME ===\n\nTwo arrows.\n\n=== END MARK SCHEME ==="
    source = toy.notebook()
    source.cells.append(new_markdown_cell(f"Draw 5% of it.\n{scheme}\nBe brief.\n{scheme}"))
    nbformat.write(source, lesson.source)
    assert main(["translations", "--update"]) == 0
    public = (lesson.root / f"todevice/locale/zh/{LESSON}.po").read_text("utf-8")
    assert '"Draw 5% of it.\\n"\n"Be brief."' in public and "arrows" not in public
    assert "python-format" not in public  # gettext and Poedit would reject its translation


@pytest.mark.parametrize("slip", ["check.that(", "### BEGIN HIDDEN TESTS"])
def test_a_lesson_that_is_half_written_is_named(lesson, capsys, slip):
    toy.edit(lesson.source, "double_check", slip)
    assert main(["translations"]) == 1
    assert f"Run `todevice build {LESSON}`" in capsys.readouterr().err


SAVED = 'msgid ""\nmsgstr "Language: zh_CN\\n"\n\nmsgid "Double it"\nmsgstr "加倍"\n'
EARLIER = '\n#, fuzzy\n#~| msgid "Older"\n#~ msgid "Old"\n#~ msgstr "旧"\n'  # as msgmerge leaves it


@pytest.mark.parametrize(
    "content",
    [
        SAVED.replace("\n", "\r\n").encode("utf-8-sig"),
        SAVED.partition("\n\n")[2].encode("utf-8-sig"),
        (SAVED + EARLIER).encode(),
        SAVED.replace("Language: zh_CN", "Content-Type: text/plain; charset=GBK").encode("gbk"),
    ],
    ids=["notepad", "no header", "msgmerge", "gbk"],
)
def test_a_catalogue_is_read_as_editors_save_it(lesson, capsys, content):
    path = lesson.root / f"todevice/locale/zh/{LESSON}.po"
    files.write_whole(content, path)
    with_task(lesson)
    assert language.Translations.read([path]).entries == {"Double it": "加倍"}
    assert capsys.readouterr() == ("", "")
    assert main(["translations", "--update"]) == 0
    assert language.Translations.read([path]).entries == {"Double it": "加倍"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SAVED.replace('倍"', "倍").encode(), "line 5"),
        (SAVED.replace("加倍", "加\n倍").encode(), "line 5"),
        (SAVED.replace('msgstr "加', 'msgtsr "加').encode(), "line 5"),
        (f'{SAVED}=======\nmsgstr "翻倍"\n'.encode(), "line 6"),
        (SAVED.encode("gbk"), "UTF-8"),
        (SAVED.encode("utf-16"), "UTF-8"),
        (SAVED.replace("Language: zh_CN", "PO-Revision-Date: today").encode(), "today"),
    ],
    ids=["quote", "line break", "keyword", "merge", "gbk", "utf-16", "date"],
)
def test_a_damaged_catalogue_is_named_and_left_alone(lesson, capsys, content, cause):
    path = lesson.root / f"todevice/locale/zh/{LESSON}.po"
    files.write_whole(content, path)
    assert main(["translations", "--update"]) == 1
    said = capsys.readouterr().err
    assert str(path) in said and cause in said and path.read_bytes() == content
    assert language.Translations.read([path]).entries == {}  # so a student sees English
    said = capsys.readouterr()
    assert str(path) in said.err and not said.out


def test_a_chinese_zip_opens_in_chinese_and_goes_back(tmp_path):
    name, course = "05-resnet18", tmp_path / "course"
    bundle.write(toy.ROOT, [layout.Lesson(toy.ROOT, name)], tmp_path / "zh.zip", "zh")
    with zipfile.ZipFile(tmp_path / "zh.zip") as archive:
        archive.extractall(course)
    assert "](docs-zh/students.md)" in (course / "README.md").read_text("utf-8")
    script = f"""
import json, pathlib, sys
from todevice.cli import main
def opened(*words):
    main(["lab", "../mine", "--copy-only", *words])
    paths = "../mine/{name}/{name}.ipynb", "../mine/docs/students.md"
    return ["未经中文母语者审校" in pathlib.Path(each).read_text("utf-8") for each in paths]
print(json.dumps([opened(), opened("--lang", "en"), opened()]))
"""
    (course / "try.py").write_text(script, encoding="utf-8")  # so it imports the zip's package
    said = subprocess.check_output([sys.executable, "try.py"], cwd=course)
    assert json.loads(said.splitlines()[-1]) == [[True, True], [False, False], [False, False]]
    page = (tmp_path / "mine/docs/troubleshooting.md").read_text("utf-8")
    assert '## <a id="races"></a>Races' in page and "\n# Fails\n" in page
