"""Methods that go by order alone, for values whose scale differs from one data set to the next.

Numbers that differ only by rounding are tied, and ties share their ranks.
"""

import math
from collections.abc import Iterable

import numpy as np

from ..errors import Incomplete, listing
from ..plan.kinds import FLAG, GRADE
from ..rules.arguments import Measure, Runs, sampler_of
from ..rules.arrays import Scale
from ..rules.figure import Figure, PValue
from ..rules.intervals import Basis, Linear, Reach, Term, clopper_pearson, counted, normal_quantile
from ..rules.sample import Sample
from ..rules.selection import Sampler
from ..rules.ties import TIE
from ..rules.trace import refuse
from .samples import BESTS, Alternative, Best, Samples, Test, by_stratum, one_of, require_own_values

MOST_FLIPPED_EXACTLY = 50
"""Scores of differing sizes whose signs are flipped. With more, their sum is close to normal."""
FINEST = 200
"""Larger or fractional scores are rounded to whole numbers up to this. Any scores give a valid test."""


def _beats(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """1 where a value is above the other, ½ where they are tied, and 0 where it is below."""
    margin = TIE * np.nan_to_num(np.minimum(np.abs(values), np.abs(others)), posinf=0)
    return ((values > others + margin).astype(float) + (values >= others - margin)) / 2


def _beaten(values: np.ndarray, others: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """How many of `others` each value is above. One within its margin counts as half."""
    others = np.sort(others)
    return (others.searchsorted(values - margins) + others.searchsorted(values + margins, "right")) / 2


def _margins(*values: np.ndarray) -> np.ndarray:
    return TIE * np.nan_to_num(np.abs(values).max(axis=0), posinf=0)


def _share_beaten(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each unit, the share of the other arm's that it beats. Both arrays are units × strata."""
    return sum(map(_beaten, values.T, others.T, _margins(values).T), np.zeros(len(values))) / others.size


def _sign_flip_tails(scores: np.ndarray) -> tuple[float, float]:
    """The chances of a sum at most the scores', and of one at least as large, if each sign is by chance."""
    from scipy.special import bdtr, ndtr

    scores = scores[np.abs(scores) > 1e-9]
    sizes, n = np.abs(scores), len(scores)
    if not n:
        return 1.0, 1.0
    if np.ptp(sizes) <= 1e-9:
        positive = int((scores > 0).sum())
        return float(bdtr(positive, n, 0.5)), float(bdtr(n - positive, n, 0.5))
    if n > MOST_FLIPPED_EXACTLY:
        z = scores.sum() / math.sqrt(scores @ scores)
        return float(ndtr(z)), float(ndtr(-z))
    if sizes.max() > FINEST or not np.allclose(sizes, sizes.round()):
        sizes = sizes * (FINEST / sizes.max())
    whole = sizes.round().astype(int)
    # ways[s] counts the subsets of the scores that add up to s.
    ways = np.zeros(whole.sum() + 1)
    ways[0] = 1
    for size in whole.tolist():
        ways[size:] = ways[size:] + ways[: len(ways) - size]
    seen = whole[scores > 0].sum()
    return float(ways[: seen + 1].sum() / 2**n), float(ways[seen:].sum() / 2**n)


def _differences(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """The differences of two paired arms, with ties as 0, and how far rounding may have moved each."""
    first, second = samples.each
    require_own_values(samples.method, first)
    differences, margins = first.values - second.values, _margins(first.values, second.values)
    differences[np.abs(differences) <= margins] = 0
    if not differences.any():
        raise samples.none(f"the arms are tied on all {counted([len(differences)], first.noun)}")
    return differences, margins


def wilcoxon(
    runs: Runs, column: Measure, arm: str, other: str, *, alternative: Alternative | None = None
) -> Test:
    """Wilcoxon's test of whether `arm` tends to be above `other`, by the signed ranks of their differences.

    Tied pairs are dropped, and it is exact for up to 50 others. Its statistic is the sum of positive ranks.
    """
    samples = Samples("Wilcoxon test", runs, column, [arm, other], True, alternative)
    differences, margins = _differences(samples)
    sizes = np.abs(differences)
    signed_ranks = np.sign(differences) * (_beaten(sizes, sizes[sizes > 0], margins) + 0.5)
    tails = _sign_flip_tails(samples.each[0].by_cluster(2 * signed_ranks))
    statistic = samples.figure("sum of the positive ranks", signed_ranks.clip(min=0).sum())
    return Test(samples.estimate, samples.p(*tails), statistic)


def mcnemar(
    runs: Runs, column: Measure, arm: str, other: str, *, alternative: Alternative | None = None
) -> Test:
    """McNemar's exact test of whether `arm` has a 1 where `other` has a 0 more often than the reverse.

    It needs flags. Its statistic is the pairs won less the pairs lost.
    """
    samples = Samples("McNemar test", runs, column, [arm, other], True, alternative)
    differences, first = _differences(samples)[0], samples.each[0]
    if any(sample.scale.kind != FLAG for sample in samples.each):
        if first.scale.declared:
            kind = f"{first.origin.measure} is {first.scale.kind.words}"
            raise refuse(f"a McNemar test needs flags, and {kind}. Use `stats.wilcoxon`.")
        raise samples.none("it needs values that are all 0 or 1")
    samples.require_exchangeable()
    rows = math.lcm(*((sample.panel and sample.panel.trials) or 1 for sample in samples.each))
    tails = _sign_flip_tails(first.by_cluster(differences * rows))
    statistic = samples.figure("pairs won less pairs lost", differences.sum())
    return Test(samples.estimate, samples.p(*tails), statistic)


def _ranks(sampler: Sampler, among: Iterable[str]) -> dict[str, Sample]:
    """Each arm's rank on each unit, from 1 for the highest value."""
    arms = list(among) if isinstance(among, Iterable) and not isinstance(among, str) else []
    if len(arms) < 2 or len(set(arms)) < len(arms):
        raise refuse(f"among lists two or more distinct arms, not {among!r:.60}.")
    first, *_ = samples = sampler.each(*sorted(arms))
    require_own_values("rank", first, may_be_crossed=True)
    if odd := [sample.arm for sample in samples if not sample.lines_up_with(first)]:
        problem = f"ranks need every arm on every {first.noun}, and {odd[0]} and {first.arm} differ in theirs"
        raise refuse(problem, Incomplete)
    cells = np.array([sample.cells for sample in samples])
    return {sample.arm: sample.holding(_beats(cells, sample.cells).sum(axis=0) + 0.5) for sample in samples}


def mean_rank(runs: Runs, column: Measure, arm: str, *, among: Iterable[str], best: Best) -> Figure:
    """An arm's rank `among` some arms that include it, averaged over the units.

    Rank 1 is the best, which `best` says is the "highest" or the "lowest". Every arm needs every unit.
    """
    one_of("best", best, BESTS)
    ranks = _ranks(sampler := sampler_of(runs, column), among)
    if arm not in ranks:
        raise refuse(f"{arm!r} is not among {listing(ranks)}. Add it to that list.")
    # As a share of the way from first to last, so that an arm which always wins still has an interval.
    places = len(ranks) - 1
    behind = ranks[arm].cells - 1 if best == "highest" else len(ranks) - ranks[arm].cells
    share = sampler.estimate([ranks[arm].holding(behind / places, Scale(GRADE))])
    return (1 + places * share).named(f"mean rank of {len(ranks)} ({best} first) in {share.label}")


def friedman(runs: Runs, column: Measure, *, among: Iterable[str]) -> Test:
    """Friedman's test of whether some of the arms in `among` tend to rank above others.

    It does not say which, and it needs five units. Its statistic is the chi-square, corrected for ties, and
    its estimate is the widest gap between two mean ranks.
    """
    from scipy.special import chdtrc

    ranks = _ranks(sampler := sampler_of(runs, column), among)
    label, first = sampler.label(listing(ranks)), next(iter(ranks.values()))
    require_own_values("Friedman test", first)
    centred = first.by_cluster(np.array([rank.values for rank in ranks.values()]).T - (len(ranks) + 1) / 2)
    if len(centred) < 5:  # with fewer, the statistic is far from chi-square
        reason = f"it needs 5 of {first.axes[0].noun}, and has {len(centred)}"
        raise refuse(f"no Friedman test for {label}: {reason}", Incomplete)
    if not centred.any():
        raise refuse(f"no Friedman test for {label}: the arms are always tied", Incomplete)
    # In this form the statistic is corrected for ties, and holds for clusters.
    statistic = (len(ranks) - 1) * (centred.sum(axis=0) ** 2).sum() / (centred**2).sum()
    ordered = sorted(ranks.values(), key=lambda rank: rank.mean)
    spread = Linear(Term(1, ordered[-1]), Term(-1, ordered[0]))
    pairs = math.comb(len(ranks), 2)  # of which this is the widest, so its interval must hold for all
    basis = Basis(spread, lambda level: spread.reach(1 - (1 - level) / pairs))
    estimate = Figure(f"widest gap in mean ranks of {label}", ordered[-1].mean - ordered[0].mean, basis=basis)
    p = PValue(f"p (Friedman test) of {label}", chdtrc(len(ranks) - 1, statistic), about=estimate)
    return Test(estimate, p, Figure(f"Friedman's chi-square of {label}", statistic, about=estimate))


def improvement(runs: Runs, column: Measure, arm: str, other: str, *, strata: str | None = None) -> Figure:
    """The chance that a run of `arm` has a higher value than a run of `other`. A tie counts as half.

    With `strata`, a key or factor, runs meet only within each of its levels, and the chances are averaged.
    The interval comes from DeLong's variance. Under `over`, it is the share of levels on which `arm` is the
    higher, with the interval of paired flags::

        assert stats.improvement(runs, "score", "ours", "forest", strata="data").above(0.5)
    """
    sampler = sampler_of(runs, column)
    by_level = sampler.selection.over is not None and strata is None
    first, second = sampler.two(arm, other, by_level or None)
    require_own_values("chance of improvement", first, may_be_crossed=True)
    label = f"chance of a higher {sampler.label(f'{arm} than {other}')}"
    if by_level:
        wins, flag = _beats(first.cells, second.cells), Scale(FLAG, single=True)
        flags = [first.holding(1.0 * (wins == 1), flag), second.holding(1.0 * (wins == 0), flag)]
        share = ((1 + sampler.estimate(flags, True)) / 2).named(label)
        share.samples = {arm: first.holding(wins).values}
        return share
    if strata is None:
        ours, theirs = first.values[:, None], second.values[:, None]
    else:
        ours, theirs = by_stratum(runs, column, [arm, other], strata)
        label += f", within {strata}"

    # Each run's share of wins, averaged over the strata. Their spread gives DeLong's variance.
    won, lost = _share_beaten(ours, theirs), 1 - _share_beaten(theirs, ours)
    linear = Linear(Term(1, first.holding(won), apart=True), Term(1, second.holding(lost), apart=True))
    chance = min(1.0, float(won.mean()))

    def reach(level: float) -> Reach:
        from scipy.special import expit, logit

        # The runs are worth no more trials than they would be if the arms were alike.
        most = ours.shape[1] * 3 * len(ours) * len(theirs) / (len(ours) + len(theirs) + 1)
        t_reach = linear.t_reach(level).up
        if not (t_reach and 0 < chance < 1):
            return clopper_pearson(chance, most, level)
        worth = chance * (1 - chance) * (normal_quantile(level) / t_reach) ** 2
        exact = clopper_pearson(chance, min(most, worth), level)
        # On the scale of log odds it is narrower, but near 0 or 1, where one lost run would spoil it.
        low, high = expit(logit(chance) + np.array([-1, 1]) * t_reach / (chance * (1 - chance))).tolist()
        return Reach(min(exact.down, chance - low), min(exact.up, high - chance))

    return Figure(label, chance, basis=Basis(linear, reach))
