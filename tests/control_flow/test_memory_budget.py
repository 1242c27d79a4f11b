"""A memory budget bounds what a gradient keeps, whatever the loops do, and changes nothing else."""

import inspect

import numpy as np
import pytest
import torch

import eddy

from . import eager
from .budgets import (
    ROOM,
    assert_budgets_change_nothing,
    assert_identical,
    assert_passes_the_memory_limit,
    crowded,
    drift,
    drifted,
    least_budget,
    needed_bytes,
    point,
    small_server,
)
from .routes import SIZES, TIMEOUT, Halves, ask_pytorch, assert_close, load, number, repeat

WRT = ["x", "w"]


def plain(e, x, w, n):
    return e.sum(drifted(e, x, w, n) ** 2)


def until_large(e, x, w, n):
    return e.sum(e.while_loop(lambda v: e.mean(v) < n / 10, lambda v: (drift(e, v, w),), (x,))[0] ** 2)


def nested(e, x, w, a, b, c):
    def middle(i, v):
        return (drift(e, repeat(e, b, lambda j, v: (drift(e, drifted(e, v, w, c), x),), v)[0], w),)

    return e.sum(repeat(e, a, middle, x)[0] ** 2)


def triangular(e, x, w, n):
    return e.sum(repeat(e, n // 10, lambda i, v: (drifted(e, v, w, i),), x)[0] ** 2)


def sequential(e, x, w, n):
    first = drifted(e, x, w, n)
    return e.sum(drifted(e, drifted(e, first * 0.5, e.cos(first), 3), w, n // 2) * first)


def loops_in_branches(e, x, w, n):
    def step(i, v):
        return (e.switch(i % 3, [lambda: drifted(e, v, w, n // 4), lambda: v - w, lambda: drifted(e, v, x, i)]),)

    return e.sum(e.cond(x[0] > 0, lambda: repeat(e, 10, step, x)[0], lambda: drifted(e, w, x, n)) ** 2)


def changing_sizes(e, x, w, n):
    def step(i, v):
        v = drift(e, v, w[0])
        return (e.cond(i % 7 < 4, lambda: e.concat([v, v[:1] * 0.5]), lambda: v[1:]),)

    return e.sum(repeat(e, n, step, x)[0] ** 2)


def rows_of_an_input(e, x, w, n):
    xs = e.stack([x, w, x * w])
    return e.sum(repeat(e, n, lambda t, v: (drift(e, v, xs[t % 3]),), x)[0] ** 2)


def updated_tensor(e, x, w, n):
    def step(i, v, marks):
        v = drift(e, v + 0.01 * e.cos(marks[(i * 5) % 64]), w)
        return v, marks.at[i % 64].set(v[i % 64])

    v, marks = repeat(e, n, step, x, w)
    return e.sum(v * marks)


def appended(e, x, w, n):
    def step(i, v, trail):
        v = drift(e, v + 0.01 * e.sin(trail.read(i // 2)), w)
        return v, trail.append(e.mean(v))

    return e.sum(repeat(e, n, step, x, e.TensorArray("f64", []).append(x[0]))[1].stack() ** 2)


def overwritten(e, x, w, n):
    def step(i, slots):
        return (slots.write(i % 3, drift(e, slots.read(i % 3), w) + 0.01 * e.cos(slots.read((i + 1) % 3))),)

    return e.sum(repeat(e, n, step, e.TensorArray.unstack(e.stack([x, w, x * w])))[0].stack() ** 2)


def pushed_and_popped(e, x, w, n):
    def merged(stack):
        stack, top = stack.pop()
        stack, below = stack.pop()
        return stack.append(drift(e, (top + below) / 2, w))

    def step(i, stack):
        return (e.cond(i % 4 < 2, lambda: stack.append(drift(e, stack.read(-1), w)), lambda: merged(stack)),)

    return e.sum(repeat(e, n, step, e.TensorArray("f64", [None]).append(x))[0].stack() ** 2)


def read_at_random(e, x, w, n):
    table = e.TensorArray.unstack(w)
    return e.sum(repeat(e, n, lambda i, v: (drift(e, v, table.read((i * i * 7 + 3) % 61)),), x)[0] ** 2)


def poisoned_branches(e, x, w, n):
    def step(i, v):
        poison = e.sqrt(-v)
        return (e.cond(e.sum(poison) > 0, lambda: poison + outer_poison, lambda: drift(e, v, w)),)

    outer_poison = e.log(-w)
    return e.sum(repeat(e, n, step, x)[0] ** 2)


def half_slope_sine(e):
    """sin, with half of its true gradient, so that a rule that is ignored shows."""
    if e is eager:
        return lambda v: e.sin(v) / 2 + e.stop_gradient(e.sin(v) / 2)
    sine = eddy.custom_vjp(lambda v: eddy.sin(v))
    sine.defvjp(lambda v: (eddy.sin(v), eddy.cos(v)), lambda slope, g: (g * slope / 2,))
    return sine


def checkpoint(e, f):
    return f if e is eager else eddy.checkpoint(f)


def custom_rule_in_a_loop(e, x, w, n):
    sine = half_slope_sine(e)
    return e.sum(repeat(e, n, lambda i, v: (v + 0.05 * (2 + sine(v * w)),), x)[0] ** 2)


def loop_in_a_custom_rule(e, x, w, n):
    if e is eager:
        return plain(e, x, w, n)
    advance = eddy.custom_vjp(lambda v, w: drifted(e, v, w, n // 10))
    advance.defvjp(
        lambda v, w: (advance(v, w), (v, w)),
        lambda kept, g: eddy.vjp(lambda v, w: drifted(e, v, w, n // 10), *kept)[1](g),
    )
    return e.sum(repeat(e, 10, lambda i, v: (advance(v, w),), x)[0] ** 2)


def checkpoint_in_a_loop(e, x, w, n):
    twice = checkpoint(e, lambda v: drift(e, drift(e, v, w), x))
    return e.sum(repeat(e, n, lambda i, v: (twice(v),), x)[0] ** 2)


def loop_in_a_checkpoint(e, x, w, n):
    return e.sum(drifted(e, checkpoint(e, lambda v: drifted(e, v, w, n))(x), w, n) ** 2)


def gradient_in_a_loop(e, x, w, n):
    slope = e.grad(lambda p: e.sum(e.cos(p["v"] * w)))
    return e.sum(repeat(e, n, lambda i, v: (v + 0.05 * (2 + slope({"v": v})["v"]),), x)[0] ** 2)


def gradient_of_a_loop(e, x, w, n):
    return e.sum(e.grad(lambda p: plain(e, p["x"], w, n))({"x": x})["x"] ** 2)


@pytest.mark.parametrize("sizes", SIZES)
def test_plain_loop(client, sizes):
    assert_budgets_change_nothing(client, plain, point(n=300), sizes=sizes)


@pytest.mark.parametrize(
    "function",
    [
        until_large,
        triangular,
        sequential,
        loops_in_branches,
        changing_sizes,
        rows_of_an_input,
        updated_tensor,
        appended,
        overwritten,
        pushed_and_popped,
        read_at_random,
        poisoned_branches,
        custom_rule_in_a_loop,
        checkpoint_in_a_loop,
        loop_in_a_checkpoint,
        gradient_in_a_loop,
    ],
)
def test_budgets_change_nothing(client, function):
    assert_budgets_change_nothing(client, function, point(n=200))


def test_second_order_through_a_long_loop(client):
    assert_budgets_change_nothing(client, gradient_of_a_loop, point(n=200), exact=False)


def test_loop_in_a_custom_rule(client):
    assert_budgets_change_nothing(client, loop_in_a_custom_rule, point(n=200), shrinks=False)


@pytest.mark.parametrize(("a", "b", "c"), [(2, 2, 70), (2, 50, 2), (40, 2, 2), (6, 6, 6), (1, 1, 200), (50, 2, 0)])
def test_loops_nested_three_deep(client, a, b, c):
    assert_budgets_change_nothing(client, nested, point(a=a, b=b, c=c))


@pytest.mark.parametrize("trips", [0, 1, 2])
@pytest.mark.parametrize("function", [plain, appended, overwritten, gradient_of_a_loop])
def test_loop_of_hardly_any_trips(client, function, trips):
    exact = function is not gradient_of_a_loop
    assert_budgets_change_nothing(client, function, point(n=trips), shrinks=False, exact=exact)


def test_long_loop_in_an_untaken_branch(client):
    inputs = point(n=200)
    assert_budgets_change_nothing(client, loops_in_branches, inputs | {"x": -inputs["x"]})


def test_every_trip_count_fits_the_budget_that_the_longest_needs(client):
    loaded = load(client, plain, point(n=0))
    budget = least_budget(loaded, WRT, point(n=70)) + 3000
    whole, split = loaded.split(WRT), loaded.split(WRT, budget)
    for trips in range(71):
        _, saved = split.forward(point(n=trips))
        assert saved.nbytes <= budget, trips
        assert_identical(saved.backward([1.0]), whole.value_and_grad(point(n=trips))[1], f"{trips} trips")


def test_rows_of_an_input_get_their_gradients(client):
    def f(e, xs, w):
        return e.sum(repeat(e, xs.shape[0], lambda t, v: (drift(e, v, xs[t]),), w)[0] ** 2)

    inputs = {"xs": np.random.default_rng(1).normal(size=(200, 64)), "w": np.ones(64)}
    assert_budgets_change_nothing(client, f, inputs)


def test_arrays_as_inputs_and_outputs(client):
    def f(e, x, w, slots):
        return repeat(e, 200, lambda i, a: (a.write(i % 2, drift(e, a.read(i % 2), w)),), slots.append(x))

    assert_budgets_change_nothing(client, f, point() | {"slots": (np.ones(64), np.linspace(0, 1, 64))})


def test_output_without_a_cotangent_may_have_an_infinite_slope(client):
    def f(e, x, w, n):
        return repeat(e, n, lambda i, v, root: (drift(e, v, w), e.sqrt(root * v)), x, x - x)

    inputs = point(n=200)
    assert_budgets_change_nothing(client, f, inputs, ask_pytorch(f, inputs, [np.ones(64), None]))


def test_state_whose_gradient_is_absent_until_late_in_the_loop(client):
    def f(e, x, w, n):
        def step(i, v, last):
            return drift(e, v, w), e.sqrt(v * e.astype(i - n + 1, "f64") + w)

        return e.sum(repeat(e, n, step, x, x)[1])

    assert_budgets_change_nothing(client, f, point(n=200))


def test_recomputation_draws_the_same_numbers(client):
    """PyTorch is handed the draws, which a program without a gradient makes from the same keys."""

    def draws(key, v):
        a, b, c, d = eddy.random.split(key, 4)
        noise = eddy.random.normal(b, (64,), "f64") * eddy.random.uniform(c, (), "f64")
        return eddy.dropout(a, v, 0.25), noise, eddy.random.integers(d, (), 0, 3)

    def advance(e, v, w, dropped, noise, choice):
        return e.cond(choice > 0, lambda: drift(e, v, w) + 0.01 * e.cos(dropped + noise), lambda: v - 0.1)

    def walk(e, x, w, n):
        def step(i, v, key):
            key, used = eddy.random.split(key)
            return advance(e, v, w, *draws(used, v)), key

        return e.sum(repeat(e, n, step, x, eddy.random.key(7))[0] ** 2)

    def draw_alone(key):
        key, used = eddy.random.split(key)
        return key, draws(used, eddy.ones(64, "f64"))

    def all_draws():
        return eddy.scan(lambda key, _: draw_alone(key), eddy.random.key(7), length=200)[1]

    scales, noises, choices = map(torch.tensor, client.load(eddy.trace(all_draws, {})).run())

    def replay(e, x, w, n):
        return e.sum(repeat(e, n, lambda i, v: (advance(e, v, w, v * scales[i], noises[i], choices[i]),), x)[0] ** 2)

    assert_budgets_change_nothing(client, walk, point(n=200), ask_pytorch(replay, point(n=200)))


def talking(e, x, w, n):
    def more(i, v):
        e.emit("more", i)
        e.check(i <= n, "went too far")
        return i < n

    def inner(j, v):
        e.emit("inner", j)
        return (drift(e, v, w),)

    def step(i, v):
        e.cond(i % 2 == 0, lambda: e.emit("even", i), lambda: None)
        e.check(e.mean(v) < 100, "grew too large")
        return i + 1, *repeat(e, 2, inner, v)

    return e.sum(e.while_loop(more, step, (0, x))[1])


def heard(stream):
    return [(name, int(value)) for name, value in stream]


def talk_of(trips):
    said = []
    for i in range(trips):
        said += [("more", i), *[("even", i)] * (i % 2 == 0), ("inner", 0), ("inner", 1)]
    return [*said, ("more", trips)]


@pytest.mark.parametrize("spare", [0, 20_000, 10**7])
def test_each_emit_comes_once_and_in_forward(client, spare):
    inputs = point(n=60)
    loaded = load(client, talking, inputs)
    split = loaded.split(WRT, least_budget(loaded, WRT, inputs) + spare)
    forward = split.stream_forward(inputs)
    assert heard(forward) == talk_of(60)
    assert heard(forward.saved.stream_backward([1.0])) == []
    assert heard(split.stream_value_and_grad(inputs)) == talk_of(60)


def test_emits_of_an_inner_gradient_come_once(client):
    inputs = point(n=25)
    loaded = load(client, lambda e, x, w, n: e.sum(e.grad(lambda x: talking(e, x, w, n))(x) ** 2), inputs)
    split = loaded.split(WRT, least_budget(loaded, WRT, inputs))
    assert heard(split.stream_value_and_grad(inputs)) == talk_of(25)


def test_emit_in_a_custom_rule_comes_once_a_trip_and_in_backward(client):
    def f(e, x, w, n):
        def step(i, v):
            spy = eddy.custom_vjp(lambda v: v)
            spy.defvjp(lambda v: (v, None), lambda _, g: (e.emit("undone", i), g)[1:])
            return (spy(drift(e, v, w)),)

        return e.sum(repeat(e, n, step, x)[0])

    inputs = point(n=100)
    loaded = load(client, f, inputs)
    forward = loaded.split(WRT, least_budget(loaded, WRT, inputs)).stream_forward(inputs)
    assert heard(forward) == []
    assert heard(forward.saved.stream_backward([1.0])) == [("undone", i) for i in reversed(range(100))]


def test_checks_are_not_repeated_in_backward_and_still_fail_forward(client):
    split = load(client, talking, point(n=0)).split(WRT, 30_000)
    assert "grew too large" in split.forward_program.text
    assert "grew too large" not in split.backward_program.text
    assert "went too far" not in split.backward_program.text
    with pytest.raises(eddy.FailedPreconditionError, match="grew too large"):
        split.forward(point(n=1000))


@pytest.mark.parametrize("function", [plain, triangular, overwritten])
def test_halves_run_by_hand(client, function):
    answer = ask_pytorch(function, point(n=100))
    loaded = load(client, function, answer.inputs)
    split = loaded.split(WRT, least_budget(loaded, WRT, answer.inputs) + 10_000)
    outputs, gradients = Halves(client, split).value_and_grad(answer.inputs, answer.cotangents)
    answer.assert_outputs(outputs, "by hand")
    answer.assert_gradients(gradients, "by hand")


@pytest.mark.parametrize("second_budget", [None, 10**6])
@pytest.mark.parametrize("function", [plain, triangular, overwritten])
def test_splitting_the_halves_again_gives_a_second_derivative(client, function, second_budget):
    """The gradient is backward(saved(x)), so the chain rule goes back through backward and then through forward."""
    inputs, direction = point(n=60), np.linspace(-1, 1, 64)
    loaded = load(client, function, inputs)
    halves = Halves(client, loaded.split("x", least_budget(loaded, "x", inputs) + 4000))
    _, fed = halves.run_forward(inputs, [np.asarray(1.0)])
    floats = [saved for saved in halves.split.saved_values if saved.type.dtype == "f64" and saved.name != "w"]
    of_backward = halves.backward.split([saved.name for saved in floats], second_budget)
    _, by_saved = of_backward.value_and_grad(fed, [direction])

    direct, cotangents = np.zeros(64), [None] * len(halves.forward.outputs)
    for saved in floats:
        if saved.role == "input":
            direct += by_saved[saved.name]
        else:
            cotangents[saved.index] = by_saved[saved.name]
    _, through_forward = halves.forward.split("x", second_budget).value_and_grad(inputs, cotangents)

    x, w = torch.tensor(inputs["x"]), torch.tensor(inputs["w"])
    _, product = torch.autograd.functional.vhp(lambda x: function(eager, x, w, 60), x, torch.tensor(direction))
    assert_close(direct + through_forward["x"], product.numpy())


@pytest.mark.parametrize("function", [plain, triangular, sequential, loops_in_branches, appended, overwritten])
def test_a_tape_that_fits_is_kept_whole(client, function):
    if function is appended and client.info().device != "cpu":
        pytest.skip("a budget moves this tape's scalars to the host, where they take less room")
    inputs = point(n=400)
    loaded = load(client, function, inputs)
    whole = loaded.split(WRT).forward(inputs)[1].nbytes
    for budget in (whole * 5 // 4, 2**62):
        assert loaded.split(WRT, budget).forward(inputs)[1].nbytes == pytest.approx(whole, rel=0.02), budget


def test_the_least_budget_is_a_few_states_however_many_the_trips(client):
    state_bytes = 8 * 256
    loaded = load(client, plain, point(n=0))
    assert least_budget(loaded, WRT, point(256, n=20_000)) < 8 * state_bytes


def straight(e, x, w, n):
    return e.sum(e.tanh(e.stack([x, w]) @ e.tanh(x[:, None] @ w[None, :])))


def growing(e, x, w, n):
    return e.sum(repeat(e, n, lambda i, v: (e.concat([drift(e, v, w[0]), x]),), x)[0] ** 2)


@pytest.mark.parametrize("function", [straight, growing, nested])
def test_a_budget_that_is_too_small_says_what_would_do(client, function):
    inputs = point(a=3, b=3, c=3) if function is nested else point(n=20)
    loaded = load(client, function, inputs)
    split = loaded.split(WRT, memory_budget=100)
    idle = client.info()
    for call in (split.forward, split.value_and_grad):
        with pytest.raises(eddy.ResourceExhaustedError, match=r"needs \d+ bytes") as caught:
            call(inputs)
        assert caught.value.reason == "MEMORY_BUDGET"
    assert client.info().handle_count <= idle.handle_count
    assert client.info().memory_used <= idle.memory_used

    needed = needed_bytes(caught.value)
    _, saved = loaded.split(WRT, needed).forward(inputs)
    assert saved.nbytes <= needed
    ask_pytorch(function, inputs, [np.asarray(1.0)]).assert_gradients(saved.backward([1.0]), "at what it needs")


def test_the_error_names_a_line_of_the_program(client):
    with pytest.raises(eddy.ResourceExhaustedError) as caught:
        load(client, straight, point(n=0)).split(WRT, 100).forward(point(n=0))
    assert (caught.value.file, caught.value.line) == (__file__, inspect.getsourcelines(straight)[1] + 1)


def test_a_program_that_keeps_nothing_fits_a_budget_of_zero(client):
    inputs = point()
    _, saved = load(client, lambda e, x, w: e.sum(x * w), inputs).split(WRT, 0).forward(inputs)
    assert saved.nbytes == 0
    assert_identical(saved.backward([1.0]), {"x": inputs["w"], "w": inputs["x"]})


def test_a_negative_budget_is_refused(client):
    with pytest.raises((eddy.InvalidArgumentError, ValueError), match="budget"):
        load(client, plain, point(n=0)).split(WRT, memory_budget=-1)


def inner_gradient_alone(e, x, w, n):
    """No gradient is taken around the inner one, so its tape is gone before forward ends."""
    return e.sum(e.stop_gradient(e.grad(lambda x: plain(e, x, w, n))(x)) * x * w)


def all_in_a_checkpoint(e, x, w, n):
    """Forward keeps nothing here. The tape is made in backward."""
    return eddy.checkpoint(plain)(e, x, w, n) * number(e, 2)


@pytest.mark.parametrize(
    ("function", "trips"),
    [
        (plain, {"n": 1000}),
        (nested, {"a": 2, "b": 1, "c": 700}),
        (nested, {"a": 1, "b": 400, "c": 1}),
        (nested, {"a": 300, "b": 1, "c": 1}),
        (nested, {"a": 10, "b": 10, "c": 10}),
        (sequential, {"n": 700}),
        (loops_in_branches, {"n": 2400}),
        (appended, {"n": 1000}),
        (overwritten, {"n": 1000}),
        (pushed_and_popped, {"n": 1000}),
        (inner_gradient_alone, {"n": 1000}),
        (gradient_of_a_loop, {"n": 600}),
        (gradient_in_a_loop, {"n": 600}),
        (all_in_a_checkpoint, {"n": 1000}),
    ],
    ids=lambda value: getattr(value, "__name__", None) or "-".join(map(str, value.values())),
)
def test_a_budget_lets_a_small_server_do_what_it_otherwise_cannot(client, function, trips):
    """The server's limit holds at every moment of both halves, so this bounds the peak and not only what is saved."""
    inputs = point(1024, **trips)
    _, wanted = load(client, function, inputs).split(WRT).value_and_grad(inputs)
    with small_server() as server:
        loaded = load(server, function, inputs)
        whole, budgeted = loaded.split(WRT), loaded.split(WRT, ROOM * 3 // 4)
        budgeted.value_and_grad(inputs | dict.fromkeys(trips, 0))  # Its first backward adds a plan.
        with crowded(server):
            _, gradients = budgeted.value_and_grad(inputs, timeout=TIMEOUT)
            assert_passes_the_memory_limit(whole, inputs)
    compare = assert_close if function is gradient_of_a_loop else assert_identical
    compare(list(gradients.values()), list(wanted.values()))


def test_a_loop_that_cannot_fit_fails_by_its_budget_and_not_by_the_servers_limit():
    inputs = point(1024, n=1000)
    with small_server() as server:
        split = load(server, plain, inputs).split(WRT, 1000)
        with crowded(server), pytest.raises(eddy.ResourceExhaustedError, match=r"needs \d+ bytes"):
            split.value_and_grad(inputs)
