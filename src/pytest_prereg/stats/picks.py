"""The best or the worst of several figures, with an interval that allows for the picking."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import RuleError, listing
from ..rules.figure import Figure
from ..rules.intervals import Derived
from ..rules.reach import Reach
from ..rules.trace import refuse
from .ranks import Best
from .samples import one_of

Figures = Iterable[Figure] | Mapping[Any, Figure]


def best(figures: Figures, *, best: Best) -> Figure:
    """The best of some figures. Unlike `max`, it puts no comparison among them on record."""
    one_of("best", best, ("highest", "lowest"))
    return _extreme(figures, 1 if best == "highest" else -1)


def worst(figures: Figures, *, best: Best) -> Figure:
    """The worst of some figures. Its interval clears a bound only if that of each figure does."""
    one_of("best", best, ("highest", "lowest"))
    return _extreme(figures, -1 if best == "highest" else 1)


def _extreme(figures: Figures, side: int) -> Figure:
    """The highest figure, or with a `side` of -1 the lowest."""
    given = figures.values() if isinstance(figures, Mapping) else figures
    rivals = list(given) if isinstance(given, Iterable) else []
    if not rivals or not all(isinstance(rival, Figure) for rival in rivals):
        raise refuse(RuleError(f"best and worst take one figure or more, not {figures!r:.60}."))
    rivals.sort(key=lambda rival: rival.label)
    picked = max(rivals, key=lambda rival: side * rival.value)
    label = f"{'highest' if side > 0 else 'lowest'} of {listing((f'({rival.label})' for rival in rivals), 3)}"
    bases = [rival.basis for rival in rivals if rival.basis]
    if picked.basis is None or len(bases) < len(rivals):
        about = None if picked.estimate is picked else picked.estimate
        return Figure(label, picked.value, slack=picked.slack, about=about)

    def reach(level: float) -> Reach:
        # The highest is under a bound only if all are, which needs no correction. It is over a bound if any
        # one is, and each has a chance to be so by luck, so that side takes Bonferroni's.
        strict = 1 - (1 - level) / len(rivals)
        behind = [side * (picked.value - rival.value) for rival in rivals]
        down = min(
            gap + basis.reach(strict).times(side).down for gap, basis in zip(behind, bases, strict=True)
        )
        up = max(basis.reach(level).times(side).up - gap for gap, basis in zip(behind, bases, strict=True))
        return Reach(down, up).times(side)

    return Figure(
        label,
        picked.value,
        slack=picked.slack,
        basis=Derived(picked.basis, reach, remark=f"it is {picked.label}"),
    )
