"""The line mask, the loss, the optimiser and the edits of the plain model."""

from math import exp, log, log1p
from statistics import mean

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.anchoring.data import Stream, fresh_lines, grammar_of
from experiments.anchoring.edits import EDITS, project, repel
from experiments.anchoring.grammar import BAR, FALSE, TRUE
from experiments.anchoring.loss import anchor_term, anti_term, cross_entropy
from experiments.anchoring.measure import verification_accuracy
from experiments.anchoring.model import Model, Shape, unit
from experiments.anchoring.planned import arm_settings
from experiments.anchoring.train import State, Trainer

from .small import CPU, small

seeds = st.integers(0, 99)
MODEL = Model.initial(Shape.of(small()), 0)


def trainer(s, seed=0):
    return Trainer([(s, seed)], [State.initial(s, seed)], 0, CPU)


def rng(seed):
    return torch.Generator().manual_seed(seed)


def test_the_first_weights():
    model = Model.initial(Shape.of(arm_settings("control")), 1)
    embed, readout, *_ = model.vectors[0].split(model.shape.rows)
    assert model.vectors.shape == (1, 2 * 224 + 4 * (192 + 64 + 256 + 256), 64)
    assert torch.equal(embed, readout)
    assert model.vectors.norm(dim=-1).numpy() == pytest.approx(1, abs=1e-6)
    assert model.thetas[0].tolist() == [1 / 8, *[1 / 8, 1] * 4]
    assert model.shape.gain_scales == pytest.approx([8, *[8 * 8**0.5, 8] * 4])


@settings(max_examples=25)
@given(seeds, st.lists(st.integers(1, 26), min_size=1, max_size=5), st.data())
def test_a_position_sees_its_own_line_up_to_itself_and_nothing_else(seed, lengths, data):
    tokens = torch.randint(223, (1, 1, sum(lengths)), generator=rng(seed))
    lines = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))[None, None]
    together = MODEL(tokens, lines)[0].split(lengths, dim=2)
    for line, logits in zip(tokens.split(lengths, dim=2), together, strict=True):
        seen = data.draw(st.integers(1, line.shape[2]))
        torch.testing.assert_close(MODEL(line[..., :seen])[0], logits[:, :, :seen], atol=1e-5, rtol=0)


@settings(max_examples=30)
@given(seeds, st.sampled_from(["anchor-whole", "anchor-no-emb", "anchor-hinge", "anchor-every-eq"]))
def test_both_terms_against_their_definitions(seed, arm):
    t = trainer(small(arm, label_probability=1.0), seed)
    batch = t.draw(1).at(0)
    alignments = (2 * torch.rand(1, 5, 4, 96, generator=rng(seed)) - 1).requires_grad_()
    slices = range(1 if arm == "anchor-no-emb" else 0, 5)

    def distance(a):
        return 0.05 / 0.8 * log1p(exp((0.8 - a) / 0.05)) if arm == "anchor-hinge" else 1 - a

    total = 0
    for window in range(4):
        for line in batch.lines[0, window][batch.pulled[0, window]].unique():
            members = batch.pulled[0, window] & (batch.lines[0, window] == line)
            for index in slices:
                values = alignments[0, index, window, members].tolist()
                total += -0.1 * log(mean(exp(-distance(a) / 0.1) for a in values)) / len(slices)

    anchor = anchor_term(alignments, batch, t.pull)
    assert anchor.item() == pytest.approx(total and total / batch.labelled.item(), abs=1e-5)
    assert anti_term(alignments, t.pull).item() == pytest.approx(alignments[:, slices].square().mean().item())
    (gradient,) = torch.autograd.grad(anchor, alignments)
    assert (gradient <= 0).all()
    assert not (gradient * ~batch.pulled[:, None]).any()


def test_with_no_label_the_anchor_is_zero_and_so_is_its_gradient():
    t = trainer(small(label_probability=0.0))
    alignments = torch.rand(1, 5, 4, 96, generator=rng(0)).requires_grad_()
    anchor = anchor_term(alignments, t.draw(1).at(0), t.pull)
    assert anchor == 0
    assert not torch.autograd.grad(anchor, alignments)[0].any()


def test_cross_entropy_is_the_mean_over_scored_targets():
    batch = trainer(small("anchor-verify", windows=16)).draw(1).at(0)
    assert batch.scored < 16 * 96
    assert cross_entropy(torch.zeros(1, 16, 96, 224), batch).item() == pytest.approx(log(224))


def test_the_optimiser_is_adam_followed_by_the_sphere():
    t = trainer(small())
    vectors, thetas = t.state.vectors.clone(), t.state.thetas.clone()
    adam = torch.optim.Adam([vectors, thetas], betas=(0.9, 0.95), eps=1e-8)
    for _ in range(6):
        batch = t.draw(1).at(0)
        vectors.grad, thetas.grad = t.gradients(batch)
        adam.param_groups[0]["lr"] = batch.lr.item()
        adam.step()
        vectors.copy_(unit(vectors))
        t.advance(1)
    torch.testing.assert_close((t.state.vectors, t.state.thetas), (vectors, thetas))


def test_verification_accuracy_reads_the_verdict_at_the_bar():
    class Always:
        vectors = MODEL.vectors

        def __init__(self, verdict):
            self.verdict = verdict

        def __call__(self, tokens, edit, read):
            logits = torch.zeros(*tokens.shape, 224)
            logits[..., self.verdict] = (tokens == BAR).float()
            return logits[:, :, read], logits[:, None, ..., 0]

    lines = fresh_lines(grammar_of(small()), 0, Stream.VERIFICATION, 20)
    for verdict in (TRUE, FALSE):
        assert verification_accuracy(Always(verdict), lines) == pytest.approx(
            (lines.tokens[:, 24] == verdict).mean()
        )


def states(seed):
    h = torch.randn(3, 24, 8, generator=rng(seed), dtype=torch.float64)
    return unit(h * torch.tensor([3, *[1] * 7]))


@given(seeds, st.sampled_from(EDITS))
def test_an_edit_moves_only_its_site_and_only_along_the_axis(seed, edit):
    roles = {"query-ask": [19], "query-eq": [21], "example-answers": [4, 10, 16]}.get(edit.site, range(24))
    others = [role for role in range(24) if role not in roles]
    h = states(seed)
    h[0, :, 0] = 2
    h = unit(h)
    edited = edit(h)
    assert torch.equal(edited[:, others], h[:, others])
    assert (edited[0, roles, 0] < h[0, roles, 0]).all()
    torch.testing.assert_close(edited.norm(dim=-1), h.norm(dim=-1))
    torch.testing.assert_close(unit(edited[..., 1:]), unit(h[..., 1:]))


@given(seeds)
def test_projection_removes_the_axis_and_reflection_flips_it(seed):
    h = states(seed)
    assert not project(h, 1)[..., 0].any()
    torch.testing.assert_close(project(h, 2)[..., 0], -h[..., 0])
    torch.testing.assert_close(project(project(h, 0.5), 0.5), project(h, 0.75))


@given(seeds, st.sampled_from([0.25, 0.0]))
def test_repulsion_moves_states_from_one_half_up_unless_all_on_the_axis(seed, dose):
    h = states(seed)
    assert torch.equal(repel(h, dose)[..., 0], h[..., 0].where(h[..., 0] < 0.5, dose))
    edges = torch.tensor([[1.0, 0.0], [0.5, 0.75**0.5]])
    assert repel(edges, dose)[:, 0].tolist() == [1, dose]
