"""Resizing, sampling, padding, and moving elements between space and channels."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import eddy
from eddy._importing import known
from eddy._importing.errors import Unsupported
from eddy._importing.ops import padding, sampling
from eddy._importing.ops.resize import Real, resize, scaled_size
from eddy._tracing.sizes import is_known, many_axes, times
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy.onnx._node import Node, Rule

_MODES: dict[str, sampling.Mode] = {
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "cubic": "cubic",
    "bicubic": "cubic",
}


def _mode(node: Node) -> sampling.Mode:
    if node["mode"] not in _MODES:
        raise Unsupported(f"mode={node['mode']!r}")
    return _MODES[node["mode"]]


def _is_given(node: Node, index: int) -> bool:
    """Opset 11 leaves an input of Resize out by passing an empty tensor."""
    return node.has(index) and not is_known(node.tensor(index).size, 0)


def _reals(vector: Tensor, count: int) -> list[Real]:
    """Floats where they are known, which those of the batch and the channels often are when the others are not."""
    elements = eddy.unstack(eddy.reshape(vector, [count]))
    return [each if (value := known.constant(each)) is None else float(value) for each in elements]


def _scaled_size(size: Size, scale: Real) -> Size:
    """The scale is an f32, and so is the product: 10 times 0.7 is 7, though the f32 is just below 0.7."""
    if not isinstance(scale, Tensor) and scale == int(scale):
        return scaled_size(size, scale)
    return known.sizes(eddy.astype(eddy.asarray(size, "f32") * scale, "i64"))[0]


def _by_scales(x: Tensor, scales: Sequence[Real], axes: Sequence[int], **settings: Any) -> Tensor:
    sizes = [_scaled_size(size_of(x, axis), scale) for axis, scale in zip(axes, scales, strict=True)]
    # Where exact arithmetic on the f32 of 0.6 falls just short of an element, f32 arithmetic reaches it.
    single = settings["mode"] == "nearest" and settings["coordinates"] != "half_pixel_symmetric"
    return resize(x, sizes, scales, axes=axes, single_precision=single, **settings)


def _upsample(node: Node) -> Tensor:
    x = node.tensor(0)
    scales = _reals(node.tensor(1), x.ndim)
    by_scales = functools.partial(_by_scales, axes=range(x.ndim), mode=_mode(node), coordinates="asymmetric")
    if node.op == "Resize" and node["mode"] == "nearest":
        # Positions round up on an axis that shrinks.
        x = by_scales(x, [eddy.minimum(s, 1) if isinstance(s, Tensor) else min(s, 1) for s in scales], rounding="ceil")
        scales = [eddy.maximum(s, 1) if isinstance(s, Tensor) else max(s, 1) for s in scales]
    return by_scales(x, scales, rounding="floor")


def _resize(node: Node) -> Tensor:
    if node.version < 11:
        return _upsample(node)
    x, coordinates = node.tensor(0), node["coordinate_transformation_mode"]
    axes = many_axes(node.get("axes") or None, x.ndim, "Resize")
    # Where size times scale is not whole, ONNX aligns to that, and PyTorch to the result's size.
    if coordinates == "align_corners" and node.producer != "pytorch":
        coordinates = "align_scaled_corners"
    settings = {
        "mode": _mode(node),
        "coordinates": coordinates,
        "rounding": node["nearest_mode"],
        "cubic_a": node["cubic_coeff_a"],
        "antialias": bool(node.get("antialias")),
        "exclude_outside": bool(node["exclude_outside"]),
        "outside": node["extrapolation_value"],
    }
    if coordinates == "tf_crop_and_resize" and _is_given(node, 1):
        bounds = _reals(node.tensor(1), 2 * len(axes))
        settings["regions"] = list(zip(bounds[: len(axes)], bounds[len(axes) :], strict=True))
    if not _is_given(node, 3):
        if not _is_given(node, 2):
            raise ValueError("needs either scales or sizes")
        return _by_scales(x, _reals(node.tensor(2), len(axes)), axes, **settings)
    sizes = known.sizes(eddy.reshape(node.tensor(3), [len(axes)]))
    policy = node.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return resize(x, sizes, axes=axes, **settings)
    if policy not in ("not_larger", "not_smaller"):
        raise Unsupported(f"keep_aspect_ratio_policy={policy!r}")
    haves = [eddy.asarray(size_of(x, axis), "f64") for axis in axes]
    ratios = [size / have for size, have in zip(sizes, haves, strict=True)]
    scale = functools.reduce(eddy.minimum if policy == "not_larger" else eddy.maximum, ratios)
    sizes = [known.sizes(eddy.astype(scale * have + 0.5, "i64"))[0] for have in haves]
    return resize(x, sizes, [scale] * len(axes), axes=axes, **settings)


def _grid_sample(node: Node) -> Tensor:
    x, grid, corners = node.tensor(0), node.tensor(1), bool(node["align_corners"])
    return sampling.grid_sample(x, grid, mode=_mode(node), padding=node["padding_mode"], align_corners=corners)


def _affine_grid(node: Node) -> Tensor:
    return sampling.affine_grid(node.tensor(0), node.sizes(1)[2:], align_corners=bool(node["align_corners"]))


def _pad(node: Node) -> Tensor:
    x, pads = node.tensor(0), node.sizes(1)
    value = node.tensor(2) if _is_given(node, 2) else 0
    axes = node.sizes(3) if node.has(3) else range(x.ndim)
    if len(pads) != 2 * len(axes):
        raise ValueError(f"needs {2 * len(axes)} widths, but has {len(pads)}")
    widths: list[tuple[Size, Size]] = [(0, 0)] * x.ndim
    for axis, low, high in zip(axes, pads, pads[len(axes) :], strict=False):
        if isinstance(axis, int):
            widths[axis] = (low, high)
        else:
            chosen = eddy.take(eddy.arange(x.ndim), axis)
            widths = [
                (eddy.where(chosen == i, low, before), eddy.where(chosen == i, high, after))
                for i, (before, after) in enumerate(widths)
            ]
    return padding.pad(x, widths, node["mode"], value)


def _center_crop_pad(node: Node) -> Tensor:
    x = node.tensor(0)
    shape = list(x.shape)
    widths: list[tuple[Size, Size]] = [(0, 0)] * x.ndim
    for axis, size in zip(many_axes(node.get("axes") or None, x.ndim, node.op), node.sizes(1), strict=True):
        change = size - shape[axis]
        # Half of the change, rounded towards 0.
        low = (change + (change < 0)) // 2
        widths[axis], shape[axis] = (low, change - low), size
    return eddy.reshape(padding.pad(x, widths), shape)


def _depth_to_space(node: Node) -> Tensor:
    x, block, mode = node.tensor(0), node["blocksize"], node.get("mode", "DCR")
    if mode not in ("DCR", "CRD"):
        raise Unsupported(f"mode={mode!r}")
    batch, channels, height, width = x.shape
    depth = channels // (block * block)
    split = [block, block, depth] if mode == "DCR" else [depth, block, block]
    order = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    blocks = eddy.permute_dims(eddy.reshape(x, [batch, *split, height, width]), order)
    return eddy.reshape(blocks, [batch, depth, times(height, block), times(width, block)])


def _space_to_depth(node: Node) -> Tensor:
    x, block = node.tensor(0), node["blocksize"]
    batch, channels, height, width = x.shape
    rows, columns = height // block, width // block
    blocks = eddy.permute_dims(eddy.reshape(x, [batch, channels, rows, block, columns, block]), (0, 3, 5, 1, 2, 4))
    return eddy.reshape(blocks, [batch, times(channels, block * block), rows, columns])


RULES: dict[str, Rule] = {
    "AffineGrid": _affine_grid,
    "CenterCropPad": _center_crop_pad,
    "DepthToSpace": _depth_to_space,
    "GridSample": _grid_sample,
    "Pad": _pad,
    "Resize": _resize,
    "SpaceToDepth": _space_to_depth,
    "Upsample": _upsample,
}
