"""Learns weights from which a few steps of gradient descent fit any sine wave, given ten of its points (MAML).

The descent is a loop inside the program, with `eddy.grad` in its body. The split differentiates through that loop, so
training uses second derivatives. The waves are drawn inside the program too: a step's only data is a random key.
"""

from typing import NamedTuple

import numpy as np
from training import Arrays, connected, dense_layer, flags, positive, specs_of, train

import eddy
from eddy import Spec, Tensor

WIDTH = 40
WAVES = 16
SHOTS = 10
INNER_RATE = 0.01

Weights = dict[str, Tensor]


# The program


class Points(NamedTuple):
    """Both are [wave, point, 1]."""

    x: Tensor
    y: Tensor


def draw_waves(key: Tensor, waves: Tensor) -> tuple[Points, Points]:
    """Of each wave, points to learn from and points to be judged on. The same key gives the same waves."""
    amplitude_key, phase_key, x_key = eddy.random.split(key, 3)
    amplitude = eddy.random.uniform(amplitude_key, (waves, 1, 1), "f64", 0.1, 5.0)
    phase = eddy.random.uniform(phase_key, (waves, 1, 1), "f64", 0.0, eddy.pi)
    x = eddy.random.uniform(x_key, (waves, 2 * SHOTS, 1), "f64", -5.0, 5.0)
    y = amplitude * eddy.sin(x + phase)
    return Points(x[:, :SHOTS], y[:, :SHOTS]), Points(x[:, SHOTS:], y[:, SHOTS:])


def total_error(w: Weights, points: Points) -> Tensor:
    """The sum of the waves' mean squared errors. Each wave has its own weights, along their first axis."""
    h = eddy.tanh(points.x @ w["first"] + w["first_bias"])
    h = eddy.tanh(h @ w["second"] + w["second_bias"])
    return eddy.sum((h @ w["output"] + w["output_bias"] - points.y) ** 2) / SHOTS


def loss(key: Tensor, waves: Tensor, inner_steps: Tensor, **shared: Tensor) -> Tensor:
    """The mean error on unseen points, after descending on the seen ones from the shared weights."""
    seen, unseen = draw_waves(key, waves)

    def descend(step: Tensor, w: Weights) -> Weights:
        # No wave's error depends on another's weights, so one gradient of the sum serves them all.
        gradient = eddy.grad(total_error)(w, seen)
        return {name: w[name] - INNER_RATE * gradient[name] for name in w}

    copies = {name: eddy.broadcast_to(weight, (waves, *weight.shape)) for name, weight in shared.items()}
    return total_error(eddy.fori_loop(0, inner_steps, descend, copies), unseen) / waves


def trace(weights: Arrays) -> eddy.Program:
    data = {"key": Spec("i64"), "waves": Spec("i64"), "inner_steps": Spec("i64")}
    return eddy.trace(loss, {**data, **specs_of(weights)})


# The job


def initial_weights(rng: np.random.Generator) -> Arrays:
    return {
        **dense_layer("first", 1, WIDTH, rng),
        **dense_layer("second", WIDTH, WIDTH, rng),
        **dense_layer("output", WIDTH, 1, rng),
    }


def main() -> None:
    parser = flags(__doc__, steps=1500)
    parser.add_argument("--inner-steps", type=positive, default=3, help="of descent on a wave (default: %(default)s)")
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    weights = initial_weights(rng)

    def batch() -> dict[str, int]:
        return {"key": int(rng.integers(1, 2**63)), "waves": WAVES, "inner_steps": args.inner_steps}

    with connected(args.address) as client:
        model = client.load(trace(weights))

        def held_out_error(inner_steps: int) -> float:
            return float(model.run({"key": 0, "waves": 200, "inner_steps": inner_steps, **weights})[0])

        def evaluate() -> str:
            return f"held-out error {held_out_error(args.inner_steps):.3f}, from {held_out_error(0):.3f} before descent"

        train(model.split(list(weights)), weights, batch, evaluate, steps=args.steps, rate=0.005)

        print("\nThe number of inner steps is an input, so the same program can go on for longer than it trained to:")
        for inner_steps in (0, 1, 3, 10, 30):
            print(f"{inner_steps:6} steps: {held_out_error(inner_steps):.3f}")


if __name__ == "__main__":
    main()
