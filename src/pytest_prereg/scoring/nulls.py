"""Finds truths under which a criterion's claim is just false, though nobody has stated a null hypothesis.

Where noise can dwarf every threshold, exchangeable arms are such a truth. Elsewhere the rule itself is asked:
on an experiment with no noise to speak of, its verdict is the truth of its claim. So one true mean is moved
until that verdict turns.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..plan.kinds import CONSTANT, FLAG, NUMBER
from ..rules.arrays import Arrays, Query
from ..rules.rulebook import Result
from ..rules.trace import Check
from .made_up import NEGLIGIBLE, Layout, MadeUp, Move, Truth, effects_of

DWARFING = 1e9
"""The spread of numbers beside which no threshold counts."""
TRIES = 8
MOST_COLUMNS, MOST_MOVES = 3, 12
"""Of what a criterion reads: so many columns are moved, each in so many ways."""
FINEST, HALVINGS = 1e-4, 20
Call = Callable[[Arrays], Result]
"""Calls a criterion, and lets it go on past a miss."""


class NoNull(Exception):
    """Made-up numbers cannot measure the criterion. The message says why."""


def has_a_verdict(result: Result) -> bool:
    return result.state in ("met", "missed")


def _asserted(result: Result) -> list[Check]:
    return [check for check in result.trace.comparisons if check.asserted]


def _is_dwarfed(check: Check) -> bool:
    """A ratio, a share or a correlation stays near its bound, however large the noise."""
    if check.figure is None or check.figure.estimate.basis is None or not check.is_of_its_estimate:
        return True
    return check.bound_figure is not None or abs(check.value) >= 100 * abs(check.bound)


def _margin(check: Check) -> float:
    """How far an estimate lies on the side of its bound that meets it."""
    assert check.figure is not None
    value = check.figure.estimate.value
    if check.op in ("above", ">", ">="):
        return float(value - check.bound)
    return float(check.bound - (abs(value - (check.center or 0)) if check.op == "within" else value))


def _is_false_of_like_arms(check: Check) -> bool:
    """Whether it asks for a difference between means that zero would not meet."""
    assert check.estimate
    basis = check.estimate.basis
    if not basis.linear or basis.curve or not math.isclose(1 + sum(t.weight for t in basis.linear.terms), 1):
        return False
    return bool(check.bound >= 0 if check.op in ("above", ">", ">=") else check.bound <= 0)


def _leads(results: Sequence[Result]) -> list[float]:
    """For each result, how far its asserted estimates are on their true side."""
    leads = []
    for result in filter(has_a_verdict, results):
        checks = [check for check in _asserted(result) if check.estimate and check.is_of_its_estimate]
        checks = [check for check in checks if check.op not in ("==", "!=")]
        if not checks or any(map(_is_false_of_like_arms, checks)):
            return [0.0]
        leads.append(min(map(_margin, checks)))
    return leads or [0.0]


def is_true_on_average(results: Sequence[Result]) -> bool:
    """Whether the asserted estimates of many experiments lie past their bounds by more than chance."""
    leads = _leads(results)
    return bool(np.mean(leads) > 3 * np.std(leads) / math.sqrt(len(leads)))


def is_well_short(results: Sequence[Result]) -> bool:
    """Whether they fall short of their bounds by more than chance, so that the claim is not just false."""
    leads = _leads(results)
    return bool(np.mean(leads) < -3 * np.std(leads) / math.sqrt(len(leads)))


def _turning_point(is_past: Callable[[float], bool], far: float, halvings: int = HALVINGS) -> float:
    """The amount, between 0 and `far`, that is only just past. One of any size is found as finely."""
    near, beyond = 0.0, math.asinh(far / FINEST)
    for _ in range(halvings):
        middle = (near + beyond) / 2
        near, beyond = (near, middle) if is_past(FINEST * math.sinh(middle)) else (middle, beyond)
    return FINEST * math.sinh(beyond)


class Nulls:
    """The truths to measure one criterion under."""

    def __init__(self, call: Call, layout: Layout) -> None:
        self._call, self._layout = call, layout
        self._asked: Counter[Query] = Counter()
        self.dwarfed: Truth | None = None
        """Exchangeable arms under noise that dwarfs every threshold, if any noise can."""
        self._tries(Truth(DWARFING))  # so that the layout has what the rule names
        # A score is often taken from 1, as an accuracy is to give an error, so it may have to lie below that.
        forms = [Truth(DWARFING), Truth(), Truth(usual=0.5), Truth(undeclared=FLAG)]
        if any(query.column in layout.plan.outputs[str(query.table)].infinite for query in self._asked):
            forms.insert(0, Truth(DWARFING, infinite=True))
        borne = {}
        for truth in forms:
            results = self._tries(truth)
            if 2 * sum(map(has_a_verdict, results)) >= len(results):
                borne[truth] = results
                if not truth.spread or self._dwarfs(truth, results):
                    break
        if not borne:
            problem = next(result.message for result in results if not has_a_verdict(result))
            raise NoNull(f"it gives no verdict on made-up numbers ({problem.rstrip('.')})")
        truth, results = borne.popitem()
        self.selects = not any(result.trace.asserts for result in results)
        self.is_simple = all(len(result.trace.comparisons) == 1 for result in results)
        truth = truth._replace(effects=self._effects(results))
        if truth.spread and self._dwarfs(truth, results):
            self.dwarfed = truth
        self._like_arms = truth._replace(spread=truth.spread and 1.0)

    def _tries(self, truth: Truth, number: int = TRIES) -> list[Result]:
        results = []
        for draw in range(number):
            results.append(self._call(experiment := MadeUp(self._layout, truth, draw)))
            self._asked += experiment.asked
        return results

    def _dwarfs(self, truth: Truth, results: list[Result]) -> bool:
        kinds = {truth.kind_of(self._layout.plan, str(query.table), query.column) for query in self._asked}
        dwarfed = sum(all(map(_is_dwarfed, result.trace.comparisons)) for result in results)
        return kinds <= {NUMBER} and 2 * dwarfed > len(results)

    def _effects(self, results: list[Result]) -> frozenset[tuple[str, ...]]:
        """Only what all its claims are over is luck. An effect of anything that one holds fixed is real."""
        estimates = [check.estimate for result in results for check in _asserted(result) if check.estimate]
        overs = {sample.over for estimate in estimates for sample in estimate.basis.samples}
        return frozenset.intersection(*map(effects_of, overs or {q.over for q in self._asked} or {None}))

    def _moves(self) -> list[list[Move]]:
        """For each column: of all arms, of each arm from the most read, and of each selection of rows."""
        by_column: dict[tuple[str, str], list[Query]] = {}
        for query, _ in self._asked.most_common():
            by_column.setdefault((str(query.table), query.column), []).append(query)
        found = []
        for (table, column), queries in list(by_column.items())[:MOST_COLUMNS]:
            moves = [Move(table, column, frozenset(self._layout.plan.arms))]
            moves += [Move(table, column, frozenset({query.arm})) for query in queries]
            moves += [Move(table, column, frozenset({query.arm}), query.where) for query in queries]
            found.append(list(dict.fromkeys(moves))[:MOST_MOVES])
        return found

    def _is_signed(self, move: Move) -> bool:
        return self._like_arms.kind_of(self._layout.plan, move.table, move.column) in (NUMBER, CONSTANT)

    def _ends(self, move: Move) -> tuple[float, float]:
        far = 1e8 if self._is_signed(move) else 14.0
        return far, -far

    def _noiseless(self, truth: Truth) -> Result:
        return self._tries(truth._replace(noiseless=True), 1)[0]

    def _answers(self, truth: Truth, move: Move, amount: float) -> tuple[str, list[bool]]:
        """The criterion's state after a move, and which of its asserted comparisons hold."""
        result = self._noiseless(truth.moved(move, amount))
        return result.state, [] if result.state == "met" else [check.met for check in _asserted(result)]

    def _improved(self, truth: Truth, move: Move, far: float) -> Truth:
        """The truth after a move towards `far` that meets more of the claim, if there is one."""
        answers = partial(self._answers, truth, move)
        if answers(far) == (before := answers(0)):
            return truth
        edge = _turning_point(lambda amount: answers(amount) != before, far)
        state, held = after = answers(edge)
        if not (state == "met" or (state == "missed" and sum(held) > sum(before[1]))):
            return truth
        # Well past the edge, so that noise does not undo it, but not out of a narrow target.
        past = math.copysign(10 * max(1, abs(edge)) if self._is_signed(move) else 1, far)
        while answers(edge + past) != after and abs(past) > NEGLIGIBLE:
            past /= 2
        return truth.moved(move, edge + past)

    def _made_true(self, truth: Truth) -> Truth | None:
        """A truth under which the claim holds, found by meeting its comparisons one move at a time."""
        tried: list[Move] = []
        while self._noiseless(truth).state != "met":
            # A rule may read further columns once its first conditions hold.
            if not (untried := [move for moves in self._moves() for move in moves if move not in tried]):
                return None
            tried.append(move := untried[0])
            up, down = self._ends(move)
            raised = self._improved(truth, move, up)
            truth = self._improved(truth, move, down) if raised is truth else raised
            if len(tried) > MOST_COLUMNS * MOST_MOVES:
                return None
        return truth

    def _boundary(self, true: Truth, move: Move) -> Truth | None:
        """Where a move first makes the claim false. Of its two ways, the one that leaves the arms closer."""

        def is_false(amount: float) -> bool:
            return self._noiseless(true.moved(move, amount)).state == "missed"

        edges = [_turning_point(is_false, far) for far in self._ends(move) if is_false(far)]
        if not edges:
            return None
        if true.spread and len(edges) == 2:  # noise as wide as a target neither misses it nor hides its ends
            true = true._replace(spread=(edges[0] - edges[1]) / 2)
        made = sum(old.amount for old in true.moves if old._replace(amount=0) == move)
        return true.moved(move, min(edges, key=lambda edge: abs(made + edge)))

    def _is_sharp(self, truth: Truth) -> bool:
        """Whether its estimates lose their doubt with the noise, as a rank or a share of runs does not."""
        estimates = [check.estimate for check in _asserted(self._noiseless(truth)) if check.estimate]
        return all(
            ends[1] - ends[0] <= 100 * NEGLIGIBLE * max(1, abs(ends[0]))
            for estimate in estimates
            if (ends := estimate.ends)
        )

    def _averaged(self, truth: Truth) -> list[Result]:
        # In an experiment of more runs, less of an average is the luck of a pick.
        over_runs = truth.effects == effects_of(None)
        return self._tries(truth._replace(repeats=16)) if over_runs else self._tries(truth, 48)

    def _false_on_average(self, truth: Truth) -> Truth | None:
        """For estimates that only noise defines: the truth, moved until their average is at the bound."""

        def is_false(move: Move, amount: float) -> bool:
            return bool(np.mean(_leads(self._averaged(truth.moved(move, amount)))) <= 0)

        if not is_true_on_average(self._averaged(truth)):
            return truth
        for move in [move for moves in self._moves() for move in moves]:
            for far in (3.0, -3.0):
                if is_false(move, far):
                    return truth.moved(move, _turning_point(partial(is_false, move), far, HALVINGS // 2))
        return None

    def at_the_bounds(self) -> list[Truth]:
        """For each column that can decide the claim, a truth in which it is at the asserted bound."""
        found = []
        true = self._made_true(self._like_arms)
        for every_arm, *moves in self._moves() if true else ():
            assert true
            # The arm that is read most is as a rule the baseline, whose move takes every rival to the bound.
            boundaries = (self._boundary(true, move) for move in (*moves[:1], every_arm, *moves[1:]))
            if truth := next(filter(None, boundaries), None):
                found.append(truth if self._is_sharp(truth) else self._false_on_average(truth))
        if not self.dwarfed and not (any(found) and has_a_verdict(self._noiseless(self._like_arms))):
            found.append(self._false_on_average(self._like_arms))
            if not any(found):
                raise NoNull("no move of what it reads makes its claim false")
        return list(filter(None, found))
