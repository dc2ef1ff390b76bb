"""`torch.fft` in half precision, which C++ refuses for a CPU tensor before any operator runs.

It allows it for a meta tensor. So a call on one gives the dtype and the sizes that cuFFT would be
asked for, and the values are computed in float32.
"""

from typing import Any

import torch
from torch import Tensor

from todevice.simulator.calls.handlers import handles
from todevice.simulator.hardware.call import Call
from todevice.simulator.hardware.kinds import CUDA
from todevice.simulator.hardware.machine import running_machine
from todevice.simulator.hardware.residence import gpu_of
from todevice.simulator.operators.kernels import FOURIER, check_signal_sizes
from todevice.simulator.operators.operator import EagerMode, describe
from todevice.simulator.tracebacks import hidden

_KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")


class _CheckingSizes(EagerMode):
    @hidden
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (operator := describe(func)).name in FOURIER and running_machine().kind is CUDA:
            check_signal_sizes(operator, args)
        return func(*args, **(kwargs or {}))


@handles(*(getattr(torch.fft, kind + dims) for kind in _KINDS for dims in ("", "2", "n")))
def _transform(call: Call, /, input: Tensor, *args: Any, out: Any = None, **kwargs: Any) -> Tensor:
    if input.dtype not in (torch.float16, torch.bfloat16) or gpu_of(input) is None:
        return call.proceed()
    with torch.inference_mode(False), _CheckingSizes().on_this_thread():
        blank = torch.empty(input.shape, dtype=input.dtype, device="meta")
        dtype = call.function(blank, *args, **kwargs).dtype
    result = call.function(input.float(), *args, **kwargs).to(dtype)
    return result if out is None else out.resize_(result.shape).copy_(result)
