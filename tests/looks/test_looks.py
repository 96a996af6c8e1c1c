"""A study with looks stops when its verdicts are settled, and its author cannot choose where."""

import pytest

from pytest_prereg import PreregError, Project, missing_runs, start_run
from pytest_prereg.resampling import curtailment

PLAN, RUNNER = "hypotheses.yaml", "experiments/demo.py"
# H1 is clear at once. The scores of `other` lie around H2's floor, so that it needs every seed.
SCORES = """
def run(run):
    return {"runs": {"score": run.settings["level"] + (-1) ** run.seed * (1 + run.seed % 3) / 100}}
"""


def with_looks(lab, looks="[4, 8, 12]", floor=0.399):
    plan = (lab.root / PLAN).read_text().replace("[1, 2, 3]", "{first: 1, last: 12}")
    lab.write(PLAN, plan.replace("floor: 0.35", f"floor: {floor}") + f"    looks: {looks}\n")
    lab.write(RUNNER, SCORES)
    return lab


@pytest.fixture
def looking(lab):
    with_looks(lab).prereg("freeze", "demo", status=0)
    return lab


def sizes(lab):
    runs = lab.score().run_set.runs
    return {arm: sum(key.arm == arm for key in runs) for arm in ("base", "new", "other")}


def texts(lab):
    return {name: str(judgement.verdict) for name, judgement in lab.score().judgements.items()}


def make(lab, keys, levels=()):
    for arm, seed in keys:
        with start_run("demo", arm, seed=seed, root=lab.root) as run:
            run.log(score=dict(levels).get(arm, run.settings["level"]) + (-1) ** seed * (1 + seed % 3) / 100)


def first(size, arms=("base", "new", "other")):
    return [(arm, seed) for arm in arms for seed in range(1, size + 1)]


STOPPED = {"base": 4, "new": 4, "other": 12}
VERDICTS = {"H1": "pass, settled at 4 of 12 seeds", "H2": "weak pass"}


@pytest.mark.parametrize("options", [[], ["--jobs", "2"]])
def test_run_stops_each_arm_when_its_entries_are_settled(looking, options):
    said = looking.prereg("run", "demo", *options, status=0).text
    assert "At 4 seeds, H1 is settled as pass. At 4 seeds, H2 is not settled." in said
    assert (sizes(looking), texts(looking)) == (STOPPED, VERDICTS)
    done = looking.pytest()
    assert (done.status, done.entry("H1")["settled_at"], done.entry("H1")["confirms"]) == (0, 4, True)
    assert "may overstate" in done.text
    assert looking.prereg("look", "demo", "--check", status=0).text.count("as the ledger has it") == 3
    looking.prereg("record", "demo", status=0)
    assert looking.score().status() == 0


def test_a_loop_is_offered_one_look_at_a_time(looking):
    offered = []
    while runs := missing_runs("demo", root=looking.root):
        offered.append(len(runs))
        make(looking, runs)
    assert (offered, texts(looking)) == ([12, 4, 4], VERDICTS)


def test_an_array_goes_look_by_look(looking):
    assert looking.prereg("status", "demo", "--array", status=0).text == "0-3,12-15,24-27"
    assert "not due" in looking.prereg("run", "demo", "--index", "28", status=0).text
    looking.prereg("run", "demo", "--only", "base", "new", status=0)
    for index in range(24, 28):
        looking.prereg("run", "demo", "--index", index, status=0)
    assert looking.prereg("status", status=0).text.endswith("next: prereg look demo")
    looking.prereg("look", "demo", status=0)
    assert looking.prereg("status", "demo", "--array", status=0).text == "28-31"


def test_no_run_is_made_ahead_of_its_look_and_stopping_elsewhere_is_incomplete(looking):
    make(looking, first(4))
    with pytest.raises(PreregError, match="belongs to a later look"):
        make(looking, [("other", 5)])
    assert set(texts(looking).values()) == {"incomplete"}
    looking.prereg("look", "demo", status=0)
    make(looking, [("other", 5)])
    assert texts(looking) == VERDICTS | {"H2": "incomplete"}


def test_runs_beyond_a_look_change_no_verdict_and_a_difference_is_shown(looking):
    make(looking, first(4), levels={"other": 0.1})
    looking.prereg("look", "demo", status=0)
    make(looking, first(12, ["other"])[4:], levels={"other": 0.9})
    judgement = looking.score().judgements["H2"]
    assert str(judgement.verdict) == "fail, settled at 4 of 12 seeds"
    assert "on 12 seeds it would come out otherwise: pass" in judgement.standing.remarks


def test_a_settled_pass_that_later_runs_refute_confirms_nothing(looking):
    make(looking, first(4), levels={"other": 0.9})
    looking.prereg("look", "demo", status=0)
    make(looking, first(12, ["other"])[4:], levels={"other": 0.0})
    done = looking.pytest("--prereg-strict")
    assert done.status == 1 and "H2 pass, settled at 4 of 12 seeds" in done.text
    assert done.entry("H2")["standing"] == "later runs disagree"


@pytest.mark.parametrize("then", ["stop between looks", "retract", "make again", "delete"])
def test_later_runs_that_refute_a_pass_cannot_be_unsaid(looking, then):
    make(looking, first(4), levels={"other": 0.9})
    looking.prereg("look", "demo", status=0)
    before = set((looking.root / "runs").rglob("*"))
    make(looking, first(11, ["other"])[4:], levels={"other": 0.0})
    if then in ("retract", "make again"):
        looking.prereg("retract", "demo", "--reason", "a second thought", status=0)
        make(looking, first(4), levels={"other": 0.9})
    if then == "make again":
        make(looking, first(12, ["other"])[4:], levels={"other": 0.9})
    if then == "delete":
        for path in sorted(set((looking.root / "runs").rglob("*")) - before, reverse=True):
            path.rmdir() if path.is_dir() else path.unlink()
    scored = looking.score()
    assert scored.status(strict=True) != 0 and not scored.confirms(scored.judgements["H2"])
    assert str(scored.judgements["H2"].verdict) == "pass, settled at 4 of 12 seeds"


def test_a_look_cannot_be_passed_over_by_deleting_it(looking):
    make(looking, first(4), levels={"other": 0.1})
    looking.prereg("look", "demo", status=0)
    make(looking, [key for key in first(12) if key[1] > 4], levels={"other": 0.9})
    next(looking.root.glob("prereg/ledger/demo/*look*")).unlink()
    assert "the look at 4 seeds is due" in looking.score().judgements["H2"].outcome.reason
    looking.prereg("look", "demo", status=0)
    assert texts(looking)["H2"] == "fail, settled at 4 of 12 seeds"


@pytest.mark.parametrize("look_first", [False, True])
def test_making_runs_again_is_no_way_to_stop_early(looking, look_first):
    make(looking, first(4))
    if look_first:
        looking.prereg("look", "demo", status=0)
    looking.prereg("retract", "demo", "--only", "other", "--reason", "why", status=0)
    make(looking, first(4, ["other"]), levels={"other": 0.9})
    looking.prereg("look", "demo", status=0)
    assert texts(looking)["H2"] == "incomplete"


def test_the_thresholds_are_frozen_and_changing_them_or_the_looks_is_a_change(looking):
    assert Project(looking.root).study("demo").ledger.current.body["plan"]["settle"].keys() == {
        "met",
        "missed",
    }
    make(looking, first(4))
    for old, new in (("[4, 8, 12]", "[3, 8, 12]"), ("[3, 8, 12]", "[4, 8, 12]\n    settle: {met: 0.9}")):
        looking.edit(PLAN, old, new)
        done = looking.prereg("amend", "demo", "--reason", "why", "--dry-run", status=0)
        assert "changed after results: H1, H2" in done.text


def test_a_baseline_that_is_added_later_costs_a_settled_entry_nothing(lab):
    with_looks(lab, floor=0.1).prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", status=0)
    lab.edit(
        PLAN,
        "      other:",
        "      late: {seeds: {first: 1, last: 12}, settings: {level: 0.3}}\n      other:",
    )
    assert "Every entry keeps its standing" in lab.prereg("amend", "demo", "--reason", "why", status=0).text
    assert "Stored 4 runs" in lab.prereg("run", "demo", status=0).text
    assert lab.score().status(strict=True) == 0


def test_only_the_arms_that_an_open_entry_reads_run_on(lab):
    with_looks(lab, floor=0.1).prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", status=0)
    lab.edit(
        PLAN,
        "      other:",
        "      late: {seeds: {first: 1, last: 12}, settings: {level: 0.3}}\n      other:",
    )
    lab.edit(PLAN, "      H2:", "      H3: {kind: hypothesis, claim: New wins., known: [new]}\n      H2:")
    lab.append("prereg/test_demo.py", '\n@pytest.mark.prereg("demo", "H3")\ndef test_late(runs):\n')
    lab.append("prereg/test_demo.py", '    assert runs.compare("score", "new", "late") > 0\n')
    lab.prereg("amend", "demo", "--reason", "why", status=0)
    lab.prereg("run", "demo", status=0)
    assert sizes(lab) == {"base": 4, "new": 8, "other": 4}
    assert lab.score().status(strict=True) == 0


def test_code_that_changes_after_a_look_costs_only_the_entries_that_read_its_runs(lab):
    with_looks(lab).edit("prereg/test_demo.py", '"base") > params.floor', '"other") > params.floor')
    lab.edit(RUNNER, "    return", "    assert run.seed != 7\n    return")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", status=1)
    lab.edit(RUNNER, "assert run.seed != 7", "run.settings['level'] -= 0.3")
    assert "Shown as mixed code: H2 " in lab.prereg("amend", "demo", "--reason", "why", status=0).text
    lab.prereg("run", "demo", status=0)
    labels = {name: one.standing.labels for name, one in lab.score().judgements.items()}
    assert labels == {"H1": [], "H2": ["mixed code"]}


def test_attempts_that_ran_out_of_time_neither_settle_a_look_nor_cost_standing(lab):
    with_looks(lab, "[4, 12]")
    lab.edit(
        PLAN,
        "runner: experiments.demo:run",
        "command: sh fit.sh {level} {seed} {out}\n    timeout_minutes: 0.05",
    )
    lab.edit(PLAN, "{values:", "{from: m.json, values:")
    lab.write(
        "fit.sh",
        """\
        if [ -e ../slow ]; then echo "{\\"score\\": 9.$2}" > $3/m.json; sleep 60; fi
        echo "{\\"score\\": $1$(($2 % 2 * 9))}" > $3/m.json
        """,
    )
    lab.edit(PLAN, "floor: 0.399", "floor: 0.445")
    lab.prereg("freeze", "demo", status=0)
    lab.write("../slow", "")
    lab.prereg("run", "demo", "--only", "other", "--jobs", "4", status=1)
    (lab.root.parent / "slow").unlink()
    lab.prereg("run", "demo", status=0)
    judgement = lab.score().judgements["H2"]
    assert (judgement.settled_at, judgement.standing.labels, sizes(lab)["other"]) == (None, [], 12)


def test_runs_that_are_made_again_otherwise_did_not_settle_the_look(looking):
    make(looking, first(4))
    looking.prereg("look", "demo", status=0)
    looking.prereg("retract", "demo", "--only", "new", "--reason", "why", status=0)
    make(looking, first(4, ["new"]), levels={"new": 0.61})
    assert looking.score().judgements["H1"].standing.labels == ["rerun after results"]


def test_a_grid_settles_on_whole_seeds(lab):
    with_looks(lab, floor=0.1).append(PLAN, "    grid: {data: [a, b]}\n")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", status=0)
    assert sizes(lab) == dict.fromkeys(STOPPED, 8)
    assert lab.score().status(strict=True) == 0


def test_check_finds_a_look_that_was_not_the_harnesss(looking, monkeypatch):
    make(looking, first(4))
    with monkeypatch.context() as patch:
        sure = curtailment.Settling(1.0, "", frozenset(), settled=True)
        patch.setattr(curtailment, "settling", lambda *_: sure)
        looking.prereg("look", "demo", status=0)
    said = looking.prereg("verify", status=10).text
    assert "has H2 settled" in said and "do settle H1" in said
    assert "H2 comes out NOT as the ledger has it" in looking.prereg("look", "demo", "--check", status=1).text


@pytest.mark.parametrize(
    ("looks", "says"),
    [("[8, 4, 12]", "must rise"), ("[2, 12]", "3 seeds or more"), ("[4, 8]", "the full size, 12 seeds")],
)
def test_bad_looks_are_refused_with_their_line(lab, looks, says):
    text = with_looks(lab, looks).prereg("freeze", "demo", status=10).text
    assert "hypotheses.yaml:21:" in text and says in text
