"""What the small examples share: their flags, their optimiser, and their loop of training steps.

Their weights are small, so they live in NumPy and travel with each call. char_lm.py keeps its own on the server.
"""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import eddy

Arrays = dict[str, npt.NDArray[Any]]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be positive")
    return int(text)


def flags(description: str | None, steps: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--address", help="HOST:PORT of a running server (default: start a private one)")
    parser.add_argument("--steps", type=positive, default=steps, help="steps to train for (default: %(default)s)")
    parser.add_argument("--seed", type=positive, default=1, help="of the weights and the data (default: %(default)s)")
    return parser


@contextlib.contextmanager
def connected(address: str | None, state_dir: Path | None = None) -> Iterator[eddy.Client]:
    """A client whose errors end the program with a message."""
    try:
        with eddy.connect(address, state_dir=state_dir) as client:
            yield client
    except eddy.Error as error:
        sys.exit(f"{type(error).__name__}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def specs_of(weights: Arrays) -> dict[str, eddy.Spec]:
    return {name: eddy.Spec(array.dtype, array.shape) for name, array in weights.items()}


def dense_layer(name: str, inputs: int, outputs: int, rng: np.random.Generator) -> Arrays:
    return {name: rng.normal(0, inputs**-0.5, (inputs, outputs)), f"{name}_bias": np.zeros((1, outputs))}


class Adam:
    """Updates the weights in place. A sparse gradient changes only its own rows, and costs only their size."""

    def __init__(self, weights: Arrays) -> None:
        self.weights = weights
        self.means = {name: np.zeros_like(array) for name, array in weights.items()}
        self.squares = {name: np.zeros_like(array) for name, array in weights.items()}

    def update(self, gradients: Mapping[str, Any], step: int, rate: float) -> None:
        size = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for name, gradient in gradients.items():
            rows, values = gradient if isinstance(gradient, eddy.SparseRows) else (..., gradient)
            mean = self.means[name][rows] = 0.9 * self.means[name][rows] + 0.1 * values
            square = self.squares[name][rows] = 0.99 * self.squares[name][rows] + 0.01 * values**2
            self.weights[name][rows] -= size * mean / (np.sqrt(square) + 1e-8)


def train(
    split: eddy.Split,
    weights: Arrays,
    batch: Callable[[], Mapping[str, Any]],
    evaluate: Callable[[], str],
    *,
    steps: int,
    rate: float,
) -> None:
    """Lowers the split's first output, on a new `batch()` each step, and prints `evaluate()` from time to time."""
    adam, start = Adam(weights), time.monotonic()
    print(f"{'step':>6} {'seconds':>8}")
    print(f"{0:6} {0:8.1f}   {evaluate()}", flush=True)
    for step in range(1, steps + 1):
        _, gradients = split.value_and_grad({**batch(), **weights})
        adam.update(gradients, step, rate * min(1, 2 * (1 - (step - 1) / steps)))
        if 10 * step // steps > 10 * (step - 1) // steps:
            print(f"{step:6} {time.monotonic() - start:8.1f}   {evaluate()}", flush=True)
