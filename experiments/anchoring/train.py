"""Training a stack of runs in plain PyTorch. This is the CPU path, and the oracle for the CUDA one."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .data import Batch, draw_batches
from .grammar import VOCABULARY
from .loss import Pull, loss
from .model import Model, Shape, unit
from .settings import Settings


class State(NamedTuple):
    """The weights and Adam's two moments of each. With the step, this is all that a run remembers."""

    vectors: Tensor  # [run, row, width]
    thetas: Tensor  # [run, gain]
    vector_moments: Tensor  # [run, 2, row, width]
    theta_moments: Tensor  # [run, 2, gain]

    @classmethod
    def initial(cls, settings: Settings, seed: int) -> "State":
        model = Model.initial(Shape.of(settings), seed)
        weights = model.vectors, model.thetas
        return cls(*weights, *(w.new_zeros(1, 2, *w.shape[1:]) for w in weights))


def stack_key(settings: Settings) -> Hashable:
    """What runs must share to be trained as one stack."""
    s = settings
    return Shape.of(s), s.steps, s.windows, s.window_tokens, s.adam_betas, s.adam_eps, s.curve_points


class Trainer:
    stride = 10
    """How many steps' batches are drawn at a time. The runner looks up this often."""

    def __init__(
        self, runs: Sequence[tuple[Settings, int]], states: Sequence[State], step: int, device: torch.device
    ) -> None:
        """`runs` holds each run's settings and seed, and `states` where it stands after `step` steps."""
        self.runs, self.step, self.device = runs, step, device
        self.shared = runs[0][0]  # read only for what `stack_key` covers
        self.shape = Shape.of(self.shared)
        self.state = State(*(torch.cat(parts).to(device) for parts in zip(*states, strict=True)))
        self.pull = Pull.of([settings for settings, _ in runs], device)

    @classmethod
    def bytes_per_run(cls, settings: Settings) -> int:
        """A little more than the device memory that each run adds to a stack."""
        s = settings
        floats_kept = s.blocks * (24 * s.width + 3 * s.mlp_width + 3 * s.heads * s.window_tokens)
        per_token = 4 * (floats_kept + 4 * VOCABULARY)
        return s.windows * s.window_tokens * per_token + 48 * sum(Shape.of(s).rows) * s.width

    def is_finite(self, index: int) -> bool:
        return all(part[index].isfinite().all() for part in self.state)

    def model(self, index: int) -> Model:
        return Model(self.shape, self.state.vectors[index, None], self.state.thetas[index, None])

    def state_of(self, index: int) -> State:
        return State(*(part[index, None].to("cpu", copy=True) for part in self.state))

    def draw(self, steps: int) -> Batch:
        """The coming steps' batches: [step, run, ...]."""
        coming = range(self.step, self.step + steps)
        batches = [draw_batches(settings, seed, coming, self.device) for settings, seed in self.runs]
        return Batch(*(torch.stack(field, dim=1) for field in zip(*batches, strict=True)))

    def advance(self, steps: int) -> None:
        batches = self.draw(steps)
        for index in range(steps):
            self.update(batches.at(index))
        self.step += steps

    def losses(self, model: Model, batch: Batch) -> Tensor:
        return loss(model, batch, self.pull)

    def gradients(self, batch: Batch) -> tuple[Tensor, ...]:
        """Of the vectors and of the gains."""
        weights = [w.detach().requires_grad_() for w in (self.state.vectors, self.state.thetas)]
        # No weight is shared, so the gradient of the sum is each run's own.
        return torch.autograd.grad(self.losses(Model(self.shape, *weights), batch).sum(), weights)

    def update(self, batch: Batch) -> None:
        vector_gradients, theta_gradients = self.gradients(batch)
        self.descend(vector_gradients, theta_gradients, batch)

    def descend(self, vector_gradients: Tensor, theta_gradients: Tensor, batch: Batch) -> None:
        vectors, thetas, vector_moments, theta_moments = self.state
        vectors.copy_(unit(vectors - self._adam(vector_gradients, vector_moments, batch)))
        thetas.sub_(self._adam(theta_gradients, theta_moments, batch))

    def _adam(self, gradient: Tensor, moments: Tensor, batch: Batch) -> Tensor:
        """Adam's move. `torch.optim.Adam` cannot give each run of one tensor its own learning rate."""
        beta1, beta2 = self.shared.adam_betas
        lr, updates = (x.view(-1, *[1] * (gradient.ndim - 1)) for x in (batch.lr, batch.updates))
        mean = moments[:, 0].lerp_(gradient, 1 - beta1) / (1 - beta1**updates)
        square = moments[:, 1].lerp_(gradient.square(), 1 - beta2) / (1 - beta2**updates)
        return lr * mean / (square.sqrt() + self.shared.adam_eps)
