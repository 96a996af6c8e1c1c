"""What earlier runs had shown costs an entry its standing, and that is said before its own runs."""

import json
import shutil

import pytest

from pytest_prereg import Project, start_run
from pytest_prereg.scoring.standing import forecast

RUNNER = """
import numpy as np

def run(run):
    given = run.settings
    noise = np.random.default_rng([run.seed % given.get("cycle", 2**31), int(100 * given["level"])])
    steady = np.random.default_rng(int(100 * given["level"]))
    source = steady if given.get("greedy") else noise
    questions = np.arange(given.get("first", 0), given.get("last", 100))
    right = source.random(max(200, questions[-1] + 1))[questions] < given["level"]
    score = round(given["level"] + source.normal() / 100, given.get("digits", 12))
    return {"runs": {"score": score}, "answers": {"question": questions, "right": right}}
"""
OVER_SEEDS = 'assert runs.compare("score", "new", "base").above(0)'
OVER_QUESTIONS = 'assert runs.over("question").compare("right", "new", "base").above(0)'
ADDED, PLAIN = "added after results", "confirmatory"


class Studies:
    """A project whose studies each have the arms `base` and `new`, and one entry."""

    def __init__(self, lab):
        self.lab, self.plans = lab, {}
        shutil.rmtree(lab.root)
        lab.write("fit.py", RUNNER)

    def write(self, name, seeds, rule=OVER_SEEDS, *, new=0.8, entry=(), **keys):
        self.plans[name] = {
            "runner": "fit:run",
            "frozen": [f"prereg/test_{name}.py"],
            "seeds": seeds,
            "arms": {"base": {"settings": {"level": 0.4}}, "new": {"settings": {"level": new}}},
            "outputs": {
                "runs": {"values": {"score": "number"}},
                "answers": {"keys": {"question": "number"}, "values": {"right": "flag"}},
            },
            "hypotheses": {"H": {"kind": "hypothesis", "claim": "It is better."} | dict(entry)},
        } | keys
        self.lab.write("hypotheses.yaml", json.dumps({"studies": self.plans}))
        self.lab.write(
            f"prereg/test_{name}.py",
            f'import pytest\nfrom pytest_prereg import decide\n\n@pytest.mark.prereg("{name}", "H")\n'
            f"def test_it(runs):\n    {rule}\n",
        )

    def freeze(self, name, *arguments, **keys):
        self.write(name, *arguments, **keys)
        return self.lab.prereg("freeze", name, status=0).text

    def run(self, name, run_set="confirmatory"):
        return self.lab.prereg("run", name, "--as", run_set, status=0).text

    def standing(self, name, run_set="confirmatory"):
        score = self.lab.score(run_set, name)
        assert not score.faults
        return score.standing_text(score.judgements["H"])

    def remarks(self, name):
        return " ".join(self.lab.score("confirmatory", name).judgements["H"].standing.remarks)

    def foretold_and_given(self, name):
        foretold = self.standing(name)
        self.run(name)
        return foretold, self.standing(name)


@pytest.fixture
def studies(lab):
    return Studies(lab)


@pytest.fixture
def second(studies):
    """After a first study on the seeds 1 to 5."""
    studies.freeze("first", [1, 2, 3, 4, 5])
    studies.run("first")
    return studies


def test_every_command_before_the_runs_names_the_cost_and_a_way_out_that_works(second):
    said = [second.freeze("next", [1, 2, 3, 4, 5], new=0.9), second.lab.prereg("status", status=0).text]
    second.write("next", [1, 2, 3, 4, 5], new=0.9, title="A title")
    said.append(second.lab.prereg("amend", "next", "--reason", "why", "--dry-run", status=0).text)
    second.write("next", [1, 2, 3, 4, 5], new=0.9)
    said.append(second.run("next").partition("Stored")[0])
    for text in said:
        assert f"Shown as {ADDED}: H" in text and "`known: [base]`" in text and "{draw: N}" in text
    assert second.standing("next") == ADDED
    second.write("next", [1, 2, 3, 4, 5], new=0.9, entry={"known": ["base"]})
    second.lab.prereg("amend", "next", "--reason", "why", status=0)
    done = second.lab.pytest("--prereg-strict")
    entry = done.entry("H", "next")
    assert (done.status, entry["standing"], entry["given"]) == (0, "confirmatory, given base", ["base"])


def test_drawn_seeds_are_a_way_out_until_a_run_begins(second):
    second.freeze("next", [1, 2, 3, 4, 5], new=0.9)
    second.write("next", {"draw": 5}, new=0.9)
    assert "keeps its standing" in second.lab.prereg("amend", "next", "--reason", "why", status=0).text
    assert second.foretold_and_given("next") == (PLAIN, PLAIN)


@pytest.mark.parametrize(
    ("known", "new", "rule"),
    [
        (["base"], 0.8, OVER_SEEDS),
        (["base", "new"], 0.9, OVER_SEEDS),
        (["base"], 0.9, f'{OVER_SEEDS}; assert runs.mean("score", "base") > 0.1'),
    ],
    ids=["the other arm was seen too", "all are known", "a comparison of the known arm alone"],
)
def test_some_arm_of_each_comparison_must_be_new(second, known, new, rule):
    assert "`known:" not in second.freeze("next", [1, 2, 3, 4, 5], rule, new=new, entry={"known": known})
    assert second.foretold_and_given("next") == (ADDED, ADDED)


@pytest.mark.parametrize(("seeds", "warned"), [([1, 2, 3], True), ([6, 7, 8], False)])
def test_a_study_whose_script_is_not_yet_known_is_warned(second, seeds, warned):
    said = second.freeze("next", seeds, new=0.9, runner=None)
    assert ("May not confirm: H" in said and "`known: [base]`" in said) == warned


def test_known_cannot_be_unsaid_once_runs_have_begun(studies):
    studies.freeze("one", [1, 2, 3], entry={"known": ["base"]})
    studies.run("one")
    studies.write("one", [1, 2, 3])
    studies.lab.prereg("amend", "one", "--reason", "why", status=0)
    assert studies.standing("one") == "confirmatory, given base"


def test_known_must_name_an_arm(studies):
    studies.write("one", [1, 2, 3], entry={"known": ["bass"]})
    assert "Did you mean 'base'?" in studies.lab.prereg("freeze", "one", status=10).text


@pytest.mark.parametrize(
    ("settings", "rule", "foretold", "given"),
    [
        ({"greedy": True}, OVER_SEEDS, ADDED, ADDED),
        ({"greedy": True}, 'assert runs.compare("right", "new", "base") > 0', ADDED, ADDED),
        ({"cycle": 10}, OVER_SEEDS, PLAIN, ADDED),
        ({}, OVER_SEEDS, PLAIN, PLAIN),
        ({"digits": 1}, OVER_SEEDS, PLAIN, PLAIN),
        ({"digits": 2}, OVER_SEEDS, PLAIN, PLAIN),
    ],
    ids=["one number", "row for row", "seeds that wrap", "fresh noise", "a round number", "few values"],
)
def test_the_same_values_under_other_seeds(studies, settings, rule, foretold, given):
    studies.freeze("first", [1, 2, 3, 4, 5], settings=settings)
    studies.run("first")
    studies.freeze("next", [11, 12, 13, 14, 15], rule, settings=settings)
    assert studies.foretold_and_given("next") == (foretold, given)


def test_a_rehearsal_at_full_size_shows_what_no_seed_moves(studies):
    studies.write("one", [1, 2, 3], settings={"greedy": True}, rehearsal={"seeds": [7]})
    studies.lab.prereg("run", "one", "--rehearse")
    studies.lab.prereg("freeze", "one", status=0)
    studies.run("one")
    assert studies.standing("one") == ADDED


def pilot(first, last):
    settings = {"first": first, "last": last}
    return {"sets": {"pilot": {"standing": "retrospective", "seeds": [9], "settings": settings}}}


@pytest.mark.parametrize(
    ("levels", "rule", "standing", "remark"),
    [
        ((0, 21), OVER_QUESTIONS, ADDED, "21 of its 100 levels of question"),
        ((0, 20), OVER_QUESTIONS, PLAIN, "20 of its 100 levels of question"),
        ((100, 200), OVER_QUESTIONS, PLAIN, ""),
        ((0, 100), OVER_SEEDS, PLAIN, ""),
    ],
    ids=["over a fifth", "a fifth", "other levels", "a claim over seeds"],
)
def test_a_pilot_on_the_levels_that_a_claim_is_over(studies, levels, rule, standing, remark):
    studies.write("one", [1, 2], rule, **pilot(*levels))
    before_the_pilot = studies.run("one", "pilot").partition("Stored")[0]
    for said in (before_the_pilot, studies.lab.prereg("freeze", "one", status=0).text):
        assert ("May not confirm: H" in said) == (rule == OVER_QUESTIONS)
    studies.run("one")
    assert studies.standing("one") == standing
    assert remark in studies.remarks("one") and bool(remark) == ("levels" in studies.remarks("one"))


@pytest.mark.parametrize(
    ("questions", "reduced", "standing"),
    [(100, {}, ADDED), (5000, {}, ADDED), (12_000, {}, ADDED), (5000, {"last": 100}, PLAIN)],
)
def test_a_rehearsal_on_the_levels_that_a_claim_is_over(studies, questions, reduced, standing):
    rehearsal = {"seeds": [7], "settings": reduced}
    studies.write("one", [1, 2], OVER_QUESTIONS, settings={"last": questions}, rehearsal=rehearsal)
    for command in (["run", "one", "--rehearse"], ["freeze", "one"]):
        assert ("May not confirm: H" in studies.lab.prereg(*command, status=0).text) == (standing == ADDED)
    studies.run("one")
    assert studies.standing("one") == standing


def test_a_pilot_after_the_freeze_shows_nothing_that_could_be_used(studies):
    studies.freeze("one", [1, 2], OVER_QUESTIONS, **pilot(0, 100))
    assert "confirm:" not in studies.run("one", "pilot")
    assert studies.foretold_and_given("one") == (PLAIN, PLAIN)


def test_planned_rows_show_at_the_freeze_that_a_pilot_is_small_enough(studies):
    studies.write("one", [1, 2], OVER_QUESTIONS, **pilot(0, 20))
    studies.plans["one"]["outputs"]["answers"]["rows"] = 100
    studies.lab.write("hypotheses.yaml", json.dumps({"studies": studies.plans}))
    studies.run("one", "pilot")
    assert "confirm:" not in studies.lab.prereg("freeze", "one", status=0).text


@pytest.mark.parametrize(("piloted", "standing"), [(["a", "b"], ADDED), (["a", "z"], PLAIN)])
def test_levels_of_a_grid_are_counted_at_the_freeze(studies, piloted, standing):
    sets = {"pilot": {"standing": "retrospective", "seeds": [9], "grid": {"data": piloted}}}
    rule = 'assert runs.over("data").compare("score", "new", "base").above(0)'
    studies.write("one", [1, 2], rule, grid={"data": list("abcde")}, sets=sets)
    studies.run("one", "pilot")
    studies.lab.prereg("freeze", "one", status=0)
    assert studies.foretold_and_given("one") == (standing, standing)


CHOOSE = 'decide(max(runs.arms, key=lambda arm: runs.mean("score", arm).value), because="highest")'
DECISION = {"entry": {"kind": "decision", "options": ["base", "new"]}}
SEARCH = {
    "search": {"trials": 2, "highest": "score"},
    "arms": {"new": {"space": {"level": {"between": [0.1, 0.3]}}}},
    "hypotheses": {},
    "frozen": [],
}
GO_AHEAD = {"entry": {"kind": "decision", "options": ["go", "stop"]}}


@pytest.mark.parametrize(
    ("rule", "keys", "seeds", "runner", "standing"),
    [
        (CHOOSE, DECISION, [3, 4, 5], "fit:run", "units spent"),
        ("pass", SEARCH, [3, 4, 5], "fit:run", "units spent"),
        (CHOOSE, DECISION, {"draw": 3}, "fit:run", PLAIN),
        (CHOOSE, DECISION, [3, 4, 5], "other:run", PLAIN),
        (
            'decide("go" if runs.mean("score", "new") > 0 else "stop", because="")',
            GO_AHEAD,
            [3, 4, 5],
            "fit:run",
            PLAIN,
        ),
    ],
    ids=["a decision", "a search", "drawn seeds", "other code", "no choice among runs"],
)
def test_units_that_were_chosen_on_are_spent(studies, rule, keys, seeds, runner, standing):
    studies.lab.write("other.py", RUNNER.replace("/ 100,", "/ 99,"))
    studies.freeze("tune", [1, 2, 3], rule.replace('because=""', 'because="why"'), **keys)
    studies.run("tune")
    arms = {"base": {"settings": {"level": 0.41}}, "new": {"settings": {"level": 0.79}}}
    said = studies.freeze("next", seeds, arms=arms, runner=runner)
    assert ("{draw: N}" in said) == (standing != PLAIN)
    assert studies.foretold_and_given("next") == (standing, standing)


@pytest.mark.parametrize(("script", "standing"), [("one.sh", ADDED), ("two.sh", PLAIN)])
def test_a_command_with_no_code_key_shares_only_the_files_that_it_names(studies, script, standing):
    for name in ("one.sh", "two.sh"):
        studies.lab.write(name, f'echo "{{\\"score\\": $1$RANDOM}}" > $2/m.json  # {name}\n')
    keys = {"runner": None, "outputs": {"runs": {"from": "m.json", "values": ["score"]}}}
    studies.freeze("first", [1, 2, 3], command="bash one.sh {level} {out}", **keys)
    studies.run("first")
    studies.freeze("next", [1, 2, 3], command=f"bash {script} {{level}} {{out}}", **keys)
    assert studies.foretold_and_given("next") == (standing, standing)
    assert "some of its code" not in studies.remarks("next")


def test_freezes_do_not_grow_with_the_studies_that_share_a_baseline(studies):
    sizes = []
    for number in range(5):
        name = f"s{number}"
        studies.freeze(name, [1, 2, 3], new=0.5 + number / 16, entry={"known": ["base"]})
        for arm, seed, _ in Project(studies.lab.root).study(name).run_set().missing:
            with start_run(name, arm, seed=seed, root=studies.lab.root) as run:
                run.log(score=run.settings["level"] + seed / 100)
                run.log("answers", question=1, right=True)
        sizes.append(
            len(json.dumps(Project(studies.lab.root).study(name).ledger.current.body.get("elsewhere")))
        )
    assert sizes[-1] <= sizes[1]


def test_a_new_arm_is_foretold_to_change_only_the_rules_that_it_moves(studies):
    loops = 'assert all(runs.mean("score", arm) > 0.1 for arm in runs.arms)'
    for name, rule, seeds in (("loops", loops, [1, 2, 3]), ("plain", OVER_SEEDS, [4, 5, 6])):
        studies.freeze(name, seeds, rule)
        studies.run(name)
        arms = studies.plans[name]["arms"] | {"late": {"settings": {"level": 0.6}}}
        studies.write(name, seeds, rule, arms=arms)
        studies.lab.prereg("amend", name, "--reason", "why", status=0)
    assert forecast(Project(studies.lab.root).study("plain")) == {}
    assert studies.foretold_and_given("loops") == ("changed after results",) * 2
    assert studies.foretold_and_given("plain") == (PLAIN, PLAIN)
