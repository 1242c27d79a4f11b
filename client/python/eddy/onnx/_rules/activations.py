"""Activations. Several have function bodies, but those would put NaN into gradients, or halve them at a kink."""

from __future__ import annotations

from collections.abc import Callable

import eddy
from eddy._importing.errors import Unsupported
from eddy._importing.ops.shapes import merge_axes
from eddy._tracing.sizes import one_axis
from eddy._tracing.tensor import Tensor
from eddy.onnx._node import Node, Rule


def _hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    line = alpha * x + beta
    return eddy.where(line >= 1, 1, eddy.relu(line))


def _gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate not in ("none", "tanh"):
        raise Unsupported(f"approximate={approximate!r}")
    return eddy.nn.gelu(x, "tanh" if approximate == "tanh" else "none")


def _shrink(x: Tensor, bias: float, lambd: float) -> Tensor:
    return eddy.astype(eddy.where(x < -lambd, x + bias, eddy.where(x > lambd, x - bias, 0)), x.dtype)


# Each takes the op's attributes by keyword.
ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "Celu": lambda x, alpha: eddy.where(x > 0, x, alpha * eddy.expm1(eddy.where(x > 0, 0, x) / alpha)),
    "Elu": eddy.nn.elu,
    "Gelu": _gelu,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6, 0.5),
    "LeakyRelu": lambda x, alpha: eddy.nn.leaky_relu(x, alpha),
    "Mish": eddy.nn.mish,
    "Relu": eddy.relu,
    "Selu": lambda x, alpha, gamma: gamma * eddy.nn.elu(x, alpha),
    "Shrink": _shrink,
    "Sigmoid": eddy.sigmoid,
    "Softplus": eddy.nn.softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Swish": lambda x, alpha: x * eddy.sigmoid(x if alpha == 1 else alpha * x),
    "Tanh": eddy.tanh,
    "ThresholdedRelu": lambda x, alpha: eddy.where(x > alpha, x, 0),
}


def _prelu(node: Node) -> Tensor:
    x, slope = node.tensors()
    return eddy.where(x > 0, x, slope * x)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    positions = eddy.reshape(eddy.arange(x.shape[axis]), [x.shape[axis], *[1] * (x.ndim - 1 - axis)])
    return eddy.astype(positions == eddy.argmax(x, axis, keepdims=True), x.dtype)


_ALONG_AXIS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "Hardmax": _hardmax,
    "LogSoftmax": eddy.log_softmax,
    "Softmax": eddy.softmax,
}


def _along_axis(node: Node) -> Tensor:
    x, function = node.tensor(0), _ALONG_AXIS[node.op]
    axis = one_axis(node["axis"], x.ndim, node.op)
    if node.version >= 13:
        return function(x, axis)
    return eddy.reshape(function(merge_axes(x, axis), axis), x.shape)


RULES: dict[str, Rule] = {
    **dict.fromkeys(ACTIVATIONS, lambda node: ACTIVATIONS[node.op](node.tensor(0), **node.attributes)),
    **dict.fromkeys(_ALONG_AXIS, _along_axis),
    "PRelu": _prelu,
}
