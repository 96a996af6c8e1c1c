"""Checks the keys by which a design adapts to results: `looks` and `settings_from`."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..errors import listing, suggest
from ..paths import LEDGERS
from . import commands
from .schema import CONFIRMATORY, REHEARSAL, Arm, Choice, Plan, StudyPlan, Unit
from .search import value_at
from .yamlfile import Place

Faults = Iterator[tuple[Place, str]]
FIRST_LOOK = 3
"""Fewer runs say nearly nothing of a spread."""


def look_faults(study: StudyPlan) -> Faults:
    looks = study.looks
    if not looks:
        if "settle" in study.model_fields_set:
            yield ("settle",), "these thresholds are for `looks`, and the study has none."
        return
    full_size = max(map(len, study.units_of(CONFIRMATORY).values()))
    if not study.seeded:
        yield ("looks",), "looks count seeds. The first few items of a list are no sample of the rest."
    elif looks[0] < FIRST_LOOK:
        yield ("looks", 0), f"the first look needs {FIRST_LOOK} seeds or more, not {looks[0]}."
    elif falling := [i for i, (before, after) in enumerate(pairwise(looks), 1) if after <= before]:
        yield (
            ("looks", falling[0]),
            f"looks must rise, and {looks[falling[0]]} follows {looks[falling[0] - 1]}.",
        )
    elif looks[-1] != full_size:
        yield (
            ("looks", len(looks) - 1),
            f"the last look must be the full size, {full_size} seeds, not {looks[-1]}.",
        )


def options_of(plan: Plan, decision: str) -> list[dict[str, Any]]:
    """The settings that each option of STUDY.ENTRY would hand on. Empty if the plan does not tell.

    For a search's STUDY.ARM, the middle of its space stands for all its trials.
    """
    name, _, entry = decision.partition(".")
    if name not in plan.studies:
        return []
    study, options = plan.studies[name], []
    for arm in _arms_behind(study, entry):
        own = arm.settings | {setting: value_at(span, 0.5) for setting, span in arm.space.items()}
        inherited = []
        if arm.settings_from and not _way_back(plan, [name, arm.settings_from.partition(".")[0]]):
            inherited = options_of(plan, arm.settings_from)
        options.append(inherited[0] | own if inherited else own)
    return options


def _arms_behind(study: StudyPlan, entry: str) -> list[Arm]:
    """The arms whose settings a decision or a search may hand on."""
    names = study.hypotheses[entry].options if entry in study.hypotheses else [entry] if study.search else []
    return [study.arms[name] for name in names if name in study.arms]


def stand_ins(plan: Plan, study: StudyPlan) -> dict[str, dict[str, Any]]:
    """For each decision that a study waits for: the settings of its first option."""
    options = {decision: options_of(plan, decision) for decision in study.decisions}
    return {decision: found[0] for decision, found in options.items() if found}


def with_every_option(plan: Plan, study: StudyPlan) -> StudyPlan:
    """A study with the settings that its decisions will give it, whichever way they go."""
    shared = {
        decision: {
            name: value
            for name, value in first.items()
            if all(name in option for option in options_of(plan, decision))
        }
        for decision, first in stand_ins(plan, study).items()
    }
    return study.with_chosen({name: Choice(option="", settings=shared[name]) for name in shared})


def decision_faults(root: Path, plan: Plan, name: str) -> Faults:
    for arm, spec in plan.studies[name].arms.items():
        if spec.settings_from and (problem := _problem(root, plan, name, arm, spec.settings_from)):
            yield ("arms", arm, "settings_from"), problem


def _problem(root: Path, plan: Plan, name: str, arm: str, decision: str) -> str | None:
    other, _, entry = decision.partition(".")
    if other not in plan.studies:
        if any(path.parent.name == other for path in (root / LEDGERS).glob("*/*-retire-*")):
            return None  # its ledger has what it chose
        return f"write STUDY.ENTRY or STUDY.ARM, with a study of this plan. {suggest(other, plan.studies)}"
    earlier = plan.studies[other]
    decisions = [key for key, spec in earlier.hypotheses.items() if spec.kind == "decision"]
    if earlier.search and entry not in earlier.arms:
        return f"the search {other} has no arm {entry!r}. {suggest(entry, earlier.arms)}"
    if not earlier.search and entry not in decisions:
        return f"{other} has no decision {entry!r}. {suggest(entry, decisions)}"
    if circle := _way_back(plan, [name, other]):
        return f"these studies wait for each other, in a circle: {' -> '.join(circle)}."
    options = [] if earlier.search else earlier.hypotheses[entry].options
    if no_arms := [repr(option) for option in options if option not in earlier.arms]:
        return f"each option of {decision} must name an arm of {other}, and {listing(no_arms)} names none."
    study = plan.studies[name]
    if problem := next(_lost_tuning(plan, study, arm, decision), None):
        return problem
    ours = {unit for run_set in study.registered_sets for unit in study.units_of(run_set).get(arm, ())}
    theirs: set[Unit] = set().union(*earlier.units_of(CONFIRMATORY).values())
    if not (study.draws and earlier.draws) and (shared := sorted(ours & theirs, key=str)):
        return (
            f"{decision} chooses on the {study.unit_name}s {listing(shared, 4)}, so they cannot also test "
            "its choice. Use others."
        )
    return None


def _lost_tuning(plan: Plan, study: StudyPlan, arm: str, source: str) -> Iterator[str]:
    """Why an arm would not get what is tuned for it, by the search `source` or by one before that."""
    name, _, entry = source.partition(".")
    if not (earlier := plan.studies.get(name)):
        return
    if earlier.search and entry in earlier.arms:
        tuned = (
            earlier.arms[entry].space.keys() - study.arms[arm].settings.keys() - study.arms[arm].space.keys()
        )
        if unnamed := commands.never_named(study, arm, sorted(tuned)):
            yield f"{source} tunes {unnamed[0]}, and the command never names {{{unnamed[0]}}}."
        if factors := sorted(tuned & study.grid.keys()):
            yield f"{source} tunes {factors[0]}, and the grid would override that. Remove the factor."
        if (per := earlier.search.per) in earlier.grid and per:
            grids = [study.grid_of(run_set) for run_set in (CONFIRMATORY, REHEARSAL, *study.sets)]
            if per not in study.grid:
                yield f"{source} chooses for each {per}, so this study's grid needs that factor."
            elif new := {level: 0 for grid in grids for level in grid[per] if level not in earlier.grid[per]}:
                yield f"{source} chooses for each {per}, and does not have {listing(new)}."
            elif study.search and study.search.per not in (None, per):
                yield f"{source} chooses for each {per}, so this search cannot have another `per`."
    for behind in _arms_behind(earlier, entry):
        if behind.settings_from and not _way_back(plan, [name, behind.settings_from.partition(".")[0]]):
            yield from _lost_tuning(plan, study, arm, behind.settings_from)


def _way_back(plan: Plan, path: list[str]) -> list[str] | None:
    """`path`, continued through the decisions that each study waits for until it is back at its start."""
    if path[-1] == path[0]:
        return path
    if path[-1] in path[:-1] or path[-1] not in plan.studies:
        return None
    onward = (
        _way_back(plan, [*path, decision.partition(".")[0]]) for decision in plan.studies[path[-1]].decisions
    )
    return next(filter(None, onward), None)
