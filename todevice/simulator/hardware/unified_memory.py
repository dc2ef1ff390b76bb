"""The allocator of a Mac's GPU, which draws on the computer's own memory.

It caches as CUDA's does, in larger segments. Its limit is a multiple of what Metal recommends,
and by default more than the Mac has, since macOS swaps.
"""

import os

import torch

from todevice.simulator.hardware.allocator import GIB, MIB, Allocator, format_size

WATERMARK = "PYTORCH_MPS_HIGH_WATERMARK_RATIO"
OUT_OF_MEMORY, TOO_LARGE = "MPS backend out of memory", "Invalid buffer size"


class UnifiedAllocator(Allocator):
    """`capacity` is what Metal recommends. With a `fraction` of 0 there is no limit."""

    small_segment, medium_segment = 8 * MIB, 32 * MIB

    def __init__(self, device: torch.device, memory: int) -> None:
        # These shares give the limits in users' reports from Macs with 8, 16, 32 and 64 GiB.
        super().__init__(device, memory * 2 // 3 if memory <= 32 * GIB else memory * 3 // 4)
        self.fraction = _watermark()

    @property
    def unreserved(self) -> int:
        return min(self.capacity, super().unreserved) if self.fraction else self.capacity

    def _out_of_memory(self, segment: int) -> RuntimeError:
        if segment > self.capacity:  # Metal's own limit on one buffer is somewhat lower
            return RuntimeError(f"{TOO_LARGE}: {format_size(segment)}")
        return RuntimeError(
            f"{OUT_OF_MEMORY} (MPS allocated: {format_size(self.reserved)}, other allocations: "
            f"0 bytes, max allowed: {format_size(int(self.capacity * self.fraction))}). Tried to "
            f"allocate {format_size(segment)} on shared pool. Use {WATERMARK}=0.0 to disable upper "
            "limit for memory allocations (may cause system failure)."
        )


def _watermark() -> float:
    text = os.environ.get(WATERMARK, "1.7")
    try:
        if 0 <= float(text) <= 2:
            return float(text)
    except ValueError:
        pass
    raise RuntimeError(f"invalid high watermark ratio {text}")
