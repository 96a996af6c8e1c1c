"""Finds the plan's names among a file's, which may be spelt a little differently."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal

from ..errors import PreregError, listing
from ..plan.schema import StudyPlan

FIELD = re.compile(r"\{([^{}]+)\}")
_NUMBER = r"-?[\d.]+(?:e-?\d+)?"
_JOINS = re.compile(r"[\s_]+|(?<=\w)[-/](?=\w)")
# What MLflow and W&B put before the names that a run logged.
_GROUPS = re.compile(r"^(metrics|params|tags|config|summary)\.", re.IGNORECASE)


def folded(text: str) -> str:
    """A name, whatever its letter case, its spacing and the form of its accents."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def loose(name: str) -> str:
    """A column's or a file's name, also whatever joins its words: `metrics.Val/Loss` is `val_loss`."""
    return _JOINS.sub("", folded(_GROUPS.sub("", name)))


def meaning(text: str) -> str | Decimal:
    """What tells whether two cells say the same: 3 and 3.0 do, and so do `done` and `DONE`."""
    with suppress(ArithmeticError):
        if (number := Decimal(text)).is_finite():
            return number
    return folded(text)


def match(wanted: Sequence[str], names: Sequence[str], place: str) -> dict[str, int]:
    """Where each wanted name stands in `names`, if it is there. The exact spelling wins."""
    forms = [loose(name) for name in names]
    found = {}
    for name in wanted:
        form, group = loose(name), "".join(_GROUPS.findall(name)).lower()
        alike = [i for i, other in enumerate(forms) if other == form]
        exact = [i for i in alike if names[i] == name]
        fits = exact or [i for i in alike if names[i] not in wanted and names[i].lower().startswith(group)]
        if len(fits) > 1:
            first, second = (f"{names[i]!r} (no. {i + 1})" for i in fits[:2])
            raise PreregError(f"{place}: both {first} and {second} could be {name!r}. Rename or remove one.")
        if fits:
            found[name] = fits[0]
    return found


def as_pattern(text: str) -> str:
    """Of the fixed part of a template, in which a space and an underscore are the same."""
    return "[ _]".join(map(re.escape, re.split("[ _]", text)))


def fields_matching(
    name: str, template: str, plan: StudyPlan, more: Iterable[str] = ()
) -> dict[str, str] | None:
    """The fields that a name has in a template such as `{arm}-seed{seed}`, or None if it does not fit."""
    fields, known = list(dict.fromkeys(FIELD.findall(template))), ["arm", plan.unit_name, *plan.grid, *more]
    if not fields or not set(fields) <= set(known) or ("}{" in template and not plan.seeded):
        raise PreregError(f"{template!r} is no template. Its fields may be {listing(known, 20)}, set apart.")
    letter = "[^/]" if "/" in template else "."
    wildcards = {"{}": f"{letter}*", "*": f"{letter}*", "**/": "(?:.*/)?", "?": letter}
    seeds = {plan.unit_name: r"\d+"} if plan.seeded else {}
    levels = {
        factor: "|".join(re.escape(level) if isinstance(level, str) else _NUMBER for level in grid)
        for factor, grid in plan.grid.items()
    }
    # The plan's levels are tried first, so that `{arm}_{data}` cuts sgd_breast_cancer in the right place.
    for forms in (seeds | levels, seeds):
        pattern = ""
        for part in re.split(r"(\{[^{}]*\}|\*\*/|[*?])", template):
            if not FIELD.fullmatch(part):
                pattern += wildcards.get(part, as_pattern(part))
            elif f"<{(group := f'g{fields.index(part[1:-1])}')}>" in pattern:
                pattern += f"(?P={group})"
            else:  # no field may cut a number in two, or `{arm}{seed}` would read adam12 as adam1 and 2
                pattern += rf"(?!(?<=\d)\d)(?P<{group}>{forms.get(part[1:-1], letter + '+')})(?!(?<=\d)\d)"
        if len(name) <= 1000 and (fit := re.fullmatch(pattern, name, re.IGNORECASE)):
            return dict(zip(fields, fit.groups(), strict=True))
    return None
