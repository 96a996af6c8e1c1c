"""Accounts for a reading: every option must have fitted something, and what was passed over is said."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..errors import PreregError, listing, suggest
from ..plan.schema import StudyPlan
from .names import meaning
from .options import Options, scoped
from .parts import Part


def require_options_used(options: Options, parts: Sequence[Part]) -> None:
    """An option that fits nothing is a slip, and would keep or drop the wrong runs."""
    known = dict.fromkeys(header for part in parts for header in part.of_runs.header)
    for header in [*options.run_ids, *(options.split or ())[:1], *(options.long or ())]:
        if not any(part.of_runs.find(header) for part in parts):
            raise PreregError(f"no file has the column {header!r}. {suggest(header, known)}")
    if options.records and not any(options.records in part.sheet.used for part in parts):
        raise PreregError(f"no file has the list {options.records!r}. {suggest(options.records, known)}")
    for name, _ in (*options.where, *options.without):
        if not any(name in part.filtered for part in parts):
            raise PreregError(f"no file has the column {name!r} that a filter names. {suggest(name, known)}")
    # One run need not have the rows that the plan leaves out of all.
    for name, text in options.where if options.in_plan else (*options.where, *options.without):
        texts = {other for part in parts for other in part.filtered.get(name, ())}
        if text not in texts and meaning(text) not in map(meaning, texts):
            raise PreregError(f"{name}={text}: no row has {text!r} there. {suggest(text, sorted(texts))}")
    if not any(part.rows for part in parts):
        raise PreregError("the filters leave no row.")


def require_columns_used(plan: StudyPlan, options: Options, parts: Sequence[Part]) -> None:
    """A column that the user named and no file has is a slip, not a column that the runs lack."""
    for name, header in options.columns:
        table, column = scoped(plan, name)
        fitting = [part for part in parts if table in (None, part.table)]
        if not any(column in part.columns and part.headers[column] == header for part in fitting):
            known = dict.fromkeys(other for part in fitting for other in part.sheet.unused)
            raise PreregError(f"--column {name}: no file has {header!r}. {suggest(header, known)}")


def reading_notes(parts: Sequence[Part]) -> Iterator[str]:
    """What was ignored, or read under another name. A remark that holds for many files is made once."""
    files_by_remark: dict[str, dict[str, None]] = defaultdict(dict)
    used: dict[str, set[str]] = defaultdict(set)
    for part in parts:
        used[part.sheet.name] |= part.sheet.used
    for part in parts:
        name, remarks = part.sheet.name, [note.removeprefix(part.sheet.name) for note in part.sheet.notes]
        if renamed := [
            f"{c.header!r} as {n}" for n, c in part.columns.items() if c.header != part.headers[n]
        ]:
            remarks.append(f": read {listing(renamed, 20)}")
        if ignored := [repr(header) for header in part.sheet.unused if header not in used[name]]:
            remarks.append(f": ignored the column{'s' if len(ignored) > 1 else ''} {listing(ignored, 20)}")
        for remark in remarks:
            files_by_remark[remark][name] = None
    for remark, files in files_by_remark.items():
        yield listing(files, 2) + remark
