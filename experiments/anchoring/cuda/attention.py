"""The attention half of a block: qkv, RoPE, the q and k norms, attention, `out` and both residual norms.

No line sees another, so a window is cut between lines into tiles of at most 64 tokens, and a program
takes one tile from start to finish. It goes through the heads a group of columns at a time. Where a
group holds two heads, each takes its turn with the other's part of q set to zero.
"""

import triton
import triton.language as tl

from .layout import (
    LOG2_E,
    SPLITS,
    TILE,
    blend,
    blend_backward,
    cells,
    first_row,
    inverse_length,
    unit_backward,
)


@triton.jit
def _paired(column: tl.tensor, S: tl.constexpr) -> tl.tensor:
    """The order in which q and k are computed: the two dimensions that RoPE turns lie side by side."""
    within = column % S.head_width
    return column - within + within // 2 + within % 2 * (S.head_width // 2)


@triton.jit
def _turn(z: tl.tensor, cos: tl.tensor, sin: tl.tensor, S: tl.constexpr) -> tl.tensor:
    x, y = z.reshape(TILE, S.group // 2, 2).split()
    return tl.join(x * cos - y * sin, y * cos + x * sin).reshape(TILE, S.group)


@triton.jit
def _by_head(z: tl.tensor, S: tl.constexpr) -> tl.tensor:
    return z.reshape(TILE, S.group // S.head_width, S.head_width)


@triton.jit
def _head_units(z: tl.tensor, S: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    z = _by_head(z, S)
    inverse = inverse_length(z)
    return (z * inverse).reshape(TILE, S.group), inverse


@triton.jit
def _head_units_backward(dz: tl.tensor, z: tl.tensor, inverse: tl.tensor, S: tl.constexpr) -> tl.tensor:
    return unit_backward(_by_head(dz, S), _by_head(z, S), inverse).reshape(TILE, S.group)


@triton.jit
def _tile(
    cuts: tl.tensor, lines: tl.tensor, rope: tl.tensor, run: tl.tensor, S: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """This program's tokens, which of them are real, the mask to add to their scores, and RoPE's cosines and sines."""
    window, tile = tl.program_id(0) // S.tiles, tl.program_id(0) % S.tiles
    cuts += (run * (S.tokens // S.window) + window) * (S.tiles + 1) + tile
    row = tl.arange(0, TILE)
    position = tl.load(cuts) + row
    real = position < tl.load(cuts + 1)
    token = window * S.window + position
    line = tl.load(lines + run * S.tokens + token, real, 255).to(tl.int32)
    sees = (line[:, None] == line[None, :]) & (row[None, :] <= row[:, None])
    # Scores depend only on how far apart two tokens are, so a tile counts positions from its own start.
    turns = rope + cells(row, S.group // 2)
    return token, real, tl.where(sees, 0.0, -float("inf")), tl.load(turns), tl.load(turns + TILE * S.group // 2)


@triton.jit
def _odds(q: tl.tensor, k: tl.tensor, mask: tl.tensor, gain: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A softmax's numerators, and one over their sums. q comes scaled by the gain, in bits."""
    scores = tl.dot(q, k.T) + mask
    # A score is the gain times a cosine, so only a huge gain could take its exponential out of float32.
    if tl.abs(gain) > 60:
        scores -= tl.max(scores, axis=1, keep_dims=True)
    odds = tl.exp2(scores)
    return odds, 1 / tl.sum(odds, axis=1, keep_dims=True)


@triton.jit
def _group_weights(
    weights: tl.tensor, first: tl.tensor, S: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    column = tl.arange(0, S.group)
    weights += first * S.width
    paired, plain = weights + cells(_paired(column, S), S.width), weights + cells(column, S.width)
    matrix = S.width * S.width
    return tl.load(paired), tl.load(paired + matrix), tl.load(plain + 2 * matrix), tl.load(plain + 3 * matrix)


@triton.jit(do_not_specialize=["block"], do_not_specialize_on_alignment=["cuts"])
def forward(
    state: tl.tensor,  # [run, token, width], changed in place
    inputs: tl.tensor,  # [run, block, token, width]: kept for the backward pass
    mixes: tl.tensor,  # the same: the heads' outputs, joined
    branches: tl.tensor,  # the same
    weights: tl.tensor,  # [run, row, width]
    thetas: tl.tensor,  # [run, gain]
    cuts: tl.tensor,  # [run, window, tile + 1]: where in its window each tile starts
    lines: tl.tensor,  # [run, token]
    rope: tl.tensor,  # [cos sin, tile row, group / 2]
    block: tl.tensor,
    S: tl.constexpr,
) -> None:
    run = tl.program_id(1).to(tl.int64)
    token, real, mask, cos, sin = _tile(cuts, lines, rope, run, S)
    here = cells(token, S.width)
    kept = (run * S.blocks + block) * S.tokens * S.width
    state += run * S.tokens * S.width
    weights += (run * S.rows + first_row(block, S)) * S.width
    gain = S.qk_scale * tl.load(thetas + run * S.gains + 1 + 2 * block)
    column = tl.arange(0, S.group)[None, :]

    h = tl.load(state + here, real[:, None], 0.0)
    x = h.to(weights.dtype.element_ty)
    tl.store(inputs + kept + here, x, real[:, None])
    y = tl.zeros_like(h)
    for first in range(0, S.width, S.group):
        to_q, to_k, to_v, out = _group_weights(weights, first, S)
        q, _ = _head_units(_turn(tl.dot(x, to_q.T), cos, sin, S), S)
        k, _ = _head_units(_turn(tl.dot(x, to_k.T), cos, sin, S), S)
        q, k, v = (gain * LOG2_E * q).to(x.dtype), k.to(x.dtype), tl.dot(x, to_v.T).to(x.dtype)
        mix = tl.zeros(v.shape, tl.float32)
        for head in tl.static_range(S.group // S.head_width):
            own = column // S.head_width == head
            odds, share = _odds(tl.where(own, q, 0.0), k, mask, gain)
            mix = tl.where(own, tl.dot(odds.to(x.dtype), v) * share, mix)
        mix = mix.to(x.dtype)
        tl.store(mixes + kept + token[:, None] * S.width + first + column, mix, real[:, None])
        y = tl.dot(mix, out, y)
    tl.store(branches + kept + here, y, real[:, None])
    h = tl.load(state + here, real[:, None], 0.0)  # again, which is cheaper than the registers to hold it
    tl.store(state + here, blend(h, y), real[:, None])


@triton.jit(do_not_specialize=["block"], do_not_specialize_on_alignment=["cuts"])
def backward(
    d_state: tl.tensor,  # the gradient at the half's output, replaced by the one at its input
    d_qkv: tl.tensor,  # [run, block, q k v, token, width], kept for `weight_gradients`
    d_branches: tl.tensor,  # kept likewise
    d_thetas: tl.tensor,  # [run, gain, part]
    inputs: tl.tensor,
    branches: tl.tensor,
    weights: tl.tensor,
    thetas: tl.tensor,
    cuts: tl.tensor,
    lines: tl.tensor,
    rope: tl.tensor,
    block: tl.tensor,
    S: tl.constexpr,
) -> None:
    run = tl.program_id(1).to(tl.int64)
    token, real, mask, cos, sin = _tile(cuts, lines, rope, run, S)
    here = cells(token, S.width)
    kept = (run * S.blocks + block) * S.tokens * S.width
    d_state += run * S.tokens * S.width
    weights += (run * S.rows + first_row(block, S)) * S.width
    gain = S.qk_scale * tl.load(thetas + run * S.gains + 1 + 2 * block)
    column = tl.arange(0, S.group)[None, :]

    x = tl.load(inputs + kept + here, real[:, None], 0.0)
    y = tl.load(branches + kept + here, real[:, None], 0.0)
    dh, dy = blend_backward(tl.load(d_state + here, real[:, None], 0.0), x, y)
    dy = dy.to(x.dtype)
    tl.store(d_branches + kept + here, dy, real[:, None])
    d_gain = tl.zeros((TILE,), tl.float32)
    for first in range(0, S.width, S.group):
        to_q, to_k, to_v, out = _group_weights(weights, first, S)
        q, q_inverse = _head_units(_turn(tl.dot(x, to_q.T), cos, sin, S), S)
        k, k_inverse = _head_units(_turn(tl.dot(x, to_k.T), cos, sin, S), S)
        low_q, low_k, v = (gain * LOG2_E * q).to(x.dtype), k.to(x.dtype), tl.dot(x, to_v.T).to(x.dtype)
        d_mix = tl.dot(dy, out.T).to(x.dtype)
        dq, dk, dv = tl.zeros_like(q), tl.zeros_like(q), tl.zeros_like(q)
        for head in tl.static_range(S.group // S.head_width):
            own = column // S.head_width == head
            odds, share = _odds(tl.where(own, low_q, 0.0), low_k, mask, gain)
            p = odds * share
            dp = tl.dot(tl.where(own, d_mix, 0.0), v.T)
            d_scores = (p * (dp - tl.sum(p * dp, axis=1)[:, None])).to(x.dtype)
            dq = tl.where(own, tl.dot(d_scores, low_k), dq)
            dk = tl.where(own, tl.dot(d_scores.T, low_q), dk)
            dv = tl.where(own, tl.dot(p.to(x.dtype).T, d_mix), dv)
        d_gain += tl.sum(dq * q, axis=1)
        dq = _turn(_head_units_backward(dq, q, q_inverse * gain, S), cos, -sin, S).to(x.dtype)
        dk = _turn(_head_units_backward(dk, k, k_inverse * (1 / LOG2_E), S), cos, -sin, S).to(x.dtype)
        dv = dv.to(x.dtype)
        group = d_qkv + 3 * kept + token[:, None] * S.width + first + column
        tl.store(group, dq, real[:, None])
        tl.store(group + S.tokens * S.width, dk, real[:, None])
        tl.store(group + 2 * S.tokens * S.width, dv, real[:, None])
        dh = tl.dot(dv, to_v, tl.dot(dk, to_k, tl.dot(dq, to_q, dh)))
    tl.store(d_state + here, dh, real[:, None])
    part = (run * S.gains + 1 + 2 * block) * S.gain_parts + tl.program_id(0)
    tl.store(d_thetas + part, S.qk_scale * tl.sum(d_gain))


@triton.jit
def weight_gradients(
    d_vectors: tl.tensor,  # [run, split, row, width]
    d_qkv: tl.tensor,
    d_branches: tl.tensor,
    inputs: tl.tensor,
    mixes: tl.tensor,
    S: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """A program sums the gradient of one square matrix, q, k, v or out, over the tokens of its split."""
    matrix, split = tl.program_id(0) % 4, tl.program_id(0) // 4
    block, run = tl.program_id(1), tl.program_id(2).to(tl.int64)
    kept = (run * S.blocks + block) * S.tokens * S.width
    if matrix < 3:
        by_row, by_column = d_qkv + 3 * kept + matrix * S.tokens * S.width, inputs + kept
    else:
        by_row, by_column = mixes + kept, d_branches + kept

    row = tl.arange(0, S.width)
    total = tl.zeros(cells(row, S.width).shape, tl.float32)
    for first in range(0, S.tokens // SPLITS, TOKENS):
        here = cells(split * (S.tokens // SPLITS) + first + tl.arange(0, TOKENS), S.width)
        total = tl.dot(tl.load(by_row + here).T, tl.load(by_column + here), total)

    row = first_row(block, S) + matrix * S.width + tl.where(matrix < 2, _paired(row, S), row)
    tl.store(d_vectors + (run * SPLITS + split) * S.rows * S.width + cells(row, S.width), total)
