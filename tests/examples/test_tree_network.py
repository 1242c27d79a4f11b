"""examples/tree_network.py."""

import re

import numpy as np
import torch


def test_the_gradient_is_that_of_plain_recursion_over_each_tree(client, example, assert_matches_pytorch):
    rng = np.random.default_rng(0)
    weights = example.initial_weights(rng)
    trees = [example.random_tree(depth, rng) for depth in (2, 0, 5, 1, 3)]
    used = set()

    def reference(w):
        def state(node):
            used.add(node.token)
            mean, greatest = torch.zeros(example.WIDTH), torch.full([example.WIDTH], -1)
            if node.children:
                children = torch.stack([state(child) for child in node.children])
                mean, greatest = children.mean(0), children.amax(0)
            features = torch.cat([w["embedding"][node.token], mean, greatest])
            return torch.tanh(torch.relu(features @ w["hidden"] + w["hidden_bias"]) @ w["state"] + w["state_bias"])[0]

        errors = [state(tree) @ w["readout"] + w["readout_bias"] - (tree.value / 500 - 1) for tree in trees]
        return (torch.stack(errors) ** 2).mean()

    split = client.load(example.trace(weights)).split(list(weights), sparse=["embedding"])
    (loss, _), gradients = split.value_and_grad(example.lay_out(trees) | weights)
    rows = gradients["embedding"]
    gradients["embedding"] = rows.to_dense(len(weights["embedding"]))
    assert_matches_pytorch(reference, weights, loss, gradients, 1e-9)
    assert rows.indices.tolist() == sorted(used)


def test_training_halves_the_error_of_a_constant_answer(run_example):
    errors, printed = run_example("--steps=400")
    assert errors[-1] < float(re.search(r"off by ([\d.]+\d)", printed)[1]) / 2
