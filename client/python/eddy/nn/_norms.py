"""Normalisation. Half types compute in f32, and the result has the input's dtype.

"weight" and "bias" may each be absent. The initialisers take a Generator as all others do, but draw nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from eddy._dtypes import Array, DTypeLike
from eddy._ops.control_flow import check, stop_gradient
from eddy._ops.manipulation import reshape
from eddy._ops.primitives import sqrt
from eddy._ops.reductions import mean
from eddy._tracing.promotion import to_tensor
from eddy._tracing.sizes import as_int, require_equal, times
from eddy._tracing.source_location import shape_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, size_of
from eddy.nn import init
from eddy.nn._layer import Layer, optional, required, widened, with_rank
from eddy.nn._linear import per_channel


def init_layer_norm(
    rng: np.random.Generator, shape: init.Shape, *, bias: bool = True, dtype: DTypeLike = "f32"
) -> dict[str, Array]:
    """The parameters "weight", of ones, and "bias", of zeros."""
    weight = {"weight": init.ones(shape, dtype=dtype)}
    return weight | {"bias": init.zeros(shape, dtype=dtype)} if bias else weight


def layer_norm(layer: Layer, x: TensorLike, /, *, eps: float = 1e-5) -> Tensor:
    """Standardises x over as many last axes as the weight has, or over the last one; then scales and shifts it."""
    x, axes = _trailing_axes(layer, x, "layer_norm")
    return _scaled(layer, x, _standardized(widened(x), axes, eps)[0], axes, "layer_norm")


def init_rms_norm(rng: np.random.Generator, shape: init.Shape, *, dtype: DTypeLike = "f32") -> dict[str, Array]:
    """The parameter "weight", of ones."""
    return init_layer_norm(rng, shape, bias=False, dtype=dtype)


def rms_norm(layer: Layer, x: TensorLike, /, *, eps: float | None = None) -> Tensor:
    """As `layer_norm`, but without subtracting the mean. `eps` is by default that of f32, or for f64 its own."""
    x, axes = _trailing_axes(layer, x, "rms_norm")
    wide = widened(x)
    eps = float(np.finfo(wide.dtype.dtype).eps) if eps is None else eps
    return _scaled(layer, x, _divided(wide, mean(wide**2, axes, keepdims=True), eps), axes, "rms_norm")


def init_group_norm(rng: np.random.Generator, channels: int, *, dtype: DTypeLike = "f32") -> dict[str, Array]:
    """The parameters "weight", of ones, and "bias", of zeros."""
    return init_layer_norm(rng, channels, dtype=dtype)


def group_norm(layer: Layer, x: TensorLike, /, groups: int, *, eps: float = 1e-5) -> Tensor:
    """Standardises each group of channels in each example of x [batch, channels, ...]; then scales and shifts them."""
    op = "group_norm"
    x = with_rank(x, 2, op)
    batch, channels, *space = x.shape
    if as_int(groups, "groups", op) < 1:
        raise value_error(f"groups must be at least 1, but is {groups}", op)
    require_equal(channels, channels // groups * groups, f"{groups} groups do not cover the channels", op)
    grouped = reshape(widened(x), (batch, groups, channels // groups, *space))
    return _scaled(layer, x, reshape(_standardized(grouped, range(2, grouped.ndim), eps)[0], x.shape), [1], op)


def init_batch_norm(rng: np.random.Generator, channels: int, *, dtype: DTypeLike = "f32") -> dict[str, Array]:
    """The parameters "weight" and "bias", and the statistics "running_mean", "running_var", "num_batches_tracked"."""
    return init_layer_norm(rng, channels, dtype=dtype) | {
        "running_mean": init.zeros(channels, dtype=dtype),
        "running_var": init.ones(channels, dtype=dtype),
        "num_batches_tracked": np.zeros((), np.int64),
    }


def batch_norm(
    layer: Layer, x: TensorLike, /, *, training: bool, momentum: float = 0.1, eps: float = 1e-5
) -> tuple[Tensor, dict[str, Tensor]]:
    """Standardises each channel of x [batch, channels, ...]; then scales and shifts it.

    Args:
        layer: The parameters and the running statistics.
        x: In training, it needs more than one value in each channel.
        training: Whether to use the batch's own statistics, and to move the running ones towards them.
        momentum: The batch's share in the new running statistics.
        eps: Is added to the variance.

    Returns:
        The result, and the next running statistics under their keys in `layer`. Those have no gradient.
    """
    op = "batch_norm"
    x = with_rank(x, 2, op)
    running = {name: required(layer, name, op, [size_of(x, 1)]) for name in ("running_mean", "running_var")}
    if training:
        axes = [0, *range(2, x.ndim)]
        y, center, variance = _standardized(widened(x), axes, eps)
        observed = {"running_mean": center, "running_var": variance * _bessel_factor(x, axes, variance)}
        running = {name: _moved(old, observed[name], momentum) for name, old in running.items()}
    else:
        center, variance = (per_channel(widened(each), x.ndim) for each in running.values())
        y = _divided(widened(x) - center, variance, eps)
    if (batches := optional(layer, "num_batches_tracked", op)) is not None:
        running["num_batches_tracked"] = batches + 1 if training else batches
    return _scaled(layer, x, y, [1], op), running


def _bessel_factor(x: Tensor, axes: Sequence[int], like: Tensor) -> Tensor:
    count: Size = 1
    for axis in axes:
        count = times(count, size_of(x, axis))
    problem = "training needs more than one value in each channel"
    if isinstance(count, Tensor):
        check(count > 1, f"batch_norm: {problem}")
    elif count <= 1:
        raise shape_error(f"{problem}, but the input is {x._value.type}", "batch_norm")
    return to_tensor(count, like.dtype) / to_tensor(count - 1, like.dtype)


def _moved(old: Tensor, observed: Tensor, momentum: float) -> Tensor:
    new: Tensor = stop_gradient((1 - momentum) * widened(old) + momentum * reshape(observed, old.shape))
    return to_tensor(new, old.dtype)


def _trailing_axes(layer: Layer, x: TensorLike, op: str) -> tuple[Tensor, range]:
    weight = optional(layer, "weight", op)
    count = 1 if weight is None else max(weight.ndim, 1)
    x = with_rank(x, count, op)
    return x, range(x.ndim - count, x.ndim)


def _standardized(x: Tensor, axes: Sequence[int], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives the mean and the variance."""
    center = mean(x, axes, keepdims=True)
    deviations = x - center
    variance = mean(deviations**2, axes, keepdims=True)
    return _divided(deviations, variance, eps), center, variance


def _divided(x: Tensor, variance: Tensor, eps: float) -> Tensor:
    return x * (1 / sqrt(variance + eps))


def _scaled(layer: Layer, x: Tensor, y: Tensor, axes: Sequence[int], op: str) -> Tensor:
    """y * weight + bias in the dtype of x, with the parameters along these adjacent axes."""
    shape = [size_of(x, axis) for axis in axes]
    lined_up = shape + [1] * (x.ndim - 1 - axes[-1])
    if (weight := optional(layer, "weight", op, shape)) is not None:
        y = y * reshape(weight, lined_up)
    if (bias := optional(layer, "bias", op, shape)) is not None:
        y = y + reshape(bias, lined_up)
    return to_tensor(y, x.dtype)
