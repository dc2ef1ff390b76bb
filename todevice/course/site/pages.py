"""What the site holds, written as a Sphinx project in the current language.

Every lesson is read back from a class's release, so the site has no text that students lack. Only
the outputs of demonstrations come from solutions/. Pages keep their paths in the course's folder,
so the links between them need only another suffix.
"""

import html
import io
import json
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path

from babel.messages import Catalog
from babel.messages.pofile import write_po
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_output

from todevice import language
from todevice.course import bundle, cells, closing, files, layout
from todevice.course.layout import CourseError, Lesson
from todevice.course.site import words
from todevice.course.translation import translating

PLAN, PLAN_VARIABLE = "plan.json", "TODEVICE_SITE_PLAN"  # what conf.py needs to know
SPOILER = "spoiler"  # a demonstration's tag: its output tells the truth about a prediction
_DRAWING = re.compile(r"!\[([^\]]*)\]\((data:image/svg[^)]+)\)")
_LOCALES = {"en": "en", "zh": "zh_CN"}


def write(root: Path, source: Path, built: Path, folders: Mapping[str, str]) -> None:
    """Pages go in `source`, and downloads in `built`. `folders` says where each language is."""
    lessons = layout.select_lessons(root, appendices=True)
    bundle.write(root, lessons, built / words.COURSE_ZIP, language.current())
    english, openings = {}, {}  # by page
    for lesson in lessons:
        page = lesson.release.relative_to(root).as_posix()
        release, download = _hand_out(lesson, built)
        notebook = _lesson_page(lesson, release, download)
        files.write_notebook(notebook, source / page)
        english[page] = _prose(release)
        openings[page] = notebook.cells[0].source
    manual = sorted(path.relative_to(root).as_posix() for path in root.glob("docs/*.md"))
    for page in manual:
        english[page] = (root / page).read_text(encoding="utf-8")
        files.write_whole(_manual_page(english[page], page).encode(), source / page)
    shutil.copytree(root / "docs/images", built / "docs/images")
    files.write_whole(words.front_page(openings, manual).encode(), source / "index.md")
    locale = _LOCALES[language.current()]
    _write_theme_words(source / "locales" / locale / "LC_MESSAGES/sphinx.po")
    plan = {
        "root": str(root),
        "locale": locale,
        "english": english,
        "here": folders[language.current()],
        "elsewhere": [
            {"folder": folder, "locale": _LOCALES[code], "name": words.LANGUAGE_NAMES[code]}
            for code, folder in folders.items()
            if code != language.current()
        ],
        "words": words.around_pages(),
    }
    files.write_whole(json.dumps(plan).encode(), source / PLAN)


def _hand_out(lesson: Lesson, built: Path) -> tuple[NotebookNode, str]:
    """Put the lesson's download beside its page. Returns it in English, and its name."""
    with zipfile.ZipFile(built / words.COURSE_ZIP) as course:
        packed = course.read(f"{layout.RELEASE}/{lesson.name}{layout.PACKED}")
    with zipfile.ZipFile(io.BytesIO(packed)) as own:
        stored, has_files = own.read(lesson.release.name), len(own.namelist()) > 1
    name = lesson.name + layout.PACKED if has_files else lesson.release.name
    files.write_whole(packed if has_files else stored, built / layout.RELEASE / lesson.name / name)
    return files.parse_notebook(stored, lesson.release), name


def _lesson_page(lesson: Lesson, release: NotebookNode, download: str) -> NotebookNode:
    """Checks are left to the download, where they can run."""
    solved = {cell.id: cell for cell in files.read_notebook(lesson.solution).cells}
    page = deepcopy(release)
    page.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    page.cells = []
    for cell in deepcopy(release.cells):
        if cells.is_check(cell) or closing.is_closing(cell):
            continue
        page.cells.append(cell)
        if cell.cell_type == "markdown":
            text = translating.markdown(cell.source, lesson.name, language.current())
            cell.source = _DRAWING.sub(_as_html, text)
        elif cells.is_answer(cell):
            cell.metadata.tags = ["answer"]  # for the style sheet
        elif SPOILER in cells.tags(cell):
            page.cells.append(new_markdown_cell(words.withheld()))
        elif cell.cell_type == "code":
            if cell.id not in solved or solved[cell.id].source != cell.source:
                raise CourseError(
                    f"{lesson.solution.relative_to(lesson.root)} does not match its source. "
                    f"Run `todevice build {lesson.name}`."
                )
            cell.outputs = list(_shown(solved[cell.id].outputs))
    page.cells.insert(1, new_markdown_cell(words.download(download)))
    return page


def _as_html(drawing: re.Match[str]) -> str:
    """MyST's Markdown takes no SVG from a data URL."""
    return f'<img alt="{html.escape(drawing[1])}" src="{drawing[2]}">'


def _shown(outputs: list[NotebookNode]) -> Iterator[NotebookNode]:
    """An error's note gets a box of its own."""
    for output in outputs:
        yield output
        if output.output_type == "error" and (note := output.traceback[2:]):
            del output.traceback[1:]
            yield new_output("display_data", {"text/plain": words.note(note)})


def _manual_page(english: str, page: str) -> str:
    """Without the translation's notice and anchors, which every page of the site gets anyway."""
    text = translating.page(english, page, language.current())
    notice = language.catalogue(translating.COMMON, language.current()).get(translating.NOTICE)
    return re.sub(r'(?<=# )<a id="[^"]*"></a>', "", text.replace(notice, "", 1))


def _prose(notebook: NotebookNode) -> str:
    counted = files.counted_cells(notebook)
    return "\n\n".join(cell.source for cell in counted if cell.cell_type == "markdown")


def _write_theme_words(path: Path) -> None:
    catalogue = Catalog(fuzzy=False)
    for english, translated in words.of_the_theme().items():
        catalogue.add(english, translated)
    buffer = io.BytesIO()
    write_po(buffer, catalogue)
    files.write_whole(buffer.getvalue(), path)
