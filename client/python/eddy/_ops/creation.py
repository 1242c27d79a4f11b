"""Functions that make tensors. `device` and `copy` are accepted as the array API standard asks, and change nothing."""

from __future__ import annotations

import math
from typing import Any, Literal

from eddy._dtypes import DType, DTypeLike, Kind, float32, float64, int64
from eddy._ops.elementwise import where
from eddy._ops.manipulation import broadcast_to, reshape, stack
from eddy._ops.primitives import ceil
from eddy._tracing import trees
from eddy._tracing.promotion import checked_dtype, common_dtype, dtype_of, promote, to_tensor
from eddy._tracing.sizes import ShapeLike, as_shape, as_size, greatest, minus, operands
from eddy._tracing.source_location import shape_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, apply, size_of


def _chosen(dtype: DTypeLike | None, default: DType) -> DType:
    return default if dtype is None else checked_dtype(dtype)


def asarray(obj: TensorLike, /, dtype: DTypeLike | None = None, *, device: None = None, copy: Any = None) -> Tensor:
    """A tensor from numbers, a NumPy array, a tensor, or nested lists of them. Alone, ints are i64 and floats f32."""
    if isinstance(obj, list | tuple) and any(isinstance(leaf, Tensor) for leaf in trees.leaves(obj)):
        shared = _chosen(dtype, common_dtype(trees.leaves(obj)))
        return stack([asarray(item, shared) for item in obj])
    own = dtype_of(obj)
    wanted = _chosen(dtype, own)
    if not isinstance(obj, Tensor) and own._kind > wanted._kind:
        # Dropping a fraction is asked for here, so it is left to the cast op's rules.
        obj = to_tensor(obj, float64 if own._kind == Kind.FLOAT else own)
    return to_tensor(obj, wanted)


def full(shape: ShapeLike, fill_value: TensorLike, dtype: DTypeLike | None = None, *, device: None = None) -> Tensor:
    """A tensor with `fill_value` everywhere."""
    return broadcast_to(asarray(fill_value, dtype), as_shape(shape, "full"))


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: None = None) -> Tensor:
    """Zeros, by default of f32."""
    return full(shape, 0, _chosen(dtype, float32))


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: None = None) -> Tensor:
    """Ones, by default of f32."""
    return full(shape, 1, _chosen(dtype, float32))


def empty(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: None = None) -> Tensor:
    """Zeros, since a program never sees memory that is not initialised."""
    return zeros(shape, dtype)


def full_like(
    x: TensorLike, /, fill_value: TensorLike, dtype: DTypeLike | None = None, *, device: None = None
) -> Tensor:
    """`fill_value` in the shape, and by default the dtype, of x."""
    return full(to_tensor(x).shape, fill_value, _chosen(dtype, dtype_of(x)))


def zeros_like(x: TensorLike, /, dtype: DTypeLike | None = None, *, device: None = None) -> Tensor:
    """Zeros in the shape, and by default the dtype, of x."""
    return full_like(x, 0, dtype)


def ones_like(x: TensorLike, /, dtype: DTypeLike | None = None, *, device: None = None) -> Tensor:
    """Ones in the shape, and by default the dtype, of x."""
    return full_like(x, 1, dtype)


def empty_like(x: TensorLike, /, dtype: DTypeLike | None = None, *, device: None = None) -> Tensor:
    """The same as zeros_like."""
    return full_like(x, 0, dtype)


def iota(size: Size, dtype: DType = int64) -> Tensor:
    return apply("iota", *operands([size]), dtype=dtype)


def arange(
    start: float | Tensor,
    /,
    stop: float | Tensor | None = None,
    step: float | Tensor = 1,
    dtype: DTypeLike | None = None,
    *,
    device: None = None,
) -> Tensor:
    """start, start + step and so on, up to but not including stop. Any of the three may be a traced scalar."""
    bounds: list[Any] = [0, start, step] if stop is None else [start, stop, step]
    if any(to_tensor(bound).ndim for bound in bounds):
        raise shape_error("start, stop and step must be scalars", "arange")
    if not isinstance(step, Tensor) and step == 0:
        raise value_error("the step cannot be 0", "arange")
    natural = common_dtype(bounds)
    is_float = natural._kind == Kind.FLOAT
    first, last, stride = bounds if is_float else (as_size(bound, "a bound", "arange") for bound in bounds)
    is_plain = isinstance(stride, int) and stride == 1
    count: Size
    if not is_float:
        count = minus(last, first) if is_plain else -((first - last) // stride)
    elif any(isinstance(bound, Tensor) for bound in bounds):
        low, high, gap = (to_tensor(bound, float64) for bound in bounds)
        count = to_tensor(ceil((high - low) / gap), int64)
    else:
        count = math.ceil((float(last) - float(first)) / float(stride))
    is_axis_size = isinstance(count, Tensor) and count._value.is_axis_size
    working = float64 if is_float else int64
    values = iota(count if is_axis_size else greatest(count, 0), working)
    if not is_plain:
        values = values * to_tensor(stride, working)
    if isinstance(first, Tensor) or first != 0:
        values = values + to_tensor(first, working)
    return to_tensor(values, _chosen(dtype, natural))


def linspace(
    start: float | Tensor,
    stop: float | Tensor,
    /,
    num: Size,
    dtype: DTypeLike | None = None,
    *,
    device: None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced numbers from start to stop."""
    natural = common_dtype([start, stop])
    count = as_size(num, "num", "linspace")
    low, high = to_tensor(start, float64), to_tensor(stop, float64)
    gaps = to_tensor(greatest(count - 1 if endpoint else count, 1), float64)
    positions = iota(count, float64)
    values = where(positions == gaps, high, low + positions * ((high - low) / gaps))
    return to_tensor(values, _chosen(dtype, natural if natural._kind == Kind.FLOAT else float32))


def _diagonals(rows: Size, columns: Size) -> Tensor:
    """For each place in a matrix, how far above the main diagonal it lies."""
    return iota(columns) - reshape(iota(rows), (rows, 1))


def eye(
    n_rows: Size, n_cols: Size | None = None, /, *, k: Size = 0, dtype: DTypeLike | None = None, device: None = None
) -> Tensor:
    """A matrix with ones on diagonal k, and zeros elsewhere."""
    rows, columns = as_shape((n_rows, n_rows if n_cols is None else n_cols), "eye")
    return to_tensor(_diagonals(rows, columns) == k, _chosen(dtype, float32))


def _triangle(x: TensorLike, k: Size, comparison: str, op: str) -> Tensor:
    x = to_tensor(x)
    if x.ndim < 2:
        raise shape_error(f"needs matrices, but has {x._value.type}", op)
    kept = apply(comparison, *promote(_diagonals(size_of(x, -2), size_of(x, -1)), as_size(k, "k", op)))
    return where(kept, x, to_tensor(0, x.dtype))


def tril(x: TensorLike, /, k: Size = 0) -> Tensor:
    """x with zeros above diagonal k of its last two axes."""
    return _triangle(x, k, "less_equal", "tril")


def triu(x: TensorLike, /, k: Size = 0) -> Tensor:
    """x with zeros below diagonal k of its last two axes."""
    return _triangle(x, k, "greater_equal", "triu")


def meshgrid(*arrays: TensorLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """For each vector, its coordinates at every point of the grid that the vectors span."""
    if indexing not in ("xy", "ij"):
        raise value_error(f"indexing must be 'xy' or 'ij', but is {indexing!r}", "meshgrid")
    vectors = [reshape(array, (-1,)) for array in arrays]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [size_of(vectors[i], 0) for i in axes]
    return tuple(
        broadcast_to(reshape(vector, [size if i == axis else 1 for i, size in enumerate(shape)]), shape)
        for vector, axis in zip(vectors, axes, strict=True)
    )
