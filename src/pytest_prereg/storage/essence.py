"""What of an entry's source can decide its verdict: the rules and all they reach, less what only explains."""

import ast
import copy
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from .reach import reach
from .syntax import HARNESS, digest_tree, parse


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


def statements(sources: Mapping[str, str], rules: Iterable[str]) -> dict[tuple[str, int], ast.stmt]:
    return reach({path: _without_remarks(text, path) for path, text in sources.items()}, rules)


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


def essence(sources: Mapping[str, str], rules: list[str]) -> list[str]:
    """Digests of some rules, each `path::name`, which stay the same if only remarks and names change."""
    in_order, in_any_order, imported = [], [], set()
    for (path, _), node in sorted(statements(sources, rules).items()):
        if isinstance(node, ast.FunctionDef) and f"{path}::{node.name}" in rules:
            nameless = copy.copy(node)
            nameless.name = "test"
            in_any_order.append(digest_tree(nameless))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            imported.add(digest_tree(node))
        else:
            in_order.append(digest_tree(node))
    return in_order + sorted([*in_any_order, *imported])
