"""A gate's history: which try each candidate was, and what it gave."""

from dataclasses import dataclass, field

from ..errors import PreregError
from ..plan.schema import CONFIRMATORY
from ..project import candidates, launches
from ..project.candidates import Candidate
from ..project.study import Study
from ..rules.data import Data
from ..rules.outcome import Outcome, outcome_on
from ..rules.rulebook import Rulebook
from ..storage.runsets import RunSet
from .history import PlanHistory, first_attempts


def _every_candidate(study: Study) -> list[Candidate]:
    """Oldest first, with those that began on another branch or were deleted."""
    noted = (found for found, _ in launches.noted(study) if launches.is_of(study, found))
    found = {(one.name, one.identity): one for one in candidates.among(study.plan, noted)}
    found |= {(one.name, one.identity): one for one in study.candidates.values()}
    return sorted(found.values(), key=lambda one: one.started)


def set_to_score(study: Study, name: str | None) -> RunSet:
    """A set as its rules read it. In a gate, the confirmatory set stands for the newest candidate."""
    if study.candidates and name in (None, CONFIRMATORY):
        name = next(reversed(study.candidates))
    if name not in study.candidates:
        return study.run_set(name)
    ours = study.candidates[name]
    alike = (one for one in _every_candidate(study) if one.identity == ours.identity)
    return candidates.with_other_arms(study, name, (one for one in alike if one.started < ours.started))


@dataclass
class Tried:
    """One candidate, with the outcomes of its first runs under the rules that it began under.

    So neither a retraction nor an amendment takes a miss off the count.
    """

    candidate: Candidate
    number: int
    """Which try it is, from 1."""
    rerun_of: str | None
    """The first candidate that had the same inputs, if that is another. The two are one try."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    data: Data | None = None
    """None if its runs are not in the project."""
    rules: Rulebook | None = None


def tries(history: PlanHistory) -> list[Tried]:
    """Every candidate of the gate, oldest first."""
    study, found = history.study, []
    firsts: dict[str, Tried] = {}
    for candidate in _every_candidate(study):
        if first := firsts.get(candidate.identity):
            tried = Tried(candidate, first.number, first.candidate.name)
        else:
            tried = firsts[candidate.identity] = Tried(candidate, len(firsts) + 1, None)
        if study.candidates.get(candidate.name) is candidate:
            _score(history, tried)
        found.append(tried)
    return found


def _score(history: PlanHistory, tried: Tried) -> None:
    if not (version := history.ledger.version(tried.candidate.version)):
        return
    try:
        tried.rules, plan = history.rules_of(version), history.plan_of(version)
    except PreregError:  # as when an earlier rule imports what is no longer installed
        tried.rules, plan = history.study.rules, history.study.plan
    run_set = candidates.with_other_arms(history.study, tried.candidate.name)
    tried.data = Data(first_attempts(run_set, plan) or run_set, plan)
    tried.outcomes = {entry: outcome_on(tried.rules, entry, tried.data) for entry in plan.hypotheses}
