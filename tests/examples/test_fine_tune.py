"""The fine-tuning example, on a small GPT-2 that is made here. transformers is the oracle."""

import re

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEXT = "the quick brown fox jumps over the lazy dog. " * 40


@pytest.fixture(scope="module")
def tokenizer():
    """One token for each byte, and one for the end."""
    alphabet = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "<end>"]
    plain = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(alphabet)}, []))
    plain.pre_tokenizer, plain.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=plain, eos_token="<end>")


@pytest.fixture
def model():
    torch.manual_seed(0)
    sizes = {"vocab_size": 257, "n_positions": 128, "n_embd": 32, "n_layer": 2, "n_head": 2, "initializer_range": 0.2}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=256, eos_token_id=256)).eval()


def test_generates_what_transformers_does(example, client, model):
    def generated(prompt, **changes):
        request = {"prompt": prompt, "count": 12, "temperature": 0, "key": 0} | changes
        return [int(token) for _, token in loaded.stream(request)]

    def wanted(prompt):
        return model.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)[0, len(prompt) :].tolist()

    ending = [9, 8, 7]
    model.generation_config.eos_token_id = wanted(ending)[4]
    loaded = client.load(example.generator(model, model.generation_config.eos_token_id))
    for prompt in ([5], [1, 2], list(range(20)), ending):
        assert generated(prompt) == wanted(prompt)
    assert len(generated(ending)) <= 5
    assert generated([5], count=0) == []
    assert generated([5], temperature=1) == generated([5], temperature=1) != generated([5], temperature=1, key=1)


def test_text_waits_for_the_rest_of_a_character(example, tokenizer):
    assert list(example.text_pieces(tokenizer, tokenizer("aé€").input_ids)) == ["a", "", "é", "", "", "€"]


@pytest.mark.parametrize("flags", [[], ["--lora=2"]])
def test_trains_and_saves_a_model_that_transformers_loads(example, run_example, model, tokenizer, tmp_path, flags):
    model.save_pretrained(tmp_path / "base")
    tokenizer.save_pretrained(tmp_path / "base")
    (tmp_path / "text").write_text(TEXT)
    _, printed = run_example(tmp_path / "text", f"--model={tmp_path}/base", f"--save={tmp_path}/tuned", *flags)
    before, after, back = map(float, re.findall(r"held-out loss is ([\d.]+)\.", printed))
    tuned = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "tuned")
    held_out = torch.from_numpy(example.passages(tokenizer, TEXT)[1]["tokens"])
    losses = [each(held_out, labels=held_out).loss.item() for each in (model, tuned, tuned)]
    np.testing.assert_allclose([before, after, back], losses, atol=2e-4)
    assert after < before - 0.1
    is_embedding_trained = not torch.equal(tuned.transformer.wte.weight, model.transformer.wte.weight)
    assert is_embedding_trained == (not flags)
