"""The Triton kernels against the plain model: compiled where there is a GPU, else in Triton's interpreter."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from experiments.anchoring.model import Shape
from experiments.anchoring.planned import arm_settings, study
from experiments.anchoring.runner import best_device, pack_size, trainer_for
from experiments.anchoring.train import State, Trainer

from .small import relative_error, small

pytest.importorskip("triton")

from experiments.anchoring.cuda import check
from experiments.anchoring.cuda.layout import Sizes
from experiments.anchoring.cuda.trainer import FusedTrainer, fits, slot_cuts

DEVICE = best_device()
ON_GPU = DEVICE.type == "cuda"
# The interpreter has no bfloat16 products, and in float32 it can be held to a much finer tolerance.
LOW, TOLERANCE = (torch.bfloat16, 0.06) if ON_GPU else (torch.float32, 2e-4)
ONE_BLOCK = {"blocks": 1, "slices": [0, 1], "label_probability": 1.0, "anchor_weight": 1.0}
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a CUDA GPU")


def fused(runs, states=None, step=30):
    return FusedTrainer(runs, states or [State.initial(*run) for run in runs], step, DEVICE, LOW)


def uneven(settings, seed):
    """A state whose gains all differ, and whose readout is not the embedding."""
    state = State.initial(settings, seed)
    state.thetas.mul_(torch.linspace(1.5, 0.7, state.thetas.shape[1]))
    state.vectors[0, 224:448] = state.vectors[0, 224:448].roll(1, 0)
    return state


@pytest.mark.parametrize(
    ("arm", "changes"),
    [
        ("anchor-verify", {"width": 64, "heads": 8, "mlp_width": 128, "blocks": 2, "slices": [1, 2]}),
        ("anchor-hinge", {"heads": 2, "windows": 2, "window_tokens": 64}),
        ("anchor-every-eq", {"windows": 1, "window_tokens": 128}),
    ],
)
def test_states_and_gradients_match_the_plain_model(arm, changes):
    s = small(arm, **ONE_BLOCK | changes)
    assert fits(s)
    t = fused([(s, 1)], [uneven(s, 1)])
    while not (batch := t.draw(1).at(0)).pulled.any():
        t.step += 1
    assert check.gradient_error(t) < TOLERANCE
    logits, alignments = t.model(0)(batch.tokens, batch.lines)
    assert relative_error(t.alignments, alignments.flatten(2)) < TOLERANCE
    assert relative_error(t.logit_sums, logits.logsumexp(-1).flatten(1) / torch.tensor(2).log()) < TOLERANCE


def test_a_huge_attention_gain_does_not_overflow():
    s = small(**ONE_BLOCK, windows=2, window_tokens=64)
    state = State.initial(s, 0)
    state.thetas[0, 1] = 150 / Shape.of(s).gain_scales[1]
    assert check.gradient_error(fused([(s, 0)], [state])) < 20 * TOLERANCE


def test_the_adam_kernel_takes_the_plain_step():
    s = small(**ONE_BLOCK)
    runs, states = [(s, 0), (small(**ONE_BLOCK, peak_lr=0.1), 1)], [uneven(s, 0), uneven(s, 1)]
    t, plain = fused(runs, states, 0), Trainer(runs, states, 0, DEVICE)
    torch.manual_seed(0)
    batches = t.draw(2)
    for batch in map(batches.at, range(2)):
        plain.descend(t.d_vectors.normal_().sum(1), t.d_thetas.normal_().sum(-1), batch)
        t.step_adam(batch)
    torch.testing.assert_close(t.state, plain.state)
    assert torch.equal(t.weights, t.state.vectors.to(LOW))


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_pack_changes_no_bit_of_a_run_even_beside_one_that_diverged():
    sizes = {**ONE_BLOCK, "windows": 2, "window_tokens": 64}
    runs = [(small("anchor-hinge", **sizes), 0), (small("anchor-verify", **sizes), 1)]
    pack, alone = fused(runs), fused(runs[1:])
    pack.weights[0] = pack.state.vectors[0] = torch.nan
    for t in (pack, alone):
        t.advance(1)
    assert all(map(torch.equal, pack.state_of(1), alone.state_of(0)))
    assert (pack.is_finite(0), pack.is_finite(1)) == (False, True)


@given(st.integers(1, 300), st.integers(0, 25), st.lists(st.sampled_from([24, 26]), min_size=15, max_size=15))
def test_slots_hold_each_token_once_and_split_no_line(window, offset, lengths):
    lines = torch.arange(15).repeat_interleave(torch.tensor(lengths))[offset : offset + window]
    lines -= lines[0].item()
    cuts = slot_cuts(lines, Sizes.of(Shape.of(small()), 1, window)).tolist()
    slots = list(map(range, cuts, cuts[1:]))
    assert sorted(position % window for slot in slots for position in slot) == list(range(window))
    assert max(map(len, slots)) <= 32
    parts = [[p for p in slot if (p < 0) == wrapped] for slot in slots for wrapped in (True, False)]
    assert sorted(line for part in parts for line in set(lines[part].tolist())) == lines.unique().tolist()


@pytest.mark.parametrize("changes", [{"width": 48}, {"heads": 1}, {"mlp_width": 100}, {"windows": 3}])
def test_other_sizes_are_left_to_the_plain_model(changes):
    assert not fits(small(**changes))


@pytest.mark.parametrize("fault", [0.0, float("nan")])
def test_kernels_that_give_a_wrong_gradient_are_not_used(monkeypatch, fault):
    monkeypatch.setattr(FusedTrainer, "differentiate", lambda self, *_: self.d_vectors.fill_(fault))
    with pytest.warns(UserWarning, match="Training in plain PyTorch"):
        assert not check.kernels_work.__wrapped__(small(), DEVICE)


@needs_gpu
@pytest.mark.parametrize("width", [64, 128])
def test_every_arm_at_full_size(width):
    sizes = {"width": width, "mlp_width": 4 * width, "corpus_lines": 3000, "label_probability": 0.5}
    runs = [(arm_settings(arm, **sizes), seed) for seed, arm in enumerate(study()["arms"])]
    assert trainer_for(runs[0][0], DEVICE) is FusedTrainer
    assert check.gradient_error(fused(runs, [uneven(*run) for run in runs], 20_000)) < TOLERANCE


@needs_gpu
def test_graph_replays_in_a_pack_equal_single_steps_alone_and_resumed():
    runs = [(arm_settings(arm, corpus_lines=3000), 1) for arm in ("control", "anchor-verify", "anchor-hinge")]
    pack, alone = fused(runs, step=0), fused(runs[1:2], step=0)
    for _ in range(5):
        pack.advance(pack.stride)
        alone.advance(1)
        alone = fused(runs[1:2], [alone.state_of(0)], alone.step)
        alone.advance(pack.stride - 1)
    assert pack.graph is not None
    assert all(map(torch.equal, pack.state_of(1), alone.state_of(0)))


@needs_gpu
def test_a_smaller_card_gets_smaller_packs(monkeypatch):
    s = arm_settings("control", corpus_lines=3000)
    assert pack_size(s, DEVICE) > 1
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2e9, 2e9))
    assert 1 < pack_size(s, DEVICE) < 40
