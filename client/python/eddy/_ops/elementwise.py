"""The elementwise functions that are composed of other ops."""

from __future__ import annotations

import math

from eddy._dtypes import bool_
from eddy._ops import primitives as op
from eddy._tracing.promotion import common_dtype, promote, promote_to_float, to_float, to_tensor
from eddy._tracing.tensor import Tensor, TensorLike, apply


def truth(x: TensorLike) -> Tensor:
    x = to_tensor(x)
    return x if x.dtype is bool_ else x != 0


def where(condition: TensorLike, x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """x1 where the condition holds, and x2 elsewhere. Both sides are computed; `cond` computes only one."""
    return apply("select", truth(condition), *promote(x1, x2))


def clip(x: TensorLike, /, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """x, limited to the bounds; NaN if any of the three is. At a bound the gradient goes to x."""
    dtype = common_dtype([each for each in (x, min, max) if each is not None])
    x = to_tensor(x, dtype)
    for bound, is_beyond in ((min, op.less), (max, op.greater)):
        if bound is not None:
            limit = to_tensor(bound, dtype)
            replaced = is_beyond(x, limit)
            if not isinstance(bound, int | float) or math.isnan(bound):
                replaced |= limit != limit
            x = where(replaced, limit, x)
    return x


def positive(x: TensorLike, /) -> Tensor:
    """x."""
    return to_tensor(x)


def square(x: TensorLike, /) -> Tensor:
    """x * x."""
    return op.multiply(x, x)


def reciprocal(x: TensorLike, /) -> Tensor:
    """1 / x."""
    return op.divide(1, x)


def log2(x: TensorLike, /) -> Tensor:
    """The logarithm to base 2."""
    return op.log(x) / math.log(2)


def log10(x: TensorLike, /) -> Tensor:
    """The logarithm to base 10."""
    return op.log(x) / math.log(10)


def isinf(x: TensorLike, /) -> Tensor:
    """Whether x is infinite."""
    return abs(to_float(x)) == math.inf


def copysign(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The magnitude of x1 with the sign of x2."""
    magnitude, sign = promote_to_float(x1, x2)
    magnitude = abs(magnitude)
    return where(op.signbit(sign), -magnitude, magnitude)


def hypot(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """sqrt(x1 * x1 + x2 * x2), without overflow."""
    a, b = promote_to_float(x1, x2)
    largest = apply("stop_gradient", op.maximum(abs(a), abs(b)))
    scale = where(op.isfinite(largest) & (largest > 0), largest, 1)
    return where(isinf(a) | isinf(b), math.inf, scale * op.sqrt(square(a / scale) + square(b / scale)))


def logaddexp(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """log(exp(x1) + exp(x2)), without overflow."""
    a, b = promote_to_float(x1, x2)
    # Selecting, where maximum and abs would have a kink, keeps every derivative right at a tie.
    is_first = a > b
    high, low = where(is_first, a, b), where(is_first, b, a)
    # No NaN is made even on the way, which check_numerics would report.
    tied = isinf(a) & (a == b)
    return high + op.log1p(op.exp(where(tied, 0, low) - where(tied, 0, high)))


def logical_not(x: TensorLike, /) -> Tensor:
    """Whether x is false or 0."""
    return ~truth(x)


def logical_and(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether both hold."""
    return truth(x1) & truth(x2)


def logical_or(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether either holds."""
    return truth(x1) | truth(x2)


def logical_xor(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether exactly one holds."""
    return truth(x1) ^ truth(x2)
