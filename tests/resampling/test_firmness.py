"""Agreement against closed forms, and what is said beside it."""

import numpy as np
import pytest
from scipy import stats

A = np.array([0.52, 0.61, 0.47, 0.58, 0.55])
B = np.array([0.49, 0.44, 0.53, 0.46, 0.51])
TWIN = A[:3] - [0.010, 0.011, 0.012]


@pytest.fixture(scope="module")
def study(trial):
    return trial(
        {
            "a": {"y": A},
            "b": {"y": B},
            "apart": {"y": B, "seed": [11, 12, 13, 14, 15]},
            "twin": {"y": TWIN},
            "lagging": {"y": A - [0.010, 0.011, 0.012, 0.011, 0.010]},
            "pair": {"y": [0.5, 0.6]},
            "overlap": {"y": B, "seed": [4, 5, 6, 7, 8]},
        }
    )


def welch(a, b):
    return stats.ttest_ind(a, b, equal_var=False)


@pytest.mark.parametrize("arm, values", [("a", A), ("twin", TWIN)])
@pytest.mark.parametrize("bound", [0.45, 0.52, 0.6])
def test_a_mean_recurs_as_students_predictive_distribution_says(study, recurs, arm, values, bound):
    found = study.firmness(f"assert runs.mean('y', '{arm}') > {bound}", resamples=4000)
    expected = recurs(values, bound)
    assert found["agreement"] == pytest.approx(expected, abs=0.02)
    assert found["firm"] == (expected >= 0.8)
    assert found["agreement"] + sum(other["share"] for other in found["others"]) == pytest.approx(1)


def test_arms_without_a_seed_in_common_vary_independently(study):
    found = study.firmness("assert runs.compare('y', 'a', 'apart') > 0.01", resamples=4000)
    # Each arm's spread is in doubt apart from the other's, as Behrens and Fisher have it.
    rng, shape = np.random.default_rng(0), (100_000, 2)
    noise = rng.standard_t(4, shape) * np.sqrt(2) @ [stats.sem(A), stats.sem(B)]
    assert found["agreement"] == pytest.approx((noise < A.mean() - B.mean() - 0.01).mean(), abs=0.02)


def test_a_seeds_runs_stay_together_across_arms(study):
    """The arms differ by a tenth of their range, but by nearly the same on each seed."""
    assert study.firmness("assert runs.compare('y', 'a', 'lagging') > 0.005")["agreement"] > 0.99


@pytest.mark.parametrize("bound", [0.005, 0.0105])
def test_pairs_stay_pairs_where_one_arm_has_more_seeds(study, recurs, bound):
    found = study.firmness(f"assert runs.compare('y', 'a', 'twin', paired=True) > {bound}", resamples=4000)
    expected = recurs(A[:3] - TWIN, bound)
    assert found["method"] == "predictive"
    assert found["agreement"] == pytest.approx(expected, abs=0.025)


def test_each_arm_keeps_its_n(study):
    rule = "assert figure('n', 10 * len(runs.values('y', 'a')) + len(runs.{}('y', 'twin'))) == 53"
    found = [study.firmness(rule.format(how), resamples=200) for how in ("values", "rows")]
    assert [(one["method"], one["agreement"]) for one in found] == [("predictive", 1), ("bootstrap", 1)]


def test_a_worst_seed_near_the_bound_is_fragile_though_every_seed_clears_it(study):
    found = study.firmness("assert figure('worst', runs.values('y', 'a').min()) > 0.465")
    assert 0.3 < found["agreement"] < 0.8


def test_the_outcomes_of_several_criteria_are_told_apart(study):
    found = study.firmness("assert runs.mean('y', 'a') > 0.54", "assert runs.mean('y', 'apart') > 0.48")
    first, second = found["met"].values()
    shares = {other["outcome"]: other["share"] for other in found["others"]}
    assert found["agreement"] == pytest.approx(first * second, abs=0.03)
    assert shares["fail"] == pytest.approx((1 - first) * (1 - second), abs=0.03)
    assert list(shares) == ["partial", "fail"]


def test_a_decision_agrees_when_it_takes_the_same_option(study):
    rule = "assert decide('up' if runs.mean('y', 'a') > 0.54 else 'down', because='y') == 'down'"
    found = study.firmness(rule, kind="decision", options=["up", "down"])
    assert found["others"] == [{"outcome": "decided: down", "share": pytest.approx(1 - found["agreement"])}]
    assert found["met"]["test_0"] == pytest.approx(1 - found["agreement"])


def test_a_set_of_findings_is_part_of_the_outcome(study):
    rule = "assert found('good', [arm for arm in ('a', 'apart') if runs.mean('y', arm) > 0.48]) >= 1"
    found = study.firmness(rule)
    assert found["agreement"] < 0.7 < 0.9 < found["verdict_agreement"]
    assert found["others"][0]["outcome"] == "pass, where 'good' loses apart"


def test_rare_sets_of_findings_are_added_up(study):
    rule = "assert found('steps', [round(runs.mean('y', 'a').value, 2)]) == figure('one', 1)"
    found = study.firmness(rule)
    assert len(found["others"]) == 6 and found["others"][-1]["outcome"].endswith("rarer outcomes")
    assert found["agreement"] + sum(other["share"] for other in found["others"]) == pytest.approx(1)


def test_the_deciding_seeds_are_those_whose_removal_from_all_arms_changes_the_verdict(study):
    expected = [seed for seed in range(1, 6) if np.delete(A - B, seed - 1).mean() <= 0.05]
    found = study.firmness("assert runs.compare('y', 'a', 'b') > 0.05", resamples=100)
    assert found["deciding"] == [{"unit": seed, "outcome": "fail"} for seed in expected]
    assert expected == [2, 4]


@pytest.mark.parametrize(
    "claim, reason",
    [
        ("runs.compare('y', 'a', 'pair') < 1", "y: a - pair is over 5 and 2 seeds"),
        (
            "runs.compare('y', 'a', 'overlap', paired=True) < 1",
            "y: a - overlap, paired is over 2 paired seeds",
        ),
    ],
)
def test_too_few_units_give_a_message_and_no_number(study, claim, reason):
    done = study.write(f"assert {claim}").command("firmness")
    assert "too few units" in done.text and f"{reason}, and resampling needs 3" in done.text
    assert done.entry("H1")["agreement"] is None and done.entry("H1")["firmness"]["firm"] is False


def test_results_depend_neither_on_the_call_nor_on_the_order_of_rows_and_arms(trial):
    arms = {"a": {"y": A}, "b": {"y": B[:3]}}
    rules = [
        "assert runs.compare('y', 'a', 'b') > 0.05",
        "assert figure('m', np.ptp(runs.rows('y', 'a'))) > 0.1",
    ]
    studies = trial(arms), trial(dict(reversed(arms.items())), shuffle=True)
    for rule in rules:
        first, *others = (study.firmness(rule, resamples=300) for study in studies * 2)
        assert 0.1 < first["agreement"] < 0.9 and all(other == first for other in others)


@pytest.mark.parametrize("factor", [100, -0.01])
def test_scaling_a_figure_changes_nothing(study, factor):
    gain, op = "runs.compare('y', 'b', 'a')", ">" if factor > 0 else "<"
    scaled = study.firmness(f"assert {factor} * {gain} {op} {-0.085 * factor}")
    assert scaled == study.firmness(f"assert {gain} > -0.085") and 0.6 < scaled["agreement"] < 0.9


def test_resampling_stops_once_its_shares_are_precise(study):
    plain, close = (study.firmness(f"assert runs.mean('y', 'a') > {x}", resamples=None) for x in (0, 0.545))
    assert (plain["resamples"], close["resamples"]) == (250, 1000)
