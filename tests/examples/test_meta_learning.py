"""examples/meta_learning.py."""

import numpy as np
import torch

import eddy


def test_the_gradient_is_pytorchs_second_order_one(client, example, assert_matches_pytorch):
    weights, inputs = example.initial_weights(np.random.default_rng(0)), {"key": 5, "waves": 3}
    drawn = client.load(eddy.trace(example.draw_waves, dict.fromkeys(inputs, eddy.Spec("i64")))).run(inputs)

    def error(w, x, y):
        h = torch.tanh(torch.tanh(x @ w["first"] + w["first_bias"]) @ w["second"] + w["second_bias"])
        return ((h @ w["output"] + w["output_bias"] - y) ** 2).mean()

    def adapted_error(w, x, y, unseen_x, unseen_y):
        for _ in range(4):
            slopes = torch.autograd.grad(error(w, x, y), list(w.values()), create_graph=True)
            w = {name: w[name] - example.INNER_RATE * slope for name, slope in zip(w, slopes, strict=True)}
        return error(w, unseen_x, unseen_y)

    def reference(w):
        return sum(adapted_error(w, *wave) for wave in zip(*map(torch.tensor, drawn), strict=True)) / 3

    split = client.load(example.trace(weights)).split(list(weights))
    (loss,), gradients = split.value_and_grad(inputs | {"inner_steps": 4} | weights)
    assert_matches_pytorch(reference, weights, loss, gradients, 1e-9)


def test_training_makes_descent_on_a_new_wave_work_better(run_example):
    errors, _ = run_example("--steps=300")
    assert errors[-1] < errors[0] / 2
