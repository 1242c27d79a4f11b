"""Products, attention and cross entropy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import eddy
from eddy._dtypes import Kind, bool_
from eddy._importing.ops.einsum import einsum
from eddy._importing.ops.shapes import along, merge_axes, product, widened
from eddy._tracing.sizes import proved_equal
from eddy._tracing.tensor import Tensor, size_of
from eddy.torch._import.call import Call, Rules, cast

_REDUCTIONS: Sequence[Literal["none", "mean", "sum"]] = ("none", "mean", "sum")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = x @ (weight.T if weight.ndim == 2 else weight)
    return y if bias is None else y + bias


def _addmm(call: Call, bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    y = a @ b if alpha == 1 else cast(alpha, a.dtype) * (a @ b)
    return y if beta == 0 else y + (bias if beta == 1 else cast(beta, bias.dtype) * bias)


def _attention(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    rate: float,
    causal: bool,
    scale: Any,
    is_grouped: bool,
) -> Tensor:
    if is_grouped:
        heads = size_of(q, -3)
        k, v = (
            x if proved_equal(size_of(x, -3), heads) else eddy.repeat(x, heads // size_of(x, -3), -3) for x in (k, v)
        )
    if not rate:
        return eddy.attention(q, k, v, mask=mask, causal=causal, scale=scale)
    q = widened(q)
    scores = q * (cast(size_of(q, -1), q.dtype) ** -0.5 if scale is None else cast(scale, q.dtype)) @ widened(k).mT
    if mask is not None:
        scores = eddy.where(mask, scores, -math.inf) if mask.dtype is bool_ else scores + mask
    if causal:
        scores = eddy.where(eddy.tril(eddy.ones(scores.shape[-2:], bool_)), scores, -math.inf)
    is_blind = eddy.all(scores == -math.inf, -1, keepdims=True)
    shares = eddy.dropout(call.key(), eddy.softmax(eddy.where(is_blind, 0, scores)), rate)
    return eddy.where(is_blind, 0, shares @ widened(v))


def _cross_entropy(
    call: Call, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, smoothing: float
) -> Tensor:
    axis, how = min(x.ndim - 1, 1), _REDUCTIONS[reduction]
    if target.dtype._kind != Kind.FLOAT:
        labels = target if x.ndim > 1 else eddy.reshape(target, [])
        return eddy.nn.cross_entropy(
            x, labels, axis=axis, weight=weight, label_smoothing=smoothing, ignore_index=ignored, reduction=how
        )
    target = widened(target)
    if smoothing:
        target = target * (1 - smoothing) + smoothing / cast(size_of(x, axis), target.dtype)
    gains = eddy.log_softmax(widened(x), axis) * target
    losses = -eddy.sum(gains if weight is None else gains * along(weight, axis, x.ndim), axis)
    if how == "mean":
        return eddy.sum(losses) / cast(product(losses.shape), losses.dtype)
    return eddy.sum(losses) if how == "sum" else losses


def _binary_cross_entropy(call: Call, p: Tensor, target: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    """PyTorch limits each logarithm, and the divisor of the gradient, so that both are finite at 0 and 1."""
    eddy.check(eddy.all((p >= 0) & (p <= 1)), "binary_cross_entropy: a probability is not from 0 to 1")
    p, target = widened(p), widened(target)
    fixed = eddy.stop_gradient(p)
    losses = (target - 1) * eddy.maximum(eddy.log1p(-fixed), -100) - target * eddy.maximum(eddy.log(fixed), -100)
    losses += (p - fixed) * (fixed - target) / eddy.maximum(fixed * (1 - fixed), 1e-12)
    losses = losses if weight is None else losses * weight
    return losses if reduction == 0 else eddy.mean(losses) if reduction == 1 else eddy.sum(losses)


RULES: Rules = {
    "mm bmm matmul": lambda call, a, b: a @ b,
    "addmm addmv baddbmm": _addmm,
    "addbmm": lambda call, bias, a, b, *factors: _addmm(
        call, bias, merge_axes(eddy.moveaxis(a, 0, 1), 1), merge_axes(b, 0, 2), *factors
    ),
    "linear": lambda call, x, weight, bias: linear(x, weight, bias),
    "bilinear": lambda call, a, b, weight, bias: (
        einsum("...i,oij,...j->...o", a, weight, b) + (0 if bias is None else bias)
    ),
    "einsum": lambda call, equation, operands, _: einsum(equation, *operands),
    "scaled_dot_product_attention": _attention,
    "cross_entropy_loss": _cross_entropy,
    "binary_cross_entropy": _binary_cross_entropy,
}
