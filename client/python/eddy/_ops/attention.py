"""Scaled dot-product attention."""

from __future__ import annotations

import math

import numpy as np

from eddy._dtypes import NUMBERS, Kind, bool_, float32, promote_types
from eddy._ops.creation import arange
from eddy._ops.elementwise import where
from eddy._ops.manipulation import broadcast_to
from eddy._ops.neural import softmax
from eddy._ops.reductions import all as all_of
from eddy._tracing.graph import current_graph
from eddy._tracing.promotion import promote_to_float, to_tensor
from eddy._tracing.sizes import has_shape, joint_shape
from eddy._tracing.source_location import shape_error, type_error
from eddy._tracing.tensor import Tensor, TensorLike, size_of


def attention(
    q: TensorLike,
    k: TensorLike,
    v: TensorLike,
    /,
    *,
    mask: TensorLike | None = None,
    causal: bool = False,
    scale: TensorLike | None = None,
) -> Tensor:
    """softmax(scale * q @ k.mT + mask) @ v, as PyTorch's scaled_dot_product_attention. Half types compute in f32.

    It is one op, for which a GPU has a fused kernel in f16 and bf16. With a mask it is composed of products and a
    softmax instead, and takes memory for all the scores. A traced scale rules out the fused kernel too.

    Args:
        q: [batch..., queries, size]. The batch axes of the three broadcast.
        k: [batch..., keys, size].
        v: [batch..., keys, width].
        mask: Broadcasts to [batch..., queries, keys]. Bools are true where a query sees a key, and floats are added to
            the scores. A query that sees no key gives 0.
        causal: Whether query i sees only keys 0 to i, of those that the mask allows.
        scale: A scalar, by default 1 / sqrt(size).
    """
    q, k, v = _with_one_batch(promote_to_float(q, k, v))
    size = size_of(q, -1)
    if scale is None and isinstance(size, int):
        scale = 1 / math.sqrt(size or 1)
    if mask is None and isinstance(scale, NUMBERS):
        return _one_op(q, k, v, causal, float(scale))

    dtype, wide = q.dtype, promote_types(q.dtype, float32)
    factor = to_tensor(size, wide) ** -0.5 if scale is None else to_tensor(scale, wide)
    if factor.ndim:
        raise shape_error(f"the scale must be a scalar, but is {factor._value.type}", "attention")
    q, k, v = to_tensor(q, wide) * factor, to_tensor(k, wide), to_tensor(v, wide)
    return to_tensor(_one_op(q, k, v, causal, 1) if mask is None else _masked(q, k, v, causal, to_tensor(mask)), dtype)


def _with_one_batch(tensors: list[Tensor]) -> list[Tensor]:
    for x in tensors:
        if x.ndim < 2:
            raise shape_error(f"needs tensors of rank 2 or more, but has {x._value.type}", "attention")
    batch = joint_shape(tensors, "attention", ignored=2)
    shapes = [(*batch, *x.shape[-2:]) for x in tensors]
    return [x if has_shape(x, shape) else broadcast_to(x, shape) for x, shape in zip(tensors, shapes, strict=True)]


def _one_op(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float) -> Tensor:
    attributes = {"scale": np.asarray(scale, np.float64), "causal": bool(causal)}
    return Tensor(current_graph().add("attention", [q._value, k._value, v._value], attributes)[0])


def _masked(q: Tensor, k: Tensor, v: Tensor, causal: bool, mask: Tensor) -> Tensor:
    if mask.dtype._kind == Kind.INTEGER:
        raise type_error(f"the mask must hold bools or floats, but is {mask._value.type}", "attention")
    scores = q @ k.mT
    mask = broadcast_to(mask, scores.shape)
    scores = where(mask, scores, -math.inf) if mask.dtype is bool_ else scores + to_tensor(mask, scores.dtype)
    if causal:
        scores = where(arange(size_of(q, -2))[:, None] >= arange(size_of(k, -2)), scores, -math.inf)
    # The softmax of such a row would put NaN into the gradients, even if its value were then replaced.
    is_blind = all_of(scores == -math.inf, axis=-1, keepdims=True)
    return where(is_blind, 0, softmax(where(is_blind, 0, scores)) @ v)
