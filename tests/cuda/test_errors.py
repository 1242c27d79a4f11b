"""Errors that the GPU finds, long after the host has gone on."""

import concurrent.futures

import grpc
import numpy as np
import pytest

import eddy

VECTORS = {"x": eddy.Spec("i64", [None]), "index": eddy.Spec("i64", [None])}
ILLEGAL_ADDRESS = 700


def failure(client, function, inputs):
    """All that a caller sees."""
    emits = []
    with pytest.raises(eddy.Error) as caught:
        emits.extend(client.load(eddy.trace(function, VECTORS)).stream(inputs, tier="compiled", timeout=120))
    error = caught.value
    return error.code, str(error), error.reason, error.op, error.line, [(name, int(x)) for name, x in emits]


def before_a_check(x, index):
    y = x[index + 3]
    eddy.check(x.shape[0] > 5, "too short")
    return y


def before_another_fault(x, index):
    return x // index + x[index + 3]


def between_emits(x, index):
    def step(i, total):
        eddy.emit("trip", i)
        return total + x[index + i]

    return eddy.fori_loop(0, 9, step, x[:2])


def within_a_graph(x, index):
    return eddy.fori_loop(0, 900, lambda i, total: total + x[index + i // 300], x[:2])


def in_a_loop_that_would_not_end(x, index):
    return eddy.fori_loop(0, 2**62, lambda i, total: total.at[index + i].add(1), x)


def on_a_scalar(x, index):
    return eddy.sum(x) ** (eddy.min(index) - 1)


def with_an_empty_result(x, index):
    return eddy.zeros((x.shape[0], 0), "i64")[eddy.sum(x)]


@pytest.mark.parametrize(
    "function",
    [
        before_a_check,
        before_another_fault,
        between_emits,
        within_a_graph,
        in_a_loop_that_would_not_end,
        on_a_scalar,
        with_an_empty_result,
    ],
)
def test_the_first_error_is_reported_as_on_the_cpu(gpu, client, function):
    inputs = {"x": np.array([5, 6, 7])[: 2 if function is before_another_fault else 3], "index": np.array([0, 1])}
    on_cpu = failure(client, function, inputs)
    assert on_cpu[2] in {"INDEX_OUT_OF_RANGE", "ARITHMETIC"}
    assert failure(gpu.client, function, inputs) == on_cpu
    np.testing.assert_array_equal(
        gpu.client.load(eddy.trace(lambda x, index: x[index], VECTORS)).run(inputs)[0], [5, 6]
    )


def test_a_deadline_ends_a_loop_that_never_waits(gpu):
    endless = eddy.trace(lambda x: eddy.fori_loop(0, 2**62, lambda _, x: eddy.sin(x), x), {"x": eddy.Spec("f32", [3])})
    with pytest.raises(eddy.DeadlineExceededError):
        gpu.client.load(endless).run({"x": np.ones(3, np.float32)}, timeout=1)


def test_an_op_that_would_hold_the_gpu_for_hours_is_refused(gpu):
    program = eddy.trace(lambda x: eddy.sum(eddy.broadcast_to(x, (2**50,))), {"x": eddy.Spec("f32", [1])})
    with pytest.raises(eddy.InvalidArgumentError, match="may occupy the GPU"):
        gpu.client.load(program).run({"x": np.ones(1, np.float32)})


def test_so_is_one_that_would_keep_a_few_threads_as_long(gpu):
    def function(x):
        long = eddy.broadcast_to(x, (1, 2**40))
        return long @ long.T

    with pytest.raises(eddy.InvalidArgumentError, match="may occupy the GPU"):
        gpu.client.load(eddy.trace(function, {"x": eddy.Spec("i64", [1])})).run({"x": np.ones(1, np.int64)})


@pytest.mark.parametrize(
    ("flags", "cause"), [([], "limit"), (["--memory_limit=9000000000"], "device is out of memory")]
)
def test_out_of_memory_is_resource_exhausted_and_loses_nothing(start_gpu, flags, cause):
    gpu = start_gpu(*flags, EDDY_EMULATOR_MEMORY=str(8 << 20))
    kept = gpu.client.put(np.arange(100.0))
    loaded = gpu.client.load(eddy.trace(lambda n: eddy.argmax(eddy.arange(n)), {"n": eddy.Spec("i64", [])}))
    with pytest.raises(eddy.ResourceExhaustedError, match=cause):
        loaded.run({"n": 2 << 20})
    # The second of these fits only if the block of the first, which is cached, is given back.
    for n in (500_000, 700_000):
        assert loaded.run({"n": n})[0] == n - 1
    np.testing.assert_array_equal(kept, np.arange(100.0))


def test_calls_at_once_share_tensors_that_are_freed_meanwhile(gpu):
    def function(x):
        return eddy.fori_loop(0, 30, lambda _, y: y + x, x)

    loaded = gpu.client.load(eddy.trace(function, {"x": eddy.Spec("f64", [300])}))

    def work(seed):
        for x in np.random.default_rng(seed).integers(100, size=(10, 300)).astype(np.float64):
            (once,) = loaded.run({"x": gpu.client.put(x)}, resident=True)
            np.testing.assert_array_equal(loaded.run({"x": once})[0], 31 * 31 * x)

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


def test_a_fatal_error_fails_the_health_check_and_ends_the_process(gpu):
    loaded = gpu.client.load(eddy.trace(lambda x, index: x + index, VECTORS))
    with grpc.insecure_channel(gpu.address) as channel:
        health = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=60)
        serving, not_serving = b"\x08\x01", b"\x08\x02"
        assert next(health) == serving
        gpu.fail_next_launch(ILLEGAL_ADDRESS)
        with pytest.raises(eddy.UnavailableError):
            loaded.run({"x": np.arange(3), "index": np.arange(3)})
        assert next(health) == not_serving
    assert gpu.process.wait(60) == 1
    assert "eddyd: the GPU has failed" in gpu.log()
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in gpu.log()
