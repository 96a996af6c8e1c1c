"""`settings_from`: what another study's decision or search would hand on, and when it could not."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import listing, suggest
from ..paths import LEDGERS
from . import commands
from .schema import CONFIRMATORY, REHEARSAL, Arm, Choice, Plan, StudyPlan
from .search import value_at


def _options_of(plan: Plan, decision: str) -> list[dict[str, Any]]:
    """The settings that each option of STUDY.ENTRY would hand on. Empty if the plan does not tell.

    For a search's STUDY.ARM, the middle of its space stands for all its trials.
    """
    options = []
    for arm, source in _arms_behind(plan, decision):
        own = arm.settings | {setting: value_at(span, 0.5) for setting, span in arm.space.items()}
        inherited = _options_of(plan, source)
        options.append(inherited[0] | own if inherited else own)
    return options


def _arms_behind(plan: Plan, decision: str) -> Iterator[tuple[Arm, str]]:
    """The arms whose settings a decision or a search may hand on.

    Each comes with its own `settings_from`, unless that leads in a circle.
    """
    name, _, entry = decision.partition(".")
    if study := plan.studies.get(name):
        searched = [entry] if study.search else []
        options = study.hypotheses[entry].options if entry in study.hypotheses else searched
        for arm in filter(None, map(study.arms.get, options)):
            source = arm.settings_from or ""
            yield arm, "" if _way_back(plan, [name, source.partition(".")[0]]) else source


def stand_ins(plan: Plan, study: StudyPlan) -> dict[str, dict[str, Any]]:
    """For each decision that a study waits for: the settings of its first option."""
    return {decision: found[0] for decision in study.decisions if (found := _options_of(plan, decision))}


def with_every_option(plan: Plan, study: StudyPlan) -> StudyPlan:
    """A study with the settings that its decisions will give it, whichever way they go."""
    chosen = {}
    for decision, first in stand_ins(plan, study).items():
        shared = set(first).intersection(*_options_of(plan, decision))
        chosen[decision] = Choice(option="", settings={name: first[name] for name in first if name in shared})
    return study.filled(chosen=chosen)


def problem(root: Path, plan: Plan, name: str, arm: str, decision: str) -> str | None:
    """Why an arm of the study `name` cannot take its settings from a decision."""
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
    ours = {unit for run_set in study.registered_sets for unit in study.units_of(run_set).get(arm, ())}
    theirs = {unit for units in earlier.units_of(CONFIRMATORY).values() for unit in units}
    if not (study.draws and earlier.draws) and (shared := sorted(ours & theirs, key=str)):
        spent = f"the {study.unit_name}s {listing(shared, 4)}"
        return f"{decision} chooses on {spent}, so they cannot also test its choice. Use others."
    return next(_lost_tuning(plan, study, arm, decision), None)


def _lost_tuning(plan: Plan, study: StudyPlan, arm: str, source: str) -> Iterator[str]:
    """Why an arm would not get what is tuned for it, by the search `source` or by one before that."""
    name, _, entry = source.partition(".")
    if (earlier := plan.studies.get(name)) and earlier.search and entry in earlier.arms:
        tuned = earlier.arms[entry].space.keys() - {*study.arms[arm].settings, *study.arms[arm].space}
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
    for _, behind in _arms_behind(plan, source):
        yield from _lost_tuning(plan, study, arm, behind)


def _way_back(plan: Plan, path: list[str]) -> list[str] | None:
    """`path`, continued through the decisions that each study waits for until it is back at its start."""
    if path[-1] == path[0]:
        return path
    if path[-1] in path[:-1] or path[-1] not in plan.studies:
        return None
    awaited = (decision.partition(".")[0] for decision in plan.studies[path[-1]].decisions)
    return next(filter(None, (_way_back(plan, [*path, name]) for name in awaited)), None)
