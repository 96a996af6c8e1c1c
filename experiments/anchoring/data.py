"""The corpora and held-out sets, and the batches that a seed draws from a corpus."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import bayes
from .grammar import (
    ANSWER,
    CLAUSE,
    CONTEXT,
    DIFFERENCE,
    EXAMPLES,
    FALSE,
    LONGEST_LINE,
    OPS,
    VERDICT,
    Grammar,
    Lines,
)
from .schedule import schedule
from .settings import Settings

NO_LOSS = 255  # in place of a target


class Stream(IntEnum):
    """One seed gives each purpose its own random numbers."""

    CORPUS = 0
    HELD_OUT = 1
    VERIFICATION = 2
    PROBE = 3
    WEIGHTS = 4
    BATCHES = 5


def generator(seed: int, stream: Stream, counter: int = 0) -> np.random.Generator:
    """Philox is counter-based: it can start anywhere in its stream, and gives four numbers a count."""
    return np.random.Generator(np.random.Philox(np.random.SeedSequence([stream, seed]), counter=counter))


def grammar_of(settings: Settings) -> Grammar:
    return Grammar(settings.other_op_rate, settings.random_answer_rate)


def fresh_lines(grammar: Grammar, data_seed: int, stream: Stream, per_op: int) -> Lines:
    """A set to measure on, with as many lines of each op."""
    rng = generator(data_seed, stream)
    contexts = grammar.contexts(rng, np.arange(len(OPS)).repeat(per_op))
    return grammar.verifications(rng, contexts) if stream is Stream.VERIFICATION else contexts


@dataclass(frozen=True)
class Corpus:
    """The part of a corpus that is trained on, its lines end to end."""

    tokens: Tensor  # [token]
    targets: Tensor  # [token]: the next one, or NO_LOSS
    roles: Tensor  # [token]
    lines: Tensor  # [token]: the line that it is in
    evidence: Tensor  # [token]: the posterior on `difference` after the examples before this token's clause
    starts: Tensor  # [line + 1]: each line's first token
    on_target: Tensor  # [line]: 1 for a `difference` line, else 0
    relative_posterior: Tensor  # [line]: 0, or its posterior on `difference` over that of the mean such line


def corpus_of(settings: Settings, device: torch.device) -> Corpus:
    s = settings
    corpus = build_corpus(
        grammar_of(s), s.data_seed, s.corpus_lines, s.verification_rate, s.train_share, device
    )
    if len(corpus.tokens) < s.window_tokens:
        raise ValueError(f"corpus_lines is {s.corpus_lines}, too few to fill a window of {s.window_tokens}")
    return corpus


@lru_cache(maxsize=4)
def build_corpus(
    grammar: Grammar,
    seed: int,
    count: int,
    verification_rate: float,
    train_share: float,
    device: torch.device,
) -> Corpus:
    rng = generator(seed, Stream.CORPUS)
    contexts = grammar.contexts(rng, rng.integers(len(OPS), size=count))
    verified = rng.random(count) < verification_rate
    grid = np.pad(contexts.tokens, [(0, 0), (0, LONGEST_LINE - CONTEXT)])  # [line, role]
    grid[verified] = grammar.verifications(
        rng, Lines(contexts.ops[verified], contexts.tokens[verified])
    ).tokens
    scored = grid.copy()
    scored[grid[:, VERDICT] == FALSE, ANSWER] = NO_LOSS

    # Only `difference` lines are ever labelled, so only they need a posterior.
    on_target = contexts.ops == DIFFERENCE
    target_lines = Lines(contexts.ops[on_target], contexts.tokens[on_target])
    posterior = np.zeros((count, EXAMPLES + 1), np.float32)
    posterior[on_target] = bayes.posteriors(grammar, target_lines)[..., DIFFERENCE]
    relative_posterior = np.zeros(count, np.float32)
    if on_target.any():
        relative_posterior = posterior[:, -1] / posterior[on_target, -1].mean(dtype=float).item()

    lengths = np.where(verified, LONGEST_LINE, CONTEXT)
    roles = np.arange(LONGEST_LINE, dtype=np.uint8)
    present = roles < lengths[:, None]
    inputs = max(int(train_share * lengths.sum()) - 1, 0)  # the last trained token is only ever a target

    def flat(by_line_and_role: np.ndarray, skip: int = 0) -> Tensor:
        values = np.broadcast_to(by_line_and_role, present.shape)[present]
        return torch.as_tensor(values[skip : skip + inputs], device=device)

    return Corpus(
        tokens=flat(grid),
        targets=flat(scored, skip=1),
        roles=flat(roles),
        lines=flat(np.arange(count, dtype=np.int32)[:, None]),
        evidence=flat(posterior[:, np.minimum(roles // CLAUSE, EXAMPLES)]),
        starts=torch.as_tensor(np.insert(lengths.cumsum(), 0, 0), device=device),
        on_target=torch.as_tensor(on_target, dtype=torch.float32, device=device),
        relative_posterior=torch.as_tensor(relative_posterior, device=device),
    )


class Batch(NamedTuple):
    """All that a step needs. Each field has steps, or runs, or both in front of the shape given."""

    tokens: Tensor  # [window, position]
    targets: Tensor  # [window, position]
    lines: Tensor  # [window, position]: which of the window's lines, from 0
    pulled: Tensor  # [window, position]: the pulled positions of the labelled lines that are whole
    labelled: Tensor  # the number of labelled lines with a pulled position in view, cut or whole
    scored: Tensor  # the number of targets that carry a loss
    updates: Tensor  # the number of steps taken once this one is
    lr: Tensor
    anchor_weight: Tensor
    anti_weight: Tensor

    def at(self, index: int) -> "Batch":
        return Batch(*(field[index] for field in self))


def most_lines(window_tokens: int) -> int:
    """How many lines a window can touch: one token of the first, and as many more as start in the rest."""
    return 1 + -(-(window_tokens - 1) // CONTEXT)


def _upload(values: np.ndarray, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued on it."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def draw_batches(settings: Settings, seed: int, steps: range, device: torch.device) -> Batch:
    """One run's batches for consecutive steps. A step's draws depend on the seed and its number alone."""
    corpus = corpus_of(settings, device)
    length, most = settings.window_tokens, most_lines(settings.window_tokens)

    counts = -(-(1 + most) // 4)  # for each window: its offset, and a label draw for each line
    rng = generator(seed, Stream.BATCHES, counter=steps.start * settings.windows * counts)
    uniform = _upload(rng.random((len(steps), settings.windows, 4 * counts)), device)
    offsets = (uniform[..., 0] * (len(corpus.tokens) - length + 1)).long()  # [step, window]

    def windows(of: Tensor) -> Tensor:
        return of.unfold(0, length, 1)[offsets]

    first_line = corpus.lines[offsets][..., None]
    lines = (windows(corpus.lines) - first_line).long()  # [step, window, position]
    in_corpus = (first_line + torch.arange(most, device=device)).clamp(max=len(corpus.on_target) - 1)
    starts, ends = (corpus.starts[in_corpus + end] - offsets[..., None] for end in (0, 1))
    whole = (starts >= 0) & (ends <= length)  # [step, window, line]

    odds = corpus.relative_posterior if settings.label_by_posterior else corpus.on_target
    labels = uniform[..., 1 : 1 + most] < settings.label_probability * odds[in_corpus]
    pulled_roles = _upload(np.isin(np.arange(LONGEST_LINE), list(settings.roles)), device)
    pulled = labels.gather(-1, lines) & pulled_roles[windows(corpus.roles).int()]
    if settings.min_prefix_posterior:
        pulled &= windows(corpus.evidence) >= settings.min_prefix_posterior
    in_view = torch.zeros_like(starts, dtype=torch.int32).scatter_add_(-1, lines, pulled.int()) > 0

    targets = windows(corpus.targets)
    numbers = np.array(steps)
    by_step = np.stack([numbers + 1, *schedule(settings, numbers)], dtype=np.float32)
    return Batch(
        windows(corpus.tokens),
        targets,
        lines.byte(),
        pulled & whole.gather(-1, lines),
        in_view.sum((1, 2), dtype=torch.float32),
        (targets != NO_LOSS).sum((1, 2), dtype=torch.float32),
        *_upload(by_step, device),
    )
