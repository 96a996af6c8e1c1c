"""Decides what frozen code may import: other frozen files, and installed libraries."""

import site
import sys
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distributions
from pathlib import Path, PurePosixPath
from types import ModuleType

from ..errors import RuleError, listing
from ..storage.syntax import is_blank, locate, program, read_source
from .readings import Watch, is_installed
from .trace import refuse

_DYNAMIC_IMPORTS = {"importlib", "runpy", "pkgutil"}


class Imports:
    def __init__(self, watch: Watch) -> None:
        self.watch, self.root, self.sources = watch, watch.root, watch.snapshot.sources

    def exists(self, path: str) -> bool:
        return path in self.sources or (self.root / path).is_file()

    def locate(self, importer: str, module: str, level: int, names: Sequence[str]) -> PurePosixPath | None:
        """The project's folder in which an import is found, or None for a library. It must be frozen."""
        if not level and module.partition(".")[0] in _DYNAMIC_IMPORTS:
            raise refuse(
                RuleError(f"{importer} imports {module}. A rule names its modules in plain imports.")
            )
        if not (found := locate(importer, module, level, names, self.exists)):
            return None
        folder, files = found
        if unfrozen := list(filter(self._is_unfrozen, files)):
            needed = {
                path for first in unfrozen for path in program(self.root, first) if self._is_unfrozen(path)
            }
            raise refuse(
                RuleError(
                    f"{importer} imports {unfrozen[-1]}, which is not frozen. "
                    f"Add to `frozen`: {listing(sorted(needed), 20)}."
                )
            )
        return folder

    def _is_unfrozen(self, path: str) -> bool:
        if path in self.sources:
            return False
        # A package's __init__.py with no code in it can change no verdict.
        return not (path.endswith("__init__.py") and is_blank(read_source(self.root, path), path))

    def library(self, importer: str, name: str, names: Sequence[str], level: int) -> ModuleType:
        """Import what `locate` did not find, and check that a change to `sys.path` did not bring it in."""
        module = __import__(name, None, None, names, level)
        for loaded in (sys.modules.get(name), *(getattr(module, member, None) for member in names)):
            if not isinstance(loaded, ModuleType) or not (file := getattr(loaded, "__file__", None)):
                continue
            if path := self.watch.project_path(file):
                raise refuse(
                    RuleError(
                        f"{importer} imports {path} by a search path of its own. Add it to `frozen`, "
                        "and import it from the project's root, from src/ or from beside the rule."
                    )
                )
            if not _is_a_library(Path(file).resolve()):
                self.watch.note(f"the module {loaded.__name__}, which is neither frozen nor installed", None)
        return module


def _is_a_library(file: Path) -> bool:
    if is_installed(file) or any(map(file.is_relative_to, _editable_folders())):
        return True
    homes = [home for folder in sys.path if file.is_relative_to(home := Path(folder).resolve())]
    # Only an installed import hook, as of an editable install, finds a file that is on no search path.
    return not homes or any(file in _installed_in(home) for home in homes)


@cache
def _installed_in(folder: Path) -> set[Path]:
    """The files that an installer put in a folder, as `pip --target` and a cluster's module system do."""
    return {folder / file for found in distributions(path=[str(folder)]) for file in found.files or ()}


@cache
def _editable_folders() -> list[Path]:
    """The folders that installed packages put on the search path, through .pth files."""
    homes = map(Path, [*site.getsitepackages(), site.getusersitepackages()])
    files = [file for home in homes for file in home.glob("*.pth")]
    lines = ((file.parent, line) for file in files for line in file.read_text(errors="replace").splitlines())
    return [(home / line).resolve() for home, line in lines if line and not line.startswith(("#", "import"))]
