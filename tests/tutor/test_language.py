# ruff: noqa: RUF001
"""The package's messages in Chinese, and English that stays as it is."""

import ast
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import torch
from nbformat.v4 import new_notebook
from torch import nn

import todevice
from tests.audit.programs import audited
from tests.course import toy
from tests.engine.notebooks import Runner, notebook
from todevice import check, language
from todevice.cli import main
from todevice.course.workspace import prepare
from todevice.language import PLACEHOLDER, Translations, _, speaking
from todevice.tutor import words
from todevice.tutor.audit import page, terminal
from todevice.tutor.checks import truths
from todevice.tutor.notes import note_for
from todevice.tutor.pictures import drawing

MESSAGES = language.catalogue("messages", "zh")
ENGLISH_PROSE = re.compile(r"\b(the|is|a|of|and|at|on|line)\b", re.IGNORECASE)


@pytest.fixture
def chinese(monkeypatch):
    monkeypatch.setenv(language.VARIABLE, "zh")


def test_each_translation_keeps_its_placeholders_and_code():
    compared = 0
    for context, forms, _file in language.package_messages():
        english = forms if isinstance(forms, str) else forms[1]
        translated = MESSAGES.get(english, context)
        compared += translated != english
        for kept in (PLACEHOLDER, re.compile(r"`[^`]+`")):
            assert set(kept.findall(translated)) == set(kept.findall(english)), english
    assert compared > 500


def test_each_message_is_given_its_values():
    for path in language.LOCALE.parent.rglob("*.py"):
        if "todevice.language import" not in (text := path.read_text("utf-8")):
            continue
        for node in ast.walk(ast.parse(text)):
            match node:
                case ast.Call(ast.Name("_"), [ast.JoinedStr()]):
                    pytest.fail(f"{path}:{node.lineno}: an f-string has no translation")
                case ast.Call(ast.Name("_"), [ast.Constant(english)], keywords):
                    assert set(PLACEHOLDER.findall(english)) == {k.arg for k in keywords}, english


def test_which_language_is_chosen(tmp_path, monkeypatch):
    lesson = tmp_path / "work" / "01-toy"
    lesson.mkdir(parents=True)
    script = (
        "import sys; from todevice.language import _; "
        "print(ascii(_('Passed')), 'babel' in sys.modules)"
    )
    monkeypatch.setenv("PYTHONPATH", str(language.LOCALE.parents[1]))

    def said():
        return subprocess.check_output(
            [sys.executable, "-c", script], cwd=lesson, text=True
        ).strip()

    assert said() == "'Passed' False"
    (lesson.parent / language.CHOICE_FILE).write_text("zh\r\n", encoding="utf-8-sig")
    assert said() == f"{'通过'!a} True"
    for value, expected in {"en": "en", "zh_CN.UTF-8": "zh", "../zh": "en", "fr": "en"}.items():
        monkeypatch.setenv(language.VARIABLE, value)
        assert language.usual(tmp_path, lesson) == expected
    monkeypatch.setenv(language.VARIABLE, "zh")
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    assert _("Passed") == "Passed"
    with speaking("zh"):
        assert _("Passed") == "通过"


def test_finished_text_finds_its_most_specific_template():
    known = Translations(
        {
            "{anything}": "不该用到",
            "{what} is wrong.": "{what} 不对。",
            "The loss of {model} is wrong.": "{model} 的损失不对。",
            "the result": "结果",
            "the result for {numbers}": "输入为 {numbers} 时的结果",
            "the result {case}": "结果（{case}）",
            "for a table on {place}": "表在 {place} 上",
            "{a} (1+{b}) before {c}": "{c} 在 {a}（1+{b}）之后 {x: 1}",
        }
    )
    assert known.match("The loss of net is wrong.") == "net 的损失不对。"
    assert known.match("the result for a table on cpu") == "结果（表在 cpu 上）"
    assert known.match("the result for [1]") == "输入为 [1] 时的结果"
    assert known.match("the result is wrong.") == "结果不对。"
    assert known.match("{c} (1+\\1) before x\ny") == "x\ny 在 {c}（1+\\1）之后 {x: 1}"
    assert known.match("It is wrong. Or not.") == "It is wrong. Or not."


def test_a_changed_or_empty_entry_falls_back_to_english(tmp_path):
    entries = '#, fuzzy\nmsgid "a"\nmsgstr "甲"\n\nmsgid "b"\nmsgstr ""\n\nmsgid "c"\nmsgstr "丙"\n'
    (tmp_path / "x.po").write_text(entries, encoding="utf-8")
    known = Translations.read([tmp_path / "x.po", tmp_path / "missing.po"])
    assert list(map(known.get, "abc")) == ["a", "b", "丙"]


@pytest.mark.parametrize("most", [20, 33, 42, 86])
def test_chinese_wraps_by_width_and_keeps_code_and_punctuation_together(most):
    for text in MESSAGES.entries.values():
        lines = words.wrap_wide(text, most)
        assert "".join("".join(lines).split()) == "".join(text.split())
        for line in lines[1:]:
            assert line[0] not in "，。、；：？！）”", lines
        for line in lines:
            assert line.count("`") % 2 == 0 and line[-1] not in "（“", lines
            has_long_word = re.search(r"`[^`]{12,}`|[!-~]{14,}", line)
            assert words.columns(line) <= most or has_long_word, lines


def failure(assertion):
    with pytest.raises(check.CheckFailed) as caught, check.exercise("double"):
        assertion()
    return str(caught.value)


def test_a_check_speaks_chinese_with_the_lessons_own_words(chinese, monkeypatch):
    lesson = Translations({"the result for {n} rows": "{n} 行的结果", "Move it.": "移动它。"})
    monkeypatch.setattr(language, "_lessons_catalogue", lambda _language: lesson)
    wrong = failure(
        lambda: check.on_device([torch.ones(1)], "cuda", "the result for 3 rows", "Move it.")
    )
    assert wrong.replace("\u3000", "__").splitlines() == [
        "未通过：double（模拟机器，1 块 GPU）",
        "  检查对象： 3 行的结果中的 [0]",
        "  实际：____ cpu 上的张量",
        "  期望：____ cuda:0 上的张量",
        "  提示：____ 移动它。",
    ]
    assert "会返回 None。移动它。" in failure(lambda: check.equal(None, 1, "x", "Move it."))
    assert failure(lambda: check.that(False, "Move it.", "New.")).split()[-3:] == [
        "移动它。",
        "提示：",
        "New.",
    ]
    race = failure(lambda: torch.ones(9).cuda().to("cpu", non_blocking=True).sum())
    assert "却不报错" in race and "缺少：两者之间的一次等待" in race


def test_a_reveal_carries_its_translations():
    plain = truths.Truth("a", "1", "it is one")
    assert truths.encode([plain]) == "W1siYSIsICIxIiwgIml0IGlzIG9uZSJdXQ=="
    known = truths.decode(truths.encode([plain._replace(translations={"zh": "是一。"}), plain]))
    assert truths.in_markdown(known, {}).count("It is one.") == 2
    with speaking("zh"):
        assert truths.in_markdown(known, {}).endswith("是 `1`。是一。\n- ✓ `a` 是 `1`。It is one.")


def test_a_note_is_chinese_and_pytorchs_error_is_not(chinese):
    with todevice.simulate(), pytest.raises(RuntimeError, match="Expected all tensors") as caught:
        model, x = nn.Linear(2, 2), torch.ones(2).cuda()
        model(x)
    assert note_for(caught.value).splitlines()[1:4] == [
        "  `model` 在 cpu 上。",
        "  它的输入 `x` 在 cuda:0 上。",
        "  可以这样改：使用之前，先把 `model` 移到 cuda:0。",
    ]


def test_pictures_are_chinese_and_fit(chinese):
    with todevice.simulate():
        model = nn.Linear(64, 64)
        model.mask, model.extra = torch.ones(1), [nn.Linear(1, 1)]
        with todevice.trace() as t:
            model.cuda()(torch.ones(64).cuda()).sum().item()
        pictures = [todevice.where(model, []), t.timeline(), t.memory(), t.roofline()]
    for picture in pictures:
        labels = list(ElementTree.fromstring(picture.svg).itertext())
        assert not ENGLISH_PROSE.search(" ".join([*labels, picture.text]))
        assert max(map(words.columns, labels)) <= (drawing.COLUMNS if picture.widest else 58)
    heading, first, *_rest = repr(t).splitlines()
    assert words.columns(heading.partition("方向")[0]) == words.columns(
        first.partition("cpu ->")[0]
    )


def test_an_audit_is_chinese_and_keeps_its_rules_names(chinese, tmp_path):
    report, _text = audited(tmp_path, "for step in range(9):\n    print(train().item())")
    assert [each.rule for each in report.findings] == ["wait-in-loop"]
    said = terminal.render(report).replace("wait-in-loop", "").replace(str(tmp_path), "")
    assert "发现 1 个问题。" in said and not ENGLISH_PROSE.search(said)
    assert '<main lang="zh">' in page.render(report, "train.py")


def test_a_grader_speaks_english_whatever_it_is_told(chinese):
    answer = "import os\nos.environ['TODEVICE_LANG'] = 'zh'\ndef double(x):\n    return x / 0"
    probe = "from todevice.language import _\nprint(_('Passed'))"
    with Runner(isolated=False) as runner:
        verdict = runner.run(notebook(answer, after=[probe]))
    outputs = str([each.outputs for each in verdict.notebook.cells])
    assert "Not passed" in outputs and "Your answer to double" in outputs and outputs.isascii()


def test_a_students_own_kernel_and_its_ranks_speak_their_language():
    ranks = 'with check.exercise("mixed", gpus=2):\n    check.ranks(mixed)'
    cells = [
        toy.code("setup", "import torch\nfrom todevice import check", locked=True),
        toy.code("mixed", "def mixed():\n    torch.ones(2).cuda() + torch.ones(2)", solution=True),
        toy.check("mixed", ranks, 1),
    ]
    with Runner(code="torch", isolated=False, language="zh") as runner:
        (result,) = runner.run(new_notebook(cells=cells)).checks.values()
    assert re.fullmatch(r"你的代码在 rank \d（共 2 个）上报错了：", result.message)
    assert result.lines[-1].place == "你对 mixed 的答案"
    assert "Expected all tensors" in result.error and "可以这样改" in result.note


def test_progress_follows_the_folders_choice(built, capsys):
    copy = prepare(built.root, built.root / "work").first_lesson
    (built.root / "work" / language.CHOICE_FILE).write_text("zh", encoding="ascii")
    toy.edit(copy, "double", "def double(x):\n    return x / 0")
    assert main(["progress"]) == 0
    said = capsys.readouterr().out
    assert "已完成 0/3" in said and "你对 double 的答案，第 2 行" in said
