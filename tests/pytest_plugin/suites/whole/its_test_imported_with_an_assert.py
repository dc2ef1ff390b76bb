import torch

picked = torch.ones(3, device="cuda")[torch.tensor([7], device="cuda")]
