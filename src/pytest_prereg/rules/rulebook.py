"""Finds a study's criteria in its frozen files, and calls them."""

import ast
import inspect
import re
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import Any, Literal

from ..errors import Incomplete, PreregError, RuleError, listing, suggest
from ..paths import LEDGERS, PLAN_FILE, RULES, files_matching
from ..plan.yamlfile import Document
from ..storage.slices import slice_of
from ..storage.snapshot import Snapshot
from ..storage.syntax import imports, parse
from .arguments import Params, Runs
from .arrays import Arrays
from .asserts import Missed
from .loader import Loader
from .readings import Reading, closely
from .selection import Selection
from .trace import ACTIVE, Predicate, Trace

MARK = "prereg"
REFUSED_MARKS = ("skip", "skipif", "xfail", "usefixtures")
_COLLECTED = re.compile(rf"{RULES}/(.*/)?(test_[^/]*|[^/]*_test)\.py")
State = Literal["met", "missed", "incomplete", "error"]


@dataclass(frozen=True, eq=False)
class Criterion:
    entry: str
    path: str
    function: Callable[..., Any]
    literals: dict[str, Any]
    """Its `parametrize` values."""
    wants: tuple[str, ...]

    @property
    def case(self) -> str:
        return f"[{'-'.join(map(str, self.literals.values()))}]" if self.literals else ""

    @property
    def name(self) -> str:
        return self.function.__name__ + self.case

    @property
    def address(self) -> str:
        return f"{self.path}::{self.function.__name__}"


@dataclass(slots=True, eq=False)
class Result:
    criterion: Criterion
    state: State
    trace: Trace
    message: str = ""
    error: BaseException | None = None


class Rulebook:
    """The rules of one version of a study.

    It loads each frozen test file with a `Loader`, and reads pytest's marks off the functions to find the
    criteria of each entry. `evaluate` calls them, each with a new `Trace`. Pytest never calls a rule: it only
    reports what this class found, and so do firmness, power and the report.
    """

    def __init__(self, root: Path, study: str, snapshot: Snapshot, document: Document | None = None) -> None:
        """`document` is the whole plan, if this version is the one on disk."""
        self.root, self.study, self.snapshot, self.document = root, study, snapshot, document
        self.criteria: dict[str, list[Criterion]] = {name: [] for name in snapshot.plan.hypotheses}
        self.params = {}
        for name, entry in snapshot.plan.hypotheses.items():
            place = ("studies", study, "hypotheses", name, "params")
            self.params[name] = Params(entry.params, document.where(place) if document else PLAN_FILE)
        self._loader = Loader(root, snapshot)
        for path in sorted(snapshot.sources):
            for criterion in self._criteria_in(path):
                self.criteria[criterion.entry].append(criterion)
        for name, criteria in self.criteria.items():
            if not criteria:
                raise RuleError(
                    f"{name} has no rule in {listing(snapshot.sources)}. "
                    f'Mark a test there with @pytest.mark.prereg("{study}", "{name}").'
                )
            if len({criterion.name for criterion in criteria}) < len(criteria):
                raise RuleError(f"{name} has two criteria of one name. Rename one, or drop a repeated value.")

    def _criteria_in(self, path: str) -> Iterator[Criterion]:
        tree = parse(self.snapshot.sources[path], path)
        if not _COLLECTED.fullmatch(path):  # a helper or a script: it runs only if a rule imports it
            if _is_marked(tree):
                raise RuleError(f"pytest would not find the rules in {path}. Move them to {RULES}/test_*.py.")
            return
        is_in_a_package = (self.root / path).with_name("__init__.py").exists()
        if any(level for _, level, _ in imports(tree)) and not is_in_a_package:
            raise RuleError(f"pytest cannot follow the relative import in {path}. Write its name in full.")
        try:
            module = self._loader.module(path)
        except (PreregError, KeyboardInterrupt):
            raise
        except BaseException as error:  # pytest's skip is no Exception
            raise RuleError(self._crash(error)) from None
        shared = _as_list(getattr(module, "pytestmark", []))
        defined: set[str] = set()
        for node in ast.walk(tree):
            if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                continue
            place = f"{path}:{node.lineno}: {node.name}"
            if isinstance(node, ast.ClassDef) or node not in tree.body:
                if any(map(_is_marked, node.decorator_list)):
                    raise RuleError(f"{place}: a rule is a plain function at the top level of its file.")
                continue
            if node.name in defined and node.name.startswith("test"):
                raise RuleError(f"{place} is defined twice, and the first would never run. Rename one.")
            defined.add(node.name)
            function: Any = getattr(module, node.name, None)
            marks = _as_list(getattr(function, "pytestmark", []))
            if node.name.startswith("test"):
                marks += shared
            try:
                yield from self._criteria_of(path, node.name, function, marks)
            except RuleError as error:
                raise RuleError(f"{place}: {error}") from None

    def _criteria_of(self, path: str, name: str, function: Any, marks: list[Any]) -> Iterator[Criterion]:
        owners = [mark for mark in marks if mark.name == MARK]
        if not owners:
            if name.startswith("test") and {"runs", "params"} & set(inspect.signature(function).parameters):
                raise RuleError("it has no @pytest.mark.prereg(STUDY, ENTRY), so it would count for nothing.")
            return
        if len(owners) > 1 or owners[0].kwargs or [type(arg) for arg in owners[0].args] != [str, str]:
            raise RuleError("a rule has one mark, @pytest.mark.prereg(STUDY, ENTRY).")
        study, entry = owners[0].args
        if study != self.study:
            if not self._is_a_rule_file_of(study, path):
                raise RuleError(f"it is marked for {study!r}, and no such study freezes its file. Mend that.")
            return
        if entry not in self.criteria:
            raise RuleError(f"{study} has no entry {entry!r}. {suggest(entry, self.criteria)}")
        if refused := [mark.name for mark in marks if mark.name in REFUSED_MARKS]:
            raise RuleError(f"a rule cannot be marked {listing(refused)}. Remove the mark.")
        lazy = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
        is_plain = getattr(function, "__name__", "") == name and not any(test(function) for test in lazy)
        if not (is_plain and name.startswith("test")):
            raise RuleError("a rule is a plain function, with a name that starts with test.")
        cases: list[dict[str, Any]] = [{}]
        for mark in marks:
            if mark.name == "parametrize":
                cases = [case | more for case in cases for more in _cases(*mark.args, **mark.kwargs)]
        arguments = inspect.signature(function).parameters
        if foreign := [arg for arg in arguments if arg not in ("runs", "params", *cases[0])]:
            raise RuleError(
                f"it takes {listing(foreign)}. A rule takes only runs, params and parametrize values: "
                "put thresholds in the plan, and call a plain helper in place of a fixture."
            )
        wants = tuple(arg for arg in arguments if arg not in cases[0])
        yield from (Criterion(entry, path, function, case, wants) for case in cases)

    def _is_a_rule_file_of(self, other_study: str, path: str) -> bool:
        if self.document is None or any((self.root / LEDGERS).glob(f"{escape(other_study)}/*-retire-*")):
            return True
        patterns = self.document.data["studies"].get(other_study, {}).get("frozen", ())
        return any(path in files_matching(self.root, pattern) for pattern in patterns)

    def addresses(self, entry: str) -> list[str]:
        return sorted({criterion.address for criterion in self.criteria[entry]})

    def readings(self, entry: str, arrays: Arrays, *, lenient: bool = False) -> set[Reading]:
        """What an entry's rules read besides their arguments. They must have been called on `arrays`."""
        if not (self._loader.log.readings or self._loader.log.can_ask_the_system):
            return set()
        # In new modules, since a helper that keeps what it read would show that to the first entry alone.
        with closely():
            afresh = Rulebook(self.root, self.study, self.snapshot)
            afresh.evaluate(entry, arrays, lenient=lenient)
        statements = slice_of(self.snapshot.sources, self.addresses(entry))
        lines = {(path, line) for (path, _), node in statements.items() for line in _lines_of(node)}
        return {one for one in afresh._loader.log.readings if one.statement is None or one.statement in lines}

    def _crash(self, error: BaseException) -> str:
        frames = traceback.walk_tb(error.__traceback__)
        files = {str(self.root / path): path for path in self.snapshot.sources}
        places = [f"{files[name]}:{line}: " for f, line in frames if (name := f.f_code.co_filename) in files]
        what = "" if isinstance(error, PreregError) else f"the rule raised {type(error).__name__}: "
        return f"{''.join(places[-1:])}{what}{error}"

    def evaluate(self, entry: str, arrays: Arrays, *, lenient: bool = False) -> list[Result]:
        """Call each criterion of an entry on the runs that `arrays` gives."""
        return [self.call(criterion, arrays, lenient=lenient) for criterion in self.criteria[entry]]

    def call(
        self, criterion: Criterion, arrays: Arrays, *, lenient: bool = False, answer: Predicate | None = None
    ) -> Result:
        """Call one criterion. With `answer`, that decides each of its comparisons."""
        trace = Trace(self.snapshot.plan.hypotheses[criterion.entry].options, lenient, answer)
        given = {"runs": Runs(Selection(arrays, trace)), "params": self.params[criterion.entry]}
        token = ACTIVE.set(trace)
        message = ""
        try:
            wanted = {name: given[name] for name in criterion.wants}
            if self._loader.call(criterion.function, **wanted, **criterion.literals) is not None:
                trace.refusal = trace.refusal or RuleError(f"{criterion.address} returns a value. Assert it.")
        except Missed as miss:
            message, trace.missed = str(miss), True  # the assert may have run in another thread
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # pytest's skip and xfail, and sys.exit, are no Exception
            if trace.refusal is None:
                return Result(criterion, "error", trace, self._crash(error), error)
        finally:
            ACTIVE.reset(token)
        if isinstance(trace.refusal, Incomplete):
            return Result(criterion, "incomplete", trace, str(trace.refusal))
        if trace.refusal:
            return Result(criterion, "error", trace, self._crash(trace.refusal), trace.refusal)
        if lack := _vacuous(trace):
            return Result(criterion, "error", trace, f"{criterion.address} {lack}")
        return Result(criterion, "missed" if trace.missed else "met", trace, message)


def _vacuous(trace: Trace) -> str | None:
    if trace.decision and trace.arms and not trace.asserts:
        return None  # a selection, which expects no option and is shown as one
    if not trace.checks:
        return "compared nothing. Compare a figure from `runs`, or label your own with figure(label, value)."
    if not trace.asserts:
        return "ran no assert, so it could not fail."
    return None if trace.arms else "read no run, so no result could change it."


def _is_marked(tree: ast.AST) -> bool:
    attributes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and node.attr == MARK)
    return any(ast.unparse(node.value).endswith("mark") for node in attributes)


def _lines_of(statement: Any) -> range:
    """With those of its decorators."""
    if not getattr(statement, "end_lineno", None):
        return range(0)
    first = min(part.lineno for part in (statement, *getattr(statement, "decorator_list", ())))
    return range(first, statement.end_lineno + 1)


def _as_list(marks: Any) -> list[Any]:
    return list(marks) if isinstance(marks, list | tuple) else [marks]


def _is_literal(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_literal, value))
    return isinstance(value, str | int | float | None)


def _cases(argnames: Any, argvalues: Any, indirect: Any = False, **_labels: Any) -> list[dict[str, Any]]:
    """It takes the arguments of `pytest.mark.parametrize`."""
    names = argnames.replace(",", " ").split() if isinstance(argnames, str) else list(argnames)
    single = isinstance(argnames, str) and len(names) == 1
    given = argvalues if isinstance(argvalues, Iterable) else []
    rows = [(row,) if single else tuple(row) if type(row) is list else row for row in given]
    fit = all(type(row) is tuple and len(row) == len(names) and _is_literal(row) for row in rows)
    if indirect or not rows or not fit:
        raise RuleError("parametrize takes one or more literal values here: text, numbers or tuples of them.")
    return [dict(zip(names, row, strict=True)) for row in rows]
