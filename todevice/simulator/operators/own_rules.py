"""Operators with a device check or an exemption of their own.

A rule is asked only when the operands are not all in one place. It raises, or returns where the
operator runs.
"""

import math
from collections.abc import Callable

import torch

from todevice.simulator.hardware.residence import Place, gpu_of, name_of, tensors_in
from todevice.simulator.operators import kernels, transfers
from todevice.simulator.operators.operator import EXPLICIT_KEYS, Kwargs, Operator, cuda_kernel
from todevice.simulator.operators.placement import (
    check_as_iterator,
    check_as_wrapper,
    check_convolution_types,
    check_elementwise,
    check_wrapper_arguments,
    is_cpu_scalar,
    no_cuda_kernel,
)

Rule = Callable[[Operator, Kwargs], Place]
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


# These run where one argument is, and accept the others anywhere.
_DECIDING_ARGUMENT = {
    **dict.fromkeys(("is_same_size", "resize_as", "is_set_to", "_has_same_storage_numel"), "self"),
    **dict.fromkeys(("_ctc_loss", "_ctc_loss_backward"), "log_probs"),
    "_pack_padded_sequence": "input",
    "_pack_padded_sequence_backward": "grad",
}
# These rules are in code that every kind of GPU shares. The others are CUDA's alone.
ON_EVERY_GPU = {*_DECIDING_ARGUMENT, "fill", "where", "bernoulli", "masked_fill", "index_fill"}
ON_EVERY_GPU |= {"index", "_unsafe_index", "index_put", "_index_put_impl", "_unsafe_index_put"}


@rule(*_DECIDING_ARGUMENT)
def _follows_one_argument(operator: Operator, bound: Kwargs) -> Place:
    return gpu_of(bound[_DECIDING_ARGUMENT[operator.name]])


@rule("fill")
def _fill(operator: Operator, bound: Kwargs) -> Place:
    if (place := gpu_of(bound["self"])) is None:
        transfers.read_scalar(bound["value"])
    return place


@rule("where")
def _where(operator: Operator, bound: Kwargs) -> Place:
    operands = [bound[name] for name in ("condition", "self", "other")]
    torch.broadcast_tensors(*operands)
    gpu = next(filter(None, map(gpu_of, operands)), None)
    for scalar in (tensor for tensor in operands if tensor.dim() == 0 and gpu_of(tensor)):
        transfers.borrow(scalar, gpu)
    staying = [tensor for tensor in operands if tensor.dim() or gpu_of(tensor) is gpu]
    return check_as_iterator(tensors_in([bound.get("out")]), staying)


@rule("add")
def _add(operator: Operator, bound: Kwargs) -> Place:
    if any(tensor.is_sparse for tensor in tensors_in(bound.values())):
        for name in ("self", "other"):
            if gpu_of(bound[name]) is None:
                raise RuntimeError(
                    f"add: expected '{name}' to be a CUDA tensor, but got a CPU tensor"
                )
    return check_elementwise(operator, bound)


@rule("mv")
def _mv(operator: Operator, bound: Kwargs) -> Place:
    check_as_wrapper("addmv_", [("self", bound["vec"]), ("mat", bound["self"])])
    return check_elementwise(operator, bound)


@rule("complex", "polar")
def _from_two_parts(operator: Operator, bound: Kwargs) -> Place:
    parts = operator.named_tensors(bound, operator.outs + operator.names[:2])
    check_as_wrapper(f"out_{operator.name}_out", parts)
    return gpu_of(parts[0][1])


@rule("bernoulli")
def _bernoulli(operator: Operator, bound: Kwargs) -> Place:
    if operator.outs:
        return check_elementwise(operator, bound)
    transfers.borrow(bound["p"], gpu_of(bound["self"]))
    return gpu_of(bound["self"])


@rule("native_batch_norm")
def _batch_norm(operator: Operator, bound: Kwargs) -> Place:
    is_affine = bound["weight"] is not None and bound["bias"] is not None
    suits_cudnn = is_affine and bound["input"].dim() >= 3 and torch.backends.cudnn.enabled
    wrapper = (
        "_cudnn_batch_norm" if suits_cudnn and gpu_of(bound["input"]) else "_native_batch_norm"
    )
    check_wrapper_arguments(operator, wrapper, bound)
    return gpu_of(bound["input"])


@rule("searchsorted")
def _searchsorted(operator: Operator, bound: Kwargs) -> Place:
    check_wrapper_arguments(operator, f"{operator.overload_name}_searchsorted", bound)
    raise RuntimeError(
        "torch.searchsorted(): sorter and boundary tensors should have same device type, but got "
        f"sorter tensor device type {name_of(gpu_of(bound['sorter']))} and input value tensor "
        f"device type {name_of(gpu_of(bound['sorted_sequence']))}"
    )


@rule("addcmul")
def _addcmul(operator: Operator, bound: Kwargs) -> Place:
    if is_cpu_scalar(bound["self"]) and not operator.written:
        raise RuntimeError(
            "CPU Scalar support for self argument is not supported when calling addcmul on CUDA "
            "tensors."
        )
    others = [bound["self"], bound["tensor2"]]
    if is_cpu_scalar(bound["tensor1"]) and all(map(gpu_of, others)):
        raise RuntimeError(
            "CPU Scalar support for tensor1 argument is not supported when calling addcmul on "
            "CUDA tensors. However, CPU Scalar support for tensor2 is supported, please swap "
            "your tensor1 and tensor2 terms."
        )
    return check_elementwise(operator, bound)


@rule("masked_fill")
def _masked_fill(operator: Operator, bound: Kwargs) -> Place:
    place, mask = gpu_of(bound["self"]), gpu_of(bound["mask"])
    if place is None and any(map(gpu_of, tensors_in([bound["value"]]))):
        raise RuntimeError("masked_fill_: Expected inputs to be on same device")
    if mask is not place:
        raise RuntimeError(
            "expected self and mask to be on the same device, but got mask on "
            f"{name_of(mask)} and self on {name_of(place)}"
        )
    return place


@rule("index_fill")
def _index_fill(operator: Operator, bound: Kwargs) -> Place:
    if gpu_of(bound["self"]) is gpu_of(bound["index"]):
        return gpu_of(bound["self"])
    return check_as_iterator([bound["self"]], [bound["index"]])


@rule("index", "_unsafe_index")
def _index(operator: Operator, bound: Kwargs) -> Place:
    place = gpu_of(bound["self"])
    for index in tensors_in(bound["indices"]):
        if gpu_of(index) not in (None, place):
            raise RuntimeError(
                "indices should be either on cpu or on the same device as the indexed tensor "
                f"({name_of(place)})"
            )
        transfers.bring_index(index, place)
    return place


@rule("index_put", "_index_put_impl", "_unsafe_index_put")
def _index_put(operator: Operator, bound: Kwargs) -> Place:
    place, values = gpu_of(bound["self"]), bound["values"]
    indices = tensors_in(bound["indices"])
    if transfers.is_masked_fill(bound) and gpu_of(indices[0]) is place:
        return place
    if gpu_of(values) is not place:
        if values.numel() == 1 and (values.dim() == 0 or not bound["accumulate"]):
            transfers.borrow(values, place)
        elif bound["accumulate"] and place:
            raise RuntimeError(
                f"expected device {place} but got device {name_of(gpu_of(values))} for value tensor"
            )
        else:
            check_as_iterator([bound["self"]], [values])
    for index in indices:
        transfers.bring_index(index, place)
    return place


@rule("_fused_adam", "_fused_adamw", "_fused_sgd", "_fused_adagrad")
def _fused_step(operator: Operator, bound: Kwargs) -> Place:
    check_wrapper_arguments(operator, f"_{operator.full_name}", bound | {"lr": None})
    return gpu_of(bound["self"][0])


def _uses_onednn(bound: Kwargs) -> bool:
    images, kernel = bound["input"], bound["weight"].shape[2:]
    batch = images.shape[0]
    is_big = batch > 1 or bound["groups"] > 1 or images.numel() > 20480
    is_plain = math.prod([*kernel[-2:], *bound["stride"], *bound["dilation"]]) == 1
    return (
        images.dtype == torch.float32
        and (is_big or (len(kernel) > 1 and min(kernel[-2:]) > 3))
        and (not is_plain or batch >= 16 or torch.get_num_threads() > 1)
    )


def _is_depthwise(bound: Kwargs) -> bool:
    return not bound["transposed"] and 1 < bound["groups"] == bound["input"].shape[1]


def _own_convolution(bound: Kwargs) -> str:
    """The wrapper of the kernel that PyTorch uses when no library takes the job."""
    dims = "3d" if bound["weight"].dim() == 5 else "2d"
    if bound["transposed"]:
        return "_slow_conv_transpose3d" if dims == "3d" else "slow_conv_transpose2d"
    if gpu_of(bound["input"]) and _is_depthwise(bound):
        return "_conv_depthwise3d" if dims == "3d" else "__conv_depthwise2d"
    if max(bound["dilation"]) > 1 or (dims == "3d" and gpu_of(bound["input"])):
        return f"_slow_conv_dilated{dims}"
    if dims == "3d":
        raise no_cuda_kernel("aten::slow_conv3d_forward")
    return "__slow_conv2d_forward"


@rule("convolution")
def _convolution(operator: Operator, bound: Kwargs) -> Place:
    """The error depends on the library that would have run it."""
    torch._C._select_conv_backend(*bound.values())  # raises for wrong shapes, which come first
    operands = [("self", bound["input"]), ("weight", bound["weight"]), ("bias", bound["bias"])]
    suits_libraries = all(
        extra < stride
        for extra, stride in zip(bound["output_padding"], bound["stride"], strict=False)
    )
    if gpu_of(bound["input"]) is None:
        if suits_libraries and _uses_onednn(bound):
            check_convolution_types(
                bound, " or input should be a MKLDNN tensor and {} is a dense tensor"
            )
    elif suits_libraries and torch.backends.cudnn.enabled and not _is_depthwise(bound):
        check_convolution_types(bound)
        check_as_wrapper("_cudnn_convolution" + "_transpose" * bound["transposed"], operands[:2])
        return check_as_iterator([bound["input"]], [bound["bias"]])
    check_as_wrapper(_own_convolution(bound), operands)
    return gpu_of(bound["input"])


def place_of_mixed(operator: Operator, bound: Kwargs) -> Place:
    """Raise, or say where the operator runs. NotImplemented for one that is made of others."""
    if operator.name in kernels.CPU_ONLY:
        kernels.refuse_cpu_only(operator, (), bound)
    if operator.name in RULES:
        return RULES[operator.name](operator, bound)
    kernel = cuda_kernel(operator)
    if kernel is None and any(map(operator.has_kernel, EXPLICIT_KEYS)):
        return NotImplemented
    if kernel and kernel.checks_devices:
        check_wrapper_arguments(operator, kernel.wrapper, bound)
    return check_elementwise(operator, bound)
