"""Tries rules on made-up numbers, so that a mistake shows before the freeze and not after the runs."""

import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from ..errors import Incomplete, RuleError, Undefined
from ..plan.schema import CONFIRMATORY, StudyPlan, Unit
from ..project.study import Study
from ..rules.arrays import Data, Level, Panel, Query, require_arm, table_of
from ..rules.outcome import conclude, outcome_on, same_figures
from ..rules.rulebook import Result, Rulebook
from .baselines import NUDGE, exact_baseline, rests_on_an_interval, takes_for_exact
from .objections import weaknesses
from .picking import PICKED, may_pick, picks_its_claim

TRIES = 6
PICKING_TRIES = 16
"""So many that one of two arms is hardly ever the better in all."""
MOST_NUDGED = 24
"""Of an entry's queries, in the search for a baseline that is taken for exact."""
LEVELS = 20
"""Of a key that is made up."""
IMPURE = (
    "its rules give other figures when they are called again on the same runs. Keep nothing from one call "
    "to the next, and make any random generator inside the rule, with a seed."
)


class MadeUp:
    """Random positive values for whatever the plan declares.

    Which rows a table will have is not known, so a rule that asks gets no verdict. With `bold`, keys are made
    up too, and every second draw is of zeros and ones. More rules then run to their end, but an error may
    be the fault of the made-up keys.
    """

    def __init__(self, plan: StudyPlan, draw: int, *, bold: bool = False) -> None:
        self.plan, self.draw, self.bold = plan, draw, bold
        self._flags = bold and draw % 2 == 1

    def units(self, arm: str) -> tuple[Unit, ...]:
        require_arm(self.plan.arms, arm)
        return self.plan.units_of(CONFIRMATORY)[arm]

    def _numbers(self, query: Query, *shape: int) -> np.ndarray:
        table_of(self.plan, query)
        shape += tuple(len(levels) for _, levels in query.by)
        random = np.random.default_rng([self.draw, zlib.crc32(ascii(query).encode())])
        numbers = random.uniform(0.01, 0.99, shape)
        return numbers.round() if self._flags else numbers * random.uniform(0.1, 1) * 100 ** (self.draw % 2)

    def values(self, query: Query) -> np.ndarray:
        return self._numbers(query, len(self.units(query.arm)))

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        spec = self.plan.outputs[table_of(self.plan, query, keys=True)]
        if not (spec.keys or self.plan.grid):
            return list(self.values(query)[:, None])
        if not self.bold:
            raise Incomplete("no keys are made up")
        if query.column in spec.values:
            return list(self._numbers(query, len(self.units(query.arm)), LEVELS))
        return [np.resize(self.levels(query), LEVELS)] * len(self.units(query.arm))

    def levels(self, query: Query) -> tuple[Level, ...]:
        table = table_of(self.plan, query, keys=True, values=False)
        if query.column not in self.plan.grid and not self.bold:
            raise Incomplete("no keys are made up")
        return self._levels(table, query.column, query)

    def _levels(self, table: str, key: str, query: Query) -> tuple[Level, ...]:
        if known := dict(query.where).get(key) or self.plan.grid.get(key):
            return tuple(sorted(known))
        if self.plan.outputs[table].keys[key] == "text":
            return tuple(f"{key} {number:02}" for number in range(LEVELS))
        return tuple(map(float, range(1, LEVELS + 1)))

    def panel(self, query: Query) -> Panel:
        assert query.over
        levels = self._levels(table_of(self.plan, query), query.over.key, query)
        seeds = self.units(query.arm) if query.over.seeds else ()
        values = self._numbers(query, len(seeds) or 1, len(levels))
        return Panel(
            values, seeds, levels, levels, np.ones(len(levels), int), trials=1000 if self._flags else 0
        )


class _Changed(MadeUp):
    """The first draw of made-up numbers, with `change` applied to those of one query."""

    def __init__(
        self, plan: StudyPlan, query: Query | None, change: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        super().__init__(plan, 0, bold=True)
        self._query, self._change = query, change

    def _numbers(self, query: Query, *shape: int) -> np.ndarray:
        numbers = super()._numbers(query, *shape)
        return self._change(numbers) if query == self._query else numbers


def _exact_baselines(rules: Rulebook, name: str) -> Iterator[str]:
    def call(query: Query | None, change: Callable[[np.ndarray], np.ndarray]) -> list[Result]:
        return rules.evaluate(name, _Changed(rules.snapshot.plan, query, change), lenient=True)

    plain = call(None, np.asarray)
    queries = [query for result in plain if rests_on_an_interval(result) for query in result.trace.averaged]
    for query in list(dict.fromkeys(queries))[:MOST_NUDGED]:
        nudged = call(query, lambda numbers: numbers * (1 + NUDGE))
        turned = call(query, partial(np.roll, shift=1, axis=1 if query.over else 0))
        if any(takes_for_exact(query, *results) for results in zip(plain, nudged, turned, strict=True)):
            yield exact_baseline(query)


def _is_a_slip(result: Result) -> bool:
    """Other kinds of error, such as one of a lookup, may come of the made-up numbers."""
    kinds = RuleError | NameError | TypeError | AttributeError | None
    return (
        result.state == "error"
        and isinstance(result.error, kinds)
        and not isinstance(result.error, Undefined)
    )


@lru_cache(maxsize=1)
def _rulebooks(study: Study) -> tuple[Rulebook, Rulebook]:
    """Two loadings of a study's rules: one to call many times, and one to call once for each entry.

    They serve all its entries, since a loading reads the rules of all.
    """
    return study.load_rules(), study.load_rules()


def first_mistake(study: Study, name: str) -> str | None:
    plan, entry = study.plan, study.plan.hypotheses[name]
    used, unused = _rulebooks(study)
    with warnings.catch_warnings(action="ignore"):
        tries = [used.evaluate(name, MadeUp(plan, draw), lenient=True) for draw in range(TRIES)]
        afresh = unused.evaluate(name, MadeUp(plan, TRIES - 1), lenient=True)
    slips = [calls[0].message for calls in zip(*tries, strict=True) if all(map(_is_a_slip, calls))]
    real = (outcome_on(used, name, Data(run_set)) for run_set in study.sets.values())
    if slips and not any(outcome.reached for outcome in real):
        return f"{slips[0]} (This was on made-up numbers. A pilot that gives it a verdict overrules them.)"
    return None if same_figures(conclude(entry, tries[-1]), conclude(entry, afresh)) else IMPURE


def objections(study: Study, name: str) -> list[str]:
    """Why an entry may not be frozen or changed as it is written.

    One that is frozen already keeps its verdict.
    """
    rules, made_up = _rulebooks(study)[0], MadeUp(study.plan, 0)
    with warnings.catch_warnings(action="ignore"):
        tries = [rules.evaluate(name, made_up, lenient=True)]
        readings = rules.readings(name, made_up, lenient=True)
        for data in (Data(run_set) for run_set in study.sets.values() if run_set.runs):
            tries.append(rules.evaluate(name, data, lenient=True))
            readings |= rules.readings(name, data)
        tries += [rules.evaluate(name, MadeUp(study.plan, draw, bold=True), lenient=True) for draw in (0, 1)]
        faults = list(dict.fromkeys(weaknesses(rules, name, tries)))
        faults += dict.fromkeys(_exact_baselines(rules, name))
        if may_pick(rules, name):
            draws = [MadeUp(study.plan, draw, bold=True) for draw in range(PICKING_TRIES)]
            calls = zip(*(rules.evaluate(name, draw, lenient=True) for draw in draws), strict=True)
            if any(map(picks_its_claim, calls)):
                faults.append(PICKED)
    return [f"{name}: {fault}" for fault in faults] + [
        f"{name}: its rules read {what}. A rule reads nothing but runs, params, frozen files and installed "
        "libraries. Put the value in the entry's params, or the file in the project and under `frozen`."
        for what in sorted({reading.what for reading in readings if reading.outside})
    ]
