"""The trainer to beat: the plain model, stacked, with all that stock PyTorch offers.

That is `torch.compile` on the loss and on Adam, bfloat16 autocast, masked `scaled_dot_product_attention`,
and a CUDA graph of the whole step.
"""

import torch
from torch import Tensor

from experiments.anchoring.data import Batch
from experiments.anchoring.loss import loss
from experiments.anchoring.model import Model
from experiments.anchoring.train import Trainer

compiled_loss = torch.compile(loss, dynamic=False, fullgraph=True)
compiled_descent = torch.compile(Trainer.descend, dynamic=False, fullgraph=True)


class StockTrainer(Trainer):
    stride = 120
    graph: torch.cuda.CUDAGraph | None = None
    held: Batch

    def losses(self, model: Model, batch: Batch) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            return compiled_loss(model, batch, self.pull)

    def descend(self, vector_gradients: Tensor, theta_gradients: Tensor, batch: Batch) -> None:
        compiled_descent(self, vector_gradients, theta_gradients, batch)

    def update(self, batch: Batch) -> None:
        if self.graph is not None:
            torch._foreach_copy_(list(self.held), list(batch))
            self.graph.replay()
            return
        self.held = Batch(*(field.clone() for field in batch))
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            super().update(self.held)  # compiles, and is this step's update: a capture computes nothing
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            super().update(self.held)
