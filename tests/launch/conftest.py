import subprocess
import sys
import textwrap

import pytest

from todevice.cli import main


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in the working directory, which is a new one."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, source):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source), encoding="utf-8")

    return write_file


@pytest.fixture
def run_here(capfd):
    """`todevice run` in this process, which has imported torch already: status, stdout, stderr."""
    return lambda *words: (main(["run", *words]), *capfd.readouterr())


@pytest.fixture
def start():
    """Starts `todevice run` as a process of its own."""
    started = []

    def start_run(*words):
        command = [sys.executable, "-m", "todevice", "run", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, **pipes, encoding="utf-8", errors="replace"))
        return started[-1]

    yield start_run
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()
        process.stderr.close()
