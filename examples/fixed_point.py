"""Trains a classifier whose hidden layer is a fixed point, z = tanh(z W + drive), and differentiates it implicitly.

Eddy could differentiate the loop that finds z, but would keep every trip. The fixed point does not depend on how it was
found, so a `custom_vjp` gives its gradient from z alone, by solving a second fixed point in backward.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from training import Arrays, connected, dense_layer, flags, specs_of, train

import eddy
from eddy import Spec, Tensor, nn

WIDTH = 32
BATCH = 128
TOLERANCE = 1e-9

# A function of parameters, in any containers, and of z. It must bring any two values of z closer together.
Contraction = Callable[[Any, Tensor], Tensor]
Solver = Callable[[Contraction, Any, Tensor], Tensor]


# The program


def iterate(f: Contraction, parameters: Any, guess: Tensor) -> Tensor:
    """The z that equals f(parameters, z)."""
    z: Tensor = eddy.while_loop(
        lambda last, z: eddy.max(abs(z - last)) > TOLERANCE * eddy.max(abs(z)),
        lambda last, z: (z, f(parameters, z)),
        (guess, f(parameters, guess)),
        max_trips=1000,
    )[1]
    return z


def keep_solution(f: Contraction, parameters: Any, guess: Tensor) -> tuple[Tensor, tuple[Any, Tensor]]:
    """The rule's forward: the output, and all that its backward needs."""
    z = iterate(f, parameters, guess)
    return z, (parameters, z)


def solve_adjoint(f: Contraction, kept: tuple[Any, Tensor], cotangent: Tensor) -> tuple[Any, None]:
    """The rule's backward. From z = f(p, z), the gradient of p is u df/dp, where u = cotangent + u df/dz."""
    _, pullback = eddy.vjp(f, *kept)
    u = iterate(lambda _, u: cotangent + pullback(u)[1], None, cotangent)
    # The guess does not move the fixed point, so it has no gradient.
    return pullback(u)[0], None


fixed_point = eddy.custom_vjp(iterate, nondiff_argnums=(0,))
fixed_point.defvjp(keep_solution, solve_adjoint)


def layer(parameters: tuple[Tensor, Tensor], z: Tensor) -> Tensor:
    recurrent, drive = parameters
    return eddy.tanh(z @ recurrent + drive)


def loss(solver: Solver, points: Tensor, labels: Tensor, **w: Tensor) -> tuple[Tensor, Tensor]:
    """The cross-entropy, and the share of the points that get the wrong label."""
    # A norm below 1 makes the layer a contraction.
    recurrent = 0.9 * w["recurrent"] / eddy.sqrt(eddy.sum(w["recurrent"] ** 2))
    drive = points @ w["input"] + w["input_bias"]
    # What needs a gradient goes in as an argument. A rule gives none to what its function captures.
    z = solver(layer, (recurrent, drive), eddy.zeros_like(drive))
    scores = z @ w["output"] + w["output_bias"]
    return nn.cross_entropy(scores, labels), 1 - nn.accuracy(scores, labels)


def trace(weights: Arrays, solver: Solver = fixed_point) -> eddy.Program:
    data = {"points": Spec("f64", ["n", 2]), "labels": Spec("i64", ["n"])}
    return eddy.trace(functools.partial(loss, solver), {**data, **specs_of(weights)})


# The data


def spirals(count: int, rng: np.random.Generator) -> Arrays:
    """Points on two arms that wind round each other."""
    labels, radius = rng.integers(2, size=count), rng.uniform(0.3, 3, count)
    angle = 2.5 * radius + np.pi * labels
    points = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return {"points": points + rng.normal(0, 0.1, points.shape), "labels": labels}


# The job


def initial_weights(rng: np.random.Generator) -> Arrays:
    recurrent = {"recurrent": rng.normal(0, 1, (WIDTH, WIDTH))}
    return dense_layer("input", 2, WIDTH, rng) | recurrent | dense_layer("output", WIDTH, 2, rng)


def main() -> None:
    args = flags(__doc__, steps=600).parse_args()
    rng = np.random.default_rng(args.seed)
    weights, held_out = initial_weights(rng), spirals(1000, rng)

    with connected(args.address) as client:
        model = client.load(trace(weights))
        implicit = model.split(list(weights))

        def evaluate() -> str:
            cross_entropy, wrong = model.run(held_out | weights)
            return f"held-out error {100 * wrong:4.1f}%, cross-entropy {cross_entropy:.3f}"

        train(implicit, weights, lambda: spirals(BATCH, rng), evaluate, steps=args.steps, rate=0.05)

        unrolled = client.load(trace(weights, iterate)).split(list(weights))
        inputs = spirals(BATCH, rng) | weights
        by_rule, by_loop = (split.forward(inputs)[1] for split in (implicit, unrolled))
        print(f"\nForward keeps {by_rule.nbytes:,} bytes with the rule, and {by_loop.nbytes:,} through the loop.")
        first, second = by_rule.backward([1.0, None]), by_loop.backward([1.0, None])
        print(
            f"Their gradients differ by at most {max(abs(first[name] - second[name]).max() for name in weights):.0e}."
        )


if __name__ == "__main__":
    main()
