"""The MLP half of a block, with both of its norms. The hidden layer never reaches memory."""

import triton
import triton.language as tl

from .layout import (
    LOG2_E,
    SPLITS,
    TILE,
    alignment_of,
    blend,
    blend_backward,
    cells,
    first_row,
    half_of_block,
    on_axis,
)


@triton.jit
def _normal_tail(a: tl.tensor) -> tl.tensor:
    """1 − Φ(a) for a ≥ 0. A minimax fit to its logarithm, which keeps GELU within 1e-6 of exact."""
    p = -0.0005028709161701478 * a + 0.007300680250284075
    p = p * a - 0.0523880656445694
    p = p * a - 0.4593681840971916
    p = p * a - 1.1510701648594743
    return tl.exp2(p * a - 1.0)


@triton.jit
def gelu(u: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Its value and slope. The compiler drops the one that a kernel does not use."""
    a = tl.abs(u)
    tail = _normal_tail(a)
    density = 0.3989422804014327 * a * tl.exp2(a * a * (-0.5 * LOG2_E))
    slope = tail - density
    return tl.maximum(u, 0.0) - a * tail, tl.where(u > 0, 1 - slope, slope)


@triton.jit
def _tile(S: tl.constexpr, TOKENS: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This program's run, its tokens, and the offsets of their states."""
    # The last run first: what the attention kernel wrote last is still in the cache.
    run = (tl.num_programs(1) - 1 - tl.program_id(1)).to(tl.int64)
    token = tl.program_id(0) * TOKENS + tl.arange(0, TOKENS)
    return run, token, cells(token, S.width)


@triton.jit(do_not_specialize=["block"])
def forward(
    state: tl.tensor,  # [run, token, width], changed in place
    inputs: tl.tensor,  # [run, block, token, width]: kept for the backward pass
    branches: tl.tensor,  # the same
    alignments: tl.tensor,  # [run, slice, token]
    weights: tl.tensor,  # [run, row, width]
    thetas: tl.tensor,  # [run, gain]
    block: tl.tensor,
    S: tl.constexpr,
    TOKENS: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    run, token, here = _tile(S, TOKENS)
    state += run * S.tokens * S.width
    weights, gain, kept = half_of_block(weights, thetas, run, block, S, MLP=True)

    h = tl.load(state + here)
    x = h.to(weights.dtype.element_ty)
    tl.store(inputs + kept + here, x)
    y = tl.zeros_like(h)
    for first in range(0, S.mlp_width, HIDDEN):
        vectors = weights + cells(first + tl.arange(0, HIDDEN), S.width)
        up, down = tl.load(vectors), tl.load(vectors + S.mlp_width * S.width)
        hidden, _ = gelu(gain * tl.dot(x, up.T))
        y = tl.dot(hidden.to(x.dtype), down, y)
    tl.store(branches + kept + here, y)
    h = blend(h, y)
    tl.store(state + here, h)
    tl.store(alignments + (run * (S.blocks + 1) + block + 1) * S.tokens + token, alignment_of(h, S))


@triton.jit(do_not_specialize=["block"])
def backward(
    d_state: tl.tensor,  # the gradient at the half's output, replaced by the one at its input
    d_branches: tl.tensor,  # kept for `weight_gradients`
    d_alignments: tl.tensor,
    inputs: tl.tensor,
    branches: tl.tensor,
    weights: tl.tensor,
    thetas: tl.tensor,
    block: tl.tensor,
    S: tl.constexpr,
    TOKENS: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    run, token, here = _tile(S, TOKENS)
    d_state += run * S.tokens * S.width
    weights, gain, kept = half_of_block(weights, thetas, run, block, S, MLP=True)

    x = tl.load(inputs + kept + here)
    d_alignment = tl.load(d_alignments + (run * (S.blocks + 1) + block + 1) * S.tokens + token)
    dh = tl.load(d_state + here) + on_axis(d_alignment, S)
    dh, dy = blend_backward(dh, x, tl.load(branches + kept + here))
    dy = dy.to(x.dtype)
    tl.store(d_branches + kept + here, dy)
    dx = tl.zeros_like(dh)
    for first in range(0, S.mlp_width, HIDDEN):
        vectors = weights + cells(first + tl.arange(0, HIDDEN), S.width)
        up, down = tl.load(vectors), tl.load(vectors + S.mlp_width * S.width)
        _, slope = gelu(gain * tl.dot(x, up.T))
        dx = tl.dot((slope * tl.dot(dy, down.T)).to(x.dtype), up, dx)
    tl.store(d_state + here, dh + gain * dx)


@triton.jit
def weight_gradients(
    d_vectors: tl.tensor,  # [run, split, row, width]
    d_thetas: tl.tensor,  # [run, gain, part]
    d_branches: tl.tensor,
    inputs: tl.tensor,
    weights: tl.tensor,
    thetas: tl.tensor,
    S: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """A program holds a tile of hidden units, and recomputes them for each token of its split."""
    part, block, run = tl.program_id(0), tl.program_id(1), tl.program_id(2).to(tl.int64)
    tile, split = part // SPLITS, part % SPLITS
    up_cells = cells(first_row(block, S) + 4 * S.width + tile * TILE + tl.arange(0, TILE), S.width)
    down_cells = up_cells + S.mlp_width * S.width
    kept = ((run * S.blocks + block) * SPLITS + split) * (S.tokens // SPLITS) * S.width
    weights += run * S.rows * S.width
    gain = S.scale * tl.load(thetas + run * S.gains + 2 + 2 * block)

    up, down = tl.load(weights + up_cells), tl.load(weights + down_cells)
    d_up, d_down = tl.zeros(up.shape, tl.float32), tl.zeros(up.shape, tl.float32)
    for first in range(0, S.tokens // SPLITS, TOKENS):
        here = cells(first + tl.arange(0, TOKENS), S.width)
        x, dy = tl.load(inputs + kept + here), tl.load(d_branches + kept + here)
        hidden, slope = gelu(gain * tl.dot(up, x.T))  # [hidden unit, token]
        du = slope * tl.dot(down, dy.T)
        d_down = tl.dot(hidden.to(x.dtype), dy, d_down)
        d_up = tl.dot(du.to(x.dtype), x, d_up)

    d_vectors += (run * SPLITS + split) * S.rows * S.width
    tl.store(d_vectors + up_cells, gain * d_up)
    tl.store(d_vectors + down_cells, d_down)
    tl.store(d_thetas + (run * S.gains + 2 + 2 * block) * S.gain_parts + part, S.scale * tl.sum(d_up * up))
