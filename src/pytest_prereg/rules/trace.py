"""What a rule did while it ran: its comparisons, notes and findings, and the runs that it read."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..errors import PreregError

if TYPE_CHECKING:
    from .figure import Figure


@dataclass(slots=True, eq=False)
class Check:
    """One comparison. `within` means that the value lies no further than `bound` from `center`."""

    label: str
    value: Any
    op: str
    bound: Any
    met: bool
    figure: Figure | None = None
    """None for the comparison of a decision with what was expected."""
    bound_label: str | None = None
    center: float | None = None
    asserted: bool = False
    """Whether it was made inside an `assert`, rather than on the way to one."""

    @property
    def band(self) -> float | None:
        return self.figure.band_or_none if self.figure is not None else None

    @property
    def gap(self) -> float:
        """How far the value is from the edge of what meets the bound."""
        return abs((self.value if self.center is None else abs(self.value - self.center)) - self.bound)


@dataclass(slots=True, eq=False)
class Trace:
    options: tuple[str, ...] = ()
    lenient: bool = False
    """Whether the rule goes on past a miss."""
    checks: list[Check] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)
    findings: dict[str, tuple[str, ...]] = field(default_factory=dict)
    decision: tuple[str, str] | None = None
    """The option, and why."""
    arms: set[str] = field(default_factory=set)
    asserts: int = 0
    missed: bool = False
    refusal: PreregError | None = None
    """The first error that the harness raised. It stands even if the rule caught it."""


ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)


def refuse(error: PreregError) -> PreregError:
    if (trace := ACTIVE.get()) and trace.refusal is None:
        trace.refusal = error
    return error


def current() -> Trace:
    """The running rule's trace. Outside a rule, one that nobody reads."""
    return ACTIVE.get() or Trace()
