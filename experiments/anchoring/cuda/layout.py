"""What every kernel needs to know about the sizes, and the device functions that they share."""

from dataclasses import dataclass
from math import e, log2

import triton
import triton.language as tl

from .. import data, grammar, model

VOCABULARY = tl.constexpr(grammar.VOCABULARY)
PADDED_VOCABULARY = tl.constexpr(triton.next_power_of_2(grammar.VOCABULARY))
NO_LOSS = tl.constexpr(data.NO_LOSS)
BRANCH_SHARE = tl.constexpr(model.BRANCH_SHARE)
LOG2_E = tl.constexpr(log2(e))

TILE = tl.constexpr(64)
"""The rows of one Hopper matrix instruction: the tokens of an attention tile, and the weight vectors of a
program that sums their gradients."""
SPLITS = tl.constexpr(2)
"""A weight's gradient is summed over this many parts of the batch, and Adam adds the parts. The number
is the same for any pack and nothing uses atomics, so neither packing nor chance changes a run by one bit."""


@dataclass(frozen=True)
class Sizes:
    """A compile-time argument of every kernel, by the name S."""

    width: int
    head_width: int
    mlp_width: int
    blocks: int
    pair_width: int  # of two heads
    window: int  # tokens in a window
    lines: int  # in a window, at most
    tiles: int  # in a window, of two slots each: see `slot_cuts`
    tokens: int  # in a run's batch
    rows: int  # weight vectors in a run
    block_rows: int
    gains: int
    gain_parts: int  # room for the partial sums of a gain's gradient
    scale: float  # s_z and s_u over their θ
    qk_scale: float

    @classmethod
    def of(cls, shape: model.Shape, windows: int, window: int) -> "Sizes":
        tiles = max(data.most_lines(window) // 2, 1)
        summing = max(shape.mlp_width, PADDED_VOCABULARY.value) // TILE.value * SPLITS.value
        return cls(
            width=shape.width,
            head_width=shape.head_width,
            mlp_width=shape.mlp_width,
            blocks=shape.blocks,
            pair_width=2 * shape.head_width,
            window=window,
            lines=data.most_lines(window),
            tiles=tiles,
            tokens=windows * window,
            rows=sum(shape.rows),
            block_rows=sum(shape.rows[2:6]),
            gains=len(shape.gain_scales),
            gain_parts=triton.next_power_of_2(max(windows * tiles, summing)),
            scale=shape.gain_scales[0],
            qk_scale=shape.gain_scales[1],
        )


@triton.jit
def cells(rows: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """The offsets of whole rows of a table."""
    return rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit
def first_row(block: tl.tensor, S: tl.constexpr) -> tl.tensor:
    """Where a block's vectors start among a run's."""
    return block * S.block_rows + 2 * VOCABULARY


@triton.jit
def half_of_block(
    weights: tl.tensor,
    thetas: tl.tensor,
    run: tl.tensor,
    block: tl.tensor,
    S: tl.constexpr,
    MLP: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """A block's attention half or its MLP half: its weights, its gain, and the offset of what it keeps."""
    kept = (run * S.blocks + block) * S.tokens * S.width
    if MLP:
        weights += (run * S.rows + first_row(block, S) + 4 * S.width) * S.width
        gain = S.scale * tl.load(thetas + run * S.gains + 2 + 2 * block)
    else:
        weights += (run * S.rows + first_row(block, S)) * S.width
        gain = S.qk_scale * tl.load(thetas + run * S.gains + 1 + 2 * block)
    return weights, gain, kept


@triton.jit
def inverse_length(x: tl.tensor) -> tl.tensor:
    return tl.rsqrt(tl.maximum(tl.sum(x * x, axis=-1, keep_dims=True), 1e-24))


@triton.jit
def unit_backward(gradient: tl.tensor, direction: tl.tensor, inverse: tl.tensor) -> tl.tensor:
    """From the gradient at direction = x · inverse, the unit of x, to the gradient at x."""
    return (gradient - direction * tl.sum(gradient * direction, axis=-1, keep_dims=True)) * inverse


@triton.jit
def blend(h: tl.tensor, branch: tl.tensor) -> tl.tensor:
    mixed = h * (1 - BRANCH_SHARE) + branch * (inverse_length(branch) * BRANCH_SHARE)
    return mixed * inverse_length(mixed)


@triton.jit
def blend_backward(gradient: tl.tensor, h: tl.tensor, branch: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The gradients at `blend`'s two arguments."""
    branch = branch.to(tl.float32)
    branch_inverse = inverse_length(branch)
    direction = branch * branch_inverse
    mixed = h.to(tl.float32) * (1 - BRANCH_SHARE) + direction * BRANCH_SHARE
    inverse = inverse_length(mixed)
    gradient = unit_backward(gradient, mixed * inverse, inverse)
    return gradient * (1 - BRANCH_SHARE), unit_backward(gradient, direction, branch_inverse * BRANCH_SHARE)


@triton.jit
def on_axis(values: tl.tensor, S: tl.constexpr) -> tl.tensor:
    """Vectors with these first components and no others."""
    return tl.where(tl.arange(0, S.width)[None, :] == 0, values[:, None], 0.0)


@triton.jit
def alignment_of(h: tl.tensor, S: tl.constexpr) -> tl.tensor:
    return tl.sum(tl.where(tl.arange(0, S.width)[None, :] == 0, h, 0.0), axis=1)
