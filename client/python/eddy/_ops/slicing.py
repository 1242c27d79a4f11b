"""Windows of a tensor. The slice ops take exact starts and sizes, so Python's clamping is done here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eddy._ops.elementwise import where
from eddy._tracing.promotion import stored_as, to_tensor
from eddy._tracing.sizes import (
    ShapeLike,
    as_int,
    as_shape,
    as_size,
    greatest,
    is_known,
    least,
    many_axes,
    minus,
    operands,
    proved_equal,
)
from eddy._tracing.source_location import index_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, apply, size_of

# Above every size, and small enough that arithmetic on it cannot overflow.
_HUGE = 2**56


class Span(NamedTuple):
    """`size` positions along one axis, all of which exist."""

    start: Size
    size: Size
    step: int = 1

    def covers(self, length: Size) -> bool:
        return self.step == 1 and is_known(self.start, 0) and proved_equal(self.size, length)


def _bound(bound: object, length: Size, lowest: int) -> Size:
    """A slice's start or stop, counted from the front and clamped to lowest..length + lowest."""
    position = as_size(bound, "a slice's bound", "slice")
    if isinstance(position, int):
        position = min(max(position, -_HUGE), _HUGE)
        if position < 0:
            return greatest(length + position, lowest)
        return 0 if position == lowest else least(position, minus(length, -lowest))
    return where(position < 0, greatest(position + length, lowest), least(position, minus(length, -lowest)))


def span_of(key: slice, length: Size) -> Span:
    """The positions that a Python slice takes from an axis."""
    step = 1 if key.step is None else min(max(as_int(key.step, "a slice's step", "slice"), -_HUGE), _HUGE)
    if step == 0:
        raise value_error("a slice's step cannot be 0", "slice")
    if step > 0:
        start = 0 if key.start is None else _bound(key.start, length, 0)
        stop = length if key.stop is None else _bound(key.stop, length, 0)
        extent = minus(stop, start)
    else:
        start = length - 1 if key.start is None else _bound(key.start, length, -1)
        stop = -1 if key.stop is None else _bound(key.stop, length, -1)
        extent = length if key.start is None and key.stop is None else start - stop
        start = greatest(start, 0)
    if key.start is not None and key.stop is not None:
        extent = greatest(extent, 0)
    return Span(start, extent if abs(step) == 1 else (extent + (abs(step) - 1)) // abs(step), step)


def from_front(position: Size, length: Size) -> Size:
    """A position that may count from the end, counted from the front. One out of range stays out of range."""
    if isinstance(position, int) and (position >= 0 or isinstance(length, int)):
        return position + length if isinstance(length, int) and -length <= position < 0 else position
    shifted = length + position
    return where((position < 0) & (shifted >= 0), shifted, position)


def take_spans(x: Tensor, spans: Mapping[int, Span]) -> Tensor:
    spans = {axis: span for axis, span in spans.items() if not span.covers(size_of(x, axis))}
    if not spans:
        return x
    starts, sizes, steps = zip(*spans.values(), strict=True)
    return apply("slice", x, *operands(starts + sizes), axes=tuple(spans), steps=steps)


def put_spans(op: str, x: Tensor, update: Tensor, spans: Mapping[int, Span]) -> Tensor:
    """Applies slice_update or slice_add, with an update of exactly the spans' shape."""
    starts, steps = [span.start for span in spans.values()], [span.step for span in spans.values()]
    return apply(op, x, update, *operands(starts), axes=tuple(spans), steps=steps)


def _window(x: Tensor, starts: ShapeLike, sizes: Sequence[Size], axes: Sequence[int], op: str) -> dict[int, Span]:
    positions = as_shape(starts, op)
    if not len(positions) == len(sizes) == len(axes):
        raise value_error(f"needs a start and a size for each of {len(axes)} axes", op)
    spans = {}
    for axis, position, size in zip(axes, positions, sizes, strict=True):
        length = size_of(x, axis)
        start = from_front(position, length)
        is_static = isinstance(start, int) and isinstance(size, int) and isinstance(length, int)
        if is_static and not 0 <= start <= length - size:
            raise index_error(f"{size} elements from {position} do not fit in axis {axis} of size {length}", op)
        spans[axis] = Span(start, size)
    return spans


def dynamic_slice(x: TensorLike, /, starts: ShapeLike, sizes: ShapeLike, axes: Sequence[int] | None = None) -> Tensor:
    """The window of these sizes at these starts, on `axes`, by default all.

    Unlike x[i : i + n], it keeps static sizes static where the starts are traced, and a window that does not fit is an
    error. A negative start counts from the end.
    """
    x = to_tensor(x)
    op = "dynamic_slice"
    return take_spans(x, _window(x, starts, as_shape(sizes, op), many_axes(axes, x.ndim, op), op))


def dynamic_update_slice(
    x: TensorLike, update: TensorLike, /, starts: ShapeLike, axes: Sequence[int] | None = None
) -> Tensor:
    """x with `update` in place of the window of that shape that dynamic_slice would take."""
    x = to_tensor(x)
    op = "dynamic_update_slice"
    update, chosen = stored_as(update, x.dtype, op), many_axes(axes, x.ndim, op)
    if update.ndim != x.ndim:
        raise value_error(f"the update must have the rank of {x._value.type}, but is {update._value.type}", op)
    return put_spans("slice_update", x, update, _window(x, starts, [size_of(update, i) for i in chosen], chosen, op))
