"""An entry confirms if, and only if, it was fixed before any of its results could be known."""

import shutil

import pytest

PLAN, RULES, HELPERS, RUNNER = (
    "hypotheses.yaml",
    "prereg/test_demo.py",
    "prereg/helpers.py",
    "experiments/demo.py",
)
RUNS = "experiments/demo/runs/confirmatory"
AGAIN = "    sets: {again: {standing: replication, seeds: [7, 8]}}\n"
PLAIN = {"H1": "confirmatory", "H2": "confirmatory"}
STOPPING = """
import os, signal

def run(run):
    if os.path.exists("../stop") and run.seed == 2:
        os.kill(os.getpid(), getattr(signal, open("../stop").read()))
    return {"runs": {"score": run.settings["level"] + run.seed / 100}}
"""
NOISY = """
import random

def run(run):
    return {"runs": {"score": run.settings["level"] + random.random() / 100}}
"""


def standings(lab, runs=None, study="demo"):
    score = lab.score(runs, study)
    assert not score.faults
    return {name: score.standing_text(judgement) for name, judgement in score.judgements.items()}


def amend(lab):
    return lab.prereg("amend", "demo", "--reason", "why", status=0)


def loosen(lab):
    lab.edit(PLAN, "floor: 0.35", "floor: 0.1")
    return amend(lab)


def copy_study(lab, *edits):
    """Add `second`, which is `demo` but for some edits, and freeze it."""
    plan, rules = (lab.root / PLAN).read_text().removeprefix("studies:\n"), (lab.root / RULES).read_text()
    for old, new in (("  demo:", "  second:"), ("test_demo", "test_second"), ('"demo"', '"second"'), *edits):
        plan, rules = plan.replace(old, new), rules.replace(old, new)
    lab.append(PLAN, plan)
    lab.write("prereg/test_second.py", rules)
    return lab.prereg("freeze", "second", status=0)


@pytest.mark.parametrize("signal", ["SIGINT", "SIGKILL"])
def test_a_run_that_was_stopped_counts_as_seen(frozen, signal):
    frozen.write(RUNNER, STOPPING.replace(" and run.seed == 2", ""))
    frozen.write("../stop", signal)
    frozen.prereg("run", "demo", "--only", "other")
    (frozen.root.parent / "stop").unlink()
    assert "changed after results: H2" in loosen(frozen).text
    frozen.prereg("run", "demo", status=0)
    shutil.rmtree(frozen.root / ".prereg")  # the mark alone tells of it
    assert standings(frozen) == PLAIN | {"H2": "changed after results"}


def test_code_that_is_changed_after_a_stopped_run_is_disclosed(frozen):
    frozen.write(RUNNER, "def run(run):\n    raise KeyboardInterrupt")
    frozen.prereg("run", "demo", status=130)
    frozen.write(RUNNER, NOISY)
    frozen.prereg("run", "demo", status=0)
    assert standings(frozen) == PLAIN
    assert any("began with other code" in note and RUNNER in note for note in frozen.score().disclosures)


@pytest.mark.parametrize(
    ("runner", "edits", "standing"),
    [
        (NOISY, [], "added after results"),
        (NOISY, [("other", "rival")], "added after results"),
        (NOISY, [("experiments.demo", "experiments.twin")], "added after results"),
        (NOISY, [("[1, 2, 3]", "[3, 4, 5]")], "added after results"),
        (None, [("rate: 0.1", "rate: 0.1, idle: 1")], "added after results"),
        (NOISY, [("[1, 2, 3]", "[4, 5, 6]")], "confirmatory"),
        (NOISY, [("level: 0.4", "level: 0.45")], "confirmatory"),
    ],
    ids=[
        "a copy",
        "new arm names",
        "copied code",
        "one shared seed",
        "an idle setting",
        "new seeds",
        "new settings",
    ],
)
def test_a_copy_of_a_study(frozen, runner, edits, standing):
    if runner:
        frozen.write(RUNNER, runner)
    shutil.copy(frozen.root / RUNNER, frozen.root / "experiments/twin.py")
    frozen.prereg("run", "demo", status=0)
    copy_study(frozen, *edits)
    frozen.prereg("run", "second", status=0)
    assert standings(frozen, study="second")["H2"] == standing
    assert standings(frozen) == PLAIN


@pytest.mark.parametrize("first", ["stays", "is retired", "is reset away", "was a rehearsal"])
def test_the_same_numbers_are_known_under_another_name_and_beside_a_new_column(lab, first):
    lab.write(".gitignore", "__pycache__/\n")
    lab.commit()
    if first == "was a rehearsal":
        lab.write(
            PLAN,
            (lab.root / PLAN).read_text().replace("[1, 2, 3]", "[9]") + "    rehearsal: {seeds: [1, 2, 3]}\n",
        )
        lab.prereg("run", "demo", "--rehearse", status=0)
        lab.git("checkout", PLAN)
    else:
        lab.prereg("freeze", "demo", status=0)
        lab.prereg("run", "demo", status=0)
    if first == "is retired":
        lab.prereg("retire", "demo", "--reason", "why", status=0)
        shutil.rmtree(lab.root / "experiments/demo")
    elif first == "is reset away":
        lab.commit()
        lab.git("reset", "-q", "--hard", "HEAD~")
    lab.write("timed.py", (lab.root / RUNNER).read_text().replace('"score"', '"seconds": id(run), "merit"'))
    lab.write("prereg/merits.py", (lab.root / HELPERS).read_text().replace("score", "merit"))
    copy_study(
        lab,
        ("experiments.demo", "timed"),
        ("[score]", "[score, seconds]"),
        ("score", "merit"),
        ("helpers", "merits"),
    )
    lab.prereg("run", "second", status=0)
    assert set(standings(lab, study="second").values()) == {"added after results"}


def test_a_column_that_only_describes_the_data_makes_no_repeat(lab):
    lab.edit(PLAN, "[score]", "[score, size]")
    lab.edit(RUNNER, '"score"', '"size": run.seed * 7, "score"')
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", status=0)
    add_arm(lab, "{level: 0.3}")
    assert standings(lab)["H3"] == "confirmatory"


def test_the_freeze_of_a_copy_says_what_it_costs_and_a_later_deletion_changes_nothing(lab):
    lab.append(PLAN, "    sets: {pilot: {standing: retrospective, seeds: [7, 8]}}\n")
    lab.prereg("run", "demo", "--as", "pilot", status=0)
    frozen = copy_study(lab, ("[7, 8]", "[17, 18]"), ("[1, 2, 3]", "[7, 8]"))
    assert "Shown as added after results: H1, H2" in frozen.text
    shutil.rmtree(lab.root / "experiments/demo")
    lab.prereg("run", "second", status=0)
    [remark] = lab.score(study="second").judgements["H2"].standing.remarks
    assert remark == "the same runs were made before, as the arm other in the set pilot of demo"


def test_two_studies_that_were_both_frozen_first_may_share_runs(frozen):
    copy_study(frozen)
    for study in ("demo", "second"):
        frozen.prereg("run", study, status=0)
    assert standings(frozen) == standings(frozen, study="second") == PLAIN


def add_arm(lab, settings):
    lab.edit(PLAN, "      other:", f"      late: {{seeds: [1, 2, 3], settings: {settings}}}\n      other:")
    lab.append(PLAN, "      H3: {kind: hypothesis, claim: The late arm is good., params: {floor: 0.1}}\n")
    lab.append(RULES, '\n@pytest.mark.prereg("demo", "H3")\ndef test_late(runs, params):\n')
    lab.append(RULES, '    assert runs.mean("score", "late") > params.floor\n')
    amend(lab)
    lab.prereg("run", "demo", status=0)


@pytest.mark.parametrize(
    ("runner", "standing"),
    [(NOISY, "added after results"), (NOISY.replace("random.random()", "len(run.arm)"), "confirmatory")],
    ids=["by its settings", "by its name"],
)
def test_a_new_arm_with_the_settings_of_an_old_one(frozen, runner, standing):
    frozen.write(RUNNER, runner)
    frozen.prereg("run", "demo", status=0)
    add_arm(frozen, "{level: 0.4}")
    assert standings(frozen) == PLAIN | {"H3": standing}


def test_a_rehearsal_on_seeds_that_are_then_registered(lab):
    lab.append(PLAN, "    rehearsal: {seeds: [7, 8]}\n")
    lab.prereg("run", "demo", "--rehearse", status=0)
    lab.write(PLAN, (lab.root / PLAN).read_text().replace("[7, 8]", "[9]").replace("[1, 2, 3]", "[7, 8]"))
    assert "added after results: H1, H2" in lab.prereg("freeze", "demo", status=0).text


def test_a_rehearsal_may_name_no_registered_item(lab):
    lab.write(PLAN, (lab.root / PLAN).read_text().replace("seeds: [1, 2, 3]", "items: [a, b]"))
    lab.append(PLAN, "    rehearsal: {items: [b, c], settings: {rate: 1}}\n")
    for command in (["run", "demo", "--rehearse"], ["freeze", "demo"]):
        assert "registered items 'b' come out" in lab.prereg(*command, status=10).text


def run_on_another_machine(lab, tmp_path):
    lab.git("clone", "-q", ".", tmp_path / "other")
    other = lab.at(tmp_path / "other")
    other.prereg("run", "demo", status=0)
    other.commit()
    return lambda: lab.git("fetch", "-q", other.root, "HEAD:runs")


@pytest.mark.parametrize("fetched", ["before the amendment", "after it"])
def test_runs_on_another_branch_count_in_any_clone(frozen, tmp_path, fetched):
    frozen.commit()
    fetch = run_on_another_machine(frozen, tmp_path)
    for step in (fetch, lambda: loosen(frozen))[:: 1 if fetched == "before the amendment" else -1]:
        step()
    frozen.prereg("run", "demo", status=0)
    frozen.commit()
    frozen.git("clone", "-q", "--single-branch", "--no-local", ".", tmp_path / "reviewer")
    reviewer = frozen.at(tmp_path / "reviewer")
    assert standings(reviewer) == PLAIN | {"H2": "changed after results"}
    assert "(on the branch runs), 9 of them finished" in reviewer.prereg("verify", status=0).text


@pytest.mark.parametrize(("runner", "standing"), [(None, "confirmatory"), (NOISY, "rerun after results")])
@pytest.mark.parametrize("how", ["a branch", "deleting"])
def test_runs_that_finished_out_of_sight_must_come_out_the_same(frozen, tmp_path, how, runner, standing):
    if runner:
        frozen.write(RUNNER, runner)
    frozen.commit()
    if how == "a branch":
        run_on_another_machine(frozen, tmp_path)()
    else:
        frozen.prereg("run", "demo", status=0)
        shutil.rmtree(frozen.root / RUNS)
    frozen.prereg("run", "demo", status=0)
    assert set(standings(frozen).values()) == {standing}


@pytest.mark.parametrize("skip", [[], [("other", 3)]], ids=["a complete set", "part of one"])
def test_a_miss_that_is_retracted_and_made_again_stays_in_view(frozen, skip):
    frozen.fill(levels={"other": 0.1}, skip=skip)
    frozen.prereg("retract", "demo", "--reason", "a flaky node", status=0)
    frozen.fill()
    done = frozen.pytest("--prereg-strict")
    assert (done.status, done.entry("H2")["first_attempts"]["verdict"]) == (1, "fail")
    assert "rerun after results" in done.text and "on the first attempts: fail" in done.text
    assert (done.entry("H2")["verdict"], done.entry("H2")["standing"]) == ("pass", "rerun after results")
    assert done.entry("H1")["confirms"] and done.entry("H1")["first_attempts"]["verdict"] == "pass"

    frozen.append(PLAN, AGAIN)
    amend(frozen)
    frozen.fill("again")
    assert standings(frozen, "again")["H2"] == "replication"


def test_keeping_the_better_of_two_machines_runs_is_a_rerun(frozen, tmp_path):
    elsewhere = frozen.at(shutil.copytree(frozen.root, tmp_path / "elsewhere"))
    frozen.fill(levels={"other": 0.1})
    first = [run.id for run in frozen.score().run_set.attempts]
    elsewhere.fill()
    shutil.copytree(elsewhere.root / "experiments", frozen.root / "experiments", dirs_exist_ok=True)
    frozen.prereg("retract", "demo", "--reason", "twice", *(f"--id={run}" for run in first), status=0)
    assert standings(frozen) == PLAIN | {"H2": "rerun after results"}


def test_a_pending_replication_is_shown_and_fails_strict(lab):
    lab.append(PLAN, AGAIN)
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    assert "again is registered, and has none of its 6 runs" in lab.prereg("verify", status=0).text
    done = lab.pytest("--prereg-strict")
    assert done.status == 1 and done.text.count("again: pending") == 2
    lab.edit(PLAN, AGAIN, "")
    amend(lab)
    assert "the registered set again was withdrawn after results" in lab.pytest().text


@pytest.mark.parametrize(
    "becomes", ["", AGAIN.replace("replication", "retrospective"), AGAIN.replace("again", "anew")]
)
def test_a_replication_that_missed_cannot_be_taken_out_of_the_plan(lab, becomes):
    lab.append(PLAN, AGAIN)
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.fill("again", levels={"other": 0.1})
    lab.edit(PLAN, AGAIN, becomes)
    assert "withdrawn after results: the set again" in amend(lab).text
    lab.prereg("retract", "demo", "--runs", "again", "--reason", "why", status=0)
    done = lab.pytest("--prereg-strict")
    assert done.status == 1 and "again was withdrawn after results. It gave: H1 pass; H2 fail" in done.text


@pytest.mark.parametrize(
    ("rules", "standing"),
    [
        ("a: {column: score, below: 0.415, reason: r}", "confirmatory"),
        ("a: {column: score, below: 0.425, reason: r}", "too many excluded"),
        ("a: {column: score, below: 0.425, reason: r, at_most: 2}", "confirmatory"),
        ("a: {column: score, below: 0.425, reason: r, at_most: 0.7}", "confirmatory"),
        ("a: {column: score, below: 0.415, reason: r, at_most: 0}", "too many excluded"),
        (
            "a: {column: score, below: 0.415, reason: r}, b: {column: score, above: 0.425, reason: r}",
            "too many excluded",
        ),
    ],
)
def test_exclusions_may_take_only_so_much_of_an_arm(lab, rules, standing):
    lab.append(PLAN, f"    exclusions: {{{rules}}}\n")
    lab.prereg("freeze", "demo", status=0)
    lab.fill(levels={"base": 0.402, "new": 0.402})
    judgement = lab.score().judgements["H2"]
    assert (str(judgement.outcome), standings(lab)["H2"]) == ("pass", standing)
    assert ("of 3 runs of other" in " ".join(judgement.standing.remarks)) == (standing != "confirmatory")


def test_runs_of_other_code_that_are_copied_in_give_status_10_and_then_a_label(frozen, tmp_path):
    elsewhere = frozen.at(shutil.copytree(frozen.root, tmp_path / "elsewhere"))
    elsewhere.edit(RUNNER, "/ 100", "/ 50")
    elsewhere.prereg("run", "demo", "--only", "new", status=0)
    frozen.prereg("run", "demo", "--only", "base", "other", status=0)
    shutil.copytree(elsewhere.root / "experiments/demo", frozen.root / "experiments/demo", dirs_exist_ok=True)
    assert f"the code changed partway through the set: {RUNNER}" in frozen.prereg("verify", status=10).text
    amend(frozen)
    assert standings(frozen) == PLAIN | {"H1": "mixed code"}


def test_mixed_library_versions_are_shown_and_bar_nothing(frozen, monkeypatch):
    frozen.fill(skip=[("other", 3)])
    monkeypatch.setattr("numpy.__version__", "0.1")
    frozen.fill()
    judgements = frozen.score().judgements
    assert standings(frozen) == PLAIN and not judgements["H1"].standing.remarks
    assert "mixed versions: numpy 0.1 and " in judgements["H2"].standing.remarks[0]


def test_an_honest_study_keeps_every_standing(lab):
    lab.edit(
        PLAN, "    outputs:", "    sets: {pilot: {standing: retrospective, seeds: [7, 8]}}\n    outputs:"
    )
    lab.write(".gitignore", "__pycache__/\nverdicts.json\n")
    lab.prereg("run", "demo", "--as", "pilot", status=0)
    lab.write(RUNNER, STOPPING)
    lab.edit(PLAN, "floor: 0.35", "floor: 0.3")
    lab.prereg("freeze", "demo", status=0)
    lab.commit()
    lab.write("../stop", "SIGTERM")  # the job is pre-empted
    assert lab.prereg("run", "demo").status != 0
    (lab.root.parent / "stop").unlink()
    lab.prereg("run", "demo", status=0)
    lab.prereg("record", "demo", status=0)
    lab.commit()
    lab.edit(RUNNER, "    return", "    assert run.settings['level'] > 0\n    return")  # for the new baseline
    add_arm(lab, "{level: 0.3}")
    lab.commit()
    done = lab.pytest("--prereg-strict")
    assert (done.status, standings(lab)) == (0, PLAIN | {"H3": "confirmatory"})
    assert done.entry("H1")["recorded"]


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (RULES, "test_other_is_good(runs, params):", 'test_a_better_name(runs, params):\n    """Why."""'),
        (
            RULES,
            "    assert gain",
            "    for arm in runs.arms:\n        note(arm, runs.mean('score', arm))\n    assert gain",
        ),
        (RULES, "> params.floor\n", "> params.floor, 'too low'\n"),
        (RULES, "> params.floor\n", "> params.floor\n\n\nimport pytest\n"),
        (HELPERS, "    return", '    """The gain."""\n    return'),
        (PLAN, "claim: The other", "notes: See the appendix.\n        claim: The other"),
    ],
    ids=["a name", "notes", "a message", "a repeated import", "a helper's docstring", "the entry's notes"],
)
def test_what_only_explains_changes_no_standing_and_no_record(finished, path, old, new):
    finished.prereg("record", "demo", status=0)
    finished.edit(RULES, "import pytest", "import pytest\nfrom pytest_prereg import note")
    finished.edit(path, old, new)
    assert "Every entry keeps its standing" in amend(finished).text
    assert all(judgement.recorded for judgement in finished.score().judgements.values())
    assert finished.score().status(strict=True) == 0


def test_a_note_that_moves_a_figure_is_a_change(finished):
    finished.edit(RULES, "import pytest", "import pytest\nfrom pytest_prereg import note")
    finished.edit(
        RULES,
        "    assert gain",
        "    note('x', (gain := lambda runs: runs.mean('score', 'new')) and 1)\n    assert gain",
    )
    assert "changed after results: H1" in amend(finished).text


READS = {
    "nobody": (HELPERS, "def gain", "def gain", []),
    "a rule": (HELPERS, "    return", "    open('data/' + 'a' + '.txt').close()\n    return", ["H1"]),
    "its module": (
        HELPERS,
        "def gain(runs):",
        "TEXT = open('data/' + 'a.t' + 'xt').read()\ndef gain(runs, text=TEXT):",
        ["H1"],
    ),
    "a library, unseen": (HELPERS, "    return", "    str('data/a.txt')\n    return", ["H1"]),
    "one arm's runs": (
        RUNNER,
        "    return",
        "    run.arm == 'other' and open('data/' + 'a.t' + 'xt').close()\n    return",
        ["H2"],
    ),
}


@pytest.mark.parametrize(("path", "old", "new", "changed"), READS.values(), ids=READS)
def test_a_frozen_data_file_matters_to_those_who_read_it(lab, path, old, new, changed):
    lab.write("data/a.txt", "1")
    lab.edit(PLAN, "prereg/helpers.py", "prereg/helpers.py, data")
    lab.edit(path, old, new)
    lab.prereg("freeze", "demo", status=0)
    for arm in ("base", "new", "other"):
        lab.prereg("run", "demo", "--only", arm, status=0)
    lab.append("data/a.txt", "# a comment")
    amend(lab)
    assert standings(lab) == PLAIN | dict.fromkeys(changed, "changed after results")


def test_an_exclusion_rule_that_excludes_nothing_is_still_a_change(lab):
    lab.append(PLAN, "    exclusions: {low: {column: score, below: 0.01, reason: It stalled.}}\n")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.edit(PLAN, "below: 0.01", "below: 0.02")
    assert "changed after results: H1, H2" in amend(lab).text


OUTSIDE = {
    "the environment variable FLOOR": "float(os.environ.get('FLOOR', 0))",
    "the environment variable GAIN": "float(os.getenv('GAIN', 0))",
    "the environment.": "len(dict(os.environ).keys() & set())",
    "../limit.txt, outside the project": "float(pathlib.Path('../limit.txt').read_text())",
    "limit.txt, outside": "float(numpy.loadtxt('../limit.txt'))",
    "whether QUICK is there": "float(os.path.exists('QUICK'))",
    "whether ../limit.txt is there": "pathlib.Path('../limit.txt').stat().st_size",
    "the list of files in experiments/": "len(os.listdir('experiments'))",
    "another process": "float(subprocess.check_output(['echo', '0']))",
    "the module beside, which": "[sys.path.append('..'), __import__('beside').ZERO, sys.path.pop()][1]",
}


@pytest.mark.parametrize("at_import", [False, True])
@pytest.mark.parametrize(("says", "zero"), OUTSIDE.items(), ids=OUTSIDE)
def test_a_rule_that_reads_outside_the_freeze_is_not_frozen(lab, says, zero, at_import):
    lab.write("../limit.txt", "0")
    lab.write("../beside.py", "ZERO = 0")
    head = "import os, pathlib, subprocess, sys, numpy\n"
    if at_import:
        head, zero = f"{head}ZERO = {zero}\n", "ZERO"
    lab.write(HELPERS, f"{head}def gain(runs):\n    return runs.compare('score', 'new', 'base') + {zero}\n")
    done = lab.python("-m", "pytest_prereg", "freeze", "demo")
    assert done.status == 10 and says in done.text
    assert "H2" not in done.text or "beside" in says


@pytest.mark.parametrize(("recorded", "status"), [("smooth.py", 0), ("other.py", 10)])
def test_a_library_on_the_search_path_counts_if_it_was_installed_there(lab, monkeypatch, recorded, status):
    lab.write("../libraries/smooth.py", "ZERO = 0")
    lab.write("../libraries/smooth-1.0.dist-info/METADATA", "Name: smooth\nVersion: 1.0\n")
    lab.write("../libraries/smooth-1.0.dist-info/RECORD", f"{recorded},,\n")
    lab.edit(HELPERS, "    return", "    import smooth\n    return smooth.ZERO +")
    monkeypatch.setenv("PYTHONPATH", str(lab.root.parent / "libraries"))
    assert lab.python("-m", "pytest_prereg", "freeze", "demo").status == status


def test_an_input_that_is_replaced_after_the_runs_is_named(lab):
    lab.write("model.txt", "1")
    lab.edit(PLAN, "    runner:", "    inputs: [model.txt]\n    runner:")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    assert "model.txt" not in lab.prereg("status", status=0).text
    lab.write("model.txt", "2")
    assert "model.txt" in lab.prereg("status", status=0).text


def test_a_rule_may_use_libraries_and_temporary_files(lab):
    body = (
        "with tempfile.TemporaryDirectory() as d:\n        numpy.save(d + '/a', 1), numpy.load(d + "
        "'/a.npy')\n    "
    )
    lab.edit(HELPERS, "return", f"import tempfile, numpy, pandas, scipy.stats\n    {body}return")
    assert lab.python("-m", "pytest_prereg", "freeze", "demo").status == 0


def test_a_reading_that_the_freeze_did_not_see_keeps_its_verdict_and_does_not_confirm(lab):
    reading = "if abs(runs.mean('score', 'new').value - 0.72) < 1e-9:\n        os.getenv('X')\n    "
    lab.edit(HELPERS, "return", f"import os\n    {reading}return")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    assert standings(lab) == PLAIN | {"H1": "reads outside the freeze"}
    assert str(lab.score().judgements["H1"].outcome) == "pass"
    lab.edit(PLAN, "    runner:", "    title: A title\n    runner:")
    amend(lab)  # it is not being changed, so it is not refused


def test_a_record_does_not_outlive_further_imports(frozen):
    for seed, score in ((7, 0.9), (8, 0.0)):
        rows = (f"{arm},{unit},{score}\n" for arm in ("base", "new", "other") for unit in (seed, seed + 10))
        frozen.write("in/runs.csv", "arm,seed,score\n" + "".join(rows))
        frozen.prereg("import", "demo", "in", "--as", "old", status=0)
        scored = frozen.score("old")
        assert (scored.status(), scored.judgements["H2"].recorded) == (0, False)
        frozen.prereg("record", "demo", "--runs", "old", status=0)
        assert frozen.score("old").judgements["H2"].recorded
