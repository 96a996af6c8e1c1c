"""What training lowers: next-token cross-entropy, the anchor term and the anti term, for each run."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .data import NO_LOSS, Batch, most_lines
from .model import Model
from .settings import Settings


class Pull(NamedTuple):
    """How the runs of a stack differ in their two terms, beyond what their batches say."""

    slice_weights: Tensor  # [run, slice]: averages over the run's slices
    temperature: Tensor  # [run]
    hinge: Tensor  # [run]
    softness: Tensor  # [run]

    @classmethod
    def of(cls, runs: Sequence[Settings], device: torch.device) -> "Pull":
        fields = (
            [[(index in s.slices) / len(s.slices) for index in range(s.blocks + 1)] for s in runs],
            [s.pool_temperature for s in runs],
            [s.hinge for s in runs],
            [s.hinge_softness for s in runs],
        )
        return cls(*(torch.tensor(field, device=device) for field in fields))


def cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    targets = batch.targets.flatten().long()
    losses = F.cross_entropy(logits.flatten(0, 2), targets, ignore_index=NO_LOSS, reduction="none")
    return losses.view(len(logits), -1).sum(1) / batch.scored.clamp(min=1)


def anti_term(alignments: Tensor, pull: Pull) -> Tensor:
    return (alignments.square().mean((2, 3)) * pull.slice_weights).sum(1)


def anchor_term(alignments: Tensor, batch: Batch, pull: Pull) -> Tensor:
    """A soft minimum, over each labelled line's pulled positions, of how far the state is from the axis."""
    temperature, hinge, softness = (
        x.view(-1, 1, 1, 1) for x in (pull.temperature, pull.hinge, pull.softness)
    )
    hinged = softness / hinge.where(hinge > 0, 1) * F.softplus((hinge - alignments) / softness)
    distance = hinged.where(hinge > 0, 1 - alignments)  # [run, slice, window, position]

    numbers = torch.arange(most_lines(alignments.shape[-1]), device=alignments.device)[:, None]
    members = ((batch.lines[:, :, None] == numbers) & batch.pulled[:, :, None])[:, None]
    sizes = members.sum(-1)  # [run, 1, window, line]
    # A finite floor, since -inf would give a line without members a gradient of NaN.
    closeness = (-distance / temperature)[:, :, :, None].where(members, -1e30)
    pooled = -temperature * (closeness.logsumexp(-1) - sizes.clamp(min=1).log())
    by_slice = pooled.where(sizes > 0, 0).sum((2, 3))
    return (by_slice * pull.slice_weights).sum(1) / batch.labelled.clamp(min=1)


def loss(model: Model, batch: Batch, pull: Pull) -> Tensor:
    logits, alignments = model(batch.tokens, batch.lines)
    return (
        cross_entropy(logits, batch)
        + batch.anchor_weight * anchor_term(alignments, batch, pull)
        + batch.anti_weight * anti_term(alignments, pull)
    )
