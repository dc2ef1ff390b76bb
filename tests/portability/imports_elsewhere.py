"""A script: import our modules and tests again, in a Python stripped of what Windows lacks.

Libraries are imported before the stripping, since their own Windows branches cannot run here.
"""

import importlib
import os
import shutil
import signal
import socket
import sys
import traceback
from pathlib import Path

_MODULES = "fcntl grp pty pwd resource termios"
_NAMES = {
    os: "chown fork getegid geteuid getgid getpgid getuid killpg mkfifo O_NOFOLLOW "
    "O_PATH register_at_fork sched_getaffinity setsid statvfs sysconf uname wait WNOHANG",
    signal: "alarm setitimer SIGALRM SIGCHLD SIGHUP SIGKILL SIGSTOP SIGUSR1 SIGXFSZ",
    socket: "AF_UNIX recv_fds send_fds",
}


def failures(names):
    found = {}
    for name in names:
        try:
            importlib.import_module(name)
        except Exception as error:
            found[name] = error
    return found


def main():
    paths = [*Path("todevice").rglob("*.py"), *Path("tests").rglob("test_*.py")]
    paths += Path("tests").rglob("conftest.py")
    stems = [path.with_suffix("") for path in paths if path.stem != "__main__"]
    names = ["start", *(".".join(stem.parts).removesuffix(".__init__") for stem in stems)]
    # The optional libraries may not be installed, on any system.
    optional = ("tests.libraries.", "todevice.course.site.conf")  # only Sphinx can load the last
    names = sorted(set(names) - {name for name in failures(names) if name.startswith(optional)})
    for name in [name for name in sys.modules if name.split(".")[0] in ("todevice", "tests")]:
        del sys.modules[name]
    del sys.modules["start"]
    sys.modules.update(dict.fromkeys(_MODULES.split()))
    for module, lacking in _NAMES.items():
        for name in lacking.split():
            vars(module).pop(name, None)
    sys.platform = "win32"
    shutil.which = lambda *_, **__: None  # it would now call Windows
    for name, error in failures(names).items():
        places = [f"{at.filename}:{at.lineno}" for at in traceback.extract_tb(error.__traceback__)]
        print(f"{name}: {error!r} at {places[-3:]}", flush=True)
    os._exit(0)  # libraries' exit handlers need what was taken away


if __name__ == "__main__":
    main()
