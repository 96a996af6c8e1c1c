"""`prereg amend --same-results`: a change that is shown to move no result costs nothing."""

import pytest

from pytest_prereg import Project

PLAN, RUNNER = "hypotheses.yaml", "experiments/demo.py"
CRASH = "    assert run.seed != 3\n"
PLAIN = {"H1": "confirmatory", "H2": "confirmatory"}


def standings(lab):
    score = lab.score()
    assert not score.faults
    return {name: score.standing_text(judgement) for name, judgement in score.judgements.items()}


def amend(lab, *options, status=0):
    return lab.prereg("amend", "demo", "--reason", "why", *options, status=status).text


def amendments(lab):
    return Project(lab.root).study("demo").ledger.amendments


@pytest.fixture
def crashed(lab):
    """The third seed of each arm has crashed, and the runner is mended."""
    lab.edit(RUNNER, "    return", f"{CRASH}    return")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", status=1)
    lab.edit(RUNNER, CRASH, "")
    return lab


def test_the_refusal_offers_it_first_and_it_keeps_every_standing(crashed):
    refusal = crashed.prereg("run", "demo", status=10).text
    assert refusal.split("`")[1] == "prereg amend demo --same-results --reason ..."
    assert "keeps its standing" in amend(crashed, "--same-results", "--dry-run") and not amendments(crashed)
    assert "6 runs of confirmatory came out the same" in amend(crashed, "--same-results")
    crashed.prereg("run", "demo", status=0)
    done = crashed.pytest("--prereg-strict")
    assert (done.status, standings(crashed)) == (0, PLAIN) and "6 runs came out the same" in done.text


@pytest.mark.parametrize("edit", ["/ 100 + 1e-4", "/ 100 + (run.arm == 'other') / 10", "/ 0"])
def test_a_change_that_moves_a_result_of_any_arm_is_refused(crashed, edit):
    crashed.edit(RUNNER, "/ 100", edit)
    assert "does not give the same results" in amend(crashed, "--same-results", status=10)
    assert not amendments(crashed)


def test_a_plain_amendment_foretells_mixed_code_and_can_still_be_mended(crashed):
    assert "Shown as mixed code: H1, H2" in amend(crashed)
    assert "--same-results" in crashed.prereg("run", "demo", status=0).text
    assert set(standings(crashed).values()) == {"mixed code"}
    amend(crashed, "--same-results")
    assert standings(crashed) == PLAIN


def test_every_earlier_version_of_the_code_must_agree(crashed):
    crashed.edit(RUNNER, "/ 100", "/ 50")
    amend(crashed)
    crashed.prereg("run", "demo", status=0)
    crashed.edit(RUNNER, "/ 50", "/ 100")
    assert "seed 3" in amend(crashed, "--same-results", status=10)


def test_an_arm_with_no_runs_takes_the_others_as_known(frozen):
    frozen.prereg("run", "demo", "--only", "base", status=0)
    frozen.edit(RUNNER, "/ 100", "/ 100 + (run.arm == 'new') / 10")
    assert "Shown as given base: H1" in amend(frozen, "--same-results")
    frozen.prereg("run", "demo", status=0)
    assert standings(frozen) == PLAIN | {"H1": "confirmatory, given base"}


def test_a_second_harmless_fix_costs_finished_entries_nothing_more(frozen):
    frozen.prereg("run", "demo", "--only", "base", status=0)
    frozen.edit(RUNNER, "    return", "    print('one')\n    return")
    assert "--same-results" in frozen.prereg("status", status=0).text.partition("next:")[2]
    amend(frozen, "--same-results")
    assert "--same-results" not in frozen.prereg("status", status=0).text.partition("next:")[2]
    frozen.prereg("run", "demo", "--only", "new", status=0)
    frozen.edit(RUNNER, "'one'", "'two'")
    amend(frozen, "--same-results")
    frozen.prereg("run", "demo", status=0)
    assert standings(frozen) == PLAIN | {"H1": "confirmatory, given base"}


def test_a_file_that_is_taken_out_of_the_code_is_not_foretold_to_mix_it(lab):
    lab.write("notes.txt", "one")
    lab.edit(PLAN, "    runner:", f"    code: [{RUNNER}, notes.txt]\n    runner:")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--only", "base", status=0)
    lab.write("notes.txt", "two")
    lab.edit(PLAN, ", notes.txt", "")
    assert "Shown as" not in amend(lab)
    lab.prereg("run", "demo", status=0)
    assert standings(lab) == PLAIN


def test_each_level_is_made_again(lab):
    lab.edit(PLAN, "    arms:", "    grid: {data: [a, b, c]}\n    arms:")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", status=0)
    lab.edit(RUNNER, "/ 100", "/ 100 + (run.settings['data'] == 'c')")
    assert "data=c" in amend(lab, "--same-results", status=10)


def test_times_may_differ_and_can_be_declared_at_no_cost(lab):
    lab.edit(PLAN, "[score]", "{score: number, seconds: number}")
    lab.write(
        RUNNER,
        "import time\n"
        + (lab.root / RUNNER).read_text().replace('"score"', '"seconds": time.time() % 1 + 1, "score"'),
    )
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", status=0)
    lab.append(RUNNER, "LABEL = 'mended'\n")
    assert "the kind `time`" in amend(lab, "--same-results", status=10)
    lab.edit(PLAN, "seconds: number", "seconds: time")
    amend(lab, "--same-results")
    assert standings(lab) == PLAIN


@pytest.mark.parametrize(
    ("options", "standing"), [(["--same-results"], "confirmatory"), ([], "changed after results, mixed code")]
)
def test_a_harmless_option_of_a_command(lab, options, standing):
    lab.write("fit.sh", 'echo "{\\"score\\": $1$2}" > $3/m.json\n')
    lab.edit(PLAN, "runner: experiments.demo:run", "command: sh fit.sh {level} {seed} {out}")
    lab.edit(PLAN, "{values:", "{from: m.json, values:")
    lab.prereg("freeze", "demo", status=0)
    for index in (0, 3, 6):
        lab.prereg("run", "demo", "--index", index, status=0)
    lab.edit(PLAN, "{out}", "{out} --quiet")
    amend(lab, *options)
    foretold = standings(lab)
    lab.prereg("run", "demo", status=0)
    assert foretold == standings(lab) == dict.fromkeys(PLAIN, standing)


def test_it_needs_runs_that_can_be_made_again(frozen):
    frozen.edit(PLAN, "rate: 0.1", "rate: 0.2")
    assert "no registered run" in amend(frozen, "--same-results", status=10)
    frozen.edit(PLAN, "rate: 0.2", "rate: 0.1")
    frozen.prereg("run", "demo", status=0)
    frozen.edit(PLAN, "rate: 0.1", "rate: 0.2")
    assert "had other settings" in amend(frozen, "--same-results", status=10)
