"""What `eddy.attention` adds to its op, and what the op refuses. The op's values are in attention_rows.py."""

import math

import numpy as np
import pytest
import torch

import eddy
from eddy import Spec

from .attention_rows import attend
from .single_op import assert_matches, narrowed, random, widened

SEEN = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 0, 0, 1, 1]], bool)
BIAS = np.where(SEEN, np.arange(5) / 4, -math.inf)
OPTIONS = {
    "default scale": ({}, {}),
    "scale": ({"scale": -2, "causal": True}, {"scale": -2, "is_causal": True}),
    "scale as a tensor": ({"scale": np.array(0.25)}, {"scale": 0.25}),
    "bool mask": ({"mask": SEEN}, {"attn_mask": torch.tensor(SEEN)}),
    "additive mask": ({"mask": BIAS}, {"attn_mask": torch.tensor(BIAS)}),
    "mask of keys": ({"mask": SEEN[0]}, {"attn_mask": torch.tensor(SEEN[:1])}),
    "mask and causal": ({"mask": SEEN, "causal": True}, {"attn_mask": torch.tensor(SEEN).tril()}),
}


def made(dtype, **shapes):
    rng = np.random.default_rng(0)
    return {name: random(*shape).make(dtype, rng) for name, shape in shapes.items()}


def specs(dtype, inputs, static=True):
    return {name: Spec(dtype, x.shape if static else [None] * x.ndim) for name, x in inputs.items()}


@pytest.mark.parametrize(("dtype", "static"), [("f64", True), ("f64", False), ("f16", True), ("bf16", False)])
@pytest.mark.parametrize("case", OPTIONS)
def test_options_and_batches_that_broadcast_match_pytorch(client, case, dtype, static):
    ours, theirs = OPTIONS[case]
    inputs = made(dtype, q=(2, 4, 3, 8), k=(2, 1, 5, 8), v=(4, 5, 16), dy=(2, 4, 3, 16))
    q, k, v, dy = widened(inputs).values()
    y = attend(q, k, v, **theirs)

    def function(q, k, v, dy):
        y, pullback = eddy.vjp(lambda *qkv: eddy.attention(*qkv, **ours), q, k, v)
        return y, *pullback(dy)

    got = client.load(eddy.trace(function, specs(dtype, inputs, static))).run(inputs)
    assert_matches(list(got), narrowed([y, *torch.autograd.grad(y, (q, k, v), dy)], dtype))


def value_and_gradients(client, dtype, inputs, causal):
    """Ours and PyTorch's. The sizes are static, as a GPU's fused kernel needs that of a head to be."""

    def function(q, k, v, dy):
        y, pullback = eddy.vjp(lambda *qkv: eddy.attention(*qkv, causal=causal), q, k, v)
        return y, *pullback(dy)

    q, k, v, dy = widened(inputs).values()
    y = attend(q, k, v, is_causal=causal)
    got = client.load(eddy.trace(function, specs(dtype, inputs))).run(inputs)
    return list(got), narrowed([y, *torch.autograd.grad(y, (q, k, v), dy)], dtype)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys", "size"), [(256, 256, 64), (131, 70, 128), (70, 131, 24), (1, 40, 64)])
def test_lengths_within_and_across_the_tiles_of_a_gpu_match_pytorch(client, queries, keys, size, causal, dtype):
    inputs = made(dtype, q=(1, 2, queries, size), k=(1, 2, keys, size), v=(1, 2, keys, size), dy=(1, 2, queries, size))
    assert_matches(*value_and_gradients(client, dtype, inputs, causal))


@pytest.mark.parametrize("causal", [False, True])
def test_scores_far_below_zero_have_finite_gradients(client, causal):
    """A kernel that filled up its last tile of keys with scores of 0 would give them infinite weights."""
    inputs = made("bf16", q=(2, 9, 64), k=(2, 7, 64), v=(2, 7, 64), dy=(2, 9, 64))
    inputs["q"][..., 0], inputs["k"][..., 0] = 32, -32
    got, wanted = value_and_gradients(client, "bf16", inputs, causal)
    assert all(np.isfinite(x.astype(np.float32)).all() for x in got)
    assert_matches(got[0], wanted[0])


@pytest.mark.parametrize("dtype", ["f64", "f16"])
def test_second_derivative_matches_pytorch(client, dtype):
    inputs = made(dtype, x=(2, 4, 8))
    x = widened(inputs["x"])
    (slope,) = torch.autograd.grad(attend(x, x / 2, x, is_causal=True).sin().sum(), x, create_graph=True)
    wanted = narrowed(torch.autograd.grad((slope**2).sum(), x)[0], dtype)

    def steepness(x):
        return eddy.sum(eddy.grad(lambda x: eddy.sum(eddy.sin(eddy.attention(x, x / 2, x, causal=True))))(x) ** 2)

    nested = eddy.trace(lambda x: eddy.grad(steepness)(x), specs(dtype, inputs))
    assert_matches(client.load(nested).run(inputs)[0], wanted)
    _, gradients = client.load(eddy.trace(steepness, specs(dtype, inputs))).split(["x"]).value_and_grad(inputs)
    assert_matches(gradients["x"], wanted)


@pytest.mark.parametrize(
    ("shapes", "options", "complaint"),
    [
        ([(4,), (5, 4), (5, 2)], {}, "rank 2 or more"),
        ([(3, 4), (5, 6), (5, 2)], {}, "k must have shape"),
        ([(3, 4), (5, 4), (6, 2)], {}, "v must have shape"),
        ([(2, 3, 4), (3, 5, 4), (3, 5, 2)], {}, "do not broadcast"),
        ([(3, 4), (5, 4), (5, 2)], {"mask": SEEN.T}, "does not broadcast"),
        ([(3, 4), (5, 4), (5, 2)], {"mask": SEEN.astype(np.int64)}, "bools or floats"),
        ([(3, 4), (5, 4), (5, 2)], {"scale": [1.0, 2.0]}, "must be a scalar"),
    ],
)
def test_tracing_refuses_what_does_not_fit(shapes, options, complaint):
    inputs = {name: Spec("f32", shape) for name, shape in zip("qkv", shapes, strict=True)}
    with pytest.raises(eddy.TraceError, match=complaint):
        eddy.trace(lambda q, k, v: eddy.attention(q, k, v, **options), inputs)


FITTING = {"q": (2, 3, 8), "k": (2, 5, 8), "v": (2, 5, 8), "y": (2, 3, 8), "dy": (2, 3, 8), "sums": (2, 3)}


@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize(
    ("name", "shape", "complaint"),
    [
        ("k", (1, 5, 8), "batch sizes"),
        ("v", (1, 5, 8), "batch sizes"),
        ("k", (2, 5, 16), "sizes of a query and of a key"),
        ("v", (2, 1, 8), "numbers of keys and of values"),
        ("y", (2, 1, 8), "y must have"),
        ("dy", (2, 1, 8), "dy must have"),
        ("sums", (1, 3), "logsumexp must have"),
    ],
)
def test_the_server_refuses_shapes_that_do_not_fit(client, name, shape, complaint, static):
    inputs = made("f16", **FITTING | {name: shape})
    inputs["sums"] = inputs["sums"].astype(np.float32)
    arguments = ", ".join(
        f"%{name}: f{8 * x.itemsize}[{', '.join(str(size) if static or size >= 8 else '?' for size in x.shape)}]"
        for name, x in inputs.items()
    )
    body = "%dq, %dk, %dv = attention_grad(%q, %k, %v, %y, %dy, %sums, scale = f32[] 1)\nyield %dq, %dk, %dv"
    # Where the op is expanded, it is a `check` that compares the sizes of a call.
    with pytest.raises((eddy.InvalidArgumentError, eddy.FailedPreconditionError), match=complaint):
        client.load(f"eddy 1 ({arguments}) {{\n{body}\n}}").run(inputs)
