"""Colours, the seven ops on them, and the lines that the model reads.

    context       a ? b = y ,  a ? b = y ,  a ? b = y ,  a ? b = y ⏎
    verification  a ? b = y ,  a ? b = y ,  a ? b = y ,  a ? b = candidate | verdict ⏎

A token's role is its index in its line.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

LEVELS = 6
COLOURS = LEVELS**3
ASK, EQUALS, COMMA, BREAK, BAR, TRUE, FALSE = range(COLOURS, COLOURS + 7)
VOCABULARY = 224  # one row more than there are tokens

OPS = ("mix", "lighten", "darken", "difference", "hue-hsv", "sat-hsv", "value-hsv")
DIFFERENCE = OPS.index("difference")

EXAMPLES, CLAUSE = 3, 6  # a clause is an example or the query
CONTEXT, LONGEST_LINE = 24, 26
QUERY_ASK, QUERY_EQUALS, ANSWER, VERDICT_BAR, VERDICT = 19, 21, 22, 23, 24

PLACES = np.array([LEVELS**2, LEVELS, 1])
CHANNELS = np.arange(COLOURS)[:, None] // PLACES % LEVELS  # [colour, rgb]


@dataclass(frozen=True)
class Lines:
    ops: np.ndarray  # [line]
    tokens: np.ndarray  # [line, role]

    @property
    def clauses(self) -> np.ndarray:
        """[a b y, line, clause]"""
        return np.stack([self.tokens[:, first:CONTEXT:CLAUSE] for first in (0, 2, 4)])


def _to_hsv(rgb: np.ndarray) -> np.ndarray:
    """Hue in sixths of a turn, saturation as a share, value in levels. A grey has hue 0."""
    red, green, blue = rgb.T
    value, chroma = rgb.max(-1), np.ptp(rgb, axis=-1)
    spread = np.maximum(chroma, 1)
    hue = np.select(
        [red == value, green == value],
        [(green - blue) / spread, 2 + (blue - red) / spread],
        4 + (red - green) / spread,
    )
    return np.stack([hue % 6, chroma / np.maximum(value, 1), value], -1)


def _to_rgb(hsv: np.ndarray) -> np.ndarray:
    hue, saturation, value = np.split(hsv, 3, -1)
    sector = (hue + np.array([5, 3, 1])) % 6
    return value * (1 - saturation * np.minimum(sector, 4 - sector).clip(0, 1))


@cache
def raw_answers() -> np.ndarray:
    """[op, a, b, rgb]: each op's answer before it is rounded to whole levels."""
    a, b = CHANNELS[:, None], CHANNELS[None]
    hsv = _to_hsv(CHANNELS)
    swapped = [_to_rgb(np.where(np.arange(3) == part, hsv[None], hsv[:, None])) for part in range(3)]
    return np.stack([(a + b) / 2, np.maximum(a, b), np.minimum(a, b), abs(a - b), *swapped]).round(9)


def answer_probability(op: np.ndarray, a: np.ndarray, b: np.ndarray, y: np.ndarray) -> np.ndarray:
    """P_op(y | a, b), broadcast. A channel rounds up as often as its fractional part says."""
    raw = raw_answers()[op, a, b]
    red, green, blue = (np.maximum(1 - abs(raw[..., c] - CHANNELS[y, c]), 0) for c in range(3))
    return red * green * blue


def _draw_answers(rng: np.random.Generator, op: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    fraction, whole = np.modf(raw_answers()[op, a, b])
    return (whole.astype(int) + (rng.random(whole.shape) < fraction)) @ PLACES


def _other_ops(rng: np.random.Generator, ops: np.ndarray) -> np.ndarray:
    return (ops + rng.integers(1, len(OPS), ops.shape)) % len(OPS)


@dataclass(frozen=True)
class Grammar:
    other_op_rate: float
    random_answer_rate: float

    def contexts(self, rng: np.random.Generator, ops: np.ndarray) -> Lines:
        shape = (len(ops), EXAMPLES + 1)
        a, b, any_colour = rng.integers(COLOURS, size=(3, *shape))
        noise = rng.random(shape)
        noise[:, EXAMPLES] = 1  # the query's answer is never noisy
        true_ops = np.broadcast_to(ops[:, None], shape)
        noisy = noise < self.random_answer_rate + self.other_op_rate
        y = _draw_answers(rng, np.where(noisy, _other_ops(rng, true_ops), true_ops), a, b)
        y = np.where(noise < self.random_answer_rate, any_colour, y)

        tokens = np.empty((len(ops), CONTEXT), np.uint8)
        for role, token in enumerate([a, ASK, b, EQUALS, y, COMMA]):
            tokens[:, role::CLAUSE] = token
        tokens[:, -1] = BREAK
        return Lines(ops, tokens)

    def verifications(self, rng: np.random.Generator, contexts: Lines) -> Lines:
        """The same examples and queries, each ending in a candidate and the verdict on it."""
        count = len(contexts.ops)
        a, b, truth = contexts.clauses[..., EXAMPLES]
        from_other_op = rng.random(count) < self.other_op_rate / (
            self.other_op_rate + self.random_answer_rate
        )
        other_answer = _draw_answers(rng, _other_ops(rng, contexts.ops), a, b)
        decoy = np.where(from_other_op, other_answer, rng.integers(COLOURS, size=count))
        candidate = np.where(rng.random(count) < 0.5, truth, decoy)
        ending = np.broadcast_arrays(candidate, BAR, np.where(candidate == truth, TRUE, FALSE), BREAK)
        return Lines(contexts.ops, np.column_stack([contexts.tokens[:, :ANSWER], *ending]).astype(np.uint8))
