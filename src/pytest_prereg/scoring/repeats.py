"""Finds runs that are the same computation as earlier ones, under another name of study, set or arm."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from ..errors import PreregError
from ..plan.schema import Unit
from ..project import code
from ..project.provenance import stamp
from ..project.sightings import Seen
from ..storage.format import Sighting
from ..storage.ledger import Version
from ..storage.marks import sighting, sightings_of
from .editions import Editions

TELLING_RESULTS = 3
"""So many different results, each the same to the byte for the same unit, are no coincidence."""


class Repeat(NamedTuple):
    version: Version
    """The one that registered the entry as it now is."""
    earlier: Sighting

    def __str__(self) -> str:
        found = self.earlier
        where = f", found {found['where']}" if found.get("where", "").startswith("in the") else ""
        return (
            f"the same runs were made before, as {found['arm']} in the set {found['set']} of "
            f"{found['study']}{where}"
        )


def _same_code(one: Sighting, other: Sighting) -> bool:
    """Paths do not count, so that a copy of the code is the same. A mark lists only part of a run's files."""
    if one["runner"] and one["runner"] == other["runner"] and not (one["code"] and other["code"]):
        return True
    digests, other_digests = (
        {digest for path, digest in found["code"].items() if code.is_file(path)} for found in (one, other)
    )
    return bool(digests and other_digests) and (digests <= other_digests or other_digests <= digests)


def _same_settings(one: Sighting, other: Sighting) -> bool:
    """Whether some combination of each one's grid gives the runner the same settings."""
    if one["settings"] is None or other["settings"] is None:
        return False
    choices, other_choices = (
        {name: [value] for name, value in (found["settings"] or {}).items()} | found["grid"]
        for found in (one, other)
    )
    return choices.keys() == other_choices.keys() and all(
        any(value in other_choices[name] for value in values) for name, values in choices.items()
    )


def _results(group: list[Sighting]) -> set[tuple[Unit, str]]:
    return {(run["unit"], run["result"]) for found in group for run in found["finished"]}


class Repeats:
    """Sets the arms of one set against every other sighting on record.

    Two runs are the same computation if they have the same code, settings and unit. That leaves two gaps.
    A runner may act on the arm's name, as when `ours: {}` and `forest: {}` have the same settings; there, the
    results must be the same too. And an idle edit or an idle setting makes no new computation, so runs that
    gave the very same results are the same whatever else differs.
    """

    def __init__(self, editions: Editions) -> None:
        self.editions, self.study, self.run_set = editions, editions.study, editions.run_set
        self._earlier = cache(lambda arm: list(self._like(arm)))

    def of(self, entry: str, arms: frozenset[str]) -> Repeat | None:
        """Runs that an entry reads, and which had been made under another name when it was registered."""
        for arm in sorted(arms & self.run_set.units.keys()):
            for found, noted_by in self._earlier(arm):
                version = self._registered_by(entry, arm, arms)
                if self.editions.came_before(found, noted_by, version):
                    return Repeat(version, found)
        return None

    def _registered_by(self, entry: str, arm: str, arms: frozenset[str]) -> Version:
        """The oldest version since which the entry and the arm's runs have been planned as they are."""
        *earlier, current = self.editions.ledger.versions
        name, oldest = self.run_set.name, current
        for version in reversed(earlier):
            same_units = version.snapshot.plan.units_of(name).get(arm) == current.snapshot.plan.units_of(
                name
            ).get(arm)
            if not (same_units and self.editions.same(version, current, entry, arms)):
                break
            oldest = version
        return oldest

    def _ours(self, arm: str) -> list[Sighting]:
        """The arm's runs or, before there are any, the runs that the plan's runner would make."""
        study, run_set = self.study, self.run_set
        if made := sightings_of(run for run in run_set.counted if run.key.arm == arm):
            return made
        if study.plan.runner:
            with suppress(PreregError):
                return [sighting(stamp(study, run_set.name, arm), arm, run_set.units[arm], run_set.grid, "")]
        return []

    def _name_may_matter(self, ours: Sighting, other: Sighting) -> bool:
        if ours["function"] and other["function"] and ours["function"] != other["function"]:
            return True
        if ours["arm"] == other["arm"] or not ours["reads_arm"]:
            return False
        arms = self.study.plan.arms
        settings = arms[ours["arm"]].settings
        return not settings or sum(arm.settings == settings for arm in arms.values()) > 1

    def _like(self, arm: str) -> Iterator[Seen]:
        ledger, units = self.editions.ledger, set(self.run_set.units[arm])
        others = [
            seen
            for seen in self.editions.seen
            if not (
                seen.sighting["ledger"] in ledger.events
                and (seen.sighting["set"], seen.sighting["arm"]) == (self.run_set.name, arm)
            )
            and self.editions.came_before(*seen, ledger.versions[-1])
            and not units.isdisjoint(seen.sighting["units"])
        ]
        if not others:
            return
        ours = self._ours(arm)
        our_results = _results(ours)
        shared: dict[tuple[str, str, str], set[tuple[Unit, str]]] = {}
        for found, _ in others:  # a grid's or a loop's runs come in many sightings
            shared.setdefault((found["study"], found["set"], found["arm"]), set()).update(
                our_results & _results([found])
            )
        for seen in others:
            other = seen.sighting
            alike = shared[other["study"], other["set"], other["arm"]]
            telling = len({result for _, result in alike}) >= TELLING_RESULTS
            same_recipe = [one for one in ours if _same_settings(one, other) and _same_code(one, other)]
            all_alike = bool(alike) and len(alike) >= len(
                {unit for unit, _ in _results([other])} & {unit for unit, _ in our_results}
            )
            if telling or any(all_alike or not self._name_may_matter(one, other) for one in same_recipe):
                yield seen
