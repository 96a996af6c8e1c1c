"""What the user says about their files: on the command line of an import, or in the plan for `from`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ..errors import PreregError, listing, suggest
from ..plan.schema import StudyPlan
from .names import loose, meaning
from .sheets import text_of

Pairs = Sequence[tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `prereg import`. In a pair that maps names, the plan's name comes first."""

    files: Pairs = ()
    columns: Pairs = ()
    arms: Pairs = ()
    where: Pairs = ()
    without: Pairs = ()
    words: Pairs = ()
    split: tuple[str, str] | None = None
    long: tuple[str, str] | None = None
    wide: Pairs = ()
    records: str | None = None
    run_ids: Sequence[str] = ()
    run_list: str | None = None
    number_seeds: bool = False
    finished: Sequence[str] = ()
    drop_empty: bool = False
    decimal: str | None = None
    encoding: str | None = None
    with_: str | None = None
    root: Path = Path()
    """The project's, in which the function of `with_` is looked for."""
    effects: set[str] = field(default_factory=set)
    """The options that have done something so far."""
    in_plan: bool = False
    """Whether they stand under a table's `columns` and `read`, so that messages must name those keys."""

    @classmethod
    def of_plan(cls, plan: StudyPlan, table: str, root: Path) -> Self:
        """A table's `columns` and `read`."""
        spec = plan.outputs[table]
        stated: dict[str, Any] = dict(spec.read)
        for name in ("where", "without", "words", "wide"):
            stated[name] = [(header, text_of(cell)) for header, cell in stated[name].items()]
        return cls(**stated, columns=list(spec.columns.items()), root=root, in_plan=True)

    def over_plan(self, plan: StudyPlan, table: str | None) -> Self:
        """An import's options for one table: the plan's `read`, with these laid over it."""
        if self.in_plan or table is None:
            return self
        base, merged = self.of_plan(plan, table, self.root), dict[str, Any]()
        for name in ("long", "wide", "records", "drop_empty", "decimal", "encoding", "with_"):
            merged[name] = getattr(self, name) or getattr(base, name)
        for name in ("words", "finished"):
            merged[name] = [*getattr(base, name), *getattr(self, name)]
        taken = {loose(scoped(plan, name)[1]) for name, _ in (*self.where, *self.without)}
        for name in ("where", "without"):  # the plan's choose among a run's rows
            kept = [(f"{table}:{key}", text) for key, text in getattr(base, name) if loose(key) not in taken]
            merged[name] = [*kept, *getattr(self, name)]
        return replace(self, **merged)

    def takes_as_finished(self, text: str) -> bool:
        if taken := not {"*", meaning(text)}.isdisjoint(map(meaning, self.finished)):
            self.effects.add("--finished")
        return taken

    def require_effects(self) -> None:
        """An option that does nothing is a slip, or shows that the user mistakes the files."""
        given = {
            "--wide": self.wide,
            "--word": self.words,
            "--finished": self.finished,
            "--drop-empty": self.drop_empty,
            "--decimal": self.decimal,
            "--encoding": self.encoding,
            **{f"--arm {arm}={text}": True for arm, text in self.arms},
        }
        if idle := [option for option, value in given.items() if value and option not in self.effects]:
            raise PreregError(f"{listing(idle)} has no effect on these files. Mend it, or leave it out.")

    def spell(self, option: str, left: str = "", right: str = "") -> str:
        """An option as this user would write it."""
        if not self.in_plan:
            argument = f"{left}={right}" if right else left
            return f"--{option.replace('_', '-')} {argument}".strip()
        if option == "column":
            return f"`columns: {{{left}: {right}}}`"
        if option in ("long", "finished"):
            value = f"[{listing(filter(None, (left, right)))}]"
        else:
            value = f"{{{left!r}: {right}}}" if right else left or "true"
        return f"`read: {{{'words' if option == 'word' else option}: {value}}}`"

    def check(self, plan: StudyPlan) -> None:
        columns = list(dict.fromkeys(name for table in plan.outputs for name in self.headers(plan, table)))
        scoped_columns = [f"{table}:{name}" for table in plan.outputs for name in self.headers(plan, table)]
        for option, noun, names, known in (
            ("--file", "table", dict(self.files), list(plan.outputs)),
            ("--arm", "arm", dict(self.arms), list(plan.arms)),
            ("--column", "column", dict(self.columns).keys() - scoped_columns, columns),
            ("--wide", "column", [name for pair in self.wide for name in pair], columns),
        ):
            for name in names:
                if name not in known:
                    raise PreregError(
                        f"{option} takes the plan's name first, and it has no {noun} {name!r}. "
                        f"{suggest(name, known)}"
                    )
        for _, text in self.arms:
            if len(rivals := {arm for arm, other in self.arms if other == text}) > 1:
                raise PreregError(f"--arm gives {text!r} to {listing(sorted(rivals))}. Keep one.")
        for name, header in self.columns:
            if dict(self.columns)[name] != header:
                raise PreregError(f"--column names {name!r} twice. For one table, write TABLE:{name}=...")

    def headers(self, plan: StudyPlan, table: str | None) -> dict[str, str]:
        """For each of a table's columns, the name to look for in its files."""
        given = dict(self.columns)
        names = [] if self.in_plan else ["arm", plan.unit_name, *plan.grid]
        if table:
            names += [*plan.outputs[table].keys, *plan.outputs[table].values]
        return {name: given.get(f"{table}:{name}", given.get(name, name)) for name in names}

    def named_headers(self, plan: StudyPlan) -> list[str]:
        """The headers that the options name, other than those of the plan's columns."""
        filtered = [scoped(plan, name)[1] for name, _ in (*self.where, *self.without)]
        mapped = {scoped(plan, name)[1] for name, _ in self.columns}
        others = [*self.run_ids, *(self.split or ())[:1], *(self.long or ()), *filter(None, [self.records])]
        return [name for name in filtered if name not in mapped] + others


def scoped(plan: StudyPlan, name: str) -> tuple[str | None, str]:
    """`TABLE:COLUMN` as its two parts. A plain name holds for every table."""
    table, colon, column = name.partition(":")
    return (table, column) if colon and table in plan.outputs else (None, name)
