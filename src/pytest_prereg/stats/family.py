"""Holm's correction, over a family that the frozen plan declares."""

from collections.abc import Callable
from typing import Any

from ..errors import RuleError, Undefined
from ..rules.arguments import Params
from ..rules.figure import Figure, PValue
from ..rules.trace import current, refuse
from .samples import Test


def holm(params: Params, family: str, test: Callable[[Any], Test | Figure | float]) -> dict[Any, Figure]:
    """The adjusted p-value of each member of the param named `family`.

    `test` is called on every member, so that none can drop out. The param is a list of members, or a mapping
    from their names to whatever `test` needs.
    """
    if not (isinstance(params, Params) and isinstance(family, str) and callable(test)):
        raise refuse(
            RuleError(
                "holm takes `params`, the name of the param that lists the family, and a function that tests "
                "one member, as in stats.holm(params, 'rivals', lambda arm: stats.welch(...))."
            )
        )
    declared = params[family]
    if isinstance(declared, tuple) and all(map(_is_name, declared)):
        members = {member: member for member in declared}
    else:
        members = dict(declared) if isinstance(declared, Params) else {}
    if not members or len(members) < len(declared):
        raise refuse(
            RuleError(
                f"the param {family!r} must be a list of distinct members, or a mapping from their names, "
                f"not {declared!r:.80}."
            )
        )
    raw = {name: _p_value(name, test(member)) for name, member in members.items()}
    adjusted, highest = {}, 0.0
    for rank, name in enumerate(sorted(raw, key=lambda name: raw[name].value)):
        highest = adjusted[name] = max(highest, min(1.0, (len(raw) - rank) * raw[name].value))
    figures: dict[Any, Figure] = {
        name: PValue(
            f"{p.label}, Holm over {len(raw)}", adjusted[name], about=None if p.estimate is p else p.estimate
        )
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
        raise refuse(Undefined(f"holm needs a p-value for {name!r}, and {p.label} is {p.value:g}."))
    return p
