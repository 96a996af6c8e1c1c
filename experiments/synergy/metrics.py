"""The synergy metrics, in nats, from log scores. Nothing here leaves log space.

In one context a phrase scores p, and its same-verb and same-noun pools score q and r on average. With
m = max(q, r), U = min(p, m) is the part of p that one word covers, S = max(0, p − m) is the excess, and
s = log p − log m. Every metric is a mean over the phrase's contexts.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

EPSILON = 0.01
RESAMPLES = 2000
LOG_2 = float(np.log(2))
ROUNDING = 1e-12

SCORES = ("log_p", "log_q", "log_r")
MEANS = ("H", "H_u", "H_s", "H_s_log", "H_s_log_signed", "H_s_reg", "syn_frac")
RATIOS = ("ratio_u", "ratio_s", "ratio_s_log", "ratio_s_log_signed", "ratio_s_reg")  # MEANS[1:-1] over H
METRICS = MEANS + RATIOS
PHRASE_KEYS = ("model", "extent", "length", "phrase", "kind")


def phi(s: ArrayLike) -> Floats:
    """φ(s) = −log(1 − e^−s), what the excess adds to a context's surprisal. It is +∞ where s ≤ 0."""
    s = np.maximum(np.asarray(s, dtype=np.float64), 0.0)
    with np.errstate(divide="ignore", under="ignore"):
        # Each form loses all its digits at the far end of the other's range.
        return np.where(s < LOG_2, -np.log(-np.expm1(-s)), -np.log1p(-np.exp(-s)))


def bound_ok(h: ArrayLike, h_u: ArrayLike, h_s: ArrayLike) -> NDArray[np.bool_]:
    """Whether the AM–GM bound H_u + H_s ≥ 2H + 2·log 2 holds, up to float64 rounding."""
    bound = 2 * np.asarray(h) + 2 * LOG_2
    return np.add(h_u, h_s) >= bound - ROUNDING * np.maximum(1, np.abs(bound))


def phrase_metrics(
    log_p: ArrayLike,
    log_q: ArrayLike,
    log_r: ArrayLike,
    *,
    epsilon: float = EPSILON,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> dict[str, Any]:
    """All the metrics of one phrase, from one log score per context.

    Each metric comes with `<name>_low` and `<name>_high`, its 95% percentile bootstrap interval over
    contexts, unless `resamples` is 0. A ratio is NaN, undefined, where H = 0.
    """
    columns = [np.atleast_1d(np.asarray(column, dtype=np.float64)) for column in (log_p, log_q, log_r)]
    shapes = [column.shape for column in columns]
    if len(set(shapes)) > 1 or columns[0].ndim > 1:
        raise ValueError(f"log_p, log_q and log_r need one score per context each, not shapes {shapes}")
    if not columns[0].size:
        raise ValueError("the phrase has no contexts")
    scores = np.stack(columns)
    _check(scores, pd.DataFrame(index=range(scores.shape[1])))
    found = _summarise(scores, np.zeros(scores.shape[1], dtype=np.intp), epsilon, resamples, seed)
    return {name: column.item() for name, column in found.items()}


def metrics_table(
    scores: pd.DataFrame,
    *,
    by: Sequence[str] | None = None,
    epsilon: float = EPSILON,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> pd.DataFrame:
    """One row of `phrase_metrics` per group of `scores`, which has one row per context.

    `by` names the grouping columns. By default they are those of model, extent, length, phrase and kind
    that are present.
    """
    keys = [key for key in PHRASE_KEYS if key in scores] if by is None else list(by)
    if missing := [name for name in (*(keys or ["phrase"]), *SCORES) if name not in scores]:
        raise ValueError(f"the scores have no column {', '.join(missing)}")
    if scores.empty:
        raise ValueError("the scores have no contexts")
    grouped = scores.groupby(keys, sort=False, dropna=False, observed=True)
    groups = np.asarray(grouped.ngroup(), dtype=np.intp)
    any_row = np.empty(grouped.ngroups, dtype=np.intp)
    any_row[groups] = np.arange(len(groups))
    table = scores[keys].iloc[any_row].reset_index(drop=True)
    if unnamed := [key for key in keys if table[key].isna().any()]:
        raise ValueError(f"some contexts have no {', '.join(unnamed)}")
    values = np.stack([scores[name].to_numpy(dtype=np.float64, na_value=np.nan) for name in SCORES])
    _check(values, scores[[*keys, *(name for name in ("id", "context") if name in scores)]])
    return table.assign(**_summarise(values, groups, epsilon, resamples, seed))


def _check(scores: Floats, labels: pd.DataFrame) -> None:
    """Refuse what is not the log of a score. A pool may score 0; the phrase itself may not."""
    bad = ~(scores <= 0)
    bad[0] |= scores[0] == -np.inf
    if not bad.any():
        return
    row, column = np.argwhere(bad.T)[0]
    value = scores[column, row]
    if value > 0:
        fault = "a score above 1 (pass log scores, which are at most 0)"
    else:
        fault = "not a number" if np.isnan(value) else "a score of 0, which only a pool may have"
    names = "".join(f", {key} {label}" for key, label in labels.iloc[row].items())
    raise ValueError(f"{SCORES[column]} is {value} at position {row}{names}: {fault}")


def _terms(scores: Floats, epsilon: float) -> Floats:
    """What each context contributes to each of MEANS: (3, contexts) -> (7, contexts)."""
    log_p, log_q, log_r = scores
    log_m = np.maximum(log_q, log_r)
    s = log_p - log_m
    surprisal = -log_p
    excess = surprisal + phi(s)
    floored = np.minimum(excess, surprisal - np.log(epsilon))
    return np.stack([surprisal, -np.minimum(log_p, log_m), excess, np.maximum(s, 0), s, floored, s > 0])


def _with_ratios(means: Floats) -> Floats:
    """(MEANS, …) -> (METRICS, …)."""
    with np.errstate(over="ignore"):
        return np.concatenate([means, means[1:-1] / np.where(means[0] > 0, means[0], np.nan)])


def _summarise(
    scores: Floats, groups: NDArray[np.intp], epsilon: float, resamples: int, seed: int
) -> dict[str, Any]:
    if not 0 < epsilon < 1:
        raise ValueError(f"epsilon must lie between 0 and 1, not {epsilon}")
    if resamples < 0:
        raise ValueError(f"resamples must be 0 or more, not {resamples}")
    counts = np.bincount(groups)
    starts = np.cumsum(counts) - counts
    # The bootstrap draws by position, so it needs an order that the caller's cannot affect.
    order = np.lexsort((*scores, groups)) if resamples else np.argsort(groups, kind="stable")
    terms = _terms(scores[:, order], epsilon)
    points = _with_ratios(np.add.reduceat(terms, starts, axis=1) / counts + 0.0)  # + 0.0: no −0.0
    found = {"contexts": counts, **dict(zip(METRICS, points, strict=True))}
    found["bound_ok"] = bound_ok(found["H"], found["H_u"], found["H_s"])
    if resamples:
        phrases = np.split(terms, starts[1:], axis=1)
        ends = np.stack([_interval(phrase, resamples, seed) for phrase in phrases], axis=-1)
        for name, (low, high) in zip(METRICS, ends, strict=True):
            found |= {f"{name}_low": low, f"{name}_high": high}
    return found


def _interval(terms: Floats, resamples: int, seed: int) -> Floats:
    """The 2.5th and 97.5th percentiles of each metric over resampled contexts: (METRICS, 2)."""
    rng = np.random.default_rng(seed)
    contexts = terms.shape[1]
    step = max(1, 2**18 // contexts)  # resamples held in memory at a time
    means = [
        terms.take(rng.integers(contexts, size=(min(step, resamples - done), contexts)), axis=1).mean(axis=2)
        for done in range(0, resamples, step)
    ]
    drawn = np.sort(_with_ratios(np.concatenate(means, axis=1) + 0.0), axis=1)
    # Order statistics, since interpolating towards +∞ gives NaN.
    tail = (resamples - 1) // 40
    ends = drawn[:, [tail, -1 - tail]]
    ends[np.isnan(drawn[:, -1])] = np.nan  # a resample with H = 0 leaves a ratio's interval undefined
    return ends
