"""A reduction that is fused with the ops before it has the bits of one that is not."""

import numpy as np
import pytest

import eddy

SHAPES = [(7,), (5000,), (70000,), (3, 4), (300, 5), (41, 70), (3, 9000), (2, 33, 65), (6, 1), (0, 70), (70, 0)]


@pytest.mark.parametrize("kept", [False, True])
@pytest.mark.parametrize("reduce", ["sum", "max"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_last_axes_are_reduced_as_they_are_made(client, load, shape, reduce, kept):
    rng = np.random.default_rng(0)
    x, row = rng.normal(size=shape).astype("f4"), rng.normal(size=shape[-1:]).astype("f4")
    for first in range(len(shape)):
        axes = tuple(range(first, len(shape)))
        for view, other in [(lambda x: x, x * 2), (lambda x: x, row), (lambda x: eddy.flip(x, axis=-1), row)]:

            def made(x, other, view=view):
                return eddy.exp(view(x)) * other + 1

            def reduced(y, axes=axes):
                return getattr(eddy, reduce)(y, axis=axes, keepdims=kept)

            def whole(x, other):
                return (reduced(y := made(x, other)), y)[: 1 + kept]

            inputs = {"x": x, "other": other}
            (y,) = load(made, inputs).run(inputs)
            (wanted,) = load(reduced, {"y": y}).run({"y": y})
            exact = (
                y.astype("f8").sum(axes, keepdims=kept)
                if reduce == "sum"
                else y.max(axes, keepdims=kept, initial=-np.inf)
            )
            np.testing.assert_allclose(wanted, exact, rtol=1e-5, atol=1e-4)
            for tier in ["interpreted", "compiled"]:
                got = load(whole, inputs).run(inputs, tier=tier, profile=True)
                np.testing.assert_equal(got, (wanted, y)[: 1 + kept])
                assert any(entry.op.endswith(f"+{reduce}") for entry in client.last_profile.rows)


def test_what_is_only_reduced_takes_no_memory(client, load):
    inputs = {"a": np.arange(1000.0), "b": np.arange(2000.0)}
    (got,) = load(lambda a, b: eddy.min(eddy.abs(a[:, None] - b * 3), axis=1), inputs).run(inputs, profile=True)
    np.testing.assert_array_equal(got, np.arange(1000) % 3 > 0)
    assert sum(row.allocated_bytes for row in client.last_profile.rows) < 100_000


def test_a_square_has_the_same_bits_by_every_route(load):
    inputs = {"x": np.random.default_rng(1).normal(size=5000), "two": np.full(5000, 2.0)}
    outputs = load(lambda x, two: (x**two, x ** two[0], x**2), inputs).run(inputs)
    np.testing.assert_equal(outputs, (inputs["x"] * inputs["x"],) * 3)
