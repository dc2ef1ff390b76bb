"""Bad values, which only a running kernel can find.

The CPU kernel raises at once. On a GPU the call returns rubbish, and the error arrives when the
CPU next waits. So the operator is run again on harmless values and the machine is marked.
"""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from todevice.simulator.hardware.machine import Machine, launches_block
from todevice.simulator.operators.operator import Args, Kwargs, Operator

_BAD_VALUE = re.compile(
    r"out of bounds|out of range in self|out of DATA bounds|should be between 0 and 1"
    r"|probability tensor contains|invalid multinomial distribution|to be in the valid range"
    r"|index out of range|tried to access index"
)
_LABEL = ("Loss.cu", "nll_loss_forward_reduce_cuda_kernel_2d", "t >= 0 && t < n_classes")
_ROW = ("Indexing.cu", "indexSelectLargeIndex", "srcIndex < srcSelectDimSize")
_INDEX = (
    "IndexKernel.cu",
    "operator()",
    '-sizes[i] <= index && index < sizes[i] && "index out of bounds"',
)
_SCATTER = (
    "ScatterGatherKernel.cu",
    "operator()",
    'idx_dim >= 0 && idx_dim < index_size && "index out of bounds"',
)
LOSSES = ("nll_loss_forward", "nll_loss2d_forward", "nll_loss_backward", "nll_loss2d_backward")
ASSERTIONS = {
    **dict.fromkeys(LOSSES, _LABEL),
    **dict.fromkeys(("embedding", "index_select", "index_add", "_embedding_bag"), _ROW),
    **dict.fromkeys(("_embedding_bag_forward_only", "index_copy", "index_fill"), _ROW),
    **dict.fromkeys(("index", "index_put", "_index_put_impl", "take", "put"), _INDEX),
    **dict.fromkeys(("gather", "scatter", "scatter_add", "scatter_reduce"), _SCATTER),
    "binary_cross_entropy": ("Loss.cu", "operator()", "input_val >= zero && input_val <= one"),
    "multinomial": (
        "TensorCompare.cu",
        "_assert_async_cuda_kernel",
        "probability tensor contains either `inf`, `nan` or element < 0",
    ),
}


def is_bad_value(error: Exception) -> bool:
    return _BAD_VALUE.search(str(error)) is not None


def harmless(operator: Operator, args: Args) -> Args:
    if operator.name == "multinomial":
        return torch.ones_like(args[0]), *args[1:]
    if operator.name == "binary_cross_entropy":
        return *(values.nan_to_num().clamp(0, 1) for values in args[:2]), *args[2:]

    def zeroed(tensor: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(tensor) if tensor.dtype in (torch.int64, torch.int32) else tensor

    return args[0], *tree_map_only(torch.Tensor, zeroed, args[1:])


def run_deferring_bad_values(
    machine: Machine,
    run: Callable[[Args, Kwargs], Any],
    operator: Operator,
    args: Args,
    kwargs: Kwargs,
) -> Any:
    try:
        return run(args, kwargs)
    except (IndexError, RuntimeError) as error:
        if not is_bad_value(error):
            raise
    result = run(harmless(operator, args), kwargs)
    file, kernel, condition = ASSERTIONS[operator.name]
    machine.failed_assertion = machine.failed_assertion or (
        f"aten/src/ATen/native/cuda/{file}: {kernel}: block: [0,0,0], thread: [0,0,0] "
        f"Assertion `{condition}` failed."
    )
    if launches_block():
        machine.report_failed_assertion()
    return result
