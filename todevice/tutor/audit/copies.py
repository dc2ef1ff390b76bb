"""`repeated-copy`: a line uploads the same data again and again, or makes many tiny copies."""

import re
import weakref
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from todevice.language import N_
from todevice.simulator.hardware.call import thread
from todevice.simulator.hardware.clock import Activity
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import gpu_of
from todevice.tutor.audit import source
from todevice.tutor.audit.report import Finding
from todevice.tutor.audit.source import Stack
from todevice.tutor.audit.steps import Steps
from todevice.tutor.audit.variables import checksum, is_plain
from todevice.tutor.words import size_text, time_text

FROM_LOADER = "_from_loader"  # marks a storage
_MOVES = {"to", "cuda", "cpu", "copy_", "type", "type_as", "tensor", "as_tensor"}
_CONSTANTS = re.compile(
    r"torch\.((zeros|ones|full|eye|arange|linspace)\(|\w*[tT]ensor\([-\d.e, \[\]]+(\)|dtype))"
)
_TINY = 4096  # bytes, which take less time to cross than a copy takes to start
_MOST_COMPARED = 32  # of one line's uploads, since comparing reads them whole
_BURST, _LONG_BURST, _FEWEST_BURSTS = 16, 256, 3
_MOST_KERNELS = 2  # between the copies of a burst

_SAME = (
    N_("This line uploads the same data again and again."),
    N_("{count} copies of {size} each, which take {time} in all."),
    N_("Put the tensor on the GPU once, before the loop. In a model, use `register_buffer`."),
)
_MANY = (
    N_("This line makes many tiny copies, up to {burst} in a row."),
    N_("{count} copies of {size} each, which take {time} in all."),
    N_("Join the pieces first, as with `torch.stack`, and copy them as one tensor."),
)


@dataclass
class _Copies:
    """Those of one call in the user's code."""

    count: int = 0
    nbytes: int = 0
    seconds: float = 0
    first_step: int = 0
    last_step: int = 0
    repeats: int = 0
    contents: object = None  # of the latest, with its storage and address
    storage: Any = None
    address: int = 0
    burst: int = 0
    longest_burst: int = 0
    bursts: int = 0
    work: int = 0  # how much the GPU had been given by the latest


class RepeatedCopies:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._copies: dict[Stack, _Copies] = defaultdict(_Copies)
        self._work = 0

    def on_kernel(self) -> None:
        self._work += 1

    def on_model_or_read(self) -> None:
        """The next copy may depend on this, so it could not have been joined to the last."""
        self._work += _MOST_KERNELS + 1

    def on_copy(self, copy: Activity) -> None:
        call = thread.call
        if call is None or getattr(call.function, "__name__", "") not in _MOVES:
            return
        if "cpu" not in (copy.source, copy.destination) or not source.is_users_own_call():
            return
        stack = source.current_stack()
        own = self._copies[stack]
        own.first_step = own.first_step if own.count else self._steps.count
        own.last_step = self._steps.count
        own.count, own.nbytes = own.count + 1, own.nbytes + copy.nbytes
        own.seconds += copy.end - copy.start
        goes_on = self._work - own.work <= _MOST_KERNELS
        own.burst = 0 if copy.nbytes > _TINY else own.burst + 1 if goes_on else 1
        own.bursts += own.burst == _BURST
        own.longest_burst, own.work = max(own.longest_burst, own.burst), self._work
        if copy.source == "cpu" and own.count <= _MOST_COMPARED:
            with torch._C.DisableTorchFunction():
                is_second = call.function is Tensor.copy_
                data = next(iter(call.args[is_second:]), None)
                own.repeats += _is_repeat(own, data, copy, stack)

    def findings(self) -> Iterator[Finding]:
        for stack, own in self._copies.items():
            steps = own.last_step - own.first_step
            # Once in each epoch, as for a validation set, is too seldom to matter.
            is_often = own.count >= (max(3, 0.9 * steps) if steps else 8)
            if is_often and own.repeats >= 0.9 * (min(own.count, _MOST_COMPARED) - 1):
                sentences = _SAME
            elif own.bursts >= _FEWEST_BURSTS or own.longest_burst >= _LONG_BURST:
                sentences = _MANY
            else:
                continue
            yield source.finding(
                "repeated-copy",
                source.line_of(stack),
                *sentences,
                weight=own.seconds,
                count=f"{own.count:,}",
                burst=f"{own.longest_burst:,}",
                size=size_text(own.nbytes / own.count),
                time=time_text(own.seconds),
            )


def _is_repeat(own: _Copies, data: Any, copy: Activity, stack: Stack) -> bool:
    is_owner = True
    if isinstance(data, np.ndarray):
        contents: object = hash(data.tobytes())
        storage: Any = data.base if isinstance(data.base, np.ndarray) else data
        address = data.ctypes.data
    elif is_plain(data) and gpu_of(data) is None:
        storage, address = data.untyped_storage(), data.data_ptr()
        is_owner = storage.resizable()
        if FROM_LOADER in vars(storage):  # a batch, even if it equals the last
            return False
        contents = checksum(data)
    else:
        return False
    contents = contents, data.shape, copy.destination
    is_equal, earlier, earlier_address = contents == own.contents, own.storage, own.address
    own.contents, own.storage, own.address = contents, weakref.ref(storage), address
    if not is_equal:
        return False
    if earlier() is not None:  # equal parts of a data set are still different data
        return earlier() is storage and address == earlier_address
    if data.ndim and len(data) > 1 and not is_owner and address == earlier_address:
        return True  # the same array, which `from_numpy` has wrapped again
    # It was made anew. Small values, and the zeros of `--no-compute`, can be equal by chance.
    is_telling = copy.nbytes >= _TINY and running_machine().computes
    return is_telling or bool(_CONSTANTS.search(source.line_of(stack).code))
