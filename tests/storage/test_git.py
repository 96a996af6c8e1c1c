"""Git as the second witness, on real repositories."""

import shutil

import pytest

RUNS = "experiments/demo/runs/confirmatory"


@pytest.fixture
def history(frozen):
    frozen.commit("freeze")
    frozen.fill()
    frozen.commit("runs")
    return frozen


def clone(lab, *options):
    lab.git("clone", "-q", *options, lab.root.as_uri(), str(lab.root.parent / "clone"))
    return lab.at(lab.root.parent / "clone")


def test_a_full_clone_proves_the_order(history):
    assert "the plan was committed before its 9 runs" in clone(history).prereg("verify", status=0).text


def test_a_shallow_clone_says_how_to_check(history):
    text = clone(history, "--depth=1").prereg("verify", status=0).text
    assert "content verified" in text
    assert "not checked: this is a shallow clone. Run `git fetch --unshallow`" in text


def test_no_repository_says_so(finished):
    assert "order not checked: there is no git repository" in finished.prereg("verify", status=0).text


def test_no_git_program_says_so(history, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "order not checked" in history.prereg("verify", status=0).text


def test_a_squash_leaves_the_order_unproven(finished):
    finished.commit()
    assert "git order unproven" in finished.prereg("verify", status=0).text


def test_uncommitted_runs_prove_nothing(frozen):
    frozen.commit()
    frozen.fill()
    assert "9 runs not committed yet" in frozen.prereg("verify", status=0).text


def test_autocrlf_verifies(history):
    windows = clone(history, "-c", "core.autocrlf=true")
    assert b"\r\n" in next(windows.root.glob(f"{RUNS}/*/*/runs.csv")).read_bytes()
    assert windows.score().status(strict=True) == 0


def test_local_state_stays_out_of_git(history):
    assert not [path for path in history.git("ls-files").split() if ".prereg" in path or ".staging" in path]


def test_a_fresh_freeze_over_a_deleted_ledger_is_caught(history, tmp_path):
    for folder in ("prereg/ledger", "experiments/demo/runs"):
        shutil.rmtree(history.root / folder)
    history.commit("start again")
    assert "was committed and is now gone" in history.prereg("freeze", "demo", status=10).text
    (history.root / ".git").rename(tmp_path / "hidden")
    history.prereg("freeze", "demo", status=0)
    (tmp_path / "hidden").rename(history.root / ".git")
    history.commit("a second freeze")
    history.prereg("verify", status=10)
    assert history.score().status() == 10


def test_a_deleted_run_is_caught_and_the_advice_restores_it(history):
    shutil.rmtree(history.root / RUNS / "new.2")
    history.commit("drop a run")
    advice = history.prereg("verify", status=10).text.partition("`git ")[2].partition("`")[0]
    history.git(*advice.split())
    history.prereg("verify", status=0)


def test_a_run_deleted_and_made_again_is_caught(history):
    shutil.rmtree(history.root / RUNS / "new.2")
    history.fill()
    history.commit("again")
    history.prereg("verify", status=10)


def test_a_run_dropped_in_a_merge_is_caught(frozen):
    frozen.commit()
    frozen.git("checkout", "-q", "-b", "runs")
    frozen.fill()
    frozen.commit()
    frozen.git("checkout", "-q", "main")
    frozen.git("merge", "-q", "-s", "ours", "-m", "merge", "runs")
    frozen.prereg("verify", status=10)


def test_a_project_in_a_subfolder_of_its_repository(frozen):
    outer = frozen.at(frozen.root.parent)
    outer.commit()
    frozen.fill()
    outer.commit()
    assert "git order checked" in frozen.prereg("verify", status=0).text
    shutil.rmtree(frozen.root / RUNS / "new.2")
    frozen.prereg("verify", status=10)


def test_two_branches_merge_with_no_conflict_and_the_fork_is_joined(history):
    history.git("checkout", "-q", "-b", "side")
    history.edit("hypotheses.yaml", "floor: 0.35", "floor: 0.3")
    history.prereg("amend", "demo", "--reason", "on a branch", status=0)
    history.commit()
    history.git("checkout", "-q", "main")
    history.prereg("record", "demo", status=0)
    history.commit()
    history.git("merge", "-q", "-m", "merge", "side")
    text = history.prereg("verify", status=10).text
    assert "the ledger has a fork" in text and "prereg amend demo" in text
    history.prereg("amend", "demo", "--reason", "join", status=0)
    history.prereg("verify", status=0)
    assert history.score().judgements["H2"].hindsight


def test_a_join_does_not_taint_what_was_amended_before_its_runs(frozen):
    frozen.commit()
    frozen.git("checkout", "-q", "-b", "side")
    frozen.edit("hypotheses.yaml", "floor: 0.35", "floor: 0.3")
    frozen.prereg("amend", "demo", "--reason", "before the runs", status=0)
    frozen.fill()
    frozen.commit()
    frozen.git("checkout", "-q", "main")
    frozen.edit("hypotheses.yaml", "    runner:", "    title: A title\n    runner:")
    frozen.prereg("amend", "demo", "--reason", "a title", status=0)
    frozen.commit()
    frozen.git("merge", "-q", "-m", "merge", "side")
    frozen.prereg("amend", "demo", "--reason", "join", status=0)
    assert frozen.score().status(strict=True) == 0


def test_a_committed_stray_copy_can_be_tidied(frozen):
    frozen.commit()
    frozen.fill()
    runs = frozen.root / RUNS
    (stray := runs.parent / "runs").mkdir()
    runs.rename(stray / runs.name)
    frozen.commit()
    assert "is in the wrong folder" in frozen.prereg("verify", status=10).text
    (stray / runs.name).rename(runs)
    shutil.copytree(runs, runs.with_name("backup"))
    frozen.commit()
    assert "was moved here" in frozen.prereg("verify", status=10).text
    shutil.rmtree(runs.with_name("backup"))
    assert "git order checked" in frozen.prereg("verify", status=0).text


@pytest.mark.parametrize("ignored", ["runs/\n*.csv\n*.json\n", "metrics.csv", "other.*"])
def test_the_record_reaches_a_clone_whatever_the_project_ignores(lab, ignored):
    lab.write(".gitignore", ignored)
    lab.edit("hypotheses.yaml", "runs: {values", "metrics: {values")
    lab.commit()
    lab.prereg("freeze", "demo", status=0)
    lab.commit()
    lab.fill()
    lab.commit()
    assert clone(lab).score().status(strict=True) == 0


def test_an_ignored_folder_that_cannot_be_mended_is_named(lab):
    lab.write(".gitignore", "experiments/\n")
    lab.commit()
    assert "Mend .gitignore:1:experiments/" in lab.prereg("freeze", "demo", status=10).text


def test_a_draft_with_a_pilot_can_be_dropped(lab):
    lab.append("hypotheses.yaml", "    sets: {pilot: {standing: retrospective, seeds: [7, 8]}}\n")
    lab.fill("pilot")
    lab.commit()
    lab.edit("hypotheses.yaml", "  demo:", "  second:")
    lab.prereg("verify", status=0)


def test_a_project_in_a_folder_with_brackets_is_found_in_git(new_lab, tmp_path):
    lab = new_lab(tmp_path / "study [v2]")
    top = lab.at(tmp_path)
    lab.prereg("freeze", "demo", status=0)
    top.commit()
    lab.fill()
    top.commit()
    assert "git order checked" in lab.prereg("verify", status=0).text


@pytest.mark.parametrize(("has_a_repository", "status"), [(False, 0), (True, 10)])
def test_a_git_that_only_fails_matters_only_beside_a_repository(
    frozen, tmp_path, monkeypatch, has_a_repository, status
):
    if has_a_repository:
        frozen.commit()
    (stub := tmp_path / "git").write_text("#!/bin/sh\necho 'No developer tools were found' >&2; exit 1\n")
    stub.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    frozen.prereg("run", "demo", status=status)
    frozen.prereg("verify", status=status)
