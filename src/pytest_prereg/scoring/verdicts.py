"""Scores a run set: each entry's outcome, its standing, and whether it still matches its record."""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..errors import MISS, OK, UNTRUSTED, PreregError, listing
from ..plan.schema import CONFIRMATORY, REHEARSAL, REPLICATION, Entry
from ..project import audit, disclosures
from ..project.candidates import set_to_score
from ..project.study import Study
from ..project.trust import Fault, Kind
from ..rules.clarity import is_clear
from ..rules.data import Data, Excluded
from ..rules.outcome import (
    INCOMPLETE,
    NO_VERDICT,
    NOT_REPLICATED,
    PASS,
    PENDING,
    Outcome,
    difference,
    outcome_on,
    same_figures,
)
from ..rules.rulebook import Result, Rulebook
from ..storage.runsets import RunSet
from .history import Hindsight, OldRecord, PlanHistory, Records
from .search import SearchedArm, selections
from .soundness import Soundness, soundness_of
from .standing import Judge, Standing
from .tryout import IMPURE, first_mistake


@dataclass(frozen=True)
class Verdict:
    """An entry's verdict, as every output words it."""

    word: str
    decision: str | None = None
    missed: bool = False
    clear: bool | None = None
    """None where nothing was met or missed: with no verdict, and for a decision that expects no option."""
    settled: tuple[int, int] | None = None
    """The seeds of the look that settled it, and those planned."""

    def __str__(self) -> str:
        text = self.word if self.decision is None else f"{self.word}: {self.decision}"
        qualifiers = ["not as expected"] if self.missed and self.decision is not None else []
        if self.clear is False and self.word == PASS:
            text = "weak pass"
        elif self.clear is False:
            qualifiers.append("inconclusive" if self.missed else "weak")
        if qualifiers:
            text += f" ({', '.join(qualifiers)})"
        return text + (", settled at {} of {} seeds".format(*self.settled) if self.settled else "")


@dataclass
class Judgement:
    """One entry on one set."""

    name: str
    entry: Entry
    outcome: Outcome
    """What today's methods give. `verdict` is what stands."""
    data: Data
    """The runs as this entry reads them."""
    rules: Rulebook | None = None
    standing: Standing = field(default_factory=Standing)
    records: Records = field(default_factory=Records)
    mismatch: str | None = None
    """How the outcome differs from what today's methods recorded."""
    settled_at: int | None = None
    """The seeds of the look that settled it, if one did."""
    withheld: bool = False
    soundness: Soundness = field(default_factory=Soundness)

    def withhold(self, outcome: Outcome) -> None:
        """Give no verdict after all, not even a recorded one."""
        self.outcome, self.withheld = outcome, True

    @property
    def hindsight(self) -> Hindsight | None:
        return self.standing.hindsight

    @property
    def recorded(self) -> bool:
        return bool(self.records.current or self.records.old)

    @property
    def contested(self) -> OldRecord | None:
        """The record of an earlier release, if today's methods give another verdict."""
        old = self.records.old
        return old if old and not self.withheld and not old.agrees_with(self.outcome) else None

    @cached_property
    def clarity(self) -> dict[Result, bool]:
        """Whether each criterion is clearly met or missed."""
        assert self.rules
        return {result: is_clear(self.rules, result, self.data) for result in self.outcome.results}

    @property
    def is_clear(self) -> bool:
        """Whether every criterion is clearly met, or some is clearly missed."""
        results = self.outcome.results
        if self.outcome.missed:
            return any(self.clarity[result] for result in results if result.state == "missed")
        return bool(results) and all(self.clarity[result] for result in results)

    @property
    def verdict(self) -> Verdict:
        outcome = self.outcome
        settled = (self.settled_at, self.data.plan.looks[-1]) if self.settled_at else None
        if self.mismatch:
            return Verdict(NO_VERDICT)
        if old := self.contested:
            clear = None if self.selects else old.missed and outcome.missed and self.is_clear
            return Verdict(old.entry["verdict"], old.entry.get("decision"), old.missed, clear, settled)
        if not outcome.reached:
            return Verdict(outcome.verdict)
        unsound = not outcome.missed and self.soundness.weakens(outcome)
        clear = None if self.selects else self.is_clear and not unsound
        return Verdict(outcome.verdict, outcome.decision, outcome.missed, clear, settled)

    @property
    def selects(self) -> bool:
        """Whether it is a decision that expects no option. That predicts nothing, so it confirms nothing."""
        return self.outcome.decision is not None and not any(
            result.trace.asserts for result in self.outcome.results
        )

    @property
    def firmness(self) -> dict[str, Any] | None:
        """The recorded one, with `release` if an earlier release computed it."""
        current, old, _ = self.records
        if self.withheld:
            return None
        if current and self.outcome.reached and not self.contested:
            return current["firmness"]
        return old.entry["firmness"] | {"release": old.release} if old else None


@dataclass
class Score:
    """All the entries of a study on one set."""

    study: Study
    run_set: RunSet
    judgements: dict[str, Judgement]
    faults: list[Fault]
    data: Data
    history: PlanHistory | None = None
    """None if the faults kept the rules from being called at all."""
    withdrawn: dict[str, Hindsight] = field(default_factory=dict)
    withdrawn_sets: dict[str, dict[str, Outcome]] = field(default_factory=dict)
    excluded: list[Excluded] = field(default_factory=list)

    @property
    def rules(self) -> Rulebook:
        """The rules whose criteria the results name."""
        assert self.history
        return self.history.rules

    @property
    def is_candidate(self) -> bool:
        return self.run_set.name in self.study.candidates

    @cached_property
    def selections(self) -> list[SearchedArm]:
        """What a search makes of each arm."""
        return [] if self.faults else selections(self.run_set)

    @property
    def covers(self) -> set[str]:
        """The sets that it tells of. A candidate's score has a line for each of the others."""
        return {self.run_set.name, *((CONFIRMATORY, *self.study.candidates) if self.is_candidate else ())}

    @property
    def preview(self) -> bool:
        return self.run_set.name == self.study.plan.preview

    @property
    def record_command(self) -> str:
        return self.study.command("record", self.run_set.name)

    def void(self) -> None:
        """Take back every verdict, for faults that came to light after the scoring."""
        for judgement in self.judgements.values():
            judgement.withhold(Outcome(NO_VERDICT))

    def standing_text(self, judgement: Judgement) -> str:
        """An entry's standing in words. Only 'confirmatory' and 'replication' count as confirmation."""
        entry, labels = judgement.entry, judgement.standing.labels
        words: list[str] = [] if entry.confirms else [entry.kind]
        if not self.run_set.registered:
            words.append(f"{self.run_set.standing} preview" if self.preview else self.run_set.standing)
        elif entry.confirms and not self.study.frozen:
            words.append("draft")
        elif judgement.selects:
            words.append("selection")
        elif entry.confirms and not labels:
            words.append(self.run_set.standing)
            if given := judgement.standing.given:
                words.append(f"given {' and '.join(given)}")
        return ", ".join(words + labels)

    def was_predicted(self, judgement: Judgement) -> bool:
        """Whether the entry makes a prediction that was frozen before these results could be known."""
        registered = self.run_set.registered and self.study.frozen and not judgement.standing.labels
        return registered and judgement.entry.confirms and not judgement.selects

    def confirms(self, judgement: Judgement) -> bool:
        """Whether this is a clear pass of such a prediction."""
        if self.faults or not self.was_predicted(judgement):
            return False
        verdict = judgement.verdict
        return bool(verdict.clear) and not verdict.missed

    def needs_record(self, judgement: Judgement) -> bool:
        return self.run_set.registered and judgement.outcome.missed and not judgement.recorded

    def status(self, *, strict: bool = False) -> int:
        judgements = list(self.judgements.values())
        if self.faults:
            return UNTRUSTED
        if not strict:
            return MISS if any(map(self.needs_record, judgements)) else OK
        if self.selections:
            return OK if self.run_set.registered and all(one.best for one in self.selections) else MISS
        # A replication need not cover every entry, unless it was cut down after results.
        judgements = [one for one in judgements if one.outcome.verdict != NOT_REPLICATED or one.hindsight]
        if self.withdrawn or self.withdrawn_sets or not any(one.entry.confirms for one in judgements):
            return MISS
        return OK if all(map(self._satisfies_strict, judgements)) else MISS

    def _satisfies_strict(self, judgement: Judgement) -> bool:
        if judgement.contested:
            return False
        if judgement.selects:
            return self.run_set.registered and not judgement.standing.labels
        if judgement.entry.confirms:
            return self.confirms(judgement)
        # An entry with an original outcome was edited after results: say, a hypothesis made exploratory.
        edited = judgement.hindsight is not None and judgement.hindsight.original is not None
        return judgement.outcome.reached and not judgement.outcome.missed and not edited

    @property
    def exclusions(self) -> list[str]:
        plan = self.study.plan
        excluded = "excluded" if self.run_set.name == CONFIRMATORY else f"excluded from {self.run_set.name}"
        return [
            f"{excluded} by the rule {rule!r}: {plan.name_of(*key)}, {why}. {plan.exclusions[rule].reason}"
            for key, rule, why in self.excluded
        ]

    @property
    def disclosures(self) -> list[str]:
        return [*disclosures.of_study(self.study), *self.exclusions]

    @property
    def withdrawn_set_notes(self) -> list[str]:
        return [
            f"the registered set {name} was withdrawn after results. It gave: "
            + "; ".join(f"{entry} {outcome}" for entry, outcome in outcomes.items())
            for name, outcomes in self.withdrawn_sets.items()
        ]


def score(study: Study, name: str | None = None, *, faults: list[Fault] | None = None) -> Score:
    """The verdicts of a run set, by default the confirmatory one or its preview.

    `faults` are the study's, for a caller that has found them already. With any, no rule is called.
    """
    run_set = set_to_score(study, name)
    faults = audit.faults_of(study) if faults is None else list(faults)
    if run_set.name == REHEARSAL:
        faults += audit.run_faults(study, run_set)
    if sys.flags.optimize:  # the libraries that rules call would lose their own checks
        faults.append(
            Fault(Kind.RULE, "Python runs with -O or PYTHONOPTIMIZE, which drops asserts. Run without.")
        )
    history = PlanHistory(study, run_set)
    try:
        rules = None if faults else history.rules
    except PreregError as error:
        rules, faults = None, [Fault(Kind.RULE, str(error))]
    if rules:
        return _call_the_rules(history)
    data, entries = Data(run_set), study.plan.hypotheses
    judgements = {name: Judgement(name, entry, Outcome(NO_VERDICT), data) for name, entry in entries.items()}
    return Score(study, run_set, judgements, faults, data)


def _outcome(study: Study, rules: Rulebook, name: str, data: Data) -> Outcome:
    outcome, run_set = outcome_on(rules, name, data), data.run_set
    if outcome.reached and not same_figures(outcome, outcome_on(rules, name, data)):
        return Outcome(NO_VERDICT, reason=IMPURE)
    has_run = run_set.attempts or (run_set.standing == REPLICATION and study.sets[CONFIRMATORY].attempts)
    is_untried = outcome.verdict != NO_VERDICT and not (study.frozen and has_run)
    if is_untried and (mistake := first_mistake(study, name)):
        return Outcome(NO_VERDICT, reason=mistake)
    lacked = sorted(outcome.arms - run_set.units.keys()) if run_set.standing == REPLICATION else []
    if outcome.verdict == INCOMPLETE and lacked:
        reason = f"{run_set.name} does not have {listing(lacked, 3)}"
        return Outcome(NOT_REPLICATED, reason=reason, arms=outcome.arms)
    if outcome.verdict == INCOMPLETE and run_set.name == CONFIRMATORY and study.plan.candidate_arm:
        return Outcome(PENDING, reason="there is no candidate yet", arms=outcome.arms)
    if outcome.verdict == INCOMPLETE and not run_set.attempts:
        return Outcome(PENDING, reason=f"{run_set.name} has no runs yet", arms=outcome.arms)
    return outcome


def _call_the_rules(history: PlanHistory) -> Score:
    study, run_set, judge = history.study, history.run_set, Judge(history)
    scored = Score(study, run_set, {}, [], Data(run_set), history)
    excluded: set[Excluded] = set()
    for name, entry in study.plan.hypotheses.items():
        data = history.data_of(name)
        outcome = history.held_to_looks(name, _outcome(study, history.rules, name, data))
        judgement = scored.judgements[name] = Judgement(name, entry, outcome, data, history.rules)
        judgement.records = records = history.records_of(name, outcome)
        judgement.standing = judge.assess(name, outcome)
        judgement.settled_at = history.settled_at(name)
        judgement.soundness = soundness_of(study.ledger, name)
        if outcome.verdict == NO_VERDICT and not records.old:
            way_out = f" Mend the rule, then `{study.command('amend')} --reason ...`." if study.frozen else ""
            scored.faults.append(Fault(Kind.RULE, f"{name}: {outcome.reason}{way_out}"))
        if records.current:
            judgement.mismatch = difference(records.current, outcome.to_json(estimates=False), by_name=False)
        if judgement.mismatch:
            text = (
                f"{name}: the recorded verdict no longer comes out: {judgement.mismatch}. If an upgrade "
                f"caused this, supersede the record with `{scored.record_command} --reason ...`."
            )
            scored.faults.append(Fault(Kind.MOVED_RECORD, text))
        if outcome.reached:
            excluded.update(*map(data.excluded, outcome.arms))
        if data.plan is run_set.plan:
            scored.data = data
    scored.excluded = sorted(excluded)
    scored.withdrawn, scored.withdrawn_sets = history.withdrawn_entries(), history.withdrawn_sets()
    return scored


def further_scores(first: Score) -> list[Score]:
    """The other sets that every scoring checks, so that no miss, record or unmade replication sits unseen."""
    study = first.study
    if first.faults:
        return []
    recorded = {event.body["set"] for event in study.ledger.records}
    names = [
        name
        for name, run_set in study.sets.items()
        if (run_set.registered and (run_set.attempts or name != CONFIRMATORY))
        or (name in recorded and not any(run.manifest["ledger"] for run in run_set.attempts))
    ]
    return [score(study, name, faults=[]) for name in names if name not in first.covers]
