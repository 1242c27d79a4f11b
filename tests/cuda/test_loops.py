"""When a loop waits for the GPU, and when it is replayed as a graph."""

import numpy as np
import pytest
import torch

import eddy


def split_of(client, function, inputs, wrt, **options):
    specs = {name: eddy.Spec(np.asarray(x).dtype, [None] * np.ndim(x)) for name, x in inputs.items()}
    return client.load(eddy.trace(function, specs)).split(wrt, **options)


def recurrent_inputs(trips, width=48, dtype=np.float32):
    rng = np.random.default_rng(0)
    return {
        "xs": rng.normal(size=(trips, 32, width)).astype(dtype),
        "w": (rng.normal(size=(width, width)) / width).astype(dtype),
    }


def recurrent(xs, w):
    """Its trips have products for cuBLASLt, a counter as a factor, and scalars that come from tensors."""

    def step(t, state):
        h, total = state
        h = eddy.tanh(h @ w + xs[t] / eddy.astype(t + 1, xs.dtype))
        return h, total + eddy.log(eddy.sum(h * h))

    return eddy.fori_loop(0, xs.shape[0], step, (xs[0], eddy.zeros((), xs.dtype)))[1]


def recurrent_by_pytorch(inputs):
    xs, w = (torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in inputs.values())
    h, total = xs[0], 0
    for t in range(len(xs)):
        h = torch.tanh(h @ w + xs[t] / (t + 1))
        total = total + torch.log(torch.sum(h * h))
    return total.item(), [x.numpy() for x in torch.autograd.grad(total, [xs, w])]


def waits(gpu, function, inputs, wrt):
    split = split_of(gpu.client, function, inputs, wrt)
    split.value_and_grad(inputs)
    with gpu.counting() as counts:
        split.value_and_grad(inputs)
    return counts.stream_syncs


def test_a_counted_loop_and_its_gradient_never_wait(gpu):
    assert waits(gpu, recurrent, recurrent_inputs(3), ["w"]) == waits(gpu, recurrent, recurrent_inputs(60), ["w"])


def test_a_bound_that_comes_from_a_tensor_is_read_once(gpu):
    def function(x, lengths):
        return eddy.sum(eddy.fori_loop(eddy.min(lengths), eddy.max(lengths), lambda _, x: eddy.sin(x), x))

    few, many = ({"x": np.ones(100), "lengths": np.array([1, trips])} for trips in (3, 60))
    assert waits(gpu, function, few, ["x"]) == waits(gpu, function, many, ["x"])


def test_an_index_that_comes_from_a_tensor_is_never_read(gpu):
    def function(table, trips):
        return eddy.sum(eddy.fori_loop(0, trips, lambda _, row: table[eddy.argmax(row)] + 0.5 * row, table[0]))

    table = np.random.default_rng(0).normal(size=(70, 70))
    few, many = ({"table": table, "trips": np.int64(trips)} for trips in (3, 40))
    assert waits(gpu, function, few, ["table"]) == waits(gpu, function, many, ["table"])


def test_offsets_that_are_picked_from_an_input_are_read_by_the_page(gpu):
    def function(x, parents):
        def step(i, done):
            return done.append(eddy.sin(done.read(parents[i])))

        return eddy.sum(eddy.fori_loop(0, parents.shape[0], step, eddy.TensorArray.unstack(x)).stack())

    few, many = ({"x": np.ones((1, 5)), "parents": np.arange(trips) // 2} for trips in (3, 60))
    assert waits(gpu, function, few, ["x"]) == waits(gpu, function, many, ["x"])


def test_predicates_and_bounds_that_follow_from_such_picks_are_not_waited_for(gpu):
    def function(x, ends):
        def step(i, total):
            part = x[ends[i] : ends[i + 1]]
            return eddy.cond(ends[i] * 3 % 4 > 1, lambda: total + eddy.sum(part), lambda: total)

        return eddy.fori_loop(0, ends.shape[0] - 1, step, eddy.sum(x))

    few, many = ({"x": np.ones(200), "ends": np.arange(trips) * 2} for trips in (3, 60))
    assert waits(gpu, function, few, ["x"]) == waits(gpu, function, many, ["x"])


def test_a_predicate_on_the_device_costs_one_wait_a_trip_and_no_copy(gpu):
    def function(x):
        return eddy.sum(eddy.while_loop(lambda x: eddy.sqrt(eddy.sum(x * x)) > 1, lambda x: (x / 2,), (x,))[0])

    few, many = ({"x": np.array([2.0**trips, 0, 0])} for trips in (3, 43))
    with gpu.counting() as counts:
        assert waits(gpu, function, many, ["x"]) - waits(gpu, function, few, ["x"]) == 40
    assert counts.copies_to_host == 0


def test_a_loop_of_scalars_alone_stays_on_the_host(gpu):
    def function(p):
        rate = p[1]
        return eddy.while_loop(lambda x: x < 1e4, lambda x: (x + rate * eddy.exp(-1 / x),), (p[0],))[0]

    inputs = {"p": np.array([1.0, 0.5])}
    split = split_of(gpu.client, function, inputs, ["p"])
    with gpu.counting() as counts:
        (end,), _ = split.value_and_grad(inputs, tier="compiled")
    assert 1e4 <= end < 1e4 + 0.5
    assert counts.kernel_launches + counts.graph_launches < 20


@pytest.mark.parametrize(("width", "dtype", "tolerance"), [(8, np.float64, 1e-11), (48, np.float32, 1e-4)])
def test_a_loop_with_its_tape_replays_as_graphs_and_keeps_its_bits(gpu, width, dtype, tolerance):
    inputs = recurrent_inputs(200, width, dtype)
    split = split_of(gpu.client, recurrent, inputs, ["xs", "w"])
    with gpu.counting() as launched:
        plain = split.value_and_grad(inputs, tier="interpreted")
    # The first of these captures, and may find that operands move.
    for _ in range(2):
        with gpu.counting() as replayed:
            np.testing.assert_equal(split.value_and_grad(inputs, tier="compiled"), plain)
    assert (launched.graph_launches, replayed.cublas_calls) == (0, launched.cublas_calls)
    assert (launched.cublas_calls > 0) == (width == 48)
    assert replayed.kernel_launches + replayed.graph_launches < launched.kernel_launches / 5

    total, gradients = recurrent_by_pytorch(inputs)
    assert plain[0][0] == pytest.approx(total, rel=tolerance)
    for got, wanted in zip(plain[1].values(), gradients, strict=True):
        np.testing.assert_allclose(got, wanted, atol=tolerance * np.abs(wanted).max())


def test_a_graph_serves_later_calls_with_other_inputs(gpu):
    def function(x, w, trips):
        return eddy.fori_loop(0, trips, lambda _, x: (x @ w) % 7, x)

    rng, specs = np.random.default_rng(0), {"x": eddy.Spec("f32", [2, 400]), "w": eddy.Spec("f32", [400, 400])}
    loaded, kept = gpu.client.load(eddy.trace(function, specs | {"trips": eddy.Spec("i64", [])})), []
    for _ in range(4):
        # The weights are too large to be staged, and since all are kept, each time they lie somewhere else.
        x, w = rng.integers(7, size=(2, 400)), rng.integers(7, size=(400, 400))
        kept.append(gpu.client.put(w.astype(np.float32)))
        with gpu.counting() as counts:
            (got,) = loaded.run({"x": x.astype(np.float32), "w": kept[-1], "trips": 130}, tier="compiled")
        for _ in range(130):
            x = (x @ w) % 7
        np.testing.assert_array_equal(got, x)
        assert counts.graph_launches > 0


def test_a_trip_too_long_for_one_batch_still_replays(gpu):
    def step(_, x):
        for _ in range(150):
            x = eddy.cumulative_sum(x) % 101
        return x

    loaded = gpu.client.load(eddy.trace(lambda x: eddy.fori_loop(0, 12, step, x), {"x": eddy.Spec("i64", [5])}))
    x = np.arange(5)
    with gpu.counting() as counts:
        (got,) = loaded.run({"x": x}, tier="compiled")
    for _ in range(12 * 150):
        x = np.cumsum(x) % 101
    np.testing.assert_array_equal(got, x)
    assert counts.kernel_launches < 2 * 300


def test_a_budget_changes_no_bit_where_scalars_cross_between_host_and_device(gpu):
    inputs = recurrent_inputs(40, 8, np.float64)
    plain = split_of(gpu.client, recurrent, inputs, ["xs", "w"])
    budget = plain.forward(inputs)[1].nbytes // 3
    outputs, saved = split_of(gpu.client, recurrent, inputs, ["xs", "w"], memory_budget=budget).forward(inputs)
    assert saved.nbytes <= budget
    np.testing.assert_equal((outputs, saved.backward([1.0])), plain.value_and_grad(inputs))
