"""NumPy's indexing. Each access is one slice, gather or scatter, so that it costs its own size and not that of x."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddy._dtypes import Kind
from eddy._ops.creation import asarray, iota
from eddy._ops.manipulation import broadcast_to, expand_dims, permute_dims, reshape, squeeze
from eddy._ops.primitives import maximum
from eddy._ops.searching import nonzero
from eddy._ops.slicing import Span, from_front, put_spans, span_of, take_spans
from eddy._tracing import trees
from eddy._tracing.promotion import dtype_of, stored_as, to_tensor
from eddy._tracing.sizes import as_indices, as_size, joint_shape, one_axis, plus, require_equal, times
from eddy._tracing.source_location import index_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, apply, size_of


class _Selection:
    """What a key picks from x.

    The op's own result has the index tensors' axes, as one block, in place of the first axis that it indexes. `_order`
    permutes that to NumPy's result, apart from the axes that None inserts.
    """

    def __init__(self, x: Tensor, key: Any) -> None:
        self._x = x
        self._spans: dict[int, Span] = {}
        self._indices: dict[int, Tensor] = {}
        # NumPy's result: an axis of x, None for a new axis, or "block".
        layout: list[int | str | None] = []
        places: list[int] = []
        entries = [_entry(entry) for entry in (key if isinstance(key, tuple) else (key,))]
        axis, spare = 0, _spare_axes(x, entries)
        for place, entry in enumerate(entries):
            if entry is None:
                layout.append(None)
            elif entry is Ellipsis:
                layout += range(axis, axis + spare)
                axis += spare
            elif isinstance(entry, slice):
                if not (span := span_of(entry, size_of(x, axis))).covers(size_of(x, axis)):
                    self._spans[axis] = span
                layout.append(axis)
                axis += 1
            else:
                layout += [] if places else ["block"]
                places.append(place)
                for index in _positions(x, axis, entry):
                    self._indices[axis] = index
                    axis += 1
        layout += range(axis, x.ndim)
        if places and places[-1] - places[0] >= len(places):
            layout.insert(0, layout.pop(layout.index("block")))

        self._block_rank = max((index.ndim for index in self._indices.values()), default=0)
        block = [-1 - i for i in range(self._block_rank)]
        result = [each for item in layout for each in (block if isinstance(item, str) else [item])]
        self._new_axes = [i for i, item in enumerate(result) if item is None]
        touched = [*self._indices, *self._spans]
        self._range = range(min(touched, default=0), max(touched, default=-1) + 1)
        # Only a gather takes index tensors. It is also the one op that scalar indices side by side need.
        self._gathers = self._block_rank > 0 or 0 < len(self._indices) == len(self._range)
        self._kept = [axis for axis in range(x.ndim) if axis not in self._indices]
        own = self._kept[: self._range.start] + block + self._kept[self._range.start :]
        self._order = [own.index(item) for item in result if item is not None]

    def _span(self, axis: int) -> Span:
        return self._spans.get(axis) or Span(0, size_of(self._x, axis))

    def _gather_indices(self) -> list[Tensor]:
        """An index for every axis in the range. Each sliced axis has an axis of its own, after the block."""
        sliced = [axis for axis in self._range if axis not in self._indices]
        indices = []
        for axis in self._range:
            if axis in self._indices:
                index, after = self._indices[axis], len(sliced)
            else:
                span = self._span(axis)
                index = to_tensor(plus(span.start, times(iota(span.size), span.step)))
                after = len(sliced) - sliced.index(axis) - 1
            indices.append(expand_dims(index, range(-after, 0)) if after and index.ndim else index)
        return indices

    def _all_spans(self) -> dict[int, Span]:
        """The spans, with one of size 1 for each scalar index."""
        starts = {axis: from_front(as_size(index), size_of(self._x, axis)) for axis, index in self._indices.items()}
        return dict(sorted({**self._spans, **{axis: Span(start, 1) for axis, start in starts.items()}}.items()))

    def get(self) -> Tensor:
        if self._gathers:
            picked = apply("gather", self._x, *self._gather_indices(), axis=self._range.start)
        else:
            picked = take_spans(self._x, self._all_spans())
            picked = squeeze(picked, list(self._indices)) if self._indices else picked
        picked = permute_dims(picked, self._order)
        return expand_dims(picked, self._new_axes) if self._new_axes else picked

    def put(self, values: TensorLike, scatter: str, slice_op: str) -> Tensor:
        sizes: list[Size] = [self._span(axis).size for axis in self._kept]
        sizes[self._range.start : self._range.start] = joint_shape(list(self._indices.values()), "indexing")
        shape = [sizes[i] for i in self._order]
        for axis in self._new_axes:
            shape.insert(axis, 1)
        update = broadcast_to(stored_as(values, self._x.dtype, scatter if self._gathers else slice_op), shape)
        update = squeeze(update, self._new_axes) if self._new_axes else update
        update = permute_dims(update, np.argsort(self._order).tolist())
        if self._gathers:
            return apply(scatter, self._x, update, *self._gather_indices(), axis=self._range.start)
        update = expand_dims(update, list(self._indices)) if self._indices else update
        return put_spans(slice_op, self._x, update, self._all_spans())

    def put_greater(self, values: TensorLike) -> Tensor:
        if not self._gathers:
            # A slice has no position twice, so it needs no op of its own.
            old = self.get()
            values = maximum(old, broadcast_to(stored_as(values, old.dtype, "slice_update"), old.shape))
        return self.put(values, "scatter_max", "slice_update")


def _entry(entry: Any) -> Any:
    """One part of a key as None, Ellipsis, a slice, a tensor or a NumPy array."""
    if entry is None or entry is Ellipsis or isinstance(entry, slice):
        return entry
    if any(isinstance(leaf, Tensor) for leaf in trees.leaves(entry)):
        entry = asarray(entry)
    else:
        entry = np.asarray(entry, np.int64 if isinstance(entry, list | tuple) and np.size(entry) == 0 else None)
    kind = entry.dtype.dtype.kind if isinstance(entry, Tensor) else entry.dtype.kind
    if kind not in "biu" or (kind == "b" and entry.ndim == 0):
        raise index_error(
            "an index is an int, a slice, None, `...`, a tensor of integers, or a mask with at least one axis, "
            f"but this one is a rank-{entry.ndim} {entry.dtype}"
        )
    return entry


def _is_mask(entry: Any) -> bool:
    return dtype_of(entry)._kind == Kind.BOOL


def _spare_axes(x: Tensor, entries: list[Any]) -> int:
    """How many axes an ellipsis stands for."""
    if sum(entry is Ellipsis for entry in entries) > 1:
        raise index_error("an index can have only one `...`")
    consuming = [entry for entry in entries if entry is not None and entry is not Ellipsis]
    count = sum(entry.ndim if not isinstance(entry, slice) and _is_mask(entry) else 1 for entry in consuming)
    if count > x.ndim:
        raise index_error(f"{count} indices are too many for {x._value.type}")
    return x.ndim - count


def _positions(x: Tensor, axis: int, entry: Any) -> list[Tensor]:
    """The index tensors that an entry gives, for the axes from `axis` on."""
    if _is_mask(entry):
        for i, size in enumerate(entry.shape):
            require_equal(size, size_of(x, axis + i), "the mask and the tensor differ in size", "indexing")
        return list(nonzero(entry)) if isinstance(entry, Tensor) else [to_tensor(i) for i in np.nonzero(entry)]
    length = x._value.type.shape[axis]
    if isinstance(entry, np.ndarray) and isinstance(length, int):
        outside = entry[(entry < -length) | (entry >= length)]
        if outside.size:
            raise index_error(f"index {outside[0]} is out of range for axis {axis} of size {length}")
    return [as_indices(entry, "indexing")]


def select(x: Tensor, key: Any) -> Tensor:
    return _Selection(x, key).get()


class Indexer:
    """What `x.at` gives."""

    def __init__(self, x: Tensor) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> Update:
        return Update(self._x, key)


class Update:
    """What `x.at[key]` gives. Values broadcast to the shape of `x[key]`."""

    def __init__(self, x: Tensor, key: Any) -> None:
        self._x = x
        self._key = key

    def set(self, values: TensorLike, /) -> Tensor:
        """x with `x[key]` replaced. Of repeated positions the last wins."""
        return _Selection(self._x, self._key).put(values, "scatter", "slice_update")

    def add(self, values: TensorLike, /) -> Tensor:
        """x with the values added to `x[key]`. Repeated positions add up."""
        return _Selection(self._x, self._key).put(values, "scatter_add", "slice_add")

    def max(self, values: TensorLike, /) -> Tensor:
        """x with each of `x[key]` raised to the greatest of its values; NaN if any is. Ties share the gradient."""
        return _Selection(self._x, self._key).put_greater(values)


def take(x: TensorLike, indices: TensorLike, /, axis: int | None = None) -> Tensor:
    """The parts of x at these positions along an axis. With None, x is flattened first."""
    x = reshape(x, -1) if axis is None else to_tensor(x)
    return apply("gather", x, as_indices(indices, "take"), axis=one_axis(axis or 0, x.ndim, "take"))


def take_along_axis(x: TensorLike, indices: TensorLike, /, axis: int = -1) -> Tensor:
    """Picks positions along an axis. x and the indices have one rank, and broadcast on the other axes."""
    x, op = to_tensor(x), "take_along_axis"
    return apply(op, x, as_indices(indices, op), axis=one_axis(axis, x.ndim, op))
