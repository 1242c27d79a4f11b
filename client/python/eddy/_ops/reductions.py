"""Reductions and running totals. `axis` is an int, a tuple of them, or None for all."""

from __future__ import annotations

import functools

from eddy._dtypes import DTypeLike, Kind, float32, int64, promote_types
from eddy._ops.creation import full
from eddy._ops.elementwise import square, truth, where
from eddy._ops.manipulation import concat
from eddy._ops.primitives import maximum, sqrt
from eddy._ops.slicing import span_of, take_spans
from eddy._tracing.promotion import checked_dtype, to_float, to_tensor
from eddy._tracing.sizes import Axes, as_int, many_axes, one_axis, times
from eddy._tracing.source_location import value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, apply, size_of


def _reduce(op: str, x: Tensor, axis: Axes | None, keepdims: bool) -> Tensor:
    return apply(op, x, axes=sorted(many_axes(axis, x.ndim, op)), keepdims=bool(keepdims))


def _accumulated(x: TensorLike, dtype: DTypeLike | None) -> Tensor:
    x = to_tensor(x)
    if dtype is not None:
        return to_tensor(x, checked_dtype(dtype))
    return x if x.dtype._kind == Kind.FLOAT else to_tensor(x, int64)


def sum(
    x: TensorLike, /, axis: Axes | None = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The sum. Integers and bools add up as i64 unless `dtype` is given."""
    return _reduce("sum", _accumulated(x, dtype), axis, keepdims)


def prod(
    x: TensorLike, /, axis: Axes | None = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The product. Integers and bools multiply as i64 unless `dtype` is given."""
    return _reduce("prod", _accumulated(x, dtype), axis, keepdims)


def max(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The greatest; NaN if any is; of nothing, the dtype's least value. Ties share the gradient evenly."""
    return _reduce("max", to_tensor(x), axis, keepdims)


def min(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The least; NaN if any is; of nothing, the dtype's greatest value. Ties share the gradient evenly."""
    return _reduce("min", to_tensor(x), axis, keepdims)


def mean(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The mean. That of integers is f32."""
    return _reduce("mean", to_float(x), axis, keepdims)


def logsumexp(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    return _reduce("logsumexp", to_float(x), axis, keepdims)


def all(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether no element is false or 0."""
    return _reduce("min", truth(x), axis, keepdims)


def any(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element is true or not 0."""
    return _reduce("max", truth(x), axis, keepdims)


def count_nonzero(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are true or not 0."""
    return sum(truth(x), axis, keepdims=keepdims)


def _wide_variance(x: Tensor, axis: Axes | None, correction: float, keepdims: bool) -> Tensor:
    """In at least f32, since a count or a sum of squares soon overflows f16."""
    x = to_tensor(x, promote_types(x.dtype, float32))
    axes = many_axes(axis, x.ndim, "var")
    one: Size = 1
    count = to_tensor(functools.reduce(times, (size_of(x, i) for i in axes), one), x.dtype)
    squares = sum(square(x - mean(x, axes, keepdims=True)), axes, keepdims=keepdims)
    return squares / (maximum(count - correction, 0) if correction else count)


def var(x: TensorLike, /, axis: Axes | None = None, *, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    """The sum of squared deviations from the mean, over their number less `correction`."""
    x = to_float(x)
    return to_tensor(_wide_variance(x, axis, correction, keepdims), x.dtype)


def std(x: TensorLike, /, axis: Axes | None = None, *, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    """The square root of var. Where it is 0, so is its gradient."""
    x = to_float(x)
    variance = _wide_variance(x, axis, correction, keepdims)
    is_flat = variance == 0
    return to_tensor(where(is_flat, 0, sqrt(where(is_flat, 1, variance))), x.dtype)


def _running(op: str, x: Tensor, axis: int | None, initial: int | None) -> Tensor:
    if axis is None and x.ndim != 1:
        raise value_error(f"needs an axis, since {x._value.type} is not a vector", op)
    axis = one_axis(axis or 0, x.ndim, op)
    totals = apply(op, x, axis=axis)
    if initial is None:
        return totals
    return concat([full([1 if i == axis else size for i, size in enumerate(x.shape)], initial, x.dtype), totals], axis)


def cumulative_sum(
    x: TensorLike, /, axis: int | None = None, *, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """Running sums along an axis; with `include_initial`, after a first 0."""
    return _running("cumulative_sum", _accumulated(x, dtype), axis, 0 if include_initial else None)


def cumulative_prod(
    x: TensorLike, /, axis: int | None = None, *, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """Running products along an axis; with `include_initial`, after a first 1."""
    return _running("cumulative_prod", _accumulated(x, dtype), axis, 1 if include_initial else None)


def diff(
    x: TensorLike, /, *, axis: int = -1, n: int = 1, prepend: TensorLike | None = None, append: TensorLike | None = None
) -> Tensor:
    """The differences between neighbours along an axis, taken n times, after joining `prepend` and `append` on."""
    x = concat([part for part in (prepend, x, append) if part is not None], axis)
    axis = one_axis(axis, x.ndim, "diff")
    if as_int(n, "n", "diff") < 0:
        raise value_error(f"n cannot be negative, but is {n}", "diff")
    for _ in range(n):
        later, earlier = (take_spans(x, {axis: span_of(key, size_of(x, axis))}) for key in (slice(1, None), slice(-1)))
        x = later != earlier if x.dtype._kind == Kind.BOOL else later - earlier
    return x
