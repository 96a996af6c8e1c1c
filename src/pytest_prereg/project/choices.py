"""The settings that an arm takes from another study's decision or search."""

from ..plan.schema import CONFIRMATORY, Choice, StudyPlan
from ..storage.format import RecordBody, Searched
from ..storage.ledger import Ledger, Version
from .archive import Archive


def _version_behind(ledger: Ledger, record: RecordBody) -> Version | None:
    """The plan under which a record was made. None if its runs have been retracted since."""
    return ledger.version(record["plan"]) if ledger.retracted.keys().isdisjoint(record["runs"]) else None


def recorded_search(archive: Archive, source: str) -> Searched | None:
    """What the last record of a search has for STUDY.ARM.

    None if there is none, its runs have been retracted, or an amendment has changed what is searched.
    """
    name, _, arm = source.partition(".")
    ledger = archive.ledger(name)
    for event in reversed(ledger.records):
        if event.body["set"] == CONFIRMATORY and arm in event.body.get("searched", {}):
            if not (version := _version_behind(ledger, event.body)) or not ledger.current:
                return None
            then, now = (_design(one.snapshot.plan, arm) for one in (version, ledger.current))
            return event.body["searched"][arm] if then == now else None
    return None


def _design(plan: StudyPlan, arm: str) -> list[object]:
    if arm not in plan.arms:
        return []
    return [plan.search, plan.grid, plan.units_of(CONFIRMATORY)[arm], plan.settings_of(CONFIRMATORY, arm)]


def recorded_choice(archive: Archive, decision: str) -> Choice | None:
    """What the last record of STUDY.ENTRY chose. None if there is none, or its runs have been retracted."""
    if searched := recorded_search(archive, decision):
        return searched["choice"]
    name, _, entry = decision.partition(".")
    ledger = archive.ledger(name)
    records = (event.body for event in reversed(ledger.records) if event.body["set"] == CONFIRMATORY)
    record = next((one for one in records if entry in one["entries"]), None)
    if not record or not (version := _version_behind(ledger, record)):
        return None
    if (option := record["entries"][entry].get("decision")) not in version.snapshot.plan.arms:
        return None
    arm = version.snapshot.plan.arms[option]
    earlier = arm.settings_from and _pinned_choices(archive, name).get(arm.settings_from)
    if earlier:
        return {**earlier, "option": option, "settings": earlier["settings"] | arm.settings}
    return {"option": option, "settings": arm.settings}


def _pinned_choices(archive: Archive, study: str) -> dict[str, Choice]:
    """The choices under which a study's registered runs first began. They hold for the rest of its runs."""
    pinned: dict[str, Choice] = {}
    for begun in archive.begun(study):
        pinned = begun.get("chosen", {}) | pinned
    return pinned


def choices_of(archive: Archive, study: str, decisions: list[str]) -> dict[str, Choice]:
    """The decisions that have been made, of those that a study waits for."""
    if not decisions:
        return {}
    pinned = _pinned_choices(archive, study)
    found = {decision: pinned.get(decision) or recorded_choice(archive, decision) for decision in decisions}
    return {decision: choice for decision, choice in found.items() if choice}
