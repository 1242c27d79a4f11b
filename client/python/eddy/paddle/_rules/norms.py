"""Normalisation layers."""

from __future__ import annotations

import eddy
from eddy import nn
from eddy._importing.ops.shapes import along, merge_axes, widened
from eddy._tracing.tensor import Tensor
from eddy.paddle._rules.settings import in_layout, is_channels_last
from eddy.paddle._rules.table import rule


def _layer(scale: Tensor | None, bias: Tensor | None) -> dict[str, Tensor]:
    return {name: x for name, x in (("weight", scale), ("bias", bias)) if x is not None}


@rule("batch_norm", "sync_batch_norm_")
def _batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    *,
    is_test: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives the next running statistics. Unlike PyTorch's, the running variance is the biased one."""
    axis, wide = x.ndim - 1 if is_channels_last(data_format) else 1, widened(x)
    center, spread = eddy.stop_gradient(mean), eddy.stop_gradient(variance)
    if not use_global_stats and (trainable_statistics or not is_test):
        others = [each for each in range(x.ndim) if each != axis]
        center, spread = eddy.mean(wide, others), eddy.var(wide, others)
        mean, variance = (
            eddy.stop_gradient(eddy.astype(momentum * old + (1 - momentum) * new, old.dtype))
            for old, new in ((mean, center), (variance, spread))
        )
    factor = (1 if scale is None else scale) / eddy.sqrt(spread + epsilon)
    y = (wide - along(center, axis, x.ndim)) * along(factor, axis, x.ndim)
    return eddy.astype(y if bias is None else y + along(bias, axis, x.ndim), x.dtype), mean, variance


@rule("layer_norm")
def _layer_norm(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, *, epsilon: float, begin_norm_axis: int
) -> Tensor:
    if begin_norm_axis == x.ndim - 1:
        return nn.layer_norm(_layer(scale, bias), x, eps=epsilon)
    rows = merge_axes(x, begin_norm_axis)
    return eddy.reshape(nn.layer_norm(_layer(scale, bias), rows, eps=epsilon), x.shape)


@rule("group_norm")
def _group_norm(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, *, epsilon: float, groups: int, data_format: str
) -> Tensor:
    return in_layout(lambda x: nn.group_norm(_layer(scale, bias), x, groups, eps=epsilon), x, data_format)


@rule("instance_norm")
def _instance_norm(x: Tensor, scale: Tensor | None, bias: Tensor | None, *, epsilon: float) -> Tensor:
    y = eddy.reshape(nn.layer_norm({}, merge_axes(x, 2), eps=epsilon), x.shape)
    y = y if scale is None else y * along(scale, 1, x.ndim)
    return eddy.astype(y if bias is None else y + along(bias, 1, x.ndim), x.dtype)


@rule("spectral_norm")
def _spectral_norm(weight: Tensor, u: Tensor, v: Tensor, *, dim: int, power_iters: int, eps: float) -> Tensor:
    matrix = merge_axes(eddy.moveaxis(weight, dim, 0), 1)

    def unit(x: Tensor) -> Tensor:
        return x / (eddy.sqrt(eddy.sum(x * x)) + eps)

    def iterate(_: Tensor, vectors: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        right = unit(vectors[0] @ matrix)
        return unit(matrix @ right), right

    u, v = eddy.fori_loop(0, power_iters, iterate, (u, v))
    return weight / (eddy.stop_gradient(u) @ matrix @ eddy.stop_gradient(v))
