"""What a rule did while it ran: its comparisons, notes and findings, and the runs that it read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import PreregError, RuleError
from .intervals import LEVEL, Basis

if TYPE_CHECKING:
    from .arrays import Query
    from .figure import Figure


class Estimate(NamedTuple):
    """A figure from the runs, with its interval at a level."""

    figure: Figure
    basis: Basis
    level: float
    ends: tuple[float, float] | None
    why_no_interval: str

    @property
    def sizes(self) -> str:
        return sizes_of(self.basis)


def sizes_of(basis: Basis) -> str:
    """Such as "5" for pairs or one arm, and "3 and 8" for two arms."""
    return " and ".join(map(str, next(iter(basis.n.values()))))


@dataclass(slots=True, eq=False)
class Check:
    """One comparison. `within` means that the value lies no further than `bound` from `center`.

    `above` and `below` hold an `end` of the figure's interval to the bound. The other ops hold its value.
    """

    label: str
    value: Any
    op: str
    bound: Any
    met: bool
    figure: Figure | None = None
    """None for the comparison of a decision with what was expected."""
    bound_figure: Figure | None = None
    center: float | None = None
    center_figure: Figure | None = None
    asserted: bool = False
    """Whether an `assert` rests on its truth. Otherwise the rule only consulted it on the way."""
    picks: bool = False
    """Whether `max`, `min` or a sort made it, to order some figures."""
    end: float | None = None
    level: float | None = None
    """The confidence of the interval that has that end."""

    @property
    def bound_label(self) -> str | None:
        return None if self.bound_figure is None else self.bound_figure.label

    @property
    def against_band(self) -> bool:
        return self.bound_figure is not None and self.bound_figure.is_band

    @property
    def band(self) -> float | None:
        return self.figure.band_or_none if self.figure is not None else None

    @property
    def estimate(self) -> Estimate | None:
        """What it compares or, for a p-value or an end, what that is about. None for a rule's own number."""
        if self.figure is None or (basis := self.figure.estimate.basis) is None:
            return None
        figure, level = self.figure.estimate, self.level or LEVEL
        ends = figure.ends(level)
        if isinstance(ends, tuple):
            return Estimate(figure, basis, level, ends, "")
        return Estimate(figure, basis, level, None, str(ends))

    @property
    def is_of_its_estimate(self) -> bool:
        """Whether the bound is on the estimate's scale, as that of a p-value is not."""
        return self.figure is not None and (self.figure.about is None or self.figure.is_end)

    @property
    def gap(self) -> float:
        """How far the value is from the edge of what meets the bound."""
        if self.end is not None:
            return abs(self.end - self.bound)
        return abs((self.value if self.center is None else abs(self.value - self.center)) - self.bound)


def identity(label: str, op: str, bound: Any, center: Any = None) -> str:
    """What a check asks, in words. The figure's value is no part of it."""
    bound, center = (f"{end:.9g}" if isinstance(end, float) else end for end in (bound, center or None))
    return f"{label} {op} {bound}" if center is None else f"{label} {op} {bound} of {center}"


def by_id(checks: Iterable[Check]) -> dict[str, Check]:
    """One criterion's checks, under ids that stay the same on other runs and in other processes.

    A bound that is a figure goes by its label. Checks that ask the same are numbered in the order made.
    """
    seen: Counter[str] = Counter()
    found = {}
    for check in checks:
        bound = f"({check.bound_label})" if check.bound_label else check.bound
        asked = identity(check.label, check.op, bound, check.center)
        seen[asked] += 1
        found[asked if seen[asked] == 1 else f"{asked} #{seen[asked]}"] = check
    return found


def counterparts(checks: Sequence[Check], others: Sequence[Check]) -> dict[Check, Check]:
    """Each of a criterion's checks that it also made on other runs, with that other check."""
    unmatched = by_id(others)
    pairs = {check: unmatched.pop(name) for name, check in by_id(checks).items() if name in unmatched}
    # A bare bound that the rule computed from the runs moves with them, and takes the id along.
    moved: dict[tuple[str, str, str | None], list[Check]] = {}
    for other in unmatched.values():
        moved.setdefault((other.label, other.op, other.bound_label), []).append(other)
    for check in checks:
        if check not in pairs and (alike := moved.get((check.label, check.op, check.bound_label))):
            pairs[check] = alike.pop(0)
    return pairs


Predicate = Callable[[Check], bool]


@dataclass(slots=True, eq=False)
class Trace:
    options: Sequence[str] = ()
    lenient: bool = False
    """Whether the rule goes on past a miss."""
    answer: Predicate | None = None
    """What to tell the rule in place of a comparison's own result, to learn whether the verdict needs it."""
    picking: int = 0
    """How many calls of `max`, `min` or a sort are under way."""
    checks: list[Check] = field(default_factory=list)
    bare: list[Check] = field(default_factory=list)
    """Comparisons of plain numbers on which an `assert` rests. They are shown, and no record holds them."""
    comparisons: list[Check] = field(default_factory=list)
    """Both kinds in the order made, but for those of a decision's option."""
    answers: list[bool] = field(default_factory=list)
    """What the rule was told of each of those."""
    params_read: set[str] = field(default_factory=set)
    families: list[tuple[str, dict[Any, Figure]]] = field(default_factory=list)
    """For each use of Holm's correction: the param that lists the family, and each member's p-value."""
    objections: list[str] = field(default_factory=list)
    """Faults in how the rule is written, which stop a freeze and leave a frozen verdict alone."""
    notes: dict[str, Any] = field(default_factory=dict)
    findings: dict[str, tuple[str, ...]] = field(default_factory=dict)
    decision: tuple[str, str] | None = None
    """The option, and why."""
    arms: set[str] = field(default_factory=set)
    averaged: list[Query] = field(default_factory=list)
    """Each time that it asked for means of rows: what it asked."""
    listed: list[Query] = field(default_factory=list)
    """The same for the rows themselves."""
    keys_listed: list[Query] = field(default_factory=list)
    """The same for the levels of a key."""
    asserts: int = 0
    missed: bool = False
    refusal: PreregError | None = None
    """The first error that the harness raised. It stands even if the rule caught it."""

    @property
    def queries(self) -> list[Query]:
        """All the values that it asked for, each once."""
        return list(dict.fromkeys(self.averaged + self.listed))

    def add(self, check: Check, *, bare: bool = False) -> bool:
        """Note a comparison, and give the rule its answer."""
        if self.picking and check.bound_figure is not None:
            check.picks = check.op in ("<", ">") and not check.against_band
        (self.bare if bare else self.checks).append(check)
        self.comparisons.append(check)
        self.answers.append(self.answer(check) if self.answer else check.met)
        return self.answers[-1]


ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)


def refuse(problem: str | PreregError, kind: type[PreregError] = RuleError) -> PreregError:
    """An error to raise in a rule. It is noted, so that it stands even if the rule catches it."""
    error = kind(problem) if isinstance(problem, str) else problem
    if (trace := ACTIVE.get()) and trace.refusal is None:
        trace.refusal = error
    return error


def current() -> Trace:
    """The running rule's trace. Outside a rule, one that nobody reads."""
    return ACTIVE.get() or Trace()
