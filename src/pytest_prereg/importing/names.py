"""Finds the plan's names among a file's, which may be spelt a little differently."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from ..errors import PreregError

_JOINS = re.compile(r"[\s_]+|(?<=\w)[-/](?=\w)")
_GROUPS = re.compile(r"^(metrics|params|tags|config|summary)\.", re.IGNORECASE)
"""What MLflow and W&B put before a run's own names."""


def folded(text: str) -> str:
    """A name, whatever its letter case, its spacing and the form of its accents."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def loose(name: str) -> str:
    """A column's or a file's name, also whatever joins its words: `metrics.Val/Loss` is `val_loss`."""
    return _JOINS.sub("", folded(_GROUPS.sub("", name)))


def match(wanted: Iterable[str], names: Sequence[str], place: str) -> dict[str, int]:
    """Where each wanted name stands in `names`, if it is there. The exact spelling wins."""
    wanted = list(dict.fromkeys(wanted))
    forms = [loose(name) for name in names]
    found: dict[str, int] = {}
    for name in wanted:
        places = [i for i, own in enumerate(names) if own == name]
        if not places:
            form, group = loose(name), "".join(_GROUPS.findall(name)).lower()
            places = [
                i
                for i, own in enumerate(names)
                if forms[i] == form and own not in wanted and own.lower().startswith(group)
            ]
        if len(places) > 1:
            first, second = (f"{names[i]!r} (no. {i + 1})" for i in places[:2])
            raise PreregError(f"{place}: both {first} and {second} could be {name!r}. Rename or remove one.")
        if places:
            if rivals := [other for other, i in found.items() if i == places[0]]:
                raise PreregError(
                    f"{place}: {names[places[0]]!r} could be {rivals[0]!r} or {name!r}. Spell it exactly."
                )
            found[name] = places[0]
    return found
