"""AdaStop, with its own test, on the three cases of `benchmarks.stopping halfcheetah`.

VENV/bin/python benchmarks/stopping_peer.py HALFCHEETAH_CSV [TRIALS]      with adastop in a venv of its own
"""

import sys

import numpy as np
import pandas as pd
from adastop import MultipleAgentsComparator

STEP, LOOKS, PERMUTATIONS = 4, 5, 2000


def stop(first: np.ndarray, second: np.ndarray, seed: int) -> tuple[bool, int]:
    """Whether it finds a difference, and the seeds of each arm that it takes."""
    comparator = MultipleAgentsComparator(n=STEP, K=LOOKS, B=PERMUTATIONS, alpha=0.05, seed=seed)
    for size in range(STEP, STEP * LOOKS + 1, STEP):
        comparator.partial_compare({"first": first[:size], "second": second[:size]}, verbose=False)
        if comparator.is_finished:
            break
    return bool({"larger", "smaller"} & set(comparator.decisions.values())), size


def main(path: str, trials: str = "150") -> None:
    runs, rng = pd.read_csv(path), np.random.default_rng(0)
    results: dict[str, list[tuple[bool, int]]] = {}
    for seed in range(int(trials)):
        sac, td3 = (
            rng.permutation(runs.loc[runs["arm"] == arm, "score"].to_numpy()) for arm in ("sac", "td3")
        )
        cases = {
            "SAC against TD3": (sac, td3),
            "SAC against SAC": (sac, sac[STEP * LOOKS :]),
            "SAC + 1,500 against TD3": (sac + 1500, td3),
        }
        for name, arms in cases.items():
            results.setdefault(name, []).append(stop(*arms, seed))
    print("| case | passes | mean seeds |\n| --- | --- | --- |")
    for name, stops in results.items():
        passes, seeds = np.mean(stops, axis=0)
        print(f"| {name} | {passes:.3f} | {seeds:.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
