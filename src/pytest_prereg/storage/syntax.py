"""Python source as syntax: what it says apart from formatting, and what it imports.

Runs and ledger events store digests of syntax trees, so every Python must give the same digest for the same
source. Python's trees change between releases, and `_as_lists` writes each in the shape that 3.11 gives it.
"""

import ast
import json
import tokenize
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path, PurePosixPath
from typing import Any

from ..errors import PreregError
from ..files import digest_bytes

Exists = Callable[[str], bool]
"""Whether the project has a file, given its path from the root."""

HARNESS = "pytest_prereg"
# The fields that can be zero in a tree of Python 3.11. In any other, zero is a later flag that is not set.
_FIELDS_THAT_KEEP_ZERO = {"value", "level", "is_async", "simple"}


def read_source(root: Path, path: str) -> str:
    try:
        with tokenize.open(root / path) as file:
            return file.read()
    except (SyntaxError, UnicodeError) as error:
        raise PreregError(f"{path} cannot be read ({error}). Save it as UTF-8 text.") from None


@lru_cache(maxsize=256)
def parse(text: str, path: str) -> ast.Module:
    """The syntax tree, with each docstring on one line. The tree is shared: do not change it."""
    try:
        tree = ast.parse(text, path)
    except (SyntaxError, ValueError) as error:
        line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise PreregError(f"{path}:{line}: not valid Python: {reason}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.kind = None  # the prefix of u"text", which means nothing
        elif is_docstring(node):
            node.value.value = " ".join(node.value.value.split())  # type: ignore[attr-defined]
    return tree


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


def is_blank(text: str, path: str) -> bool:
    return all(map(is_docstring, parse(text, path).body))


def _as_lists(node: Any) -> Any:
    """A tree as nested lists, the same on every Python. Any change to them changes the stored digests."""
    if isinstance(node, list):
        return [_as_lists(child) for child in node]
    if not isinstance(node, ast.AST):
        return ascii(node)  # what `repr` escapes depends on the release's Unicode tables
    written: list[Any] = [type(node).__name__]
    for name, value in ast.iter_fields(node):
        # Releases add fields, such as `type_params` and `is_lazy`, which older syntax leaves empty or zero.
        if value in (None, []) or (value == 0 and name not in _FIELDS_THAT_KEEP_ZERO):
            continue
        if name == "format_spec":
            value = _regular_format_spec(value)
        written.append([name, _as_lists(value)])
    return written


def _regular_format_spec(spec: ast.expr) -> ast.JoinedStr:
    """The part of an f-string's field after the colon, with its texts joined and none of them empty.

    Python 3.12.1 splits the text at an escape and adds empty texts. Later releases may give a bare text.
    """
    parts: list[ast.expr] = []
    for part in spec.values if isinstance(spec, ast.JoinedStr) else [spec]:
        if not isinstance(part, ast.Constant):
            parts.append(part)
        elif parts and isinstance(parts[-1], ast.Constant):
            parts[-1] = ast.Constant(f"{parts[-1].value!s}{part.value!s}")
        elif part.value:
            parts.append(part)
    return ast.JoinedStr(parts)


def digest_tree(*nodes: ast.AST) -> str:
    return digest_bytes(json.dumps(_as_lists(list(nodes))).encode())


@lru_cache(maxsize=256)
def imports(node: ast.AST) -> list[tuple[str, int, list[str]]]:
    """Each import at any depth, as the arguments of `__import__`: module, level, names. Do not change it."""
    found: list[tuple[str, int, list[str]]] = []
    for child in ast.walk(node):
        if isinstance(child, ast.Import):
            found += [(alias.name, 0, []) for alias in child.names]
        elif isinstance(child, ast.ImportFrom):
            found.append((child.module or "", child.level, [alias.name for alias in child.names]))
    return found


def module_file(stem: PurePosixPath, exists: Exists) -> str | None:
    """The file of the package or the module at `stem`. As in Python, the package wins."""
    for path in (str(stem / "__init__.py"), f"{stem}.py"):
        if exists(path):
            return path
    return None


def locate(
    importer: str, module: str, level: int, names: Iterable[str], exists: Exists
) -> tuple[PurePosixPath, list[str]] | None:
    """The folder in which an import is found and the project files that it loads. None for a library."""
    folder = PurePosixPath(importer).parent
    parts = module.split(".") if module else []
    if level:
        bases = list(PurePosixPath(importer).parents[level - 1 : level])
    elif parts[0] == HARNESS:
        return None
    else:
        bases = [PurePosixPath(), PurePosixPath("src")]
        # pytest puts a file's folder on the search path, unless that folder is a package.
        if not exists(str(folder / "__init__.py")):
            bases.insert(0, folder)
    for base in bases:
        # Importing a.b loads a, then a.b. A relative import first loads the package that it starts from.
        stems = [base.joinpath(*parts[:length]) for length in range(1, len(parts) + 1)]
        if level:
            stems.insert(0, base)
        stems += [stems[-1] / name for name in names]
        if files := [file for stem in stems if (file := module_file(stem, exists))]:
            return base, files
    return None


def program(root: Path, entry: str) -> dict[str, str]:
    """The source of a module or script, and of each project module that it imports, however indirectly."""

    def exists(path: str) -> bool:
        return (root / path).is_file()

    is_script = exists(entry)

    def loaded_files(importer: str, module: str, level: int, names: list[str]) -> list[str]:
        files = []
        if found := locate(importer, module, level, names, exists):
            files += found[1]
        # Python puts a script's folder on the search path, be it a package or not.
        if is_script and not level and (found := locate(entry, module, 1, names, exists)):
            folder, neighbours = found
            files += [path for path in neighbours if path != str(folder / "__init__.py")]
        return files

    sources: dict[str, str] = {}
    pending = [entry] if is_script else loaded_files("", entry, 0, [])
    while pending:
        path = pending.pop()
        if path in sources:
            continue
        sources[path] = read_source(root, path)
        for module, level, names in imports(parse(sources[path], path)):
            pending += loaded_files(path, module, level, names)
    return sources


@lru_cache(maxsize=256)
def digest_source(text: str, path: str) -> str:
    return digest_tree(parse(text, path))


def digest_content(content: bytes, path: str) -> str:
    """A file's digest. Comments and layout in Python do not count, nor do a notebook's outputs."""
    # If it is not what its name says, it counts as data.
    with suppress(PreregError, SyntaxError, ValueError, KeyError, TypeError):
        if path.endswith(".py"):
            return digest_source(decode_source(content), path)
        if path.endswith(".ipynb"):
            cells = json.loads(content)["cells"]
            sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
            return digest_bytes(json.dumps([source for source in sources if source]).encode())
    return digest_bytes(content)


def digest_program(name: str, sources: Mapping[str, str]) -> str:
    digests = {path: digest_source(text, path) for path, text in sources.items()}
    return digest_bytes(json.dumps([name, digests], sort_keys=True).encode())
