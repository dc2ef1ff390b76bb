import pytest
import torch

GPUS_ON_IMPORT = torch.cuda.device_count()


@pytest.fixture(scope="session")
def kept():
    yield torch.full((3,), GPUS_ON_IMPORT, device="cuda:1")
    torch.cuda.synchronize()
