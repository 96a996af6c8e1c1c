"""Tells a rule that picks a figure by its results, and then holds it to an interval as if it had not.

The best of five arms with no effect clears zero about five times as often as one named beforehand. A rule
can pick in many ways, so this goes by what they share: on other numbers, it asserts another figure.
"""

import ast
from collections.abc import Sequence

from ..rules.figure import PValue
from ..rules.rulebook import Result, Rulebook
from ..rules.trace import Check, Trace
from ..storage.reach import reach
from .made_up import MadeUp, interval_claims, samples_of

PICKED = (
    "a rule picks one of several figures by the results, and asserts an interval or a p-value that does not "
    "allow for the picking. Use `stats.best(figures, best=...)` or `stats.worst`, or `stats.holm` for "
    "p-values. Or pick in one study and test on new seeds in another, with `settings_from`."
)
TRIES = 16
"""So many that one of two arms is hardly ever the better in all."""
_PICKERS = {"max", "min", "sorted", "sort", "argmax", "argmin", "argsort", "idxmax", "idxmin"}


def picks_a_figure(rules: Rulebook, entry: str) -> bool:
    """Whether an entry picks by the arms that its claims are about. Another arm's luck is not theirs."""

    def by_criterion(draws: range, arms: set[str] | None) -> list[tuple[Result, ...]]:
        numbers = (MadeUp(rules.snapshot.plan, draw, bold=True, drawn=arms) for draw in draws)
        return list(zip(*(rules.evaluate(entry, each, lenient=True) for each in numbers), strict=True))

    if not _may_pick(rules, entry):
        return False
    suspects = [calls for calls in by_criterion(range(TRIES), None) if _picks_its_claim(calls)]
    if not suspects:
        return False
    claims = (check for calls in suspects for call in calls for check in interval_claims(call.trace))
    arms = {sample.arm for check in claims for sample in samples_of(check)}
    halves = (by_criterion(range(first, 2 * TRIES, 2), arms) for first in (0, 1))
    return any(_picks_its_claim(calls) for half in halves for calls in half)


def _may_pick(rules: Rulebook, entry: str) -> bool:
    """Whether an entry's source orders anything. A rule that only branches has its choice in the open."""
    statements = reach(rules.snapshot.sources, rules.addresses(entry)).values()
    calls = (node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any(ast.unparse(call.func).rpartition(".")[2] in _PICKERS for call in calls)


def _picks_its_claim(calls: Sequence[Result]) -> bool:
    """Whether each of a criterion's calls, on different numbers, asserts a figure that some other does not.

    An `all` that stops at its first miss leaves out figures too, but its shortest call adds none.
    """
    claims = [_claims(call.trace) for call in calls if call.state in ("met", "missed")]
    claims = [labels for labels in claims if labels]
    if not claims:
        return False
    always = set.intersection(*claims)
    return all(labels - always for labels in claims)


def _claims(trace: Trace) -> set[str]:
    """The labels of the figures whose evidence is asserted, and which a pick could flatter."""
    return {
        check.label
        for check in trace.checks
        if check.asserted and (check.end is not None or _is_a_smaller_p(check, trace))
    }


def _is_a_smaller_p(check: Check, trace: Trace) -> bool:
    """The largest of some p-values speaks for all, and Holm's allow for a pick. Others do not."""
    if not isinstance(check.figure, PValue) or trace.families:
        return False
    return any(
        pick.picks
        and check.label in (pick.label, pick.bound_label)
        and max(pick.value, pick.bound) > check.value
        for pick in trace.checks
    )
