"""custom_vjp. Most rules here are not the true derivative, so that a test can tell which was used."""

import functools
import inspect
import math

import numpy as np
import pytest

import eddy
from eddy import Spec, TensorArray

from .routes import repeat

SCALAR, VECTOR = Spec("f64", []), Spec("f64", [None])


def with_rule(fun, bwd, residuals=lambda *args: None, **options):
    f = eddy.custom_vjp(fun, **options)
    f.defvjp(lambda *args: (f(*args), residuals(*args)), bwd)
    return f


# The identity, with the slope 3.
tripled = with_rule(lambda x: x, lambda _, g: (3 * g,))
# The identity, with the slope x^2.
steep = with_rule(lambda x: x, lambda x, g: (x * x * g,), residuals=lambda x: x)


def test_the_rule_takes_the_place_of_the_derivative_and_adds_to_other_uses(check):
    check(lambda e, x: e.sum(tripled(x) * tripled(x) + x), {"x": [1.0, 2.0]}, [8], {"x": [7, 13]})


@pytest.mark.parametrize("trips", [0, 1, 5])
def test_a_rule_in_a_branch_of_a_loop(check, trips):
    def f(e, x, n):
        return repeat(e, n, lambda i, v: (e.cond(i % 2 == 0, lambda: steep(v), lambda: 2 * v),), x)

    slope = math.prod((1.5 * 2 ** (i // 2)) ** 2 if i % 2 == 0 else 2 for i in range(trips))
    check(f, {"x": 1.5, "n": trips}, [1.5 * 2 ** (trips // 2)], {"x": slope})


def test_a_rule_survives_the_wire_and_the_text_form(client):
    program = eddy.trace(lambda x: steep(x), {"x": SCALAR})
    loaded = client.load(eddy.Program.from_bytes(program.to_bytes()))
    for form in (loaded.text(), loaded.export(), client.load(loaded.text()).export()):
        assert client.load(form).split("x").value_and_grad({"x": 4.0}) == ((4,), {"x": 16})


def test_higher_orders_differentiate_the_rule(check):
    check(lambda e, x: e.grad(steep)(x), {"x": 5.0}, [25], {"x": 10})
    check(lambda e, x: e.grad(e.grad(steep))(x), {"x": 5.0}, [10], {"x": 2})
    check(lambda e, x: e.jvp(steep, (x,), (2.0,))[1], {"x": 5.0}, [50], {"x": 20})


@pytest.mark.parametrize("order", [1, 2])
def test_a_residual_that_is_an_output_is_differentiated_by_the_rule_again(check, order):
    @eddy.custom_vjp
    def exp_twice(x):
        return eddy.stop_gradient(eddy.exp(2 * x))

    exp_twice.defvjp(lambda x: (y := exp_twice(x), y), lambda y, g: (2 * y * g,))
    derivative = functools.reduce(lambda f, _: eddy.grad(f), range(order), exp_twice)
    check(lambda e, x: derivative(x), {"x": 0.5}, [2**order * math.e], {"x": 2 ** (order + 1) * math.e})


@functools.partial(eddy.custom_vjp, nondiff_argnums=(0,))
def fixed_point(f, a, start):
    return eddy.stop_gradient(repeat(eddy, 60, lambda i, x: (f(a, x),), start)[0])


def fixed_point_bwd(f, residuals, g):
    _, pullback = eddy.vjp(f, *residuals)
    adjoint = repeat(eddy, 60, lambda i, u: (g + pullback(u)[1],), g)[0]
    return pullback(adjoint)[0], None


fixed_point.defvjp(lambda f, a, start: (x := fixed_point(f, a, start), (a, x)), fixed_point_bwd)


def test_a_fixed_point_is_differentiated_implicitly_and_twice(check):
    def root(a, start):
        return fixed_point(lambda a, x: (x + a / x) / 2, a, start)

    inputs = {"a": 4.0, "start": 1.0}
    check(lambda e, a, start: root(a, start), inputs, [2], {"a": 1 / 4, "start": 0})
    check(lambda e, a, start: e.grad(root)(a, start), inputs, [1 / 4], {"a": -1 / 32, "start": 0})


def test_containers_integers_keywords_and_python_values(check):
    @eddy.custom_vjp
    def pick(pair, index, scale=0.1):
        return {"picked": pair["x"][index] * pair["y"] * scale, "next": index + 1}

    def bwd(residuals, cotangent):
        x, index, scale, label = residuals
        assert (scale, label, cotangent["next"]) == (0.1, "static", None)
        return {"y": 7.0, "x": eddy.zeros(x.shape, "f64").at[index].set(cotangent["picked"])}, None, 1.0

    pick.defvjp(lambda pair, index, scale: (pick(pair, index, scale), (pair["x"], index, scale, "static")), bwd)

    def f(e, x, y, k):
        result = pick({"x": x, "y": y}, index=k)
        return result["picked"] * result["next"]

    check(f, {"x": [1.0, 2.0, 3.0], "y": 5.0, "k": 1}, [2], {"x": [0, 2, 0], "y": 7})


def test_a_number_in_a_loops_state_takes_its_dtype_through_a_rule(check):
    product = with_rule(eddy.multiply, lambda pair, g: (g * pair[1], 10 * g * pair[0]), lambda a, b: (a, b))
    check(lambda e, x: repeat(e, 2, lambda i, v: (product(v, x),), 1.0), {"x": 0.1}, [0.01], {"x": 2})


def test_an_absent_cotangent_arrives_as_zeros_and_without_any_the_rule_does_not_run(check):
    both = with_rule(lambda x: (x, eddy.concat([x, x])), lambda _, g: (g[0] + eddy.sum(g[1] + 1),))
    check(lambda e, x: both(x)[0], {"x": [1.0, 2.0]}, [[1, 2]], {"x": [5, 5]})
    check(lambda e, x: e.stop_gradient(both(x)[0]) + x, {"x": [1.0, 2.0]}, [[2, 4]], {"x": [1, 1]})


def test_none_from_a_rule_adds_nothing_even_where_the_slope_is_infinite(check):
    first = with_rule(lambda a, b: a, lambda _, g: (g, None))
    check(lambda e, x: first(x, e.sqrt(x)), {"x": [0.0, 4.0]}, [[0, 4]], {"x": [1, 1]})


def test_arrays_as_arguments_outputs_and_residuals(check):
    def bwd(rows, g):
        # Only one element of the output is read, but the rule sees all.
        return TensorArray("f64", [None]).append(g.read(0) + rows.read(0)).append(5 * g.read(1) + g.size()), None

    same = with_rule(lambda rows, unused: rows.append(unused.read(0)), bwd, lambda rows, unused: rows)
    inputs = {"rows": ([1.0], [2.0, 3.0]), "unused": ([4.0],)}
    gradients = {"rows": ([1], [8, 8]), "unused": ([0],)}
    check(lambda e, rows, unused: same(rows, unused).read(1), inputs, [[2, 3]], gradients)


def test_bwd_may_capture_a_value_that_needs_a_gradient(check):
    def f(e, x, w):
        return with_rule(lambda x: x, lambda _, g: (g * w * w,))(x)

    check(f, {"x": 2.0, "w": 3.0}, [2], {"x": 9, "w": 0})
    check(lambda e, x, w: e.grad(lambda x: f(e, x, w))(x), {"x": 2.0, "w": 3.0}, [9], {"x": 0, "w": 6})


def test_fwd_may_capture_the_sizes_of_a_value_that_needs_a_gradient(check):
    def f(e, x, w):
        return with_rule(lambda x: e.broadcast_to(x, w.shape), lambda _, g: (3 * e.sum(g),))(x) * w

    check(f, {"x": 2.0, "w": [1.0, 4.0]}, [[2, 8]], {"x": 15, "w": [2, 2]})


def captures(x, w):
    return with_rule(lambda x: x * w, lambda _, g: (3 * g,))(x)


def test_a_gradient_through_a_capture_is_refused_rather_than_dropped(client):
    specs = {"x": SCALAR, "w": SCALAR}
    loaded = client.load(eddy.trace(captures, specs))
    assert loaded.split("x").value_and_grad({"x": 2.0, "w": 5.0}) == ((10,), {"x": 3})
    in_a_loop = eddy.trace(lambda x, w: repeat(eddy, 2, lambda i, v: (captures(x, v),), w), specs)
    for attempt in [
        lambda: loaded.split(["x", "w"]),
        lambda: loaded.split("w"),
        lambda: client.load(in_a_loop).split("x"),
        lambda: client.load(eddy.trace(lambda x, w: eddy.grad(captures, 1)(x, w), specs)),
    ]:
        with pytest.raises(eddy.InvalidArgumentError, match="captur") as caught:
            attempt()
        assert (caught.value.file, caught.value.line) == (__file__, inspect.getsourcelines(captures)[1] + 1)


def test_effects_in_bwd_happen_in_backward_alone(client):
    def bwd(_, g):
        eddy.emit("gradient", g)
        eddy.check(g < 100, "the gradient exploded")
        return (g,)

    def f(x):
        spy = with_rule(lambda x: x, bwd)
        return repeat(eddy, 3, lambda i, v: (2 * spy(v),), x)

    stream = client.load(eddy.trace(f, {"x": SCALAR})).split("x").stream_forward({"x": 1.0})
    assert list(stream) == []
    backward = stream.saved.stream_backward([1.0], retain=True)
    assert list(backward) == [("gradient", 2), ("gradient", 4), ("gradient", 8)]
    assert backward.gradients == {"x": 8}
    with pytest.raises(eddy.FailedPreconditionError, match="the gradient exploded"):
        stream.saved.backward([20.0])


@pytest.mark.parametrize("size", [1, 2])
def test_a_gradient_that_turns_out_to_have_the_wrong_size_is_refused_rather_than_broadcast(client, size):
    def f(x, n):
        return eddy.sum(with_rule(lambda x: x, lambda _, g: (g[:n],))(x) + x)

    split = client.load(eddy.trace(f, {"x": VECTOR, "n": Spec("i64")})).split("x")
    assert split.value_and_grad({"x": np.ones(3), "n": 3})[1]["x"].tolist() == [2, 2, 2]
    with pytest.raises(eddy.Error, match="shape") as caught:
        split.value_and_grad({"x": np.ones(3), "n": size})
    assert (caught.value.file, caught.value.line) == (__file__, inspect.getsourcelines(f)[1] + 1)


@pytest.mark.parametrize("elements", [[[1.0]], [[1.0, 2.0], [3.0, 4.0]]], ids=["element", "length"])
def test_an_arrays_gradient_that_turns_out_not_to_suit_it_is_refused(client, elements):
    def f(x, wrong):
        return eddy.sum(with_rule(lambda rows: rows, lambda _, g: (wrong,))(TensorArray.unstack(x[None])).read(0))

    split = client.load(eddy.trace(f, {"x": VECTOR, "wrong": eddy.ArraySpec("f64", [None])})).split("x")
    with pytest.raises(eddy.Error, match="shape") as caught:
        split.value_and_grad({"x": np.ones(2), "wrong": list(map(np.array, elements))})
    assert (caught.value.file, caught.value.line) == (__file__, inspect.getsourcelines(f)[1] + 1)


def giving(gradients):
    return with_rule(lambda x, *others: x, lambda _, g: gradients(g))


def without_residuals():
    f = eddy.custom_vjp(lambda x: x)
    f.defvjp(f, lambda _, g: (g,))
    return f


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda x: eddy.custom_vjp(eddy.sin)(x), "sin has no rule yet"),
        (lambda x: eddy.custom_vjp(eddy.sin).defvjp(eddy.sin, None), "takes two functions"),
        (lambda x: eddy.custom_vjp(eddy.sin, 0), "must be a tuple"),
        (lambda x: with_rule(eddy.sin, print, nondiff_argnums=(1,))(x), "nondiff_argnums has 1"),
        (lambda x: with_rule(eddy.sum, print)(x), "these have none: dtype, keepdims"),
        (lambda x: tripled(x, x), "too many positional arguments"),
        (lambda x: without_residuals()(x), r"must return a pair: \(output, residuals\)"),
        (lambda x: giving(lambda g: g)(x), r"must return a tuple of 1, .* but returns \*"),
        (lambda x: giving(lambda g: (g,))(x, 1), "must return a tuple of 2"),
        (lambda x: giving(lambda g: (g, {"b": g}))(x, {"a": x}), "gradient 1 .* must be like {'a': \\*}"),
        (lambda x: giving(lambda g: ([g, g],))(x), r"gradient 0 .* must be like \*"),
        (lambda x: giving(lambda g: (eddy.astype(g, "f32"),))(x), r"must be f64\[3\], but is f32\[3\]"),
        (lambda x: giving(lambda g: (g[0],))(x), r"must be f64\[3\], but is f64\[\]"),
        (lambda x: giving(lambda g: (g[:1],))(x), r"must be f64\[3\], but is f64\[1\]"),
        (lambda x: giving(lambda g: (TensorArray.unstack(g[None]),))(x), r"but is array<f64\[3\]>"),
        (lambda x: giving(lambda g: (g, g[0]))(x, eddy.argmax(x)), r"must be None, because i64\[\] has no gradient"),
    ],
)
def test_a_mistake_is_refused_at_its_line(mistake, cause):
    with pytest.raises(eddy.TraceError, match=cause) as caught:
        eddy.trace(mistake, {"x": Spec("f64", [3])})
    assert (caught.value.file, caught.value.line) == (__file__, mistake.__code__.co_firstlineno)


def test_a_rule_that_failed_to_trace_is_still_used_by_the_next_trace(client):
    f = with_rule(lambda x: x, lambda _, g: (3 * g * np.ones(2),))
    with pytest.raises(eddy.TraceError):
        eddy.trace(f, {"x": SCALAR})
    split = client.load(eddy.trace(f, {"x": Spec("f64", [2])})).split("x")
    assert split.value_and_grad({"x": [1, 1]}, [[1, 2]])[1]["x"].tolist() == [3, 6]


@pytest.mark.parametrize(
    ("primal", "rule", "cause"),
    [
        ("%x", "(%g) { yield }", "must give 1 gradients, but gives 0"),
        ("%x", "(%g, %extra) { yield %g }", "is given 1 values, but takes 2"),
        ("%x", "(%g) { %h = cast(%g, dtype = f32) yield %h }", r"must be f64\[3\], but is f32\[3\]"),
        ("%x", "(%g) { %h = sum(%g) yield %h }", r"must be f64\[3\], but is f64\[\]"),
        ("%x", "(%g) { %h = concat(%g, %g, axis = 0) yield %h }", r"must be f64\[3\], but is f64\[6\]"),
        ("%x", "", "needs 2 regions"),
        ("%k", "{ yield %k }", "has no gradient"),
    ],
)
def test_the_server_refuses_a_rule_that_does_not_match(client, primal, rule, cause):
    text = f"""eddy 1 (%x: f64[3], %k: i64[]) {{
        %y = custom_vjp({primal}) at "model.py":12 (%v) {{ yield %v }} {rule}
        yield %y
    }}"""
    with pytest.raises(eddy.InvalidArgumentError, match=cause) as caught:
        client.load(text)
    assert (caught.value.op, caught.value.file, caught.value.line) == ("custom_vjp", "model.py", 12)
