"""Times pytest_prereg.stats beside scipy.stats: python benchmarks/rule_statistics.py

With --coverage, it counts how often each kind of 95% interval holds the true mean.
"""

import argparse
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.stats
from intervals import runs_of

from pytest_prereg import stats

TRIALS = 2000


def lead(a: np.ndarray, b: np.ndarray, axis: int) -> np.ndarray:
    return a.mean(axis) - b.mean(axis)


def iqm_lead(a: np.ndarray, b: np.ndarray, axis: int) -> np.ndarray:
    return scipy.stats.trim_mean(a, 0.25, axis) - scipy.stats.trim_mean(b, 0.25, axis)


def calls(size: int) -> dict[str, tuple[Callable[[], Any], Callable[[], Any]]]:
    a, b = np.random.default_rng(size).normal(size=(2, size))
    ours = (runs_of(a=a, b=b), "x", "a", "b")
    peer: Any = scipy.stats
    return {
        "welch": (lambda: stats.welch(*ours).p, partial(peer.ttest_ind, a, b, equal_var=False)),
        "permutation": (partial(stats.permutation, *ours), partial(peer.permutation_test, (a, b), lead)),
        "bootstrap, IQM": (
            partial(stats.bootstrap, *ours, statistic="iqm", method="bca"),
            partial(peer.bootstrap, (a, b), iqm_lead, method="bca"),
        ),
    }


def speed() -> None:
    print(f"{'units':>5}  {'CPU ms a call':<16}{'first':>9}{'later':>9}{'scipy':>9}{'ratio':>7}")
    for size in (5, 30, 300):
        for name, pair in calls(size).items():
            timers = [timeit.Timer(call, timer=time.process_time) for call in pair]
            first = timers[0].timeit(1) * 1000
            rounds = [(timers[0].timeit(20) * 50, timers[1].timeit(2) * 500) for _ in range(3)]
            ours, theirs = np.min(rounds, axis=0)
            print(f"{size:>5}  {name:<16}{first:>9.2f}{ours:>9.3f}{theirs:>9.2f}{theirs / ours:>7.0f}")


def coverage() -> None:
    methods: Any = ("expanded", "percentile", "bca")
    print(f"{'values':<12}{'units':>6}" + "".join(f"{name:>12}" for name in ("t", *methods)))
    random = np.random.default_rng(0)
    cases: list[tuple[str, int, Any, float]] = [
        (name, size, draw, truth)
        for name, draw, truth in (("normal", random.normal, 0), ("exponential", random.exponential, 1))
        for size in (6, 10, 30)
    ]
    for name, size, draw, truth in [*cases, ("two arms", 4, random.normal, 0)]:
        held = np.zeros(4)
        for _ in range(TRIALS):
            other = "b" if name == "two arms" else None  # it has a tenth of the noise
            runs = runs_of(a=np.asarray(draw(size=size)), b=random.normal(0, 0.1, size))
            test = stats.welch(runs, "x", "a", other) if other else stats.one_sample(runs, "x", "a")
            intervals = [
                test.interval(),
                *(stats.bootstrap(runs, "x", "a", other, method=m) for m in methods),
            ]
            held += [low.value < truth < high.value for low, high in intervals]
        print(f"{name:<12}{size:>6}" + "".join(f"{share:>12.3f}" for share in held / TRIALS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coverage", action="store_true")
    (coverage if parser.parse_args().coverage else speed)()
