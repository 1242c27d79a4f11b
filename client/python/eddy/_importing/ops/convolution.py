"""Convolution and its transpose over any number of axes of space, and im2col and col2im.

The primitives have one or two axes. Each further one is folded away: its places join the batch, and its window the
channels.
"""

from __future__ import annotations

from collections.abc import Sequence

import eddy
from eddy._importing.ops import windows
from eddy._importing.ops.padding import pad
from eddy._importing.ops.shapes import along, merge_axes, product
from eddy._importing.ops.windows import Ints, Padding, Slide
from eddy._tracing.promotion import promote_to_float
from eddy._tracing.sizes import greatest, minus, operands, plus, require_equal, times
from eddy._tracing.tensor import Size, Tensor, apply, size_of


def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Ints = 1,
    padding: Padding = 0,
    dilations: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlates x [batch, channels, space...] with w [outputs, channels / groups, window...]."""
    x, w = _checked(x, w, groups)
    course = windows.slides(x.shape[2:], w.shape[2:], strides, padding, dilations)
    x, course = windows.with_plain_padding(x, course, 0)
    return _biased(_conv(x, w, course, groups), bias)


def _conv(x: Tensor, w: Tensor, course: Sequence[Slide], groups: int) -> Tensor:
    if len(course) <= 2:
        return apply("conv", x, w, groups=groups, **windows.attributes(course))
    first, *rest = course
    batch, places = size_of(x, 0), first.places(size_of(x, 2))
    padded = pad(x, [(first.low, first.high), *[(0, 0)] * len(rest)])
    layers = eddy.moveaxis(eddy.take(padded, first.positions(places), 2), 2, 1)
    y = _conv(merge_axes(merge_axes(layers, 2, 4), 0, 2), merge_axes(w, 1, 3), rest, groups)
    return eddy.moveaxis(eddy.reshape(y, [batch, places, *y.shape[1:]]), 1, 2)


def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Ints = 1,
    padding: Padding = 0,
    dilations: Ints = 1,
    groups: int = 1,
    output_padding: Ints = 0,
    output_sizes: Sequence[Size] | None = None,
) -> Tensor:
    """The transpose of conv, with w [channels, outputs / groups, window...].

    Args:
        x: [batch, channels, space...].
        w: The weights.
        bias: [outputs].
        strides: Those of the conv.
        padding: What is cropped from the result. "same_upper" and "same_lower" crop it, or extend its end, to
            `output_sizes`, which are then by default the input's times the strides.
        dilations: Those of the conv.
        groups: Those of the conv.
        output_padding: What is added at the end of each axis.
        output_sizes: The result's sizes in space. With explicit padding they take the place of `output_padding`.
    """
    x, w = _checked(x, w, groups)
    sizes, count = x.shape[2:], x.ndim - 2
    course = windows.slides(sizes, w.shape[2:], strides, 0 if isinstance(padding, str) else padding, dilations)
    extras: list[int] = windows.per_axis(output_padding, count, "the output padding")
    if output_sizes is not None and len(output_sizes) != count:
        raise ValueError(f"there must be {count} output sizes, but there are {len(output_sizes)}")
    plain, widths = [], []
    for axis, (slide, size, extra) in enumerate(zip(course, sizes, extras, strict=True)):
        low, high = slide.low, minus(slide.high, extra)
        if output_sizes is not None or isinstance(padding, str):
            surplus = slide.reach + 1 - slide.stride
            if output_sizes is not None:
                surplus = surplus + times(size, slide.stride) - output_sizes[axis]
            if isinstance(padding, str):
                low, _ = windows.split_padding(greatest(plus(surplus, extra), 0), padding)
            high = surplus - low
        # The primitive crops by static widths, and adds less than a stride at the end.
        fits = isinstance(low, int) and isinstance(high, int) and low >= 0 and high > -slide.stride
        plain.append(slide._replace(low=low, high=high) if fits else slide._replace(low=0, high=0))
        widths.append((0, 0) if fits else (-low, -high))
    y = pad(_conv_transpose(x, w, plain, groups), widths)
    return _biased(y if output_sizes is None else eddy.reshape(y, [*y.shape[:2], *output_sizes]), bias)


def _conv_transpose(x: Tensor, w: Tensor, course: Sequence[Slide], groups: int) -> Tensor:
    if len(course) <= 2:
        sizes = [slide.spread(size) for slide, size in zip(course, x.shape[2:], strict=True)]
        course = [slide._replace(high=greatest(slide.high, 0)) for slide in course]
        return apply("conv_input_grad", x, w, *operands(sizes), groups=groups, **windows.attributes(course))
    first, *rest = course
    batch, places, outputs = size_of(x, 0), size_of(x, 2), times(size_of(w, 1), groups)
    y = _conv_transpose(merge_axes(eddy.moveaxis(x, 2, 1), 0, 2), merge_axes(w, 1, 3), rest, groups)
    space = y.shape[2:]
    layers = eddy.moveaxis(eddy.reshape(y, [batch, places, outputs, first.window, *space]), 1, 2)
    empty = eddy.zeros([batch, outputs, first._replace(low=0, high=0).spread(places), *space], x.dtype)
    y = apply("scatter_add", empty, layers, first.positions(places), axis=2)
    return pad(y, [(-first.low, -first.high), *[(0, 0)] * len(rest)])


def _checked(x: Tensor, w: Tensor, groups: int) -> list[Tensor]:
    if x.ndim != w.ndim:
        raise ValueError(f"the input has rank {x.ndim}, but the weights have rank {w.ndim}")
    if groups < 1:
        raise ValueError(f"there must be at least one group, but there are {groups}")
    return promote_to_float(x, w)


def _biased(y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    return y + along(eddy.reshape(eddy.astype(bias, y.dtype), [size_of(y, 1)]), 1, y.ndim)


def im2col(x: Tensor, window: Ints, *, strides: Ints = 1, padding: Padding = 0, dilations: Ints = 1) -> Tensor:
    """Each window of x as a column: [batch, channels * elements of a window, places]. It is PyTorch's unfold."""
    course = windows.slides(x.shape[2:], window, strides, padding, dilations)
    places = [slide.places(size) for slide, size in zip(course, x.shape[2:], strict=True)]
    padded = pad(x, [(slide.low, slide.high) for slide in course])
    columns = apply("gather", padded, *windows.element_positions(course, places), axis=2)
    return eddy.reshape(columns, [size_of(x, 0), product(columns.shape[1 : x.ndim]), product(places)])


def col2im(
    columns: Tensor,
    sizes: Sequence[Size],
    window: Size | Sequence[Size],
    *,
    strides: Ints = 1,
    padding: Padding = 0,
    dilations: Ints = 1,
) -> Tensor:
    """The transpose of im2col, to [batch, channels, sizes...]: overlaps add up. It is PyTorch's fold."""
    if columns.ndim != 3:
        raise ValueError(f"the columns must have rank 3, but have rank {columns.ndim}")
    course = windows.slides(sizes, window, strides, padding, dilations)
    places = [slide.places(size) for slide, size in zip(course, sizes, strict=True)]
    require_equal(size_of(columns, 2), product(places), "the columns are not as many as the windows", "col2im")
    block = [slide.window for slide in course]
    leading = [size_of(columns, 0), size_of(columns, 1) // product(block)]
    padded = [plus(size, slide.low + slide.high) for slide, size in zip(course, sizes, strict=True)]
    empty, updates = eddy.zeros(leading + padded, columns.dtype), eddy.reshape(columns, leading + block + places)
    image = apply("scatter_add", empty, updates, *windows.element_positions(course, places), axis=2)
    return eddy.reshape(pad(image, [(-slide.low, -slide.high) for slide in course]), [*leading, *sizes])
