"""Finds runs that are the same computation as earlier ones, under another name of study, set or arm."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from ..errors import PreregError
from ..plan.schema import Unit
from ..project import code
from ..project.provenance import stamp
from ..project.sightings import Seen
from ..rules.arrays import Data, Query
from ..rules.rulebook import Rulebook
from ..storage.format import SeenRun, Sighting
from ..storage.ledger import Version
from ..storage.marks import column_digests, sighting, sightings_of
from .editions import Editions

TELLING_RESULTS = 3
"""So many different results, each the same to the byte for the same unit, are no coincidence."""
Run = tuple[Unit, ...]
"""A run's unit and levels, whatever its arm and the factors are called."""
Origin = tuple[str, str, str]
"""A study, a set and an arm."""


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


def _run_of(run: SeenRun) -> Run:
    return run["unit"], *sorted(map(str, run["levels"].values()))


def _all_among(ours: Mapping[Run, str], theirs: Mapping[Run, Collection[str]], least: int) -> bool:
    """Whether each run that both have gave our digest, and these are at least so many different ones."""
    shared = ours.keys() & theirs.keys()
    return len({ours[run] for run in shared}) >= least and all(ours[run] in theirs[run] for run in shared)


class _NotingColumns:
    """Serves a rule as `data` does, and notes the columns that it asks of each arm."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.read: set[tuple[str, str]] = set()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.data, name)
        if name not in ("values", "rows", "panel"):
            return found

        def noting(query: Query) -> Any:
            self.read.add((query.arm, query.column))
            return found(query)

        return noting


class Repeats:
    """Sets the arms of one set against every other sighting on record.

    Two runs are the same computation if they have the same code, settings and unit. That leaves two gaps.
    A runner may act on the arm's name, as when `ours: {}` and `forest: {}` have the same settings; there, the
    results must be the same too. And an idle edit, an idle setting or a further column makes no new
    computation, so the runs are also the same if a column that the entry reads holds, unit for unit, numbers
    seen before.
    """

    def __init__(self, editions: Editions, rules: Rulebook) -> None:
        self.editions, self.study, self.run_set, self.rules = (
            editions,
            editions.study,
            editions.run_set,
            rules,
        )
        self._candidates = cache(self._earlier_on_its_units)
        self._same_recipe = cache(self._by_recipe)
        self._digests = cache(self._digests_of)

    def of(self, entry: str, arms: frozenset[str], data: Data) -> Repeat | None:
        """Runs that an entry reads, and which had been made under another name when it was registered."""
        for arm in sorted(arms & self.run_set.units.keys()):
            if not self._candidates(arm):
                continue
            version = self._registered_by(entry, arm, arms)
            for origin, group in self._candidates(arm).items():
                earlier = [seen.sighting for seen in group if self.editions.came_before(*seen, version)]
                if not earlier:
                    continue
                same = [
                    found for found in earlier if any(found is one for one in self._same_recipe(arm, origin))
                ]
                if same or self._gave_its_numbers(entry, arm, data, earlier):
                    return Repeat(version, (same or earlier)[0])
        return None

    def others_on_its_units(self, arms: frozenset[str]) -> list[str]:
        """The other studies that had run some of the same code on the same units before the freeze."""
        names = set()
        for arm in arms & self.run_set.units.keys():
            for (name, _, _), group in self._candidates(arm).items():
                earlier = (
                    seen.sighting
                    for seen in group
                    if self.editions.came_before(*seen, self.editions.ledger.versions[0])
                )
                if name == self.study.name:
                    continue
                files = {path for one in self._ours(arm) for path in one["code"] if code.is_file(path)}
                if any(not files.isdisjoint(found["code"]) for found in earlier):
                    names.add(name)
        return sorted(names)

    def _earlier_on_its_units(self, arm: str) -> dict[Origin, list[Seen]]:
        """Other runs that share a unit with the arm, and began before the present version of the plan."""
        ledger, units = self.editions.ledger, set(self.run_set.units[arm])
        groups: dict[Origin, list[Seen]] = {}
        for seen in self.editions.seen:
            found = seen.sighting
            its_own = found["ledger"] in ledger.events and (found["set"], found["arm"]) == (
                self.run_set.name,
                arm,
            )
            if (
                not its_own
                and self.editions.came_before(*seen, ledger.versions[-1])
                and not units.isdisjoint(found["units"])
            ):
                groups.setdefault((found["study"], found["set"], found["arm"]), []).append(seen)
        return groups

    def _registered_by(self, entry: str, arm: str, arms: frozenset[str]) -> Version:
        """The oldest version since which the entry and the arm's runs have been planned as they are."""
        *earlier, current = self.editions.ledger.versions
        oldest, units = current, current.snapshot.plan.units_of(self.run_set.name).get(arm)
        for version in reversed(earlier):
            if version.snapshot.plan.units_of(self.run_set.name).get(arm) != units:
                break
            if not self.editions.same(version, current, entry, arms):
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

    def _by_recipe(self, arm: str, origin: Origin) -> list[Sighting]:
        """The sightings from one place that have the arm's code and settings."""
        ours, others = self._ours(arm), [seen.sighting for seen in self._candidates(arm)[origin]]
        results = {_run_of(run): run["result"] for one in ours for run in one["finished"]}
        alike = _all_among(
            results, {_run_of(run): [run["result"]] for one in others for run in one["finished"]}, 1
        )
        return [
            other
            for other in others
            if any(
                _same_settings(one, other)
                and _same_code(one, other)
                and (alike or not self._name_may_matter(one, other))
                for one in ours
            )
        ]

    def _digests_of(self, arm: str) -> dict[str | None, dict[Run, str]]:
        """By column, and under None for all tables together: the digest that each of the arm's runs gave."""
        digests: dict[str | None, dict[Run, str]] = defaultdict(dict)
        for run in self.run_set.counted:
            if run.key.arm == arm:
                which = (run.key.unit, *sorted(str(level) for _, level in run.key.levels))
                digests[None][which] = run.result
                for (_, column), digest in sorted(column_digests(run).items()):
                    digests[column].setdefault(which, digest)
        return digests

    def _gave_its_numbers(self, entry: str, arm: str, data: Data, earlier: list[Sighting]) -> bool:
        theirs: dict[Run, set[str]] = defaultdict(set)
        for found in earlier:
            columns = self.study.archive.columns_of(found)
            for run in found["finished"]:
                theirs[_run_of(run)].update([run["result"], *columns[run["id"]]])
        seen = {
            column for column, ours in self._digests(arm).items() if _all_among(ours, theirs, TELLING_RESULTS)
        }
        if not seen or None in seen:
            return bool(seen)
        # A column that only describes the data, and that the entry does not read, is the same in any arm.
        noting: Any = _NotingColumns(data)
        self.rules.evaluate(entry, noting)
        return any((arm, column) in noting.read for column in seen)
