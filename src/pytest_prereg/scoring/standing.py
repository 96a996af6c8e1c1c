"""How far a verdict counts. An entry confirms only if it was fixed before any of its results could be known.

`CHECKS` lists all that can cost an entry its standing. Scoring and `forecast` both go through that list, so
what a command says before the runs is what scoring says after them.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import chain

from ..errors import PreregError, count, listing
from ..paths import files_matching
from ..plan.schema import CONFIRMATORY, REHEARSAL, Key, combinations
from ..project import code, launches
from ..project.candidates import set_to_score
from ..project.choices import recorded_choice
from ..project.provenance import maker_facts
from ..project.study import Study
from ..rules.clarity import is_clear
from ..rules.data import Data
from ..rules.outcome import Outcome, outcome_on, same_figures
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from .foreknowledge import Foreknowledge
from .history import ADDED, WITHDRAWN, Hindsight, PlanHistory, keys_read
from .missing import Missing, missing_of, uneven_rows
from .reads import planned_reads
from .search import bad_trials, is_search, searched_now

SPENT = "units spent"
RERUN = "rerun after results"
MIXED_CODE = "mixed code"
TOO_MANY_EXCLUDED = "too many excluded"
MISSING_ROWS = "missing rows"
DECISION_CHANGED = "decision changed"
LATER_RUNS_DISAGREE = "later runs disagree"
OUTSIDE = "reads outside the freeze"
_NEW_LEVELS = (
    "test it on other data, or drop its `over`, so that it claims only of other seeds on the same data"
)
_RESTORE = "restore or merge those runs"


@dataclass
class Standing:
    advice: dict[str, list[str]] = field(default_factory=dict)
    """For each label that keeps the entry from confirming: sentences on its cause, and on the way out."""
    remarks: list[str] = field(default_factory=list)
    """The facts behind the labels, and others that a reader needs in order to weigh the verdict."""
    risks: list[str] = field(default_factory=list)
    """Sentences on what will cost it its standing or not, as the runs that it lacks come out."""
    given: list[str] = field(default_factory=list)
    """The arms that it reads, and whose results may have been seen. It confirms only given those."""
    hindsight: Hindsight | None = None
    on_first_attempts: Outcome | None = None
    """What the entry gives on each run's first finished attempt, if some of those were retracted."""
    missing: Missing | None = None

    @property
    def labels(self) -> list[str]:
        return list(self.advice)

    def bar(self, label: str, cause: str | None = None, way_out: str | None = None) -> None:
        advice = self.advice.setdefault(label, [])
        if cause and cause not in self.remarks:
            self.remarks.append(cause)
            advice.append(f"Cause: {cause}.")
        if way_out:
            advice.append(f"Way out: {way_out}.")


class Judge:
    """Decides the standing of each entry on one set, and keeps what those have in common."""

    def __init__(self, history: PlanHistory) -> None:
        self.history, self.study, self.run_set = history, history.study, history.run_set
        self.foreknowledge = Foreknowledge(history)
        self.decided_now = cache(partial(_decided_now, self.study))
        self.searched_now = cache(partial(searched_now, self.study))

    def assess(self, entry: str, outcome: Outcome) -> Standing:
        """An entry that lacks runs has the standing that it will have once they are made as planned."""
        case, standing = _Case(self, entry, outcome), Standing()
        for check in CHECKS:
            check(case, standing)
        return standing

    @cached_property
    def coming_code(self) -> dict[str, str | None]:
        """The code that the missing runs will have, where an amendment has accepted a change to it."""
        name, plan = self.run_set.name, self.run_set.plan
        amendments = self.study.ledger.amendments
        accepted = {path for event in amendments for path in event.body.get("code", {}).get(name, ())}
        if not (accepted and self.run_set.missing):
            return {}
        now: dict[str, str | None] = {}
        with suppress(PreregError):  # a runner that does not parse makes no run
            now = code.to_come(self.study, self.run_set)
        for arm in plan.arms if plan.makes_its_runs else ():
            now |= maker_facts(plan, arm)
        return {path: digest for path, digest in now.items() if path in accepted}

    @cached_property
    def has_one_code(self) -> bool:
        """Whether all the set's runs have the same code and libraries, as they nearly always do."""
        runs = self.run_set.counted
        shown = any("same_results" in event.body for event in self.study.ledger.amendments)
        return not (shown or code.differences(runs, self.coming_code) or _mixed_versions(runs))

    def mixed_files(self, keys: set[Key], run_set: RunSet, coming: Mapping[str, str | None]) -> list[str]:
        """The files that differ between some runs, unless that was shown to move no result."""
        found = code.differences([run for run in run_set.counted if run.key in keys], coming)
        # A file's forms may be known by git's ids among these runs, and by digests in the whole set.
        in_the_set = code.differences(self.run_set.counted, coming) if found else {}
        harmless = {
            path.removeprefix("./")
            for path, forms in (*found.items(), *in_the_set.items())
            if code.is_shown_harmless(self.study, self.run_set.name, path, forms)
        }
        return [path for path in found if path.removeprefix("./") not in harmless]


class _Case:
    """One entry on one set."""

    def __init__(self, judge: Judge, entry: str, outcome: Outcome) -> None:
        self.judge, self.history, self.study, self.run_set = judge, judge.history, judge.study, judge.run_set
        self.entry, self.outcome, self.data = entry, outcome, self.history.data_of(entry)
        self.amended = self.history.hindsight_of(entry, outcome)
        self.is_as_frozen = self.run_set.registered and self.study.frozen and not self.amended

    @cached_property
    def arms(self) -> frozenset[str]:
        return self.outcome.arms if self.outcome.reached else self.history.reads_of(self.entry).arms

    @cached_property
    def keys(self) -> set[Key]:
        """The runs that it reads. For an entry that settled early, they are those of its look."""
        return keys_read(self.data, self.arms)

    @property
    def new_units(self) -> str:
        """The way out that other seeds or items give."""
        plan, begun = self.run_set.plan, self.history.begun.values()
        units = "`seeds: {draw: N}`" if plan.seeded else f"other {plan.unit_name}s"
        if any(launch["set"] == self.run_set.name for group in begun for launch in group):
            return f"register a replication on {units}"
        return f"amend the plan to {units}, which is free until a run begins"

    def known_or(self, seen: Collection[str], way_out: str) -> str:
        """A way out, with the cheaper one before it where each of the entry's comparisons has a new arm."""
        known = self.history.known_arms(self.entry).union(seen)
        if any(arms <= known for arms in self.history.reads_of(self.entry).comparisons):
            return way_out
        return f"amend the entry with `known: [{', '.join(sorted(known))}]`, or {way_out}"


def gist(outcome: Outcome) -> tuple[object, ...]:
    """What a reader takes from an outcome: its verdict, its findings, and which criteria were met."""
    return str(outcome), outcome.findings, [result.state for result in outcome.results]


def _amended_after_results(case: _Case, standing: Standing) -> None:
    standing.hindsight = hindsight = case.amended
    if hindsight and hindsight.original:
        way_out = "leave it as it was, and add the new claim as a new entry, with a replication"
        standing.bar(hindsight.label, way_out=way_out)
        standing.remarks.append(f"under the original rule: {hindsight.original_text}")
    elif hindsight:
        standing.bar(hindsight.label, way_out=case.known_or(hindsight.arms, case.new_units))


def _shown_by_earlier_runs(case: _Case, standing: Standing) -> None:
    if not case.is_as_frozen or not (found := case.judge.foreknowledge.of(case.entry)):
        return
    units = f"{case.run_set.plan.unit_name}s"
    if seen := found.any_seed | found.same_units:
        standing.hindsight = Hindsight(ADDED, found.version, arms=frozenset(seen))
        way_out = case.known_or(seen, _NEW_LEVELS if found.any_seed else case.new_units)
        standing.bar(standing.hindsight.label, seen[min(seen)], way_out)
    if found.chosen_by:
        cause = f"{found.chosen_by[0]} chose among runs of this code on the same {units}"
        standing.bar(SPENT, cause, case.new_units)
    if standing.labels:
        return
    standing.remarks += found.few_levels.values()
    if arms := found.in_doubt:
        standing.risks.append(
            f"{arms[min(arms)]}. If those are over a fifth of the entry's, it will be shown as added after "
            f"results. Way out: {case.known_or(arms, _NEW_LEVELS)}."
        )
    if arms := found.if_same_script:
        standing.risks.append(
            f"{arms[min(arms)]} had the same settings and {units}. If it had the same code too, this will be "
            f"shown as added after results. Way out: {case.known_or(arms, case.new_units)}."
        )
    if found.shared_with:
        others = listing(sorted(found.shared_with))
        standing.remarks.append(
            f"before this entry was frozen, {others} had run some of its code on the same {units}"
        )


def _taken_as_known(case: _Case, standing: Standing) -> None:
    """An entry confirms given its `known` arms, provided that some arm of each comparison is new."""
    if not case.is_as_frozen or not (known := case.history.known_arms(case.entry)):
        return
    reads = case.history.reads_of(case.entry)
    standing.given = sorted(known & reads.arms)
    if old := [arms for arms in reads.comparisons if arms and arms <= known]:
        standing.hindsight = Hindsight(ADDED, case.history.registered_by(case.entry, reads.arms), arms=old[0])
        cause = f"one of its comparisons reads only {listing(sorted(old[0]))}, which it takes as known"
        standing.bar(standing.hindsight.label, cause, "move that comparison to an exploratory entry")


def _finished_elsewhere(case: _Case, standing: Standing) -> None:
    """A lost run beyond its look may have refuted an entry that settled, so all its arms' runs count."""
    lost, awaited = case.history.absent_runs

    def named(keys: Iterable[Key]) -> list[str]:
        levels = set(combinations(case.data.plan.grid_of(case.run_set.name)))
        ours = (key for key in dict.fromkeys(keys) if key.arm in case.arms and key.levels in levels)
        return [case.run_set.plan.name_of(*key) for key in ours]

    if absent := named(lost + awaited if case.outcome.reached else lost):
        cause = f"{listing(absent, 3)} had finished before, with results that are not here to be scored"
        standing.bar(RERUN, cause, _RESTORE)
    elif away := named(awaited):
        standing.risks.append(
            f"{listing(away, 3)} had finished elsewhere. Made again with any other result, they count as a "
            f"rerun. Way out: {_RESTORE}."
        )


def _made_again(case: _Case, standing: Standing) -> None:
    """Runs may be retracted and made again, provided that the first attempts give the same."""
    if not (case.run_set.registered and (attempts := case.history.first_attempts)):
        return
    outcome, first_data = case.outcome, case.history.data_of(case.entry, run_set=attempts)
    first = outcome_on(case.history.rules, case.entry, first_data)
    counted = {run.id for run in case.run_set.counted}
    redone = {run.key for run in attempts.attempts if run.id not in counted}
    if case.keys.isdisjoint(redone) and not any(key.arm in first.arms - case.arms for key in redone):
        return
    if not outcome.reached:
        standing.risks.append(
            "Finished runs were set aside. It counts as a rerun unless it comes out as on the first "
            f"attempts. Way out: {case.new_units}."
        )
    if outcome.reached or first.reached:
        standing.on_first_attempts = first
        standing.remarks.append(
            f"on the first attempts: {first if first.reached else f'no verdict ({first.reason})'}"
        )
    if not outcome.reached:
        return
    if gist(first) != gist(outcome):
        standing.bar(RERUN)
    elif _holds_clearly(case, outcome, case.data) and not _holds_clearly(case, first, first_data):
        standing.bar(RERUN, "the first attempts would not have confirmed it")
    elif not same_figures(first, outcome) and not _settled_on_its_own_runs(case):
        standing.bar(RERUN, "its look was settled by other attempts than those that it reads")


def _holds_clearly(case: _Case, outcome: Outcome, data: Data) -> bool:
    """Whether every criterion is clearly met, with any missing rows at their worst."""
    rules = case.history.rules
    if outcome.missed or not all(is_clear(rules, result, data) for result in outcome.results):
        return False
    missing = missing_of(rules, case.entry, data, outcome)
    return not missing or missing.holds is not False


def _settled_on_its_own_runs(case: _Case) -> bool:
    """True too if it did not stop early."""
    schedule, size = case.run_set.schedule, case.history.settled_at(case.entry)
    if not (schedule and size):
        return True
    [look] = (event.body for event in schedule.taken if event.body["size"] == size)
    # Before format 3 a look went by the first attempts alone, whichever runs it names.
    return look["format"] >= 3 and all(case.run_set.runs[key].id in look["runs"] for key in case.keys)


def _stopped_at_a_look(case: _Case, standing: Standing) -> None:
    """Runs beyond an entry's look cannot change its verdict, but a pass that they refute confirms nothing."""
    schedule, outcome = case.run_set.schedule, case.outcome
    if not schedule or case.entry not in schedule.latest:
        return
    size, state = schedule.latest[case.entry]
    if not state["settled"]:
        if "reason" in state:
            standing.remarks.append(f"it could not settle at {size} seeds: {state['reason']}")
        return
    standing.remarks.append(
        f"it settled at {size} of {schedule.plan.looks[-1]} seeds. Its figures and intervals are not "
        "adjusted for that, and may overstate"
    )
    if not outcome.reached:
        return
    if any(key.arm in outcome.arms for key in case.run_set.missing):
        standing.risks.append("Its arms run on for other entries, and those runs could still refute it.")
    # Retracting the later runs, or making them again, does not unsay what they showed.
    for run_set in filter(None, (case.run_set, case.history.first_attempts)):
        later, beyond = _beyond_the_look(case, run_set, size)
        if gist(beyond) != gist(outcome):
            which = "seeds" if run_set is case.run_set else "seeds, as they first finished,"
            standing.bar(LATER_RUNS_DISAGREE, f"on {later} {which} it would come out otherwise: {beyond}")
            return


def _beyond_the_look(case: _Case, run_set: RunSet, size: int) -> tuple[int, Outcome]:
    """The most seeds that give a verdict on runs of one code, at a look or between two, and that outcome."""
    made = Counter(arm for arm, _ in {(key.arm, key.unit) for key in run_set.runs})
    for later in range(min((made[arm] for arm in case.arms), default=0), size, -1):
        data = case.history.data_of(case.entry, run_set=run_set, look=later)
        outcome = outcome_on(case.history.rules, case.entry, data)
        if outcome.reached and not case.judge.mixed_files(keys_read(data, outcome.arms), run_set, {}):
            return later, outcome
    return size, case.outcome


def _rests_on_a_choice(case: _Case, standing: Standing) -> None:
    """An arm that takes its settings from a decision or a search needs that to come out as it did."""
    plan, run_set = case.run_set.plan, case.run_set
    # Runs that were imported, or piloted before the decision, took no settings from it.
    took_settings = run_set.registered or any("chosen" in run.manifest for run in run_set.counted)
    if not (plan.decisions and took_settings):
        return
    sources = {plan.arms[arm].settings_from for arm in case.arms if arm in plan.arms}
    for source in sorted(filter(None, sources)):
        if not (choice := case.study.choices.get(source)):
            standing.remarks.append(f"it waits for {source} to be recorded")
            continue
        rests, chose = f"it rests on {source}, which chose", choice["option"]
        if not is_search(case.study, source):
            if (option := case.judge.decided_now(source)) == chose:
                standing.remarks.append(f"{rests} {chose}")
            else:
                state = f"now chooses {option}" if option else "has no verdict now"
                standing.bar(DECISION_CHANGED, f"{rests} {chose} and {state}")
        elif (now := case.judge.searched_now(source)) and now["choice"] == choice:
            chose = f"a trial for each {choice['per']}" if "per" in choice else chose
            bad = f", where {bad_trials(now['bad'], now['crashed'], now['trials'])}" if now["bad"] else ""
            standing.remarks.append(f"{rests} {chose}{bad}")
        else:
            state = "now chooses other settings" if now else "has no choice now"
            standing.bar(DECISION_CHANGED, f"{rests} {chose} and {state}")


def _decided_now(study: Study, decision: str) -> str | None:
    """The option that another study's decision takes on its present runs. Once retired, it has its record."""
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
    old = history.records_of(entry, outcome).old
    return old.entry.get("decision") if old else outcome.decision


def _mixed_code(case: _Case, standing: Standing) -> None:
    judge, run_set = case.judge, case.run_set
    if judge.has_one_code:
        return
    lacks_runs = not case.outcome.reached and not case.keys <= run_set.runs.keys()
    files = judge.mixed_files(case.keys, run_set, judge.coming_code if lacks_runs else {})
    if not files:
        _shown_to_give_the_same(case, standing)
    elif _left_the_plans_code(case.study, files) and not judge.mixed_files(case.keys, run_set, {}):
        standing.risks.append(f"It is mixed code if its further runs read {listing(files, 4)}.")
    else:
        way_out = (
            f"if the change moves no result, `{case.study.command('amend')} --same-results --reason ...`"
        )
        standing.bar(MIXED_CODE, f"its runs differ in {listing(files, 4)}", way_out)
    runs = [run for run in run_set.counted if run.key in case.keys]
    if case.outcome.reached and (versions := _mixed_versions(runs)):
        standing.remarks.append(f"its runs had mixed versions: {'; '.join(versions)}")


def _left_the_plans_code(study: Study, files: list[str]) -> bool:
    """Whether an amendment took them out of `code`, so that they count only if a run reads them."""
    patterns, paths = study.plan.code, {file.removeprefix("./") for file in files}
    narrowed = patterns and any(version.snapshot.plan.code != patterns for version in study.ledger.versions)
    if not narrowed or any(path.endswith(".py") or not code.is_file(path) for path in paths):
        return False
    return paths.isdisjoint(files_matching(study.root, *patterns))


def _shown_to_give_the_same(case: _Case, standing: Standing) -> None:
    """New code may have been fitted to an arm that had no runs, with the other arms' results in view."""
    by_set = (event.body.get("same_results", {}) for event in case.study.ledger.amendments)
    showings = list(filter(None, (shown.get(case.run_set.name) for shown in by_set)))
    places = {(key.arm, key.levels) for key in case.keys}
    for shown in showings:
        if any((arm, tuple(sorted(levels.items()))) in places for arm, levels in shown["unchecked"]):
            standing.given = sorted({*standing.given, *(arm for arm, _ in places if arm in shown["seen"])})
    if showings and case.history.reads_of(case.entry).columns_of_kind("time"):
        standing.remarks.append("it reads times, which were not compared between the versions of its code")


def _mixed_versions(runs: list[StoredRun]) -> list[str]:
    found: dict[str, set[str]] = defaultdict(set)
    for library, version in {pair for run in runs for pair in (run.manifest["versions"] or {}).items()}:
        found[library].add(version)
    found.pop("pytest-prereg", None)  # it stores results, and computes none
    return [f"{name} {' and '.join(sorted(found[name]))}" for name in sorted(found) if len(found[name]) > 1]


def _missing_rows(case: _Case, standing: Standing) -> None:
    standing.remarks += uneven_rows(case.data, case.outcome)
    standing.missing = missing = missing_of(case.history.rules, case.entry, case.data, case.outcome)
    if missing:
        standing.remarks.append(missing.words)
        if missing.holds is False:
            standing.bar(MISSING_ROWS)


def _too_many_excluded(case: _Case, standing: Standing) -> None:
    """Each rule has its own allowance, and together they may take no more than the largest of these."""
    plan, name = case.data.plan, case.run_set.name
    for arm in sorted(case.arms) if case.outcome.reached else ():
        if not (excluded := case.data.excluded(arm)):
            continue
        units = plan.units_of(name).get(arm) or case.run_set.units[arm]
        planned = len(units) * len(combinations(plan.grid_of(name)))
        by_rule = Counter(run.rule for run in excluded)
        allowances = {rule: plan.exclusions[rule].allowance(planned) for rule in by_rule}
        taken = len({run.key for run in excluded})
        if taken > max(allowances.values()) or any(by_rule[rule] > allowances[rule] for rule in by_rule):
            cause = f"the exclusion rules keep {planned - taken} of {count(planned, 'run')} of {arm}"
            standing.bar(TOO_MANY_EXCLUDED, cause)


def _reads_outside_the_freeze(case: _Case, standing: Standing) -> None:
    readings = case.history.rules.readings(case.entry, case.data) if case.outcome.reached else ()
    if outside := sorted(reading.what for reading in readings if reading.outside):
        standing.bar(OUTSIDE, f"its rules read {listing(outside, 3)}")


CHECKS = (
    _amended_after_results,  # changed after results, added after results
    _shown_by_earlier_runs,  # added after results, units spent
    _taken_as_known,  # given ARM, added after results
    _finished_elsewhere,  # rerun after results
    _made_again,  # rerun after results
    _stopped_at_a_look,  # later runs disagree
    _rests_on_a_choice,  # decision changed
    _mixed_code,  # mixed code, given ARM
    _missing_rows,  # missing rows
    _too_many_excluded,  # too many excluded
    _reads_outside_the_freeze,  # reads outside the freeze
)
"""Each with the labels that it may give, in the order in which a standing lists them."""


def forecast(study: Study, run_sets: Collection[str] | None = None) -> dict[str, list[str]]:
    """What will cost entries their standing on some registered sets, by default all but a gate's candidates.

    Each heading names a cost and its entries, and has sentences on the cause and the cheapest way out.
    """
    found: dict[str, list[str]] = {}
    names = study.plan.registered_sets
    if run_sets is not None:
        names = [name for name in (*names, *study.candidates) if name in run_sets]
    if study.frozen and names:
        with suppress(PreregError):  # a fault, which scoring reports
            elsewhere = launches.find_elsewhere(study)  # the next run will put these on record
            for name in names:
                found |= _costs(PlanHistory(study, set_to_score(study, name), also_seen=elsewhere))
    return found


def forecast_for_a_pilot(study: Study, run_set: str) -> dict[str, list[str]]:
    """The same for a pilot or a rehearsal of a draft, which may show the levels that its claims are over."""
    plan, keys = study.plan, {}
    alike = any(plan.settings_of(run_set, arm) == plan.settings_of(CONFIRMATORY, arm) for arm in plan.arms)
    if study.frozen or (run_set == REHEARSAL and not alike):
        return {}
    with suppress(PreregError):  # a fault of the rules, which the freeze reports
        rules = study.load_rules()
        for entry in (name for name, spec in plan.hypotheses.items() if spec.confirms):
            for query in chain(*planned_reads(rules, entry, plan).queries):
                if query.over:
                    keys[entry] = query.over.key
    if not keys:
        return {}
    advice = (
        f"If these runs have over a fifth of the levels of {listing(sorted(set(keys.values())))} that an "
        "entry is tested on, its results will have been known. Way out: stop now, and either freeze first, "
        f"or give the set {run_set} other levels or fewer."
    )
    return {f"May not confirm: {', '.join(keys)}": [advice]}


def _costs(history: PlanHistory) -> dict[str, list[str]]:
    judge, name = Judge(history), history.run_set.name
    advice: dict[str, dict[str, list[str]]] = defaultdict(dict)  # by cost, and then by entry
    for entry in history.study.plan.hypotheses:
        outcome = outcome_on(history.rules, entry, history.data_of(entry))
        standing = judge.assess(entry, history.held_to_looks(entry, outcome))
        for label, sentences in standing.advice.items():
            advice[f"Shown as {label}"][entry] = sentences
        if standing.given and not standing.labels:
            advice[f"Shown as given {listing(standing.given)}"][entry] = []
        if standing.risks:
            advice["May not confirm"][entry] = standing.risks
    for gone in (*history.withdrawn_entries(), *(f"the set {one}" for one in history.withdrawn_sets())):
        advice[f"Shown as {WITHDRAWN} after results"][gone] = []
    place = "" if name == CONFIRMATORY else f" in the set {name}"
    return {
        f"{cost}{place}: {', '.join(by_entry)}": list(dict.fromkeys(chain(*by_entry.values())))
        for cost, by_entry in advice.items()
    }
