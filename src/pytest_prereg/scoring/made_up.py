"""Made-up numbers in the shape of a plan's runs, on which rules are tried before the freeze."""

import zlib
from collections.abc import Callable, Sequence, Set
from typing import Literal

import numpy as np

from ..errors import Incomplete
from ..plan.kinds import FLAG, NUMBER
from ..plan.schema import CONFIRMATORY, StudyPlan, Unit
from ..rules.arrays import MANY_TRIALS, Level, Panel, Query, Scale, require_arm, table_of
from ..rules.rulebook import Result, Rulebook
from ..rules.sample import Sample
from ..rules.trace import Check, Trace

LEVELS = 20
"""Of a key that is made up."""
MOST_PROBED = 24
"""Of an entry's queries: so many are changed in turn."""
NUDGE = 1e-6
"""Small enough to change no rank and no branch."""
Kind = Literal["shares", "percentages", "flags"]
Change = Callable[[np.ndarray], np.ndarray]


class MadeUp:
    """Random positive values for whatever the plan declares.

    Which rows a table will have is not known, so a rule that asks gets no verdict. With `bold`, keys are made
    up too, and every second draw is of zeros and ones. More rules then run to their end, but an error may
    be the fault of the made-up keys. If `drawn` names some arms, the others have the same numbers in every
    second draw.
    """

    def __init__(
        self, plan: StudyPlan, draw: int, *, bold: bool = False, drawn: Set[str] | None = None
    ) -> None:
        self.plan, self.draw, self.bold, self._drawn = plan, draw, bold, drawn
        self.asked: list[Query] = []
        self._flags = bold and draw % 2 == 1

    def units(self, arm: str) -> tuple[Unit, ...]:
        require_arm(self.plan.arms, arm)
        return self.plan.units_of(CONFIRMATORY)[arm]

    def _numbers(self, query: Query, *shape: int) -> np.ndarray:
        scale = self.scale(query)
        shape += tuple(len(levels) for _, levels in query.by)
        self.asked.append(query)
        draw = self.draw if self._drawn is None or query.arm in self._drawn else self.draw % 2
        random = np.random.default_rng([draw, zlib.crc32(ascii(query[:6]).encode())])
        numbers = random.uniform(0.01, 0.99, shape)
        if scale.kind == FLAG and (scale.single or not scale.declared):
            return numbers.round()
        if scale.kind.is_trial:
            return scale.kind.lowest + numbers * (scale.kind.highest - scale.kind.lowest)
        return numbers * self._size(random)

    def scale(self, query: Query) -> Scale:
        spec = self.plan.outputs[table_of(self.plan, query)]
        if not (kind := spec.kind_of(query.column)):
            return Scale(FLAG if self._flags else NUMBER, trials=MANY_TRIALS)
        whole_runs = self.plan.seeded and (query.over is None or query.over.key in self.plan.grid)
        # How many rows a unit will have is seldom known, so it is given as many as any method could want.
        pooled = whole_runs and bool(spec.keys or self.plan.grid)
        if spec.rows and not self.plan.grid:
            pooled = pooled and spec.rows >= MANY_TRIALS
        return Scale(kind, declared=True, single=not pooled, trials=MANY_TRIALS if pooled else 1)

    def line_up(self, queries: tuple[Query, ...]) -> bool:
        return True

    def _size(self, random: np.random.Generator) -> float:
        return float(random.uniform(0.1, 1) * 100 ** (self.draw % 2))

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
        trials = 1000 if self.scale(query).kind == FLAG else 0
        return Panel(values, seeds, levels, levels, np.ones(len(levels), int), trials)


class _Changed(MadeUp):
    """Numbers of one kind, with `change` applied to those of one query.

    All have one scale, since arms that lie far apart give p-values of 0 or 1, which nothing moves.
    """

    def __init__(self, plan: StudyPlan, kind: Kind, query: Query | None, change: Change) -> None:
        super().__init__(plan, int(kind == "flags"), bold=True)
        self._factor, self._query, self._change = 100 if kind == "percentages" else 1, query, change

    def _size(self, random: np.random.Generator) -> float:
        return self._factor

    def _numbers(self, query: Query, *shape: int) -> np.ndarray:
        numbers = super()._numbers(query, *shape)
        return self._change(numbers) if query == self._query else numbers


class Probe:
    """An entry's results on made-up numbers, and on the same with one query's numbers changed."""

    def __init__(self, rules: Rulebook, entry: str, kind: Kind) -> None:
        self._rules, self._entry, self.kind = rules, entry, kind
        numbers = _Changed(rules.snapshot.plan, kind, None, np.asarray)
        self.plain = rules.evaluate(entry, numbers, lenient=True)
        traces = [result.trace for result in self.plain if interval_claims(result.trace)]
        averaged = [query for trace in traces for query in trace.averaged]
        self.queries = list(dict.fromkeys(averaged + numbers.asked)) if traces else []
        """First those of the criteria that rest on an interval or a test. With no such criterion, none."""

    def call(self, query: Query, change: Change) -> list[Result]:
        numbers = _Changed(self._rules.snapshot.plan, self.kind, query, change)
        return self._rules.evaluate(self._entry, numbers, lenient=True)


def nudge(numbers: np.ndarray) -> np.ndarray:
    return numbers * (1 + NUDGE)


def interval_claims(trace: Trace) -> list[Check]:
    """The asserted checks that rest on a sample's interval or test."""
    return [
        check
        for check in trace.checks
        if check.asserted
        and check.figure is not None
        and check.figure.estimate.basis is not None
        and (check.end is not None or check.figure.role != "value")
    ]


def samples_of(claim: Check) -> tuple[Sample, ...]:
    assert claim.figure is not None and claim.figure.estimate.basis
    return claim.figure.estimate.basis.samples
