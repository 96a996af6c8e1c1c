"""The figures that a paper may quote: each that an entry's rules compared or noted."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..display.checks import consulted, deciding, digits_for, number
from ..rules.figure import Figure
from ..rules.intervals import Basis
from ..rules.rulebook import Result
from ..rules.trace import Check, sizes_of


def checks_of(result: Result) -> list[Check]:
    """Sorted, since a rule that loops over a set makes its comparisons in another order in each process."""
    return sorted(
        deciding(result) + consulted(result),
        key=lambda check: (not check.asserted, check.label, check.op, str(check.bound)),
    )


@dataclass
class Quoted:
    """One figure of one criterion, however many checks were made on it."""

    figure: Figure
    checks: list[Check] = field(default_factory=list)

    @property
    def ends(self) -> tuple[float, float] | None:
        """Those of its 95% interval."""
        return ends if isinstance(ends := self.figure.ends(), tuple) else None

    @property
    def basis(self) -> Basis | None:
        """A p-value has no interval, but it has the samples of the estimate that it is about."""
        return self.figure.estimate.basis

    @property
    def n(self) -> str:
        return sizes_of(self.basis) if self.basis else ""

    @property
    def facts(self) -> tuple[object, ...]:
        """Two figures that agree in these may be quoted as one."""
        return self.figure.label, self.figure.value, self.ends, self.basis.words if self.basis else ""

    def rounded(self, value: float) -> str:
        return number(value, digits_for(self.figure, self.checks))


def _figures(result: Result) -> Iterator[tuple[Figure, list[Check]]]:
    for check in (*result.trace.checks, *result.trace.bare):
        if check.figure is not None:
            yield check.figure, [check]
            yield check.figure.estimate, []
    for noted in result.trace.notes.values():
        if isinstance(noted, Figure):
            yield noted, []
            yield noted.estimate, []


def figures_of(result: Result) -> list[Quoted]:
    """By label. Those that share one stay in the order in which the rule made them."""
    found: dict[tuple[object, ...], Quoted] = {}
    for figure, checks in _figures(result):
        quoted = Quoted(figure)
        found.setdefault(quoted.facts, quoted).checks += checks
    return sorted(found.values(), key=lambda quoted: quoted.figure.label)
