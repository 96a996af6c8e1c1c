"""The model: a transformer whose states and weight vectors all lie on the unit sphere.

It holds a stack of independent runs, so every tensor's first axis is the run.
Shapes: R runs, B sequences, T positions, D width, H heads.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

import torch
from torch import Tensor
from torch.nn import functional as F

from .data import Stream, generator
from .grammar import VOCABULARY
from .settings import Settings

BRANCH_SHARE = 0.25  # how far a state moves toward a branch's output
ROPE_BASE = 10_000


@dataclass(frozen=True)
class Shape:
    """The model's sizes, and where each weight is kept.

    All matrices live in one table of unit vectors of length D: embed and readout, then qkv, out, up and
    down for each block. `out` and `down` are kept transposed, because it is their columns that are units.
    The gains are s_z, then s_qk and s_u for each block, each kept as the θ that Adam steps.
    """

    width: int
    blocks: int
    heads: int
    mlp_width: int

    @classmethod
    def of(cls, settings: Settings) -> "Shape":
        return cls(settings.width, settings.blocks, settings.heads, settings.mlp_width)

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    @property
    def rows(self) -> list[int]:
        block = [3 * self.width, self.width, self.mlp_width, self.mlp_width]
        return [VOCABULARY, VOCABULARY, *block * self.blocks]

    @property
    def gain_scales(self) -> list[float]:
        """A gain is its θ times this."""
        root = sqrt(self.width)
        return [root, *[root * sqrt(self.head_width), root] * self.blocks]


def unit(x: Tensor) -> Tensor:
    return F.normalize(x, dim=-1)


def rope_angles(positions: int, head_width: int, device: torch.device) -> Tensor:
    """[T, head width / 2]: how far each pair of dimensions turns."""
    pairs = head_width // 2
    speeds = ROPE_BASE ** -(torch.arange(pairs, device=device) / pairs)
    return torch.arange(positions, device=device)[:, None] * speeds


def line_mask(lines: Tensor) -> Tensor:
    """[..., T, T]: whether a position sees another, which must be in its line and not after it."""
    return (lines[..., :, None] == lines[..., None, :]).tril()


def attention(h: Tensor, qkv: Tensor, out: Tensor, gain: Tensor, heads: int, mask: Tensor | None) -> Tensor:
    R, B, T, D = h.shape
    qk, v = (h.flatten(1, 2) @ qkv.mT).view(R, B, T, 3, heads, -1).split([2, 1], dim=3)

    angles = rope_angles(T, D // heads, h.device)[:, None, None]
    cos, sin = angles.cos(), angles.sin()
    x, y = qk.chunk(2, dim=-1)
    q, k = unit(torch.cat([x * cos - y * sin, y * cos + x * sin], dim=-1)).unbind(3)
    q = q * gain.view(R, 1, 1, 1, 1)

    q, k, v = (part.reshape(R * B, T, heads, -1).transpose(1, 2) for part in (q, k, v))  # [RB, H, T, D/H]
    mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=mask is None, scale=1.0)
    return (mixed.transpose(1, 2).reshape(R, B * T, D) @ out).view_as(h)


def mlp(h: Tensor, up: Tensor, down: Tensor, gain: Tensor) -> Tensor:
    return (F.gelu(h.flatten(1, 2) @ (gain.view(-1, 1, 1) * up).mT) @ down).view_as(h)


def blend(h: Tensor, branch: Tensor) -> Tensor:
    return unit(h.lerp(unit(branch.to(h.dtype)), BRANCH_SHARE))


@dataclass(frozen=True)
class Model:
    shape: Shape
    vectors: Tensor  # [R, row, D]
    thetas: Tensor  # [R, gain]

    @classmethod
    def initial(cls, shape: Shape, seed: int) -> "Model":
        """A stack of one run. Drawn on the CPU, so that a seed starts alike on every device."""
        uniform = generator(seed, Stream.WEIGHTS).uniform(-1, 1, (sum(shape.rows), shape.width))
        vectors = unit(torch.from_numpy(uniform)).float()
        embed, readout, *_ = vectors.split(shape.rows)
        readout.copy_(embed)
        small = 1 / sqrt(shape.width)
        return cls(shape, vectors[None], torch.tensor([[small, *[small, 1.0] * shape.blocks]]))

    def __call__(
        self,
        tokens: Tensor,
        lines: Tensor | None = None,
        edit: Callable[[Tensor], Tensor] = lambda h: h,
        read: slice = slice(None),
    ) -> tuple[Tensor, Tensor]:
        """The logits [R, B, T, vocabulary] at the positions `read`, and the alignments [R, slice, B, T].

        `tokens` and `lines` are [R, B, T]; without `lines` each sequence is one line.
        `edit` changes the state at every slice, and all that follows sees the change.
        """
        embed, readout, *matrices = self.vectors.split(self.shape.rows, dim=1)
        s_z, *gains = (
            theta * scale for theta, scale in zip(self.thetas.T, self.shape.gain_scales, strict=True)
        )
        mask = None if lines is None else line_mask(lines).flatten(0, 1)[:, None]

        first_rows = VOCABULARY * torch.arange(len(tokens), device=tokens.device).view(-1, 1, 1)
        h = edit(F.embedding(first_rows + tokens, unit(embed).flatten(0, 1)))  # [R, B, T, D]
        alignments = [h[..., 0]]
        for block in range(self.shape.blocks):
            qkv, out, up, down = matrices[4 * block : 4 * block + 4]
            s_qk, s_u = gains[2 * block : 2 * block + 2]
            h = blend(h, attention(h, qkv, out, s_qk, self.shape.heads, mask))
            h = edit(blend(h, mlp(h, up, down, s_u)))
            alignments.append(h[..., 0])

        h = h[:, :, read]
        logits = h.flatten(1, 2) @ (s_z.view(-1, 1, 1) * readout).mT
        return logits.unflatten(1, h.shape[1:3]), torch.stack(alignments, dim=1)
