import colorsys
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.anchoring import bayes
from experiments.anchoring.data import Stream, fresh_lines
from experiments.anchoring.grammar import DIFFERENCE, OPS, Grammar, Lines, answer_probability, raw_answers

GRAMMAR = Grammar(other_op_rate=0.3, random_answer_rate=0.02)
RGB = list(product(range(6), repeat=3))
colours, ops, seeds = st.integers(0, 215), st.integers(0, 6), st.integers(0, 2**32)


def by_the_book(op, a, b):
    if op.endswith("-hsv"):
        part = ["hue-hsv", "sat-hsv", "value-hsv"].index(op)
        own, other = (list(colorsys.rgb_to_hsv(*(level / 5 for level in rgb))) for rgb in (a, b))
        own[part] = other[part]
        return [5 * share for share in colorsys.hsv_to_rgb(*own)]
    channel = {
        "mix": lambda x, y: (x + y) / 2,
        "lighten": max,
        "darken": min,
        "difference": lambda x, y: abs(x - y),
    }
    return list(map(channel[op], a, b))


@pytest.mark.parametrize("op", OPS)
def test_raw_answers_for_every_pair_of_colours(op):
    wanted = [[by_the_book(op, a, b) for b in RGB] for a in RGB]
    np.testing.assert_allclose(raw_answers()[OPS.index(op)], wanted, rtol=0, atol=1e-8)


@given(ops, colours, colours)
def test_an_answer_is_the_raw_one_on_average(op, a, b):
    p = answer_probability(op, a, b, np.arange(216))
    assert p.sum() == pytest.approx(1)
    assert p @ RGB == pytest.approx(raw_answers()[op, a, b])
    assert np.count_nonzero(p) <= 8
    assert p[p > 0].min() > 1e-6, "float dust became a colour"


@given(seeds)
def test_a_context_has_its_form_and_a_true_last_answer(seed):
    lines = fresh_lines(GRAMMAR, seed, Stream.HELD_OUT, 5)
    clauses = lines.tokens.reshape(35, 4, 6)
    assert (clauses[..., 1::2] == [[216, 217, 218]] * 3 + [[216, 217, 219]]).all()
    assert (clauses[..., ::2] < 216).all()
    assert (answer_probability(lines.ops, *clauses[:, 3, ::2].T) > 0).all()


@given(seeds)
def test_a_verdict_is_true_when_the_candidate_is_the_drawn_answer(seed):
    rng = np.random.default_rng(seed)
    contexts = GRAMMAR.contexts(rng, rng.integers(7, size=40))
    tokens = GRAMMAR.verifications(rng, contexts).tokens
    assert (tokens[:, :22] == contexts.tokens[:, :22]).all()
    assert (tokens[:, [23, 25]] == [220, 219]).all()
    assert (tokens[:, 24] == np.where(tokens[:, 22] == contexts.tokens[:, 22], 221, 222)).all()


def sources(lines, clauses):
    """The shares of answers from the true op, another op and any colour, fitted by EM."""
    each = answer_probability(np.arange(7), *lines.clauses[..., clauses, None])
    own = np.take_along_axis(each, lines.ops[:, None, None], -1).ravel()
    likelihoods = np.stack([own, (each.sum(-1).ravel() - own) / 6, np.full_like(own, 1 / 216)], 1)
    shares = np.ones(3) / 3
    for _ in range(60):
        shares = shares * (likelihoods / (likelihoods @ shares)[:, None]).mean(0)
    return shares


def test_examples_and_candidates_are_as_noisy_as_stated():
    lines = fresh_lines(GRAMMAR, 1, Stream.VERIFICATION, 3000)
    assert sources(lines, slice(3)) == pytest.approx([0.68, 0.3, 0.02], abs=0.006)
    assert sources(lines, slice(3, 4)) == pytest.approx([0.5, 0.5 * 0.3 / 0.32, 0.5 * 0.02 / 0.32], abs=0.01)


def test_the_bayes_figures_on_70000_contexts():
    lines = fresh_lines(GRAMMAR, 0, Stream.HELD_OUT, 10_000)
    posterior = bayes.posteriors(GRAMMAR, lines)[:, -1]
    # A query's answer is a draw from the true op, so the mass on it estimates the expected exact match.
    mass = answer_probability(np.arange(7), *lines.clauses[..., 3, None])
    eem = {name: (w * mass).sum(1).mean() for name, w in bayes.predictor_weights(posterior).items()}
    assert eem["ceiling"] == pytest.approx(0.609, abs=0.004)
    assert eem["floor"] == pytest.approx(0.148, abs=0.002)
    shares = np.histogram(posterior[lines.ops == DIFFERENCE, DIFFERENCE], [0, 0.5, 0.95, 1])[0] / 10_000
    assert shares == pytest.approx([0.24, 0.42, 0.34], abs=0.015)


@given(seeds, st.integers(0, 3))
def test_a_posterior_reads_only_the_examples_seen(seed, seen):
    lines, others = (fresh_lines(GRAMMAR, seed, stream, 1) for stream in (Stream.HELD_OUT, Stream.PROBE))
    spliced = Lines(lines.ops, np.hstack([lines.tokens[:, : 6 * seen], others.tokens[:, 6 * seen :]]))
    before, after = (bayes.posteriors(GRAMMAR, x)[:, seen] for x in (lines, spliced))
    assert (before == after).all()
    assert before.sum(1) == pytest.approx(1)
