"""Tries rules on made-up numbers, so that a mistake shows before the freeze and not after the runs."""

import warnings
from functools import lru_cache
from itertools import islice
from typing import get_args

from ..errors import RuleError, Undefined
from ..project.study import Study
from ..rules.arrays import Data
from ..rules.outcome import conclude, outcome_on, same_figures
from ..rules.rulebook import Result, Rulebook
from .baselines import exact_baselines
from .made_up import Kind, MadeUp, Probe
from .objections import weaknesses
from .picked_rows import picked_rows
from .picking import PICKED, picks_a_figure

TRIES = 6
IMPURE = (
    "its rules give other figures when they are called again on the same runs. Keep nothing from one call "
    "to the next, and make any random generator inside the rule, with a seed."
)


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
        probes = [Probe(rules, name, kind) for kind in get_args(Kind)]
        faults += dict.fromkeys(fault for probe in probes for fault in exact_baselines(probe))
        if picks_a_figure(rules, name):
            faults.append(PICKED)
        else:
            faults += islice((fault for probe in probes for fault in picked_rows(probe)), 1)
    return [f"{name}: {fault}" for fault in faults] + [
        f"{name}: its rules read {what}. A rule reads nothing but runs, params, frozen files and installed "
        "libraries. Put the value in the entry's params, or the file in the project and under `frozen`."
        for what in sorted({reading.what for reading in readings if reading.outside})
    ]
