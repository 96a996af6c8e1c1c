"""The study's entry point: sort the runs into packs, train each pack as one stack, measure each run."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from io import BytesIO
from math import ceil, isfinite
from time import monotonic

import torch
from pydantic import ValidationError

from pytest_prereg import Failed, Outputs, Paused, PreregError, Run, packed
from pytest_prereg.files import staged, write

from .measure import Row, curve_point, measure
from .settings import Settings
from .train import State, Trainer, stack_key

CHECKPOINT = "checkpoint.pt"
SAVE_EVERY_SECONDS = 60
GPU_BYTES = 20e9  # the most that is used of a card, however large
TRAINING_SHARE_OF_MEMORY = 0.6  # the rest is for the corpora and for measuring
CPU_TOKENS = 6144  # a step's tokens, past which stacking only overflows a CPU's cache
TRAINING_SHARE_OF_TIME = 0.9


@dataclass
class Job:
    """A run, and how far it has come."""

    run: Run
    settings: Settings
    state: State
    step: int
    curve: list[Row]

    @classmethod
    def open(cls, run: Run) -> "Job":
        try:
            settings = Settings(**run.settings)
        except ValidationError as error:
            faults = (": ".join([*map(str, fault["loc"][:1]), fault["msg"]]) for fault in error.errors())
            raise PreregError(f"mend the settings of {run.arm} in the plan. {'; '.join(faults)}") from None
        path = run.scratch / CHECKPOINT
        if path.exists():
            saved = torch.load(path, weights_only=True)
            if saved["made_by"] == repr((settings, run.seed)):
                return cls(run, settings, State(*saved["state"]), saved["step"], saved["curve"])
        return cls(run, settings, State.initial(settings, run.seed), 0, [])

    def save(self, state: State, step: int) -> None:
        made_by = repr((self.settings, self.run.seed))
        saved = BytesIO()
        torch.save({"made_by": made_by, "state": tuple(state), "step": step, "curve": self.curve}, saved)
        with staged(self.run.scratch / CHECKPOINT, self.run.scratch) as draft:
            write(draft, saved.getvalue())


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def trainer_for(settings: Settings, device: torch.device) -> type[Trainer]:
    if device.type == "cuda" and find_spec("triton") and torch.cuda.get_device_capability(device) >= (8, 0):
        from .cuda.check import kernels_work
        from .cuda.trainer import FusedTrainer, fits

        if fits(settings) and kernels_work(settings, device):
            return FusedTrainer
    return Trainer


def pack_size(settings: Settings, device: torch.device) -> int:
    if device.type == "cpu":
        return max(CPU_TOKENS // (settings.windows * settings.window_tokens), 1)
    torch.cuda.empty_cache()
    free, _ = torch.cuda.mem_get_info(device)
    room = TRAINING_SHARE_OF_MEMORY * min(free, GPU_BYTES)
    return max(int(room / trainer_for(settings, device).bytes_per_run(settings)), 1)


@packed
def run(runs: Sequence[Run]) -> Iterator[tuple[Run, Outputs | Failed]]:
    device = best_device()
    torch.set_float32_matmul_precision("highest")  # measurements are not to be rounded to tf32
    groups: dict[Hashable, list[Job]] = defaultdict(list)
    for job in map(Job.open, runs):
        job.run.device = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
        groups[stack_key(job.settings), job.step].append(job)
    for jobs in groups.values():
        packs = ceil(len(jobs) / pack_size(jobs[0].settings, device))
        size = ceil(len(jobs) / packs)
        for first in range(0, len(jobs), size):
            yield from _run_pack(jobs[first : first + size], device)


def _run_pack(jobs: list[Job], device: torch.device) -> Iterator[tuple[Run, Outputs | Failed]]:
    shared = jobs[0].settings
    members = [(job.settings, job.run.seed) for job in jobs]
    trainer = trainer_for(shared, device)(members, [job.state for job in jobs], jobs[0].step, device)
    pending = dict(enumerate(jobs))  # a run that has failed stays in the stack, where it touches no other
    saved_at = monotonic()

    def save_or_pause() -> None:
        nonlocal saved_at
        pausing = any(job.run.out_of_time for job in pending.values())
        if pausing or monotonic() - saved_at > SAVE_EVERY_SECONDS:
            for index, job in pending.items():
                job.save(trainer.state_of(index), trainer.step)
            saved_at = monotonic()
        if pausing:
            raise Paused(f"saved after step {trainer.step} of {shared.steps}")

    marks = [shared.steps * point // shared.curve_points for point in range(1, shared.curve_points + 1)]
    while pending and trainer.step < shared.steps:
        mark = next(mark for mark in marks if mark > trainer.step)
        trainer.advance(min(trainer.stride, mark - trainer.step))
        if trainer.step == mark:
            for index, job in list(pending.items()):
                job.curve.append({"step": mark, **curve_point(trainer.model(index), job.settings)})
                if not trainer.is_finite(index) or not all(map(isfinite, job.curve[-1].values())):
                    del pending[index]
                    yield job.run, Failed(f"diverged: by step {mark} its numbers were no longer finite")
        for job in pending.values():
            job.run.progress(TRAINING_SHARE_OF_TIME * trainer.step / shared.steps)
        save_or_pause()

    for index in list(pending):
        job = pending.pop(index)
        tables = {**measure(trainer.model(index), job.settings), "curve": job.curve}
        job.run.progress(1)
        yield job.run, {name: [_rounded(row) for row in rows] for name, rows in tables.items()}
        save_or_pause()


def _rounded(row: Row) -> Row:
    return {column: round(value, 6) if isinstance(value, float) else value for column, value in row.items()}
