"""Where a study with looks stands: which entries are settled, and which runs the present look wants."""

from collections.abc import Collection
from functools import cached_property

from ..plan.schema import CONFIRMATORY, Key, StudyPlan, Unit
from .format import EntryAtLook, LookBody
from .ledger import Event, Ledger


class Schedule:
    """It follows from the plan and the ledger's look events alone.

    Looks are taken in order, and none can be skipped. The *present* look is the first that is not taken. The
    last is the full experiment, and needs no event. Each arm has a *reach*, which is how many seeds it is
    due.
    """

    def __init__(self, plan: StudyPlan, ledger: Ledger) -> None:
        self.plan = plan
        by_size = {event.body["size"]: event for event in reversed(ledger.looks)}
        self.taken: list[Event[LookBody]] = []
        while len(self.taken) < len(plan.looks) - 1 and (size := plan.looks[len(self.taken)]) in by_size:
            self.taken.append(by_size[size])
        self._foreseen = ledger.current.body.get("reads", {}) if ledger.current else {}
        self.size = plan.looks[len(self.taken)]
        self.latest: dict[str, tuple[int, EntryAtLook]] = {}
        """By entry: the last look that it took part in, and how it stood there."""
        for event in self.taken:
            for entry, state in event.body["entries"].items():
                if not self.settled_at(entry):
                    self.latest[entry] = event.body["size"], state

    def settled_at(self, entry: str) -> int | None:
        size, state = self.latest.get(entry, (None, None))
        return size if state and state["settled"] else None

    @property
    def open_entries(self) -> list[str]:
        return [entry for entry in self.plan.hypotheses if not self.settled_at(entry)]

    @property
    def has_a_look_to_take(self) -> bool:
        return bool(self.open_entries) and self.size < self.plan.looks[-1]

    def _arms_of(self, entry: str) -> Collection[str]:
        """Those that it read at its last look or, before its first, on made-up numbers. If in doubt, all."""
        if entry in self.latest:
            return self.latest[entry][1]["arms"]
        return self._foreseen.get(entry, self.plan.arms)

    def reach(self, arm: str) -> int:
        if any(arm in self._arms_of(entry) for entry in self.open_entries):
            return self.size
        sizes = [size for size, state in self.latest.values() if state["settled"] and arm in state["arms"]]
        # An arm that no entry reads is there for exhibits, and goes on as long as any other does.
        return max(sizes, default=self.size if self.open_entries else self.taken[-1].body["size"])

    @cached_property
    def _places(self) -> dict[str, dict[Unit, int]]:
        units = self.plan.units_of(CONFIRMATORY)
        return {arm: {unit: place for place, unit in enumerate(units[arm])} for arm in units}

    @cached_property
    def _reaches(self) -> dict[str, int]:
        return {arm: self.reach(arm) for arm in self.plan.arms}

    def wants(self, key: Key) -> bool:
        return self._places[key.arm][key.unit] < self._reaches[key.arm]

    def allows(self, key: Key) -> bool:
        """A run that is not wanted may still be made, unless it would be seen ahead of a look."""
        return not self.open_entries or self._places[key.arm][key.unit] < self.size
