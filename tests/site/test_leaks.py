"""No file of the site holds a solution, a hidden test or the truth about a prediction.

The secrets are taken from source/, by its markers. A line that the lessons also show to students,
such as one that a starter shares with its solution, is no secret.
"""

import base64
import html
import io
import json
import re
import zipfile
from itertools import takewhile
from pathlib import Path

import pytest
from pygments import formatters, highlight, lexers

from todevice.course import cells, files, layout
from todevice.language import LOCALE, Translations

ROOT = Path(__file__).resolve().parents[2]
LESSONS = layout.select_lessons(ROOT, appendices=True)
REGION = re.compile(r"### BEGIN (SOLUTION|HIDDEN TESTS)\n(.*?)### END \1", re.DOTALL)
DATA_URL = re.compile(r"data:[\w/+]+;base64,([\w+/=]+)")
SHORTEST = 12  # characters, without spaces
SHORTEST_LINE = 40  # a shorter line of code, on its own, is an idiom that anyone might write
TAUGHT = (  # by the manual that every student gets, and so used in solutions too
    "optimizer.load_state_dict(optimizer.state_dict())",
    "with torch.autocast(device.type, dtype=torch.float16, enabled=on_cuda):",
)


def squeeze(text):
    return "".join(text.split())


def texts(name, content):
    """All that can be read in a file, however it is packed or escaped."""
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.namelist():
                yield from texts(f"{name}/{member}", archive.read(member))
        return
    text = content.decode("utf-8", "ignore")
    for packed in DATA_URL.findall(text):
        yield from texts(name, base64.b64decode(packed))
    text = DATA_URL.sub("", text)
    if name.endswith((".ipynb", ".js", ".json", ".po")):
        strings = re.findall(r'"(?:[^"\\\n]|\\["\\/nrt]|\\u[0-9a-f]{4})*"', text)
        yield name, "".join(json.loads(each, strict=False) for each in strings)
    if name.endswith((".html", ".svg")):
        yield name, html.unescape(re.sub(r"<[^>]*>", "", text))
        text = html.unescape("".join(sorted({*re.findall(r"<[^>]*>", text)})))
    yield name, text


def among(wanted, text):
    """Those that occur in the text, found in one pass over it."""
    by_start = {}
    for each in wanted:
        by_start.setdefault(each[:SHORTEST], []).append(each)
    return {
        each
        for at in range(len(text))
        for each in by_start.get(text[at : at + SHORTEST], ())
        if text.startswith(each, at)
    }


def leaks(folder, secrets):
    read = {
        squeeze(text): name
        for path in folder.rglob("*")
        if path.is_file()
        for name, text in texts(path.relative_to(folder).as_posix(), path.read_bytes())
    }
    return {
        (name, secrets[secret], secret)
        for secret in among(secrets, "\n".join(read))
        for text, name in read.items()
        if secret in text
    }


@pytest.fixture(scope="module")
def secrets():
    """What each secret belongs to, by its text without spaces."""
    found, shown = {}, []
    for lesson in LESSONS:
        for cell in files.read_notebook(lesson.source).cells:
            for _, region in REGION.findall(cell.source):
                lines = [line for line in region.split("\n") if len(squeeze(line)) >= SHORTEST_LINE]
                guesses = re.findall(r"^(\w+) = \.\.\.", cell.source, re.MULTILINE)
                truths = [re.search(rf"^{name} = [^#\n]*", region, re.M)[0] for name in guesses]
                for text in [region, *lines, *truths, *re.findall("# (.{30,})", region)]:
                    found[squeeze(text)] = f"{lesson.name} {cells.grade_id(cell)}"
        for cell in files.read_notebook(lesson.release).cells:
            if cells.is_reveal(cell):
                for encoded in re.findall(r"[\w=-]{60,}", cell.source):
                    found[encoded] = f"{lesson.name} {cell.id}"
            else:
                shown.append(cell.source)
    for english, chinese in Translations.read(ROOT.glob("solutions/locale/*/*.po")).entries.items():
        if len(english) >= SHORTEST_LINE:
            found[squeeze(english)] = found[squeeze(chinese)] = "a secret catalogue"
    for lesson in LESSONS:
        for pair in Translations.read(LOCALE.glob(f"*/{lesson.name}.po")).entries.items():
            shown += pair
    public = among(found, squeeze("".join(shown))) | {*map(squeeze, TAUGHT)}
    return {text: of for text, of in found.items() if len(text) >= SHORTEST and text not in public}


def test_the_site_holds_no_secret(site, secrets):
    assert sorted(leaks(site, secrets)) == []


def test_every_hidden_test_and_every_answer_is_looked_for(secrets):
    marked = {
        f"{lesson.name} {cells.grade_id(cell)}"
        for lesson in LESSONS
        for cell in files.read_notebook(lesson.source).cells
        if REGION.search(cell.source)
    }
    assert len(marked) > 250
    assert marked <= set(secrets.values())


def test_a_planted_leak_is_found_in_any_form(tmp_path, secrets):
    lesson = LESSONS[1]
    solved = {cell.id: cell.source for cell in files.read_notebook(lesson.solution).cells}
    answer, check = solved["pick-device-answer"], solved["pick-device-check"]
    with zipfile.ZipFile(inner := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(lesson.solution, "lesson.ipynb")
    with zipfile.ZipFile(tmp_path / "course.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("lesson.zip", inner.getvalue())
    picture = base64.b64encode(f"<svg><text>{answer}</text></svg>".encode()).decode()
    translated = next(text for text in secrets if re.search("[\u4e00-\u9fff]", text))
    planted = {
        "page.html": highlight(check, lexers.PythonLexer(), formatters.HtmlFormatter()),
        "picture.html": f'<p>{"-" * 20}<img src="data:image/svg+xml;base64,{picture}">',
        "self-study.ipynb": lesson.release.read_text("utf-8"),
        "searchindex.js": f"Search.setIndex({json.dumps({'titles': [translated]})})",
        "source.txt": lesson.source.read_text("utf-8"),
    }
    for name, text in planted.items():
        (tmp_path / name).write_text(text, "utf-8")
    found = {name for name, _, _ in leaks(tmp_path, secrets)}
    assert found == {*planted, "course.zip/lesson.zip/lesson.ipynb"}


def test_the_search_index_has_no_word_that_its_pages_lack(site):
    """It holds single words, in which no line of a secret could be recognised."""
    for folder in (site, site / "zh"):
        index = json.loads((folder / "searchindex.js").read_text("utf-8").partition("(")[2][:-1])
        pages = [(folder / f"{page}.html").read_text("utf-8") for page in index["docnames"]]
        pages = [html.unescape(re.sub("<[^>]*>", "", page)).lower() for page in pages]
        names = {word: found for word, found in index["terms"].items() if "_" in word}
        assert len(names) > 500
        for name, found in names.items():
            first = found if isinstance(found, int) else found[0]
            assert name[:-2].lower() in pages[first], name  # a stem may end in other letters


def test_a_demonstration_that_follows_a_prediction_is_withheld_unless_it_is_on_another_matter(site):
    following = {}
    for lesson in LESSONS:
        own = files.read_notebook(lesson.solution).cells
        for at, cell in enumerate(own):
            if cells.is_check(cell) and cells.is_prediction(cell.source):
                section = takewhile(lambda c: not re.search("^##", c.source, re.M), own[at + 1 :])
                following |= {each.id: each for each in section if each.get("outputs")}
    shown = {name for name, cell in following.items() if "spoiler" not in cells.tags(cell)}
    assert shown == {"try-workers", "digits", "reduce"}
    page = (site / "notebooks/11-capstone/11-capstone.html").read_text("utf-8")
    assert page.count('class="withheld"') == 2
    for name in following.keys() - shown:
        assert following[name].outputs[-1].evalue.partition("\n")[0] not in page
