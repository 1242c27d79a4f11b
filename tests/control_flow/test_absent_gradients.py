"""What does not reach a seeded output adds nothing to a gradient, even where its slope is infinite or NaN."""

import numpy as np
import pytest

from .routes import load, number, repeat


def test_untaken_branch_is_not_run(check):
    check(lambda e, x: e.cond(x > 0, lambda: e.log(x) / x, lambda: 5 * x), {"x": 0.0}, [0], {"x": 5})


@pytest.mark.parametrize(("x", "y", "slope"), [(0.0, 0, -2), (-4.0, 8, -2), (16.0, 4, 0.125)])
def test_value_from_before_a_branch_counts_only_if_the_branch_uses_it(check, x, y, slope):
    def f(e, x):
        root = e.sqrt(x)
        return e.cond(root > 2, lambda: root, lambda: -2 * x)

    check(f, {"x": x}, [y], {"x": slope})


def test_value_rejected_by_an_inner_branch_adds_nothing(check):
    def f(e, x):
        root = e.exp(e.sqrt(x))
        return e.cond(x < 1, lambda: e.cond(x > 0, lambda: root, lambda: 2 * x), lambda: 3 * root)

    check(f, {"x": -1.0}, [-2], {"x": 2})


def test_value_rejected_by_two_branches_in_turn_adds_nothing(check):
    def f(e, x):
        root = e.sqrt(x)
        return e.cond(x > 0, lambda: root, lambda: x) + e.cond(x < 1, lambda: 2 * x, lambda: root)

    check(f, {"x": -1.0}, [-3], {"x": 3})


def test_value_rejected_by_a_switch_adds_nothing(check):
    def f(e, x, k):
        root = e.sqrt(x)
        return e.switch(k, [lambda: root, lambda: 4 * x, lambda: root * x])

    check(f, {"x": -1.0, "k": 1}, [-4], {"x": 4})


def test_rejected_result_of_a_loop_adds_nothing(check):
    def f(e, x):
        (nested_root,) = repeat(e, 3, lambda i, v: (e.sqrt(v),), x)
        return e.cond(nested_root > 0, lambda: nested_root, lambda: x * x)

    check(f, {"x": -3.0}, [9], {"x": -6})


def test_rejected_solver_steps_do_not_poison_the_accepted_ones(check):
    def drain(e, level, rate):
        """A step that is too long takes the root of a negative level, and is tried again at half the length."""

        def attempt(i, level, dt):
            halfway = level - dt / 2 * rate * e.sqrt(level)
            proposal = level - dt * rate * e.sqrt(halfway)
            return e.cond(e.sum(e.log(proposal)) > -20, lambda: (proposal, dt * 3), lambda: (level, dt / 2))

        return repeat(e, 12, attempt, level, number(e, 16))[0]

    check(drain, {"level": [1.0, 2.0], "rate": 0.9})


def test_loop_without_trips_ignores_a_poisoned_capture(check):
    def f(e, x, w, n):
        poison = e.sqrt(w)
        return repeat(e, n, lambda i, v: (v * poison,), x)

    check(f, {"x": [2.0, 3.0], "w": [-1.0, 0.0], "n": 0}, [[2, 3]], {"x": [1, 1], "w": [0, 0]})


def test_loop_whose_trips_all_skip_a_poisoned_capture_ignores_it(check):
    def f(e, x, w):
        poison = e.log(w)
        return repeat(e, 3, lambda i, v: (e.cond(v > 100, lambda: v + poison, lambda: 2 * v),), x)

    check(f, {"x": 1.0, "w": 0.0}, [8], {"x": 8, "w": 0})


def test_poisoned_initial_state_that_is_overwritten_adds_nothing(check):
    def f(e, x, n):
        return repeat(e, n, lambda i, v: (3 * x,), e.sqrt(x))

    check(f, {"x": 0.0, "n": 2}, [0], {"x": 3})


def test_state_that_only_the_last_trip_hands_on_ignores_the_earlier_trips(check):
    def f(e, x):
        return repeat(e, 3, lambda i, last: (e.sqrt(x[i]),), number(e, 0))

    check(f, {"x": [0.0, -1.0, 4.0]}, [2], {"x": [0, 0, 0.25]})


def test_array_element_that_is_never_read_adds_nothing(check):
    def f(e, x):
        return repeat(e, 3, lambda i, roots: (roots.append(e.sqrt(x[i])),), e.TensorArray("f64", []))[0].read(1)

    check(f, {"x": [0.0, 25.0, -1.0]}, [5], {"x": [0, 0.1, 0]})


def test_array_element_that_is_overwritten_adds_nothing(check):
    def f(e, x):
        return e.TensorArray("f64", []).append(e.sqrt(x)).write(0, 2 * x).stack()

    check(f, {"x": 0.0}, [[0]], {"x": 2})


def test_output_without_a_cotangent_may_have_an_infinite_slope(check):
    check(lambda e, x: (7 * x, e.sqrt(x)), {"x": 0.0}, [0, 0], {"x": 7}, cotangents=[1, None], as_text=False)


def test_loop_result_without_a_cotangent_may_have_an_infinite_slope(check):
    def f(e, x):
        return repeat(e, 2, lambda i, a, b: (e.sqrt(a), 3 * b), x, x)

    check(f, {"x": 0.0}, [0, 0], {"x": 9}, cotangents=[None, 1], as_text=False)


def test_branch_result_without_a_cotangent_may_have_an_infinite_slope(check):
    def f(e, x):
        return e.cond(x < 1, lambda: (e.sqrt(x), 3 * x), lambda: (x, x))

    check(f, {"x": 0.0}, [0, 0], {"x": 3}, cotangents=[None, 1], as_text=False)


def test_cotangent_of_zero_is_not_absent(client):
    inputs = {"x": np.asarray(0.0)}
    split = load(client, lambda e, x: (x, e.sqrt(x)), inputs).split("x")
    assert np.isnan(split.value_and_grad(inputs, [1.0, 0.0])[1]["x"])


def test_where_differentiates_both_sides(client):
    inputs = {"x": np.array([-1.0, 4.0])}
    split = load(client, lambda e, x: e.where(x > 0, e.sqrt(x), x), inputs).split("x")
    np.testing.assert_array_equal(split.value_and_grad(inputs)[1]["x"], [np.nan, 0.25])
