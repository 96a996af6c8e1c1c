"""Runs frozen Python from a snapshot's source, apart from the modules that the process has loaded."""

import builtins
import site
import sys
from collections.abc import Callable, Sequence
from contextlib import chdir
from functools import cache, partial
from importlib.metadata import distributions
from itertools import count
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from ..errors import listing
from ..storage.snapshot import Snapshot
from ..storage.syntax import imports, is_blank, locate, module_file, parse, program, read_source
from . import asserts
from .readings import LOG, ReadLog, is_installed, watched
from .trace import refuse

_DYNAMIC_IMPORTS = {"importlib", "runpy", "pkgutil"}
_serial = count()


class Loader:
    """The modules of one snapshot.

    `module(path)` is the way in. It compiles the snapshot's text of that file, with `asserts`, and runs it in
    a new module whose `__import__` comes back here. A project file is then loaded in the same way, if it is
    frozen, and an installed library as usual. Frozen code is only ever run through `call`, so that all else
    it reads is in `log`.

    Python's own module cache and bytecode are never used for project files. So an earlier version of the
    rules can run beside the present one, and no patch in a conftest.py reaches a rule.
    """

    def __init__(self, root: Path, snapshot: Snapshot) -> None:
        self.root, self.sources = root, snapshot.sources
        self.log = ReadLog(root, snapshot)
        self._modules: dict[str, ModuleType] = {}
        self._imported = cache(self._first_import)

    def call(self, function: Callable[..., Any], **arguments: Any) -> Any:
        with chdir(self.root):
            return watched(function, arguments)

    def module(self, path: str) -> ModuleType:
        """The module of a frozen file. For any other path it is empty, as for a package with no code."""
        if path in self._modules:
            return self._modules[path]
        module = self._modules[path] = ModuleType(f"frozen {next(_serial)}: {path}")
        if path in self.sources:
            module.__file__ = str(self.root / path)
            own = asserts.BUILTINS | {"__import__": partial(self._import, path)}
            vars(module).update({LOG: self.log, "__builtins__": vars(builtins) | own})
            for wanted in imports(parse(self.sources[path], path)):  # those inside functions too
                self._locate(path, *wanted)
            code = asserts.compiled(self.sources[path], path, module.__file__)
            sys.modules[module.__name__] = module  # dataclasses look their module up there
            self.call(lambda: exec(code, vars(module)))
        return module

    def _import(
        self, importer: str, name: str, globals: Any = 0, locals: Any = 0, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """It takes the arguments of `__import__`."""
        return self._imported(importer, name, tuple(fromlist or ()), level)

    def _first_import(self, importer: str, name: str, names: tuple[str, ...], level: int) -> ModuleType:
        if (stem := self._locate(importer, name, level, names)) is None:
            return self._library(importer, name, names, level)
        chain = [self._package(stem) if level else ModuleType("root")]
        for part in filter(None, name.split(".")):
            stem /= part
            chain.append(self._package(stem))
            setattr(chain[-2], part, chain[-1])
        for member in names:
            if not hasattr(chain[-1], member) and module_file(stem / member, self._exists):
                setattr(chain[-1], member, self._package(stem / member))
        return chain[-1] if names else chain[1]  # `import a.b` binds a, and `from a.b import c` looks in b

    def _package(self, stem: PurePosixPath) -> ModuleType:
        return self.module(module_file(stem, self.sources.__contains__) or f"{stem}/")

    def _exists(self, path: str) -> bool:
        return path in self.sources or (self.root / path).is_file()

    def _is_unfrozen(self, path: str) -> bool:
        if path in self.sources:
            return False
        # A package's __init__.py with no code in it can change no verdict.
        return not (path.endswith("__init__.py") and is_blank(read_source(self.root, path), path))

    def _locate(self, importer: str, module: str, level: int, names: Sequence[str]) -> PurePosixPath | None:
        """The project's folder in which an import is found, or None for a library. It must be frozen."""
        if not level and module.partition(".")[0] in _DYNAMIC_IMPORTS:
            raise refuse(f"{importer} imports {module}. A rule names its modules in plain imports.")
        folder, files = locate(importer, module, level, names, self._exists) or (None, [])
        if unfrozen := list(filter(self._is_unfrozen, files)):
            reached = {path for first in unfrozen for path in program(self.root, first)}
            way_out = f"Add to `frozen`: {listing(sorted(filter(self._is_unfrozen, reached)), 20)}."
            raise refuse(f"{importer} imports {unfrozen[-1]}, which is not frozen. {way_out}")
        return folder

    def _library(self, importer: str, name: str, names: Sequence[str], level: int) -> ModuleType:
        """Import what is not in the project, and check that a change to `sys.path` did not bring it in."""
        module = __import__(name, None, None, names, level)
        for loaded in (sys.modules.get(name), *(getattr(module, member, None) for member in names)):
            if not isinstance(loaded, ModuleType) or not (file := getattr(loaded, "__file__", None)):
                continue
            if path := self.log.project_path(file):
                raise refuse(
                    f"{importer} imports {path} by a search path of its own. Add it to `frozen`, "
                    "and import it from the project's root, from src/ or from beside the rule."
                )
            if not _is_a_library(Path(file).resolve()):
                self.log.note(f"the module {loaded.__name__}, which is neither frozen nor installed", None)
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
