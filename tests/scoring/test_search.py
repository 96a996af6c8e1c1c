"""A search, and the study that takes its settings."""

import json
import math
import re
import shutil
import sys
from collections import Counter

import pytest

from pytest_prereg import PreregError, Project, load, missing_runs, start_run
from pytest_prereg.plan import search
from tests.exporting.test_export import read, sheet

PLAN = "hypotheses.yaml"
STUDIES = """\
studies:
  tune:
    runner: fit:run
    seeds: [101, 102]
    grid: {data: [a, b]}
    search: {trials: 8, highest: score, per: data}
    arms:
      ours: {settings: {top: 2}, space: {rate: {log: [0.001, 1]}}}
      base: {settings: {top: 1}, space: {rate: {between: [0.001, 1]}}}
    outputs:
      runs: {values: {score: number}}
  main:
    runner: fit:run
    frozen: [prereg/test_main.py]
    seeds: [1, 2, 3, 4]
    grid: {data: [b, a]}
    arms: {ours: {settings_from: tune.ours}, base: {settings_from: tune.base}}
    outputs:
      runs: {values: {score: number}}
    hypotheses:
      H1: {kind: hypothesis, claim: Ours is better.}
"""
FIT = """\
import json, math, sys

def score(seed, data, top, rate, **_):
    return top - abs(math.log10(rate) - {"a": -2, "b": -0.5}[data]) / 10 + seed % 3 * top / 100

def run(run):
    return {"runs": {"score": score(run.seed, **run.settings)}}

if __name__ == "__main__":
    seed, data, top, rate, out = sys.argv[1:]
    with open(out + "/runs.json", "w") as file:
        json.dump({"score": score(int(seed), data, float(top), float(rate))}, file)
"""
RULE = """\
import pytest

@pytest.mark.prereg("main", "H1")
def test_ours_is_better(runs):
    assert runs.compare("score", "ours", "base").above(0)
"""
BEST_EXPONENT = {"a": -2, "b": -0.5}


@pytest.fixture
def tuning(lab):
    shutil.rmtree(lab.root)
    for path, text in {PLAN: STUDIES, "fit.py": FIT, "prereg/test_main.py": RULE}.items():
        lab.write(path, text)
    return lab


def with_commands(lab):
    command = json.dumps([sys.executable, "-S", "fit.py", "{seed}", "{data}", "{top}", "{rate}", "{out}"])
    text = STUDIES.replace("runner: fit:run", f"command: {command}\n    code: [fit.py]")
    lab.write(PLAN, text.replace("{values:", "{from: runs.json, values:").replace("[101, 102]", "[101]"))


def trials(lab, arm="ours"):
    return Project(lab.root).study("tune").plan.trials[arm]


def nearest(lab, arm, data, among=range(8)):
    rates = [trial["rate"] for number, trial in enumerate(trials(lab, arm)) if number in among]
    return min(rates, key=lambda rate: abs(math.log10(rate) - BEST_EXPONENT[data]))


def fill(lab, study, change=lambda run, score: score):
    """Make a study's runs in this process. It gives the settings that each one had."""
    exec(FIT, fit := {"__name__": "fit"})
    told = []
    for arm, seed, levels in missing_runs(study, root=lab.root):
        with start_run(study, arm, seed=seed, levels=levels, root=lab.root) as run:
            run.log(score=change(run, fit["score"](seed, **run.settings)))
            told.append((arm, run.settings))
    return told


def tuned(lab):
    for study in ("tune", "main"):
        lab.prereg("freeze", study, status=0)
    fill(lab, "tune")
    lab.prereg("record", "tune", status=0)


def chosen(lab, arm="ours"):
    [selection] = (one for one in lab.score(study="tune").selections if one.arm == arm)
    return {trial.level: trial.settings["rate"] for trial in selection.best}


def test_each_level_gets_its_best_trial_and_the_later_study_confirms(tuning):
    for study in ("tune", "main"):
        tuning.prereg("freeze", study, status=0)
    assert tuning.score(study="tune").status(strict=True) == 1
    tuning.prereg("record", "tune", status=10)
    tuning.prereg("run", "tune", status=0)
    assert "prereg record tune" in tuning.prereg("run", "main", status=10).text
    assert "next: prereg record tune " in tuning.prereg("status", status=0).text
    tuning.prereg("record", "tune", status=0)
    assert "on record already" in tuning.prereg("record", "tune", status=0).text
    for arm, settings in fill(tuning, "main"):
        top, data = {"ours": 2, "base": 1}[arm], settings["data"]
        assert settings == {"top": top, "data": data, "rate": nearest(tuning, arm, data)}
    assert nearest(tuning, "ours", "a") != nearest(tuning, "ours", "b")

    done = tuning.pytest("--prereg-strict")
    assert done.status == 0 and done.entry("H1", "main")["confirms"]
    best = done.json["studies"]["tune"]["search"]["ours"]["best"][0]
    assert (best["level"], best["settings"]) == ("a", {"rate": nearest(tuning, "ours", "a")})
    assert best["value"] == pytest.approx(2 - abs(math.log10(best["settings"]["rate"]) + 2) / 10 + 0.02)
    assert f"ours at data=a: trial {best['trial']} " in done.text

    tuning.prereg("report", "--out", "report", status=0)
    page = (tuning.root / "report/report.html").read_text()
    plots = re.findall(r'aria-label="\w+, data = \w\. score against rate.*?</svg>', page)
    assert len(plots) == 4
    for plot in plots:
        marks = dict(re.findall(r'class="(ring|diamond)" d="([^"]*)"', plot))
        assert (marks["ring"].count("M"), marks["diamond"].count("M")) == (7, 1)
    beside = page[page.index('id="main.tuned"') :]
    here = best["value"] - 0.02 + (1 + 2 + 0 + 1) / 4 * 0.02
    assert f"{best['value']:.4g}" in beside and f"{here:.4g}" in beside

    tuning.prereg("export", "main", "--out", "out", status=0)
    assert read(tuning, "statement.txt").count("tuned by the search tune") == 1
    rows = {(row["arm"], row["level"]): row for row in sheet(tuning, "tuned.csv")}
    row = rows["ours", "a"]
    assert len(rows) == 4 and json.loads(row["settings"]) == best["settings"]
    assert (float(row["in_search"]), float(row["mean"])) == pytest.approx((best["value"], here))
    assert float(row["low"]) < here < float(row["high"])


@pytest.mark.parametrize("bad", [[], [3], range(8)])
def test_a_bad_trial_has_no_rows_and_the_appendix_has_the_trials(tuning, bad):
    def diverge(run, score):
        is_bad = (run.arm, run.seed) == ("ours", 101) and run.settings["trial"] in bad
        return math.nan if is_bad else score

    tuning.prereg("freeze", "tune", status=0)
    fill(tuning, "tune", diverge)
    tuning.prereg("export", "tune", "--out", "out", status=0)
    expected = {("base", n): 4 for n in range(8)} | {("ours", n): 4 for n in range(8) if n not in bad}
    rows = sheet(tuning, "rows.confirmatory.runs.csv")
    assert Counter((row["arm"], float(row["trial"])) for row in rows) == expected
    frame = load("tune", root=tuning.root).frame("runs")
    assert Counter(zip(frame.arm, frame.trial, strict=True)) == expected and frame.score.dtype == float
    statement, appendix = read(tuning, "statement.txt"), read(tuning, "appendix.txt")
    assert "base at data=a" in appendix and "base at data=a" not in statement
    assert ("no failed" in statement) == (not bad)
    assert (f"{2 * len(bad)} of 16 trials gave no result" in appendix) == bool(bad)


def test_show_is_for_the_confirming_study_and_not_for_its_search(tuning):
    tuned(tuning)
    fill(tuning, "main")
    said = tuning.prereg("export", "tune", "--out", "out", "--show", "score=highest", status=10).text
    assert "confirms them, main" in said and "prereg report" in said and not (tuning.root / "out").exists()
    tuning.prereg("report", "--out", "report", "--show", "score=highest", status=0)
    page = (tuning.root / "report/report.html").read_text()
    assert 'id="main.exhibit' in page and 'id="tune.exhibit' not in page


def test_with_no_per_one_trial_serves_every_level_and_lowest_turns_the_choice(tuning):
    tuning.edit(PLAN, "highest: score, per: data", "lowest: score")
    tuned(tuning)
    rates = [trial["rate"] for trial in trials(tuning)]
    worst = max(rates, key=lambda rate: sum(abs(math.log10(rate) - best) for best in BEST_EXPONENT.values()))
    assert {settings["rate"] for arm, settings in fill(tuning, "main") if arm == "ours"} == {worst}


def test_commands_and_arrays_get_each_trials_settings_and_may_diverge(tuning):
    with_commands(tuning)
    tuning.edit(PLAN, "trials: 8", "trials: 4")
    lost = nearest(tuning, "ours", "a")
    tuning.edit("fit.py", "    return top", f"    return math.nan if rate == {lost} else top")
    for study in ("tune", "main"):
        tuning.prereg("freeze", study, status=0)
    assert tuning.prereg("status", "tune", "--array").text == "0-15"
    assert "Stored ours data=a trial=1 seed 101" in tuning.prereg("run", "tune", "--index", 1, status=0).text
    assert "does not name" not in tuning.prereg("run", "tune", "--jobs", 2, status=0).text
    tuning.prereg("record", "tune", status=0)
    others = [number for number, trial in enumerate(trials(tuning)) if trial["rate"] != lost]
    assert chosen(tuning) == {data: nearest(tuning, "ours", data, others) for data in "ab"}
    tuning.prereg("run", "main", status=0)
    score = tuning.score(study="main")
    assert score.confirms(score.judgements["H1"])
    assert any("2 of 8 trials" in remark for remark in score.judgements["H1"].standing.remarks)


def test_dask_workers_get_each_trials_settings(tuning):
    from distributed import LocalCluster

    tuning.prereg("freeze", "tune", status=0)
    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster:
        tuning.prereg("run", "tune", "--scheduler", cluster.scheduler_address, status=0)
    assert chosen(tuning) == {data: nearest(tuning, "ours", data) for data in "ab"}


@pytest.mark.parametrize(("error", "status"), [("pytest_prereg.Failed", 0), ("ArithmeticError", 1)])
def test_a_trial_that_fails_on_one_seed_is_not_chosen_and_stops_nothing(tuning, error, status):
    tuning.edit(PLAN, "[101, 102]", "[101, 102, 103, 104, 105]")
    lost = nearest(tuning, "ours", "a")
    failing = f"    if run.settings['rate'] == {lost} and run.seed > 101:\n        raise {error}()\n"
    tuning.edit("fit.py", "def run(run):\n", f"import pytest_prereg\ndef run(run):\n{failing}")
    tuning.prereg("freeze", "tune", status=0)
    tuning.prereg("run", "tune", status=status)
    tuning.prereg("record", "tune", status=0)
    others = [number for number, trial in enumerate(trials(tuning)) if trial["rate"] != lost]
    assert chosen(tuning)["a"] == nearest(tuning, "ours", "a", others)
    assert tuning.score(study="tune").status(strict=True) == 0


def test_a_baseline_that_crashes_often_is_recorded_only_with_a_reason(tuning):
    failing = "    assert run.arm == 'ours' or run.settings['trial'] % 2\n"
    tuning.edit("fit.py", "def run(run):\n", f"def run(run):\n{failing}")
    tuning.prereg("freeze", "tune", status=0)
    tuning.prereg("run", "tune", status=1)
    assert "8 of the 16 trials of base" in tuning.prereg("record", "tune", status=10).text
    tuning.prereg("record", "tune", "--reason", "These overflow.", status=0)
    assert any("These overflow." in note for note in tuning.score(study="tune").disclosures)


def test_an_arm_with_only_bad_trials_at_a_level_chooses_nothing(tuning):
    tuning.edit("fit.py", "    return top", "    return math.nan if (top, data) == (1, 'b') else top")
    for study in ("tune", "main"):
        tuning.prereg("freeze", study, status=0)
    tuning.prereg("run", "tune", status=0)
    assert "every trial at data=b is bad" in tuning.prereg("record", "tune", status=0).text
    assert Project(tuning.root).study("main").awaited == ["tune.base"]
    assert tuning.score(study="tune").status(strict=True) == 1


def test_the_freeze_fixes_the_trials_and_an_amendment_only_adds_to_them(tuning, monkeypatch):
    tuned(tuning)
    first = trials(tuning)
    monkeypatch.setattr(search, "_draw", lambda _, space, number: [{"rate": 0.999}] * number)
    assert trials(tuning) == first
    fill(tuning, "main")
    tuning.edit(PLAN, "trials: 8", "trials: 9")
    tuning.prereg("amend", "tune", "--reason", "One more.", status=0)
    assert trials(tuning) == [*first, {"rate": 0.999}]
    assert tuning.score(study="main").judgements["H1"].standing.labels == ["decision changed"]
    assert len(fill(tuning, "tune", lambda run, score: 0)) == 8
    assert tuning.score(study="main").judgements["H1"].standing.labels == []


def test_a_choice_that_comes_out_otherwise_afterwards_costs_the_later_entry_its_standing(tuning):
    tuned(tuning)
    fill(tuning, "main")
    tuning.prereg("retract", "tune", "--reason", "Again.", status=0)
    fill(tuning, "tune", lambda run, score: -score)
    tuning.prereg("record", "tune", status=0)
    assert tuning.score(study="main").judgements["H1"].standing.labels == ["decision changed"]


def test_runs_of_another_space_are_not_taken_for_the_new_trials(tuning):
    tuned(tuning)
    tuning.edit(PLAN, "log: [0.001, 1]", "log: [0.01, 1]")
    tuning.prereg("amend", "tune", "--reason", "Narrower.", status=0)
    assert tuning.score(study="tune").status() == 10
    assert Project(tuning.root).study("main").awaited == ["tune.ours"]


def test_a_second_search_builds_on_the_first_level_by_level(tuning):
    refine = """\
  refine:
    runner: fit:run
    seeds: [201]
    grid: {data: [a, b]}
    search: {trials: 4, highest: score}
    arms: {ours: {settings_from: tune.ours, space: {top: {whole: [3, 6]}}}}
    outputs: {runs: {values: [score]}}
"""
    tuning.edit(PLAN, "settings_from: tune.ours", "settings_from: refine.ours")
    tuning.append(PLAN, refine)
    tuned(tuning)
    tuning.prereg("freeze", "refine", status=0)
    fill(tuning, "refine")
    tuning.prereg("record", "refine", status=0)
    told = {(one["data"], one["top"], one["rate"]) for arm, one in fill(tuning, "main") if arm == "ours"}
    assert told == {(data, 6, nearest(tuning, "ours", data)) for data in "ab"}


def test_both_studies_can_be_rehearsed_before_anything_is_frozen(tuning):
    tuning.edit(PLAN, "    search:", "    rehearsal: {grid: {trial: [0, 1]}}\n    search:")
    tuning.edit(PLAN, "    frozen:", "    rehearsal: {}\n    frozen:")
    assert "ours at data=a: trial" in tuning.prereg("run", "tune", "--rehearse", status=0).text
    assert "H1 pass" in tuning.prereg("run", "main", "--rehearse", status=0).text


def test_trials_fill_each_range_evenly(tuning):
    space = (
        "{a: {between: [1000, 1001]}, b: {log: [1.0e-9, 0.1]}, c: {whole: [-3, 4]}, d: {one_of: [x, [1, 2]]}}"
    )
    tuning.edit(PLAN, "{rate: {log: [0.001, 1]}}", space)
    tuning.edit(PLAN, "trials: 8", "trials: 64")
    drawn = trials(tuning)
    assert Counter(int(8 * (one["a"] - 1000)) for one in drawn) == dict.fromkeys(range(8), 8)
    assert Counter(math.floor(math.log10(one["b"])) for one in drawn) == dict.fromkeys(range(-9, -1), 8)
    assert Counter(one["c"] for one in drawn) == dict.fromkeys(range(-3, 5), 8)
    assert Counter(repr(one["d"]) for one in drawn) == {"'x'": 32, "[1, 2]": 32}


def test_a_search_made_elsewhere_is_disclosed_and_costs_drawn_seeds_nothing(lab):
    lab.write(PLAN, (lab.root / PLAN).read_text().replace("seeds: [1, 2, 3]", "seeds: {draw: 3}"))
    lab.write("trials.csv", "number,value,arm\n0,0.5,new\n1,0.7,new\n")
    columns = ["--column", "seed=number", "--column", "score=value"]
    lab.prereg("import", "demo", lab.root / "trials.csv", "--as", "optuna", *columns, status=0)
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    score = lab.score()
    assert score.was_predicted(score.judgements["H1"])
    assert [note for note in score.disclosures if "2 runs of new" in note and "optuna" in note]


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("log: [0.001, 1]", "log: [1, 0.001]", "ours.space.rate.log: the range from 1 to 0.001 is reversed"),
        ("between: [0.001, 1]", "between: [1, 1.0]", "is empty"),
        ("between: [0.001, 1]", "between: []", "two numbers"),
        ("between: [0.001, 1]", "whole: [3, 2]", "is reversed"),
        ("between: [0.001, 1]", "whole: [0.5, 2]", "integer"),
        ("between: [0.001, 1]", "one_of: []", "two values or more"),
        ("between: [0.001, 1]", "one_of: [1, 1, 2]", "each given once"),
        ("between: [0.001, 1]", "betwen: [0, 1]", "Did you mean 'between'?"),
        ("between: [0.001, 1]", "between: [0, 1], log: [1, 2]", "exactly one"),
        ("log: [0.001, 1]", "log: [0, 1]", "cannot reach zero"),
        ("log: [0.001, 1]", "log: [-1, 1]", "cannot reach zero"),
        ("space: {rate: {log", "space: {top: {log", "also in the arm's `settings`"),
        ("space: {rate: {log", "space: {data: {log", "also in the grid"),
        (", space: {rate: {log: [0.001, 1]}}", "", "each arm of a search needs one"),
        ("    search: {trials: 8, highest: score, per: data}\n", "", "needs a `search`"),
        ("trials: 8", "trials: 0", "search.trials"),
        ("trials: 8", "trials: 50000", "over the limit"),
        ("highest: score", "highest: scor", "Did you mean 'score'?"),
        ("highest: score", "highest: score, lowest: score", "exactly one"),
        ("highest: score", "highest: score, where: {step: 1}", "no key column 'step'"),
        ("per: data", "per: date", "Did you mean 'data'?"),
        ("{data: [a, b]}", "{data: [a, b], trial: [1]}", "of its own"),
        ("    search:", "    rehearsal: {grid: {trial: [8]}}\n    search:", "from 0 to 7"),
        ("    search:", "    hypotheses: {H: {kind: hypothesis, claim: c}}\n    search:", "only chooses"),
        ("tune.ours", "tune.our", "Did you mean 'ours'?"),
        ("{data: [b, a]}", "{data: [b, c]}", "does not have c"),
        ("{data: [b, a]}", "{size: [1]}", "needs that factor"),
        ("{data: [b, a]}", "{data: [a], rate: [1]}", "would override"),
        ("[1, 2, 3, 4]", "[1, 2, 3, 101]", "chooses on the seeds 101"),
        ("    frozen: [prereg/test_main.py]\n", "", "main.frozen: this key is required"),
    ],
)
def test_a_plan_at_fault_is_refused_with_its_line(tuning, old, new, says):
    tuning.edit(PLAN, old, new)
    with pytest.raises(PreregError, match=r"hypotheses\.yaml:\d+") as refused:
        Project(tuning.root)
    assert says in str(refused.value)


@pytest.mark.parametrize("study", [0, 1], ids=["tune", "main"])
def test_a_command_must_name_each_tuned_setting(tuning, study):
    with_commands(tuning)
    parts = (tuning.root / PLAN).read_text().split("  main:")
    parts[study] = parts[study].replace('"{rate}"', '"0.1"')
    tuning.write(PLAN, "  main:".join(parts))
    assert "never names {rate}" in tuning.prereg("freeze", "tune", status=10).text
