"""What a kernel's process starts with, whether it is forked or spawned.

That is a short list of environment variables, the modules that are imported before its first cell,
and the limits that the operating system keeps.
"""

import os
import random
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from todevice.engine.verdict import Limits

PACKAGE = Path(os.path.abspath(__file__)).parents[2]
START_SECONDS = 300  # the first kernel waits for torch to be imported, perhaps from a cold disk
KILLED = "it was ended by SIGKILL"  # as when the computer runs out of memory

_INHERITED = (
    *("PATH", "HOME", "LANG", "LC_ALL", "TZ", "MPLCONFIGDIR", "XDG_CACHE_HOME"),
    *("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE"),
    *("SYSTEMROOT", "WINDIR", "COMSPEC", "PATHEXT", "USERPROFILE", "APPDATA", "USERNAME"),
    *("TMPDIR", "TEMP", "TMP", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
)
_FIXED = {
    "TODEVICE_BACKEND": "simulated",
    "NBGRADER_EXECUTION": "autograde",  # nbgrader's own sign, at which `progress()` does nothing
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "KMP_INIT_AT_FORK": "FALSE",  # LLVM's OpenMP registers by pid, and every sandbox has a pid 1
    "MALLOC_ARENA_MAX": "2",  # each arena reserves address space, which the memory limit counts
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "HF_HUB_OFFLINE": "1",
    "PIP_NO_INDEX": "1",
    "PIP_DRY_RUN": "1",
}
_OPEN_FILES = 1024

# IPython imports all but the first as it starts, or at its first traceback.
KERNEL = (
    "todevice.engine.kernel.app",
    "IPython.core.completerlib",
    "IPython.core.magics",
    "IPython.extensions.storemagic",
    "ipykernel.debugger",
    "pygments.formatters.terminal256",
)
# What a verdict rests on. Importing these first lets the guard see them before a student can.
GUARDED = (
    "todevice",
    "todevice.simulator",
    "todevice.tracing.recording",
    "todevice.tutor.checks.assertions",
    "todevice.tutor.checks.blocks",
    "todevice.tutor.checks.budgets",
    "todevice.tutor.checks.compare",
    "todevice.tutor.checks.fresh",
    "todevice.tutor.checks.launcher",
    "todevice.tutor.checks.ranks",
    "todevice.tutor.checks.result",
    "todevice.tutor.checks.truths",
    "todevice.tutor.pictures.trace",
    "todevice.tutor.search",
)
LIBRARY = (*GUARDED, "todevice.tutor.pictures.where", "todevice.tutor.session", "numpy.random")
# Slow to import, by the word in a lesson's code that calls for them.
_SLOW_IMPORTS = {
    "torch": (*LIBRARY, "numpy.ma"),
    "todevice": LIBRARY,
    "optim": ("torch._dynamo",),
    "torchvision": ("torchvision", "todevice.data"),
    "matplotlib": (
        "matplotlib.pyplot",
        "matplotlib.backends.backend_agg",
        "matplotlib_inline.backend_inline",
    ),
}


class KernelProcess(Protocol):
    connection: dict[str, Any]  # as in a Jupyter connection file
    pid: int  # of the kernel's parent, which only watches it

    def ending(self) -> str | None:
        """How the kernel died, or None while it lives."""

    def close(self) -> None:
        """End the kernel and all that it started, and remove its scratch folder."""


def variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | _FIXED


def imports_for(code: str) -> list[str]:
    """What to import once, for all the kernels that will run this code."""
    return [name for word, names in _SLOW_IMPORTS.items() if word in code for name in names]


def preload(modules: Iterable[str]) -> None:
    """Only imports: a process that has run one parallel operator hangs its forked children."""
    sys.modules["debugpy"] = None  # type: ignore[assignment]  # slow to load, and nobody debugs
    for name in modules:
        import_module(name)


def reseed() -> None:
    """Forked kernels would otherwise all draw the same numbers."""
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def apply_limits(limits: Limits, *, count_processes: bool) -> None:
    """`count_processes` needs a user namespace: outside one, all of the user's processes count."""
    if sys.platform == "win32":
        return
    import resource

    wanted = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_FSIZE: limits.disk_bytes,
        resource.RLIMIT_NOFILE: _OPEN_FILES,
    }
    if count_processes:
        wanted[resource.RLIMIT_NPROC] = limits.processes
    if sys.platform == "linux":
        # On top of what is mapped already: a CUDA build's libraries alone take gigabytes.
        pages = int(Path("/proc/self/statm").read_bytes().split()[0])
        wanted[resource.RLIMIT_AS] = pages * resource.getpagesize() + limits.memory_bytes
        with suppress(OSError):  # should the machine run out, this process goes first
            Path("/proc/self/oom_score_adj").write_bytes(b"1000")
    for kind, value in wanted.items():
        hard = resource.getrlimit(kind)[1]
        value = value if hard == resource.RLIM_INFINITY else min(value, hard)
        resource.setrlimit(kind, (value, value))


def python_command(module: str, *arguments: str) -> list[str]:
    """Call `main()` of a module in this folder, from this very copy of the package."""
    code = (
        "import sys; folder = sys.argv.pop(1); folder in sys.path or sys.path.insert(0, folder); "
        f"from {__package__}.{module} import main; main()"
    )
    return [sys.executable, "-P", "-c", code, str(PACKAGE.parent), *arguments]


def forget_openmp(pid: int) -> None:
    """LLVM's OpenMP leaves a file for each process that does not exit in the ordinary way."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.unlink(f"/dev/shm/__KMP_REGISTERED_LIB_{pid}_{os.getuid()}")


def describe_exit(code: int) -> str:
    if code < 0 and -code in set(signal.Signals):
        return f"it was ended by {signal.Signals(-code).name}"
    return f"it exited with status {code}"
