"""Works out which files, or which sheet of a workbook, hold each of the plan's tables."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

from ..errors import PreregError, listing, suggest
from ..plan.schema import StudyPlan
from .files import FORMATS, File, link_resumed
from .names import FIELD, fields_matching, loose
from .options import Options
from .parts import Part


class Folder:
    """The folder of an import, or the one file that stands for it."""

    def __init__(self, plan: StudyPlan, given: Path, options: Options) -> None:
        self.plan, self.options, self.root = plan, options, given if given.is_dir() else given.parent
        self._files: dict[Path, File] = {}
        self._notes: list[str] = []
        paths = sorted(given.iterdir()) if given.is_dir() else [given]
        # Hidden files, and the locks that Excel leaves beside an open workbook, are not the user's.
        self._present = [self._file(p) for p in paths if p == given or not p.name.startswith((".", "~$"))]
        named = self._named(None, options.run_list) if options.run_list else []
        named += [part for table, name in options.files for part in self._named(table, name)]
        self.parts = list({(part.table, part.file, part.sheet.name): part for part in named}.values())
        for table in plan.outputs:
            if table not in dict(options.files):
                self.parts += self._namesake(table, named)
        plain = [name for name, spec in plan.outputs.items() if not spec.keys or len(plan.outputs) == 1]
        if given.is_file() and len(plain) == 1 and all(p.file is not self._present[0] for p in self.parts):
            self.parts.append(Part(plan, options, plain[0], self._present[0], {}))
        if not any(part.table for part in self.parts):
            raise PreregError(
                f"{given} has no file named after a table of the plan ({listing(plan.outputs)}). It has: "
                f"{listing(file.name for file in self._present)}. Name one with --file TABLE=FILE. {FORMATS}"
            )

    def _file(self, path: Path) -> File:
        name = path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else path.name
        file = File(path, name.encode(errors="replace").decode())
        return self._files.setdefault(path.resolve(), file)

    def _named(self, table: str | None, name: str) -> list[Part]:
        """The files of an option: a name, a pattern or a template, with `#SHEET` for a workbook."""
        pattern, _, tab = name.rpartition("#")
        if not pattern.lower().endswith((".xlsx", ".xlsm")):
            pattern, tab = name, ""
        literal = (self.root / pattern).is_file()
        more = [*(self.plan.outputs[table].keys if table else ()), *self.options.run_ids]
        files = []
        for path in map(Path, [pattern] if literal else self._glob(pattern)):
            fields: dict[str, str] | None = {}
            if FIELD.search(pattern) and not literal:
                fields = fields_matching(path.as_posix(), pattern.removeprefix("./"), self.plan, more)
            if fields is None:
                raise PreregError(f"{path} does not fit {pattern!r}. Mend the template, or move the file.")
            if (self.root / path).is_file():
                files.append((self._file(self.root / path), fields))
        link_resumed(files)
        if not (parts := [Part(self.plan, self.options, table, *file, tab) for file in files]):
            known = [file.name for file in self._present]
            raise PreregError(f"{self.root} has no file {pattern!r}. {suggest(pattern, known)}")
        if not literal:
            self._note_bare_folders(pattern, parts)
        return parts

    def _note_bare_folders(self, template: str, parts: list[Part]) -> None:
        """A run that crashed often leaves its folder and no file, and must not drop out unseen."""
        if found := re.match(r"(.*\{[^{}]+\}[^/]*/)[^{}]*$", template):
            folders = {self.root / name for name in self._glob(found[1])}
            bare = folders.difference(*(part.file.path.parents for part in parts))
            if names := sorted(os.path.relpath(folder, self.root) for folder in bare):
                self._notes.append(
                    f"no {template[found.end(1) :]} in {listing(names)}: a run may have failed"
                )

    def _glob(self, template: str) -> list[str]:
        wild = FIELD.sub("?*", template.replace("{}", "*"))
        return sorted(glob.glob(wild, root_dir=self.root, recursive=True))

    def _namesake(self, table: str, named: list[Part]) -> list[Part]:
        """The file that has the table's name or, failing that, the sheet that has."""

        def fits(name: str) -> bool:
            return loose(name) == loose(table) and (name == table or name not in self.plan.outputs)

        taken = {name for part in named for name in (part.file.name, part.sheet.name)}
        any_kind = self.options.over_plan(self.plan, table).with_
        readable = [file for file in self._present if (file.kind or any_kind) and file.path.is_file()]
        found = {
            file.name: (file, "") for file in readable if fits(file.path.stem) and file.name not in taken
        }
        if not found:
            for file in readable:
                with suppress(PreregError):  # the workbook may have nothing to do with the import
                    tabs = {f"{file.name}#{tab}": (file, tab) for tab in file.tabs if fits(tab)}
                    found |= {name: place for name, place in tabs.items() if name not in taken}
        if len(found) > 1:
            raise PreregError(f"{listing(found)} could each be the table {table!r}. Choose with --file.")
        return [Part(self.plan, self.options, table, file, {}, tab) for file, tab in found.values()]

    def notes(self) -> list[str]:
        used = {name for part in self.parts for name in (part.file.name.partition("/")[0], part.sheet.name)}
        tabs = dict.fromkeys(f"{part.file.name}#{tab}" for part in self.parts for tab in part.file.tabs)
        unused = [name for name in [*(file.name for file in self._present), *tabs] if name not in used]
        return [f"ignored {listing(unused)}", *self._notes] if unused else self._notes
