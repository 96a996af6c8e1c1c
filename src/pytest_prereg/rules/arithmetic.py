"""The basis of arithmetic on figures.

A sum of means is one more weighted sum. A product or a ratio starts from the interval of its first order.
The means are then drawn together, each from the law that has its own interval, and the draws show how far
the curvature moves each end. For the ratio of two paired means, that gives Fieller's interval.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import combinations, count, islice

import numpy as np

from .intervals import Basis, Curve, Linear, Moves, NoInterval, Reach, normal_quantile

DRAWS = 2048
_PLACES = np.arange(float(DRAWS))
TINY = 1e-9


def slopes(a: float, sign: str, b: float) -> tuple[float, float]:
    """How `a sign b` moves with each side."""
    if sign == "/":
        return 1 / b, -a / b / b
    return (b, a) if sign == "*" else (1, 1 if sign == "+" else -1)


def _curve_of(linear: Linear, curve: Curve | None) -> Curve:
    return curve or Curve((linear,), lambda moves: moves[linear])


def _then(curve: Curve, step: Callable[[np.ndarray], np.ndarray]) -> Curve:
    return curve._replace(move=lambda moves: step(curve.move(moves)))


def scaled(basis: Basis, factor: float) -> Basis:
    if factor == 1:
        return basis
    return basis._replace(
        reach=lambda level: basis.reach(level).times(factor),
        linear=basis.linear and basis.linear.times(factor),
        curve=basis.curve and _then(basis.curve, lambda move: factor * move),
    )


def folded(basis: Basis, value: float) -> Basis:
    """The basis of an absolute value."""

    def reach(level: float) -> Reach:
        down, up = basis.reach(level).times(math.copysign(1, value))
        return Reach(min(down, abs(value)), max(up, down - 2 * abs(value)))

    return Basis(basis.design, reach, remark=basis.remark)


def inverted(basis: Basis, value: float) -> Basis:
    """The basis of one over a figure."""

    def reach(level: float) -> Reach:
        down, up = _reach_of_divisor(basis, value, level)
        return Reach(1 / value - 1 / (value + up), 1 / (value - down) - 1 / value)

    if not basis.linear:
        return basis._replace(reach=reach)
    curve = _then(_curve_of(basis.linear, basis.curve), partial(_move_of_ratio, 1, 0, value))
    curve = curve._replace(divisors=(*curve.divisors, (basis, value)))
    return basis._replace(reach=reach, linear=basis.linear.times(-1 / value / value), curve=curve)


def combined(left: Basis | None, a: float, sign: str, right: Basis | None, b: float) -> Basis | None:
    """The basis of `a sign b`, where those are two figures. It has one only if both errors are known."""
    if not (left and right and left.linear and right.linear):
        return None
    first, second = slopes(a, sign, b)
    linear = left.linear.times(first).plus(right.linear.times(second))
    if sign in "+-" and not (left.curve or right.curve):
        return Basis(linear, linear.reach, linear)
    one, other = _curve_of(left.linear, left.curve), _curve_of(right.linear, right.curve)

    def move(moves: Moves) -> np.ndarray:
        x, y = one.move(moves), other.move(moves)
        if sign == "/":
            return _move_of_ratio(a, x, b, y)
        return first * x + second * y + (x * y if sign == "*" else 0)

    curve = Curve(
        tuple(dict.fromkeys(one.parts + other.parts)),
        move,
        one.divisors + other.divisors + (((right, b),) if sign == "/" else ()),
        one.multiplies or other.multiplies or sign == "*",
    )
    return Basis(linear, partial(_reach_of_curve, linear, curve), linear, curve)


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
    places = [(1 + side * level) / 2 * DRAWS - 0.5 for side in (-1, 1)]
    low, high = np.interp(places, _PLACES, np.sort(moves)).tolist()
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
    normals: np.ndarray = ndtri(np.outer(steps, _PLACES + 0.5) % 1)
    return normals
