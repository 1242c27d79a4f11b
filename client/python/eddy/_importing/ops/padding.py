"""Padding in every mode, by widths that may be traced or negative."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import eddy
from eddy._importing.known import is_natural
from eddy._ops.creation import iota
from eddy._ops.slicing import Span, put_spans, take_spans
from eddy._tracing.sizes import greatest, is_known, minus, plus
from eddy._tracing.tensor import Size, Tensor, TensorLike, size_of

Mode = Literal["constant", "reflect", "edge", "wrap"]
_Widths = dict[int, tuple[Size, Size]]


def pad(x: Tensor, widths: Sequence[tuple[Size, Size]], mode: Mode = "constant", value: TensorLike = 0) -> Tensor:
    """Pads the last axes of x.

    Args:
        x: Of any dtype.
        widths: A pair (before, after) for each of the last axes, in the order of the axes. A negative width crops.
        mode: As in numpy.pad. "wrap" repeats what is left after cropping.
        value: The scalar of the mode "constant". It is converted to the dtype of x.
    """
    if len(widths) > x.ndim:
        raise ValueError(f"cannot pad {len(widths)} axes of a tensor of rank {x.ndim}")
    if mode not in ("constant", "reflect", "edge", "wrap"):
        raise ValueError(f"there is no padding mode {mode!r}")
    changed = {
        axis: (low, high)
        for axis, (low, high) in enumerate(widths, x.ndim - len(widths))
        if not (is_known(low, 0) and is_known(high, 0))
    }
    added = {axis: (greatest(low, 0), greatest(high, 0)) for axis, (low, high) in changed.items()}
    if mode == "constant":
        return _cropped(_surrounded(x, added, value), changed)
    if mode == "wrap":
        x, changed = _cropped(x, changed), added
    for axis, (low, high) in reversed(changed.items()):
        size = size_of(x, axis)
        x = eddy.take(x, _source(iota(plus(size, low + high)) - low, size, mode), axis)
    return x


def _source(positions: Tensor, size: Size, mode: Mode) -> Tensor:
    if mode == "wrap":
        return positions % greatest(size, 1)
    last = size - 1
    if mode == "edge":
        return eddy.minimum(eddy.maximum(positions, 0), last)
    return last - abs(positions % greatest(2 * last, 1) - last)


def _surrounded(x: Tensor, widths: _Widths, value: TensorLike) -> Tensor:
    every = [widths.get(axis, (0, 0)) for axis in range(x.ndim)]
    if all(is_known(width, 0) for pair in every for width in pair):
        return x
    filling = eddy.reshape(eddy.asarray(value, x.dtype), ())
    if all(isinstance(width, int) for pair in every for width in pair):
        return eddy.pad(x, every, constant_values=filling)
    shape = [plus(size, plus(low, high)) for size, (low, high) in zip(x.shape, every, strict=True)]
    spans = {axis: Span(low, size_of(x, axis)) for axis, (low, _) in widths.items()}
    return put_spans("slice_update", eddy.broadcast_to(filling, shape), x, spans)


def _cropped(x: Tensor, widths: _Widths) -> Tensor:
    spans = {}
    for axis, pair in widths.items():
        low, high = (0 if is_natural(width) else greatest(-width, 0) for width in pair)
        spans[axis] = Span(low, minus(size_of(x, axis), plus(low, high)))
    return take_spans(x, spans)
