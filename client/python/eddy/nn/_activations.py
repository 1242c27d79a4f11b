"""Activations beyond `eddy.relu`, `sigmoid` and `tanh`, and dropout."""

from __future__ import annotations

import math
from typing import Literal

from eddy._ops import random
from eddy._ops.elementwise import logaddexp, where
from eddy._ops.manipulation import reshape, unstack
from eddy._ops.primitives import erf, expm1, sigmoid, tanh
from eddy._tracing.promotion import to_float, to_tensor
from eddy._tracing.sizes import one_axis, require_equal
from eddy._tracing.source_location import value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike
from eddy.nn._layer import widened


def gelu(x: TensorLike, /, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """x times the standard normal distribution function at x, or times its approximation by tanh."""
    if approximate not in ("none", "tanh"):
        raise value_error(f"approximate must be 'none' or 'tanh', but is {approximate!r}", "gelu")
    x = to_float(x)
    # In a half type the cube overflows, and the sum with 1 loses the negative tail.
    wide = widened(x)
    if approximate == "tanh":
        curve = tanh(math.sqrt(2 / math.pi) * wide * (1 + 0.044715 * wide**2))
    else:
        curve = erf(wide * math.sqrt(0.5))
    return to_tensor(0.5 * wide * (1 + curve), x.dtype)


def silu(x: TensorLike, /) -> Tensor:
    """x * sigmoid(x), also called swish."""
    x = to_float(x)
    return x * sigmoid(x)


def softplus(x: TensorLike, /) -> Tensor:
    """log(1 + exp(x)), without overflow."""
    return logaddexp(x, 0)


def log_sigmoid(x: TensorLike, /) -> Tensor:
    """log(sigmoid(x)), without underflow."""
    return -softplus(-to_float(x))


def mish(x: TensorLike, /) -> Tensor:
    """x * tanh(softplus(x))."""
    x = to_float(x)
    return x * tanh(softplus(x))


def leaky_relu(x: TensorLike, /, negative_slope: float = 0.01) -> Tensor:
    """x where it is positive, and negative_slope * x elsewhere."""
    x = to_float(x)
    return where(x > 0, x, negative_slope * x)


def elu(x: TensorLike, /, alpha: float = 1.0) -> Tensor:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    x = to_float(x)
    # An overflow on the side that is not chosen would still put NaN into the gradient.
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)))


def glu(x: TensorLike, /, axis: int = -1) -> Tensor:
    """The first half of x along an axis, times the sigmoid of the second."""
    x = to_float(x)
    axis, shape = one_axis(axis, x.ndim, "glu"), x.shape
    require_equal(shape[axis], shape[axis] // 2 * 2, "the axis does not consist of two halves", "glu")
    value, gate = unstack(reshape(x, (*shape[:axis], 2, shape[axis] // 2, *shape[axis + 1 :])), axis=axis)
    return value * sigmoid(gate)


def dropout(key: Size | None, x: TensorLike, rate: TensorLike) -> Tensor:
    """`eddy.dropout`; or x itself if the key is None, as for evaluation."""
    return to_float(x) if key is None else random.dropout(key, x, rate)
