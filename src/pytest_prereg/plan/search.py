"""A search's part of the plan: what is wrong with it, and the settings of its trials."""

import hashlib
import math
from collections.abc import Iterator
from typing import Any

from ..errors import listing, suggest
from . import commands
from .schema import TRIAL, Range, StudyPlan, Trials
from .yamlfile import Place

Faults = Iterator[tuple[Place, str]]
DIGITS = 4
"""A drawn setting is rounded to so many digits of its range, so that a paper can print it in full."""


def search_faults(study: StudyPlan) -> Faults:
    if not (search := study.search):
        for name in (name for name, arm in study.arms.items() if arm.space):
            yield (
                ("arms", name, "space"),
                "needs a `search` in the study, which says how many trials to make.",
            )
        yield from (
            ((key,), "this key is required.") for key in ("frozen", "hypotheses") if not getattr(study, key)
        )
        return
    if study.hypotheses:
        yield ("hypotheses",), "a search only chooses. Test claims in a study that has `settings_from` it."
    if study.looks:
        yield ("looks",), "a search gives every trial the same budget, so it has no looks."
    if study.exclusions:
        yield ("exclusions",), "a search needs none: a trial that diverges is a bad trial, and is not chosen."
    yield from _measure_faults(study)
    if search.per is not None and search.per not in (factors := study.grid.keys() - {TRIAL}):
        yield (
            ("search", "per"),
            f"the grid has no factor {search.per!r}. {suggest(search.per, sorted(factors))}",
        )
    for name in study.arms:
        yield from _space_faults(study, name)
    for place, spec in [
        (("rehearsal",), study.rehearsal),
        *((("sets", n), s) for n, s in study.sets.items()),
    ]:
        if spec and not set(spec.grid.get(TRIAL, ())) <= set(study.grid[TRIAL]):
            yield (*place, "grid", TRIAL), f"the trials go from 0 to {search.trials - 1}."


def _measure_faults(study: StudyPlan) -> Faults:
    assert study.search
    search = study.search
    place = ("search", "highest" if search.highest else "lowest")
    tables = study.tables_with(search.column, search.table)
    if not tables:
        known = [column for table in study.outputs.values() for column in table.values]
        yield place, f"no such table has {search.column!r}. {suggest(search.column, known)}"
        return
    if len(tables) > 1:
        yield place, f"{listing(tables)} all have {search.column!r}. Name one with `table`."
        return
    table = study.outputs[tables[0]]
    for key in search.where.keys() - table.keys.keys():
        yield ("search", "where", key), f"there is no key column {key!r}. {suggest(key, table.keys)}"
    if lacking := [arm for arm in study.arms if search.column not in table.values_of(arm)]:
        yield place, f"every arm needs {search.column!r}, and {listing(lacking)} lacks it."


def _space_faults(study: StudyPlan, name: str) -> Faults:
    arm, place = study.arms[name], ("arms", name, "space")
    if not arm.space:
        yield place, "each arm of a search needs one. An arm with nothing to tune belongs in the later study."
    for setting in arm.space:
        if setting in arm.settings or setting in study.grid:
            where = "the grid" if setting in study.grid else "the arm's `settings`"
            yield (*place, setting), f"{setting} is also in {where}. Keep one."
    if unnamed := commands.never_named(study, name, arm.space):
        yield (*place, unnamed[0]), f"the command never names {{{unnamed[0]}}}, so no trial would be told it."


def trials_of(name: str, plan: StudyPlan, before: StudyPlan | None, stored: Trials) -> Trials:
    """The settings of each trial.

    Those that were `stored` with the plan `before` stay as long as their space does. So another release of
    scipy cannot move them, and an amendment can add trials to those that were made.
    """
    if not plan.search:
        return {}
    number, trials = plan.search.trials, {}
    for arm, spec in plan.arms.items():
        is_as_before = before and arm in before.arms and before.arms[arm].space == spec.space
        kept = stored.get(arm, [])[:number] if is_as_before else []
        trials[arm] = kept if len(kept) == number else kept + _draw(name, spec.space, number)[len(kept) :]
    return trials


def _draw(study: str, space: dict[str, Range], number: int) -> list[dict[str, Any]]:
    """The start of a scrambled Sobol sequence. Arms of a study that have one space get the same trials."""
    from scipy.stats import qmc

    seed = int.from_bytes(hashlib.sha256(study.encode()).digest()[:8])
    points = qmc.Sobol(len(space), rng=seed).random_base2(math.ceil(math.log2(number)))[:number]
    return [
        {name: value_at(space[name], share) for name, share in zip(sorted(space), point, strict=True)}
        for point in points.tolist()
    ]


def value_at(span: Range, share: float) -> Any:
    """The value that lies a share, from 0 to just under 1, of the way through a range."""
    if span.one_of:
        return span.one_of[int(share * len(span.one_of))]
    if span.whole:
        first, last = span.whole
        return first + int(share * (last - first + 1))
    low, high = map(float, span.log or span.between or ())
    if span.log:
        value = math.exp((1 - share) * math.log(low) + share * math.log(high))
        scale = min(value, high - low)
    else:
        value, scale = low + share * (high - low), high - low
    return min(max(round(value, DIGITS - 1 - math.floor(math.log10(scale))), low), high)
