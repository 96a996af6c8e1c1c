"""A run's code: which files it has, and that a change between runs is refused before it costs anything."""

import json
import os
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
    assert len(Project(frozen.root).study("demo").marks) == 1


@pytest.mark.parametrize("git", [True, False])
def test_what_is_ignored_written_or_never_read_is_no_code(frozen, stored, git):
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


def test_what_an_earlier_run_cached_counts_for_later_ones(frozen, stored):
    runner(frozen, "import functools\nload = functools.cache(lambda: open('config.json').read())", "load()")
    frozen.prereg("run", "demo", status=0)
    assert [files(run) for run in stored(frozen).attempts] == [{RUNNER, "config.json"}] * 9


def test_a_module_that_only_a_later_arm_loads_may_be_edited(frozen):
    runner(frozen, line="if run.arm == 'new': import lib.model")
    frozen.prereg("run", "demo", "--only", "base", status=0)
    frozen.edit("lib/model.py", "1", "2")
    frozen.prereg("run", "demo", status=0)
    assert frozen.score().status(strict=True) == 0


def test_a_frozen_file_counts_if_it_is_read_or_named(lab, stored):
    for name in ("read.txt", "named.h5", "set.h5", "idle.h5"):
        lab.write(f"stimuli/{name}", "1")
    lab.edit(PLAN, "prereg/helpers.py", "prereg/helpers.py, stimuli")
    lab.edit(PLAN, "rate: 0.1", "file: stimuli/set.h5")
    runner(lab, "PATH = 'stimuli/named.h5'", "open('stimuli/re' + 'ad.txt').read()")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--only", "new", status=0)
    assert files(stored(lab).attempts[0]) == {
        RUNNER,
        *(f"stimuli/{n}" for n in ("read.txt", "named.h5", "set.h5")),
    }


def test_an_edit_during_a_sweep_stops_it_and_the_digest_is_of_what_was_read(
    frozen, stored, launch, wait_until
):
    wait = (
        "open('config.json').read(); Path('.prereg/read').touch()\n    while not "
        "Path('.prereg/go').exists(): pass"
    )
    runner(frozen, "from pathlib import Path", wait)
    sweep = launch(frozen, "-m", "pytest_prereg", "run", "demo")
    wait_until((frozen.root / ".prereg/read").exists)
    frozen.write("config.json", "2\n")
    frozen.write(".prereg/go", "")
    assert "config.json was edited while" in sweep.communicate()[0]
    assert len(stored(frozen).attempts) == 1
    frozen.write("config.json", "1\n")
    frozen.prereg("run", "demo", status=0)


def test_behind_a_process_are_all_files_but_prose_or_else_the_plans_code(lab, stored):
    runner(lab, "import subprocess", "subprocess.run(['true'])")
    lab.write("README.md", "Notes")
    lab.write("slurm-1.out", "started\n")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--only", "base", status=0)
    assert files(stored(lab).attempts[0]) == {RUNNER, "config.json", "lib/model.py", "slurm-1.out"}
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
    assert "(what runs the study)" in frozen.prereg("run", "demo", status=10).text
    frozen.prereg("amend", "demo", "--reason", "accept both", status=0)
    frozen.prereg("run", "demo", status=0)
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
    ("line", "change"),
    [
        ("os.path.exists('conf/local.yaml')", "conf/local.yaml"),
        ("with contextlib.suppress(OSError): open('conf/local.yaml')", "conf/local.yaml"),
        ("list(pathlib.Path('conf').glob('*.yaml'))", "(the list of files in conf)"),
    ],
)
def test_a_config_that_was_looked_for_and_then_appears_is_a_change(frozen, line, change):
    looks_for_outputs = (
        "os.path.exists('results.json'); os.path.exists('table.json') or open('table.json', 'w')"
    )
    runner(frozen, f"import contextlib, os, pathlib\n{looks_for_outputs}", line)
    frozen.write("conf/base.yaml", "1")
    frozen.prereg("run", "demo", "--only", "base", status=0)
    for path in ("conf/local.yaml", "results.json"):
        frozen.write(path, "1")
    said = frozen.prereg("run", "demo", status=10).text
    assert change in said and "results.json" not in said and "table.json" not in said


def test_the_plans_code_counts_before_python_has_read_it(lab):
    for arm in ("base", "new", "other"):
        lab.write(f"configs/{arm}.json", "1")
    lab.edit(PLAN, "    settings:", "    code: [configs]\n    settings:")
    lab.edit(RUNNER, "    return", "    open(f'configs/{run.arm}.json').read()\n    return")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--only", "new", status=0)
    lab.write("configs/base.json", "2")
    assert "confirmatory: configs/base.json." in lab.prereg("run", "demo", status=10).text
