import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from experiments.synergy.metrics import METRICS, metrics_table, phrase_metrics

INF = math.inf


def scores(phrases=3, contexts=20):
    rng = np.random.default_rng(0)
    values = -rng.uniform(1, 6, (phrases * contexts, 3)) - [0, 1, 1]
    table = pd.DataFrame(values, columns=["log_p", "log_q", "log_r"])
    return table.assign(phrase=[f"phrase {n % phrases}" for n in range(len(table))], id=table.index + 100)


def test_a_worked_example():
    found = phrase_metrics(np.log([0.5, 0.1]), np.log([0.25, 0.2]), np.log([0.1, 0.05]))
    assert found["H"] == pytest.approx(math.log(2 * 10) / 2)
    assert found["H_u"] == pytest.approx(math.log(4 * 10) / 2)
    assert found["H_s_reg"] == pytest.approx(math.log(4 * 1000) / 2)
    assert (found["H_s"], found["syn_frac"], found["contexts"]) == (INF, 0.5, 2)
    # A quarter of the resamples hold the synergistic context alone.
    assert (found["H_s_low"], found["H_s_high"]) == (pytest.approx(math.log(4)), INF)


def test_a_table_gives_each_phrase_what_its_arrays_give():
    table = scores()
    found = metrics_table(table.sample(frac=1, random_state=0)).set_index("phrase")
    for phrase, part in table.groupby("phrase"):
        assert found.loc[phrase].to_dict() == phrase_metrics(part.log_p, part.log_q, part.log_r)


def test_configurations_are_kept_apart():
    table = pd.concat([scores().assign(model="a"), scores().assign(model="b", log_p=-0.5)])
    found = metrics_table(table, resamples=0)
    assert found.groupby("model").H.mean().to_dict() == pytest.approx({"a": -scores().log_p.mean(), "b": 0.5})


def test_intervals_agree_with_scipy_and_follow_the_seed():
    p, q, r = scores(1, 40)[["log_p", "log_q", "log_r"]].to_numpy().T
    found = phrase_metrics(p, q, r, resamples=20_000)
    expected = stats.bootstrap(
        (np.minimum(p, np.maximum(q, r)), p),
        lambda u, p, axis: np.stack([-p.mean(axis), u.mean(axis) / p.mean(axis)]),
        paired=True,
        method="percentile",
        n_resamples=20_000,
        rng=1,
    ).confidence_interval
    assert [found["H_low"], found["ratio_u_low"]] == pytest.approx(expected.low, rel=0.007)
    assert [found["H_high"], found["ratio_u_high"]] == pytest.approx(expected.high, rel=0.007)
    assert all(found[f"{name}_low"] <= found[name] <= found[f"{name}_high"] for name in METRICS)
    assert phrase_metrics(p, q, r) == phrase_metrics(p, q, r) != phrase_metrics(p, q, r, seed=1)


def test_a_ratios_interval_is_undefined_if_a_resample_has_no_entropy():
    found = phrase_metrics([0, -1], [-1, -2], [-1, -2])
    assert found["ratio_u"] == 3
    assert np.isnan([found["ratio_u_low"], found["ratio_u_high"]]).all()


@pytest.mark.parametrize(
    ("column", "value", "fault"),
    [
        ("log_p", 0.2, "above 1"),
        ("log_r", INF, "above 1"),
        ("log_q", math.nan, "not a number"),
        ("log_p", -INF, "a score of 0"),
    ],
)
def test_a_bad_score_is_named(column, value, fault):
    table = scores()
    table.loc[4, column] = value
    with pytest.raises(ValueError, match=f"{column} is .* phrase 1, id 104: .*{fault}"):
        metrics_table(table)
    with pytest.raises(ValueError, match=f"{column} is .* position 4: .*{fault}"):
        phrase_metrics(table.log_p, table.log_q, table.log_r)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: phrase_metrics([], [], []), "no contexts"),
        (lambda: phrase_metrics([-1, -2], [-1], [-1]), "one score per context"),
        (lambda: phrase_metrics([-1], [-1], [-1], epsilon=0), "epsilon"),
        (lambda: phrase_metrics([-1], [-1], [-1], resamples=-1), "resamples"),
        (lambda: metrics_table(scores().iloc[:0]), "no contexts"),
        (lambda: metrics_table(scores().drop(columns="log_q")), "no column log_q"),
        (lambda: metrics_table(scores().drop(columns="phrase")), "no column phrase"),
        (lambda: metrics_table(scores().replace("phrase 1", None)), "have no phrase"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
