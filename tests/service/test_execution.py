"""Running programs: parameters, resident values, saved states, streams, and many callers at once."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from tests.harness.waiting import eventually

import eddy

SCALAR = eddy.Spec("f64", [])
COUNT = eddy.Spec("i64", [])


def powers(x, n):
    def step(v, i):
        eddy.emit("power", v)
        return v * x, i + 1

    return eddy.while_loop(lambda v, i: i < n, step, (eddy.ones_like(x), 0))[0]


POWERS = eddy.trace(powers, {"x": SCALAR, "n": COUNT})


def test_an_input_overrides_a_parameter_for_one_call(server):
    loaded = server.client.load(POWERS, {"x": 2.0})
    assert loaded.run({"n": 3, "x": 3.0}) == (27,)
    assert loaded.split(wrt=["x"]).value_and_grad({"n": 3}) == ((8,), {"x": 12})


def test_every_streaming_form_gives_the_emits_in_order_and_then_the_results(server):
    loaded = server.client.load(POWERS)
    split = loaded.split(wrt=["x"])
    inputs = {"x": 2.0, "n": 4}
    run, forward, both = loaded.stream(inputs), split.stream_forward(inputs), split.stream_value_and_grad(inputs)
    for stream in (run, forward, both):
        assert list(stream) == [("power", 1), ("power", 2), ("power", 4), ("power", 8)]
        assert stream.outputs == (16,)
    backward = forward.saved.stream_backward([1.0])
    assert list(backward) == []
    assert backward.gradients == both.gradients == {"x": 32}


def test_emits_before_a_failed_check_arrive_and_the_message_stays_text(server):
    def guarded(x):
        eddy.emit("before", x)
        eddy.check(x > 0, "x is %s {0}\x1b[2J")
        eddy.emit("after", x)
        return x

    stream = server.client.load(eddy.trace(guarded, {"x": SCALAR})).stream({"x": -1.0})
    assert next(stream) == ("before", -1)
    with pytest.raises(eddy.FailedPreconditionError, match=r"check at .*: x is %s \{0\}\\x1b\[2J"):
        next(stream)


def test_an_emit_too_large_for_one_message_arrives_whole(server):
    def large(n):
        eddy.emit("values", eddy.arange(n))
        return n

    [(_, values)] = server.client.load(eddy.trace(large, {"n": COUNT})).stream({"n": 1_000_000})
    np.testing.assert_array_equal(values, np.arange(1_000_000))
    assert server.holdings() == (0, 0)


def test_a_saved_state_outlives_its_program_its_split_and_its_inputs(server):
    loaded = server.client.load(eddy.trace(lambda x: eddy.sum(x * x), {"x": eddy.Spec("f64", ["n"])}))
    split = loaded.split(wrt=["x"])
    _, saved = split.forward({"x": server.client.put(np.arange(100.0))})
    loaded.delete()
    split.release()
    assert server.holdings()[1] == 1
    np.testing.assert_array_equal(saved.backward([1.0])["x"], 2 * np.arange(100.0))
    assert server.holdings() == (0, 0)


def test_a_resident_input_is_not_changed_by_a_program_that_updates_it(server):
    loaded = server.client.load(eddy.trace(lambda x: x.at[0].add(1.0) * 2, {"x": eddy.Spec("f64", ["n"])}))
    x = server.client.put(np.zeros(1000))
    (y,) = loaded.run({"x": x}, resident=True)
    (z,) = loaded.run({"x": y}, resident=True)
    assert [np.asarray(t)[0] for t in (x, y, z)] == [0, 2, 6]


def test_a_run_keeps_no_tape(start_server):
    def long_loop(x):
        return eddy.sum(eddy.while_loop(lambda v, i: i < 1000, lambda v, i: (eddy.sin(v), i + 1), (x, 0))[0])

    server = start_server("--memory_limit=4000000")
    loaded = server.client.load(eddy.trace(long_loop, {"x": eddy.Spec("f64", [1000])}))
    assert loaded.run({"x": np.zeros(1000)}) == (0,)
    with pytest.raises(eddy.ResourceExhaustedError, match="memory limit of 4000000"):
        loaded.split(wrt=["x"]).forward({"x": np.zeros(1000)})


@pytest.mark.parametrize("size", [1, 3_000_000])
def test_a_deadline_stops_an_endless_loop_and_frees_its_memory(server, endless, size):
    loaded = server.client.load(endless)
    before = server.holdings()
    with pytest.raises(eddy.DeadlineExceededError) as caught:
        loaded.run({"n": size}, timeout=0.2)
    assert caught.value.code == grpc.StatusCode.DEADLINE_EXCEEDED
    eventually(lambda: server.holdings() == before)


def test_a_deadline_stops_a_single_enormous_op(server):
    def enormous(x):
        return eddy.broadcast_to(x[:, None], (1000, 2**40)) @ eddy.broadcast_to(x, (2**40, 1000))

    loaded = server.client.load(eddy.trace(enormous, {"x": eddy.Spec("f32", [1000])}))
    before = server.holdings()
    with pytest.raises(eddy.DeadlineExceededError):
        loaded.run({"x": np.ones(1000, np.float32)}, timeout=0.2)
    eventually(lambda: server.holdings() == before)


def test_an_emit_arrives_while_the_loop_runs_and_cancelling_stops_the_loop(server, endless):
    loaded = server.client.load(endless)
    before = server.holdings()
    with loaded.stream({"n": 1000}) as stream:
        assert next(stream) == ("started", 1000)
        eventually(lambda: server.holdings() > before)
    eventually(lambda: server.holdings() == before)


def test_endless_loops_and_a_stalled_reader_do_not_keep_other_calls_out(start_server, endless):
    server = start_server("--threads=1")
    loaded = server.client.load(endless)
    spinning = [loaded.stream({"n": 10}) for _ in range(3)]
    stalled = server.client.load(POWERS).stream({"x": 1.0, "n": 10**12})
    for stream in (*spinning, stalled):
        next(stream)
    assert server.client.load(POWERS).run({"x": 2.0, "n": 5}, timeout=60) == (32,)
    for stream in (*spinning, stalled):
        stream.cancel()


def test_many_clients_at_once_each_get_their_own_answers(server):
    def work(k):
        with eddy.connect(server.address) as client:
            split = client.load(POWERS).split(wrt=["x"])
            states = [split.forward({"x": float(k), "n": n})[1] for n in range(1, 9)]
            return [state.backward([1.0])["x"] for state in states]

    with ThreadPoolExecutor(24) as pool:
        answers = list(pool.map(work, range(1, 25)))
    assert answers == [[n * k ** (n - 1) for n in range(1, 9)] for k in range(1, 25)]
    assert server.holdings() == (0, 0)


def test_a_result_has_the_same_bits_whatever_else_runs(server):
    def layers(x, w):
        return eddy.sum(eddy.tanh(eddy.tanh(x @ w) @ w))

    random = np.random.default_rng(0)
    inputs = {name: server.client.put(random.standard_normal((300, 300), np.float32)) for name in ("x", "w")}
    spec = eddy.Spec("f32", [300, 300])
    split = server.client.load(eddy.trace(layers, {"x": spec, "w": spec})).split(wrt=["w"])

    def bits(_):
        (loss,), gradients = split.value_and_grad(inputs)
        return loss.tobytes() + gradients["w"].tobytes()

    alone = bits(None)
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(bits, range(30))) == {alone}


def test_a_long_table_of_saved_values_arrives_whole(server):
    count = 40_000
    ops = "".join(f'%v{i + 1} = sin(%v{i}) at "{"folder/" * 15}model.py":{i + 1}\n' for i in range(count))
    split = server.client.load(f"eddy 1 (%v0: f64[]) {{\n{ops} yield %v{count} }}").split(wrt=["v0"])
    assert sorted(saved.line or 0 for saved in split.saved_values) == list(range(count))
    assert split.value_and_grad({"v0": 0.0}) == ((0,), {"v0": 1})


def test_a_resident_array_takes_the_element_shape_that_the_input_declares(server):
    unstack = server.client.load("eddy 1 (%x: f64[n, m]) { %rows = array_unstack(%x) yield %rows }")
    append = server.client.load("eddy 1 (%a: array<f64[?]>, %e: f64[k]) { %b = array_append(%a, %e) yield %b }")
    (rows,) = unstack.run({"x": np.ones((2, 3))}, resident=True)
    assert [len(row) for row in append.run({"a": rows, "e": np.ones(4)})[0]] == [3, 3, 4]


def test_a_size_first_seen_in_a_switch_of_one_branch_and_again_after_its_loop(server):
    def spread(x, k):
        def step(v, i):
            return eddy.switch(0, [lambda: eddy.sum(eddy.exp(eddy.broadcast_to(v, (k,))))]), i + 1

        return eddy.sum(eddy.broadcast_to(eddy.while_loop(lambda v, i: i < 1, step, (x, 0))[0], (k,)))

    split = server.client.load(eddy.trace(spread, {"x": SCALAR, "k": COUNT})).split(wrt=["x"])
    assert split.value_and_grad({"x": 0.0, "k": 3}) == ((9,), {"x": 9})
