"""Reading images at coordinates that are data, with gradients in both."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import eddy
from eddy._dtypes import DType
from eddy._importing.ops.resize import cubic_kernel
from eddy._importing.ops.shapes import along, merge_axes, product, widened
from eddy._ops.creation import iota
from eddy._tracing.sizes import require_equal
from eddy._tracing.tensor import Size, Tensor, apply, size_of

Mode = Literal["nearest", "linear", "cubic"]
Outside = Literal["zeros", "border", "reflection"]


class _Tap(NamedTuple):
    """One of the elements along an axis that each point reads."""

    position: Tensor
    weight: Tensor | None
    is_inside: Tensor | None


def grid_sample(
    x: Tensor, grid: Tensor, *, mode: Mode = "linear", padding: Outside = "zeros", align_corners: bool = False
) -> Tensor:
    """Reads x [batch, channels, space...] at grid [batch, points..., axes], and gives [batch, channels, points...].

    A point's coordinates run from -1 to 1, and the first is that of the last axis.
    """
    if x.ndim < 3 or grid.ndim < 2:
        raise ValueError(f"cannot sample a tensor of rank {x.ndim} with a grid of rank {grid.ndim}")
    require_equal(size_of(grid, -1), x.ndim - 2, "the grid needs a coordinate for each axis of space", "grid_sample")
    grid, places = widened(grid), []
    for axis, size in enumerate(x.shape[2:]):
        unit, extent = grid[..., x.ndim - 3 - axis] + 1, eddy.asarray(size, grid.dtype)
        places.append(unit / 2 * (extent - 1) if align_corners else (unit * extent - 1) / 2)
    return sample(x, places, mode=mode, padding=padding, align_corners=align_corners)


def sample(
    x: Tensor,
    places: Sequence[Tensor],
    *,
    mode: Mode = "linear",
    padding: Outside = "zeros",
    align_corners: bool = False,
) -> Tensor:
    """As grid_sample, with a tensor [batch, points...] for each axis of space, in order, that counts in elements.

    `align_corners` says only where "reflection" has its mirrors: in the outer elements' centres, or at their edges.
    """
    if mode not in get_args(Mode) or padding not in get_args(Outside):
        raise ValueError(f"cannot sample with the mode {mode!r} and the padding {padding!r}")
    places = eddy.broadcast_arrays(*places)
    require_equal(size_of(x, 0), size_of(places[0], 0), "the input and the points differ in batch", "grid_sample")
    # With the channels last, each point reads one contiguous row.
    rows = eddy.moveaxis(merge_axes(x if mode == "nearest" else widened(x), 2), 1, 2)
    examples = along(iota(size_of(x, 0)), 0, places[0].ndim)
    sizes = x.shape[2:]
    taps = [_taps(each, size, mode, padding, align_corners) for each, size in zip(places, sizes, strict=True)]
    terms = []
    for corner in itertools.product(*taps):
        index = corner[0].position
        for tap, size in zip(corner[1:], sizes[1:], strict=True):
            index = index * size + tap.position
        term = apply("gather", rows, examples, index, axis=0)
        if masks := [tap.is_inside for tap in corner if tap.is_inside is not None]:
            is_inside = eddy.expand_dims(functools.reduce(eddy.logical_and, masks), -1)
            term = eddy.where(is_inside, term, eddy.asarray(0, term.dtype))
        if weights := [tap.weight for tap in corner if tap.weight is not None]:
            term = term * eddy.expand_dims(eddy.astype(functools.reduce(eddy.multiply, weights), term.dtype), -1)
        terms.append(term)
    return eddy.astype(eddy.moveaxis(functools.reduce(eddy.add, terms), -1, 1), x.dtype)


def _taps(places: Tensor, size: Size, mode: Mode, padding: Outside, align_corners: bool) -> list[_Tap]:
    last = eddy.asarray(size - 1, places.dtype)

    def tap(position: Tensor, weight: Tensor | None) -> _Tap:
        if mode == "cubic":
            position = _brought_inside(position, last, padding, align_corners)
        index = eddy.minimum(eddy.maximum(eddy.astype(position, "i64"), 0), size - 1)
        return _Tap(index, weight, (position >= 0) & (position <= last) if padding == "zeros" else None)

    if mode != "cubic":
        places = _brought_inside(places, last, padding, align_corners)
    if mode == "nearest":
        return [tap(eddy.round(places), None)]
    below = eddy.floor(places)
    fraction = places - below
    if mode == "linear":
        return [tap(below, 1 - fraction), tap(below + 1, fraction)]
    distances = (1 + fraction, fraction, 1 - fraction, 2 - fraction)
    return [tap(below + offset, cubic_kernel(distance, -0.75)) for offset, distance in enumerate(distances, -1)]


def _brought_inside(places: Tensor, last: Tensor, padding: Outside, align_corners: bool) -> Tensor:
    if padding == "zeros":
        return places
    if padding == "reflection":
        margin = 0 if align_corners else 0.5
        span = eddy.maximum(last + 2 * margin, 1)
        phase = (places + margin) % (2 * span)
        places = eddy.where(phase < span, phase, 2 * span - phase) - margin
    # On the border itself there is no gradient, as in PyTorch.
    return eddy.where(places <= 0, 0, eddy.where(places >= last, last, places))


def affine_grid(theta: Tensor, sizes: Sequence[Size], *, align_corners: bool = False) -> Tensor:
    """The grid [batch, sizes..., axes] that the maps theta [batch, axes, axes + 1] make of an image's own points."""
    count = len(sizes)
    if theta.ndim != 3:
        raise ValueError(f"theta must have rank 3, but has rank {theta.ndim}")
    require_equal(size_of(theta, 1), count, "theta needs a row for each axis of space", "affine_grid")
    wide = widened(theta)
    lines = [along(_unit_line(size, wide.dtype, align_corners), axis, count) for axis, size in enumerate(sizes)]
    points = eddy.stack([eddy.broadcast_to(each, sizes) for each in (*lines[::-1], eddy.ones((), wide.dtype))], -1)
    grid = eddy.reshape(points, [product(sizes), count + 1]) @ wide.mT
    return eddy.astype(eddy.reshape(grid, [size_of(theta, 0), *sizes, count]), theta.dtype)


def _unit_line(size: Size, dtype: DType, align_corners: bool) -> Tensor:
    extent = eddy.asarray(size, dtype)
    return (2 * iota(size, dtype) + 1 - extent) / (eddy.maximum(extent - 1, 1) if align_corners else extent)
