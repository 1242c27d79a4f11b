"""Activations, with Paddle's slopes at their kinks."""

from __future__ import annotations

import eddy
from eddy import nn
from eddy._importing.ops.shapes import along
from eddy._tracing.tensor import Tensor
from eddy.paddle._rules.elementwise import clamp
from eddy.paddle._rules.settings import chosen, is_channels_last
from eddy.paddle._rules.table import rule

rule("relu")(eddy.relu)
rule("sigmoid")(eddy.sigmoid)
rule("silu", "swish")(nn.silu)
rule("logsigmoid")(nn.log_sigmoid)
rule("elu")(nn.elu)


@rule("softmax")
def _softmax(x: Tensor, *, axis: int) -> Tensor:
    return eddy.softmax(x, axis) if x.ndim else eddy.softmax(x[None])[0]


@rule("log_softmax")
def _log_softmax(x: Tensor, *, axis: int) -> Tensor:
    return eddy.log_softmax(x, axis) if x.ndim else eddy.log_softmax(x[None])[0]


@rule("gelu")
def _gelu(x: Tensor, *, approximate: bool) -> Tensor:
    return nn.gelu(x, "tanh" if approximate else "none")


@rule("leaky_relu")
def _leaky_relu(x: Tensor, *, negative_slope: float) -> Tensor:
    return eddy.where(x < 0, negative_slope * x, x)


@rule("celu")
def _celu(x: Tensor, *, alpha: float) -> Tensor:
    return eddy.where(x > 0, x, alpha * eddy.expm1(eddy.where(x > 0, 0, x) / alpha))


@rule("selu")
def _selu(x: Tensor, *, scale: float, alpha: float) -> Tensor:
    return scale * nn.elu(x, alpha)


@rule("relu6")
def _relu6(x: Tensor) -> Tensor:
    return clamp(x, 0, 6)


@rule("hardtanh")
def _hardtanh(x: Tensor, *, t_min: float, t_max: float) -> Tensor:
    return clamp(x, t_min, t_max)


@rule("hardsigmoid")
def _hardsigmoid(x: Tensor, *, slope: float, offset: float) -> Tensor:
    return clamp(x * slope + offset, 0, 1)


@rule("hardswish")
def _hardswish(x: Tensor) -> Tensor:
    return x * clamp(x + 3, 0, 6) / 6


@rule("hardshrink")
def _hardshrink(x: Tensor, *, threshold: float) -> Tensor:
    return eddy.where(abs(x) < threshold, 0, x)


@rule("softshrink")
def _softshrink(x: Tensor, *, threshold: float) -> Tensor:
    return x - eddy.clip(x, -threshold, threshold)


@rule("tanh_shrink")
def _tanh_shrink(x: Tensor) -> Tensor:
    return x - eddy.tanh(x)


@rule("thresholded_relu")
def _thresholded_relu(x: Tensor, *, threshold: float, value: float = 0.0) -> Tensor:
    return eddy.where(x > threshold, x, value)


@rule("softplus")
def _softplus(x: Tensor, *, beta: float, threshold: float) -> Tensor:
    scaled = x if beta == 1 else x * beta
    curve = nn.softplus(scaled)
    return eddy.where(scaled > threshold, x, curve if beta == 1 else curve / beta)


@rule("mish")
def _mish(x: Tensor, *, lambda_: float) -> Tensor:
    return x * eddy.tanh(_softplus(x, beta=1, threshold=lambda_))


@rule("softsign")
def _softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@rule("stanh")
def _stanh(x: Tensor, *, scale_a: float, scale_b: float) -> Tensor:
    return scale_b * eddy.tanh(scale_a * x)


@rule("logit")
def _logit(x: Tensor, *, eps: float) -> Tensor:
    p = eddy.clip(x, eps, 1 - eps) if eps else x
    return eddy.log(p / (1 - p))


@rule("prelu")
def _prelu(x: Tensor, alpha: Tensor, *, data_format: str, mode: str) -> Tensor:
    shape = chosen({"all": (), "channel": (-1,), "element": x.shape[1:]}, mode, "mode")
    slope = eddy.reshape(alpha, shape)
    if mode == "channel" and not is_channels_last(data_format):
        slope = along(slope, 1, x.ndim)
    return eddy.where(x > 0, x, slope * x)


@rule("maxout")
def _maxout(x: Tensor, *, groups: int, axis: int) -> Tensor:
    axis, shape = axis % x.ndim, x.shape
    grouped = eddy.reshape(x, (*shape[:axis], shape[axis] // groups, groups, *shape[axis + 1 :]))
    # Of equal elements, the first gets the whole gradient.
    first = eddy.argmax(grouped, axis + 1, keepdims=True)
    return eddy.squeeze(eddy.take_along_axis(grouped, first, axis + 1), axis + 1)


@rule("swiglu")
def _swiglu(x: Tensor, y: Tensor | None) -> Tensor:
    if y is None:
        x, y = eddy.unstack(eddy.reshape(x, (*x.shape[:-1], 2, x.shape[-1] // 2)), axis=-2)
    return nn.silu(x) * y
