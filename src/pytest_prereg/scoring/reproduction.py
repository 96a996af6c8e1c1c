"""`prereg reproduce`: has stored runs made again, and scores the new ones in their place."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ..errors import MISS, OK, PreregError, count, listing
from ..plan.schema import REHEARSAL, Key
from ..plan.selection import select
from ..progress import Progress
from ..project import trust
from ..project.project import Project
from ..project.study import Study
from ..rules.data import Data
from ..rules.outcome import Outcome, json_value, outcome_on
from ..running.remake import CLOSE, IDENTICAL, Comparison, obstacle, remake
from ..storage.runsets import RunSet
from . import verdicts
from .history import keys_read
from .standing import gist
from .verdicts import Score


@dataclass
class Reproduction:
    score: Score
    """Of the stored runs."""
    tolerance: float
    comparisons: list[Comparison]
    outcomes: dict[str, Outcome]
    """With the new runs, of each entry that has a verdict and reads one of them."""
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
    key, gap = comparison.run.key, comparison.gap._asdict() if comparison.gap else {}
    largest = {name: json_value(value) if value == value else None for name, value in gap.items()}
    return {
        "arm": key.arm,
        "unit": key.unit,
        "levels": dict(key.levels),
        "result": comparison.state,
        "largest_difference": largest or None,
        "problem": comparison.problem,
        "changed_code": comparison.changed_code,
        "changed_versions": comparison.changed_versions,
        "same_artifacts": comparison.same_artifacts,
    }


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
    for why, group in by_obstacle.items():
        names = listing((study.plan.name_of(*key) for key in group), 3)
        notes.append(f"{count(len(group), 'run')} cannot be made again ({names}): they {why}.")
    if not possible:
        raise PreregError("\n".join(notes))
    return possible


def _outcomes_with(score: Score, comparisons: list[Comparison]) -> dict[str, Outcome]:
    stored, new_runs = score.run_set, {one.run.key: one.new for one in comparisons if one.new}
    attempts = [new_runs.get(run.key, run) for run in stored.counted]
    swapped = RunSet(stored.plan, stored.name, stored.folder, attempts, ())
    return {
        name: outcome_on(score.rules, name, Data(swapped, one.data.plan))
        for name, one in score.judgements.items()
        if one.outcome.reached and not keys_read(one.data, one.outcome.arms).isdisjoint(new_runs)
    }


def reproduce(
    project: Project,
    name: str,
    run_set: str,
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
    score = verdicts.score(study, run_set)
    trust.require("score", score.faults)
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
    remade = remake(study, stored, keys, tolerance, progress, jobs)
    comparisons, notes = list(remade.comparisons.values()), notes + remade.broken
    return Reproduction(score, tolerance, comparisons, _outcomes_with(score, comparisons), notes)
