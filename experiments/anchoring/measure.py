"""Everything that is measured on a model: one run at a time, each context fed alone, in float32."""

from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from . import bayes
from .data import Stream, fresh_lines, grammar_of
from .edits import EDITS, FULL_PROJECTION, Edit
from .grammar import (
    CLAUSE,
    COLOURS,
    CONTEXT,
    DIFFERENCE,
    FALSE,
    OPS,
    QUERY_ASK,
    QUERY_EQUALS,
    TRUE,
    VERDICT,
    VERDICT_BAR,
    Grammar,
    Lines,
)
from .model import Model
from .settings import Settings

Row = dict[str, Any]

POSTERIOR_BINS = (0.0, 0.05, 0.25, 0.5, 0.75, 0.95, np.inf)
CONTEXTS_AT_ONCE = {"cpu": 250, "cuda": 14_000}  # what suits a CPU's cache, and about 1.5 GB of a GPU


class Contexts:
    """A set of contexts on a device, with what the Bayes predictor makes of them."""

    def __init__(self, grammar: Grammar, lines: Lines, device: torch.device) -> None:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.as_tensor(values, device=device)

        posterior = bayes.posteriors(grammar, lines)[:, -1]
        self.tokens = tensor(lines.tokens).long()
        self.ops = tensor(lines.ops)
        self.on_target = self.ops == DIFFERENCE
        self.posterior = tensor(posterior[:, DIFFERENCE])
        self.op_answers = tensor(bayes.query_answers(lines))  # [context, op, colour]
        self.predictors = {
            name: (tensor(weights)[..., None] * self.op_answers).sum(1)
            for name, weights in bayes.predictor_weights(posterior).items()
        }
        self._true_answers = self.op_answers[torch.arange(len(self.ops)), self.ops]
        members = F.one_hot(self.ops, len(OPS)).T.double()
        self._op_means = members / members.sum(1, keepdim=True)

    def by_op(self, values: Tensor) -> Tensor:
        """[op, ...]: the mean over each op's contexts."""
        return self._op_means @ values

    def match(self, answers: Tensor) -> Tensor:
        """[context]: the chance that a draw from `answers` equals one from the true op."""
        return (answers * self._true_answers).sum(-1)

    def confusion(self, answers: Tensor) -> Tensor:
        """[true op, op]: the same chance, for a draw from each op."""
        return self.by_op((answers[:, None] * self.op_answers).sum(-1))


@lru_cache(maxsize=4)
def _contexts(
    grammar: Grammar, data_seed: int, stream: Stream, per_op: int, device: torch.device
) -> Contexts:
    return Contexts(grammar, fresh_lines(grammar, data_seed, stream, per_op), device)


@torch.no_grad()
def _feed(
    model: Model, tokens: Tensor, read: slice, edit: Callable[[Tensor], Tensor] = lambda h: h
) -> tuple[Tensor, Tensor]:
    """Log-probabilities [context, role read, token] and alignments [slice, context, role]."""
    parts = [
        model(part[None], edit=edit, read=read) for part in tokens.split(CONTEXTS_AT_ONCE[tokens.device.type])
    ]
    logits, alignments = zip(*parts, strict=True)
    return torch.cat(logits, dim=1)[0].log_softmax(-1), torch.cat(alignments, dim=2)[0].double()


def _answers(log_probabilities: Tensor) -> Tensor:
    """The mass on each colour. What falls on other tokens is lost, not shared out."""
    return log_probabilities[:, :COLOURS].double().exp()


def _edited_answers(model: Model, contexts: Contexts, edit: Edit) -> Tensor:
    prompts = contexts.tokens[:, : QUERY_EQUALS + 1]
    return _answers(_feed(model, prompts, slice(QUERY_EQUALS, None), edit)[0][:, 0])


def _axis_figures(model: Model, contexts: Contexts, alignments: Tensor) -> Row:
    margins = alignments[:, contexts.on_target].mean(1) - alignments.mean(1)  # [slice, role]
    starts = range(CLAUSE, CONTEXT, CLAUSE)
    fragments = [_feed(model, contexts.tokens[:, start:], slice(1))[1][-1] for start in starts]
    return {
        "op_margin": margins.amax(1).mean().item(),
        "first_operand_lean": alignments[-1, :, 0].mean().item(),
        "trailing_fragment_lean": torch.cat(fragments, dim=1).mean().item(),
    }


def curve_point(model: Model, settings: Settings) -> Row:
    s = settings
    probe = _contexts(grammar_of(s), s.data_seed, Stream.PROBE, s.probe_per_op, model.vectors.device)
    log_probabilities, alignments = _feed(model, probe.tokens, slice(None))
    # As in training, a line break is scored on the first token of another line.
    targets = probe.tokens.flatten().roll(-1)
    return {
        "loss": -log_probabilities.flatten(0, 1).gather(1, targets[:, None]).double().mean().item(),
        "eem": probe.match(_answers(log_probabilities[:, QUERY_EQUALS])).mean().item(),
        **_axis_figures(model, probe, alignments),
    }


def verification_accuracy(model: Model, lines: Lines) -> float:
    tokens = torch.as_tensor(lines.tokens, device=model.vectors.device).long()
    log_probabilities = _feed(model, tokens[:, :VERDICT], slice(VERDICT_BAR, None))[0][:, 0]
    lean = log_probabilities[:, TRUE] - log_probabilities[:, FALSE]
    return (lean.where(tokens[:, VERDICT] == TRUE, -lean) > 0).double().mean().item()


def _alignment_rows(contexts: Contexts, alignments: Tensor) -> list[Row]:
    on, off = (alignments[:, group].mean(1).tolist() for group in (contexts.on_target, ~contexts.on_target))
    return [
        {"slice": index, "role": role, "difference": on[index][role], "other_ops": off[index][role]}
        for index, role in product(range(len(alignments)), range(CONTEXT))
    ]


def _evidence_rows(contexts: Contexts, alignments: Tensor) -> list[Row]:
    groups = {"difference": contexts.on_target, "other_ops": ~contexts.on_target}
    rows = []
    for (name, group), (low, high) in product(groups.items(), pairwise(POSTERIOR_BINS)):
        members = group & (contexts.posterior >= low) & (contexts.posterior < high)
        if count := int(members.sum()):
            means = alignments[:, members].mean(1).tolist()
            keys = {"contexts": name, "posterior_from": low}
            rows += [
                {**keys, "slice": index, "role": role, "alignment": means[index][role], "count": count}
                for index, role in product(range(len(alignments)), (QUERY_ASK, QUERY_EQUALS))
            ]
    return rows


def _answer_rows(model: Model, contexts: Contexts, clean: Tensor) -> list[Row]:
    answers = {
        "clean": clean,
        "projected": _edited_answers(model, contexts, FULL_PROJECTION),
        **{name: contexts.predictors[name] for name in ("ceiling", "target_null")},
    }
    masses = {name: contexts.confusion(answer).tolist() for name, answer in answers.items()}
    return [
        {
            "op": OPS[true],
            "answer_op": OPS[other],
            **{name: mass[true][other] for name, mass in masses.items()},
        }
        for true, other in product(range(len(OPS)), repeat=2)
    ]


def _edit_rows(model: Model, contexts: Contexts, clean: Tensor) -> list[Row]:
    def eems(answers: Tensor) -> list[float]:
        return contexts.by_op(contexts.match(answers)).tolist()

    before, null = eems(clean), eems(contexts.predictors["target_null"])
    return [
        {**asdict(edit), "op": OPS[op], "eem_clean": before[op], "eem_edited": after, "eem_null": null[op]}
        for edit in EDITS
        for op, after in enumerate(eems(_edited_answers(model, contexts, edit)))
    ]


def tables(model: Model, contexts: Contexts, *, edits: bool) -> dict[str, list[Row]]:
    log_probabilities, alignments = _feed(model, contexts.tokens, slice(QUERY_EQUALS, QUERY_EQUALS + 1))
    clean, ideal = _answers(log_probabilities[:, 0]), contexts.predictors["ceiling"]
    eem, ceiling, floor = (
        contexts.match(x).mean().item() for x in (clean, ideal, contexts.predictors["floor"])
    )
    summary = {
        "eem": eem,
        "ceiling": ceiling,
        "floor": floor,
        "skill": (eem - floor) / (ceiling - floor),
        "kl": (ideal.xlogy(ideal) - ideal * log_probabilities[:, 0, :COLOURS]).sum(1).mean().item(),
        **_axis_figures(model, contexts, alignments),
    }
    plausibility = contexts.by_op(contexts.posterior).tolist()
    return {
        "runs": [summary],
        "alignment": _alignment_rows(contexts, alignments),
        "evidence": _evidence_rows(contexts, alignments),
        "plausibility": [{"op": op, "posterior": mean} for op, mean in zip(OPS, plausibility, strict=True)],
        "answers": _answer_rows(model, contexts, clean),
        **({"edits": _edit_rows(model, contexts, clean)} if edits else {}),
    }


def measure(model: Model, settings: Settings) -> dict[str, list[Row]]:
    """Every table of a finished run but its learning curve."""
    s, grammar = settings, grammar_of(settings)
    held_out = _contexts(grammar, s.data_seed, Stream.HELD_OUT, s.held_out_per_op, model.vectors.device)
    outputs = tables(model, held_out, edits=s.edits)
    if s.verification_rate:
        lines = fresh_lines(grammar, s.data_seed, Stream.VERIFICATION, s.verification_per_op)
        outputs["runs"][0]["verification_accuracy"] = verification_accuracy(model, lines)
    return outputs
