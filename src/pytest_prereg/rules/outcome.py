"""What an entry's criteria add up to, and that as plain data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from ..plan.schema import Entry
from ..storage.tables import number_text
from .arrays import Arrays
from .clarity import Doubt, doubt
from .figure import Figure
from .rulebook import Result, Rulebook
from .trace import Check, Estimate, by_id, identity

PASS, PARTIAL, FAIL, DECIDED = "pass", "partial", "fail", "decided"
PENDING, INCOMPLETE, NOT_SCORED, NO_VERDICT = "pending", "incomplete", "not scored", "untrusted"
NOT_REPLICATED = "not replicated"
METHODS = 3
"""The statistical methods' version. A release raises it if it moves a figure, a verdict or a firmness."""
RELATIVE, ABSOLUTE = 1e-6, 1e-9
"""A recorded figure still comes out if it is within either of these."""


@dataclass(frozen=True)
class Outcome:
    verdict: str
    results: tuple[Result, ...] = ()
    """Empty unless there is a verdict: figures of an unfinished entry are not shown."""
    reason: str = ""
    """Why there is no verdict, or why a decision went as it did."""
    decision: str | None = None
    arms: frozenset[str] = frozenset()

    @property
    def reached(self) -> bool:
        return bool(self.results)

    @property
    def missed(self) -> bool:
        return any(result.state == "missed" for result in self.results)

    @property
    def findings(self) -> dict[str, tuple[str, ...]]:
        return {label: things for result in self.results for label, things in result.trace.findings.items()}

    def __str__(self) -> str:
        return self.verdict if self.decision is None else f"{self.verdict}: {self.decision}"

    def to_json(self, *, estimates: bool = True) -> dict[str, Any]:
        """Without `estimates` it is quick, and still holds all that `difference` compares."""
        document: dict[str, Any] = {"verdict": self.verdict}
        optional = {"decision": self.decision, "reason": self.reason}
        optional |= {"found": {label: list(things) for label, things in self.findings.items()}}  # type: ignore[dict-item]
        document |= {key: value for key, value in optional.items() if value}
        return document | {"criteria": [_criterion_json(result, estimates) for result in self.results]}


def conclude(entry: Entry, results: list[Result]) -> Outcome:
    arms = frozenset(arm for result in results for arm in result.trace.arms)
    for state, verdict in (("error", NO_VERDICT), ("incomplete", INCOMPLETE)):
        if messages := {result.message: 0 for result in results if result.state == state}:
            return Outcome(verdict, reason="; ".join(messages), arms=arms)
    if entry.kind == "decision":
        decisions = dict(result.trace.decision for result in reversed(results) if result.trace.decision)
        if len(decisions) != 1:
            reason = f"its rules must take one option with decide(...), and took {len(decisions)}."
            return Outcome(NO_VERDICT, reason=reason, arms=arms)
        [(option, why)] = decisions.items()
        return Outcome(DECIDED, tuple(results), why, option, arms)
    met = [result.state == "met" for result in results]
    return Outcome(PASS if all(met) else PARTIAL if any(met) else FAIL, tuple(results), arms=arms)


def outcome_on(rules: Rulebook, name: str, runs: Arrays) -> Outcome:
    """Call an entry's rules, and add up what they found."""
    return conclude(rules.snapshot.plan.hypotheses[name], rules.evaluate(name, runs))


def json_value(value: Any) -> Any:
    """JSON has no infinities, so they are the texts "+inf" and "-inf"."""
    if isinstance(value, Figure):
        band = value.band_or_none
        return json_value(value.value) if band is None else {"value": json_value(value.value), "band": band}
    if isinstance(value, list):
        return [json_value(item) for item in value]
    return number_text(value) if isinstance(value, float) and math.isinf(value) else value


def _estimate_json(estimate: Estimate) -> dict[str, Any]:
    document = {"label": estimate.figure.label, "value": json_value(estimate.figure.value)}
    if estimate.ends:
        document |= {"interval": json_value(list(estimate.ends)), "level": estimate.level}
    else:
        document["no_interval"] = estimate.why_no_interval
    return document | {"n": estimate.basis.n, "paired": estimate.basis.paired}


def check_json(check: Check, *, estimates: bool = True) -> dict[str, Any]:
    document = {"label": check.label, "value": check.value, "op": check.op, "bound": check.bound}
    document |= {"center": check.center, "met": check.met}
    if estimates:
        document |= {"band": check.band, "decides": check.asserted}
        if check.estimate:
            document["estimate"] = _estimate_json(check.estimate)
        if found := doubt(check):
            document["inconclusive"] = True
            if found is Doubt.CROSSES and check.met:
                document["interval_crosses"] = True
    return {key: json_value(value) for key, value in document.items() if value is not None}


def _checks_json(checks: list[Check], estimates: bool) -> list[dict[str, Any]]:
    return [{"id": name} | check_json(check, estimates=estimates) for name, check in by_id(checks).items()]


def _criterion_json(result: Result, estimates: bool) -> dict[str, Any]:
    trace = result.trace
    document = {"name": result.criterion.name, "met": result.state == "met"}
    document["checks"] = _checks_json(trace.checks, estimates)
    if not estimates:
        return document
    if trace.bare:
        document["bare_checks"] = _checks_json(trace.bare, estimates)
    if trace.notes:
        document["notes"] = {label: json_value(value) for label, value in trace.notes.items()}
    return document


def _place(check: dict[str, Any]) -> tuple[str, float]:
    """Where a check sorts. A record may hold no ids, so this goes by the bound's value."""
    value = check["value"] if isinstance(check["value"], float) else math.inf
    return identity(check["label"], check["op"], check["bound"], check.get("center")), value


def _shape(criterion: dict[str, Any]) -> list[tuple[str, float]]:
    return sorted(map(_place, criterion["checks"]))


def _facts(outcome: dict[str, Any], by_name: bool) -> Iterator[tuple[str, Any]]:
    yield from ((key, outcome.get(key)) for key in ("verdict", "decision", "found"))
    criteria = sorted(outcome["criteria"], key=itemgetter("name") if by_name else _shape)
    yield (
        "the criteria",
        [(c["name"] if by_name else "", "met" if c["met"] else "missed", len(c["checks"])) for c in criteria],
    )
    # Sorted, since a rule that loops over a set makes its comparisons in another order in each process.
    for check in (check for criterion in criteria for check in sorted(criterion["checks"], key=_place)):
        yield check["label"], check["value"]
        yield f"the bound on {check['label']}", check["bound"]
        yield f"the centre for {check['label']}", check.get("center")


def close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=RELATIVE, abs_tol=ABSOLUTE)


def same_figures(one: Outcome, other: Outcome) -> bool:
    return difference(one.to_json(estimates=False), other.to_json(estimates=False)) is None


def difference(before: Any, now: Any, *, by_name: bool = True) -> str | None:
    """The first way in which two outcomes, as JSON, differ by more than the tolerance.

    Unless `by_name`, criteria are matched by what they compare, so that one may have been renamed.
    """
    for (label, old), (_, new) in zip(_facts(before, by_name), _facts(now, by_name), strict=True):
        numbers = isinstance(old, int | float) and isinstance(new, int | float)
        if old != new and not (numbers and close(old, new)):
            return f"{label} was {old}, and is now {new}"
    return None
