"""Finds truths under which a criterion's claim is just false, though nobody has stated a null hypothesis.

The rule itself is asked: on an experiment with no noise to speak of, its verdict is the truth of its claim.
True means are moved until the claim holds, and one is moved back until it just fails. Then every other mean
is moved as far in the claim's favour as leaves it false, which gives the least favourable configuration.

Numbers get little noise, so that a ratio is as good as linear, and the rate depends on no threshold.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from ..plan.kinds import FLAG, NUMBER
from ..rules.arrays import Arrays, Query
from ..rules.clarity import doubt
from ..rules.rulebook import Result
from ..rules.trace import Check
from ..scoring.made_up import NEGLIGIBLE, VARIATION, Layout, MadeUp, Move, Truth, effects_of

LITTLE, DWARFING = 1e-3, 1e9
"""Spreads of a number: one that is small beside every threshold, and one beside which none counts."""
TRIES = 8
MOST_MOVES = 12
"""Of one column."""
SEARCH = 20_000
"""The work, as `MadeUp` counts it, after which no further move is tried."""


class NoNull(Exception):
    """Made-up numbers cannot measure the criterion. The message says why."""


class _Steps(NamedTuple):
    """The sizes of moves that suit a kind of column."""

    fine: float
    """Far beyond the noise of a noiseless experiment, and lost in that of any other."""
    clear: float
    """Far beyond any noise."""
    far: float


_OF_NUMBERS = _Steps(20 * NEGLIGIBLE, 30 * LITTLE, 1e8)
_OF_TRIALS = _Steps(1e-4, 4, 10)
_STEPS = {"time": _Steps(1e-5, 30 * VARIATION, 14), "flag": _OF_TRIALS, "grade": _OF_TRIALS}


class _Way(NamedTuple):
    move: Move
    sign: int
    steps: _Steps

    def along(self, truth: Truth, distance: float) -> Truth:
        return truth.moved(self.move, self.sign * distance)


class _Answers(NamedTuple):
    """How a criterion comes out on a noiseless experiment."""

    state: str
    held: frozenset[int]
    """The places of the comparisons that are met beyond doubt."""
    sides: frozenset[tuple[int, bool]]
    """On which side of its target each missed `within` lies, since a move may pass right through that."""

    is_surely_met: bool
    """Whether it is met, and no comparison only by luck."""

    @property
    def progress(self) -> tuple[bool, bool, int]:
        return self.state == "met", self.state == "missed", len(self.held)

    def has_more_than(self, other: "_Answers") -> bool:
        return not self.held <= other.held

    def lacks_some_of(self, other: "_Answers") -> bool:
        turned = other.state not in (self.state, "missed")
        return turned or not (other.held <= self.held and other.sides <= self.sides)


def has_a_verdict(result: Result) -> bool:
    return result.state in ("met", "missed")


def _deciding(result: Result) -> list[Check]:
    """What its asserts rest on or, where that is a decision or a count, what it consulted."""
    checks = [check for check in result.trace.comparisons if not check.picks]
    return [check for check in checks if check.asserted and check.estimate] or checks


def _margin(check: Check, value: float) -> float:
    """How far a value lies on the side of the bound that meets it."""
    if check.op in ("above", ">", ">="):
        return float(value - check.bound)
    return float(check.bound - (abs(value - (check.center or 0)) if check.op == "within" else value))


def _is_a_difference(check: Check) -> bool:
    """Whether its true value is 0 if the arms are alike."""
    assert check.estimate
    basis = check.estimate.basis
    if not basis.linear or basis.curve:
        return False
    return math.isclose(1 + sum(term.weight for term in basis.linear.terms), 1)


def leads(results: Sequence[Result], *, if_alike: bool = False) -> np.ndarray:
    """For each result with estimates, how far the least of them lies past its bound.

    With `if_alike`, a difference counts as 0.
    """
    found = []
    for result in filter(has_a_verdict, results):
        margins = [
            _margin(check, 0 if if_alike and _is_a_difference(check) else check.estimate.figure.value)
            for check in _deciding(result)
            if check.estimate and check.is_of_its_estimate and check.op not in ("==", "!=")
        ]
        found += [min(margins)] if margins else []
    return np.array(found)


def _is_dwarfed(check: Check) -> bool:
    """A share or a correlation stays near its bound, however large the noise."""
    if not (check.estimate and check.is_of_its_estimate):
        return True
    return check.bound_figure is not None or abs(check.value) >= 100 * abs(check.bound)


def _edge(is_past: Callable[[float], bool], far: float, fine: float) -> tuple[float, float]:
    """Two distances between 0 and `far` that lie `fine` apart, of which only the second is past."""
    near, beyond = 0.0, far
    while beyond - near > fine * (1 + near / 100):
        middle = fine * math.sinh((math.asinh(near / fine) + math.asinh(beyond / fine)) / 2)
        near, beyond = (near, middle) if is_past(middle) else (middle, beyond)
    return near, beyond


class Nulls:
    """The truths to measure one criterion under. `call` calls it, and lets it go on past a miss."""

    def __init__(self, call: Callable[[Arrays], Result], layout: Layout) -> None:
        self._call, self._layout, self._work = call, layout, 0.0
        self._asked: Counter[Query] = Counter()
        self._known: dict[Truth, _Answers] = {}
        self._sharp: set[Truth] = set()
        self._start, self._lacking = Truth(LITTLE), 0.0
        tries = self._tries(Truth(DWARFING))  # so that the layout has what the rule names
        self.selects = all(has_a_verdict(result) and not result.trace.asserts for result in tries)
        self.cost = self._work / TRIES
        """The work of one experiment."""

    def truths(self) -> Iterator[Truth]:
        """Those under which noise is likeliest to meet the criterion. Raises `NoNull` if there are none."""
        outputs, problem = self._layout.plan.outputs, "no move of what it reads makes its claim false"
        forms = [Truth(LITTLE), Truth(LITTLE, undeclared=FLAG)]
        if any(query.column in outputs[str(query.table)].infinite for query in self._asked):
            forms.insert(0, Truth(LITTLE, infinite=True))
        for alike in forms:
            self._find_a_start(alike)
            loud, quiet = self._tries(alike._replace(spread=DWARFING)), self._tries(self._start, 3)
            self._start = self._start._replace(effects=(effects := self._effects(loud + quiet)))
            dwarfed = [alike._replace(spread=DWARFING, effects=effects)] if self._dwarfs(alike, loud) else []
            several = any(len(result.trace.comparisons) > 1 for result in loud + quiet)
            # Such noise puts any number of comparisons at their bounds at once, where a search may give up.
            yield from (found := dwarfed if several else [])
            for truth in self._at_the_bounds(dwarfed=bool(dwarfed)) if self._lacking < math.inf else ():
                if several and self._reads_parts_of_a_run:  # which have most chances if they share no luck
                    yield truth._replace(effects=frozenset())
                yield from (found := [truth])
            if found or dwarfed:
                yield from [] if found else dwarfed
                return
            if alike == Truth(LITTLE) and (broken := [one for one in quiet if not has_a_verdict(one)]):
                problem = f"it gives no verdict on made-up numbers ({broken[0].message.rstrip('.')})"
        raise NoNull(problem)

    @property
    def _reads_parts_of_a_run(self) -> bool:
        parts = {(query.table, query.column, query.arm, query.where) for query in self._asked}
        return len({part[:3] for part in parts}) < len(parts)

    def _tries(self, truth: Truth, number: int = TRIES) -> list[Result]:
        results = []
        for draw in range(number):
            results.append(self._call(experiment := MadeUp(self._layout, truth, draw)))
            self._work += experiment.work
            self._asked += experiment.asked
        return results

    def _dwarfs(self, truth: Truth, results: list[Result]) -> bool:
        kinds = {truth.kind_of(self._layout.plan, str(query.table), query.column) for query in self._asked}
        dwarfed = [has_a_verdict(one) and all(map(_is_dwarfed, one.trace.comparisons)) for one in results]
        return kinds <= {NUMBER} and 2 * sum(dwarfed) >= len(results)

    def _effects(self, results: list[Result]) -> frozenset[tuple[str, ...]]:
        """Only what all its claims are over is luck. An effect of anything that one holds fixed is real."""
        estimates = [check.estimate for result in results for check in _deciding(result) if check.estimate]
        overs = {sample.over for estimate in estimates for sample in estimate.basis.samples}
        return frozenset.intersection(*map(effects_of, overs or {q.over for q in self._asked} or {None}))

    def _ways(self, truth: Truth) -> Iterator[_Way]:
        """Each move in both directions, the broadest first, for as long as the search may go on."""
        tried: set[Move] = set()
        while self._work < SEARCH and len(tried) < 3 * MOST_MOVES:
            # A rule may read further columns once its first conditions hold, so the list can grow.
            if not (move := next((move for move in self._moves() if move not in tried), None)):
                return
            tried.add(move)
            kind = "flag" if move.partner else truth.kind_of(self._layout.plan, move.table, move.column).name
            yield from (_Way(move, sign, _STEPS.get(kind, _OF_NUMBERS)) for sign in (1, -1))

    def _moves(self) -> Iterator[Move]:
        by_column: dict[tuple[str, str], list[Query]] = {}
        for query, _ in self._asked.most_common():
            by_column.setdefault((str(query.table), query.column), []).append(query)
        lists = []
        for (table, column), queries in by_column.items():
            arms = frozenset(query.arm for query in queries)
            # The arm that is read most is as a rule the baseline, which stays while all its rivals move.
            moves = [Move(table, column, some) for some in (arms - {queries[0].arm}, arms) if some]
            if partner := self._layout.partners.get((table, column)):
                moves = [move._replace(partner=partner) for move in moves] + moves
            moves += [Move(table, column, frozenset({query.arm})) for query in queries]
            moves += [Move(table, column, frozenset({query.arm}), query.where) for query in queries]
            lists.append(list(dict.fromkeys(moves))[:MOST_MOVES])
        return filter(None, chain(*zip_longest(*lists)))

    def _answers(self, truth: Truth) -> _Answers:
        if truth not in self._known:
            [result] = self._tries(truth._replace(noiseless=True), 1)
            checks = list(enumerate(check for check in result.trace.comparisons if not check.picks))
            held = [place for place, check in checks if check.met and not doubt(check)]
            sides = [(i, c.value > c.center) for i, c in checks if c.center is not None and not c.met]
            is_surely_met = result.state == "met" and len(held) == sum(check.met for _, check in checks)
            self._known[truth] = _Answers(result.state, frozenset(held), frozenset(sides), is_surely_met)
        return self._known[truth]

    def _lacks(self, truth: Truth) -> float:
        """How many of its estimates usually have no interval, as near a divisor of zero."""
        counts = [
            sum(not check.estimate.ends for check in result.trace.comparisons if check.estimate)
            if has_a_verdict(result)
            else math.inf
            for result in self._tries(truth, 3)
        ]
        return sorted(counts)[1]

    def _find_a_start(self, alike: Truth) -> None:
        """Like arms or, if the rule divides by a difference, one arm apart from the rest."""
        self._start, self._lacking, self._work = alike, self._lacks(alike), 0
        for way in self._ways(alike) if self._lacking else ():
            if (lacking := self._lacks(moved := way.along(alike, way.steps.clear / 2))) < self._lacking:
                self._start, self._lacking = moved, lacking
            if not self._lacking:
                return

    def _turn(
        self, truth: Truth, way: _Way, is_past: Callable[[_Answers], bool]
    ) -> tuple[Truth, Truth] | None:
        """The truths just short of where a move turns the answers, and just past. None at a pole."""

        def turned(distance: float) -> bool:
            return is_past(self._answers(way.along(truth, distance)))

        # A near try first, since past a divisor of zero the answers may turn back.
        if not (far := next(filter(turned, (min(8 * way.steps.clear, way.steps.far), way.steps.far)), 0)):
            return None
        near, beyond = _edge(turned, far, way.steps.fine)
        if self._lacks(way.along(truth, beyond)) > self._lacking:
            return None
        room = way.steps.fine * (1 + near / 100)
        return way.along(truth, max(0, near - room)), way.along(truth, beyond + room)

    def _is_false(self, truth: Truth) -> bool:
        """In other draws a rule may pick another arm, of which the claim is true."""
        return all(result.state == "missed" for result in self._tries(truth._replace(noiseless=True), 4))

    def _well_past(self, truth: Truth, way: _Way) -> Truth:
        """Further along, so that noise does not undo what was met, but not out of a narrow target."""
        more = way.steps.clear * (1 + abs(truth.moves[-1].amount) / 100)
        while self._answers(way.along(truth, more)) != self._answers(truth) and more > way.steps.fine:
            more /= 2
        return way.along(truth, more)

    def _favoured(self, truth: Truth, *, stay_false: bool) -> Truth:
        """After the moves that meet more of the claim. With `stay_false`, each stops short of all of it."""
        for way in self._ways(truth):
            while not (before := self._answers(truth)).is_surely_met:
                if not (turn := self._turn(truth, way, before.lacks_some_of)):
                    break
                short, past = turn
                if (after := self._answers(past)).state == "met" and stay_false:
                    truth = short if short is not truth and self._is_false(short) else truth
                    break
                if after.progress <= before.progress:
                    break
                truth = self._well_past(past, way)
        return truth

    def _just_false(self, true: Truth) -> Iterator[Truth]:
        """From a truth that meets the criterion, one for each of its conditions that can just fail."""
        seen = set()
        for way in self._ways(true):
            if not (turn := self._turn(true, way, lambda answers: answers.state != "met")):
                # An `or` fails only once each of its parts does.
                if turn := self._turn(true, way, self._answers(true).has_more_than):
                    true = turn[1] if self._answers(turn[1]).state == "met" else true
            elif (edge := self._answers(turn[1])) not in seen:
                if not self._is_false(truth := self._favoured(turn[1], stay_false=True)):
                    continue
                if self._answers(truth) not in seen:
                    yield truth
                if len(self._answers(true).held) < 2:
                    return
                seen |= {edge, self._answers(truth)}
                self._work += 200 * self.cost  # for measuring under it

    def _at_the_bounds(self, *, dwarfed: bool) -> Iterator[Truth]:
        self._work, found = 0, dwarfed
        true = self._favoured(self._start, stay_false=False)
        self._work = 0
        for truth in self._just_false(true) if self._answers(true).state == "met" else ():
            found = True
            if _is_sharp(self._tries(truth._replace(noiseless=True), 1)[0]):
                self._sharp.add(truth)
                yield truth
            else:
                yield from self._centred(truth, self._luck(sharp=False))
        # A flag may have to be 0 or 1, and a correlation means nothing without noise.
        if not found or self._answers(self._start).state not in ("met", "missed"):
            yield from self._centred(self._start, self._luck(sharp=False))

    def _averaged(self, truth: Truth) -> list[Result]:
        # In an experiment of more runs, less of an average is the luck of a pick.
        over_runs = truth.effects == effects_of(None)
        return self._tries(truth._replace(repeats=16), 16) if over_runs else self._tries(truth, 64)

    def _luck(self, *, sharp: bool) -> float:
        """By how many standard deviations its estimates overstate the truth before any mean is moved."""
        noisy = self._averaged(self._start)
        true = self._tries(self._start._replace(noiseless=True), 1) if sharp else noisy
        seen, known = leads(noisy), leads(true, if_alike=not (sharp or self._start.moves))
        return float((seen.mean() - known.mean()) / seen.std()) if len(known) and len(set(seen)) > 1 else 0.0

    def _centred(self, truth: Truth, luck: float) -> list[Truth]:
        """The truth, moved until its estimates lie at the bound on average, but for their `luck`.

        A share of runs, a rank or a pass@k has no other true value. No move may make the claim false.
        """

        def is_true(truth: Truth) -> bool:
            found = leads(self._averaged(truth))
            return bool(len(found) and found.mean() > luck * found.std())

        def turned(way: _Way, distance: float) -> bool:
            return is_true(way.along(truth, distance)) != before

        before, self._work = is_true(truth), 0
        for way in self._ways(truth):
            if turned(way, far := way.steps.clear):
                return [way.along(truth, _edge(partial(turned, way), far, far / 2000)[before])]
        return [] if before else [truth]

    def recentred(self, truth: Truth) -> list[Truth]:
        """Another truth, if it was the move that made the claim true of noisy runs.

        Each run's best step is as high in like arms, but a ratio of two unlike ones depends on the noise.
        """
        results = self._averaged(truth) if truth in self._sharp else []
        if len(found := leads(results)) < 2 or any(len(_deciding(result)) != 1 for result in results):
            return []
        luck, doubt = self._luck(sharp=True), 3 * math.sqrt(2 / len(found))
        return self._centred(truth, luck) if found.mean() > (luck + doubt) * found.std() else []


def _is_sharp(noiseless: Result) -> bool:
    """Whether its estimates lose their doubt with the noise, as a rank or a share of runs does not."""
    intervals = [check.estimate.ends for check in _deciding(noiseless) if check.estimate]
    return all(high - low <= 1e4 * NEGLIGIBLE * max(1, abs(low)) for low, high in filter(None, intervals))
