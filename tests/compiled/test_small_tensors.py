"""Loops over small tensors, which compiled code keeps in registers."""

import numpy as np
import pytest

import eddy
from eddy import Spec, TensorArray

TRIPS = 40


def static(inputs):
    return {name: Spec(np.asarray(x).dtype, np.shape(x)) for name, x in inputs.items()}


def in_both_tiers(client, function, inputs):
    """The outputs, which must have the same bits in both, and how many ops the compiled run did one at a time."""
    loaded = client.load(eddy.trace(function, static(inputs)))
    interpreted = loaded.run(inputs, tier="interpreted")
    compiled = loaded.run(inputs, tier="compiled", profile=True)
    for a, b in zip(interpreted, compiled, strict=True):
        assert a.tobytes() == b.tobytes()
    return compiled, max(row.calls for row in client.last_profile.rows)


def at(x, index, value, add):
    if not isinstance(x, np.ndarray):
        return x.at[index].add(value) if add else x.at[index].set(value)
    x = x.copy()
    x[index] = x[index] + value if add else value
    return x


# Each takes NumPy or Eddy, a [3, 5] tensor, and a position from -3 to 2.
STEPS = {
    "arithmetic": lambda e, x, i: e.where(x > 0, x * x - 1, e.sqrt(e.abs(x)) / 3),
    "rows": lambda e, x, i: e.tanh(x) + e.sin(x) * e.exp(x) + e.atan2(x, x + 1) + e.abs(x) ** 1.5,
    "transpose": lambda e, x, i: e.reshape(x.T, (15,)),
    "broadcast": lambda e, x, i: x[:, None, :2] - x[None, :, 3:],
    "concat": lambda e, x, i: e.concat([x[:, :1], x[::-1], x[:, ::2]], axis=1),
    "row": lambda e, x, i: x[i],
    "column": lambda e, x, i: x[:, i],
    "element": lambda e, x, i: x[i, i + 1],
    "set row": lambda e, x, i: at(x, i, x[0] * 2, False),
    "add to column": lambda e, x, i: at(x, (slice(None), i), x[:, 4], True),
    "set element": lambda e, x, i: at(x, (1, i), x[0, 0], False),
    "add to slice": lambda e, x, i: at(x, (slice(1, 3), slice(4, 0, -2)), x[:2, :2], True),
    "sum": lambda e, x, i: e.sum(x * x),
    "sum of rows": lambda e, x, i: e.sum(x.T, axis=1, keepdims=True),
    "prod": lambda e, x, i: e.prod(x, axis=1),
    "max": lambda e, x, i: e.max(x, axis=0) - e.min(x),
    "any": lambda e, x, i: e.any(x > 1, axis=1),
    "product": lambda e, x, i: x.T @ x,
    "dot": lambda e, x, i: x @ x[0] + x[1] @ x[2],
    "batch": lambda e, x, i: x[:, :, None] @ x[:, None, :4],
    "integers": lambda e, x, i: (k := e.astype(x * 9, e.int64)) @ (k % 4 + k // 3).T,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_an_op_runs_in_registers_and_agrees_with_numpy(client, step, dtype):
    def f(xs, order):
        model = eddy.zeros_like(step(eddy, xs[0], 0))
        join = eddy.not_equal if model.dtype == eddy.bool else eddy.add
        return eddy.fori_loop(0, TRIPS, lambda t, total: join(total, step(eddy, xs[t], order[t])), model)

    rng = np.random.default_rng(0)
    xs, order = rng.normal(size=(TRIPS, 3, 5)).astype(dtype), rng.integers(-3, 3, TRIPS)
    (got,), calls = in_both_tiers(client, f, {"xs": xs, "order": order})
    wanted = np.sum([step(np, x, i) for x, i in zip(xs, order, strict=True)], axis=0)
    np.testing.assert_allclose(
        got, wanted % 2 if got.dtype == bool else wanted, rtol=500 * np.finfo(dtype).eps, atol=500 * np.finfo(dtype).eps
    )
    assert calls < TRIPS / 4


@pytest.mark.parametrize("bad", [3, -4, 2**61, -(2**63)])
@pytest.mark.parametrize("name", ["row", "element", "set row"])
def test_an_index_out_of_range_is_the_interpreters_error(client, name, bad):
    def f(x, order):
        return eddy.fori_loop(0, 3, lambda t, x: x + STEPS[name](eddy, x, order[t]), x)

    inputs, errors = {"x": np.ones((3, 5)), "order": np.array([2, -3, bad])}, []
    loaded = client.load(eddy.trace(f, static(inputs)))
    for tier in ["interpreted", "compiled"]:
        with pytest.raises(eddy.OutOfRangeError, match=f"index {bad} is out of range for axis 0 of size 3") as caught:
            loaded.run(inputs, tier=tier)
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


def test_integer_division_by_zero_in_one_element_is_an_error(client):
    inputs = {"k": np.array([5, 2, 7])}
    loaded = client.load(eddy.trace(lambda k: eddy.fori_loop(0, 4, lambda t, s: s + 9 // (k - t), k), static(inputs)))
    with pytest.raises(eddy.InvalidArgumentError, match="zero"):
        loaded.run(inputs, tier="compiled")


def test_small_tensors_pass_to_large_ops_and_back(client):
    def step(e, h, w, big):
        spread = e.broadcast_to(h.T[:, :, None], (4, 2, 50)) * big
        return e.tanh((h @ w)[:, :4] + e.sum(spread, axis=2).T + e.cumulative_sum(h, axis=1))

    rng = np.random.default_rng(1)
    inputs = {"h": rng.normal(size=(2, 4)), "w": rng.normal(size=(4, 40)) / 9, "big": rng.normal(size=(4, 2, 50)) / 99}
    (got,), _ = in_both_tiers(
        client, lambda h, w, big: eddy.fori_loop(0, 5, lambda t, h: step(eddy, h, w, big), h), inputs
    )
    for _ in range(5):
        inputs["h"] = step(np, **inputs)
    np.testing.assert_allclose(got, inputs["h"], atol=1e-14)


def test_state_changes_places_and_a_branch_may_forget_a_static_shape(client):
    def f(a, b, n):
        def step(t, state):
            a, b, grown = state
            grown = eddy.cond(t % 2 == 0, lambda: a * 2, lambda: eddy.concat([grown, b]))
            return b, a + 1, grown

        return eddy.fori_loop(0, n, step, (a, b, b))

    (a, b, grown), _ = in_both_tiers(client, f, {"a": np.array([1.0, 2]), "b": np.array([10.0, 20]), "n": 4})
    np.testing.assert_equal((a, b, grown), ([3, 4], [12, 22], [4, 6, 3, 4]))


@pytest.mark.parametrize("shape", [(1,), (3,), (2, 5), (8, 8)])
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_an_array_of_small_tensors_is_appended_to_and_read_back(client, shape, dtype):
    def f(xs):
        kept = eddy.fori_loop(0, 300, lambda t, a: a.append(xs[t] + xs[t]), TensorArray(xs.dtype, shape))
        return eddy.fori_loop(0, 300, lambda t, ys: ys.at[t].add(kept.read(299 - t)), xs), kept.stack()

    xs = np.random.default_rng(2).integers(-40, 40, (300, *shape)).astype(dtype)
    (summed, stacked), calls = in_both_tiers(client, f, {"xs": xs})
    np.testing.assert_equal((summed, stacked), (xs + 2 * xs[::-1], 2 * xs))
    assert calls < 300 / 4


def test_an_element_that_was_read_outlives_a_write_to_its_slot(client):
    def f(xs):
        array = TensorArray.unstack(xs)
        first = array.read(0)
        array, last = array.write(0, first * 10).pop()
        array = array.append(last + 1)
        return first, last, array.stack()

    outputs, _ = in_both_tiers(client, f, {"xs": np.array([[1, 2], [3, 4]])})
    np.testing.assert_equal(outputs, ([1, 2], [3, 4], [[10, 20], [4, 5]]))


@pytest.mark.parametrize("budget", [None, 12_000])
def test_the_gradient_of_a_small_linear_system_is_a_power_of_its_matrix(client, budget):
    rng, trips = np.random.default_rng(3), 1000
    inputs = {"m": np.linalg.qr(rng.normal(size=(3, 3)))[0], "x": rng.normal(size=3)}
    program = eddy.trace(lambda m, x: eddy.sum(eddy.fori_loop(0, trips, lambda t, x: m @ x, x)), static(inputs))
    split = client.load(program).split(["m", "x"], budget)
    _, interpreted = split.value_and_grad(inputs, tier="interpreted")
    _, compiled = split.value_and_grad(inputs, tier="compiled", profile=True)
    assert not any("matmul" in row.op for row in client.last_profile.rows)
    np.testing.assert_equal(compiled, interpreted)
    powers = [np.linalg.matrix_power(inputs["m"], t) for t in range(trips + 1)]
    np.testing.assert_allclose(compiled["x"], powers[-1].sum(axis=0), atol=1e-11)
    wanted = sum(np.outer(powers[trips - 1 - t].sum(axis=0), powers[t] @ inputs["x"]) for t in range(trips))
    np.testing.assert_allclose(compiled["m"], wanted, atol=1e-8)


@pytest.mark.parametrize("tier", ["interpreted", "compiled"])
def test_an_update_that_is_larger_than_its_target_is_an_error(client, tier):
    def f(x, u):
        return eddy.fori_loop(0, 5, lambda t, x: eddy.dynamic_update_slice(x, u, [t, 0]), x)

    inputs = {"x": np.zeros((2, 2)), "u": np.ones((32, 2))}
    with pytest.raises(eddy.OutOfRangeError):
        client.load(eddy.trace(f, static(inputs))).run(inputs, tier=tier)
