"""Whether a criterion is clearly met or missed, or only came out so within the noise.

A comparison is *in doubt* if some value in its interval would answer it otherwise. Whether the criterion
rests on it is measured: the rule is called again, and given other answers to the comparisons in doubt. So
`not`, `any`, a count, a helper and a decision all need no case of their own.
"""

import math
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import cache
from itertools import chain, combinations, count, islice
from operator import eq

from .arrays import Arrays
from .figure import SIGNS, End, Ends, Figure, PValue
from .intervals import LEVEL
from .rulebook import Result, Rulebook
from .ties import order
from .trace import Check, Predicate

MOST_MIXTURES = 32
"""Besides "no" to all and "yes" to all, a rule is given at most this many mixtures of answers."""


class Doubt(Enum):
    """Why a comparison could have gone the other way."""

    CROSSES = "its interval crosses the bound"
    NEAR_ZERO = "its interval does not rule out zero, nor show it"
    NO_REJECTION = "a large p-value does not show that there is no effect"
    NO_INTERVAL = "its units give no interval"


def _is_measured(figure: Figure | None) -> bool:
    return figure is not None and (figure.basis is not None or isinstance(figure, PValue | End))


def is_own(check: Check) -> bool:
    """Whether it compares only numbers that the rule worked out itself, whose error is not known."""
    return not any(map(_is_measured, (check.figure, check.bound_figure, check.center_figure)))


def _plausible(figure: Figure, level: float) -> Ends | None:
    """The true values that a figure leaves plausible. None if its units cannot tell."""
    if figure.is_band:
        return 0.0, 0.0
    if figure.is_end:  # it stands for its whole interval, which may be by another method or level
        ends = figure.estimate.ends()
        low, high = ends if isinstance(ends, tuple) else (-math.inf, math.inf)
        return (figure.value, high) if figure.value <= figure.estimate.value else (low, figure.value)
    ends = figure.ends(level)
    if isinstance(ends, tuple):
        return ends
    return (figure.value, figure.value) if ends is None else None


def _plausible_gap(figure: Figure, other: Figure) -> Ends | None:
    """The same for the difference of two figures."""
    joined = figure.basis and other.basis and math.isfinite(figure.value - other.value)
    if joined and (gap := figure - other).basis:
        return _plausible(gap, LEVEL)
    first, second = _plausible(figure, LEVEL), _plausible(other, LEVEL)
    return (first[0] - second[1], first[1] - second[0]) if first and second else None


def _doubt_of_a_claim(check: Check, figure: Figure) -> Doubt | None:
    """`above` and `below` are met by the whole interval. A miss is sure if none of it would meet them."""
    if check.met:
        return None
    low, high = _plausible(figure, check.level or LEVEL) or (-math.inf, math.inf)
    side, far_end = (1, high) if check.op == "above" else (-1, low)
    return Doubt.CROSSES if order(far_end, check.bound, figure.slack) == side else None


def doubt(check: Check) -> Doubt | None:
    """None if the comparison would go as it did for every plausible value, or a test rejects either way."""
    if (figure := check.figure) is None or is_own(check):
        return None
    if isinstance(figure, PValue):
        rejects = check.op in (("<", "<=") if check.met else (">", ">="))
        refuted = figure.opposite_p is not None and figure.opposite_p < (1 - LEVEL) / 2
        return None if rejects or refuted else Doubt.NO_REJECTION
    if check.end is not None:
        return _doubt_of_a_claim(check, figure)

    within = check.op == "within"
    other = check.center_figure if within else check.bound_figure
    if other is None:
        ends, origin = _plausible(figure, LEVEL), (check.center or 0.0) if within else float(check.bound)
    else:
        ends, origin = _plausible_gap(figure, other), 0.0
    if ends is None:
        return Doubt.NO_INTERVAL
    for value in (*ends, min(max(origin, ends[0]), ends[1])):
        if within:
            sign = order(abs(value - origin), 0.0 if check.against_band else check.bound, figure.slack)
        else:
            sign = order(value, origin, figure.slack + (other.slack if other is not None else 0.0))
        if (sign in SIGNS[check.op]) != check.met:
            return Doubt.NEAR_ZERO if check.against_band or figure.is_band else Doubt.CROSSES
    return None


class _Reruns:
    """What a criterion gives on the same runs when some of its comparisons are answered otherwise."""

    def __init__(self, rules: Rulebook, result: Result, runs: Arrays) -> None:
        self._rules, self._result, self._runs = rules, result, runs
        self.in_doubt = cache(lambda check: doubt(check) is not None)
        self._made = [] if result.trace.lenient else [result]

    def open_among(self, checks: Iterable[Check], is_open: Predicate) -> list[Check]:
        return [check for check in checks if self._is_claimed(check) and is_open(check)]

    def _is_claimed(self, check: Check) -> bool:
        """The order that `max` or a sort found is no claim, unless the entry is there to choose."""
        return not check.picks or bool(self._result.trace.options)

    def given(self, is_open: Predicate, answer: bool | tuple[int, ...]) -> Result:
        """The result if each open comparison gets `answer`, or if those at some places are reversed."""

        def answering() -> Predicate:
            places = count()

            def of(check: Check) -> bool:
                if not (self._is_claimed(check) and is_open(check)):
                    return check.met
                return answer if isinstance(answer, bool) else check.met != (next(places) in answer)

            return of

        # A rule is a pure function, so a call that was given the same answers need not be made again.
        for made in self._made:
            if all(map(eq, map(answering(), made.trace.comparisons), made.trace.answers)):
                return made
        self._made.append(self._rules.call(self._result.criterion, self._runs, answer=answering()))
        return self._made[-1]

    def otherwise(self, is_open: Predicate) -> Iterator[Result]:
        """The results under other answers to the open comparisons."""
        if size := len(self.open_among(self._result.trace.comparisons, is_open)):
            mixtures = chain.from_iterable(combinations(range(size), many) for many in range(1, size + 1))
            yield from (self.given(is_open, answer) for answer in (False, True))
            yield from (self.given(is_open, places) for places in islice(mixtures, MOST_MIXTURES))

    def can_be_met(self, is_open: Predicate) -> bool:
        return any(other.state == "met" for other in self.otherwise(is_open))


def _gist(result: Result) -> tuple[str, str | None]:
    return result.state, result.trace.decision[0] if result.trace.decision else None


def turns_on(rules: Rulebook, result: Result, runs: Arrays) -> list[Check]:
    """The comparisons in doubt of which each, reversed alone, would change what a criterion gives."""
    reruns = _Reruns(rules, result, runs)
    doubted = reruns.open_among(result.trace.comparisons, reruns.in_doubt)[:MOST_MIXTURES]
    return [
        check
        for place, check in enumerate(doubted)
        if _gist(reruns.given(reruns.in_doubt, (place,))) != _gist(result)
    ]


def is_clear(rules: Rulebook, result: Result, runs: Arrays) -> bool:
    """Whether a criterion that `runs` met or missed would stay so, however its doubts were resolved."""
    reruns = _Reruns(rules, result, runs)
    if result.state == "met":
        return all(_gist(other) == _gist(result) for other in reruns.otherwise(reruns.in_doubt))
    # A miss must be down to an interval: a number of the rule's own cannot show that a claim is false.
    if reruns.can_be_met(reruns.in_doubt):
        return False
    if reruns.can_be_met(lambda check: not is_own(check)):
        return True
    if reruns.can_be_met(lambda check: reruns.in_doubt(check) or is_own(check)):
        return False
    return reruns.can_be_met(lambda check: True)
