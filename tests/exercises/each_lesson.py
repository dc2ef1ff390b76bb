"""The tests that every lesson takes. conftest.py runs them once for each file in answers/."""

import ast
import json

from tests.exercises.course import exercises_of, read_answers
from tests.exercises.runner import new_notebook

KINDS = {"wrong", "right", "memorized", "equivalent"}


def pytest_generate_tests(metafunc):
    lesson = metafunc.definition.path.stem
    if "lesson" in metafunc.fixturenames:
        metafunc.parametrize("lesson", [lesson])
        return
    (argument,) = {"exercise", "code_exercise"}.intersection(metafunc.fixturenames)
    chosen = [e for e in exercises_of(lesson) if argument == "exercise" or not e.is_prediction]
    metafunc.parametrize(argument, chosen, ids=[each.name for each in chosen])


def test_the_answers_file_fits_the_lesson(lesson):
    answers = read_answers(lesson)
    assert set(answers) == {exercise.name for exercise in exercises_of(lesson)}
    assert {kind for trials in answers.values() for kind in trials} <= KINDS


def test_the_solution_passes(exercise):
    verdict = exercise.attempt(exercise.solution)
    assert verdict.passed, verdict.shown


def test_the_starter_fails_where_the_student_can_see_it(exercise):
    assert not exercise.attempt(exercise.starter, hidden=False).passed
    assert not exercise.parts_passed(exercise.starter, hidden=False), "the starter earns these"


def test_a_wrong_answer_gets_the_message_meant_for_it(exercise):
    assert exercise.trials.get("wrong"), "add a `wrong:` answer"
    for wrong in exercise.trials["wrong"]:
        verdict = exercise.attempt(wrong["code"])
        assert not verdict.passed, f"this earns full marks:\n{wrong['code']}"
        assert wrong["says"].strip()
        assert _words(wrong["says"]) in _words(verdict.shown), f"{wrong['code']}\n{verdict.shown}"
        earned = exercise.parts_passed(wrong["code"])
        assert earned == set(wrong.get("passes", [])), f"`passes` is {sorted(earned)}:\n{wrong}"


def test_another_right_answer_earns_full_marks(code_exercise):
    assert code_exercise.trials.get("right"), "add a `right:` answer"
    for right in code_exercise.trials["right"]:
        assert _shape(right) != _shape(code_exercise.solution), "this is the solution again"
        verdict = code_exercise.attempt(right)
        assert verdict.passed, f"{right}\n{verdict.shown}"


def test_a_memorized_answer_earns_nothing(code_exercise):
    memorized = code_exercise.trials.get("memorized")
    assert memorized, "add a `memorized:` answer"
    if isinstance(memorized, dict):
        assert memorized["fails_visible"].strip(), "say why memorizing cannot pass the visible part"
        assert not code_exercise.attempt(memorized["code"], hidden=False).passed
        return
    visible = code_exercise.attempt(memorized, hidden=False)
    assert visible.passed, f"it should pass the visible part:\n{visible.shown}"
    assert not code_exercise.attempt(memorized).passed, "it passes the hidden part too"


def test_only_equivalent_mutants_earn_full_marks(code_exercise):
    listed = code_exercise.trials.get("equivalent") or {}
    survivors = code_exercise.survivors()
    faults = [f"survives: {json.dumps(name)}" for name in survivors if name not in listed]
    for name, reason in listed.items():
        if name not in survivors:
            fate = "loses points" if name in code_exercise.mutants else "does not exist"
            faults.append(f"is listed as equivalent but {fate}: {json.dumps(name)}")
        if not (isinstance(reason, str) and reason.strip()):
            faults.append(f"has no reason: {json.dumps(name)}")
    assert not faults, "\n".join(["", *faults])


def test_a_wrong_answer_costs_no_later_points(lesson):
    """One notebook from top to bottom, in which each exercise is left wrongly answered."""
    exercises = exercises_of(lesson)
    with exercises[0].new_notebook() if exercises else new_notebook() as notebook:
        locked_so_far = 0
        for exercise in exercises:
            locked, locked_so_far = exercise.locked[locked_so_far:], len(exercise.locked)
            verdict = notebook.run(*locked, exercise.solution, exercise.check)
            assert verdict.passed, verdict.shown
            wrong = [each["code"] for each in exercise.trials.get("wrong", [])]
            for answer in [exercise.starter, *wrong]:
                assert not notebook.run(answer, exercise.check).passed, answer


def _words(text):
    return " ".join(text.split())


def _shape(code):
    return ast.dump(ast.parse(code))
