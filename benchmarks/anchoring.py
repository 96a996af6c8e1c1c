"""Time the anchoring runner: `python -m benchmarks.anchoring [corpora] [cpu] [train] [measure]`.

With no part named it times all that the machine can run. `train` and `measure` need a CUDA GPU.
"""

import argparse
import multiprocessing
import platform
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median
from time import perf_counter, process_time
from timeit import repeat
from typing import Any

import torch

from experiments.anchoring.data import build_corpus, corpus_of
from experiments.anchoring.measure import curve_point, measure
from experiments.anchoring.model import Model, Shape
from experiments.anchoring.planned import arm_settings, study
from experiments.anchoring.runner import trainer_for
from experiments.anchoring.settings import Settings
from experiments.anchoring.train import State, Trainer

CPU, GPU = torch.device("cpu"), torch.device("cuda")
ROUNDS = 5
Runs = list[tuple[Settings, int]]


def sweep(**changes: Any) -> Runs:
    """The plan's 40 runs, on seeds from 0 in place of the registered ones."""
    arms = study()["arms"]
    return [(arm_settings(arm, **changes), seed) for arm in arms for seed in range(len(arms[arm]["seeds"]))]


def seconds(work: Callable[[], object], device: torch.device) -> float:
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    start = perf_counter()
    work()
    wait()
    return perf_counter() - start


def started(kind: type[Trainer], runs: Runs, device: torch.device) -> Trainer:
    """A trainer that is past compiling and capturing."""
    trainer = kind(runs, [State.initial(*run) for run in runs], 0, device)
    for _ in range(2):
        trainer.advance(trainer.stride)
    return trainer


def ms_per_run_step(trainer: Trainer, strides: int) -> float:
    """Timed as the runner calls it, so the drawing of batches counts."""

    def train() -> None:
        for _ in range(strides):
            trainer.advance(trainer.stride)

    taken = seconds(train, trainer.device)
    return 1000 * taken / (strides * trainer.stride * len(trainer.runs))


def spread(times: list[float]) -> str:
    return f"{median(times):.4g} ({min(times):.4g} to {max(times):.4g})"


def time_corpora() -> None:
    def build() -> None:
        build_corpus.cache_clear()
        for arm in ("control", "control-verify"):
            corpus_of(arm_settings(arm), CPU)

    print(f"both corpora: {spread([seconds(build, CPU) for _ in range(ROUNDS)])} s")


def time_cpu() -> None:
    """In CPU time on one thread, which other work on the machine disturbs least."""
    torch.set_num_threads(1)
    trainer = started(Trainer, [(arm_settings("anchor-whole"), 0)], CPU)
    rounds = repeat(lambda: trainer.advance(trainer.stride), timer=process_time, repeat=ROUNDS, number=1)
    print(f"CPU path, one thread: {spread([1000 * taken / trainer.stride for taken in rounds])} ms a step")


def race(runs: Runs, all_compiled: Any, turn: Any) -> str:
    """Both trainers on one pack, in alternating rounds, while no other process has work on the GPU."""
    from .anchoring_stock import StockTrainer

    try:
        ours = started(trainer_for(runs[0][0], GPU), runs, GPU)
        gigabytes = torch.cuda.max_memory_reserved() / 1e9
        stock = started(StockTrainer, runs, GPU)
        losses = [curve_point(trainer.model(0), runs[0][0])["loss"] for trainer in (stock, ours)]
    finally:
        all_compiled.wait()
    with turn:
        strides = max(8 // len(runs), 1)
        rounds = [(ms_per_run_step(stock, strides), ms_per_run_step(ours, 5 * strides)) for _ in range(3)]
    theirs, mine = (list(times) for times in zip(*rounds, strict=True))
    return (
        f"width {ours.shape.width}, pack of {len(runs)}: stock {spread(theirs)}, fused {spread(mine)} "
        f"ms a run and step; {median(theirs) / median(mine):.2f} times as fast, in {gigabytes:.1f} GB; "
        f"loss after {2 * ours.stride} steps {losses[0]:.4f} and {losses[1]:.4f}"
    )


def time_training() -> None:
    """Each pack has a process of its own, since `torch.compile` takes a minute or so for each."""
    runs, wide = sweep(), sweep(width=128, mlp_width=512)
    packs = [runs[5:6], runs[::5], runs, wide]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(packs), context) as pool:
        case = partial(race, all_compiled=manager.Barrier(len(packs)), turn=manager.Lock())
        for line in pool.map(case, packs):
            print(line)


def time_measuring() -> None:
    def model(settings: Settings, seed: int) -> Model:
        initial = Model.initial(Shape.of(settings), seed)
        return Model(initial.shape, initial.vectors.to(GPU), initial.thetas.to(GPU))

    models = [(model(settings, seed), settings) for settings, seed in sweep()]
    torch.cuda.reset_peak_memory_stats()
    final = seconds(lambda: [measure(*each) for each in models], GPU)
    curves = seconds(lambda: [curve_point(m, s) for m, s in models for _ in range(s.curve_points)], GPU)
    gigabytes = torch.cuda.max_memory_reserved() / 1e9
    print(
        f"measuring {len(models)} runs: {final:.1f} s, and {curves:.1f} s for curves, in {gigabytes:.1f} GB"
    )


def main() -> None:
    parts = {"corpora": time_corpora, "cpu": time_cpu}
    if torch.cuda.is_available():
        parts |= {"train": time_training, "measure": time_measuring}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"cannot time {', '.join(sorted(unknown))} here; choose from {', '.join(parts)}")
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{card}, {platform.machine()}, torch {torch.__version__}; medians, with the range")
    for part in chosen:
        parts[part]()


if __name__ == "__main__":
    main()
