import torch

total = torch.ones(3, device="cuda") + torch.ones(3)
