"""The statistics that the study's rules rest on. This file is frozen with them, and loads only numpy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Effect(NamedTuple):
    """An estimate, its standard error, and the two-sided p of a t test against zero."""

    estimate: float
    error: float
    p: float


class Gap(NamedTuple):
    """Δ(L / H) between two kinds of phrase, and the two parts that add up to it."""

    total: float
    numerator: float
    denominator: float


def regress(y: Floats, x: Floats, *controls: Floats, clusters: NDArray[np.intp] | None = None) -> Effect:
    """The least-squares effect of `x` on `y`, given an intercept and the controls.

    `clusters` numbers each row's cluster from 0. With it the error is cluster-robust (CR1), and the test
    has one degree of freedom fewer than there are clusters.
    """
    design = np.column_stack([x, np.ones(len(y)), *controls])
    rows, terms = design.shape
    if rows <= terms:
        raise ValueError(f"{rows} phrases are too few for a regression with {terms} terms")
    if not (np.isfinite(design).all() and np.isfinite(y).all()):
        raise ValueError("the regression needs finite values")
    u, sizes, vt = np.linalg.svd(design, full_matrices=False)
    if sizes[-1] <= 1e-12 * sizes[0]:
        raise ValueError("the effect cannot be told apart from the regression's other terms")
    weights = u @ (vt[:, 0] / sizes)  # the estimate is weights @ y
    residuals = y - u @ (u.T @ y)
    if clusters is None:
        freedom = rows - terms
        variance = (weights @ weights) * (residuals @ residuals) / freedom
    else:
        sums = np.bincount(clusters, weights * residuals)
        freedom = len(sums) - 1
        variance = (sums @ sums) * len(sums) / freedom * (rows - 1) / (rows - terms)
    return _t_test(weights @ y, variance, freedom, y)


def welch(a: Floats, b: Floats) -> Effect:
    """The mean of `a` less that of `b`, by Welch's test."""
    if min(len(a), len(b)) < 2:
        raise ValueError("Welch's test needs at least two phrases of each kind")
    va, vb = a.var(ddof=1) / len(a), b.var(ddof=1) / len(b)
    share = va / (va + vb) if va + vb else 0.5
    freedom = 1 / (share**2 / (len(a) - 1) + (1 - share) ** 2 / (len(b) - 1))
    return _t_test(a.mean() - b.mean(), va + vb, freedom, a)


def ratio_gap(l_a: Floats, h_a: Floats, l_b: Floats, h_b: Floats) -> Gap:
    """Split L / H of kind a less that of kind b, where L and H are a kind's mean H_s^log and mean H."""
    la, ha, lb, hb = (float(values.mean()) for values in (l_a, h_a, l_b, h_b))
    if min(ha, hb) <= 0:
        raise ValueError("the ratio is undefined where a kind's mean H is 0")
    return Gap(la / ha - lb / hb, (la - lb) * (1 / ha + 1 / hb) / 2, (la + lb) / 2 * (1 / ha - 1 / hb))


def _t_test(estimate: float, variance: float, freedom: float, data: Floats) -> Effect:
    from scipy.special import stdtr

    # Where the data do not vary, one rounding error over another must not pass for an effect.
    error = max(float(np.sqrt(variance)), 1e-12 * float(np.abs(data).max()), 1e-150)
    return Effect(float(estimate), error, float(2 * stdtr(freedom, -abs(estimate) / error)))
