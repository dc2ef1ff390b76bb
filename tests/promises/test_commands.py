"""The audit's options, rule names and JSON keys are in people's scripts and comments for good."""

import argparse
import json

from todevice.cli import audit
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
