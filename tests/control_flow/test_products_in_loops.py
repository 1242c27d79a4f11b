"""Products in loops: weights are packed once, and the work of many trips is done together, with no change of bits."""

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


def static(inputs):
    return {name: eddy.Spec(x.dtype, x.shape) for name, x in inputs.items()}


ORDERS = {
    "up": np.arange(230),
    "down": np.arange(-1, -231, -1),
    "jumps": np.arange(230) // 7 * 31 % 200 + np.arange(230) % 7,
}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((230, 70), 0), ((70, 230), 1), ((230, 3, 70), 0), ((13, 230, 70), 1)])
def test_rows_that_are_multiplied_ahead_have_their_own_bits(client, shape, axis, transposed, order):
    rng = np.random.default_rng(2)
    inputs = {
        "xs": rng.normal(size=shape).astype("f4"),
        "w": rng.normal(size=(90, 70) if transposed else (70, 90)).astype("f4"),
        "order": order,
    }

    def run(row):
        def f(xs, w, order):
            return eddy.scan(
                lambda _, t: (None, row(xs[:, t] if axis else xs[t]) @ (w.T if transposed else w)), None, order
            )[1]

        (products,) = client.load(eddy.trace(f, static(inputs))).run(inputs, profile=True)
        return products, {entry.op for entry in client.last_profile.rows}

    (ahead, ops), (alone, plain_ops) = run(lambda x: x), run(lambda x: -x)
    assert ("matmul_row" in ops - plain_ops) == (client.info().device == "cpu")
    np.testing.assert_array_equal(ahead, -alone)
    weights = inputs["w"].T if transposed else inputs["w"]
    np.testing.assert_allclose(ahead, np.moveaxis(inputs["xs"], axis, 0)[order].astype("f8") @ weights, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "rows", [[1] * 300, [3] * 101, [20] * 9, [1, 1, 5, 5, 5, 0, 2, 100, 1, 130, 1, 1]], ids=lambda rows: str(rows[:3])
)
def test_a_weights_gradient_has_the_bits_of_one_trip_after_another(client, rows, dtype):
    rng, ends = np.random.default_rng(3), np.cumsum([0, *rows])
    inputs = {"xs": rng.normal(size=(ends[-1], 83)), "gs": rng.normal(size=(ends[-1], 117)), "w": np.zeros((83, 117))}
    inputs = {name: x.astype(dtype) for name, x in inputs.items()} | {"ends": ends}

    def f(xs, gs, w, ends):
        def step(t, total):
            part = slice(ends[t], ends[t + 1])
            return eddy.cond(t % 5 != 3, lambda: total + eddy.sum(xs[part] @ w * gs[part]), lambda: total)

        return eddy.fori_loop(0, len(rows), step, eddy.zeros((), dtype))

    specs = {"x": eddy.Spec(dtype, ["n", 83]), "g": eddy.Spec(dtype, ["n", 117])}
    product, wanted, exact = client.load(eddy.trace(lambda x, g: x.T @ g, specs)), 0, 0
    for t in reversed(range(len(rows))):
        x, g = (inputs[name][ends[t] : ends[t + 1]] * (t % 5 != 3) for name in ["xs", "gs"])
        wanted, exact = wanted + product.run({"x": x, "g": g})[0], exact + x.T.astype("f8") @ g
    loaded = client.load(eddy.trace(f, static(inputs)))
    for budget in [None, 4000]:
        np.testing.assert_array_equal(loaded.split(["w"], budget).value_and_grad(inputs)[1]["w"], wanted)
    np.testing.assert_allclose(wanted, exact, atol=1e-3 if dtype == "float32" else 1e-11)


def test_what_is_done_ahead_leaves_room_for_the_programs_own_values():
    def f(xs, w):
        def step(t, total):
            total = sum((xs[t + k] @ w for k in range(400)), total)
            last = eddy.cond(t == 199, lambda: total, lambda: total[:0])
            return total + eddy.sum(eddy.cumulative_sum(eddy.broadcast_to(last * 0, (8000, last.shape[0])), axis=0))

        return eddy.fori_loop(0, 200, step, eddy.zeros((512,), "f32"))

    inputs = {"xs": np.ones((600, 96), "f4"), "w": np.ones((96, 512), "f4")}
    with eddy.connect(memory_limit=24 << 20, device="cpu") as client:
        (total,) = client.load(eddy.trace(f, static(inputs))).run(inputs)
    np.testing.assert_array_equal(total, np.full(512, 200 * 400 * 96))
