"""Pretrained models against PyTorch, in outputs and in every parameter's gradient. `-s` shows the errors."""

from contextlib import ExitStack

import numpy as np
import pytest
import timm
import torch
import transformers
from tests.torch_import.comparison import Imported

import eddy

pytestmark = pytest.mark.hub

TEXTS = [
    "A river has eddies behind every rock.",
    "Short.",
    "Gradients flow backwards through loops of any length, too.",
]
# A gradient that is 0 but for rounding, such as that of the keys' bias, is measured against this share of the greatest.
FLOOR = 1e-4


class ReluInputs(torch.nn.Module):
    """A model that also returns the input of each ReLU, and goes on with the value in `given`, once that is set.

    In f32, rounding can put an input of a ReLU on the other side of 0, which changes a gradient by some percent. Given
    Eddy's values, PyTorch takes the same sides. Those values are checked too, since it returns its own.
    """

    def __init__(self, model):
        super().__init__()
        self.model, self.given = model, None

    def forward(self, x):
        seen = []

        def exchange(_, args):
            (own,) = args
            seen.append(own.detach().clone())
            return own if self.given is None else self.given[len(seen) - 1] + (own - own.detach())

        with ExitStack() as hooks:
            for layer in self.model.modules():
                if isinstance(layer, torch.nn.ReLU):
                    hooks.enter_context(layer.register_forward_pre_hook(exchange))
            return self.model(x), *seen


def compare(client, name, module, examples, tolerance):
    """The program is made once, of the first example."""
    model = Imported(client, module, eddy.torch.convert(module, *examples[0]))
    assert model.trained == [name for name, _ in module.named_parameters()]
    for args, kwargs in examples:
        if isinstance(module, ReluInputs):
            module.given = [torch.from_numpy(np.array(y)) for y in model.run(*args)[1:]]
        errors = {key: error for key, (error, _) in model.errors(args, kwargs, FLOOR).items()}
        outputs, gradients = (max(e for key, e in errors.items() if key.startswith("d ") == d) for d in (False, True))
        shape = list((args or [kwargs["input_ids"]])[0].shape)
        print(f"\n{name} {shape}: outputs {outputs:.1e}, gradients {gradients:.1e}")
        assert max(outputs, gradients) < tolerance, max(errors, key=errors.get)


DTYPES = pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-9)])


def tokens(name, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(texts, padding=True, return_tensors="pt"))


def test_distilgpt2(client):
    name, examples = "distilbert/distilgpt2", []
    for texts in (TEXTS[:2], TEXTS):
        batch = tokens(name, texts)
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        examples.append(((), batch | {"labels": labels, "use_cache": False}))
    compare(client, name, transformers.AutoModelForCausalLM.from_pretrained(name).eval(), examples, 1e-4)


@DTYPES
def test_minilm(client, dtype, tolerance):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    module = transformers.AutoModel.from_pretrained(name).eval().to(dtype)
    compare(client, f"{name} {dtype}", module, [((), tokens(name, texts)) for texts in (TEXTS[:2], TEXTS)], tolerance)


@DTYPES
@pytest.mark.parametrize("is_training", [False, True])
def test_resnet18(client, dtype, tolerance, is_training):
    module = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).train(is_training).to(dtype)
    torch.manual_seed(0)
    examples = [((torch.randn(shape, dtype=dtype),), {}) for shape in ((1, 3, 224, 224), (3, 3, 97, 130))]
    if dtype == torch.float32:
        # More outputs can change how a program is fused, so the plain model's own are checked too.
        plain = Imported(client, module, eddy.torch.convert(module, *examples[0]))
        for args, _ in examples:
            plain.check(args, gradients=False)
        module = ReluInputs(module)
    compare(client, f"resnet18 {dtype} training={is_training}", module, examples, tolerance)
