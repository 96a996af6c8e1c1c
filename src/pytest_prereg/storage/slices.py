"""Program slices: the statements that a rule depends on, and those of them that can decide its verdict."""

import ast
import copy
import dis
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from types import CodeType

from .syntax import HARNESS, digest_tree, imports, is_docstring, locate, parse


def _statements(tree: ast.Module) -> Iterator[tuple[set[str], ast.stmt]]:
    """Top-level statements with the names that they define. With none, a statement may affect anything.

    An import of several names is split, so that a function depends only on the names that it uses.
    """
    for node in tree.body:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield {alias.asname or alias.name.split(".")[0]}, ast.Import([alias])
        elif isinstance(node, ast.ImportFrom) and node.module != "__future__":
            for alias in node.names:
                yield {alias.asname or alias.name} - {"*"}, ast.ImportFrom(node.module, [alias], node.level)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield {node.name}, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = (part for target in targets for part in ast.walk(target))
            yield {part.id for part in parts if isinstance(part, ast.Name)}, node
        elif not is_docstring(node) and not _is_for_type_checkers(node):
            yield set(), node


def _is_for_type_checkers(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test).endswith("TYPE_CHECKING")


def _globals_read(code: CodeType) -> set[str]:
    """The global names that code and the functions inside it read. The compiler has told them from locals."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
    names = {step.argval for step in dis.get_instructions(code) if step.opname in loads}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _globals_read(constant)
    return names


class _File:
    """One file's statements, by the names that they define. What each reads is worked out once."""

    def __init__(self, text: str, path: str) -> None:
        tree = parse(text, path)
        self.path, self.imports = path, list(imports(tree))
        self.nodes: list[ast.stmt] = []
        self.defining: dict[str | None, list[int]] = defaultdict(list)
        for names, node in _statements(tree):
            for name in names or [None]:
                self.defining[name].append(len(self.nodes))
            self.nodes.append(node)
        aliases = (child for child in ast.walk(tree) if isinstance(child, ast.alias))
        self._imported = {(alias.asname or alias.name).split(".")[0] for alias in aliases}
        self.reads = cache(self._reads)

    def _reads(self, place: int) -> tuple[set[str], set[str]]:
        """The globals that a statement reads, and the names that it takes from other modules."""
        node = self.nodes[place]
        members = {name for _, _, names in imports(node) for name in names}
        for child in ast.walk(node):
            if isinstance(child, ast.Attribute) and ast.unparse(child).split(".")[0] in self._imported:
                members.add(child.attr)
        return _globals_read(compile(ast.unparse(node), self.path, "exec", optimize=0)), members

    def neighbours(self, sources: Mapping[str, str]) -> list[str]:
        """The files among `sources` that this one imports directly."""
        found = (locate(self.path, *wanted, sources.__contains__) for wanted in self.imports)
        return [file for place in found if place for file in place[1]]


_file = lru_cache(maxsize=256)(_File)


def slice_of(sources: Mapping[str, str], functions: Iterable[str]) -> dict[tuple[str, int], ast.stmt]:
    """The functions, each `path::name`, and all the statements that they depend on, by file and place.

    The search follows names. A name in a file reaches the statements that define it there. Each of those
    leads on to the globals that it reads, and to the names that it takes from other modules, which are
    looked for in every file that this one imports. A file that is searched at all is also searched for
    None, which reaches the statements that define no name. So the search errs towards reaching too much.
    """
    pending: list[tuple[str, str | None]] = [
        (path, name) for path, _, name in (function.partition("::") for function in functions)
    ]
    seen: set[tuple[str, str | None]] = set()
    neighbours: dict[str, list[str]] = {}
    reached: dict[tuple[str, int], ast.stmt] = {}
    while pending:
        path, name = pending.pop()
        if (path, name) in seen:
            continue
        seen.add((path, name))
        file = _file(sources[path], path)
        if path not in neighbours:
            neighbours[path] = file.neighbours(sources)
            pending.append((path, None))
        # After `from module import *`, the name may be defined in any of them.
        if any(names == ["*"] for _, _, names in file.imports):
            pending += [(other, name) for other in neighbours[path]]
        for place in file.defining.get(name, ()):
            reached[path, place] = file.nodes[place]
            globals_read, members = file.reads(place)
            pending += [(path, used) for used in globals_read]
            pending += [(other, member) for other in neighbours[path] for member in members]
    return reached


class _WithoutRemarks(ast.NodeTransformer):
    """Drops docstrings, calls of `note`, the messages of asserts, and loops that are left empty."""

    def __init__(self, tree: ast.Module) -> None:
        self.notes = {f"{HARNESS}.note"}
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module == HARNESS:
                self.notes |= {alias.asname or alias.name for alias in node.names if alias.name == "note"}

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        is_note = isinstance(node.value, ast.Call) and ast.unparse(node.value.func) in self.notes
        return None if is_note or isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        node.msg = None
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        if getattr(node, "body", None) == [] and not isinstance(node, ast.Module):
            if isinstance(node, ast.For) and not node.orelse:
                return None  # type: ignore[return-value]
            node.body = [ast.Pass()]  # type: ignore[attr-defined]
        if isinstance(node, ast.Try) and not node.handlers and not node.finalbody:
            node.finalbody = [ast.Pass()]
        return node


@lru_cache(maxsize=256)
def _without_remarks(text: str, path: str) -> str:
    tree = ast.parse(text, path)  # a tree of its own, since `parse` shares its trees
    return ast.unparse(ast.fix_missing_locations(_WithoutRemarks(tree).visit(tree)))


def logic_of(sources: Mapping[str, str], rules: Iterable[str]) -> dict[tuple[str, int], ast.stmt]:
    """The slice of some rules, less what only explains."""
    return slice_of({path: _without_remarks(text, path) for path, text in sources.items()}, rules)


def only_adds_rules(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Whether files at most gained rules at their ends. That is common, and needs no search to clear."""
    for path, text in old.items():
        if path not in new or not new[path].startswith(text):
            return False
        before, after = parse(text, path).body, parse(new[path], path).body
        if list(map(ast.dump, before[-1:])) != list(map(ast.dump, after[: len(before)][-1:])):
            return False  # the last statement itself has grown
        if not all(_is_a_new_rule(node, old) for node in after[len(before) :]):
            return False
    return old.keys() == new.keys()


def _is_a_new_rule(node: ast.stmt, old: Mapping[str, str]) -> bool:
    if not (isinstance(node, ast.FunctionDef) and node.name.startswith("test")):
        return False
    return not any(re.search(rf"\b{node.name}\b", text) for text in old.values())


def logic_digests(sources: Mapping[str, str], rules: list[str]) -> list[str]:
    """Digests of some rules, each `path::name`, which stay the same if only remarks and names change."""
    in_order, in_any_order, imported = [], [], set()
    for (path, _), node in sorted(logic_of(sources, rules).items()):
        if isinstance(node, ast.FunctionDef) and f"{path}::{node.name}" in rules:
            nameless = copy.copy(node)
            nameless.name = "test"
            in_any_order.append(digest_tree(nameless))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            imported.add(digest_tree(node))
        else:
            in_order.append(digest_tree(node))
    return in_order + sorted([*in_any_order, *imported])
