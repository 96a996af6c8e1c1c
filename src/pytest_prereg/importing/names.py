"""Finds the plan's names among a file's, which may be spelt a little differently."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

from ..errors import PreregError

_JOINS = re.compile(r"[\s_]+|(?<=\w)[-/](?=\w)")
# What MLflow and W&B put before the names that a run logged.
_GROUPS = re.compile(r"^(metrics|params|tags|config|summary)\.", re.IGNORECASE)


def folded(text: str) -> str:
    """A name, whatever its letter case, its spacing and the form of its accents."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


@lru_cache(maxsize=10_000)
def loose(name: str) -> str:
    """A column's or a file's name, also whatever joins its words: `metrics.Val/Loss` is `val_loss`."""
    return _JOINS.sub("", folded(_GROUPS.sub("", name)))


def meaning(text: str) -> str | Decimal:
    """What tells whether two cells say the same: 3 and 3.0 do, and so do `done` and `DONE`."""
    with suppress(ArithmeticError):
        if (number := Decimal(text)).is_finite():
            return number
    return folded(text)


def match(wanted: Iterable[str], names: Sequence[str], place: str) -> dict[str, int]:
    """Where each wanted name stands in `names`, if it is there. The exact spelling wins."""
    wanted = list(dict.fromkeys(wanted))
    forms = [loose(name) for name in names]
    found: dict[str, int] = {}
    for name in wanted:
        fits = [i for i, other in enumerate(names) if other == name]
        if not fits:
            group = "".join(_GROUPS.findall(name)).lower()
            alike = [i for i, form in enumerate(forms) if form == loose(name)]
            fits = [i for i in alike if names[i] not in wanted and names[i].lower().startswith(group)]
        if len(fits) > 1:
            first, second = (f"{names[i]!r} (no. {i + 1})" for i in fits[:2])
            raise PreregError(f"{place}: both {first} and {second} could be {name!r}. Rename or remove one.")
        if fits:
            if rivals := [other for other, i in found.items() if i == fits[0]]:
                raise PreregError(
                    f"{place}: {names[fits[0]]!r} could be {rivals[0]!r} or {name!r}. Spell it exactly."
                )
            found[name] = fits[0]
    return found
