"""Scores a run set: each entry's outcome, its standing, and how it stands to what the ledger recorded."""

from dataclasses import dataclass, field
from typing import Any

from ..errors import MISS, OK, UNTRUSTED, PreregError
from ..plan.schema import CONFIRMATORY, RETROSPECTIVE, Entry
from ..project import disclosures
from ..project.study import Study
from ..rules.arrays import Data, Excluded
from ..rules.outcome import INCOMPLETE, NO_VERDICT, PENDING, Outcome, conclude, difference, same_figures
from ..rules.rulebook import Rulebook, optimised
from ..storage.ledger import Event
from ..storage.runsets import RunSet
from .hindsight import Hindsight, History, same_entry
from .tryout import IMPURE, first_mistake


@dataclass
class Verdict:
    name: str
    entry: Entry
    outcome: Outcome
    hindsight: Hindsight | None = None
    record: dict[str, Any] | None = None
    """What the ledger holds for this entry, under this rule and on these runs."""
    superseded: list[str] = field(default_factory=list)
    """Verdicts that were recorded under another rule, on other runs or with other figures."""
    mismatch: str | None = None
    """How the outcome differs from its record."""

    @property
    def text(self) -> str:
        return NO_VERDICT if self.mismatch else str(self.outcome)

    @property
    def firmness(self) -> dict[str, Any] | None:
        return self.record.get("firmness") if self.record and self.outcome.reached else None


@dataclass
class Score:
    study: Study
    run_set: RunSet
    verdicts: dict[str, Verdict]
    faults: list[str]
    """What keeps all the verdicts, or some, from being trusted."""
    data: Data
    withdrawn: dict[str, Hindsight] = field(default_factory=dict)
    excluded: list[Excluded] = field(default_factory=list)
    called: Rulebook | None = None
    """None if the faults kept the rules from being called at all."""

    @property
    def ruled(self) -> bool:
        return self.called is not None

    @property
    def rules(self) -> Rulebook:
        """Those whose criteria the results name."""
        assert self.called
        return self.called

    @property
    def preview(self) -> bool:
        return self.run_set.name == self.study.plan.preview

    @property
    def record_command(self) -> str:
        name = self.run_set.name
        return f"prereg record {self.study.name}" + f" --runs {name}" * (name != CONFIRMATORY)

    @property
    def all_faults(self) -> list[str]:
        return self.faults + [
            f"{name}: the recorded verdict no longer comes out: {verdict.mismatch}. If an upgrade caused "
            f"this, supersede the record with `{self.record_command} --reason ...`."
            for name, verdict in self.verdicts.items()
            if verdict.mismatch
        ]

    def standing_of(self, verdict: Verdict) -> str:
        """An entry's standing in words. Only plain 'confirmatory' and 'replication' count as confirmation."""
        standing = self.run_set.standing
        words = [f"{standing} preview" if self.preview else standing]
        if not verdict.entry.confirms:
            words = [verdict.entry.kind] if self.run_set.registered else [verdict.entry.kind, *words]
        elif self.run_set.registered and not self.study.frozen:
            words = ["draft"]
        elif self.run_set.registered and verdict.hindsight:
            words = []
        return ", ".join(words + ([verdict.hindsight.label] if verdict.hindsight else []))

    @property
    def in_brief(self) -> str:
        """Every verdict in one line, with whatever keeps it from having the set's standing."""
        parts = []
        for name, verdict in self.verdicts.items():
            labels: list[str] = [verdict.entry.kind] * (not verdict.entry.confirms)
            labels += [verdict.hindsight.label] if verdict.hindsight else []
            parts.append(f"{name} {verdict.text}" + f" ({', '.join(labels)})" * bool(labels))
        return "; ".join(parts + [f"{name} {gone.label}" for name, gone in self.withdrawn.items()])

    def confirms(self, verdict: Verdict) -> bool:
        """Whether this is a complete pass of a prediction that was frozen before the results."""
        predicted = self.run_set.registered and verdict.entry.confirms and not verdict.hindsight
        return predicted and verdict.outcome.reached and not verdict.outcome.missed and not self.all_faults

    def needs_record(self, verdict: Verdict) -> bool:
        return self.run_set.registered and verdict.outcome.missed and verdict.record is None

    def status(self, *, strict: bool = False) -> int:
        verdicts = self.verdicts.values()
        if self.all_faults:
            return UNTRUSTED
        if strict:
            predictions = [self.confirms(v) for v in verdicts if v.entry.confirms]
            others = all(v.outcome.reached and not v.outcome.missed for v in verdicts)
            unchanged = not self.withdrawn and all(v.entry.confirms or not _changed(v) for v in verdicts)
            return OK if predictions and all(predictions) and others and unchanged else MISS
        return MISS if any(map(self.needs_record, verdicts)) else OK

    @property
    def exclusions(self) -> list[str]:
        plan, where = self.study.plan, f" from {self.run_set.name}" * (self.run_set.name != CONFIRMATORY)
        return [
            f"excluded{where} by the rule {rule!r}: {plan.name_of(arm, unit)}, {why}. "
            + plan.exclusions[rule].reason
            for arm, unit, rule, why in self.excluded
        ]

    @property
    def disclosures(self) -> list[str]:
        return [*disclosures.of_study(self.study), *self.exclusions]

    def to_json(self) -> dict[str, Any]:
        return {
            "runs": self.run_set.name,
            "standing": self.run_set.standing,
            "preview": self.preview,
            "frozen": self.study.frozen,
            "hypotheses": {name: self._entry_json(verdict) for name, verdict in self.verdicts.items()},
            "withdrawn": {name: _hindsight_json(gone) for name, gone in self.withdrawn.items()},
            "disclosures": self.disclosures,
            "faults": self.all_faults,
        }

    def _entry_json(self, verdict: Verdict) -> dict[str, Any]:
        document = {"kind": verdict.entry.kind, "claim": verdict.entry.claim}
        return document | {
            "standing": self.standing_of(verdict),
            "confirms": self.confirms(verdict),
            "recorded": verdict.record is not None,
            **(
                Outcome(NO_VERDICT, reason=verdict.mismatch) if verdict.mismatch else verdict.outcome
            ).to_json(),
            **({"firmness": verdict.firmness} if verdict.firmness else {}),
            **(_hindsight_json(verdict.hindsight) if verdict.hindsight else {}),
        }


def _changed(verdict: Verdict) -> bool:
    """An entry that had a verdict of its own before it was edited: say, a hypothesis made exploratory."""
    return verdict.hindsight is not None and verdict.hindsight.original is not None


def _hindsight_json(hindsight: Hindsight) -> dict[str, Any]:
    original = hindsight.original
    if original is None:
        return {"after_results": hindsight.how}
    before = (
        original.to_json() if original.reached else {"verdict": "not computable", "reason": original.reason}
    )
    return {"after_results": hindsight.how, "original": before}


def score(study: Study, name: str | None = None) -> Score:
    """The verdicts of a run set, by default the confirmatory one or its preview."""
    run_set = study.run_set(name)
    data = Data(run_set)
    entries = study.plan.hypotheses
    faults = optimised() + study.faults
    try:
        rules = None if faults else study.load_rules()
    except PreregError as error:
        faults, rules = [str(error)], None
    if rules is None:
        verdicts = {name: Verdict(name, entry, Outcome(NO_VERDICT)) for name, entry in entries.items()}
        return Score(study, run_set, verdicts, faults, data)

    history = History(study, run_set)
    verdicts = {}
    for name, entry in entries.items():
        outcome = conclude(entry, rules.evaluate(name, data))
        mistake = None
        if outcome.reached and not same_figures(outcome, conclude(entry, rules.evaluate(name, data))):
            mistake = IMPURE
        elif outcome.verdict != NO_VERDICT and not (study.frozen and run_set.attempts):
            mistake = first_mistake(study, name)
        if mistake:
            outcome = Outcome(NO_VERDICT, reason=mistake)
        elif outcome.verdict == INCOMPLETE and not run_set.attempts:
            outcome = Outcome(PENDING, reason=f"{run_set.name} has no runs yet")
        if outcome.verdict == NO_VERDICT:
            faults.append(f"{name}: {outcome.reason}")
        verdicts[name] = Verdict(name, entry, outcome, history.of(name, outcome))
        _hold_to_record(study, run_set, verdicts[name])
    read = sorted(
        {arm for verdict in verdicts.values() if verdict.outcome.reached for arm in verdict.outcome.arms}
    )
    excluded = [run for arm in read for run in data.excluded(arm)]
    return Score(study, run_set, verdicts, faults, data, history.withdrawn(), excluded, rules)


def _hold_to_record(study: Study, run_set: RunSet, verdict: Verdict) -> None:
    records = [
        e for e in study.ledger.of_kind("record") if e["set"] == run_set.name and verdict.name in e["entries"]
    ]
    if records and _still_applies(study, run_set, records[-1], verdict):
        verdict.record = records.pop()["entries"][verdict.name]
        verdict.mismatch = difference(verdict.record, verdict.outcome.to_json())  # type: ignore[arg-type]
    for event in records:
        earlier = event["entries"][verdict.name]
        verdict.superseded.append(f"{earlier.get('decision', earlier['verdict'])} on {event.date}")


def _still_applies(study: Study, run_set: RunSet, record: Event, verdict: Verdict) -> bool:
    """A record lapses only through the ledger: by an amendment of its entry, or a retraction of its runs."""
    entry = verdict.name
    arms = verdict.outcome.arms.union(record["entries"][entry]["arms"])
    if any(
        run.id in record["runs"] and run["arm"] in arms
        for run in run_set.attempts
        if run.id in run_set.retracted
    ):
        return False
    if run_set.standing == RETROSPECTIVE and not {i for arm in arms for i in run_set.ids(arm)} <= set(
        record["runs"]
    ):
        return False  # more runs were imported
    ledger = study.ledger
    assert ledger.current
    return same_entry(ledger.events[record["plan"]], ledger.current, entry, arms, run_set.name)


def other_sets(study: Study, shown: RunSet) -> list[str]:
    """The sets that every scoring also checks, so that no miss or record can sit unseen in one."""
    recorded = {event["set"] for event in study.ledger.of_kind("record")}
    return [
        name
        for name, run_set in study.sets.items()
        if run_set is not shown and (name in recorded or (run_set.registered and run_set.attempts))
    ]
