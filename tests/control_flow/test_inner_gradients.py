"""Gradients inside programs, and gradients of those."""

import inspect
import math

import numpy as np
import pytest

import eddy

from .routes import number, repeat

SCALAR, VECTOR = eddy.Spec("f64", []), eddy.Spec("f64", [None])


def run(client, function, **inputs):
    inputs = {name: np.asarray(value) for name, value in inputs.items()}
    specs = {name: eddy.Spec(value.dtype, [None] * value.ndim) for name, value in inputs.items()}
    return [y.tolist() for y in client.load(eddy.trace(function, specs)).run(inputs)]


def power(e, x, n):
    return repeat(e, n, lambda i, v: (v * x,), number(e, 1))[0]


@pytest.mark.parametrize("order", [1, 2, 3])
def test_each_order_through_a_loop_of_unknown_length(check, order):
    def derivative(e, x, n):
        def f(x):
            return power(e, x, n)

        for _ in range(order):
            f = e.grad(f)
        return f(x)

    value, slope = (math.perm(6, k) * 1.5 ** (6 - k) for k in (order, order + 1))
    check(derivative, {"x": 1.5, "n": 6}, [value], {"x": slope})


def test_second_order_through_nested_loops_and_a_branch(check):
    def series(e, x):
        def term(k, total):
            return (total + e.cond(k % 2 == 1, lambda: power(e, x, k), lambda: x),)

        return repeat(e, 6, term, number(e, 0))[0]  # 4x + x^3 + x^5

    check(lambda e, x: e.grad(lambda x: series(e, x))(x), {"x": 2.0}, [4 + 12 + 80], {"x": 12 + 160})


def test_third_order_through_a_slot_that_is_overwritten(check):
    def eighth_power(e, x):
        start = e.TensorArray("f64", []).append(x)
        return repeat(e, 3, lambda i, a: (a.write(0, a.read(0) * a.read(-1)),), start)[0].pop()[1]

    check(lambda e, x: e.grad(e.grad(lambda x: eighth_power(e, x)))(x), {"x": 2.0}, [56 * 2**6], {"x": 336 * 2**5})


def test_gradient_descent_in_a_loop_is_differentiated_in_its_rate_and_target(check):
    def descend(e, w, target, rate):
        slope = e.grad(lambda v: e.sum((v - target) ** 2) / 2)
        return repeat(e, 3, lambda i, w: (w - rate * slope(w),), w)[0]  # target + (1 - rate)^3 (w - target)

    inputs = {"w": [9.0, 17.0], "target": [1.0, 1.0], "rate": 0.5}
    check(descend, inputs, [[2, 3]], {"w": [0.125] * 2, "target": [0.875] * 2, "rate": -0.75 * 24})


def test_a_capture_is_a_constant_for_the_inner_gradient_alone(check):
    check(lambda e, x: e.grad(lambda y: x * x * y)(x), {"x": 3.0}, [9], {"x": 6})


def test_a_rejected_value_does_not_poison_the_second_order(check):
    def f(e, x):
        def step(i, v):
            proposal = e.sqrt(v - v)
            return (e.cond(proposal > 1, lambda: proposal, lambda: v * x),)

        return repeat(e, 2, step, x)[0]

    check(lambda e, x: e.grad(lambda x: f(e, x))(x), {"x": 2.0}, [12], {"x": 12})


def test_a_gradient_in_a_branch_of_a_function_that_ran_before_it(check):
    def f(e, x, flag):
        y, pullback = e.vjp(e.sin, x)
        return e.cond(flag > 0, lambda: pullback(2.0)[0], lambda: y)

    check(f, {"x": 0.5, "flag": 1}, [2 * math.cos(0.5)], {"x": -2 * math.sin(0.5)})
    check(f, {"x": 0.5, "flag": 0}, [math.sin(0.5)], {"x": math.cos(0.5)})


def test_containers_argnums_and_aux(client):
    def loss(weights, scale, offset, *, exponent):
        return eddy.sum(weights["a"] * weights["b"][0]) * scale**exponent + offset, {"count": weights["a"].shape[0]}

    def f(a, b, s):
        arguments = ({"a": a, "b": [b], "unused": a}, s, 100.0)
        (value, aux), (weights, scale) = eddy.value_and_grad(loss, (0, -2), has_aux=True)(*arguments, exponent=2)
        bare, _ = eddy.grad(loss, 1, has_aux=True)(*arguments, exponent=3)
        return value, aux["count"], weights["a"], weights["b"][0], weights["unused"], scale, bare

    assert run(client, f, a=[1.0, 2.0], b=[3.0], s=2.0) == [136, 2, [12, 12], [12], [0, 0], 36, 108]


def test_empty_containers_have_an_empty_gradient(check):
    def f(e, x):
        value, gradient = e.value_and_grad(lambda weights: x * x)({})
        assert gradient == {}
        return value

    check(f, {"x": 3.0}, [9], {"x": 6})


def test_aux_may_hold_python_values(client):
    def f(x):
        gradient, aux = eddy.grad(lambda v: (v * v, ["label", 3, x, v + 1]), has_aux=True)(x)
        assert aux[:2] == ["label", 3]
        return gradient, aux[2:]

    assert run(client, f, x=5.0) == [10, 5, 6]


def test_the_gradient_of_an_array_has_its_length_and_shapes(client):
    def f(x, y):
        gradient = eddy.grad(lambda a: eddy.sum(a.read(1) ** 2))(eddy.TensorArray("f64", [None]).append(x).append(y))
        return gradient.size(), gradient.read(0), gradient.read(1)

    assert run(client, f, x=[1.0], y=[2.0, 3.0]) == [2, [0], [4, 6]]


def test_absent_cotangents_add_nothing(client):
    def f(x):
        _, pullback = eddy.vjp(lambda x: (eddy.sqrt(x), {"twice": 2 * x}), x)
        return pullback((None, {"twice": 1.0})), pullback(None)

    assert run(client, f, x=0.0) == [2, 0]


def test_forward_runs_once_however_often_it_is_pulled_back(client):
    def traced(x):
        eddy.emit("ran", x)
        return x * x

    def f(x):
        return eddy.jacobian(traced)(x), eddy.jvp(traced, (x,), (x,))[1]

    stream = client.load(eddy.trace(f, {"x": VECTOR})).stream({"x": [1.0, 2.0]})
    assert [name for name, _ in stream] == ["ran", "ran"]
    assert [y.tolist() for y in stream.outputs] == [[[2, 0], [0, 4]], [2, 8]]


def test_jvp_through_a_loop_with_an_integer_output(client):
    def f(x, y):
        def g(x, y):
            return power(eddy, x, 3) * y, eddy.asarray(7)

        (value, _), (tangent, none) = eddy.jvp(g, (x, y), (10.0, None))
        assert none is None
        return value, tangent

    assert run(client, f, x=2.0, y=[1.0, 5.0]) == [[8, 40], [120, 600]]


def test_hvp_and_the_jacobian_of_a_gradient_give_the_hessian(client):
    def cubic(x, y):
        return eddy.sum(x**3) + x[0] * x[1] * y

    def f(x, y):
        return eddy.hvp(cubic, (x, y), ([1.0, 10.0], 100.0)), eddy.jacobian(eddy.grad(cubic), (0, 1))(x, y)

    # The Hessian is [[6, 5, 2], [5, 12, 1], [2, 1, 0]].
    assert run(client, f, x=[1.0, 2.0], y=5.0) == [[256, 225], 12, [[6, 5], [5, 12]], [2, 1]]


@pytest.mark.parametrize("shape", [(2, 3), (0, 3), (1, 1)])
def test_a_jacobian_has_the_outputs_axes_and_then_the_arguments(client, shape):
    w = np.arange(float(math.prod(shape))).reshape(shape)
    specs = {"w": eddy.Spec("f64", [None, None]), "x": VECTOR}
    loaded = client.load(eddy.trace(lambda w, x: eddy.jacobian(eddy.matmul, (0, 1))(w, x), specs))
    x = np.arange(1.0, shape[1] + 1)
    by_w, by_x = loaded.run({"w": w, "x": x})
    np.testing.assert_array_equal(by_w, np.eye(shape[0])[:, :, None] * x, strict=True)
    np.testing.assert_array_equal(by_x, w, strict=True)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda x: eddy.grad(lambda k: x[k])(1), r"asked of i64\[\]"),
        (lambda x: eddy.grad(eddy.exp)(x), r"must return a float scalar, but returns f64\[3\]"),
        (lambda x: eddy.grad(eddy.sum, 1)(x), "argnums has 1"),
        (lambda x: eddy.grad(eddy.sum, (0, -1))(x), "twice"),
        (lambda x: eddy.grad(eddy.sum, has_aux=True)(x), "must return a pair"),
        (lambda x: eddy.vjp(eddy.exp, x)[1](x[:2]), r"must be f64\[3\], but is f64\[2\]"),
        (lambda x: eddy.vjp(eddy.exp, x)[1]((x, x)), "must be like"),
        (lambda x: eddy.vjp(eddy.argmax, x)[1](1), "must be None"),
        (lambda x: eddy.jvp(eddy.exp, (x,), (1.0,)), r"a tangent must be f64\[3\]"),
        (lambda x: eddy.jvp(lambda k: x[k], (1,), (1,)), r"jvp: a gradient is asked of i64\[\]"),
        (lambda x: eddy.vjp(eddy.exp, x)[1](np.ones(3, np.float32)), r"must be f64\[3\], but is f32\[3\]"),
        (lambda x: eddy.grad(eddy.sum, "x")(x), "argnums must be an int"),
        (lambda x: eddy.jacobian(eddy.argmax)(x), "must be float tensors"),
    ],
)
def test_a_mistake_is_refused_at_its_line(mistake, cause):
    with pytest.raises(eddy.TraceError, match=cause) as caught:
        eddy.trace(mistake, {"x": eddy.Spec("f64", [3])})
    assert (caught.value.file, caught.value.line) == (__file__, mistake.__code__.co_firstlineno)


def test_a_cotangent_that_turns_out_to_have_the_wrong_size_is_refused_rather_than_broadcast(client):
    def f(x, g):
        return eddy.vjp(eddy.exp, x)[1](g)

    with pytest.raises(eddy.Error, match="does not have the shape of its output") as caught:
        run(client, f, x=[1.0, 2.0], g=[1.0])
    assert (caught.value.op, caught.value.line) == ("pullback", inspect.getsourcelines(f)[1] + 1)


@pytest.mark.parametrize(
    ("ops", "cause"),
    [
        ("%dx = vjp(%k) at LINE (%v) { yield %v }", "i64"),
        ("%dx = vjp(%x, %k) at LINE (%v, %j) { yield %v }", r"i64\[\], which has no gradient"),
        ("%dx = pullback(%same, %k) at LINE", "i64"),
        ("%dx = pullback(%y, %short) at LINE", r"must be f64\[3\], but is f64\[2\]"),
        ("%dx = pullback(%x, %x) at LINE", "results of one vjp"),
        ("%dx = pullback(%y, %y, %x, %x) at LINE", "different results"),
    ],
)
def test_the_server_refuses_a_mistake_in_the_text_form_at_its_line(client, ops, cause):
    text = f"""eddy 1 (%x: f64[3], %short: f64[2], %k: i64[]) {{
        %y, %same = vjp(%x) (%u) {{ yield %u, %k }}
        {ops.replace("LINE", '"model.py":12')}
        yield %dx
    }}"""
    with pytest.raises(eddy.InvalidArgumentError, match=cause) as caught:
        client.load(text)
    assert (caught.value.file, caught.value.line) == ("model.py", 12)


def test_an_order_that_would_take_all_memory_is_refused(client):
    def f(x):
        return eddy.tanh(x) / eddy.cosh(x)

    for _ in range(40):
        f = eddy.grad(f)
    with pytest.raises(eddy.InvalidArgumentError, match=r"more than \d+ bytes of programs"):
        client.load(eddy.trace(lambda x: f(x), {"x": SCALAR}))
