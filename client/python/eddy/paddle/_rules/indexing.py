"""Slices, gathers and scatters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import eddy
from eddy._dtypes import bool_
from eddy._importing.errors import Unsupported
from eddy._importing.ops import scatter
from eddy._tracing.sizes import is_known, one_axis
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy.paddle._rules.creation import literal
from eddy.paddle._rules.settings import Integers, chosen, ints, one_int, sizes
from eddy.paddle._rules.table import rule

# What a file has for a bound that was left out.
_FAR = 2**31 - 1


def _key(
    x: Tensor, axes: list[int], starts: Integers, ends: Integers, steps: Integers, dropped: Sequence[int]
) -> tuple[Any, ...]:
    key: list[Size | slice] = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, sizes(starts), sizes(ends), ints(steps, "a step"), strict=True):
        from_edge = isinstance(start, int) and (start == 0 if step > 0 else start >= _FAR)
        to_edge = isinstance(end, int) and (end >= _FAR if step > 0 else end <= -_FAR)
        whole = slice(None if from_edge else start, None if to_edge else end, step)
        key[one_axis(axis, x.ndim, "slice")] = start if axis in dropped else whole
    return tuple(key)


@rule("slice", ignoring=("infer_flags",))
def _slice(x: Tensor, starts: Integers, ends: Integers, *, axes: list[int], decrease_axis: list[int]) -> Tensor:
    return x[_key(x, axes, starts, ends, [1] * len(axes), decrease_axis)]


@rule("strided_slice")
def _strided_slice(x: Tensor, starts: Integers, ends: Integers, strides: Integers, *, axes: list[int]) -> Tensor:
    return x[_key(x, axes, starts, ends, strides, ())]


@rule("set_value_with_tensor")
def _set_value_with_tensor(
    x: Tensor,
    values: Tensor,
    starts: Integers,
    ends: Integers,
    steps: Integers,
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
) -> Tensor:
    key: list[Any] = list(_key(x, axes, starts, ends, steps, decrease_axes))
    for axis in none_axes:
        key.insert(axis, None)
    surplus = values.ndim - (len(key) - len(decrease_axes))
    update = eddy.astype(eddy.squeeze(values, range(surplus)) if surplus > 0 else values, x.dtype)
    return x.at[tuple(key)].set(update) if axes or none_axes else eddy.broadcast_to(update, x.shape)


@rule("set_value")
def _set_value(
    x: Tensor,
    starts: Integers,
    ends: Integers,
    steps: Integers,
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
    shape: list[int],
    values: list[Any],
) -> Tensor:
    update = literal(values, shape, x.dtype)
    return _set_value_with_tensor(
        x, update, starts, ends, steps, axes=axes, decrease_axes=decrease_axes, none_axes=none_axes
    )


def _without_column(index: Tensor) -> Tensor:
    """Paddle takes [n, 1] for [n]."""
    return eddy.squeeze(index, 1) if index.ndim == 2 else index


@rule("gather", "index_select")
def _gather(x: Tensor, index: Tensor, axis: Integers) -> Tensor:
    return eddy.take(x, _without_column(index), one_int(axis, "axis"))


@rule("gather_nd")
def _gather_nd(x: Tensor, index: Tensor) -> Tensor:
    return scatter.gather_nd(x, index)


@rule("take_along_axis", "index_sample")
def _take_along_axis(x: Tensor, indices: Tensor, *, axis: int = 1) -> Tensor:
    return scatter.gather_elements(x, indices, axis)


@rule("embedding", ignoring=("sparse",))
def _embedding(x: Tensor, weight: Tensor, *, padding_idx: int) -> Tensor:
    # A negative id is an error in Paddle, and would count from the end here.
    rows = eddy.take(weight, eddy.where(x < 0, size_of(weight, 0), eddy.astype(x, "i64")), 0)
    return rows if padding_idx == -1 else eddy.where((x == padding_idx)[..., None], 0, rows)


@rule("masked_select")
def _masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = eddy.broadcast_arrays(x, mask)
    return eddy.reshape(x, -1)[eddy.reshape(mask, -1)]


@rule("nonzero")
def _nonzero(condition: Tensor) -> Tensor:
    return eddy.stack(eddy.nonzero(condition), 1)


@rule("scatter")
def _scatter(x: Tensor, index: Tensor, updates: Tensor, *, overwrite: bool) -> Tensor:
    rows = _without_column(index)
    if rows.ndim and not is_known(size_of(updates, 0), 1):
        updates = eddy.dynamic_slice(updates, [0], rows.shape, [0])
    return x.at[rows].set(updates) if overwrite else x.at[rows].set(0).at[rows].add(updates)


@rule("scatter_nd_add")
def _scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    return scatter.scatter_nd(x, index, updates, "add")


@rule("index_add")
def _index_add(x: Tensor, index: Tensor, add_value: Tensor, *, axis: int) -> Tensor:
    return x.at[(*[slice(None)] * one_axis(axis, x.ndim, "index_add"), index)].add(add_value)


@rule("index_put")
def _index_put(x: Tensor, indices: list[Tensor], value: Tensor, *, accumulate: bool) -> Tensor:
    mask, *others = indices
    if mask.dtype is bool_ and not others and not accumulate and all(is_known(size, 1) for size in value.shape):
        mask = eddy.reshape(mask, (*x.shape[: mask.ndim], *[1] * (x.ndim - mask.ndim)))
        return eddy.where(mask, eddy.reshape(value, ()), x)
    update = x.at[tuple(indices)]
    value = eddy.reshape(value, ()) if all(is_known(size, 1) for size in value.shape) else value
    return update.add(value) if accumulate else update.set(value)


@rule("put_along_axis")
def _put_along_axis(
    x: Tensor, indices: Tensor, values: Tensor, *, axis: int, reduce: str, include_self: bool
) -> Tensor:
    reductions: dict[str, scatter.Reduction] = {
        "assign": "none",
        "add": "add",
        "mul": "mul",
        "multiply": "mul",
        "mean": "mean",
        "amax": "max",
        "amin": "min",
    }
    reduction = chosen(reductions, reduce, "reduce")
    return scatter.scatter_elements(x, indices, values, axis, reduction, include_self=include_self)


@rule("searchsorted")
def _searchsorted(sorted_sequence: Tensor, values: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    if sorted_sequence.ndim != 1:
        raise Unsupported("several sequences")
    places = eddy.searchsorted(sorted_sequence, values, side="right" if right else "left")
    return eddy.astype(places, "i32" if out_int32 else "i64")


@rule("diagonal")
def _diagonal(x: Tensor, *, offset: int, axis1: int, axis2: int) -> Tensor:
    matrices = eddy.moveaxis(x, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    rows, columns = matrices.shape[-2:]
    places = eddy.arange(rows)[:columns]
    return matrices[..., places, places]


@rule("trace")
def _trace(x: Tensor, *, offset: int, axis1: int, axis2: int) -> Tensor:
    return eddy.sum(_diagonal(x, offset=offset, axis1=axis1, axis2=axis2), -1, dtype=x.dtype)


@rule("diag")
def _diag(x: Tensor, *, offset: int, padding_value: float) -> Tensor:
    if x.ndim == 2:
        return _diagonal(x, offset=offset, axis1=0, axis2=1)
    vector = eddy.reshape(x, -1)
    places, side = eddy.arange(size_of(vector, 0)), size_of(vector, 0) + abs(offset)
    background = eddy.broadcast_to(literal([padding_value], [], x.dtype), (side, side))
    return background.at[places + max(-offset, 0), places + max(offset, 0)].set(vector)


@rule("diag_embed")
def _diag_embed(x: Tensor, *, offset: int, dim1: int, dim2: int) -> Tensor:
    places, side = eddy.arange(size_of(x, -1)), size_of(x, -1) + abs(offset)
    zeros = eddy.zeros((*x.shape[:-1], side, side), x.dtype)
    matrices = zeros.at[..., places + max(-offset, 0), places + max(offset, 0)].set(x)
    return eddy.moveaxis(matrices, (-2, -1), (dim1, dim2))


@rule("gather_tree")
def _gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """Follows each beam of a search back from its end. Both are [time, batch, beams]."""

    def step(beams: Tensor, item: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        return eddy.take_along_axis(item[1], beams, 1), eddy.take_along_axis(item[0], beams, 1)

    last = eddy.broadcast_to(eddy.arange(size_of(parents, 2), dtype=parents.dtype), parents.shape[1:])
    paths: Tensor = eddy.scan(step, last, (ids, parents), reverse=True)[1]
    return paths
