"""A gate's part of the plan: what is wrong with it, and the inputs that its settings name."""

import glob
from collections.abc import Iterator

from ..errors import listing
from . import commands
from .schema import CONFIRMATORY, REHEARSAL, REPLICATION, Key, StudyPlan
from .yamlfile import Place

Faults = Iterator[tuple[Place, str]]


def gate_faults(study: StudyPlan) -> Faults:
    if not (arm := study.candidate_arm):
        return
    place, opened = ("arms", arm, "candidate"), study.arms[arm].candidate
    if len(several := [name for name, spec in study.arms.items() if spec.candidate]) > 1:
        yield place, f"only one arm may be the candidate, and {listing(several)} all are."
    if not (study.runner or study.command or study.arms[arm].command):
        yield place, "`prereg run` makes a candidate's runs, so it needs a `runner` or a `command`."
    for key in ("looks", "search"):
        if getattr(study, key):
            yield (key,), f"a study with a candidate has no `{key}`."
    for name in (name for name, spec in study.sets.items() if spec.standing == REPLICATION):
        yield ("sets", name), "a study with a candidate has no replications. Give it more seeds."
    for setting in opened:
        if setting in (*study.grid, "arm", "seed", study.unit_name):
            yield place, f"{setting} varies within a set, so a candidate cannot be given it."
    for setting in commands.never_named(study, arm, opened):
        yield place, f"the command never names {{{setting}}}, so every candidate would run alike."
    for name in (REHEARSAL, *study.sets):
        unset = [setting for setting in opened if study.settings_of(name, arm)[setting] is None]
        if unset and arm in study.units_of(name):
            yield place, f"the set {name} has no value for {unset[0]}. Give it one under its `settings`."
    known = {name for one in study.arms for name in _fields_of(study, CONFIRMATORY, one)}.union(opened)
    for index, pattern in enumerate(study.inputs):
        for field in (field for field in commands.fields_in(pattern) if field not in known):
            yield ("inputs", index), f"an input may name only settings, and no arm has one called {field!r}."


def _fields_of(plan: StudyPlan, run_set: str, arm: str) -> dict[str, str]:
    values = commands.values_of(plan, run_set, Key(arm, 0))
    return {name: text for name, text in values.items() if name not in ("seed", "item", plan.unit_name)}


def _filled(plan: StudyPlan, run_set: str, arm: str, template: str) -> str | None:
    """None if the arm lacks a setting that the template names."""
    values = _fields_of(plan, run_set, arm)
    if not values.keys() >= set(commands.fields_in(template)):
        return None
    return commands.fill(template, lambda field: glob.escape(values[field]))


def own_templates(plan: StudyPlan) -> list[str]:
    """The `inputs` that name a setting which each candidate is given."""
    opened = set(plan.arms[plan.candidate_arm].candidate if plan.candidate_arm else ())
    return [pattern for pattern in plan.inputs if opened.intersection(commands.fields_in(pattern))]


def own_inputs(plan: StudyPlan, run_set: str) -> dict[str, str]:
    """By template: the patterns of the inputs that are a candidate's own, if the set runs that arm."""
    if not plan.candidate_arm or plan.candidate_arm not in plan.arms_run_in(run_set):
        return {}
    filled = {one: _filled(plan, run_set, plan.candidate_arm, one) for one in own_templates(plan)}
    return {template: pattern for template, pattern in filled.items() if pattern}


def fixed_inputs(plan: StudyPlan, run_set: str = CONFIRMATORY) -> list[str]:
    """The patterns of all the other inputs that a set's runs read. Only a gate's may name settings."""
    if not plan.candidate_arm:
        return plan.inputs
    own = own_templates(plan)
    filled = (
        _filled(plan, run_set, arm, template)
        for template in plan.inputs
        for arm in plan.arms
        if template not in own or (arm != plan.candidate_arm and arm in plan.arms_run_in(run_set))
    )
    return list(dict.fromkeys(filter(None, filled)))


def inputs_of(plan: StudyPlan, *run_sets: str) -> list[str]:
    """The patterns of all that some sets read: by default, all the study's sets."""
    names = run_sets or (CONFIRMATORY, *plan.sets, *plan.candidates)
    patterns = (
        one for name in names for one in (*fixed_inputs(plan, name), *own_inputs(plan, name).values())
    )
    return list(dict.fromkeys(patterns))
