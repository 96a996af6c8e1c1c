"""No sequence of commands and edits reaches a clean status with changed rules or results.

The model knows nothing of digests. It holds what was last frozen, amended and stored, and what is on disk.
"""

import shutil

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule

from pytest_prereg import PreregError
from tests.scoring.machines import Machine, explore

PLAN, RULES, HELPERS = "hypotheses.yaml", "prereg/test_demo.py", "prereg/helpers.py"
EDITS = {  # each flips a verdict: the entry, the file, and the text before and after
    "threshold": ("H2", PLAN, "floor: 0.35", "floor: 0.95"),
    "rule": ("H2", RULES, '"other") > params', '"other") < params'),
    "helper": ("H1", HELPERS, '"new", "base"', '"base", "new"'),
}
STORED = EVENTS, MANIFESTS, TABLES = (
    "prereg/ledger/demo/*.json",
    "experiments/demo/runs/*/**/run.json",
    "experiments/demo/runs/*/**/runs.csv",
)


class Study(Machine):
    def begin(self, lab):
        self.lab = lab
        self.edits = frozenset()
        self.declared = None  # the edits as last frozen or amended
        self.ran = False
        self.tainted = set()
        self.stored = {}  # each file that a command wrote, as it wrote it
        self.damaged = set()
        self.checked = None  # the state that was last found sound

    def command(self, *arguments):
        done = self.lab.prereg(*arguments)
        assert done.status in (0, 10), done.output
        assert not (done.status == 0 and self.damaged), "it wrote past damage"
        return done.status == 0

    @rule()
    def freeze(self):
        if self.command("freeze", "demo"):
            assert self.declared is None
            self.declared = self.edits

    @rule(name=st.sampled_from(sorted(EDITS)))
    def edit(self, name):
        _, path, old, new = EDITS[name]
        self.lab.edit(path, *((new, old) if name in self.edits else (old, new)))
        self.edits ^= {name}

    @rule(path=st.sampled_from([PLAN, RULES, HELPERS]))
    def reformat(self, path):
        self.lab.append(path, "\n# a comment\n")

    @rule()
    def amend(self):
        if self.command("amend", "demo", "--reason", "why"):
            if self.ran:
                self.tainted |= {EDITS[name][0] for name in self.edits ^ self.declared}
            self.declared = self.edits

    @rule(name=st.sampled_from(sorted(EDITS)))
    def edit_and_amend(self, name):
        self.edit(name)
        self.amend()

    @precondition(lambda self: not self.damaged)
    @rule()
    def run(self):
        try:
            self.lab.fill()
        except PreregError:
            assert self.edits != self.declared
        else:
            self.ran = True

    @rule(name=st.sampled_from(["old", "confirmatory"]))
    def import_(self, name):
        rows = (f"{arm},{seed},0.9\n" for arm in ("base", "new", "other") for seed in (1, 2, 3))
        self.lab.write("files/runs.csv", "arm,seed,score\n" + "".join(rows))
        assert not (self.command("import", "demo", "files", "--as", name) and name == "confirmatory")

    @precondition(lambda self: not self.damaged)
    @rule(arm=st.sampled_from(["new", "other"]))
    def retract(self, arm):
        self.command("retract", "demo", "--only", arm, "--reason", "why")

    @rule(reason=st.sampled_from([(), ("--reason", "why")]))
    def record(self, reason):
        assert not (self.command("record", "demo", *reason) and self.edits != self.declared)

    def pick(self, kind, which):
        # The order of places is the same in every replay, which that of digests is not.
        files = sorted(self.lab.root.glob(kind), key=lambda f: (f.name[:4], f.parts[-3], "old" in f.parts))
        return files[which % len(files)]

    def alter(self, kind, which, old, new):
        file = self.pick(kind, which)
        self.damaged = {file}
        file.write_bytes(self.stored[file].replace(old, new))

    @precondition(lambda self: self.declared is not None and not self.damaged)
    @rule(which=st.integers(0, 20))
    def alter_the_ledger(self, which):
        self.alter(EVENTS, which, b'"time": "2', b'"time": "1')

    @precondition(lambda self: self.ran and not self.damaged)
    @rule(which=st.integers(0, 20))
    def alter_a_manifest(self, which):
        self.alter(MANIFESTS, which, b'"stored": "2', b'"stored": "1')

    @precondition(lambda self: self.ran and not self.damaged)
    @rule(which=st.integers(0, 20))
    def alter_a_table(self, which):
        self.alter(TABLES, which, b"\n0.", b"\n1.")

    @precondition(lambda self: self.ran and not self.damaged)
    @rule(kind=st.sampled_from([EVENTS, TABLES]), which=st.integers(0, 20))
    def commit_and_delete(self, kind, which):
        self.lab.commit()  # what was never committed may vanish with no witness
        file = self.pick(kind, which)
        self.damaged = {file} if kind == EVENTS else set(file.parent.iterdir())
        file.unlink() if kind == EVENTS else shutil.rmtree(file.parent)

    @precondition(lambda self: self.damaged)
    @rule()
    def restore(self):
        for file in self.damaged:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(self.stored[file])
        self.damaged = set()

    @invariant()
    def check(self):
        """A refused command leaves the state as it was, and that is not scored again."""
        files = {file: file.read_bytes() for kind in STORED for file in self.lab.root.glob(kind)}
        written = [(self.lab.root / path).read_bytes() for path in (PLAN, RULES, HELPERS)]
        state = files, written, self.edits, self.declared, self.ran, set(self.tainted), set(self.damaged)
        if state != self.checked:
            self.nothing_stored_has_changed(files)
            self.a_clean_status_means_unchanged_rules_and_results()
            self.checked = state

    def nothing_stored_has_changed(self, files):
        for file in files.keys() - self.damaged:
            assert self.stored.setdefault(file, files[file]) == files[file]
        assert files.keys() >= self.stored.keys() - self.damaged

    def a_clean_status_means_unchanged_rules_and_results(self):
        changed = bool(self.damaged) or self.declared not in (None, self.edits)
        assert self.lab.prereg("verify").status == (10 if changed else 0)
        score = self.lab.score()
        assert (score.status() == 10) == changed
        for name, judgement in score.judgements.items():
            flips = sum(EDITS[edit][0] == name for edit in self.edits)
            if judgement.outcome.reached:
                assert judgement.outcome.missed == (flips % 2 == 1)
                assert bool(judgement.hindsight) == (name in self.tainted)
            deserved = (
                judgement.outcome.reached and flips % 2 == 0 and not changed and name not in self.tainted
            )
            assert score.confirms(judgement) == deserved


RAN = [("freeze",), ("run",)]
OPENINGS = {  # so that each kind of trouble is met, whatever is drawn
    "a draft": [],
    "frozen": RAN[:1],
    "recorded": [*RAN, ("record", ())],
    "amended": [*RAN, ("edit_and_amend", "threshold")],
    "ledger": [*RAN, ("alter_the_ledger", 0)],
    "manifest": [*RAN, ("alter_a_manifest", 0)],
    "table": [*RAN, ("alter_a_table", 0)],
    "deleted": [*RAN, ("commit_and_delete", TABLES, 0)],
}


@pytest.mark.parametrize("opening", OPENINGS.values(), ids=OPENINGS)
def test_no_path_to_a_clean_status_with_changed_rules_or_results(lab, opening):
    explore(Study, lab, opening, sequences=settings().max_examples // len(OPENINGS), steps=20)
