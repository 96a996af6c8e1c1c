"""Which real runs stand behind each run of a simulated experiment."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from ..errors import PreregError
from ..plan.schema import Unit
from ..rules.arrays import Data

Units = tuple[Unit, ...]
ByArm = Mapping[str, Units]


class Group(NamedTuple):
    """Runs of one arm that are simulated alike."""

    slots: Units
    """The units of the simulated runs. Arms that share a slot are simulated together in it."""
    members: Units
    """The real runs on whose mean they are centred."""
    donors: Units
    """The real runs that give them their spread."""


class Family(NamedTuple):
    """Arms that are linked by shared units. Different families vary independently."""

    name: str
    places: dict[Unit, int]


def families(units: ByArm) -> dict[str, Family]:
    linked: list[tuple[set[str], set[Unit]]] = []
    for arm, arm_units in units.items():
        arms, shared = {arm}, set(arm_units)
        for other in [other for other in linked if not other[1].isdisjoint(arm_units)]:
            linked.remove(other)
            arms |= other[0]
            shared |= other[1]
        linked.append((arms, shared))
    found: dict[str, Family] = {}
    for arms, shared in linked:
        found |= dict.fromkeys(arms, Family(min(arms), {unit: i for i, unit in enumerate(sorted(shared))}))
    return found


@dataclass(frozen=True)
class Roster:
    """The units of a simulated experiment, and the real runs that stand behind each.

    A simulated run fills a *slot*. Each arm's slots fall into groups, and a group names the real runs that
    are drawn on for it. `repeating` gives each arm one group. `pairing` splits these, so that a pair of
    runs is made from real pairs. `resized` gives the experiment other slots. A roster holds no values.
    """

    made: ByArm
    """The real runs, with those that the plan's rules exclude."""
    kept: ByArm
    slots: ByArm
    groups: Mapping[str, tuple[Group, ...]]
    paired: frozenset[str] = frozenset()
    """The arms among which a rule matches units one to one."""

    @classmethod
    def repeating(cls, made: ByArm, kept: ByArm) -> Self:
        """The same experiment again."""
        return cls(made, kept, made, {arm: (Group(units, units, units),) for arm, units in made.items()})

    @classmethod
    def of(cls, data: Data) -> Self:
        kept = {}
        for arm in data.run_set.units:
            with suppress(PreregError):  # a rule that reads this arm hears of it from `data`
                kept[arm] = data.units(arm)
        return cls.repeating({arm: data.run_set.units[arm] for arm in kept}, kept)

    @cached_property
    def real_families(self) -> dict[str, Family]:
        return families(self.made)

    @cached_property
    def slot_families(self) -> dict[str, Family]:
        return families(self.slots)

    def pairing(self, arms: Collection[str]) -> Self:
        """The same experiment again, where a unit stands in only for one that the same `arms` have.

        So each pair of runs is made from real pairs, though one arm has units that the other lacks.
        An excluded run counts as lacking, and its slot stays empty.
        """
        holders: dict[Unit, frozenset[str]] = {}
        for arm in arms:
            holders |= {unit: holders.get(unit, frozenset()) | {arm} for unit in self.kept[arm]}
        groups = dict(self.groups)
        for arm in arms:
            kept = self.kept[arm]
            lost = tuple(sorted(set(self.made[arm]) - set(kept)))
            groups[arm] = (Group(lost, lost, lost),) if lost else ()
            for those in dict.fromkeys(holders[unit] for unit in kept):
                alike = tuple(unit for unit in kept if holders[unit] == those)
                wider = tuple(unit for unit in kept if holders[unit] >= those)
                donors = next(units for units in (alike, wider, kept) if len(units) > 1)
                groups[arm] += (Group(alike, alike, donors),)
        return replace(self, groups=groups, paired=frozenset(arms))

    def resized(self, slots: ByArm) -> Self:
        """An experiment with other units. Paired arms draw only on the units that they all have."""
        groups = {}
        for arm, donors in self.made.items():
            partners = self.paired if arm in self.paired else frozenset()
            for other in partners:
                widowed = set(self.kept[arm]) - set(self.kept[other])
                if shared := set(donors) & set(self.made[other]) - widowed:
                    donors = tuple(unit for unit in donors if unit in shared)
            groups[arm] = (Group(slots[arm], donors, donors),)
        return replace(self, slots=slots, groups=groups)


def evenly(planned: ByArm, size: int) -> ByArm:
    """`size` units for each arm, shared by the arms that share some in the plan."""
    family_of = families(planned)
    names = sorted({family.name for family in family_of.values()})
    starts = {arm: names.index(family.name) * size for arm, family in family_of.items()}
    return {arm: tuple(range(start, start + size)) for arm, start in starts.items()}
