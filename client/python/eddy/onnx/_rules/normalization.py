"""Normalisations. They compute in at least f32, and find a variance from deviations rather than from squares."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from onnx import TensorProto

import eddy
from eddy._importing.errors import Unsupported
from eddy._importing.ops import pooling
from eddy._importing.ops.shapes import along, merge_axes, widened
from eddy._tracing.sizes import one_axis
from eddy._tracing.tensor import Tensor, size_of
from eddy.onnx._node import Node, Rule

_STASH_TYPES = {
    TensorProto.FLOAT: eddy.float32,
    TensorProto.DOUBLE: eddy.float64,
    TensorProto.FLOAT16: eddy.float16,
    TensorProto.BFLOAT16: eddy.bfloat16,
}


def _stash_type(node: Node) -> eddy.DType:
    number = node.get("stash_type", TensorProto.FLOAT)
    if number not in _STASH_TYPES:
        raise Unsupported(f"stash_type={number}")
    return _STASH_TYPES[number]


def _wide_input(node: Node) -> Tensor:
    x = widened(node.tensor(0))
    return eddy.astype(x, eddy.result_type(x.dtype, _stash_type(node)))


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The deviations, the mean and the variance."""
    mean = eddy.mean(x, axes, keepdims=True)
    deviations = x - mean
    return deviations, mean, eddy.mean(deviations**2, axes, keepdims=True)


def _inverse_deviation(node: Node, variance: Tensor) -> Tensor:
    return 1 / eddy.sqrt(variance + node["epsilon"])


def _per_channel(node: Node, index: int) -> Tensor:
    x = node.tensor(0)
    channels = size_of(x, 1) if x.ndim > 1 else 1
    return eddy.reshape(widened(node.tensor(index)), [channels, *[1] * (x.ndim - 2)])


def _scaled(node: Node, deviations: Tensor, variance: Tensor) -> Tensor:
    y = deviations * (_per_channel(node, 1) * _inverse_deviation(node, variance)) + _per_channel(node, 2)
    return eddy.astype(y, node.tensor(0).dtype)


def _batch_normalization(node: Node) -> Tensor | list[Tensor]:
    if node.version < 14 and node.output_count > 1:
        raise Unsupported("training before opset 14")
    x = widened(node.tensor(0))
    if not node.get("training_mode"):
        return _scaled(node, x - _per_channel(node, 3), _per_channel(node, 4))
    deviations, mean, variance = _moments(x, [0, *range(2, x.ndim)])
    outputs, momentum = [_scaled(node, deviations, variance)], node["momentum"]
    for old, observed in ((node.tensor(3), mean), (node.tensor(4), variance)):
        new = widened(old) * momentum + eddy.reshape(observed, old.shape) * (1 - momentum)
        outputs.append(eddy.astype(new, old.dtype))
    return outputs


def _instance_normalization(node: Node) -> Tensor:
    x = widened(node.tensor(0))
    deviations, _, variance = _moments(x, range(2, x.ndim))
    return _scaled(node, deviations, variance)


def _group_normalization(node: Node) -> Tensor:
    x, groups = _wide_input(node), node["num_groups"]
    batch, channels, *space = x.shape
    deviations, _, variance = _moments(
        eddy.reshape(x, [batch, groups, channels // groups, *space]), range(2, x.ndim + 1)
    )
    # Before opset 21 the parameters are for each group.
    scale, bias = (along(eddy.reshape(node.tensor(i), [groups, -1]), 1, x.ndim + 1) for i in (1, 2))
    y = deviations * (_inverse_deviation(node, variance) * scale) + bias
    return eddy.astype(eddy.reshape(y, x.shape), node.tensor(0).dtype)


def _last_axes(node: Node) -> range:
    rank = node.tensor(0).ndim
    return range(one_axis(node["axis"], rank, node.op), rank)


def _layer_normalization(node: Node) -> list[Tensor]:
    deviations, mean, variance = _moments(_wide_input(node), _last_axes(node))
    inverse = _inverse_deviation(node, variance)
    y = deviations * inverse * node.tensor(1)
    y = eddy.astype(y + node.tensor(2) if node.has(2) else y, node.tensor(0).dtype)
    return [y, *(eddy.astype(each, _stash_type(node)) for each in (mean, inverse)[: node.output_count - 1])]


def _rms_normalization(node: Node) -> Tensor:
    x, scale = _wide_input(node), node.tensor(1)
    inverse = _inverse_deviation(node, eddy.mean(x**2, _last_axes(node), keepdims=True))
    return eddy.astype(x * inverse * scale, scale.dtype)


def _lp_normalization(node: Node) -> Tensor:
    if node["p"] not in (1, 2):
        raise Unsupported(f"p={node['p']}")
    x = widened(node.tensor(0))
    norm = pooling.lp_norm(x, node["p"], functools.partial(eddy.sum, axis=node["axis"], keepdims=True))
    return eddy.astype(x / eddy.where(norm == 0, 1, norm), node.tensor(0).dtype)


def _mean_variance_normalization(node: Node) -> Tensor:
    x, axes = widened(node.tensor(0)), node["axes"]
    y = (x - eddy.mean(x, axes, keepdims=True)) / (eddy.std(x, axes, keepdims=True) + 1e-9)
    return eddy.astype(y, node.tensor(0).dtype)


def _lrn(node: Node) -> Tensor:
    x, size = widened(node.tensor(0)), node["size"]
    squares = eddy.expand_dims(merge_axes(x**2, 2), 1)
    means = pooling.avg_pool(squares, [size, 1], strides=1, padding=[((size - 1) // 2, size // 2), 0])
    y = x * (node["bias"] + node["alpha"] * eddy.reshape(means, x.shape)) ** -node["beta"]
    return eddy.astype(y, node.tensor(0).dtype)


RULES: dict[str, Rule] = {
    "BatchNormalization": _batch_normalization,
    "GroupNormalization": _group_normalization,
    "InstanceNormalization": _instance_normalization,
    "LRN": _lrn,
    "LayerNormalization": _layer_normalization,
    "LpNormalization": _lp_normalization,
    "MeanVarianceNormalization": _mean_variance_normalization,
    "RMSNormalization": _rms_normalization,
}
