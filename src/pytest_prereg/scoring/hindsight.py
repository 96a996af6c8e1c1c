"""What was added, changed or withdrawn after there were results, and what it gave before."""

from dataclasses import dataclass
from functools import lru_cache

from ..plan.schema import REGISTERED
from ..rules.outcome import Outcome, difference
from ..storage.ledger import Version
from ..storage.runsets import RunSet
from .history import PlanHistory, first_attempts
from .reads import planned_reads

ADDED, CHANGED, WITHDRAWN = "added", "changed", "withdrawn"


@dataclass(frozen=True)
class Hindsight:
    """An entry that is not as it stood when results could first be seen."""

    how: str
    version: Version
    """The plan that it is set against."""
    original: Outcome | None = None
    """Under the rule of that plan. None for an entry that was added."""
    arms: frozenset[str] = frozenset()
    """For an entry that was added: those of its arms whose runs had begun."""

    @property
    def label(self) -> str:
        return f"{self.how} after results"

    @property
    def original_text(self) -> str:
        assert self.original
        return str(self.original) if self.original.reached else f"not computable ({self.original.reason})"


@lru_cache(maxsize=1024)
def _same_but_for_prose(old: Version, new: Version) -> bool:
    blank = {"title": "", "description": ""}
    before, after = ([one.body["sources"], one.body["files"], one.body["plan"] | blank] for one in (old, new))
    return repr(before) == repr(after)


def _original(history: PlanHistory, version: Version, entry: str, run_set: RunSet) -> Outcome:
    """The outcome under an earlier version. If the present runs do not fit that, the retracted ones may."""
    outcome = history.outcome_under(version, entry, run_set)
    if not outcome.reached and (earlier := first_attempts(run_set, history.plan_of(version))):
        return history.outcome_under(version, entry, earlier)
    return outcome


def _was_changed(history: PlanHistory, base: Version, entry: str, outcome: Outcome) -> bool:
    later = history.ledger.versions_after(base)
    if all(_same_but_for_prose(base, other) for other in later):
        return False
    if outcome.reached:
        original = history.outcome_under(base, entry)
        arms = original.arms if original.reached else outcome.arms | original.arms
        # Reading the source cannot see every side effect, so the figures have the last word.
        moved = _differ(original, outcome)
    elif reads := history.reads_under(base, entry):
        arms = reads.arms
        moved = not arms >= history.reads_of(entry).arms and _would_move(history, base, entry)
    else:
        arms, moved = frozenset(), False
    return moved or not all(history.same(base, other, entry, arms) for other in later)


def _differ(one: Outcome, other: Outcome) -> bool:
    return bool(difference(one.to_json(estimates=False), other.to_json(estimates=False), by_name=False))


def _would_move(history: PlanHistory, base: Version, entry: str) -> bool:
    """Whether a new arm moves an entry's figures on made-up numbers, as it does if a rule loops over all."""
    old_plan = history.data_of(entry, history.plan_of(base)).plan
    before = planned_reads(history.rules_of(base), entry, old_plan)
    return _differ(before.outcome, planned_reads(history.rules, entry, history.data_of(entry).plan).outcome)


def hindsight_of(history: PlanHistory, entry: str, outcome: Outcome) -> Hindsight | None:
    run_set = history.run_set
    for base, begun in history.begun.items():
        if entry not in base.snapshot.plan.hypotheses:
            arms = history.reads_of(entry).arms - history.known_arms(entry)
            if seen := arms & {found["arm"] for found in begun if found["set"] == run_set.name}:
                return Hindsight(ADDED, base, arms=seen)
        elif _was_changed(history, base, entry, outcome):
            return Hindsight(CHANGED, base, _original(history, base, entry, run_set))
    return None


def _since_results(history: PlanHistory) -> list[Version]:
    """Each base and each version after one, oldest first."""
    ledger = history.ledger
    since = {version for base in history.begun for version in (base, *ledger.versions_after(base))}
    return [version for version in ledger.versions if version in since]


def withdrawn_entries(history: PlanHistory) -> dict[str, Hindsight]:
    first: dict[str, Version] = {}
    for version in _since_results(history):
        for entry in version.snapshot.plan.hypotheses.keys() - history.study.plan.hypotheses.keys():
            first.setdefault(entry, version)
    return {
        entry: Hindsight(WITHDRAWN, first[entry], _original(history, first[entry], entry, history.run_set))
        for entry in sorted(first)
    }


def withdrawn_sets(history: PlanHistory) -> dict[str, dict[str, Outcome]]:
    """The registered sets that left the plan once there were results, each with its entries' outcomes."""
    study, found = history.study, {}
    for version in _since_results(history):
        plan = history.plan_of(version)
        for name in plan.registered_sets:
            if name not in found and study.plan.standing_of(name) not in REGISTERED:
                attempts = [
                    run for run in study.archive.reader(study.name, name).runs if run.manifest["ledger"]
                ]
                run_set = RunSet(plan, name, study.folder_of(name), attempts, study.ledger.retracted)
                run_set = first_attempts(run_set, plan) or run_set
                found[name] = {
                    entry: history.outcome_under(version, entry, run_set) for entry in plan.hypotheses
                }
    return found
