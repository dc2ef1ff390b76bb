"""What differs between kinds of GPU: NVIDIA's, which torch calls `cuda`, and Apple's `mps`.

Both layers ask a GPU's kind and are otherwise the same for both. What differs between cards of one
kind is a row of cards.toml.
"""

from dataclasses import dataclass
from types import ModuleType

import torch

from todevice.language import N_
from todevice.simulator.hardware.allocator import Allocator
from todevice.simulator.hardware.unified_memory import UnifiedAllocator


@dataclass(frozen=True, eq=False)
class Kind:
    name: str  # the type of its devices
    backend: str  # as C++ spells it
    computer: str  # what we call a machine that has it
    default_card: str
    allocator: type[Allocator]
    # Part of the processor: the only GPU, with one stream, no driver to start, and any index.
    is_built_in: bool
    errors_are_sticky: bool  # after one failed kernel, every later call fails
    shares_with_processes: bool
    # What a build of torch for the other kind raises when it is asked for this one.
    absence: tuple[type[Exception], str]

    def __str__(self) -> str:
        return self.name

    @property
    def module(self) -> ModuleType:
        """`torch.cuda` or `torch.mps`."""
        module: ModuleType = getattr(torch, self.name)
        return module

    def absent(self) -> Exception:
        error, text = self.absence
        return error(text)


CUDA = Kind(
    name="cuda",
    backend="CUDA",
    computer=N_("CUDA machine"),
    default_card="default",
    allocator=Allocator,
    is_built_in=False,
    errors_are_sticky=True,
    shares_with_processes=True,
    absence=(AssertionError, "Torch not compiled with CUDA enabled"),
)
MPS = Kind(
    name="mps",
    backend="MPS",
    computer="Mac",
    default_card="M1Pro",
    allocator=UnifiedAllocator,
    is_built_in=True,
    errors_are_sticky=False,
    shares_with_processes=False,
    absence=(RuntimeError, "PyTorch is not linked with support for mps devices"),
)
KINDS = {kind.name: kind for kind in (CUDA, MPS)}


def is_gpu(device: torch.device | str) -> bool:
    """Whether a device, or its name, is of either kind."""
    return (device.partition(":")[0] if isinstance(device, str) else device.type) in KINDS
