import argparse

import torch
from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
parser.add_argument("--logdir")
options = parser.parse_args()
torch.manual_seed(options.seed)
with SummaryWriter(options.logdir) as writer:
    writer.add_text("note", "Not a scalar.")
    for step in range(1, 5):
        writer.add_scalar("train/loss", 1 / step, step)
        writer.add_histogram("weights", torch.randn(4), step, bins="auto")
        if step % 2 == 0:
            writer.add_scalar("val/accuracy", step / 10, step, new_style=True)
