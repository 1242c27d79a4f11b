"""fori_loop, scan and max_trips."""

import inspect

import numpy as np
import pytest

import eddy
from eddy import Spec

from .routes import assert_close, number

VECTOR, COUNT = Spec("f64", [None]), Spec("i64")


@pytest.mark.parametrize(("lower", "upper"), [(2, 5), (-3, -1), (3, 3), (4, 1)])
def test_fori_loop_counts_between_traced_bounds(check, lower, upper):
    def f(e, x, lower, upper):
        return e.fori_loop(lower, upper, lambda i, v: v * i, x)

    product = np.prod(np.arange(lower, upper))
    check(f, {"x": 1.5, "lower": lower, "upper": upper}, [1.5 * product], {"x": product})


def test_what_fori_loop_carries_may_grow_and_take_a_dtype(client):
    def f(x):
        return eddy.fori_loop(0, 3, lambda i, c: (eddy.concat([c[0], x[i : i + 1]]), c[1] + x[i]), (x[:0], 0))

    grown, total = client.load(eddy.trace(f, {"x": VECTOR})).run({"x": [0.1, 0.2, 0.4, 0.8]})
    assert (grown.tolist(), total) == ([0.1, 0.2, 0.4], 0.1 + 0.2 + 0.4)


def cell(e, w, h, x):
    h = e.tanh(w * h + x)
    return h, h * x


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [1, 4])
def test_scan_matches_a_python_loop_in_pytorch(check, reverse, length):
    def f(e, w, h, xs):
        if e is eddy:
            return e.scan(lambda h, x: cell(e, w, h, x), h, xs, reverse=reverse)
        ys = {}
        for t in sorted(range(length), reverse=reverse):
            h, ys[t] = cell(e, w, h, xs[t])
        return h, e.stack([ys[t] for t in range(length)])

    check(f, {"w": 0.7, "h": [0.1, -0.4], "xs": np.random.default_rng(0).normal(size=(length, 2))})


@pytest.mark.parametrize("shape", [[0, 3], ["t", "n"], [None, None]], ids=str)
def test_a_scan_of_no_trips_keeps_the_sizes_of_its_ys(client, shape):
    def f(xs):
        return eddy.scan(lambda carry, x: (carry + 1, 2 * x), 7, xs)

    split = client.load(eddy.trace(f, {"xs": Spec("f64", shape)})).split("xs")
    (carry, ys), gradients = split.value_and_grad({"xs": np.zeros((0, 3))}, [None, np.zeros((0, 3))])
    assert (carry, ys.shape, gradients["xs"].shape) == (7, (0, 3), (0, 3))


def test_scan_takes_containers_and_arrays_and_keeps_static_sizes(client):
    def step(total, x):
        total += eddy.sum(x["row"]) * x["weight"]
        return total, {"total": total, "both": (eddy.stack([total, total]), 1), "none": None}

    def f(rows):
        total, ys = eddy.scan(step, 0.0, {"row": rows, "weight": np.array([1.0, 10.0])})
        assert (ys["both"][0].shape, ys["none"]) == ((2, 2), None)
        return total, ys["total"], ys["both"][1]

    loaded = client.load(eddy.trace(f, {"rows": eddy.ArraySpec("f64", [None])}))
    assert [y.tolist() for y in loaded.run({"rows": [np.array([1.0, 2.0]), np.array([4.0])]})] == [43, [3, 43], [1, 1]]


def test_the_second_order_through_nested_scans_of_traced_length(check):
    def series(x, n):
        def powers(start, _):
            return eddy.scan(lambda v, _: (v * x, v), start, length=n)

        return eddy.sum(eddy.scan(powers, number(eddy, 1), length=2)[1])  # 1 + x + ... + x^5

    def f(e, x, n):
        return e.grad(series)(x, n)

    check(f, {"x": 2.0, "n": 3}, [1 + 4 + 12 + 32 + 80], {"x": 2 + 12 + 48 + 160})


def doubled(x, limit):
    return eddy.while_loop(lambda v: v[0] < 8, lambda v: 2 * v, (x,), max_trips=limit)


@pytest.mark.parametrize("traced", [False, True])
def test_max_trips_allows_exactly_so_many_and_then_fails_at_the_loops_line(client, traced):
    program = eddy.trace(lambda x, n: doubled(x, n if traced else 3), {"x": VECTOR, "n": COUNT})
    split = client.load(program).split("x")
    outputs, gradients = split.value_and_grad({"x": [1.0], "n": 3}, [[1.0]])
    assert_close([*outputs, gradients["x"]], [np.array([8.0])] * 2)
    with pytest.raises(eddy.FailedPreconditionError, match="max_trips" if traced else "max_trips=3") as caught:
        split.forward({"x": [0.9], "n": 3})
    assert (caught.value.file, caught.value.line) == (__file__, inspect.getsourcelines(doubled)[1] + 1)


def test_max_trips_of_zero_allows_a_loop_that_never_starts(client):
    assert client.load(eddy.trace(lambda x: doubled(x, 0), {"x": VECTOR})).run({"x": [9.0]}) == ([9.0],)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda x, n: eddy.scan(lambda c, v: (c, v), 0, x, length=n), "the lengths differ"),
        (lambda x, n: eddy.scan(lambda c, v: (c, v), 0, (x, x[1:])), "the lengths differ"),
        (lambda x, n: eddy.scan(lambda c, v: (c, None), 0, length=-n), "the length must not be negative"),
        (lambda x, n: eddy.scan(lambda c, v: (c + 1, x[:c]), 0, x), "shape"),
    ],
)
def test_a_mistake_that_depends_on_data_fails_the_run_at_its_line(client, mistake, cause):
    loaded = client.load(eddy.trace(mistake, {"x": VECTOR, "n": COUNT}))
    with pytest.raises(eddy.Error, match=cause) as caught:
        loaded.run({"x": [1.0, 2.0, 3.0], "n": 2})
    assert (caught.value.file, caught.value.line) == (__file__, mistake.__code__.co_firstlineno)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda x: eddy.while_loop(lambda v: True, lambda v: v, (x,), -1), "max_trips must not be negative"),
        (lambda x: eddy.while_loop(lambda v: True, lambda v: v, (x,), 1.5), "max_trips must be an int"),
        (lambda x: eddy.while_loop(lambda v: True, lambda v: (v, v), (x,), 1), r"the state is \(\*,\), but"),
        (lambda x: eddy.fori_loop(0, x[0], lambda i, v: v, x), "fori_loop: a bound must be an integer scalar"),
        (lambda x: eddy.fori_loop(0, 2, lambda i, v: (v,), x), r"fori_loop: the state is \*, but"),
        (lambda x: eddy.fori_loop(0, 2, lambda i, v: v[i], x), r"fori_loop: carried value 0 starts as f64\[3\]"),
        (lambda x: eddy.scan(lambda c, v: c, 0, x), r"must return a pair \(carry, y\)"),
        (lambda x: eddy.scan(lambda c, v: (c, v), 0), "needs xs or a length"),
        (lambda x: eddy.scan(lambda c, v: (c, v), 0, x[0]), "no axis to scan along"),
        (lambda x: eddy.scan(lambda c, v: (c, v), 0, x, length=2), "the lengths differ: 2 and 3"),
        (lambda x: eddy.scan(lambda c, v: (c, eddy.TensorArray("f64")), 0, x), "y must hold only tensors"),
    ],
)
def test_a_mistake_is_refused_at_its_line(mistake, cause):
    with pytest.raises(eddy.TraceError, match=cause) as caught:
        eddy.trace(mistake, {"x": Spec("f64", [3])})
    assert (caught.value.file, caught.value.line) == (__file__, mistake.__code__.co_firstlineno)
