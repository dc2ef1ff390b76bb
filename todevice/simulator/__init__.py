"""A machine with GPUs, NVIDIA's or Apple's, on the CPU.

Tensors stay ordinary CPU tensors, and their storage carries a tag that says which GPU they are
on. `calls` shows that tag to Python, `operators` enforces the GPU's rules on it, `api` replaces
`torch.cuda` and `torch.mps`, and `hardware` is the machine that all three describe.
"""

from todevice.simulator import patches  # first, as it refuses a torch that is too old
from todevice.simulator.hardware.order import RaceWarning
from todevice.simulator.lifecycle import simulate, start, stop
from todevice.simulator.runner import run_script

__all__ = ["RaceWarning", "patches", "run_script", "simulate", "start", "stop"]
