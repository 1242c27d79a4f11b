"""Constants, ranges and masks."""

from __future__ import annotations

from typing import Any

import numpy as np

import eddy
from eddy._dtypes import Kind, float32, float64, int64, promote_types
from eddy._importing import known
from eddy._importing.errors import Unsupported
from eddy._importing.ops import scatter
from eddy._tracing.tensor import Tensor
from eddy.paddle._dtypes import dtype_named
from eddy.paddle._rules.settings import Integers, Scalar, converted, scalar, size, sizes
from eddy.paddle._rules.table import rule


def literal(values: list[Any], shape: list[int], dtype: eddy.DType) -> Tensor:
    return eddy.asarray(converted(values, dtype).reshape(shape))


@rule("full")
def _full(*replaced: Tensor, shape: list[int], value: float, dtype: str) -> Tensor:
    filling = converted(value, dtype_named(dtype))
    return eddy.asarray(filling.reshape(1)) if shape == [1] else eddy.broadcast_to(filling, shape)


@rule("full_int_array")
def _full_int_array(*, value: list[int], dtype: str) -> Tensor:
    return eddy.asarray(np.array(value, dtype_named(dtype).dtype))


@rule("assign_value")
def _assign_value(*replaced: Tensor, shape: list[int], dtype: str, values: list[Any]) -> Tensor:
    return literal(values, shape, dtype_named(dtype))


def _filling(value: Scalar, dtype: eddy.DType) -> Tensor:
    filling = scalar(value, dtype)
    return eddy.stop_gradient(filling) if known.constant(filling) is None else filling


@rule("full_with_tensor")
def _full_with_tensor(value: Tensor, shape: Integers, *, dtype: str) -> Tensor:
    return eddy.broadcast_to(_filling(value, dtype_named(dtype)), sizes(shape))


@rule("full_like")
def _full_like(x: Tensor, value: Scalar, *, dtype: str) -> Tensor:
    return eddy.broadcast_to(_filling(value, dtype_named(dtype, x.dtype)), x.shape)


@rule("full_batch_size_like")
def _full_batch_size_like(
    x: Tensor, *, shape: list[int], dtype: str, value: float, input_dim_idx: int, output_dim_idx: int
) -> Tensor:
    wanted = [x.shape[input_dim_idx] if axis == output_dim_idx else each for axis, each in enumerate(shape)]
    return eddy.broadcast_to(converted(value, dtype_named(dtype)), wanted)


@rule("empty")
def _empty(shape: Integers, *, dtype: str) -> Tensor:
    return eddy.zeros(sizes(shape), dtype_named(dtype))


@rule("arange")
def _arange(start: Tensor, end: Tensor, step: Tensor, *, dtype: str) -> Tensor:
    bounds = [start, end, step]
    if all(bound.dtype._kind == Kind.INTEGER for bound in bounds):
        return eddy.astype(eddy.arange(*map(size, bounds)), dtype_named(dtype))  # type: ignore[arg-type]
    # The length depends on the precision: arange(0.1, 0.4, 0.1) has 3 elements in f32, and 4 in f64.
    element = dtype_named(dtype)
    precision = promote_types(element, float32) if element._kind == Kind.FLOAT else float64
    first, last, stride = (_filling(bound, precision) for bound in bounds)
    count = size(eddy.maximum(eddy.astype(eddy.ceil((last - first) / stride), int64), 0))
    return eddy.astype(first + eddy.astype(eddy.arange(count), precision) * stride, element)


def _number(x: Tensor) -> Scalar:
    value = known.constant(x)
    return eddy.stop_gradient(scalar(x, float64)) if value is None else float(value.item())


@rule("linspace")
def _linspace(start: Tensor, stop: Tensor, number: Tensor, *, dtype: str) -> Tensor:
    return eddy.astype(eddy.linspace(_number(start), _number(stop), size(number), float64), dtype_named(dtype))


@rule("eye")
def _eye(num_rows: Scalar, num_columns: Scalar, *, dtype: str) -> Tensor:
    return eddy.eye(size(scalar(num_rows, int64)), size(scalar(num_columns, int64)), dtype=dtype_named(dtype))


@rule("tril")
def _tril(x: Tensor, *, diagonal: int) -> Tensor:
    return eddy.tril(x, diagonal)


@rule("triu")
def _triu(x: Tensor, *, diagonal: int) -> Tensor:
    return eddy.triu(x, diagonal)


@rule("meshgrid")
def _meshgrid(inputs: list[Tensor]) -> list[Tensor]:
    return list(eddy.meshgrid(*(eddy.reshape(x, -1) for x in inputs), indexing="ij"))


@rule("one_hot")
def _one_hot(x: Tensor, num_classes: Scalar) -> Tensor:
    depth = size(scalar(num_classes, int64))
    if isinstance(depth, int) and depth < 0:
        raise Unsupported(f"num_classes={depth}")
    eddy.check(eddy.all((x >= 0) & (x < depth)), "one_hot: a class is out of range")
    return eddy.astype(scatter.one_hot(x, depth), "f32")


@rule("sequence_mask")
def _sequence_mask(x: Tensor, max_len: Scalar, *, out_dtype: str) -> Tensor:
    length = size(scalar(max_len, int64))
    if isinstance(length, int) and length < 0:
        length = eddy.astype(eddy.max(x), int64)
    return eddy.astype(eddy.arange(length) < x[..., None], dtype_named(out_dtype))
