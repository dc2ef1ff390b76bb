"""The pages of docs/ that students get, in a bundle and in their own folder."""

import hashlib
import posixpath
import re
from collections.abc import Container
from pathlib import Path

from todevice.course import files, layout
from todevice.course.translation import translating
from todevice.language import ENGLISH

_NAMES = (
    "audit cheat-sheet data distributed install mac pytest simulator students troubleshooting "
    "your-code"
)
PAGES = tuple(f"docs/{name}.md" for name in _NAMES.split())
_LOCAL_LINK = re.compile(r"!?\[([^\[\]]+)\]\(([\w./-]+)(?:#[\w-]+)?\)")
_LOCAL_PICTURE = re.compile(r'<img src="[\w./-]+"[^>]*>')  # docs/images/ is not handed out
_CODE = re.compile(r"(```.*?```)", re.DOTALL)
_HEADING = re.compile(rb"(?s:```.*?```)|^(##+ )(?!<a )([^\r\n]+)", re.MULTILINE)
_STAMP = b"\n<!-- A copy that `todevice lab` keeps up to date, unless you edit it: "


def without_dead_links(page: str, content: bytes, present: Container[str]) -> bytes:
    def mend(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), link[2]))
        return link[0] if target in present else link[1]

    parts = _CODE.split(content.decode("utf-8", "surrogateescape"))
    parts[::2] = [_LOCAL_LINK.sub(mend, _LOCAL_PICTURE.sub("", prose)) for prose in parts[::2]]
    return "".join(parts).encode("utf-8", "surrogateescape")


def translated(page: str, content: bytes, language: str) -> bytes:
    if language == ENGLISH:
        return content
    english = content.decode("utf-8", "surrogateescape").replace("\r\n", "\n")
    return translating.page(english, page, language).encode("utf-8", "surrogateescape")


def copy_into(root: Path, folder: Path, language: str = ENGLISH) -> None:
    """JupyterLab cannot leave `folder`, so it takes a lesson's ../../docs/ to be folder/docs/."""
    if folder.resolve() == root.resolve() or (folder / "docs").is_file():
        return
    pages = [page for page in PAGES if (root / page).is_file()]
    lessons = [f"{name}/{name}.ipynb" for name in layout.notebook_names(folder)]
    for page in pages:
        content = translated(page, (root / page).read_bytes(), language)
        content = _HEADING.sub(_with_anchor, content)
        content = content.replace(f"](../{layout.RELEASE}/".encode(), b"](../")
        content = _stamped(without_dead_links(page, content, {*pages, *lessons}))
        path = folder / page
        old = path.read_bytes() if path.is_file() else b""
        is_ours = old == _stamped(old.rpartition(_STAMP)[0])
        if not path.exists() or (is_ours and old != content):
            files.write_whole(content, path)


def _with_anchor(found: re.Match[bytes]) -> bytes:
    """Links use GitHub's anchors, which are in lower case. JupyterLab's own are not."""
    if not found[1]:
        return found[0]
    anchor = translating.anchor(found[2].decode("utf-8", "replace"))
    return found[1] + f'<a id="{anchor}"></a>'.encode() + found[2]


def _stamped(content: bytes) -> bytes:
    return content + _STAMP + hashlib.sha256(content).hexdigest()[:16].encode() + b" -->\n"
