"""Ragged batches, as values and offsets. Segment i is `values[offsets[i] : offsets[i + 1]]`.

The offsets must start at 0, never fall, and end at the number of rows, or the run fails.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import numpy.typing as npt

from eddy._dtypes import Array, Kind, int64
from eddy._tracing.promotion import dtype_of, to_float, to_tensor
from eddy._tracing.sizes import as_size, operands
from eddy._tracing.source_location import shape_error, type_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, apply


def ragged(rows: Iterable[npt.ArrayLike]) -> tuple[Array, Array]:
    """Joins NumPy arrays that differ in their first size, and returns (values, offsets). It needs no trace."""
    parts = [np.asarray(row) for row in rows]
    if not parts:
        raise value_error("needs at least one array, to know the dtype and the shape of the values", "ragged")
    # An empty Python list has no dtype or further sizes of its own, so NumPy's guess must not count.
    filled = [part for part in parts if part.shape != (0,)] or parts
    for part in filled:
        if not part.ndim:
            raise shape_error("each array needs at least one axis, but one is a scalar", "ragged")
        if part.shape[1:] != filled[0].shape[1:]:
            shapes = f"{list(filled[0].shape)} and {list(part.shape)}"
            raise shape_error(f"the arrays may differ only in their first size, but have shapes {shapes}", "ragged")
    return np.concatenate(filled), np.cumsum([0, *map(len, parts)], dtype=np.int64)


def _offsets(offsets: TensorLike, op: str) -> Tensor:
    given = to_tensor(offsets)
    if given.ndim != 1 or dtype_of(given)._kind != Kind.INTEGER:
        raise type_error(f"the offsets must be a vector of integers, but are {given._value.type}", op)
    if given._value.type.shape == (0,):
        raise shape_error("there must be at least one offset", op)
    return to_tensor(given, int64)


def _reduce(op: str, values: Tensor, offsets: TensorLike) -> Tensor:
    if not values.ndim:
        raise shape_error(f"the values need at least one axis, but are {values._value.type}", op)
    return apply(op, values, _offsets(offsets, op))


def segment_ids(offsets: TensorLike, size: Size) -> Tensor:
    """The segment of each of `size` rows."""
    op = "segment_ids"
    return apply(op, _offsets(offsets, op), *operands([as_size(size, op=op)]))


def segment_sum(values: TensorLike, offsets: TensorLike) -> Tensor:
    """The sum of each segment's rows. Integers and bools add up as i64."""
    is_float = dtype_of(values)._kind == Kind.FLOAT
    return _reduce("segment_sum", to_tensor(values, None if is_float else int64), offsets)


def segment_mean(values: TensorLike, offsets: TensorLike) -> Tensor:
    """The mean of each segment's rows; of none, 0. That of integers is f32."""
    return _reduce("segment_mean", to_float(values), offsets)


def segment_max(values: TensorLike, offsets: TensorLike) -> Tensor:
    """The greatest of each segment's rows; NaN if any is; of none, the dtype's least value. Ties share the gradient."""
    return _reduce("segment_max", to_tensor(values), offsets)
