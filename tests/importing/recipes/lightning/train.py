import argparse

import lightning
import torch
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def loss(self, batch, name):
        loss = (self.layer(batch) - batch.sum(1, keepdim=True)).square().mean()
        self.log(name, loss)
        return loss

    def training_step(self, batch):
        return self.loss(batch, "train_loss")

    def validation_step(self, batch):
        self.loss(batch, "val_loss")

    def test_step(self, batch):
        self.loss(batch, "test_loss")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
parser.add_argument("--out")
options = parser.parse_args()
lightning.seed_everything(options.seed)
model, data = Model(), DataLoader(torch.randn(16, 2), batch_size=4)
trainer = lightning.Trainer(
    max_epochs=2, log_every_n_steps=2, logger=CSVLogger(options.out), enable_checkpointing=False
)
trainer.fit(model, data, data)
trainer.test(model, data)
