"""The metrics' identities, each against the definitions worked out in linear space to 400 digits."""

import inspect
import math
from types import ModuleType

import mpmath
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from experiments.synergy import metrics

mp = mpmath.mp.clone()
mp.dps = 400  # 1 − e^−s must keep its digits at s = 1e−300, and its distance from 1 at s = 700
LOG_2 = math.log(2)
INF = math.inf

log_scores = st.one_of(st.floats(-30, 0), st.floats(-800, 0), st.sampled_from([0.0, -800.0])).map(
    lambda value: value if value < -1e-300 else 0.0
)
margins = st.one_of(
    st.floats(1e-3, 5),
    st.floats(-300, math.log10(700)).map(lambda power: 10**power),
    st.sampled_from([1e-300, LOG_2, 700.0, INF]),
)


@st.composite
def context(draw, synergy):
    """(log p, log q, log r), with s drawn from `synergy` and either pool the better one."""
    log_p = draw(log_scores)
    log_m = min(0.0, log_p - draw(synergy))
    other = log_m - draw(st.sampled_from([0.0, 0.5, 40.0, INF]))
    return (log_p, log_m, other) if draw(st.booleans()) else (log_p, other, log_m)


def phrases_with(synergy):
    return st.lists(context(synergy), min_size=1, max_size=5)


phrases = phrases_with(margins) | phrases_with(margins | st.just(0.0) | st.floats(-30, -1e-3))
epsilons = st.just(0.01) | st.floats(1e-9, 0.9)


def extremes(test):
    """Cases that every run must reach, whatever is drawn."""
    for phrase in [
        [(-800.0, -801.0, -805.0)],
        [(0.0, -1e-300, -1.0)],
        [(0.0, -750.0, -700.0)],
        [(-2.0, -2.0, -3.0), (-1.0, -4.0, -2.0)],  # a tie
        [(-2.0, -INF, -3.0), (-1.0, -INF, -INF)],  # pools that score 0
        [(-3.0, -1.0, -5.0)],
        [(0.0, 0.0, 0.0)],
    ]:
        test = example(phrase=phrase)(test)
    return test


def computed(phrase, **options):
    return metrics.phrase_metrics(*zip(*phrase, strict=True), **{"resamples": 0, **options})


def defined(phrase, epsilon=0.01):
    """The metrics as their definitions read, with no identity used."""
    terms = []
    for scores in phrase:
        p, q, r = (mp.exp(score) for score in scores)
        m = max(q, r)
        excess, s = max(0, p - m), mp.log(p / m) if m else mp.inf
        surprisals = [-mp.log(x) for x in (p, min(p, m), excess, max(excess, mp.mpf(epsilon) * p))]
        terms.append([*surprisals, max(0, s), s, int(p > m)])
    names = ["H", "H_u", "H_s", "H_s_reg", "H_s_log", "H_s_log_signed", "syn_frac"]
    return {name: float(mp.fsum(row[i] for row in terms) / len(terms)) for i, name in enumerate(names)}


def synergy_of(phrase):
    return np.array([log_p - max(log_q, log_r) for log_p, log_q, log_r in phrase])


def near(value):
    return pytest.approx(value, rel=1e-12, abs=1e-12)


def at_most(low, high):
    return low <= high or low == near(high)


@given(phrase=phrases)
@extremes
def test_each_metric_and_ratio_is_what_its_definition_says(phrase):
    found, exact = computed(phrase), defined(phrase)
    assert {name: found[name] for name in exact} == near(exact)
    for name in ("u", "s", "s_log", "s_log_signed", "s_reg"):
        if exact["H"] == 0:
            assert math.isnan(found[f"ratio_{name}"])
        else:
            assert found[f"ratio_{name}"] == near(found[f"H_{name}"] / exact["H"])


@given(phrase=phrases)
@extremes
def test_1_h_u_is_h_plus_log_synergy(phrase):
    found, exact = computed(phrase), defined(phrase)
    assert found["H"] + found["H_s_log"] == near(exact["H_u"])
    assert found["H_u"] == near(exact["H"] + exact["H_s_log"])
    if exact["H"] > 0:
        assert found["ratio_u"] == near(1 + exact["H_s_log"] / exact["H"])


@given(phrase=phrases)
@extremes
def test_2_h_s_is_h_plus_mean_phi(phrase):
    found, exact, s = computed(phrase), defined(phrase), synergy_of(phrase)
    assert found["H_s"] == near(exact["H_s"])
    assert found["H"] + metrics.phi(s).mean() == near(exact["H_s"])
    assert (found["H_s"] == INF) == (s <= 0).any()


@given(s=margins)
@example(s=1e-300)
@example(s=700.0)
def test_2_phi_keeps_its_digits_at_both_ends(s):
    assert metrics.phi(s) == pytest.approx(float(-mp.log(1 - mp.exp(-s))), rel=1e-12, abs=0)


@given(s=margins.filter(math.isfinite), factor=st.floats(1.000001, 10))
@example(s=LOG_2 - 1e-7, factor=1.000001)
def test_2_phi_falls_strictly(s, factor):
    assert metrics.phi(s) > metrics.phi(s * factor) >= 0


@given(phrase=phrases)
@extremes
def test_3_the_am_gm_bound_holds_in_its_three_forms(phrase):
    found, exact, s = computed(phrase), defined(phrase), synergy_of(phrase)
    assert found["bound_ok"]
    assert at_most(2 * exact["H"] + 2 * LOG_2, found["H_u"] + found["H_s"])
    assert at_most(exact["H"] + 2 * LOG_2, found["H_s"] + found["H_s_log"])
    assert at_most(2 * LOG_2, (s + metrics.phi(s)).min())
    if np.abs(s - LOG_2).max() > 0.01:
        assert found["H_u"] + found["H_s"] > 2 * exact["H"] + 2 * LOG_2 + 1e-6


@given(phrase=phrases_with(st.just(LOG_2)))
def test_3_the_bound_is_met_when_every_s_is_log_2(phrase):
    found, exact = computed(phrase), defined(phrase)
    assert found["H_u"] + found["H_s"] == near(2 * exact["H"] + 2 * LOG_2)
    assert found["bound_ok"]
    assert not metrics.bound_ok(found["H"], found["H_u"], found["H_s"] * (1 - 1e-10))


@given(one=context(margins | st.floats(-30, 0)))
def test_4_the_covered_part_and_the_excess_add_up_to_p(one):
    found = computed([one])
    assert float((mp.exp(-found["H_u"]) + mp.exp(-found["H_s"])) / mp.exp(one[0])) == near(1)


@given(phrase=phrases)
@extremes
def test_4_h_u_exceeds_h_and_h_s_is_finite_just_when_they_should(phrase):
    found, exact = computed(phrase), defined(phrase)
    assert found["H_u"] >= found["H"]
    if exact["syn_frac"] == 0:
        assert found["H_u"] == found["H"]
    elif exact["H_s_log"] > 1e-9:
        assert found["H_u"] > found["H"]
    assert math.isfinite(found["H_s"]) == (found["syn_frac"] == 1) == (exact["syn_frac"] == 1)


@given(phrase=phrases, epsilon=epsilons)
@example(phrase=[(-9.0, -1.0, -2.0)], epsilon=0.01)
def test_5_the_floor_keeps_h_s_reg_between_its_bounds(phrase, epsilon):
    found, exact = computed(phrase, epsilon=epsilon), defined(phrase, epsilon)
    assert at_most(exact["H"], found["H_s_reg"])
    assert at_most(found["H_s_reg"], min(exact["H_s"], exact["H"] - math.log(epsilon)))
    assert found["H_s_reg"] == near(exact["H_s_reg"])


@given(phrase=phrases, drops=st.lists(margins | st.just(0.0), min_size=5, max_size=5))
def test_6_lowering_m_moves_each_metric_one_way(phrase, drops):
    lowered = [(p, q - drop, r - drop) for (p, q, r), drop in zip(phrase, drops, strict=False)]
    before, after = defined(phrase), computed(lowered)
    assert all(at_most(before[name], after[name]) for name in ("H_u", "H_s_log", "syn_frac"))
    assert all(at_most(after[name], before[name]) for name in ("H_s", "H_s_reg"))


@given(phrase=phrases, random=st.randoms(use_true_random=False))
def test_6_the_order_of_contexts_changes_nothing_not_even_an_interval(phrase, random):
    shuffled = random.sample(phrase, len(phrase))
    np.testing.assert_equal(computed(shuffled, resamples=50), computed(phrase, resamples=50))
    exact, found = defined(phrase), computed(shuffled)
    assert {name: found[name] for name in exact} == near(exact)


SLIPS = {
    "min for max in m": (
        ("np.maximum(log_q, log_r)", "np.minimum(log_q, log_r)"),
        test_1_h_u_is_h_plus_log_synergy,
    ),
    "no clamp in H_s^log": (
        ("np.maximum(s, 0), s,", "s, s,"),
        test_1_h_u_is_h_plus_log_synergy,
    ),
    "phi without expm1": (
        ("-np.expm1(-s)", "1 - np.exp(-s)"),
        test_2_h_s_is_h_plus_mean_phi,
    ),
    "phi without log1p": (
        ("np.log1p(-np.exp(-s))", "np.log(1 - np.exp(-s))"),
        test_2_phi_keeps_its_digits_at_both_ends,
    ),
    "epsilon not scaled by p": (
        ("surprisal - np.log(epsilon)", "-np.log(epsilon)"),
        test_5_the_floor_keeps_h_s_reg_between_its_bounds,
    ),
    ">= for > in syn_frac": (
        ("floored, s > 0", "floored, s >= 0"),
        test_4_h_u_exceeds_h_and_h_s_is_finite_just_when_they_should,
    ),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_in_the_source_fails_a_property(slip, monkeypatch):
    (right, wrong), prop = SLIPS[slip]
    source = inspect.getsource(metrics)
    assert source.count(right) == 1
    mutant = ModuleType("mutant")
    exec(source.replace(right, wrong), vars(mutant))
    monkeypatch.setitem(globals(), "metrics", mutant)
    with pytest.raises((AssertionError, ExceptionGroup)) as failure:
        prop()
    assert all(isinstance(e, AssertionError) for e in getattr(failure.value, "exceptions", [failure.value]))
