"""The functions that the client composes of several ops: values against NumPy, and gradients against PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import eddy
from eddy import Spec

X = np.random.default_rng(0).integers(-3, 4, (2, 3, 4)) / 2
SPECIAL = np.array([-np.inf, -1e300, -2.0, -0.0, 0.0, 1e-300, 2.0, 1e300, np.inf, np.nan])

# Each takes Eddy or NumPy, and X.
FUNCTIONS = {
    "arange": lambda xp, x: (xp.arange(x.shape[2]), xp.arange(x.shape[2], -3, -2), xp.arange(5, x.shape[0])),
    "arange of floats": lambda xp, x: (xp.arange(0.5, xp.max(x) + 1, 0.3), xp.arange(0, 1, 0.1, dtype=xp.float64)),
    "linspace": lambda xp, x: [
        xp.linspace(xp.min(x), 3, n, endpoint=end) for n in (0, 1, x.shape[2]) for end in (True, False)
    ],
    "eye": lambda xp, x: (xp.eye(x.shape[1], dtype=xp.int32), xp.eye(2, x.shape[2], k=1, dtype=xp.bool)),
    "full": lambda xp, x: (xp.full(x.shape, 7), xp.full_like(x, 0.1), xp.ones_like(x > 0), xp.zeros(0, dtype=xp.int8)),
    "asarray": lambda xp, x: (xp.asarray([x[0], x[1]]), xp.asarray([1.9, -1.9], dtype=xp.int32)),
    "triangles": lambda xp, x: (xp.tril(x), xp.triu(x, k=1), xp.tril(x > 0, k=-1)),
    "meshgrid": lambda xp, x: (*xp.meshgrid(x[0, 0], x[0, :, 0], x[:, 0, 0]), *xp.meshgrid(x[0, 0], indexing="ij")),
    "clip": lambda xp, x: (xp.clip(x, -1, 0.5), xp.clip(x, max=x[0]), xp.clip(x, min=x[1, 0]), xp.clip(x, 0, xp.nan)),
    "logarithms": lambda xp, x: (xp.log2(x + 2), xp.log10(x + 2), xp.reciprocal(x + 2), xp.square(x), x**2, +x),
    "logic": lambda xp, x: (xp.logical_and(x, x[0]), xp.logical_or(x > 0, x[0]), xp.logical_xor(x, 1), ~(x > 0)),
    "reflected": lambda xp, x: (2**x, 1 - x, 3 // (x + 2), 3 % (x + 2), np.ones((5, 3)) @ x, np.ones(4) < x),
    "broadcast_arrays": lambda xp, x: xp.broadcast_arrays(x[:, :1], x[0], x[0, 0, 0]),
    "axes": lambda xp, x: (xp.moveaxis(x, (0, 1), (-1, 0)), xp.expand_dims(x, axis=-2), xp.squeeze(x[:1], axis=0)),
    "joins": lambda xp, x: (xp.stack([x, -x], axis=-1), xp.concat([x, x[0]], axis=None), xp.concat([x, x[:1] > 0])),
    "unstack": lambda xp, x: xp.unstack(xp.reshape(x, (-1, 2)), axis=1),
    "flip": lambda xp, x: (xp.flip(x), xp.flip(x, axis=1), xp.flip(x[:0])),
    "roll": lambda xp, x: (xp.roll(x, 5), xp.roll(x, (1, -6), axis=(0, 2)), xp.roll(x[:0], 1, axis=(0, 1))),
    "tile": lambda xp, x: (xp.tile(x, (2, 1)), xp.tile(x[0, 0], (2, 0, 3))),
    "repeat": lambda xp, x: (xp.repeat(x, 2), xp.repeat(x, x.shape[0], axis=1), xp.repeat(x, [2, 0, 1], axis=1)),
    "pad": lambda xp, x: (xp.pad(x, 1), xp.pad(x, (0, 2), constant_values=7), xp.pad(x[0], [(1, 0), (0, 2)])),
    "take": lambda xp, x: (xp.take(x, [3, -1]), xp.take(x, [[1], [0]], axis=-1)),
    "sums": lambda xp, x: (xp.sum(x > 0, axis=(2, 0)), xp.sum(x, axis=()), xp.count_nonzero(x, axis=1, keepdims=True)),
    "all and any": lambda xp, x: (xp.all(x, axis=0), xp.any(x > 1, axis=(1, 2)), xp.all(x[:0]), xp.any(x[:0])),
    "spread": lambda xp, x: (xp.var(x), xp.std(x, axis=(0, 2), correction=1, keepdims=True), xp.std(x * 0)),
    "running": lambda xp, x: (
        xp.cumulative_sum(x, axis=1, include_initial=True),
        xp.cumulative_prod(x[0, 0], include_initial=True),
    ),
    "diff": lambda xp, x: (xp.diff(x, n=2), xp.diff(x, axis=0, prepend=x, append=x[:1]), xp.diff(x > 0, n=5)),
    "positions": lambda xp, x: (xp.argmax(x), xp.argmin(x, keepdims=True), xp.argmax(x, axis=-2)),
    "nonzero": lambda xp, x: (*xp.nonzero(x), *xp.nonzero(x > 9), *xp.nonzero(x[:, :0])),
    "searchsorted": lambda xp, x: (
        xp.searchsorted(xp.sort(x[0, 0]), x),
        xp.searchsorted(x[0, 0], x, side="right", sorter=xp.argsort(x[0, 0])),
        xp.searchsorted(x[0, 0, :0], x),
    ),
    "unique": lambda xp, x: (*xp.unique_all(x), *xp.unique_all(x[:0]), xp.sort(xp.unique_values(x))),
    "products": lambda xp, x: (
        xp.tensordot(x, x[0]),
        xp.tensordot(x, x, axes=([2, 0], [2, 0])),
        xp.tensordot(x[0, 0], x[0], axes=0),
        xp.vecdot(x, x[0], axis=-2),
        x[0].T @ x,
    ),
}


def assert_matches_numpy(client, function, x, dynamic):
    shape = [None if dynamic else size for size in x.shape]
    results = client.load(eddy.trace(lambda x: function(eddy, x), {"x": Spec("f64", shape)})).run({"x": x})
    with np.errstate(all="ignore"):
        expected = function(np, x)
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-12, atol=1e-305, strict=True)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_match_numpy(client, name, dynamic):
    assert_matches_numpy(client, FUNCTIONS[name], X, dynamic)


def test_infinities_nans_and_signed_zeros_match_numpy(client):
    def function(xp, x):
        pairs = [f(x[:, None], x) for f in (xp.hypot, xp.logaddexp, xp.copysign)]
        sides = [xp.searchsorted(x, x, side=side) for side in ("left", "right")]
        return *pairs, *sides, xp.clip(x[:, None], min=x), xp.isinf(x), xp.signbit(xp.copysign(0.0, x))

    assert_matches_numpy(client, function, SPECIAL, dynamic=False)


W = np.random.default_rng(1).normal(size=(4, 2, 2, 3))
TORCH_W = torch.tensor(W)
IMAGES = np.random.default_rng(2).normal(size=(2, 4, 5, 6))
AGAINST_TORCH = {
    "clip at its bounds": (X, lambda x: eddy.clip(x, -1, 0.5), lambda x: torch.clamp(x, -1, 0.5)),
    "logaddexp at ties": (X, lambda x: eddy.logaddexp(x, x[0, 0]), lambda x: torch.logaddexp(x, x[0, 0])),
    "hypot": (X, lambda x: eddy.hypot(x, x[0] + 2), lambda x: torch.hypot(x, x[0] + 2)),
    "copysign": (X, lambda x: eddy.copysign(x, x[0] - 0.1), lambda x: torch.copysign(x, x[0] - 0.1)),
    "std of equal elements": (X, lambda x: eddy.std(x, axis=0), lambda x: torch.std(x, 0, correction=0)),
    "mask": (X, lambda x: x[x > 0], lambda x: x[x > 0]),
    "conv1d": (
        IMAGES,
        lambda x: eddy.conv1d(x[:, :, 0], W[:, :, 0], 2, 1, 2, 2),
        lambda x: F.conv1d(x[:, :, 0], TORCH_W[:, :, 0], None, 2, 1, 2, 2),
    ),
    "same padding": (
        IMAGES,
        lambda x: eddy.conv2d(x, W, padding="same", groups=2),
        lambda x: F.conv2d(F.pad(x, (1, 1, 0, 1)), TORCH_W, groups=2),
    ),
    "conv_transpose2d": (
        IMAGES,
        lambda x: eddy.conv_transpose2d(x, W, (2, 3), 1, output_padding=(1, 0), dilation=2, groups=2),
        lambda x: F.conv_transpose2d(x, TORCH_W, None, (2, 3), 1, (1, 0), 2, 2),
    ),
    "conv_transpose1d": (
        IMAGES,
        lambda x: eddy.conv_transpose1d(x[:, :, 0], W[:, :, 0], 2),
        lambda x: F.conv_transpose1d(x[:, :, 0], TORCH_W[:, :, 0], stride=2),
    ),
    "max_pool1d": (IMAGES, lambda x: eddy.max_pool1d(x[0], 3, 2, 1), lambda x: F.max_pool1d(x[0], 3, 2, 1)),
    "avg_pool2d": (IMAGES, lambda x: eddy.avg_pool2d(x, (2, 3)), lambda x: F.avg_pool2d(x, (2, 3))),
}


@pytest.mark.parametrize("name", AGAINST_TORCH)
def test_values_and_gradients_match_pytorch(client, name):
    x, ours, theirs = AGAINST_TORCH[name]
    leaf = torch.tensor(x, requires_grad=True)
    expected = theirs(leaf)
    cotangent = np.random.default_rng(3).normal(size=expected.shape)
    expected.backward(torch.tensor(cotangent))
    split = client.load(eddy.trace(ours, {"x": Spec("f64", [None] * x.ndim)})).split(wrt=["x"])
    (value,), gradients = split.value_and_grad({"x": x}, [cotangent])
    np.testing.assert_allclose(value, expected.detach().numpy(), atol=1e-12, strict=True)
    np.testing.assert_allclose(gradients["x"], leaf.grad.numpy(), atol=1e-12, strict=True)


def test_a_switch_takes_its_default_outside_its_branches(client):
    program = eddy.trace(lambda i: eddy.switch(i, [lambda: 10, lambda: 11], default=lambda: i), {"i": Spec("i32")})
    loaded = client.load(program)
    assert [loaded.run({"i": i})[0] for i in (-1, 0, 1, 2)] == [-1, 10, 11, 2]
