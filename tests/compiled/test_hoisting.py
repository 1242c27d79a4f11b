"""Moving invariants out of a loop saves their repeats, and changes no error."""

import numpy as np
import pytest

import eddy

# Each is the same on every trip, and fails on INPUTS.
INVARIANTS = {
    "division": (lambda k, u, v: 1 // (k - 9), eddy.InvalidArgumentError),
    "power": (lambda k, u, v: k**-k, eddy.InvalidArgumentError),
    "index": (lambda k, u, v: u[k], eddy.OutOfRangeError),
    "broadcast": (lambda k, u, v: eddy.sum(u + v), eddy.InvalidArgumentError),
    "product": (lambda k, u, v: u @ v, eddy.InvalidArgumentError),
    "allocation": (lambda k, u, v: eddy.sum(eddy.sort(eddy.arange(k << 40))), eddy.ResourceExhaustedError),
}
INPUTS = {"k": 9, "u": np.arange(2), "v": np.arange(3)}
each_invariant = pytest.mark.parametrize(("invariant", "kind"), INVARIANTS.values(), ids=INVARIANTS)


@pytest.mark.parametrize("tier", ["interpreted", "compiled"])
@pytest.mark.parametrize(("trips", "calls"), [(0, 0), (5, 1)])
def test_an_invariant_runs_once_if_there_is_a_trip(client, load, tier, trips, calls):
    inputs = {"m": np.eye(3), "n": trips}
    loaded = load(lambda m, n: eddy.fori_loop(0, n, lambda i, x: x + m @ m, m), inputs)
    np.testing.assert_array_equal(loaded.run(inputs, tier=tier, profile=True)[0], (1 + trips) * np.eye(3))
    assert sum(row.calls for row in client.last_profile.rows if row.origin == "matmul") == calls


@each_invariant
def test_a_loop_of_no_trips_has_no_error(gives, fails, invariant, kind):
    def f(n, **rest):
        return eddy.fori_loop(0, n, lambda i, x: x + invariant(**rest), 7)

    gives(f, INPUTS | {"n": 0}, (7,), native=[])
    fails(f, INPUTS | {"n": 1}, kind)


@each_invariant
def test_nor_has_an_inner_loop_of_no_trips_or_a_branch_not_taken(gives, invariant, kind):
    def f(n, **rest):
        def outer(i, x):
            x = eddy.cond(i < n, lambda: invariant(**rest), lambda: x + 1)
            return eddy.fori_loop(i, n, lambda j, x: x + invariant(**rest), x)

        return eddy.fori_loop(0, n + 3, outer, 7)

    gives(f, INPUTS | {"n": 0}, (10,), native=[])


@each_invariant
@pytest.mark.parametrize("in_a_branch", [False, True])
def test_an_invariant_does_not_overtake_a_check_or_an_emit(fails, invariant, kind, in_a_branch):
    def f(n, **rest):
        def guard(i):
            eddy.emit("i", i)
            eddy.check(i > 0, "the guard")

        def step(i, x):
            eddy.cond(i < n, lambda: guard(i), lambda: None) if in_a_branch else guard(i)
            return x + invariant(**rest)

        return eddy.fori_loop(0, n, step, 7)

    error, emits = fails(f, INPUTS | {"n": 2}, eddy.FailedPreconditionError)
    assert "the guard" in str(error)
    assert emits == [("i", 0)]


def test_an_invariant_stays_in_the_working_set_of_a_budgeted_trip(load):
    inputs = {"w": np.linspace(0, 1, 100_000), "x": np.float64(1), "n": 10}
    loaded = load(lambda w, x, n: eddy.fori_loop(0, n, lambda i, x: eddy.mean(eddy.exp(-w) * x), x), inputs)
    _, gradients = loaded.split(["x", "w"], 65536).value_and_grad(inputs)
    assert gradients["x"] == pytest.approx(np.exp(-inputs["w"]).mean() ** 10)


@pytest.mark.parametrize("inner", [False, True])
def test_the_gradient_through_an_invariant_view_costs_a_row_on_each_trip(client, load, inner):
    def total(xs):
        return eddy.fori_loop(0, 300, lambda t, s: s + eddy.sum(xs.T[t] ** 2), eddy.zeros((), "f64"))

    inputs = {"xs": np.random.default_rng(0).normal(size=(100, 300))}
    if inner:
        (gradient,) = load(lambda xs: eddy.grad(total)(xs), inputs).run(inputs, profile=True)
    else:
        gradient = load(total, inputs).split(["xs"]).value_and_grad(inputs, profile=True)[1]["xs"]
    np.testing.assert_array_equal(gradient, 2 * inputs["xs"])
    assert sum(row.allocated_bytes for row in client.last_profile.rows) < 20 * inputs["xs"].nbytes
