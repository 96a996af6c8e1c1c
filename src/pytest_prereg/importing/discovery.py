"""Works out which file, or which sheet of a workbook, holds each of the plan's tables."""

import glob
from pathlib import Path
from typing import NamedTuple

from ..errors import PreregError, listing, suggest
from ..plan.schema import StudyPlan
from .names import loose
from .options import Options
from .sheets import SUFFIXES, WORKBOOKS, File, find_header


class Source(NamedTuple):
    table: str | None
    """None for the list of runs, which gives only their arms and units."""
    file: File
    tab: str | None

    @property
    def name(self) -> str:
        return self.file.name + f"#{self.tab}" * (self.tab is not None)


class Sources:
    def __init__(self, plan: StudyPlan, given: Path, options: Options) -> None:
        self.plan, self.options = plan, options
        self.folder = given if given.is_dir() else given.parent
        self._files: dict[Path, File] = {}
        self.unreadable: dict[File, PreregError] = {}
        paths = sorted(given.iterdir()) if given.is_dir() else [given]
        # Hidden files, and the locks that Excel leaves beside an open workbook, are not the user's.
        self._present = [self._file(p) for p in paths if p == given or not p.name.startswith((".", "~$"))]
        self.found = self._named(None, options.run_list) if options.run_list else []
        for table in plan.outputs:
            named = [s for own, name in options.files if own == table for s in self._named(table, name)]
            self.found += list(dict.fromkeys(named))
        chosen = {(source.file, source.tab) for source in self.found}
        for table in plan.outputs:
            if table not in dict(options.files):
                self.found += self._called(table, chosen)
        plain = [name for name, spec in plan.outputs.items() if not spec.keys or len(plan.outputs) == 1]
        if given.is_file() and len(plain) == 1 and not any(s.file is self._present[0] for s in self.found):
            self.found += self._within(plain[0], self._present[0], None)
        if not any(source.table for source in self.found):
            if self.unreadable:
                raise next(iter(self.unreadable.values()))
            table = next(iter(plan.outputs))
            raise PreregError(
                f"{given} has no file named after a table of the plan ({listing(plan.outputs)}), such as "
                f"{table}.csv. It has: {listing(file.name for file in self._present)}. Name one with --file "
                f"{table}=FILE. The formats are .csv, .tsv, .jsonl, .parquet and .xlsx."
            )

    def _file(self, path: Path) -> File:
        inside = path.is_relative_to(self.folder)
        name = (path.relative_to(self.folder) if inside else Path(path.name)).as_posix()
        name = name.encode(errors="replace").decode()
        return self._files.setdefault(path.resolve(), File(path, name, self.options.encoding))

    def _named(self, table: str | None, name: str) -> list[Source]:
        """The files of an option: `FILE`, `FILE#SHEET`, or a pattern with * in it."""
        path, mark, tab = name.rpartition("#")
        if not mark or not path.lower().endswith(WORKBOOKS):
            path, tab = name, ""
        paths = [path] if (self.folder / path).is_file() else sorted(glob.glob(path, root_dir=self.folder))
        if not (files := [self._file(self.folder / p) for p in paths if (self.folder / p).is_file()]):
            known = [file.name for file in self._present]
            raise PreregError(f"{self.folder} has no file {path!r}. {suggest(path, known)}")
        return [source for file in files for source in self._within(table, file, tab or None)]

    def _within(self, table: str | None, file: File, tab: str | None) -> list[Source]:
        if file.suffix not in WORKBOOKS:
            return [Source(table, file, None)]
        tabs = list(file.tabs)
        fits = [own for own in tabs if own == tab] or [
            t for t in tabs if loose(t) == loose(tab or table or "")
        ]
        if not fits and not tab:  # beside the data there may be a sheet of notes
            forms = set(map(loose, self.options.headers(self.plan, table).values()))
            fits = [own for own in tabs if find_header(file.tabs[own], lambda n: loose(n) in forms)[0] > 1]
        if len(fits) != 1 and (tab or len(tabs) != 1):
            option = f"--file {table}=" if table else "--run-list "
            raise PreregError(
                f"{file.name} has no one sheet named {tab or table or 'for the runs'!r}. Its sheets with "
                f"data are: {listing(tabs)}. Name one with {option}'{file.name}#SHEET'."
            )
        return [Source(table, file, (fits or tabs)[0])]

    def _tabs(self, file: File) -> list[str]:
        """The sheets of a file that may have nothing to do with the import, and so may be unreadable."""
        try:
            return list(file.tabs) if file.suffix in WORKBOOKS and file not in self.unreadable else []
        except PreregError as error:
            self.unreadable[file] = error
            return []

    def _called(self, table: str, chosen: set[tuple[File, str | None]]) -> list[Source]:
        """The file that has the table's name or, failing that, the sheet that has."""
        taken = {file for file, _ in chosen}
        others = set(self.plan.outputs) - {table}
        readable = [file for file in self._present if file.suffix in SUFFIXES and file.path.is_file()]
        found = [
            source
            for file in readable
            if loose(file.path.stem) == loose(table) and file.path.stem not in others and file not in taken
            for source in self._within(table, file, None)
        ] or [
            Source(table, file, tab)
            for file in readable
            for tab in self._tabs(file)
            if loose(tab) == loose(table) and tab not in others and (file, tab) not in chosen
        ]
        if len(found) > 1:
            raise PreregError(
                f"{listing(source.name for source in found)} could each be the table {table!r}. "
                f"Choose with --file {table}=FILE."
            )
        return found

    @property
    def unused(self) -> list[str]:
        used = {source.file: 0 for source in self.found}
        names = {source.name for source in self.found}
        tabs = [f"{file.name}#{tab}" for file in used if file.suffix in WORKBOOKS for tab in file.tabs]
        return [file.name for file in self._present if file not in used] + [t for t in tabs if t not in names]
