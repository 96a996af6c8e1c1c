"""A run's code: which files it has, and that a change between runs is refused before it costs anything."""

import json
import os
import re
import shutil

import pytest

from pytest_prereg import Project

PLAN, RUNNER = "hypotheses.yaml", "experiments/demo.py"
RESULT = '    return {"runs": {"score": run.settings["level"]}}\n'
LOOP = """
import sys
from pytest_prereg import missing_runs, start_run
for arm, seed in missing_runs("demo"):
    if f"{arm}{seed}".startswith(tuple(sys.argv[1:])):
        with start_run("demo", arm, seed=seed) as run:
            run.log(score=run.settings["level"] + seed / 100)
"""
# Each is the top of a runner, the first line of its function, and the file that it so depends on.
ROUTES = {
    "config": ("", "open('config.json').read()", "config.json"),
    "config at import": ("open('config.json').read()", "pass", "config.json"),
    "sys.path": ("import sys; sys.path.insert(0, 'lib'); import model", "pass", "lib/model.py"),
    "importlib": ("import importlib", "importlib.import_module('lib.' + 'model')", "lib/model.py"),
    "runpy": ("import runpy", "runpy.run_path('lib/model.py')", "lib/model.py"),
    "process": ("import subprocess", "subprocess.run(['cat', 'config.json'])", "config.json"),
    "shell": ("import os", "os.system('uname && true')", "lib/model.py"),
    "fork": ("import os", "os.waitpid(os.fork() or os._exit(0), 0)", "lib/model.py"),
    "spawn": (
        "import multiprocessing as mp",
        "run.seed == 1 and mp.get_context('spawn').Pool(1).terminate()",
        "lib/model.py",
    ),
}


def runner(lab, top="", line="pass"):
    lab.write("config.json", "1\n")
    lab.write("lib/model.py", "BONUS = 1\n")
    lab.write(RUNNER, f"{top}\ndef run(run):\n    {line}\n{RESULT}")


def files(run):
    return {path for path in run.manifest["code"] if not path.startswith("(")}


def from_stdin(lab, *arguments):
    return lab.python("-c", LOOP, *arguments)


@pytest.mark.parametrize("route", ROUTES)
def test_an_edit_between_arms_is_refused_until_it_is_undone(frozen, stored, route):
    top, line, path = ROUTES[route]
    runner(frozen, top, line)
    frozen.prereg("run", "demo", "--only", "base", status=0)
    assert all(path in files(run) for run in stored(frozen).attempts)
    frozen.edit(path, "1", "2")
    assert f"confirmatory: {path}." in frozen.prereg("run", "demo", status=10).text
    assert len(Project(frozen.root).study("demo").launch_records) == 1


@pytest.mark.parametrize("git", [True, False])
def test_what_is_written_or_never_read_is_no_code_and_what_is_ignored_is_an_input(frozen, stored, git):
    top = "import ctypes.util, platform, subprocess"
    line = (
        "open('data/x').read(); open('hypotheses.yaml').read(); open('tally', 'a').write('.'); "
        "open('tally').read(); subprocess.run(['uname']); ctypes.util.find_library('c')"
    )
    runner(frozen, top, line)
    for path, text in {".gitignore": "data/\n", "data/x": "1", "tally": ""}.items():
        frozen.write(path, text)
    if git:
        frozen.commit()
    frozen.prereg("run", "demo", status=0)
    assert [files(run) for run in stored(frozen).attempts] == [{RUNNER}] * 9
    assert all("(the input data/x)" in run.manifest["code"] for run in stored(frozen).attempts)


def test_what_an_earlier_run_cached_counts_for_later_ones(frozen, stored):
    runner(frozen, "import functools\nload = functools.cache(lambda: open('config.json').read())", "load()")
    frozen.prereg("run", "demo", status=0)
    assert [files(run) for run in stored(frozen).attempts] == [{RUNNER, "config.json"}] * 9


@pytest.mark.parametrize("git", [True, False])
@pytest.mark.parametrize(
    ("line", "path"), [("import lib.model", "lib/model.py"), ("open('config.json').read()", "config.json")]
)
def test_a_file_that_only_a_later_arm_reads_cannot_be_tuned(frozen, stored, line, path, git):
    runner(frozen, line=f"if run.arm == 'new': {line}")
    if git:
        frozen.commit()
    frozen.prereg("run", "demo", "--only", "base", status=0)
    frozen.edit(path, "1", "2")
    assert path in frozen.prereg("run", "demo", status=10).text
    assert len(stored(frozen).runs) == 4  # the sweep ends with the run that shows it
    frozen.prereg("amend", "demo", "--reason", "tuned", status=0)
    frozen.prereg("run", "demo", status=0)
    assert frozen.score().judgements["H1"].standing.labels == ["mixed code"]


def test_other_files_and_comments_may_be_edited_between_arms_and_no_listing_names_them(frozen):
    runner(frozen, line="if run.arm == 'new': import lib.model")
    frozen.commit()
    frozen.prereg("run", "demo", "--only", "base", status=0)
    frozen.append("lib/model.py", "# a comment\n")
    frozen.write("config.json", "2")
    frozen.prereg("run", "demo", status=0)
    assert frozen.score().status(strict=True) == 0
    assert not any(
        b"config" in file.read_bytes() for file in frozen.root.glob("experiments/demo/runs/*.json")
    )


def test_ignored_data_that_changes_between_arms_is_refused(frozen):
    runner(frozen, line="open('data/test.txt').read()")
    frozen.write(".gitignore", "data/")
    frozen.write("data/test.txt", "0")
    frozen.prereg("run", "demo", "--only", "base", status=0)
    frozen.write("data/test.txt", "1")
    assert "data/test.txt" in frozen.prereg("run", "demo", status=10).text
    frozen.write("data/test.txt", "0")
    frozen.prereg("run", "demo", status=0)
    assert frozen.score().status(strict=True) == 0


def test_an_ignored_checkpoint_that_a_library_writes_is_no_input(frozen):
    line = (
        "os.path.exists(own := f'ckpt/{run.arm}{run.seed}') and open(own).read()\n"
        "    os.system(f'echo {run.arm}{run.seed} | tee ckpt/best > {own}'); open('ckpt/best').read()"
    )
    runner(frozen, "import os", line)
    frozen.write(".gitignore", "ckpt/")
    frozen.write("ckpt/base1", "saved earlier")
    for options in (["--index", "0"], ["--only", "base"], []):
        frozen.prereg("run", "demo", *options, status=0)
    assert frozen.score().status(strict=True) == 0


def test_very_many_files_that_runs_read_are_stored_once_and_compared(frozen, stored):
    runner(frozen, "import pathlib", "[file.read_text() for file in pathlib.Path('data').iterdir()]")
    frozen.write(".gitignore", "data/")
    for number in range(1000):
        frozen.write(f"data/{number}", "0")
    frozen.prereg("run", "demo", "--only", "base", status=0)
    assert all(len(json.dumps(run.manifest)) < 20_000 for run in stored(frozen).attempts)
    assert len(list(frozen.root.glob("experiments/demo/runs/files-*"))) == 2
    frozen.write("data/999", "1")
    assert "data/999" in frozen.prereg("run", "demo", status=10).text


def test_a_frozen_file_counts_if_it_is_read_or_a_setting_names_it(lab, stored):
    for name in ("read.txt", "set.h5", "idle.h5"):
        lab.write(f"stimuli/{name}", "1")
    lab.edit(PLAN, "prereg/helpers.py", "prereg/helpers.py, stimuli")
    lab.edit(PLAN, "rate: 0.1", "file: stimuli/set.h5")
    runner(lab, "", "open('stimuli/re' + 'ad.txt').read()")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--only", "new", status=0)
    assert files(stored(lab).attempts[0]) == {RUNNER, "stimuli/read.txt", "stimuli/set.h5"}


WAIT = "Path('.prereg/read').touch()\n    while not Path('.prereg/go').exists(): time.sleep(0.01)"
# Each is what the runner does before it waits, the file that is edited meanwhile, and whether the run counts.
EDITS = {
    "a config that it has open": ("open('config.json').read()", "config.json", False),
    "a file that its process may read": ("os.system('true')", "config.json", False),
    "a module that its process may load": ("import lib.model; os.system('true')", "lib/model.py", False),
    "a module that it has loaded": ("import lib.model", "lib/model.py", True),
}


@pytest.mark.parametrize("way", ["runner", "start_run"])
@pytest.mark.parametrize("edit", EDITS)
def test_a_run_whose_code_changes_meanwhile_is_not_finished(frozen, stored, launch, wait_until, edit, way):
    line, path, counts = EDITS[edit]
    runner(frozen, "import os, time\nfrom pathlib import Path", f"{line}; {WAIT}")
    loop = LOOP.replace("run.log(score=", "import experiments.demo as d; d.run(run); run.log(score=")
    frozen.write("loop.py", loop)
    arguments = (
        ["-m", "pytest_prereg", "run", "demo", "--index", "0"] if way == "runner" else ["loop.py", "base1"]
    )
    process = launch(frozen, *arguments)
    wait_until((frozen.root / ".prereg/read").exists)
    frozen.edit(path, "1", "2")
    frozen.write(".prereg/go", "")
    assert (path in process.communicate()[0]) != counts
    assert [run.manifest["error"] for run in stored(frozen).attempts] == [None if counts else "code changed"]
    frozen.edit(path, "2", "1")
    assert (frozen.prereg(*arguments[2:]) if way == "runner" else frozen.python(*arguments)).status == 0


def test_behind_a_process_are_all_files_or_else_the_plans_code(lab, stored):
    runner(lab, "import subprocess", "subprocess.run(['true'])")
    lab.write("prompt.md", "Be brief.")
    lab.write("slurm-1.out", "started\n")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--only", "base", status=0)
    assert files(stored(lab).attempts[0]) == {
        RUNNER,
        "config.json",
        "lib/model.py",
        "prompt.md",
        "slurm-1.out",
    }
    lab.append("slurm-1.out", "more\n")
    refusal = lab.prereg("run", "demo", status=10).text
    assert all(word in refusal for word in ("slurm-1.out", ".gitignore", "`code`"))
    lab.write(".gitignore", "slurm-*.out\n")
    lab.prereg("run", "demo", "--only", "new", status=0)

    lab.edit(PLAN, "    settings:", "    code: ['lib/**']\n    settings:")
    lab.prereg("amend", "demo", "--reason", "name the code", status=0)
    lab.edit("config.json", "1", "2")
    lab.prereg("run", "demo", status=0)
    assert files(stored(lab).runs["other", 1, ()]) == {RUNNER, "lib/model.py"}
    assert lab.score().status(strict=True) == 0


def test_behind_a_notebook_is_its_source_and_not_its_outputs(frozen):
    def save(source, outputs):
        cell = {"cell_type": "code", "source": [source], "outputs": outputs}
        frozen.write("study.ipynb", json.dumps({"cells": [cell]}))

    save("bonus = 0", [])
    assert from_stdin(frozen, "base").status == 0
    save("bonus = 0", ["0.5"])
    assert from_stdin(frozen, "other").status == 0
    save("bonus = 1", [])
    assert "confirmatory: study.ipynb." in from_stdin(frozen, "new").text


@pytest.mark.parametrize("reader", ["import model", "open('conf/a.yaml').read()"])
def test_a_script_counts_what_it_read_before_it_imported_the_harness(frozen, reader):
    frozen.write("conf/a.yaml", "1")
    frozen.write("model.py", "open('conf/a.yaml').read()")
    frozen.write("train.py", reader + LOOP)
    assert frozen.python("train.py", "base").status == 0
    frozen.write("conf/a.yaml", "2")
    assert "confirmatory: conf/a.yaml." in frozen.python("train.py", "new").text


def test_another_function_as_the_runner_is_a_change_that_an_amendment_can_accept(frozen):
    frozen.append(RUNNER, f"def better(run):\n{RESULT}")
    frozen.prereg("run", "demo", "--only", "base", status=0)
    frozen.edit(PLAN, "demo:run", "demo:better")
    frozen.prereg("amend", "demo", "--reason", "a better one", status=0)
    assert "(what runs the study)" in frozen.prereg("run", "demo", status=0).text
    assert "mixed code" in frozen.score().judgements["H1"].standing.labels


def test_a_script_may_go_on_from_the_runner_only_by_loading_it(frozen, stored):
    frozen.prereg("run", "demo", "--only", "base", status=0)
    frozen.write("train.py", LOOP)
    assert "(what runs the study)" in frozen.python("train.py", "new").text
    assert "(what runs the study)" in from_stdin(frozen, "new").text
    frozen.write("train.py", f"import experiments.demo{LOOP}")
    assert frozen.python("train.py", "new1").status == 0
    frozen.prereg("run", "demo", status=0)
    assert frozen.score().status(strict=True) == 0
    made = [stored(frozen).runs[arm, 1, ()].manifest for arm in ("base", "new")]
    assert [(run["function"], run["reads_arm"]) for run in made] == [("run", False), ("run", True)]


def test_each_arm_may_have_its_script_and_must_keep_it(lab):
    lab.edit(PLAN, "    runner: experiments.demo:run\n", "")
    lab.prereg("freeze", "demo", status=0)
    lab.write("baselines.py", LOOP)
    lab.write("ours.py", f"{LOOP}print('done')")
    assert lab.python("baselines.py", "base", "other").status == 0
    assert lab.python("ours.py", "new1").status == 0
    shutil.copy(lab.root / "ours.py", lab.root / "ours2.py")
    assert "(which script runs the arm new)" in lab.python("ours2.py", "new").text
    assert lab.python("ours.py", "new").status == 0
    assert lab.score().status(strict=True) == 0


def test_a_run_has_its_commit_and_only_the_users_files_make_a_tree_dirty(lab, stored):
    lab.commit()
    lab.prereg("freeze", "demo", status=0)
    for arm in ("base", "new"):
        lab.prereg("run", "demo", "--only", arm, status=0)
        os.utime(lab.root / RUNNER, (1, 1))  # touched, and not changed
    lab.write("notes.txt", "an idea")
    lab.prereg("run", "demo", status=0)
    made = [stored(lab).runs[arm, 1, ()].manifest for arm in ("base", "new", "other")]
    assert [run["clean"] for run in made] == [True, True, False]
    assert {run["commit"] for run in made} == {lab.git("rev-parse", "HEAD").strip()}


def test_saved_state_does_not_serve_a_config_that_has_changed(frozen):
    line = (
        "bonus = open('config.json').read(); state = run.scratch / 'state'\n"
        "    if state.exists(): print('resumed with', state.read_text())\n"
        "    state.write_text(bonus); raise Paused"
    )
    runner(frozen, "from pytest_prereg import Paused", line)
    frozen.prereg("run", "demo", status=0)
    assert "resumed with 1" in frozen.prereg("run", "demo", status=0).text
    frozen.write("config.json", "2\n")
    assert "resumed" not in frozen.prereg("run", "demo", status=0).text


def test_a_loop_that_starts_processes_has_the_files_as_each_run_found_them(frozen, stored):
    loop = """
    import os
    from pytest_prereg import start_run
    os.system("true")
    for seed in (1, 2):
        try:
            with start_run("demo", "base", seed=seed) as run:
                run.log(score=1 / (seed - 1))
        except ZeroDivisionError:
            os.system("echo 2 > config.json")
    """
    frozen.write("config.json", "1\n")
    frozen.write("train.py", loop)
    assert frozen.python("train.py").status == 0
    assert len({run.manifest["code"]["config.json"] for run in stored(frozen).attempts}) == 2


def test_a_pattern_of_code_must_name_a_file(lab):
    lab.edit(PLAN, "    settings:", "    code: ['modles/**']\n    settings:")
    lab.prereg("freeze", "demo", status=0)
    assert "modles/** is listed under `code`" in lab.prereg("run", "demo", status=10).text


@pytest.mark.parametrize(
    "line", ["os.path.exists(p := 'conf/local.yaml') and open(p)", "[open(p) for p in glob.glob('conf/*')]"]
)
def test_a_config_that_earlier_runs_looked_for_in_vain_is_a_change(frozen, line):
    runner(frozen, "import glob, os", line)
    frozen.write("conf/base.yaml", "1")
    frozen.prereg("run", "demo", "--only", "base", status=0)
    frozen.write("conf/local.yaml", "2")
    assert "conf/local.yaml" in frozen.prereg("run", "demo", status=10).text


def test_a_file_that_appears_in_a_folder_of_inputs_is_a_change(lab):
    runner(lab, "import os", "os.path.exists('conf/local.yaml')")
    lab.write("conf/base.yaml", "1")
    lab.edit(PLAN, "    settings:", "    inputs: [conf]\n    settings:")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--only", "base", status=0)
    lab.write("conf/local.yaml", "1")
    assert "the input conf" in lab.prereg("run", "demo", status=10).text


def test_nothing_in_os_is_replaced(frozen):
    script = """
    import os
    before = dict(vars(os)), dict(vars(type(os.environ)))
    from pytest_prereg import Project, start_run
    from pytest_prereg.scoring.verdicts import score
    with start_run("demo", "base", seed=1) as run:
        run.log(score=1)
    score(Project().study("demo"), None)
    assert before == (vars(os), vars(type(os.environ)))
    """
    frozen.write("train.py", script)
    assert frozen.python("train.py").status == 0


def test_the_plans_code_counts_before_python_has_read_it(lab):
    for arm in ("base", "new", "other"):
        lab.write(f"configs/{arm}.json", "1")
    lab.edit(PLAN, "    settings:", "    code: [configs]\n    settings:")
    lab.edit(RUNNER, "    return", "    open(f'configs/{run.arm}.json').read()\n    return")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--only", "new", status=0)
    lab.write("configs/base.json", "2")
    assert "confirmatory: configs/base.json." in lab.prereg("run", "demo", status=10).text


# The date that gzip stores differs each time, as the random bytes do here.
CACHE = """
import os
from pathlib import Path
def load(name):
    if not (cache := Path(name)).exists():
        with cache.open("wb") as file:
            file.write(Path("data/train").read_bytes() + os.urandom(8))
    return cache.read_bytes()
"""


def cached(lab, name="'data/cache'"):
    runner(lab, CACHE, f"load({name})")
    lab.write(".gitignore", "data/")
    lab.write("data/train", "1")


def rehearsed_and_begun(lab, settings=""):
    """The first arm reads only the cache that a rehearsal made. Then the cache is deleted."""
    plan = lab.root / PLAN
    plan.write_text(re.sub(r"(?m)^    rehearsal:.*\n(      .*\n)*", "", plan.read_text()))
    lab.edit(PLAN, "    outputs:", f"    rehearsal: {{seeds: [101], settings: {{{settings}}}}}\n    outputs:")
    lab.prereg("run", "demo", "--rehearse")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--only", "base", status=0)
    for file in lab.root.glob("data/cache*"):
        file.unlink()


@pytest.mark.parametrize("name", ["'data/cache'", "f'data/cache-{run.arm}'"])
def test_the_data_behind_a_cache_must_not_change_between_arms(lab, name):
    cached(lab, name)
    rehearsed_and_begun(lab)
    lab.write("data/train", "2")
    assert "(the input data/train)" in lab.prereg("run", "demo", status=10).text


@pytest.mark.parametrize("declared", ["[]", "[data/train]"])
def test_a_cache_may_be_made_again_from_the_same_data(lab, declared):
    cached(lab)
    lab.edit(PLAN, "    settings:", f"    inputs: {declared}\n    settings:")
    rehearsed_and_begun(lab)
    lab.prereg("run", "demo", "--only", "new", status=0)
    lab.prereg("run", "demo", status=0)
    assert lab.score().status(strict=True) == 0


def test_a_cache_that_other_settings_made_counts_by_its_bytes(lab):
    cached(lab)
    rehearsed_and_begun(lab, "size: 5")
    assert "(the input data/cache)" in lab.prereg("run", "demo", status=10).text


def test_a_cache_that_another_process_may_have_fed_counts_by_its_bytes(lab):
    cached(lab)
    lab.edit(RUNNER, "os.urandom(8)", "os.popen('echo $$').read().encode()")
    rehearsed_and_begun(lab)
    assert "(the input data/cache)" in lab.prereg("run", "demo", status=10).text


@pytest.mark.parametrize(("data", "status"), [("1", 0), ("2", 10)])
def test_a_cache_that_no_run_made_counts_by_its_bytes_when_a_run_makes_it_again(frozen, data, status):
    cached(frozen)
    frozen.edit(RUNNER, " + os.urandom(8)", "")
    frozen.write("data/cache", "1")
    frozen.prereg("run", "demo", "--only", "base", status=0)
    (frozen.root / "data/cache").unlink()
    frozen.write("data/train", data)
    frozen.prereg("run", "demo", status=status)


def test_a_cache_that_was_edited_is_no_longer_what_its_run_made(frozen):
    cached(frozen)
    frozen.prereg("run", "demo", "--index", "0", status=0)
    frozen.prereg("run", "demo", "--only", "base", status=0)
    frozen.write("data/cache", "tuned")
    assert "(the input data/cache)" in frozen.prereg("run", "demo", status=10).text


def with_a_key(lab, more=""):
    runner(lab, line="open('.env').read(); open('data').read()")
    for path, text in {".gitignore": ".env\ndata\n", ".env": "KEY=1", "data": "1"}.items():
        lab.write(path, text)
    lab.edit(PLAN, "    settings:", f"{more}    settings:")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--only", "base", status=0)
    lab.write(".env", "KEY=2")


def test_a_secret_is_never_digested_and_other_inputs_still_are(lab, stored):
    with_a_key(lab, "    secrets: [.env]\n")
    lab.prereg("run", "demo", "--only", "new", status=0)
    assert not any(".env" in json.dumps(run.manifest) for run in stored(lab).attempts)
    lab.write("data", "2")
    assert "confirmatory: (the input data)." in lab.prereg("run", "demo", status=10).text


def test_a_key_that_was_rotated_may_be_declared_afterwards(lab):
    with_a_key(lab)
    assert "`secrets`" in lab.prereg("run", "demo", status=10).text
    lab.edit(PLAN, "    settings:", "    secrets: [.env]\n    settings:")
    assert "will not confirm" not in lab.prereg("amend", "demo", "--reason", "a key", status=0).text
    lab.prereg("run", "demo", status=0)
    assert lab.score().status(strict=True) == 0


@pytest.mark.parametrize("key", ["code", "inputs"])
def test_a_log_that_the_plan_lists_is_traced_to_its_key(lab, key):
    runner(lab, "import os", "os.system('echo more >> logs/train.log')")
    lab.write("logs/train.log", "")
    lab.edit(PLAN, "    settings:", f"    {key}: [logs]\n    settings:")
    lab.prereg("freeze", "demo", status=0)
    assert f"out of `{key}`" in " ".join(lab.prereg("run", "demo").text.split())
