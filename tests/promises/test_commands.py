"""Options, and the audit's rule names and JSON keys, are in people's scripts for good."""

import argparse
import json

from todevice.cli import audit, site
from todevice.tutor.audit.report import LESSONS, AuditReport, Finding


def test_the_audits_options():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    audit.add_arguments(parser)
    words = (
        "--gpus 2 --card T4 --memory 1GiB --mps --no-compute --no-explain --steps 3 --out a.json"
    )
    arguments = parser.parse_args([*words.split(), "-m", "train", "--steps", "9"])
    assert (arguments.steps, arguments.command_line) == (3, ["train", "--steps", "9"])


def test_the_audits_rules_and_json():
    assert set(LESSONS) >= {
        *("unused-gpu", "not-trained", "wait-in-loop", "repeated-copy"),
        *("growing-memory", "graph-in-eval", "race", "starved-gpu"),
    }
    finding = Finding("race", "train.py", 1, *[""] * 5)
    written = json.loads(AuditReport("T4", 1, findings=[finding]).to_json())
    assert set(written) >= {"findings", "peak_memory", "step_time", "limit", "steps", "failed"}
    keys = {"rule", "file", "line", "cell", "message", "cost", "change", "lesson"}
    assert set(written["findings"][0]) >= keys


def test_the_sites_options():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    site.add_arguments(parser)
    for words, languages in {"": "en", "--lang zh": "zh", "--lang en zh": "en zh"}.items():
        arguments = parser.parse_args([*words.split(), "--out", "www"])
        assert (arguments.out.name, arguments.lang) == ("www", languages.split())
