"""Rows for attention and its gradient."""

import math

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .single_op import Row, random

SCALE = 0.375


def attend(q, k, v, **options):
    """PyTorch's own, by the one kernel of its that has a second derivative."""
    with sdpa_kernel(SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, **options)


def attentions(label, batch, queries, keys, size, width, causal=False):
    def value(q, k, v):
        return attend(q, k, v, scale=SCALE, is_causal=causal)

    def logsumexp(q, k, v):
        hidden = torch.ones(queries, keys, dtype=torch.bool).triu(1) & causal
        return (SCALE * q @ k.mT).masked_fill(hidden, -math.inf).logsumexp(-1).detach()

    def gradients(q, k, v, dy):
        return torch.autograd.grad(value(q, k, v), (q, k, v), dy, create_graph=True)

    q, k, v = random(*batch, queries, size), random(*batch, keys, size), random(*batch, keys, width)
    settings = f"scale = f64[] {SCALE}, causal = {str(causal).lower()}"
    forward = f"%y, %sums = attention(%x0, %x1, %x2, {settings})\n"
    yield Row("attention", label, [q, k, v], value, body=forward + "yield %y")
    sums = forward + "%narrow = cast(%sums, dtype = $T)\nyield %narrow"
    yield Row("attention", f"{label} logsumexp", [q, k, v], logsumexp, body=sums, smooth=False)
    backward = f"%dq, %dk, %dv = attention_grad(%x0, %x1, %x2, %y, %x3, %sums, {settings})\nyield %dq, %dk, %dv"
    yield Row("attention_grad", label, [q, k, v, random(*batch, queries, width)], gradients, body=forward + backward)


ROWS = [
    *attentions("heads", (2, 3), 5, 5, 8, 8),
    *attentions("causal", (2,), 6, 6, 8, 16, causal=True),
    *attentions("causal with more keys", (), 3, 7, 4, 5, causal=True),
    *attentions("causal with more queries", (2, 1, 2), 7, 3, 8, 8, causal=True),
    *attentions("one query", (2,), 1, 9, 3, 2),
    *attentions("one element", (), 1, 1, 1, 1),
    *attentions("no batch", (0, 2), 3, 4, 8, 8),
    *attentions("no queries", (2,), 0, 4, 8, 8),
    *attentions("no keys", (2,), 3, 0, 8, 8, causal=True),
    *attentions("no size", (2,), 3, 4, 0, 2),
    *attentions("no width", (2,), 3, 4, 2, 0),
]
