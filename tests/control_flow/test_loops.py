"""Values and gradients through `while_loop`."""

import numpy as np
import pytest

import eddy

from .routes import number, repeat


def test_adding_a_constant_on_each_trip_passes_the_gradient_through(check):
    check(lambda e, m: repeat(e, 7, lambda i, m: (m + 2,), m), {"m": [1.0, 5.0]}, [[15, 19]], {"m": [1, 1]})


@pytest.mark.parametrize(("n", "y", "dx", "dw"), [(0, 4, 4, 0), (1, 36, 36, 24), (2, 324, 324, 432)])
def test_trip_count_is_an_input(check, n, y, dx, dw):
    def f(e, x, w, n):
        return repeat(e, n, lambda i, v: (w * v,), x)[0] ** 2

    check(f, {"x": 2.0, "w": 3.0, "n": n}, [y], {"x": dx, "w": dw})


def test_loop_runs_over_a_length_known_at_the_call(check):
    def f(e, xs):
        return repeat(e, xs.shape[0], lambda i, total: (total + xs[i],), number(e, 0))

    check(f, {"xs": [2.0, 4.0, 8.0, 16.0]}, [30], {"xs": [1, 1, 1, 1]})


def test_state_that_starts_as_a_constant_comes_to_need_a_gradient(check):
    def horner(e, x, coefficients):
        return repeat(e, coefficients.shape[0], lambda i, y: (y * x + coefficients[i],), number(e, 0))

    check(horner, {"x": 3.0, "coefficients": [2.0, -1.0, 4.0]}, [19], {"x": 11, "coefficients": [9, 3, 1]})


@pytest.mark.parametrize(("n", "y", "slope"), [(3, 0, 0), (4, 25, 10)])
def test_gradient_finds_its_way_down_a_delay_line(check, n, y, slope):
    def f(e, x, n):
        return repeat(e, n, lambda i, a, b, c, d: (x * x, a, b, c), *[number(e, 0)] * 4)[-1]

    check(f, {"x": 5.0, "n": n}, [y], {"x": slope})


def test_overwritten_state_gives_its_initial_value_no_gradient(check):
    def f(e, t, y):
        return e.while_loop(lambda t, y: t < 6, lambda t, y: (t + 1, t * t * t), (t, y))[1]

    check(f, {"t": 0.5, "y": 9.0}, [5.5**3], {"t": 3 * 5.5**2, "y": 0})


def test_float_counter_has_a_gradient(check):
    def f(e, t, y):
        return e.while_loop(lambda t, y: t < 4.5, lambda t, y: (t + 1, y * t), (t, y))[1]

    check(f, {"t": 2.0, "y": 0.5}, [12], {"t": 0.5 * (12 + 8 + 6), "y": 24})


def test_step_size_is_counted_once_a_trip(check):
    def f(e, start, step):
        return e.while_loop(lambda t: t < 10, lambda t: (t + step,), (start,))[0] - step

    check(f, {"start": 1.0, "step": 1.75}, [9.75], {"start": 1, "step": 5})


def test_value_that_is_both_initial_state_and_capture_gets_the_sum(check):
    def f(e, chaser, slow, fast):
        chaser, leader = e.while_loop(lambda a, b: a < b, lambda a, b: (a + fast, b + slow), (chaser, slow))
        return chaser - leader

    check(f, {"chaser": 0.0, "slow": 5.0, "fast": 7.0}, [1], {"chaser": 1, "slow": -4, "fast": 3})


def test_one_value_may_start_two_parts_of_the_state(check):
    check(lambda e, x: repeat(e, 2, lambda i, a, b: (a * b, b), x, x), {"x": 2.0}, [8, 2], {"x": 13})


def test_state_may_rotate(check):
    def f(e, a, b, c):
        a, b, c = repeat(e, 4, lambda i, a, b, c: (b, c, a), a, b, c)
        return 100 * a + 10 * b + c

    check(f, {"a": 1.0, "b": 2.0, "c": 3.0}, [231], {"a": 1, "b": 100, "c": 10})


def test_body_may_return_one_value_twice_or_a_capture(check):
    def f(e, x, w):
        return repeat(e, 3, lambda i, a, b, c: (*[a * b + c] * 2, w), x, x, x)

    check(f, {"x": [0.5, -0.25], "w": [0.3, 0.7]})


def test_stopped_accumulator_keeps_only_the_last_trip(check):
    def f(e, x):
        return repeat(e, 3, lambda i, total: (e.stop_gradient(total) + x * x,), x)

    check(f, {"x": 3.0}, [30], {"x": 6})


def test_branch_in_a_loop_is_taken_again_trip_by_trip(check):
    def f(e, x):
        return repeat(e, 7, lambda i, v: (e.cond(i % 3 == 0, lambda: v * x, lambda: v),), number(e, 1))

    check(f, {"x": 2.0}, [8], {"x": 12})


def test_branches_in_a_loop_may_drive_its_condition(check):
    def f(e, x):
        def step(v):
            return (e.cond(v < 2, lambda: v + 1, lambda: e.cond(v < 3, lambda: v + 4, lambda: v * v)),)

        return e.while_loop(lambda v: v < 20, step, (x,))

    check(f, {"x": 0.5}, [42.25], {"x": 13})


@pytest.mark.parametrize("x", [0.7, -0.7])
def test_loop_in_a_branch(check, x):
    def f(e, x, w):
        return e.cond(x > 0, lambda: repeat(e, 3, lambda i, v: (e.sin(v * x),), w)[0], lambda: w * x)

    check(f, {"x": x, "w": [1.0, 2.0]})


def test_inner_loop_that_keeps_its_counter_runs_only_the_first_time(check):
    def f(e, x):
        def outer(i, j, x, total):
            inner = e.while_loop(lambda j, *_: j < 2, lambda j, x, s: (j + 1, 2 * x, s + 2 * x), (j, x, total))
            return inner[0], inner[1], inner[2] + inner[1]

        return repeat(e, 3, outer, 0, x, number(e, 0))[2]

    check(f, {"x": 0.5}, [9], {"x": 2 + 4 + 3 * 4})


def test_inner_trip_counts_may_follow_the_outer_counters(check):
    def f(e, x):
        def outer(i, total):
            return repeat(e, i, lambda j, t: repeat(e, j, lambda k, t: (t + x[i] * x[j] * x[k],), t), total)

        return repeat(e, x.shape[0], outer, number(e, 0))

    # The third elementary symmetric polynomial.
    check(f, {"x": [1.0, 2.0, 3.0, 5.0]}, [61], {"x": [31, 23, 17, 11]})


def test_inner_trip_counts_and_sizes_may_follow_the_data(check):
    def f(e, x, counts):
        def outer(i, v):
            (grown,) = repeat(e, counts[i], lambda j, u: (e.concat([e.tanh(u), x[j : j + 1] * e.sum(u)]),), v)
            return (e.sin(grown[1:]) * x[i],)

        return repeat(e, counts.shape[0], outer, x)

    check(f, {"x": [0.9, -1.1, 1.3, 0.6], "counts": [3, 0, 1, 2]})


def test_value_of_the_outer_trip_is_captured_by_an_inner_loop_in_a_branch(check):
    def f(e, x, w):
        def outer(i, v):
            scale = e.cos(v)

            def inner():
                fixed = e.exp(w)
                return repeat(e, i, lambda j, u: (e.tanh(u * scale) * e.sin(fixed),), v)[0]

            return (e.cond(i % 2 == 1, inner, lambda: v + scale),)

        return repeat(e, 5, outer, x)

    check(f, {"x": [0.2, 0.4], "w": [0.1, -0.3]})


def test_state_may_grow(check):
    def f(e, v):
        return e.sum(repeat(e, 3, lambda i, v: (e.concat([3 * v, v]),), v)[0] ** 2)

    check(f, {"v": [1.0, -2.0]}, [5000], {"v": [2000, -4000]})


def test_state_may_shrink_to_nothing(check):
    def f(e, v):
        return e.while_loop(lambda v, p: v.shape[0] > 0, lambda v, p: (v[1:], p * v[0]), (v, number(e, 1)))

    check(f, {"v": [2.0, 3.0, 7.0]}, [[], 42], {"v": [21, 14, 6]})


def test_loop_may_end_on_a_size(check):
    def f(e, v):
        return e.sum(e.while_loop(lambda v: v.shape[0] < 10, lambda v: (e.concat([v, 4 * v]),), (v,))[0])

    check(f, {"v": [1.0, 2.0, 4.0]}, [175], {"v": [25, 25, 25]})


def test_state_of_size_one_broadcasts_on_the_first_trip_only(check):
    def f(e, start, w):
        return repeat(e, 2, lambda i, v: (v * w,), start)

    check(f, {"start": [2.0], "w": [1.0, 2.0, 3.0]}, [[2, 8, 18]], {"start": [14], "w": [4, 8, 12]})


def test_iteration_to_convergence_has_the_gradient_of_its_limit(check):
    def cube_root(e, a):
        return e.while_loop(lambda r: e.abs(r * r * r - a) > 1e-12, lambda r: ((2 * r + a / (r * r)) / 3,), (a,))

    check(cube_root, {"a": 27.0}, [3], {"a": 1 / 27})


def test_long_loop(check):
    def f(e, x, n):
        return repeat(e, n, lambda i, v: (x * v,), x)

    check(f, {"x": -1.0, "n": 120_000}, [-1], {"x": 120_001}, as_text=False)


def test_recurrent_cell(check):
    def f(e, tokens, table, w):
        def cell(t, h, loss):
            h = e.tanh(w @ h + table[tokens[t]])
            return h, loss + e.sum(h * h)

        return repeat(e, tokens.shape[0], cell, e.zeros_like(w[0]), number(e, 0))

    rng = np.random.default_rng(1)
    check(f, {"tokens": [3, 0, 3, -1, 1], "table": rng.normal(size=(5, 4)), "w": rng.normal(size=(4, 4))})


def test_rows_taken_twice_get_both_gradients(check):
    def f(e, table, rows):
        return e.sum(e.take(table, rows, axis=0) ** 2)

    inputs = {"table": [[1.0, -1.0], [2.0, 0.5], [7.0, 7.0]], "rows": [1, 1, 0, 1]}
    check(f, inputs, [14.75], {"table": [[2, -2], [12, 3], [0, 0]]})


def test_set_in_a_loop_cuts_off_what_it_replaces(check):
    def running_product(e, x):
        return repeat(e, x.shape[0] - 1, lambda i, v: (v.at[i + 1].set(v[i] * x[i + 1]),), x)

    check(running_product, {"x": [2.0, 3.0, 5.0]}, [[2, 6, 30]], {"x": [19, 12, 6]})


def test_add_in_a_loop_may_hit_one_position_again(check):
    def histogram(e, weights, bins):
        return repeat(e, bins.shape[0], lambda i, h: (h.at[bins[i]].add(weights[i] ** 2),), e.zeros((3,), "f64"))

    inputs = {"weights": [1.0, 2.0, 3.0, 4.0], "bins": [2, 0, -1, 0]}
    check(histogram, inputs, [[20, 0, 10]], {"weights": [200, 4, 600, 8]}, cotangents=[[1, 10, 100]])


def test_update_in_place_leaves_what_backward_needs_alone(check):
    def f(e, m):
        def step(i, m):
            m = m.at[i % 3].set(e.sin(m[(i + 1) % 3]) * e.sum(m * m, axis=0))
            return (m.at[:, 1:].add(m[:, :1] / 2),)

        return repeat(e, 5, step, m)[0], m

    check(f, {"m": np.linspace(-0.6, 0.7, 9).reshape(3, 3)})


def test_table_is_filled_by_nested_loops(check):
    def f(e, costs):
        def row(i, table):
            def cell(j, table):
                soft_minimum = -e.log(e.exp(-table[i, j + 1]) + e.exp(-table[i + 1, j]))
                return (table.at[i + 1, j + 1].add(soft_minimum),)

            return repeat(e, costs.shape[1] - 1, cell, table)

        return repeat(e, costs.shape[0] - 1, row, costs)[0][-1, -1]

    check(f, {"costs": np.random.default_rng(2).random((3, 4))})


@pytest.mark.parametrize(
    ("more", "step"),
    [
        pytest.param(lambda x: x[0, 0], lambda x: (x,), id="condition is not a bool"),
        pytest.param(lambda x: x > 0, lambda x: (x,), id="condition is a matrix"),
        pytest.param(lambda x: x[0, 0] > 0, lambda x: (x, x), id="step returns too much"),
        pytest.param(lambda x: x[0, 0] > 0, lambda x: (x[0],), id="step changes the rank"),
        pytest.param(lambda x: x[0, 0] > 0, lambda x: (eddy.astype(x, "f32"),), id="step changes the dtype"),
    ],
)
def test_malformed_loop_is_refused(more, step):
    with pytest.raises(eddy.InvalidArgumentError, match="while_loop"):
        eddy.trace(lambda x: eddy.while_loop(more, step, (x,)), {"x": eddy.Spec("f64", [3, 3])})


def test_loop_may_have_no_state(check):
    def f(e, x):
        e.while_loop(lambda: x < 0, lambda: (), ())
        return x * x

    check(f, {"x": 3.0}, [9], {"x": 6})
