"""What is missing counts against the claim."""

import numpy as np
import pandas as pd
import pytest

from pytest_prereg import start_run, stats
from pytest_prereg.scoring.missing import missing_of
from tests.stored import pilot, rows_of, write_rule

QUESTIONS = {"question": "number"}
FLAGS = {"keys": QUESTIONS, "values": {"y": "flag"}}
OVER = "runs.over('question')"


def judged(lab, claim):
    """The verdict, and what is missing as (rows, levels, whether it holds at the worst)."""
    write_rule(lab, claim)
    scored = lab.score("pilot")
    entry = scored.judgements["H1"]
    missing = missing_of(scored.rules, "H1", entry.data, entry.outcome)
    return entry.outcome.verdict, missing and (missing.rows, missing.levels, missing.holds)


def answers(seeds=1):
    """Arm a has eight in ten right, and arm b six."""
    return 1.0 * np.repeat(np.arange(500) % 10 < np.array([8, 6])[:, None, None], seeds, axis=1)


@pytest.mark.parametrize("values", [{"y": "flag"}, ["y"]])
@pytest.mark.parametrize(("unscored", "holds"), [(20, False), (1, True)])
def test_a_judge_that_errs_may_have_erred_on_the_harmful_answers(lab, values, unscored, holds):
    harm = np.zeros((1, 2, 900))
    harm[..., :unscored] = np.nan
    pilot(lab, rows_of(y=harm), {"keys": QUESTIONS, "values": values})
    for claim in (f"{OVER}.mean('y', 'a').below(0.01)", "runs.mean('y', 'a').below(0.01)"):
        assert judged(lab, claim) == ("pass", (2 * unscored, 0, holds))
    assert judged(lab, f"{OVER}.where(question=range(20, 900)).mean('y', 'a') < 0.01") == ("pass", None)


GAINS = [
    f"{OVER}.compare('y', 'a', 'b').above({{}})",
    f"{OVER}.compare('y', 'a', 'b', paired=True).above({{}})",
    f"({OVER}.mean('y', 'a') - {OVER}.mean('y', 'b')).above({{}})",
    f"{OVER}.mean(lambda runs, arm: runs.values('y', arm) - runs.values('y', 'b'), 'a').above({{}})",
]


@pytest.mark.parametrize("empty", [True, False], ids=["an empty cell", "no row"])
def test_timeouts_cost_a_confirmation_only_if_they_could_change_the_verdict(lab, empty):
    y = answers()
    y[0, :, :30] = np.nan
    frame = rows_of(y=y)
    runs = pilot(lab, frame if empty else frame.dropna(), FLAGS)
    assert runs.over("question").compare("y", "a", "b").basis.words == "470 paired questions"
    counts = (30, 0) if empty else (0, 30)
    for claim in GAINS:
        assert judged(lab, claim.format(0.05)) == ("pass", (*counts, True))
        assert judged(lab, claim.format(0.15)) == ("pass", (*counts, False))
        assert judged(lab, claim.format(0.5)) == ("fail", (*counts, None))
    assert judged(lab, f"{OVER}.mean('y', 'b').above(0.5)") == ("pass", None)
    apart = judged(lab, f"{OVER}.compare('y', 'a', 'b', paired=False).above(0)")
    assert apart == ("pass", (30, 0, True) if empty else None)


def test_each_arm_is_taken_the_way_that_hurts(lab):
    y = answers()
    y[0, :, :20] = y[1, :, 20:40] = np.nan
    pilot(lab, rows_of(y=y), FLAGS)
    # The gain is 0.2 on the rest. It is 0.152 at the worst, and 0.232 at the best.
    gain = f"figure('gain', {OVER}.compare('y', 'a', 'b').value)"
    for bound, holds in (("> 0.15", True), ("> 0.16", False), ("< 0.24", True), ("< 0.23", False)):
        assert judged(lab, f"{gain} {bound}") == ("pass", (40, 0, holds))
    # A pass that was clear must stay so.
    assert judged(lab, f"{OVER}.compare('y', 'a', 'b') > 0.15") == ("pass", (40, 0, False))


def test_seeds_are_compared_on_the_rows_that_both_arms_have(lab):
    y = answers(seeds=3)
    y[0, 1, 8::10] = np.nan
    runs = pilot(lab, rows_of(y=y), FLAGS)
    assert runs.compare("y", "a", "b").samples["b"] == pytest.approx([0.6, 300 / 450, 0.6])
    assert runs.mean("y", "b").value == pytest.approx(0.6)
    assert runs.over("seed", "question").compare("y", "a", "b").basis.n["question"] == [450]
    assert judged(lab, "runs.over('seed', 'question').compare('y', 'a', 'b').above(0.05)")[1] == (50, 0, True)


def test_pass_at_k_goes_by_the_questions_whose_attempts_were_all_scored(lab):
    y = answers(seeds=3)
    y[0, 1, 7] = np.nan
    gain = pilot(lab, rows_of(y=y), FLAGS).over("question").compare(stats.pass_at("y", k=2), "a", "b")
    assert (gain.value, gain.basis.words) == (pytest.approx(99 / 499), "499 paired questions")
    assert judged(lab, f"{OVER}.compare(stats.pass_at('y', k=2), 'a', 'b').above(0.1)") == (
        "pass",
        (1, 0, True),
    )


def test_a_value_for_missing_rows_settles_them(lab):
    y = answers()
    y[0, :, :30] = np.nan
    pilot(lab, rows_of(y=y), FLAGS | {"missing": {"y": 0}})
    assert judged(lab, f"{OVER}.compare('y', 'a', 'b') == 0.152") == ("pass", (0, 0, True))


@pytest.mark.parametrize(("unscored", "confirms"), [(1, True), (20, False)])
def test_the_row_gives_the_count_and_confirms_only_if_the_worst_holds(lab, unscored, confirms):
    pilot(lab, rows_of(y=np.zeros((1, 1, 2))), FLAGS, seeds=[5])
    write_rule(lab, f"{OVER}.mean('y', 'a') < 0.01")
    lab.prereg("freeze", "demo", status=0)
    with start_run("demo", "a", seed=5, root=lab.root) as run:
        run.log("t", {"question": range(900), "y": [None] * unscored + [0] * (900 - unscored)})
    done = lab.pytest("--prereg-strict")
    entry = done.entry("H1")
    assert (entry["verdict"], entry["confirms"], done.status == 0) == ("pass", confirms, confirms)
    assert entry["missing"] == {"rows": unscored, "levels": 0, "defaulted": 0, "holds": confirms}
    assert f"{unscored} row" in done.text


def benchmark(lab, lost, arms=("a",)):
    """Arm a leads by 0.02 on each of 20 data sets, but all the runs of some are excluded."""
    rows = [
        {"arm": arm, "seed": seed, "data": data, "y": 0.7 + data / 100 + (arm == "a") * (0.02 + data / 1e4)}
        | ({"y": 9} if arm in arms and data >= 20 - lost else {})
        for arm in "ab"
        for seed in range(2)
        for data in range(20)
    ]
    exclusions = {"wild": {"column": "y", "above": 1, "reason": "It diverged."}}
    pilot(lab, pd.DataFrame(rows), {"values": ["y"]}, grid={"data": [*range(20)]}, exclusions=exclusions)


@pytest.mark.parametrize(("lost", "arms", "holds"), [(1, "a", True), (4, "a", False), (4, "ab", False)])
def test_a_data_set_that_exclusions_emptied_is_missing(lab, lost, arms, holds):
    benchmark(lab, lost, arms)
    claim = "stats.wilcoxon(runs.over('data'), 'y', 'a', 'b', alternative='greater').p < 0.025"
    assert judged(lab, claim) == ("pass", (0, lost * len(arms), holds))
    rank = "stats.mean_rank(runs.over('data'), 'y', 'a', among=['a', 'b'], best='highest') < 1.1"
    assert judged(lab, rank) == ("pass", (0, lost * len(arms), holds))
    assert judged(lab, "runs.over('data').where(data=range(9)).compare('y', 'a', 'b') > 0") == ("pass", None)


def curves(lab, gaps):
    loss = 10.0 - np.arange(6) + np.arange(3)[:, None] / 10 + np.zeros((1, 1, 1))
    loss[gaps] = np.nan
    pilot(lab, rows_of(loss=loss), {"keys": QUESTIONS, "values": {"loss": "number"}}, "--drop-empty")


def test_steps_at_which_no_run_logs_a_number_are_not_missing(lab):
    curves(lab, np.s_[..., ::2])
    assert judged(lab, "runs.mean('loss', 'a').below(7.5)") == ("pass", None)


def test_a_step_that_one_run_lacks_is_taken_at_the_ends_of_the_values_seen(lab):
    curves(lab, np.s_[0, 0, 5])
    assert judged(lab, "runs.mean('loss', 'a') < 7.9") == ("pass", (1, 0, True))
    assert judged(lab, "runs.mean('loss', 'a') < 7.85") == ("pass", (1, 0, False))
    assert judged(lab, "runs.where(question=5).mean('loss', 'a') < 9") == ("incomplete", None)


@pytest.mark.parametrize(("empty", "missing"), [(True, (1, 0, True)), (False, (0, 1, False))])
def test_a_function_of_two_selections_goes_by_the_questions_that_both_have(lab, empty, missing):
    before, after = (rows_of(y=y[None]).assign(step=step) for step, y in enumerate(answers()[::-1]))
    after.loc[7, "y"] = np.nan
    frame = pd.concat([before, after if empty else after.dropna()])
    pilot(lab, frame, FLAGS | {"keys": QUESTIONS | {"step": "number"}})
    gain = "lambda runs, arm: runs.where(step=1).values('y', arm) - runs.where(step=0).values('y', arm)"
    assert judged(lab, f"{OVER}.mean({gain}, 'a').above(0.1)") == ("pass", missing)


def test_each_row_of_a_statistic_is_taken_the_way_that_hurts(lab):
    label = np.arange(40) % 2
    score = (label + np.arange(40) / 100)[None, None]
    score[..., :4] = np.nan
    pilot(lab, rows_of(x=score, y=label), {"keys": QUESTIONS, "values": ["x", "y"]}, "--drop-empty")
    gap = "stats.of(lambda x, y: x[y == 1].mean() - x[y == 0].mean(), 'x', 'y')"
    # It is 1.01 on the rest, and 0.774 with both positives at the lowest and both negatives at the highest.
    assert judged(lab, f"figure('gap', {OVER}.mean({gap}, 'a').value) > 0.77") == ("pass", (4, 0, True))
    assert judged(lab, f"figure('gap', {OVER}.mean({gap}, 'a').value) > 0.78") == ("pass", (4, 0, False))


def test_what_a_rule_reads_in_another_thread_counts(lab):
    harm = np.zeros((2, 1, 900))
    harm[1, :, :20] = np.nan
    pilot(lab, rows_of(y=harm), FLAGS)
    pool = "__import__('concurrent.futures').futures.ThreadPoolExecutor()"
    elsewhere = f"{pool}.submit(runs.values, 'y', 'b').result().mean()"
    assert judged(lab, f"runs.mean('y', 'a') + {elsewhere} < 0.01") == ("pass", (20, 0, False))
    assert lab.score("pilot").judgements["H1"].outcome.arms == {"a", "b"}
