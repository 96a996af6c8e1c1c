"""How far a verdict counts.

An entry confirms only if it was fixed before any of its results could be known.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

from ..errors import PreregError, count, listing
from ..plan.schema import CONFIRMATORY, Choice, Key, combinations
from ..project import code, tree
from ..project.choices import recorded_choice
from ..project.provenance import maker_facts
from ..project.study import Study
from ..rules.clarity import is_clear
from ..rules.data import Data
from ..rules.outcome import Outcome, outcome_on, same_figures
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from .caveats import caveats
from .foreknowledge import Foreknowledge
from .hindsight import ADDED, Hindsight, hindsight_of
from .history import PlanHistory, first_attempts
from .missing import Missing, missing_of
from .records import records_of
from .reruns import awaited, unaccounted
from .search import bad_trials, is_search, searched_now

SPENT = "units spent"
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
    given: list[str] = field(default_factory=list)
    """The arms that it reads, and whose results may have been seen. It confirms only given those."""
    advice: dict[str, list[str]] = field(default_factory=dict)
    """By label: sentences on its cause, and on the cheapest way out."""
    risks: list[str] = field(default_factory=list)
    """Sentences on what will cost it its standing or not, as the runs that it lacks come out."""

    def bar(self, label: str, remark: str | None = None, way_out: str | None = None) -> None:
        if label not in self.labels:
            self.labels.append(label)
        advice = self.advice.setdefault(label, [])
        if remark and remark not in self.remarks:
            self.remarks.append(remark)
            advice.append(f"Cause: {remark}.")
        if way_out:
            advice.append(f"Way out: {way_out}.")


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
    history = PlanHistory(other, other.sets[CONFIRMATORY])
    outcome = history.outcome_under(ledger.current, entry)
    old = records_of(history, entry, outcome).old
    return old.entry.get("decision") if old else outcome.decision


class Judge:
    """Decides the standing of each entry on one set. `assess` is the only place where that is done."""

    def __init__(self, history: PlanHistory) -> None:
        self.history, self.rules, self.run_set = history, history.rules, history.run_set
        self.study = history.study
        self._foreknowledge = Foreknowledge(history)
        self._decided_now = cache(partial(_decided_now, history.study))
        self._searched_now = cache(partial(searched_now, history.study))
        self._first_attempts = first_attempts(self.run_set)
        self._unaccounted = unaccounted(history) if self.run_set.registered else []
        self._awaited = awaited(history) if self.run_set.registered else []

    def assess(self, entry: str, outcome: Outcome, data: Data) -> Standing:
        """An entry that lacks runs has the standing that it will have once they are made as planned."""
        standing = Standing()
        self._weigh_hindsight(standing, entry, outcome)
        if self.run_set.registered and self.study.frozen and not standing.hindsight:
            self._weigh_foreknowledge(standing, entry, data)
            self._weigh_known(standing, entry)
        if self.run_set.registered:
            self._weigh_reruns(standing, entry, outcome, data)
            self._weigh_stopping(standing, entry, outcome)
        self._weigh_decisions(standing, entry, outcome)
        self._weigh_code(standing, entry, outcome, data)
        if outcome.reached:
            standing.remarks += caveats(data, outcome)
            self._weigh_missing(standing, entry, outcome, data)
            for remark in _over_the_allowance(data, outcome):
                standing.bar(TOO_MANY_EXCLUDED, remark)
            if outside := sorted(found.what for found in self.rules.readings(entry, data) if found.outside):
                standing.bar(OUTSIDE, f"its rules read {listing(outside, 3)}")
        return standing

    def _arms_of(self, entry: str, outcome: Outcome) -> frozenset[str]:
        return outcome.arms if outcome.reached else self.history.reads_of(entry).arms

    def _keys_read(self, entry: str, outcome: Outcome, data: Data) -> set[Key]:
        """For an entry that settled early, they are those of its look."""
        arms = self._arms_of(entry, outcome)
        return {
            key for key in data.plan.keys_of(self.run_set.name) or self.run_set.planned if key.arm in arms
        }

    def _or_known(self, entry: str, seen: Collection[str], way_out: str) -> str:
        """A way out, with the cheaper one before it where each of the entry's comparisons has a new arm."""
        known = self.history.known_arms(entry).union(seen)
        if any(arms <= known for arms in self.history.reads_of(entry).comparisons):
            return way_out
        return f"amend the entry with `known: [{', '.join(sorted(known))}]`, or {way_out}"

    @property
    def _new_units(self) -> str:
        plan = self.run_set.plan
        units = "`seeds: {draw: N}`" if plan.seeded else f"other {plan.unit_name}s"
        if any(found["set"] == self.run_set.name for begun in self.history.begun.values() for found in begun):
            return f"register a replication on {units}"
        return f"amend the plan to {units}, which is free until a run begins"

    def _weigh_hindsight(self, standing: Standing, entry: str, outcome: Outcome) -> None:
        standing.hindsight = hindsight = hindsight_of(self.history, entry, outcome)
        if hindsight and hindsight.original:
            way_out = "leave it as it was, and add the new claim as a new entry, with a replication"
            standing.bar(hindsight.label, way_out=way_out)
            standing.remarks.append(f"under the original rule: {hindsight.original_text}")
        elif hindsight:
            standing.bar(hindsight.label, way_out=self._or_known(entry, hindsight.arms, self._new_units))

    def _weigh_foreknowledge(self, standing: Standing, entry: str, data: Data) -> None:
        if not (found := self._foreknowledge.of(entry, data)):
            return
        known, unit = self.history.known_arms(entry), self.run_set.plan.unit_name
        fresh_levels = "test it on other data, pilot only on other levels, or claim over seeds that matter"
        seen = {arm: why for arm, why in (found.any_seed | found.same_units).items() if arm not in known}
        if seen:
            standing.hindsight = Hindsight(ADDED, found.version, arms=frozenset(seen))
            way_out = self._new_units if seen.keys().isdisjoint(found.any_seed) else fresh_levels
            standing.bar(standing.hindsight.label, seen[min(seen)], self._or_known(entry, seen, way_out))
        if found.spent:
            standing.bar(SPENT, found.spent, self._new_units)
        if standing.labels:
            return
        standing.remarks += [why for arm, why in found.few_levels.items() if arm not in known]
        if in_doubt := {arm: why for arm, why in found.in_doubt.items() if arm not in known}:
            standing.risks.append(
                f"{in_doubt[min(in_doubt)]}. If those are over a fifth of the entry's, it will be shown as "
                f"added after results. Way out: {self._or_known(entry, in_doubt, fresh_levels)}."
            )
        if scripted := {arm: where for arm, where in found.if_same_script.items() if arm not in known}:
            standing.risks.append(
                f"{scripted[min(scripted)]} had the same settings and {unit}s. If it had the same code too, "
                "this will be shown as added after results. Way out: "
                f"{self._or_known(entry, scripted, self._new_units)}."
            )
        if found.neighbours:
            standing.remarks.append(
                f"before this entry was frozen, {listing(sorted(found.neighbours))} had run some of its code "
                f"on the same {unit}s"
            )

    def _weigh_known(self, standing: Standing, entry: str) -> None:
        if not (known := self.history.known_arms(entry)):
            return
        reads = self.history.reads_of(entry)
        standing.given = sorted(known & reads.arms)
        if old := [arms for arms in reads.comparisons if arms and arms <= known]:
            standing.hindsight = Hindsight(ADDED, self.history.registered_by(entry, reads.arms), arms=old[0])
            standing.bar(
                standing.hindsight.label,
                f"one of its comparisons reads only {listing(sorted(old[0]))}, which it takes as known",
                "move that comparison to an exploratory entry",
            )

    def _weigh_missing(self, standing: Standing, entry: str, outcome: Outcome, data: Data) -> None:
        standing.missing = missing_of(self.rules, entry, data, outcome)
        if standing.missing:
            standing.remarks.append(standing.missing.words)
            if standing.missing.holds is False:
                standing.bar(MISSING_ROWS)

    def _weigh_reruns(self, standing: Standing, entry: str, outcome: Outcome, data: Data) -> None:
        if not (self._unaccounted or self._awaited or self._first_attempts):
            return
        name_of, arms = self.run_set.plan.name_of, self._arms_of(entry, outcome)
        # A lost run beyond its look may have refuted an entry that settled, so its arms' runs all count.
        lost = [*self._unaccounted, *(self._awaited if outcome.reached else ())]
        levels = set(combinations(data.plan.grid_of(self.run_set.name)))
        if absent := [
            name_of(*key) for key in dict.fromkeys(lost) if key.arm in arms and key.levels in levels
        ]:
            standing.bar(
                RERUN,
                f"{listing(absent, 3)} had finished before, with results that are not here to be scored",
                "restore or merge those runs",
            )
        elif away := [name_of(*key) for key in self._awaited if key.arm in arms and key.levels in levels]:
            standing.risks.append(
                f"{listing(away, 3)} had finished elsewhere. Made again with any other result, they count as "
                "a rerun. Way out: restore or merge those runs."
            )
        if self._first_attempts is None:
            return
        first_data = self.history.data_of(entry, run_set=self._first_attempts)
        first = outcome_on(self.rules, entry, first_data)
        counted = {run.id for run in self.run_set.counted}
        keys = self._keys_read(entry, outcome, data)
        redone = {run.key for run in self._first_attempts.attempts if run.id not in counted}
        if keys.isdisjoint(redone) and not any(key.arm in first.arms - arms for key in redone):
            return
        if not outcome.reached:
            standing.risks.append(
                "Finished runs were set aside. It counts as a rerun unless it comes out as on the first "
                f"attempts. Way out: {self._new_units}."
            )
            if not first.reached:
                return
        standing.on_first_attempts = first
        standing.remarks.append(
            f"on the first attempts: {first if first.reached else f'no verdict ({first.reason})'}"
        )
        if outcome.reached and gist(first) != gist(outcome):
            standing.bar(RERUN)
        elif self._holds_clearly(entry, outcome, data) and not self._holds_clearly(entry, first, first_data):
            standing.bar(RERUN, "the first attempts would not have confirmed it")
        elif outcome.reached and not same_figures(first, outcome) and not self._settled_on(entry, keys):
            standing.bar(RERUN, "its look was settled by other attempts than those that it reads")

    def _holds_clearly(self, entry: str, outcome: Outcome, data: Data) -> bool:
        """Whether every criterion is clearly met, with any missing rows at their worst."""
        if not outcome.reached or outcome.missed:
            return False
        if not all(is_clear(self.rules, result, data) for result in outcome.results):
            return False
        missing = missing_of(self.rules, entry, data, outcome)
        return not missing or missing.holds is not False

    def _settled_on(self, entry: str, keys: set[Key]) -> bool:
        """Whether an entry did not stop early, or did so on the runs that count now."""
        schedule, size = self.run_set.schedule, self.history.settled_at(entry)
        if not (schedule and size):
            return True
        [look] = (event.body for event in schedule.taken if event.body["size"] == size)
        # Before format 3 a look went by the first attempts alone, whichever runs it names.
        return look["format"] >= 3 and all(self.run_set.runs[key].id in look["runs"] for key in keys)

    def _weigh_stopping(self, standing: Standing, entry: str, outcome: Outcome) -> None:
        """Runs beyond an entry's look cannot change its verdict.

        But a pass that they refute confirms nothing, unless they came from other code.
        """
        schedule = self.history.run_set.schedule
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
        if any(key.arm in outcome.arms for key in self.run_set.missing) and outcome.reached:
            standing.risks.append("Its arms run on for other entries, and those runs could still refute it.")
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
            data = self.history.data_of(entry, run_set=run_set, look=later)
            if (outcome := outcome_on(self.rules, entry, data)).reached:
                keys = self._keys_read(entry, outcome, data)
                if not self._mixed([run for run in run_set.counted if run.key in keys]):
                    return later, outcome
        return size, None

    def _weigh_decisions(self, standing: Standing, entry: str, outcome: Outcome) -> None:
        plan, run_set = self.run_set.plan, self.run_set
        # Runs that were imported, or piloted before the decision, took no settings from it.
        if plan.decisions and (
            run_set.registered or any("chosen" in run.manifest for run in run_set.counted)
        ):
            arms = [plan.arms[arm] for arm in self._arms_of(entry, outcome) if arm in plan.arms]
            for decision in sorted({arm.settings_from for arm in arms if arm.settings_from}):
                self._weigh_decision(standing, decision)

    def _weigh_decision(self, standing: Standing, decision: str) -> None:
        study = self.history.study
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
    def _coming(self) -> dict[str, str | None]:
        """The code that the missing runs will have, where an amendment has accepted a change to it."""
        name, plan = self.run_set.name, self.run_set.plan
        accepted = {
            path for one in self.study.ledger.amendments for path in one.body.get("code", {}).get(name, ())
        }
        if not (accepted and self.run_set.missing):
            return {}
        now: dict[str, str | None] = {}
        with suppress(PreregError):  # a runner that does not parse makes no run
            now = code.to_come(self.study, self.run_set)
        for arm in plan.arms if plan.makes_its_runs else ():
            now |= maker_facts(plan, arm)
        return {path: digest for path, digest in now.items() if path in accepted}

    @cached_property
    def _all_alike(self) -> bool:
        """Whether all the set's runs have the same code and libraries, as they nearly always do."""
        runs = self.run_set.counted
        shown = any("same_results" in event.body for event in self.study.ledger.amendments)
        return not (shown or code.differences(runs, self._coming) or _mixed_versions(runs))

    def _mixed(self, runs: list[StoredRun], coming: Mapping[str, str | None] | None = None) -> list[str]:
        """The files that differ between some runs, unless that was shown to move no result."""
        study, name = self.study, self.run_set.name
        found = code.differences(runs, coming)
        # A file's forms may be known by git's ids among these runs, and by digests in the whole set.
        in_the_set = code.differences(self.run_set.counted, coming) if found else {}
        harmless = {
            path.removeprefix("./")
            for path, forms in (*found.items(), *in_the_set.items())
            if code.is_shown_harmless(study, name, path, forms)
        }
        return [path for path in found if path.removeprefix("./") not in harmless]

    def _left_the_plans_code(self, files: list[str]) -> bool:
        """Whether an amendment took them out of `code`, so that they count only if a run reads them."""
        root, patterns = self.study.root, self.study.plan.code
        narrowed = any(version.snapshot.plan.code != patterns for version in self.study.ledger.versions)
        paths = {file.removeprefix("./") for file in files}
        if not (patterns and narrowed) or any(
            path.endswith(".py") or not code.is_file(path) for path in paths
        ):
            return False
        return paths.isdisjoint(tree.matching(root, patterns))

    def _weigh_code(self, standing: Standing, entry: str, outcome: Outcome, data: Data) -> None:
        if self._all_alike:
            return
        keys = self._keys_read(entry, outcome, data)
        runs = [run for run in self.run_set.counted if run.key in keys]
        to_come = not outcome.reached and not keys <= self.run_set.runs.keys()
        files = self._mixed(runs, self._coming if to_come else None)
        if files and to_come and not self._mixed(runs) and self._left_the_plans_code(files):
            standing.risks.append(f"It is mixed code if its further runs read {listing(files, 4)}.")
        elif files:
            way_out = (
                f"if the change moves no result, `{self.study.command('amend')} --same-results --reason ...`"
            )
            standing.bar(MIXED_CODE, f"its runs differ in {listing(files, 4)}", way_out)
        else:
            self._weigh_same_results(standing, entry, keys)
        if outcome.reached and (versions := _mixed_versions(runs)):
            standing.remarks.append(f"its runs had mixed versions: {'; '.join(versions)}")

    def _weigh_same_results(self, standing: Standing, entry: str, keys: set[Key]) -> None:
        """New code may have been fitted to an arm that had no runs, with the other arms' results in view."""
        places = {(key.arm, key.levels) for key in keys}
        for event in self.study.ledger.amendments:
            if not (shown := event.body.get("same_results", {}).get(self.run_set.name)):
                continue
            if any((arm, tuple(sorted(levels.items()))) in places for arm, levels in shown["unchecked"]):
                standing.given = sorted(
                    {*standing.given, *(arm for arm, _ in places if arm in shown["seen"])}
                )
            reads = self.history.reads_of(entry)
            kinds = (reads.plan.outputs[table].kind_of(name) for table, name in reads.columns)
            remark = "it reads times, which were not compared between the versions of its code"
            if any(kind and kind.name == "time" for kind in kinds) and remark not in standing.remarks:
                standing.remarks.append(remark)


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
