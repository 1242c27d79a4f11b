"""Trains a tree network to evaluate expressions such as max(412, min(77, 903, 5), mean(250, 618)).

The trees of a batch differ in depth and in width, and nothing is padded. The batch is laid out level by level, as
values and offsets. A loop climbs from the deepest level to the roots, and segment ops pool each node's children.

To the network each number is only a token, whose meaning it has to learn. A batch uses few of the tokens, so the
gradient of their table comes back as sparse rows.
"""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from training import Arrays, connected, dense_layer, flags, specs_of, train

import eddy
from eddy import Spec, Tensor

WIDTH = 32
BATCH = 32
DEPTH = 3
# The numbers from 0 are the first tokens, and the operations follow.
NUMBERS = 1000
OPERATIONS: list[Callable[[list[float]], float]] = [min, max, statistics.fmean]


# The program


def predict(tokens: Tensor, child_counts: Tensor, levels: Tensor, w: dict[str, Tensor]) -> Tensor:
    """The value of each tree, scaled to lie from -1 to 1. Level d is the nodes from levels[d] up to levels[d + 1]."""

    def climb(depth: Tensor, below: Tensor) -> tuple[Tensor, Tensor]:
        """From the states of the level below, those of this one. Their number changes from trip to trip."""
        nodes = slice(levels[depth], levels[depth + 1])
        # The children of node i are the rows of `below` from offsets[i] up to offsets[i + 1].
        offsets = eddy.cumulative_sum(child_counts[nodes], include_initial=True)
        # A leaf has no children, and the greatest of nothing is minus infinity.
        greatest = eddy.maximum(eddy.segment_max(below, offsets), -1.0)
        features = eddy.concat([w["embedding"][tokens[nodes]], eddy.segment_mean(below, offsets), greatest], axis=1)
        hidden = eddy.relu(features @ w["hidden"] + w["hidden_bias"])
        return depth - 1, eddy.tanh(hidden @ w["state"] + w["state_bias"])

    nothing = eddy.zeros((0, WIDTH), w["state"].dtype)
    roots: Tensor = eddy.while_loop(lambda depth, below: depth >= 0, climb, (levels.shape[0] - 2, nothing))[1]
    return (roots @ w["readout"] + w["readout_bias"])[:, 0]


def loss(tokens: Tensor, child_counts: Tensor, levels: Tensor, values: Tensor, **w: Tensor) -> tuple[Tensor, Tensor]:
    """The mean squared error on the network's scale, and the mean absolute error on that of the numbers."""
    error = predict(tokens, child_counts, levels, w) - (2 * values / NUMBERS - 1)
    return eddy.mean(error**2), eddy.mean(abs(error)) * NUMBERS / 2


def trace(weights: Arrays) -> eddy.Program:
    data = {
        "tokens": Spec("i64", ["nodes"]),
        "child_counts": Spec("i64", ["nodes"]),
        "levels": Spec("i64", [None]),
        "values": Spec("f64", ["trees"]),
    }
    return eddy.trace(loss, {**data, **specs_of(weights)})


# The data


class Tree(NamedTuple):
    token: int
    children: Sequence["Tree"]
    value: float


def random_tree(depth: int, rng: np.random.Generator) -> Tree:
    if depth == 0:
        number = int(rng.integers(NUMBERS))
        return Tree(number, [], number)
    operation = int(rng.integers(len(OPERATIONS)))
    children = [random_tree(int(rng.integers(depth)), rng) for _ in range(rng.integers(2, 5))]
    return Tree(NUMBERS + operation, children, OPERATIONS[operation]([child.value for child in children]))


def lay_out(trees: Sequence[Tree]) -> Arrays:
    """The program's data. Each level lists the children of the level above, in the order of their parents."""
    rows = [trees]
    while children := [child for node in rows[-1] for child in node.children]:
        rows.append(children)
    tokens, levels = eddy.ragged([np.array([node.token for node in row]) for row in rows])
    child_counts = np.array([len(node.children) for row in rows for node in row])
    values = np.array([tree.value for tree in trees], np.float64)
    return {"tokens": tokens, "child_counts": child_counts, "levels": levels, "values": values}


# The job


def initial_weights(rng: np.random.Generator) -> Arrays:
    return {
        "embedding": rng.normal(0, 0.05, (NUMBERS + len(OPERATIONS), 8)),
        **dense_layer("hidden", 8 + 2 * WIDTH, 2 * WIDTH, rng),
        **dense_layer("state", 2 * WIDTH, WIDTH, rng),
        **dense_layer("readout", WIDTH, 1, rng),
    }


def main() -> None:
    args = flags(__doc__, steps=1500).parse_args()
    rng = np.random.default_rng(args.seed)
    weights = initial_weights(rng)
    held_out, deeper = (lay_out([random_tree(depth, rng) for _ in range(300)]) for depth in (DEPTH, 2 * DEPTH))

    def batch() -> Arrays:
        return lay_out([random_tree(int(rng.integers(1, DEPTH + 1)), rng) for _ in range(BATCH)])

    with connected(args.address) as client:
        model = client.load(trace(weights))
        split = model.split(list(weights), sparse=["embedding"])

        def evaluate() -> str:
            error, deeper_error = (model.run(trees | weights)[1] for trees in (held_out, deeper))
            return f"held-out error {error:5.1f}, and {deeper_error:5.1f} on trees up to twice as deep"

        train(split, weights, batch, evaluate, steps=args.steps, rate=0.01)

        guess = np.mean(abs(held_out["values"] - np.median(held_out["values"])))
        print(f"\nThe best constant answer is off by {guess:.1f}.")
        indices, _ = split.value_and_grad(batch() | weights)[1]["embedding"]
        print(f"A batch's gradient has {len(indices)} of the table's {len(weights['embedding']):,} rows.")


if __name__ == "__main__":
    main()
