"""The inputs that a set's runs read. Those of a gate may name settings, such as a candidate's checkpoint."""

import glob

from . import commands
from .schema import CONFIRMATORY, Key, StudyPlan


def fields_of(plan: StudyPlan, run_set: str, arm: str) -> dict[str, str]:
    values = commands.values_of(plan, run_set, Key(arm, 0))
    return {name: text for name, text in values.items() if name not in ("seed", "item", plan.unit_name)}


def _filled(plan: StudyPlan, run_set: str, arm: str, template: str) -> str | None:
    """None if the arm lacks a setting that the template names."""
    values = fields_of(plan, run_set, arm)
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


def input_patterns(plan: StudyPlan, *run_sets: str) -> list[str]:
    """The patterns of all that some sets read: by default, all the study's sets."""
    names = run_sets or (CONFIRMATORY, *plan.sets, *plan.candidates)
    patterns = (
        one for name in names for one in (*fixed_inputs(plan, name), *own_inputs(plan, name).values())
    )
    return list(dict.fromkeys(patterns))
