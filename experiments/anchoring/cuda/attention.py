"""The attention half of a block: qkv, RoPE, the q and k norms, attention, `out` and both residual norms.

No line sees another, so a window is cut into slots of one line each, and a program takes a tile of two slots
from start to finish. It goes through the heads two at a time. One 64 × 64 product gives both heads' scores
in both slots: a row is (slot, query), a column is (head, key), and zeros keep the four cases apart.

A tile's rows go to the two slots in turns of eight. A GPU thread holds rows that are eight apart, so the
reshaping here only renames its registers.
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
    half_of_block,
    inverse_length,
    unit_backward,
)


@triton.jit
def _slot_and_place() -> tuple[tl.tensor, tl.tensor]:
    row = tl.arange(0, TILE)
    return row // 8 % 2, row // 16 * 8 + row % 8


@triton.jit
def _tile(cuts: tl.tensor, S: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """This program's run, its tokens, their states' offsets, which are real, and the mask of their scores."""
    run = tl.program_id(1).to(tl.int64)
    window, tile = tl.program_id(0) // S.tiles, tl.program_id(0) % S.tiles
    cuts += (run * (S.tokens // S.window) + window) * (2 * S.tiles + 1) + 2 * tile
    slot, place = _slot_and_place()
    first, middle, last = tl.load(cuts), tl.load(cuts + 1), tl.load(cuts + 2)
    position = tl.where(slot == 0, first, middle) + place
    real = position < tl.where(slot == 0, middle, last)
    # Positions below 0 count from the window's end, and are another line than those that follow them.
    line_start = tl.where(position < 0, 0, place - position)
    sees = (place[None, :] >= line_start[:, None]) & (place[None, :] <= place[:, None])
    token = window * S.window + tl.where(position < 0, position + S.window, position)
    return run, token, cells(token, S.width), real[:, None], tl.where(sees, 0.0, -float("inf"))


@triton.jit
def _rope(table: tl.tensor, S: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Scores depend only on how far apart two tokens are, so a slot counts positions from its own start."""
    _, place = _slot_and_place()
    turns = table + cells(place, S.head_width)
    return tl.load(turns), tl.load(turns + TILE // 2 * S.head_width)


@triton.jit
def _turn(z: tl.tensor, cos: tl.tensor, sin: tl.tensor, S: tl.constexpr) -> tl.tensor:
    x, y = z.reshape(TILE, S.head_width, 2).split()
    return tl.join(x * cos - y * sin, y * cos + x * sin).reshape(TILE, S.pair_width)


@triton.jit
def _pair_rows(first: tl.tensor, S: tl.constexpr) -> tl.tensor:
    """Two heads' rows of q, k, v and out, with the dimensions that RoPE turns together side by side."""
    index = tl.arange(0, 4 * S.pair_width)
    matrix, column, within = index // S.pair_width, index % S.pair_width, index % S.head_width
    paired = column - within + within // 2 + within % 2 * (S.head_width // 2)
    return matrix * S.width + first + tl.where(matrix < 2, paired, column)


@triton.jit
def _pair_weights(weights: tl.tensor, first: tl.tensor, S: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """All four matrices' rows, since a tile's sides are powers of two, and those of `out` again."""
    weights += first * S.width
    out_rows = 3 * S.width + tl.arange(0, S.pair_width)
    return tl.load(weights + cells(_pair_rows(0, S), S.width)), tl.load(weights + cells(out_rows, S.width))


@triton.jit
def _halves(z: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return z.reshape(TILE, 2, z.shape[1] // 2).permute(0, 2, 1).split()


@triton.jit
def _beside(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.join(left, right).permute(0, 2, 1).reshape(TILE, 2 * left.shape[1])


@triton.jit
def _by_head(z: tl.tensor, S: tl.constexpr) -> tl.tensor:
    return z.reshape(TILE, 2, S.head_width)


@triton.jit
def _head_units(z: tl.tensor, S: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    z = _by_head(z, S)
    inverse = inverse_length(z)
    return (z * inverse).reshape(TILE, S.pair_width), inverse


@triton.jit
def _head_units_backward(dz: tl.tensor, z: tl.tensor, inverse: tl.tensor, S: tl.constexpr) -> tl.tensor:
    return unit_backward(_by_head(dz, S), _by_head(z, S), inverse).reshape(TILE, S.pair_width)


@triton.jit
def _as_queries(z: tl.tensor) -> tl.tensor:
    """From [(slot, token), (head, d)] to [(slot, token), (slot', head, d)], zero where the slots differ."""
    slot, _ = _slot_and_place()
    return _beside(tl.where(slot[:, None] == 0, z, 0.0), tl.where(slot[:, None] == 1, z, 0.0))


@triton.jit
def _from_queries(z: tl.tensor) -> tl.tensor:
    slot, _ = _slot_and_place()
    left, right = _halves(z)
    return tl.where(slot[:, None] == 0, left, right)


@triton.jit
def _as_keys(z: tl.tensor, S: tl.constexpr) -> tl.tensor:
    """From [(slot, token), (head, d)] to [(head', token), (slot, head, d)], zero where the heads differ."""
    head = tl.arange(0, S.pair_width)[None, :] // S.head_width
    z = tl.join(tl.where(head == 0, z, 0.0), tl.where(head == 1, z, 0.0))
    return z.reshape(TILE // 16, 2, 8, S.pair_width, 2).permute(0, 4, 2, 1, 3).reshape(TILE, 2 * S.pair_width)


@triton.jit
def _from_keys(z: tl.tensor, S: tl.constexpr) -> tl.tensor:
    head = tl.arange(0, S.pair_width)[None, :] // S.head_width
    z = z.reshape(TILE // 16, 2, 8, 2, S.pair_width).permute(0, 3, 2, 4, 1)
    left, right = z.reshape(TILE, S.pair_width, 2).split()
    return tl.where(head == 0, left, right)


@triton.jit
def _by_key(scores: tl.tensor) -> tl.tensor:
    """[(slot, query), head, key]"""
    return scores.reshape(TILE, TILE // 16, 2, 8).permute(0, 2, 1, 3).reshape(TILE, 2, TILE // 2)


@triton.jit
def _flat(scores: tl.tensor) -> tl.tensor:
    return scores.reshape(TILE, 2, TILE // 16, 8).permute(0, 2, 1, 3).reshape(TILE, TILE)


@triton.jit
def _odds(q: tl.tensor, k: tl.tensor, mask: tl.tensor, gain: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A softmax's numerators, and one over their sums. q comes scaled by the gain, in bits."""
    scores = _by_key(tl.dot(q, k.T) + mask)
    # A score is the gain times a cosine, so only a huge gain could take its exponential out of float32.
    if tl.abs(gain) > 60:
        scores -= tl.max(scores, axis=2, keep_dims=True)
    odds = tl.exp2(scores)
    return odds, 1 / tl.sum(odds, axis=2, keep_dims=True)


@triton.jit
def _qkv(x: tl.tensor, vectors: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    qk, rest = _halves(tl.dot(x, vectors.T))
    q, k = _halves(qk)
    v, _ = _halves(rest)
    return q, k, v


@triton.jit(do_not_specialize=["block"], do_not_specialize_on_alignment=["cuts"])
def forward(
    state: tl.tensor,  # [run, token, width], changed in place
    inputs: tl.tensor,  # [run, block, token, width]: kept for the backward pass
    branches: tl.tensor,  # the same
    weights: tl.tensor,  # [run, row, width]
    thetas: tl.tensor,  # [run, gain]
    cuts: tl.tensor,  # [run, window, slot + 1]: where in its window each slot starts
    rope: tl.tensor,  # [cos sin, place in a slot, two heads' turns]
    block: tl.tensor,
    S: tl.constexpr,
) -> None:
    run, _token, here, real, mask = _tile(cuts, S)
    cos, sin = _rope(rope, S)
    state += run * S.tokens * S.width
    weights, gain, kept = half_of_block(weights, thetas, run, block, S, MLP=False)

    h = tl.load(state + here, real, 0.0)
    x = h.to(weights.dtype.element_ty)
    tl.store(inputs + kept + here, x, real)
    y = tl.zeros_like(h)
    for first in range(0, S.width, S.pair_width):
        vectors, out = _pair_weights(weights, first, S)
        q, k, v = _qkv(x, vectors)
        q, _ = _head_units(_turn(q, cos, sin, S), S)
        k, _ = _head_units(_turn(k, cos, sin, S), S)
        keys, values = _as_keys(k.to(x.dtype), S), _as_keys(v.to(x.dtype), S)
        odds, share = _odds(_as_queries((gain * LOG2_E * q).to(x.dtype)), keys, mask, gain)
        mix = _by_head(_from_queries(tl.dot(_flat(odds).to(x.dtype), values)), S) * share
        y = tl.dot(mix.reshape(TILE, S.pair_width).to(x.dtype), out, y)
    tl.store(branches + kept + here, y, real)
    h = tl.load(state + here, real, 0.0)  # again, which is cheaper than the registers to hold it
    tl.store(state + here, blend(h, y), real)


@triton.jit(do_not_specialize=["block"], do_not_specialize_on_alignment=["cuts"])
def backward(
    d_state: tl.tensor,  # the gradient at the half's output, replaced by the one at its input
    factors: tl.tensor,  # [run, block, token, pair of heads, dq dk dv mix]: kept for `weight_gradients`
    d_branches: tl.tensor,  # kept likewise
    d_thetas: tl.tensor,  # [run, gain, part]
    inputs: tl.tensor,
    branches: tl.tensor,
    weights: tl.tensor,
    thetas: tl.tensor,
    cuts: tl.tensor,
    rope: tl.tensor,
    block: tl.tensor,
    S: tl.constexpr,
) -> None:
    run, token, here, real, mask = _tile(cuts, S)
    cos, sin = _rope(rope, S)
    d_state += run * S.tokens * S.width
    weights, gain, kept = half_of_block(weights, thetas, run, block, S, MLP=False)
    factors += 4 * kept

    x = tl.load(inputs + kept + here, real, 0.0)
    y = tl.load(branches + kept + here, real, 0.0)
    dh, dy = blend_backward(tl.load(d_state + here, real, 0.0), x, y)
    dy = dy.to(x.dtype)
    tl.store(d_branches + kept + here, dy, real)
    d_gain = tl.zeros(token.shape, tl.float32)
    for first in range(0, S.width, S.pair_width):
        vectors, out = _pair_weights(weights, first, S)
        q, k, v = _qkv(x, vectors)
        d_mix = _as_queries(tl.dot(dy, out.T).to(x.dtype))
        q, q_inverse = _head_units(_turn(q, cos, sin, S), S)
        k, k_inverse = _head_units(_turn(k, cos, sin, S), S)
        queries = _as_queries((gain * LOG2_E * q).to(x.dtype))
        keys, values = _as_keys(k.to(x.dtype), S), _as_keys(v.to(x.dtype), S)
        odds, share = _odds(queries, keys, mask, gain)
        p = odds * share
        dp = _by_key(tl.dot(d_mix, values.T))
        d_scores = _flat(p * (dp - tl.sum(p * dp, axis=2, keep_dims=True))).to(x.dtype)
        p = _flat(p).to(x.dtype)

        mix = _from_queries(tl.dot(p, values)).to(x.dtype)
        dv = _from_keys(tl.dot(p.T, d_mix), S).to(x.dtype)
        dq, dk = _from_queries(tl.dot(d_scores, keys)), _from_keys(tl.dot(d_scores.T, queries), S)
        d_gain += tl.sum(dq * q, axis=1)
        dq = _turn(_head_units_backward(dq, q, q_inverse * gain, S), cos, -sin, S).to(x.dtype)
        dk = _turn(_head_units_backward(dk, k, k_inverse * (1 / LOG2_E), S), cos, -sin, S).to(x.dtype)
        pair = 4 * (token[:, None] * S.width + first) + tl.arange(0, 4 * S.pair_width)[None, :]
        tl.store(factors + pair, _beside(_beside(dq, dk), _beside(dv, mix)), real)
        dh = tl.dot(_beside(_beside(dq, dk), _beside(dv, tl.zeros_like(dv))), vectors, dh)
    tl.store(d_state + here, dh, real)
    part = (run * S.gains + 1 + 2 * block) * S.gain_parts + tl.program_id(0)
    tl.store(d_thetas + part, S.qk_scale * tl.sum(d_gain))


@triton.jit
def weight_gradients(
    d_vectors: tl.tensor,  # [run, split, row, width]
    factors: tl.tensor,
    d_branches: tl.tensor,
    inputs: tl.tensor,
    S: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """A program sums the gradients of two heads' rows over the tokens of its split."""
    pairs = S.width // S.pair_width
    first, split = tl.program_id(0) % pairs * S.pair_width, tl.program_id(0) // pairs
    block, run = tl.program_id(1), tl.program_id(2).to(tl.int64)
    kept = ((run * S.blocks + block) * SPLITS + split) * (S.tokens // SPLITS) * S.width
    factors += 4 * (kept + first)
    row = tl.arange(0, 4 * S.pair_width)
    rows = cells(first_row(block, S) + _pair_rows(first, S), S.width)

    d_qkv, d_out = tl.zeros(rows.shape, tl.float32), tl.zeros(rows.shape, tl.float32)
    for start in range(0, S.tokens // SPLITS, TOKENS):
        token = start + tl.arange(0, TOKENS)
        pair = tl.load(factors + 4 * S.width * token[:, None] + row[None, :]).T
        d_qkv = tl.dot(pair, tl.load(inputs + kept + cells(token, S.width)), d_qkv)
        d_out = tl.dot(pair, tl.load(d_branches + kept + cells(token, S.width)), d_out)

    total = tl.where(row[:, None] < 3 * S.pair_width, d_qkv, d_out)
    tl.store(d_vectors + (run * SPLITS + split) * S.rows * S.width + rows, total)
