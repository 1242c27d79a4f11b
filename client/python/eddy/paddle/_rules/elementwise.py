"""Arithmetic, comparisons and logic."""

from __future__ import annotations

import functools
from collections.abc import Callable

import eddy
from eddy._dtypes import Kind
from eddy._importing.errors import Unsupported
from eddy._importing.known import as_vector
from eddy._tracing.tensor import Tensor
from eddy._tracing.value_type import differ
from eddy.paddle._dtypes import dtype_named
from eddy.paddle._rules.settings import Scalar, equals, scalar
from eddy.paddle._rules.table import rule

_SAME_NAMES = """
    abs acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor isfinite isinf isnan log log10 log1p log2
    logical_not reciprocal sign sin sinh sqrt square tan tanh trunc add subtract multiply floor_divide remainder maximum
    minimum atan2 copysign equal not_equal less_equal greater_equal logical_and logical_or logical_xor bitwise_and
    bitwise_or bitwise_xor where
"""
_OTHER_NAMES = {
    "bitwise_not": "bitwise_invert",
    "elementwise_pow": "pow",
    "greater_than": "greater",
    "less_than": "less",
    "share_data": "stop_gradient",
}


def _by_position(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *operands: function(*operands)


for _name, _function in ({name: name for name in _SAME_NAMES.split()} | _OTHER_NAMES).items():
    rule(_name)(_by_position(getattr(eddy, _function)))


@rule("assign", "assign_array")
def _assign(x: Tensor) -> Tensor:
    return x


@rule("assign_out_")
def _assign_out(x: Tensor, target: Tensor) -> Tensor:
    return x


@rule("cast")
def _cast(x: Tensor, *, dtype: str) -> Tensor:
    return eddy.astype(x, dtype_named(dtype))


@rule("scale")
def _scale(x: Tensor, scale: Scalar, *, bias: float, bias_after_scale: bool) -> Tensor:
    factor = scalar(scale, x.dtype)
    if bias and not bias_after_scale:
        x = x + scalar(bias, x.dtype)
    y = x if equals(factor, 1) else x * factor
    return y + scalar(bias, x.dtype) if bias and bias_after_scale else y


@rule("increment")
def _increment(x: Tensor, *, value: float) -> Tensor:
    return x + scalar(value, x.dtype)


@rule("add_n")
def _add_n(parts: list[Tensor], /) -> Tensor:
    return functools.reduce(eddy.add, parts)


@rule("divide")
def _divide(x: Tensor, y: Tensor) -> Tensor:
    return x / y if x.dtype._kind == Kind.FLOAT else _trunc_divide(x, y)


@rule("trunc_divide")
def _trunc_divide(x: Tensor, y: Tensor) -> Tensor:
    return eddy.trunc(x / y) if x.dtype._kind == Kind.FLOAT else abs(x) // abs(y) * eddy.sign(x) * eddy.sign(y)


@rule("pow")
def _pow(x: Tensor, *, y: float) -> Tensor:
    return x * x if y == 2 else x ** scalar(y, x.dtype)


@rule("rsqrt")
def _rsqrt(x: Tensor) -> Tensor:
    return 1 / eddy.sqrt(x)


@rule("round")
def _round(x: Tensor, *, decimals: int = 0) -> Tensor:
    if decimals and x.dtype._kind != Kind.FLOAT:
        raise Unsupported("decimals of integers")
    factor = 10.0 ** abs(decimals)
    if decimals == 0:
        return eddy.round(x)
    return eddy.round(x * factor) / factor if decimals > 0 else eddy.round(x / factor) * factor


def clamp(x: Tensor, low: Scalar, high: Scalar) -> Tensor:
    """Unlike eddy.clip, it has no slope at a bound."""
    return eddy.where(x <= low, low, eddy.where(x >= high, high, x))


@rule("clip")
def _clip(x: Tensor, min: Scalar, max: Scalar) -> Tensor:
    return eddy.clip(x, scalar(min, x.dtype), scalar(max, x.dtype))


@rule("fmax")
def _fmax(x: Tensor, y: Tensor) -> Tensor:
    return eddy.where((x >= y) | (y != y), x, y)


@rule("fmin")
def _fmin(x: Tensor, y: Tensor) -> Tensor:
    return eddy.where((x <= y) | (y != y), x, y)


@rule("lerp")
def _lerp(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    return x + weight * (y - x)


@rule("masked_fill")
def _masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    return eddy.where(mask, eddy.astype(value, x.dtype), x)


@rule("isclose")
def _isclose(x: Tensor, y: Tensor, rtol: Scalar, atol: Scalar, *, equal_nan: bool) -> Tensor:
    x, y = eddy.astype(x, "f64"), eddy.astype(y, "f64")
    is_near = abs(x - y) <= scalar(atol, x.dtype) + scalar(rtol, x.dtype) * abs(y)
    close = (x == y) | (is_near & eddy.isfinite(y))
    return close | (eddy.isnan(x) & eddy.isnan(y)) if equal_nan else close


@rule("allclose")
def _allclose(x: Tensor, y: Tensor, rtol: Scalar, atol: Scalar, *, equal_nan: bool) -> Tensor:
    return eddy.all(_isclose(x, y, rtol, atol, equal_nan=equal_nan))


@rule("equal_all")
def _equal_all(x: Tensor, y: Tensor) -> Tensor:
    if x.ndim != y.ndim or any(map(differ, x._value.type.shape, y._value.type.shape)):
        return eddy.asarray(False)
    is_same_shape = eddy.all(as_vector(x.shape) == as_vector(y.shape))
    same: Tensor = eddy.cond(is_same_shape, lambda: eddy.all(eddy.reshape(x, y.shape) == y), lambda: False)
    return same


@rule("assert", ignoring=("summarize",))
def _assert(condition: Tensor, shown: list[Tensor]) -> tuple[()]:
    eddy.check(eddy.reshape(condition, ()), "an assertion of the model failed")
    return ()
