"""Sizes and layouts at which a device cuts up its work, or chooses another kernel.

The operands are small whole numbers, so that sums are exact in any order and results must equal NumPy's.
"""

import numpy as np
import pytest
import torch

import eddy

from .single_op import numpy_dtype

# Each makes a view, with the same call for NumPy and for Eddy.
VIEWS = {
    "row-major": lambda xp, x: x,
    "transposed": lambda xp, x: xp.permute_dims(x, tuple(reversed(range(x.ndim)))),
    "misaligned": lambda xp, x: x[..., 1:],
    "backwards": lambda xp, x: x[::-1, ..., ::-2],
    "repeated": lambda xp, x: xp.broadcast_to(x[:1], x.shape),
}


def whole_numbers(shape, dtype="f32", limit=4, seed=0):
    return np.random.default_rng(seed).integers(-limit, limit + 1, shape).astype(numpy_dtype(dtype))


def run(client, function, *inputs):
    named = {f"x{i}": x for i, x in enumerate(inputs)}
    specs = {name: eddy.Spec(x.dtype, [None] * x.ndim) for name, x in named.items()}
    return client.load(eddy.trace(lambda **xs: function(*xs.values()), specs)).run(named)


def assert_as_numpy(client, function, *inputs):
    """`function(xp, *inputs)` returns a tuple. NumPy computes floats in f64, and rounds once."""
    wanted = function(np, *(x if x.dtype.kind in "iub" else x.astype(np.float64) for x in inputs))
    for i, (got, exact) in enumerate(zip(run(client, lambda *xs: function(eddy, *xs), *inputs), wanted, strict=True)):
        np.testing.assert_array_equal(got.astype(np.float64), exact.astype(got.dtype).astype(np.float64), f"result {i}")


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(("dtype", "shape"), [("f32", (515, 517)), ("bf16", (3, 37, 70)), ("i8", (2, 19, 3, 67))])
def test_elementwise_ops_and_copies_take_any_layout(client, view, dtype, shape):
    def function(xp, x):
        x = VIEWS[view](xp, x)
        return x, x * x - x[0], xp.concat([x + 1, x - 1], axis=-1)

    assert_as_numpy(client, function, whole_numbers(shape, dtype))


def test_a_view_may_have_many_axes_that_do_not_join(client):
    def function(xp, x):
        x = VIEWS["transposed"](xp, x)
        return x, x * x + 1, xp.sum(x * x, axis=-1), xp.max(x, axis=(1, 4, 9))

    assert_as_numpy(client, function, whole_numbers((2, 3) * 5))


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    ("dtype", "shape", "axis"),
    [
        ("f32", (3, 40_003), 1),
        ("f32", (9001, 70), 1),
        ("f32", (5003, 37), 0),
        ("f32", (300, 301), None),
        ("f64", (3, 700, 130), 1),
        ("bf16", (9, 50, 7, 33), (0, 2, 3)),
        ("i32", (40, 2, 5, 90), (0, 2)),
    ],
)
def test_reductions_take_any_layout(client, view, dtype, shape, axis):
    def function(xp, x):
        x = VIEWS[view](xp, x)
        return xp.sum(x, axis=axis), xp.sum(x * x, axis=axis), xp.max(x - x[0], axis=axis)

    assert_as_numpy(client, function, whole_numbers(shape, dtype))


@pytest.mark.parametrize(("shape", "axis"), [((2, 50_001), 1), ((5003, 37), 0)])
def test_argmax_finds_the_first_of_ties_and_of_nans_that_lie_far_apart(client, shape, axis):
    x = whole_numbers(shape, limit=3000)
    np.moveaxis(x, axis, 1)[1, [4000, 4900]] = np.nan
    assert_as_numpy(client, lambda xp, x: (xp.argmax(x, axis=axis), xp.argmin(x, axis=axis)), x)


@pytest.mark.parametrize("dtype", ["f32", "i32"])
@pytest.mark.parametrize(("shape", "axis"), [((2, 70_001), 1), ((3001, 5), 0), ((3, 45, 7), 1), ((300, 33), 1)])
def test_running_sums_carry_over_long_lines(client, dtype, shape, axis):
    x = whole_numbers(shape, dtype)
    for exclusive in (False, True):
        for reverse in (False, True):
            settings = f"axis = {axis}, exclusive = {exclusive}, reverse = {reverse}".lower()
            program = f"eddy 1 (%x: {dtype}{list(shape)}) {{ %y = cumulative_sum(%x, {settings}) yield %y }}"
            flip = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
            wanted = flip(np.cumsum(flip(x), axis)) - exclusive * x
            np.testing.assert_array_equal(client.load(program).run({"x": x})[0], wanted)


@pytest.mark.parametrize(("shape", "axis"), [((2, 5001), 1), ((700, 3), 0), ((90, 100), 1), ((3, 256), 1), ((513,), 0)])
def test_sorts_are_stable_over_long_lines(client, shape, axis):
    x = whole_numbers(shape, limit=100)
    up, down, top = run(
        client,
        lambda x: (
            eddy.argsort(x, axis=axis),
            eddy.argsort(x, axis=axis, descending=True),
            eddy.top_k(eddy.moveaxis(x, axis, -1), 40)[1],
        ),
        x,
    )
    np.testing.assert_array_equal(up, np.argsort(x, axis, stable=True))
    np.testing.assert_array_equal(down, np.argsort(-x, axis, stable=True))
    np.testing.assert_array_equal(top, np.moveaxis(down, axis, -1)[..., :40])


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_a_scatter_applies_repeated_updates_in_their_order(client, dtype):
    rng = np.random.default_rng(0)
    x, updates = (rng.normal(size=(3, rows, 9)).astype(numpy_dtype(dtype)) for rows in (50, 1500))
    index = rng.integers(-50, 50, 1500)
    taken, added, replaced = run(
        client, lambda x, u, i: (x[:, i], x.at[:, i].add(u), x.at[:, i].set(u)), x, updates, index
    )
    sums, lasts = x.copy(), x.copy()
    for position, row in enumerate(index):
        sums[:, row] += updates[:, position]
        lasts[:, row] = updates[:, position]
    np.testing.assert_equal((taken, added, replaced), (x[:, index], sums, lasts))


@pytest.mark.parametrize("use", [lambda x, i, j: x[:, i, j], lambda x, i, j: x.at[:, i, j].add(1.0)])
@pytest.mark.parametrize("bad", [7, -(2**62) - 5])
def test_of_many_indices_out_of_range_the_first_is_named(client, use, bad):
    i, j = np.zeros((2, 3000), np.int64)
    j[[1200, 1201, 2900]] = bad, 8, -9
    with pytest.raises(eddy.OutOfRangeError, match=f"index {bad} is out of range for axis 2 of size 7"):
        run(client, use, np.zeros((2, 5, 7), np.float32), i, j)
    i[2999] = 5
    with pytest.raises(eddy.OutOfRangeError, match="index 5 is out of range for axis 1 of size 5"):
        run(client, use, np.zeros((2, 5, 7), np.float32), i, j)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64", "i32"])
def test_products_take_any_layout(client, view, dtype):
    def function(xp, a, b, batch):
        a, batch = VIEWS[view](xp, a), VIEWS[view](xp, batch)
        rows, terms = a.shape
        heads = xp.permute_dims(xp.reshape(b, (2, 48, 2, 48)), (0, 2, 1, 3))
        return (
            a @ b[:terms, :45],
            b[1:40, 3 : rows + 3] @ a,
            xp.matrix_transpose(a) @ a,
            batch @ xp.matrix_transpose(batch),
            heads @ xp.matrix_transpose(heads),
            heads[0, 0] @ heads,
        )

    assert_as_numpy(client, function, *(whole_numbers(shape, dtype) for shape in [(72, 88), (96, 96), (3, 50, 56)]))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_products_and_convolutions_use_every_bit_of_their_factors(client, dtype):
    x = np.full((1, 64, 8, 8), 1 + 2**-16, numpy_dtype(dtype))
    product, image = run(
        client,
        lambda x, w: (eddy.reshape(x, (64, 64)) @ w[..., 0, 0], eddy.conv2d(x, w)),
        x,
        np.ones((64, 64, 1, 1), x.dtype),
    )
    assert {*product.ravel().tolist(), *image.ravel().tolist()} == {64 + 2**-10}


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("settings", [{"padding": 1}, {"padding": 90, "stride": 45, "dilation": 2, "groups": 2}])
def test_convolution_and_its_gradients_take_any_layout_and_padding(client, dtype, settings):
    x, w = whole_numbers((2, 5, 6, 4), dtype, 2), whole_numbers((6, 4 // settings.get("groups", 1), 3, 2), dtype, 2)
    tensors = [torch.tensor(each.astype(np.float64), requires_grad=True) for each in (x, w)]
    y = torch.nn.functional.conv2d(tensors[0].permute(0, 3, 1, 2), tensors[1], **settings)
    dy = whole_numbers(y.shape, dtype, 2)
    wanted = [y.detach(), *torch.autograd.grad(y, tensors, torch.tensor(dy.astype(np.float64)))]

    def function(x, w, dy):
        y, pullback = eddy.vjp(lambda x, w: eddy.conv2d(eddy.permute_dims(x, (0, 3, 1, 2)), w, **settings), x, w)
        return y, *pullback(dy)

    for got, exact in zip(run(client, function, x, w, dy), wanted, strict=True):
        np.testing.assert_array_equal(got.astype(np.float64), exact.numpy())


def test_a_tensor_of_several_megabytes_comes_back_whole(client):
    x = np.random.default_rng(0).integers(0, 256, 3_333_333, np.uint8)
    np.testing.assert_array_equal(np.asarray(client.put(x)), x)
    np.testing.assert_array_equal(run(client, lambda x: x, x[:2_500_001])[0], x[:2_500_001])
