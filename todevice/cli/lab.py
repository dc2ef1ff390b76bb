"""Open the course in JupyterLab, where you stopped. Lessons that DIR lacks are copied into it
first, and corrected ones are updated, with your work in them. Other options go to JupyterLab."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from todevice import language
from todevice.cli import common
from todevice.course import layout
from todevice.language import N_, _

SUMMARY = "open your own copy of the lessons in JupyterLab"
EXAMPLE = "todevice lab my-lessons --no-browser --port 8890"

_OURS = ("-h", "--help", "--copy-only")
_SWITCHES = (*_OURS, "--no-browser", "--allow-root", "--debug", "-y")  # these take no value
_FOR_JUPYTER = Path(__file__).resolve().parents[1] / "lab" / "templates"
_EXTENSIONS = {
    "jupyterlab": True,
    "todevice.lab.server": True,
    "nbgrader.server_extensions.course_list": False,
    "nbgrader.server_extensions.formgrader": False,
    "nbgrader.server_extensions.validate_assignment": False,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=common.path, metavar="DIR", help="your copy (default: work/)"
    )
    parser.add_argument(
        "--copy-only", action="store_true", help="do not open JupyterLab; for another editor"
    )
    common.add_language(parser, "the language of your copy, which later runs remember")


def split_words(words: list[str]) -> tuple[list[str], list[str]]:
    """Ours and JupyterLab's. argparse would take the 8890 of `--port 8890` for DIR."""
    ours: list[str] = []
    theirs: list[str] = []
    for previous, word in zip(["", *words], words, strict=False):
        is_value = previous.startswith("-") and "=" not in previous and previous not in _SWITCHES
        is_language = "--lang" in (word.partition("=")[0], previous)
        is_ours = word in _OURS or is_language or not (word.startswith("-") or is_value)
        (ours if is_ours else theirs).append(word)
    return ours, theirs


def main(arguments: argparse.Namespace) -> int:
    if not arguments.copy_only:
        common.need("jupyterlab")
        _check_port(arguments.passed_on)
    elif arguments.passed_on:
        raise layout.CourseError(f"--copy-only does not take {arguments.passed_on[0]!r}.")
    root = layout.find_root(layout.RELEASE)
    folder = arguments.folder or layout.default_work(root)
    folder = folder.resolve()
    chosen = arguments.lang or language.usual(root, folder)
    with language.speaking(chosen):
        _bring_up_to_date(root, folder, chosen)
        if arguments.lang or chosen != language.remembered(folder):
            (folder / language.CHOICE_FILE).write_text(f"{chosen}\n", encoding="ascii")
        if arguments.copy_only:
            said = N_("Your copy is in {folder}. Open it with this Python: {python}")
        else:
            said = N_("Your work is saved in {folder}. Press Ctrl+C here to stop.")
        print(_(said, folder=folder, python=sys.executable), flush=True)
    if arguments.copy_only:
        return 0

    defaults = {
        "--LabApp.default_url": "/todevice",  # which leads to where the student stopped
        "--ServerApp.jpserver_extensions": repr(_EXTENSIONS),
        "--LabApp.extra_labextensions_path": str(_FOR_JUPYTER / "extensions"),
        "--ToDevice.root": str(root),
        "--ServerApp.root_dir": str(folder),  # over any in the user's Jupyter settings
        "--ServerApp.allow_root": "True",  # in a container, root is often the only user
    }
    given = {word.partition("=")[0] for word in arguments.passed_on}
    options = [f"{name}={value}" for name, value in defaults.items() if name not in given]
    command = [sys.executable, "-m", "jupyterlab", *options, *arguments.passed_on]
    return _hand_over(command, folder, chosen)


def _bring_up_to_date(root: Path, folder: Path, chosen: str) -> None:
    from todevice.course.workspace import prepare
    from todevice.lab.updating import update

    workspace = prepare(root, folder, chosen)
    if workspace.copied:
        print(_("Copied {lessons}.", lessons=", ".join(workspace.copied)))
    for note in workspace.notes:
        print(_("Note: {text}", text=note))
    for line in update(root, folder, chosen):
        print(line)


def _check_port(words: list[str]) -> None:
    """JupyterLab would answer a bad one with pages of help, or a traceback."""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        port = value if equals else following
        if name == "--port" and not (port.isdecimal() and len(port) <= 5 and int(port) < 2**16):
            raise layout.CourseError(f"--port needs a number from 0 to 65535, not {port!r}.")


def _hand_over(command: list[str], folder: Path, chosen: str) -> int:
    """Become JupyterLab where the system allows, so that Ctrl+C and signals reach it directly."""
    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")  # this environment's `python3` kernel
    # Its labconfig/ makes a link to the manual open the page, and not its Markdown. That of
    # a language chooses the language pack.
    settings = [os.getenv("JUPYTER_CONFIG_PATH"), str(_FOR_JUPYTER / chosen), str(_FOR_JUPYTER)]
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, settings))
    os.environ[language.VARIABLE] = chosen
    os.chdir(folder)
    if os.name == "posix":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # the console sends it to JupyterLab too
    return subprocess.call(command)
