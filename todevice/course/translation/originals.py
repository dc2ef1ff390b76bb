"""A translated cell carries its English with it, in a comment that Jupyter does not show.

Reading a notebook puts the English back, so nothing that compares or grades one meets a
translation. That needs no catalogue, id or metadata, so it holds for any copy of any age.
"""

import hashlib
import json
import re
from contextlib import suppress

from todevice.course import code

_COMMENT = re.compile(r'^<!-- ([a-z]{2}) ([0-9a-f]{8}), translated from (".*") -->[ \t]*$', re.M)


def with_original(translated: str, english: str, language: str) -> str:
    quoted = json.dumps(english, ensure_ascii=True).replace("-->", r"--\u003e")
    return f"{translated}\n\n<!-- {language} {_checksum(translated)}, translated from {quoted} -->"


def in_english(text: str) -> str:
    """A cell that the student has typed in is theirs, and stays as it is."""
    found = _COMMENT.search(text)
    if found and _checksum(text[: found.start()] + text[found.end() :]) == found[2]:
        with suppress(ValueError):
            return str(json.loads(found[3]))
    return text


def language_of(text: str) -> str | None:
    found = _COMMENT.search(text)
    return found[1] if found else None


def _checksum(text: str) -> str:
    return hashlib.sha256(code.plain(text).encode("utf-8", "replace")).hexdigest()[:8]
