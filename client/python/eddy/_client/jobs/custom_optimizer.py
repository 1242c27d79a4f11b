"""The user's own update rule, traced for a job's parameters."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddy._client import arguments
from eddy._client.host_values import host_tensor, invalid_input
from eddy._client.jobs.optimizers import Optimizer
from eddy._dtypes import Array, DType, Kind, as_dtype, float32, float64, int64, promote_types
from eddy._ops.creation import asarray
from eddy._parameters import map_named
from eddy._specs import Spec
from eddy._trace import trace
from eddy._tracing.tensor import Tensor
from eddy.v1 import optimizer_pb2


@dataclass(frozen=True)
class Custom(Optimizer):
    """An update rule of your own, which is traced once and runs on the server. The scalars that it emits are metrics.

    Attributes:
        update: `update(parameters, gradients, state, step, learning_rate)` returns the next `(parameters, state)`. The
            first two are flat dicts of the trained parameters, in f32 for a half type; the gradients are dense and
            clipped. `step` is 1 for the first update, and does not count those that were skipped. A floating-point
            result is rounded to the dtype of what it replaces.
        init: `init(parameters)` takes a flat dict of NumPy arrays, and gives the first state: NumPy arrays in dicts,
            which may be nested. Without it the state is an empty dict.
        lr: What the schedule multiplies to give `learning_rate`, which is f32 unless a parameter is f64.
    """

    update: Callable[..., tuple[Mapping[str, Any], Mapping[str, Any]]]
    init: Callable[[dict[str, Array]], Mapping[str, Any]] | None = None
    lr: float = 1.0

    def _write(
        self, message: optimizer_pb2.Optimizer, names: Collection[str], trained: Mapping[str, Any]
    ) -> dict[str, Any]:
        self._write_step_size(message, self.lr)
        parameters = {name: Spec(_widened(value.dtype), value.shape) for name, value in trained.items()}
        nested: Mapping[str, Any] = {}
        if self.init is not None:
            nested = self.init({name: np.array(trained[name], spec.dtype.dtype) for name, spec in parameters.items()})
        first = {
            name: host_tensor(value, None, f"the optimiser's state {name!r}")
            for name, value in sorted(arguments.flat(nested, "the result of init").items())
        }
        states = {name: Spec(value.dtype, value.shape) for name, value in first.items()}
        rate_dtype = float64 if any(spec.dtype is float64 for spec in parameters.values()) else float32

        def rule(step: Tensor, learning_rate: Tensor, **inputs: Tensor) -> dict[str, Tensor]:
            result = self.update(
                {name: inputs[f"parameter/{name}"] for name in parameters},
                {name: inputs[f"gradient/{name}"] for name in parameters},
                map_named(lambda name, _: inputs[f"state/{name}"], nested),
                step,
                asarray(learning_rate, dtype=rate_dtype),
            )
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise invalid_input("update", f"must return (parameters, state), but gave {type(result).__name__}")
            return _outputs("parameter", result[0], parameters) | _outputs("state", result[1], states)

        specs = {"step": Spec(int64), "learning_rate": Spec(float64)}
        specs |= _prefixed("parameter", parameters) | _prefixed("gradient", parameters) | _prefixed("state", states)
        message.custom.CopyFrom(trace(rule, specs).proto)
        return _prefixed("state", first)


def _widened(dtype: object) -> DType:
    return promote_types(as_dtype(dtype), float32)


def _prefixed(kind: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{kind}/{name}": value for name, value in values.items()}


def _outputs(kind: str, returned: object, specs: Mapping[str, Spec]) -> dict[str, Tensor]:
    values = arguments.flat(returned, f"the {kind} dict that update returns")
    if values.keys() != specs.keys():
        problem = f"must return each {kind} that it takes, {arguments.listing(specs)}"
        raise invalid_input("update", f"{problem}, but returns {arguments.listing(values)}")
    floats = {name: spec.dtype for name, spec in specs.items() if spec.dtype._kind == Kind.FLOAT}
    return _prefixed(kind, {name: asarray(values[name], dtype=floats.get(name)) for name in specs})
