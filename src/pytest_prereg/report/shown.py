"""The numbers behind `--show`: one column's table, curves, ranks and performance profile.

They describe the runs, are no part of the freeze, and decide nothing. `plots` draws them.
"""

from __future__ import annotations

import math
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import Incomplete, PreregError, count, listing, suggest
from ..plan.kinds import FLAG, guess_kind
from ..plan.schema import StudyPlan, level_text
from ..project.project import Project
from ..project.study import Study
from ..rules.intervals import LEVEL
from ..rules.ties import order
from ..scoring.load import arms_with, as_made, tidy
from ..scoring.view import SetView
from .blocks import DIGIT_SPACE, UNADJUSTED, Strong, Table, Text
from .spreadsheet import as_csv

FEWEST_LEVELS = 5
"""For ranks and a profile. With fewer, Friedman's statistic is far from chi-square."""
FEWEST_ARMS = 3
"""For ranks."""
MOST_LEVELS = 500
RESAMPLES, THRESHOLDS = 2000, 200
_OPTIONS = re.compile(r"percent|digits=\d|(by|along)=.*")

Levels = tuple[Any, ...]
"""A level of each of the keys and factors that the results are shown by."""


@dataclass(frozen=True)
class Show:
    """One `--show`, such as `accuracy=highest,percent,digits=1`."""

    name: str
    """COLUMN, or TABLE:COLUMN."""
    highest: bool
    percent: bool = False
    digits: int | None = None
    by: tuple[str, ...] | None = None
    along: str | None = None

    @classmethod
    def parse(cls, text: str) -> Show:
        if not (found := re.fullmatch(r"(.+)=\s*(highest|lowest)\s*(,.*)?", text)):
            raise PreregError(f"--show takes COLUMN=highest or COLUMN=lowest, not {text!r}.")
        words = [word.strip() for word in (found[3] or "").split(",")[1:]]
        if odd := [word for word in words if not _OPTIONS.fullmatch(word)]:
            raise PreregError(f"--show takes percent, digits=N, by=KEY and along=KEY, and no {odd[0]!r}.")
        pairs = [word.partition("=")[::2] for word in words]
        given = dict(pairs)
        return cls(
            found[1].strip(),
            highest=found[2] == "highest",
            percent="percent" in given,
            digits=int(given["digits"]) if "digits" in given else None,
            by=tuple(key for name, key in pairs if name == "by" and key) if "by" in given else None,
            along=given.get("along"),
        )

    def places(self, plan: StudyPlan) -> list[tuple[str, str]]:
        """Each table of a plan that has the column, with the column."""
        return [
            (table, column)
            for table, spec in plan.outputs.items()
            for column in spec.values
            if self.name in (column, f"{table}:{column}")
        ]


def _not_for_a_search(project: Project, search: str) -> PreregError:
    later = [
        name
        for name, study in project.studies.items()
        if not study.plan.search
        and any((arm.settings_from or "").startswith(f"{search}.") for arm in study.plan.arms.values())
    ]
    return PreregError(
        f"--show: {search} is a search, whose trials only choose settings and are no results to compare. "
        f"Show the study that confirms them{f', {listing(later)}' if later else ''}. "
        "`prereg report` plots every trial against each setting."
    )


def parse(texts: Sequence[str], project: Project, studies: Sequence[Study]) -> list[Show]:
    """The options, each of which must name a column of one of these studies that is no search."""
    shows = list(map(Show.parse, texts))
    for show in shows:
        having = [study for study in studies if show.places(study.plan)]
        if having and all(study.plan.search for study in having):
            raise _not_for_a_search(project, having[0].name)
        if not having:
            plans = (study.plan for study in studies)
            known = (column for plan in plans for spec in plan.outputs.values() for column in spec.values)
            raise PreregError(f"--show: there is no column {show.name!r}. {suggest(show.name, [*known])}")
        if any(other.name == show.name for other in shows if other is not show):
            raise PreregError(f"--show names {show.name!r} twice. Keep one.")
    return shows


class Cell(NamedTuple):
    mean: float
    sd: float | None
    """None for a single unit, or an infinite mean."""
    n: int


class Band(NamedTuple):
    """A line with a pointwise interval."""

    x: list[float]
    y: list[float]
    low: list[float]
    high: list[float]


class Ranks(NamedTuple):
    means: dict[str, float]
    """Best first. The best arm of a level has the rank 1 there."""
    over: str
    friedman_p: float
    critical_difference: float
    groups: list[list[str]]
    """The longest stretches of arms that the tests do not tell apart."""


def _unit_means(rows: dict[str, np.ndarray], column: str, keys: Sequence[str]) -> dict[Levels, float]:
    """The column's mean for each combination of the keys that has a value."""
    cells: dict[Levels, list[float]] = defaultdict(list)
    for *at, value in zip(*(rows[name].tolist() for name in (*keys, column)), strict=True):
        if value == value:
            cells[tuple(at)].append(value)
    return {at: math.fsum(values) / len(values) for at, values in cells.items()}


def _latest(logged: dict[Any, float], steps: Sequence[Any]) -> list[float]:
    """A run's value at each step or, if it logged none there, the last one before."""
    known = sorted(logged)
    return [logged[step if step in logged else known[bisect(known, step) - 1]] for step in steps]


def _cell(values: np.ndarray) -> Cell:
    spread = len(values) > 1 and np.isfinite(values).all()
    return Cell(float(values.mean()), float(values.std(ddof=1)) if spread else None, len(values))


def _rank(values: Sequence[float]) -> list[float]:
    """From 1 for the lowest. Values that differ only by rounding share their ranks."""
    return [0.5 + sum(1 + order(value, other) for other in values) / 2 for value in values]


def row_name(level: Levels) -> str:
    return ", ".join(map(level_text, level))


class Shown:
    """One column of one set. It raises `Incomplete` if no arm has all its runs of that."""

    def __init__(self, view: SetView, show: Show) -> None:
        self.view, self.score, self.show, self.plan = view, view.score, show, view.score.study.plan
        (table, self.column), *others = places = show.places(self.plan)
        if others:
            names = listing(":".join(place) for place in places)
            raise PreregError(f"--show {show.name}: several tables have that column. Name one of {names}.")
        self.spec, self.unit = self.plan.outputs[table], self.plan.unit_name
        self.left_out: list[str] = []
        self.unscored = 0
        rows = dict(self._rows(table))
        if not rows:
            raise Incomplete(
                f"no arm of the set {self.score.run_set.name} has all its runs, with {self.column}"
            )
        self.arms = list(rows)
        self.by, self.along = self._axes(np.concatenate([part[self.column] for part in rows.values()]))
        self._level_counts = {
            key: len(set.intersection(*(set(part[key].tolist()) for part in rows.values())))
            for key in self._averaged_keys
        }
        """How many levels the arms share, of each factor and key that is averaged over."""
        self._series: dict[Levels, dict[str, dict[Any, dict[Any, float]]]] = defaultdict(dict)
        """By level, arm, unit and step. With no `along`, the only step is None."""
        for arm, part in rows.items():
            part[""] = np.full(len(part[self.column]), None)
            means = _unit_means(part, self.column, [*self.by, self.unit, self.along])
            for (*level, unit, step), mean in means.items():
                self._series[tuple(level)].setdefault(arm, {}).setdefault(unit, {})[step] = mean
        self.levels = sorted(self._series)
        if len(self.levels) > MOST_LEVELS:
            raise PreregError(
                f"--show {show.name}: {listing(self.by)} has {len(self.levels):,} levels, which is too many "
                "for a table. Add `,by=KEY`, or `,by=` to average over them."
            )
        if not self.last_steps:
            raise PreregError(
                f"--show {show.name}: the runs reach no {self.along} in common. "
                "Average over it with `,along=`."
            )

    def _rows(self, table: str) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
        data, column = as_made(self.score.data), self.column
        for arm in (arm for arm in arms_with(data, table) if column in self.spec.values_of(arm)):
            try:
                rows = tidy(data, table, arm)
            except Incomplete:
                rows = {column: np.empty(0)}
            values = rows[column].astype(float)
            if np.isnan(values).all():
                self.left_out.append(arm)
                continue
            values[np.isnan(values)] = self.spec.missing.get(column, np.nan)
            self.unscored += int(np.isnan(values).sum())
            yield arm, rows | {column: values * (100 if self.show.percent else 1)}

    def _axes(self, values: np.ndarray) -> tuple[tuple[str, ...], str]:
        """What the results are shown by, and what a curve runs along. All other keys are averaged."""
        show, keys, grid = self.show, self.spec.keys, self.plan.grid
        numeric = [key for key, kind in keys.items() if kind == "number"]
        texts = [key for key in keys if key not in numeric]
        ordered = [*numeric, *(factor for factor in grid if not isinstance(grid[factor][0], str))]
        for key, known in [*((key, [*grid, *keys]) for key in show.by or ()), (show.along, ordered)]:
            if key and key not in known:
                raise PreregError(f"--show {show.name}: it cannot go by {key!r}. {suggest(key, known)}")
        kind = self.spec.kind_of(self.column)
        plain = values[~np.isnan(values)] / (100 if show.percent else 1)
        if kind.is_trial if kind else guess_kind(plain) == FLAG:  # its keys name questions or episodes
            numeric, texts = [], []
        elif any(other and other.is_trial for other in map(self.spec.kind_of, self.spec.values)):
            texts = []  # a key of numbers may still be the step of a log that also has a flag
        along = show.along
        if along is None:
            steps = [key for key in numeric if key not in (show.by or ())]
            along = steps[0] if len(steps) == 1 else ""
        by = [*grid, *texts] if show.by is None else show.by
        return tuple(dict.fromkeys(key for key in by if key != along)), along

    @property
    def label(self) -> str:
        return f"{self.column} (%)" if self.show.percent else self.column

    def _steps(self, level: Levels, arms: Sequence[str]) -> list[Any]:
        """Those that all units reach. A mean of the runs that lasted longer would flatter an arm."""
        units = [steps for arm in arms for steps in self._series[level][arm].values()]
        if self.along not in self.spec.keys:  # each level of a factor is a run of its own
            return sorted(set.intersection(*map(set, units)))
        first, last = max(map(min, units)), min(map(max, units))
        steps = sorted(step for step in set().union(*units) if first <= step <= last)
        # Runs that each log at steps of their own get about as many points as one of them has.
        return steps[:: -max(1, len(steps) // max(map(len, units)))][::-1]

    @cached_property
    def _is_ragged(self) -> bool:
        """Whether some run lacks a step that is shown."""
        return any(
            not steps.keys() >= shown
            for level, arms in self._series.items()
            for arm, units in arms.items()
            for shown in [{*self._steps(level, [arm]), *self._steps(level, list(arms))[-1:]}]
            for steps in units.values()
        )

    @cached_property
    def last_steps(self) -> dict[Levels, Any]:
        found = {level: self._steps(level, list(self._series[level])) for level in self.levels}
        return {level: steps[-1] for level, steps in found.items() if steps}

    @cached_property
    def values(self) -> dict[Levels, dict[str, dict[Any, float]]]:
        """By level, arm and unit. Of a curve, it is the value at the last step that all arms reach."""
        return {
            level: {
                arm: {unit: _latest(steps, [last])[0] for unit, steps in units.items()}
                for arm, units in self._series[level].items()
            }
            for level, last in self.last_steps.items()
        }

    @cached_property
    def cells(self) -> dict[Levels, dict[str, Cell]]:
        return {
            level: {arm: _cell(np.array(list(units.values()))) for arm, units in arms.items()}
            for level, arms in self.values.items()
        }

    @cached_property
    def digits(self) -> int:
        """Decimals that give a usual sd two digits or, with none, a usual mean three."""
        if self.show.digits is not None:
            return self.show.digits
        cells = [cell for row in self.cells.values() for cell in row.values()]
        means = [abs(cell.mean) for cell in cells if 0 < abs(cell.mean) < math.inf]
        sds = [cell.sd for cell in cells if cell.sd and cell.sd > 1e-9 * abs(cell.mean)]
        size, digits = (np.median(sds), 1) if sds else (np.median(means or [1]), 2)
        return min(20, max(0, digits - math.floor(math.log10(size) + 1e-9)))

    def _rounded(self, value: float) -> str:
        return f"{value:z.{self.digits}f}"

    def _row(self, level: Levels, widths: dict[str, int]) -> list[Text]:
        """The best mean goes by how it is printed, so that bold tells no equal numbers apart."""
        means = {arm: self._rounded(cell.mean) for arm, cell in self.cells[level].items()}
        top = (max if self.show.highest else min)(map(float, means.values()))
        cells: dict[str, Text] = dict.fromkeys(self.arms, "")
        for arm, (_, sd, _) in self.cells[level].items():
            mean = Strong(means[arm]) if float(means[arm]) == top and len(means) > 1 else means[arm]
            # Spaces as wide as digits make the means stand under each other.
            cells[arm] = (
                mean if sd is None else (mean, f" ± {self._rounded(sd).ljust(widths[arm], DIGIT_SPACE)}")
            )
        return [row_name(level) or self.label, *cells.values()]

    @property
    def table(self) -> Table:
        """The arms by level, for the page and the paper alike."""
        every = [(level, arm, cell) for level, cells in self.cells.items() for arm, cell in cells.items()]
        widths: dict[str, int] = defaultdict(int)
        for _, arm, cell in every:
            widths[arm] = max(widths[arm], len(self._rounded(cell.sd or 0)))
        rows = [self._row(level, widths) for level in self.cells]
        if ranks := self.ranks:
            rows.append(["mean rank", *(f"{ranks.means[arm]:.2f}" for arm in self.arms)])
        name, header = f"{self.score.study.name} {self.show.name} results", [", ".join(self.by), *self.arms]
        download = as_csv(
            [*self.by, "arm", *Cell._fields], ([*level, arm, *cell] for level, arm, cell in every)
        )
        return Table(name, header, rows, range(1, len(header)), download=download)

    @property
    def cautions(self) -> list[str]:
        """What a reader of any of the exhibits must know."""
        said = [self.view.notice] if self.view.notice else []
        if self.left_out:
            said.append(f"Left out, for want of runs or values: {listing(self.left_out, 20)}.")
        if self.score.exclusions:
            said.append("Runs that the plan excludes are left out.")
        if self.unscored and not self.along:
            said.append(f"{count(self.unscored, 'row')} had no value.")
        if self._is_ragged:
            said.append(f"Where a run logged nothing at a {self.along}, its last value before that counts.")
        if settled := [entry.name for entry in self.view.entries if entry.verdict.settled]:
            said.append(
                f"The numbers are {UNADJUSTED}, and may rest on more runs than {listing(settled, 20)}."
            )
        return said

    @property
    def what(self) -> str:
        """The value of one unit, in words."""
        words = self.label
        if self.along:
            steps = set(self.last_steps.values())
            last = f"{self.along} {level_text(min(steps))}" if len(steps) == 1 else f"the last {self.along}"
            words += f" at {last}" + ("" if len(steps) == 1 else " that all runs of a level reach")
        return words + self.averaged

    @property
    def _averaged_keys(self) -> list[str]:
        return [key for key in (*self.plan.grid, *self.spec.keys) if key not in (*self.by, self.along)]

    @property
    def averaged(self) -> str:
        return f", averaged over {listing(self._averaged_keys)}" if self._averaged_keys else ""

    @property
    def units(self) -> str:
        """Such as "5 seeds" or "3 to 5 seeds"."""
        sizes = sorted({len(units) for arms in self._series.values() for units in arms.values()})
        return count(sizes[0], self.unit) if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]} {self.unit}s"

    @property
    def has_spread(self) -> bool:
        """Whether any mean is over several units, and so has a standard deviation or a band."""
        return any(len(units) > 1 for arms in self._series.values() for units in arms.values())

    @property
    def table_note(self) -> str:
        best = "highest" if self.show.highest else "lowest"
        spread = " ± standard deviation" if self.has_spread else ""
        said = [f"Mean{spread} over {self.units} of {self.what}."]
        if len(self.arms) > 1:
            said.append(f"The {best} mean is in bold, which is no test.")
        if lost := [row_name(level) for level in self.levels if level not in self.last_steps]:
            said.append(f"The runs of {listing(lost, 20)} reach no {self.along} in common.")
        return " ".join([*said, *self.cautions])

    def _curve(self, level: Levels, arm: str) -> Band:
        from scipy.special import stdtrit

        steps = self._steps(level, [arm])
        values = np.array([_latest(unit, steps) for unit in self._series[level][arm].values()])
        values[np.isinf(values)] = np.nan  # a gap in the line
        mean, size = values.mean(axis=0), len(values)
        reach = np.zeros(len(steps))
        if size > 1:
            reach = stdtrit(size - 1, (1 + LEVEL) / 2) * values.std(axis=0, ddof=1) / math.sqrt(size)
        return Band(steps, mean.tolist(), (mean - reach).tolist(), (mean + reach).tolist())

    @property
    def curves(self) -> dict[Levels, dict[str, Band]]:
        """Each arm's mean along the steps, with its t interval over the units."""
        if not self.along:
            return {}
        return {level: {arm: self._curve(level, arm) for arm in self._series[level]} for level in self.levels}

    @cached_property
    def _whole_levels(self) -> list[Levels]:
        """Those at which every arm has a value."""
        return [level for level, arms in self.values.items() if len(arms) == len(self.arms)]

    @property
    def levels_text(self) -> str:
        whole, every = len(self._whole_levels), len(self.levels)
        some = "" if whole == every else f" that all arms have (of {every})"
        return f"{whole} levels of {' and '.join(self.by)}{some}"

    def _blocks(self) -> tuple[list[list[float]], str]:
        """The arms' values on each thing that they are ranked on, and those things in words."""
        if self.by or self.plan.seeded or not self._whole_levels:
            means = [[self.cells[level][arm].mean for arm in self.arms] for level in self._whole_levels]
            return means, self.levels_text
        arms = self.values[()]
        items = sorted(set.intersection(*map(set, arms.values())))
        return [[arms[arm][item] for arm in self.arms] for item in items], count(len(items), self.unit)

    @cached_property
    def ranks(self) -> Ranks | None:
        """Friedman's test and then Nemenyi's, as in Demšar (2006)."""
        from scipy.stats import friedmanchisquare, studentized_range

        (blocks, over), arms = self._blocks(), len(self.arms)
        if arms < FEWEST_ARMS or len(blocks) < FEWEST_LEVELS:
            return None
        sign = -1 if self.show.highest else 1
        ranks = np.array([_rank([sign * value for value in block]) for block in blocks])
        means = dict(sorted(zip(self.arms, ranks.mean(axis=0).tolist(), strict=True), key=lambda x: x[1]))
        p = float(friedmanchisquare(*ranks.T).pvalue) if np.ptp(ranks) else 1.0
        critical = float(studentized_range.ppf(LEVEL, arms, np.inf))
        critical *= math.sqrt(arms * (arms + 1) / (12 * len(blocks)))
        reach = critical if p < 1 - LEVEL else math.inf
        groups: list[list[str]] = []
        for first in means.values():
            group = [arm for arm, rank in means.items() if 0 <= rank - first <= reach]
            if len(group) > 1 and not (groups and group[-1] in groups[-1]):
                groups.append(group)
        return Ranks(means, over, p, critical, groups)

    @property
    def profiles(self) -> dict[str, Band]:
        """For each threshold, the share of runs that beat it, with every level weighed alike.

        The band is that of a bootstrap within levels, as in Agarwal and others (2021).
        """
        if len(self._whole_levels) < FEWEST_LEVELS:
            return {}
        runs = {
            arm: [np.array(list(self.values[level][arm].values())) for level in self._whole_levels]
            for arm in self.arms
        }
        every = np.concatenate([values for levels in runs.values() for values in levels])
        if not (every := every[np.isfinite(every)]).size:
            return {}
        margin = 0.02 * (np.ptp(every) or 1)
        thresholds = np.linspace(every.min() - margin, every.max() + margin, THRESHOLDS)
        return {arm: self._profile(levels, thresholds) for arm, levels in runs.items()}

    @property
    def not_drawn(self) -> list[str]:
        """Why there are no ranks, or no profile."""
        levels, said = len(self._whole_levels), []
        too_few = f"the arms share {count(levels, 'level')}, and that takes {FEWEST_LEVELS}"
        if not self.by:
            too_few = f"that takes {FEWEST_LEVELS} levels, and each arm has one mean{self.averaged}"
        if not self.ranks:
            why = f"that takes {FEWEST_ARMS} arms" if len(self.arms) < FEWEST_ARMS else too_few
            said.append(f"No ranks of {self.column}: {why}.")
        if levels < FEWEST_LEVELS:
            said.append(f"No profile of {self.column}: {too_few}.")
            for key, size in self._level_counts.items():
                if FEWEST_LEVELS <= size <= MOST_LEVELS:
                    said.append(f"Add `,by={key}` to --show for its {size} levels.")
        return said

    def _profile(self, levels: list[np.ndarray], thresholds: np.ndarray) -> Band:
        beats = np.greater if self.show.highest else np.less
        random = np.random.RandomState(0)  # whose stream no release of numpy changes
        shares, resampled = np.zeros(THRESHOLDS), np.zeros((RESAMPLES, THRESHOLDS))
        for values in levels:
            size = len(values)
            beaten = beats(values[:, None], thresholds) / (size * len(levels))
            shares += beaten.sum(axis=0)
            resampled += random.multinomial(size, [1 / size] * size, RESAMPLES) @ beaten
        low, high = np.quantile(resampled, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        return Band(thresholds.tolist(), shares.tolist(), low.tolist(), high.tolist())
