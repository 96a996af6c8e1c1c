"""Runs frozen Python from a snapshot's source, apart from the modules that the process has loaded."""

import builtins
import sys
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from ..storage.snapshot import Snapshot
from ..storage.syntax import imports, module_file, parse
from . import asserts
from .imports import Imports
from .readings import WATCH, Watch

_serial = count()


class Loader:
    """The modules of one snapshot.

    `module(path)` is the way in. It compiles the snapshot's text of that file, with `asserts`, and runs it in
    a new module whose `__import__` comes back here. A project file is then loaded in the same way, once
    `Imports` has found it frozen, and a library as usual. Frozen code is only ever run through `call`, under
    the eye of `Watch`.

    Python's own module cache and bytecode are never used for project files. So an earlier version of the
    rules can run beside the present one, and no patch in a conftest.py reaches a rule.
    """

    def __init__(self, root: Path, snapshot: Snapshot) -> None:
        self.root, self.sources = root, snapshot.sources
        self.watch = Watch(root, snapshot)
        self._imports = Imports(self.watch)
        self._modules: dict[str, ModuleType] = {}
        self._imported: dict[tuple[Any, ...], ModuleType] = {}

    def call(self, function: Callable[..., Any], **arguments: Any) -> Any:
        with self.watch.active(), chdir(self.root):
            return function(**arguments)

    def module(self, path: str) -> ModuleType:
        """The module of a frozen file. For any other path it is empty, as for a package with no code."""
        if path in self._modules:
            return self._modules[path]
        module = self._modules[path] = ModuleType(f"frozen {next(_serial)}: {path}")
        if path in self.sources:
            module.__file__ = str(self.root / path)
            vars(module)[WATCH] = self.watch
            vars(module)["__builtins__"] = (
                vars(builtins) | asserts.BUILTINS | {"__import__": partial(self._import, path)}
            )
            code = asserts.compiled(self.sources[path], path, module.__file__)
            for wanted in imports(parse(self.sources[path], path)):  # those inside functions too
                self._imports.locate(path, *wanted)
            sys.modules[module.__name__] = module  # dataclasses look their module up there
            self.call(lambda: exec(code, vars(module)))
        return module

    def _import(
        self,
        importer: str,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> ModuleType:
        key = (importer, name, tuple(fromlist or ()), level)
        if key not in self._imported:
            self._imported[key] = self._first_import(*key)
        return self._imported[key]

    def _first_import(self, importer: str, name: str, names: tuple[str, ...], level: int) -> ModuleType:
        if (stem := self._imports.locate(importer, name, level, names)) is None:
            return self._imports.library(importer, name, names, level)
        chain = [self._package(stem) if level else ModuleType("root")]
        for part in filter(None, name.split(".")):
            stem /= part
            chain.append(self._package(stem))
            setattr(chain[-2], part, chain[-1])
        for member in names:
            if not hasattr(chain[-1], member) and module_file(stem / member, self._imports.exists):
                setattr(chain[-1], member, self._package(stem / member))
        return chain[-1] if names else chain[1]  # `import a.b` binds a, and `from a.b import c` looks in b

    def _package(self, stem: PurePosixPath) -> ModuleType:
        return self.module(module_file(stem, self.sources.__contains__) or f"{stem}/")
