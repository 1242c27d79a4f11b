"""Pooling and unpooling."""

from __future__ import annotations

import functools
from typing import Any

import eddy
from eddy._importing.ops import padding, pooling, windows
from eddy._importing.ops.scatter import scatter
from eddy._importing.ops.shapes import along, merge_axes, product
from eddy._ops.creation import iota
from eddy._tracing.tensor import Tensor
from eddy.onnx._node import Node, Rule
from eddy.onnx._rules.convolution import sliding


def _settings(node: Node) -> dict[str, Any]:
    window = node["kernel_shape"]
    if len(window) != node.tensor(0).ndim - 2:
        raise ValueError(f"kernel_shape {window} does not suit an input of rank {node.tensor(0).ndim}")
    # SAME padding fixes the result's size by itself.
    ceil_mode = bool(node.get("ceil_mode")) and not node["auto_pad"].startswith("SAME")
    return {"window": window, "ceil_mode": ceil_mode, **sliding(node, len(window))}


def _max_pool(node: Node) -> Tensor | tuple[Tensor, Tensor]:
    x, settings = node.tensor(0), _settings(node)
    y = pooling.max_pool(x, **settings)
    if node.output_count < 2:
        return y
    indices, space = pooling.max_pool_indices(x, **settings), x.shape[2:]
    if node["storage_order"]:
        column_major = eddy.reshape(iota(product(space)), space[::-1])
        indices = eddy.take(eddy.permute_dims(column_major, range(len(space))[::-1]), indices)
    planes = eddy.reshape(iota(product(x.shape[:2])), x.shape[:2])
    return y, eddy.reshape(indices + along(planes * product(space), 0, x.ndim), y.shape)


def _max_unpool(node: Node) -> Tensor:
    """As in ONNX's reference and node tests, the indices count in the smallest shape, and output_shape pads that."""
    x = node.tensor(0)
    course = windows.slides(x.shape[2:], node["kernel_shape"], **sliding(node, x.ndim - 2))
    shape = [*x.shape[:2], *(slide.spread(size) for slide, size in zip(course, x.shape[2:], strict=True))]
    flat = scatter(eddy.zeros([product(shape)], x.dtype), [merge_axes(node.tensor(1), 0)], merge_axes(x, 0))
    y = eddy.reshape(flat, shape)
    if not node.has(2):
        return y
    wanted = node.sizes(2)
    return eddy.reshape(padding.pad(y, [(0, size - have) for size, have in zip(wanted, shape, strict=True)]), wanted)


def _average_pool(node: Node) -> Tensor:
    return pooling.avg_pool(node.tensor(0), count_padding=bool(node.get("count_include_pad")), **_settings(node))


def _global_lp_pool(node: Node) -> Tensor:
    x = node.tensor(0)
    return pooling.lp_norm(x, node["p"], functools.partial(eddy.sum, axis=range(2, x.ndim), keepdims=True))


def _ones(node: Node) -> list[int]:
    return [1] * (node.tensor(0).ndim - 2)


RULES: dict[str, Rule] = {
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda node: pooling.adaptive_avg_pool(node.tensor(0), _ones(node)),
    "GlobalLpPool": _global_lp_pool,
    "GlobalMaxPool": lambda node: pooling.adaptive_max_pool(node.tensor(0), _ones(node)),
    "LpPool": lambda node: pooling.lp_pool(node.tensor(0), node["p"], **_settings(node)),
    "MaxPool": _max_pool,
    "MaxUnpool": _max_unpool,
}
