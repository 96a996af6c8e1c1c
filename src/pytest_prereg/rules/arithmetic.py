"""The basis of arithmetic on figures.

A sum of means is one more weighted sum. A product or a ratio starts from the interval of its first order.
The means are then drawn together, each from the law that has its own interval, and the draws show how far
the curvature moves each end. For the ratio of two paired means, that gives Fieller's interval.
"""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from itertools import combinations, count, islice
from typing import NamedTuple

import numpy as np

from .intervals import Basis, Derived, Linear, NoInterval
from .reach import Reach, normal_quantile

DRAWS = 2048
TINY = 1e-9
Moves = Mapping[Linear, np.ndarray]
"""For each of some sums of means, how far it lies from its estimate in each draw."""


class Curve(NamedTuple):
    """How a figure depends on some sums of means."""

    parts: tuple[Linear, ...]
    move: Callable[[Moves], np.ndarray]
    divisors: tuple[tuple[Basis, float], ...] = ()
    """The figures that it was divided by, with their values."""
    multiplies: bool = False


class Deferred(Basis):
    """A basis that is built when it is first asked for anything, as most that arithmetic makes never are."""

    def __init__(self, build: Callable[[], Basis]) -> None:
        self._build = build

    @cached_property
    def _built(self) -> Basis:
        return self._build()

    samples = property(lambda self: self._built.samples)  # type: ignore[assignment]
    paired = property(lambda self: self._built.paired)  # type: ignore[assignment]
    remark = property(lambda self: self._built.remark)  # type: ignore[assignment]
    linear = property(lambda self: self._built.linear)
    curve = property(lambda self: self._built.curve)

    def reach(self, level: float) -> Reach:
        return self._built.reach(level)


def _curve_of(basis: Basis) -> Curve:
    linear = basis.linear
    assert linear
    return basis.curve or Curve((linear,), lambda moves: moves[linear])


def scaled(basis: Basis, factor: float) -> Basis:
    def build() -> Basis:
        linear, curve = basis.linear and basis.linear.times(factor), basis.curve
        if curve:
            move = curve.move
            curve = curve._replace(move=lambda moves: factor * move(moves))
        return Derived(basis, lambda level: basis.reach(level).times(factor), linear, curve)

    return basis if factor == 1 else Deferred(build)


def folded(basis: Basis, value: float) -> Basis:
    """The basis of an absolute value."""

    def reach(level: float) -> Reach:
        down, up = basis.reach(level).times(math.copysign(1, value))
        return Reach(min(down, abs(value)), max(up, down - 2 * abs(value)))

    return Derived(basis, reach)


def inverted(basis: Basis, value: float) -> Basis:
    """The basis of one over a figure."""

    def reach(level: float) -> Reach:
        down, up = _reach_of_divisor(basis, value, level)
        return Reach(1 / value - 1 / (value + up), 1 / (value - down) - 1 / value)

    if not basis.linear:
        return Derived(basis, reach)
    inner = _curve_of(basis)
    curve = inner._replace(
        move=lambda moves: _move_of_ratio(1, 0, value, inner.move(moves)),
        divisors=(*inner.divisors, (basis, value)),
    )
    return Derived(basis, reach, basis.linear.times(-1 / value / value), curve)


def combined(left: Basis | None, a: float, sign: str, right: Basis | None, b: float) -> Basis | None:
    """The basis of `a sign b`, where those are two figures. It has one only if both errors are known."""
    if not (left and right and left.linear and right.linear):
        return None
    first, second = left.linear, right.linear

    def build() -> Basis:
        if sign == "/":
            slopes = 1 / b, -a / b / b
        else:
            slopes = (b, a) if sign == "*" else (1, 1 if sign == "+" else -1)
        linear = first.times(slopes[0]).plus(second.times(slopes[1]))
        if sign in "+-" and not (left.curve or right.curve):
            return linear
        one, other = _curve_of(left), _curve_of(right)

        def move(moves: Moves) -> np.ndarray:
            x, y = one.move(moves), other.move(moves)
            if sign == "/":
                return _move_of_ratio(a, x, b, y)
            return slopes[0] * x + slopes[1] * y + (x * y if sign == "*" else 0)

        curve = Curve(
            tuple(dict.fromkeys(one.parts + other.parts)),
            move,
            one.divisors + other.divisors + (((right, b),) if sign == "/" else ()),
            one.multiplies or other.multiplies or sign == "*",
        )
        return Derived(linear, lambda level: _reach_of_curve(linear, curve, level), linear, curve)

    return Deferred(build)


def _move_of_ratio(top: float, x: np.ndarray | float, bottom: float, y: np.ndarray) -> np.ndarray:
    # A divisor that is drawn past zero stays just short of it, so that the ratio is huge and keeps its sign.
    return (x - top / bottom * y) / bottom / np.maximum(1 + y / bottom, TINY)


def _reach_of_divisor(basis: Basis, value: float, level: float) -> Reach:
    reach = basis.reach(level)
    if value - reach.down <= 0 <= value + reach.up:
        raise NoInterval("it is divided by a figure that may be zero")
    return reach


def _reach_of_curve(linear: Linear, curve: Curve, level: float) -> Reach:
    for divisor, value in curve.divisors:
        _reach_of_divisor(divisor, value, level)
    first_order, moves = linear.reach(level), {}
    for part, draws in zip(curve.parts, _joint_normals(curve.parts) / normal_quantile(level), strict=True):
        down, up = part.reach(level)
        moves[part] = draws * np.where(draws < 0, down, up)
    curved = _middle(curve.move(moves), level)
    straight = _middle(curve.move({part: TINY * move for part, move in moves.items()}) / TINY, level)
    sides = []
    for reach, with_curve, without in zip(first_order, curved, straight, strict=True):
        if with_curve >= without:
            sides.append(reach + with_curve - without)
        else:  # No draw of a square is ever zero, though the truth may be. So a product is never narrowed.
            sides.append(reach if curve.multiplies else reach * with_curve / without)
    return Reach(*sides)


def _middle(moves: np.ndarray, level: float) -> Reach:
    shares = np.array([1 - level, 1 + level]) / 2
    low, high = np.interp(shares * DRAWS - 0.5, np.arange(DRAWS), np.sort(moves)).tolist()
    return Reach(max(0.0, -low), max(0.0, high))


def _joint_normals(parts: tuple[Linear, ...]) -> np.ndarray:
    """Parts × draws, correlated as the units of the parts are."""
    correlations = np.eye(len(parts))
    for (i, first), (j, second) in combinations(enumerate(parts), 2):
        if first.standard_error and second.standard_error:
            both = first.times(1 / first.standard_error).plus(second.times(1 / second.standard_error))
            correlations[i, j] = correlations[j, i] = min(1.0, (both.standard_error or 0.0) ** 2 / 2 - 1)
    variances, axes = np.linalg.eigh(correlations)
    root: np.ndarray = (axes * np.sqrt(variances.clip(min=0))) @ axes.T
    return root @ _even_normals(len(parts))


@lru_cache(maxsize=16)
def _even_normals(size: int) -> np.ndarray:
    """Independent normals from Richtmyer's sequence, which is the same everywhere and leaves no holes."""
    from scipy.special import ndtri

    primes = (n for n in count(2) if all(n % factor for factor in range(2, math.isqrt(n) + 1)))
    steps = np.append(1 / DRAWS, np.sqrt(list(islice(primes, size - 1))))
    normals: np.ndarray = ndtri(np.outer(steps, np.arange(DRAWS) + 0.5) % 1)
    return normals
