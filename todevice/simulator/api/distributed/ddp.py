"""Puts the tensors that DistributedDataParallel makes in C++ beside the parameters.

C++ sees CPU parameters, so it asks for CPU buckets. All else in DDP runs as it is.
"""

import weakref
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from todevice.simulator.hardware.call import Call, thread
from todevice.simulator.hardware.residence import Place, gpu_of
from todevice.simulator.operators.operator import EagerMode
from todevice.simulator.patches import Original, Patches
from todevice.simulator.tracebacks import hidden

_bucket_places: weakref.WeakKeyDictionary[Any, list[Place]] = weakref.WeakKeyDictionary()


class _Buckets(EagerMode):
    """Sends each new bucket to its GPU. The map of used parameters is meant for the CPU."""

    def __init__(self, call: Call, places: Iterable[Place]) -> None:
        super().__init__()
        self._call, self._places = call, iter(places)

    @hidden
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call, kwargs, usual = self._call, kwargs or {}, self._call.destination
        if func is torch.ops.aten.zeros.default and kwargs.get("dtype") == torch.int32:
            call.send_to(None)
        elif func is torch.ops.aten.empty.memory_format and kwargs.get("dtype") != torch.int32:
            call.send_to(next(self._places, usual))
        try:
            return func(*args, **kwargs)
        finally:
            call.send_to(usual)


def _places_of(tensors: Iterable[Tensor]) -> list[Place]:
    with torch._C.DisableTorchFunction():
        return list(map(gpu_of, tensors))


def _run_on(places: list[Place], function: Original, *args: Any, **kwargs: Any) -> Any:
    """What the function makes goes to the first place, and its nth bucket to the nth."""
    if not any(places):
        return function(*args, **kwargs)
    outer, call = thread.call, Call(function, (), {})
    call.send_to(places[0])
    try:
        thread.call = call
        with torch._C.DisableTorchFunction(), _Buckets(call, places).on_this_thread():
            return function(*args, **kwargs)
    finally:
        thread.call = outer


def _indices_by_place(tensors: list[Tensor]) -> dict[Place, list[int]]:
    indices = defaultdict(list)
    for at, place in enumerate(_places_of(tensors)):
        indices[place].append(at)
    return indices


def _verify(verify: Original, /, group: Any, params: list[Tensor], *args: Any) -> Any:
    return _run_on(_places_of(params[:1]), verify, group, params, *args)


def _broadcast(broadcast: Original, /, group: Any, tensors: list[Tensor], *args: Any) -> None:
    for place, indices in _indices_by_place(tensors).items():
        _run_on([place], broadcast, group, [tensors[at] for at in indices], *args)


def _assign_buckets(
    assign: Original, /, tensors: list[Tensor], limits: list[int], sparse: Any = (), *args: Any
) -> Any:
    """A bucket holds the gradients of one GPU only."""
    by_place = _indices_by_place(tensors)
    if len(by_place) < 2:
        return assign(tensors, limits, sparse, *args)
    buckets = []
    for indices in by_place.values():
        own = assign(
            [tensors[at] for at in indices], limits, [sparse[at] for at in indices if sparse]
        )
        buckets += [([indices[at] for at in each], limit) for each, limit in zip(*own, strict=True)]
    return tuple(map(list, zip(*sorted(buckets), strict=True)))


def _make_reducer(
    init: Original, reducer: Any, /, params: list[Tensor], buckets: Any, *args: Any, **kwargs: Any
) -> None:
    places = _places_of(params[bucket[0]] for bucket in buckets)
    _run_on(places, init, reducer, params, buckets, *args, **kwargs)
    _bucket_places[reducer] = places


def _rebuild_buckets(rebuild: Original, reducer: Any) -> Any:
    places = _bucket_places.get(reducer, [])
    if len(set(places)) > 1:  # C++ would mix the GPUs, so the first buckets are kept
        reducer._check_reducer_finalized()
        return False
    return _run_on(places[:1], rebuild, reducer)


def _set_static_graph(set_static: Original, reducer: Any) -> None:
    _run_on(_bucket_places.get(reducer, [])[:1], set_static, reducer)


def install(patches: Patches) -> None:
    patches.wrap(dist, "_verify_params_across_processes", _verify)
    patches.wrap(dist, "_broadcast_coalesced", _broadcast)
    patches.wrap(dist, "_compute_bucket_assignment_by_size", _assign_buckets)
    patches.wrap(dist.Reducer, "__init__", _make_reducer)
    patches.wrap(dist.Reducer, "_rebuild_buckets", _rebuild_buckets)
    patches.wrap(dist.Reducer, "_set_static_graph", _set_static_graph)
