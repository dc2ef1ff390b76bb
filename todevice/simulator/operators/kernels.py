"""Where CUDA's kernels differ from the CPU's, which do the computing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from todevice.simulator.hardware.residence import scalar_type_name, settle, tensors_in
from todevice.simulator.operators import cudnn_rnn, fused_attention, sync_batch_norm, wide_dtypes
from todevice.simulator.operators.operator import Args, Kwargs, Operator, describe
from todevice.simulator.operators.placement import check_convolution_types, no_cuda_kernel

Kernel = Callable[[Operator, Args, Kwargs], Any]
KERNELS: dict[str, Kernel] = {}
aten = torch.ops.aten

_HALF = (torch.float16, torch.bfloat16)
_COMPLEX = (torch.complex32, torch.complex64, torch.complex128)
# Matrix products go to cuBLAS, which has no integer kernels.
BLAS_KERNELS = {
    **dict.fromkeys(("mm", "addmm", "addbmm", "_addmm_activation"), "addmm_cuda"),
    **dict.fromkeys(("mv", "addmv"), "addmv_impl_cuda"),
    **dict.fromkeys(("bmm", "baddbmm"), "baddbmm_cuda"),
    **dict.fromkeys(("dot", "vdot"), "dot"),
}
_FLOATS_ONLY = {
    "max_pool2d_with_indices": "max_pool2d_with_indices_out_cuda_frame",
    "max_pool3d_with_indices": "max_pool3d_with_indices_out_frame",
    "avg_pool2d": "avg_pool2d_out_cuda_frame",
    "avg_pool3d": "avg_pool3d_out_cuda",
    "_trilinear": "baddbmm_cuda",
    "native_dropout_backward": "masked_scale",
}


def kernel(*names: str) -> Callable[[Kernel], Kernel]:
    def register(function: Kernel) -> Kernel:
        KERNELS.update(dict.fromkeys(names, function))
        return function

    return register


def _is_integral(tensor: torch.Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def _not_implemented(name: str, tensor: torch.Tensor) -> NotImplementedError:
    return NotImplementedError(f"\"{name}\" not implemented for '{scalar_type_name(tensor)}'")


def _product_with_out_dtype(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    """Only cuBLAS can multiply in half precision and keep the float32 sums."""
    *operands, dtype = args
    given = operands[-1].dtype
    if operands[-2].dtype != given:
        raise RuntimeError("input dtypes must be the same")
    if dtype != given and (dtype != torch.float32 or given not in _HALF):
        raise RuntimeError("out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs")
    product = getattr(aten, operator.name)
    return product(*(operand.to(dtype) for operand in operands), **kwargs)


@kernel(*BLAS_KERNELS)
def _matrix_product(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    factors = tensors_in(args)[-2:]
    if operator.overload_name.startswith("dtype"):
        return _product_with_out_dtype(operator, args, kwargs)
    if factors[0].dtype == factors[1].dtype in (torch.bool, torch.complex32):
        raise _not_implemented(BLAS_KERNELS[operator.name], factors[0])
    try:
        result = wide_dtypes.through_float32(operator, args, kwargs)
    except RuntimeError as error:
        error.args = (str(error).replace("expected m1 and m2", "expected mat1 and mat2"),)
        raise
    if _is_integral(factors[0]) and all(factor.numel() for factor in factors):
        raise _not_implemented(BLAS_KERNELS[operator.name], factors[0])
    return result


@kernel("convolution")
def _convolution(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    images, weight, bias = args[:3]
    if images.dtype != weight.dtype and (bias is None or bias.dtype == images.dtype):
        check_convolution_types(operator.bind(args, kwargs))
    if _is_integral(images) and images.dtype == weight.dtype:
        raise RuntimeError(
            f"getCudnnDataTypeFromScalarType() not supported for {scalar_type_name(images)}"
        )
    return _in_cudnn_layout(wide_dtypes.through_float32(operator, args, kwargs), images, weight)


@kernel("convolution_backward")
def _convolution_backward(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    *large, bias = wide_dtypes.through_float32(operator, args, kwargs)
    return *(_in_cudnn_layout(gradient, *args[1:3]) for gradient in large), bias


def _is_channels_last(tensor: torch.Tensor) -> bool:
    strides = tensor.stride()
    return len(strides) > 3 and strides[1] <= strides[-1] and strides[1] < strides[2]


def _in_cudnn_layout(result: Any, images: torch.Tensor, weight: torch.Tensor) -> Any:
    """The CPU's choice depends on which of its libraries does the work."""
    if result is None or result.dim() not in (4, 5):
        return result
    layout = torch.contiguous_format
    if _is_channels_last(images) or _is_channels_last(weight):
        layout = torch.channels_last if result.dim() == 4 else torch.channels_last_3d
    return result.to(memory_format=layout)


KERNELS |= dict.fromkeys(fused_attention.SEED_AT, fused_attention.forward)
KERNELS |= {f"{name}_backward": fused_attention.backward for name in fused_attention.SEED_AT}
KERNELS |= {"_cudnn_rnn": cudnn_rnn.forward, "_cudnn_rnn_backward": cudnn_rnn.backward}


@kernel(*_FLOATS_ONLY)
def _floats_only(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    if not args[0].is_floating_point():
        raise _not_implemented(_FLOATS_ONLY[operator.name], args[0])
    return wide_dtypes.run(operator, args, kwargs)


# For an operator, CUDA's name for its kernel and the dtypes that only the CPU's has.
_CUDA_LACKS = {
    "upsample_bilinear2d": ("upsample_bilinear2d_out_frame", (torch.uint8,)),
    "upsample_bicubic2d": ("upsample_bicubic2d_out_frame", (torch.uint8,)),
    "_upsample_bilinear2d_aa": ("upsample_bilinear2d_out_frame", (torch.uint8,)),
    "_upsample_bicubic2d_aa": ("upsample_bilinear2d_out_frame", (torch.uint8,)),
    "igamma": ("igamma_cuda", _HALF),
    "igammac": ("igammac_cuda", _HALF),
    "native_dropout": ("fused_dropout", _COMPLEX),
    "scatter_reduce": ("cuda_scatter_gather_base_kernel_func", (torch.bool, *_COMPLEX)),
}


@kernel(*_CUDA_LACKS)
def _fewer_dtypes(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    name, lacking = _CUDA_LACKS[operator.name]
    if args[0].dtype in lacking and not (operator.name == "scatter_reduce" and args[4] == "sum"):
        raise _not_implemented(name, args[0])
    return wide_dtypes.run(operator, args, kwargs)


# These draw random numbers or check indices, and so are not run as other operators are.
KERNELS |= dict.fromkeys(("rrelu_with_noise", "gather"), wide_dtypes.run)
KERNELS["sparse_sampled_addmm"] = wide_dtypes.through_float32


@kernel("native_layer_norm_backward", "_softmax_backward_data", "_log_softmax_backward_data")
@kernel("replication_pad2d", "replication_pad2d_backward", "max_unpool2d")
@kernel("reflection_pad2d", "reflection_pad2d_backward", "pixel_shuffle", "channel_shuffle")
def _always_contiguous(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    result = wide_dtypes.run(operator, args, kwargs)
    if operator.outs:
        return result
    return tree_map_only(torch.Tensor, torch.Tensor.contiguous, result)


@kernel("histc")
def _histc(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    if args[0].dtype == torch.float16:
        raise RuntimeError("HalfTensor is not supported")
    if args[0].dtype in (torch.bool, torch.bfloat16):
        raise _not_implemented("histc", args[0])
    if _is_integral(args[0]):  # only CUDA counts integers
        return wide_dtypes.run_widened(operator, args, kwargs, {args[0].dtype: torch.double})
    return operator.run(*args, **kwargs)


@kernel("trace")
def _trace(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    if args[0].dtype == torch.bool:
        return operator.run(args[0].long(), **kwargs)
    return wide_dtypes.run(operator, args, kwargs)


@kernel("nansum")
def _nansum(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    if not args[0].is_complex():
        return operator.run(*args, **kwargs)
    bound, numbers = operator.bind(args, kwargs), args[0].masked_fill(args[0].isnan(), 0)
    total = describe(aten.sum.IntList_out if operator.outs else aten.sum.dim_IntList)
    return wide_dtypes.run(total, (numbers, bound["dim"], bound["keepdim"]), kwargs)


@kernel("nms")
def _suppress_overlaps(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    """Torchvision's. On CUDA the scores are only sorted, so their dtype is their own."""
    boxes, scores, *rest = args
    if boxes.dtype in (torch.float16, torch.float32, torch.float64):
        boxes, scores = boxes.double(), scores.double()
    return operator.run(boxes, scores, *rest, **kwargs)


@kernel("_scaled_mm", "_scaled_mm_v2")
def _float8_product(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    if torch.cuda.get_device_capability() < (8, 9):
        raise (RuntimeError if operator.name == "_scaled_mm" else NotImplementedError)(
            "torch._scaled_mm is only supported on CUDA devices with compute capability >= 9.0 or "
            "8.9, or ROCm MI300+"
        )
    return operator.run(*args, **kwargs)


FOURIER = ("_fft_c2c", "_fft_r2c", "_fft_c2r")


def check_signal_sizes(operator: Operator, args: Args) -> None:
    """A transform between real and complex numbers takes its last dimension in a step apart."""
    signal, dims = args[:2]
    if signal.dtype not in wide_dtypes.HALF:
        return
    sizes = [signal.size(dim) for dim in dims]
    steps = {
        "_fft_c2c": [sizes],
        "_fft_r2c": [sizes[-1:], sizes[:-1]],
        "_fft_c2r": [sizes[:-1], [args[3]]],
    }
    for step in steps[operator.name]:
        if any(size & (size - 1) for size in step):
            raise RuntimeError(
                "cuFFT only supports dimensions whose sizes are powers of two when computing in "
                f"half precision, but got a signal size of{step}"
            )


@kernel(*FOURIER)
def _fourier(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    if args[0].dtype == torch.bfloat16:  # it has no complex counterpart
        return operator.run(args[0].float(), *args[1:], **kwargs)
    if args[0].dtype not in wide_dtypes.HALF:
        return operator.run(*args, **kwargs)
    check_signal_sizes(operator, args)
    return wide_dtypes.run_widened(operator, args, kwargs, wide_dtypes.HALF)


_NO_CUDA_KERNEL = """histogram _histogramdd_bin_edges _histogramdd_from_bin_tensors to_mkldnn
    _histogramdd_from_bin_cts _add_relu _spdiags _upsample_lanczos2d_aa _dyn_quant_matmul_4bit
    _weight_int4pack_mm_for_cpu _convert_weight_to_int4pack_for_cpu"""
# Quantized layers that take ordinary tensors.
_QUANTIZED = """linear_dynamic linear_dynamic_fp16 linear_relu_dynamic linear_relu_dynamic_fp16
    conv1d_dynamic conv2d_dynamic conv3d_dynamic conv_transpose1d_dynamic conv_transpose2d_dynamic
    conv_transpose3d_dynamic quantized_lstm quantized_gru quantized_lstm_cell_dynamic
    quantized_gru_cell_dynamic quantized_rnn_relu_cell_dynamic quantized_rnn_tanh_cell_dynamic
    embedding_byte embedding_4bit embedding_bag_byte embedding_bag_4bit"""
CPU_ONLY = {
    **dict.fromkeys((*_NO_CUDA_KERNEL.split(), *_QUANTIZED.split()), "CUDA"),
    "_sparse_mm_reduce_impl": "SparseCsrCUDA",
}


@kernel(*CPU_ONLY)
def refuse_cpu_only(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    raise no_cuda_kernel(operator.overload.name(), CPU_ONLY[operator.name])


@kernel("linalg_lstsq")
def _least_squares(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    if kwargs.get("driver") not in (None, "gels"):
        raise RuntimeError(
            "torch.linalg.lstsq: `driver` other than `gels` is not supported on CUDA"
        )
    return operator.run(*args, **kwargs | {"driver": "gels"})


@kernel("_softmax", "_log_softmax")
def _softmax(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    scores, dim, half_to_float = args
    if _is_integral(scores):
        raise _not_implemented("host_softmax", scores)
    return operator.run(scores.float() if half_to_float else scores, dim, False, **kwargs)


def _sync_batch_norm(
    step: Callable[..., Any], operator: Operator, args: Args, kwargs: Kwargs
) -> Any:
    return step(*args)


KERNELS.update({step.__name__: partial(_sync_batch_norm, step) for step in sync_batch_norm.STEPS})


@kernel("cudnn_batch_norm")
def _cudnn_batch_norm(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    return *aten.native_batch_norm.default(*args), args[0].new_empty(0, dtype=torch.uint8)


@kernel("cudnn_batch_norm_backward")
def _cudnn_batch_norm_backward(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    images, gradient, *statistics, epsilon, _ = args
    return aten.native_batch_norm_backward.default(
        gradient, images, *statistics, True, epsilon, [True] * 3
    )


@kernel("_pack_padded_sequence")
def _pack_padded_sequence(operator: Operator, args: Args, kwargs: Kwargs) -> Any:
    data, batch_sizes = operator.run(*args, **kwargs)
    settle(batch_sizes, None)
    return data, batch_sizes
