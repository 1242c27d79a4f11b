"""Multi-head attention."""

from __future__ import annotations

import math

import numpy as np

from eddy._dtypes import Array, DTypeLike, Kind, bool_
from eddy._ops.attention import attention
from eddy._ops.elementwise import where
from eddy._ops.manipulation import moveaxis, reshape, unstack
from eddy._tracing.promotion import to_tensor
from eddy._tracing.sizes import as_int, require_equal
from eddy._tracing.source_location import type_error, value_error
from eddy._tracing.tensor import Tensor, TensorLike, size_of
from eddy.nn import init
from eddy.nn._layer import Layer, entry, has, optional, required, shaped, with_rank
from eddy.nn._linear import affine, init_linear, linear

_OP = "multi_head_attention"
_SEPARATE_WEIGHTS = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


def init_multi_head_attention(
    rng: np.random.Generator,
    width: int,
    *,
    key_width: int | None = None,
    value_width: int | None = None,
    bias: bool = True,
    dtype: DTypeLike = "f32",
) -> dict[str, Array | dict[str, Array]]:
    """The parameters "in_proj_weight" [3 * width, width], "in_proj_bias" [3 * width] and "out_proj", a linear layer.

    If keys or values have a width of their own, "q_proj_weight", "k_proj_weight" and "v_proj_weight" replace the first.
    """
    widths = [width if each is None else each for each in (width, key_width, value_width)]
    shapes = {name: (width, each) for name, each in zip(_SEPARATE_WEIGHTS, widths, strict=True)}
    if widths == [width] * 3:
        shapes = {"in_proj_weight": (3 * width, width)}
    inward = {name: init.xavier_uniform(rng, shape, dtype=dtype) for name, shape in shapes.items()}
    outward = init_linear(rng, width, width, bias=False, dtype=dtype)
    if bias:
        inward["in_proj_bias"], outward["bias"] = init.zeros(3 * width, dtype=dtype), init.zeros(width, dtype=dtype)
    return {**inward, "out_proj": outward}


def multi_head_attention(
    layer: Layer,
    query: TensorLike,
    key: TensorLike | None = None,
    value: TensorLike | None = None,
    /,
    *,
    heads: int,
    mask: TensorLike | None = None,
    key_mask: TensorLike | None = None,
    causal: bool = False,
) -> Tensor:
    """PyTorch's MultiheadAttention with batch_first=True, on `eddy.attention`. The result has the query's shape.

    In both masks true means seen, as in `eddy.attention`. In PyTorch's module it means hidden.

    Args:
        layer: The parameters.
        query: [batch..., queries, width].
        key: [batch..., keys, key width]. By default the query.
        value: [batch..., keys, value width]. By default the key.
        heads: Must divide the width.
        mask: Bools, or floats to add to the scores. It broadcasts to [batch..., heads, queries, keys].
        key_mask: Bools [batch..., keys], false for padding.
        causal: Whether query i sees only keys 0 to i.
    """
    if has(layer, "bias_k", _OP):
        raise value_error("the parameters hold 'bias_k', but PyTorch's add_bias_kv is not supported", _OP)
    if as_int(heads, "heads", _OP) < 1:
        raise value_error(f"heads must be at least 1, but is {heads}", _OP)
    query = with_rank(query, 2, _OP)
    key = query if key is None else with_rank(key, 2, _OP)
    value = key if value is None else with_rank(value, 2, _OP)
    if key_mask is not None:
        mask = _joined(mask, shaped(key_mask, key.shape[:-1], "key_mask", _OP))
    q, k, v = (_in_heads(x, heads) for x in _projected(layer, query, key, value))
    y = moveaxis(attention(q, k, v, mask=mask, causal=causal), -3, -2)
    return linear(entry(layer, "out_proj", _OP), reshape(y, (*y.shape[:-2], size_of(query, -1))))


def _projected(layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
    width = size_of(query, -1)
    if has(layer, _SEPARATE_WEIGHTS[0], _OP):
        weights = tuple(required(layer, name, _OP, (width, None)) for name in _SEPARATE_WEIGHTS)
    else:
        weights = unstack(reshape(required(layer, "in_proj_weight", _OP, (3 * width, width)), (3, width, width)))
    bias = optional(layer, "in_proj_bias", _OP, [3 * width])
    biases = [None] * 3 if bias is None else unstack(reshape(bias, (3, width)))
    return [affine(x, w, b, _OP) for x, w, b in zip((query, key, value), weights, biases, strict=True)]


def _in_heads(x: Tensor, heads: int) -> Tensor:
    *leading, width = x.shape
    require_equal(width, width // heads * heads, f"{heads} heads do not cover the width", _OP)
    return moveaxis(reshape(x, (*leading, heads, width // heads)), -2, -3)


def _joined(mask: TensorLike | None, key_mask: Tensor) -> Tensor:
    if key_mask.dtype is not bool_:
        raise type_error(f"key_mask must hold bools, but is {key_mask._value.type}", _OP)
    seen = key_mask[..., None, None, :]
    if mask is None:
        return seen
    mask = to_tensor(mask)
    return where(seen, mask, -math.inf if mask.dtype._kind == Kind.FLOAT else False)
