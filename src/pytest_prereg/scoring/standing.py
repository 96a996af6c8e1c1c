"""How far a verdict counts.

An entry confirms only if it was fixed before any of its results could be known.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

from ..errors import count, listing
from ..plan.schema import CONFIRMATORY, Choice, combinations
from ..project import code
from ..project.choices import recorded_choice
from ..project.study import Study
from ..rules.arrays import Data
from ..rules.outcome import Outcome, outcome_on
from ..rules.rulebook import Rulebook
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from .caveats import caveats
from .editions import Editions
from .hindsight import ADDED, Hindsight, hindsight_of
from .missing import Missing, missing_of
from .records import records_of
from .repeats import Repeats
from .reruns import first_attempts, unaccounted
from .search import bad_trials, is_search, searched_now

RERUN = "rerun after results"
MIXED_CODE = "mixed code"
TOO_MANY_EXCLUDED = "too many excluded"
MISSING_ROWS = "missing rows"
DECISION_CHANGED = "decision changed"
LATER_RUNS_DISAGREE = "later runs disagree"
OUTSIDE = "reads outside the freeze"


@dataclass
class Standing:
    labels: list[str] = field(default_factory=list)
    """Each keeps the entry from confirming."""
    remarks: list[str] = field(default_factory=list)
    """The facts behind the labels, and others that a reader needs in order to weigh the verdict."""
    hindsight: Hindsight | None = None
    on_first_attempts: Outcome | None = None
    """What the entry gives on each run's first finished attempt, if some of those were retracted."""
    missing: Missing | None = None

    def bar(self, label: str, remark: str | None = None) -> None:
        if label not in self.labels:
            self.labels.append(label)
        if remark:
            self.remarks.append(remark)


def gist(outcome: Outcome) -> tuple[object, ...]:
    """What a reader takes from an outcome: its verdict, its findings, and which criteria were met."""
    return str(outcome), outcome.findings, [result.state for result in outcome.results]


def _decided_now(study: Study, decision: str) -> str | None:
    """The option that another study's decision takes on its present runs.

    A retired study has only its record.
    """
    name, _, entry = decision.partition(".")
    ledger = study.archive.ledger(name)
    if ledger.retirement:
        recorded = recorded_choice(study.archive, decision)
        return recorded["option"] if recorded else None
    if not ledger.current or entry not in ledger.current.snapshot.plan.hypotheses:
        return None
    other = Study.as_frozen(study.archive, ledger.current, study.document)
    editions = Editions(other, other.sets[CONFIRMATORY])
    outcome = editions.outcome_under(ledger.current, entry)
    old = records_of(editions, entry, outcome).old
    return old.entry.get("decision") if old else outcome.decision


class Judge:
    """Decides the standing of each entry on one set. `standing_of` is the only place where that is done."""

    def __init__(self, editions: Editions, rules: Rulebook) -> None:
        self.editions, self.rules, self.run_set = editions, rules, editions.run_set
        self._repeats = Repeats(editions, rules)
        self._decided_now = cache(partial(_decided_now, editions.study))
        self._searched_now = cache(partial(searched_now, editions.study))
        self._first_attempts = first_attempts(self.run_set)
        self._unaccounted = unaccounted(editions) if self.run_set.registered else []

    def standing_of(self, entry: str, outcome: Outcome, data: Data) -> Standing:
        standing = Standing(hindsight=hindsight_of(self.editions, entry, outcome))
        as_registered = self.run_set.registered and self.editions.study.frozen and not standing.hindsight
        if as_registered and (repeat := self._repeats.of(entry, outcome.arms, data)):
            standing.hindsight = Hindsight(ADDED, repeat.version)
            standing.remarks.append(str(repeat))
        elif as_registered and (others := self._repeats.others_on_its_units(outcome.arms)):
            units = self.run_set.plan.unit_name
            standing.remarks.append(
                f"before this study was frozen, {listing(others)} had run some of its code on the same "
                f"{units}s"
            )
        if hindsight := standing.hindsight:
            standing.bar(hindsight.label)
            if hindsight.original:
                standing.remarks.append(f"under the original rule: {hindsight.original_text}")
        if self.run_set.registered:
            self._weigh_reruns(standing, entry, outcome)
            self._weigh_stopping(standing, entry, outcome)
        arms = self.run_set.plan.arms
        for decision in sorted({arms[arm].settings_from or "" for arm in outcome.arms & arms.keys()} - {""}):
            self._weigh_decision(standing, decision)
        if outcome.reached:
            self._weigh_origins(standing, outcome, data)
            standing.remarks += caveats(data, outcome)
            self._weigh_missing(standing, entry, outcome, data)
            for remark in _over_the_allowance(data, outcome):
                standing.bar(TOO_MANY_EXCLUDED, remark)
            if outside := sorted(found.what for found in self.rules.readings(entry, data) if found.outside):
                standing.bar(OUTSIDE, f"its rules read {listing(outside, 3)}")
        return standing

    def _weigh_missing(self, standing: Standing, entry: str, outcome: Outcome, data: Data) -> None:
        standing.missing = missing_of(self.rules, entry, data, outcome)
        if standing.missing:
            standing.remarks.append(standing.missing.words)
            if standing.missing.holds is False:
                standing.bar(MISSING_ROWS)

    def _weigh_reruns(self, standing: Standing, entry: str, outcome: Outcome) -> None:
        name_of = self.run_set.plan.name_of
        if absent := [name_of(*key) for key in self._unaccounted if key.arm in outcome.arms]:
            standing.bar(
                RERUN,
                f"{listing(absent, 3)} had finished before, with results that are not here to be scored",
            )
        if self._first_attempts is None:
            return
        data = self.editions.data_of(entry, run_set=self._first_attempts)
        first = outcome_on(self.rules, entry, data)
        counted = {run.id for run in self.run_set.counted}
        redone = {run.key.arm for run in self._first_attempts.attempts if run.id not in counted}
        if redone.isdisjoint(first.arms | outcome.arms) or not (first.reached or outcome.reached):
            return
        standing.on_first_attempts = first
        standing.remarks.append(
            f"on the first attempts: {first if first.reached else f'no verdict ({first.reason})'}"
        )
        if outcome.reached and gist(first) != gist(outcome):
            standing.bar(RERUN)

    def _weigh_stopping(self, standing: Standing, entry: str, outcome: Outcome) -> None:
        """Runs beyond an entry's look cannot change its verdict.

        But a pass that they refute confirms nothing.
        """
        schedule = self.editions.run_set.schedule
        if not schedule or entry not in schedule.latest:
            return
        size, state = schedule.latest[entry]
        if not state["settled"]:
            if "reason" in state:
                standing.remarks.append(f"it could not settle at {size} seeds: {state['reason']}")
            return
        standing.remarks.append(
            f"it settled at {size} of {schedule.plan.looks[-1]} seeds. Its figures and intervals are not "
            "adjusted for that, and may overstate"
        )
        # Retracting the later runs, or making them again, does not unsay what they showed.
        for run_set in filter(None, (self.run_set, self._first_attempts)):
            later, beyond = self._beyond(entry, outcome.arms, run_set, size)
            if outcome.reached and beyond and gist(beyond) != gist(outcome):
                which = "seeds" if run_set is self.run_set else "seeds, as they first finished,"
                standing.bar(LATER_RUNS_DISAGREE, f"on {later} {which} it would come out otherwise: {beyond}")
                return

    def _beyond(
        self, entry: str, arms: frozenset[str], run_set: RunSet, size: int
    ) -> tuple[int, Outcome | None]:
        """The most seeds above `size` that give a verdict, at a look or between two, and that outcome."""
        made = Counter(arm for arm, _ in {(key.arm, key.unit) for key in run_set.runs})
        for later in range(min((made[arm] for arm in arms), default=0), size, -1):
            data = self.editions.data_of(entry, run_set=run_set, look=later)
            if (outcome := outcome_on(self.rules, entry, data)).reached:
                return later, outcome
        return size, None

    def _weigh_decision(self, standing: Standing, decision: str) -> None:
        study = self.editions.study
        if not (choice := study.choices.get(decision)):
            standing.remarks.append(f"it waits for {decision} to be recorded")
        elif is_search(study, decision):
            self._weigh_search(standing, decision, choice)
        elif (now := self._decided_now(decision)) != choice["option"]:
            state = f"now chooses {now}" if now else "has no verdict now"
            standing.bar(
                DECISION_CHANGED, f"it rests on {decision}, which chose {choice['option']} and {state}"
            )
        else:
            standing.remarks.append(f"it rests on {decision}, which chose {choice['option']}")

    def _weigh_search(self, standing: Standing, source: str, choice: Choice) -> None:
        now = self._searched_now(source)
        if not now or now["choice"] != choice:
            state = "now chooses other settings" if now else "has no choice now"
            standing.bar(
                DECISION_CHANGED, f"it rests on {source}, which chose {choice['option']} and {state}"
            )
            return
        remark = f"it rests on {source}, which chose {choice['option']}"
        if "per" in choice:
            remark = f"it rests on {source}, which chose a trial for each {choice['per']}"
        if now["bad"]:
            remark += f", where {bad_trials(now['bad'], now['crashed'], now['trials'])}"
        standing.remarks.append(remark)

    @cached_property
    def _all_alike(self) -> bool:
        """Whether all the set's runs had the same code and libraries, as they nearly always do."""
        return not code.differences(self.run_set.counted) and not _mixed_versions(self.run_set.counted)

    def _weigh_origins(self, standing: Standing, outcome: Outcome, data: Data) -> None:
        if self._all_alike:
            return
        levels = {
            (factor, level)
            for factor, levels in data.plan.grid_of(self.run_set.name).items()
            for level in levels
        }
        runs = [
            run
            for run in self.run_set.counted
            if run.key.arm in outcome.arms and levels.issuperset(run.key.levels)
        ]
        if files := code.differences(runs):
            standing.bar(MIXED_CODE, f"its runs differ in {listing(files, 4)}")
        if versions := _mixed_versions(runs):
            standing.remarks.append(f"its runs had mixed versions: {'; '.join(versions)}")


def _mixed_versions(runs: list[StoredRun]) -> list[str]:
    found: dict[str, dict[str, None]] = {}
    for versions in {tuple((run.manifest["versions"] or {}).items()) for run in runs}:
        for library, version in versions:
            found.setdefault(library, {})[version] = None
    found.pop("pytest-prereg", None)  # it stores results, and computes none
    return [
        f"{library} {' and '.join(sorted(found[library]))}"
        for library in sorted(found)
        if len(found[library]) > 1
    ]


def _over_the_allowance(data: Data, outcome: Outcome) -> Iterator[str]:
    """Each rule has its own allowance, and together they may take no more than the largest of these."""
    plan = data.plan
    if not plan.exclusions:
        return
    for arm in sorted(outcome.arms):
        if not (excluded := data.excluded(arm)):
            continue
        planned = len(plan.units_of(data.run_set.name).get(arm) or data.run_set.units[arm]) * len(
            combinations(plan.grid_of(data.run_set.name))
        )
        by_rule = Counter(run.rule for run in excluded)
        allowances = {rule: plan.exclusions[rule].allowance(planned) for rule in by_rule}
        taken = len({run.key for run in excluded})
        if taken > max(allowances.values()) or any(by_rule[rule] > allowances[rule] for rule in by_rule):
            yield f"the exclusion rules keep {planned - taken} of {count(planned, 'run')} of {arm}"
