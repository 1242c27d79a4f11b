"""examples/fixed_point.py."""

import numpy as np
import torch


def test_the_implicit_gradient_is_that_of_a_long_unrolled_iteration(client, example, assert_matches_pytorch):
    rng = np.random.default_rng(0)
    weights, data = example.initial_weights(rng), example.spirals(50, rng)
    # A matrix that is nearly of rank 1 makes the iteration slow, and its part in the gradient large.
    weights["recurrent"] += 3

    def reference(w):
        drive = torch.tensor(data["points"]) @ w["input"] + w["input_bias"]
        z = torch.zeros_like(drive)
        for _ in range(300):
            z = torch.tanh(z @ (0.9 * w["recurrent"] / w["recurrent"].norm()) + drive)
        return torch.nn.functional.cross_entropy(z @ w["output"] + w["output_bias"], torch.tensor(data["labels"]))

    (loss, _), saved = client.load(example.trace(weights)).split(list(weights)).forward(data | weights)
    state_bytes = 8 * 50 * example.WIDTH
    assert saved.nbytes < 8 * state_bytes
    assert_matches_pytorch(reference, weights, loss, saved.backward([1.0, None]), 1e-6)


def test_training_tells_the_spirals_apart(run_example):
    errors, _ = run_example("--steps=300")
    assert errors[0] > 25
    assert errors[-1] < 5
