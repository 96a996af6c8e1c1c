"""Python source as syntax: what it says apart from its layout, what it imports, what a function reaches."""

import ast
import dis
import json
import tokenize
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path, PurePosixPath
from types import CodeType
from typing import Any

from ..errors import PreregError
from ..files import digest_bytes

Exists = Callable[[str], bool]
HARNESS = "pytest_prereg"


def read_source(root: Path, path: str) -> str:
    try:
        with tokenize.open(root / path) as file:
            return file.read()
    except (SyntaxError, UnicodeError) as error:
        raise PreregError(f"{path} cannot be read ({error}). Save it as UTF-8 text.") from None


@lru_cache(maxsize=256)
def parse(text: str, path: str) -> ast.Module:
    """The syntax tree, with the layout of docstrings removed. It is shared: do not change it."""
    try:
        tree = ast.parse(text, path)
    except (SyntaxError, ValueError) as error:
        line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise PreregError(f"{path}:{line}: not valid Python: {reason}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.kind = None
        elif _is_docstring(node):
            node.value.value = " ".join(node.value.value.split())  # type: ignore[attr-defined]
    return tree


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


def is_blank(text: str, path: str) -> bool:
    return all(map(_is_docstring, parse(text, path).body))


def _plain(node: Any) -> Any:
    """A tree as lists. Empty fields are left out, since each Python release adds some."""
    if isinstance(node, ast.AST):
        fields = ((name, _plain(value)) for name, value in ast.iter_fields(node) if value not in (None, []))
        return [type(node).__name__, *fields]
    return [_plain(item) for item in node] if isinstance(node, list) else ascii(node)


def digest_tree(*nodes: ast.AST) -> str:
    return digest_bytes(json.dumps(_plain(list(nodes))).encode())


def imports(node: ast.AST) -> Iterator[tuple[str, int, list[str]]]:
    """Each import at any depth, as the arguments of `__import__`: module, level, names."""
    for child in ast.walk(node):
        if isinstance(child, ast.Import):
            yield from ((alias.name, 0, []) for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            yield child.module or "", child.level, [alias.name for alias in child.names]


def module_file(stem: PurePosixPath, exists: Exists) -> str | None:
    return next((path for path in (str(stem / "__init__.py"), f"{stem}.py") if exists(path)), None)


def locate(
    importer: str, module: str, level: int, names: Iterable[str], exists: Exists
) -> tuple[PurePosixPath, list[str]] | None:
    """The folder in which an import is found and the project files that it loads. None for a library."""
    folder = PurePosixPath(importer).parent
    if level:
        bases = list(PurePosixPath(importer).parents[level - 1 : level])
    else:
        beside = [] if exists(str(folder / "__init__.py")) else [folder]
        bases = [*beside, PurePosixPath(), PurePosixPath("src")]
    parts = module.split(".") if module else []
    if not level and parts[0] == HARNESS:
        return None
    for base in bases:
        stems = [base.joinpath(*parts[:n]) for n in range(0 if level else 1, len(parts) + 1)]
        stems += [stems[-1] / name for name in names]
        if files := [file for stem in stems if (file := module_file(stem, exists))]:
            return base, files
    return None


def program(root: Path, entry: str) -> dict[str, str]:
    """The source of a module or script, and of each project module that it imports, however indirectly."""

    script = (root / entry).is_file()

    def exists(path: str) -> bool:
        return (root / path).is_file()

    def files(importer: str, module: str, level: int, names: list[str]) -> list[str]:
        found = locate(importer, module, level, names, exists)
        # Python puts a script's folder on the search path, be it a package or not.
        beside = locate(entry, module, 1, names, exists) if script and not level else None
        own = [path for path in beside[1] if path != str(beside[0] / "__init__.py")] if beside else []
        return (found[1] if found else []) + own

    sources: dict[str, str] = {}
    pending = [entry] if script else files("", entry, 0, [])
    while pending:
        path = pending.pop()
        if path not in sources:
            sources[path] = read_source(root, path)
            pending += [
                file for wanted in imports(parse(sources[path], path)) for file in files(path, *wanted)
            ]
    return sources


@lru_cache(maxsize=256)
def digest_source(text: str, path: str) -> str:
    return digest_tree(parse(text, path))


def digest_program(name: str, sources: Mapping[str, str]) -> str:
    digests = {path: digest_source(text, path) for path, text in sources.items()}
    return digest_bytes(json.dumps([name, digests], sort_keys=True).encode())


def _statements(tree: ast.Module) -> Iterator[tuple[set[str], ast.stmt]]:
    """Top-level statements with the names that they define. With none, a statement may affect anything."""
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (({a.asname or a.name.split(".")[0]}, ast.Import([a])) for a in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module != "__future__":
            for a in node.names:
                yield {a.asname or a.name} - {"*"}, ast.ImportFrom(node.module, [a], node.level)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield {node.name}, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield {n.id for t in targets for n in ast.walk(t) if isinstance(n, ast.Name)}, node
        elif not _is_docstring(node) and not _is_for_type_checkers(node):
            yield set(), node


def _is_for_type_checkers(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test).endswith("TYPE_CHECKING")


def _members_read(node: ast.AST, tree: ast.Module) -> set[str]:
    """The names that a statement takes from other modules: in an import, or as `imported.name`."""
    imported = {(a.asname or a.name).split(".")[0] for a in ast.walk(tree) if isinstance(a, ast.alias)}
    attributes = (n for n in ast.walk(node) if isinstance(n, ast.Attribute))
    members = {n.attr for n in attributes if ast.unparse(n).split(".")[0] in imported}
    return members | {name for _, _, names in imports(node) for name in names}


def _globals_read(code: CodeType) -> set[str]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
    own = {step.argval for step in dis.get_instructions(code) if step.opname in loads}
    return own.union(*(_globals_read(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def reach(sources: Mapping[str, str], functions: Iterable[str]) -> dict[tuple[str, int], ast.stmt]:
    """The functions, each `path::name`, and all the statements that they depend on, by file and place."""
    statements = {path: list(_statements(parse(text, path))) for path, text in sources.items()}
    pending: list[tuple[str, str | None]] = [
        (path, name) for path, _, name in (function.partition("::") for function in functions)
    ]
    seen: set[tuple[str, str | None]] = set()
    reached: dict[tuple[str, int], ast.stmt] = {}

    def imported(path: str, node: ast.AST) -> list[str]:
        found = (locate(path, *wanted, sources.__contains__) for wanted in imports(node))
        return [file for place in found if place for file in place[1]]

    while pending:
        path, name = wanted = pending.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        pending.append((path, None))
        neighbours = imported(path, parse(sources[path], path))
        stars = [
            f for _, node in statements[path] for _, _, ns in imports(node) if ns == ["*"] for f in neighbours
        ]
        pending += [(file, name) for file in stars]
        for i, (defined, node) in enumerate(statements[path]):
            if (name in defined) if name else not defined:
                reached[path, i] = node
                code = compile(ast.unparse(node), path, "exec", optimize=0)
                pending += [(path, used) for used in _globals_read(code)]
                foreign = _members_read(node, parse(sources[path], path))
                pending += [(file, used) for file in neighbours for used in foreign]
    return reached


def digest_reach(sources: Mapping[str, str], functions: Iterable[str]) -> str:
    # Imports are sorted, so that a new name in an import list moves no other.
    ordered = [node for _, node in sorted(reach(sources, functions).items())]
    named = [node for node in ordered if isinstance(node, ast.Import | ast.ImportFrom)]
    return digest_tree(*sorted(named, key=ast.unparse), *(node for node in ordered if node not in named))
