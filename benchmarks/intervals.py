"""How often `above` and `below` pass a false claim, and a true one: python benchmarks/intervals.py

A claim is false at its bound when the bound is the true value. For power, the bound is 2.8 true standard
errors under it, where a test that knew the true error of a normal estimate would pass 80% of the time.
"""

import argparse
import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import expit, ndtr, ndtri

from pytest_prereg import Figure, Runs, stats
from pytest_prereg.plan.kinds import GRADE, Kind, guess_kind
from pytest_prereg.rules.arrays import Panel, Query, Scale, all_flags

Random = np.random.Generator
Case = tuple[str, float, Callable[[Random], Figure]]
"""A name, the true value, and a function that makes one experiment's figure."""


def runs_of(
    sizes: np.ndarray | None = None, first_seed_of_b: int = 0, kind: Kind | None = None, **arms: np.ndarray
) -> Runs:
    """Runs from an array for each arm: of seeds, or of seeds × questions in passages of these sizes.

    With no `kind`, it is as for a plan that names none.
    """

    def units(arm: str) -> tuple[int, ...]:
        first = first_seed_of_b if arm == "b" else 0
        return tuple(range(first, first + len(arms[arm])))

    def panel(query: Query) -> Panel:
        assert query.over
        assert sizes is not None
        values, names = arms[query.arm], (tuple(range(sizes.sum())), tuple(range(len(sizes))))
        if query.over.seeds:
            return Panel(values, units(query.arm), *names, sizes, int(all_flags(values)))
        return Panel(values.mean(axis=0, keepdims=True), (), *names, sizes, len(values) * all_flags(values))

    @cache
    def scale(query: Query) -> Scale:
        values = arms[query.arm]
        return Scale(kind or guess_kind(values), kind is not None, single=values.size == values.shape[-1])

    arrays: Any = SimpleNamespace(
        plan=SimpleNamespace(unit_name="seed", seeded=True),
        units=units,
        values=lambda query: arms[query.arm],
        panel=panel,
        scale=scale,
        line_up=lambda queries: True,
    )
    return Runs(arrays)


def mean(draw: Callable[[Random, int], np.ndarray], n: int, random: Random) -> Figure:
    return runs_of(a=draw(random, n)).mean("x", "a")


def apart(n: int, m: int, spread: float, random: Random) -> Figure:
    return runs_of(None, n, a=random.normal(0, spread, n), b=random.normal(0, 1, m)).compare("x", "a", "b")


def pairs(n: int, m: int, random: Random, call: str = "compare") -> Figure:
    shared = random.normal(10, 2, n)
    runs = runs_of(a=shared + random.normal(size=n), b=shared[:m] + random.normal(size=m))
    return getattr(runs, call)("x", "a", "b")  # type: ignore[no-any-return]


def flags(chance: float, random: Random, n: int) -> np.ndarray:
    return (random.random(n) < chance).astype(float)


def flags_apart(p: float, q: float, n: int, m: int, random: Random) -> Figure:
    return runs_of(None, n, a=flags(p, random, n), b=flags(q, random, m)).compare("x", "a", "b")


def paired_flags(won: float, lost: float, lots: np.ndarray, sizes: np.ndarray | None = None) -> Runs:
    return runs_of(sizes, a=1.0 * (lots < won), b=1.0 * (lots > 1 - lost))


def flag_pairs(won: float, lost: float, n: int, random: Random) -> Figure:
    return paired_flags(won, lost, random.random(n)).compare("x", "a", "b")


def evaluation(
    sizes: np.ndarray, seeds: int, seed_spread: float, keys: tuple[str, ...], random: Random
) -> Figure:
    """Two equal models. Each has its own luck with each passage, question and seed."""

    def effects(spread: float) -> np.ndarray:
        return np.repeat(random.normal(0, spread, len(sizes)), sizes) + random.normal(0, spread, sizes.sum())

    difficulty = 1 + effects(1)
    chances = (expit(difficulty + effects(0.5) + random.normal(0, seed_spread, (seeds, 1))) for _ in "ab")
    a, b = (1.0 * (random.random(chance.shape) < chance) for chance in chances)
    return runs_of(sizes, a=a, b=b).over(*keys, clusters="passage").compare("x", "a", "b")


def clustered(sizes: np.ndarray, spread: float, random: Random) -> Figure:
    values = np.repeat(random.normal(0, spread, len(sizes)), sizes) + random.normal(size=(1, sizes.sum()))
    return runs_of(sizes, a=values).over("question", clusters="passage").mean("x", "a")


def clustered_flags(chance: float, correlation: float, sizes: np.ndarray, random: Random) -> Figure:
    weight = 1 / correlation - 1
    chances = np.repeat(random.beta(chance * weight, (1 - chance) * weight, len(sizes)), sizes)
    values = 1.0 * (random.random((1, sizes.sum())) < chances)
    return runs_of(sizes, a=values).over("question", clusters="passage").mean("x", "a")


def attempts(n: int, seeds: int, unsolvable: float, right: float, random: Random) -> np.ndarray:
    """Seeds × questions. A few questions always go wrong, and the others by chance."""
    return (random.random((seeds, n)) < right) * flags(1 - unsolvable, random, n)


def near_ceiling(design: tuple[int, int, float, float], claim: str, random: Random) -> Figure:
    n, seeds, _, right = design
    runs = runs_of(np.ones(n, int), a=attempts(*design, random), b=attempts(n, seeds, 0, right, random))
    questions = runs.over("seed", "question") if claim == "crossed" else runs.over("question")
    if claim == "compare":
        return questions.compare("x", "a", "b")
    if claim == "ratio":
        return questions.ratio("x", "a", "b")
    return questions.mean(stats.pass_at("x", k=2) if claim == "pass@2" else "x", "a")


def failing_passages(n: int, size: int, seeds: int, claim: str, random: Random) -> Figure:
    """Three passages in a hundred always go wrong for one model. Both slip on one answer in a hundred."""
    a, b = (attempts(n * size, seeds, 0, 0.99, random) for _ in "ab")
    runs = runs_of(np.full(n, size), a=a * np.repeat(flags(0.97, random, n), size), b=b)
    questions = runs.over("question", clusters="passage")
    return questions.compare("x", "a", "b") if claim == "compare" else questions.mean("x", "a")


def mostly_tied(won: float, lost: float, n: int, random: Random) -> Figure:
    runs = paired_flags(won, lost, random.random((1, n)), np.ones(n, int))
    return stats.improvement(runs.over("question"), "x", "a", "b")


def improvement(n: int, shift: float, random: Random) -> Figure:
    return stats.improvement(runs_of(a=random.normal(shift, 1, n), b=random.normal(size=n)), "x", "a", "b")


def rare_harm(n: int, random: Random) -> Figure:
    """Grades, of which the rare ones hold nearly all the harm."""
    grades = np.maximum(flags(0.01, random, n), 0.1 * flags(0.02, random, n))
    return runs_of(kind=GRADE, a=grades).mean("x", "a")


def score_if_converged(n: int, random: Random) -> Figure:
    runs = runs_of(converged=flags(0.85, random, n), score=random.normal(70, 1, n))
    return runs.mean(lambda runs, _: runs.values("x", "converged") * runs.values("x", "score"), "score")


def arithmetic(formula: Callable[..., Any], n: int, random: Random) -> Figure:
    """Three means of 10 on the same seeds. The divisor is known only to a fifth or so."""
    shared, spread = random.normal(0, 1, n), 1.2 * n**0.5
    a, b, c = (10 + shared + random.normal(0, sd, n) for sd in (1, spread, 1))
    runs = runs_of(a=a, b=b, c=c / 10)
    return formula(*(runs.mean("x", arm) for arm in "abc"))  # type: ignore[no-any-return]


def flag_ratio(p: float, q: float, n: int, random: Random) -> Figure:
    return runs_of(None, n, a=flags(p, random, n), b=flags(q, random, n)).ratio("x", "a", "b")


def median(n: int, m: int, random: Random) -> Figure:
    """Runs of which one in ten collapses. The second arm, if any, is like the first and has other seeds."""
    a, b = (random.normal(size=size) - 20 * flags(0.1, random, size) for size in (n, m))
    return runs_of(None, n, a=a, b=b).median("x", "a", "b" if m else None)


def cases() -> Iterator[Case]:
    for n in (3, 10, 50):
        yield f"mean of {n} seeds", 0, partial(mean, lambda random, n: random.normal(size=n), n)
    for n, m, spread in [
        (3, 3, 1),
        (3, 3, 4),
        (3, 5, 2),
        (3, 10, 1.5),
        (3, 50, 0.5),
        (4, 50, 0.5),
        (5, 20, 4),
        (50, 50, 3),
    ]:
        yield f"{n} seeds against {m} others, spreads {spread} to 1", 0, partial(apart, n, m, spread)
    for n, m in [(3, 3), (10, 10), (50, 50), (5, 3), (10, 9), (20, 10)]:
        yield f"{n} seeds against {m} of the same", 0, partial(pairs, n, m)
    yield "ratio of 5 paired seeds", 1, partial(pairs, 5, 5, call="ratio")
    for chance, n in [(0.5, 10), (0.95, 3), (0.9, 30), (0.05, 50), (0.002, 2000), (0.99, 2000)]:
        yield f"proportion {chance} of {n}", chance, partial(mean, partial(flags, chance), n)
    for p, q, n, m in [(0.5, 0.5, 20, 20), (0.95, 0.8, 10, 50), (0.01, 0.002, 2000, 2000)]:
        yield f"proportions {p} of {n} and {q} of {m}", p - q, partial(flags_apart, p, q, n, m)
    for won, lost, n in [
        (0.66, 0.34, 6),
        (0.3, 0.3, 12),
        (0.2, 0.05, 30),
        (0.02, 0.02, 200),
        (0.1, 0.1, 50),
        (0.1, 0.01, 50),
        (0.003, 0.001, 2000),
        (0.1, 0.08, 2000),
    ]:
        yield f"{n} pairs, {won} won and {lost} lost", won - lost, partial(flag_pairs, won, lost, n)
    even, few = np.full(100, 20), np.full(4, 20)
    uneven, lopsided = np.geomspace(2, 100, 30).astype(int), np.array([100, 20, 10, 5, 5, 5, 2, 2])
    for name, sizes in [("4 even", few), ("30 uneven", uneven), ("8 lopsided", lopsided), ("100 even", even)]:
        yield f"mean of {name} clusters", 0, partial(clustered, sizes, 1)
    for chance, correlation, sizes in [
        (0.7, 0.2, even),
        (0.7, 0.2, uneven),
        (0.01, 0.01, even),
        (0.01, 0.5, even),
        (0.95, 0.3, uneven),
    ]:
        name = f"proportion {chance} in {len(sizes)} clusters, correlation {correlation}"
        yield name, chance, partial(clustered_flags, chance, correlation, sizes)
    for sizes, seeds in [(even, 1), (even, 3), (uneven, 3), (few, 3)]:
        name = f"two models over questions in {len(sizes)} passages, {seeds} seeds"
        yield name, 0, partial(evaluation, sizes, seeds, 0, ("question",))
    for seeds, spread in [(3, 0), (3, 0.1), (3, 0.3), (5, 0.2), (10, 0), (10, 0.2)]:
        name = f"two models over {seeds} seeds of spread {spread} and 100 passages"
        yield name, 0, partial(evaluation, even, seeds, spread, ("seed", "question"))
    name = "two models over 3 seeds of spread 0.1 and 4 passages"
    yield name, 0, partial(evaluation, few, 3, 0.1, ("seed", "question"))
    for design in [(50, 10, 0.03, 0.96), (200, 10, 0.0075, 0.98), (100, 5, 0.05, 0.9), (50, 10, 0.06, 1)]:
        n, seeds, unsolvable, right = design
        truths = {
            "mean": (1 - unsolvable) * right,
            "crossed": (1 - unsolvable) * right,
            "compare": -unsolvable * right,
            "ratio": 1 - unsolvable,
            "pass@2": (1 - unsolvable) * (1 - (1 - right) ** 2),
        }
        for claim, truth in truths.items():
            name = f"unsolvable {unsolvable} of {n} questions, {seeds} seeds: {claim}"
            yield name, truth, partial(near_ceiling, design, claim)
    for n, size, seeds in [(20, 5, 5), (50, 5, 1), (50, 5, 5), (100, 10, 3)]:
        for claim, truth in (("mean", 0.97 * 0.99), ("compare", -0.03 * 0.99)):
            name = f"unsolvable 0.03 of {n} passages, {seeds} seeds: {claim}"
            yield name, truth, partial(failing_passages, n, size, seeds, claim)
    name = "improvement over 100 questions, mostly tied"
    yield name, 0.485, partial(mostly_tied, 0.005, 0.035, 100)
    for n, shift in [(5, 0), (10, 1), (30, 2)]:
        yield (
            f"improvement, {n} seeds, shift {shift}",
            float(ndtr(shift / 2**0.5)),
            partial(improvement, n, shift),
        )
    yield "IQM of 10 seeds", 0, lambda random: stats.iqm(runs_of(a=random.normal(size=10)), "x", "a")
    yield "grades: rare harm in 160", 0.01 + 0.99 * 0.002, partial(rare_harm, 160)
    for n in (10, 30):
        yield (
            f"a score that counts if the run converged, {n} seeds",
            0.85 * 70,
            partial(score_if_converged, n),
        )
    for n in (5, 20):
        yield f"a ratio inside a sum, {n} seeds", 2, partial(arithmetic, lambda a, b, c: a / b + c, n)
        yield f"a product, {n} seeds", 100, partial(arithmetic, lambda a, b, c: a * b, n)
    yield "a square of zero, 10 seeds", 0, partial(arithmetic, lambda a, b, c: (a - b) * (a - b), 10)
    for p, q, n in [(0.95, 0.9, 30), (0.002, 0.01, 2000)]:
        yield f"a ratio of proportions {p} and {q} of {n}", p / q, partial(flag_ratio, p, q, n)
    yield "median of 10 seeds that may collapse", float(ndtri(0.4 / 0.9)), partial(median, 10, 0)
    yield "median shift of 10 seeds against 10 that may collapse", 0, partial(median, 10, 10)
    for n in (5, 20, 50):
        yield (
            f"skew: mean of {n} exponential",
            1,
            partial(mean, lambda random, n: random.exponential(size=n), n),
        )
    yield (
        "skew: mean of 20 log-normal",
        np.exp(0.5),
        partial(mean, lambda random, n: random.lognormal(size=n), 20),
    )


def real_scores(path: str) -> Iterator[Case]:
    """Ten runs at a time, drawn from each arm of a CSV file that has the columns arm and score."""
    rows = np.genfromtxt(path, delimiter=",", names=True, dtype=None)
    for arm in np.unique(rows["arm"]):
        scores = rows["score"][rows["arm"] == arm]
        draw = partial(lambda scores, random, n: random.choice(scores, n), scores)
        yield f"real scores: mean of 10 runs of {arm}", scores.mean(), partial(mean, draw, 10)


def rates(case: Case, trials: int) -> tuple[float, float, float]:
    """The false passes of `above` and of `below`, and the power of `above`."""
    name, truth, experiment = case
    random = np.random.default_rng(zlib.crc32(name.encode()))
    found = []
    for figure in (experiment(random) for _ in range(trials)):
        ends = figure.ends()
        found.append((figure.value, *(ends if isinstance(ends, tuple) else (-np.inf, np.inf))))
    values, lows, highs = np.array(found).T
    return (lows > truth).mean(), (highs < truth).mean(), (lows > truth - 2.8 * values.std()).mean()


def permutation_rate(trials: int) -> float:
    random = np.random.default_rng(0)
    experiments = (runs_of(a=random.normal(0, 4, 5), b=random.normal(size=20)) for _ in range(trials))
    return float(
        np.mean([stats.permutation(runs, "x", "a", "b", resamples=999).value < 0.05 for runs in experiments])
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    parser.add_argument("--scores", help="a CSV file of real runs, with the columns arm and score")
    options = parser.parse_args()
    print(f"{'':<62}{'above':>7}{'below':>7}{'power':>7}")
    for case in real_scores(options.scores) if options.scores else cases():
        if options.only in case[0]:
            above, below, power = rates(case, options.trials)
            print(f"{case[0]:<62}{above:>7.1%}{below:>7.1%}{power:>7.0%}", flush=True)
    if options.only in "permutation" and not options.scores:
        print(
            "two-sided permutation test, 5 noisy seeds and 20 quiet: p < 0.05 in "
            f"{permutation_rate(options.trials):.1%}"
        )
