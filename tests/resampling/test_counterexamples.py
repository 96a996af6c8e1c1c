"""Evidence that merely has no counterexample is not firm, however and wherever the rule asks for it."""

import numpy as np
import pytest
from scipy.stats import betabinom

Y = np.array([0.9903, 0.9899, 0.9901, 0.9896, 0.9905, 0.9902, 0.9898, 0.99, 0.9904, 0.9897])
EVERY_RUN = [
    "runs.mean('ok', 'a') >= 0.95",
    "figure('failures', (runs.values('ok', 'a') == 0).sum()) == 0",
    "figure('worst', runs.values('y', 'a').min()) > 0.5",
    "figure('largest', runs.values('y', 'a').max()) < 2",
    "figure('share', (runs.values('y', 'a') > 0.5).mean()) == 1",
    "figure('worst', np.min(runs.rows('y', 'a'))) > 0.5",
    "all(figure(f'run {i}', y) > 0.5 for i, y in enumerate(runs.values('y', 'a')))",
    "runs.mean(lambda runs, arm: runs.values('y', arm) > 0.5, 'a') == 1",
]


@pytest.fixture(scope="module", params=[3, 10])
def seeds(request):
    return request.param


@pytest.fixture(scope="module")
def study(trial, seeds):
    columns = {"y": Y[:seeds], "ok": [1] * seeds}
    return trial({"a": columns, "b": columns | {"y": Y[:seeds][::-1] - 0.2}})


@pytest.mark.parametrize("claim", EVERY_RUN)
def test_that_every_run_succeeded_recurs_as_jeffreys_prior_says(study, seeds, claim):
    found = study.firmness(f"assert {claim}")
    assert not found["firm"]
    assert found["agreement"] == pytest.approx(betabinom.pmf(0, seeds, 0.5, seeds + 0.25), abs=0.06)


@pytest.mark.parametrize("claim", EVERY_RUN[:3])
def test_a_miss_that_rests_on_one_failure_in_five_is_not_firm(trial, claim):
    study = trial({arm: {"y": [0.9, 0.1, 0.8, 0.85, 0.7], "ok": [1, 0, 1, 1, 1]} for arm in "ab"})
    found, prior = study.firmness(f"assert {claim}"), (1.5, 4.5) if "ok" in claim else (1, 4)
    assert found["agreement"] == pytest.approx(betabinom.sf(0, 5, *prior), abs=0.04) and not found["firm"]


def test_ten_successes_do_not_make_the_power_1(study, seeds):
    [design] = (
        study.write(f"assert {EVERY_RUN[0]}")
        .command("power", "--seeds", seeds)
        .entry("H1")["power"]["designs"]
    )
    assert design["all_met"]["chance"] == pytest.approx((1 - 0.5 / (seeds + 1)) ** seeds, abs=0.03)


@pytest.mark.parametrize(
    "claim",
    [
        "runs.mean('y', 'a').above(0.9)",
        "figure('log', np.log(runs.values('y', 'a')).mean()) > -1",
        "figure('arms above', sum(runs.values('y', arm).mean() > 0.5 for arm in 'ab')) == 2",
    ],
)
def test_a_claim_about_means_gets_no_pseudo_run(study, claim):
    found = study.firmness(f"assert {claim}", resamples=250)
    assert (found["agreement"], found["method"]) == (1, "predictive")


def test_neither_the_order_of_asserts_nor_a_skipped_branch_matters(study, seeds):
    other = "figure('ok', (runs.values('ok', 'a') == 1).sum()) >= 2"
    just_misses = f"runs.mean('y', 'a') > {Y[:seeds].mean() + 1e-5}"
    rules = [
        f"assert {just_misses}\nassert {other}",
        f"assert {other}\nassert {just_misses}",
        f"if {just_misses}:\n    assert {other}\nelse:\n    assert {just_misses}",
    ]
    first, *rest = (study.firmness(rule, resamples=500) for rule in rules)
    assert 0.5 < first["agreement"] < 0.75 and rest == [first, first]
    powers = [study.write(rule).command("power", "--seeds", seeds).entry("H1")["power"] for rule in rules]
    assert powers[0]["designs"] == powers[1]["designs"] == powers[2]["designs"]
