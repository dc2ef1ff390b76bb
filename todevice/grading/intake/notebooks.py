"""The notebooks among one student's files, and what is wrong with the rest."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from nbformat import NotebookNode

from todevice.course import materials, reading
from todevice.course.reading import UnreadableError
from todevice.course.recognising import APPENDIX, Catalogue
from todevice.course.template import handed_cells
from todevice.grading.intake import clock
from todevice.grading.intake.files import ARCHIVES, ZIP_DEPTH, Entry, children
from todevice.grading.intake.platforms import Sent

NOTEBOOK_BYTES = 64 * 2**20
STUDENT_FILES = 2_000
STUDENT_NOTEBOOKS = 100
STUDENT_BYTES = 512 * 2**20  # of notebooks and zips, unpacked

_RENAMED = (".txt", ".json")  # what browsers and mail programs make of a notebook
_STAND_INS = {
    ("_text.html", "onlinetext.html"): "is a text entry, not a notebook",
    ("_link.html",): "is a link, not a notebook",
    (".html", ".htm"): "is a web page (HTML), not a notebook",
    (".py",): "is a Python script, not a notebook",
    (".pdf",): "is a PDF, not a notebook",
    ARCHIVES: "is an archive, but not a zip",
}
NOT_A_NOTEBOOK = "is not a notebook"
TIMESTAMP = "timestamp.txt"


@dataclass
class HandedFile:
    """One of a student's files, and what reading it showed."""

    sent: Sent
    entry: Entry
    modified: float  # only orders the student's own copies
    handed_in: datetime | None = None
    is_stamped: bool = False  # a timestamp.txt lies beside it or further out, readable or not
    lesson: str | None = None
    cause: str = ""  # why it cannot be graded
    is_side_file: bool = False  # no fault at all if it came with a notebook
    is_material: bool = False  # whether it is, or is in, a files/ beside a notebook
    # Of a notebook:
    is_clear: bool = False
    answered: int = 0
    digest: str = ""
    repairs: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Its path below the student's own folder."""
        return "/".join(self.entry.parts[len(self.sent.entry.parts) :])[-200:] or self.entry.name

    @property
    def path(self) -> str:
        return "/".join(self.entry.parts[1:]) or self.entry.name


class NotebookSearch:
    """Reads each file once, and keeps only a digest of it."""

    def __init__(self, catalogue: Catalogue, handed_in: list[Sent]) -> None:
        self.first = handed_in[0]
        self.notebooks: list[HandedFile] = []
        self.faults: list[HandedFile] = []
        self.has_appendix = False
        self._catalogue = catalogue
        self._files = self._opened = self._bytes = 0
        for sent in handed_in:
            self._add(_dated(sent, sent.entry, sent.handed_in), zips=0)

    @property
    def has_timestamp(self) -> bool:
        return any(file.entry.name == TIMESTAMP for file in self.faults)

    def modules_beside(self, notebook: HandedFile) -> dict[str, Entry]:
        """The Python files in its folder and below, by their paths from there."""
        folder = notebook.entry.place
        found = {}
        for file in sorted(self.faults, key=lambda file: file.sent.upload):
            origin = file.entry.origin
            if file.entry is file.sent.entry and file.sent.own_name:
                origin = file.entry.place + file.sent.own_name
            path = origin.removeprefix(folder).replace("\\", "/")
            is_near = origin.startswith(folder) and ".zip/" not in path.lower()
            if is_near and file.is_side_file and reading.is_module(path):
                found[path] = file.entry
        return found

    def _add(self, file: HandedFile, zips: int) -> None:
        if self._files > STUDENT_FILES:
            return
        self._files += 1
        entry, name = file.entry, file.entry.name.lower()
        stand_in = next((why for endings, why in _STAND_INS.items() if name.endswith(endings)), "")
        try:
            if self._files > STUDENT_FILES:
                self._stop(f"{STUDENT_FILES:,} files and folders")
            if entry.problem:
                raise UnreadableError(entry.problem)
            if entry.is_folder or entry.is_zip:
                self._add_inside(file, zips + entry.is_zip)
            elif ".ipynb" in name and not stand_in:
                self._add_notebook(file, self._read(entry))
            elif content := self._read_if_renamed(entry):
                self._add_notebook(file, content)
            else:
                file.lesson = self._catalogue.named_in(file.path) if stand_in else None
                file.cause, file.is_side_file = stand_in or NOT_A_NOTEBOOK, True
                self.faults.append(file)
        except UnreadableError as error:
            self._fault(file, str(error))

    def _add_inside(self, file: HandedFile, zips: int) -> None:
        if zips > ZIP_DEPTH:
            raise UnreadableError(f"is nested more than {ZIP_DEPTH} zips deep")
        inside = children(file.entry)
        if file.entry.is_zip and not inside:
            raise UnreadableError("is an empty zip")
        if file.entry.path is None:
            self._charge(file.entry)
        handed_in, is_stamped, who = file.handed_in, file.is_stamped, file.sent.student
        # Whatever is in an upload, or below the exchange's own note, the student may have written.
        if not (handed_in or is_stamped or zips or (who and who.platform)):
            handed_in, is_stamped = timestamp(inside)
        has_notebook = any(".ipynb" in entry.name for entry in inside)
        for entry in inside:
            inner = _dated(file.sent, entry, handed_in, is_stamped)
            inner.is_material = file.is_material or (
                has_notebook and entry.name == materials.FOLDER
            )
            may_be_work = entry.is_folder or entry.name.endswith(".py") or ".ipynb" in entry.name
            if may_be_work or not inner.is_material:  # a lesson's data must not use up the limits
                self._add(inner, zips)

    def _read_if_renamed(self, entry: Entry) -> bytes | None:
        may_be = entry.name.lower().endswith(_RENAMED) or "." not in entry.name
        if not may_be or entry.size > NOTEBOOK_BYTES:
            return None
        content = self._read(entry)
        return content if b'"cell_type"' in content[:100_000].replace(b"\0", b"") else None

    def _add_notebook(self, file: HandedFile, content: bytes) -> None:
        self._opened += 1
        if self._opened > STUDENT_NOTEBOOKS:
            self._stop(f"{STUDENT_NOTEBOOKS} notebooks")
        try:
            notebook, file.repairs = reading.read(content)
        except UnreadableError as error:
            self._fault(file, str(error), reading.decode(content[:1_000_000])[0])
            return
        known = self._catalogue.recognise(notebook, file.path)
        if known is None:
            has_text = any(cell.source.strip() for cell in notebook.cells)
            cause = "matches no lesson of this course" if has_text else "is an empty notebook"
            self._fault(file, cause)
        elif known.lesson.startswith(APPENDIX):
            self.has_appendix = True
        else:
            file.lesson, file.is_clear, file.digest = known.lesson, known.is_clear, digest(notebook)
            file.answered = self._catalogue.count_answers(notebook, known.lesson)
            self.notebooks.append(file)

    def _read(self, entry: Entry) -> bytes:
        if entry.size > NOTEBOOK_BYTES:
            raise UnreadableError(f"is larger than {NOTEBOOK_BYTES >> 20} MiB")
        self._charge(entry)
        return entry.read()

    def _charge(self, entry: Entry) -> None:
        self._bytes += entry.size
        if self._bytes > STUDENT_BYTES:
            self._stop(f"{STUDENT_BYTES >> 20} MiB")

    def _stop(self, limit: str) -> None:
        self._files = STUDENT_FILES + 1
        raise UnreadableError(f"and all after it are past the limit of {limit} for one student")

    def _fault(self, file: HandedFile, cause: str, text: str = "") -> None:
        file.lesson, file.cause = self._catalogue.guess(text, file.path), cause
        if not (file.lesson or "").startswith(APPENDIX):
            self.faults.append(file)


def _dated(
    sent: Sent, entry: Entry, handed_in: datetime | None, is_stamped: bool = False
) -> HandedFile:
    modified = handed_in.timestamp() if handed_in else entry.modified
    return HandedFile(sent, entry, modified, handed_in, is_stamped)


def digest(notebook: NotebookNode) -> str:
    """Of all that is graded. Outputs play no part, and of execution counts only their order."""
    handed = [cell for cell in handed_cells(notebook) if cell.text.strip() or cell.grade_id]
    text = [(cell.kind, cell.text, cell.id, cell.grade_id, cell.claims_check) for cell in handed]
    order = sorted((cell.ran, at) for at, cell in enumerate(handed) if cell.ran is not None)
    run = [at for _, at in order]
    pictures = [cell.attachments for cell in notebook.cells if "attachments" in cell]
    metadata = {key: value for key, value in notebook.metadata.items() if key != reading.LANGUAGE}
    content = json.dumps([text, [] if run == sorted(run) else run, metadata, *pictures])
    return hashlib.sha256(content.encode("ascii")).hexdigest()


def timestamp(entries: list[Entry]) -> tuple[datetime | None, bool]:
    """When a folder was handed in, as nbgrader's exchange notes it, and whether it has a note."""
    for entry in entries:
        if entry.name == TIMESTAMP and not entry.is_folder:
            with suppress(UnreadableError):
                if not entry.problem and entry.size < 500:
                    return clock.exchange_time(reading.decode(entry.read())[0]), True
            return None, True
    return None, False
