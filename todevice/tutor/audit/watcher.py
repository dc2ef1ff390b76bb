"""Watches one process: it listens to the clock, models, backward passes, optimizers and loaders.

It passes what it sees to the rules, stops the program after enough steps, and makes the report.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils.data import dataloader

from todevice.language import N_, _
from todevice.simulator.hardware.clock import Activity, Clock
from todevice.simulator.hardware.machine import Machine, running_machine
from todevice.simulator.hardware.order import Order, Race
from todevice.simulator.hardware.residence import gpu_of, tensors_in
from todevice.simulator.lifecycle import is_in_block
from todevice.simulator.patches import Original, Patches
from todevice.tracing.recording import Pool
from todevice.tutor.audit import source
from todevice.tutor.audit.copies import FROM_LOADER, RepeatedCopies
from todevice.tutor.audit.excerpt import EarlySteps
from todevice.tutor.audit.graphs import UnusedGraphs, graph_of
from todevice.tutor.audit.growth import GrowingMemory
from todevice.tutor.audit.loaders import SlowLoaders
from todevice.tutor.audit.report import LESSONS, AuditReport, Finding, worst_first
from todevice.tutor.audit.steps import Steps
from todevice.tutor.audit.variables import is_plain
from todevice.tutor.audit.waits import NeedlessWaits
from todevice.tutor.audit.weights import Weights
from todevice.tutor.pictures.trace import Trace
from todevice.tutor.words import listed

_RACE = (
    N_("{problem} The other use is in {file}, line {number}: `{code}`"),
    N_("On a real GPU this can give wrong numbers, with no error."),
    N_("Add {cure}"),
)
_UNKNOWN_RULE = N_(
    "The comment in {file}, line {number} names `{rule}`, which is no rule. The rules: {rules}."
)
_IN_BLOCK = N_(
    "Code inside `todevice.simulate()` or a check has its own machine, and is not audited."
)
_NEVER_STEPPED = N_("The program ran backward passes, but its optimizer never took a step.")


class EnoughSteps(SystemExit):
    """Ends the program with status 0, past any `except Exception`."""


class _Nesting(threading.local):
    models = 0


class _OwnMachineTrace(Trace):
    """A `simulate` block, as in a lesson's check, is an experiment on another machine."""

    def _on_activity(self, clock: Clock, activity: Activity) -> None:
        if not is_in_block():
            super()._on_activity(clock, activity)

    def _on_allocation(self, pool: Pool, before: int, after: int) -> None:
        if not is_in_block():
            super()._on_allocation(pool, before, after)


def _around(watch: Callable[..., Any], original: Original, /, *args: Any, **kwargs: Any) -> Any:
    """`watch` is a generator. It yields while the original runs, and is sent its result."""
    watching = _not_watching() if is_in_block() else watch(*args, **kwargs)
    next(watching)
    try:
        result = original(*args, **kwargs)
    except BaseException as error:
        watching.close()
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # not this frame
        raise
    with suppress(StopIteration):
        watching.send(result)
    return result


def _not_watching() -> Any:
    yield


class Watcher:
    def __init__(self, most_steps: int | None = None) -> None:
        self._most_steps = most_steps
        self._listening = ExitStack()
        self.on_first_work: Callable[[], object] = lambda: None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """A machine has to be running."""
        with Patches() as patches:
            for owner, name, watch in (
                (nn.Module, "_call_impl", self._forward),
                (torch.autograd, "_engine_run_backward", self._backward),
                (Optimizer, "__init__", self._new_optimizer),
                (dataloader.DataLoader, "__init__", self._new_loader),
                (dataloader._BaseDataLoaderIter, "__init__", self._new_iterator),
                (dataloader._BaseDataLoaderIter, "__next__", self._batch),
                (nn.Parameter, "__new__", self._new_parameter),
            ):
                patches.wrap(owner, name, partial(_around, watch))
            patches.enter_context(register_optimizer_step_pre_hook(self._before_update))
            patches.enter_context(register_optimizer_step_post_hook(self._after_update))
            Order.observers.append(self._on_race)
            patches.callback(Order.observers.remove, self._on_race)
            patches.set(Clock, onlookers=2)  # the watcher and its trace
            patches.callback(self.end)
            self.begin()
            yield

    def begin(self) -> None:
        """Forget all that was seen, as a forked process must."""
        self.end()
        self._machine, self._trace = running_machine(), _OwnMachineTrace()
        self._steps = steps = Steps(self._trace)
        self._early_steps = EarlySteps(self._trace)
        self._waits, self._copies = NeedlessWaits(), RepeatedCopies(steps)
        self._graphs, self._growth = UnusedGraphs(steps), GrowingMemory()
        self._weights, self._loaders = Weights(), SlowLoaders()
        self._races: dict[object, Finding] = {}
        self._nesting = _Nesting()
        self._updated: set[int] = set()  # the optimizers that have taken part in this step
        self._usually_updated: set[int] = set()
        self._has_optimizer = self._has_backward = self.has_worked = self.has_stopped = False
        self._saw_block = False
        self._listening.enter_context(self._trace)
        Clock.observers.append(self._on_activity)
        self._listening.callback(Clock.observers.remove, self._on_activity)

    def end(self) -> None:
        with suppress(ValueError):  # a loader's worker has dropped the clock's observers already
            self._listening.close()

    def _note_work(self) -> None:
        if not self.has_worked and torch.utils.data.get_worker_info() is None:
            self.has_worked = True
            self.on_first_work()

    def _on_activity(self, clock: Clock, activity: Activity) -> None:
        if is_in_block():
            self._saw_block = True
            return
        self._steps.operators += activity.limit != "loading"
        if activity.kind == "kernel":
            self._note_work()
            self._copies.on_kernel()
        elif activity.kind == "copy":
            self._note_work()
            self._waits.on_copy(activity)
            self._copies.on_copy(activity)
        elif activity.kind == "wait" and Machine.running:
            self._waits.on_wait(activity)
            if activity.name != "copy":
                self._copies.on_model_or_read()

    def _on_race(self, race: Race) -> None:
        if is_in_block():
            return
        here, other = (race.second, race.first) if race.second.number else (race.first, race.second)
        values: Any = {"number": other.number, "code": other.code, "problem": _(race.problem)}
        values |= {"file": os.path.basename(other.file), "cure": race.what_is_missing()}
        self._races.setdefault(here, source.finding("race", here, *_RACE, **values))

    def _new_parameter(self, /, *args: Any, **kwargs: Any) -> Any:
        self._weights.on_parameter((yield), in_forward=self._nesting.models > 0)

    def _new_optimizer(self, optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
        yield
        self._note_optimizer(optimizer)
        self._updated.clear()  # what follows is another step, of another loop

    def _note_optimizer(self, optimizer: Optimizer) -> None:
        self._weights.optimizers.add(optimizer)
        if not self._has_optimizer:  # from now on, a backward pass is no step
            self._has_optimizer, self._steps.count = True, 0

    def _new_loader(self, loader: Any, /, *args: Any, **kwargs: Any) -> Any:
        yield
        self._loaders.on_loader(loader)

    def _new_iterator(self, batches: Any, /, loader: Any) -> Any:
        yield
        self._loaders.on_iterator(batches, loader)

    def _batch(self, batches: Any) -> Any:
        clock = running_machine().clock
        start, is_first = clock.now, batches._num_yielded == 0
        self._steps.starts_workers |= is_first and batches._num_workers > 0
        batch = yield
        self._loaders.on_batch(batches, clock.now - start)
        self._copies.on_model_or_read()
        with torch._C.DisableTorchFunction():
            for tensor in filter(is_plain, torch.utils._pytree.tree_leaves(batch)):
                vars(tensor.untyped_storage())[FROM_LOADER] = True

    def _forward(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        nesting = self._nesting
        if nesting.models or torch._C._current_graph_task_id() != -1 or not Machine.running:
            yield
            return
        self._stop_again()
        gpus = Machine.running.gpus
        first, before = torch.autograd._get_sequence_nr(), sum(g.allocator.allocated for g in gpus)
        nesting.models += 1
        try:
            yield
        finally:
            nesting.models -= 1
        if torch._C._are_functorch_transforms_active():
            return
        with torch._C.DisableTorchFunction():
            weight = next(nn.Module.parameters(model), None)
            if weight is None:
                return
            self._weights.on_inputs(tensors_in((args, tuple(kwargs.values()))))
            if not gpu_of(weight):
                return
        self._weights.uses_gpu = True
        self._loaders.on_gpu_work()
        self._copies.on_model_or_read()
        nodes = range(first, torch.autograd._get_sequence_nr())
        if nodes and torch.is_grad_enabled() and source.is_users_own_call("_wrapped_call_impl"):
            held = sum(gpu.allocator.allocated for gpu in gpus) - before
            self._graphs.on_forward(model, nodes, max(held, 0))

    def _backward(self, outputs: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._stop_again()
        self._note_work()
        inputs, accumulates = kwargs.get("inputs", args[3:4]), kwargs.get("accumulate_grad")
        is_outermost = torch._C._current_graph_task_id() == -1
        with torch._C.DisableTorchFunction():
            roots = [each.grad_fn if isinstance(each, Tensor) else each.node for each in outputs]
            nodes = graph_of(roots)
            self._graphs.on_backward(nodes)
            if accumulates:
                leaves = [
                    node.variable for node in nodes if type(node).__name__ == "AccumulateGrad"
                ]
                self._weights.on_backward([t for t in tensors_in(inputs) if t.is_leaf] or leaves)
                self._growth.on_backward(nodes)
            elif not torch._C._are_functorch_transforms_active():
                self._weights.on_inputs(tensors_in(inputs))
        yield
        self._has_backward |= bool(accumulates)
        if self._weights.uses_gpu:
            self._loaders.on_gpu_work()
        if accumulates and is_outermost and not self._has_optimizer:
            self._end_step()
            if self._steps.count == self._most_steps:
                self._stop()

    def _before_update(self, optimizer: Optimizer, *call: Any) -> None:
        if is_in_block():
            return
        self._stop_again()
        self._note_optimizer(optimizer)
        if id(optimizer) in self._updated and self._steps.count == self._most_steps:
            self._stop()

    def _after_update(self, optimizer: Optimizer, *call: Any) -> None:
        if is_in_block() or _is_inner_update():
            return
        if id(optimizer) in self._updated or not self._updated:
            self._usually_updated, self._updated = self._updated, set()
            self._end_step()
            with torch._C.DisableTorchFunction():
                self._weights.on_step()
        self._updated.add(id(optimizer))
        is_enough = self._most_steps and self._steps.count >= self._most_steps
        if is_enough and self._updated >= self._usually_updated:
            self._stop()

    def _end_step(self) -> None:
        self._note_work()
        loop = self._steps.end_one(source.current_stack())
        self._early_steps.on_step(self._steps.count)
        self._waits.on_step(loop)
        self._copies.on_model_or_read()
        with torch._C.DisableTorchFunction():
            self._growth.on_step(loop)

    def _stop(self, *trace_event: object) -> NoReturn:
        self.has_stopped = True
        raise EnoughSteps(0)

    def _stop_again(self) -> None:
        """A bare `except` has swallowed the stop. So the handler's own lines raise it too."""
        if self.has_stopped:
            sys.settrace(lambda *event: None)
            for frame in source.users_frames():
                frame.f_trace = self._stop_at_a_line
            self._stop()

    def _stop_at_a_line(self, frame: Any, event: str, value: object) -> Any:
        return self._stop() if event == "line" else self._stop_at_a_line

    def report(self, failed: bool = False) -> AuditReport:
        """Call it once the watching is over."""
        steps, trace, loop = self._steps, self._trace, self._steps.main_loop()
        spent = loop.usual_step() if loop else steps.spent()
        found = [
            *self._races.values(),
            *self._weights.findings(spent.total()),
            *self._growth.findings(),
            *self._loaders.findings(spent),
            *self._graphs.findings(is_cut_short=failed or self.has_stopped),
            *self._copies.findings(),
            *self._waits.findings(),
        ]
        report = AuditReport(
            card=self._machine.card.name,
            card_memory=self._machine.memory if self._machine.installed else 0,
            peak_memory=int(trace.peak_memory),
            steps=steps.count,
            step_time=spent.total() if loop else None,
            time=float(trace.time),
            limit=spent.most_common(1)[0][0] if spent else None,
            failed=failed,
            stopped=self.has_stopped,
            pictures={"timeline": self._early_steps.timeline().svg, "memory": trace.memory().svg},
        )
        if self._has_backward and self._has_optimizer and not (steps.count or failed):
            report.remarks.append(_(_NEVER_STEPPED))
        if self._saw_block:
            report.remarks.append(_(_IN_BLOCK))
        for each in worst_first(each for each in found if each.line):
            rules = source.ignored_rules(each.source, each.line)
            if each.rule in rules:
                report.ignored += 1
                continue
            report.findings.append(each)
            report.remarks += [
                _(
                    _UNKNOWN_RULE,
                    file=os.path.basename(each.source),
                    number=each.line,
                    rule=rule,
                    rules=listed(LESSONS),
                )
                for rule in sorted(rules - LESSONS.keys())
            ]
        return report


def _is_inner_update() -> bool:
    """Whether this `step` was called by another optimizer's, as by one that wraps or extends it."""
    frame: Any = sys._getframe(2)
    wrapper = frame.f_code
    while frame := frame.f_back:
        if frame.f_code is wrapper:
            return True
    return False
