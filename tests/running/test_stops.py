"""Each way of running is stopped in each way, against a script that catches the signal and ends well."""

import os
import random
import signal
import sys
import time
from contextlib import suppress

import psutil
import pytest

from pytest_prereg import PreregError, start_run
from pytest_prereg.running import stops

PLAN, SEEDS, STEPS = "hypotheses.yaml", (1, 2, 3), 4
# From the point that WAIT_AT names, each run waits for a stop. It then saves its state, and ends early.
WORK = """
import os, signal, sys, time

def note(name, text=""):
    with open(f".prereg/draft{os.getpid()}", "w") as draft:
        draft.write(text)
    os.replace(f".prereg/draft{os.getpid()}", f".prereg/{name}")

def wait(name, helper):
    caught = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: caught.append(1))
    if helper:  # an orphan, in a session of its own
        if not (child := os.fork()):
            os.setsid()
            os.fork() or wait(f"{name}helper", False)
            os._exit(0)
        os.waitpid(child, 0)
    note(f"waiting{name}", str(os.getpid()))
    while not caught:
        time.sleep(0.05)
    time.sleep(0.2)
    note(f"saved{os.getpid()}")

def train(seed, at_the_point):
    point = list(map(int, os.environ.get("WAIT_AT", "9 0").split()))
    for step in range(4):
        if [seed, step] >= point:
            at_the_point()
            return step
        time.sleep(0.06 * ("WAIT_AT" in os.environ))  # a slot would take several quicker runs at once
    return 4

def run(run):
    def run_out_of_time():
        run.deadline = time.time()
        assert run.out_of_time

    at_the_point = run_out_of_time if run.deadline else lambda: wait(run.seed, True)
    return {"runs": {"score": train(run.seed, at_the_point)}}

def pack(runs):
    yield from ((one, run(one)) for one in runs)
pack.takes_a_pack = True

if __name__ == "__main__":
    score = train(int(sys.argv[1]), lambda: wait(sys.argv[1], True))
    with open(f"{sys.argv[2]}/m.json", "w") as file:
        file.write('{"score": %d}' % score)
"""
LOOP = """
from pytest_prereg import missing_runs, start_run
import work
for arm, seed in [run for run in missing_runs("demo") if run[0] == "base"]:
    with start_run("demo", arm, seed=seed) as run:
        run.log(score=work.train(seed, lambda: work.wait(seed, False)))
"""
RUN = ["-m", "pytest_prereg", "run", "demo", "--only", "base"]
# Each is the plan's line, the arguments of Python, and how many runs go on at once.
WAYS = {
    "runner": ("runner: work:run", RUN, 1),
    "runner, jobs": ("runner: work:run", [*RUN, "--jobs", "2"], 2),
    "pack": ("runner: work:pack", RUN, 1),
    "command": ("command: python -S work.py {seed} {out}", RUN, 1),
    "wrapper, jobs": ("command: sh wrapper.sh {seed} {out}", [*RUN, "--jobs", "2"], 2),
    "start_run": ("runner: work:run", ["loop.py"], 1),
    "reproduce": ("runner: work:run", ["-m", "pytest_prereg", "reproduce", "demo", "--only", "base"], 1),
}


@pytest.fixture(autouse=True)
def our_python(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)


def prepare(lab, line):
    for path, text in {
        "work.py": WORK,
        "loop.py": LOOP,
        "wrapper.sh": 'python -S work.py "$@"\ntrue\n',
    }.items():
        lab.write(path, text)
    lab.edit(PLAN, "runner: experiments.demo:run", line)
    lab.edit(PLAN, "values:", "from: m.json, values:")
    lab.prereg("freeze", "demo", status=0)


def scores(run_set):
    return {run.key.unit: int(run.tables["runs"].split()[1]) for run in run_set.attempts if run.tables}


def as_a_scheduler(process):
    """At a job's time limit, each of its processes is signalled, and the command's own comes last."""
    for one in [*psutil.Process(process.pid).children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            one.send_signal(signal.SIGTERM)


CASES = [(way, stop) for way in WAYS for stop in ("SIGINT", "SIGTERM", "SIGKILL", "scheduler")]
CASES += [(way, "time limit") for way in WAYS if "command" in WAYS[way][0]]


@pytest.mark.parametrize(("way", "stop"), CASES)
def test_no_short_run_is_stored_no_whole_one_is_lost_and_no_process_survives(
    lab, stored, launch, wait_until, is_running, way, stop
):
    line, arguments, slots = WAYS[way]
    draw = random.Random(f"{way} {stop}")
    seed, step = draw.choice(SEEDS), draw.randrange(STEPS)
    if stop == "time limit":
        line, seed = f"{line}\n    timeout_minutes: 0.08", SEEDS[-1]
    prepare(lab, line)
    if way == "reproduce":
        lab.prereg(*RUN[2:], status=0)
    process = launch(lab, *arguments, WAIT_AT=f"{seed} {step}")
    waiting = [lab.root / f".prereg/waiting{one}" for one in SEEDS if one >= seed][:slots]
    if way != "start_run":
        waiting += [file.with_name(f"{file.name}helper") for file in waiting]
    whole = {one: STEPS for one in SEEDS if one < seed or way == "reproduce"}
    wait_until(lambda: all(file.exists() for file in waiting) and scores(stored(lab)) == whole)
    numbers = [int(file.read_text()) for file in waiting]

    if stop == "scheduler":
        as_a_scheduler(process)
    elif stop != "time limit":
        process.send_signal(getattr(signal, stop))
    assert process.wait(60) != 0
    if stop != "SIGKILL":  # the command ends only after its processes
        assert not any(map(is_running, numbers))
    wait_until(lambda: not any(map(is_running, numbers)))
    if (way, stop) != ("start_run", "SIGKILL"):
        assert all((lab.root / f".prereg/saved{number}").exists() for number in numbers)
        assert "Traceback" not in process.stdout.read()
    assert scores(stored(lab)) == whole

    assert (lab.python(*arguments) if way == "start_run" else lab.prereg(*arguments[2:])).status == 0
    assert scores(stored(lab)) == dict.fromkeys(SEEDS, STEPS)


@pytest.mark.parametrize("way", ["runner", "runner, jobs", "pack"])
def test_a_runner_that_was_told_that_time_is_up_gives_no_finished_run(lab, stored, monkeypatch, way):
    line, arguments, _ = WAYS[way]
    draw = random.Random(way)
    seed, step = draw.choice(SEEDS), draw.randrange(STEPS)
    prepare(lab, line)
    monkeypatch.setenv("WAIT_AT", f"{seed} {step}")
    lab.prereg(*arguments[2:], "--minutes", "60", status=1)
    assert scores(stored(lab)) == {one: STEPS for one in SEEDS if one < seed}
    assert {run.manifest["error"] for run in stored(lab).attempts if run.failed} == {"out of time"}
    monkeypatch.delenv("WAIT_AT")
    lab.prereg(*arguments[2:], status=0)
    assert scores(stored(lab)) == dict.fromkeys(SEEDS, STEPS)


def test_a_run_is_given_the_end_of_the_minutes(frozen):
    frozen.edit("experiments/demo.py", "    return", "    print('until', run.deadline)\n    return")
    began = time.time()
    said = frozen.prereg("run", "demo", "--index", "0", "--minutes", "60", status=0).text
    assert began <= float(said.partition("until ")[2].split()[0]) - 3600 <= time.time()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_at_any_moment_of_quick_runs_loses_none_that_had_ended(
    lab, stored, launch, wait_until, number
):
    lab.edit(PLAN, "[1, 2, 3]", "{first: 1, last: 9000}")
    lab.edit("experiments/demo.py", "    return", "    os.write(ENDED, b'.')\n    return")
    lab.append(
        "experiments/demo.py", "import os\nENDED = os.open('.prereg/ended', os.O_WRONLY | os.O_APPEND)\n"
    )
    lab.prereg("freeze", "demo", status=0)
    lab.write(".prereg/ended", "")
    ended, draw = lab.root / ".prereg/ended", random.Random(number)
    process = launch(lab, *RUN)
    wait_until(lambda: ended.stat().st_size)
    time.sleep(draw.uniform(0, 0.2))
    process.send_signal(number)
    assert process.wait() == 128 + number
    # The stop may have found one run between its last line and its return.
    assert ended.stat().st_size - len(stored(lab).runs) in (0, 1)
    assert not stored(lab).damage


def test_what_ignores_the_stop_is_killed_after_the_grace(lab, launch, wait_until, is_running):
    lab.write("stubborn.sh", "trap '' TERM; env -i setsid sleep 600 & echo $! > .prereg/waiting; wait")
    prepare(lab, "command: sh stubborn.sh {out}")
    hasty = "from pytest_prereg import cli; from pytest_prereg.running import stops; stops.GRACE = 1"
    process, note = launch(lab, "-c", f"{hasty}; cli.main()", *RUN[2:]), lab.root / ".prereg/waiting"
    wait_until(lambda: note.exists() and note.read_text())
    process.terminate()
    assert process.wait() == 143
    assert not is_running(note.read_text().strip())


def test_the_ranks_of_torchrun_get_the_grace_under_a_wrapper(lab, stored, launch, wait_until, is_running):
    lab.write("rank.py", "import os, work\nwork.wait(os.environ['RANK'], False)")
    lab.write(
        "ranks.sh",
        "python -m torch.distributed.run --standalone --local-addr 127.0.0.1 "
        "--nproc-per-node 2 rank.py\ntrue",
    )
    prepare(lab, "command: sh ranks.sh {out}")
    process, notes = launch(lab, *RUN), [lab.root / f".prereg/waiting{rank}" for rank in (0, 1)]
    wait_until(lambda: all(note.exists() for note in notes))
    process.terminate()
    assert process.wait() == 143 and not stored(lab).attempts
    for number in (note.read_text() for note in notes):
        assert (lab.root / f".prereg/saved{number}").exists() and not is_running(number)


def test_a_result_from_before_the_stop_is_kept_with_the_failure(lab, stored, launch, wait_until):
    lab.write("slow.sh", """echo '{"score": 4}' > "$1/m.json"; sleep 0.5; touch .prereg/waiting; sleep 600""")
    prepare(lab, "command: sh slow.sh {out}")
    process = launch(lab, *RUN)
    wait_until((lab.root / ".prereg/waiting").exists)
    process.terminate()
    process.wait()
    [attempt] = stored(lab).attempts
    assert (attempt.manifest["error"], scores(stored(lab))) == ("stopped", {1: 4})


def test_a_script_that_a_stop_has_reached_starts_no_further_run(frozen, stored):
    script = """
    from pytest_prereg import start_run
    import signal
    signal.signal(signal.SIGTERM, lambda *_: None)
    for seed in (1, 2):
        with start_run("demo", "base", seed=seed) as run:
            run.log(score=1)
        signal.raise_signal(signal.SIGTERM)
    """
    frozen.write("train.py", script)
    done = frozen.python("train.py")
    assert done.status == 1 and "no further run" in done.text and "Traceback" not in done.text
    assert [run.key.unit for run in stored(frozen).attempts] == [1]
    frozen.edit("train.py", "(1, 2)", "(2, 3)")
    frozen.prereg("retract", "demo", "--reason", "again", status=0)
    frozen.edit("train.py", "import signal", "import signal, sys; sys.ps1 = '>>> '")
    assert frozen.python("train.py").status == 0  # at a prompt, an earlier interrupt is over


@pytest.mark.parametrize("indent", ["    ", ""])
@pytest.mark.parametrize("event", ["signal.raise_signal(signal.SIGINT)", "1 / 0"])
def test_ctrl_c_ends_a_loop_with_no_traceback_and_an_error_keeps_its_own(frozen, stored, indent, event):
    script = f"""
    from pytest_prereg import start_run
    import signal
    with start_run("demo", "base", seed=1) as run:
        run.log(score=1)
    {indent}{event}
    """
    frozen.write("train.py", script)
    done = frozen.python("train.py")
    assert (done.status, "Traceback" in done.text) == ((1, True) if "/" in event else (-signal.SIGINT, False))
    assert [run.failed for run in stored(frozen).attempts] == [bool(indent)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_signals_and_the_end_of_a_pool_are_no_stop(frozen, stored, method):
    script = f"""
    from pytest_prereg import start_run
    import multiprocessing, signal, sys, time
    if __name__ == "__main__":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        signal.signal(signal.SIGUSR1, lambda *_: None)
        with start_run("demo", "base", seed=1) as run:
            signal.raise_signal(signal.SIGUSR1)
            helper = multiprocessing.get_context("{method}").Process(target=time.sleep, args=[600])
            helper.start(), time.sleep(0.3), helper.terminate(), helper.join()
            run.log(score=1)
    """
    frozen.write("train.py", script)
    assert frozen.python("train.py").status == 0
    assert len(stored(frozen).runs) == 1


def test_an_event_loop_keeps_its_signals():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    before = signal.set_wakeup_fd(writer)
    stops.listen()
    assert signal.set_wakeup_fd(before) == writer
    os.close(reader), os.close(writer)


@pytest.mark.parametrize(("rows", "is_finished"), [(2, False), (3, True), (4, False)])
@pytest.mark.parametrize("way", ["runner", "command", "start_run"])
def test_a_registered_run_has_its_planned_rows_and_a_pilot_any(lab, stored, way, rows, is_finished):
    lab.write(
        "experiments/demo.py", f"def run(run):\n    return {{'runs': {{'q': range({rows}), 'score': 1}}}}"
    )
    lab.write("eval.sh", f'(echo q,score; seq -f %g,1 {rows}) > "$1/m.csv"')
    lab.edit(PLAN, "values:", "from: m.csv, keys: {q: number}, rows: 3, values:")
    lab.append(PLAN, "    sets: {pilot: {standing: retrospective, seeds: [7]}}\n")
    if way == "command":
        lab.edit(PLAN, "runner: experiments.demo:run", "command: sh eval.sh {out}")
    lab.prereg("freeze", "demo", status=0)
    for name, seed in (("confirmatory", 1), ("pilot", 7)):
        if way == "start_run":
            with suppress(PreregError), start_run("demo", "base", seed=seed, runs=name, root=lab.root) as run:
                run.log("runs", q=range(rows), score=1)
        else:
            lab.prereg("run", "demo", "--as", name, "--index", "0")
    [attempt] = stored(lab).attempts
    assert attempt.manifest["error"] == (None if is_finished else "wrong number of rows")
    assert len(stored(lab, "pilot").runs) == 1
