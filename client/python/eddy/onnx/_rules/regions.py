"""Pooling over regions of interest. Each region has its own number of samples, so they are taken one by one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import eddy
from eddy._importing.errors import Unsupported
from eddy._importing.ops.shapes import along, widened
from eddy._ops.creation import iota
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy.onnx._node import Node, Rule


class _Tap(NamedTuple):
    """The neighbour on one side of each sample along an axis. Both are [bins, samples]."""

    position: Tensor
    weight: Tensor


def _each_region(
    x: Tensor, examples: Tensor, boxes: Tensor, pool: Callable[[Tensor, Tensor, Tensor], Tensor]
) -> Tensor:
    """Stacks pool(x with its channels last, example, box), which is [rows, columns, channels]."""
    if x.ndim != 4:
        raise ValueError(f"needs an input of rank 4, but has one of rank {x.ndim}")
    images = eddy.moveaxis(widened(x), 1, -1)
    _, pooled = eddy.scan(lambda carry, region: (carry, pool(images, *region)), 0, (examples, boxes))
    y = eddy.reshape(pooled, [size_of(boxes, 0), *pooled.shape[1:3], size_of(x, 1)])
    return eddy.astype(eddy.moveaxis(y, -1, 1), x.dtype)


def _taps(start: Tensor, extent: Tensor, bins: int, ratio: int, size: Size) -> list[_Tap]:
    step = extent / bins
    count = ratio if ratio > 0 else eddy.maximum(eddy.astype(eddy.ceil(step), "i64"), 0)
    within = (iota(count, step.dtype) + 0.5) * step / eddy.asarray(count, step.dtype)
    places = start + along(iota(bins, step.dtype), 0, 2) * step + within
    is_near = (places >= -1) & (places <= size)
    places = eddy.clip(places, 0, size - 1)
    below, fraction = eddy.astype(places, "i64"), places - eddy.floor(places)
    above = eddy.minimum(below + 1, size - 1)
    return [_Tap(below, eddy.where(is_near, 1 - fraction, 0)), _Tap(above, eddy.where(is_near, fraction, 0))]


def _roi_align(node: Node) -> Tensor:
    mode, coordinates = node["mode"], node.get("coordinate_transformation_mode", "output_half_pixel")
    if mode not in ("avg", "max") or coordinates not in ("half_pixel", "output_half_pixel"):
        raise Unsupported(f"mode={mode!r} with coordinate_transformation_mode={coordinates!r}")

    def pool(images: Tensor, example: Tensor, box: Tensor) -> Tensor:
        start, extent = box[:2], box[2:] - box[:2]
        start, extent = (start - 0.5, extent) if coordinates == "half_pixel" else (start, eddy.maximum(extent, 1))
        rows = _taps(start[1], extent[1], node["output_height"], node["sampling_ratio"], size_of(images, 1))
        columns = _taps(start[0], extent[0], node["output_width"], node["sampling_ratio"], size_of(images, 2))
        corners = [
            images[example, along(row.position, 0, 4), column.position]
            * (along(row.weight, 0, 5) * along(column.weight, 2, 5))
            for row in rows
            for column in columns
        ]
        count = eddy.asarray(size_of(corners[0], 1) * size_of(corners[0], 3), images.dtype)
        if mode == "avg":
            return eddy.sum(functools.reduce(eddy.add, corners), (1, 3)) / eddy.maximum(count, 1)
        # ONNX takes the greatest of the weighted corners, not of the interpolated values.
        return eddy.where(count > 0, eddy.max(functools.reduce(eddy.maximum, corners), (1, 3)), 0)

    boxes = widened(eddy.reshape(node.tensor(1), [size_of(node.tensor(1), 0), 4])) * node["spatial_scale"]
    return _each_region(node.tensor(0), node.tensor(2), boxes, pool)


def _bins(first: Tensor, last: Tensor, count: int, size: Size) -> tuple[Tensor, Tensor]:
    """Positions [count, width] that cover each bin, some of them twice, and whether the bin has any."""
    step = eddy.astype(eddy.maximum(last - first + 1, 1), "f32") / count
    edges = along(iota(count, eddy.float32), 0, 2)
    starts, ends = (
        eddy.clip(eddy.astype(edge, "i64") + first, 0, size)
        for edge in (eddy.floor(edges * step), eddy.ceil((edges + 1) * step))
    )
    positions = starts + iota(eddy.maximum(eddy.max(ends - starts), 1))
    return eddy.maximum(eddy.minimum(positions, ends - 1), 0), ends > starts


def _max_roi_pool(node: Node) -> Tensor:
    height, width = node["pooled_shape"]

    def pool(images: Tensor, example: Tensor, box: Tensor) -> Tensor:
        rows, has_rows = _bins(box[1], box[3], height, size_of(images, 1))
        columns, has_columns = _bins(box[0], box[2], width, size_of(images, 2))
        greatest = eddy.max(images[example, along(rows, 0, 4), columns], (1, 3))
        return eddy.where(along(has_rows, 0, 3) & has_columns, greatest, 0)

    regions = widened(eddy.reshape(node.tensor(1), [size_of(node.tensor(1), 0), 5]))
    boxes = regions[:, 1:] * node["spatial_scale"]
    # Halves round away from 0.
    rounded = eddy.astype(boxes + eddy.sign(boxes) / 2, "i64")
    return _each_region(node.tensor(0), eddy.astype(regions[:, 0], "i64"), rounded, pool)


RULES: dict[str, Rule] = {"MaxRoiPool": _max_roi_pool, "RoiAlign": _roi_align}
