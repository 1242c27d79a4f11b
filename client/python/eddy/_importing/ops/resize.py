"""Resizing by nearest, linear or cubic interpolation, one axis at a time."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

import eddy
from eddy._dtypes import Kind
from eddy._importing.ops.shapes import along, widened
from eddy._ops.creation import iota
from eddy._tracing.sizes import many_axes, proved_equal, times
from eddy._tracing.tensor import Size, Tensor, size_of

Real: TypeAlias = float | Tensor
Mode = Literal["nearest", "linear", "cubic"]
# ONNX's coordinate_transformation_mode. "align_corners" uses only the sizes. "align_scaled_corners" is what ONNX means
# by that name: with a scale, the last corner lies at the input's size times the scale, before that is rounded.
Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "align_scaled_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

# With these, nearest upsampling by a whole factor repeats each element.
_REPEATING = {("asymmetric", "floor"), ("tf_half_pixel_for_nn", "floor")} | {
    (coordinates, rounding)
    for coordinates in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
    for rounding in ("round_prefer_floor", "round_prefer_ceil")
}


@dataclasses.dataclass(frozen=True)
class _Axis:
    index: int
    have: Size
    size: Size
    scale: Real | None
    region: tuple[Real, Real]

    @property
    def whole_factor(self) -> int | None:
        if self.scale is not None:
            is_whole = not isinstance(self.scale, Tensor) and self.scale == int(self.scale)
            return int(self.scale) if is_whole else None
        if isinstance(self.have, int) and isinstance(self.size, int) and 0 < self.have <= self.size:
            return None if self.size % self.have else self.size // self.have
        return 1 if proved_equal(self.have, self.size) else None


def resize(
    x: Tensor,
    sizes: Sequence[Size] | None = None,
    scales: Sequence[Real | None] | None = None,
    *,
    axes: Sequence[int] | None = None,
    mode: Mode = "nearest",
    coordinates: Coordinates = "half_pixel",
    rounding: Rounding = "round_prefer_floor",
    single_precision: bool = False,
    cubic_a: float = -0.75,
    antialias: bool = False,
    exclude_outside: bool = False,
    regions: Sequence[tuple[Real, Real]] | None = None,
    outside: float = 0,
) -> Tensor:
    """ONNX's Resize, of which the other frameworks' interpolations are cases.

    PyTorch's "nearest" is "asymmetric" with "floor", and its "nearest-exact" is "tf_half_pixel_for_nn" with "floor",
    both in `single_precision`. Its other modes are "half_pixel" or "align_corners". Its antialiasing also has
    `exclude_outside`, and a `cubic_a` of -0.5.

    Args:
        x: Of any dtype. Integers are interpolated as floats, and rounded.
        sizes: The result's sizes on `axes`, by default the input's times the scales, rounded down.
        scales: What maps coordinates on each of `axes`, by default the ratio of the sizes.
        axes: By default the last ones.
        mode: The interpolation.
        coordinates: Where in the input each element of the result lies.
        rounding: How "nearest" picks an element.
        single_precision: Whether coordinates are multiples of a step in f32. PyTorch's and Paddle's are, and so they
            sometimes pick another nearest element than exact arithmetic does.
        cubic_a: The slope of the cubic kernel at 1.
        antialias: Whether the kernel is stretched when shrinking.
        exclude_outside: Whether elements beyond the edge are left out, rather than copies of the edge.
        regions: For "tf_crop_and_resize", the start and the end on each of `axes`, as fractions.
        outside: For "tf_crop_and_resize", the value beyond the input.
    """
    for choice, choices in ((mode, Mode), (coordinates, Coordinates), (rounding, Rounding)):
        if choice not in get_args(choices):
            raise ValueError(f"{choice!r} is not one of {', '.join(get_args(choices))}")
    changed = _axes(x, sizes, scales, axes, regions)
    if coordinates != "tf_crop_and_resize":
        shifts = coordinates == "tf_half_pixel_for_nn" and (mode, rounding) != ("nearest", "floor")
        changed = [axis for axis in changed if shifts or axis.whole_factor != 1]
    if not changed:
        return x
    if mode == "nearest" and (coordinates, rounding) in _REPEATING and all(axis.whole_factor for axis in changed):
        return _repeated(x, changed)
    y = x if mode == "nearest" else widened(x)
    beyond = []
    # Picking along the last axis is the slowest, so it comes while an upsampled tensor is still small.
    for axis in reversed(changed):
        places = _places(axis, coordinates, single_precision)
        if mode == "nearest":
            y = eddy.take(y, _clamped(_nearest(places, rounding), axis), axis.index)
        else:
            stretch = eddy.maximum(1 / _scale(axis), 1) if antialias else None
            y = _interpolated(y, axis, places, cubic_a if mode == "cubic" else None, stretch, exclude_outside)
        if coordinates == "tf_crop_and_resize":
            beyond.append(along((places < 0) | (places > _real(axis.have) - 1), axis.index, x.ndim))
    if beyond:
        y = eddy.where(functools.reduce(eddy.logical_or, beyond), eddy.asarray(outside, y.dtype), y)
    return eddy.astype(y if mode == "nearest" or x.dtype._kind == Kind.FLOAT else eddy.round(y), x.dtype)


def scaled_size(size: Size, scale: Real) -> Size:
    """size * scale, rounded down."""
    if not isinstance(scale, Tensor):
        if scale == int(scale):
            return times(size, int(scale))
        if isinstance(size, int):
            return math.floor(size * scale)
    return eddy.astype(_real(size) * _real(scale), "i64")


def _axes(
    x: Tensor,
    sizes: Sequence[Size] | None,
    scales: Sequence[Real | None] | None,
    axes: Sequence[int] | None,
    regions: Sequence[tuple[Real, Real]] | None,
) -> list[_Axis]:
    count = len(sizes if sizes is not None else scales or ())
    indices = many_axes(range(-count, 0) if axes is None else axes, x.ndim, "resize")
    if any(each is not None and len(each) != len(indices) for each in (sizes, scales, regions)):
        raise ValueError(f"needs a size or a scale for each of {len(indices)} axes")
    result = []
    for i, index in enumerate(indices):
        have, scale = size_of(x, index), None if scales is None else scales[i]
        if isinstance(scale, int | float) and not 0 < scale < math.inf:
            raise ValueError(f"a scale must be finite and above 0, but one is {scale}")
        if sizes is not None:
            size = sizes[i]
        elif scale is not None:
            size = scaled_size(have, scale)
        else:
            raise ValueError("needs either sizes or scales")
        result.append(_Axis(index, have, size, scale, (0, 1) if regions is None else regions[i]))
    return sorted(result, key=lambda axis: axis.index)


def _repeated(x: Tensor, axes: Sequence[_Axis]) -> Tensor:
    spaced, spread, shape = list(x.shape), list(x.shape), list(x.shape)
    for axis in reversed(axes):
        spaced.insert(axis.index + 1, 1)
        spread.insert(axis.index + 1, axis.whole_factor or 1)
        shape[axis.index] = axis.size
    return eddy.reshape(eddy.broadcast_to(eddy.reshape(x, spaced), spread), shape)


def _real(number: Real) -> Tensor:
    return eddy.asarray(number, "f64")


def _scale(axis: _Axis) -> Tensor:
    return _real(axis.size) / _real(axis.have) if axis.scale is None else _real(axis.scale)


def _places(axis: _Axis, coordinates: Coordinates, single_precision: bool) -> Tensor:
    """Where each element of the result lies in the input, in f64."""
    have, size, steps = _real(axis.have), _real(axis.size), iota(axis.size, eddy.float64)

    def stepped(counts: Tensor, distance: Real, count: Tensor) -> Tensor:
        if single_precision:
            return _real(eddy.astype(counts, "f32") * eddy.astype(distance / count, "f32"))
        # Dividing last is exact wherever the result is whole.
        return counts * distance / count

    if coordinates in ("align_corners", "align_scaled_corners", "tf_crop_and_resize"):
        extent = size if axis.scale is None or coordinates == "align_corners" else have * _real(axis.scale)
        gaps = eddy.where(extent > 1, extent - 1, 1)
        if coordinates != "tf_crop_and_resize":
            return stepped(steps, have - 1, gaps)
        start, end = map(_real, axis.region)
        return start * (have - 1) + stepped(eddy.where(extent > 1, steps, 0.5), (end - start) * (have - 1), gaps)
    counts = steps if coordinates == "asymmetric" else steps + 0.5
    places = stepped(counts, have, size) if axis.scale is None else stepped(counts, 1, _real(axis.scale))
    if coordinates in ("asymmetric", "tf_half_pixel_for_nn"):
        return places
    if coordinates == "half_pixel_symmetric" and axis.scale is not None:
        places = places + (have - size / _real(axis.scale)) / 2
    return eddy.where(size > 1, places - 0.5, 0) if coordinates == "pytorch_half_pixel" else places - 0.5


def _nearest(places: Tensor, rounding: Rounding) -> Tensor:
    if rounding in ("floor", "round_prefer_ceil"):
        return eddy.floor(places if rounding == "floor" else places + 0.5)
    return eddy.ceil(places if rounding == "ceil" else places - 0.5)


def _clamped(positions: Tensor, axis: _Axis) -> Tensor:
    return eddy.minimum(eddy.maximum(eddy.astype(positions, "i64"), 0), axis.have - 1)


def cubic_kernel(distance: Tensor, a: float) -> Tensor:
    """Keys' kernel, for distances from 0 to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return eddy.where(distance <= 1, near, (((distance - 5) * distance + 8) * distance - 4) * a)


def _interpolated(
    x: Tensor, axis: _Axis, places: Tensor, cubic_a: float | None, stretch: Tensor | None, exclude_outside: bool
) -> Tensor:
    radius = 1 if cubic_a is None else 2
    reach: Size = radius if stretch is None else eddy.astype(eddy.ceil(radius * stretch), "i64")
    places = eddy.expand_dims(places, 1)
    positions = eddy.floor(places) + (iota(2 * reach, eddy.float64) - _real(reach - 1))
    distances = abs(positions - places) if stretch is None else eddy.minimum(abs(positions - places) / stretch, radius)
    weights = 1 - distances if cubic_a is None else cubic_kernel(distances, cubic_a)
    if exclude_outside:
        weights = eddy.where((positions >= 0) & (positions < _real(axis.have)), weights, 0)
    if exclude_outside or stretch is not None:
        total = eddy.sum(weights, 1, keepdims=True)
        weights = weights / eddy.where(total == 0, 1, total)
    indices, weights = _clamped(positions, axis), eddy.astype(weights, x.dtype)
    if stretch is not None:
        return eddy.sum(eddy.take(x, indices, axis.index) * along(weights, axis.index, x.ndim + 1), axis.index + 1)
    taps = zip(eddy.unstack(indices, 1), eddy.unstack(weights, 1), strict=True)
    terms = [eddy.take(x, index, axis.index) * along(weight, axis.index, x.ndim) for index, weight in taps]
    return functools.reduce(eddy.add, terms)
