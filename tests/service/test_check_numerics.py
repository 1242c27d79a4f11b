"""`check_numerics` names the first NaN or new infinity. Lines are found by the comments that end them."""

import concurrent.futures
import functools
import math
import re
from pathlib import Path

import grpc
import numpy as np
import pytest

import eddy

SCALAR, VECTOR, COUNT = eddy.Spec("f64", []), eddy.Spec("f64", ["n"]), eddy.Spec("i64", [])
SOURCE = Path(__file__).read_text().splitlines()


def line(mark):
    (number,) = (i for i, text in enumerate(SOURCE, 1) if text.endswith(f"  # {mark}"))
    return number


def failure(call, *args, **options):
    with pytest.raises(eddy.InvalidArgumentError) as caught:
        call(*args, check_numerics=True, **options)
    assert caught.value.reason == "NOT_FINITE"
    return caught.value


def assert_blames(error, what, mark, trips=()):
    op = what.removeprefix("the gradient of ").split()[0]
    assert (error.op, error.file, error.line) == (op, __file__, line(mark))
    assert str(error).startswith(f"{op} at {__file__}:{line(mark)}: {what}")
    assert tuple(map(int, re.findall(r"trip (\d+)", str(error)))) == trips


def load(client, function, **specs):
    return client.load(eddy.trace(function, specs))


def nested(x):
    def row(i, total):
        def cell(j, total):
            return total + eddy.sqrt(x - eddy.astype(10 * i + j, "f64"))  # cell

        return eddy.fori_loop(0, 10, cell, total)  # columns

    return eddy.sum(eddy.fori_loop(0, 5, row, x))  # rows


@pytest.mark.parametrize("tier", ["interpreted", "compiled"])
def test_it_names_the_trip_of_each_loop_outermost_first(client, tier):
    error = failure(load(client, nested, x=VECTOR).run, {"x": [99, 36.5]}, tier=tier)
    assert str(error) == (
        f"sqrt at {__file__}:{line('cell')}: sqrt made a NaN in the run, on trip 3 of the loop at "
        f"{__file__}:{line('rows')}, trip 7 of the loop at {__file__}:{line('columns')}"
    )


def test_every_way_of_executing_takes_it(client):
    program = load(client, nested, x=VECTOR)
    split = program.split("x")
    job = client.create_job("checked", program, parameters={"x": np.array([20.5])}, optimizer=eddy.optim.SGD(1))
    with job.snapshot() as weights:
        for call, phase in [
            (lambda **options: list(program.stream({"x": [20.5]}, **options)), "the run"),
            (lambda **options: split.forward({"x": [20.5]}, **options), "forward"),
            (lambda **options: list(split.stream_forward({"x": [20.5]}, **options)), "forward"),
            (lambda **options: split.value_and_grad({"x": [20.5]}, **options), "forward"),
            (lambda **options: list(split.stream_value_and_grad({"x": [20.5]}, **options)), "forward"),
            (lambda **options: weights.run(program, **options), "the run"),
            (lambda **options: list(weights.stream(program, **options)), "the run"),
            (lambda **options: weights.forward(split, **options), "forward"),
            (lambda **options: weights.value_and_grad(split, **options), "forward"),
        ]:
            assert_blames(failure(call), f"sqrt made a NaN in {phase}", "cell", (2, 1))
    job.delete()


def test_only_the_branch_that_is_taken_counts_although_its_op_is_invariant(client):
    def branching(x, first):
        def step(i, total):
            return total + eddy.cond(i >= first, lambda: eddy.log(x) * x, lambda: x)  # invariant

        return eddy.fori_loop(0, 6, step, x)

    program = load(client, branching, x=SCALAR, first=COUNT)
    split = program.split("x")
    assert program.run({"x": -1, "first": 6}, check_numerics=True) == (-7,)
    assert split.value_and_grad({"x": -1, "first": 6}, check_numerics=True) == ((-7,), {"x": 7})
    assert_blames(failure(program.run, {"x": -1, "first": 4}), "log made a NaN", "invariant", (4,))
    assert_blames(failure(split.forward, {"x": 0, "first": 2}), "log made an infinity", "invariant", (2,))


@pytest.mark.parametrize(("dtype", "large"), [("f16", 6), ("bf16", 45), ("f32", 45), ("f64", 355)])
@pytest.mark.parametrize("shape", [[], [3000]])
def test_it_names_the_op_within_a_chain_that_hides_the_overflow(client, dtype, large, shape):
    def chain(x):
        doubled = eddy.astype(x, dtype) * 2
        grown = eddy.exp(doubled)  # grown
        return eddy.sum(eddy.astype(eddy.tanh(grown), "f64"))

    program = load(client, chain, x=eddy.Spec("f64", shape))
    x = np.full(shape, large - 1.0)
    assert program.run({"x": x}, check_numerics=True) == (x.size,)
    x.flat[-1] = large
    assert program.run({"x": x}, tier="compiled") == (x.size,)
    assert_blames(failure(program.run, {"x": x}, tier="compiled"), "exp made an infinity", "grown")


@pytest.mark.parametrize("tier", [None, "compiled"])
def test_a_loop_that_has_been_compiled_is_checked(client, tier):
    def harmonic(pole):
        def step(i, total):
            return total + 1 / eddy.astype(pole - i, "f64")  # pole

        return eddy.fori_loop(0, 100_000, step, eddy.zeros((), "f64"))

    program = load(client, harmonic, pole=COUNT)
    assert program.run({"pole": 76_543}, tier="compiled") == (math.inf,)
    assert_blames(failure(program.run, {"pole": 76_543}, tier=tier), "divide made an infinity", "pole", (76_543,))


def test_constants_that_divide_by_zero_are_named(client):
    def constants(x):
        return x + 1 / eddy.asarray(0.0, dtype="f64")  # folded

    split = load(client, constants, x=SCALAR).split("x")
    assert_blames(failure(split.forward, {"x": 1}), "divide made an infinity", "folded")


def test_an_update_is_blamed_for_its_own_elements(client):
    def update(x, i):
        return x.at[i].add(1e308), x.at[2:].add(1e308)  # update

    program = load(client, lambda x, i: update(eddy.where(x == 0, math.inf, x), i), x=VECTOR, i=COUNT)
    program.run({"x": [0, 1, 0], "i": 0}, check_numerics=True)
    for x, i in [([0, 1e308, 1], 1), ([0, 1, 1e308], 0)]:
        error = failure(program.run, {"x": x, "i": i})
        assert error.line == line("update")
        assert "add made an infinity" in str(error)


def kinked(x, outer, inner, wrap=lambda f: f):
    """The root is of 0 on one trip, where its slope is infinite."""

    def row(i, state):
        def cell(j, state):
            away = eddy.astype((i != outer) | (j != inner), "f64")
            return eddy.sin(state) + eddy.sqrt(away * (2 + state * state)) / 9  # kink

        return eddy.fori_loop(0, 30, wrap(cell), state)

    return eddy.sum(eddy.fori_loop(0, 40, row, x))


KINKED = {"x": VECTOR, "outer": COUNT, "inner": COUNT}


@pytest.mark.parametrize("budget", [None, 10**9, 10**6, 10**5])
def test_backward_names_the_trips_of_forward_under_any_budget(client, budget):
    split = load(client, kinked, **KINKED).split("x", memory_budget=budget)
    for trips in [(0, 0), (13, 21), (39, 29)]:
        inputs = {"x": np.ones(200), "outer": trips[0], "inner": trips[1]}
        what = "the gradient of sqrt made an infinity in backward"
        assert_blames(failure(split.value_and_grad, inputs), what, "kink", trips)
        assert_blames(failure(split.forward(inputs)[1].backward, [1.0]), what, "kink", trips)


@pytest.mark.parametrize("trip", [0, 3, 77, 299])
def test_forward_counts_on_after_its_tape_has_passed_the_budget(client, trip):
    def falling(x, last):
        def step(i, x):
            return eddy.sin(x) + eddy.log(eddy.astype(last - i, "f64"))  # falling

        return eddy.sum(eddy.fori_loop(0, 300, step, x))

    split = load(client, falling, x=VECTOR, last=COUNT).split("x", memory_budget=50_000)
    error = failure(split.forward, {"x": np.ones(200), "last": trip})
    assert_blames(error, "log made an infinity in forward", "falling", (trip,))


def test_a_checkpoint_changes_nothing(client):
    program = load(client, lambda x, outer, inner: kinked(x, outer, inner, eddy.checkpoint), **KINKED)
    error = failure(program.split("x").value_and_grad, {"x": [1.0], "outer": 5, "inner": 8})
    assert_blames(error, "the gradient of sqrt made an infinity in backward", "kink", (5, 8))


def test_an_inner_gradient_is_named_with_the_loops_in_and_around_it(client):
    def descend(x, inner):
        return eddy.fori_loop(0, 4, lambda i, x: x - eddy.grad(kinked)(x, 41 - i, inner), x)

    error = failure(load(client, descend, x=VECTOR, inner=COUNT).run, {"x": [1.0], "inner": 6})
    assert_blames(error, "the gradient of sqrt made an infinity in the run", "kink", (2, 39, 6))


def test_it_says_when_a_budget_hides_the_trips_of_an_inner_gradient(client):
    program = load(client, lambda x, outer, inner: eddy.sum(eddy.grad(kinked)(x, outer, inner)), **KINKED)
    error = failure(program.split("x", memory_budget=400_000).forward, {"x": np.ones(200), "outer": 7, "inner": 11})
    what = "the gradient of sqrt made an infinity in forward, on a trip that cannot be told under a memory budget"
    assert_blames(error, what, "kink")


def test_a_second_gradient_names_the_same_trip(client):
    def bent(x):
        def step(i, total):
            return total + eddy.abs(x - eddy.astype(i, "f64")) ** 1.5  # bent

        return eddy.fori_loop(0, 9, step, x)

    # At 0 the power's second slope is infinite, and abs gives it a cotangent of 0.
    split = load(client, lambda x: eddy.grad(bent)(x), x=SCALAR).split("x")
    assert_blames(failure(split.value_and_grad, {"x": 2}), "the gradient of pow made a NaN in backward", "bent", (2,))


def test_a_failed_backward_keeps_its_state_and_points_at_an_unchecked_forward(client):
    def root(x):
        return eddy.sum(eddy.sqrt(x) * 2)  # root

    split = load(client, root, x=VECTOR).split("x")
    _, saved = split.forward({"x": [4, 0]}, check_numerics=True)
    error = failure(lambda **options: list(saved.stream_backward([0.0], **options)))
    assert_blames(error, "the gradient of sqrt made a NaN in backward", "root")
    assert saved.backward([1.0])["x"].tolist() == [0.5, math.inf]
    error = failure(split.forward({"x": [-1]})[1].backward, [1.0])
    assert str(error).endswith(f"forward had saved a NaN from {__file__}:{line('root')}, so check forward too")


def test_what_comes_in_is_named_and_no_op(client):
    traced = eddy.trace(lambda x, w: x * w, {"x": VECTOR, "w": SCALAR})
    traced.parameters["w"] = np.array(math.nan)
    program = client.load(traced)
    split = program.split("x")
    first = load(client, lambda xs: xs.read(0), xs=eddy.ArraySpec("f16", [None]))
    for error, message in [
        (failure(program.run, {"x": [1]}), "the parameter 'w' holds a NaN"),
        (failure(split.forward, {"x": [1, math.inf], "w": 1}), "the input 'x' holds an infinity"),
        (failure(program.run, {"x": [-math.inf], "w": 1}), "the input 'x' holds an infinity, and so does output 0"),
        (failure(first.run, {"xs": [[1], [2, math.nan]]}), "the input 'xs' holds a NaN"),
        (failure(split.forward({"x": [1]})[1].backward, [[1]]), "the parameter 'w' holds a NaN"),
        (
            failure(split.value_and_grad, {"x": [1], "w": 1}, [[-math.inf]]),
            "the cotangent of output 0 holds an infinity",
        ),
    ]:
        assert (str(error), error.op) == (message, None)
    assert str(failure(program.run, {"x": [-math.inf], "w": 0})).endswith("; the input 'x' holds an infinity")
    constant = load(client, lambda x: eddy.concat([x, eddy.full((1,), math.nan, dtype="f64")]), x=VECTOR)
    assert str(failure(constant.run, {"x": [1]})).startswith("output 0 holds a NaN")


def masked(x, mask):
    keep = mask == 0
    rows = eddy.logsumexp(eddy.where(keep, eddy.stop_gradient(x), -math.inf), axis=1)
    peak = eddy.fori_loop(0, 3, lambda i, peak: eddy.maximum(peak, x[i, 0]), eddy.asarray(-math.inf, dtype=x.dtype))
    parts = [
        eddy.softmax(x + mask, axis=0) * x,
        eddy.exp(eddy.log_softmax(x + mask, axis=0)) * x,
        eddy.logsumexp(x + mask, axis=0),
        eddy.exp(rows),
        peak,
        eddy.attention(x, x, x, causal=True),
        eddy.attention(x, x, x, mask=mask),
        eddy.attention(x, x, x, mask=keep, causal=True),
        eddy.max_pool2d(x[None, None], 2, padding=1),
        eddy.exp(eddy.segment_max(x, [0, 0, 3])),
        eddy.atan(x * 300),
    ]
    eddy.emit("probe_0", peak)
    return sum(eddy.sum(eddy.astype(part, "f64")) for part in parts)


@pytest.mark.parametrize("dtype", ["f16", "f32"])
def test_masks_and_the_insides_of_composites_pass_with_the_same_results(client, dtype):
    x = np.random.default_rng(0).normal(size=(3, 3)).astype(f"float{dtype[1:]}")
    x[2, 0] = 3
    inputs = {"x": x, "mask": [[0, -math.inf, 0], [-math.inf] * 3, [0, 0, 0]]}
    program = load(client, masked, x=eddy.Spec(dtype, [3, 3]), mask=eddy.Spec(dtype, [3, 3]))
    stream = program.stream(inputs, check_numerics=True)
    assert list(stream) == [("probe_0", 3)]
    assert stream.outputs == program.run(inputs)
    split = program.split("x")
    np.testing.assert_equal(split.value_and_grad(inputs, check_numerics=True), split.value_and_grad(inputs))


def test_a_composite_is_named_as_the_user_wrote_it(client):
    def blind(x):
        return eddy.softmax(eddy.where(x > 0, x, -math.inf))  # blind

    assert_blames(failure(load(client, blind, x=VECTOR).run, {"x": [-1, -2]}), "softmax made a NaN", "blind")


@pytest.mark.parametrize("budget", [None, 10**5])
def test_checked_and_unchecked_halves_mix_with_the_same_bits(client, budget):
    split = load(client, kinked, **KINKED).split("x", memory_budget=budget)
    inputs = {"x": np.random.default_rng(0).normal(size=200), "outer": -1, "inner": -1}
    outputs, plain = split.forward(inputs)
    checked_outputs, checked = split.forward(inputs, check_numerics=True)
    assert (checked_outputs, checked.nbytes) == (outputs, plain.nbytes)
    np.testing.assert_equal(checked.backward([1.0]), plain.backward([1.0], check_numerics=True))


def test_it_keeps_to_deadlines_and_to_the_memory_limit(start_server, endless):
    server = start_server("--threads=2", f"--memory_limit={64 << 20}")
    program = server.client.load(endless)
    with pytest.raises(eddy.Error) as late:
        program.run({"n": 1000}, check_numerics=True, timeout=0.3)
    assert late.value.code == grpc.StatusCode.DEADLINE_EXCEEDED
    with pytest.raises(eddy.ResourceExhaustedError) as large:
        program.run({"n": 10**8}, check_numerics=True)
    assert large.value.reason == "MEMORY_LIMIT"


def test_the_deepest_array_is_checked(client):
    steps = [f"%e{d} = array_new(dtype=f64, depth={d})  %v{d} = array_append(%e{d}, %v{d - 1})" for d in range(1, 257)]
    text = f"eddy 1 (%v0: f64[]) {{ {' '.join(steps)} yield %v256 }}"
    client.load(text).run({"v0": 1.0}, resident=True, check_numerics=True)
    nan = f"eddy 1 () {{ %v0 = constant(value=f64[] nan) {' '.join(steps)} yield %v256 }}"
    with pytest.raises(eddy.InvalidArgumentError, match="output 0 holds a NaN"):
        client.load(nan).run(resident=True, check_numerics=True)


def test_first_checked_calls_at_once_keep_one_plan():
    program = eddy.trace(lambda x: functools.reduce(lambda y, _: eddy.sin(y), range(1000), x), {"x": eddy.Spec("f64")})

    def memory_after(calls):
        with eddy.connect(threads=8) as client, concurrent.futures.ThreadPoolExecutor(calls) as pool:
            loaded = client.load(program)
            list(pool.map(lambda x: loaded.run({"x": x}, check_numerics=True, tier="interpreted"), [1.0] * calls))
            return client.info().memory_used

    assert memory_after(8) < 1.5 * memory_after(1)
