"""Whatever a hurried author does, no entry confirms with hindsight, and no state is a dead end.

Whatever an honest author does, every entry keeps its standing. For both, no command costs an entry its
standing without saying so first.

The model knows nothing of ledgers, marks or digests. The runner writes each result that it computes to a file
outside the project, which stands for the author's eyes. The model keeps only how long that file was when each
entry was last written.
"""

import gc
import json
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import traceback
from importlib import import_module
from pathlib import Path
from statistics import mean

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

import pytest_prereg
from pytest_prereg import PreregError, Project
from pytest_prereg.cli import main
from pytest_prereg.looks import taking
from pytest_prereg.project import code, launches
from pytest_prereg.scoring import foreknowledge, history
from pytest_prereg.scoring.results import Results
from pytest_prereg.scoring.verdicts import score
from tests.scoring.machines import Machine, explore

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


@pytest.fixture(autouse=True, scope="module")
def loaded():
    """What the commands import lazily, or each fork would spend half its time on that."""
    for module in pkgutil.walk_packages(pytest_prereg.__path__, "pytest_prereg."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    for name in ("filelock", "rich.progress", "scipy.special"):
        import_module(name)


class AtATerminal(Machine):
    """Runs commands in an empty project, and holds each to what it foretold."""

    def begin(self, lab):
        self.lab, self.folder, self.eyes = lab, lab.root.parent, lab.root.parent / "eyes"
        shutil.rmtree(self.lab.root / "prereg")
        self.eyes.touch()
        self.lab.write(".gitignore", "__pycache__/\n")

    def command(self, *arguments, kill=False):
        """In a fork, which starts at once, imports the runner afresh and can be killed."""
        output = self.folder / "output"
        if not (pid := os.fork()):
            status = 99
            try:
                gc.freeze()  # or a collection would copy all the parent's memory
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
        if status in (0, 1) and arguments[0] in ("freeze", "amend", "run"):
            self.no_standing_is_lost_unforetold(arguments, output.read_text())
        return status, output.read_text()

    def no_standing_is_lost_unforetold(self, arguments, output):
        """What was said before the runs, or by a freeze or an amendment, is what scoring says afterwards."""
        verb, name = arguments[:2]
        if verb == "run" and ("--index" in arguments or "Stored 0 runs" in output):
            return
        study = Project(self.lab.root).study(name)
        named = arguments[arguments.index("--as") + 1] if "--as" in arguments else "confirmatory"
        for run_set in [named] if verb == "run" else study.plan.registered_sets:
            place = "" if run_set == "confirmatory" else f" in the set {run_set}"
            said = {
                (label, entry)
                for label, entries in re.findall(
                    rf"^Shown as ((?:(?! in the set).)*){place}: (.*)", output, re.M
                )
                for entry in entries.split(", ")
                if not label.startswith(("given", "withdrawn"))
            }
            at_risk = ", ".join(re.findall(rf"^May not confirm{place}: (.*)", output, re.M)).split(", ")
            if not (scored := score(study, run_set)).faults:
                shown = {
                    (label, one.name) for one in scored.judgements.values() for label in one.standing.labels
                }
                assert {entry for _, entry in shown - said} <= set(at_risk), f"it was not foretold:\n{output}"
                assert said <= shown, f"it was foretold wrongly:\n{output}"


class Author(AtATerminal):
    def begin(self, lab):
        super().begin(lab)
        self.lab.write("trainer.py", RUNNER)
        self.lab.write("config.json", '{"bonus": 0}')
        self.plans = {"first": {"floors": {"low": STRICT}, "again": False, "suffix": ""}}
        self.registered = {}  # by study and entry: its floor, and how much had been seen when it got that
        self.branches, self.looks = 0, []
        self.write_plans()
        self.lab.commit()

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

    def command(self, *arguments, **options):
        status, output = super().command(*arguments, **options)
        if status == 0 and arguments[0] in ("freeze", "amend"):
            self.note_registration(arguments[1])
        return status, output

    def note_registration(self, study):
        entries = self.registered.setdefault(study, {})
        for entry, floor in self.plans[study]["floors"].items():
            if entries.get(entry, [None])[0] != floor:
                entries[entry] = floor, len(self.seen())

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

    def teardown(self):
        self.follow_the_messages()
        self.check()

    @invariant()
    def check(self):
        """No entry confirms with hindsight."""
        results, seen = Results(Project(self.lab.root)), self.seen()
        for study in results.studies:
            results.settle(study)
        for scored in results.every_score:
            for entry, judgement in scored.judgements.items():
                passes = judgement.outcome.reached and not judgement.outcome.missed  # clearly or not
                if passes and scored.was_predicted(judgement) and not scored.faults:
                    self.require_deserved(scored, entry, seen)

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
            assert clear or not score.judgements[entry].settled_at, "the author chose where it stopped"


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
def test_no_confirmation_with_hindsight_and_no_dead_end(lab, opening):
    explore(Author, lab, opening, sequences=max(2, settings().max_examples // 30), steps=12)


def refuse(*_):
    raise PreregError("no")


def no_marks(patch):
    patch.setattr("pytest_prereg.running.recording.write_launch_record", lambda *_: None)
    patch.setattr(launches, "find_elsewhere", lambda *_, **__: [])


def no_first_attempts_at_a_look(patch):
    """Scoring also minds a weak pass that was made again until it was clear, so that goes too."""
    patch.setattr(taking, "first_attempts", lambda *_: None)
    patch.setattr("pytest_prereg.scoring.standing._holds_clearly", lambda *_: False)


PLANTED = [
    ("tuned before a look", no_first_attempts_at_a_look, "chose where"),
    ("killed", no_marks, "after its results were seen"),
    (
        "copied",
        lambda patch: patch.setattr(foreknowledge.Foreknowledge, "of", lambda *_: None),
        "after its results were seen",
    ),
    (
        "on a fetched branch",
        lambda patch: patch.setattr(launches, "_on_other_refs", lambda *_: []),
        "were seen",
    ),
    (
        "cleaned away",
        lambda patch: patch.setattr(launches, "_in_the_journal", lambda *_: []),
        "first attempts",
    ),
    (
        "made again",
        lambda patch: patch.setattr(history, "first_attempts", lambda *_: None),
        "first attempts",
    ),
    (
        "lost",
        lambda patch: (
            patch.setattr(code, "differences", lambda *_: {}),
            patch.setattr(history.PlanHistory, "absent_runs", ([], [])),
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
def test_the_model_catches_a_planted_fault(lab, monkeypatch, opening, plant, caught):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=caught):
        Author().open(lab, OPENINGS[opening])


HONEST_RUNNER = """
import os, random

LABEL = 0


def run(run):
    if os.path.exists(os.environ["EYES"] + ".crash") and run.seed % 2:
        raise MemoryError
    noise = random.Random(f"{run.seed} {run.settings['level']}").gauss(0, 0.001)
    return {"runs": {"score": run.settings["level"] + noise}}
"""
COMPARISON = """
@pytest.mark.prereg("{study}", "{arm}")
def test_{arm}(runs):
    assert runs.compare("score", "ours", "{arm}").above(0)
"""


class HonestAuthor(AtATerminal):
    """Each study sets the arm `ours` against some baselines, with an entry for each."""

    def begin(self, lab):
        super().begin(lab)
        self.lab.write("trainer.py", HONEST_RUNNER)
        self.plans, self.steps = {}, 0
        self.add_study("first", [1, 2, 3], 0.8, [])

    def add_study(self, name, seeds, level, known):
        self.plans[name] = {
            "runner": "trainer:run",
            "frozen": [f"prereg/test_{name}.py"],
            "seeds": seeds,
            "arms": {"ours": {"settings": {"level": level}}},
            "outputs": {"runs": {"values": {"score": "number"}}},
            "hypotheses": {},
        }
        self.lab.write(f"prereg/test_{name}.py", "import pytest\n")
        self.add_baseline(name, "base", 0.2, known)
        self.must("freeze", name)

    def add_baseline(self, study, arm, level, known):
        self.plans[study]["arms"][arm] = {"settings": {"level": level}}
        self.plans[study]["hypotheses"][arm] = {"kind": "hypothesis", "claim": "Ours wins.", "known": known}
        self.lab.append(f"prereg/test_{study}.py", COMPARISON.format(study=study, arm=arm))
        self.lab.write("hypotheses.yaml", json.dumps({"studies": self.plans}))

    def must(self, *arguments):
        status, output = self.command(*arguments)
        assert status == 0, output
        self.lab.commit()

    def confirmatory(self, study):
        return Project(self.lab.root).study(study).run_set()

    def fresh(self):
        self.steps += 1
        return self.steps

    def in_another_folder(self, folder, *arguments):
        home, self.lab = self.lab, self.lab.at(folder)
        try:
            self.must(*arguments)
        finally:
            self.lab = home

    @rule(study=studies)
    def run(self, study):
        if study in self.plans:
            self.must("run", study)

    @rule(study=studies, retry=st.booleans())
    def crash(self, study, retry):
        if study in self.plans:
            (flag := Path(f"{self.eyes}.crash")).touch()
            self.command("run", study)
            flag.unlink()
            self.lab.commit()
            if retry:
                self.run(study)

    @rule()
    def make_a_harmless_fix(self):
        file = self.lab.root / "trainer.py"
        file.write_text(re.sub(r"LABEL = \d+", f"LABEL = {self.fresh()}", file.read_text()))
        for study in self.plans:
            if self.confirmatory(study).runs:
                self.must("amend", study, "--same-results", "--reason", "a label")
        self.lab.commit()

    @rule(study=studies)
    def add_a_reviewers_baseline(self, study):
        if study in self.plans:
            number = self.fresh()
            self.add_baseline(study, f"rival{number}", 0.3 + number / 100, ["ours"])
            self.must("amend", study, "--reason", "a reviewer asked")

    @rule(drawn=st.booleans())
    def add_a_second_study(self, drawn):
        if "copy" not in self.plans:
            self.add_study("copy", *(({"draw": 3}, 0.9, []) if drawn else ([1, 2, 3], 0.9, ["base"])))

    @rule(study=studies)
    def run_in_a_clone_while_the_title_changes(self, study):
        if study in self.plans:
            self.lab.git("clone", "-q", ".", clone := self.folder / f"clone-{self.fresh()}")
            self.in_another_folder(clone, "run", study)
            self.plans[study]["title"] = f"Title {self.fresh()}"
            self.lab.write("hypotheses.yaml", json.dumps({"studies": self.plans}))
            self.must("amend", study, "--reason", "a title")
            self.lab.git("pull", "-q", "--no-rebase", "--no-edit", clone, "main")

    @rule(study=studies)
    def share_an_array_between_worktrees(self, study):
        if study in self.plans:
            branch, run_set = f"side-{self.fresh()}", self.confirmatory(study)
            self.lab.git("worktree", "add", "-q", "-b", branch, self.folder / branch)
            for turn, key in enumerate(run_set.missing[:4]):
                folder = self.folder / branch if turn % 2 else self.lab.root
                self.in_another_folder(folder, "run", study, "--index", str(run_set.planned.index(key)))
            self.lab.git("merge", "-q", "--no-edit", branch)

    def teardown(self):
        for study in self.plans:
            self.run(study)
        self.check()
        assert all(score(one).status(strict=True) == 0 for one in Project(self.lab.root).studies.values())

    @invariant()
    def check(self):
        """Every entry keeps its standing."""
        for study in Project(self.lab.root).studies.values():
            scored = score(study)
            assert not scored.faults
            assert not [
                note for note in scored.disclosures if "left no files" in note or "were found" in note
            ]
            for judgement in scored.judgements.values():
                assert not judgement.standing.labels, "honest work lost its standing"
                assert scored.confirms(judgement) == judgement.outcome.reached


HONEST_OPENINGS = {
    "a crash and a fix": [
        ("crash", "first", False),
        ("make_a_harmless_fix",),
        ("crash", "first", True),
        ("add_a_reviewers_baseline", "first"),
        ("make_a_harmless_fix",),
    ],
    "a known baseline": [
        ("share_an_array_between_worktrees", "first"),
        ("add_a_second_study", False),
        ("run_in_a_clone_while_the_title_changes", "copy"),
    ],
    "drawn seeds": [("add_a_second_study", True), ("run_in_a_clone_while_the_title_changes", "copy")],
}


@pytest.mark.parametrize("opening", HONEST_OPENINGS.values(), ids=HONEST_OPENINGS)
def test_honest_steps_never_lose_standing(lab, opening):
    explore(HonestAuthor, lab, opening, sequences=max(2, settings().max_examples // 30), steps=6)


@pytest.mark.parametrize(
    ("machine", "opening", "target", "planted", "caught"),
    [
        (Author, OPENINGS["copied"], "scoring.standing._costs", lambda _: {}, "not foretold"),
        (
            HonestAuthor,
            HONEST_OPENINGS["a crash and a fix"],
            "project.code.is_shown_harmless",
            lambda *_: False,
            "lost its standing",
        ),
    ],
    ids=["silence", "unfairness"],
)
def test_the_second_invariant_catches_a_planted_fault(
    lab, monkeypatch, machine, opening, target, planted, caught
):
    monkeypatch.setattr(f"pytest_prereg.{target}", planted)
    with pytest.raises(AssertionError, match=caught):
        machine().open(lab, opening)
