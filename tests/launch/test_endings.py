"""No process outlives a run that fails or is killed, and no other process is touched."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal")

WAITER = """
    import os, signal, sys, time

    def wait(name):
        if name == "stubborn":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with open(f"{name}.new", "w") as file:
            file.write(str(os.getpid()))
        os.rename(f"{name}.new", f"{name}.pid")
        time.sleep(120)
        os._exit(0)

    if __name__ == "__main__":
        wait(sys.argv[1] + os.environ.get("RANK", ""))
"""
FAMILY = """
    import os, signal, subprocess, sys, time
    from waiter import wait

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    python = [sys.executable, "waiter.py"]
    subprocess.Popen([*python, "stubborn"], start_new_session=True)
    orphan = f"import subprocess; subprocess.Popen({[*python, 'orphan']})"
    subprocess.run([sys.executable, "-c", orphan])
    if "--stranger" in sys.argv:  # it ignores PYTHONPATH, and so stands for any other program
        subprocess.Popen([sys.executable, "-I", "waiter.py", "stranger"])
    if hasattr(os, "fork") and os.fork() == 0:
        wait("fork")
    while not os.path.exists("fail"):
        time.sleep(0.02)
    raise ValueError("failed")
"""


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.fixture
def waiters(write, tmp_path, monkeypatch):
    """Gives the processes of waiter.py with these names, once they are all waiting."""
    write("waiter.py", WAITER)
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # a killed run cannot remove its folder
    found = []

    def named(*names):
        files = [Path(f"{name}.pid") for name in names]
        assert wait_until(lambda: all(file.exists() for file in files))
        found.extend(psutil.Process(int(file.read_bytes())) for file in files)
        return found[-len(names) :]

    yield named
    for process in filter(is_alive, found):
        process.kill()


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("an exception", 1),
        pytest.param("SIGINT", 130, marks=posix),
        pytest.param("SIGTERM", -15, marks=posix),
        ("killed", None),
    ],
)
def test_the_whole_family_ends(write, start, waiters, ending, status):
    is_orderly = ending in ("an exception", "SIGINT")
    write("family.py", FAMILY)
    run = start("family.py", *["--stranger"] * is_orderly)
    family = waiters(
        "stubborn", "orphan", *["fork"] * hasattr(os, "fork"), *["stranger"] * is_orderly
    )
    if ending == "an exception":
        write("fail", "")
    elif ending == "killed":
        run.kill()
    else:
        run.send_signal(getattr(signal, ending))
    # Not `wait`: an ended process that nobody has waited for must count as ended.
    assert wait_until(lambda: not any(map(is_alive, family)), 30)
    assert run.wait(30) == status or status is None
    if is_orderly:
        assert not list(Path().glob("todevice-run-*"))


def test_the_workers_of_a_killed_torchrun_end(start, waiters):
    run = start("-m", "torch.distributed.run", "--nproc-per-node", "2", "waiter.py", "rank")
    workers = waiters("rank0", "rank1")
    run.kill()
    assert wait_until(lambda: not any(map(is_alive, workers)), 30)


def test_only_what_a_failed_run_started_is_ended(write, run_here, waiters):
    source = """
        import os, subprocess, sys, time
        subprocess.Popen([sys.executable, "waiter.py", sys.argv[1]])
        while not os.path.exists(sys.argv[1] + ".pid"):
            time.sleep(0.02)
        print(open(sys.argv[1] + ".pid").read())
        sys.exit(int(sys.argv[2]))
    """
    write("leave.py", source)
    assert run_here("leave.py", "server", "0")[0] == 0
    (server,) = waiters("server")  # now an older child of this process, in its process group
    status, pid, _ = run_here("leave.py", "worker", "3")
    assert status == 3
    with suppress(psutil.NoSuchProcess):
        assert not is_alive(psutil.Process(int(pid)))
    assert not wait_until(lambda: not is_alive(server), 0.3)


@posix
def test_a_program_that_replaces_itself_goes_on(write, start):
    again = "import time; time.sleep(0.3); print('went on')"
    write(
        "again.py", f"import os, sys; os.execv(sys.executable, [sys.executable, '-c', {again!r}])"
    )
    run = start("again.py")
    assert (*run.communicate(timeout=60), run.returncode) == ("went on\n", "", 0)
