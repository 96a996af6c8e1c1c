"""A small study in a scratch folder, and ways to drive it as a user would."""

import gc
import hashlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from pytest_prereg import Project, Runs, resampling, start_run
from pytest_prereg.cli import main
from pytest_prereg.plan.kinds import guess_kind
from pytest_prereg.resampling import false_passes
from pytest_prereg.rules import hook
from pytest_prereg.rules.arrays import Scale
from pytest_prereg.running import watch
from pytest_prereg.scoring.verdicts import score
from tests.authority import Authority
from tests.forked import run_pytest

# A shell starts a background job with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "ci", derandomize=True, deadline=None, max_examples=60, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("thorough", settings.get_profile("ci"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "ci"))


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through torch and all else that the tests have imported


PLAN = """\
studies:
  demo:
    runner: experiments.demo:run
    frozen: [prereg/test_demo.py, prereg/helpers.py]
    settings: {rate: 0.1}
    arms:
      base: {seeds: [1, 2, 3], settings: {level: 0.5}}
      new: {seeds: [1, 2, 3], settings: {level: 0.7}}
      other: {seeds: [1, 2, 3], settings: {level: 0.4}}
    outputs:
      runs: {values: [score]}
    hypotheses:
      H1:
        kind: hypothesis
        claim: The new arm is better, and the base arm works.
        params: {min_gain: 0.1, floor: 0.3}
      H2:
        kind: hypothesis
        claim: The other arm is good.
        params: {floor: 0.35}
"""
RULES = """\
import pytest

from prereg.helpers import gain


@pytest.mark.prereg("demo", "H1")
def test_new_is_better(runs, params):
    assert gain(runs) >= params.min_gain


@pytest.mark.prereg("demo", "H1")
def test_base_works(runs, params):
    assert runs.mean("score", "base") > params.floor


@pytest.mark.prereg("demo", "H2")
def test_other_is_good(runs, params):
    assert runs.mean("score", "other") > params.floor
"""
HELPERS = """\
def gain(runs):
    return runs.compare("score", "new", "base")
"""
RUNNER = """\
def run(run):
    return {"runs": {"score": run.settings["level"] + run.seed / 100}}
"""
ISOLATED = ["-p", "pytest_prereg.plugin", "-p", "no:cacheprovider"]


@dataclass
class Done:
    status: int
    output: str
    json: dict | None = None

    @property
    def text(self):
        """The output, whatever its line breaks."""
        return " ".join(self.output.split())

    def entry(self, name, study="demo"):
        return self.json["studies"][study]["hypotheses"][name]

    def verdicts(self, study="demo"):
        return {name: entry["verdict"] for name, entry in self.json["studies"][study]["hypotheses"].items()}


@contextmanager
def output_of_children():
    """Gives a list, which afterwards holds what the processes that the block started have printed."""
    printed, kept = [], {stream: os.dup(stream) for stream in (1, 2)}
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        for stream in kept:
            os.dup2(file.fileno(), stream)
        try:
            yield printed
        finally:
            for stream, copy in kept.items():
                os.dup2(copy, stream)
                os.close(copy)
            file.seek(0)
            printed.append(file.read())


class Lab:
    """A project folder that starts out with the draft study `demo`."""

    def __init__(self, root):
        self.root = Path(root)
        self.write("hypotheses.yaml", PLAN)
        self.write("prereg/test_demo.py", RULES)
        self.write("prereg/helpers.py", HELPERS)
        self.write("experiments/demo.py", RUNNER)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(dedent(text), encoding="utf-8")

    def edit(self, path, old, new):
        text = (self.root / path).read_text(encoding="utf-8")
        assert old in text
        (self.root / path).write_text(text.replace(old, new, 1), encoding="utf-8")

    def append(self, path, text):
        with (self.root / path).open("a", encoding="utf-8") as file:
            file.write(text)

    def prereg(self, *arguments, status=None):
        """A command, in this process."""
        # With bytecode, Python would miss an edit that comes within a second and keeps a runner's size.
        with chdir(self.root), output_of_children() as children:
            variables = {"PYTHONDONTWRITEBYTECODE": "1"}
            result = CliRunner().invoke(
                main, list(map(str, arguments)), env=variables, catch_exceptions=False
            )
        done = Done(result.exit_code, "".join(children) + result.output)
        assert status in (None, done.status), done.output
        return done

    def python(self, *arguments, cwd=""):
        command = [sys.executable, "-B", *arguments]
        done = subprocess.run(command, cwd=self.root / cwd, capture_output=True, text=True, timeout=300)
        return Done(done.returncode, done.stdout + done.stderr)

    def pytest(self, *arguments, cwd="", target="prereg", flags=None):
        """The real pytest in a new process, with no other plugin, so that it starts fast.

        Given `flags` for Python, even none, it is a new interpreter too, which reads PYTHONHASHSEED anew.
        """
        out = self.root / "verdicts.json"
        out.unlink(missing_ok=True)
        words = [target, "--disable-plugin-autoload", *ISOLATED, f"--prereg-json={out}", *arguments]
        if flags is None:
            done = Done(*run_pytest(list(map(str, words)), self.root / cwd))
        else:
            done = self.python(*flags, "-m", "pytest", *words, cwd=cwd)
        done.json = json.loads(out.read_text(encoding="utf-8")) if out.exists() else None
        return done

    def score(self, runs=None, study="demo"):
        """The same scoring as pytest's, without its start-up."""
        return score(Project(self.root).study(study), runs)

    def fill(self, runs="confirmatory", *, levels=(), skip=()):
        """Make the missing runs of `demo` in this process. `levels` replaces the scores of some arms."""
        for arm, seed, _ in Project(self.root).study("demo").run_set(runs).missing:
            if (arm, seed) not in skip:
                with start_run("demo", arm, seed=seed, runs=runs, root=self.root) as run:
                    run.log(score=dict(levels).get(arm, run.settings["level"]) + seed / 100)

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        done = subprocess.run(["git", *identity, *arguments], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def commit(self, message="work"):
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)

    def at(self, root):
        """The project in another folder, such as a clone."""
        other = object.__new__(Lab)
        other.root = Path(root)
        return other


@pytest.fixture(autouse=True)
def false_passes_measured_once(request, tmp_path_factory):
    """Most of a freeze's time goes to them, and most tests freeze one of a few studies.

    They are kept in files, so that a command in a fork shares them, and rest on one batch of experiments.
    Their own tests measure afresh, and in full.
    """
    measure, folder = resampling.false_passes_of, tmp_path_factory.getbasetemp() / "false-passes"

    def once(study, names=None, **options):
        pilots = [(name, run.key, run.result) for name, one in study.sets.items() for run in one.counted]
        inputs = [study.name, study.snapshot.digest, study.choices, names, sorted(map(repr, pilots))]
        file = folder / hashlib.sha256(repr(inputs).encode()).hexdigest()
        if not file.exists():
            folder.mkdir(exist_ok=True)
            file.write_text(json.dumps(measure(study, names, **options | {"jobs": 1})))
        return json.loads(file.read_bytes())

    with pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name != "resampling":
            patch.setattr(resampling, "false_passes_of", once)
            patch.setattr(false_passes, "MOST", false_passes.BATCH)
        yield


@pytest.fixture(autouse=True)
def no_watch_outlives_its_test():
    """`start_run` watches its project for as long as the process lasts, which would slow every later test."""
    yield
    while watch._watches:
        hook.observers.remove(watch._watches.popitem()[1].observe)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "project")


@pytest.fixture
def frozen(lab):
    lab.prereg("freeze", "demo", status=0)
    return lab


@pytest.fixture
def finished(frozen):
    frozen.fill()
    return frozen


@pytest.fixture
def authority(tmp_path_factory):
    started = Authority(tmp_path_factory.mktemp("authority"))
    yield started
    started.close()


@pytest.fixture(scope="session")
def new_lab():
    return Lab


@pytest.fixture(scope="session")
def runs_of():
    """Makes a rule's `runs` from each arm's values.

    By seed, in a list from seed 0, or as seeds × data sets.
    """

    def make(kind=None, **arms):
        seeds = {arm: tuple(v if isinstance(v, dict) else range(len(v))) for arm, v in arms.items()}
        tables = {arm: np.array([arms[arm][seed] for seed in seeds[arm]], float) for arm in arms}

        def values(query):
            table = tables[query.arm]
            return table if query.by or table.ndim == 1 else table.mean(axis=1)

        def levels(query):
            return tuple(range(tables[query.arm].shape[1]))

        def scale(query):
            return Scale(kind or guess_kind(tables[query.arm]), kind is not None, single=True)

        plan = SimpleNamespace(unit_name="seed", arms=arms)
        answers = {"values": values, "levels": levels, "scale": scale, "line_up": lambda queries: True}
        return Runs(SimpleNamespace(plan=plan, units=seeds.get, **answers))

    return make
