"""Methods that go by order alone, for values whose scale differs from one data set to the next.

Numbers that differ only by rounding are tied, and ties share their ranks.
"""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from ..errors import Incomplete, RuleError, listing
from ..plan.kinds import FLAG, GRADE
from ..rules.arguments import Measure, Runs
from ..rules.arrays import Scale
from ..rules.figure import Figure, PValue
from ..rules.intervals import Derived, Linear, Term, counted
from ..rules.reach import Reach, clopper_pearson, normal_quantile
from ..rules.sample import DERIVED, Sample
from ..rules.ties import TIE
from ..rules.trace import refuse
from .samples import Alternative, Samples, Test, check_alternative, one_of, require_own_values, require_runs
from .signs import sign_flip_tails
from .strata import by_stratum

Best = Literal["highest", "lowest"]
MOST_PAIRS = 20_000
"""Of one arm's unit with another's, in all strata, that are compared one by one.

Beyond, sorting is quicker.
"""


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


def _pairs(
    method: str, runs: Runs, column: Measure, arm: str, other: str
) -> tuple[Samples, np.ndarray, np.ndarray]:
    """Two paired arms, their differences with ties as 0, and how far rounding may have moved each."""
    samples = Samples(method, runs, column, [arm, other], paired=True)
    first, second = samples.each
    require_own_values(method, first)
    differences, margins = first.values - second.values, _margins(first.values, second.values)
    differences[np.abs(differences) <= margins] = 0
    if not differences.any():
        raise samples.none(f"the arms are tied on all {counted([len(differences)], first.noun)}")
    return samples, differences, margins


def wilcoxon(
    runs: Runs, column: Measure, arm: str, other: str, *, alternative: Alternative | None = None
) -> Test:
    """Whether `arm` tends to be above `other`, by the signed ranks of their differences. Ties are dropped."""
    check_alternative(alternative)
    samples, differences, margins = _pairs("Wilcoxon test", runs, column, arm, other)
    sizes = np.abs(differences)
    signed_ranks = np.sign(differences) * (_beaten(sizes, sizes[sizes > 0], margins) + 0.5)
    tails = sign_flip_tails(samples.each[0].by_cluster(2 * signed_ranks))
    statistic = samples.figure("sum of the positive ranks", signed_ranks.clip(min=0).sum())
    return Test(samples.estimate, samples.p(alternative, *tails), statistic)


def mcnemar(
    runs: Runs, column: Measure, arm: str, other: str, *, alternative: Alternative | None = None
) -> Test:
    """Whether `arm` has a 1 where `other` has a 0 more often than the reverse."""
    check_alternative(alternative)
    samples, differences, _ = _pairs("McNemar test", runs, column, arm, other)
    first = samples.each[0]
    if any(sample.scale.kind != FLAG for sample in samples.each):
        if first.scale.declared:
            kind = f"{first.origin.measure} is {first.scale.kind.words}"
            raise refuse(RuleError(f"a McNemar test needs flags, and {kind}. Use `stats.wilcoxon`."))
        raise samples.none("it needs values that are all 0 or 1")
    samples.require_exchangeable()
    rows = math.lcm(*((sample.panel and sample.panel.trials) or 1 for sample in samples.each))
    tails = sign_flip_tails(samples.each[0].by_cluster(differences * rows))
    statistic = samples.figure("pairs won less pairs lost", differences.sum())
    return Test(samples.estimate, samples.p(alternative, *tails), statistic)


def _ranks(runs: Runs, column: Measure, among: Iterable[str]) -> dict[str, Sample]:
    """Each arm's rank on each unit, from 1 for the highest value."""
    require_runs(runs, column)
    arms = list(among) if isinstance(among, Iterable) and not isinstance(among, str) else []
    if len(arms) < 2 or len(set(arms)) < len(arms):
        raise refuse(RuleError(f"among lists two or more distinct arms, not {among!r:.60}."))
    samples = runs._samples(column, sorted(arms))
    if samples[0].is_jackknifed:
        require_own_values("rank", samples[0])
    for sample in samples[1:]:
        if not sample.lines_up_with(samples[0]):
            raise refuse(
                Incomplete(
                    f"ranks need every arm on every {sample.noun}, and {sample.arm} and {samples[0].arm} "
                    "differ in theirs"
                )
            )
    cells = np.array([sample.cells for sample in samples])
    return {sample.arm: sample.holding(_beats(cells, sample.cells).sum(axis=0) + 0.5) for sample in samples}


def mean_rank(runs: Runs, column: Measure, arm: str, *, among: Iterable[str], best: Best) -> Figure:
    """An arm's rank among others, averaged over the units. 1 is the best."""
    one_of("best", best, ("highest", "lowest"))
    ranks = _ranks(runs, column, among)
    if arm not in ranks:
        raise refuse(RuleError(f"{arm!r} is not among {listing(ranks)}. Add it to that list."))
    rank = ranks[arm] if best == "highest" else ranks[arm].holding(len(ranks) + 1 - ranks[arm].cells)
    # As a share of the way from first to last, so that an arm which always wins still has an interval.
    places = len(ranks) - 1
    share = runs._estimate(
        column, [rank.holding((rank.cells - 1) / places, DERIVED, lambda: Scale(GRADE))], None
    )
    return (1 + places * share).named(f"mean rank of {len(ranks)} ({best} first) in {share.label}")


def friedman(runs: Runs, column: Measure, *, among: Iterable[str]) -> Test:
    """Whether some of the arms tend to rank above others. It does not say which.

    Its estimate is the gap between the mean ranks of the two arms that are furthest apart.
    """
    from scipy.special import chdtrc

    ranks = _ranks(runs, column, among)
    label, first = runs._label(column, listing(ranks)), next(iter(ranks.values()))
    require_own_values("Friedman test", first)
    centred = first.by_cluster(np.array([rank.values for rank in ranks.values()]).T - (len(ranks) + 1) / 2)
    if len(centred) < 5 or not centred.any():  # with fewer, the statistic is far from chi-square
        reason = (
            "the arms are always tied"
            if len(centred) >= 5
            else f"it needs 5 of {first.axes[0].noun}, and has {len(centred)}"
        )
        raise refuse(Incomplete(f"no Friedman test for {label}: {reason}"))
    # In this form the statistic is corrected for ties, and holds for clusters.
    statistic = (len(ranks) - 1) * (centred.sum(axis=0) ** 2).sum() / (centred**2).sum()
    ordered = sorted(ranks.values(), key=lambda rank: rank.mean)
    spread = Linear(Term(1, ordered[-1]), Term(-1, ordered[0]))
    pairs = math.comb(len(ranks), 2)  # of which this is the widest, so its interval must hold for all
    estimate = Figure(
        f"widest gap in mean ranks of {label}",
        ordered[-1].mean - ordered[0].mean,
        basis=Derived(spread, lambda level: spread.reach(1 - (1 - level) / pairs)),
    )
    return Test(
        estimate,
        PValue(f"p (Friedman test) of {label}", chdtrc(len(ranks) - 1, statistic), about=estimate),
        Figure(f"Friedman's chi-square of {label}", statistic, about=estimate),
    )


def improvement(runs: Runs, column: Measure, arm: str, other: str, *, strata: str | None = None) -> Figure:
    """The chance that a run of `arm` has a higher value than a run of `other`. A tie counts as half.

    With `strata`, runs meet only within each level of that key, and the chances are averaged. Over a key,
    it is the share of that key's levels on which `arm` is the higher.
    """
    require_runs(runs, column)
    first, second = runs._two(column, arm, other, None)
    if first.is_jackknifed:
        require_own_values("chance of improvement", first)
    label = f"chance of a higher {runs._label(column, f'{arm} than {other}')}"
    if first.over and strata is None:
        first, second = runs._two(column, arm, other, True)
        wins = _beats(first.cells, second.cells)
        scale = Scale(FLAG, single=True)
        flags = [
            sample.holding(1.0 * (wins == won), DERIVED, lambda: scale)
            for sample, won in ((first, 1), (second, 0))
        ]
        share = ((1 + runs._estimate(column, flags, True)) / 2).named(label)
        share.samples = {arm: first.holding(wins).values}
        return share
    if strata is None:
        ours, theirs = first.values[:, None], second.values[:, None]
    else:
        ours, theirs = by_stratum(runs, column, [arm, other], strata)
        label += f", within {strata}"

    # Each run's share of wins, averaged over the strata. Their spread gives DeLong's variance.
    if ours.size * len(theirs) <= MOST_PAIRS:
        wins = _beats(ours[:, None], theirs[None]).mean(axis=2)
        won, lost = wins.mean(axis=1), wins.mean(axis=0)
    else:
        strata_of_both = list(zip(ours.T, theirs.T, strict=True))
        won = np.mean([_beaten(a, b, _margins(a)) for a, b in strata_of_both], axis=0) / len(theirs)
        lost = 1 - np.mean([_beaten(b, a, _margins(b)) for a, b in strata_of_both], axis=0) / len(ours)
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

    return Figure(label, chance, basis=Derived(linear, reach))
