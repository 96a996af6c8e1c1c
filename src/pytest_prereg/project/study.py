"""One study as it stands on disk: its plan, ledger and run sets."""

from collections import defaultdict
from functools import cached_property
from typing import Self

from ..errors import PreregError, suggest
from ..paths import LOCAL, runs_folder
from ..plan.schema import CONFIRMATORY, REGISTERED, REHEARSAL, Choice, Key, StudyPlan
from ..plan.search import trials_of
from ..plan.yamlfile import Document
from ..rules.rulebook import Rulebook
from ..storage.format import LaunchRecord
from ..storage.ledger import Ledger, Version
from ..storage.runs import Reader, subfolders
from ..storage.runsets import RunSet
from ..storage.schedule import Schedule
from ..storage.snapshot import Snapshot, spelt_as
from ..storage.syntax import digest_program, program
from .archive import Archive
from .candidates import Candidate, candidates_of
from .choices import choices_of

MOST_SAMPLED = 300


class Study:
    def __init__(self, archive: Archive, name: str, typed_plan: StudyPlan, document: Document) -> None:
        self.archive, self.root, self.repository = archive, archive.root, archive.repository
        self.name, self.typed_plan, self.document = name, typed_plan, document

    @property
    def ledger(self) -> Ledger:
        return self.archive.ledger(self.name)

    @property
    def frozen(self) -> bool:
        return self.ledger.current is not None

    @cached_property
    def plan(self) -> StudyPlan:
        """The plan on disk.

        Writing 20.0 for 20 is no drift, so runners and rules get the one that was frozen.
        """
        plan = self.typed_plan
        if self.ledger.current:
            typed = plan.model_dump(exclude_unset=True)
            if repr(respelt := spelt_as(self.ledger.current.body["plan"], typed)) != repr(typed):
                plan = StudyPlan.model_validate(respelt)
        return self.resolved(plan)

    def resolved(self, plan: StudyPlan) -> StudyPlan:
        """A plan with what it leaves open filled in from the record: seeds, trials and chosen settings."""
        if current := self.ledger.current:
            plan = plan.filled(origins=self.ledger.origins(current))
        if plan.search:
            stored = current.body.get("trials", {}) if current else {}
            before = current.snapshot.plan if current else None
            plan = plan.filled(trials=trials_of(self.name, plan, before, stored))
        candidates = {name: candidate.values for name, candidate in self.candidates.items()}
        return plan.filled(stand_ins=self.typed_plan.stand_ins, chosen=self.choices, candidates=candidates)

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        """A gate's, oldest first."""
        return candidates_of(self.archive, self.name, self.typed_plan)

    def add_candidate(self, candidate: Candidate) -> None:
        """One that is about to run. Its first run puts it on record."""
        self.candidates.setdefault(candidate.name, candidate)
        self.plan = self.resolved(self.plan)
        vars(self).pop("sets", None)

    @cached_property
    def choices(self) -> dict[str, Choice]:
        return choices_of(self.archive, self.name, self.typed_plan.decisions)

    @property
    def awaited(self) -> list[str]:
        """The decisions of other studies that must be recorded before this one can run."""
        return [decision for decision in self.typed_plan.decisions if decision not in self.choices]

    @cached_property
    def schedule(self) -> Schedule | None:
        return Schedule(self.plan, self.ledger) if self.plan.looks else None

    @classmethod
    def as_frozen(cls, archive: Archive, version: Version, document: Document) -> Self:
        """A study as a version in its ledger has it, whatever has become of its plan and rules since."""
        study = cls(archive, version.body["study"], version.snapshot.plan, document)
        study.snapshot = version.snapshot
        return study

    @cached_property
    def snapshot(self) -> Snapshot:
        """The plan and the frozen files as they are now."""
        return Snapshot.take(self.root, self.plan)

    def load_rules(self) -> Rulebook:
        """The rules in modules of their own, which keep nothing from an earlier scoring."""
        return Rulebook(self.root, self.name, self.snapshot, self.document)

    rules = cached_property(load_rules)

    @cached_property
    def runner_sources(self) -> dict[str, str]:
        return program(self.root, str(self.plan.runner).partition(":")[0])

    @cached_property
    def runner_digest(self) -> str:
        return digest_program(str(self.plan.runner), self.runner_sources)

    @property
    def launch_records(self) -> dict[str, LaunchRecord]:
        return self.archive.launch_records(self.name)[0]

    def folder_of(self, run_set: str) -> str:
        if run_set == REHEARSAL:
            return f"{LOCAL}/{self.name}/runs/{run_set}"
        return f"{runs_folder(self.name)}/{run_set}"

    def _set_from(self, reader: Reader) -> RunSet:
        name, retracted = reader.run_set, self.ledger.retracted
        folder, schedule = self.folder_of(name), self.schedule if name == CONFIRMATORY else None
        return RunSet(self.plan, name, folder, reader.runs, retracted, reader.damage, reader.paths, schedule)

    @cached_property
    def sets(self) -> dict[str, RunSet]:
        """Each set that the plan declares or that has attempts, but for the rehearsal."""
        declared = [CONFIRMATORY, *self.plan.sets, *self.candidates]
        sets = {}
        for name in dict.fromkeys(declared + self.archive.sets_of(self.name)):
            reader = self.archive.reader(self.name, name)
            if name in declared or (reader.paths and name != REHEARSAL):
                sets[name] = self._set_from(reader)
        return sets

    def has_set(self, name: str) -> bool:
        return self.plan.rehearsal is not None if name == REHEARSAL else name in self.sets

    def run_set(self, name: str | None = None) -> RunSet:
        """A set by name. By default the confirmatory one or, until that has been attempted, the preview."""
        if name is None:
            previewed = self.plan.preview in self.sets and not self.sets[CONFIRMATORY].attempts
            return self.sets[str(self.plan.preview) if previewed else CONFIRMATORY]
        if name != REHEARSAL:
            if name not in self.sets:
                raise PreregError(f"{self.name} has no run set {name!r}. {suggest(name, self.sets)}")
            return self.sets[name]
        if not self.has_set(name):
            raise PreregError(f"{self.name} has no `rehearsal`. Add one to the plan, with reduced settings.")
        reader = Reader(self.root, self.name, name)  # afresh each time, since a rehearsal may be thrown away
        reader.read_set(self.folder_of(name))
        return self._set_from(reader)

    def attempts_at(self, run_set: str, key: Key) -> RunSet:
        """A set with only the attempts at one run, as they are on disk now."""
        reader, folder = Reader(self.root, self.name, run_set), self.folder_of(run_set)
        imports = self.plan.standing_of(run_set) not in REGISTERED and (self.root / folder).is_dir()
        reader.read_attempts(folder, key, imports=imports)
        return self._set_from(reader)

    def sample_of(self, run_set: str) -> RunSet:
        """A set as it is on disk now or, if it is large, runs from both ends of each arm and combination.

        The runs of a set agree on their code, so these few nearly always show whether a new one would differ.
        Scoring compares them all.
        """
        reader, folder = Reader(self.root, self.name, run_set), self.folder_of(run_set)
        groups = defaultdict(list)
        for place in subfolders(self.root / folder):
            if "." in place:  # an import has no code
                groups[place.rpartition(".")[0]].append(place)
        share, retracted = max(1, MOST_SAMPLED // (2 * len(groups) or 1)), self.ledger.retracted
        # A search has a combination for each trial, so there may be too many to read from each.
        for places in list(groups.values())[:: 1 + len(groups) // MOST_SAMPLED]:
            for end in (0, -1):
                wanted = share
                while places and wanted:
                    known = len(reader.runs)
                    reader.read_place(f"{folder}/{places.pop(end)}")
                    wanted -= any(not run.failed and run.id not in retracted for run in reader.runs[known:])
        return self._set_from(reader)

    @property
    def command_for_a_candidate(self) -> str:
        opened = self.plan.arms[str(self.plan.candidate_arm)].candidate
        return f"prereg run {self.name} --candidate NAME {' '.join(f'--set {one}=...' for one in opened)}"

    def command(self, verb: str, run_set: str = CONFIRMATORY) -> str:
        """A `prereg` command on one of the study's sets, as a message names it."""
        if run_set == CONFIRMATORY:
            return f"prereg {verb} {self.name}"
        return f"prereg {verb} {self.name} {'--as' if verb == 'run' else '--runs'} {run_set}"
