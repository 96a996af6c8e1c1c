"""Score each context's phrase and pool members under a causal language model, in all four configurations."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer

from .contexts import Context
from .network import Network, Sentence

CONFIGURATIONS = (("medial", "geo"), ("medial", "joint"), ("final", "geo"), ("final", "joint"))
CONTEXTS_AT_A_TIME = 1024  # sorted by length together
END_OF_TEXT = "<|endoftext|>"
TURN_MARKERS = ("<|im_start|>", "<|im_end|>")


class Scorer:
    """A model and its tokenizer. `Scorer.load` takes a hub name or a folder."""

    def __init__(self, model: Any, tokenizer: Any, name: str) -> None:
        if not getattr(tokenizer, "is_fast", False):
            raise ValueError("its tokenizer gives no character offsets, so a span's tokens cannot be found")
        self.name, self.tokenizer, self.start = name, tokenizer, _start_token(tokenizer)
        self.network = Network(model)

    @classmethod
    def load(cls, name: str, *, revision: str | None = None, device: str | None = None) -> "Scorer":
        """Load in float32, whatever the weights are stored in: bfloat16 moves a token's score by 0.2 nats."""
        source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        try:
            place = torch.empty(0, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"cannot use the device {device!r}: {_first_line(error)}") from error
        try:
            model, loaded = AutoModelForCausalLM.from_pretrained(
                name, dtype=torch.float32, output_loading_info=True, **source
            )
            if missing := sorted(loaded["missing_keys"]):
                raise ValueError(f"it has no weights for {missing[0]}, which would be left random")
            return cls(model.to(place), AutoTokenizer.from_pretrained(name, **source), name)
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise ValueError(f"cannot score with the model {name!r}: {_first_line(error)}") from error

    @property
    def device(self) -> str:
        """The device in words."""
        device = self.network.model.device
        return torch.cuda.get_device_name(device) if device.type == "cuda" else str(device)

    def score(
        self,
        contexts: Sequence[Context],
        *,
        cache: Path | None = None,
        progress: Callable[[int], object] = lambda finished: None,
    ) -> pd.DataFrame:
        """log p, log q and log r: a row per configuration and context.

        Each context goes into the `cache` file once it is finished, and is never computed again for the same
        weights and tokens. `progress` is called with the number of contexts finished so far.
        """
        if not contexts:
            raise ValueError("there are no contexts to score")
        encoded = [self.encode(context) for context in contexts]  # any refusal comes before any work
        prefix = self.network.fingerprint if cache else ""
        keys = [hashlib.sha256(json.dumps([prefix, *parts]).encode()).hexdigest() for parts in encoded]
        found: dict[int, NDArray[np.float64]] = {}  # a context's number -> (sentences, configurations)
        with closing(sqlite3.connect(cache or ":memory:", timeout=60, isolation_level=None)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS scores (key TEXT PRIMARY KEY, scores TEXT)")
            for number, key in enumerate(keys):
                if row := store.execute("SELECT scores FROM scores WHERE key = ?", [key]).fetchone():
                    found[number] = np.array(json.loads(row[0]))
            progress(len(found))
            missing = [number for number in range(len(contexts)) if number not in found]
            for low in range(0, len(missing), CONTEXTS_AT_A_TIME):
                numbers = missing[low : low + CONTEXTS_AT_A_TIME]
                for place, tokens in self.network.log_probs([encoded[number][0] for number in numbers]):
                    number = numbers[place]
                    found[number] = _configurations(tokens, encoded[number][1])
                    if not np.isfinite(found[number]).all():
                        raise ValueError(f"{self.name} gave no finite score for {contexts[number]}")
                    entry = [keys[number], json.dumps(found[number].tolist())]
                    store.execute("INSERT OR REPLACE INTO scores VALUES (?, ?)", entry)
                    progress(len(found))

        pooled = [_pool(context, found[number]) for number, context in enumerate(contexts)]
        rows = [
            (self.name, extent, length, context.phrase, context.kind, context.id, *scores[:, column])
            for column, (extent, length) in enumerate(CONFIGURATIONS)
            for context, scores in zip(contexts, pooled, strict=True)
        ]
        columns = ["model", "extent", "length", "phrase", "kind", "context", "log_p", "log_q", "log_r"]
        return pd.DataFrame(rows, columns=columns)

    def encode(self, context: Context) -> tuple[list[Sentence], list[int]]:
        """The sentences of the phrase and then of each member, and how many tokens each one's span has."""
        spans = [context.span, *context.same_verb, *context.same_noun]
        tokenised = self.tokenizer(
            [context.left + span + context.right for span in spans],
            add_special_tokens=False,
            split_special_tokens=True,  # "<|endoftext|>" in a sentence is text
            return_offsets_mapping=True,
            verbose=False,
        )
        sentences, lengths = [], []
        window, start = self.network.window, len(context.left)
        for span, ids, offsets in zip(
            spans, tokenised["input_ids"], tokenised["offset_mapping"], strict=True
        ):
            if window and len(ids) + 1 > window:
                raise ValueError(
                    f"{context} takes {len(ids) + 1} tokens with {span!r}, "
                    f"and the window of {self.name} is {window}: shorten it"
                )
            inside = [i for i, (low, high) in enumerate(offsets) if high > start and low < start + len(span)]
            if not inside:
                raise ValueError(f"in {context}, the tokenizer of {self.name} gives no token for {span!r}")
            sentences.append(Sentence([self.start, *ids], 1 + inside[0]))
            lengths.append(1 + inside[-1] - inside[0])
        return sentences, lengths


def _start_token(tokenizer: Any) -> int:
    """The token that the model saw before each document in pretraining.

    That is its start token or, if it has none, the token that ended the document before. A chat model's
    tokenizer may give both roles to the markers of a turn: Qwen's ends a text with <|im_end|>, and SmolLM2's
    also starts one with <|im_start|>. Both models saw <|endoftext|> between documents.
    """
    vocabulary = tokenizer.get_vocab()
    tokens = [
        token for token in (tokenizer.bos_token, END_OF_TEXT, tokenizer.eos_token) if token in vocabulary
    ]
    if not tokens:
        raise ValueError("its tokenizer has no start or end-of-text token, as a causal model's would")
    between_documents = [token for token in tokens if token not in TURN_MARKERS]
    return int(vocabulary[(between_documents or tokens)[0]])


def _configurations(tokens: Sequence[NDArray[Any]], lengths: Sequence[int]) -> NDArray[np.float64]:
    """Each sentence's log score in each of CONFIGURATIONS, from the tokens of its span onwards."""
    return np.array(
        [
            [medial.mean(), medial.sum(), medial[:length].mean(), medial[:length].sum()]
            for medial, length in zip(tokens, lengths, strict=True)
        ]
    )


def _pool(context: Context, scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """(sentences, configurations) -> (log p, log q and log r; configurations), by arithmetic means."""
    parts = np.split(scores, [1, 1 + len(context.same_verb)])
    # Rounding can lift a certain token's log-probability just above 0.
    return np.minimum([np.logaddexp.reduce(part) - np.log(len(part)) for part in parts], 0.0)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
