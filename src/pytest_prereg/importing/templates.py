"""Names and paths that hold a run's arm, seed or other fields, as in `{arm}/seed{seed}/progress.csv`."""

import re
from collections.abc import Sequence

from ..errors import PreregError, listing
from ..plan.schema import StudyPlan

FIELD = re.compile(r"\{[^{}]*\}")
# No field may begin or end inside a number, or `{arm}{seed}` would read adam12 as adam1 and 2.
_EDGE = r"(?!(?<=\d)\d)"


class Template:
    """A text with `{field}` for what is taken from a name, and `{}` or `*` for any other text."""

    def __init__(self, text: str, plan: StudyPlan, more: Sequence[str] = (), *, path: bool = False) -> None:
        self.text = text
        self.fields = list(dict.fromkeys(field[1:-1] for field in FIELD.findall(text) if field != "{}"))
        known = ["arm", plan.unit_name, *plan.grid, *more]
        if not set(self.fields) <= set(known) or not (self.fields or path):
            fields = listing((f"{{{name}}}" for name in known), 20)
            raise PreregError(f"{text!r} is no template for this study, whose fields are {fields}.")
        if "}{" in text and not plan.seeded:
            raise PreregError(f"the template {text!r} needs some text between its fields.")
        self._letter = "[^/]" if path else "."
        units = {plan.unit_name: r"\d+"} if plan.seeded else {}
        # The plan's levels are tried first, so that `{arm}_{data}` cuts sgd_breast_cancer in the right place.
        levels = {name: "|".join(re.escape(str(level)) for level in grid) for name, grid in plan.grid.items()}
        self._patterns = [self._compile(units | levels), self._compile(units)]

    def _compile(self, forms: dict[str, str]) -> re.Pattern[str]:
        wildcards = {"{}": f"{self._letter}*", "*": f"{self._letter}*", "**/": "(?:.*/)?", "?": self._letter}
        pattern = ""
        for part in re.split(rf"({FIELD.pattern}|\*\*/|[*?])", self.text):
            if part in wildcards:
                pattern += wildcards[part]
            elif FIELD.fullmatch(part):
                group = f"g{self.fields.index(part[1:-1])}"
                if f"<{group}>" in pattern:
                    pattern += f"(?P={group})"
                else:
                    pattern += f"{_EDGE}(?P<{group}>{forms.get(part[1:-1], self._letter + '+')}){_EDGE}"
            else:
                pattern += re.escape(part)
        return re.compile(pattern, re.IGNORECASE)

    def read(self, name: str) -> dict[str, str] | None:
        """The text of each field, or None if the name does not fit."""
        for pattern in self._patterns:
            if len(name) <= 1000 and (fit := pattern.fullmatch(name)):
                return dict(zip(self.fields, fit.groups(), strict=True))
        return None
