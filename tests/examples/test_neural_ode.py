"""examples/neural_ode.py."""

import re

import numpy as np
import torch


def test_the_gradient_is_that_of_a_fine_fixed_step_solver(client, example, assert_matches_pytorch):
    rng = np.random.default_rng(0)
    weights, data = example.initial_weights(rng), example.swings(4, rng) | {"tolerance": 1e-10}

    def reference(w):
        def field(y):
            return torch.tanh(y @ w["hidden"] + w["hidden_bias"]) @ w["output"] + w["output_bias"]

        y, path = torch.tensor(data["start"]), []
        for h in np.diff(data["times"], prepend=0) / 50:
            for _ in range(50):
                a = field(y)
                b = field(y + h / 2 * a)
                c = field(y + h / 2 * b)
                y = y + h / 6 * (a + 2 * b + 2 * c + field(y + h * c))
            path.append(y)
        return ((torch.stack(path) - torch.tensor(data["path"])) ** 2).mean()

    model = client.load(example.trace(weights))
    (loss, accepted, rejected), saved = model.split(list(weights), memory_budget=40_000).forward(data | weights)
    assert rejected > 0
    # A method of lower order, as from a wrong coefficient, would need thousands of steps.
    assert accepted < 100
    assert saved.nbytes <= 40_000 < model.split(list(weights)).forward(data | weights)[1].nbytes
    assert_matches_pytorch(reference, weights, loss, saved.backward([1.0, None, None]), 1e-6)


def test_training_within_the_budget_learns_the_pendulum(run_example):
    errors, printed = run_example("--steps=150", "--memory-budget=150000")
    assert errors[-1] < errors[0] / 30
    kept, whole = map(int, re.search(r"keeps (\d+) bytes.* keep (\d+)", printed.replace(",", "")).groups())
    assert kept <= 150_000 < whole
