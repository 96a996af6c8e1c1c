"""Scoring speed beside minicons: the same sentences, model, float32 weights and threads.

minicons is no dependency of the project. Install it in a venv of its own, with the same torch, then:

    python -m benchmarks.synergy_scoring --peer-python PEER_VENV/bin/python

Each side runs in its own process, and they take turns. Loading the model is not timed. minicons gets its
sentences sorted by length and its spans already located, and is judged by its best batch size. On one
thread the clock is CPU time, which other work on the machine hardly moves.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "experiments/synergy/example"


def ours(options: argparse.Namespace, contexts: list[Any]) -> Callable[[int], list[float]]:
    from experiments.synergy.scorer import Scorer

    scorer = Scorer.load(options.model, device="cpu")

    def score(_: int) -> list[float]:
        table = scorer.score(contexts).query("extent == 'medial' and length == 'geo'")
        return table[["log_p", "log_q", "log_r"]].to_numpy().ravel().tolist()

    return score


def peer(options: argparse.Namespace, contexts: list[Any]) -> Callable[[int], list[float]]:
    import numpy as np
    import torch
    from minicons.scorer import IncrementalLMScorer

    scorer = IncrementalLMScorer(options.model, "cpu")
    scorer.model.float()
    pools = [(c, pool) for c in contexts for pool in ([c.span], c.same_verb, c.same_noun)]
    pairs = [(c.left, c.left + span + c.right) for c, pool in pools for span in pool]
    tokens = scorer.tokenizer([text for _, text in pairs], return_offsets_mapping=True)["offset_mapping"]
    counts = [sum(end > len(left) for _, end in ends) for (left, _), ends in zip(pairs, tokens, strict=True)]
    order = sorted(range(len(pairs)), key=lambda number: len(tokens[number]))

    @torch.inference_mode()
    def score(batch_size: int) -> list[float]:
        means = {}
        for low in range(0, len(order), batch_size):
            numbers = order[low : low + batch_size]
            batch = scorer.prepare_text([pairs[number][1] for number in numbers], bos_token=True)
            for number, found in zip(numbers, scorer.compute_stats(batch), strict=True):
                means[number] = np.mean(found[-counts[number] :])
        each = (means[number] for number in range(len(pairs)))
        return [float(np.log(np.mean(np.exp([next(each) for _ in pool])))) for _, pool in pools]

    return score


def serve(options: argparse.Namespace) -> None:
    """Score once for each batch size that arrives on standard input."""
    import torch

    from experiments.synergy.files import read_contexts

    torch.set_num_threads(options.threads)
    contexts = read_contexts(options.contexts, options.pools, split=options.split)[:: options.every]
    score = {"ours": ours, "minicons": peer}[options.side](options, contexts)
    clock = time.process_time if options.threads == 1 else time.perf_counter
    print(json.dumps(len(contexts)), flush=True)
    for line in sys.stdin:
        start = clock()
        scores = score(int(line))
        seconds = clock() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(json.dumps({"seconds": seconds, "gigabytes": peak / 1e9, "scores": scores}), flush=True)


def compare(options: argparse.Namespace) -> None:
    def start(python: str, side: str) -> Any:
        command = [python, "-m", "benchmarks.synergy_scoring", *sys.argv[1:], "--side", side]
        return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def answer(process: Any) -> Any:
        return json.loads(process.stdout.readline() or sys.exit("a side stopped: see its error above"))

    with start(sys.executable, "ours") as mine, start(options.peer_python, "minicons") as theirs:
        contexts, _ = answer(mine), answer(theirs)
        turns = {"ours": (mine, 0)} | {f"minicons, batches of {n}": (theirs, n) for n in options.batch_sizes}
        results: dict[str, list[Any]] = {name: [] for name in turns}
        for _ in range(options.rounds):
            for name, (process, batch_size) in turns.items():
                print(batch_size, file=process.stdin, flush=True)
                results[name].append(answer(process))

    print(f"{options.model}, {contexts} contexts, {options.threads} threads, best of {options.rounds}")
    best = {name: min(turn["seconds"] for turn in found) for name, found in results.items()}
    for name, found in results.items():
        apart = max(abs(a - b) for a, b in zip(found[0]["scores"], results["ours"][0]["scores"], strict=True))
        print(f"{name:26} {best[name]:6.2f} s  {found[-1]['gigabytes']:.2f} GB  {apart:.0e} from our scores")
    seconds = best.pop("ours")
    print(f"{min(best.values()) / seconds:.2f} times as fast as minicons at its best")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python", required=True, help="a Python that has minicons")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--contexts", type=Path, default=EXAMPLE / "contexts.jsonl")
    parser.add_argument("--pools", type=Path, default=EXAMPLE / "pools.json")
    parser.add_argument("--split")
    parser.add_argument("--every", type=int, default=1, help="take only every so many contexts")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 32])
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    (serve if options.side else compare)(options)


if __name__ == "__main__":
    main()
