"""Generates text from a causal language model of `transformers`, in one loop on the server.

The model is converted once, as a step from new tokens and a key-value cache to scores and a longer cache. The loop
around it is Eddy's, so the same program reads a prompt of any length and then one token at a time.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from transformers import DynamicCache

import eddy
from eddy import Spec, Tensor


class Step(torch.nn.Module):
    """The cache is a flat list, with the keys and then the values of each layer: [batch, heads, past, size]."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, cache: list[torch.Tensor]) -> list[torch.Tensor]:
        past = DynamicCache()
        for layer in range(len(cache) // 2):
            past.update(cache[2 * layer], cache[2 * layer + 1], layer)
        result = self.model(input_ids=tokens, past_key_values=past, use_cache=True, logits_to_keep=1)
        layers = result.past_key_values.layers
        return [result.logits[:, -1], *(part for layer in layers for part in (layer.keys, layer.values))]


def generator(model: Any, end_token: int | None) -> eddy.Program:
    """A program that emits up to `count` tokens after `prompt`. At a `temperature` of 0 each is the likeliest.

    Its parameters have the model's names, after "model.".
    """
    module = Step(model).eval()
    with torch.no_grad():
        _, *example = module(torch.zeros((1, 5), dtype=torch.int64), [])
    step = eddy.torch.convert(module, (torch.zeros((1, 3), dtype=torch.int64), example))
    names = [name for name in step.input_names if name not in step.parameters]

    def generate(prompt: Tensor, count: Tensor, temperature: Tensor, key: Tensor, **weights: Tensor) -> Tensor:
        def more(made: Tensor, has_ended: Tensor, tokens: Tensor, cache: list[Tensor]) -> Tensor:
            return (made < count) & ~has_ended

        def advance(made: Tensor, has_ended: Tensor, tokens: Tensor, cache: list[Tensor]) -> tuple[Any, ...]:
            scores, *cache = step(dict(zip(names, [tokens, *cache], strict=True)) | weights)
            token = eddy.cond(
                temperature > 0,
                lambda: eddy.random.categorical(eddy.random.fold_in(key, made), scores[0] / temperature),
                lambda: eddy.argmax(scores[0]),
            )
            eddy.emit("token", token)
            return made + 1, token == (-1 if end_token is None else end_token), eddy.reshape(token, (1, 1)), cache

        dtype = step.inputs[names[1]].dtype
        empty = [eddy.zeros((1, part.shape[1], 0, part.shape[3]), dtype) for part in example]
        made: Tensor = eddy.while_loop(more, advance, (0, False, prompt[None], empty))[0]
        return made

    inputs = {"prompt": Spec("i64", ["n"]), "count": Spec("i64"), "temperature": Spec("f32"), "key": Spec("i64")}
    return eddy.trace(generate, inputs, parameters=step.parameters)


def text_pieces(tokenizer: Any, tokens: Iterable[int]) -> Iterator[str]:
    """The text as it grows. A token may end within a character, which then waits for the next."""
    seen, shown = [], 0
    for token in tokens:
        seen.append(token)
        text = tokenizer.decode(seen, skip_special_tokens=True).rstrip("\N{REPLACEMENT CHARACTER}")
        yield text[shown:]
        shown = len(text)
