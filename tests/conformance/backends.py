"""The machines that answer cases. Each yields one answer a case, in order.

The simulator gives a fresh machine in-process. Real CUDA cannot be reset, so there the cases run
in children forked from a parent that never touches CUDA, and a child's death costs one case.
"""

import ctypes
import faulthandler
import gc
import importlib
import multiprocessing
import os
import re
import signal
import subprocess
import sys
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import torch

from .case import LEFT_OUT, RAISES, describe_error

REPOSITORY = Path(__file__).parents[2]
CUDA_PYTHON = "TODEVICE_CUDA_PYTHON"
MPS_FALLBACK = "PYTORCH_ENABLE_MPS_FALLBACK"
DEFAULT_MEBIBYTES = 16384
SECONDS_PER_CASE = 60
DIED = RAISES + "ProcessDied"


@contextmanager
def torch_settings_restored():
    """Undo what a case may change outside the machine, which a forked child need not do."""
    environment = dict(os.environ)
    cudnn = torch.backends.cudnn
    flags = cudnn.enabled, cudnn.benchmark, cudnn.deterministic
    dtype, rng_state = torch.get_default_dtype(), torch.get_rng_state()
    try:
        with torch.enable_grad():
            yield
    finally:
        cudnn.enabled, cudnn.benchmark, cudnn.deterministic = flags
        torch.set_default_dtype(dtype)
        torch.set_rng_state(rng_state)
        if os.environ != environment:
            os.environ.clear()
            os.environ.update(environment)


def _baseline(case):
    return [case.on_plain_cpu()] if case.on_plain_cpu else []


def _answer(case, *baseline):
    try:
        return case.ask(*baseline)
    except Exception as error:
        return describe_error(error)


def on_simulator(cases):
    import todevice

    for case in cases:
        memory = f"{case.mebibytes or DEFAULT_MEBIBYTES}MiB"
        baseline = _baseline(case)
        machine = {"mps": True} if case.mps else {"gpus": case.gpus, "memory": memory}
        with torch_settings_restored():
            os.environ[MPS_FALLBACK] = str(int(case.falls_back))
            with todevice.simulate(**machine):
                answer = _answer(case, *baseline)
        yield answer


def on_simulator_surviving_crashes(cases):
    """For the command line, where one segmentation fault should not hide the other answers."""
    if sys.platform != "linux":
        return on_simulator(cases)
    importlib.import_module("todevice.simulator")
    sharing = [replace(case, needs_fresh_process=False) for case in cases]
    return _in_children(sharing, lambda case: None, lambda case: next(on_simulator([case])), DIED)


def on_reference(cases):
    def prepare(case):
        os.environ["REFERENCE_GPUS"] = str(case.gpus)
        os.environ["REFERENCE_MIB"] = str(case.mebibytes or DEFAULT_MEBIBYTES)

    def answer(case):
        if case.reference_cannot:
            return LEFT_OUT + case.reference_cannot
        text = _answer(case)
        if text.startswith(RAISES) and re.search("cusolver|cusparse|info == 0", text, re.I):
            return LEFT_OUT + "needs a solver or sparse library"
        return text

    _get_ready_to_fork()
    yield from _in_children(cases, prepare, answer, LEFT_OUT + "kills the reference")


def on_gpu(cases):
    count = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
    available = int(subprocess.run(count, capture_output=True, check=True).stdout)
    if not available:
        sys.exit(f"{sys.executable} sees no GPU. Try --on simulator or --on reference.")
    names = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(available)))

    def prepare(case):
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(names.split(",")[: case.gpus])
        # Values are compared with the CPU's, which has no TF32.
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
        # The workspace's size depends on the card. This is the simulated card's.
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:2:16:8"

    def answer(case):
        if case.gpus > available:
            return LEFT_OUT + f"needs {case.gpus} GPUs"
        if case.mebibytes:
            return LEFT_OUT + "needs a GPU of a given size"
        return _answer(case, *_baseline(case))

    _get_ready_to_fork()
    yield from _in_children(cases, prepare, answer, DIED)


def on_mps(cases):
    """Metal does not survive a fork, and some kernels abort: each case has a new process."""
    if not torch.backends.mps.is_available():
        sys.exit(f"{sys.executable} sees no Apple GPU. Try --on simulator --only mac.")
    for case in cases:
        with (
            mock.patch.dict(os.environ, {MPS_FALLBACK: str(int(case.falls_back))}),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child,
        ):
            try:
                answer = child.submit(_answer, case).result()
            except BrokenProcessPool:
                answer = DIED
        yield answer


def _get_ready_to_fork():
    # Optimizers and statements import these on first use, which would cost every child seconds.
    with mock.patch("torch.cuda.is_available", return_value=False):
        importlib.import_module("torch._dynamo")
        importlib.import_module("torchvision")
    gc.freeze()  # Or each child's first collection copies the whole heap.
    child = os.fork()
    if not child:
        os._exit(torch.cuda._is_in_bad_fork())
    if os.waitpid(child, 0)[1]:
        sys.exit("Listing the cases touched CUDA, so no forked child could use it.")


def _in_children(cases, prepare, answer, on_death):
    # Cases for the same number of GPUs run together, so that they can share a process.
    queue = sorted(cases, key=lambda case: (case.needs_fresh_process, case.gpus))
    answers = []
    while len(answers) < len(queue):
        reader, writer = os.pipe()
        sys.stdout.flush()
        child = os.fork()
        if not child:
            _serve(queue[len(answers) :], prepare, answer, writer)
        os.close(writer)
        with open(reader, encoding="utf-8") as pipe:
            lines = pipe.read().splitlines()
        # The empty line is the child's goodbye.
        answers += lines[:-1] if lines[-1:] == [""] else [*lines, on_death]
        os.waitpid(child, 0)
    by_key = {case.key: text for case, text in zip(queue, answers, strict=True)}
    return [by_key[case.key] for case in cases]


def _serve(cases, prepare, answer, writer):
    """Answer the first case, and those after it that can share its process. Never returns."""
    try:
        faulthandler.disable()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        first = cases[0]
        prepare(first)
        with open(writer, "w", encoding="utf-8", buffering=1) as lines:
            for case in cases:
                if case is not first and (case.needs_fresh_process or case.gpus != first.gpus):
                    break
                signal.alarm(SECONDS_PER_CASE)
                text = answer(case)
                print(text, file=lines)
                # These CUDA errors last until the process ends.
                if case.needs_fresh_process or re.search("device-side assert|illegal", text):
                    break
            print(file=lines)
    finally:
        os._exit(0)


def reference_runtime():
    """The preloaded runtime.cpp, or None if this process is not under the reference."""
    if sys.platform != "linux":
        return None
    process = ctypes.CDLL(None)
    return process if hasattr(process, "reference_sync_count") else None


def reference_command(*python_arguments):
    """The command that runs Python under the reference, or None if no CUDA build is named."""
    python = os.environ.get(CUDA_PYTHON)
    run = Path(__file__).parent / "reference" / "run"
    return ["bash", str(run), python, *python_arguments] if python else None


BACKENDS = {
    "simulator": on_simulator_surviving_crashes,
    "reference": on_reference,
    "gpu": on_gpu,
    "mps": on_mps,
}
