"""Works out which files, or which sheet of a workbook, hold each of the plan's tables."""

import glob
from pathlib import Path

from ..errors import PreregError, listing, suggest
from ..plan.schema import StudyPlan
from .files import FORMATS, File
from .names import loose
from .options import Options
from .parts import Part
from .templates import FIELD, Template


class Folder:
    """The folder of an import, or the one file that stands for it."""

    def __init__(self, plan: StudyPlan, given: Path, options: Options) -> None:
        self.plan, self.options = plan, options
        self.root = given if given.is_dir() else given.parent
        self._files: dict[Path, File] = {}
        self._unreadable: dict[File, PreregError] = {}
        paths = sorted(given.iterdir()) if given.is_dir() else [given]
        # Hidden files, and the locks that Excel leaves beside an open workbook, are not the user's.
        self._present = [self._file(p) for p in paths if p == given or not p.name.startswith((".", "~$"))]
        self._read: dict[tuple[str | None, File, str | None], Part] = {}
        if options.run_list:
            self._read_named(None, options.run_list)
        for table, name in options.files:
            self._read_named(table, name)
        chosen = {(file, part.sheet.name) for (_, file, _), part in self._read.items()}
        for table in plan.outputs:
            if table not in dict(options.files):
                self._read_namesake(table, chosen)
        plain = [name for name, spec in plan.outputs.items() if not spec.keys or len(plan.outputs) == 1]
        if given.is_file() and len(plain) == 1 and self._present[0] not in self.files:
            self._add(plain[0], self._present[0])
        self.parts = list(self._read.values())
        if not any(part.table for part in self.parts):
            table = next(iter(plan.outputs))
            raise next(iter(self._unreadable.values()), None) or PreregError(
                f"{given} has no file named after a table of the plan ({listing(plan.outputs)}), such as "
                f"{table}.csv. It has: {listing(file.name for file in self._present)}. Name one with --file "
                f"{table}=FILE. {FORMATS}"
            )

    @property
    def files(self) -> list[File]:
        return list(dict.fromkeys(file for _, file, _ in self._read))

    def _file(self, path: Path) -> File:
        name = path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else path.name
        file = File(path, name.encode(errors="replace").decode(), self.options)
        return self._files.setdefault(path.resolve(), file)

    def _add(
        self, table: str | None, file: File, tab: str | None = None, fields: dict[str, str] | None = None
    ) -> None:
        if (table, file, tab) not in self._read:
            self._read[table, file, tab] = Part(self.plan, self.options, table, file, tab, fields)

    def _read_named(self, table: str | None, name: str) -> None:
        """Read the files of an option: a name, a pattern or a template, with `#SHEET` for a workbook."""
        pattern, _, tab = name.rpartition("#")
        if not pattern.lower().endswith((".xlsx", ".xlsm")):
            pattern, tab = name, ""
        paths, template = [pattern], None
        if not (self.root / pattern).is_file():
            # `?*` matches what a field does, and two of them in a row do not make a `**`.
            paths = sorted(
                glob.glob(FIELD.sub("?*", pattern.replace("{}", "*")), root_dir=self.root, recursive=True)
            )
            if FIELD.search(pattern):
                keys = self.plan.outputs[table].keys if table else {}
                template = Template(pattern, self.plan, [*keys, *self.options.run_ids], path=True)
        if not (paths := [path for path in paths if (self.root / path).is_file()]):
            known = [file.name for file in self._present]
            raise PreregError(f"{self.root} has no file {pattern!r}. {suggest(pattern, known)}")
        for path in paths:
            fields = template.read(Path(path).as_posix()) if template else {}
            if fields is None:
                raise PreregError(f"{path} does not fit {pattern!r}. Mend the template, or move the file.")
            self._add(table, self._file(self.root / path), tab or None, fields)

    def _read_namesake(self, table: str, chosen: set[tuple[File, str]]) -> None:
        """Read the file that has the table's name or, failing that, the sheet that has."""

        def is_named(name: str) -> bool:
            return loose(name) == loose(table) and (name == table or name not in self.plan.outputs)

        readable = [file for file in self._present if file.kind and file.path.is_file()]
        found: dict[str, tuple[File, str | None]] = {
            file.name: (file, None)
            for file in readable
            if is_named(file.path.stem) and file not in dict(chosen)
        }
        if not found:
            for file in readable:
                try:
                    tabs = {f"{file.name}#{tab}": (file, tab) for tab in file.tabs if is_named(tab)}
                    found |= {name: place for name, place in tabs.items() if (file, name) not in chosen}
                except PreregError as error:  # the workbook may have nothing to do with the import
                    self._unreadable[file] = error
        if len(found) > 1:
            raise PreregError(
                f"{listing(found)} could each be the table {table!r}. Choose with --file {table}=FILE."
            )
        for file, tab in found.values():
            self._add(table, file, tab)

    def notes(self) -> list[str]:
        used = {file.name.partition("/")[0] for file in self.files} | {part.sheet.name for part in self.parts}
        tabs = [f"{file.name}#{tab}" for file in self.files for tab in file.tabs]
        unused = [name for name in [*(file.name for file in self._present), *tabs] if name not in used]
        notes = [f"ignored {listing(unused)}"] if unused else []
        return notes + [str(error) for error in self._unreadable.values()]
