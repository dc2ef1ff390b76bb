"""Results that differ from run to run.

Random operators draw from their GPU's generator and leave the CPU's alone. Kernels that CUDA cannot
run repeatably are refused under `torch.use_deterministic_algorithms`.
"""

import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch

from todevice.simulator.hardware.call import thread
from todevice.simulator.hardware.generator import GpuGenerator
from todevice.simulator.hardware.machine import Gpu
from todevice.simulator.hardware.residence import Place, device_type_of
from todevice.simulator.operators.operator import Args, Kwargs, Operator

UNREPEATABLE = {
    "histc": "_histc_cuda with floating point input",
    "bincount": "_bincount_cuda",
    "median": "median CUDA with indices output",
    "nll_loss2d_forward": "nll_loss2d_forward_out_cuda_template",
    "_adaptive_avg_pool2d_backward": "adaptive_avg_pool2d_backward_cuda",
    "_adaptive_avg_pool3d_backward": "adaptive_avg_pool3d_backward_cuda",
    "adaptive_max_pool2d_backward": "adaptive_max_pool2d_backward_cuda",
    "avg_pool3d_backward": "avg_pool3d_backward_cuda",
    "grid_sampler_2d_backward": "grid_sampler_2d_backward_cuda",
    "grid_sampler_3d_backward": "grid_sampler_3d_backward_cuda",
    "_ctc_loss_backward": "ctc_loss_backward_gpu",
}
_borrowing_default_generator = threading.Lock()


def given_generator(place: Place) -> Any:
    """The generator that the user passed. What reaches dispatch has lost its Python class."""
    generator = thread.call.kwargs.get("generator") if thread.call else None
    if generator is not None and isinstance(generator, GpuGenerator) != (place is not None):
        wanted, found = device_type_of(place), "cpu" if place else generator.device.type
        raise RuntimeError(f"Expected a '{wanted}' device type for generator but found '{found}'")
    return generator


def draw(
    gpu: Gpu, run: Callable[[Args, Kwargs], Any], operator: Operator, args: Args, kwargs: Kwargs
) -> Any:
    for chance in ("dropout_p", "dropout"):
        if chance in operator.names and not operator.bind(args, kwargs)[chance]:
            return run(args, kwargs)
    seed = (given_generator(gpu) or gpu.generator).next_draw_seed()
    if "generator" in operator.names[len(args) :]:
        return run(args, kwargs | {"generator": torch._C.Generator().manual_seed(seed)})
    with _borrowing_default_generator:
        state = torch.default_generator.get_state()
        torch.default_generator.manual_seed(seed)
        try:
            return run(args, kwargs)
        finally:
            torch.default_generator.set_state(state)


def _is_exempt(operator: Operator, args: Args) -> bool:
    match operator.name:
        case "histc":
            return not args[0].is_floating_point()
        case "bincount" | "median":  # repeatable without weights, and without a dimension
            return len(args) < 2 or args[1] is None
        case "nll_loss2d_forward":
            return args[3] == 0  # no reduction
    return False


def alert_unrepeatable(operator: Operator, args: Args) -> None:
    if not torch.are_deterministic_algorithms_enabled() or _is_exempt(operator, args):
        return
    start = f"{UNREPEATABLE[operator.name]} does not have a deterministic implementation, but "
    end = (
        "file an issue at https://github.com/pytorch/pytorch/issues to help us prioritize adding "
        "deterministic support for this operation."
    )
    if torch.is_deterministic_algorithms_warn_only_enabled():
        setting = "you set 'torch.use_deterministic_algorithms(True, warn_only=True)'."
        warnings.warn(f"{start}{setting} You can {end}", stacklevel=1)
        return
    raise RuntimeError(
        f"{start}you set 'torch.use_deterministic_algorithms(True)'. You can turn off determinism "
        "just for this operation, or you can use the 'warn_only=True' option, if that's "
        f"acceptable for your application. You can also {end}"
    )
