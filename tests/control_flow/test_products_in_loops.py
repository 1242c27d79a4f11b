"""Products whose weights are packed once for all trips, and whose gradients are added in place."""

import numpy as np
import pytest

import eddy

TRIPS = 4


def recurrence(h, w, transposed):
    w = w.T if transposed else w
    return eddy.fori_loop(0, TRIPS, lambda i, h: eddy.tanh((h @ w)[:, : h.shape[1]]), h)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("rows", "inner", "columns"), [(13, 40, 64), (32, 150, 193), (50, 300, 321), (197, 64, 260)])
def test_a_loop_gives_the_bits_of_its_trips_one_by_one(client, rows, inner, columns, dtype, transposed):
    rng = np.random.default_rng(0)
    h, w = rng.normal(size=(rows, inner)).astype(dtype), (rng.normal(size=(inner, columns)) / inner**0.5).astype(dtype)
    inputs = {"h": h, "w": w.T.copy() if transposed else w}
    specs = {name: eddy.Spec(x.dtype, x.shape) for name, x in inputs.items()}
    (looped,) = client.load(eddy.trace(lambda h, w: recurrence(h, w, transposed), specs)).run(inputs)

    trip = client.load(eddy.trace(lambda h, w: eddy.tanh((h @ (w.T if transposed else w))[:, :inner]), specs))
    wanted = h.astype("float64")
    for _ in range(TRIPS):
        (inputs["h"],), wanted = trip.run(inputs), np.tanh((wanted @ w)[:, :inner])
    np.testing.assert_allclose(looped, wanted, atol=1e-5 if dtype == "float32" else 1e-13)
    np.testing.assert_array_equal(looped, inputs["h"])


def test_weights_that_an_outer_loop_changes_are_packed_again(client):
    def f(h, w):
        return eddy.fori_loop(0, 3, lambda i, state: (recurrence(*state, True), state[1] * 0.5), (h, w))[0]

    rng = np.random.default_rng(1)
    h, w = rng.normal(size=(16, 64)), rng.normal(size=(64, 64)) / 4
    specs = {"h": eddy.Spec("f64", h.shape), "w": eddy.Spec("f64", w.shape)}
    (got,) = client.load(eddy.trace(f, specs)).run({"h": h, "w": w})
    for trip in range(3 * TRIPS):
        h = np.tanh(h @ w.T * 0.5 ** (trip // TRIPS))
    np.testing.assert_allclose(got, h, atol=1e-13)
