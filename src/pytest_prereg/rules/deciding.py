"""Tells the comparisons on which an `assert` rests from those that a rule only makes on the way.

The source shows where an assert's truth comes from: through `and`, `or`, `not`, `all` and `any`, and through
a variable that is set once. `mark_deciding` wraps the expression at the end of each such path in a call,
which marks the checks that it made. No wrapper changes a value, so this bears on what is shown and on no
verdict.
"""

import ast
import operator
from collections import Counter
from collections.abc import Callable
from numbers import Real
from typing import Any

from .figure import Choice, Figure
from .trace import Check, current

METHODS = {"within": 1, "within_band": 1, "above": 1, "below": 1, "between": 2}
"""A figure's methods that compare it, with the number of checks that each makes."""
_SIGNS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def called(node: ast.expr) -> str | None:
    """The name in a call such as `x.name(...)`."""
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def _builtin(node: ast.expr) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def _wrapped(
    function: str, node: ast.expr, *arguments: ast.expr | str | int, opening: str = "mark"
) -> ast.expr:
    """`function(opening(), *arguments)`, at the place of `node`. A mark is the number of checks so far."""
    mark = ast.Call(ast.Name(f"__prereg_{opening}__", ast.Load()), [], [])
    given = [a if isinstance(a, ast.expr) else ast.Constant(a) for a in arguments]
    call = ast.Call(ast.Name(f"__prereg_{function}__", ast.Load()), [mark, *given], [])
    return ast.fix_missing_locations(ast.copy_location(call, node))


class _Paths:
    """Follows the truth of one assert back through the statements before it in its block."""

    def __init__(self, before: list[ast.stmt], uses: Counter[tuple[str, type]], done: set[ast.stmt]) -> None:
        self.before, self.uses, self.done = before, uses, done

    def truth(self, node: Any) -> ast.expr:
        if isinstance(node, ast.BoolOp):
            node.values = [self.truth(value) for value in node.values]
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            node.operand = self.truth(node.operand)
        elif isinstance(node, ast.IfExp):
            node.body, node.orelse = self.truth(node.body), self.truth(node.orelse)
        elif (
            _builtin(node) in ("all", "any")
            and len(node.args) == 1
            and not isinstance(node.args[0], ast.Starred)
        ):
            node.args = [self.truths(node.args[0])]
        elif isinstance(node, ast.Name):
            self._follow(node.id, self.truth)
        elif isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _SIGNS:
            left, sign = node.left, _SIGNS[type(node.ops[0])]
            if isinstance(left, ast.Attribute) and left.attr == "value":
                return _wrapped(
                    "compared", node, left.value, sign, node.comparators[0], ast.unparse(left), True
                )
            return _wrapped("compared", node, left, sign, node.comparators[0], ast.unparse(left), False)
        else:
            return _wrapped("decided", node, node, METHODS.get(called(node) or "", 0))
        return node  # type: ignore[no-any-return]

    def truths(self, node: ast.expr) -> ast.expr:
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
            return _wrapped("decided", node, node, 0)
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
            if isinstance(statement, ast.Assign) and [getattr(t, "id", None) for t in statement.targets] == [
                name
            ]:
                if statement not in self.done:
                    self.done.add(statement)
                    statement.value = mark(statement.value)
                return
            if any(isinstance(part, ast.Return | ast.Continue | ast.Break) for part in ast.walk(statement)):
                return  # the assert may never be reached


class _Picks(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if _builtin(node) in ("max", "min", "sorted") or called(node) == "sort":
            return _wrapped("picked", node, node, opening="picking")
        return node


def mark_deciding(tree: ast.Module) -> ast.Module:
    """The module, with each comparison that decides an assert wrapped."""
    done: set[ast.stmt] = set()
    for function in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]:
        parts = list(ast.walk(function))
        uses = Counter((part.id, type(part.ctx)) for part in parts if isinstance(part, ast.Name))
        blocks = [getattr(part, field, None) for part in parts for field in ("body", "orelse", "finalbody")]
        for block in [block for block in blocks if isinstance(block, list)]:
            for place, statement in enumerate(block):
                if isinstance(statement, ast.Assert) and statement not in done:
                    done.add(statement)
                    statement.test = _Paths(block[:place], uses, done).truth(statement.test)
    return _Picks().visit(tree)  # type: ignore[no-any-return]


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
    result = _OPERATORS[sign](left, right)
    if isinstance(left, Figure | Choice) or isinstance(right, Figure | Choice):
        return _decided(mark, result, 1)
    if not (_is_number(left) and _is_number(right)):  # such as a helper's answers, set against those expected
        return _decided(mark, result, 0)
    figure = owner if isinstance(owner, Figure) else Figure(text, left)
    check = Check(figure.label, figure.value, sign, float(right), bool(result), figure, asserted=True)
    return current().add(check, bare=True)


BUILTINS = {
    "__prereg_mark__": _mark,
    "__prereg_decided__": _decided,
    "__prereg_picking__": _picking,
    "__prereg_picked__": _picked,
    "__prereg_compared__": _compared,
}
"""The names that the wrappers use."""
