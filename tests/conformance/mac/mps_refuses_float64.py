"""Apple's GPU takes float32 but not float64, which is what NumPy hands over."""

import numpy as np
import pytest
import torch

readings = torch.from_numpy(np.linspace(0, 1, 5))
with pytest.raises(TypeError, match=r"Cannot convert a MPS Tensor to float64"):
    readings.to("mps")
assert readings.float().to("mps").device == torch.device("mps:0")
