"""Gathering and scattering."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import eddy
from eddy._dtypes import bool_
from eddy._importing.ops.scatter import Reduction, gather_elements, scatter_elements
from eddy._importing.ops.shapes import merge_axes
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy.torch._import.call import Call, Operand, Rules, cast, from_zero, with_an_axis

_REDUCTIONS: dict[str | None, Reduction] = {
    None: "none",
    "add": "add",
    "sum": "add",
    "multiply": "mul",
    "prod": "mul",
    "mean": "mean",
    "amax": "max",
    "amin": "min",
}


def _key(indices: Sequence[Tensor | None]) -> tuple[Any, ...]:
    def entry(index: Tensor | None) -> Any:
        return slice(None) if index is None else cast(index, bool_) if index.dtype is eddy.uint8 else index

    return tuple(map(entry, indices))


def _index_put(call: Call, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool) -> Tensor:
    key, values = _key(indices), cast(values, x.dtype)
    if len(key) == 1 and isinstance(mask := key[0], Tensor) and mask.dtype is bool_ and not (values.ndim or accumulate):
        return eddy.where(eddy.reshape(mask, [*x.shape[: mask.ndim], *[1] * (x.ndim - mask.ndim)]), values, x)
    if accumulate and x.dtype is bool_:
        return eddy.astype(x, "i64").at[key].add(values)
    return x.at[key].add(values) if accumulate else x.at[key].set(values)


def _index_select(call: Call, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    return eddy.take(with_an_axis(x), with_an_axis(from_zero(indices, "index_select")), axis)


def _gather(call: Call, x: Tensor, axis: int, indices: Tensor, _: bool) -> Tensor:
    if 0 in indices._value.type.shape:
        return eddy.zeros(indices.shape, x.dtype)
    return gather_elements(with_an_axis(x), with_an_axis(from_zero(indices, "gather")), axis)


def _scatter(
    call: Call,
    x: Tensor,
    axis: int,
    indices: Tensor,
    new: Operand,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    if 0 in indices._value.type.shape:
        return x
    x, indices = with_an_axis(x), with_an_axis(from_zero(indices, "scatter"))
    return scatter_elements(x, indices, cast(new, x.dtype), axis, _REDUCTIONS[reduce], include_self=include_self)


def _masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = eddy.broadcast_arrays(x, mask)
    (places,) = eddy.nonzero(merge_axes(mask, 0))
    taken = eddy.dynamic_slice(merge_axes(source, 0), [0], places.shape)
    return eddy.reshape(merge_axes(x, 0).at[places].set(taken), x.shape)


def _masked_select(call: Call, x: Tensor, mask: Tensor) -> Tensor:
    x, mask = eddy.broadcast_arrays(with_an_axis(x), mask)
    return x[mask]


def _embedding(call: Call, weight: Tensor, ids: Tensor, padding: int, by_frequency: bool, _: bool) -> Tensor:
    ids = from_zero(ids, "embedding")
    rows = eddy.take(weight, ids, 0)
    if by_frequency:
        fixed = eddy.stop_gradient(rows)
        rows = fixed + (rows - fixed) / _frequencies(ids, weight)
    return rows if padding < 0 else eddy.where((ids == padding)[..., None], eddy.stop_gradient(rows), rows)


def _frequencies(ids: Tensor, like: Tensor, count: Size | None = None) -> Tensor:
    counts = eddy.zeros([size_of(like, 0) if count is None else count], "i64").at[ids].add(1)
    return cast(counts[ids][..., None], like.dtype)


def _embedding_backward(call: Call, dy: Tensor, ids: Tensor, count: Size, padding: int, by_frequency: bool) -> Tensor:
    dy = dy / _frequencies(ids, dy, count) if by_frequency else dy
    return eddy.zeros([count, size_of(dy, -1)], dy.dtype).at[ids].add(eddy.where((ids == padding)[..., None], 0, dy))


def _embedding_bag(
    call: Call,
    weight: Tensor,
    ids: Tensor,
    offsets: Tensor,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    factors: Tensor | None,
    has_last_offset: bool,
    padding: int,
) -> list[Tensor | None]:
    """The other results serve only PyTorch's own backward."""
    offsets = eddy.astype(offsets, "i64")
    if not has_last_offset:
        offsets = eddy.concat([offsets, eddy.reshape(size_of(ids, 0), [1])])
    rows, counts = _embedding(call, weight, ids, -1, by_frequency, sparse), (ids != padding)[:, None]
    sizes = eddy.segment_sum(counts, offsets)
    if mode == 2:
        # The whole gradient goes to the first of the greatest.
        bags, places = eddy.segment_ids(offsets, size_of(ids, 0)), eddy.arange(size_of(ids, 0))[:, None]
        values = eddy.where(counts, eddy.stop_gradient(rows), -eddy.inf)
        is_best = counts & ((values == eddy.segment_max(values, offsets)[bags]) | (values != values))
        first = -eddy.segment_max(eddy.where(is_best, -places, -size_of(ids, 0)), offsets)
        counts = places == first[bags]
    total = eddy.segment_sum(eddy.where(counts, rows if factors is None else rows * factors[:, None], 0), offsets)
    return [total / cast(eddy.maximum(sizes, 1), total.dtype) if mode == 1 else total, None, None, None]


RULES: Rules = {
    "index.Tensor": lambda call, x, indices: x[_key(indices)],
    "index_put": _index_put,
    "index_select": _index_select,
    "gather": _gather,
    "scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two": _scatter,
    "scatter_add": lambda call, x, axis, indices, new: _scatter(call, x, axis, indices, new, "add"),
    "masked_scatter": _masked_scatter,
    "masked_select": _masked_select,
    "embedding": _embedding,
    "embedding_dense_backward": _embedding_backward,
    "_embedding_bag _embedding_bag_forward_only": _embedding_bag,
}
