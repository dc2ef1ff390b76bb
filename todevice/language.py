"""The language that a student reads, and the gettext catalogues that hold it.

A catalogue is keyed to the English text, which stands in for whatever it lacks. English reads no
catalogue, and does not import babel.
"""

import ast
import codecs
import functools
import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from babel.messages import Catalog

ENGLISH = "en"
LANGUAGES = (ENGLISH, "zh")
VARIABLE = "TODEVICE_LANG"
CHOICE_FILE = ".todevice-language"  # in a student's folder, for editors that `lab` did not start
LOCALE = Path(__file__).parent / "locale"
PLACEHOLDER = re.compile(r"\{(\w+)\}")
_FULL_STOPS = ("。", "？", "！")  # noqa: RUF001
_MOST_NESTED = 4  # templates, each in a placeholder of the one before
_NOT_LESSONS = ("messages.", "manual-")
_PO_LINE = re.compile(rb'|#.*|(msg(ctxt|id|id_plural|str|str\[\d+\]) +)?".*"')

_spoken: ContextVar[str | None] = ContextVar("language", default=None)


def current() -> str:
    """That of `speaking`, of TODEVICE_LANG, or of the nearest folder that remembers one.

    `zh_CN.UTF-8` counts as `zh`. As with gettext, a language that we lack means English. So does
    grading, whose records must not depend on who ran it.
    """
    if spoken := _spoken.get():
        return spoken
    if os.environ.get("NBGRADER_EXECUTION") == "autograde":
        return ENGLISH
    return _known(os.environ.get(VARIABLE) or _remembered_at_start())


def _known(name: str) -> str:
    code = re.split(r"[-_.]", name.strip().lower())[0]
    return code if code in LANGUAGES else ENGLISH


@contextmanager
def speaking(language: str) -> Iterator[None]:
    """Use `language` in this thread, whatever the environment says."""
    token = _spoken.set(language)
    try:
        yield
    finally:
        _spoken.reset(token)


def remembered(folder: Path) -> str:
    """The language that was chosen for `folder`, or for a folder above it."""
    for each in (folder.absolute(), *folder.absolute().parents):
        try:
            return _known((each / CHOICE_FILE).read_text(encoding="utf-8-sig", errors="replace"))
        except OSError:
            continue
    return ENGLISH


def usual(root: Path, folder: Path) -> str:
    """The environment's, the student's last choice, or that of the instructor's zip."""
    if os.getenv(VARIABLE):
        return current()
    folder = folder.absolute()
    has_chosen = any((each / CHOICE_FILE).is_file() for each in (folder, *folder.parents))
    return remembered(folder if has_chosen else root)


@functools.cache
def _remembered_at_start() -> str:
    try:
        return remembered(Path.cwd())
    except OSError:  # the working directory is gone
        return ENGLISH


def read_catalogue(path: Path) -> "Catalog":
    """Raises ValueError if it is damaged. Left alone, babel would drop what it cannot read."""
    from babel.messages.pofile import PoFileError, read_po

    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    lines = [line.strip() for line in content.splitlines()]
    # Poedit and msgmerge note an entry's earlier English in these, which babel does not know.
    lines = [b"" if line.startswith((b"#|", b"#~|")) else line for line in lines]
    try:
        for number, line in enumerate(lines, 1):
            if not _PO_LINE.fullmatch(line):
                raise ValueError(f'line {number} is not like `msgstr "text"`')
        return read_po(lines, abort_invalid=True)
    except (PoFileError, ValueError, LookupError) as error:
        raise ValueError(f"{path} is not a .po file saved as UTF-8: {error}") from error


class Translations:
    """Translations by their English. A plural's is under both of its English forms."""

    def __init__(self, entries: dict[str, str]) -> None:
        self.entries = entries

    @classmethod
    def read(cls, paths: Iterable[Path]) -> "Translations":
        """Fuzzy entries are left out, since their English has changed. So are missing files, and
        damaged ones, which must not stop a lesson or a class's grading."""
        entries: dict[str, str] = {}
        for path in filter(Path.is_file, paths):
            try:
                messages = read_catalogue(path)
            except ValueError as error:
                print(f"{error}. Its text stays in English.", file=sys.stderr)
                continue
            for message in messages:
                ids = [message.id] if isinstance(message.id, str) else message.id
                text = message.string
                text = text if isinstance(text, str) else text[0] if text else ""
                if message.id and text and not message.fuzzy:
                    entries |= {_key(message.context, each): text for each in ids}
        return cls(entries)

    def get(self, english: str, context: str | None = None) -> str:
        return self.entries.get(_key(context, english), english)

    def match(self, english: str) -> str:
        """Translate finished text, which may be an entry with its `{placeholders}` filled in.

        What fills a placeholder is translated in turn. Of the entries that fit, the one wins that
        leaves the least English, and then the one with the most text of its own.
        """
        return self._match(english, _MOST_NESTED)[0]

    def _match(self, english: str, depth: int) -> tuple[str, int]:
        """The translation, and how many characters it has left as they were."""
        if english in self.entries:
            return self.entries[english], 0
        best = english, len(english)
        for template, pieces in self._templates if depth else ():
            values = all(piece in english for piece in pieces) and _pattern(template).match(english)
            if values:
                texts, left = zip(
                    *(self._match(v, depth - 1) for v in values.groups()), strict=True
                )
                if sum(left) < best[1]:
                    filling = dict(zip(PLACEHOLDER.findall(template), texts, strict=True))
                    best = _fill(self.entries[template], filling), sum(left)
        return best

    @functools.cached_property
    def _templates(self) -> list[tuple[str, list[str]]]:
        split = [(each, PLACEHOLDER.split(each)[::2]) for each in self.entries]
        usable = [(each, pieces) for each, pieces in split if len(pieces) > 1 and any(pieces)]
        return sorted(usable, key=lambda entry: -sum(map(len, entry[1])))


def _key(context: str | None, english: str) -> str:
    return f"{context}\x04{english}" if context else english  # as gettext joins them


def _pattern(template: str) -> re.Pattern[str]:
    return re.compile("(.*?)".join(map(re.escape, PLACEHOLDER.split(template)[::2])) + r"\Z", re.S)


def _fill(template: str, values: Mapping[str, object]) -> str:
    """Unlike `str.format`, this leaves other braces alone, since messages quote code.

    Chinese has a space beside a number or a name, and none beside more Chinese. A translator cannot
    know which will fill a placeholder, so writes the space, and it is dropped here.
    """

    def filled(found: re.Match[str]) -> str:
        before, name, after = found.groups()
        if name not in values:
            return found[0]
        value = str(values[name])
        left, right = template[: found.start()][-1:], template[found.end() :][:1]
        before = "" if is_wide(left) and is_wide(value[:1]) else before
        return before + value + ("" if is_wide(right) and is_wide(value[-1:]) else after)

    return re.sub(rf"( ?){PLACEHOLDER.pattern}( ?)", filled, template)


def is_wide(char: str) -> bool:
    """Whether it takes two columns, as a Chinese or Japanese character does."""
    return bool(char) and unicodedata.east_asian_width(char) in "WF"


def sentences(*parts: str) -> str:
    """Those that are not empty, as a paragraph. A Chinese full stop brings its own space."""
    spaced = (part if part.endswith(_FULL_STOPS) else f"{part} " for part in parts if part)
    return "".join(spaced).removesuffix(" ")


@functools.cache
def catalogue(name: str, language: str) -> Translations:
    """One of the package's catalogues, such as "messages" or "01-devices"."""
    return Translations.read([LOCALE / language / f"{name}.po"])


@functools.cache
def _lessons_catalogue(language: str) -> Translations:
    """All lessons' at once, since a check does not know which lesson it is in."""
    paths = sorted((LOCALE / language).glob("*.po"))
    return Translations.read(each for each in paths if not each.name.startswith(_NOT_LESSONS))


def _(english: str, /, **values: object) -> str:
    """A message of the package in the current language, with its `{placeholders}` filled in."""
    return _fill(catalogue("messages", current()).get(english), values)


def pgettext(context: str, english: str, /, **values: object) -> str:
    """As `_`, for English that has two meanings."""
    return _fill(catalogue("messages", current()).get(english, context), values)


def ngettext(one: str, many: str, n: int, /, **values: object) -> str:
    """As `_`, for a message about `{n}` things. Chinese has one form for any number."""
    return _(one if n == 1 else many, **{"n": f"{n:,}"} | values)


def N_(english: str) -> str:
    """Mark a constant for the catalogue. Whoever shows it calls `_`."""
    return english


def lesson_text(english: str) -> str:
    """The finished `what`, `hint` or `message` of a lesson's check, in the current language."""
    return english and _lessons_catalogue(current()).match(str(english))


def package_messages() -> Iterator[tuple[str | None, str | tuple[str, str], str]]:
    """The context, English and file of each marked message. A plural's English is a pair.

    babel's own extractor loses a message that has another among its values.
    """
    package = LOCALE.parent
    for path in sorted(package.rglob("*.py")):
        file = path.relative_to(package).as_posix()
        nodes = ast.walk(ast.parse(path.read_bytes()))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
            match call.func, call.args:
                case ast.Name("_" | "N_"), [ast.Constant(str(english))]:
                    yield None, english, file
                case ast.Name("pgettext"), [ast.Constant(str(context)), ast.Constant(str(english))]:
                    yield context, english, file
                case ast.Name("ngettext"), [ast.Constant(str(one)), ast.Constant(str(many)), *_]:
                    yield None, (one, many), file
