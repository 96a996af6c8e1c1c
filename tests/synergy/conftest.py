from pathlib import Path

import pytest

from experiments.synergy.files import read_contexts


@pytest.fixture(scope="session")
def example_files():
    folder = Path(__file__).parents[2] / "experiments/synergy/example"
    return folder / "contexts.jsonl", folder / "pools.json"


@pytest.fixture(scope="session")
def example(example_files):
    return read_contexts(*example_files)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, example):
    """The folder of a small untrained GPT-2, whose tokenizer adds start and end tokens of its own."""
    import torch
    from tokenizers import ByteLevelBPETokenizer, processors
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    folder = tmp_path_factory.mktemp("model")
    pieces = ByteLevelBPETokenizer()
    sentences = [context.left + context.span + context.right for context in example]
    pieces.train_from_iterator(sentences, 500, special_tokens=["<s>", "</s>"], show_progress=False)
    pieces.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)]
    )
    pieces.save(str(folder / "tokenizer.json"))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), bos_token="<s>", eos_token="</s>"
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 256, "vocab_size": 500}
    GPT2LMHeadModel(
        GPT2Config(**sizes, initializer_range=0.3, bos_token_id=0, eos_token_id=1)
    ).save_pretrained(folder)
    return str(folder)
