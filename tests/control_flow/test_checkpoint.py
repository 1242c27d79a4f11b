"""A checkpoint trades what forward keeps for a second run in backward, and changes nothing else."""

import functools
import inspect

import numpy as np
import pytest

import eddy

from .budgets import (
    assert_budgets_change_nothing,
    assert_identical,
    assert_passes_the_memory_limit,
    crowded,
    drift,
    drifted,
    least_budget,
    point,
    small_server,
)
from .routes import SIZES, ask_pytorch, assert_every_route_gives, load, repeat

WRT = ["x", "w"]


def unmarked(f):
    return f


def both_ways(function):
    """For a function that takes `mark` after `e`: it with checkpoints, and it without."""
    return tuple(functools.partial(_marked, function, mark) for mark in (eddy.checkpoint, unmarked))


def _marked(function, mark, e, **inputs):
    return function(e, mark, **inputs)


def layers(e, v, w, count=4):
    for _ in range(count):
        v = e.tanh(e.cumulative_sum(v * w) / 50 + v)
    return v


def simple(e, mark, x, w):
    return e.sum(mark(lambda v, w: layers(e, v, w))(x, w) ** 2)


def capturing(e, mark, x, w):
    """The captured value has gradients from before, within and after the checkpoint, whose order shows in the bits."""
    shared = e.exp(w / 3)
    return e.sum(mark(lambda v: layers(e, v, shared))(x * shared) * shared)


def containers_and_keywords(e, mark, x, w):
    def f(pair, *, scale, count):
        return {"y": layers(e, pair[0], pair[1]["w"], count) * scale, "same": pair[0], "best": e.argmax(pair[0], 0)}

    result = mark(f)((x, {"w": w}), scale=x[0], count=2)
    return result["y"], result["same"], w[result["best"]]


def one_value_twice(e, mark, x, w):
    a, b = mark(lambda u, v: (layers(e, u, v),) * 2)(x, x)
    return a * w, b


def nested(e, mark, x, w):
    inner = mark(lambda v: layers(e, v, w, 2))
    return e.sum(mark(lambda v: inner(e.sin(inner(v))))(x))


def in_a_loop(e, mark, x, w):
    return e.sum(repeat(e, 5, lambda i, v: (mark(lambda v: layers(e, v, w[i], 2))(v),), x)[0])


def in_a_condition(e, mark, x, w):
    return e.sum(e.while_loop(mark(lambda v: e.mean(v) < 2), lambda v: (drift(e, v, w),), (x,))[0] ** 2)


def in_a_branch(e, mark, x, w):
    return e.cond(x[0] > 0, mark(lambda: layers(e, x, w)), mark(lambda: e.sqrt(-w)))


def around_loops_and_branches(e, mark, x, w):
    def f(v):
        return repeat(e, 4, lambda i, v: (e.cond(i % 2 == 0, lambda: drifted(e, v, w[0], i), lambda: v[1:] * v[0]),), v)

    return mark(f)(x)


def with_arrays(e, mark, x, w):
    def f(array):
        array, last = array.write(0, array.read(1) * w).pop()
        return array.append(e.sin(last * array.read(0)))

    return mark(f)(mark(f)(e.TensorArray("f64", [None]).append(x).append(x * x))).stack()


def with_a_poisoned_result_that_is_rejected(e, mark, x, w):
    poison, sound = mark(lambda v: (e.sqrt(-v), e.sin(v * w)))(x)
    return e.cond(e.sum(poison) > 0, lambda: poison, lambda: sound)


def inside_a_gradient(e, mark, x, w):
    return e.grad(lambda p: e.sum(mark(lambda v: layers(e, v, w, 2))(p["x"]) ** 2))({"x": x})["x"]


def around_a_gradient(e, mark, x, w):
    return mark(lambda x: e.grad(lambda p: e.sum(layers(e, p["x"], w, 2) ** 2))({"x": x})["x"])(x)


FIRST_ORDER = [
    simple,
    capturing,
    containers_and_keywords,
    one_value_twice,
    nested,
    in_a_loop,
    in_a_condition,
    in_a_branch,
    around_loops_and_branches,
    with_arrays,
    with_a_poisoned_result_that_is_rejected,
]


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("function", [*FIRST_ORDER, inside_a_gradient, around_a_gradient])
def test_gradients_are_pytorchs(client, function, sizes):
    marked, plain = both_ways(function)
    assert_every_route_gives(client, marked, ask_pytorch(plain, point(8)), sizes)


@pytest.mark.parametrize("function", FIRST_ORDER)
def test_gradients_keep_their_bits(client, function):
    marked, plain = both_ways(function)
    inputs, cotangents = point(), ask_pytorch(plain, point()).cotangents
    results = [load(client, f, inputs).split(WRT).value_and_grad(inputs, cotangents) for f in (marked, plain)]
    assert_identical(*results)


def test_result_without_a_cotangent_may_have_an_infinite_slope(client):
    inputs = {"x": np.asarray(0.0)}
    split = load(client, lambda e, x: e.checkpoint(lambda v: (7 * v, e.sqrt(v)))(x), inputs).split("x")
    assert split.value_and_grad(inputs, [1.0, None])[1]["x"] == 7


def test_inner_values_are_not_saved(client):
    inputs = point(1000)
    marked, plain = (load(client, f, inputs).split(WRT).forward(inputs)[1].nbytes for f in both_ways(simple))
    assert plain >= 4 * 8000
    assert marked < 1.5 * 8000  # The result, which is squared outside.


def test_a_loop_saves_only_what_enters_the_checkpoint(client):
    def f(e, x, w):
        return e.sum(repeat(e, 50, lambda i, v: (e.checkpoint(layers)(e, v, w),), x)[0])

    inputs = point(1000)
    assert load(client, f, inputs).split(WRT).forward(inputs)[1].nbytes < 1.25 * 50 * 8000


def test_a_loop_within_leaves_no_tape(client):
    inputs = point()
    split = load(client, lambda e, x, w: e.checkpoint(drifted)(e, x, w, 100), inputs).split(WRT)
    assert not [saved for saved in split.saved_values if isinstance(saved.type, eddy.ArraySpec)]
    assert split.forward(inputs)[1].nbytes < 100


def blocks(e, mark, x, w):
    for _ in range(8):
        x = mark(layers)(e, x, w, 8)
    return e.sum(x)


def test_checkpoints_lower_the_peak():
    inputs = point(10_000)
    answer = ask_pytorch(both_ways(blocks)[1], inputs, [np.asarray(1.0)])
    with small_server() as server:
        marked, plain = (load(server, f, inputs, "named").split(WRT) for f in both_ways(blocks))
        marked.value_and_grad(point(1))  # Its first backward adds a plan.
        with crowded(server):
            answer.assert_gradients(marked.value_and_grad(inputs)[1], "with checkpoints")
            assert_passes_the_memory_limit(plain, inputs)


def test_checkpoints_lower_the_least_budget(client):
    marked, plain = (least_budget(load(client, f, point()), WRT, point()) for f in both_ways(blocks))
    assert marked < plain / 6


@pytest.mark.parametrize("function", [nested, in_a_loop, around_loops_and_branches, inside_a_gradient])
def test_budgets_change_nothing(client, function):
    marked, plain = both_ways(function)
    assert_budgets_change_nothing(client, marked, point(), ask_pytorch(plain, point()), shrinks=False)


def test_effects_happen_once_and_in_order(client):
    def f(e, x):
        @e.checkpoint
        def talk(v):
            e.emit("before", v)
            e.check(v > 0, "must be positive")
            return repeat(e, 2, lambda i, v: (e.emit("trip", v), v * v)[1:], v)[0]

        y = talk(x)
        e.checkpoint(lambda: e.emit("after", y))()
        return y

    split = load(client, f, {"x": np.asarray(1.0)}).split("x")
    forward = split.stream_forward({"x": 2.0})
    assert list(forward) == [("before", 2), ("trip", 2), ("trip", 4), ("after", 16)]
    backward = forward.saved.stream_backward([1.0])
    assert list(backward) == []
    assert backward.gradients["x"] == 32
    with pytest.raises(eddy.FailedPreconditionError, match="must be positive"):
        split.forward({"x": -1.0})


def test_the_second_run_draws_the_same_mask(client):
    def f(e, x, key):
        return e.checkpoint(lambda v: e.dropout(key, v, 0.5) ** 2)(x)

    inputs = {"x": np.full(200, 3.0), "key": np.asarray(11)}
    (y,), gradients = load(client, f, inputs).split("x").value_and_grad(inputs, [np.ones(200)])
    assert set(y) == {0, 36}
    np.testing.assert_array_equal(gradients["x"], np.where(y > 0, 24, 0))


def test_a_custom_rule_within_is_used(client):
    def f(e, x):
        rounded = e.custom_vjp(lambda v: e.round(v))
        rounded.defvjp(lambda v: (e.round(v), v), lambda v, g: (g * v,))
        return e.checkpoint(lambda v: rounded(v * v) ** 2)(x)

    inputs = {"x": np.asarray(1.5)}
    assert load(client, f, inputs).split("x").value_and_grad(inputs) == ((4,), {"x": (2 * 2) * 2.25 * 3})


def test_it_survives_the_text_and_the_wire(client):
    inputs = point(1000)
    loaded = load(client, both_ways(simple)[0], inputs)
    for program in (loaded.text(), eddy.Program.from_bytes(loaded.export().to_bytes())):
        assert client.load(program).split(WRT).forward(inputs)[1].nbytes < 1.5 * 8000


def test_an_error_within_names_its_own_line(client):
    def pick(v, i):
        return v[i]

    inputs = {"x": np.ones(3), "i": np.asarray(3)}
    with pytest.raises(eddy.OutOfRangeError) as caught:
        load(client, lambda e, x, i: e.checkpoint(pick)(x, i), inputs).split("x").forward(inputs)
    assert (caught.value.file, caught.value.line) == (__file__, inspect.getsourcelines(pick)[1] + 1)


def test_it_keeps_the_functions_signature():
    assert inspect.signature(eddy.checkpoint(layers)) == inspect.signature(layers)
