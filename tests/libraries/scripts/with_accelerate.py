import sys

import accelerate
import torch
from torch.nn.functional import cross_entropy

from tests.libraries import tiny

accelerator = accelerate.Accelerator()
net = tiny.classifier()
model, optimizer = accelerator.prepare(net, torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9))
loader = torch.utils.data.DataLoader(tiny.points(), batch_size=4)
if "--forget-the-loader" not in sys.argv:
    loader = accelerator.prepare(loader)

for _ in range(2):
    for x, y in loader:
        optimizer.zero_grad()
        accelerator.backward(cross_entropy(model(x), y))
        optimizer.step()

rank = accelerator.process_index
ranks = accelerator.gather(torch.tensor([rank], device=accelerator.device)).tolist()
seen = torch.distributed.get_backend(), str(net[0].weight.device), ranks
torch.save({"seen": seen, "weights": net.state_dict()}, f"rank{rank}.pt")
accelerator.end_training()
