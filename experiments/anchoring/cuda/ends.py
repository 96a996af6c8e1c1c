"""What comes before the blocks and after them: the embedding, the loss, and Adam."""

import triton
import triton.language as tl

from .layout import (
    LOG2_E,
    NO_LOSS,
    PADDED_VOCABULARY,
    SPLITS,
    TILE,
    VOCABULARY,
    cells,
    inverse_length,
    on_axis,
    unit_backward,
)


@triton.jit
def embed(
    state: tl.tensor,  # [run, token, width]
    alignments: tl.tensor,  # [run, slice, token]
    vectors: tl.tensor,  # [run, row, width], in float32 and already of unit length
    tokens: tl.tensor,  # [run, token]
    S: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    run = tl.program_id(1).to(tl.int64)
    token = tl.program_id(0) * TOKENS + tl.arange(0, TOKENS)
    row = tl.load(tokens + run * S.tokens + token).to(tl.int32)
    vectors += run * S.rows * S.width
    tl.store(state + run * S.tokens * S.width + cells(token, S.width), tl.load(vectors + cells(row, S.width)))
    tl.store(alignments + run * (S.blocks + 1) * S.tokens + token, tl.load(vectors + row * S.width))


@triton.jit(do_not_specialize_on_alignment=["scored"])
def cross_entropy(
    d_state: tl.tensor,
    finals: tl.tensor,  # [run, token, width]: kept for `readout_gradients`
    log_sums: tl.tensor,  # [run, token]: the softmax's denominators, in bits, kept likewise
    state: tl.tensor,
    weights: tl.tensor,
    thetas: tl.tensor,
    targets: tl.tensor,
    scored: tl.tensor,  # [run]
    S: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """From the last state straight to the loss's gradient at it."""
    run = tl.program_id(1).to(tl.int64)
    token = run * S.tokens + tl.program_id(0) * TOKENS + tl.arange(0, TOKENS)
    row = tl.arange(0, PADDED_VOCABULARY)
    weights += (run * S.rows + VOCABULARY) * S.width
    readout = tl.load(weights + cells(row, S.width), row[:, None] < VOCABULARY, 0.0)
    gain = S.scale * tl.load(thetas + run * S.gains)
    target = tl.load(targets + token).to(tl.int32)

    x = tl.load(state + cells(token, S.width)).to(readout.dtype)
    tl.store(finals + cells(token, S.width), x)
    logits = tl.where(row[None, :] < VOCABULARY, gain * LOG2_E * tl.dot(x, readout.T), -float("inf"))
    top = tl.max(logits, axis=1)
    odds = tl.exp2(logits - top[:, None])
    total = tl.sum(odds, axis=1)
    tl.store(log_sums + token, top + tl.log2(total))
    errors = tl.where(row[None, :] == target[:, None], odds - total[:, None], odds)  # times `total`
    scale = tl.where(target == NO_LOSS, 0.0, gain / (total * tl.maximum(tl.load(scored + run), 1.0)))
    tl.store(d_state + cells(token, S.width), scale[:, None] * tl.dot(errors.to(x.dtype), readout))


@triton.jit(do_not_specialize_on_alignment=["labelled", "anchor_weight", "anti_weight"])
def anchor_and_anti(
    d_alignments: tl.tensor,
    alignments: tl.tensor,
    lines: tl.tensor,  # these five are a `Batch`'s
    pulled: tl.tensor,
    labelled: tl.tensor,
    anchor_weight: tl.tensor,
    anti_weight: tl.tensor,
    slice_weights: tl.tensor,  # and these four a `Pull`
    temperatures: tl.tensor,
    hinges: tl.tensor,
    softnesses: tl.tensor,
    S: tl.constexpr,
    SLICES: tl.constexpr,
    POSITIONS: tl.constexpr,
) -> None:
    """The gradient of both terms at one window's alignments."""
    run = tl.program_id(1).to(tl.int64)
    position, layer = tl.arange(0, POSITIONS)[None, :], tl.arange(0, SLICES)[:, None]
    token = tl.program_id(0) * S.window + position
    here = (run * (S.blocks + 1) + layer) * S.tokens + token
    real = (position < S.window) & (layer <= S.blocks)
    alignment = tl.load(alignments + here, real, 0.0)
    gradient = tl.load(anti_weight + run) * (2 / S.tokens) * alignment

    is_pulled = tl.load(pulled + run * S.tokens + token, position < S.window, 0) != 0
    if tl.max(is_pulled.to(tl.int32)) > 0:
        line = tl.load(lines + run * S.tokens + token, position < S.window, 0)
        distance, slope = 1 - alignment, tl.full(alignment.shape, -1.0, tl.float32)
        hinge, softness = tl.load(hinges + run), tl.load(softnesses + run)
        if hinge > 0:
            z = (hinge - alignment) / softness
            distance = softness / hinge * (tl.maximum(z, 0.0) + tl.log(1 + tl.exp(-tl.abs(z))))
            slope = -tl.sigmoid(z) / hinge
        closeness = -distance / tl.load(temperatures + run)
        slope *= tl.load(anchor_weight + run) / tl.load(labelled + run)
        for number in range(S.lines):
            member = is_pulled & (line == number)
            scores = tl.where(member, closeness, -1e30)
            odds = tl.exp(scores - tl.max(scores, axis=1, keep_dims=True))
            gradient += tl.where(member, slope * odds / tl.sum(odds, axis=1, keep_dims=True), 0.0)

    weight = tl.load(slice_weights + run * (S.blocks + 1) + layer, layer <= S.blocks, 0.0)
    tl.store(d_alignments + here, weight * gradient, real)


@triton.jit(do_not_specialize_on_alignment=["scored"])
def readout_gradients(
    d_vectors: tl.tensor,  # [run, split, row, width]
    d_thetas: tl.tensor,  # [run, gain, part]
    finals: tl.tensor,
    log_sums: tl.tensor,
    weights: tl.tensor,
    thetas: tl.tensor,
    targets: tl.tensor,
    scored: tl.tensor,
    S: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """A program holds a tile of the vocabulary, and recomputes its logits for each token of its split."""
    part, run = tl.program_id(0), tl.program_id(1).to(tl.int64)
    row, split = part // SPLITS * TILE + tl.arange(0, TILE), part % SPLITS
    real = row[:, None] < VOCABULARY
    readout = tl.load(weights + run * S.rows * S.width + cells(row + VOCABULARY, S.width), real, 0.0)
    gain = S.scale * tl.load(thetas + run * S.gains)

    total = tl.zeros(readout.shape, tl.float32)
    for first in range(0, S.tokens // SPLITS, TOKENS):
        token = (run * SPLITS + split) * (S.tokens // SPLITS) + first + tl.arange(0, TOKENS)
        x = tl.load(finals + cells(token, S.width))
        target = tl.load(targets + token).to(tl.int32)
        log_sum = tl.where(target == NO_LOSS, float("inf"), tl.load(log_sums + token))
        p = tl.exp2(gain * LOG2_E * tl.dot(readout, x.T) - log_sum[None, :])  # [vocabulary, token]
        total = tl.dot(tl.where(row[:, None] == target[None, :], p - 1, p).to(x.dtype), x, total)

    total = tl.where(real, total / tl.maximum(tl.load(scored + run), 1.0), 0.0)
    d_vectors += (run * SPLITS + split) * S.rows * S.width
    tl.store(d_vectors + cells(row + VOCABULARY, S.width), gain * total, real)
    tl.store(d_thetas + run * S.gains * S.gain_parts + part, S.scale * tl.sum(total * readout))


@triton.jit
def embed_gradients(
    d_vectors: tl.tensor,
    d_state: tl.tensor,
    d_alignments: tl.tensor,
    vectors: tl.tensor,
    tokens: tl.tensor,
    S: tl.constexpr,
    LOW: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """A product with one-hot rows adds up each token's gradients, in a fixed order."""
    part, run = tl.program_id(0), tl.program_id(1).to(tl.int64)
    row, split = part // SPLITS * TILE + tl.arange(0, TILE), part % SPLITS
    d_state += run * S.tokens * S.width
    d_alignments += run * (S.blocks + 1) * S.tokens

    real = row[:, None] < VOCABULARY
    direction = tl.load(vectors + run * S.rows * S.width + cells(row, S.width), real, 0.0)
    total = tl.zeros_like(direction)
    for first in range(0, S.tokens // SPLITS, TOKENS):
        token = split * (S.tokens // SPLITS) + first + tl.arange(0, TOKENS)
        dh = tl.load(d_state + cells(token, S.width)) + on_axis(tl.load(d_alignments + token), S)
        one_hot = tl.where(row[:, None] == tl.load(tokens + run * S.tokens + token)[None, :], 1.0, 0.0)
        total = tl.dot(one_hot.to(LOW), dh.to(LOW), total)

    d_vectors += (run * SPLITS + split) * S.rows * S.width
    tl.store(d_vectors + cells(row, S.width), unit_backward(total, direction, 1.0), real)


@triton.jit
def _adam_move(
    gradient: tl.tensor,
    means: tl.tensor,
    squares: tl.tensor,
    real: tl.tensor,
    updates: tl.tensor,
    ADAM: tl.constexpr,
) -> tl.tensor:
    mean = ADAM.beta1 * tl.load(means, real, 0.0) + (1 - ADAM.beta1) * gradient
    square = ADAM.beta2 * tl.load(squares, real, 0.0) + (1 - ADAM.beta2) * gradient * gradient
    tl.store(means, mean, real)
    tl.store(squares, square, real)
    mean *= 1 / (1 - tl.exp2(updates * ADAM.log2_beta1))
    square *= 1 / (1 - tl.exp2(updates * ADAM.log2_beta2))
    return mean / (tl.sqrt(square) + ADAM.eps)


@triton.jit(do_not_specialize_on_alignment=["lrs", "updates"])
def adam(
    vectors: tl.tensor,  # these four are the `State`
    thetas: tl.tensor,
    vector_moments: tl.tensor,
    theta_moments: tl.tensor,
    weights: tl.tensor,  # the vectors again, rounded for the products
    d_vectors: tl.tensor,
    d_thetas: tl.tensor,
    lrs: tl.tensor,
    updates: tl.tensor,
    S: tl.constexpr,
    ADAM: tl.constexpr,
    GAINS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Add up the parts of each gradient, take Adam's step, and put the vectors back on the sphere."""
    run = tl.program_id(1).to(tl.int64)
    lr, count = tl.load(lrs + run), tl.load(updates + run)
    size = S.rows * S.width
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    here, real = cells(row, S.width), row[:, None] < S.rows

    gradient = tl.zeros(here.shape, tl.float32)
    for split in tl.static_range(SPLITS):
        gradient += tl.load(d_vectors + (run * SPLITS + split) * size + here, real, 0.0)
    means = vector_moments + 2 * run * size + here
    moved = tl.load(vectors + run * size + here, real, 0.0)
    moved -= lr * _adam_move(gradient, means, means + size, real, count, ADAM)
    moved *= inverse_length(moved)
    tl.store(vectors + run * size + here, moved, real)
    tl.store(weights + run * size + here, moved, real)

    if tl.program_id(0) == 0:
        gain = tl.arange(0, GAINS)
        is_gain = gain < S.gains
        parts = tl.load(d_thetas + cells(run * S.gains + gain, S.gain_parts), is_gain[:, None], 0.0)
        theta = tl.load(thetas + run * S.gains + gain, is_gain, 0.0)
        moments = theta_moments + 2 * run * S.gains + gain
        theta -= lr * _adam_move(tl.sum(parts, axis=1), moments, moments + S.gains, is_gain, count, ADAM)
        tl.store(thetas + run * S.gains + gain, theta, is_gain)
