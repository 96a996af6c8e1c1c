"""`prereg reproduce`.

Sets runs that were made again against the stored ones, and scores them in their place.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import compress, zip_longest
from typing import Any, NamedTuple

import numpy as np

from ..errors import MISS, OK, PreregError, count, listing
from ..plan.schema import CONFIRMATORY, REHEARSAL, Key
from ..plan.selection import select
from ..progress import Progress
from ..project import trust
from ..project.project import Project
from ..project.study import Study
from ..rules.outcome import Outcome, json_value, outcome_on
from ..running.attempt import Attempt
from ..running.remake import Remade, obstacle, remake
from ..storage.cells import decode, numbers
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from .history import PlanHistory
from .results import Results
from .standing import gist
from .verdicts import Judgement, Score

IDENTICAL, CLOSE, DIFFERENT, NOT_MADE = "identical", "within tolerance", "different", "not made"


class Gap(NamedTuple):
    """How one stored value differs from the new one."""

    share: float
    """Of the stored value's size or, if that is more, of the median size of its column in the arm."""
    place: str
    stored: float
    remade: float


@dataclass
class Comparison:
    """One stored run against the same run made again."""

    run: StoredRun
    state: str
    gap: Gap | None = None
    """The largest."""
    problem: str = ""
    """What differs, if it is more than values, or why the run was not made."""
    changed_code: list[str] = field(default_factory=list)
    changed_versions: list[str] = field(default_factory=list)
    same_artifacts: bool | None = None


@dataclass
class Reproduction:
    score: Score
    """Of the stored runs."""
    tolerance: float
    comparisons: list[Comparison]
    outcomes: dict[str, Outcome]
    """For each entry that has a verdict and reads a run that was made again.

    Its outcome with the new runs.
    """
    notes: list[str]

    def changes(self, entry: str) -> bool:
        return gist(self.outcomes[entry]) != gist(self.score.judgements[entry].outcome)

    @property
    def status(self) -> int:
        alike = all(comparison.state in (IDENTICAL, CLOSE) for comparison in self.comparisons)
        return OK if alike and not any(map(self.changes, self.outcomes)) else MISS

    def to_json(self) -> dict[str, Any]:
        score = self.score
        entries = {
            name: {
                "standing": score.standing_text(score.judgements[name]),
                "stored": str(score.judgements[name].outcome),
                "settled_at": score.judgements[name].settled_at,
                "remade": str(outcome),
                "changes": self.changes(name),
            }
            for name, outcome in self.outcomes.items()
        }
        return {
            "study": score.study.name,
            "set": score.run_set.name,
            "status": self.status,
            "tolerance": self.tolerance,
            "stored_runs": len(score.run_set.runs),
            "runs": list(map(_comparison_json, self.comparisons)),
            "entries": entries,
            "notes": self.notes,
        }


def _comparison_json(comparison: Comparison) -> dict[str, Any]:
    key, gap = comparison.run.key, comparison.gap
    largest = None
    if gap:
        largest = {
            name: json_value(value) if value == value else None for name, value in gap._asdict().items()
        }
    return {
        "arm": key.arm,
        "unit": key.unit,
        "levels": dict(key.levels),
        "result": comparison.state,
        "largest_difference": largest,
        "problem": comparison.problem,
        "changed_code": comparison.changed_code,
        "changed_versions": comparison.changed_versions,
        "same_artifacts": comparison.same_artifacts,
    }


def _numbers(cells: Sequence[str]) -> np.ndarray:
    """A gap in a column is NaN."""
    return np.array([cell or "nan" for cell in cells], dtype=float)


def _cells(run: StoredRun, table: str, keys: Sequence[str]) -> dict[str, Sequence[str]]:
    """Less the rows that have no value, which an earlier release did not store."""
    columns = decode(run.tables[table], run.manifest["tables"][table])
    scored = [any(row) for row in zip(*(columns[name] for name in columns if name not in keys), strict=True)]
    return {name: list(compress(cells, scored)) for name, cells in columns.items()}


class _Comparer:
    """Compares the tables of a set's runs with new ones.

    A difference counts as a share of the stored value, so that the units of a column play no part. But a
    value near zero is often what is left of two larger ones, and has their rounding errors. So a value
    counts as no smaller than the median of its column.
    """

    def __init__(self, run_set: RunSet, tolerance: float) -> None:
        self.run_set, self.tolerance = run_set, tolerance
        self._median_sizes = cache(self._median_sizes_of)

    def _median_sizes_of(self, arm: str, table: str) -> dict[str, float]:
        runs = [run for run in self.run_set.counted if run.key.arm == arm and table in run.tables]
        medians = {}
        for column in self.run_set.plan.outputs[table].values:
            having = [run for run in runs if column in run.manifest["tables"][table]["columns"]]
            parts = [
                np.abs(numbers(run.tables[table], run.manifest["tables"][table], column)) for run in having
            ]
            sizes = np.concatenate([[], *parts])
            sizes = sizes[np.isfinite(sizes)]
            medians[column] = float(np.median(sizes)) if len(sizes) else 0.0
        return medians

    def _gaps(self, stored: StoredRun, new: StoredRun, table: str) -> Iterator[Gap]:
        """The largest in each column that differs. Raises `_Unlike` if the rows cannot be matched."""
        spec = self.run_set.plan.outputs[table]
        keys = sorted(spec.keys)
        before, after = _cells(stored, table, keys), _cells(new, table, keys)
        if any(before.get(key) != after[key] for key in keys):
            rows = [run.manifest["tables"][table]["rows"] for run in (stored, new)]
            raise _Unlike(f"the rows of {table} have other keys: {rows[0]} were stored, and {rows[1]} came")
        # An amendment may have added a column, or dropped one.
        for column in (name for name in spec.values if name in before and name in after):
            if before[column] == after[column] or ((kind := spec.kind_of(column)) and kind.name == "time"):
                continue
            old, now = _numbers(before[column]), _numbers(after[column])
            with np.errstate(all="ignore"):
                sizes = np.maximum(np.abs(old), self._median_sizes(stored.key.arm, table)[column])
                shares = np.nan_to_num(np.abs(now - old) / sizes, nan=math.inf, posinf=math.inf)
            shares[(old == now) | (np.isnan(old) & np.isnan(now))] = 0
            row = int(shares.argmax())
            place = f"{table}.{column}"
            if keys:
                place += f" [{', '.join(f'{key}={before[key][row]}' for key in keys)}]"
            if shares[row]:
                yield Gap(float(shares[row]), place, float(old[row]), float(now[row]))

    def compare(self, stored: StoredRun, new: StoredRun, reason: str) -> Comparison:
        if stored.failed and new.failed:
            return Comparison(stored, IDENTICAL, problem="the runner gave up both times")
        if new.failed:
            return Comparison(stored, DIFFERENT, problem=f"the runner gave up: {reason}")
        if stored.failed:
            return Comparison(stored, DIFFERENT, problem="it gave a result, where the stored run gave up")
        if not (tables := [table for table in stored.tables if table in new.tables]):
            return Comparison(stored, DIFFERENT, problem="it has none of the stored tables")
        try:
            gap = max((gap for table in tables for gap in self._gaps(stored, new, table)), default=None)
        except _Unlike as difference:
            return Comparison(stored, DIFFERENT, problem=str(difference))
        if gap is None:
            return Comparison(stored, IDENTICAL)
        return Comparison(stored, CLOSE if gap.share <= self.tolerance else DIFFERENT, gap)


class _Unlike(Exception):
    """Two tables differ in more than their values."""


def _in_place_of(stored: StoredRun, attempt: Attempt) -> StoredRun:
    manifest = stored.manifest.copy()
    manifest["tables"] = {name: table.summary for name, table in attempt.tables.items()}
    manifest["error"], manifest["given_up"] = attempt.failure, attempt.failure is not None
    contents = {name: table.content for name, table in attempt.tables.items()}
    return StoredRun(stored.id, stored.path, manifest, contents)


def _changed_versions(stored: StoredRun, attempt: Attempt) -> list[str]:
    before = (stored.manifest["versions"] or {}) | {"device": stored.manifest["device"]}
    after = attempt.versions | {"device": attempt.device}
    # Which libraries a process has loaded depends on the runs that it made before.
    shared = (name for name in before if name in after and name != "pytest-prereg")
    return [f"{name} {before[name]} -> {after[name]}" for name in shared if before[name] != after[name]]


def _sample(keys: list[Key], size: int, seed: int) -> list[Key]:
    """Runs at random, from each arm in turn, so that a small sample passes over as few arms as it can."""
    shuffled, by_arm = random.Random(seed).sample(keys, len(keys)), dict[str, list[Key]]()
    for key in shuffled:
        by_arm.setdefault(key.arm, []).append(key)
    in_turn = [key for round_ in zip_longest(*by_arm.values()) for key in round_ if key]
    chosen = set(in_turn[:size])
    return [key for key in keys if key in chosen]


def _stored_keys(study: Study, run_set: RunSet, only: Sequence[str], notes: list[str]) -> list[Key]:
    """The runs that were asked for and can be made again. `notes` is told of the others."""
    name = run_set.name
    if not (keys := [key for key in run_set.planned if key in run_set.runs]):
        raise PreregError(f"the set {name} of {study.name} has no stored run to make again.")
    if only:
        keys = select(study.plan, keys, only, f"what is stored of the set {name}")
    by_obstacle: dict[str | None, list[Key]] = {}
    for key in keys:
        by_obstacle.setdefault(obstacle(study, run_set, run_set.runs[key]), []).append(key)
    possible = by_obstacle.pop(None, [])
    reasons = [
        f"{count(len(group), 'run')} cannot be made again "
        f"({listing((study.plan.name_of(*k) for k in group), 3)}): "
        f"they {why}."
        for why, group in by_obstacle.items()
    ]
    if not possible:
        raise PreregError("\n".join(reasons))
    notes += reasons
    return possible


def _read_by(judgement: Judgement) -> list[Key]:
    """The runs behind a verdict. For an entry that settled early, they are those of its look."""
    data = judgement.data
    keys = data.plan.keys_of(data.run_set.name) or data.run_set.planned
    return [key for key in keys if key.arm in judgement.outcome.arms]


def _outcomes_with(score: Score, new_runs: dict[Key, StoredRun]) -> dict[str, Outcome]:
    stored = score.run_set
    attempts = [new_runs.get(run.key, run) for run in stored.counted]
    swapped = RunSet(stored.plan, stored.name, stored.folder, attempts, ())
    history = PlanHistory(score.study, stored)
    return {
        name: outcome_on(score.rules, name, history.data_of(name, run_set=swapped))
        for name, judgement in score.judgements.items()
        if judgement.outcome.reached and not new_runs.keys().isdisjoint(_read_by(judgement))
    }


def compare_runs(
    run_set: RunSet, keys: list[Key], remade: Remade, tolerance: float
) -> tuple[list[Comparison], dict[Key, StoredRun]]:
    """It also gives each new run that came to an end, in the guise of the stored one."""
    comparer, comparisons, new_runs = _Comparer(run_set, tolerance), [], {}
    for key in keys:
        stored = run_set.runs[key]
        if (attempt := remade.attempts.get(key)) is None:
            comparisons.append(Comparison(stored, NOT_MADE))
            continue
        if not attempt.came_to_an_end:
            comparison = Comparison(stored, NOT_MADE, problem=attempt.reason)
        else:
            new_runs[key] = _in_place_of(stored, attempt)
            comparison = comparer.compare(stored, new_runs[key], attempt.reason)
            comparison.changed_versions = _changed_versions(stored, attempt)
            if artifacts := stored.manifest.get("artifacts"):  # their paths have a folder for each attempt
                comparison.same_artifacts = sorted(artifacts.values()) == sorted(attempt.artifacts.values())
        comparison.changed_code = remade.changed_code[key]
        comparisons.append(comparison)
    return comparisons, new_runs


def _compared(
    score: Score, keys: list[Key], remade: Remade, tolerance: float, notes: list[str]
) -> Reproduction:
    comparisons, new_runs = compare_runs(score.run_set, keys, remade, tolerance)
    notes = [*notes, *dict.fromkeys(filter(None, remade.broken))]
    return Reproduction(score, tolerance, comparisons, _outcomes_with(score, new_runs), notes)


def reproduce(
    project: Project,
    name: str,
    run_set: str = CONFIRMATORY,
    *,
    tolerance: float,
    only: Sequence[str] = (),
    sample: int | None = None,
    sample_seed: int | None = None,
    jobs: int = 1,
    progress: type[Progress] = Progress,
) -> Reproduction:
    study = project.study(name)
    if run_set == REHEARSAL:
        raise PreregError("a rehearsal is no part of the record, so there is nothing to reproduce.")
    stored = study.run_set(run_set)
    results = Results(project, run_set)
    score = results.of(name)
    trust.require("score", [*results.faults, *(score.faults if score else [])])
    assert score
    notes: list[str] = []
    keys = _stored_keys(study, stored, only, notes)
    if sample is not None and sample < len(keys):
        # A sample that the author could foresee would tell them which runs have to be true.
        seed = random.SystemRandom().randrange(10**6) if sample_seed is None else sample_seed
        # Runs beyond the look that settled their entries decide nothing, and would thin the sample out.
        if stored.schedule and len(due := list(filter(stored.schedule.wants, keys))) >= sample:
            keys = due
        keys = _sample(keys, sample, seed)
        notes.append(f"The sample was drawn at random. To draw it again, add --sample-seed {seed}.")
    return _compared(score, keys, remake(study, stored, keys, jobs=jobs, progress=progress), tolerance, notes)
