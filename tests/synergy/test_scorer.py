"""The scorer on real models. No test scores the study's stimuli."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from tokenizers.pre_tokenizers import ByteLevel
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen2Config, Qwen2ForCausalLM, Qwen2Tokenizer

from experiments.synergy.contexts import Context
from experiments.synergy.scorer import Scorer

GPT2 = "openai-community/gpt2"
SCORES = ["log_p", "log_q", "log_r"]


def token_rounding(width, largest_logit, vocabulary):
    """How far two float32 passes may differ on one token's score. A sum of n may differ n times as far.

    Each of a layer's outputs is a sum of `width` products, which processors add up in different orders. The
    errors have random signs, so they grow with the root of `width`. They scale with the largest number on the
    way to a score, which is the log of the sum of exp(logit).
    """
    return np.finfo(np.float32).eps * np.sqrt(width) * (largest_logit + np.log(vocabulary))


GPT2_ROUNDING = token_rounding(width=768, largest_logit=162, vocabulary=50257)


@pytest.fixture(scope="module")
def gpt2():
    return Scorer.load(GPT2, device="cpu")


def sentence(left, span, right, same_verb=("break the glass",), same_noun=("melt the ice",)):
    parts = {"left": left, "span": span, "right": right, "same_verb": same_verb, "same_noun": same_noun}
    return Context(id="c1", phrase="break the ice", **parts)


def log_p(scorer, contexts, extent, length):
    return scorer.score(contexts).query(f"extent == '{extent}' and length == '{length}'").log_p.tolist()


@torch.no_grad()
def plainly(model, tokenizer, context, span):
    """One sentence through an untouched model. By (extent, length): its log score and its rounding."""
    encoded = tokenizer(context.left + span + context.right, add_special_tokens=False)
    ids = torch.tensor([tokenizer.bos_token_id, *encoded.input_ids])
    logits = model(ids[None]).logits[0, :-1].double()
    tokens = logits.log_softmax(1).gather(1, ids[1:, None])[:, 0].numpy()
    rounding = token_rounding(model.config.hidden_size, logits.abs().max().item(), logits.shape[1])
    first = encoded.char_to_token(len(context.left))
    last = encoded.char_to_token(len(context.left + span) - 1)
    extents = {"medial": tokens[first:], "final": tokens[first : last + 1]}
    scores = {}
    for extent, part in extents.items():
        scores[extent, "geo"] = part.mean(), rounding
        scores[extent, "joint"] = part.sum(), len(part) * rounding
    return scores


def assert_plain(scorer, contexts):
    model = AutoModelForCausalLM.from_pretrained(scorer.name, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(scorer.name)
    found = scorer.score(contexts).set_index(["context", "extent", "length"]).sort_index()
    assert len(found) == 4 * len(contexts)
    for context in contexts:
        for name, pool in zip(SCORES, [[context.span], context.same_verb, context.same_noun], strict=True):
            members = [plainly(model, tokenizer, context, span) for span in pool]
            for configuration in members[0]:
                scores, roundings = np.transpose([member[configuration] for member in members])
                expected = pytest.approx(np.log(np.exp(scores).mean()), abs=roundings.max())
                assert found.loc[(context.id, *configuration), name] == expected


@pytest.mark.parametrize("name", [GPT2, "HuggingFaceTB/SmolLM2-135M"])
def test_real_models_score_as_they_do_one_sentence_at_a_time(name, request):
    scorer = request.getfixturevalue("gpt2") if name == GPT2 else Scorer.load(name, device="cpu")
    assert scorer.network.shares_prefixes and scorer.network.head is not None
    assert scorer.network.model.dtype == torch.float32  # SmolLM2 is stored in bfloat16
    assert_plain(scorer, [sentence("Zoë, ", "break the ice", "—now!", ("break the glass", "break a leg"))])


def test_a_tokenizers_own_start_and_end_tokens_are_left_out(tiny_model, example):
    assert_plain(Scorer.load(tiny_model), example[::3])


@pytest.mark.parametrize(
    ("start", "end", "others", "expected"),
    [
        pytest.param(None, "<|im_end|>", ["<|endoftext|>", "<|im_start|>"], "<|endoftext|>", id="Qwen chat"),
        pytest.param(None, "<|endoftext|>", ["<|im_start|>", "<|im_end|>"], "<|endoftext|>", id="Qwen base"),
        pytest.param("<s>", "<|endoftext|>", [], "<s>", id="a start token"),
        pytest.param(None, "</s>", [], "</s>", id="an end token alone"),
    ],
)
def test_a_text_starts_with_the_token_between_documents(tmp_path, start, end, others, expected):
    vocabulary = {letter: number for number, letter in enumerate(ByteLevel.alphabet())}
    roles = {"bos_token": start, "eos_token": end, "pad_token": None, "unk_token": None}
    tokenizer = Qwen2Tokenizer(vocab=vocabulary, merges=[], extra_special_tokens=others, **roles)
    tokenizer.save_pretrained(tmp_path)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 2}
    Qwen2ForCausalLM(Qwen2Config(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)).save_pretrained(
        tmp_path
    )
    sentences, _ = Scorer.load(str(tmp_path)).encode(sentence("We ", "break the ice", "."))
    assert tokenizer.decode(sentences[0].tokens) == f"{expected}We break the ice."


def test_a_real_chat_tokenizer_starts_a_text_as_its_base_model_does(tiny_model):
    chat = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    base = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")
    assert (chat.bos_token, chat.eos_token) == ("<|im_start|>", "<|im_end|>")
    assert Scorer(AutoModelForCausalLM.from_pretrained(tiny_model), chat, "chat").start == base.bos_token_id


def test_a_whole_sentence_scores_the_same_alone_and_padded(gpt2):
    whole = sentence("", "He tried to break the ice with a joke.", "")
    longer = replace(whole, id="c2", same_noun=("melt the ice at last",))
    in_float64 = pytest.approx(-3.822859, abs=GPT2_ROUNDING)
    assert log_p(gpt2, [whole], "medial", "geo") == [in_float64]
    assert log_p(gpt2, [longer, whole], "medial", "geo") == [in_float64] * 2


def test_the_space_may_go_with_the_left_part_or_the_span(gpt2):
    both = [sentence("He tried to ", "break the ice", ""), sentence("He tried to", " break the ice", " now")]
    in_float64 = pytest.approx(-10.694659, abs=3 * GPT2_ROUNDING)  # three tokens
    assert log_p(gpt2, both, "final", "joint") == [in_float64] * 2


def test_a_token_across_the_spans_edge_counts_with_the_span(gpt2):
    cuts = [("hello ", "world", "!"), ("hello wor", "ld", "!"), ("hello ", "wor", "ld!")]
    whole, *others = log_p(gpt2, [sentence(*cut) for cut in cuts], "final", "joint")
    assert whole < 0 and others == pytest.approx([whole] * 2, abs=GPT2_ROUNDING)


def test_a_special_tokens_name_in_a_sentence_is_text(gpt2):
    sentences, _ = gpt2.encode(sentence("<|endoftext|> We ", "break the ice", "."))
    assert list(sentences[0].tokens).count(gpt2.start) == 1


def test_a_context_past_the_window_is_named_before_any_work(gpt2):
    contexts = [sentence("We ", "break the ice", "."), sentence("very " * 1100, "break the ice", ".")]
    with pytest.raises(ValueError, match=r"context 'c1' of 'break the ice' takes 1105 tokens.* is 1024"):
        gpt2.score(contexts, progress=lambda _: pytest.fail("scoring began"))


def test_kept_scores_are_reused_only_for_the_same_weights_and_text(tiny_model, example, tmp_path):
    def score(scorer, contexts):
        steps = []
        return scorer.score(contexts, cache=tmp_path / "kept", progress=steps.append), steps[0]

    scorer = Scorer.load(tiny_model)
    (first, none), (second, all_three) = score(scorer, example[:3]), score(scorer, example[:3])
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert (none, all_three) == (0, 3)
    assert score(scorer, [*example[:2], replace(example[2], right=" again.")])[1] == 2
    tuned = Scorer.load(tiny_model)
    tuned.network.model.transformer.ln_f.bias.data += 0.5
    assert score(tuned, example[:3])[1] == 0


def test_a_model_that_gives_nan_is_named(tiny_model, example):
    scorer = Scorer.load(tiny_model)
    scorer.network.model.transformer.ln_f.bias.data += np.nan
    with pytest.raises(ValueError, match="no finite score for context 'break-bank-01'"):
        scorer.score(example[:1])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_is_the_default_and_scores_as_the_cpu_does(tiny_model, example, tmp_path):
    before = torch.cuda.memory_allocated()
    scorer = Scorer.load(tiny_model)
    assert torch.cuda.memory_allocated() > before
    expected = Scorer.load(tiny_model, device="cpu").score(example)
    found = scorer.score(example, cache=tmp_path / "finished.sqlite")
    pd.testing.assert_frame_equal(found, expected, atol=1e-4, rtol=0)
