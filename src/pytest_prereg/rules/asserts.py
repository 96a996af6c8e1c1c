"""Compiles frozen Python so that each `assert`, and the comparisons on which it rests, report to the trace.

The source shows where an assert's truth comes from: through `and`, `or`, `not`, `all` and `any`, and through
a variable that is set once. The expression at the end of each such path is wrapped in a call, which marks the
checks that it made as asserted. No wrapper changes a value.
"""

import ast
import operator
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from numbers import Real
from types import CodeType
from typing import Any

from ..errors import RuleError
from .figure import Decision, Figure
from .trace import Check, current, refuse

METHODS = {"within": 1, "within_band": 1, "above": 1, "below": 1, "between": 2}
"""A figure's methods that compare it, with the number of checks that each makes."""
_SIGNS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_OPERATORS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_COLLECTIONS = list | tuple | set | dict | str | Iterator
_ALWAYS_TRUE = ast.Tuple | ast.List | ast.ListComp | ast.GeneratorExp | ast.Lambda | ast.JoinedStr


class Missed(AssertionError):
    """An `assert` in a frozen file did not hold. Any other AssertionError is a crash."""


@lru_cache(maxsize=256)
def compiled(text: str, path: str, file: str) -> CodeType:
    nodes: list[Any] = list(ast.walk(tree := ast.parse(text, path)))
    for node in nodes:
        if slip := _slip(node):
            raise RuleError(f"{path}:{node.lineno}: {slip}")
    done: set[ast.stmt] = set()
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
        _mark_asserted(function, done)
    return compile(_Reporting().visit(tree), file, "exec", dont_inherit=True, optimize=0)


def _method(node: ast.AST | None) -> str | None:
    """The name in a call such as `x.name(...)`."""
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def _builtin(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def _compares(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Compare) or _method(node) in METHODS


def _slip(node: Any) -> str | None:
    """What is wrong with a piece of source that would let a false comparison go by."""
    if isinstance(node, ast.Expr) and _compares(node.value):
        return "this comparison decides nothing. Assert it."
    if _method(node) in ("all", "any") and node.args and isinstance(node.args[0], ast.GeneratorExp):
        return f"{ast.unparse(node.func)} of a generator is always true. Use Python's own all or any."
    if isinstance(node, ast.Assert):
        if _compares(node.msg):
            return "after a comma, a comparison is only a message."
        if isinstance(node.test, _ALWAYS_TRUE) or (isinstance(node.test, ast.Constant) and node.test.value):
            return "this assert tests no comparison, so it cannot fail."
    return None


def _call(function: Callable[..., Any], *arguments: Any) -> ast.expr:
    """The source of a call of one of `BUILTINS`."""
    given = [one if isinstance(one, ast.expr) else ast.Constant(one) for one in arguments]
    return ast.Call(ast.Name(f"__prereg{function.__name__}__", ast.Load()), given, [])


def _in_place_of(old: ast.AST, new: Any) -> Any:
    return ast.fix_missing_locations(ast.copy_location(new, old))


class _Reporting(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> Any:
        """Turns `assert test, message` into `if not held(test): raise Missed(message)`."""
        self.generic_visit(node)
        miss = ast.Raise(_call(Missed, *filter(None, [node.msg])))
        return _in_place_of(node, ast.If(ast.UnaryOp(ast.Not(), _call(_held, node.test)), [miss], []))

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        if _builtin(node) in ("max", "min", "sorted") or _method(node) == "sort":
            return _in_place_of(node, _call(_picked, _call(_picking), node))
        return node


def _mark_asserted(function: ast.FunctionDef, done: set[ast.stmt]) -> None:
    parts = list(ast.walk(function))
    uses = Counter((part.id, type(part.ctx)) for part in parts if isinstance(part, ast.Name))
    blocks = [getattr(part, field, None) for part in parts for field in ("body", "orelse", "finalbody")]
    for block in [block for block in blocks if isinstance(block, list)]:
        for place, statement in enumerate(block):
            if isinstance(statement, ast.Assert) and statement not in done:
                done.add(statement)
                statement.test = _Paths(block[:place], uses, done).truth(statement.test)


def _marking(node: ast.expr, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(mark(), *arguments)`. A mark is the number of checks so far."""
    return _in_place_of(node, _call(function, _call(_mark), *arguments))


class _Paths:
    """Follows the truth of one assert back through the statements before it in its block."""

    def __init__(self, before: list[ast.stmt], uses: Counter[tuple[str, type]], done: set[ast.stmt]) -> None:
        self.before, self.uses, self.done = before, uses, done

    def truth(self, node: Any) -> Any:
        if isinstance(node, ast.BoolOp):
            node.values = [self.truth(value) for value in node.values]
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            node.operand = self.truth(node.operand)
        elif isinstance(node, ast.IfExp):
            node.body, node.orelse = self.truth(node.body), self.truth(node.orelse)
        elif _builtin(node) in ("all", "any") and node.args and not isinstance(node.args[0], ast.Starred):
            node.args[0] = self.truths(node.args[0])
        elif isinstance(node, ast.Name):
            self._follow(node.id, self.truth)
        elif isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _SIGNS:
            left: Any = node.left
            by_value = isinstance(left, ast.Attribute) and left.attr == "value"
            owner, sign = left.value if by_value else left, _SIGNS[type(node.ops[0])]
            return _marking(node, _compared, owner, sign, node.comparators[0], ast.unparse(left), by_value)
        else:
            return _marking(node, _decided, node, METHODS.get(_method(node) or "", 0))
        return node

    def truths(self, node: ast.expr) -> Any:
        """The same for a collection, of which `all` or `any` is taken."""
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            node.elts = [self._member(element) for element in node.elts]
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.GeneratorExp):
            if not isinstance(node.elt, ast.Name):  # which would be the comprehension's variable
                node.elt = self.truth(node.elt)
        elif isinstance(node, ast.Name):
            if self.uses[node.id, ast.Load] == 1:  # or a member might be taken out first
                self._follow(node.id, self.truths)
        else:
            return _marking(node, _decided, node, 0)
        return node

    def _member(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Starred):
            node.value = self.truths(node.value)
            return node
        return self.truth(node)

    def _follow(self, name: str, mark: Callable[[ast.expr], ast.expr]) -> None:
        if self.uses[name, ast.Store] != 1:
            return
        for statement in reversed(self.before):
            if isinstance(statement, ast.Assign) and list(map(ast.unparse, statement.targets)) == [name]:
                if statement not in self.done:
                    self.done.add(statement)
                    statement.value = mark(statement.value)
                return
            if any(isinstance(part, ast.Return | ast.Continue | ast.Break) for part in ast.walk(statement)):
                return  # the assert may never be reached


def _held(result: Any) -> bool:
    if type(result) is not bool and (isinstance(result, _COLLECTIONS) or callable(result)):
        raise refuse(f"an assert was given a {type(result).__name__}, not a comparison. Use all(...).")
    held = bool(result)
    trace = current()
    trace.asserts += 1
    trace.missed |= not held
    return held or trace.lenient


def _mark() -> int:
    return len(current().checks)


def _decided(mark: int, result: Any, last: int) -> Any:
    """Marks the checks since `mark`: all of them, as for a call of a helper, or only the `last` few."""
    for check in current().checks[mark:][-last:]:
        check.asserted = not check.picks
    return result


def _picking() -> int:
    trace = current()
    trace.picking += 1
    return trace.picking - 1


def _picked(depth: int, result: Any) -> Any:
    current().picking = depth
    return result


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and value == value


def _compared(mark: int, owner: Any, sign: str, right: Any, text: str, by_value: bool) -> Any:
    """Makes a comparison. With `by_value`, its left side is `owner.value`."""
    left = owner.value if by_value else owner
    result = getattr(operator, _OPERATORS[sign])(left, right)
    if isinstance(left, (Figure, Decision)) or isinstance(right, (Figure, Decision)):
        return _decided(mark, result, 1)
    if not (_is_number(left) and _is_number(right)):  # such as a helper's answers, set against those expected
        return _decided(mark, result, 0)
    figure = owner if isinstance(owner, Figure) else Figure(text, left)
    check = Check(figure.label, figure.value, sign, float(right), bool(result), figure, asserted=True)
    return current().add(check, bare=True)


BUILTINS = {
    f"__prereg{function.__name__}__": function
    for function in (Missed, _held, _mark, _decided, _picking, _picked, _compared)
}
"""What compiled code calls."""
