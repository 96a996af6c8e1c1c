"""Whether an entry was added, changed or withdrawn after there were results, and what it gave before."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from ..errors import PreregError
from ..plan.schema import CONFIRMATORY
from ..project.study import Study
from ..rules.arrays import Data
from ..rules.outcome import INCOMPLETE, Outcome, conclude, difference
from ..rules.rulebook import Rulebook
from ..storage.ledger import Event
from ..storage.runsets import RunSet
from ..storage.snapshot import data_changes
from ..storage.syntax import digest_reach

ADDED, CHANGED, WITHDRAWN = "added", "changed", "withdrawn"


@dataclass(frozen=True)
class Hindsight:
    """An entry that is not as it stood when the first runs were made."""

    how: str
    version: Event
    """The plan that it is set against."""
    original: Outcome | None = None
    """Under the rule that those runs were made under. None for an entry that was added."""

    @property
    def label(self) -> str:
        return f"{self.how} after results"

    @property
    def original_text(self) -> str:
        assert self.original
        return str(self.original) if self.original.reached else f"not computable ({self.original.reason})"


def same_entry(old: Event, new: Event, entry: str, arms: frozenset[str], run_set: str) -> bool:
    """Whether two versions of the plan agree on all that an entry's verdict rests on."""
    if old is new:
        return True
    before, after = old.snapshot, new.snapshot
    if entry not in before.plan.hypotheses or entry not in after.plan.hypotheses:
        return False
    if any(after.files.get(path) != digest for path, digest in before.files.items()):
        return False
    # An arm that is only in one version matters if the entry reads it. An unscored entry may read any.
    arms = arms or frozenset(before.plan.arms.keys() & after.plan.arms.keys())
    declared = all(version.snapshot.plan.units_of(run_set) for version in (old, new))
    sides = (_basis(version, entry, arms, run_set if declared else CONFIRMATORY) for version in (old, new))
    if any(data_changes(*sides, "")):  # type: ignore[call-arg, arg-type]
        return False
    if before.sources == after.sources and old["rules"][entry] == new["rules"][entry]:
        return True
    return digest_reach(before.sources, old["rules"][entry]) == digest_reach(
        after.sources, new["rules"][entry]
    )


def _same_but_for_prose(old: Event, new: Event) -> bool:
    blank = {"title": "", "description": ""}
    before, after = (
        {**{key: own[key] for key in ("sources", "files")}, **own["plan"], **blank} for own in (old, new)
    )
    return not any(data_changes(before, after, ""))


def _basis(version: Event, entry: str, arms: frozenset[str], run_set: str) -> dict[str, Any]:
    plan = version.snapshot.plan
    units = plan.units_of(run_set)
    return {
        "entry": plan.hypotheses[entry].model_dump(),
        "exclusions": {name: rule.model_dump(exclude={"reason"}) for name, rule in plan.exclusions.items()},
        "arms": {arm: [units.get(arm), plan.settings_of(run_set, arm)] for arm in arms if arm in plan.arms},
    }


class History:
    """The versions of the plan that registered runs were made under, set against those that followed."""

    def __init__(self, study: Study, run_set: RunSet) -> None:
        self.study, self.run_set = study, run_set
        used = {run["ledger"] for other in study.sets.values() for run in other.attempts}
        ledger = study.ledger
        self.bases = {base: ledger.versions_after(base) for base in ledger.versions if base.id in used}
        self._rules_of = cache(lambda version: Rulebook(study.root, study.name, version.snapshot))
        self._data_of = cache(lambda version: Data(run_set, version.snapshot.plan))

    def _outcome_under(self, version: Event, entry: str) -> Outcome:
        try:
            results = self._rules_of(version).evaluate(entry, self._data_of(version))
        except PreregError as error:
            return Outcome(INCOMPLETE, reason=str(error))
        return conclude(version.snapshot.plan.hypotheses[entry], results)

    def of(self, entry: str, outcome: Outcome) -> Hindsight | None:
        for base, later in self.bases.items():
            if entry not in base.snapshot.plan.hypotheses:
                runs = (run for run in self.run_set.attempts if run["ledger"] == base.id)
                if any(run["arm"] in outcome.arms for run in runs):
                    return Hindsight(ADDED, base)
            elif not all(_same_but_for_prose(base, other) for other in later):
                original = self._outcome_under(base, entry)
                arms = outcome.arms | original.arms if outcome.reached else frozenset()
                changed = not all(same_entry(base, other, entry, arms, self.run_set.name) for other in later)
                # Reading the source cannot see every side effect, so the figures have the last word.
                moved = outcome.reached and difference(original.to_json(), outcome.to_json())
                if changed or moved:
                    return Hindsight(CHANGED, base, original)
        return None

    def withdrawn(self) -> dict[str, Hindsight]:
        first: dict[str, Event] = {}
        for version in (version for base, later in self.bases.items() for version in (base, *later)):
            for entry in version.snapshot.plan.hypotheses.keys() - self.study.plan.hypotheses.keys():
                first.setdefault(entry, version)
        return {
            entry: Hindsight(WITHDRAWN, first[entry], self._outcome_under(first[entry], entry))
            for entry in sorted(first)
        }


def late_entries(study: Study) -> dict[str, list[str]]:
    """By label, the entries that the confirmatory set shows as added, changed or withdrawn after results."""
    run_set = study.sets[CONFIRMATORY]
    history, data = History(study, run_set), Data(run_set)
    found = {
        name: history.of(name, conclude(entry, study.rules.evaluate(name, data)))
        for name, entry in (study.plan.hypotheses.items() if history.bases else ())
    }
    late: dict[str, list[str]] = {}
    for name, hindsight in (found | history.withdrawn()).items():
        if hindsight:
            late.setdefault(hindsight.label, []).append(name)
    return late
