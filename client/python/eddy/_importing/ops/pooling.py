"""Pooling over any number of axes of space.

The strides are by default the window. With `ceil_mode` a last, partial window counts, unless it starts after the
input's end. An index is a row-major position within one channel of one example, as in PyTorch. The gradient of a
maximum goes to the first greatest.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import eddy
from eddy._dtypes import Kind
from eddy._importing.ops import windows
from eddy._importing.ops.scatter import scatter_elements
from eddy._importing.ops.shapes import along, ceil_divide, merge_axes, product, widened
from eddy._importing.ops.windows import Ints, Padding, Slide
from eddy._ops.creation import iota
from eddy._tracing.sizes import is_known, plus, proved_equal
from eddy._tracing.tensor import Size, Tensor, apply, size_of


def _slides(x: Tensor, window: Ints, strides: Ints | None, padding: Padding, dilations: Ints) -> list[Slide]:
    return windows.slides(x.shape[2:], window, window if strides is None else strides, padding, dilations)


def _rounded(x: Tensor, course: list[Slide], ceil_mode: bool) -> list[Slide]:
    return [slide.rounding_up(size) for slide, size in zip(course, x.shape[2:], strict=True)] if ceil_mode else course


def _pool(name: str, x: Tensor, course: Sequence[Slide]) -> Tensor:
    """A primitive, which has one or two axes. With more, the first is pooled after the others."""
    x, course = windows.with_plain_padding(x, course, -math.inf if name == "max_pool" else 0)
    if len(course) <= 2:
        return apply(name, x, window=[slide.window for slide in course], **windows.attributes(course))
    layers = _pool(name, merge_axes(x, 1, 3), course[1:])
    space = layers.shape[2:]
    y = _pool(name, eddy.reshape(layers, [*x.shape[:3], product(space)]), [course[0], Slide(1, 1, 1, 0, 0)])
    return eddy.reshape(y, [*y.shape[:3], *space])


def max_pool(
    x: Tensor,
    window: Ints,
    *,
    strides: Ints | None = None,
    padding: Padding = 0,
    dilations: Ints = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The greatest in each window. x may hold integers."""
    course = _rounded(x, _slides(x, window, strides, padding, dilations), ceil_mode)
    if x.dtype._kind == Kind.FLOAT:
        return _pool("max_pool", x, course)
    return _at(x, _greatest(x, _window_positions(x, course)))


def max_pool_indices(
    x: Tensor,
    window: Ints,
    *,
    strides: Ints | None = None,
    padding: Padding = 0,
    dilations: Ints = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """Where max_pool takes its elements from. It is apart so that it costs nothing unless it is used."""
    return _greatest(x, _window_positions(x, _rounded(x, _slides(x, window, strides, padding, dilations), ceil_mode)))


def _window_positions(x: Tensor, course: Sequence[Slide]) -> list[Tensor]:
    """For each axis [places, window], with the window's nearest true element in place of padding."""
    result = []
    for slide, size in zip(course, x.shape[2:], strict=True):
        positions = slide.positions(slide.places(size)) - slide.low
        last = size - 1 - (size - 1 - positions) % slide.dilation
        result.append(eddy.minimum(eddy.maximum(positions, positions % slide.dilation), eddy.maximum(last, 0)))
    return result


def _greatest(x: Tensor, positions: Sequence[Tensor]) -> Tensor:
    """The index of the first greatest in each window, given the windows' positions on each axis."""
    x = eddy.stop_gradient(x)
    indices = eddy.broadcast_to(eddy.reshape(iota(product(x.shape[2:])), x.shape[2:]), x.shape)
    for axis, each in reversed(list(enumerate(positions, 2))):
        places, width = each.shape
        best = eddy.argmax(eddy.take(x, each, axis), axis=axis + 1)
        chosen = eddy.take(each, along(iota(places) * width, axis, x.ndim) + best)
        x, indices = eddy.take_along_axis(x, chosen, axis), eddy.take_along_axis(indices, chosen, axis)
    return indices


def _at(x: Tensor, indices: Tensor) -> Tensor:
    return eddy.reshape(eddy.take_along_axis(merge_axes(x, 2), merge_axes(indices, 2), 2), indices.shape)


def max_unpool(x: Tensor, indices: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Zeros of [batch, channels, sizes...], with the elements of x at their indices."""
    empty = eddy.zeros([*x.shape[:2], product(sizes)], x.dtype)
    return eddy.reshape(scatter_elements(empty, merge_axes(indices, 2), merge_axes(x, 2), 2), [*x.shape[:2], *sizes])


def avg_pool(
    x: Tensor,
    window: Ints,
    *,
    strides: Ints | None = None,
    padding: Padding = 0,
    dilations: Ints = 1,
    ceil_mode: bool = False,
    count_padding: bool = True,
    divisor: float | None = None,
) -> Tensor:
    """The mean of each window.

    `count_padding` says whether padding counts as zeros, or is left out. What `ceil_mode` adds never counts. With a
    `divisor`, the result is each window's sum over that.
    """
    course = _slides(x, window, strides, padding, dilations)
    rounded = _rounded(x, course, ceil_mode)
    y = _pool("avg_pool", x, rounded)
    if divisor is not None:
        return y * (product(slide.window for slide in course) / divisor)
    factors = []
    for axis, (slide, whole) in enumerate(zip(course, rounded, strict=True), 2):
        low, high = (slide.low, slide.high) if count_padding else (0, 0)
        if not (proved_equal(low, whole.low) and proved_equal(high, whole.high)):
            positions = slide.positions(size_of(y, axis)) - slide.low
            counts = eddy.sum((positions >= -low) & (positions < plus(size_of(x, axis), high)), 1)
            factors.append(along(slide.window / eddy.astype(eddy.maximum(counts, 1), "f64"), axis, y.ndim))
    return y * eddy.astype(functools.reduce(eddy.multiply, factors), y.dtype) if factors else y


def lp_norm(x: Tensor, p: float, total: Callable[[Tensor], Tensor]) -> Tensor:
    """total(|x| ** p) ** (1 / p), in at least f32. Where it is 0, so is its gradient."""
    if not 0 < p < math.inf:
        raise ValueError(f"p must be finite and above 0, but is {p}")
    wide = widened(x)
    if p == 1:
        return eddy.astype(total(abs(wide)), x.dtype)
    powers = total(wide * wide if p == 2 else _power(abs(wide), p))
    return eddy.astype(_power(powers, 1 / p), x.dtype)


def _power(x: Tensor, p: float) -> Tensor:
    is_zero = x == 0
    safe = eddy.where(is_zero, 1, x)
    return eddy.where(is_zero, 0, eddy.sqrt(safe) if p == 0.5 else safe**p)


def lp_pool(
    x: Tensor,
    p: float,
    window: Ints,
    *,
    strides: Ints | None = None,
    padding: Padding = 0,
    dilations: Ints = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The p-norm of each window."""
    total = functools.partial(
        avg_pool, window=window, strides=strides, padding=padding, dilations=dilations, ceil_mode=ceil_mode, divisor=1
    )
    return lp_norm(x, p, total)


def adaptive_avg_pool(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Pools the last axes to these sizes. Window i of m covers floor(i * n / m) up to ceil((i + 1) * n / m)."""
    wanted = dict(enumerate(sizes, x.ndim - len(sizes)))
    if whole := [axis for axis, size in wanted.items() if is_known(size, 1)]:
        x = eddy.mean(x, whole, keepdims=True)
    if all(proved_equal(size, size_of(x, axis)) for axis, size in wanted.items()):
        return x
    if window := _even_window(x, sizes):
        return avg_pool(x, window)
    y = widened(x)
    for axis, size in wanted.items():
        if not proved_equal(size, size_of(y, axis)):
            positions, ends = _adaptive_positions(size_of(y, axis), size)
            inside = positions < ends
            taken = eddy.where(
                along(inside, axis, y.ndim + 1), eddy.take(y, eddy.minimum(positions, ends - 1), axis), 0
            )
            y = eddy.sum(taken, axis + 1) / along(eddy.sum(inside, 1, dtype=y.dtype), axis, y.ndim)
    return eddy.astype(y, x.dtype)


def adaptive_max_pool(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """The greatest in each window of adaptive_avg_pool, with a size for each axis of space."""
    window = None if all(is_known(size, 1) for size in sizes) else _even_window(x, sizes)
    return max_pool(x, window) if window else _at(x, adaptive_max_pool_indices(x, sizes))


def adaptive_max_pool_indices(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Where adaptive_max_pool takes its elements from."""
    if len(sizes) != x.ndim - 2:
        raise ValueError(f"needs a size for each of {x.ndim - 2} axes of space, but has {len(sizes)}")
    if all(is_known(size, 1) for size in sizes):
        return eddy.reshape(eddy.argmax(merge_axes(x, 2), axis=2), [*x.shape[:2], *sizes])
    spans = [_adaptive_positions(have, size) for have, size in zip(x.shape[2:], sizes, strict=True)]
    return _greatest(x, [eddy.minimum(positions, ends - 1) for positions, ends in spans])


def _even_window(x: Tensor, sizes: Sequence[Size]) -> list[int] | None:
    """The window that tiles the axes of space to these sizes, if there is known to be one."""
    if len(sizes) != x.ndim - 2:
        return None
    window = []
    for have, size in zip(x.shape[2:], sizes, strict=True):
        if not (isinstance(have, int) and isinstance(size, int) and 0 < size <= have and have % size == 0):
            return None
        window.append(have // size)
    return window


def _adaptive_positions(have: Size, size: Size) -> tuple[Tensor, Tensor]:
    """Positions [size, width] that cover each window, and the windows' ends [size, 1]."""
    starts = eddy.expand_dims(iota(size), 1) * have
    return starts // size + iota(ceil_divide(have, size) + 1), (starts + (have + size - 1)) // size
