"""What each catalogue should hold, taken from the English lessons and pages."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from babel.messages import Catalog
from babel.messages.pofile import write_po

from todevice.course import cells, closing, files, inlining, layout, manual, predictions
from todevice.course.layout import CourseError, Lesson
from todevice.course.translation import passages, strings
from todevice.course.translation.translating import COMMON, NOTICE, page_catalogue
from todevice.language import package_messages, read_catalogue

PUBLIC = "todevice/locale"
README = "todevice/course/templates/bundle-readme.md.in"
_MARK_SCHEME = re.compile(r"^.*BEGIN MARK SCHEME(?s:.*?)(END MARK SCHEME.*\n?|\Z)", re.MULTILINE)


class Original(NamedTuple):
    text: str | tuple[str, str]  # two for a plural
    role: str = ""
    context: str | None = None  # such as a label's drawing, which decides what it means


def wanted(root: Path, language: str) -> dict[Path, list[Original]]:
    public, secret = root / PUBLIC / language, root / layout.SECRET_LOCALE / language
    common = closing.closing_cells("{name}")[0].source
    found = {public / f"{COMMON}.po": [Original(NOTICE), *_in_markdown(common)]}
    if (public / "messages.po").is_file():
        found[public / "messages.po"] = [
            Original(english, file, context) for context, english, file in package_messages()
        ]
    for lesson in layout.select_lessons(root, appendices=True):
        name = f"{lesson.name}.po"
        try:
            found[public / name], found[secret / name] = _in_lesson(lesson)
        except (SyntaxError, cells.MarkerError) as error:
            raise CourseError(
                f"{lesson.source.relative_to(root)} has a mistake. "
                f"Run `todevice build {lesson.name}` to see where."
            ) from error
    for page, name in {README: "README.md", **{page: page for page in manual.PAGES}}.items():
        if (root / page).is_file():
            found[public / f"{page_catalogue(name)}.po"] = [
                *_in_markdown((root / page).read_text(encoding="utf-8"))
            ]
    return {path: entries for path, entries in found.items() if entries}


def refreshed(path: Path, entries: list[Original], language: str) -> Catalog:
    """A translation whose English has changed is kept as fuzzy, which is never shown."""
    template = Catalog()
    for text, role, context in entries:
        if not template.get(text, context):
            template.add(text, auto_comments=[role] if role else [], context=context)
    unnamed = dict.fromkeys(("msgid_bugs_address", "last_translator", "language_team"), "none")
    catalogue = Catalog(language, project="todevice", header_comment="", fuzzy=False, **unnamed)
    if path.is_file():
        try:
            catalogue = read_catalogue(path)
        except ValueError as error:
            raise CourseError(f"{error}. Mend it and rerun.") from error
    catalogue.update(template, update_creation_date=False)
    for message in catalogue:
        message.flags.discard("python-format")  # babel takes "5% of" for a format
        if message.fuzzy and not any(message.string or ""):
            message.flags.discard("fuzzy")
    return catalogue


def gaps(catalogue: Catalog) -> Iterator[tuple[str, str]]:
    """The state and the English of each passage that students see untranslated."""
    for message in catalogue:
        english = message.id if isinstance(message.id, str) else message.id[0]
        if english and (message.fuzzy or not any(message.string or "")):
            yield "outdated" if message.fuzzy else "missing", english


def write(catalogue: Catalog, path: Path) -> None:
    """Without obsolete entries, whose text may since have moved into a hidden test."""
    buffer = io.BytesIO()
    write_po(buffer, catalogue, width=0, ignore_obsolete=True)
    files.write_whole(buffer.getvalue(), path)


def _in_lesson(lesson: Lesson) -> tuple[list[Original], list[Original]]:
    source = files.read_notebook(lesson.source)
    for cell in source.cells:
        cell.source = _MARK_SCHEME.sub("", cell.source)  # students get the public catalogue
    code = [cell for cell in source.cells if cell.cell_type == "code"]
    values = {text for c in code if cells.is_answer(c) for text in strings.literals(c.source)}
    checks = [cell for cell in code if cells.is_check(cell)]
    predicted = {cells.exercise(cell) for cell in checks if cells.is_prediction(cell.source)}
    public: list[Original] = []
    secret: list[Original] = []
    for cell in source.cells:
        if cell.cell_type == "markdown" and not cells.is_answer(cell):
            public += _in_markdown(cells.without_regions(cell.source))
        elif cell in code and cells.grade_id(cell) and not cells.is_answer(cell):
            visible = cells.without_regions(cell.source)
            public += [Original(*each) for each in strings.in_check(visible, values)]
            secret += [Original(*each) for each in strings.in_check(cell.source, values)]
        elif cells.grade_id(cell) in predicted:
            for name, value, reason, _ in predictions.truths(cell.source):
                secret.append(Original(reason, f"the reason why {name} is {value}"))
    known = {entry.text for entry in public if not entry.context}
    return public, [entry for entry in secret if entry.text not in known]


def _in_markdown(markdown: str) -> Iterator[Original]:
    for passage in passages.in_markdown(markdown):
        yield Original(passage.text, passage.role)
    for name in re.findall(r"drawings/([\w-]+\.svg)\)", markdown):
        for label in passages.in_drawing((inlining.DRAWINGS / name).read_text(encoding="utf-8")):
            role = "label in" if label.role == "text" else "description of"
            yield Original(label.text, f"{role} {name}", name)
