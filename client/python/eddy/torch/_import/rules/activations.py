"""Activations. PyTorch's decompositions of several have another gradient at a kink, or NaN where exp overflows."""

from __future__ import annotations

from collections.abc import Callable

import eddy
from eddy._tracing.tensor import Tensor
from eddy.torch._import.call import Call, Rule, Rules, cast, with_an_axis


def _wide(function: Callable[..., object]) -> Rule:
    return lambda call, x, *settings: function(cast(x, call.wide_dtype), *settings)


def _hardtanh(call: Call, x: Tensor, low: float, high: float) -> Tensor:
    least, most = cast(low, x.dtype), cast(high, x.dtype)
    return eddy.where(x >= most, most, eddy.where(x <= least, least, x))


def _hardsigmoid(x: Tensor) -> Tensor:
    return eddy.where(x >= 3, 1, eddy.where(x <= -3, 0, (x + 3) / 6))


def _elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    y = eddy.where(x > 0, x, alpha * eddy.expm1(eddy.where(x > 0, 0, x if input_scale == 1 else x * input_scale)))
    return y if scale == 1 else y * scale


def _softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = x if beta == 1 else x * beta
    curve = eddy.nn.softplus(scaled)
    return eddy.where(scaled > threshold, x, curve if beta == 1 else curve / beta)


def _softmax(function: Callable[[Tensor, int], Tensor]) -> Rule:
    return lambda call, x, axis, *_: function(with_an_axis(cast(x, call.dtype)), axis)


RULES: Rules = {
    "relu": lambda call, x: eddy.relu(x),
    "gelu": lambda call, x, approximate: eddy.nn.gelu(x, approximate),
    "leaky_relu": _wide(eddy.nn.leaky_relu),
    "silu": _wide(eddy.nn.silu),
    "elu": _wide(_elu),
    "celu": _wide(lambda x, alpha: _elu(x, alpha, 1, 1 / alpha)),
    "softplus": _wide(_softplus),
    "mish": _wide(lambda x: x * eddy.tanh(eddy.nn.softplus(x))),
    "log_sigmoid": _wide(eddy.nn.log_sigmoid),
    "hardtanh": _hardtanh,
    "hardsigmoid": _wide(_hardsigmoid),
    "hardswish": _wide(lambda x: x * _hardsigmoid(x)),
    "_softmax": _softmax(eddy.softmax),
    "_log_softmax": _softmax(eddy.log_softmax),
}
