"""Tries rules on made-up numbers, so that a mistake shows before the freeze and not after the runs.

It also objects to ways of writing a rule that would let its entry pass on less than its claim and params say.
"""

import ast
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import Incomplete, RuleError, Undefined, listing
from ..plan.kinds import FLAG
from ..project.study import Study
from ..rules.arrays import Level, Query, Relay, table_of
from ..rules.data import Data
from ..rules.outcome import conclude, outcome_on, same_figures
from ..rules.rulebook import Criterion, Result, Rulebook
from ..stats.samples import UNSIDED
from ..storage.slices import slice_of
from .made_up import Layout, MadeUp, Move, Truth

TRIES = 6
_P_VALUES, _T_TESTS = ("permutation", "wilcoxon", "mcnemar"), ("welch", "paired", "one_sample")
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
    if result.state != "error" or isinstance(result.error, Undefined):
        return False
    return isinstance(result.error, RuleError | NameError | TypeError | AttributeError | None)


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
    statements = slice_of(rules.snapshot.sources, rules.addresses(name)).values()
    nodes = [node for statement in statements for node in ast.walk(statement)]
    results = [result for results in tries for result in results]
    # A call shows only the branches that it took, and the source shows no name that is computed.
    found = [objection for result in results for objection in result.trace.objections]
    if any(map(_is_unsided, nodes)):
        found.append(UNSIDED)
    finished = any(all(result.state in ("met", "missed") for result in results) for results in tries)
    if unread := _unread_params(rules, name, nodes, results, finished=finished):
        found.append(
            f"its rules never read the param {listing(unread)}, so the plan promises a threshold that "
            "nothing is held to. Use it in a rule, or remove it."
        )
    found += _short_families(rules, name, results)
    for what in sorted({reading.what for reading in readings if reading.outside}):
        found.append(
            f"its rules read {what}. A rule reads nothing but runs, params, frozen files and installed "
            "libraries. Put the value in the entry's params, or the file in the project and under `frozen`."
        )
    return [f"{name}: {objection}" for objection in dict.fromkeys(found)]


def _is_unsided(node: ast.AST) -> bool:
    tests: tuple[str, ...] = _P_VALUES
    if isinstance(node, ast.Attribute) and node.attr == "p":
        node, tests = node.value, _T_TESTS
    if not (isinstance(node, ast.Call) and ast.unparse(node.func) in [f"stats.{test}" for test in tests]):
        return False
    # scipy.stats has a `wilcoxon` too, which takes two arrays where this takes runs, a column and arms.
    given = [keyword.arg for keyword in node.keywords]
    return len(node.args) >= 3 and "alternative" not in given and None not in given


def _unread_params(
    rules: Rulebook, entry: str, nodes: list[ast.AST], results: list[Result], *, finished: bool
) -> list[str]:
    read = {name for result in results for name in result.trace.params_read}
    for node in nodes:
        if isinstance(node, ast.Attribute):
            read.add(node.attr)
        elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            read.add(str(node.slice.value))
        elif isinstance(node, ast.Call) and any(map(_is_params, [node.func, *node.args])):
            read |= {str(argument.value) for argument in node.args if isinstance(argument, ast.Constant)}
        elif isinstance(node, ast.Subscript) and _is_params(node.value) and not finished:
            return []  # a computed name may be any of them
    return [name for name in rules.params[entry] if name not in read]


def _is_params(node: ast.AST) -> bool:
    return ast.unparse(node) in ("params", "params.get")


def _short_families(rules: Rulebook, entry: str, results: list[Result]) -> Iterator[str]:
    """Holm families of which `parametrize` lists only some members."""
    entries = rules.snapshot.plan.hypotheses
    compared = {check.label for result in results for check in result.trace.checks + result.trace.bare}
    for result in results:
        for param, family in result.trace.families:
            if not _cases([result.criterion]) & set(family):
                continue
            # One family may span several entries, which then share the param.
            ours = entries[entry].params.get(param)
            sharing = [name for name in entries if entries[name].params.get(param) == ours]
            listed = _cases([criterion for name in sharing for criterion in rules.criteria[name]])
            labels = Counter(p.label for p in family.values())
            listed |= {member for member, p in family.items() if p.label in compared and labels[p.label] == 1}
            if missing := [member for member in family if member not in listed]:
                yield (
                    f"`parametrize` leaves {listing(missing)} out of the family {param!r}. Write the family "
                    "once, in the plan, and hold every member to the bound: "
                    "`assert all([p < params.alpha for p in adjusted.values()])`."
                )


def _cases(criteria: Sequence[Criterion]) -> set[Any]:
    """The `parametrize` values of some criteria: one by one, and each case's together."""
    cases = [tuple(criterion.literals.values()) for criterion in criteria]
    return {*cases, *(value for case in cases for value in case)}
