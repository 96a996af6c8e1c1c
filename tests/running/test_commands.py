"""A plan's `command` as the runner, and the files that it writes as the outputs."""

import os
import shutil
import signal
import subprocess

import pytest

from pytest_prereg import Project

PLAN = "hypotheses.yaml"
COMMAND = "sh train.sh {level} {seed} {out}"
WRITE = """echo "{\\"score\\": $1$2}" > "$3/metrics.json"\n"""


def use(lab, script=WRITE, command=COMMAND, table="from: metrics.json, values: [score]", more=""):
    lab.write("train.sh", script)
    lab.edit(PLAN, "runner: experiments.demo:run", f"command: {command}\n    {more}")
    lab.edit(PLAN, "values: [score]", table)
    lab.edit(PLAN, "    settings: {rate: 0.1}\n", "")
    lab.prereg("freeze", "demo", status=0)


def run(lab, *options, status):
    return lab.prereg("run", "demo", *options, status=status).text


def study(lab):
    return Project(lab.root).study("demo")


def test_a_command_confirms_and_an_arm_may_have_another(lab, stored):
    lab.write("baseline.sh", """echo '{"score": 0.4}' > "$1/metrics.json"\n""")
    lab.edit(PLAN, "settings: {level: 0.4}", "command: [sh, baseline.sh, '{out}']")
    use(lab)
    assert "does not name {seed}" in run(lab, "--jobs", "2", status=0)
    made = stored(lab).runs["new", 2, ()]
    assert made.tables == {"runs": b"score\n0.72\n"}
    assert (made.manifest["function"], made.manifest["reads_arm"]) == (COMMAND, False)
    assert lab.score().status(strict=True) == 0


def test_a_setting_is_one_argument_whatever_it_holds(lab):
    lab.edit(PLAN, "{level: 0.5}", '{level: 0.5, note: "a b; rm x $HOME {seed} \'", net: {deep: true}}')
    command = f"{COMMAND} --note={{note}} {{net.deep}} {{net}} {{{{seed}}}} ${{x}} 'two words'"
    lab.edit(PLAN, "      base: {", f'      base: {{command: "{command}", ')
    use(lab, f'{WRITE}shift 3; printf "%s\\n" "$@"')
    run(lab, "--index", "0", status=0)
    [log] = lab.root.glob(".prereg/**/*.log")
    given = ["--note=a b; rm x $HOME {seed} '", "true", '{"deep": true}', "{seed}", "${x}", "two words"]
    assert log.read_text().splitlines() == given


@pytest.mark.parametrize(
    ("script", "command", "error"),
    [
        ("", "no-such-program {out}", "the command no-such-program was not found"),
        ("", "./train.sh {out}", "the command ./train.sh cannot be started: Permission denied"),
        ('echo "no $PWD/data" >&2; exit 3', COMMAND, "the command ended with status 3: no data."),
        ("kill -SEGV $$", COMMAND, "the command died of SIGSEGV"),
        ("sleep 600", COMMAND, "stopped at its time limit of 0.01 minutes"),
        ('touch "$3/other.json"', COMMAND, "wrote no metrics.json in {out}. The files there: other.json"),
        (WRITE.replace("score", "scroe"), COMMAND, "scroe"),
    ],
)
def test_a_failed_attempt_says_why_and_names_its_log(lab, stored, script, command, error):
    use(lab, script, command, more="timeout_minutes: 0.01" if "sleep" in script else "")
    assert error in run(lab, "--index", "0", status=1).replace(f"{lab.root}/", "")
    [attempt] = stored(lab).attempts
    kind = "out of time" if "sleep" in script else "unfit outputs" if "$3" in script else "crashed"
    assert attempt.manifest["error"] == kind
    logged = (lab.root / ".prereg/demo/failures.log").read_text()
    assert attempt.id in logged and os.path.isfile(logged.partition("Its log is ")[2].removesuffix(".\n"))


SLOW_TO_START = """
import runpy, subprocess, time

class Popen(subprocess.Popen):
    def __init__(self, command, **options):
        super().__init__(command, **options)
        time.sleep(0.5 * ("train.sh" in command))

subprocess.Popen = Popen
runpy.run_module("pytest_prereg", run_name="__main__")
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_reaches_a_command_that_is_being_started(lab, stored, launch, wait_until, is_running, stop):
    use(lab, "echo $$ > .prereg/draft; mv .prereg/draft .prereg/child; sleep 600")
    sweep = launch(lab, "-c", SLOW_TO_START, "run", "demo")
    wait_until((lab.root / ".prereg/child").exists)
    sweep.send_signal(stop)
    sweep.wait()
    wait_until(lambda: not is_running((lab.root / ".prereg/child").read_text().strip()))
    assert not stored(lab).attempts and study(lab).launch_records


@pytest.mark.parametrize(
    ("meanwhile", "error"),
    [
        ("echo 0.9 > level.txt", "code changed"),
        ("echo 0.9 > level.txt; echo 0.5 > level.txt", "code changed"),
        ("echo 2 > data.txt", "code changed"),
        ("echo '# a comment' >> model.py; echo more >> notes.txt", None),
    ],
)
def test_a_run_whose_code_or_input_changes_meanwhile_is_not_finished(lab, stored, meanwhile, error):
    for path in ("level.txt", "data.txt", "notes.txt", "model.py"):
        lab.write(path, "0.5\n")
    use(lab, f"{meanwhile}\n{WRITE}", more="code: [level.txt, model.py]\n    inputs: [data.txt]")
    run(lab, "--only", "base", status=1 if error else 0)
    assert [made.manifest["error"] for made in stored(lab).attempts] == ([error] if error else [None] * 3)


@pytest.fixture
def large(lab):
    """A command with no `code`, among many files."""
    for number in range(300):
        lab.write(f"other/m{number}.py", f"x = {number}\n")
    use(lab)
    lab.commit()
    run(lab, "--only", "base", status=0)
    return lab


def test_a_large_tree_is_listed_once_and_later_only_its_changes(large, stored):
    assert all(len(made.manifest["code"]) < 10 for made in stored(large).attempts)
    large.append("other/m7.py", "# a comment\n")
    large.write("new.txt", "No run has had this.")
    run(large, status=0)
    short, whole = sorted(file.stat().st_size for file in large.root.glob("experiments/demo/runs/files-*"))
    assert short < whole / 20
    assert large.score().status(strict=True) == 0


@pytest.mark.parametrize("committed", [True, False])
def test_an_edit_in_a_large_tree_is_refused_until_it_is_accepted(large, committed):
    large.edit("other/m7.py", "7", "8")
    if committed:
        large.commit()
    assert "other/m7.py" in run(large, status=10)
    assert "other/m7.py" in large.prereg("status", status=0).text
    large.prereg("amend", "demo", "--reason", "a fix", status=0)
    run(large, status=0)
    labels = {name: one.standing.labels for name, one in large.score().judgements.items()}
    assert labels == {"H1": ["mixed code"], "H2": []}


@pytest.mark.parametrize(("text", "status"), [(b"x = 7\r\n", 0), (b"x = 8\n", 10)])
def test_a_piece_from_a_large_tree_with_no_git_is_compared_when_it_is_merged(large, tmp_path, text, status):
    left_behind = shutil.ignore_patterns(".git", "runs", ".prereg")
    elsewhere = large.at(shutil.copytree(large.root, tmp_path / "elsewhere", ignore=left_behind))
    (elsewhere.root / "other/m7.py").write_bytes(text)
    run(elsewhere, "--only", "new", "other", status=0)
    shutil.copytree(elsewhere.root / "experiments", large.root / "experiments", dirs_exist_ok=True)
    large.prereg("verify", status=status)


@pytest.mark.parametrize("harm", [os.remove, lambda file: file.write_text("{}")])
def test_a_listing_that_is_lost_is_a_fault(large, harm):
    [file] = large.root.glob("experiments/demo/runs/files-*")
    harm(file)
    assert file.name in large.prereg("verify", status=10).text


def test_a_file_from_before_the_run_is_never_its_output(lab, stored):
    script = """
    case $1$2 in
        base1) printf 'step,score\\n1,1\\n' > log.csv;;
        base3) echo 2,1 >> log.csv;;
        new*) printf "step,score\\n1,$2\\n" > log.csv;;
    esac
    """
    use(lab, script, "sh train.sh {arm} {seed}", "from: log.csv, keys: {step: number}, values: [score]")
    said = run(lab, "--only", "base", status=1)
    assert "base seed 2 failed: the command wrote no log.csv: log.csv was there before it began" in said
    assert "base seed 3 failed: the command added to log.csv" in said
    assert "one at a time" in run(lab, "--only", "new", "--jobs", "3", status=0)
    assert [stored(lab).runs["new", seed, ()].tables["runs"][-2:] for seed in (1, 2, 3)] == [
        b"1\n",
        b"2\n",
        b"3\n",
    ]


def test_columns_are_mapped_and_a_path_may_give_a_key(lab, stored):
    script = """
    for task in add sub; do mkdir -p "$3/v0/$task"; printf "acc,time\\n$1,9\\n" > "$3/v0/$task/r.csv"; done
    """
    use(
        lab,
        script,
        table="from: '*/{task}/r.csv', columns: {score: acc}, keys: {task: text}, values: [score]",
    )
    run(lab, "--only", "base", status=0)
    assert stored(lab).attempts[0].tables == {"runs": b"task,score\nadd,0.5\nsub,0.5\n"}
    lab.edit(PLAN, "score: acc", "score: time")
    lab.prereg("amend", "demo", "--reason", "a better column", status=0)
    assert "(how the table runs is read)" in run(lab, status=0)  # which it says before it runs
    assert "mixed code" in lab.score().judgements["H1"].standing.labels


@pytest.mark.parametrize("options", [[], ["--index", "4"]])
def test_an_edit_between_arms_is_refused(lab, options):
    lab.write("configs/a.yaml", "1")
    use(lab, more="code: ['configs/**']")
    run(lab, "--only", "base", status=0)
    lab.write("unrelated.py", "x = 1")
    for path in ("configs/a.yaml", "train.sh"):
        lab.append(path, "\n#")
    assert "confirmatory: configs/a.yaml, train.sh." in run(lab, *options, status=10)


def test_only_the_scratch_folder_outlasts_an_attempt(lab):
    script = f"""
    if [ -e "$3/seen" ]; then exit 9; fi
    if [ ! -e "$4/state" ]; then touch "$3/seen" "$4/state"; exit 1; fi
    {WRITE}"""
    use(lab, script, f"{COMMAND} {{scratch}}")
    run(lab, "--index", "0", status=1)
    run(lab, "--index", "0", status=0)


def test_inputs_are_checked_for_a_run_and_not_for_a_verdict(lab):
    lab.write("data/train.csv", "1")
    use(lab, more="inputs: [data]")
    run(lab, "--only", "base", status=0)
    lab.write("data/train.csv", "2")
    assert "input data" in run(lab, status=10)
    lab.write("data/train.csv", "1")
    run(lab, "--only", "new", status=0)
    (lab.root / "data/train.csv").rename(lab.root / ".prereg/away")
    assert "data is listed under `inputs` but names no file" in run(lab, status=10)
    lab.prereg("verify", status=0)
    assert lab.score().judgements["H1"].outcome.reached


def test_an_input_is_held_to_the_freeze_until_an_amendment(lab):
    lab.write("data.npz", "1")
    use(lab, more="inputs: [data.npz]")
    lab.write("data.npz", "2")
    assert "the input data.npz is not as it was frozen" in run(lab, status=10)
    assert "data.npz has changed" in lab.prereg("amend", "demo", "--reason", "new labels", status=0).text
    run(lab, status=0)
    assert lab.score().status(strict=True) == 0


@pytest.mark.parametrize("by", ["command", "runner"])
def test_artifacts_stay_outside_git_with_their_digests_in_the_run(lab, stored, by):
    if by == "command":
        use(lab, f'{WRITE}[ $2 = 3 ] || echo weights > "$3/model.pt"', more="artifacts: [model.pt]")
    else:
        save = "    if run.seed != 3: (run.scratch / 'model.pt').write_text('weights')\n    return"
        lab.edit("experiments/demo.py", "    return", save)
        lab.edit(PLAN, "    settings:", "    artifacts: [model.pt]\n    settings:")
        lab.prereg("freeze", "demo", status=0)
    assert "no" in run(lab, "--only", "base", status=1).partition("model.pt")[0]
    assert "2 artifacts found as stored" in lab.prereg("verify", "--artifacts", status=0).text
    lab.commit()
    assert "model.pt" not in lab.git("ls-files")
    [first], [second] = (made.manifest["artifacts"] for made in stored(lab).counted)
    lab.write(first, "tampered")
    (lab.root / second).unlink()
    lab.prereg("verify", status=0)
    problems = lab.prereg("verify", "--artifacts", status=10).text
    assert f"{first} was altered" in problems and f"{second} is not here" in problems


@pytest.mark.parametrize("most_tasks", [1000, 3])
def test_the_slurm_script_makes_the_missing_runs(lab, stored, tmp_path, monkeypatch, most_tasks):
    monkeypatch.setattr("pytest_prereg.running.arrays.MOST_TASKS", most_tasks)
    use(lab)
    run(lab, "--only", "base", "new", status=0)
    assert lab.prereg("status", "--array", status=0).output == "6-8\n"
    script = lab.prereg("status", "demo", "--slurm", status=0).output
    tasks = range(6, 9) if most_tasks == 1000 else [2]
    assert f"#SBATCH --array={'6-8' if most_tasks == 1000 else 2}\n" in script
    for task in tasks:
        variables = os.environ | {"SLURM_ARRAY_TASK_ID": str(task)}
        subprocess.run(["bash", "-c", script], cwd=tmp_path, env=variables, check=True)
    assert len(stored(lab).attempts) == 9


def test_a_command_that_fails_after_its_result_keeps_that_result(lab, stored):
    use(lab, f"{WRITE}exit 1")
    run(lab, "--index", "0", status=1)
    [attempt] = stored(lab).attempts
    assert attempt.failed and attempt.tables == {"runs": b"score\n0.51\n"}


def test_a_result_that_was_seen_is_kept_though_another_table_is_missing(lab):
    script = """
    echo "{\\"score\\": ${LUCK:-0.5}$2}" > "$3/metrics.json"
    if [ $1 != 0.7 ]; then echo "{\\"score\\": $1$2}" > "$3/metrics.json"; elif [ -z "$LUCK" ]; then exit; fi
    printf 'step,loss\\n1,1\\n' > "$3/curve.csv"
    """
    curve = "}\n      curve: {from: curve.csv, keys: {step: number}, values: [loss]"
    use(lab, script, table=f"from: metrics.json, values: [score]{curve}")
    assert "wrote no curve.csv" in run(lab, status=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LUCK", "0.7")
        run(lab, status=0)
    standing = lab.score().judgements["H1"].standing
    assert standing.on_first_attempts.reached
    assert "rerun after results" in lab.prereg("record", "demo", status=0).text


def test_an_arms_config_cannot_be_tuned_once_another_arm_has_run(lab):
    for arm in ("base", "new"):
        lab.write(f"configs/{arm}.yaml", "1")
    use(lab, command=f"{COMMAND} --config=configs/{{arm}}.yaml", more="code: [train.sh]")
    run(lab, "--only", "new", status=0)
    lab.write("configs/base.yaml", "2")
    assert "confirmatory: configs/base.yaml." in run(lab, status=10)


def test_a_named_file_that_is_not_watched_is_mentioned(lab):
    lab.write(".gitignore", "local.yaml\n")
    lab.write("local.yaml", "1")
    use(lab, command=f"{COMMAND} local.yaml")
    assert "names local.yaml, which git ignores" in run(lab, "--index", "0", status=0)


@pytest.mark.parametrize("how", ["ln -s", "cp -p", "mv"])
def test_an_older_result_that_is_brought_in_is_refused(lab, how):
    lab.write(".gitignore", "cached.json\n")
    lab.write("cached.json", '{"score": 1}')
    os.utime(lab.root / "cached.json", (1e9, 1e9))
    use(lab, f'{how} "$PWD/cached.json" "$3/metrics.json"')
    assert "metrics.json was last written before the run began" in run(lab, "--index", "0", status=1)


@pytest.mark.parametrize(
    ("path", "shared"),
    [("{arm}_{seed}*.json", True), ("{arm}{seed}.json", True), ("{arm}/{seed}/*.json", False)],
)
def test_runs_whose_patterns_could_find_each_others_files_take_turns(lab, path, shared):
    use(lab, "", "sh train.sh {arm} {seed}", f"from: 'out/{path}', values: [score]")
    assert ("one at a time" in run(lab, "--index", "0", status=1)) == shared


@pytest.mark.parametrize(("seed", "noted"), [("$2", False), ("42", True)])
def test_a_file_that_has_another_seed_is_mentioned(lab, seed, noted):
    use(lab, f'printf "seed,score\\n{seed},1\\n" > "$3/r.csv"', table="from: r.csv, values: [score]")
    assert ("its seed is not the run's" in run(lab, "--index", "0", status=0)) == noted


def test_arms_that_the_command_cannot_tell_apart_are_mentioned(lab):
    for level in ("0.4", "0.5", "0.7"):
        lab.edit(PLAN, f"{{level: {level}}}", "{}")
    use(lab, command="sh train.sh 0.5 {seed} {out}")
    assert "does not name {arm}" in run(lab, "--index", "0", status=0)
