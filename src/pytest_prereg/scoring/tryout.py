"""Tries rules on made-up numbers, so that a mistake shows before the freeze and not after the runs."""

import warnings
import zlib
from collections.abc import Sequence

import numpy as np

from ..errors import Incomplete, RuleError, Undefined
from ..plan.schema import CONFIRMATORY, StudyPlan, Unit
from ..project.study import Study
from ..rules.arrays import Data, Level, Query, require_arm, table_of
from ..rules.outcome import conclude, same_figures
from ..rules.rulebook import Result

TRIES = 6
IMPURE = (
    "its rules give other figures when they are called again on the same runs. Keep nothing from one call "
    "to the next, and make any random generator inside the rule, with a seed."
)


class MadeUp:
    """Random positive values for whatever the plan declares. Which rows a table will have is not known."""

    def __init__(self, plan: StudyPlan, draw: int) -> None:
        self.plan, self.draw = plan, draw

    def units(self, arm: str) -> tuple[Unit, ...]:
        require_arm(self.plan.arms, arm)
        return self.plan.units_of(CONFIRMATORY)[arm]

    def values(self, query: Query) -> np.ndarray:
        table_of(self.plan, query)
        shape = [len(self.units(query.arm)), *(len(levels) for _, levels in query.by)]
        random = np.random.default_rng([self.draw, zlib.crc32(ascii(query).encode())])
        return random.uniform(0.01, 0.99, shape) * random.uniform(0.1, 1) * 100 ** (self.draw % 2)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        if self.plan.outputs[table_of(self.plan, query, keys=True)].keys:
            raise Incomplete("no keys are made up")
        return list(self.values(query)[:, None])

    def levels(self, query: Query) -> tuple[Level, ...]:
        table_of(self.plan, query, keys=True, values=False)
        raise Incomplete("no keys are made up")


def _is_a_slip(result: Result) -> bool:
    """Other kinds of error, such as one of a lookup, may come of the made-up numbers."""
    kinds = RuleError | NameError | TypeError | AttributeError | None
    return (
        result.state == "error"
        and isinstance(result.error, kinds)
        and not isinstance(result.error, Undefined)
    )


def first_mistake(study: Study, name: str) -> str | None:
    plan, entry, used = study.plan, study.plan.hypotheses[name], study.load_rules()
    with warnings.catch_warnings(action="ignore"):
        tries = [used.evaluate(name, MadeUp(plan, draw), lenient=True) for draw in range(TRIES)]
        afresh = study.load_rules().evaluate(name, MadeUp(plan, TRIES - 1), lenient=True)
    slips = [own[0].message for own in zip(*tries, strict=True) if all(map(_is_a_slip, own))]
    real = (conclude(entry, used.evaluate(name, Data(run_set))) for run_set in study.sets.values())
    if slips and not any(outcome.reached for outcome in real):
        return f"{slips[0]} (This was on made-up numbers. A pilot that gives it a verdict overrules them.)"
    return None if same_figures(conclude(entry, tries[-1]), conclude(entry, afresh)) else IMPURE


def objections(study: Study, name: str) -> list[str]:
    """Why an entry may not be frozen or changed as it is written.

    One that is frozen already keeps its verdict.
    """
    rules, made_up = study.load_rules(), MadeUp(study.plan, 0)
    with warnings.catch_warnings(action="ignore"):
        rules.evaluate(name, made_up, lenient=True)
        readings = rules.readings(name, made_up, lenient=True)
        for data in (Data(run_set) for run_set in study.sets.values() if run_set.runs):
            rules.evaluate(name, data)
            readings |= rules.readings(name, data)
    return [
        f"{name}: its rules read {what}. A rule reads nothing but runs, params, frozen files and installed "
        "libraries. Put the value in the entry's params, or the file in the project and under `frozen`."
        for what in sorted({reading.what for reading in readings if reading.outside})
    ]
