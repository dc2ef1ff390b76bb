"""The names that statements may use.

A tensor is made only if the statement names it, so that others start with CUDA untouched. All are
copied from the CPU, because the reference copies values but computes none.
"""

import copy
import gc
import importlib
import io
import os
import pickle
import re
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

_CUDA_CHECKPOINT = Path(__file__).parents[1] / "recorded" / "cuda-checkpoint.pt"
_KINDS = {
    "": lambda: torch.tensor([[1.0, 2.0], [3.0, 4.0]]),
    "0": lambda: torch.tensor(1.0),
    "v": lambda: torch.tensor([0.25, 0.75]),
    "i": lambda: torch.tensor([1, 0]),
    "i0": lambda: torch.tensor(1),
    "m": lambda: torch.tensor([True, False]),
}


def ones(device, *shape, **options):
    """A leaf of ones on the device."""
    requires_grad = options.pop("requires_grad", False)
    return torch.ones(shape, **options).to(device).requires_grad_(requires_grad)


def message(call):
    """The whole text of the error, where the first line is not enough."""
    try:
        call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "no error"


def syncs(call):
    """Whether PyTorch reports the call as synchronizing."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            call()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return any("called a synchronizing CUDA operation" in str(w.message) for w in caught)


def memory(device=None):
    return torch.cuda.memory_allocated(device), torch.cuda.memory_reserved(device)


def nbytes(count, device="cuda"):
    return torch.empty(count, dtype=torch.uint8, device=device)


def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return file


def in_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def under(context, call):
    with context:
        return call()


def stepped(model, optimizer):
    """One step of a model that takes two features, wherever the model is."""
    optimizer.zero_grad()
    model(ones(next(model.parameters()).device, 3, 2)).sum().backward()
    optimizer.step()
    return optimizer


def heads(dtype):
    """An input for attention: a batch of 2, with 4 heads of 16 tokens and 16 features."""
    return ones("cuda", 2, 4, 16, 16, dtype=dtype, requires_grad=True)


def attend(*args, **options):
    return nn.functional.scaled_dot_product_attention(*args, **options)


def only(*backends):
    return sdpa_kernel([getattr(SDPBackend, name) for name in backends])


def kernels(result):
    """The result, and the nodes in its graph that tell which path attention took."""
    nodes = [result.grad_fn]
    for node in nodes:
        nodes += [each for each, _ in node.next_functions if each and each not in nodes]
    return result, [node.name() for node in nodes if re.search("ScaledDot|Softmax", node.name())]


def boxes(dtype, device="cuda"):
    """Two boxes that overlap, each after the index of its image."""
    return torch.tensor([[0, 0, 0, 2, 2], [0, 1, 1, 3, 3]], dtype=dtype).to(device)


def quantized(layer, dtype=torch.qint8):
    with warnings.catch_warnings(action="ignore"):
        return torch.ao.quantization.quantize_dynamic(nn.Sequential(layer), dtype=dtype)


_MODULES = {"torch": torch, "nn": nn, "F": nn.functional, "cuda": torch.cuda, "np": np}
_SHARED = [copy, gc, io, os, pickle, threading, checkpoint, DataLoader, TensorDataset]
_SHARED += [ones, message, syncs, memory, nbytes, saved, in_thread, under, stepped]
_SHARED += [heads, attend, only, kernels, boxes, quantized]


def namespace_for(source, gpu="cuda:0"):
    homes = {"c": "cpu", "g": gpu, "h": "cuda:1"}
    names = {"__name__": "statement", "MiB": 2**20, "CUDA_CHECKPOINT": _CUDA_CHECKPOINT, **_MODULES}
    names |= {thing.__name__: thing for thing in _SHARED}
    for home, kind in sorted(set(re.findall(r"\b([cgh])(0|v|i0|i|m|)\b", source))):
        names[home + kind] = _KINDS[kind]().to(homes[home])
    if "ops." in source:
        names["ops"] = importlib.import_module("torchvision.ops")
    torch.default_generator.manual_seed(0)
    return names


def reset_defaults(source):
    """Undo the process-wide switches that a statement may have thrown."""
    if "set_default_device" in source:
        torch.set_default_device(None)
    if "set_default_tensor_type" in source:
        with warnings.catch_warnings(action="ignore"):
            torch.set_default_tensor_type(torch.FloatTensor)
    if "use_deterministic_algorithms" in source:
        torch.use_deterministic_algorithms(False)
    if "__future__" in source:
        torch.__future__.set_overwrite_module_params_on_conversion(False)
        torch.__future__.set_swap_module_params_on_conversion(False)
