import sys

import lightning
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, DistributedSampler

from tests.libraries import tiny


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = tiny.classifier()

    def train_dataloader(self):
        points = tiny.points()
        return DataLoader(points, batch_size=4, sampler=DistributedSampler(points, shuffle=False))

    def training_step(self, batch, _):
        loss = cross_entropy(self.net(batch[0]), batch[1])
        self.log("loss", loss, on_epoch=True, sync_dist=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)

    def on_train_end(self):
        ranks = self.all_gather(torch.tensor(self.global_rank)).tolist()
        seen = torch.distributed.get_backend(), str(self.net[0].weight.device), ranks
        torch.save({"seen": seen, "weights": self.net.state_dict()}, f"rank{self.global_rank}.pt")


if __name__ == "__main__":
    trainer = lightning.Trainer(max_epochs=2, devices=2, strategy=sys.argv[1], logger=False)
    trainer.fit(Classifier())
