"""Finds the record that an entry's outcome must still match."""

from ..plan.schema import RETROSPECTIVE
from ..rules.outcome import Outcome, difference
from ..storage.format import RecordBody, RecordedEntry
from ..storage.ledger import Event
from .editions import Editions


def record_of(editions: Editions, entry: str, outcome: Outcome) -> tuple[RecordedEntry | None, list[str]]:
    """The record that applies, if one does, and in words those that were made under other rules or runs."""
    events = [
        event
        for event in editions.ledger.records
        if event.body["set"] == editions.run_set.name and entry in event.body["entries"]
    ]
    record = None
    if events and _still_applies(editions, events[-1], entry, outcome):
        record = events.pop().body["entries"][entry]
        # One that differs only in its firmness tells of no other result.
        events = [
            event
            for event in events
            if difference(event.body["entries"][entry], record)
            or not _still_applies(editions, event, entry, outcome)
        ]
    earlier = [(event.body["entries"][entry], event.date) for event in events]
    return record, [f"{found.get('decision', found['verdict'])} on {date}" for found, date in earlier]


def _still_applies(editions: Editions, record: Event[RecordBody], entry: str, outcome: Outcome) -> bool:
    """A record lapses by an amendment of its entry, a retraction of its runs, or an import of more."""
    run_set, ledger, recorded_runs = editions.run_set, editions.ledger, record.body["runs"]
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
    return editions.same(version, ledger.current, entry, arms)
