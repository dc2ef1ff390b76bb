"""A GPU's random number generator: a seed and an offset, like the Philox of CUDA and mps.

Each draw seeds a CPU generator from the pair, so the numbers are repeatable, differ from the
CPU's for the same seed, and are not those of a real GPU.
"""

from __future__ import annotations

import hashlib
import secrets
import struct
from typing import Any

import torch

from todevice.simulator.tracebacks import hidden

_STATE = struct.Struct("<QQ")
_UNSEEDED = 67280421310721


class GpuGenerator(torch._C.Generator):
    def __new__(cls, device: torch.device) -> GpuGenerator:
        return super().__new__(cls)

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._seed, self._offset = _UNSEEDED, 0

    def __reduce__(self) -> tuple[Any, ...]:
        return GpuGenerator, (self._device,), (self._seed, self._offset)

    def __setstate__(self, state: Any) -> None:
        self._seed, self._offset = state

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self._device

    def next_draw_seed(self) -> int:
        digest = hashlib.blake2b(_STATE.pack(self._seed, self._offset), digest_size=7).digest()
        self._offset += 4
        return int.from_bytes(digest, "little")

    @hidden
    def manual_seed(self, seed: int) -> GpuGenerator:
        super().manual_seed(seed)  # for torch's own checks of the type and range
        self._seed, self._offset = seed % 2**64, 0
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(53)).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    @hidden
    def set_offset(self, offset: int) -> GpuGenerator:
        if offset % 4:
            raise RuntimeError("offset must be a multiple of 4")
        self._offset = offset
        return self

    def get_state(self) -> torch.Tensor:
        packed = _STATE.pack(self._seed, self._offset)
        return torch.tensor(list(packed), dtype=torch.uint8, device="cpu")

    @hidden
    def set_state(self, state: torch.Tensor) -> GpuGenerator:
        if state.dtype != torch.uint8 or not state.is_cpu:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if state.numel() not in (8, _STATE.size):
            raise RuntimeError("RNG state is wrong size")
        self._seed, self._offset = _STATE.unpack(bytes(state.tolist()).ljust(_STATE.size, b"\0"))
        return self

    def clone_state(self) -> GpuGenerator:
        return GpuGenerator(self._device).set_state(self.get_state())
