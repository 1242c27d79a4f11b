"""A fused group gives NumPy's result however its operands lie, at sizes on both sides of every tile's edge."""

import numpy as np
import pytest

import eddy

SIZES = [1, 2, 4, 5, 9, 31, 32, 33, 64, 100, 127, 128, 129, 300]


def random_view(rng, shape):
    """The shape of a tensor, and a function that makes of it a view that broadcasts to `shape`."""
    order = rng.permutation(len(shape))
    sizes = [1 if rng.random() < 0.15 else size for size in shape]
    steps = rng.choice([1, 1, 1, 1, 2, -1], len(shape))
    stored = [size * abs(step) + rng.choice([0, 0, 3]) for size, step in zip(sizes, steps, strict=True)]

    def view(e, x):
        x = e.permute_dims(x, tuple(np.argsort(order).tolist()))
        return x[tuple(slice(None, None, int(step)) for step in steps)][tuple(slice(size) for size in sizes)]

    return [stored[axis] for axis in order], view


@pytest.mark.parametrize("seed", range(120))
def test_operands_in_any_layout(load, seed):
    rng = np.random.default_rng(seed)
    shape = rng.permutation([*rng.choice(SIZES, 2), *rng.choice(SIZES[:5], seed % 2)]).tolist()
    shapes, views = zip(*(random_view(rng, shape) for _ in "abc"), strict=True)
    dtype = rng.choice(["f4", "f8"])
    inputs = {name: rng.normal(size=size).astype(dtype) for name, size in zip("abc", shapes, strict=True)}

    def formulas(e, a, b, c):
        a, b, c = (view(e, x) for view, x in zip(views, (a, b, c), strict=True))
        return [(a + b,), (a + b * 2 - c,), (e.tanh(a + b) * c, a * b), (e.max(e.tanh(a) + b, axis=-1),)][seed // 2 % 4]

    loaded = load(lambda a, b, c: formulas(eddy, a, b, c), inputs)
    for tier in ["interpreted", "compiled"]:
        for got, wanted in zip(loaded.run(inputs, tier=tier), formulas(np, **inputs), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("size", SIZES)
def test_a_matrix_beside_a_transposed_one(load, size):
    inputs = dict(zip("xy", np.random.default_rng(size).normal(size=(2, size, size)), strict=True))
    (got,) = load(lambda x, y: eddy.tanh(x + y.T), inputs).run(inputs)
    np.testing.assert_allclose(got, np.tanh(inputs["x"] + inputs["y"].T), rtol=1e-14)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shape", [(3, 4), (1, 9), (9, 1), (0, 5), (40, 70), (300, 300), (5, 7, 33)], ids=str)
def test_the_parts_of_a_concat_are_made_in_place(client, shape, transposed):
    x, y = np.random.default_rng(0).integers(-9, 9, (2, *shape)).astype("f4")
    inputs = {"x": x, "y": np.ascontiguousarray(y.T) if transposed else y}
    sizes = list("abc"[: len(shape)])
    specs = {"x": eddy.Spec("f32", sizes), "y": eddy.Spec("f32", sizes[::-1] if transposed else sizes)}
    for axis in range(len(shape)):

        def formulas(e, x, y, axis=axis):
            y = e.permute_dims(y, tuple(reversed(range(len(shape))))) if transposed else y
            shared = x * x
            return e.concat([shared + 1, e.abs(y), shared - x], axis=axis), shared > 4

        loaded = client.load(eddy.trace(lambda x, y: formulas(eddy, x, y), specs))
        for tier in ["interpreted", "compiled"]:
            np.testing.assert_equal(loaded.run(inputs, tier=tier, profile=True), formulas(np, **inputs))
            assert any(row.op.endswith("+concat") for row in client.last_profile.rows)


def test_a_compiled_loop_joins_small_parts(client):
    def f(x):
        return eddy.fori_loop(0, 9, lambda t, x: eddy.concat([x[2:] + 1, x[:2] * 2]), x)

    wanted = x = np.arange(4.0)
    for _ in range(9):
        wanted = np.concat([wanted[2:] + 1, wanted[:2] * 2])
    loaded = client.load(eddy.trace(f, {"x": eddy.Spec("f64", [4])}))
    for tier in ["interpreted", "compiled"]:
        np.testing.assert_equal(loaded.run({"x": x}, tier=tier), (wanted,))
