"""Runs frozen Python from a snapshot's source, apart from the modules that the process has loaded.

So an earlier version of the rules can run beside the present one, no patch or stale bytecode reaches a rule,
and a rule that reaches for a project file outside the freeze is caught.
"""

import ast
import builtins
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from itertools import count
from pathlib import Path, PurePosixPath
from types import CodeType, ModuleType
from typing import Any

from ..errors import RuleError, listing
from ..files import digest_bytes
from ..storage.snapshot import Snapshot
from ..storage.syntax import imports, is_blank, locate, module_file, parse, program, read_source
from .trace import current, refuse

_DYNAMIC_IMPORTS = {"importlib", "runpy", "pkgutil"}
_OPENS = {"open", "sqlite3.connect"}
_LIBRARY_FOLDERS = ("site-packages", "dist-packages", ".dist-info", ".egg-info", "__pycache__")
_NOT_THE_PROJECT = (Path(__file__).resolve().parents[1], Path(sysconfig.get_path("stdlib")).resolve())
_WATCHING: ContextVar["Loader | None"] = ContextVar("watching", default=None)
_ASSERT = "if not __prereg_held__(__prereg_mark__(), 0): raise __prereg_missed__()"
_serial = count()


class Missed(AssertionError):
    """An `assert` in a frozen file did not hold. Any other AssertionError is a crash."""


def _called(node: ast.expr) -> str | None:
    """The name in a call such as `x.name(...)`."""
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def _compares(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) or _called(node) in ("within", "within_band")


class _Asserts(ast.NodeTransformer):
    """Turns `assert test, message` into `if not held(mark(), test): raise Missed(message)`.

    It refuses the slips that would let a false comparison go by.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if _compares(node.value):
            raise RuleError(f"{self.path}:{node.lineno}: this comparison decides nothing. Assert it.")
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _called(node) in ("all", "any") and any(isinstance(a, ast.GeneratorExp) for a in node.args[:1]):
            raise RuleError(
                f"{self.path}:{node.lineno}: {ast.unparse(node.func)} of a generator is always true. "
                "Use Python's own all or any."
            )
        return self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        if node.msg and _compares(node.msg):
            raise RuleError(f"{self.path}:{node.lineno}: after a comma, a comparison is only a message.")
        always = ast.Tuple | ast.List | ast.ListComp | ast.GeneratorExp | ast.Lambda | ast.JoinedStr
        if isinstance(node.test, always) or (isinstance(node.test, ast.Constant) and node.test.value):
            raise RuleError(f"{self.path}:{node.lineno}: this assert tests no comparison, so it cannot fail.")
        new: Any = ast.parse(_ASSERT).body[0]
        for part in ast.walk(new):
            ast.copy_location(part, node)
        new.test.operand.args[1] = node.test
        new.body[0].exc.args = [node.msg] if node.msg else []
        return new


@lru_cache(maxsize=256)
def _compiled(text: str, path: str, file: str) -> CodeType:
    parse(text, path)  # for its message on a syntax error
    return compile(_Asserts(path).visit(ast.parse(text, path)), file, "exec", dont_inherit=True, optimize=0)


def _mark() -> int:
    return len(current().checks)


def _held(mark: int, result: Any) -> bool:
    if isinstance(result, list | tuple | set | dict | str | Iterator) or callable(result):
        raise refuse(
            RuleError(f"an assert was given a {type(result).__name__}, not a comparison. Use all(...).")
        )
    held = bool(result)
    trace = current()
    trace.asserts += 1
    trace.missed |= not held
    for check in trace.checks[mark:]:
        check.asserted = True
    return held or trace.lenient


@cache
def _watch_files() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _OPENS and (loader := _WATCHING.get()) and not isinstance(arguments[0], int):
            with _watching(None):
                loader.check_file(os.fsdecode(arguments[0]))

    sys.addaudithook(hook)


@contextmanager
def _watching(loader: "Loader | None") -> Iterator[None]:
    token = _WATCHING.set(loader)
    try:
        yield
    finally:
        _WATCHING.reset(token)


class Loader:
    def __init__(self, root: Path, snapshot: Snapshot) -> None:
        self.root, self.snapshot = root, snapshot
        self._modules: dict[str, ModuleType] = {}
        self._imports: dict[tuple[Any, ...], ModuleType] = {}
        self._sound_files: set[str] = set()
        _watch_files()

    def call(self, function: Callable[..., Any], **arguments: Any) -> Any:
        """Call frozen code in the project's root, and refuse any unfrozen project file that it opens."""
        token = _WATCHING.set(self)
        try:
            with chdir(self.root):
                return function(**arguments)
        finally:
            _WATCHING.reset(token)

    def _project_path(self, file: str) -> str | None:
        for path in (Path(os.path.abspath(file)), Path(file).resolve()):
            if path.is_relative_to(self.root):
                inner = path.relative_to(self.root)
                library = any(part.endswith(_LIBRARY_FOLDERS) for part in inner.parts)
                return (
                    None if library or any(map(path.is_relative_to, _NOT_THE_PROJECT)) else inner.as_posix()
                )
        return None

    def check_file(self, file: str) -> None:
        path = self._project_path(file)
        if path is None or path in self.snapshot.sources or path in self._sound_files:
            return
        if path in self.snapshot.files:
            if digest_bytes((self.root / path).read_bytes()) != self.snapshot.files[path]:
                raise refuse(RuleError(f"{path} is no longer as it was frozen."))
            self._sound_files.add(path)
        elif (self.root / path).is_file():
            raise refuse(RuleError(f"a rule opens {path}, which is not frozen. Add it to `frozen`."))

    def _exists(self, path: str) -> bool:
        return path in self.snapshot.sources or (self.root / path).is_file()

    def _locate(self, importer: str, module: str, level: int, names: Sequence[str]) -> PurePosixPath | None:
        if not level and module.partition(".")[0] in _DYNAMIC_IMPORTS:
            raise refuse(
                RuleError(f"{importer} imports {module}. A rule names its modules in plain imports.")
            )
        if not (found := locate(importer, module, level, names, self._exists)):
            return None
        if unfrozen := [path for path in found[1] if self._is_unfrozen(path)]:
            needed = {
                path for first in unfrozen for path in program(self.root, first) if self._is_unfrozen(path)
            }
            raise refuse(
                RuleError(
                    f"{importer} imports {unfrozen[-1]}, which is not frozen. "
                    f"Add to `frozen`: {listing(sorted(needed), 20)}."
                )
            )
        return found[0]

    def _is_unfrozen(self, path: str) -> bool:
        """A package's __init__.py with no code in it can change no verdict."""
        return path not in self.snapshot.sources and not (
            path.endswith("__init__.py") and is_blank(read_source(self.root, path), path)
        )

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
        if key not in self._imports:
            self._imports[key] = self._first_import(*key)
        return self._imports[key]

    def _first_import(self, importer: str, name: str, names: tuple[str, ...], level: int) -> ModuleType:
        with _watching(None):
            base = self._locate(importer, name, level, names)
            if base is None:
                module = __import__(name, None, None, names, level)
                for loaded in (sys.modules.get(name), *(getattr(module, member, None) for member in names)):
                    file = getattr(loaded, "__file__", None) if isinstance(loaded, ModuleType) else None
                    if file and (path := self._project_path(file)):
                        raise refuse(
                            RuleError(
                                f"{importer} imports {path} by a search path of its own. Add it to `frozen`, "
                                "and import it from the project's root, from src/ or from beside the rule."
                            )
                        )
                return module
        chain = [self._package(base) if level else ModuleType("root")]
        stem = base
        for part in filter(None, name.split(".")):
            stem /= part
            chain.append(self._package(stem))
            setattr(chain[-2], part, chain[-1])
        for member in names:
            if not hasattr(chain[-1], member) and module_file(stem / member, self._exists):
                setattr(chain[-1], member, self._package(stem / member))
        return chain[-1] if names else chain[1]

    def _package(self, stem: PurePosixPath) -> ModuleType:
        return self.module(module_file(stem, self.snapshot.sources.__contains__) or f"{stem}/")

    def module(self, path: str) -> ModuleType:
        if path in self._modules:
            return self._modules[path]
        module = self._modules[path] = ModuleType(f"frozen {next(_serial)}: {path}")
        if path in self.snapshot.sources:
            module.__file__ = str(self.root / path)
            module.__dict__["__builtins__"] = vars(builtins) | {
                "__import__": partial(self._import, path),
                "__prereg_mark__": _mark,
                "__prereg_held__": _held,
                "__prereg_missed__": Missed,
            }
            code = _compiled(text := self.snapshot.sources[path], path, module.__file__)
            with _watching(None):
                for wanted in imports(parse(text, path)):  # those inside functions too
                    self._locate(path, *wanted)
            sys.modules[module.__name__] = module  # dataclasses look their module up there
            self.call(lambda: exec(code, module.__dict__))
        return module
