"""Normalisation. Half types compute in f32."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import eddy
from eddy._importing.ops.shapes import along, product, widened
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy.torch._import.call import Call, Rules, cast


class _Standardized(NamedTuple):
    """No gradient passes through the statistics."""

    y: Tensor
    mean: Tensor
    inverse_deviation: Tensor
    variance: Tensor


def _standardized(x: Tensor, axes: Sequence[int], eps: float) -> _Standardized:
    x = widened(x)
    mean = eddy.mean(x, axes, keepdims=True)
    deviations = x - mean
    variance = eddy.mean(deviations * deviations, axes, keepdims=True)
    inverse = 1 / eddy.sqrt(variance + eps)
    return _Standardized(deviations * inverse, *map(eddy.stop_gradient, (mean, inverse, variance)))


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None, axis: int) -> Tensor:
    y = y if weight is None else y * along(weight, axis, y.ndim)
    return y if bias is None else y + along(bias, axis, y.ndim)


def _layer_norm(
    call: Call, x: Tensor, shape: Sequence[Size], weight: Tensor | None, bias: Tensor | None, eps: float
) -> list[Tensor]:
    y, mean, inverse, _ = _standardized(x, range(-len(shape), 0), eps)
    return [_affine(y, weight, bias, -len(shape)), mean, inverse]


def _rms_norm(call: Call, x: Tensor, shape: Sequence[Size], weight: Tensor | None, eps: float | None) -> Tensor:
    x = widened(x)
    square = eddy.mean(x * x, range(-len(shape), 0), keepdims=True)
    inverse = 1 / eddy.sqrt(square + (float(np.finfo(x.dtype.dtype).eps) if eps is None else eps))
    return _affine(x * inverse, weight, None, -len(shape))


def _group_norm(call: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, *settings: Any) -> list[Tensor]:
    *_, groups, eps = settings
    batch, channels, *space = x.shape
    y, *statistics, _ = _standardized(eddy.reshape(x, [batch, groups, product([channels // groups, *space])]), [2], eps)
    return [_affine(eddy.reshape(y, x.shape), weight, bias, 1), *(eddy.squeeze(each, 2) for each in statistics)]


def _batch_norm(
    call: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    is_training: bool,
    momentum: float,
    eps: float,
) -> list[Tensor | None]:
    """The result, the batch's mean and inverse deviation, and the next running statistics."""
    if not is_training:
        assert mean is not None and variance is not None
        scale = 1 / eddy.sqrt(widened(variance) + eps)
        scale = scale if weight is None else scale * weight
        return [_affine(widened(x) - along(mean, 1, x.ndim), scale, bias, 1), None, None, mean, variance]
    axes = [0, *range(2, x.ndim)]
    y, *statistics = _standardized(x, axes, eps)
    own_mean, inverse, own_variance = (eddy.squeeze(each, axes) for each in statistics)
    if mean is not None and variance is not None:
        count = cast(product(size_of(x, axis) for axis in axes), y.dtype)
        eddy.check(count > 1, "batch_norm: training needs more than one value in each channel")
        mean, variance = (
            eddy.stop_gradient((1 - momentum) * widened(old) + momentum * new)
            for old, new in ((mean, own_mean), (variance, own_variance * (count / (count - 1))))
        )
    return [_affine(y, weight, bias, 1), own_mean, inverse, mean, variance]


def _affine_gradients(
    dy: Tensor, x: Tensor, mean: Tensor, inverse: Tensor, weight: Tensor | None, axes: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """The gradient of x, and the standardised x, from the statistics that forward has saved."""
    y, scaled = (widened(x) - mean) * inverse, widened(dy) if weight is None else widened(dy) * weight
    shift, stretch = (eddy.mean(each, axes, keepdims=True) for each in (scaled, scaled * y))
    return inverse * (scaled - shift - y * stretch), y


def _wanted(gradients: Sequence[Tensor], mask: Sequence[bool]) -> list[Tensor | None]:
    return [gradient if is_wanted else None for gradient, is_wanted in zip(gradients, mask, strict=True)]


def _layer_norm_backward(call: Call, dy: Tensor, x: Tensor, shape: Sequence[Size], *rest: Any) -> list[Tensor | None]:
    mean, inverse, weight, _, mask = rest
    dx, y = _affine_gradients(dy, x, mean, inverse, weight, range(-len(shape), 0))
    batch = range(x.ndim - len(shape))
    return _wanted([dx, eddy.sum(dy * y, batch), eddy.sum(dy, batch)], mask)


def _group_norm_backward(call: Call, dy: Tensor, x: Tensor, *rest: Any) -> list[Tensor | None]:
    mean, inverse, weight, batch, channels, space, groups, mask = rest
    grouped = [batch, groups, channels // groups, space]
    dy, weight = eddy.reshape(dy, grouped), None if weight is None else eddy.reshape(weight, [*grouped[1:3], 1])
    dx, y = _affine_gradients(dy, eddy.reshape(x, grouped), along(mean, 0, 4), along(inverse, 0, 4), weight, (2, 3))
    sums = [eddy.reshape(eddy.sum(each, (0, 3)), [channels]) for each in (dy * y, dy)]
    return _wanted([eddy.reshape(dx, x.shape), *sums], mask)


RULES: Rules = {
    "layer_norm": lambda call, *arguments: _layer_norm(call, *arguments[:-1])[0],
    "native_layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "native_group_norm": _group_norm,
    "_native_batch_norm_legit_functional": _batch_norm,
    "_native_batch_norm_legit_no_training": lambda call, x, weight, bias, mean, variance, momentum, eps: _batch_norm(
        call, x, weight, bias, mean, variance, False, momentum, eps
    ),
    "_native_batch_norm_legit.no_stats": lambda call, x, weight, bias, *rest: _batch_norm(
        call, x, weight, bias, None, None, *rest
    ),
    "native_layer_norm_backward": _layer_norm_backward,
    "native_group_norm_backward": _group_norm_backward,
}
