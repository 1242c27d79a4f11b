"""A published ONNX model against the PyTorch model that it was exported from. Run it with `pytest -m hub -s`."""

import numpy as np
import pytest

import eddy

pytestmark = pytest.mark.hub


def counterparts(parameters, reference):
    """For each parameter, PyTorch's name and whether it is transposed. The exporter has renamed those that are."""
    found = {}
    for name, value in parameters.items():
        if name in reference:
            found[name] = name, False
        else:
            (original,) = (key for key, weight in reference.items() if np.array_equal(weight.detach().numpy().T, value))
            found[name] = original, True
    return found


def test_minilm_has_the_outputs_and_gradients_of_pytorch_at_two_sizes(client):
    import torch
    from huggingface_hub import hf_hub_download
    from transformers import AutoModel

    program = eddy.onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False).eval()
    reference = dict(model.named_parameters())
    names = counterparts(program.parameters, reference)
    assert sorted(original for original, _ in names.values()) == sorted(reference)
    assert program.frozen == ()
    assert program.inputs["input_ids"] == eddy.Spec("i64", ["batch_size", "sequence_length"])

    split = client.load(program).split(wrt=list(program.parameters))
    random = np.random.default_rng(0)
    for batch, length in [(2, 9), (3, 40)]:
        inputs = {
            "input_ids": random.integers(1000, 30000, (batch, length)),
            "attention_mask": (np.arange(length) < length - 3 * np.arange(batch)[:, None]).astype(np.int64),
            "token_type_ids": random.integers(0, 2, (batch, length)),
        }
        cotangent = random.standard_normal((batch, length, 384), np.float32)
        (output,), gradients = split.value_and_grad(inputs, [cotangent])

        model.zero_grad()
        expected = model(**{name: torch.from_numpy(x) for name, x in inputs.items()}).last_hidden_state
        expected.backward(torch.from_numpy(cotangent))
        output_error = np.abs(output - expected.detach().numpy()).max()
        errors = {}
        for name, (original, is_transposed) in names.items():
            wanted = reference[original].grad.numpy()
            # Softmax ignores a key's bias, whose gradient is then only rounding. The query's gives the scale.
            scale = reference[original.replace("key.bias", "query.bias")].grad.abs().max().item()
            errors[original] = np.abs(gradients[name] - (wanted.T if is_transposed else wanted)).max() / scale
        worst = max(errors, key=errors.get)
        print(f"{batch} x {length}: outputs {output_error:.1e}; {len(errors)} gradients {errors[worst]:.1e} ({worst})")
        assert output_error < 1e-4
        assert errors[worst] < 1e-4
