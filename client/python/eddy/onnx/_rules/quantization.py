"""Quantisation to 8-bit integers."""

from __future__ import annotations

import numpy as np

import eddy
from eddy._dtypes import DType, Kind, int32, uint8
from eddy._importing.errors import Unsupported
from eddy._importing.ops.shapes import along, widened
from eddy._tracing.sizes import is_known, one_axis
from eddy._tracing.tensor import Tensor, size_of
from eddy.onnx._node import Node, Rule
from eddy.onnx._tensors import dtype_of


def _spread(node: Node, index: int) -> Tensor:
    """A scale or a zero point, for the whole of the first input, for each place on an axis, or for each block."""
    x, value = node.tensor(0), node.tensor(index)
    if value.ndim <= 1 and all(is_known(size, 1) for size in value.shape):
        return eddy.reshape(value, ())
    axis = one_axis(node.get("axis", 1), x.ndim, node.op)
    if block := node.get("block_size"):
        return eddy.take(value, eddy.arange(size_of(x, axis)) // block, axis)
    return along(value, axis, x.ndim)


def _result_dtype(node: Node, default: DType) -> DType:
    return dtype_of(node["output_dtype"]) if node.get("output_dtype") else default


def _quantize(node: Node) -> Tensor:
    dtype = _result_dtype(node, node.tensor(2).dtype if node.has(2) else uint8)
    if dtype._kind != Kind.INTEGER:
        raise Unsupported(f"to {dtype}")
    precision = dtype_of(node["precision"]) if node.get("precision") else node.tensor(1).dtype
    steps = widened(eddy.round(eddy.astype(node.tensor(0), precision) / eddy.astype(_spread(node, 1), precision)))
    # The cast saturates.
    return eddy.astype(steps + _spread(node, 2) if node.has(2) else steps, dtype)


def _dequantize(node: Node) -> Tensor:
    steps = eddy.astype(node.tensor(0), int32)
    if node.has(2):
        steps -= eddy.astype(_spread(node, 2), int32)
    return eddy.astype(steps * widened(_spread(node, 1)), _result_dtype(node, node.tensor(1).dtype))


def _dynamic_quantize(node: Node) -> tuple[Tensor, Tensor, Tensor]:
    """The function body divides by 0 for an input of zeros."""
    x = node.tensor(0)
    low, high = eddy.minimum(eddy.min(x), 0), eddy.maximum(eddy.max(x), 0)
    scale = eddy.where(high == low, 1, (high - low) / np.iinfo(np.uint8).max)
    zero = eddy.astype(eddy.round(-low / scale), uint8)
    return eddy.astype(eddy.round(x / scale) + zero, uint8), scale, zero


def _matmul_integer(node: Node) -> Tensor:
    a, b = (eddy.astype(node.tensor(i), int32) for i in (0, 1))
    if (zero := node.optional(2)) is not None:
        a -= zero[:, None] if zero.ndim == 1 and a.ndim > 1 else zero
    return a @ (b - node.tensor(3) if node.has(3) else b)


RULES: dict[str, Rule] = {
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _dynamic_quantize,
    "MatMulInteger": _matmul_integer,
    "QuantizeLinear": _quantize,
}
