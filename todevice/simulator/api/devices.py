"""What `torch.cuda` and `torch.accelerator` say about GPUs, and about the memory in use on them.

Here they are counted, named, chosen and seeded. The memory counters are read from the allocator.
"""

import os
import threading
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.parallel._functions
from torch._utils import _LazySeedTracker

from todevice.simulator.calls.handlers import as_device
from todevice.simulator.hardware.allocator import KIB, MIB, Allocator, Ledger, Stat
from todevice.simulator.hardware.generator import GpuGenerator
from todevice.simulator.hardware.kinds import CUDA, KINDS, is_gpu
from todevice.simulator.hardware.machine import Machine, gpu_uuid, running_machine, with_raw_indices
from todevice.simulator.patches import Original, Patches, stand_in

CUDA_VERSION = "13.0"
CUDNN_VERSION = 92400
# By compute capability: the threads, and the KiB of shared memory, of one multiprocessor.
_MULTIPROCESSORS = {(7, 0): (2048, 96), (7, 5): (1024, 64), (8, 0): (2048, 164)}
_MULTIPROCESSORS |= {(8, 6): (1536, 100), (8, 9): (1536, 100), (9, 0): (2048, 228)}
_EVENTS = ("num_alloc_retries", "num_ooms", "num_device_alloc", "num_device_free")


@dataclass(frozen=True, repr=False)
class _CudaDeviceProperties:
    total_memory: int
    uuid: str
    pci_bus_id: int
    name: str
    major: int
    minor: int
    multi_processor_count: int
    L2_cache_size: int
    max_threads_per_multi_processor: int
    shared_memory_per_multiprocessor: int
    # With these two, a program that works out the bandwidth gets the modelled one.
    memory_clock_rate: int  # kHz, like `clock_rate`
    memory_bus_width: int = 4000
    clock_rate: int = 1_000_000
    max_threads_per_block: int = 1024
    regs_per_multiprocessor: int = 65536
    shared_memory_per_block: int = 49152
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    pci_device_id: int = 0
    pci_domain_id: int = 0

    @property
    def gcnArchName(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return (
            f"_CudaDeviceProperties(name='{self.name}', major={self.major}, minor={self.minor}, "
            f"total_memory={self.total_memory // MIB}MB, "
            f"multi_processor_count={self.multi_processor_count}, uuid={self.uuid}, "
            f"pci_bus_id={self.pci_bus_id}, pci_device_id={self.pci_device_id}, "
            f"pci_domain_id={self.pci_domain_id}, L2_cache_size={self.L2_cache_size // MIB}MB)"
        )


def _properties(index: int) -> _CudaDeviceProperties:
    gpu = running_machine().gpu(index)
    card = gpu.machine.card
    threads, shared_kib = _MULTIPROCESSORS[card.capability]
    return _CudaDeviceProperties(
        *(gpu.machine.memory, gpu_uuid(gpu.slot), gpu.slot, card.name, *card.capability),
        *(card.multiprocessors, int(card.cache * MIB), threads, shared_kib * KIB),
        memory_clock_rate=int(card.bandwidth * 1000),
    )


def _count_without_driver() -> int:
    """Until CUDA starts, torch counts by the variable itself, and may disagree with the driver."""
    machine = running_machine()
    return len(machine.gpus or machine.visible_slots())


def _set_device(index: int) -> None:
    if index >= 0:
        machine = running_machine()
        machine.selection.device = machine.gpu(index).index


def _exchange_device(index: int) -> int:
    if index < 0:
        return -1
    previous = running_machine().gpu().index
    _set_device(index)
    return previous


def _exchange_without_cuda(index: int) -> int:
    if index >= 0:
        raise RuntimeError("PyTorch was compiled without CUDA support")
    return -1


def _mem_get_info(index: int) -> tuple[int, int]:
    allocator = running_machine().gpu(index).allocator
    return max(0, allocator.capacity - allocator.reserved), allocator.capacity


def _make_generator(device: Any = "cpu") -> torch._C.Generator:
    device = as_device(device)
    if not is_gpu(device):
        return torch._C.Generator(device)
    running_machine().gpu(kind=KINDS[device.type])
    return GpuGenerator(device)


def _set_cpu_rng_state(set_rng_state: Original, new_state: torch.Tensor) -> None:
    if isinstance(new_state, torch.Tensor) and is_gpu(new_state.device):
        raise TypeError("RNG state must be a torch.ByteTensor")
    set_rng_state(new_state)


_Generator = stand_in(torch._C.Generator, _make_generator)
_REAL_CUDA_VERSION = torch.version.cuda


def _forget_after_fork() -> None:
    if Machine.running is not None:
        Machine.running.in_bad_fork = Machine.running.driver_slots is not None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)


def _allocator(index: int) -> Allocator:
    gpus = running_machine().gpus
    if not 0 <= index < len(gpus):
        raise with_raw_indices("Invalid device argument {}: did you call init?", index)
    gpus[index].allocator.collect()
    return gpus[index].allocator


def _ledgers(allocator: Allocator) -> dict[str, Ledger]:
    return {"all": allocator.all, "small_pool": allocator.small, "large_pool": allocator.large}


def _stats_of(allocator: Allocator) -> list[Stat]:
    return [stat for ledger in _ledgers(allocator).values() for stat in vars(ledger).values()]


def _report(stat: Stat) -> dict[str, int]:
    freed = stat.allocated - stat.current
    return {"current": stat.current, "peak": stat.peak, "allocated": stat.allocated, "freed": freed}


def _memory_stats(index: int) -> dict[str, Any]:
    allocator = _allocator(index)
    stats: dict[str, Any] = {name: allocator.events[name] for name in _EVENTS}
    stats |= {"max_split_size": -1, "num_sync_all_streams": 0}
    stats |= {name: _report(Stat()) for name in ("oversize_allocations", "oversize_segments")}
    for pool_name, ledger in _ledgers(allocator).items():
        counters = vars(ledger) | {
            "active": ledger.allocation,
            "active_bytes": ledger.allocated_bytes,
        }
        for name, stat in counters.items():
            stats.setdefault(name, {})[pool_name] = _report(stat)
    return stats


def _reset_peaks(index: int) -> None:
    for stat in _stats_of(_allocator(index)):
        stat.peak = stat.current


def _reset_totals(index: int) -> None:
    allocator = _allocator(index)
    allocator.events.clear()
    for stat in _stats_of(allocator):
        stat.allocated = stat.current


def _empty_cache() -> None:
    for gpu in running_machine().gpus:
        gpu.allocator.empty_cache()


def _set_fraction(fraction: float, index: int) -> None:
    _allocator(index).fraction = fraction


def _clear_blas_workspaces() -> None:
    for gpu in running_machine().gpus:
        gpu.clear_blas_workspaces()


def install(patches: Patches, machine: Machine) -> None:
    has_cuda, accelerator = machine.kind is CUDA, torch.device(machine.kind.name)
    patches.set(
        torch.cuda,
        _initialized=False,
        _initialization_lock=threading.Lock(),
        _tls=threading.local(),  # Ctrl-C can leave a mark there that CUDA is starting
        _queued_calls=[],
        _lazy_seed_tracker=_LazySeedTracker(),
        _cached_device_count=None,
        default_generators=(),
        _cudart=SimpleNamespace(cudaMemGetInfo=_mem_get_info),
        _is_in_bad_fork=lambda: machine.in_bad_fork,
        _device_count_nvml=_count_without_driver,
        _exchange_device=_exchange_device if has_cuda else _exchange_without_cuda,
        _maybe_exchange_device=_exchange_device if has_cuda else _exchange_without_cuda,
    )
    patches.set_or_remove(  # without these, `torch.cuda` behaves as in a Mac's build
        has_cuda,
        torch._C,
        _cuda_init=machine.initialize,
        _cuda_getDeviceCount=lambda: len(machine.load_driver()),
        _cuda_getDevice=lambda: machine.gpu().index,
        _cuda_setDevice=_set_device,
        _cuda_getArchFlags=lambda: "sm_{}{}".format(*machine.card.capability),
        _cuda_getCompiledVersion=lambda: 13000,
        _cuda_canDeviceAccessPeer=lambda device, peer: False,
        _cuda_ipc_collect=lambda: None,
        _cuda_memoryStats=_memory_stats,
        _cuda_resetPeakMemoryStats=_reset_peaks,
        _cuda_resetAccumulatedMemoryStats=_reset_totals,
        _cuda_emptyCache=_empty_cache,
        _cuda_setMemoryFraction=_set_fraction,
        _cuda_getMemoryFraction=lambda index: _allocator(index).fraction,
        _cuda_getAllocatorBackend=lambda: "native",
        _cuda_clearCublasWorkspaces=_clear_blas_workspaces,
    )
    patches.set(
        torch._C,
        _accelerator_getAccelerator=lambda: accelerator,
        _get_accelerator=lambda check=None: accelerator,
        _accelerator_getDeviceIndex=lambda: machine.gpu().index,
        _accelerator_setDeviceIndex=_set_device,
        _accelerator_exchangeDevice=_exchange_device,
        _accelerator_maybeExchangeDevice=_exchange_device,
        _accelerator_getMemoryInfo=_mem_get_info,
        _accelerator_isAllocatorInitialized=lambda: bool(running_machine().gpus),
        _accelerator_getDeviceStats=_memory_stats,
        _accelerator_resetPeakStats=_reset_peaks,
        _accelerator_resetAccumulatedStats=_reset_totals,
        _accelerator_emptyCache=_empty_cache,
    )
    patches.add(torch.cuda, _get_device_properties=_properties)  # torch adds it as CUDA starts
    patches.set(torch, Generator=_Generator)
    for owner in (torch, torch.random):
        patches.wrap(owner, "set_rng_state", _set_cpu_rng_state)
    patches.set(torch.version, cuda=(_REAL_CUDA_VERSION or CUDA_VERSION) if has_cuda else None)
    patches.set(torch.backends.cuda, is_built=lambda: has_cuda)
    patches.set(
        torch.backends.cudnn,
        is_available=lambda: has_cuda,
        version=lambda: CUDNN_VERSION if has_cuda else None,
    )
    patches.set(torch.nn.parallel._functions, _streams=None)  # sized for the GPUs it first saw
    torch.get_device_module.cache_clear()
    patches.callback(torch.get_device_module.cache_clear)
