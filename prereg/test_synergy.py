"""The synergy study's rules. Claims and thresholds are in hypotheses.yaml; a criterion is one model."""

import numpy as np
import pytest

from experiments.synergy.inference import ratio_gap, regress, welch
from pytest_prereg import figure

ARMS = ("idiom", "literal")
TWO_LOG_2 = 2 * np.log(2)

each_model = pytest.mark.parametrize("model", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])


def by_kind(runs, params, model, column):
    """One value per idiom, and one per literal phrase, in the primary configuration."""
    table = runs.table("metrics").where(model=model, extent=params.extent, length=params.length)
    return [np.asarray(table.values(column, arm), dtype=float) for arm in ARMS]


@pytest.mark.prereg("synergy", "I1")
@each_model
def test_idioms_have_more_synergy_given_h(runs, params, model):
    synergy, entropy = by_kind(runs, params, model, "H_s_log"), by_kind(runs, params, model, "H")
    idiom = np.repeat([1.0, 0.0], [len(kind) for kind in synergy])
    effect = regress(np.concatenate(synergy), idiom, np.concatenate(entropy))
    positive = figure("idiom effect on H_s^log, given H", effect.estimate) > params.effect_above
    significant = figure("two-sided p", effect.p) < params.alpha
    assert positive and significant


@pytest.mark.prereg("synergy", "I2")
@each_model
def test_idioms_have_lower_h(runs, params, model):
    difference = welch(*by_kind(runs, params, model, "H"))
    negative = figure("mean H, idioms less literal phrases", difference.estimate) < params.difference_below
    significant = figure("Welch's two-sided p", difference.p) < params.alpha
    assert negative and significant


@pytest.mark.prereg("synergy", "I3")
@each_model
def test_the_ratio_gap_is_mostly_synergy(runs, params, model):
    synergy, entropy = by_kind(runs, params, model, "H_s_log"), by_kind(runs, params, model, "H")
    gap = ratio_gap(synergy[0], entropy[0], synergy[1], entropy[1])
    assert figure("gap in H_s^log / H", gap.total) > params.gap_above
    assert figure("numerator's share of the gap", gap.numerator / gap.total) > params.share_above


@pytest.mark.prereg("synergy", "I4")
@each_model
def test_h_s_is_finite_for_more_idioms(runs, params, model):
    idioms, literals = (int(np.isfinite(kind).sum()) for kind in by_kind(runs, params, model, "H_s"))
    assert figure("idioms with a finite H_s", idioms) > figure("literal phrases with a finite H_s", literals)


class Phrases:
    """A model's phrases in every configuration: their stored metrics, and the scores of their contexts.

    The runner's code for the metrics is not used here, so a fault in it shows as a broken identity.
    """

    def __init__(self, runs, params, model):
        places = [{"model": model, "extent": e, "length": n} for e in params.extents for n in params.lengths]
        self._metrics = [runs.table("metrics").where(**place) for place in places]
        tables = [runs.table("scores").where(**place) for place in places]
        p, q, r = (
            [phrase for table in tables for arm in ARMS for phrase in table.rows(column, arm)]
            for column in ("log_p", "log_q", "log_r")
        )
        self._counts = np.array([len(phrase) for phrase in p])
        log_p = np.concatenate(p)
        self.s = log_p - np.maximum(np.concatenate(q), np.concatenate(r))
        self.h = self.mean(-log_p)

    def mean(self, per_context):
        return np.add.reduceat(per_context, np.cumsum(self._counts) - self._counts) / self._counts

    def stored(self, column):
        return np.concatenate([table.values(column, arm) for table in self._metrics for arm in ARMS])


def worst_error(*pairs):
    """The largest |found − expected| / max(1, |expected|), up to 1, which is what a stray +∞ counts for."""
    found, expected = np.concatenate(pairs, axis=1)
    with np.errstate(invalid="ignore"):
        errors = np.fmin(np.abs(found - expected) / np.maximum(1, np.abs(expected)), 1)
    return float(np.where(found == expected, 0, errors).max())


def error_in_h_u(phrases):
    synergy = phrases.mean(np.maximum(phrases.s, 0))
    return worst_error(
        (phrases.stored("H"), phrases.h),
        (phrases.stored("H_s_log"), synergy),
        (phrases.stored("H_u"), phrases.h + synergy),
        (phrases.stored("ratio_u"), 1 + synergy / phrases.h),
    )


def error_in_h_s(phrases):
    with np.errstate(divide="ignore"):
        phi = -np.log(-np.expm1(-np.maximum(phrases.s, 0)))
    return worst_error((phrases.stored("H_s"), phrases.h + phrases.mean(phi)))


def shortfall_from_the_bound(phrases):
    h_s = phrases.stored("H_s")
    sums = [h_s + phrases.stored("H_u"), h_s + phrases.stored("H_s_log")]
    bounds = [2 * phrases.h + TWO_LOG_2, phrases.h + TWO_LOG_2]
    return worst_error(*zip(np.minimum(sums, bounds), bounds, strict=True))


@pytest.mark.prereg("synergy", "V1")
@each_model
def test_the_identities_hold(runs, params, model):
    phrases = Phrases(runs, params, model)
    held = [
        figure("worst error in H_u = H + H_s^log", error_in_h_u(phrases)) <= params.tolerance,
        figure("worst error in H_s = H + mean φ(s)", error_in_h_s(phrases)) <= params.tolerance,
        figure("worst shortfall from the AM–GM bound", shortfall_from_the_bound(phrases)) <= params.tolerance,
        figure("rows without bound_ok", int((phrases.stored("bound_ok") != 1).sum())) <= params.flagged,
    ]
    assert all(held)
