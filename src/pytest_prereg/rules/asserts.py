"""Compiles frozen Python so that each `assert` reports to the running rule's trace."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from ..errors import RuleError
from ..storage.syntax import parse
from . import deciding
from .deciding import METHODS, called, mark_deciding
from .trace import current, refuse

_ASSERT = "if not __prereg_held__(0): raise __prereg_missed__()"


class Missed(AssertionError):
    """An `assert` in a frozen file did not hold. Any other AssertionError is a crash."""


def _compares(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) or called(node) in METHODS


class _Slips(ast.NodeVisitor):
    """Refuses the slips that would let a false comparison go by."""

    def __init__(self, path: str) -> None:
        self.path = path

    def visit_Expr(self, node: ast.Expr) -> None:
        if _compares(node.value):
            raise RuleError(f"{self.path}:{node.lineno}: this comparison decides nothing. Assert it.")
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        if called(node) in ("all", "any") and any(isinstance(a, ast.GeneratorExp) for a in node.args[:1]):
            raise RuleError(
                f"{self.path}:{node.lineno}: {ast.unparse(node.func)} of a generator is always true. "
                "Use Python's own all or any."
            )
        self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> None:
        self.generic_visit(node)
        if node.msg and _compares(node.msg):
            raise RuleError(f"{self.path}:{node.lineno}: after a comma, a comparison is only a message.")
        always = ast.Tuple | ast.List | ast.ListComp | ast.GeneratorExp | ast.Lambda | ast.JoinedStr
        if isinstance(node.test, always) or (isinstance(node.test, ast.Constant) and node.test.value):
            raise RuleError(f"{self.path}:{node.lineno}: this assert tests no comparison, so it cannot fail.")


class _Asserts(ast.NodeTransformer):
    """Turns `assert test, message` into `if not held(test): raise Missed(message)`."""

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        new: Any = ast.parse(_ASSERT).body[0]
        for part in ast.walk(new):
            ast.copy_location(part, node)
        new.test.operand.args[0] = node.test
        new.body[0].exc.args = [node.msg] if node.msg else []
        return new


@lru_cache(maxsize=256)
def compiled(text: str, path: str, file: str) -> CodeType:
    _Slips(path).visit(parse(text, path))
    tree = _Asserts().visit(mark_deciding(ast.parse(text, path)))  # afresh, since `parse` shares its trees
    return compile(tree, file, "exec", dont_inherit=True, optimize=0)


def _held(result: Any) -> bool:
    if isinstance(result, list | tuple | set | dict | str | Iterator) or callable(result):
        raise refuse(
            RuleError(f"an assert was given a {type(result).__name__}, not a comparison. Use all(...).")
        )
    held = bool(result)
    trace = current()
    trace.asserts += 1
    trace.missed |= not held
    return held or trace.lenient


BUILTINS = deciding.BUILTINS | {"__prereg_held__": _held, "__prereg_missed__": Missed}
"""The names that compiled asserts use."""
