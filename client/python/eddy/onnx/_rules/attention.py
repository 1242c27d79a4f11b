"""Attention and RotaryEmbedding."""

from __future__ import annotations

import functools
import math

from onnx import TensorProto

import eddy
from eddy._importing.errors import Unsupported
from eddy._importing.ops.padding import pad
from eddy._importing.ops.shapes import along, merge_axes, widened
from eddy._ops.creation import iota
from eddy._tracing.sizes import greatest, proved_equal, require_equal
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy.onnx._node import Node, Rule


def _split_heads(node: Node, x: Tensor, attribute: str) -> Tensor:
    """[batch, steps, heads * size] as [batch, steps, heads, size]."""
    heads = node.get(attribute)
    if x.ndim != 3 or not heads:
        raise ValueError(f"needs inputs of rank 4, or of rank 3 and {attribute}")
    return eddy.reshape(x, [*x.shape[:2], heads, size_of(x, 2) // heads])


def _by_head(node: Node, index: int, attribute: str) -> Tensor:
    x = node.tensor(index)
    return x if x.ndim == 4 else eddy.moveaxis(_split_heads(node, x, attribute), 2, 1)


def _shared(x: Tensor, heads: Size) -> Tensor:
    """Keys or values, repeated for each head of the queries that uses them."""
    batch, groups, *rest = x.shape
    if proved_equal(groups, heads):
        return x
    repeated = eddy.broadcast_to(eddy.expand_dims(x, 2), [batch, groups, heads // groups, *rest])
    return eddy.reshape(repeated, [batch, heads, *rest])


def _mask(node: Node, queries: Size, keys: Size, causal: bool) -> Tensor | None:
    """All that hides keys or shifts their scores, as one mask of bools or of floats."""
    mask = node.optional(3)
    if mask is not None and mask.dtype != eddy.bool:
        mask = widened(mask)
    if mask is not None and node.version >= 24 and not proved_equal(size_of(mask, -1), keys):
        missing = greatest(keys - size_of(mask, -1), 0)
        mask = pad(mask, [(0, missing)], value=False if mask.dtype == eddy.bool else -math.inf)
    visible = []
    if causal:
        past = size_of(node.tensor(4), 2) if node.has(4) else 0
        visible.append(eddy.expand_dims(iota(queries), 1) + past >= iota(keys))
    if node.has(6):
        visible.append(iota(keys) < along(node.tensor(6), 0, 4))
    if not visible:
        return mask
    sees = functools.reduce(eddy.logical_and, visible)
    return sees if mask is None else sees & mask if mask.dtype == eddy.bool else eddy.where(sees, mask, -math.inf)


def _stages(node: Node, q: Tensor, k: Tensor, mask: Tensor | None) -> list[Tensor]:
    """The scores as each qk_matmul_output_mode gives them. The last are the weights."""
    scale, cap = node.get("scale"), node["softcap"]
    products = (q * (eddy.asarray(size_of(q, 3), q.dtype) ** -0.5 if scale is None else scale)) @ k.mT
    if mask is None:
        masked = products
    else:
        masked = eddy.where(mask, products, -math.inf) if mask.dtype == eddy.bool else products + mask
    capped = eddy.tanh(masked / cap) * cap if cap > 0 else masked
    # The cap would make minus infinity finite, and so show a query what is hidden from it.
    is_hidden = masked == -math.inf
    is_blind = eddy.all(is_hidden, -1, keepdims=True)
    weights = eddy.softmax(eddy.where(is_blind, 0, eddy.where(is_hidden, -math.inf, capped)))
    return [products, masked, capped, eddy.where(is_blind, 0, weights)]


def _attention(node: Node) -> list[Tensor]:
    q, k, v = (_by_head(node, i, "kv_num_heads" if i else "q_num_heads") for i in range(3))
    if node.has(4) or node.has(5):
        k, v = eddy.concat([node.tensor(4), k], 2), eddy.concat([node.tensor(5), v], 2)
    dtype, extras = q.dtype, [k, v]
    k, v = _shared(k, size_of(q, 1)), _shared(v, size_of(q, 1))
    if node.get("softmax_precision") == TensorProto.DOUBLE:
        q = eddy.astype(q, "f64")
    needs_scores, causal = node["softcap"] > 0 or node.output_count > 3, bool(node["is_causal"])
    # The primitive counts queries and keys from the same start.
    is_causal_natively = causal and not needs_scores and not node.has(4)
    mask = _mask(node, size_of(q, 2), size_of(k, 2), causal and not is_causal_natively)
    if needs_scores:
        if (mode := node["qk_matmul_output_mode"]) not in range(4):
            raise Unsupported(f"qk_matmul_output_mode={mode}")
        stages = _stages(node, widened(q), widened(k), mask)
        y = stages[-1] @ v
        extras.append(eddy.astype(stages[mode], dtype))
    else:
        y = eddy.attention(q, k, v, mask=mask, causal=is_causal_natively, scale=node.get("scale"))
    y = eddy.astype(y, dtype)
    return [y if node.tensor(0).ndim == 4 else merge_axes(eddy.moveaxis(y, 1, 2), 2), *extras]


def _rotary_embedding(node: Node) -> Tensor:
    given = node.tensor(0)
    x, heads_axis = (given, 1) if given.ndim == 4 else (_split_heads(node, given, "num_heads"), 2)
    size = size_of(x, 3)
    width = node["rotary_embedding_dim"] or size
    half = width // 2
    tables = [eddy.take(node.tensor(i), node.tensor(3), 0) if node.has(3) else node.tensor(i) for i in (1, 2)]
    for table in tables:
        require_equal(2 * size_of(table, -1), width, "a cache must have an angle for each rotated pair", node.op)
    cos, sin = (eddy.expand_dims(table, heads_axis) for table in tables)
    pair_axis, pairs = (4, [half, 2]) if node["interleaved"] else (3, [2, half])
    rotated = eddy.dynamic_slice(x, [0], [width], [3])
    real, imaginary = eddy.unstack(eddy.reshape(rotated, [*x.shape[:3], *pairs]), pair_axis)
    turned = eddy.stack([cos * real - sin * imaginary, sin * real + cos * imaginary], pair_axis)
    y = eddy.reshape(turned, rotated.shape)
    return eddy.reshape(y if proved_equal(width, size) else eddy.concat([y, x[..., width:]], 3), given.shape)


RULES: dict[str, Rule] = {"Attention": _attention, "RotaryEmbedding": _rotary_embedding}
