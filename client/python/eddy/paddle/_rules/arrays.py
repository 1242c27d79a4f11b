"""Tensor arrays, which is what a Python list becomes."""

from __future__ import annotations

import eddy
from eddy._ops.slicing import span_of
from eddy._tracing.sizes import one_axis
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy._tracing.tensor_array import TensorArray
from eddy.paddle._rules.settings import Integers, size
from eddy.paddle._rules.table import rule


@rule("array_length")
def _array_length(array: TensorArray) -> Tensor:
    return array.size()[None]


@rule("array_write_")
def _array_write(array: TensorArray, x: Tensor, i: Tensor) -> TensorArray:
    return array.write(size(i), x)


@rule("array_read", "slice_array_dense")
def _array_read(array: TensorArray, i: Integers) -> Tensor:
    element: Tensor = array.read(size(i))
    return element


@rule("array_pop")
def _array_pop(array: TensorArray, *, index: int) -> tuple[TensorArray, Tensor]:
    if index == -1:
        return array.pop()
    length = array.size()
    place = index if index >= 0 else length + index
    shifted = eddy.fori_loop(place, length - 1, lambda i, moved: moved.write(i, array.read(i + 1)), array)
    return shifted.pop()[0], array.read(index)


@rule("slice_array")
def _slice_array(array: TensorArray, starts: Integers, ends: Integers) -> TensorArray:
    start, count, _ = span_of(slice(size(starts), size(ends)), array.size())
    empty = TensorArray(array.dtype, array.element_shape)
    part: TensorArray = eddy.fori_loop(start, start + count, lambda i, part: part.append(array.read(i)), empty)
    return part


@rule("array_to_tensor")
def _array_to_tensor(array: TensorArray, *, axis: int, use_stack: bool) -> tuple[Tensor, Tensor]:
    """Also gives each element's size along the axis."""
    count, shape = array.size(), array.element_shape
    eddy.check(count > 0, "an empty list cannot be stacked or concatenated")
    if use_stack:
        joined = eddy.moveaxis(array.stack(), 0, axis)
        return joined, eddy.full([count], 1, "i32")
    axis = one_axis(axis, len(shape), "concat")
    if (length := shape[axis]) is not None:
        stacked = eddy.moveaxis(array.stack(), 0, axis)
        sizes = stacked.shape
        return eddy.reshape(stacked, (*sizes[:axis], count * length, *sizes[axis + 2 :])), eddy.full(
            [count], length, "i32"
        )
    return _concat_unequal(array, axis)


def _concat_unequal(array: TensorArray, axis: int) -> tuple[Tensor, Tensor]:
    def measure(total: Tensor, x: Tensor) -> tuple[Tensor, Size]:
        return total + size_of(x, axis), size_of(x, axis)

    def place(state: tuple[Tensor, Tensor], x: Tensor) -> tuple[tuple[Tensor, Tensor], None]:
        joined, start = state
        return (eddy.dynamic_update_slice(joined, x, [start], [axis]), start + size_of(x, axis)), None

    total, lengths = eddy.scan(measure, 0, array)
    shape = list(array.read(0).shape)
    shape[axis] = total
    (joined, _), _ = eddy.scan(place, (eddy.zeros(shape, array.dtype), 0), array)
    return joined, eddy.astype(lengths, "i32")
