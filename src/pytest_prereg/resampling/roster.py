"""Which real units stand behind each unit of a simulated experiment."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..rules.data import remembered

Units = tuple[Any, ...]
"""Seeds, items, or the names of a key's levels or clusters."""
ByArm = Mapping[str, Units]


class Group(NamedTuple):
    """Units of one arm that are simulated alike."""

    slots: Units
    """The names of the simulated units. Arms that share a slot are simulated together in it."""
    members: Units
    """The real units on whose mean they are centred."""
    donors: Units
    """The real units that give them their spread."""


class Places(NamedTuple):
    """A group as indices, for array work."""

    slots: np.ndarray
    """Among the arm's slots."""
    family_slots: np.ndarray
    members: np.ndarray
    """Among the arm's kept units."""
    donors: np.ndarray
    """Among the arm's kept units, with -1 for one that is excluded."""
    family_donors: np.ndarray


class Family(NamedTuple):
    """Arms that are linked by shared units. Different families vary independently."""

    name: str
    units: Units


def families(units: ByArm) -> dict[str, Family]:
    linked: list[tuple[set[str], set[Any]]] = []
    for arm, arm_units in units.items():
        arms, shared = {arm}, set(arm_units)
        for other in [other for other in linked if not other[1].isdisjoint(arm_units)]:
            linked.remove(other)
            arms |= other[0]
            shared |= other[1]
        linked.append((arms, shared))
    found: dict[str, Family] = {}
    for arms, shared in linked:
        found |= dict.fromkeys(arms, Family(min(arms), tuple(sorted(shared))))
    return found


def _indices(units: Iterable[Any], among: Units) -> np.ndarray:
    places = {unit: i for i, unit in enumerate(among)}
    return np.array([places.get(unit, -1) for unit in units], int)


@dataclass(frozen=True, eq=False)
class Roster:
    """The units of a simulated experiment, and the real units that stand behind each.

    A simulated unit fills a *slot*. Each arm's slots fall into groups, and a group names the real units that
    are drawn on for it. `repeating` gives each arm one group. `pairing` splits these, so that a pair is made
    from real pairs. `resized` gives the experiment other slots. A roster holds no values.
    """

    name: str
    """Rosters of one name get the same random numbers."""
    made: ByArm
    """The real units, with those that the plan's rules exclude."""
    kept: ByArm
    slots: ByArm
    groups: Mapping[str, tuple[Group, ...]]
    paired: frozenset[str] = frozenset()
    """The arms among which a rule matches units one to one."""
    copies: bool = False
    """Whether an arm may be nothing but copies of one unit. A count needs that, and a test cannot bear it."""
    _answers: dict[Any, Any] = field(default_factory=dict, init=False)

    @classmethod
    def repeating(cls, name: str, made: ByArm, kept: ByArm) -> Self:
        """The same experiment again."""
        return cls(
            name, made, kept, made, {arm: (Group(units, units, units),) for arm, units in made.items()}
        )

    @cached_property
    def real_families(self) -> dict[str, Family]:
        return families(self.made)

    @cached_property
    def slot_families(self) -> dict[str, Family]:
        return families(self.slots)

    @remembered
    def places(self, arm: str) -> list[Places]:
        return [
            Places(
                _indices(group.slots, self.slots[arm]),
                _indices(group.slots, self.slot_families[arm].units),
                (members := _indices(group.members, self.kept[arm]))[members >= 0],
                _indices(group.donors, self.kept[arm]),
                _indices(group.donors, self.real_families[arm].units),
            )
            for group in self.groups[arm]
        ]

    def pairing(self, arms: Collection[str]) -> Self:
        """The same experiment again, where a unit stands in only for one that the same `arms` have.

        So each pair is made from real pairs, though one arm has units that the other lacks.
        An excluded run counts as lacking, and its slot stays empty.
        """
        holders: dict[Any, frozenset[str]] = {}
        for arm in arms:
            holders |= {unit: holders.get(unit, frozenset()) | {arm} for unit in self.kept[arm]}
        groups = dict(self.groups)
        for arm in arms:
            kept = self.kept[arm]
            lost = tuple(sorted(set(self.made[arm]) - set(kept)))
            groups[arm] = (Group(lost, lost, lost),) if lost else ()
            for sharers in dict.fromkeys(holders[unit] for unit in kept):
                alike = tuple(unit for unit in kept if holders[unit] == sharers)
                wider = tuple(unit for unit in kept if holders[unit] >= sharers)
                donors = next((units for units in (alike, wider) if len(units) > 1), kept)
                groups[arm] += (Group(alike, alike, donors),)
        return replace(self, groups=groups, paired=frozenset(arms))

    def resized(self, slots: ByArm) -> Self:
        """An experiment with other units. Paired arms draw only on the units that they all have."""
        groups = {}
        for arm, donors in self.made.items():
            if arm in self.paired:
                for other in sorted(self.paired):
                    widowed = set(self.kept[arm]) - set(self.kept[other])
                    if shared := set(donors) & set(self.made[other]) - widowed:
                        donors = tuple(unit for unit in donors if unit in shared)
            groups[arm] = (Group(slots[arm], donors, donors),)
        return replace(self, slots={arm: slots[arm] for arm in self.made}, groups=groups)


def evenly(planned: ByArm, size: int) -> ByArm:
    """`size` units for each arm, shared by the arms that share some in the plan."""
    family_of = families(planned)
    names = sorted({family.name for family in family_of.values()})
    starts = {arm: names.index(family.name) * size for arm, family in family_of.items()}
    return {arm: tuple(range(start, start + size)) for arm, start in starts.items()}
