"""How long the point metrics of a million contexts take: `python -m benchmarks.synergy_metrics`."""

from collections.abc import Callable
from functools import partial
from timeit import repeat

import numpy as np
import pandas as pd

from experiments.synergy.metrics import SCORES, metrics_table, phrase_metrics

CONTEXTS = 1_000_000


def main() -> None:
    rng = np.random.default_rng(0)
    scores = -rng.gamma(8, 0.5, (3, CONTEXTS))
    calls: dict[str, Callable[[], object]] = {
        "arrays, one phrase": partial(phrase_metrics, *scores, resamples=0)
    }
    for phrases in (36, 100_000):
        names = [f"phrase {number}" for number in rng.integers(phrases, size=CONTEXTS)]
        table = pd.DataFrame({"phrase": names, **dict(zip(SCORES, scores, strict=True))})
        calls[f"DataFrame, {phrases:,} phrases, shuffled"] = partial(metrics_table, table, resamples=0)
    for name, call in calls.items():
        times = repeat(call, number=1, repeat=5)
        print(f"{name:38} median {np.median(times):.2f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    main()
