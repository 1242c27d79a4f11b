"""Learns a pendulum's equation of motion from its paths, by differentiating an adaptive solver within a memory budget.

The solver is Dormand and Prince's: an ordinary `while_loop` that tries a step, and takes it or tries a shorter one. How
many steps it needs depends on the weights, so no one can say beforehand how long its tape will be. With a budget the
server keeps what fits and computes the rest again, and the gradient has the same bits.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from training import Arrays, connected, dense_layer, flags, specs_of, train

import eddy
from eddy import Spec, Tensor, nn

WIDTH = 32
BATCH = 32
TOLERANCE = 1e-5
TIMES = np.array([0.3, 0.6, 1.0, 1.5])

# Each row weighs the slopes so far, to give the point of the next slope. The last such point is the step's result.
STAGES = [
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
]
# These give the difference between that result, of fifth order, and one of fourth.
ERROR = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]

Field = Callable[[Tensor], Tensor]


# The program


class Solver(NamedTuple):
    time: Tensor
    y: Tensor
    slope: Tensor
    step_size: Tensor
    accepted: Tensor
    rejected: Tensor


def weighted(weights: Sequence[float], slopes: Sequence[Tensor]) -> Tensor:
    first, *others = (weight * slope for weight, slope in zip(weights, slopes, strict=True) if weight)
    return sum(others, first)


def attempt(field: Field, now: Solver, end: Tensor, tolerance: Tensor) -> Solver:
    """Tries one step towards `end`, and chooses the size of the next."""
    h = eddy.minimum(now.step_size, end - now.time)
    slopes = [now.slope]
    for weights in STAGES:
        y = now.y + h * weighted(weights, slopes)
        slopes.append(field(y))

    # The gradient is that of the steps that were taken, not of how they were chosen.
    error = eddy.stop_gradient(eddy.max(abs(h * weighted(ERROR, slopes)) / (tolerance * (1 + abs(now.y)))))
    now = now._replace(step_size=h * eddy.where(eddy.isnan(error), 0.2, eddy.clip(0.9 * error**-0.2, 0.2, 5.0)))
    # A rejected step adds nothing to the gradient, even if it overflowed.
    following: Solver = eddy.cond(
        error <= 1,
        lambda: now._replace(time=now.time + h, y=y, slope=slopes[-1], accepted=now.accepted + 1),
        lambda: now._replace(rejected=now.rejected + 1),
    )
    return following


def solve(field: Field, start: Tensor, times: Tensor, tolerance: Tensor) -> tuple[Solver, Tensor]:
    """Follows y' = field(y) from time 0. Returns the solver's last state, and y at each of `times`."""

    def advance(solver: Solver, end: Tensor) -> tuple[Solver, Tensor]:
        (solver,) = eddy.while_loop(
            lambda now: now.time < end - 1e-12,
            lambda now: (attempt(field, now, end, tolerance),),
            (solver,),
            max_trips=10_000,
        )
        return solver, solver.y

    zero = eddy.asarray(0)
    first = Solver(eddy.zeros_like(times[0]), start, field(start), times[-1], zero, zero)
    last, path = eddy.scan(advance, first, times)
    return last, path


def loss(start: Tensor, times: Tensor, path: Tensor, tolerance: Tensor, **w: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean squared error of the learnt paths, and how many steps were accepted and rejected."""

    def field(y: Tensor) -> Tensor:
        return eddy.tanh(y @ w["hidden"] + w["hidden_bias"]) @ w["output"] + w["output_bias"]

    solver, predicted = solve(field, start, times, tolerance)
    return nn.mse_loss(predicted, path), solver.accepted, solver.rejected


def trace(weights: Arrays) -> eddy.Program:
    data = {
        "start": Spec("f64", ["paths", 2]),
        "times": Spec("f64", ["times"]),
        "path": Spec("f64", ["times", "paths", 2]),
        "tolerance": Spec("f64"),
    }
    return eddy.trace(loss, {**data, **specs_of(weights)})


# The data


def pendulum(y: npt.NDArray[Any]) -> npt.NDArray[Any]:
    angle, speed = y.T
    return np.stack([2 * speed, -2 * np.sin(angle) - 0.3 * speed], axis=1)


def swings(count: int, rng: np.random.Generator) -> dict[str, Any]:
    """The program's data: true paths from random starts, by the midpoint rule in small steps."""
    y = start = rng.uniform(-1, 1, (count, 2)) * [2.0, 1.0]
    path = []
    for h in np.diff(TIMES, prepend=0) / 20:
        for _ in range(20):
            y = y + h * pendulum(y + h / 2 * pendulum(y))
        path.append(y)
    return {"start": start, "times": TIMES, "path": np.stack(path), "tolerance": TOLERANCE}


# The job


def initial_weights(rng: np.random.Generator) -> Arrays:
    return dense_layer("hidden", 2, WIDTH, rng) | dense_layer("output", WIDTH, 2, rng)


def main() -> None:
    parser = flags(__doc__, steps=600)
    parser.add_argument("--memory-budget", type=int, default=250_000, help="in bytes (default: %(default)s)")
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    weights, held_out = initial_weights(rng), swings(200, rng)

    with connected(args.address) as client:
        model = client.load(trace(weights))
        split = model.split(list(weights), memory_budget=args.memory_budget)

        def evaluate() -> str:
            error, accepted, rejected = model.run(held_out | weights)
            return f"held-out error {error:.5f}, in {accepted} solver steps and {rejected} rejected ones"

        train(split, weights, lambda: swings(BATCH, rng), evaluate, steps=args.steps, rate=0.02)

        inputs = swings(BATCH, rng) | weights
        kept, whole = (each.forward(inputs)[1].nbytes for each in (split, model.split(list(weights))))
        print(f"\nForward keeps {kept:,} bytes for backward. Without the budget it would keep {whole:,}.")


if __name__ == "__main__":
    main()
