"""Ops that make tensors of constants, sizes or random draws."""

from __future__ import annotations

import numpy as np

import eddy
from eddy._dtypes import DType, Kind, bool_, float32
from eddy._importing import known
from eddy._importing.errors import Unsupported
from eddy._importing.ops.shapes import product, widened
from eddy._tracing.tensor import Size, Tensor
from eddy.onnx._node import Node, Rule
from eddy.onnx._tensors import dtype_of


def _constant(node: Node) -> Tensor:
    if len(node.attributes) != 1:
        raise ValueError("it needs exactly one attribute")
    ((name, value),) = node.attributes.items()
    if name.startswith("value_string"):
        raise Unsupported("dtype STRING")
    if name.startswith("value_"):
        value = np.array(value, np.float32 if name.startswith("value_float") else np.int64)
    return eddy.asarray(value)


def _constant_of_shape(node: Node) -> Tensor:
    return eddy.full(node.sizes(0), node.get("value", np.zeros(1, np.float32)).reshape(()))


def _chosen(node: Node, default: DType) -> DType:
    return dtype_of(node["dtype"]) if node.get("dtype") else default


def _eye_like(node: Node) -> Tensor:
    rows, columns = node.tensor(0).shape
    return eddy.eye(rows, columns, k=node["k"], dtype=_chosen(node, node.tensor(0).dtype))


def _range(node: Node) -> Tensor:
    dtype = node.tensor(0).dtype
    if dtype._kind == Kind.INTEGER:
        (start,), (limit,), (delta,) = map(node.sizes, range(3))
        return eddy.arange(start, limit, delta, dtype)
    bounds = [eddy.reshape(x, ()) for x in node.tensors()]
    values = [known.constant(bound) for bound in bounds]
    first, last, step = (x if value is None else float(value) for x, value in zip(bounds, values, strict=True))
    return eddy.arange(first, last, step, dtype)


def _shape(node: Node) -> Tensor:
    return known.as_vector(node.tensor(0).shape[node.get("start", 0) : node.get("end")])


def _random(node: Node) -> Tensor:
    shape: tuple[Size, ...] = node.tensor(0).shape if node.inputs else tuple(node["shape"])
    dtype = _chosen(node, node.tensor(0).dtype if node.inputs else float32)
    if "Uniform" in node.op:
        return eddy.random.uniform(node.new_key(), shape, dtype, node["low"], node["high"])
    draws = eddy.random.normal(node.new_key(), shape, dtype)
    return draws if (node["mean"], node["scale"]) == (0, 1) else draws * float(node["scale"]) + float(node["mean"])


def _bernoulli(node: Node) -> Tensor:
    p = node.tensor(0)
    return eddy.astype(eddy.random.bernoulli(node.new_key(), p), _chosen(node, p.dtype))


def _multinomial(node: Node) -> Tensor:
    logits = node.tensor(0)
    batch, _ = logits.shape
    draws = eddy.random.categorical(node.new_key(), logits[:, None, :], shape=(batch, node["sample_size"]))
    return eddy.astype(draws, dtype_of(node["dtype"]))


def _dropout(node: Node) -> tuple[Tensor, ...]:
    x = node.tensor(0)
    ratio = eddy.reshape(node.tensor(1) if node.has(1) else 0.5, ())
    is_training = eddy.reshape(node.tensor(2) if node.has(2) else False, ())
    mode = known.constant(is_training)
    if (mode is not None and not mode) or known.constant(ratio) == 0:
        return (x, eddy.ones_like(x, bool_ if node.version >= 10 else x.dtype)) if node.output_count > 1 else (x,)
    ratio = widened(ratio if mode else eddy.where(is_training, ratio, 0))
    kept = eddy.random.uniform(node.new_key(), x.shape, ratio.dtype) >= ratio
    return eddy.where(kept, x * eddy.astype(1 / (1 - ratio), x.dtype), 0), kept


RULES: dict[str, Rule] = {
    **dict.fromkeys(("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"), _random),
    "Bernoulli": _bernoulli,
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Dropout": _dropout,
    "EyeLike": _eye_like,
    "Multinomial": _multinomial,
    "Range": _range,
    "Shape": _shape,
    "Size": lambda node: eddy.asarray(product(node.tensor(0).shape), "i64"),
}
