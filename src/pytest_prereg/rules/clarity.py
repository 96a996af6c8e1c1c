"""Whether a criterion is clearly met or missed, or only came out so within the noise.

A comparison is *in doubt* if some value in its interval would answer it otherwise. Whether the criterion
rests on it is measured: the rule is called again, and given other answers to the comparisons in doubt. So
`not`, `any`, a count, a helper and a decision all need no case of their own.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from itertools import chain, combinations, islice, repeat

from .arrays import Arrays
from .figure import Figure
from .intervals import LEVEL
from .rulebook import Result, Rulebook
from .ties import order
from .trace import Check

MOST_MIXTURES = 32
"""Besides "no" to all and "yes" to all, a rule is given at most this many mixtures of answers."""
_SIGNS = {"<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1), "==": (0,), "!=": (-1, 1), "within": (-1, 0)}
Ends = tuple[float, float]


class Doubt(Enum):
    """Why a comparison could have gone the other way."""

    CROSSES = "its interval crosses the bound"
    NEAR_ZERO = "its interval does not rule out zero, nor show it"
    NO_REJECTION = "a large p-value does not show that there is no effect"
    NO_INTERVAL = "its units give no interval"


def _is_measured(figure: Figure | None) -> bool:
    return figure is not None and (figure.basis is not None or figure.role in ("p-value", "end"))


def is_own(check: Check) -> bool:
    """Whether it compares only numbers that the rule worked out itself, whose error is not known."""
    return not any(map(_is_measured, (check.figure, check.bound_figure, check.center_figure)))


def _plausible(figure: Figure, level: float) -> Ends | None:
    """The true values that a figure leaves plausible. None if its units cannot tell."""
    if figure.is_band:
        return 0.0, 0.0
    if figure.role == "end":  # it stands for its whole interval, which may be by another method or level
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
    if figure.role == "p-value":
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
        if (sign in _SIGNS[check.op]) != check.met:
            return Doubt.NEAR_ZERO if check.against_band or figure.is_band else Doubt.CROSSES
    return None


def _answering(is_open: Callable[[Check], bool], answers: Iterable[bool]) -> Callable[[Check], bool]:
    """Gives the open comparisons these answers in turn, and all others their own."""
    remaining = iter(answers)
    return lambda check: next(remaining, check.met) if is_open(check) else check.met


def _reversing(is_open: Callable[[Check], bool], places: tuple[int, ...]) -> Callable[[Check], bool]:
    """Reverses the open comparisons at these places."""
    reversals = (place in places for place in range(max(places) + 1))
    return lambda check: check.met != (is_open(check) and next(reversals, False))


def _claimed(result: Result, is_open: Callable[[Check], bool]) -> Callable[[Check], bool]:
    """The order that `max` or a sort found is no claim, unless the entry is there to choose."""
    return lambda check: (bool(result.trace.options) or not check.picks) and is_open(check)


def _in_doubt(check: Check) -> bool:
    return doubt(check) is not None


def _gist(result: Result) -> tuple[str, str | None]:
    return result.state, result.trace.decision[0] if result.trace.decision else None


def turns_on(rules: Rulebook, result: Result, runs: Arrays) -> list[Check]:
    """The comparisons in doubt of which each, reversed alone, would change what a criterion gives."""
    may_turn = _claimed(result, _in_doubt)
    doubted = [check for check in result.trace.comparisons if may_turn(check)][:MOST_MIXTURES]
    return [
        check
        for place, check in enumerate(doubted)
        if _gist(rules.call_again(result, runs, _reversing(may_turn, (place,)))) != _gist(result)
    ]


def _otherwise(
    rules: Rulebook, result: Result, runs: Arrays, is_open: Callable[[Check], bool]
) -> Iterator[Result]:
    """The criterion's results under other answers to its open comparisons."""
    may_turn = _claimed(result, is_open)
    if not (size := sum(map(may_turn, result.trace.comparisons))):
        return
    for answer in (False, True):
        yield rules.call_again(result, runs, _answering(may_turn, repeat(answer)))
    mixtures = chain.from_iterable(combinations(range(size), many) for many in range(1, size + 1))
    for places in islice(mixtures, MOST_MIXTURES):
        yield rules.call_again(result, runs, _reversing(may_turn, places))


def is_clear(rules: Rulebook, result: Result, runs: Arrays) -> bool:
    """Whether a criterion that `runs` met or missed would stay so, however its doubts were resolved."""

    def can_be_met(is_open: Callable[[Check], bool]) -> bool:
        return any(other.state == "met" for other in _otherwise(rules, result, runs, is_open))

    if result.state == "met":
        return all(_gist(other) == _gist(result) for other in _otherwise(rules, result, runs, _in_doubt))
    # A miss must be down to an interval: a number of the rule's own cannot show that a claim is false.
    if can_be_met(_in_doubt):
        return False
    if can_be_met(lambda check: not is_own(check)):
        return True
    return not can_be_met(lambda check: _in_doubt(check) or is_own(check)) and can_be_met(lambda check: True)
