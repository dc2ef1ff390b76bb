"""`torch.profiler` with modelled times.

Torch's own CPU profiler runs, and gives the tree of operators and `record_function` ranges. Each
activity of the clock and each allocation leaves a mark in that tree. Afterwards the simulator's own
branches are cut away, and what remains is laid out anew on the times of the marks.
"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.autograd import DeviceType, ProfilerActivity
from torch.autograd.profiler_util import FunctionEvent, Interval

from todevice.simulator.hardware.allocator import Allocator
from todevice.simulator.hardware.clock import Activity, Clock
from todevice.simulator.hardware.kinds import CUDA
from todevice.simulator.hardware.machine import Machine, running_machine
from todevice.simulator.patches import Original, Patches

_MARK = "todevice mark "
_DISPATCH_LAYER = "PythonDispatchMode"
_OURS = ("PythonFunctionMode", "todevice/simulator", "todevice\\simulator")
_TICK = 0.001  # microseconds, like all times here; torch nests events only if they have a length
_DEFAULT_STREAM = 7  # the number that a real trace gives it
_LOG_LEVEL, _SILENT = "KINETO_LOG_LEVEL", "6"
_CALLS = {"kernel": "cudaLaunchKernel", "copy": "cudaMemcpyAsync", "wait": "cudaStreamSynchronize"}


class _Timed(NamedTuple):
    activity: Activity
    cpu_free_at: float


@dataclass
class _Node:
    event: Any
    children: list["_Node"] = field(default_factory=list)

    @property
    def is_dispatched(self) -> bool:
        return any(child.event.name == _DISPATCH_LAYER for child in self.children)


def _trees(events: list[Any]) -> list[_Node]:
    """`events` come sorted by their start."""
    roots: list[_Node] = []
    stacks: dict[int, list[_Node]] = {}
    for event in events:
        node, stack = _Node(event), stacks.setdefault(event.thread, [])
        while stack and stack[-1].event.time_range.end < event.time_range.end:
            stack.pop()
        (stack[-1].children if stack else roots).append(node)
        stack.append(node)
    return roots


def _pruned(nodes: list[_Node], in_layer: bool = False) -> Iterator[_Node]:
    """In the dispatch layer, all that counts is marks, and operators that came back to it."""
    for node in nodes:
        name = node.event.name
        if name.startswith(_MARK):
            yield node
        elif name == _DISPATCH_LAYER:
            yield from _pruned(node.children, True)
        elif (in_layer and not node.is_dispatched) or any(ours in name for ours in _OURS):
            yield from _pruned(node.children, in_layer)
        else:
            yield _Node(node.event, list(_pruned(node.children)))


def _flattened(nodes: list[_Node]) -> Iterator[Any]:
    for node in nodes:
        if not node.event.name.startswith(_MARK):
            yield node.event
            yield from _flattened(node.children)


def _kernel_name(activity: Activity) -> str:
    if activity.kind == "kernel":
        return f"{activity.name.strip('_')}_kernel"
    if activity.limit == "communication":
        return f"ncclDevKernel_{activity.name}"
    memory = "Pinned" if activity.pinned else "Pageable"
    if activity.source == "cpu":
        return f"Memcpy HtoD ({memory} -> Device)"
    if activity.destination == "cpu":
        return f"Memcpy DtoH (Device -> {memory})"
    return "Memcpy PtoP (Device -> Device)"


class _Session:
    """One stretch of profiling: its marks, and then its events."""

    def __init__(self, profile: Any, machine: Machine) -> None:
        self.device = profile.use_device
        self.shows_operators, self.shows_memory = profile.shows_operators, profile.profile_memory
        self.origin = machine.clock.now
        self.marks: list[_Timed | int] = []  # an int is the bytes of an allocation
        self.freed = sum(gpu.allocator.allocated for gpu in machine.gpus)
        self.events: list[Any] = []
        self._now = 0.0
        self._machine: Machine | None = machine
        self._listening = ExitStack()
        for observers, listener in (
            (Clock.observers, self._on_activity),
            (Allocator.observers, self._on_allocation),
        ):
            observers.append(listener)  # type: ignore[arg-type]
            self._listening.callback(observers.remove, listener)  # type: ignore[arg-type]

    def _on_activity(self, clock: Clock, activity: Activity) -> None:
        if self._machine and clock is self._machine.clock:
            self._mark(_Timed(activity, clock.now))

    def _on_allocation(self, allocator: Allocator, before: int, after: int) -> None:
        self.freed += after - before
        self._mark(after - before)

    def _mark(self, mark: _Timed | int) -> None:
        with torch._C._profiler._RecordFunctionFast(f"{_MARK}{len(self.marks)}"):
            self.marks.append(mark)

    def stop(self) -> None:
        self._listening.close()
        if self._machine:
            self.freed -= sum(gpu.allocator.allocated for gpu in self._machine.gpus)
        self._machine = None

    @property
    def is_modelled(self) -> bool:
        """A profile of the CPU alone keeps its measured times."""
        on_cpu = (isinstance(mark, _Timed) and mark.activity.kind == "cpu" for mark in self.marks)
        return self.device == CUDA.name or not all(on_cpu)

    def parse(self, parse: Original, /, *args: Any, **kwargs: Any) -> list[Any]:
        roots = list(_pruned(_trees(parse(*args, **kwargs))))
        if not self.is_modelled:
            self.events = list(_flattened(roots))
            return self.events
        self.events, self._now = [], 0.0
        for root in roots:
            if root.event.name != "[memory]":  # these do not tell a GPU's memory from the CPU's
                self._lay_out(root, None)
        if self.shows_memory and self.freed:
            self._add("[memory]", self._now, self._now, 0, device_memory_usage=-self.freed)
        for number, mark in enumerate(self.marks if self.device else ()):
            if isinstance(mark, _Timed) and mark.activity.kind in ("kernel", "copy"):
                self._add_kernel(number, mark.activity)
        return self.events

    def _advance(self, seconds: float | None = None) -> float:
        modelled = 0 if seconds is None else (seconds - self.origin) * 1e6
        self._now = round(max(self._now + _TICK, modelled), 3)
        return self._now

    def _add(self, name: str, start: float, end: float, thread: int, **details: Any) -> None:
        details = {"id": -1, "input_shapes": [], "stack": [], "use_device": self.device} | details
        self.events.append(
            FunctionEvent(
                name=name, trace_name=name, thread=thread, start_us=start, end_us=end, **details
            )
        )

    def _add_kernel(self, number: int, activity: Activity) -> None:
        start, end = ((time - self.origin) * 1e6 for time in (activity.start, activity.end))
        gpu, stream = activity.stream[0], _DEFAULT_STREAM + activity.stream[1]
        place = {"device_type": DeviceType.CUDA, "device_index": gpu}
        self._add(_kernel_name(activity), start, end, stream, id=number, **place)

    def _lay_out(self, node: _Node, parent: Any) -> tuple[int, int]:
        """Give an event its modelled times, and return the bytes it took on the CPU and on GPUs."""
        event = node.event
        if event.name.startswith(_MARK):
            number = int(event.name.removeprefix(_MARK))
            if isinstance(mark := self.marks[number], int):
                return 0, mark * self.shows_memory
            self._lay_out_activity(number, *mark, parent, event.thread)
            return 0, 0
        if self.shows_operators:
            self.events.append(event)
        start = self._advance()
        taken = [self._lay_out(child, event) for child in node.children]
        event.time_range = Interval(start, self._advance())
        on_cpu, on_gpus = sum(cpu for cpu, _ in taken), sum(gpus for _, gpus in taken)
        is_innermost = all(child.event.name.startswith(_MARK) for child in node.children)
        if is_innermost and "::" in event.name and not (on_gpus or self._launches(node)):
            on_cpu = max(0, event.cpu_memory_usage)
        event.cpu_memory_usage, event.device_memory_usage = on_cpu, on_gpus
        return on_cpu, on_gpus

    def _launches(self, node: _Node) -> bool:
        marks = (self.marks[int(child.event.name.removeprefix(_MARK))] for child in node.children)
        return any(isinstance(mark, _Timed) and mark.activity.kind == "kernel" for mark in marks)

    def _lay_out_activity(
        self, number: int, activity: Activity, cpu_free_at: float, parent: Any, thread: int
    ) -> None:
        if not self.device or activity.kind == "cpu":
            self._advance(cpu_free_at)
            return
        name, begins = _CALLS[activity.kind], activity.queued
        if activity.kind == "kernel":  # the driver's call is the last part of a launch
            begins += (cpu_free_at - begins) * 2 / 3
        elif activity.name == "synchronize":
            name = "cudaDeviceSynchronize"
        self._add(name, self._advance(begins), self._advance(cpu_free_at), thread, id=number)
        if parent and activity.kind != "wait":
            length = (activity.end - activity.start) * 1e6
            parent.append_kernel(_kernel_name(activity), activity.stream[0], length)


def _chrome_events(event: Any) -> Iterator[dict[str, Any]]:
    # Perfetto counts whole nanoseconds, and drops a span that begins before the last has ended.
    start, end = round(event.time_range.start, 3), round(event.time_range.end, 3)
    place = {"pid": "CPU", "tid": f"thread {event.thread}", "ts": start}
    category = "user_annotation" if event.is_user_annotation else "cpu_op"
    if event.device_type == DeviceType.CUDA:
        place |= {"pid": f"GPU {event.device_index}", "tid": f"stream {event.thread}"}
        category = "gpu_memcpy" if event.name.startswith("Memcpy") else "kernel"
    elif event.name.startswith("cuda") and not event.is_user_annotation:
        category = "cuda_runtime"
    span = {"name": event.trace_name or event.name, "dur": round(end - start, 3)}
    details = {"Input Dims": event.input_shapes} if event.input_shapes else {}
    yield {"ph": "X", "cat": category, **span, **place, "args": details}
    # An arrow leads from each launch to its kernel.
    arrow = {"cat": "ac2g", "name": "ac2g", "id": event.id, **place}
    if event.device_type == DeviceType.CUDA:
        yield {"ph": "f", "bp": "e", **arrow}
    elif category == "cuda_runtime" and not event.name.endswith("Synchronize"):
        yield {"ph": "s", **arrow}


def _export_chrome_trace(profile: Any, path: str, /, *_: Any, **__: Any) -> None:
    profile._ensure_function_events()
    session = profile.session
    events = [each for event in session.events for each in _chrome_events(event)]
    numbers: dict[str, int] = {}
    labels = {}
    for event in events:  # viewers want numbers for processes and threads, and names beside them
        process, thread = event["pid"], event["tid"]
        pid = event["pid"] = numbers.setdefault(process, len(numbers) + 1)
        tid = event["tid"] = numbers.setdefault(f"{process} {thread}", len(numbers) + 1)
        labels["process_name", pid, 0] = process + " (modelled)" * session.is_modelled
        labels["thread_name", pid, tid] = thread
    for (kind, pid, tid), label in labels.items():
        events.append({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": label}})
    trace = {"schemaVersion": 1, "displayTimeUnit": "ms", "traceEvents": events}
    Path(path).write_text(json.dumps(trace), encoding="utf-8")


def _init(init: Original, /, profile: Any, *args: Any, **options: Any) -> None:
    profile.shows_operators = options.get("use_cpu", True)
    init(profile, *args, **options | {"use_cpu": True})
    profile.profiler_kind = torch._C._profiler.ProfilerState.KINETO
    profile.kineto_activities = {ProfilerActivity.CPU}


def _prepare(prepare: Original, profile: Any) -> None:
    """Kineto logs each start and stop to stderr, for which nbgrader would score a check as 0."""
    with ExitStack() as undo:
        if _LOG_LEVEL not in os.environ:  # it is read once, by the first profile
            os.environ[_LOG_LEVEL] = _SILENT
            undo.callback(os.environ.pop, _LOG_LEVEL)
        prepare(profile)


def _start(start: Original, profile: Any) -> None:
    machine = running_machine()
    if not Clock.is_being_measured():
        machine.clock.catch_up()
    start(profile)
    # On the object, because results may be asked for after the machine has stopped.
    profile.session = session = _Session(profile, machine)
    parse = partial(type(profile)._parse_kineto_results, profile)
    profile._parse_kineto_results = partial(session.parse, parse)
    profile.export_chrome_trace = partial(_export_chrome_trace, profile)


def _stop(stop: Original, profile: Any, *exception: Any) -> Any:
    session = getattr(profile, "session", None)
    if session is None:
        return stop(profile, *exception)
    accumulates, profile.acc_events = profile.acc_events, False
    earlier = profile._function_events
    try:
        stop(profile, *exception)
    finally:
        session.stop()
        profile.acc_events = accumulates
    if accumulates:  # torch would have read the session before it was complete
        profile._old_function_events = earlier
        profile._ensure_function_events()
    if session.is_modelled:
        running_machine().warn_once(
            "On the simulated GPU, the profiler's times are modelled, not measured. That goes for "
            "the CPU's times too."
        )
    return False


def _supported_activities() -> set[Any]:
    machine = running_machine()
    has_cuda = machine.kind is CUDA and machine.installed > 0  # it cannot see into a Mac's GPU
    return {ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * has_cuda}


def install(patches: Patches) -> None:
    profile = torch.autograd.profiler.profile
    attrgetter("ProfilerState", "_RecordFunctionFast")(torch._C._profiler)  # all, or no patch
    patches.wrap(profile, "__init__", _init)
    patches.wrap(profile, "_prepare_trace", _prepare)
    patches.wrap(profile, "_start_trace", _start)
    patches.wrap(profile, "__exit__", _stop)
    patches.set(torch.autograd, _supported_activities=_supported_activities)
