"""How often a look's outcome would stand once the missing runs are made."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pytest_prereg.plan.schema import Settle
from pytest_prereg.resampling.curtailment import settling

Y = np.array([0.52, 0.61, 0.47, 0.58])
FULL = 12


@pytest.fixture(scope="module")
def study(trial):
    scores = pd.DataFrame(product("ab", range(1, 5), "xyz"), columns=["arm", "seed", "data"])
    scores["score"] = Y[scores["seed"] - 1] + scores["data"].map({"x": -0.1, "y": 0, "z": 0.1})
    arms = {arm: {"y": Y, "z": Y**2, "ok": [1] * 4} for arm in ("a", "b", "unread")}
    planned = {"a": range(1, FULL + 1), "b": range(1, 5), "unread": range(1, FULL + 1)}
    scores = pd.concat([scores, scores[scores["arm"] == "b"].assign(arm="unread")])
    return trial(arms, tables={"scores": scores}, planned=planned)


def settle(study, rule, near=0.975):
    """An agreement is worked out closely only where it is near the threshold."""
    scored = study.write(rule).lab.score("pilot")
    plan = scored.study.plan.model_copy(update={"settle": Settle.model_construct(met=near, missed=near)})
    return settling(scored.rules, "H1", scored.judgements["H1"].data, plan)


@pytest.mark.parametrize("mean", ["runs.mean('y', 'a')", "runs.over('data').mean('score', 'a')"])
@pytest.mark.parametrize("bound", [0.5, 0.56])
def test_a_mean_keeps_its_side_as_students_distribution_says(study, mean, bound):
    missing = FULL - len(Y)
    spread = Y.std(ddof=1) * np.sqrt(1 / len(Y) + 1 / missing) * missing / FULL
    expected = stats.t.cdf(abs(Y.mean() - bound) / spread, len(Y) - 1)
    assert settle(study, f"assert figure('mean', {mean}.value) > {bound}", expected)[:3] == (
        pytest.approx(expected, abs=0.03),
        "",
        {"a"},
    )


@pytest.mark.parametrize(("bound", "settled"), [(0.45, False), (0.2, True)])
def test_a_weak_pass_that_more_runs_would_make_clear_goes_on(study, bound, settled):
    assert settle(study, f"assert figure('mean', runs.values('y', 'a').mean()) > {bound}", 0.97).settled
    assert settle(study, f"assert runs.mean('y', 'a') > {bound}", 0.97).settled == settled


def test_an_arm_that_lacks_no_run_stays_as_it_is(study):
    assert settle(study, f"assert runs.mean('y', 'b') > {Y.mean() - 1e-6}").agreement == 1


@pytest.mark.parametrize(
    "claim", ["runs.mean('ok', 'a') == 1", "figure('worst', runs.values('y', 'a').min()) > 0.1"]
)
def test_no_counterexample_so_far_settles_nothing(study, claim):
    assert settle(study, f"assert {claim}", 0.58).agreement == pytest.approx(
        stats.betabinom.pmf(0, 8, 0.5, 4.25), abs=0.05
    )


def test_a_counterexample_settles_a_miss(study):
    assert settle(study, "assert figure('worst', runs.values('y', 'a').min()) > 0.5").agreement == 1


def test_a_partial_verdict_and_an_unexpected_option_must_be_as_sure_as_a_pass(study):
    def settled(*rules, **entry):
        scored = study.write(*rules, **entry).lab.score("pilot")
        plan = scored.study.plan.model_copy(update={"settle": Settle(met=1, missed=0.8)})
        found = settling(scored.rules, "H1", scored.judgements["H1"].data, plan)
        assert scored.judgements["H1"].outcome.missed and 0.8 < found.agreement < 1
        return found.settled

    claim = f"runs.mean('y', 'a') > {Y.mean() + Y.std(ddof=1)}"
    assert settled(f"assert {claim}")
    assert not settled(f"assert {claim}", "assert runs.mean('y', 'a') > -100")
    assert not settled(
        f"assert decide('up' if {claim} else 'down', because='y') == 'up'",
        kind="decision",
        options=["up", "down"],
    )


def test_an_arm_that_only_a_completion_reads_is_named(study):
    rule = "assert runs.mean('y', 'a') > 0.52 or runs.mean('y', 'b') > 0"
    assert settle(study, rule).arms == {"a", "b"}


@pytest.mark.parametrize(
    "claim, reason",
    [
        ("figure('f', np.mean(runs.rows('y', 'a'))) > 0", "it reads single rows"),
        (
            "figure('f', abs(runs.values('y', 'a') ** 2 - runs.values('z', 'a')).sum()) < 1e-9",
            "only real runs",
        ),
    ],
)
def test_an_entry_that_cannot_be_simulated_soundly_says_why(study, claim, reason):
    found = settle(study, f"assert {claim}")
    assert found.agreement is None and reason in found.reason
