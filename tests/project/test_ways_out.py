"""Each status 10 names a way out, which loses nothing and is disclosed."""

import hashlib
import re
import shlex
import shutil
import subprocess

import pytest

PLAN, RULES = "hypotheses.yaml", "prereg/test_demo.py"
RUNS = "experiments/demo/runs/confirmatory"
PILOT = "    sets: {pilot: {standing: retrospective, seeds: [7, 8]}}\n"


def follow(lab, start):
    """Run the command that `verify` names and that starts so."""
    output = lab.prereg("verify", status=10).output
    advice = next(command for command in re.findall("`([^`]*)`", output) if command.startswith(start))
    if advice.startswith("git"):
        subprocess.run(advice, shell=True, cwd=lab.root, check=True)
    else:
        lab.prereg(*shlex.split(advice.replace("...", "why"))[1:], status=0)


def standings(lab):
    score = lab.score()
    return [score.standing_text(judgement) for judgement in score.judgements.values()]


@pytest.mark.parametrize(("level", "standing"), [(0.4, "confirmatory"), (0.9, "rerun after results")])
@pytest.mark.parametrize("file", ["runs.csv", "run.json", "the recorded folder"])
def test_a_run_that_was_damaged_or_lost_before_its_first_commit(finished, file, level, standing):
    [folder] = (finished.root / RUNS / "other.2").iterdir()
    if file == "the recorded folder":
        finished.prereg("record", "demo", status=0)
        shutil.rmtree(folder)
    else:
        (folder / file).write_bytes(b"")
    finished.commit()
    follow(finished, "prereg retract")
    finished.fill(levels={"other": level})
    assert "retracted as lost on" in finished.prereg("verify", status=0).text
    assert standings(finished) == ["confirmatory", standing]


def test_a_lost_run_of_which_nothing_is_known_cannot_confirm_again(finished):
    [folder] = (finished.root / RUNS / "other.2").iterdir()
    (folder / "run.json").write_bytes(b"")
    shutil.rmtree(finished.root / ".prereg")
    finished.prereg("retract", "demo", "--id", folder.name, "--reason", "why", status=0)
    finished.fill()
    assert standings(finished) == ["confirmatory", "rerun after results"]


def test_a_damaged_ledger_with_no_copy_ends_in_retirement(finished):
    finished.prereg("record", "demo", status=0)
    next(finished.root.glob("prereg/ledger/demo/0001-*")).write_text("")
    follow(finished, "prereg retire")
    assert "demo was retired on" in finished.prereg("verify", status=0).text


def test_a_draft_may_be_renamed_with_its_pilot(lab):
    lab.append(PLAN, PILOT)
    lab.fill("pilot")
    lab.commit()
    lab.git("mv", "experiments/demo", "experiments/lift")
    lab.edit(PLAN, "  demo:", "  lift:")
    lab.write(RULES, (lab.root / RULES).read_text().replace('"demo"', '"lift"'))
    lab.commit()
    assert "made when the study was called demo" in lab.prereg("verify", status=0).text
    assert str(lab.score("pilot", "lift").judgements["H1"].outcome) == "pass"


def make_way(lab):
    """Put another study in the place of `demo`."""
    lab.edit(PLAN, "  demo:", "  real:")
    lab.write(PLAN, (lab.root / PLAN).read_text().replace("[1, 2, 3]", "[4, 5, 6]"))
    lab.write(RULES, (lab.root / RULES).read_text().replace('"demo"', '"real"'))


def test_no_command_writes_for_a_frozen_study_under_a_new_name(finished):
    make_way(finished)
    for command in ("freeze", "run", "record", "status", "firmness"):
        arguments = [] if command == "status" else ["real"]
        finished.prereg(command, *arguments, status=10)
    assert "prereg retire demo" in finished.prereg("freeze", "real", status=10).text


@pytest.mark.parametrize("deleted", ["", "experiments/demo", "prereg/ledger"])
def test_a_study_with_results_makes_way_by_retiring(frozen, deleted):
    frozen.fill(levels={"other": 0.1})
    frozen.commit()
    make_way(frozen)
    if deleted:
        shutil.rmtree(frozen.root / deleted)
        frozen.commit()
    if deleted == "prereg/ledger":
        follow(frozen, "git checkout")
    while (refusal := frozen.prereg("retire", "demo", "--reason", "an example")).status:
        subprocess.run(re.search("`(git [^`]*)`", refusal.output)[1], shell=True, cwd=frozen.root, check=True)
    shutil.rmtree(frozen.root / "experiments/demo")
    frozen.prereg("freeze", "real", status=0)
    frozen.prereg("run", "real", status=0)
    done = frozen.pytest("--prereg-strict")
    assert done.status == 0
    assert "(confirmatory: H1 pass; H2 fail): an example" in done.text
    assert "was retired" in frozen.prereg("freeze", "demo", status=10).text


def test_a_retired_study_may_stay_in_the_plan_and_hides_no_retracted_miss(frozen):
    frozen.fill(levels={"other": 0.1})
    frozen.prereg("retract", "demo", "--reason", "why", status=0)
    frozen.prereg("retire", "demo", "--reason", "why", status=0)
    done = frozen.pytest()
    assert (done.status, done.json["studies"]) == (0, {})
    assert "H2 had fail" in done.text
    assert frozen.pytest("--prereg-strict").status == 1


def test_a_study_that_never_ran_may_be_deleted_with_its_ledger(frozen):
    frozen.commit()
    shutil.rmtree(frozen.root / "prereg/ledger")
    make_way(frozen)
    assert "demo was frozen, and then deleted with no run" in frozen.prereg("verify", status=0).text


@pytest.mark.parametrize("start", ["project", "."])
def test_history_follows_a_project_that_is_moved(frozen, start):
    top = frozen.at(frozen.root.parent if start == "project" else frozen.root)
    top.commit()
    frozen.fill()
    top.commit()
    (new := top.root / "papers/one").mkdir(parents=True)
    top.git("mv", *(f"{start}/{name}" for name in (PLAN, "prereg", "experiments")), new)
    moved = frozen.at(new)
    shutil.rmtree(new / RUNS / "new.2")
    top.commit()
    follow(moved, "git")
    top.commit()
    assert "git order checked" in moved.prereg("verify", status=0).text


@pytest.mark.parametrize(
    "pattern", [f"{RUNS}/*/*/runs.csv", f"{RUNS}/*/*/run.json", "prereg/ledger/*/*.json"]
)
def test_an_lfs_pointer_is_called_one(finished, pattern):
    file = next(finished.root.glob(pattern))
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    file.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 30\n")
    text = finished.prereg("verify", status=10).text
    assert "is a Git LFS pointer" in text and "git lfs pull" in text and "altered" not in text


def test_an_edit_of_a_gitignore_is_told(lab):
    lab.write(".gitignore", "runs/\n")
    lab.commit()
    assert (
        "Edited experiments/demo/.gitignore: .gitignore:1:runs/"
        in lab.prereg("freeze", "demo", status=0).text
    )


def test_a_partial_clone_whose_remote_is_gone_is_no_empty_history(finished, tmp_path):
    finished.prereg("record", "demo", status=0)
    finished.commit()
    next(finished.root.glob("prereg/ledger/demo/*record*")).unlink()
    finished.commit()
    finished.git("config", "uploadpack.allowFilter", "true")
    finished.git("clone", "-q", "--filter=tree:0", finished.root.as_uri(), tmp_path / "clone")
    shutil.rmtree(finished.root)
    text = finished.at(tmp_path / "clone").prereg("verify", status=10).text
    assert "`git log` said: fatal:" in text and "not committed yet" not in text


def test_a_repository_that_git_refuses_is_no_empty_history(finished, monkeypatch):
    finished.commit()
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    assert "safe.directory" in finished.prereg("verify", status=10).text
    assert "safe.directory" in finished.prereg("record", "demo", status=10).text


def test_a_folder_under_frozen_holds_all_its_files(lab):
    lab.write("stimuli/a/one.txt", "1")
    lab.write("stimuli/.DS_Store", "")
    lab.edit(PLAN, "[prereg/test_demo.py, prereg/helpers.py]", '[prereg/, "stimuli/**/*.txt"]')
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    assert lab.score().study.snapshot.paths == ["prereg/helpers.py", RULES, "stimuli/a/one.txt"]
    assert lab.score().status(strict=True) == 0
    lab.write("stimuli/two.txt", "2")
    assert "stimuli/two.txt: newly frozen" in lab.prereg("verify", status=10).text


def test_a_whole_number_can_be_respelt_only_by_amendment(lab):
    lab.edit(PLAN, "rate: 0.1", "rate: 20.0")
    lab.prereg("freeze", "demo", status=0)
    lab.edit(PLAN, "rate: 20.0", "rate: 20")
    assert repr(lab.score().study.plan.settings["rate"]) == "20.0"
    lab.prereg("amend", "demo", "--reason", "a count", status=0)
    assert repr(lab.score().study.plan.settings["rate"]) == "20"


def test_a_set_or_table_that_windows_forbids_is_not_frozen(lab):
    lab.append(PLAN, PILOT.replace("pilot", "aux"))
    assert "Windows forbids" in lab.prereg("freeze", "demo", status=10).text
