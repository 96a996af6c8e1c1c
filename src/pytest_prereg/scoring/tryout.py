"""Tries rules on made-up numbers, so that a mistake shows before the freeze and not after the runs."""

import warnings
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..errors import Incomplete, RuleError, Undefined
from ..plan.kinds import FLAG
from ..project.study import Study
from ..rules.arrays import Level, Query, Relay, table_of
from ..rules.data import Data
from ..rules.outcome import conclude, outcome_on, same_figures
from ..rules.rulebook import Result, Rulebook
from .made_up import Layout, MadeUp, Move, Truth
from .objections import weaknesses

TRIES = 6
IMPURE = (
    "its rules give other figures when they are called again on the same runs. Keep nothing from one call "
    "to the next, and make any random generator inside the rule, with a seed."
)


class _Keyless(Relay):
    """Positive numbers of two sizes. No keys are given, since an error on those may not be the rule's."""

    def __init__(self, layout: Layout, draw: int) -> None:
        plan, size = layout.plan, (-0.35, 3.0)[draw % 2]
        columns = [(table, column) for table, spec in plan.outputs.items() for column in spec.values]
        moves = tuple(Move(*column, frozenset(plan.arms), amount=size) for column in columns)
        super().__init__(MadeUp(layout, Truth(moves=moves), draw))

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        if self.plan.outputs[table_of(self.plan, query, keys=True)].keys or self.plan.grid:
            raise Incomplete("no keys are made up")
        return self.base.rows(query)

    def levels(self, query: Query) -> tuple[Level, ...]:
        levels = self.base.levels(query)
        if query.column not in self.plan.grid:
            raise Incomplete("no keys are made up")
        return levels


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
    layout, entry = Layout(study.plan), study.plan.hypotheses[name]
    used, unused = _rulebooks(study)
    with warnings.catch_warnings(action="ignore"):
        tries = [used.evaluate(name, _Keyless(layout, draw), lenient=True) for draw in range(TRIES)]
        afresh = unused.evaluate(name, _Keyless(layout, TRIES - 1), lenient=True)
    slips = [calls[0].message for calls in zip(*tries, strict=True) if all(map(_is_a_slip, calls))]
    real = (outcome_on(used, name, Data(run_set)) for run_set in study.sets.values())
    if slips and not any(outcome.reached for outcome in real):
        return f"{slips[0]} (This was on made-up numbers. A pilot that gives it a verdict overrules them.)"
    return None if same_figures(conclude(entry, tries[-1]), conclude(entry, afresh)) else IMPURE


def objections(study: Study, name: str) -> list[str]:
    """Why an entry may not be frozen or changed as it is written.

    One that is frozen already keeps its verdict.
    """
    rules, layout = _rulebooks(study)[0], Layout(study.plan)
    made_up = _Keyless(layout, 0)
    with warnings.catch_warnings(action="ignore"):
        tries = [rules.evaluate(name, made_up, lenient=True)]
        readings = rules.readings(name, made_up, lenient=True)
        for data in (Data(run_set) for run_set in study.sets.values() if run_set.runs):
            tries.append(rules.evaluate(name, data, lenient=True))
            readings |= rules.readings(name, data)
        for truth in (Truth(), Truth(undeclared=FLAG)):
            tries.append(rules.evaluate(name, MadeUp(layout, truth, 0), lenient=True))
        faults = list(dict.fromkeys(weaknesses(rules, name, tries)))
    return [f"{name}: {fault}" for fault in faults] + [
        f"{name}: its rules read {what}. A rule reads nothing but runs, params, frozen files and installed "
        "libraries. Put the value in the entry's params, or the file in the project and under `frozen`."
        for what in sorted({reading.what for reading in readings if reading.outside})
    ]
