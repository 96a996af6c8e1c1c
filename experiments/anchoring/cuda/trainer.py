"""The kernels' buffers, the order in which they run, and the CUDA graph that replays them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log2
from typing import Any

import torch
import triton.language as tl
from torch import Tensor
from triton import cdiv, next_power_of_2

from ..data import Batch
from ..model import Shape, rope_angles
from ..settings import Settings
from ..train import State, Trainer
from . import attention, ends, mlp
from .layout import PADDED_VOCABULARY, SPLITS, TILE, Sizes


def fits(settings: Settings) -> bool:
    """Whether the kernels' tiles divide these sizes. Other sizes train in plain PyTorch."""
    s = settings
    return (
        s.width in (32, 64, 128)
        and s.width // s.heads in (8, 16)
        and s.mlp_width % TILE.value == 0
        and s.windows * s.window_tokens % (SPLITS.value * TILE.value) == 0
    )


def tuning(sizes: Sizes) -> dict[str, dict[str, Any]]:
    """Launch settings, by kernel, from sweeps on an H100. None depends on the pack, since they set the
    order of the sums."""
    narrow = sizes.width <= 64
    hidden = {"HIDDEN": 32, "num_stages": 4, "maxnreg": 128} if narrow else {"HIDDEN": 64, "num_stages": 2}
    return {
        "embed": {"TOKENS": 64},
        "attention.forward": {"num_stages": 3 if narrow else 2, "maxnreg": 128 if narrow else None},
        "mlp.forward": {"TOKENS": 64, **hidden},
        "cross_entropy": {"TOKENS": 64, "maxnreg": 168 if narrow else None},
        "anchor_and_anti": {"num_warps": 2},
        "mlp.backward": {"TOKENS": 64, **hidden},
        "attention.backward": {"num_stages": 3 if narrow else 1},
        "mlp.weight_gradients": {"TOKENS": 64, "num_stages": 3 if narrow else 2},
        "attention.weight_gradients": {"TOKENS": 32, "num_stages": 4},
        "readout_gradients": {"TOKENS": 64, "num_stages": 3},
        "embed_gradients": {"TOKENS": 64, "num_stages": 3},
        "adam": {"ROWS": 16},
    }


@dataclass(frozen=True)
class AdamConstants:
    beta1: float
    beta2: float
    log2_beta1: float
    log2_beta2: float
    eps: float


def slot_cuts(lines: Tensor, sizes: Sizes) -> Tensor:
    """[..., slot + 1]: the positions that cut each window into slots, one for each line.

    A window that touches as many lines as any can holds at most 25 tokens of its first and last together.
    Those two share the first slot, which then starts below 0.
    """
    last = max(sizes.lines - 1, 1)
    ends = [(lines <= min(slot, last - 1)).sum(-1, dtype=torch.int32) for slot in range(2 * sizes.tiles)]
    return torch.stack([ends[-1] - sizes.window, *ends], dim=-1)


class FusedTrainer(Trainer):
    """Products take `low` operands. Their sums, the residual stream, its gradient and Adam are float32."""

    stride = 120

    def __init__(
        self,
        runs: Sequence[tuple[Settings, int]],
        states: Sequence[State],
        step: int,
        device: torch.device,
        low: torch.dtype = torch.bfloat16,
    ) -> None:
        super().__init__(runs, states, step, device)
        S = self.sizes = Sizes.of(self.shape, self.shared.windows, self.shared.window_tokens)
        self.tuning = tuning(S)
        betas = self.shared.adam_betas
        self.adam = AdamConstants(*betas, log2(betas[0]), log2(betas[1]), self.shared.adam_eps)
        angles = rope_angles(TILE.value // 2, S.head_width, device).repeat(1, 2)
        self.rope = torch.stack([angles.cos(), angles.sin()])
        self.weights = self.state.vectors.to(low, copy=True)

        def buffer(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(len(runs), *shape, dtype=dtype, device=device)

        def kept(copies: int = 1) -> Tensor:
            return buffer(S.blocks, copies, S.tokens, S.width, dtype=low)

        self.h, self.d_h = buffer(S.tokens, S.width), buffer(S.tokens, S.width)
        self.alignments, self.d_alignments = buffer(S.blocks + 1, S.tokens), buffer(S.blocks + 1, S.tokens)
        self.attention_in, self.attention_out, self.d_attention_out = kept(), kept(), kept()
        self.mlp_in, self.mlp_out, self.d_mlp_out = kept(), kept(), kept()
        self.factors = kept(4)
        self.logit_sums = buffer(S.tokens)
        self.finals = buffer(S.tokens, S.width, dtype=low)
        self.d_vectors = buffer(SPLITS.value, S.rows, S.width)
        self.d_thetas = buffer(S.gains, S.gain_parts)

        self.compiled = False
        self.graph: torch.cuda.CUDAGraph | None = None
        self.graph_inputs: Batch
        self.drawing: torch.cuda.Stream

    @classmethod
    def bytes_per_run(cls, settings: Settings) -> int:
        s = settings
        per_token = s.width * (12 + 20 * s.blocks) + 8 * (s.blocks + 2) + 16 * cls.stride
        return s.windows * s.window_tokens * per_token + 32 * sum(Shape.of(s).rows) * s.width

    def advance(self, steps: int) -> None:
        if steps == self.stride and self.compiled and self.device.type == "cuda":
            self._replay()
        else:
            self.train_on(self.draw(steps))
            self.compiled = True
        self.step += steps

    def _replay(self) -> None:
        """One graph holds a whole stride. Its batches are drawn while the stride before it still trains."""
        if self.graph is None:
            self.graph, self.graph_inputs = torch.cuda.CUDAGraph(), self.draw(self.stride)
            self.drawing = torch.cuda.Stream()
            with torch.cuda.graph(self.graph):
                self.train_on(self.graph_inputs)
        else:
            with torch.cuda.stream(self.drawing):
                batches = self.draw(self.stride)
            torch.cuda.synchronize()
            for held, field in zip(self.graph_inputs, batches, strict=True):
                held.copy_(field)
            torch.cuda.synchronize()  # before the other stream can reuse the batches' memory
        self.graph.replay()

    def train_on(self, batches: Batch) -> None:
        for index, cuts in enumerate(slot_cuts(batches.lines, self.sizes)):
            batch = batches.at(index)
            self.differentiate(batch, cuts)
            self.step_adam(batch)

    def differentiate(self, batch: Batch, cuts: Tensor) -> None:
        self.forward(batch, cuts)
        self.backward(batch, cuts)
        self.weight_gradients(batch)

    def gradients(self, batch: Batch) -> tuple[Tensor, ...]:
        self.differentiate(batch, slot_cuts(batch.lines, self.sizes))
        return self.d_vectors.sum(1), self.d_thetas.sum(-1)

    def launch(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
        """Run a kernel over `grid` for each run. With no grid, a program takes a tile of the run's tokens."""
        tuned = self.tuning[self.name_of(kernel)]
        grid = grid or (self.sizes.tokens // tuned["TOKENS"],)
        kernel[(*grid, len(self.runs))](*arguments, S=self.sizes, **constants, **tuned)

    @staticmethod
    def name_of(kernel: Any) -> str:
        module = kernel.fn.__module__.rpartition(".")[2]
        return f"{module}.{kernel.fn.__name__}".removeprefix("ends.")

    def forward(self, batch: Batch, cuts: Tensor) -> None:
        S, model = self.sizes, (self.weights, self.state.thetas)
        tiles, tiling = (self.shared.windows * S.tiles,), (cuts, self.rope)
        self.launch(ends.embed, (), self.h, self.alignments, self.state.vectors, batch.tokens)
        for block in range(S.blocks):
            kept = self.attention_in, self.attention_out
            self.launch(attention.forward, tiles, self.h, *kept, *model, *tiling, block)
            self.launch(mlp.forward, (), self.h, self.mlp_in, self.mlp_out, self.alignments, *model, block)

    def backward(self, batch: Batch, cuts: Tensor) -> None:
        S, model = self.sizes, (self.weights, self.state.thetas)
        tiles, tiling = (self.shared.windows * S.tiles,), (cuts, self.rope)
        labels = batch.lines, batch.pulled, batch.labelled, batch.anchor_weight, batch.anti_weight
        padded = {"SLICES": next_power_of_2(S.blocks + 1), "POSITIONS": next_power_of_2(S.window)}
        alignments = self.d_alignments, self.alignments
        self.launch(ends.anchor_and_anti, (self.shared.windows,), *alignments, *labels, *self.pull, **padded)
        results = self.d_h, self.finals, self.logit_sums
        self.launch(ends.cross_entropy, (), *results, self.h, *model, batch.targets, batch.scored)
        for block in reversed(range(S.blocks)):
            gradients = self.d_h, self.d_mlp_out, self.d_alignments
            self.launch(mlp.backward, (), *gradients, self.mlp_in, self.mlp_out, *model, block)
            more = self.d_h, self.factors, self.d_attention_out, self.d_thetas
            kept = self.attention_in, self.attention_out
            self.launch(attention.backward, tiles, *more, *kept, *model, *tiling, block)

    def weight_gradients(self, batch: Batch) -> None:
        """These wait until the backward pass is over, so that one launch serves all the blocks."""
        S, model = self.sizes, (self.weights, self.state.thetas)
        results = self.d_vectors, self.d_thetas
        vocabulary = (PADDED_VOCABULARY.value // TILE.value * SPLITS.value,)
        low = getattr(tl, str(self.weights.dtype).removeprefix("torch."))
        first = self.d_h, self.d_alignments, self.state.vectors, batch.tokens
        self.launch(ends.embed_gradients, vocabulary, self.d_vectors, *first, LOW=low)
        last = self.finals, self.logit_sums, *model, batch.targets, batch.scored
        self.launch(ends.readout_gradients, vocabulary, *results, *last)
        kept = self.factors, self.d_attention_out, self.attention_in
        pairs = (S.width // S.pair_width * SPLITS.value, S.blocks)
        self.launch(attention.weight_gradients, pairs, self.d_vectors, *kept)
        hidden = (S.mlp_width // TILE.value * SPLITS.value, S.blocks)
        self.launch(mlp.weight_gradients, hidden, *results, self.d_mlp_out, self.mlp_in, *model)

    def step_adam(self, batch: Batch) -> None:
        S = self.sizes
        grid = (cdiv(S.rows, self.tuning["adam"]["ROWS"]),)
        arguments = *self.state, self.weights, self.d_vectors, self.d_thetas, batch.lr, batch.updates
        self.launch(ends.adam, grid, *arguments, ADAM=self.adam, GAINS=next_power_of_2(S.gains))
