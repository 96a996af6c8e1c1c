"""The synergy scorer on a CUDA GPU beside the CPU: its speed, and how far the scores lie apart.

    python -m benchmarks.synergy_cuda --model EleutherAI/pythia-14m

It scores the study's stimuli. Loading the model is not timed, and the devices take turns after one round
that warms them up.
"""

import argparse
from pathlib import Path
from statistics import median
from time import perf_counter

import torch

from experiments.synergy.files import read_contexts
from experiments.synergy.scorer import Scorer

STIMULI = Path(__file__).parents[1] / "experiments/synergy/stimuli"
SCORES = ["log_p", "log_q", "log_r"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub name or a folder")
    parser.add_argument("--device", default="cuda", help="the device to set beside the CPU")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    contexts = read_contexts(STIMULI / "contexts.jsonl", STIMULI / "pools.json")
    scorers = [Scorer.load(options.model, device=device) for device in ("cpu", options.device)]
    on_cpu, on_device = (scorer.score(contexts) for scorer in scorers)
    times: list[list[float]] = [[], []]
    for _ in range(options.rounds):
        for scorer, taken in zip(scorers, times, strict=True):
            start = perf_counter()
            scorer.score(contexts)  # it copies its scores back, and so waits for the device
            taken.append(perf_counter() - start)

    print(f"{options.model}, {len(contexts)} contexts, {options.threads} threads, torch {torch.__version__}")
    for scorer, taken in zip(scorers, times, strict=True):
        shortcut = "with" if scorer.network.shares_prefixes else "without"
        spread = f"{min(taken):.2f} to {max(taken):.2f}"
        print(f"{scorer.device}: a median of {median(taken):.2f} s ({spread}), {shortcut} prefix trees")
    gaps = (on_device[SCORES] - on_cpu[SCORES]).abs().max(axis=1)
    for length, gap in gaps.groupby(on_cpu["length"]).max().items():
        print(f"the {length} scores differ by at most {gap:.1e}")
    synergistic = [table.log_p > table[["log_q", "log_r"]].max(axis=1) for table in (on_cpu, on_device)]
    print(f"synergy has another sign in {(synergistic[0] != synergistic[1]).sum()} of {len(gaps)} rows")


if __name__ == "__main__":
    main()
