"""A split saves little, and says where each value that it saves comes from."""

import inspect

import numpy as np
import pytest

import eddy

from .budgets import point
from .routes import ask_pytorch, load, number, repeat

WIDTH, TRIPS = 1000, 100
ROW_BYTES = 8 * WIDTH


def split_of(client, function, inputs, sizes="named"):
    """The split in all float inputs, and the bytes that it saves, once its gradients are found to be right."""
    answer = ask_pytorch(function, inputs)
    split = load(client, function, answer.inputs, sizes).split(list(answer.gradients))
    _, saved = split.forward(answer.inputs)
    nbytes = saved.nbytes
    answer.assert_gradients(saved.backward(answer.cotangents), "backward")
    return split, nbytes


def middles(split):
    return [saved for saved in split.saved_values if saved.role == "middle"]


def tapes(split):
    return [saved for saved in middles(split) if isinstance(saved.type, eddy.ArraySpec)]


def marked_lines(function):
    lines, first = inspect.getsourcelines(function)
    return {(__file__, first + i) for i, line in enumerate(lines) if line.rstrip().endswith("# saved")}


def in_straight_code(e, x, w):
    a = e.cumulative_sum(x)  # saved
    b = e.cumulative_sum(w)  # saved
    product = a * b
    return e.sum(product)


def in_a_branch(e, x, w):
    def taken():
        a = e.cumulative_sum(x)  # saved
        return a * w

    return e.sum(e.cond(x[0] > 0, taken, lambda: x))


def in_a_loop(e, x, w):
    def step(i, v):
        a = e.cumulative_sum(v)  # saved
        b = e.cumulative_sum(v + w)  # saved
        return (a * b / 100,)

    return e.sum(repeat(e, 3, step, x)[0])


def in_a_branch_in_nested_loops(e, x, w):
    def taken(v):
        a = e.cumulative_sum(v)  # saved
        return a * w / 10

    def inner(j, v):
        return (e.cond(v[0] > 0, lambda: taken(v), lambda: v),)

    return e.sum(repeat(e, 2, lambda i, v: repeat(e, 2, inner, v), x)[0])


def invariant_in_a_loop(e, x, w):
    def step(i, v):
        a = e.cumulative_sum(e.stop_gradient(w))  # saved
        return (v * a,)

    return e.sum(repeat(e, 3, step, x)[0])


@pytest.mark.parametrize(
    "function", [in_straight_code, in_a_branch, in_a_loop, in_a_branch_in_nested_loops, invariant_in_a_loop]
)
def test_a_saved_value_has_the_line_that_computes_it(client, function):
    split, _ = split_of(client, function, point(8), "static")
    floats = [saved for saved in middles(split) if saved.type.dtype == "f64"]
    assert {(saved.file, saved.line) for saved in floats} == marked_lines(function)
    assert all(saved.file and saved.line for saved in middles(split))


def test_under_a_budget_each_middle_has_a_line_too(client):
    split = load(client, in_a_branch_in_nested_loops, point(8), "static").split(["x", "w"], memory_budget=10_000)
    assert all(saved.file and saved.line for saved in middles(split))
    assert marked_lines(in_a_branch_in_nested_loops) <= {(saved.file, saved.line) for saved in middles(split)}


def test_an_input_has_no_line(client):
    split, _ = split_of(client, lambda e, x, w: x * w, point(8), "static")
    assert {(v.name, v.role, v.file, v.line) for v in split.saved_values} == {(n, "input", None, None) for n in "xw"}


@pytest.mark.parametrize(
    "function",
    [
        lambda e, x, w: e.sum(e.sin(x * w) + x),
        lambda e, x, w: e.sum((x + w) * (x - w)),
        lambda e, x, w: e.sum(e.where(x > w, x, w * 2) * -x),
        lambda e, x, w: e.sum((2 * x + 1) * w),
    ],
    ids=["product", "sum and difference", "mask", "affine"],
)
def test_a_cheap_function_of_inputs_is_not_saved(client, function):
    assert split_of(client, function, point(WIDTH))[1] < WIDTH


def test_a_cheap_function_of_what_a_trip_saves_anyway_is_not_saved(client):
    def f(e, x, w):
        return e.sum(repeat(e, TRIPS, lambda i, v: (e.sin(v * w) + v * (v - w) / 100,), x)[0])

    assert split_of(client, f, point(WIDTH))[1] < 1.25 * TRIPS * ROW_BYTES


def test_one_value_is_saved_rather_than_its_two_operands(client):
    def f(e, x, w):
        return e.sum(e.sin(e.cumulative_sum(x) + e.cumulative_sum(w)))

    assert split_of(client, f, point(WIDTH))[1] < 1.25 * ROW_BYTES


def test_a_costly_value_is_saved_rather_than_computed_again(client):
    def f(e, x, w):
        return e.sum(e.sin(x @ w))

    split, _ = split_of(client, f, {"x": np.ones((30, 30)), "w": np.eye(30)}, "static")
    assert [saved.type.shape for saved in middles(split)] == [(30, 30)]


@pytest.mark.parametrize("index", [lambda t: t, lambda t: t + 1, lambda t: (3 * t) % 7], ids=["t", "t + 1", "3t % 7"])
def test_a_loops_counter_is_not_saved(client, index):
    def f(e, x, w, n):
        return repeat(e, n, lambda t, total: (total + x[index(t)] * w[t],), number(e, 0))

    assert tapes(split_of(client, f, point(WIDTH, n=TRIPS))[0]) == []


def test_a_counter_that_falls_from_a_given_start_is_not_saved(client):
    def f(e, x, w, n):
        return e.while_loop(lambda t, total: t > 0, lambda t, total: (t - 3, total + x[t] * w[t]), (n, number(e, 0)))[1]

    assert tapes(split_of(client, f, point(WIDTH, n=TRIPS))[0]) == []


def test_the_counters_of_nested_loops_are_not_saved(client):
    def f(e, x, w, n):
        def outer(i, total):
            return repeat(e, n, lambda j, total: (total + x[i] * w[j],), total)

        return repeat(e, 3, outer, number(e, 0))

    assert split_of(client, f, point(WIDTH, n=5))[1] == split_of(client, f, point(WIDTH, n=200))[1]


def test_what_only_looks_like_a_counter_is_saved(client):
    def f(e, x, w, n):
        def step(i, uneven, doubling, total):
            total = total + x[uneven] * w[doubling]
            return uneven + i, doubling + doubling, total

        return repeat(e, n, step, e.asarray(0, "i64"), e.asarray(1, "i64"), number(e, 0))[2]

    assert tapes(split_of(client, f, point(WIDTH, n=9))[0])


def test_reads_of_an_unchanged_array_are_not_saved(client):
    def f(e, x, w, rows):
        return repeat(e, TRIPS, lambda t, total: (total + e.sum(rows.read(t % 3) * w),), e.sum(x))

    x = point(WIDTH)["x"]
    assert tapes(split_of(client, f, point(WIDTH) | {"rows": (x, 2 * x, 3 * x)})[0]) == []


def test_a_read_of_a_slot_that_is_overwritten_later_keeps_its_value(client):
    def f(e, x, w):
        array = e.TensorArray("f64", [None]).append(x)
        return repeat(e, 5, lambda t, array: (array.write(0, array.read(0) * w),), array)[0].read(0)

    assert tapes(split_of(client, f, point(8))[0])


@pytest.mark.parametrize(
    "function",
    [
        lambda e, x, w: e.sum(e.cumulative_sum(x)[1:]),
        lambda e, x, w: e.mean(e.concat([e.cumulative_sum(x), w])),
        lambda e, x, w: e.cumulative_sum(e.concat([x, w]))[5],
        lambda e, x, w: e.sum(e.cond(x[0] > 0, lambda: e.concat([x, w]), lambda: x[:1]) + w[:1]),
    ],
    ids=["slice", "mean", "index", "broadcast"],
)
def test_only_sizes_are_saved_where_they_suffice(client, function):
    split, nbytes = split_of(client, function, point(WIDTH), "unknown")
    assert nbytes < WIDTH
    assert all(saved.sizes_only or saved.type.shape == () for saved in split.saved_values)


def test_a_loop_whose_state_changes_size_saves_only_the_sizes(client):
    def f(e, x, w):
        return e.sum(repeat(e, TRIPS, lambda i, v: (e.concat([v[1:] / 2, w[:3]]),), x)[0])

    split, nbytes = split_of(client, f, point(WIDTH), "unknown")
    assert nbytes < 100 * TRIPS
    assert all(saved.type.dtype != "f64" for saved in middles(split))
