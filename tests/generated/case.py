"""A random program with its inputs. Nothing here runs or checks one, so any comparison can start from it."""

import functools
import linecache
from dataclasses import dataclass

import numpy as np

import eddy

from .writer import random_source

_SIZES = [lambda size: size, lambda size: f"n{size}", lambda size: None]
_NON_FINITE = [np.nan, np.inf, -np.inf]
# One seed in so many has loops that are so many times as long, so that even the tape of a second derivative outgrows
# the least budget that works.
LONG_EVERY, STRETCH = 47, 10


@dataclass(frozen=True)
class Case:
    """The same seed always gives the same case.

    Attributes:
        source: Defines `program(e, **inputs)`, where `e` is `eddy` or the oracle. It returns a tuple.
        inputs: NumPy arrays, and for an array a list of them.
    """

    seed: int
    source: str
    inputs: dict

    @functools.cached_property
    def program(self):
        file, names = f"<program {self.seed}>", {}
        # Lets a traceback show the lines.
        linecache.cache[file] = (len(self.source), None, self.source.splitlines(keepends=True), file)
        exec(compile(self.source, file, "exec"), names)
        return names["program"]

    @property
    def listing(self):
        return "\n".join(f"{number:4} {line}" for number, line in enumerate(self.source.splitlines(), 1))

    @property
    def wrt(self):
        return [name for name, value in self.inputs.items() if _is_float(value)]

    def gradient_program(self, e, **inputs):
        """Returns the gradients of the `total` of the program's outputs. Its own gradients are second derivatives."""

        def of_floats(floats):
            return total(e, self.program(e, **(inputs | floats)), inputs["x"].dtype)

        return tuple(e.grad(of_floats)({name: inputs[name] for name in self.wrt}).values())

    def trace(self, order=1):
        """The program, or at order 2 the gradient program. By the seed, its sizes are static, named or unknown."""
        declare = _SIZES[self.seed % len(_SIZES)]
        specs = {
            name: eddy.ArraySpec(value[0].dtype, [None])
            if isinstance(value, list)
            else eddy.Spec(value.dtype, map(declare, value.shape))
            for name, value in self.inputs.items()
        }
        return eddy.trace(functools.partial({1: self.program, 2: self.gradient_program}[order], eddy), specs)

    def cotangents(self, outputs):
        """One for each of these outputs of either program. Those of integers are absent, and at times others."""
        rng = np.random.default_rng([self.seed, 1])
        absence = 0.3 if rng.random() < 0.2 else 0

        def draw(y):
            return [draw(x) for x in y] if isinstance(y, list) else rng.uniform(0.5, 1.5, y.shape).astype(y.dtype)

        return [draw(y) if _is_float(y) and rng.random() >= absence else None for y in outputs]


def random_case(seed, dtype=np.float64, non_finite=0.0):
    """A case whose floats have `dtype`. The share `non_finite` of their elements is NaN or infinite.

    The program is the same whatever those two are, and it still ends, without an error.
    """
    rng = np.random.default_rng([seed, 0])

    def floats(*shape):
        values, is_replaced = rng.normal(size=shape), rng.random(shape) < non_finite
        return np.where(is_replaced, rng.choice(_NON_FINITE, shape), values).astype(dtype)

    width = rng.integers(1, 4)
    inputs = {
        "x": floats(),
        "r": floats(width),
        "v": floats(rng.integers(1, 6)),
        "m": floats(width, width),
        "p": floats(rng.integers(1, 3), 2, *rng.integers(2, 5, 2)),
        "w": floats(2, 2, 2, 2),
        "table": floats(8, width),
        "parts": [floats(size) for size in 1 + rng.choice(4, 2, replace=False)],
        "k": np.asarray(rng.integers(0, 12)),
        "ids": rng.integers(-9, 10, rng.integers(1, 5)),
        "seed": np.asarray(rng.integers(-(2**63), 2**63)),
    }
    return Case(seed, random_source(seed, STRETCH if seed % LONG_EVERY == 0 else 1), inputs)


def total(e, outputs, dtype):
    """A scalar that is curved in every element of these tensors and arrays."""

    def of(value):
        if isinstance(value, e.TensorArray):
            return e.fori_loop(0, value.size(), lambda i, so_far: so_far + of(value.read(i)), e.asarray(0, dtype))
        return e.sum(e.sin(value)) if value.dtype == dtype else e.asarray(0, dtype)

    return sum(map(of, outputs))


def _is_float(value):
    return isinstance(value, list) or value.dtype.kind not in "biu"
