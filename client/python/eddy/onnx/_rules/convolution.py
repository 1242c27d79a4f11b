"""Convolutions, and Col2Im."""

from __future__ import annotations

from typing import Any

import eddy
from eddy._importing.ops import convolution, sampling, windows
from eddy._importing.ops.shapes import along, merge_axes, product, widened
from eddy._tracing.sizes import require_equal
from eddy._tracing.tensor import Tensor
from eddy.onnx._node import Node, Rule


def sliding(node: Node, axes: int) -> dict[str, Any]:
    """The strides, dilations and padding of a node with this many axes of space."""
    mode, pads = node.get("auto_pad") or "NOTSET", node.get("pads") or [0] * (2 * axes)
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"there is no auto_pad {mode!r}")
    if len(pads) != 2 * axes or min(pads, default=0) < 0:
        raise ValueError(f"pads must be {2 * axes} widths from 0 up, but is {pads}")
    explicit = list(zip(pads[:axes], pads[axes:], strict=True))
    return {
        "strides": node.get("strides") or 1,
        "dilations": node.get("dilations") or 1,
        "padding": explicit if mode == "NOTSET" else 0 if mode == "VALID" else mode.lower(),
    }


def _weights(node: Node) -> Tensor:
    w = node.tensor(1)
    if window := node.get("kernel_shape"):
        for stated, size in zip(window, w.shape[2:], strict=True):
            require_equal(stated, size, "kernel_shape is not that of the weights", node.op)
    return w


def _conv(node: Node) -> Tensor:
    x = node.tensor(0)
    return convolution.conv(x, _weights(node), node.optional(2), groups=node["group"], **sliding(node, x.ndim - 2))


def _conv_transpose(node: Node) -> Tensor:
    x = node.tensor(0)
    settings = sliding(node, x.ndim - 2)
    if sizes := node.get("output_shape"):
        settings["output_sizes"] = sizes[2:] if len(sizes) == x.ndim else sizes
        settings["padding"] = "same_upper" if node["auto_pad"] == "SAME_UPPER" else "same_lower"
    extra = node.get("output_padding") or 0
    return convolution.conv_transpose(
        x, _weights(node), node.optional(2), groups=node["group"], output_padding=extra, **settings
    )


def _deform_conv(node: Node) -> Tensor:
    x, w, groups, offset_groups = node.tensor(0), _weights(node), node["group"], node["offset_group"]
    (batch, channels, *space), (outputs, _, *window) = x.shape, w.shape
    course = windows.slides(space, window, **sliding(node, len(space)))
    places = [slide.places(size) for slide, size in zip(course, space, strict=True)]
    # Each group of offsets is sampled as an example of its own.
    examples, points = batch * offset_groups, [*window, *places]
    offsets = eddy.reshape(widened(node.tensor(2)), [examples, *window, len(space), *places])
    regular = windows.element_positions(course, places)
    moved = [
        offset + (position - slide.low)
        for offset, position, slide in zip(eddy.unstack(offsets, 1 + len(space)), regular, course, strict=True)
    ]
    columns = sampling.sample(eddy.reshape(x, [examples, channels // offset_groups, *space]), moved)
    if node.has(4):
        columns = columns * eddy.reshape(node.tensor(4), [examples, 1, *points])
    filters = merge_axes(eddy.reshape(w, [groups, outputs // groups, *w.shape[1:]]), 2)
    y = filters @ eddy.reshape(columns, [batch, groups, filters.shape[2], product(places)])
    y = eddy.reshape(y, [batch, outputs, *places])
    return y + along(node.tensor(3), 1, y.ndim) if node.has(3) else y


def _col2im(node: Node) -> Tensor:
    sizes = node.sizes(1)
    return convolution.col2im(node.tensor(0), sizes, node.sizes(2), **sliding(node, len(sizes)))


RULES: dict[str, Rule] = {
    "Col2Im": _col2im,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DeformConv": _deform_conv,
}
