"""Random numbers. They have PyTorch's distributions, but are not its draws."""

from __future__ import annotations

import math
from collections.abc import Sequence

import eddy
from eddy._dtypes import bool_
from eddy._importing.ops.shapes import widened
from eddy._tracing.tensor import Size, Tensor
from eddy.torch._import.call import Call, Operand, Rules, cast


def _dropout(call: Call, x: Tensor, rate: float, is_training: bool | None) -> list[Tensor | None]:
    if is_training is False or rate == 0:
        return [x, eddy.ones(x.shape, bool_)]
    key = call.key()
    return [eddy.dropout(key, x, rate), eddy.dropout(key, eddy.ones_like(x), rate) != 0 if call.uses(1) else None]


def _uniform(call: Call, shape: Sequence[Size], low: float = 0, high: float = 1) -> Tensor:
    return eddy.random.uniform(call.key(), shape, call.dtype, low, high)


def _standard_normal(call: Call, shape: Sequence[Size]) -> Tensor:
    return eddy.random.normal(call.key(), shape, call.dtype)


def _normal(call: Call, shape: Sequence[Size], mean: Operand, deviation: Operand) -> Tensor:
    """No gradient passes through torch.normal."""
    return eddy.stop_gradient(_standard_normal(call, shape) * deviation + mean)


def _normal_around(call: Call, mean: Operand, deviation: Operand) -> Tensor:
    return _normal(call, eddy.broadcast_arrays(mean, deviation)[0].shape, mean, deviation)


def _integers(call: Call, low: Size, high: Size, shape: Sequence[Size]) -> Tensor:
    return eddy.random.integers(call.key(), shape, low, high)


def _exponential(call: Call, shape: Sequence[Size]) -> Tensor:
    """It is never 0, since its logarithm is often taken."""
    return -eddy.log1p(-eddy.maximum(eddy.random.uniform(call.key(), shape, "f64"), 2.0**-54))


def _multinomial(call: Call, weights: Tensor, count: Size, with_replacement: bool) -> Tensor:
    weights = eddy.stop_gradient(widened(weights))
    is_valid = eddy.all((weights >= 0) & (weights < math.inf)) & eddy.all(eddy.sum(weights, -1) > 0)
    eddy.check(is_valid, "multinomial: the weights must be finite, not negative, and not all 0")
    if with_replacement:
        shape = [*weights.shape[:-1], count]
        return eddy.random.categorical(call.key(), eddy.expand_dims(eddy.log(weights), -2), -1, shape)
    return eddy.top_k(weights / cast(_exponential(call, weights.shape), weights.dtype), count).indices


RULES: Rules = {
    "native_dropout": _dropout,
    "rand": _uniform,
    "rand_like uniform": lambda call, x, *bounds: _uniform(call, x.shape, *bounds),
    "randn": _standard_normal,
    "randn_like": lambda call, x: _standard_normal(call, x.shape),
    "normal_functional": lambda call, x, mean, deviation: _normal(call, x.shape, mean, deviation),
    "normal.float_float": lambda call, mean, deviation, shape: _normal(call, shape, mean, deviation),
    "normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor": _normal_around,
    "randint": lambda call, high, shape: _integers(call, 0, high, shape),
    "randint.low": _integers,
    "randint_like": lambda call, x, high: _integers(call, 0, high, x.shape),
    "randint_like.low_dtype": lambda call, x, low, high: _integers(call, low, high, x.shape),
    "randperm": lambda call, count: eddy.random.permutation(call.key(), count),
    "bernoulli": lambda call, p: eddy.random.bernoulli(call.key(), p),
    "bernoulli.p bernoulli.Tensor": lambda call, x, p: eddy.random.bernoulli(call.key(), p, x.shape),
    "exponential": lambda call, x, rate: _exponential(call, x.shape) / rate,
    "multinomial": _multinomial,
}
