"""Compares gradients with finite differences."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from eddy._client.host_values import host_tensor
from eddy._client.loaded_program import LoadedProgram
from eddy._dtypes import Array, Kind, float64
from eddy._functions.arguments import Arguments
from eddy._functions.default_client import default_client
from eddy._functions.function import Function, function
from eddy._specs import Spec
from eddy._tracing import trees

# Up to this many elements of an input are moved one at a time. Beyond it, they are moved together at random.
_MOST_DIRECTIONS = 64


class GradientMismatchError(AssertionError):
    """`eddy.check_grad` has found a gradient that finite differences do not bear out."""


def _directions(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    if (size := int(np.prod(shape))) > _MOST_DIRECTIONS:
        for _ in range(_MOST_DIRECTIONS):
            direction = rng.normal(size=shape)
            yield f"{name}, along a random direction,", direction / np.linalg.norm(direction)
        return
    for index, row in zip(np.ndindex(shape), np.eye(size), strict=True):
        yield f"{name}{list(index) if index else ''}", row.reshape(shape)


def _load(f: Callable[..., Any], args: tuple[Any, ...]) -> tuple[LoadedProgram, dict[str, Any]]:
    made = f if isinstance(f, Function) else function(f)
    arguments = Arguments(made._signature, made._static, args, {})
    return (made._client or default_client()).load(made._traced(arguments).program), arguments.inputs


def check_grad(
    f: Callable[..., Any] | LoadedProgram,
    /,
    *args: Any,
    wrt: Sequence[str] | None = None,
    eps: float = 1e-6,
    rtol: float = 1e-4,
    atol: float = 1e-6,
) -> float:
    """Compares the gradient of each float output with central differences, and returns the largest difference.

    An output that is not a scalar is summed with random weights, which are the same at every call.

    Args:
        f: A function, which is followed by its arguments; or a loaded program, followed by a dict of its inputs.
        args: Those that are checked must be f64, since rounding would otherwise swamp the differences.
        wrt: The arguments or inputs to check, by name. By default, all the floats that are given.
        eps: The step.
        rtol: With `atol`, the greatest difference that passes is `atol + rtol * abs(finite difference)`.
        atol: See `rtol`.

    Raises:
        GradientMismatchError: It names the output, the input and its element, and gives both values.
    """
    if isinstance(f, LoadedProgram) and not (len(args) == 1 and isinstance(args[0], Mapping)):
        raise TypeError("a loaded program must be followed by one dict, of its inputs")
    loaded, inputs = (f, dict(args[0])) if isinstance(f, LoadedProgram) else _load(f, args)
    floats = [name for name, spec in loaded.inputs.items() if name in inputs and spec.dtype._kind == Kind.FLOAT]
    names = (
        floats
        if wrt is None
        else [name for each in ([wrt] if isinstance(wrt, str) else wrt) for name in _under(each, floats)]
    )
    outputs = [i for i, spec in enumerate(loaded.outputs) if spec.dtype._kind == Kind.FLOAT]
    if not names or not outputs:
        raise ValueError(f"there is nothing to check, since no {'output' if names else 'input'} is a float")
    for name in names:
        if not isinstance(spec := loaded.inputs[name], Spec) or spec.dtype is not float64:
            raise ValueError(
                f"check_grad needs f64 tensors, but {name!r} is {spec}; convert it, or leave it out of wrt"
            )
        inputs[name] = host_tensor(inputs[name], float64, f"the input {name!r}")

    rng = np.random.default_rng(0)
    results, saved = loaded.split(names).forward(inputs)
    weights = {i: _weights_like(results[i], rng) for i in outputs}
    gradients = {
        i: saved.backward([weights[i] if j == i else None for j in range(len(results))], retain=True) for i in outputs
    }
    worst = 0.0
    for name in names:
        for place, direction in _directions(name, inputs[name].shape, rng):
            above, below = (loaded.run(inputs | {name: inputs[name] + step * direction}) for step in (eps, -eps))
            for i in outputs:
                total = functools.partial(_weighted_sum, weights[i])
                slope = (total(above[i]) - total(below[i])) / (2 * eps)
                found = float(np.sum(gradients[i][name] * direction))
                if not abs(found - slope) <= atol + rtol * abs(slope):
                    raise GradientMismatchError(
                        f"the gradient of output {i} in {place} is {found:.9g}, but finite differences give "
                        f"{slope:.9g}. A kink, or a change of branch or of trips, within {eps:g} of here also does that"
                    )
                worst = max(worst, abs(found - slope))
    return worst


def _under(name: str, floats: Sequence[str]) -> list[str]:
    if not (found := [each for each in floats if each == name or each.startswith(f"{name}.")]):
        raise ValueError(f"wrt names {name!r}, but the floats that are given are {', '.join(floats) or 'none'}")
    return found


def _weights_like(output: Any, rng: np.random.Generator) -> Any:
    weights = ((rng.normal(size=x.shape) if x.ndim else np.ones(())).astype(x.dtype) for x in trees.leaves(output))
    return trees.rebuild(output, weights)


def _weighted_sum(weights: Any, output: Any) -> float:
    ws, xs = ([np.asarray(x, np.float64) for x in trees.leaves(tree)] for tree in (weights, output))
    if [w.shape for w in ws] != [x.shape for x in xs]:
        return float("nan")
    return float(sum(np.sum(w * x) for w, x in zip(ws, xs, strict=True)))
