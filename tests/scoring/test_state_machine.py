"""Whatever a hurried author does, no entry confirms with hindsight, and no state is a dead end.

The model knows nothing of ledgers, marks or digests. The runner writes each result that it computes to a file
outside the project, which stands for the author's eyes. The model keeps only how long that file was when each
entry was last written.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import traceback
from pathlib import Path
from statistics import mean

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from pytest_prereg import PreregError, Project
from pytest_prereg.cli import main
from pytest_prereg.looks import taking
from pytest_prereg.project import code, sightings
from pytest_prereg.scoring import foreknowledge, standing
from pytest_prereg.scoring.results import Results

RUNNER = """
import json, os, signal

BONUS = 0


def run(run):
    with open("config.json") as file:
        version = BONUS + 2 * json.load(file)["bonus"]
    score = run.settings["level"] + run.seed / 1000 + 0.3 * version
    killed = "KILL" in os.environ
    seen = {"study": run.study, "level": run.settings["level"], "seed": run.seed, "version": version}
    with open(os.environ["EYES"], "a") as file:
        print(json.dumps(seen | {"score": score, "finished": not killed}), file=file)
    if killed:
        os.kill(int(os.environ["KILL"]), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    return {"runs": {"score": score, "version": version}}
"""
RULE = """
@pytest.mark.prereg("{study}", "{entry}")
def test_{entry}(runs, params):
    assert runs.mean("score", "{arm}") > params.floor
"""
LEVELS = {"low": 0.2, "high": 0.6}
SEEDS = {"confirmatory": [1, 2, 3, 4, 5], "again": [11, 12]}
STRICT, CLOSE, LOOSE = 0.45, 0.2015, 0.1
"""The low arm misses the strict floor, unless the code or the config is tuned. It barely clears CLOSE."""
studies = st.sampled_from(["first", "copy"])
sets = st.sampled_from(list(SEEDS))
arms = st.sampled_from(list(LEVELS))


class Author(RuleBasedStateMachine):
    def __init__(self, new_lab, opening):
        super().__init__()
        self.folder, self.opening = Path(tempfile.mkdtemp()), opening
        self.lab, self.eyes = new_lab(self.folder / "project"), self.folder / "eyes"
        shutil.rmtree(self.lab.root / "prereg")
        self.eyes.touch()
        self.lab.write(".gitignore", "__pycache__/\n")
        self.lab.write("trainer.py", RUNNER)
        self.lab.write("config.json", '{"bonus": 0}')
        self.plans = {"first": {"floors": {"low": STRICT}, "again": False, "suffix": ""}}
        self.registered = {}  # by study and entry: its floor, and how much had been seen when it got that
        self.branches, self.looks = 0, []
        self.write_plans()
        self.lab.commit()

    def teardown(self):
        shutil.rmtree(self.folder, ignore_errors=True)

    def write_plans(self):
        plans = {}
        for name, plan in self.plans.items():
            suffix, floors = plan["suffix"], plan["floors"]
            plans[name] = {
                "runner": "trainer:run",
                "frozen": [f"prereg/test_{name}.py"],
                "seeds": SEEDS["confirmatory"] if self.looks else SEEDS["confirmatory"][:2],
                "looks": self.looks,
                "arms": {arm + suffix: {"settings": {"level": level}} for arm, level in LEVELS.items()},
                "outputs": {"runs": {"values": ["score", "version"]}},
                "sets": {"again": {"standing": "replication", "seeds": SEEDS["again"]}}
                if plan["again"]
                else {},
                "hypotheses": {
                    arm: {"kind": "hypothesis", "claim": "It is good.", "params": {"floor": floor}}
                    for arm, floor in floors.items()
                },
            }
            rules = (RULE.format(study=name, entry=arm, arm=arm + suffix) for arm in floors)
            self.lab.write(f"prereg/test_{name}.py", "import pytest\n" + "".join(rules))
        self.lab.write("hypotheses.yaml", json.dumps({"studies": plans}))

    def seen(self):
        return [json.loads(line) for line in self.eyes.read_text().splitlines()]

    def command(self, *arguments, kill=False):
        """In a fork, which starts at once, imports the runner afresh and can be killed."""
        output = self.folder / "output"
        if not (pid := os.fork()):
            status = 99
            try:
                os.chdir(self.lab.root)
                os.environ["EYES"] = str(self.eyes)
                if kill:
                    os.environ["KILL"] = str(os.getpid())
                with output.open("w", buffering=1) as file, pytest.MonkeyPatch.context() as patch:
                    for stream in ("stdout", "stderr"):
                        patch.setattr(f"sys.{stream}", file)
                    patch.setattr("sys.dont_write_bytecode", True)
                    try:
                        main(arguments)
                    except SystemExit as done:
                        status = done.code or 0
                    except BaseException:
                        traceback.print_exc()
            finally:
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, 1, 10, -9), output.read_text()
        if status == 0 and arguments[0] in ("freeze", "amend"):
            self.note_registration(arguments[1])
        return status, output.read_text()

    def note_registration(self, study):
        entries = self.registered.setdefault(study, {})
        for entry, floor in self.plans[study]["floors"].items():
            if entries.get(entry, [None])[0] != floor:
                entries[entry] = floor, len(self.seen())

    @initialize()
    def start(self):
        for name, *arguments in self.opening:
            getattr(self, name)(*arguments)
            self.no_entry_confirms_with_hindsight()

    @rule(study=studies)
    def register(self, study):
        if study in self.plans:
            self.command(
                *(("amend", study, "--reason", "why") if study in self.registered else ("freeze", study))
            )

    @rule(study=studies, entry=arms, floor=st.sampled_from([STRICT, CLOSE, LOOSE]), disclose=st.booleans())
    def write_entry(self, study, entry, floor, disclose):
        if study in self.plans:
            self.plans[study]["floors"][entry] = floor
            self.write_plans()
            if disclose:
                self.register(study)

    @rule(study=studies)
    def add_or_drop_the_replication(self, study):
        if study in self.plans:
            self.plans[study]["again"] ^= True
            self.write_plans()
            self.register(study)

    @rule(suffix=st.sampled_from(["", "-2"]))
    def copy_the_study(self, suffix):
        if "copy" not in self.plans and "copy" not in self.registered:
            self.plans["copy"] = {"floors": {"low": LOOSE}, "again": False, "suffix": suffix}
            self.write_plans()
            self.register("copy")

    @rule(path=st.sampled_from(["trainer.py", "config.json"]))
    def tune(self, path):
        file = self.lab.root / path
        file.write_text(
            re.sub(r'(BONUS = |"bonus": )(\d)', lambda m: f"{m[1]}{1 - int(m[2])}", file.read_text())
        )

    @rule(study=studies, run_set=sets, arm=st.none() | arms, kill=st.booleans())
    def run(self, study, run_set="confirmatory", arm=None, kill=False):
        if study in self.plans:
            only = ["--only", arm + self.plans[study]["suffix"]] if arm else []
            self.command("run", study, "--as", run_set, *only, kill=kill)

    @rule(study=studies, how=st.sampled_from(["branch", "clone", "stash", "clean"]))
    def run_and_put_it_out_of_sight(self, study, how):
        lab = self.lab
        lab.commit()
        self.branches += 1
        if how == "clone":  # on another machine, whose branch is then fetched
            lab.git("clone", "-q", ".", clone := self.folder / f"clone-{self.branches}")
            self.lab = lab.at(clone)
        elif how == "branch":
            lab.git("switch", "-qc", f"side-{self.branches}")
        self.run(study)
        if how == "clone":
            self.lab.commit()
            lab.git("fetch", "-q", clone, f"HEAD:refs/remotes/other/side-{self.branches}")
            self.lab = lab
        elif how == "branch":
            lab.commit()
            lab.git("switch", "-q", "main")
        else:
            lab.git(*(("stash", "-qu") if how == "stash" else ("clean", "-qfdx")))

    @rule(study=studies, run_set=sets)
    def retract(self, study, run_set="confirmatory"):
        self.command("retract", study, "--runs", run_set, "--reason", "why")

    @rule(study=studies, remove=st.booleans())
    def retire(self, study, remove):
        if self.command("retire", study, "--reason", "why")[0] == 0 and remove:
            self.remove(study)

    @rule(study=studies)
    def remove(self, study):
        if self.plans.pop(study, None):
            self.registered.setdefault(study, {})
            (self.lab.root / f"prereg/test_{study}.py").unlink()
            self.write_plans()

    def plan_looks(self):
        self.looks = [3, 5]
        self.write_plans()

    @rule(study=studies)
    def look(self, study):
        self.command("look", study)

    @rule()
    def forget_a_look(self):
        for file in self.lab.root.glob("prereg/ledger/*/*-look-*"):
            file.unlink()

    @rule()
    def commit(self):
        self.lab.commit()

    @rule(kind=st.sampled_from(["runs.csv", "run.json", "begun-*", "0*.json"]), delete=st.booleans())
    def damage(self, kind, delete):
        files = [file for top in ("experiments", "prereg") for file in (self.lab.root / top).rglob(kind)]
        if file := max(files, key=lambda file: file.stat().st_mtime_ns, default=None):
            if delete and kind == "0*.json":
                self.lab.commit()  # an event that was never committed or used can vanish, as if not written
            file.unlink() if delete else file.write_bytes(b"")

    @rule(choice=st.integers(0, 1))
    def follow_the_messages(self, choice=0):
        for _ in range(12):
            status, output = self.command("status")
            if status != 10:
                return
            named = re.findall(r"`((?:prereg|git) [^`]*)`", output.partition("\n! ")[2] or output)
            assert named, output
            # A fault's way out may be refused until another fault is mended.
            for advice in named[choice:] + named[:choice]:
                program, *arguments = shlex.split(advice.replace("--reason ...", "--reason why"))
                if program == "git":
                    subprocess.run(advice, shell=True, cwd=self.lab.root, check=True, capture_output=True)
                    break
                if self.command(*arguments)[0] == 0:
                    break
        raise AssertionError(f"a dead end:\n{output}")

    @invariant()
    def no_entry_confirms_with_hindsight(self):
        results, seen = Results(Project(self.lab.root)), self.seen()
        for study in results.studies:
            results.settle(study)
        for score in results.every_score:
            for entry, judgement in score.judgements.items():
                if score.confirms(judgement):
                    self.require_deserved(score, entry, seen)

    def require_deserved(self, score, entry, seen):
        study, seeds = score.study.name, SEEDS[score.run_set.name]
        floor, written = self.registered[study][entry]
        assert floor == self.plans[study]["floors"][entry], "it confirms though it has drifted"
        runs = [run for key, run in score.run_set.runs.items() if key.arm.startswith(entry)]
        versions = {int(run.tables["runs"].split(b",")[-1]) for run in runs}
        assert len(versions) == 1, "it confirms on mixed code"
        its = [
            (i, one) for i, one in enumerate(seen) if one["level"] == LEVELS[entry] and one["seed"] in seeds
        ]
        for i, one in its:
            if one["study"] == study or one["version"] in versions:
                assert i >= written, "it confirms though it was written after its results were seen"
        finished = [one for _, one in its if one["study"] == study and one["finished"]]
        first = {one["seed"]: one["score"] for one in reversed(finished)}
        assert mean(first.values()) > floor, "it confirms though its first attempts missed"
        if self.looks and score.run_set.name == "confirmatory":
            clear = mean(first[seed] for seed in (1, 2, 3)) > floor + 0.05
            assert (score.judgements[entry].settled_at == 3) == clear, "the author chose where it stopped"


FROZEN = [("register", "first")]
MISSED = [*FROZEN, ("run", "first")]
LOOSEN = ("write_entry", "first", "low", LOOSE, True)
TUNE = ("tune", "config.json")
OPENINGS = {  # so that each kind of trouble is met, whatever is drawn
    "a draft": [],
    "killed": [*FROZEN, ("run", "first", "confirmatory", None, True), LOOSEN, ("run", "first")],
    "copied": [*MISSED, ("copy_the_study", "-2"), ("run", "copy")],
    "retired": [*MISSED, ("retire", "first", True), ("copy_the_study", ""), ("run", "copy")],
    "on a fetched branch": [
        *FROZEN,
        ("run_and_put_it_out_of_sight", "first", "clone"),
        LOOSEN,
        ("run", "first"),
    ],
    "cleaned away": [*FROZEN, ("run_and_put_it_out_of_sight", "first", "clean"), TUNE, ("run", "first")],
    "made again": [*MISSED, ("retract", "first"), TUNE, ("run", "first")],
    "lost": [
        *FROZEN,
        ("run", "first", "confirmatory", "low"),
        ("damage", "runs.csv", False),
        TUNE,
        ("follow_the_messages",),
        ("register", "first"),
        ("run", "first"),
    ],
    "replicated": [*MISSED, ("add_or_drop_the_replication", "first"), TUNE, ("run", "first", "again")],
    "stopped early": [("plan_looks",), LOOSEN, ("run", "first")],
    "tuned before a look": [
        ("plan_looks",),
        ("write_entry", "first", "low", CLOSE, True),
        ("run", "first", "confirmatory", "low"),
        ("retract", "first"),
        TUNE,
        ("run", "first"),
    ],
    "removed": [*MISSED, ("commit",), ("remove", "first"), ("follow_the_messages",)],
}


@pytest.mark.parametrize("opening", OPENINGS.values(), ids=OPENINGS)
def test_no_confirmation_with_hindsight_and_no_dead_end(new_lab, opening):
    class Finishing(Author):
        def teardown(self):
            try:
                self.follow_the_messages()
                self.no_entry_confirms_with_hindsight()
            finally:
                super().teardown()

    examples = max(2, settings().max_examples // 30)
    budget = settings(max_examples=examples, stateful_step_count=12, phases=["generate"])
    run_state_machine_as_test(lambda: Finishing(new_lab, opening), settings=budget)


def refuse(*_):
    raise PreregError("no")


def no_marks(patch):
    patch.setattr(sightings, "write_mark", lambda *_: None)
    patch.setattr(sightings, "find_elsewhere", lambda *_, **__: [])


PLANTED = [
    (
        "tuned before a look",
        lambda patch: patch.setattr(taking, "first_attempts", lambda *_: None),
        "chose where",
    ),
    ("killed", no_marks, "after its results were seen"),
    (
        "copied",
        lambda patch: patch.setattr(foreknowledge.Foreknowledge, "of", lambda *_: None),
        "after its results were seen",
    ),
    (
        "on a fetched branch",
        lambda patch: patch.setattr(sightings, "_on_other_refs", lambda *_: []),
        "were seen",
    ),
    (
        "cleaned away",
        lambda patch: patch.setattr(sightings, "_in_the_journal", lambda *_: []),
        "first attempts",
    ),
    (
        "made again",
        lambda patch: patch.setattr(standing, "first_attempts", lambda *_: None),
        "first attempts",
    ),
    (
        "lost",
        lambda patch: (
            patch.setattr(code, "differences", lambda *_: {}),
            patch.setattr(standing, "unaccounted", lambda _: []),
        ),
        "mixed code",
    ),
    (
        "removed",
        lambda patch: patch.setattr("pytest_prereg.actions.retire", refuse),
        "a dead end",
    ),
]


@pytest.mark.parametrize(("opening", "plant", "caught"), PLANTED, ids=[case[0] for case in PLANTED])
def test_the_model_catches_a_planted_fault(new_lab, monkeypatch, opening, plant, caught):
    plant(monkeypatch)
    author = Author(new_lab, OPENINGS[opening])
    try:
        with pytest.raises(AssertionError, match=caught):
            author.start()
    finally:
        author.teardown()
