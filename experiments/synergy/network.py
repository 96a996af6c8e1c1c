"""Token log-probabilities from a causal language model, computing what sentences share only once.

Sentences that start alike go through the model as one prefix tree, flattened into a row: each token gets its
depth as its position, and attends to its ancestors alone. Not every architecture honours that (recurrent ones
cannot), so each model is tried first, and one that fails gets a plain row per sentence.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

BATCH_TOKENS = 768
VOCABULARY_SLICE = 1024
ROUNDING = 1e-5  # how far float32 may move a token's score, as a share of the largest logit

_WINDOWS = ("max_position_embeddings", "max_seq_len", "max_target_positions")
# Past these lengths attention changes in ways that a tree's mask or its place in the row would override.
_REACHES = (
    "sliding_window",
    "sliding_window_size",
    "window_size",
    "attention_window_size",
    "attention_chunk_size",
    "original_max_position_embeddings",
    "keep_window_size",
)


class Sentence(NamedTuple):
    """Token ids from the start token on. Those from index `first`, at least 1, are to be scored."""

    tokens: Sequence[int]
    first: int


@dataclass
class _Tree:
    """A row of the batch. Nodes are numbered in the order that they were added."""

    nodes: dict[tuple[int, int], int] = field(default_factory=dict)  # (parent, token) -> node
    paths: dict[int, list[int]] = field(default_factory=dict)  # a sentence's number -> its nodes

    def add(self, number: int, sentence: Sentence) -> None:
        node, path = -1, []
        for token in sentence.tokens[:-1]:  # nothing is predicted from the last token
            node = self.nodes.setdefault((node, token), len(self.nodes))
            path.append(node)
        self.paths[number] = path


class _OneDnn(TorchFunctionMode):
    """Send linear layers to oneDNN, still in float32. On AMD processors torch's default is a third slower."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and not kwargs and args[1].ndim == 2:
            x, weight, bias = args[0], args[1], args[2] if len(args) > 2 else None
        elif func is torch.addmm and not kwargs and args[0].shape == args[2].shape[1:]:
            x, weight, bias = args[1], args[2].t(), args[0]
        else:
            return func(*args, **(kwargs or {}))
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")


class Network:
    """A transformers causal model, and the fastest way through it that gives the plain way's results."""

    def __init__(self, model: Any) -> None:
        self.model = model.eval()
        for module in list(model.modules()):
            for name, child in module.named_children():
                if isinstance(child, NewGELUActivation):  # the same function, in one pass instead of eight
                    setattr(module, name, torch.nn.GELU(approximate="tanh"))
                elif isinstance(child, Conv1D):  # the same values, laid out as oneDNN reads them
                    child.weight.data = child.weight.data.t().contiguous().t()
        config = model.config.get_text_config()
        settings = {**(getattr(config, "rope_parameters", None) or {}), **config.to_dict()}
        windows = [getattr(config, name, None) for name in _WINDOWS]
        self.window = min((size for size in windows if isinstance(size, int) and size > 0), default=None)
        reaches = [self.window, *(settings.get(name) for name in _REACHES)]
        self._widest = min([2048, *(size for size in reaches if isinstance(size, int) and size > 0)])
        self.shares_prefixes = False
        self.uses_onednn = False
        self.head: Any = None  # the output layer, if it may be applied to the scored places alone
        self._try_shortcuts()

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the configuration and weights: a model's name or folder may come to mean another."""
        digest = hashlib.sha256(self.model.config.to_json_string().encode())
        for weights in self.model.parameters():
            digest.update(weights.detach().cpu().flatten().view(torch.uint8).numpy())
        return digest.hexdigest()

    def log_probs(self, groups: Sequence[Sequence[Sentence]]) -> Iterator[tuple[int, list[NDArray[Any]]]]:
        """Yield each group's number, as it is finished, with the scored tokens of each of its sentences."""
        sentences = [sentence for group in groups for sentence in group]
        owners = [number for number, group in enumerate(groups) for _ in group]
        starts = np.cumsum([0, *map(len, groups)]).tolist()
        trees: list[_Tree] = []
        for number, sentence in enumerate(sentences):
            if number == starts[owners[number]] or not self._fits(trees[-1], sentence):
                trees.append(_Tree())
            trees[-1].add(number, sentence)

        done: dict[int, NDArray[Any]] = {}
        for batch in _batches(trees):
            found = self._forward(batch, sentences)
            done |= found
            for owner in sorted({owners[number] for number in found}):
                members = range(starts[owner], starts[owner + 1])
                if all(number in done for number in members):
                    yield owner, [done.pop(number) for number in members]

    def _fits(self, tree: _Tree, sentence: Sentence) -> bool:
        if not self.shares_prefixes:
            return False
        node, new = -1, len(sentence.tokens) - 1
        for token in sentence.tokens[:-1]:
            if (node, token) not in tree.nodes:
                break
            node, new = tree.nodes[node, token], new - 1
        # Attention's cost grows with the square of the row, so a large pool is split over several trees.
        return len(tree.nodes) + new <= min(self._widest, len(sentence.tokens) + BATCH_TOKENS)

    @torch.inference_mode()
    def _forward(self, trees: Sequence[_Tree], sentences: Sequence[Sentence]) -> dict[int, NDArray[Any]]:
        width = max(len(tree.nodes) for tree in trees)
        # Padding follows the text, where a causal model cannot see it.
        tokens = np.zeros((len(trees), width), dtype=np.int64)
        places: dict[int, NDArray[Any]] = {}  # a sentence's number -> where in the batch it is predicted
        for row, tree in enumerate(trees):
            tokens[row, : len(tree.nodes)] = [token for _, token in tree.nodes]
            for number, path in tree.paths.items():
                places[number] = row * width + np.array(path[sentences[number].first - 1 :])
        targets = [token for n in places for token in sentences[n].tokens[sentences[n].first :]]
        needed, which = np.unique(np.concatenate(list(places.values())), return_inverse=True)

        inputs = {"input_ids": self._tensor(tokens), "attention_mask": self._tensor(np.ones_like(tokens))}
        if any(len(tree.paths) > 1 for tree in trees):
            inputs |= self._tree_inputs(trees, width)
        with _OneDnn() if self.uses_onednn else nullcontext():
            scores = self._read_out(inputs, *map(self._tensor, (needed, which, targets)))
        ends = np.cumsum([len(place) for place in places.values()])
        return dict(zip(places, np.split(scores.cpu().double().numpy(), ends[:-1]), strict=True))

    def _tree_inputs(self, trees: Sequence[_Tree], width: int) -> dict[str, torch.Tensor]:
        sees = np.tile(np.eye(width, dtype=bool), (len(trees), 1, 1))  # (row, query, key)
        for row, tree in zip(sees, trees, strict=True):
            for (parent, _), node in tree.nodes.items():
                if parent >= 0:
                    row[node] |= row[parent]
        dtype = self.model.dtype
        mask = self._tensor(~sees[:, None]).to(dtype) * torch.finfo(dtype).min
        return {"attention_mask": mask, "position_ids": self._tensor(sees.sum(axis=2) - 1)}

    def _read_out(
        self,
        inputs: dict[str, torch.Tensor],
        needed: torch.Tensor,
        which: torch.Tensor,
        targets: torch.Tensor,
    ) -> torch.Tensor:
        """The log-probability of each target, predicted at place `needed[which]` of the flattened batch."""
        if self.head is None:
            logits = self.model(**inputs, use_cache=False).logits.flatten(0, 1)
            totals = torch.cat([logits[part].logsumexp(1) for part in needed.split(64)])
            return logits[needed[which], targets] - totals[which]

        states = []

        def intercept(_: Any, arguments: tuple[torch.Tensor]) -> torch.Tensor:
            states.append(arguments[0].flatten(0, 1)[needed])
            return arguments[0][:, :1]

        with self.head.register_forward_pre_hook(intercept):
            self.model(**inputs, use_cache=False)
        # A slice of the vocabulary at a time stays in the processor's cache; all the logits at once do not.
        weight, bias = self.head.weight, self.head.bias
        chosen, parts = states[0].new_full(targets.shape, torch.nan), []
        slice_of = targets // VOCABULARY_SLICE
        for number, low in enumerate(range(0, len(weight), VOCABULARY_SLICE)):
            part = slice(low, low + VOCABULARY_SLICE)
            logits = torch.nn.functional.linear(states[0], weight[part], None if bias is None else bias[part])
            chosen = torch.where(slice_of == number, logits[which, (targets - low) % logits.shape[1]], chosen)
            parts.append(logits.logsumexp(1))
        return chosen - torch.stack(parts).logsumexp(0)[which]

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(values, device=self.model.device)

    @torch.inference_mode()
    def _try_shortcuts(self) -> None:
        """Turn on each shortcut that reproduces the model's own forward pass on three branching sentences."""
        vocabulary = len(self.model.get_input_embeddings().weight)
        tokens = np.random.default_rng(0).integers(vocabulary // 8, vocabulary // 2, size=(3, 9))
        tokens[:, :2], tokens[2, 2] = tokens[0, :2], tokens[1, 2]
        ids = self._tensor(tokens)
        head, seen = self.model.get_output_embeddings(), []
        linear = head if type(head) is torch.nn.Linear else torch.nn.Identity()
        with linear.register_forward_hook(lambda _, __, output: seen.append(output.clone())):
            logits = self.model(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
        plain = logits.log_softmax(2)
        tolerance = ROUNDING * float(logits.nan_to_num(neginf=0).abs().max().clamp(1, 200))
        if (plain[1:, :2] - plain[0, :2]).abs().max() > 10 * tolerance:
            raise ValueError("it is not a causal language model: later tokens change its earlier predictions")
        expected = plain[:, :-1].gather(2, ids[:, 1:, None])[..., 0].cpu().numpy()

        def agrees() -> bool:
            # An architecture may reject a shortcut in any way at all; the plain pass above has worked.
            with suppress(Exception):
                ((_, found),) = self.log_probs([[Sentence(row, 1) for row in tokens.tolist()]])
                return bool(np.abs(np.array(found) - expected).max() < tolerance)
            return False

        bare_head = len(seen) == 1 and torch.equal(seen[0], logits)  # no scaling or capping follows it
        on_x86 = self.model.device.type == "cpu" and "AVX" in torch.backends.cpu.get_cpu_capability()
        shortcuts = {
            "shares_prefixes": self._widest >= tokens.size,
            "head": head if bare_head else None,
            "uses_onednn": on_x86,
        }
        off = {name: getattr(self, name) for name in shortcuts}
        vars(self).update(shortcuts)
        if agrees():
            return
        vars(self).update(off)
        for name, value in shortcuts.items():
            setattr(self, name, value)
            if not agrees():
                setattr(self, name, off[name])


def _batches(trees: Sequence[_Tree]) -> Iterator[list[_Tree]]:
    """Trees of nearly one length, longest first. Lone sentences stay apart: they need no mask of ours."""
    for branching in (True, False):
        batch: list[_Tree] = []
        alike = [tree for tree in trees if (len(tree.paths) > 1) == branching]
        for tree in sorted(alike, key=lambda tree: -len(tree.nodes)):
            width = len(batch[0].nodes) if batch else 0
            if (len(batch) + 1) * width > BATCH_TOKENS or width - len(tree.nodes) > 2 + width // 16:
                yield batch
                batch = []
            batch.append(tree)
        if batch:
            yield batch
