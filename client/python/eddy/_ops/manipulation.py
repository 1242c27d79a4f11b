"""Functions that rearrange elements."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eddy._ops.slicing import Span, span_of, take_spans
from eddy._tracing.promotion import promote, stored_as, to_tensor
from eddy._tracing.sizes import (
    Axes,
    ShapeLike,
    as_int,
    as_shape,
    greatest,
    has_shape,
    joint_shape,
    many_axes,
    one_axis,
    operands,
    times,
)
from eddy._tracing.source_location import shape_error, value_error
from eddy._tracing.tensor import Tensor, TensorLike, apply, size_of


def reshape(x: TensorLike, /, shape: ShapeLike, *, copy: Any = None) -> Tensor:
    """The same elements in row-major order. One size may be the int -1, which takes what is left."""
    x, sizes = to_tensor(x), as_shape(shape, "reshape")
    is_flat_already = x.ndim == len(sizes) == 1 and isinstance(sizes[0], int) and sizes[0] == -1
    return x if is_flat_already or has_shape(x, sizes) else apply("reshape", x, *operands(sizes))


def broadcast_to(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """x, repeated to the shape by NumPy's rule."""
    x, sizes = to_tensor(x), as_shape(shape, "broadcast_to")
    return x if has_shape(x, sizes) else apply("broadcast", x, *operands(sizes))


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    """The tensors, each repeated to the shape that they broadcast to."""
    tensors = [to_tensor(x) for x in arrays]
    shape = joint_shape(tensors, "broadcast_arrays")
    return tuple(broadcast_to(x, shape) for x in tensors)


def permute_dims(x: TensorLike, /, axes: Sequence[int]) -> Tensor:
    """The tensor whose axis i is axis axes[i] of x."""
    x = to_tensor(x)
    order = many_axes(axes, x.ndim, "permute_dims")
    if len(order) != x.ndim:
        raise value_error(f"{axes} is not a permutation of the axes of {x._value.type}", "permute_dims")
    return x if order == tuple(range(x.ndim)) else apply("transpose", x, permutation=order)


def moveaxis(x: TensorLike, source: Axes, destination: Axes, /) -> Tensor:
    """Moves axes to new places, and keeps the order of the rest."""
    x = to_tensor(x)
    sources, places = many_axes(source, x.ndim, "moveaxis"), many_axes(destination, x.ndim, "moveaxis")
    if len(sources) != len(places):
        raise value_error("there must be as many destinations as sources", "moveaxis")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return permute_dims(x, order)


def expand_dims(x: TensorLike, /, axis: Axes = 0) -> Tensor:
    """Inserts axes of size 1, at these places in the result."""
    x = to_tensor(x)
    axes = list(axis) if isinstance(axis, Iterable) else [axis]
    rank = x.ndim + len(axes)
    new, sizes = many_axes(axes, rank, "expand_dims"), iter(x.shape)
    return reshape(x, [1 if i in new else next(sizes) for i in range(rank)])


def squeeze(x: TensorLike, /, axis: Axes) -> Tensor:
    """Removes axes of size 1."""
    x = to_tensor(x)
    axes, shape = many_axes(axis, x.ndim, "squeeze"), x.shape
    for i in axes:
        if isinstance(shape[i], int) and shape[i] != 1:
            raise shape_error(f"axis {i} of {x._value.type} does not have size 1", "squeeze")
    return reshape(x, [size for i, size in enumerate(shape) if i not in axes])


def _parts(arrays: Sequence[TensorLike], op: str) -> list[Tensor]:
    if len(arrays) == 0:
        raise value_error("needs at least one tensor", op)
    return promote(*arrays)


def concat(arrays: Sequence[TensorLike], /, axis: int | None = 0) -> Tensor:
    """Joins tensors along an axis that they have. With None, they are flattened first."""
    parts = _parts(arrays, "concat")
    if axis is None:
        parts, axis = [reshape(part, -1) for part in parts], 0
    axis = one_axis(axis, parts[0].ndim, "concat")
    return parts[0] if len(parts) == 1 else apply("concat", *parts, axis=axis)


def stack(arrays: Sequence[TensorLike], /, axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    axis = as_int(axis, "the axis", "stack")
    return concat([expand_dims(part, axis) for part in _parts(arrays, "stack")], axis)


def unstack(x: TensorLike, /, axis: int = 0) -> tuple[Tensor, ...]:
    """The parts of x along an axis of static size. For any other, see TensorArray.unstack."""
    x = to_tensor(x)
    axis = one_axis(axis, x.ndim, "unstack")
    count = size_of(x, axis)
    if not isinstance(count, int):
        raise shape_error(f"axis {axis} of {x._value.type} is not static; use eddy.TensorArray.unstack", "unstack")
    return tuple(apply("gather", x, index, axis=axis) for index in operands(range(count)))


def flip(x: TensorLike, /, axis: Axes | None = None) -> Tensor:
    """Reverses axes, by default all."""
    x = to_tensor(x)
    return take_spans(x, {i: span_of(slice(None, None, -1), size_of(x, i)) for i in many_axes(axis, x.ndim, "flip")})


def roll(x: TensorLike, /, shift: ShapeLike, axis: Axes | None = None) -> Tensor:
    """Shifts elements towards the end of each axis, and brings those that fall off back to its start."""
    x, shifts = to_tensor(x), as_shape(shift, "roll")
    if axis is None:
        return reshape(roll(reshape(x, -1), shifts, 0), x.shape)
    axes = [one_axis(i, x.ndim, "roll") for i in (axis if isinstance(axis, Sequence) else [axis])]
    if len(shifts) not in (1, len(axes)):
        raise value_error("there must be one shift, or one for each axis", "roll")
    for i, places in zip(axes, shifts * len(axes), strict=False):
        size = size_of(x, i)
        moved = places % greatest(size, 1)
        kept = size - moved
        halves = [take_spans(x, {i: Span(kept, moved)}), take_spans(x, {i: Span(0, kept)})]
        # The reshape restores the knowledge that the size is unchanged.
        x = reshape(concat(halves, i), x.shape)
    return x


def tile(x: TensorLike, repetitions: ShapeLike, /) -> Tensor:
    """Repeats the whole of x, so many times along each axis."""
    x, counts = to_tensor(x), as_shape(repetitions, "tile")
    rank = max(x.ndim, len(counts))
    pairs = list(zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - x.ndim) + x.shape, strict=True))
    spaced = reshape(x, [each for _, size in pairs for each in (1, size)])
    repeated = broadcast_to(spaced, [each for pair in pairs for each in pair])
    return reshape(repeated, [functools.reduce(times, pair) for pair in pairs])


def pad(x: TensorLike, /, pad_width: int | Sequence[Any], *, constant_values: TensorLike = 0) -> Tensor:
    """Surrounds x with a scalar. The widths are ints: one, a pair (before, after), or a pair for each axis."""
    x = to_tensor(x)
    try:
        widths = np.broadcast_to(pad_width, (x.ndim, 2))
    except ValueError:
        raise value_error(f"the widths must be one int, one pair, or {x.ndim} pairs", "pad") from None
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise value_error(f"the widths must be ints from 0 up, but are {pad_width}", "pad")
    low, high = widths.T.tolist()
    return apply("pad", x, stored_as(constant_values, x.dtype, "pad"), pad_low=low, pad_high=high)
