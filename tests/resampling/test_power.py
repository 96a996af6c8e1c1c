"""Power against closed forms, stated effects, the seeds needed, and criteria that cannot move."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

A = np.array([0.52, 0.61, 0.47, 0.58, 0.55])
B = np.array([0.49, 0.44, 0.53, 0.46, 0.51])
APART = [11, 12, 13, 14, 15]
GAIN = "(gain := runs.compare('y', 'a', 'b'))"


@pytest.fixture(scope="module")
def study(trial):
    """Both arms have the same spread, so that the band's test is exactly a t test."""
    same_spread = B.mean() + (B - B.mean()) * A.std() / B.std()
    flags = [1, 1, 0, 1, 1]
    curve = pd.DataFrame(
        {"arm": arm, "seed": seed, "step": step, "loss": value - step}
        for arm, seeds in (("a", range(1, 6)), ("b", APART))
        for seed, value in zip(seeds, A, strict=True)
        for step in (1, 2)
    )
    arms = {
        "a": {"y": A, "flag": flags, "unread": A, "entropy": [np.inf, 1, 2, 3, 4]},
        "b": {"y": same_spread, "flag": flags, "unread": A, "entropy": A, "seed": APART},
    }
    return trial(arms, tables={"curve": curve}, planned={"a": [101, 102, 103], "b": [111, 112, 113]})


def power(study, *options, seeds=3):
    return study.command("power", "--seeds", seeds, *options).entry("H1")["power"]


def beats_the_band(difference, n):
    return stats.nct.sf(2, 2 * n - 2, difference / (A.std(ddof=1) * np.sqrt(2 / n)))


def test_a_two_arm_rule_has_the_power_of_the_closed_form_at_each_size(study):
    found = power(study.write(f"assert {GAIN} > gain.band"), seeds=8)
    assert [(design["planned"], design["units"]["a"]) for design in found["designs"]] == [
        (True, 3),
        (False, 8),
    ]
    for design in found["designs"]:
        chance, (low, high) = design["all_met"].values()
        assert chance == pytest.approx(beats_the_band(A.mean() - B.mean(), design["units"]["a"]), abs=0.03)
        assert low < chance - 0.1 and high > chance + 0.1
        assert {one["outcome"]: one["chance"] for one in design["outcomes"]} == pytest.approx(
            {"pass": chance, "fail": 1 - chance}
        )
    needed = next(n for n in range(3, 99) if beats_the_band(A.mean() - B.mean(), n) >= 0.8)
    assert abs(found["needed"]["units"] - needed) <= 1 and found["warnings"] == []


def test_the_interval_is_that_of_the_pilots_uncertain_mean(study):
    bound = A.mean() - 0.02
    [design] = power(study.write(f"assert runs.mean('y', 'a') > {bound}"))["designs"]
    rng = np.random.default_rng(0)
    spread = A.std(ddof=1) * np.sqrt(4 / rng.chisquare(4, 100_000))
    chances = stats.norm.cdf((rng.normal(A.mean(), spread / np.sqrt(5)) - bound) / (spread / np.sqrt(3)))
    assert design["all_met"]["interval"] == pytest.approx(np.quantile(chances, [0.1, 0.9]), abs=0.1)


@pytest.mark.parametrize("paired", [False, True])
def test_shared_seeds_give_the_power_of_the_differences(trial, paired):
    other = A - [0.03, 0.0, 0.02, 0.04, 0.01]
    study = trial({"a": {"y": A}, "b": {"y": other}}, planned={"a": range(4), "b": range(4)})
    [design] = power(study.write(f"assert runs.compare('y', 'a', 'b', paired={paired}) > 0.015"), seeds=4)[
        "designs"
    ]
    expected = stats.norm.cdf(0.005 / ((A - other).std(ddof=1) / 2))
    assert design["all_met"]["chance"] == pytest.approx(expected, abs=0.03)


def test_a_stated_effect_replaces_the_pilots_and_is_not_in_doubt(study):
    study.write(f"assert {GAIN} > gain.band")
    [design] = power(study, "--effect", "y", "a", "b", "0.1")["designs"]
    assert design["all_met"]["chance"] == pytest.approx(beats_the_band(0.1, 3), abs=0.03)
    found = power(study, "--effect", "y", "b", "a", "-0", "--mean", "y", "a", "-0.3")
    [design] = found["designs"]
    assert design["all_met"]["chance"] == pytest.approx(0.058, abs=0.02)
    assert design["all_met"]["interval"][1] < 0.15 and found["needed"]["units"] is None


@pytest.mark.parametrize("read", ["values", "rows"])
def test_an_effect_moves_only_the_rows_that_it_names(study, read):
    early, late = (f"np.mean(runs.where(step={step}).{read}('loss', 'a'))" for step in (1, 2))
    study.write(f"assert figure('fall', {early} - {late}).within(1e-9, of=1.5)")
    [design] = power(study, "--effect", "curve.loss[step=2]", "a", "b", "-0.5")["designs"]
    assert (design["all_met"]["chance"], design["outcomes"][0]["outcome"]) == (1, "pass")


@pytest.mark.parametrize(
    "options, message",
    [
        ("--effect yy a b 0.1", "Did you mean 'y'?"),
        ("--effect y a bb 0.1", "Did you mean 'b'?"),
        ("--effect y a a 0.1", "against itself"),
        ("--effect y a b nan", "finite number"),
        ("--effect curv.loss a b 1", "Did you mean 'curve'?"),
        ("--effect loss[stp=1] a b 1", "Did you mean 'step'?"),
        ("--effect loss[step=one] a b 1", "step is a number"),
        ("--effect loss[step=7] a b 1", "has step = 7"),
        ("--effect flag a b 0.3", "would take the chance of a 1 in a to 1.1"),
        ("--levels question 50", "no claim here is over 'question'"),
        ("--mean entropy a 0.5", "+inf"),
        ("--mean unread a 0.5", "would change nothing"),
        ("--mean y a 0.5 --effect y a b 0.1", "another effect undoes y: a = 0.5"),
    ],
)
def test_an_effect_that_cannot_hold_is_refused(study, options, message):
    study.write(f"assert {GAIN} > 0")
    assert message in study.command("power", *options.split(), status=10).text


def test_flags_have_the_power_of_the_binomial(study):
    """Four of five are 1, and Jeffreys' prior adds half a 0 and half a 1."""
    [design] = power(study.write("assert runs.mean('flag', 'a') == 1"))["designs"]
    assert design["all_met"]["chance"] == pytest.approx((4.5 / 6) ** 3, abs=0.03)


def test_criteria_that_no_shift_can_move_are_named(study):
    ranks = "int((runs.values('y', 'a')[:, None] > runs.values('y', 'b')).sum())"
    criteria = [
        "assert runs.mean('y', 'a') <= 1",
        f"assert {GAIN} > 10",
        f"assert abs({GAIN}) >= 0",
        f"assert figure('pairs won', {ranks}) >= 20",  # the pilot has 25 pairs, and the plan 9
        f"assert {GAIN} > 0.4",
        "assert runs.mean('y', 'a').within(1e-7, of=0.123)",
        "assert runs.mean('flag', 'b') < 0.01",
        "a, b = (runs.values('loss', arm, by='step').mean(axis=0) for arm in 'ab')\n"
        "assert figure('early', a[0] - b[0]) > 1 and figure('late', a[1] - b[1]).within(0.1)",
    ]
    done = study.write(*criteria).command("power", "--seeds", 3)
    assert done.entry("H1")["power"]["warnings"] == [
        {"criterion": f"test_{i}", "cannot": what} for i, what in enumerate(["fail", "pass", "fail", "pass"])
    ]
    assert "! cannot pass under any shift tried: test_1" in done.text


def test_a_decision_has_a_chance_for_each_option(study):
    rule = f"assert decide('keep' if {GAIN} > 0.06 else 'drop', because='y') == 'drop'"
    done = study.write(rule, kind="decision", options=["keep", "drop"]).command("power", "--seeds", 3)
    [design] = done.entry("H1")["power"]["designs"]
    chances = {one["outcome"]: one["chance"] for one in design["outcomes"]}
    assert chances == pytest.approx({"decided: keep": 0.5, "decided: drop": 0.5}, abs=0.03)
    assert design["all_met"]["chance"] == chances["decided: drop"] and "as expected" in done.text


def test_a_pilot_of_two_seeds_gives_a_message_and_no_number(trial):
    done = trial({"a": {"y": A[:2]}, "b": {"y": B}}).command("power")
    assert done.entry("H1")["power"]["designs"] == []
    assert "too few units: y: a - b is over 2 and 5 seeds, and resampling needs 3" in done.text


def test_a_pairing_that_the_planned_seeds_do_not_allow_shows_as_an_error(trial):
    study = trial({"a": {"y": A}, "b": {"y": B}}, planned={"a": [1, 2, 3], "b": [4, 5, 6]})
    done = study.write("assert runs.compare('y', 'a', 'b', paired=True) > 0").command("power", "--seeds", 3)
    assert "rule error 1.00" in done.text and "no seed in common to pair" in done.text


def test_it_says_where_more_seeds_lower_the_chance(study):
    study.write(f"assert {GAIN}.within_band()")
    done = study.command("power", "--seeds", 60, "--effect", "y", "a", "b", "0.02")
    assert "3 seeds an arm give a chance of 0.8 that all its criteria are met, but more lower it" in done.text


@pytest.mark.parametrize("read", ["runs.mean('flag', 'a')", "figure('f', np.mean(runs.rows('flag', 'a')))"])
@pytest.mark.parametrize("effect, chance", [("--mean flag a 0.95", 0.95), ("--effect flag a b -0.3", 0.5)])
def test_an_effect_on_flags_moves_their_chance(study, read, effect, chance):
    design = power(study.write(f"assert {read} >= 0.9"), *effect.split(), seeds=20)["designs"][1]
    assert design["all_met"]["chance"] == pytest.approx(stats.binom.sf(17, 20, chance), abs=0.03)


@pytest.mark.parametrize(
    ("claim", "unsound"), [(f"{GAIN}.above(0)", False), (f"figure('g', {GAIN}.value) > 0", True)]
)
def test_it_shows_the_false_passes_of_a_draft(study, claim, unsound):
    done = study.write(f"assert {claim}").command("power", "--seeds", 3)
    rate = done.entry("H1")["false_pass"]
    assert (rate > 0.05, done.entry("H1")["power"]["false_pass"]["unsound"]) == (unsound, unsound)
    assert f"just false: {rate:.2f}" in done.text


def test_a_heavy_tail_is_not_taken_for_a_wide_normal_curve(trial):
    values = np.append(np.random.default_rng(0).normal(1, 0.01, 38), [-9, -9])
    study = trial({"a": {"y": values}, "b": {"y": values}}, planned={"a": range(5), "b": range(5)})
    [design] = power(study.write("assert runs.mean('y', 'a') > 0.9"), seeds=5)["designs"]
    assert design["all_met"]["chance"] == pytest.approx(0.95**5, abs=0.03)


def test_the_number_of_cores_changes_no_result(study):
    study.write(f"assert {GAIN} > gain.band")
    assert power(study, "--jobs", 1) == power(study, "--jobs", 2)
    one, two = (study.command("firmness", "--resamples", 2100, "--jobs", jobs).json for jobs in (1, 2))
    assert one == two
