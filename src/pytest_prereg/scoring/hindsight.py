"""What was added, changed or withdrawn after there were results, and what it gave before."""

from dataclasses import dataclass
from functools import lru_cache

from ..plan.schema import REGISTERED
from ..rules.outcome import Outcome, difference
from ..storage.ledger import Version
from ..storage.runsets import RunSet
from .editions import Editions
from .reads import foreseen_reads
from .reruns import first_attempts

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


def _original(editions: Editions, version: Version, entry: str, run_set: RunSet) -> Outcome:
    """The outcome under an earlier version. If the present runs do not fit that, the retracted ones may."""
    outcome = editions.outcome_under(version, entry, run_set)
    if not outcome.reached and (earlier := first_attempts(run_set, editions.plan_of(version))):
        return editions.outcome_under(version, entry, earlier)
    return outcome


def _was_changed(editions: Editions, base: Version, entry: str, outcome: Outcome) -> bool:
    later = editions.ledger.versions_after(base)
    if all(_same_but_for_prose(base, other) for other in later):
        return False
    if outcome.reached:
        original = editions.outcome_under(base, entry)
        arms = original.arms if original.reached else outcome.arms | original.arms
        # Reading the source cannot see every side effect, so the figures have the last word.
        moved = _differ(original, outcome)
    elif reads := editions.reads_under(base, entry):
        arms = reads.arms
        moved = not arms >= editions.reads_of(entry).arms and _would_move(editions, base, entry)
    else:
        arms, moved = frozenset(), False
    return moved or not all(editions.same(base, other, entry, arms) for other in later)


def _differ(one: Outcome, other: Outcome) -> bool:
    return bool(difference(one.to_json(estimates=False), other.to_json(estimates=False), by_name=False))


def _would_move(editions: Editions, base: Version, entry: str) -> bool:
    """Whether a new arm moves an entry's figures on made-up numbers, as it does if a rule loops over all."""
    old_plan = editions.data_of(entry, editions.plan_of(base)).plan
    before = foreseen_reads(editions.rules_of(base), entry, old_plan)
    return _differ(
        before.outcome, foreseen_reads(editions.rules, entry, editions.data_of(entry).plan).outcome
    )


def hindsight_of(editions: Editions, entry: str, outcome: Outcome) -> Hindsight | None:
    run_set = editions.run_set
    for base, begun in editions.begun.items():
        if entry not in base.snapshot.plan.hypotheses:
            arms = editions.reads_of(entry).arms - editions.known_arms(entry)
            if seen := arms & {found["arm"] for found in begun if found["set"] == run_set.name}:
                return Hindsight(ADDED, base, arms=seen)
        elif _was_changed(editions, base, entry, outcome):
            return Hindsight(CHANGED, base, _original(editions, base, entry, run_set))
    return None


def _since_results(editions: Editions) -> list[Version]:
    """Each base and each version after one, oldest first."""
    ledger = editions.ledger
    since = {version for base in editions.begun for version in (base, *ledger.versions_after(base))}
    return [version for version in ledger.versions if version in since]


def withdrawn_entries(editions: Editions) -> dict[str, Hindsight]:
    first: dict[str, Version] = {}
    for version in _since_results(editions):
        for entry in version.snapshot.plan.hypotheses.keys() - editions.study.plan.hypotheses.keys():
            first.setdefault(entry, version)
    return {
        entry: Hindsight(WITHDRAWN, first[entry], _original(editions, first[entry], entry, editions.run_set))
        for entry in sorted(first)
    }


def withdrawn_sets(editions: Editions) -> dict[str, dict[str, Outcome]]:
    """The registered sets that left the plan once there were results, each with its entries' outcomes."""
    study, found = editions.study, {}
    for version in _since_results(editions):
        plan = editions.plan_of(version)
        for name in plan.registered_sets:
            if name not in found and study.plan.standing_of(name) not in REGISTERED:
                attempts = [
                    run for run in study.archive.reader(study.name, name).runs if run.manifest["ledger"]
                ]
                run_set = RunSet(plan, name, study.folder_of(name), attempts, study.ledger.retracted)
                run_set = first_attempts(run_set, plan) or run_set
                found[name] = {
                    entry: editions.outcome_under(version, entry, run_set) for entry in plan.hypotheses
                }
    return found
