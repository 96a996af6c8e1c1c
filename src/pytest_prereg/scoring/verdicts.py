"""Scores a run set: each entry's outcome, its standing, and whether it still matches its record."""

import sys
from dataclasses import dataclass, field
from typing import Any

from ..errors import MISS, OK, UNTRUSTED, PreregError
from ..plan.schema import CONFIRMATORY, REHEARSAL, Entry
from ..project import audit, disclosures
from ..project.study import Study
from ..project.trust import Fault, Kind
from ..rules.arrays import Data, Excluded
from ..rules.outcome import INCOMPLETE, NO_VERDICT, PENDING, Outcome, difference, outcome_on, same_figures
from ..rules.rulebook import Rulebook
from ..storage.format import RecordedEntry
from ..storage.runsets import RunSet
from .editions import Editions
from .hindsight import Hindsight, withdrawn_entries, withdrawn_sets
from .records import record_of
from .standing import Judge, Standing
from .stopping import held_to_looks
from .tryout import IMPURE, first_mistake


@dataclass
class Judgement:
    """One entry on one set."""

    name: str
    entry: Entry
    outcome: Outcome
    data: Data
    """The runs as this entry reads them."""
    standing: Standing = field(default_factory=Standing)
    record: RecordedEntry | None = None
    """What the ledger holds for this entry, under this rule and on these runs."""
    superseded: list[str] = field(default_factory=list)
    """The verdicts that were recorded under another rule, on other runs or with other figures."""
    mismatch: str | None = None
    """How the outcome differs from its record."""
    settled_at: int | None = None
    """The seeds of the look that settled it, if one did."""

    @property
    def hindsight(self) -> Hindsight | None:
        return self.standing.hindsight

    @property
    def text(self) -> str:
        return NO_VERDICT if self.mismatch else str(self.outcome)

    @property
    def text_in_full(self) -> str:
        if self.settled_at and self.outcome.reached:
            return f"{self.text}, settled at {self.settled_at} of {self.data.plan.looks[-1]} seeds"
        return self.text

    @property
    def selects(self) -> bool:
        """Whether it is a decision that expects no option. That predicts nothing, so it confirms nothing."""
        return self.outcome.decision is not None and not any(
            result.trace.asserts for result in self.outcome.results
        )

    @property
    def firmness(self) -> dict[str, Any] | None:
        return self.record["firmness"] if self.record and self.outcome.reached else None


@dataclass
class Score:
    """All the entries of a study on one set."""

    study: Study
    run_set: RunSet
    judgements: dict[str, Judgement]
    faults: list[Fault]
    data: Data
    withdrawn: dict[str, Hindsight] = field(default_factory=dict)
    withdrawn_sets: dict[str, dict[str, Outcome]] = field(default_factory=dict)
    excluded: list[Excluded] = field(default_factory=list)
    called: Rulebook | None = None
    """None if the faults kept the rules from being called at all."""

    @property
    def rules(self) -> Rulebook:
        """The rules whose criteria the results name."""
        assert self.called
        return self.called

    @property
    def preview(self) -> bool:
        return self.run_set.name == self.study.plan.preview

    @property
    def record_command(self) -> str:
        return self.study.command("record", self.run_set.name)

    def void(self, faults: list[Fault]) -> None:
        """Take back every verdict, for faults that came to light after the scoring."""
        self.faults += faults
        for judgement in self.judgements.values():
            judgement.outcome = Outcome(NO_VERDICT)

    def standing_of(self, judgement: Judgement) -> str:
        """An entry's standing in words. Only plain 'confirmatory' and 'replication' count as confirmation."""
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
        return ", ".join(words + labels)

    @property
    def in_brief(self) -> str:
        """Every verdict in one line, with whatever keeps it from having the set's standing."""
        parts = []
        for name, judgement in self.judgements.items():
            labels = judgement.standing.labels
            if not judgement.entry.confirms:
                labels = [judgement.entry.kind, *labels]
            elif judgement.selects:
                labels = ["selection", *labels]
            parts.append(
                f"{name} {judgement.text_in_full} ({', '.join(labels)})"
                if labels
                else f"{name} {judgement.text_in_full}"
            )
        return "; ".join(parts + [f"{name} {gone.label}" for name, gone in self.withdrawn.items()])

    def confirms(self, judgement: Judgement) -> bool:
        """Whether this is a complete pass of a prediction that was frozen before the results."""
        predicted = self.run_set.registered and judgement.entry.confirms and not judgement.standing.labels
        predicted = predicted and not judgement.selects
        return predicted and judgement.outcome.reached and not judgement.outcome.missed and not self.faults

    def needs_record(self, judgement: Judgement) -> bool:
        return self.run_set.registered and judgement.outcome.missed and judgement.record is None

    def status(self, *, strict: bool = False) -> int:
        judgements = self.judgements.values()
        if self.faults:
            return UNTRUSTED
        if not strict:
            return MISS if any(map(self.needs_record, judgements)) else OK
        if self.withdrawn or self.withdrawn_sets or not any(one.entry.confirms for one in judgements):
            return MISS
        return OK if all(map(self._satisfies_strict, judgements)) else MISS

    def _satisfies_strict(self, judgement: Judgement) -> bool:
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
    def withdrawals(self) -> list[str]:
        """A sentence for each entry and each set that left the plan after results."""
        lines = [
            f"{name} was {gone.label}. Under its rule: {gone.original_text}"
            for name, gone in self.withdrawn.items()
        ]
        for name, outcomes in self.withdrawn_sets.items():
            verdicts = "; ".join(f"{entry} {outcome}" for entry, outcome in outcomes.items())
            lines.append(f"the registered set {name} was withdrawn after results. It gave: {verdicts}")
        return lines

    def to_json(self) -> dict[str, Any]:
        return {
            "runs": self.run_set.name,
            "standing": self.run_set.standing,
            "preview": self.preview,
            "frozen": self.study.frozen,
            "hypotheses": {name: self._entry_json(judgement) for name, judgement in self.judgements.items()},
            "withdrawn": {name: _hindsight_json(gone) for name, gone in self.withdrawn.items()},
            "withdrawn_sets": {
                name: {entry: outcome.to_json() for entry, outcome in outcomes.items()}
                for name, outcomes in self.withdrawn_sets.items()
            },
            "disclosures": self.disclosures,
            "faults": [fault.text for fault in self.faults],
        }

    def _entry_json(self, judgement: Judgement) -> dict[str, Any]:
        standing = judgement.standing
        outcome = Outcome(NO_VERDICT, reason=judgement.mismatch) if judgement.mismatch else judgement.outcome
        document = {
            "kind": judgement.entry.kind,
            "claim": judgement.entry.claim,
            "standing": self.standing_of(judgement),
            "confirms": self.confirms(judgement),
            "recorded": judgement.record is not None,
            **outcome.to_json(),
        }
        if judgement.firmness:
            document["firmness"] = judgement.firmness
        if judgement.settled_at:
            document["settled_at"] = judgement.settled_at
        if standing.remarks:
            document["remarks"] = standing.remarks
        if standing.hindsight:
            document |= _hindsight_json(standing.hindsight)
        if standing.on_first_attempts:
            document["first_attempts"] = _earlier_json(standing.on_first_attempts)
        return document


def _earlier_json(outcome: Outcome) -> dict[str, Any]:
    return (
        dict(outcome.to_json())
        if outcome.reached
        else {"verdict": "not computable", "reason": outcome.reason}
    )


def _hindsight_json(hindsight: Hindsight) -> dict[str, Any]:
    if hindsight.original is None:
        return {"after_results": hindsight.how}
    return {"after_results": hindsight.how, "original": _earlier_json(hindsight.original)}


def score(study: Study, name: str | None = None, *, faults: list[Fault] | None = None) -> Score:
    """The verdicts of a run set, by default the confirmatory one or its preview.

    `faults` are the study's, for a caller that has found them already. With any, no rule is called.
    """
    run_set = study.run_set(name)
    faults = audit.faults_of(study) if faults is None else list(faults)
    if run_set.name == REHEARSAL:
        faults += audit.run_faults(study, run_set)
    if sys.flags.optimize:  # the libraries that rules call would lose their own checks
        faults.append(
            Fault(Kind.RULE, "Python runs with -O or PYTHONOPTIMIZE, which drops asserts. Run without.")
        )
    if not faults:
        try:
            rules = study.load_rules()
        except PreregError as error:
            faults.append(Fault(Kind.RULE, str(error)))
        else:
            return _call_the_rules(study, run_set, rules)
    data, entries = Data(run_set), study.plan.hypotheses
    judgements = {name: Judgement(name, entry, Outcome(NO_VERDICT), data) for name, entry in entries.items()}
    return Score(study, run_set, judgements, faults, data)


def _outcome(study: Study, rules: Rulebook, name: str, data: Data) -> Outcome:
    outcome, run_set = outcome_on(rules, name, data), data.run_set
    if outcome.reached and not same_figures(outcome, outcome_on(rules, name, data)):
        return Outcome(NO_VERDICT, reason=IMPURE)
    untried = outcome.verdict != NO_VERDICT and not (study.frozen and run_set.attempts)
    if untried and (mistake := first_mistake(study, name)):
        return Outcome(NO_VERDICT, reason=mistake)
    if outcome.verdict == INCOMPLETE and not run_set.attempts:
        return Outcome(PENDING, reason=f"{run_set.name} has no runs yet", arms=outcome.arms)
    return outcome


def _call_the_rules(study: Study, run_set: RunSet, rules: Rulebook) -> Score:
    editions = Editions(study, run_set)
    judge = Judge(editions, rules)
    scored = Score(study, run_set, {}, [], Data(run_set), called=rules)
    excluded: dict[Excluded, None] = {}
    for name, entry in study.plan.hypotheses.items():
        data = editions.data_of(name)
        outcome = held_to_looks(editions, name, _outcome(study, rules, name, data))
        record, superseded = record_of(editions, name, outcome)
        standing, settled_at = judge.standing_of(name, outcome, data), editions.settled_at(name)
        judgement = Judgement(name, entry, outcome, data, standing, record, superseded, settled_at=settled_at)
        scored.judgements[name] = judgement
        if outcome.verdict == NO_VERDICT:
            way_out = f" Mend the rule, then `{study.command('amend')} --reason ...`." if study.frozen else ""
            scored.faults.append(Fault(Kind.RULE, f"{name}: {outcome.reason}{way_out}"))
        if record and (mismatch := difference(record, outcome.to_json(estimates=False), by_name=False)):
            judgement.mismatch = mismatch
            text = (
                f"{name}: the recorded verdict no longer comes out: {mismatch}. If an upgrade caused this, "
                f"supersede the record with `{scored.record_command} --reason ...`."
            )
            scored.faults.append(Fault(Kind.MOVED_RECORD, text))
        if outcome.reached:
            excluded |= dict.fromkeys(run for arm in outcome.arms for run in data.excluded(arm))
        if data.plan is run_set.plan:
            scored.data = data
    scored.excluded = sorted(excluded)
    scored.withdrawn = withdrawn_entries(editions)
    if run_set.name == CONFIRMATORY:
        scored.withdrawn_sets = withdrawn_sets(editions)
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
    return [score(study, name, faults=[]) for name in names if name != first.run_set.name]
