"""Gathering and scattering by elements and by tuples of indices."""

from __future__ import annotations

import eddy
from eddy._importing import known
from eddy._importing.errors import Unsupported
from eddy._importing.ops import scatter
from eddy._importing.ops.shapes import along
from eddy._ops.creation import iota
from eddy._tracing.sizes import one_axis
from eddy._tracing.tensor import Tensor, size_of
from eddy.onnx._node import Node, Rule


def _reduction(node: Node) -> scatter.Reduction:
    reduction: scatter.Reduction = node.get("reduction", "none")
    if reduction not in ("none", "add", "mul", "max", "min"):
        raise Unsupported(f"reduction={reduction!r}")
    return reduction


def _scatter_elements(node: Node) -> Tensor:
    x, indices, updates = node.tensors()
    return scatter.scatter_elements(x, indices, updates, node["axis"], _reduction(node))


def _scatter_nd(node: Node) -> Tensor:
    x, indices, updates = node.tensors()
    return scatter.scatter_nd(x, indices, updates, _reduction(node))


def _tensor_scatter(node: Node) -> Tensor:
    cache, update = node.tensor(0), node.tensor(1)
    axis = one_axis(node["axis"], cache.ndim, node.op)
    if axis == 0:
        raise ValueError("the axis cannot be that of the batch")
    if node["mode"] not in ("linear", "circular"):
        raise Unsupported(f"mode={node['mode']!r}")
    if not node.has(2):
        return eddy.dynamic_update_slice(cache, update, [0], [axis])
    *leading, steps = (along(iota(size_of(update, i)), i, axis + 1) for i in range(axis + 1))
    positions = along(node.tensor(2), 0, axis + 1) + steps
    if node["mode"] == "circular":
        positions = positions % size_of(cache, axis)
    return scatter.scatter(cache, [*leading, positions], update)


def _one_hot(node: Node) -> Tensor:
    indices, values = eddy.astype(node.tensor(0), "i64"), eddy.reshape(node.tensor(2), [2])
    (depth,) = known.sizes(eddy.astype(node.tensor(1), "i64"))
    if node.version >= 11:
        indices = eddy.where(indices < 0, indices + depth, indices)
    return eddy.where(scatter.one_hot(indices, depth, node["axis"]), values[1], values[0])


RULES: dict[str, Rule] = {
    "GatherElements": lambda node: scatter.gather_elements(node.tensor(0), node.tensor(1), node["axis"]),
    "GatherND": lambda node: scatter.gather_nd(node.tensor(0), node.tensor(1), node.get("batch_dims", 0)),
    "OneHot": _one_hot,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "TensorScatter": _tensor_scatter,
}
