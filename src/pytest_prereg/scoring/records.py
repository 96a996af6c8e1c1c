"""Finds the records of an entry: the one that it must still match, and one that an earlier release made."""

from typing import NamedTuple

from ..plan.schema import RETROSPECTIVE
from ..rules.outcome import METHODS, Outcome, difference
from ..storage.format import RecordBody, RecordedEntry
from ..storage.ledger import Event
from .history import PlanHistory

_RELEASE_OF_FORMAT = {1: "0.1.0", 2: "0.2.0"}
"""Records in these formats do not name their methods, and both releases called themselves 0.1.0."""


class OldRecord(NamedTuple):
    """A record that other methods than today's made. It stands as the verdict."""

    release: str
    entry: RecordedEntry

    @property
    def missed(self) -> bool:
        return not all(criterion["met"] for criterion in self.entry["criteria"])

    def agrees_with(self, outcome: Outcome) -> bool:
        recorded = self.entry["verdict"], self.entry.get("decision"), self.missed
        return recorded == (outcome.verdict, outcome.decision, outcome.missed)


class Records(NamedTuple):
    current: RecordedEntry | None = None
    """What today's methods recorded, under this rule and on these runs."""
    old: OldRecord | None = None
    superseded: tuple[str, ...] = ()
    """The verdicts that were recorded under another rule, on other runs or with other figures."""


def records_of(history: PlanHistory, entry: str, outcome: Outcome) -> Records:
    on_the_set = (event for event in history.ledger.records if event.body["set"] == history.run_set.name)
    events = [event for event in on_the_set if entry in event.body["entries"]]
    applying = [event for event in events if _still_applies(history, event, entry, outcome)]
    if applying[-1:] != events[-1:]:
        applying = []
    # By whether today's methods made it. A new record does not take the place of an earlier release's.
    last = {event.body.get("methods") == METHODS: event.body for event in applying}
    superseded = []
    for event in events:
        found = event.body["entries"][entry]
        # One that differs only in its firmness tells of no other result.
        if event not in applying or all(difference(found, one["entries"][entry]) for one in last.values()):
            superseded.append(f"{found.get('decision', found['verdict'])} on {event.date}")
    records = Records(last[True]["entries"][entry] if True in last else None, superseded=tuple(superseded))
    if old := last.get(False):
        release = _RELEASE_OF_FORMAT.get(old["format"], old["harness"])
        return records._replace(old=OldRecord(release, old["entries"][entry]))
    return records


def _still_applies(history: PlanHistory, record: Event[RecordBody], entry: str, outcome: Outcome) -> bool:
    """A record lapses by an amendment of its entry, a retraction of its runs, or an import of more."""
    run_set, ledger, recorded_runs = history.run_set, history.ledger, record.body["runs"]
    recorded_arms = frozenset(record.body["entries"][entry]["arms"])
    arms = outcome.arms | recorded_arms
    arm_of = {run.id: run.key.arm for run in run_set.attempts} if run_set.retracted else {}
    for run_id in ledger.retracted.keys() & recorded_runs.keys():
        if run_id not in arm_of or arm_of[run_id] in arms:  # a lost run's arm is not known
            return False
    unrecorded = (run for run in run_set.counted if run.key.arm in arms and run.id not in recorded_runs)
    if run_set.standing == RETROSPECTIVE and any(unrecorded):
        return False
    version = ledger.version(record.body["plan"])
    assert version and ledger.current
    return history.same(version, ledger.current, entry, arms)
