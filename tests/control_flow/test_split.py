"""What passes between the halves of a split, and what the halves hold."""

import re

import numpy as np
import pytest
import torch

import eddy

from . import eager
from .routes import SIZES, Halves, ask_pytorch, assert_close, load, number, repeat


def test_input_may_be_an_output(check):
    check(lambda e, a, b: (a, b - 2), {"a": [4.0], "b": [7.0]}, [[4], [5]], {"a": [1], "b": [1]})


def test_gradient_of_the_identity_is_the_cotangent(check):
    check(lambda e, x: x, {"x": [0.0, 1.0, 2.0]}, [[0, 1, 2]], {"x": [3, -1, 8]}, cotangents=[[3, -1, 8]])


def test_unused_input_gets_zeros_and_unseeded_output_is_left_out(check):
    inputs = {"x": 2.0, "idle": np.ones((3, 1))}
    check(lambda e, x, idle: (5 * x, x * x), inputs, [10, 4], {"x": 5, "idle": np.zeros((3, 1))}, cotangents=[1, None])


def test_value_returned_several_times_sums_the_cotangents_that_are_not_stopped(check):
    def f(e, x):
        y = x * x * x
        return y, e.stop_gradient(y), y

    check(f, {"x": 2.0}, [8, 8, 8], {"x": 12 * 101}, cotangents=[1, 10, 100])


def test_integer_output_takes_no_cotangent(check):
    def f(e, x):
        return e.while_loop(lambda v, n: v < 50, lambda v, n: (v * x, n + 1), (x, e.asarray(0, "i64")))

    check(f, {"x": 3.0})


def test_size_that_turns_out_to_be_one_broadcasts_and_sums_its_gradient(client):
    def f(e, a, b):
        return e.sum(a * b)

    split = load(client, f, {"a": np.ones((2, 2)), "b": np.ones((2, 2))}).split(["a", "b"])
    rng = np.random.default_rng(3)
    for a, b in [((3, 4), (3, 4)), ((1, 4), (3, 4)), ((3, 1), (1, 4)), ((1, 1), (0, 2))]:
        answer = ask_pytorch(f, {"a": rng.normal(size=a), "b": rng.normal(size=b)})
        answer.assert_gradients(split.value_and_grad(answer.inputs, answer.cotangents)[1], f"{a} and {b}")


def recurrence(e, xs, w):
    def step(t, h, states):
        h = e.cond(e.sum(xs[t]) > 0, lambda: e.tanh(w @ h + xs[t]), lambda: h * xs[t])
        return h, states.append(h)

    h, states = repeat(e, xs.shape[0], step, e.cos(e.sum(w, axis=0)), e.TensorArray("f64", [None]))
    return e.sum(h * h), states.stack()


def test_one_split_serves_several_sizes_with_all_their_forwards_outstanding(client):
    rng = np.random.default_rng(4)
    sizes = [(4, 3), (0, 2), (1, 1), (9, 5), (2, 0), (4, 3)]
    answers = [ask_pytorch(recurrence, {"xs": rng.normal(size=(n, d)), "w": rng.normal(size=(d, d))}) for n, d in sizes]
    specs = {"xs": eddy.Spec("f64", ["n", "d"]), "w": eddy.Spec("f64", ["d", "d"])}
    split = client.load(eddy.trace(lambda xs, w: recurrence(eddy, xs, w), specs)).split(["xs", "w"])
    halves = Halves(client, split)
    forwards = [split.forward(answer.inputs) for answer in answers]
    for index in rng.permutation(len(answers)):
        answer, (outputs, saved), label = answers[index], forwards[index], str(sizes[index])
        answer.assert_outputs(outputs, label)
        answer.assert_gradients(saved.backward(answer.cotangents), label)
        answer.assert_gradients(halves.value_and_grad(answer.inputs, answer.cotangents)[1], f"{label} as text")


def test_one_forward_serves_every_choice_of_cotangents(client):
    rng = np.random.default_rng(5)
    inputs = {"xs": rng.normal(size=(4, 2)), "w": rng.normal(size=(2, 2))}
    _, saved = load(client, recurrence, inputs).split(["xs", "w"]).forward(inputs)
    first, second = np.asarray(2.0), rng.normal(size=(4, 2))
    for cotangents in [[first, None], [None, second], [first, second], [first, None]]:
        ask_pytorch(recurrence, inputs, cotangents).assert_gradients(
            saved.backward(cotangents, retain=True), "backward"
        )


def ops_in(program):
    return set(re.findall(r"= (\w+)\(", program.text))


def saved_bytes(client, function, wrt, **inputs):
    inputs = {name: np.asarray(value) for name, value in inputs.items()}
    return load(client, function, inputs, "named").split(wrt).forward(inputs)[1].nbytes


def test_input_outside_wrt_gets_no_backward_code(client):
    loaded = load(client, lambda e, x, y: e.sum(e.exp(x)) + e.sum(e.sin(y)), {"x": np.ones(3), "y": np.ones(3)})
    assert "cos" in ops_in(loaded.split(["x", "y"]).backward_program)
    split = loaded.split("x")
    assert "cos" not in ops_in(split.backward_program)
    assert "y" not in [saved.name for saved in split.saved_values]


def test_state_off_the_path_gets_no_backward_code_and_no_tape(client):
    def f(e, x, n):
        v, aside = repeat(e, n, lambda i, v, aside: (v + x, e.sin(aside * v)), x, x)
        return v, e.stop_gradient(aside)

    split = load(client, f, {"x": np.ones(3), "n": np.asarray(1)}).split("x")
    assert "cos" not in ops_in(split.backward_program)
    assert not [saved for saved in split.saved_values if isinstance(saved.type, eddy.ArraySpec)]


def test_loop_that_only_feeds_a_predicate_is_not_reversed(client):
    def f(e, x):
        return e.cond(repeat(e, 5, lambda i, v: (e.sin(v),), x)[0] > 0, lambda: x * x, lambda: x)

    assert "while" not in ops_in(load(client, f, {"x": np.asarray(1.0)}).split("x").backward_program)


def test_saved_values_state_their_roles(client):
    split = load(client, lambda e, x: e.exp(e.sin(e.sinh(x))), {"x": np.ones(3)}, "static").split("x")
    roles = {saved.role: saved for saved in split.saved_values}
    assert [roles[role].index for role in ("input", "output", "middle")] == [0, 0, 1]
    assert roles["middle"].file.endswith("test_split.py")


def test_saved_bytes_leave_out_inputs_and_outputs(client):
    assert 80_000 <= saved_bytes(client, lambda e, x: e.exp(e.sin(e.sinh(x))), "x", x=np.ones(10_000)) < 100_000


def test_only_sizes_are_saved_where_only_sizes_are_read(client):
    assert saved_bytes(client, lambda e, x: e.sum(e.concat([x, x + 1])), "x", x=np.ones(10_000)) < 1000


WIDTH, TRIPS = 1000, 200
ROW_BYTES = 8 * WIDTH


def test_loop_invariant_value_is_saved_once(client):
    def f(e, x, w, n):
        return repeat(e, n, lambda i, v: (v * e.cos(w) + e.sin(w),), x)

    assert saved_bytes(client, f, "x", x=np.ones(WIDTH), w=np.ones(WIDTH), n=TRIPS) < 2 * ROW_BYTES


def test_value_that_varies_with_the_outer_loop_only_is_saved_once_an_outer_trip(client):
    def f(e, x, w, n):
        return repeat(e, 3, lambda i, v: repeat(e, n, lambda j, u: (u * e.cos(w * e.astype(i, "f64")),), v), x)

    assert saved_bytes(client, f, "x", x=np.ones(WIDTH), w=np.ones(WIDTH), n=TRIPS) < 8 * ROW_BYTES


def test_tape_holds_one_value_a_trip_where_one_is_needed(client):
    def f(e, x, n):
        return e.sum(repeat(e, n, lambda i, v: (e.tanh(v + 1),), x)[0])

    nbytes = saved_bytes(client, f, "x", x=np.ones(WIDTH), n=TRIPS)
    assert TRIPS * ROW_BYTES <= nbytes < 1.25 * TRIPS * ROW_BYTES


def test_rows_of_an_input_are_read_again_rather_than_taped(client):
    def f(e, xs, w):
        return repeat(e, xs.shape[0], lambda t, total: (total + e.sum(xs[t] * w),), number(e, 0))

    assert saved_bytes(client, f, ["xs", "w"], xs=np.ones((TRIPS, WIDTH)), w=np.ones(WIDTH)) < 100 * TRIPS


def test_updated_tensor_is_not_taped_whole(client):
    def f(e, x, n):
        return repeat(e, n, lambda i, v: (v.at[i + 1].set(e.sin(v[i])),), x)

    # On a GPU, each v[i] has a buffer of its own.
    bytes_each = 100 if client.info().device == "cpu" else 200
    assert saved_bytes(client, f, "x", x=np.ones(WIDTH), n=TRIPS) < bytes_each * TRIPS


def test_growing_array_is_not_taped_whole(client):
    def f(e, x, n):
        start = e.TensorArray("f64", []).append(x)
        return repeat(e, n, lambda i, array: (array.append(e.sin(array.read(-1))),), start)[0].read(-1)

    assert saved_bytes(client, f, "x", x=1.0, n=2000) < 100 * 2000


def power(e, x):
    return e.sum(repeat(e, 4, lambda i, v: (v * x,), x)[0])


def branching(e, x):
    def step(i, v):
        return (e.cond(i % 2 == 0, lambda: e.sin(v) * x, lambda: e.concat([v[1:], v[:1] * v[-1]])),)

    return e.sum(repeat(e, 5, step, x)[0] ** 2)


def remembering(e, x):
    def outer(i, array):
        return repeat(e, i, lambda j, a: (a.write(j, e.tanh(a.read(j) * a.read(-1))),), array.append(x[i] * x[0]))

    return e.sum(repeat(e, 3, outer, e.TensorArray.unstack(x))[0].stack() ** 2)


@pytest.mark.parametrize(("table", "output"), [("t", ""), ("t" * 1024, "t" * 1024)], ids=["empty", "longest"])
def test_the_halves_load_whatever_the_programs_values_are_named(client, table, output):
    program = eddy.trace(lambda **given: {output: eddy.exp(given[table][1])}, {table: eddy.Spec("f64", [3, 1])})
    halves = Halves(client, client.load(program).split(table, sparse=[table]))
    rows, indices = halves.backward.run(halves.run_forward({table: np.zeros((3, 1))}, [np.array([2.0])])[1])
    assert (rows.tolist(), indices.tolist()) == ([[2]], [1])


# %two is computed, so only folding shows that these cannot work on an f64[3].
MISFITS = {
    "size": "%bad = reshape(%x, %two)",
    "open size": "%open = constant(value=i64[] -1) %bad = reshape(%x, %two, %open)",
    "operands": "%pair = slice(%x, %one, %two, axes=[0]) %bad = multiply(%x, %pair)",
    "product": "%row = reshape(%x, %one, %three) %square = broadcast(%c, %two, %two) %bad = matmul(%row, %square)",
}


@pytest.mark.parametrize("misfit", MISFITS.values(), ids=MISFITS)
def test_the_halves_load_though_folding_shows_that_a_branch_would_fail(client, misfit):
    loaded = client.load(f"""eddy 1 (%x: f64[3], %c: f64[], %fail: bool[]) {{
        %one = constant(value=i64[] 1) %two = add(%one, %one) %three = add(%one, %two)
        %y = if(%fail) {{ {misfit} %sines = sin(%bad) %s = sum(%sines) yield %s }}
                       {{ %squares = multiply(%x, %x) %t = sum(%squares) yield %t }}
        yield %y }}""")
    halves, inputs = Halves(client, loaded.split("x")), {"x": np.array([1.0, 2, 3]), "c": 1.0}
    (total,), gradients = halves.value_and_grad(inputs | {"fail": False}, [np.asarray(1.0)])
    assert (total, gradients["x"].tolist()) == (14, [2, 4, 6])
    for program in (loaded, halves.forward):
        with pytest.raises(eddy.Error, match=r"cannot reshape|not broadcast|cannot multiply"):
            program.run(inputs | {"fail": True})


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("function", [power, branching, remembering])
def test_splitting_the_halves_again_gives_a_second_derivative(client, function, sizes):
    """The gradient is backward(saved(x)), so the chain rule goes back through backward and then through forward."""
    inputs, direction = {"x": np.array([0.7, -1.2, 0.9])}, np.array([1.0, 0.5, -2.0])
    halves = Halves(client, load(client, function, inputs, sizes).split("x"))
    _, fed = halves.run_forward(inputs, [np.asarray(1.0)])
    floats = [saved for saved in halves.split.saved_values if saved.type.dtype == "f64"]
    _, by_saved = halves.backward.split([saved.name for saved in floats]).value_and_grad(fed, [direction])

    direct, cotangents = np.zeros(3), [None] * len(halves.forward.outputs)
    for saved in floats:
        if saved.role == "input":
            direct += by_saved[saved.name]
        else:
            cotangents[saved.index] = by_saved[saved.name]
    _, through_forward = halves.forward.split("x").value_and_grad(inputs, cotangents)

    hessian = torch.autograd.functional.hessian(lambda x: function(eager, x), torch.tensor(inputs["x"]))
    assert_close(direct + through_forward["x"], hessian.numpy() @ direction)
