"""Try the compiled kernels against the plain model before a run depends on them.

A compiler can get them wrong: with some launch settings, the `ptxas` of Triton 3.6 leaves a matrix's address
in an attention kernel unset. Tests on another machine cannot find that out.
"""

from dataclasses import replace
from functools import cache
from warnings import warn

import torch
from triton.runtime.errors import OutOfResources

from ..settings import Settings
from ..train import State, Trainer
from .trainer import FusedTrainer

TOLERANCE = 0.1  # several times what rounding to bfloat16 does


def gradient_error(fused: FusedTrainer) -> float:
    """How far the coming step's gradient is from the plain model's, as a share, at the worst matrix."""
    states = [fused.state_of(index) for index in range(len(fused.runs))]
    plain = Trainer(fused.runs, states, fused.step, fused.device)
    batch = plain.draw(1).at(0)
    found, wanted = (
        [*vectors.split(plain.shape.rows, dim=1), thetas]
        for vectors, thetas in (fused.gradients(batch), plain.gradients(batch))
    )
    errors = [
        (x - y).flatten(1).norm(dim=1) / y.flatten(1).norm(dim=1) for x, y in zip(found, wanted, strict=True)
    ]
    return torch.stack(errors).max().item()


@cache
def kernels_work(settings: Settings, device: torch.device) -> bool:
    pulling = replace(settings, label_probability=1.0, anchor_weight=0.1)
    fused = FusedTrainer([(pulling, 0)], [State.initial(pulling, 0)], settings.steps // 2, device)
    try:
        if (error := gradient_error(fused)) <= TOLERANCE:
            return True
        fault = f"their gradient is off by {error:.0%}"
    except OutOfResources:
        fault = "it has too little shared memory"
    warn(
        f"The fused kernels fail on this GPU: {fault}. Training in plain PyTorch, which is slower.",
        stacklevel=1,
    )
    return False
