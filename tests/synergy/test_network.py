"""Every architecture must give what its own forward pass gives, one sentence at a time."""

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from experiments.synergy.network import Network, Sentence

SIZES = {"vocab_size": 1100, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
LLAMA = {"intermediate_size": 16, "num_key_value_heads": 1, "head_dim": 8}
ARCHITECTURES = {  # name: its settings, and whether it can take a prefix tree
    "gpt2": ({"n_positions": 64}, True),
    "llama": (LLAMA, True),
    "mistral": (LLAMA | {"sliding_window": 30}, True),
    "gemma2": (LLAMA | {"sliding_window": 30, "final_logit_softcapping": 0.1}, True),
    "qwen2": (LLAMA | {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 0}, False),
    "gpt_neo": ({"num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": 30}, True),
    "bloom": ({}, False),  # ALiBi
    "mpt": ({}, False),  # ALiBi that takes a tree's mask without complaint
    "mamba": ({"state_size": 4}, False),
    "rwkv": ({}, False),
}


def untrained(name, settings):
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(name, **SIZES, **settings)).eval()


def groups():
    """Sentences shorter and longer than the windows above, with a repeat and one that starts another."""
    rng = np.random.default_rng(0)
    found = []
    for left, right in [(1, 1), (3, 4), (4, 4), (20, 5), (35, 20)]:
        shared = rng.integers(1100, size=left).tolist()
        group = [Sentence(shared + rng.integers(1100, size=right + n).tolist(), left) for n in range(4)]
        found.append([*group, group[0], Sentence([*group[3].tokens[:-1]], max(1, left - 1))])
    return found


@torch.no_grad()
def plainly(model, sentence):
    tokens = torch.tensor(sentence.tokens)
    scores = model(tokens[None], use_cache=False).logits[0, :-1].log_softmax(1).gather(1, tokens[1:, None])
    return scores[sentence.first - 1 :, 0].numpy()


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture_scores_as_its_plain_pass_does(name, device):
    settings, takes_trees = ARCHITECTURES[name]
    model = untrained(name, settings)
    expected = [np.concatenate([plainly(model, sentence) for sentence in group]) for group in groups()]
    network = Network(model.to(device))
    found = dict(network.log_probs(groups()))
    assert network.shares_prefixes == takes_trees
    for number, scores in enumerate(expected):
        np.testing.assert_allclose(np.concatenate(found[number]), scores, atol=1e-5, rtol=0)


def test_shared_tokens_go_through_the_model_once_and_last_tokens_never():
    network, shapes = Network(untrained("llama", LLAMA)), []
    network.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape))
    list(network.log_probs([[Sentence([0, 1, 2, *end], 3) for end in ([3, 4, 9], [3, 5, 9], [6, 4, 9])]]))
    assert shapes == [(1, 3 + 2 + 1 + 2)]


def test_a_model_that_looks_ahead_is_refused():
    with pytest.raises(ValueError, match="not a causal language model"):
        Network(untrained("bert", {"intermediate_size": 16}))
