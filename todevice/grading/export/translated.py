"""Feedback for a student who handed in a translation. What the gradebook stores is English."""

import json
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from todevice.course import reading
from todevice.course.translation import translating
from todevice.grading.results import ExerciseResult, ExerciseWork, LessonResult
from todevice.language import LANGUAGES, LOCALE, Translations, catalogue

_TEXTS = ("machine", "message", "looked_at", "seen", "wanted", "hint")
_question = lru_cache(256)(translating.markdown)  # the whole class has the same ones


def in_their_language(
    result: LessonResult, work: dict[str, ExerciseWork]
) -> tuple[LessonResult, dict[str, ExerciseWork]]:
    """With the questions and what the checks found translated."""
    stored = result.notebook.read_bytes() if result.notebook else b""
    if reading.LANGUAGE.encode() not in stored:  # which spares most notebooks a second parse
        return result, work
    language = json.loads(stored)["metadata"].get(reading.LANGUAGE)
    if language not in LANGUAGES:
        return result, work
    known = _checks_text(result.lesson, language)
    return replace(result, exercises=[_found(each, known) for each in result.exercises]), {
        name: replace(each, question=_question(each.question, result.lesson, language))
        for name, each in work.items()
    }


def _found(exercise: ExerciseResult, known: Translations) -> ExerciseResult:
    if not (check := exercise.check):
        return exercise
    texts: dict[str, Any] = {
        name: known.match(text) for name in _TEXTS if (text := getattr(check, name))
    }
    return replace(exercise, check=replace(check, **texts))


@cache
def _checks_text(lesson: str, language: str) -> Translations:
    hidden = translating.secret_catalogue(LOCALE.parents[1], lesson, language)
    parts = catalogue("messages", language), catalogue(lesson, language), hidden
    return Translations({key: text for part in parts for key, text in part.entries.items()})
