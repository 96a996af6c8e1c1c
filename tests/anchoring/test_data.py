"""Batches, read back token by token and held to the recipe."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.anchoring import bayes
from experiments.anchoring.data import NO_LOSS, Stream, corpus_of, draw_batches, generator, grammar_of
from experiments.anchoring.grammar import BREAK, DIFFERENCE, FALSE, Lines
from experiments.anchoring.planned import arm_settings, study
from experiments.anchoring.schedule import schedule

from .small import CPU, small

seeds = st.integers(0, 99)
ROLES = {
    "anchor-latter": range(12, 26),
    "anchor-prompt": range(22),
    "anchor-query-eq": [21],
    "anchor-every-eq": [3, 9, 15, 21],
}


@pytest.mark.parametrize(("arm", "share"), [("control", 0), ("control-verify", 0.3)])
def test_a_corpus_is_whole_lines_and_scores_all_but_false_candidates(arm, share):
    corpus = corpus_of(small(arm, corpus_lines=3000), CPU)
    tokens, targets = corpus.tokens.numpy(), corpus.targets.numpy()
    lengths = np.diff(np.flatnonzero(tokens == BREAK), prepend=-1)
    assert set(lengths) <= {24, 26}
    assert (lengths == 26).mean() == pytest.approx(share, abs=0.03)
    assert len(tokens) + 1 == int(0.9 * corpus.starts[-1].item())
    assert (targets[:-3] == np.where(tokens[3:] == FALSE, NO_LOSS, tokens[1:-2])).all()


@pytest.mark.parametrize("arm", ["anchor-whole", "anchor-verify", "anchor-prefix", *ROLES])
@settings(max_examples=8)
@given(seed=seeds, length=st.sampled_from([17, 50, 96]))
def test_the_pulled_positions_and_the_count_of_labelled_lines(arm, seed, length):
    s = small(arm, label_probability=1.0, windows=12, window_tokens=length)
    text = corpus_of(s, CPU).tokens.numpy().tobytes()
    ops = generator(s.data_seed, Stream.CORPUS).integers(7, size=s.corpus_lines)
    batch = draw_batches(s, seed, range(3, 4), CPU).at(0)

    in_view = set()
    for window, tokens in enumerate(batch.tokens):
        offset = text.index(tokens.numpy().tobytes())
        for position in range(length):
            at = offset + position
            start, number = text.rfind(BREAK, 0, at) + 1, text.count(BREAK, 0, at)
            role, end = at - start, text.find(BREAK, at) + 1 or len(text) + 1
            pulled = ops[number] == DIFFERENCE and role in ROLES.get(arm, range(26))
            if pulled and arm == "anchor-prefix":
                line = Lines(ops[[number]], np.array([list(text[start : start + 24].ljust(24, b"\0"))]))
                pulled = bayes.posteriors(grammar_of(s), line)[0, min(role // 6, 3), DIFFERENCE] >= 0.5
            if pulled:
                in_view.add((window, number))
            assert batch.pulled[window, position] == (pulled and offset <= start and end <= offset + length)
            assert batch.lines[window, position] == text.count(BREAK, offset, at)
    assert batch.labelled == len(in_view)
    assert batch.scored == (batch.targets != NO_LOSS).sum()


@pytest.mark.parametrize("arm", ["anchor-whole", "anchor-sampled"])
def test_about_one_line_a_batch_is_labelled(arm):
    batches = draw_batches(arm_settings(arm, corpus_lines=20_000), 0, range(1000), CPU)
    lines_in_a_window = 5 - 1 / 24
    assert batches.labelled.mean() == pytest.approx(0.02 * 64 * lines_in_a_window / 7, rel=0.1)


def test_sampled_labels_follow_the_posterior():
    def posteriors(arm):
        s = small(arm, corpus_lines=5000, windows=64, label_probability=0.5)
        batches = draw_batches(s, 0, range(40), CPU)
        lines = batches.tokens[batches.pulled].view(-1, 24).numpy()
        return bayes.posteriors(grammar_of(s), Lines(None, lines))[:, -1, DIFFERENCE]

    even, sampled = posteriors("anchor-whole"), posteriors("anchor-sampled")
    assert even.mean() == pytest.approx(0.77, abs=0.03)
    assert sampled.mean() == pytest.approx((even**2).mean() / even.mean(), abs=0.015)


@given(seeds, st.integers(1, 6), st.integers(1, 5))
def test_a_step_draws_the_same_however_steps_are_grouped(seed, step, windows):
    s = small(windows=windows)
    together, alone = (draw_batches(s, seed, range(first, step + 1), CPU) for first in (0, step))
    assert all(map(torch.equal, together.at(-1), alone.at(0)))
    assert not torch.equal(together.tokens[0], alone.tokens[0])


def test_a_seed_draws_the_same_windows_and_labels_in_every_arm():
    def draw(arm, seed=5):
        return draw_batches(small(arm), seed, range(20), CPU)

    whole = draw("anchor-whole")
    for arm in study()["arms"]:
        assert torch.equal(draw(arm).tokens, whole.tokens) != arm.endswith("verify")
    assert torch.equal(draw("anchor-query-eq").pulled.sum(-1) * 24, whole.pulled.sum(-1))
    assert not torch.equal(draw("anchor-whole", seed=6).tokens, whole.tokens)


def test_the_schedule_at_its_landmarks():
    shares = np.array([0, 0.0125, 0.025, 0.05, 0.45, 0.5125, 0.9, 0.95, 1])
    columns = schedule(arm_settings("anchor-whole"), shares * 52_800)
    lr, anchor, anti = (dict(zip(shares, column, strict=True)) for column in columns)
    assert [lr[t] / 0.00316 for t in (0, 0.0125, 0.025, 0.5125, 1)] == pytest.approx(
        [0.01, 0.505, 1, 0.505, 0.01]
    )
    assert [anchor[t] for t in (0, 0.025, 0.05, 0.9, 0.95, 1)] == pytest.approx(
        [0, 0.01035156, 0.05, 0.1, 0.055, 0.01]
    )
    assert [anti[t] for t in (0, 0.45, 0.9, 0.95, 1)] == pytest.approx([0.25, 0.14, 0.03, 0.0165, 0.003])
    assert not np.any(schedule(arm_settings("control"), shares * 52_800)[1:])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"heads": 5}, "5 heads"),
        ({"slices": [5]}, "last slice is 4"),
        ({"roles": [26]}, "roles"),
        ({"peak_lr": float("nan")}, "peak_lr"),
        ({"other_op_rate": 0.99}, "more than 1"),
        ({"curve_points": 61}, "60 steps"),
        ({"stpes": 3}, "stpes"),
        ({"corpus_lines": 2}, "too few"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        corpus_of(small(**changes), CPU)
