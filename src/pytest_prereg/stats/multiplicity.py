"""Claims about several figures at once: Holm's correction, and the best or the worst of them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..errors import Undefined, listing
from ..rules.arguments import Params
from ..rules.figure import Figure, PValue
from ..rules.intervals import Basis, Reach
from ..rules.trace import current, refuse
from .samples import BESTS, Best, Test, one_of

Figures = Iterable[Figure] | Mapping[Any, Figure]


def holm(params: Params, family: str, test: Callable[[Any], Test | Figure | float]) -> dict[Any, Figure]:
    """By member, the p-values of a family of tests after Holm's correction.

    `family` is the name of a param, so the family is frozen. That is a list of members, or a mapping from
    their names to whatever `test` needs. `test` is called on every member, and returns a test or a p-value::

        adjusted = stats.holm(
            params, "rivals", lambda arm: stats.welch(runs, "loss", "adam", arm, alternative="less")
        )
        assert all([p < params.alpha for p in adjusted.values()])
    """
    if not (isinstance(params, Params) and isinstance(family, str) and callable(test)):
        raise refuse(
            "holm takes `params`, the name of the param that lists the family, and a function that tests "
            "one member, as in stats.holm(params, 'rivals', lambda arm: stats.welch(...))."
        )
    declared = params[family]
    if isinstance(declared, tuple) and all(map(_is_name, declared)):
        members = {member: member for member in declared}
    else:
        members = dict(declared) if isinstance(declared, Params) else {}
    if not members or len(members) < len(declared):
        raise refuse(
            f"the param {family!r} must be a list of distinct members, or a mapping from their names, "
            f"not {declared!r:.80}."
        )
    raw = {name: _p_value(name, test(member)) for name, member in members.items()}
    adjusted, highest = {}, 0.0
    for rank, name in enumerate(sorted(raw, key=lambda name: raw[name].value)):
        highest = adjusted[name] = max(highest, min(1.0, (len(raw) - rank) * raw[name].value))
    figures: dict[Any, Figure] = {
        name: PValue(f"{p.label}, Holm over {len(raw)}", adjusted[name], about=p.about)
        for name, p in raw.items()
    }
    current().families.append((family, figures))
    return figures


def _is_name(member: Any) -> bool:
    return all(map(_is_name, member)) if isinstance(member, tuple) else not isinstance(member, Params)


def _p_value(name: Any, result: Test | Figure | float) -> Figure:
    p = result.p if isinstance(result, Test) else result
    p = p if isinstance(p, Figure) else Figure(f"p of {name}", p)
    if not 0 <= p.value <= 1:
        raise refuse(f"holm needs a p-value for {name!r}, and {p.label} is {p.value:g}.", Undefined)
    return p


def best(figures: Figures, *, best: Best) -> Figure:
    """The best of a list or a mapping of figures. `best` is "highest" or "lowest".

    The best of several is good by luck too, so its interval is widened by Bonferroni's correction. Python's
    `max` and `min` allow for no such luck. Only an interval can be widened, so give p-values to `holm`.
    """
    one_of("best", best, BESTS)
    return _extreme(figures, 1 if best == "highest" else -1)


def worst(figures: Figures, *, best: Best) -> Figure:
    """The worst of a list or a mapping of figures. `best` is "highest" or "lowest".

    `stats.worst(gains, best="highest").above(0)` holds only if every gain is above 0.
    """
    one_of("best", best, BESTS)
    return _extreme(figures, -1 if best == "highest" else 1)


def _extreme(figures: Figures, side: int) -> Figure:
    """The highest figure, or with a `side` of -1 the lowest."""
    given = figures.values() if isinstance(figures, Mapping) else figures
    rivals = list(given) if isinstance(given, Iterable) else []
    if not rivals or not all(isinstance(rival, Figure) for rival in rivals):
        raise refuse(f"best and worst take one figure or more, not {figures!r:.60}.")
    rivals.sort(key=lambda rival: rival.label)
    picked = max(rivals, key=lambda rival: side * rival.value)
    label = f"{'highest' if side > 0 else 'lowest'} of {listing((f'({rival.label})' for rival in rivals), 3)}"
    behind = [(side * (picked.value - rival.value), rival.basis) for rival in rivals if rival.basis]
    if picked.basis is None or len(behind) < len(rivals):
        return Figure(label, picked.value, slack=picked.slack, about=picked.about)

    def reach(level: float) -> Reach:
        # The highest is under a bound only if all are, which needs no correction. It is over a bound if any
        # one is, and each has a chance to be so by luck, so that side takes Bonferroni's.
        strict = 1 - (1 - level) / len(rivals)
        down = min(gap + basis.reach(strict).times(side).down for gap, basis in behind)
        up = max(basis.reach(level).times(side).up - gap for gap, basis in behind)
        return Reach(down, up).times(side)

    basis = Basis(picked.basis.design, reach, remark=f"it is {picked.label}")
    return Figure(label, picked.value, slack=picked.slack, basis=basis)
