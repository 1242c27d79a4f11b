"""A program called inside another's trace."""

import numpy as np
import pytest

import eddy


def doubling(x, w):
    v, trips = eddy.while_loop(lambda v, i: eddy.sum(v * v) < 100.0, lambda v, i: (v * w, i + 1), (x, 0))
    return eddy.cond(trips > 0, lambda: v, lambda: -v), trips


@pytest.fixture
def inner():
    return eddy.trace(doubling, {"x": eddy.Spec("f64", ["n"])}, parameters={"w": np.float64(2)})


@pytest.mark.parametrize("size", [2, "m", None])
def test_has_values_and_gradients_through_the_called_program(client, inner, size):
    outer = eddy.trace(
        lambda y, w: eddy.sum(inner({"x": y, "w": w})[0]), {"y": eddy.Spec("f64", [size])}, parameters=inner.parameters
    )
    (total,), gradients = client.load(outer).split(wrt=["y", "w"]).value_and_grad({"y": [1.0, 2.0]})
    assert (total, gradients["y"].tolist(), gradients["w"]) == (3 * 2**3, [8, 8], 3 * 3 * 2**2)


def test_a_parameter_left_out_is_a_constant_also_in_a_loop(client, inner):
    def twice(y):
        return eddy.fori_loop(0, 2, lambda i, v: inner({"x": v})[0], y)

    assert client.load(eddy.trace(twice, {"y": eddy.Spec("f64", ["m"])})).run({"y": [3.0]})[0].tolist() == [-12]


def test_calls_inner_gradients_arrays_and_a_program_from_the_server(client):
    def cubes(x):
        rows = eddy.TensorArray("f64", []).append(eddy.grad(lambda v: eddy.checkpoint(lambda u: u**3)(v))(x))
        return rows.append(x)

    loaded = client.load(eddy.trace(cubes, {"x": eddy.Spec("f64")}))
    outer = eddy.trace(lambda x: loaded.export()({"x": x + 1})[0].stack(), {"x": eddy.Spec("f64")})
    assert client.load(outer).run({"x": 1.0})[0].tolist() == [12, 2]


def test_sizes_that_share_a_name_are_checked(client):
    add = eddy.trace(lambda a, b: a + b, {"a": eddy.Spec("f32", ["n"]), "b": eddy.Spec("f32", ["n"])})
    outer = eddy.trace(lambda a, b: add({"a": a, "b": b}), {k: eddy.Spec("f32", [None]) for k in "ab"})
    loaded = client.load(outer)
    assert loaded.run({"a": [1, 2], "b": [3, 4]})[0].tolist() == [4, 6]
    with pytest.raises(eddy.FailedPreconditionError, match="the input 'b': axis 0 must have the size n"):
        loaded.run({"a": [1, 2], "b": [3]})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (lambda y: {}, "needs the input 'x'"),
        (lambda y: {"x": y, "z": y}, "no input 'z'"),
        (lambda y: {"x": y[0]}, r"'x' must be Spec\('f64', \['n'\]\), but is f64\[\]"),
        (lambda y: {"x": eddy.astype(y, "f32")}, "but is f32"),
    ],
)
def test_refuses_inputs_that_do_not_fit(inner, inputs, message):
    with pytest.raises(eddy.TraceError, match=message):
        eddy.trace(lambda y: inner(inputs(y)), {"y": eddy.Spec("f64", [2])})


def test_refuses_a_call_outside_a_trace(inner):
    with pytest.raises(eddy.TraceError, match=r"client.load\(program\).run"):
        inner({"x": np.ones(2)})


def test_errors_name_the_called_programs_line(client):
    pick = eddy.trace(lambda x, i: x[i], {"x": eddy.Spec("f32", ["n"]), "i": eddy.Spec("i64")})
    outer = eddy.trace(lambda x: pick({"x": x, "i": 5}), {"x": eddy.Spec("f32", ["n"])})
    with pytest.raises(eddy.OutOfRangeError) as raised:
        client.load(outer).run({"x": [1.0]})
    assert raised.value.line == test_errors_name_the_called_programs_line.__code__.co_firstlineno + 1


@pytest.mark.parametrize(("returns_state", "count"), [(True, 1), (False, 0)])
def test_a_job_follows_the_roles_that_a_called_program_gave(client, free_names, returns_state, count):
    def model(key, w, scale, count):
        return {"y": w * scale + 0 * eddy.random.uniform(key), "counted": count + 1}

    parameters = {"w": np.float32(1), "scale": np.float32(3), "count": np.float32(0)}
    inner = eddy.trace(model, {"key": eddy.Spec("i64")}, parameters=parameters)
    inner.frozen, inner.state, inner.key_input = ("scale",), {"count": "counted"}, "key"

    def loss(seed, **weights):
        y, counted = inner({"key": seed, **weights})
        return (y + counted, counted) if returns_state else y + counted

    outer = eddy.trace(loss, {"seed": eddy.Spec("i64")}, parameters=parameters)
    job = client.create_job("roles", outer, optimizer=eddy.optim.SGD(0.5))
    job.wait(step=job.contribute({}))
    assert job.parameters() == {"w": 1 - 0.5 * 3, "scale": 3, "count": count}
