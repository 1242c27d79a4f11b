"""Quantisation to 8-bit integers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

import eddy
from eddy._dtypes import DType, Kind, float64, int32, uint8
from eddy._importing.errors import Unsupported
from eddy._importing.ops.shapes import along, widened
from eddy._tracing.sizes import is_known, one_axis
from eddy._tracing.tensor import Tensor, size_of
from eddy.onnx._node import Node, Rule
from eddy.onnx._rules import convolution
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


def _by_row(value: Tensor, matrix: Tensor) -> Tensor:
    return value[:, None] if value.ndim == 1 and matrix.ndim > 1 else value


def _integer_product(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    a, b = eddy.astype(a, int32), eddy.astype(b, int32)
    return (a if a_zero is None else a - _by_row(a_zero, a)) @ (b if b_zero is None else b - b_zero)


def _integer_conv(node: Node, x: Tensor, w: Tensor, x_zero: Tensor | None, w_zero: Tensor | None) -> Tensor:
    """The primitive takes only floats, and f64 holds every i32."""
    x, w = eddy.astype(x, float64), eddy.astype(w, float64)
    x = x if x_zero is None else x - eddy.reshape(x_zero, ())
    w = w if w_zero is None else w - along(w_zero, 0, w.ndim)
    return eddy.astype(convolution.RULES["Conv"](replace(node, inputs=[x, w])), int32)


def _requantized(sums: Tensor, first: Tensor, second: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """For sums of products of factors whose scales are `first` and `second`."""
    return eddy.astype(eddy.round(sums * (widened(first) * second / scale)) + zero, zero.dtype)


def _qlinear_matmul(node: Node) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = node.tensors()
    if zero.dtype is not uint8:
        # The specification saturates such a result, but the node tests wrap it around.
        raise Unsupported(f"to {zero.dtype}")
    sums = _integer_product(a, b, a_zero, b_zero)
    return _requantized(sums, _by_row(a_scale, a), b_scale, eddy.reshape(scale, ()), eddy.reshape(zero, ()))


def _qlinear_conv(node: Node) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero = map(node.tensor, range(8))
    sums = _integer_conv(node, x, w, x_zero, w_zero)
    if node.has(8):
        sums += along(node.tensor(8), 1, x.ndim)
    x_scale, scale, zero = (eddy.reshape(each, ()) for each in (x_scale, scale, zero))
    return _requantized(sums, x_scale, along(w_scale, 1, x.ndim), scale, zero)


RULES: dict[str, Rule] = {
    "ConvInteger": lambda node: _integer_conv(node, node.tensor(0), node.tensor(1), *map(node.optional, (2, 3))),
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _dynamic_quantize,
    "MatMulInteger": lambda node: _integer_product(node.tensor(0), node.tensor(1), *map(node.optional, (2, 3))),
    "QLinearConv": _qlinear_conv,
    "QLinearMatMul": _qlinear_matmul,
    "QuantizeLinear": _quantize,
}
