"""Finds out, by trying an entry's rules, how its units may be resampled.

Blends are the better calibrated, but they invent units. They are used only where that can do no harm.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ..rules.arrays import Query
from ..rules.outcome import close
from ..rules.rulebook import Result
from ..rules.trace import Check
from .axes import Axes, by_unit
from .draws import Draws
from .experiments import Experiments, Recipe
from .probes import (
    Evaluate,
    Path,
    again,
    divides,
    has_a_basis,
    in_order,
    may_count,
    numeric,
    relabelled,
    rotations,
)
from .simulated import natural_range
from .strays import Counterexample, Search, strays

BLENDS, WHOLE_RUNS = "blends", "whole runs"
TAILS = "it counts runs or picks the most extreme"
SHAPE = "its figures depend on the shape of the distribution"
EXPLORED, MOST_PATHS = 32, 4
"""So many experiments are tried for branches that the real runs skip, and so many of those are probed."""
ROTATIONS, STRETCH = 9, 1e5
"""Rotations are tried at the units' spread and at this multiple, which shows a threshold on single units."""
SHAPELESS = 10
"""More units than this show the shape of their distribution well enough to be drawn on whole."""
NOT_NORMAL = 12.0
"""Normal samples of 11 to 100 give a Jarque-Bera statistic above this about one time in a hundred."""


@dataclass(frozen=True)
class Method:
    axes: Axes
    read: tuple[tuple[Query, ...], ...]
    """By criterion: what it reads, in any branch."""
    recipe: Recipe
    obstacle: str | None
    """Why nothing is blended."""
    counterexamples: tuple[Counterexample, ...]
    paths: tuple[Path, ...]
    """The ways through the rules that were probed. The first is that of the real runs."""

    @property
    def results(self) -> list[Result]:
        """On the real runs, with the comparisons that come after a miss."""
        return self.paths[0].results

    @property
    def queries(self) -> tuple[Query, ...]:
        return tuple(dict.fromkeys(chain(*self.read)))

    @property
    def name(self) -> str:
        return WHOLE_RUNS if self.obstacle else BLENDS


def _same_numbers(one: Check, other: Check) -> bool:
    ends = one.end or 0.0, other.end or 0.0
    return close(one.value, other.value) and close(one.bound, other.bound) and close(*ends)


def _alike(before: Result, now: Result) -> bool:
    pairs = again(before, now)
    if before.state != now.state or not len(pairs) == len(numeric(before)) == len(numeric(now)):
        return False
    return all(_same_numbers(a, b) for a, b in pairs.items())


def rounding_decides(result: Result, others: Sequence[Result]) -> bool:
    return any(
        a.met != b.met and _same_numbers(a, b) for other in others for a, b in again(result, other).items()
    )


def _lumpy(values: np.ndarray, result: Result, *, by_moments: bool) -> bool:
    """Whether units land on exact values, as counts do, in a way that matters to the rule."""
    if (values == values[0]).all():
        return False
    whole = bool((values == values.round()).all())
    if not by_moments:
        return whole or any((values == edge).sum() > 1 for edge in natural_range(values))
    return whole and (0 in values or any(check.op in ("==", "!=") for check in numeric(result)))


def _heavy_tailed(values: np.ndarray) -> bool:
    """Whether one number for each unit is plainly skewed or heavy-tailed, by Jarque and Bera's statistic."""
    if values.size != len(values) or len(values) <= SHAPELESS or not values.std():
        return False
    standard = (values - values.mean()) / values.std()
    skew, excess = (standard**3).mean(), (standard**4).mean() - 3
    return bool(len(values) / 6 * (skew**2 + excess**2 / 4) > NOT_NORMAL)


def _paths(evaluate: Evaluate, axes: Axes) -> Iterator[Path]:
    """The real runs' path, and those of simulated experiments that read or compute something further."""

    def steps(path: Path, kind: Callable[[Check], bool]) -> set[object]:
        labels = {check.label for result in path.results for check in numeric(result) if kind(check)}
        return {*chain(*path.read), *labels, path.by_row}

    yield (real := Path.taken(evaluate, axes.data, axes.data))
    known, draws = steps(real, bool), Draws(0, EXPLORED, each=1)
    recipe = Recipe(whole=real.by_row, by_row=real.by_row)
    for arrays in Experiments(axes.data, axes, draws, recipe, strays(axes, draws, ())):
        path = Path.taken(evaluate, arrays, axes.data)
        if not steps(path, may_count) <= known:
            known |= steps(path, bool)
            yield path


def can_blend(axes: Axes, query: Query) -> bool:
    rosters = [axes.roster(query)]
    if query.over and query.over.seeds:
        rosters.append(axes.seeds)
    return any(axes.why_whole(query, roster) is None for roster in rosters)


def _obstacle(
    axes: Axes, result: Result, read: Sequence[Query], turned: Sequence[Result], *, by_moments: bool
) -> str | None:
    """Why a criterion must get whole units. `turned` are its results on rotations."""
    if rounding_decides(result, turned):
        return "a figure equals its bound to the last digit"
    blended = [query for query in read if can_blend(axes, query)]
    # The harness's own statistics rest on no identity between the strata of a column.
    one_column = len({query._replace(arm="", by=()) for query in read}) == 1
    stratified = one_column and all(map(has_a_basis, numeric(result)))
    for query in blended:
        values = by_unit(axes.data, query)
        crossed = query.over and query.over.seeds
        if not crossed and not (stratified and query.by) and _lumpy(values, result, by_moments=by_moments):
            return f"{query.column} takes exact values, as a count does"
        if _heavy_tailed(values):
            return f"{query.column} is skewed or has heavy tails"
    if by_moments or not blended:
        return None
    # Between two values of a unit there may be an identity. Of one value there is only its range.
    if not one_column or (not stratified and any(query.by for query in read)):
        return "it combines several values within a run"
    if any(len(axes.roster(query).kept[query.arm]) > SHAPELESS for query in blended):
        return SHAPE
    return None


def choose(evaluate: Evaluate, axes: Axes) -> Method:
    """The method for the entry that `evaluate` calls, which must have a verdict on the real runs.

    Each path through the rules is probed, so the answer is the same in whatever order they are written.
    """
    probed = axes.without_exclusions()
    every_path = list(_paths(evaluate, probed))
    criteria = range(len(every_path[0].results))
    read = tuple(tuple(in_order({q for path in every_path for q in path.read[i]})) for i in criteria)
    by_row = any(path.by_row for path in every_path)
    # Those blends give no rows, so a path that asked one for them ended there.
    paths = [path for path in every_path if path.by_row == every_path[0].by_row][:MOST_PATHS]

    def blind_to_names() -> bool:
        return all(
            all(map(_alike, path.results, evaluate(relabelled(path.arrays, probed)))) for path in paths
        )

    obstacles = ["it reads single rows"] if by_row else []
    by_name = False
    if not blind_to_names():
        arms = {arm for path in every_path for result in path.results for arm in result.trace.arms}
        axes = replace(axes, seeds=axes.seeds.pairing(sorted(arms & axes.seeds.kept.keys())))
        probed = axes.without_exclusions()
        if by_name := not blind_to_names():
            obstacles.insert(0, "its figures depend on which unit is which")

    rotatable = not obstacles
    bounded: set[Query] = set()
    found: dict[Query, Counterexample] = {}
    for path in paths:
        tried = []
        if rotatable:
            tried = [list(map(evaluate, rotations(path.arrays, probed, ROTATIONS, s))) for s in (1, STRETCH)]
        for i, (result, queries) in enumerate(zip(path.results, map(in_order, path.read), strict=True)):
            by_moments = False
            if rotatable:
                near, far = ([results[i] for results in stretched] for stretched in tried)
                # A rotation keeps means and covariances. Figures that it cannot move see no single unit.
                by_moments = all(_alike(result, r) for r in near) and all(_alike(far[0], r) for r in far)
                if obstacle := _obstacle(probed, result, queries, near + far, by_moments=by_moments):
                    obstacles.append(obstacle)
                # A divisor that a blend took below zero would turn a ratio round.
                if not by_moments or any(map(divides, numeric(result))):
                    bounded.update(queries)
            # A rotation leaves alone what cannot be blended, and so shows nothing of it.
            all_turned = by_moments and all(
                probed.is_flag(q) or not probed.why_whole(q, probed.roster(q)) for q in queries
            )
            search = Search(evaluate, path, i, probed, by_name=by_name)
            if not obstacles and not by_moments and search.turns_on_the_tails():
                obstacles.append(TAILS)
            for example in search.counterexamples(by_moments=all_turned):
                found.setdefault(example.query, example)

    recipe = Recipe(bool(obstacles), by_name, by_row, frozenset(bounded))
    every_query = list(chain(*read))
    if not obstacles and every_query and not any(can_blend(axes, query) for query in every_query):
        obstacles.append(str(axes.why_whole(every_query[0], axes.roster(every_query[0]))))
    obstacle = obstacles[0] if obstacles else None
    if obstacle == TAILS or (not recipe.whole and any(map(axes.is_flag, every_query))):
        axes = replace(axes, seeds=replace(axes.seeds, copies=True))
    return Method(axes, read, recipe, obstacle, tuple(found.values()), tuple(paths))
