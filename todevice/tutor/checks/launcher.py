"""The processes of `check.ranks`: a launcher, in torchrun's role, and the ranks that it starts.

The launcher imports torch once and runs no code of the student's, so on Linux it can fork a rank
in milliseconds. It reads a job's folder from its input, and answers with the ranks' exit statuses.
When its input says `null`, or ends because the notebook has died, it ends them all.
"""

import gc
import json
import linecache
import multiprocessing
import os
import pickle
import random
import re
import shutil
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np
import torch

from todevice.language import _, speaking
from todevice.simulator import loopback, simulate
from todevice.simulator.hardware.machine import Machine
from todevice.simulator.lifecycle import running
from todevice.simulator.lines import is_library
from todevice.simulator.patches import Patches
from todevice.tutor.checks.blocks import CheckFailed, NotAnswered, as_unanswered, attach_result
from todevice.tutor.checks.compare import describe
from todevice.tutor.checks.fresh import fresh_machine, warnings_as_output
from todevice.tutor.checks.ranks import Ending, Job
from todevice.tutor.checks.result import CheckResult, CodeLine
from todevice.tutor.notes import note_for
from todevice.tutor.notes.distributed import LOST_A_PEER
from todevice.tutor.notes.frames import LABELS, file_label

_CAN_FORK = sys.platform == "linux"  # macOS's own libraries do not survive it
_LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 2  # after one rank fails, for the others to get as far as they can
_START_SECONDS = {"fork": 5, "spawn": 120}
_FAILED, _BEREFT = 1, 75  # a rank's exit statuses
_KEPT_AS_THEY_ARE = (torch.Tensor, torch.nn.Parameter, torch.device, torch.dtype, torch.Size)


def main() -> NoReturn:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    requests = os.fdopen(os.dup(0), "rb", buffering=0)
    for stream in (0, 1):  # so that no library and no rank can use them
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    orders, sender = multiprocessing.Pipe(duplex=False)
    threading.Thread(target=_pass_on_input, args=(requests, sender), daemon=True).start()
    try:
        if _CAN_FORK:
            _warm_up()
        while order := orders.recv():
            print(json.dumps(_launch(Path(order), orders)), file=replies)
    except Exception as error:  # such as a limit on processes
        print(json.dumps(f"{type(error).__name__}: {error}"), file=replies)
    finally:
        os._exit(0)  # torch takes most of a second to shut down


def _pass_on_input(requests: IO[bytes], sender: Connection) -> None:
    """Windows can wait for a connection and a process together, but not for standard input."""
    for line in requests:
        sender.send(json.loads(line))
    sender.send(None)


def _warm_up() -> None:
    """Do once what every rank would do. No backward pass: autograd's threads forbid a fork."""
    gc.disable()
    import_module("torch._dynamo")  # for optimizers and DistributedDataParallel
    with fresh_machine(simulate()):
        torch.nn.Linear(1, 1).cuda()(torch.ones(1, 1).cuda()).sum().item()
    gc.freeze()  # a collection in a rank would copy every page
    gc.enable()


def _launch(folder: Path, orders: Connection) -> list[int | None]:
    job: Job = pickle.loads((folder / "job").read_bytes())
    method = "fork" if _CAN_FORK and job.machine else "spawn"  # real CUDA does not survive a fork
    context: Any = multiprocessing.get_context(method)
    # As under torchrun, the ranks meet at a store that is ours, and that outlives each of them.
    hosts_store = job.env is None and sys.platform != "win32"
    listener = socket.create_server((_LOOPBACK, 0))
    port = listener.getsockname()[1]
    if not hosts_store:
        listener.close()
    processes, store = [], None
    try:
        for rank in range(job.size):
            variables = _variables(job, rank, port, hosts_store)
            process = context.Process(target=_be_rank, args=(job, rank, variables, folder))
            process.start()
            processes.append(process)
        if hosts_store:  # only now, since it has a thread
            store = torch.distributed.TCPStore(
                _LOOPBACK, port, is_master=True, master_listen_fd=listener.detach()
            )
        _wait_for(processes, orders, job.timeout + _START_SECONDS[method])
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            _end(process)
        del store
        if orders.poll():  # the notebook may have been killed
            shutil.rmtree(folder, ignore_errors=True)


def _variables(job: Job, rank: int, port: int, hosts_store: bool) -> dict[str, str]:
    ours = {"MASTER_ADDR": _LOOPBACK, "MASTER_PORT": str(port), "OMP_NUM_THREADS": "1"}
    torchruns = {
        **dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), str(rank)),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), str(job.size)),
        "GROUP_RANK": "0",
        "GROUP_WORLD_SIZE": "1",
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_USE_AGENT_STORE": str(hosts_store),
    }
    # The notebook may itself have been started by torchrun or Slurm.
    inherited = {
        name: value
        for name, value in job.environment.items()
        if name not in torchruns and not name.startswith("SLURM_")
    }
    return inherited | ours | loopback.DEFAULTS | (torchruns if job.env is None else job.env[rank])


def _wait_for(processes: list[Any], orders: Connection, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (alive := [each for each in processes if each.exitcode is None]) and not orders.poll():
        if any(each.exitcode not in (None, 0, _BEREFT) for each in processes):
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        if time.monotonic() > deadline:
            return
        # In short waits, since a rank's own children keep its sentinel open.
        for ended in set(wait([orders, *(each.sentinel for each in alive)], 0.2)) - {orders}:
            next(each for each in alive if each.sentinel == ended).join(0.2)


def _end(process: Any) -> None:
    process.kill()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # what it started, such as a loader's workers
    process.join()
    process.close()


def _be_rank(job: Job, rank: int, variables: dict[str, str], folder: Path) -> NoReturn:
    if sys.platform != "win32":
        os.setpgid(0, 0)
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(job.directory)
    sys.path[:] = job.path
    loopback.install(Patches())
    multiprocessing.set_start_method(None, force=True)
    for file, (label, lines) in job.cells.items():
        linecache.cache[file], LABELS[file] = (0, None, lines, file), label
    os.dup2(os.open(folder / f"{rank}.stderr", os.O_WRONLY | os.O_CREAT), 2)
    sys.stdout = (folder / f"{rank}.printed").open("w", 1, "utf-8", "backslashreplace")
    with speaking(job.language):
        Rank(job, rank, folder).run()


class Rank:
    def __init__(self, job: Job, number: int, folder: Path) -> None:
        self.job, self.number, self.folder = job, number, folder

    def run(self) -> NoReturn:
        threading.Thread(target=self._watch, daemon=True).start()
        machine = Machine(*self.job.machine) if self.job.machine else None
        failure = None
        # In this order, so that NCCL's parting complaint about an open group is not shown.
        with fresh_machine(running(machine) if machine else nullcontext()), warnings_as_output():
            for seed in (random.seed, np.random.seed, torch.manual_seed):
                seed(self.number)
            try:
                torch.save(_plain(self._call()), self.folder / f"{self.number}.returned")
            except BaseException as error:  # an answer's SystemExit too
                failure = self._explain(error)
            if machine and (race := machine.order.first_race):
                failure = self._explain(CheckFailed(race.describe(self.job.check_file)))
        sys.stdout.flush()
        if failure is None:
            os._exit(0)
        is_bereft = re.match(LOST_A_PEER, failure.error)
        self._report("bereft" if is_bereft else "failed", failure)
        os._exit(_BEREFT if is_bereft else _FAILED)

    def _call(self) -> object:
        function, args = pickle.loads(self.job.call)
        if not self.job.check_file:
            return function(*args)
        # Notes take the outermost file of a traceback for the check's, so let it be that.
        call = compile("function(*args)", self.job.check_file, "eval")
        return eval(call, {"function": function, "args": args})

    def _explain(self, error: Any) -> CheckResult:
        job, who = self.job, _("rank {number} of {size}", number=self.number, size=self.job.size)
        if not isinstance(error, CheckFailed) and job.exercise:
            error = as_unanswered(error, job.exercise, job.check_file) or error
        if isinstance(error, NotAnswered):
            return error.result
        if isinstance(error, CheckFailed):
            return replace(
                error.result,
                message=_("On {rank}: {message}", rank=who, message=error.result.message).rstrip(),
            )
        note_for(error, in_check=bool(job.check_file))
        attach_result(error, "", job.check_file, rank=who)
        return error.check_result()

    def _watch(self) -> NoReturn:
        """Ends this process if its launcher dies, or its time runs out."""
        launcher = multiprocessing.parent_process()
        assert launcher
        launcher.join(self.job.timeout)
        if launcher.is_alive():
            frame = sys._current_frames().get(threading.main_thread().ident or 0)
            lines = tuple(
                CodeLine(file_label(file), number, name, code or "")
                for file, number, name, code in traceback.extract_stack(frame)
                if file not in (self.job.check_file, "<string>") and not is_library(file)
            )
            self._report("stuck", CheckResult("failed", lines=lines))
            time.sleep(_GRACE_SECONDS / 4)  # so that the others are found where they wait
        os._exit(_FAILED)

    def _report(self, ending: Ending, result: CheckResult) -> None:
        with suppress(FileExistsError), (self.folder / f"{self.number}.failure").open("x") as file:
            json.dump([ending, asdict(result)], file)


def _plain(value: Any) -> Any:
    """`value`, made of the types that `torch.load` reads without running any code."""
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tolist()
    if value is None or type(value) in _KEPT_AS_THEY_ARE:
        return value
    if isinstance(value, dict):
        return {_plain(key): _plain(each) for key, each in value.items()}
    for kind in (list, tuple, set):
        if isinstance(value, kind):
            return kind(map(_plain, value))
    for simple in (bool, int, float, str):
        if isinstance(value, simple):
            return simple(value)
    if value is ...:
        raise NotAnswered()
    raise CheckFailed(
        _(
            "The result holds {value}, which cannot leave its process. Tensors, numbers, text, and "
            "lists and dicts of these can.",
            value=describe(value),
        )
    )
