"""What the user says about their files, checked against the plan."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..errors import PreregError, listing, suggest
from ..plan.schema import StudyPlan

Pairs = Sequence[tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `prereg import`. In a pair that maps names, the plan's name comes first."""

    files: Pairs = ()
    columns: Pairs = ()
    arms: Pairs = ()
    where: Pairs = ()
    without: Pairs = ()
    split: tuple[str, str] | None = None
    long: tuple[str, str] | None = None
    run_ids: Sequence[str] = ()
    run_list: str | None = None
    drop_empty: bool = False
    decimal: str | None = None
    encoding: str | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}

    def check(self, plan: StudyPlan) -> None:
        for name, _ in self.files:
            if name not in plan.outputs:
                raise PreregError(f"--file: the plan has no table {name!r}. {suggest(name, plan.outputs)}")
        for arm, theirs in self.arms:
            if arm not in plan.arms:
                raise PreregError(
                    f"--arm takes the plan's name first, and it has no arm {arm!r}. {suggest(arm, plan.arms)}"
                )
            if len(rivals := {own for own, name in self.arms if name == theirs}) > 1:
                raise PreregError(f"--arm gives {theirs!r} to {listing(sorted(rivals))}. Keep one.")
        for name, theirs in self.columns:
            table, column = scoped(plan, name)
            known = [own for t in plan.outputs if table in (None, t) for own in columns_of(plan, t)]
            if column not in known:
                raise PreregError(
                    f"--column takes the plan's name first, and it has no column {name!r}. "
                    f"{suggest(column, dict.fromkeys(known))}"
                )
            if dict(self.columns)[name] != theirs:
                raise PreregError(f"--column names {name!r} twice. For one table, write TABLE:{column}=...")
        self.pattern(plan)
        try:
            if self.encoding and not codecs.lookup(self.encoding)._is_text_encoding:
                raise LookupError
        except LookupError:
            raise PreregError(f"--encoding: {self.encoding!r} is not known. Try utf-8 or cp1252.") from None

    def headers(self, plan: StudyPlan, table: str | None) -> dict[str, str]:
        """For each of a table's columns, the name to look for in its files."""
        given = dict(self.columns)
        return {name: given.get(f"{table}:{name}", given.get(name, name)) for name in columns_of(plan, table)}

    def pattern(self, plan: StudyPlan) -> tuple[re.Pattern[str], list[str]] | None:
        """The template of --split as a pattern, and the column that each of its groups gives."""
        if not self.split:
            return None
        unit = plan.unit_name
        fields = {"{arm}": "(.+)", f"{{{unit}}}": r"(\d+)" if plan.seeded else "(.+)", "{}": ".*"}
        parts = re.split(r"(\{[^{}]*\})", self.split[1])
        names = [part[1:-1] for part in parts[1::2] if part != "{}"]
        if not names or len(set(names)) < len(names) or len(parts) > 9 or set(parts[1::2]) - set(fields):
            raise PreregError(
                f"--split takes a template such as '{{arm}}-{{{unit}}}', with each of these at most once "
                f"and up to two {{}} for other text, not {self.split[1]!r}."
            )
        if "" in parts[2:-1:2] and not plan.seeded:
            raise PreregError("--split needs some text between the fields of its template.")
        # No field may begin or end inside a number, or `{arm}{seed}` would read adam12 as adam1 and 2.
        edge = r"(?!(?<=\d)\d)"
        text = "".join(f"{edge}{fields[p]}{edge}" if p in fields else re.escape(p) for p in parts)
        return re.compile(text, re.IGNORECASE), names


def scoped(plan: StudyPlan, name: str) -> tuple[str | None, str]:
    """`TABLE:COLUMN` as its two parts. A plain name holds for every table."""
    table, colon, column = name.partition(":")
    return (table, column) if colon and table in plan.outputs else (None, name)


def columns_of(plan: StudyPlan, table: str | None) -> list[str]:
    own = [*plan.outputs[table].keys, *plan.outputs[table].values] if table else []
    return ["arm", plan.unit_name, *own]
