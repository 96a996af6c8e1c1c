"""Ways of writing a rule that would let its entry pass on less than its claim and params say."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import listing
from ..rules.rulebook import Criterion, Result, Rulebook
from ..stats.samples import UNSIDED
from ..storage.slices import slice_of

_P_VALUES, _T_TESTS = ("permutation", "wilcoxon", "mcnemar"), ("welch", "paired", "one_sample")


def weaknesses(rules: Rulebook, entry: str, tries: Sequence[list[Result]]) -> Iterator[str]:
    """What is wrong with an entry, by its source and by what its rules did in some calls.

    A call shows only the branches that it took, and the source shows no name that is computed.
    """
    statements = slice_of(rules.snapshot.sources, rules.addresses(entry)).values()
    nodes = [node for statement in statements for node in ast.walk(statement)]
    results = [result for results in tries for result in results]
    yield from dict.fromkeys(objection for result in results for objection in result.trace.objections)
    if any(map(_is_unsided, nodes)):
        yield UNSIDED
    finished = any(all(result.state in ("met", "missed") for result in results) for results in tries)
    if unread := _unread_params(rules, entry, nodes, results, finished=finished):
        yield (
            f"its rules never read the param {listing(unread)}, so the plan promises a threshold that "
            "nothing is held to. Use it in a rule, or remove it."
        )
    yield from dict.fromkeys(_short_families(rules, entry, results))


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
            sharing = [
                name
                for name in entries
                if entries[name].params.get(param) == entries[entry].params.get(param)
            ]
            listed = _cases([criterion for name in sharing for criterion in rules.criteria[name]])
            labels = [p.label for p in family.values()]
            listed |= {
                member for member, p in family.items() if p.label in compared and labels.count(p.label) == 1
            }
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
