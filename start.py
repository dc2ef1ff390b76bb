"""Set up the course in .venv/ if need be, then start it.

    python3 start.py               open the lessons in JupyterLab
    python3 start.py --lang zh     the same, in Simplified Chinese from now on
    python3 start.py test [...]    run the tests; further words go to pytest
    python3 start.py COMMAND ...   run `todevice COMMAND ...`, such as lab, run or build

    --torch-index URL   as the first option: take PyTorch from that package index, with pip.
                        Later runs remember it; `--torch-index default` forgets it.

.venv/ holds none of your work. It is made again if it is unfinished or out of date.
"""

from __future__ import annotations  # this file must start on whichever Python the user has

import hashlib
import io
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
RECEIPT = VENV / "todevice-install.json"  # written last, so an unfinished install has none
OLDEST_PYTHON = (3, 11)


def main(words: list[str]) -> int:
    if words[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if words[:1] == ["test"] and not (ROOT / "tests").is_dir():
        sys.exit("This copy of the course has no tests. To check your answers, use `progress`.")
    receipt = read_receipt()
    index, words = take_index(words, receipt.get("torch_index", ""))
    wanted = {"dependencies": fingerprint(), "folder": str(ROOT), "torch_index": index}
    if receipt != wanted or not python().exists():
        install(index)
        spell_root_in_ascii()
        RECEIPT.write_text(json.dumps(wanted), encoding="utf-8")
    if words[:1] == ["test"]:
        os.chdir(ROOT)
        return hand_over("pytest", "--numprocesses=auto", "--maxprocesses=4", *words[1:])
    if not words or (words[0].startswith("-") and words[0] != "--version"):
        words = ["lab", *words]
    return hand_over("todevice", *words)


def take_index(words: list[str], remembered: str) -> tuple[str, list[str]]:
    if not words or words[0].partition("=")[0] != "--torch-index":
        return remembered, words
    index, *rest = [*words[0].split("=", 1)[1:], *words[1:]] or [""]
    if index != "default" and not re.match("(https?|file)://", index):
        sys.exit("--torch-index needs an address; https://pytorch.org/get-started lists them.")
    return ("" if index == "default" else index), rest


def read_receipt() -> dict[str, str]:
    try:
        return dict(json.loads(RECEIPT.read_text(encoding="utf-8")))
    except (OSError, ValueError):
        return {}


def project_table() -> str:
    """pyproject.toml without the tools' settings, which change nothing that is installed."""
    return (ROOT / "pyproject.toml").read_text(encoding="utf-8").partition("\n[tool.")[0]


def fingerprint() -> str:
    lists = (ROOT / "environment.yml").read_text(encoding="utf-8") + project_table()
    return hashlib.sha256(lists.encode("utf-8")).hexdigest()


def install(index: str) -> None:
    conda = None if index else next(filter(None, map(shutil.which, conda_names())), None)
    print(f"Installing the course into {VENV}. This takes a few minutes, once.", flush=True)
    if conda and install_with_conda(conda):
        return
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("This needs Python 3.11 or newer, or else micromamba, mamba or conda.")
    if not index and (advice := without_torch_wheel()):
        sys.exit(f"pip has no PyTorch for this Python. {advice} Or take the lessons in Colab.")
    if not install_with_pip(index):
        sys.exit("The install failed; the cause is above. Mend it and run this command again.")


def without_torch_wheel() -> str:
    """What to do instead, where PyPI has no build."""
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        return "On an Intel Mac, install Miniforge; on Apple silicon, use an arm64 Python."
    if sysconfig.get_platform() == "win-arm64":
        return "On Windows on ARM, install Python's x64 build, which Windows emulates."
    return ""


def spell_root_in_ascii() -> None:
    """The install names this folder in UTF-8, which Python 3.11 misreads on Windows."""
    for path in VENV.glob("[Ll]ib/**/site-packages/*todevice.pth"):
        if not path.read_bytes().isascii():
            path.write_text(f"import sys; sys.path.append({str(ROOT)!a})\n", encoding="ascii")


def conda_names() -> list[str]:
    # Where these are shell functions, only the variables say where the programs are.
    return ["micromamba", "mamba", "conda", os.getenv("MAMBA_EXE", ""), os.getenv("CONDA_EXE", "")]


def install_with_conda(conda: str) -> bool:
    remove_venv()
    # `env create` would also ask the user's own channels, and Miniconda's stops at its terms.
    # A mirror needs a variable of ours: micromamba does not apply `channel_alias` to conda-forge.
    channel = os.getenv("TODEVICE_CONDA_CHANNEL") or "conda-forge"
    create = [conda, "create", "--prefix", str(VENV), "--override-channels", "-c", channel]
    listed = (ROOT / "environment.yml").read_text(encoding="utf-8").partition("dependencies:")[2]
    with tempfile.TemporaryDirectory() as folder:
        packages = Path(folder, "packages.txt")  # as arguments, Windows would read `>` as a shell
        packages.write_text("\n".join(re.findall(r"(?m)^ +- (\S+)", listed)), encoding="utf-8")
        created = succeeds([*create, "--yes", "--file", str(packages)], dict(os.environ))
    packs = re.findall(r'"(jupyterlab-language-pack-[^"]*)"', project_table())  # only PyPI has them
    if created and pip("--no-deps", *packs, "--editable", "."):
        return True
    print(f"{Path(conda).stem} could not install the course. Trying pip.", flush=True)
    return False


def install_with_pip(index: str) -> bool:
    remove_venv()
    if not succeeds([sys.executable, "-m", "venv", str(VENV)], dict(os.environ)):
        return False
    torch = re.findall(r'"(torch(?:vision)?[<>=][^"]*)"', project_table())
    # pip takes the newest torch of all its sources, so those in the user's settings must go.
    only_index = {"PIP_EXTRA_INDEX_URL": index, "PIP_FIND_LINKS": index}
    if index and not pip("--no-deps", "--index-url", index, *torch, **only_index):
        return False
    return pip("--editable", ".[instructor,test]")


def remove_venv() -> None:
    if Path(sys.prefix).resolve() == VENV:
        sys.exit(".venv/ must be made again, but this Python runs from it. Deactivate it first.")
    if VENV.is_symlink():
        VENV.unlink()
    elif VENV.exists():
        RECEIPT.unlink(missing_ok=True)
        shutil.rmtree(VENV)


def pip(*words: str, **settings: str) -> bool:
    return succeeds([str(python()), "-m", "pip", "install", *words], {**activated(), **settings})


def succeeds(command: list[str], environment: dict[str, str]) -> bool:
    return subprocess.call(command, cwd=ROOT, env=environment) == 0


def python() -> Path:
    if os.name != "nt":
        return VENV / "bin" / "python"
    return VENV / ("python.exe" if (VENV / "conda-meta").exists() else "Scripts/python.exe")


def activated() -> dict[str, str]:
    """The environment variables that activating .venv/ would give, near enough."""
    folders = [VENV, VENV / "Library/bin", VENV / "Scripts"] if os.name == "nt" else [VENV / "bin"]
    path = os.pathsep.join([*map(str, folders), os.getenv("PATH", "")])
    # Packages and kernels in the user's home folder must not hide the course's own.
    return {**os.environ, "PATH": path, "PYTHONNOUSERSITE": "1", "JUPYTER_PREFER_ENV_PATH": "1"}


def hand_over(module: str, *words: str) -> int:
    command = [str(python()), "-m", module, *words]
    if os.name != "nt":
        os.execve(command[0], command, activated())
    signal.signal(signal.SIGINT, lambda *_: None)  # the console sends Ctrl+C to the child too
    return subprocess.call(command, env=activated())


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack a folder's letters
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("\nStopped. Run the same command to start again.")
    except OSError as error:
        sys.exit(f"start.py: {error}")
