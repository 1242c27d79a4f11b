"""The client's side of calls: conversions, transfers, handles, streams and the private server."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import time

import grpc
import ml_dtypes
import numpy as np
import pytest

import eddy
from eddy import ArraySpec, Spec


def identity(client, spec):
    return client.load(eddy.trace(lambda x: x, {"x": spec}))


def counting(n):
    def step(i):
        eddy.emit("i", i)
        return (i + 1,)

    return eddy.while_loop(lambda i: i != n, step, (0,))


@pytest.mark.parametrize("rows", [3, 1500], ids=["inline", "chunked"])
@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, lambda x: x[::-1, ::2], lambda x: x.astype(">f4"), lambda x: x.reshape(1, -1), lambda x: x[:0]],
)
def test_any_layout_arrives_intact(client, layout, rows):
    x = layout(np.arange(rows * 1000, dtype=np.float32).reshape(rows, 1000))
    (y,) = identity(client, Spec("f32", [None, None])).run({"x": x})
    np.testing.assert_array_equal(y, x)
    assert y.dtype == np.float32
    assert y.flags.writeable


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint8, np.int32, np.float16, ml_dtypes.bfloat16, np.float64])
def test_every_dtype_goes_up_and_comes_back(client, dtype):
    x = np.arange(300).astype(dtype)
    remote = client.put(x)
    assert (remote.dtype, remote.shape, remote.nbytes) == (dtype, (300,), x.nbytes)
    np.testing.assert_array_equal(np.asarray(remote), x, strict=True)
    np.testing.assert_array_equal(identity(client, Spec(dtype)).run({"x": 1})[0], np.ones((), dtype), strict=True)


def test_python_numbers_take_the_inputs_dtype_without_passing_through_f32(client):
    assert identity(client, Spec("f64", [2])).run({"x": [0.1, 2**70]})[0].tolist() == [0.1, 2.0**70]


@pytest.mark.parametrize(
    ("dtype", "x"),
    [("f32", 0.1), ("f32", -np.inf), ("f64", 0.1), ("i32", -(2**31)), ("i64", 2**63 - 1), ("i64", True)]
    + [(kind, kind(1)) for kind in (np.bool_, np.uint8, np.float16, ml_dtypes.bfloat16)],
)
def test_a_single_number_arrives_intact(client, dtype, x):
    spec = Spec(dtype)
    np.testing.assert_array_equal(identity(client, spec).run({"x": x})[0], np.array(x, spec.dtype.dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "inputs", "message"),
    [
        ("f32", {"x": 1e39}, "too large for f32"),
        ("i32", {"x": 2**31}, "does not fit in i32"),
        ("f32", {"x": np.zeros(1)}, "'x' must have dtype f32, but has f64"),
        ("i32", {"x": [1.5]}, "'x' cannot be read: 1.5 does not fit in i32"),
        ("u8", {"x": [-1]}, "-1 does not fit in u8"),
        ("i64", {"x": [2**70]}, "does not fit in i64"),
        ("f16", {"x": [1e6]}, "too large for f16"),
        ("f32", {"x": [[1], [2, 3]]}, "'x' cannot be read"),
        ("f32", {"x": ["1"]}, "expected numbers"),
        ("f32", {"x": None}, "'x' must be an array"),
        ("f32", {"y": [1]}, "'y' is unknown; the program's inputs are 'x'"),
        ("f32", [np.zeros(1)], "must be a dict"),
    ],
)
def test_bad_inputs_are_named(client, dtype, inputs, message):
    with pytest.raises(eddy.InvalidArgumentError, match=message):
        identity(client, Spec(dtype, [None])).run(inputs)


@pytest.mark.parametrize("length", [2, 700_000], ids=["inline", "chunked"])
def test_an_array_is_a_list(client, length):
    spec, rows = ArraySpec("f64", [None], depth=2), [[np.arange(float(length)), np.zeros(0)], []]
    loaded = identity(client, spec)
    (remote,) = loaded.run({"x": client.put_array(rows, spec)}, resident=True)
    assert isinstance(remote, eddy.RemoteArray)
    np.testing.assert_equal(remote.fetch(), rows)
    np.testing.assert_equal(loaded.run({"x": rows})[0], rows)


def test_parameters_are_bound_at_load_and_can_be_overridden(client):
    program = eddy.trace(lambda x, w: x * w, {"x": Spec("f64")}, parameters={"w": np.array([1.0, 2.0])})
    loaded = client.load(program)
    assert loaded.run({"x": 3})[0].tolist() == [3, 6]
    assert loaded.run({"x": 3, "w": [0, 1]})[0].tolist() == [0, 3]
    assert client.load(loaded.text(), {"w": np.array([5.0, 5.0])}).run({"x": 2})[0].tolist() == [10, 10]


def test_what_is_dropped_is_freed(own_client):
    before = own_client.info()
    loaded = own_client.load(eddy.trace(lambda x: eddy.tanh(x * x), {"x": Spec("f32", [None])}))
    x = own_client.put(np.ones(2_000_000, np.float32))
    outputs, saved = loaded.split(wrt="x").forward({"x": x})
    assert own_client.info().memory_used >= before.memory_used + x.nbytes
    del loaded, x, outputs, saved
    after = own_client.info()
    assert (after.handle_count, after.memory_used) == (before.handle_count, before.memory_used)


def test_an_idle_client_still_frees_what_is_dropped(own_client):
    with eddy.connect(own_client.address) as watcher:
        x = own_client.put([1.0])
        assert watcher.info().handle_count == 1
        del x
        deadline = time.monotonic() + 10
        while watcher.info().handle_count and time.monotonic() < deadline:
            time.sleep(0.05)
        assert watcher.info().handle_count == 0


def test_closing_frees_only_what_the_client_made(own_client):
    kept = identity(own_client, Spec("f32"))
    with eddy.connect(own_client.address) as other:
        held = [other.put(1.0), identity(other, Spec("i64")), *other.programs()]
        assert len(held) == 4
    assert [program.handle for program in own_client.programs()] == [kept.handle]
    assert kept.run({"x": 2})[0] == 2
    kept.delete()
    assert own_client.info().handle_count == 0
    with pytest.raises(eddy.FailedPreconditionError, match="closed"):
        other.info()


def test_a_small_resident_result_is_read_without_the_server(own_client):
    (y,) = identity(own_client, Spec("f32")).run({"x": 1.5}, resident=True)
    own_client.close()
    assert float(y) == 1.5


def test_backward_uses_up_the_saved_state(client):
    split = client.load(eddy.trace(lambda x: eddy.exp(x) * x, {"x": Spec("f64")})).split(wrt=["x"])
    _, saved = split.forward({"x": 0})
    with pytest.raises(eddy.InvalidArgumentError, match="one for each of the 1 outputs"):
        saved.backward(1.0)
    assert saved.backward([2]) == {"x": 2}
    assert saved.nbytes == 0
    with pytest.raises(eddy.NotFoundError) as caught:
        saved.backward([1])
    assert (caught.value.code, caught.value.reason) == (grpc.StatusCode.NOT_FOUND, "STALE_HANDLE")


def test_the_halves_of_a_split_are_programs(client):
    split = client.load(eddy.trace(lambda x: eddy.sin(x * x), {"x": Spec("f64")})).split(wrt=["x"])
    outputs = client.load(split.forward_program).run({"x": 2.0})
    inputs = {value.name: 2.0 if value.role == "input" else outputs[value.index] for value in split.saved_values}
    (gradient,) = client.load(split.backward_program.text).run({**inputs, split.cotangent_names[0]: 1.0})
    assert gradient == pytest.approx(4 * np.cos(4))


def test_every_way_of_executing_streams(client):
    def function(x):
        eddy.emit("twice", 2 * x)
        return x * x

    split = client.load(eddy.trace(function, {"x": Spec("f64")})).split(wrt=["x"])
    forward = split.stream_forward({"x": 3})
    assert list(forward) == [("twice", 6)]
    assert forward.outputs == (9,)
    assert forward.saved.stream_backward([1]).gradients == {"x": 6}
    both = split.stream_value_and_grad({"x": 3}, resident=True)
    assert list(both) == [("twice", 6)]
    assert (float(both.outputs[0]), float(both.gradients["x"])) == (9, 6)


def test_leaving_a_stream_cancels_it(client):
    with client.load(eddy.trace(counting, {"n": Spec("i64")})).stream({"n": -1}) as stream:
        assert [next(stream), next(stream)] == [("i", 0), ("i", 1)]
    assert list(stream) == []
    with pytest.raises(eddy.CancelledError):
        _ = stream.outputs


def test_a_timeout_ends_a_call(client):
    with pytest.raises(eddy.DeadlineExceededError):
        client.load(eddy.trace(counting, {"n": Spec("i64")})).run({"n": -1}, timeout=0.1)


def test_a_server_error_names_the_op_and_the_line(client):
    line = sys._getframe().f_lineno + 1
    loaded = client.load(eddy.trace(lambda x: eddy.check(x > 0, "x must be positive"), {"x": Spec("f32")}))
    with pytest.raises(eddy.FailedPreconditionError, match="x must be positive") as caught:
        loaded.run({"x": -1})
    error = caught.value
    assert (error.reason, error.op, error.file, error.line) == ("CHECK_FAILED", "check", __file__, line)


def test_ctrl_c_cancels_the_call_and_spares_the_server():
    script = """
        import signal
        import eddy
        # A shell starts its background jobs with SIGINT ignored, and Python then leaves it so.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        client = eddy.connect(threads=1)
        def count(n):
            return eddy.while_loop(lambda i: i != n, lambda i: (i + 1,), (0,))
        loaded = client.load(eddy.trace(count, {"n": eddy.Spec("i64")}))
        try:
            print("running", flush=True)
            loaded.run({"n": -1})
        except KeyboardInterrupt:
            print(loaded.run({"n": 5}, timeout=10)[0])
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            time.sleep(0.3)
            os.killpg(child.pid, signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "5\n"
        finally:
            child.kill()
    assert child.returncode == 0


def server_process(client):
    return client._connection.transport.server._process


def test_a_private_server_lasts_as_long_as_anything_from_its_client():
    client = eddy.connect(threads=1)
    process, loaded = server_process(client), identity(client, Spec("i64"))
    del client
    gc.collect()
    assert loaded.run({"x": 4}) == (4,)
    del loaded
    process.wait(timeout=20)


def test_the_death_of_a_private_server_is_reported(own_client):
    server_process(own_client).kill()
    with pytest.raises(eddy.UnavailableError, match="ended by signal 9"):
        own_client.info()


def test_a_server_that_cannot_start_says_why():
    with pytest.raises(eddy.UnavailableError, match="abacus"):
        eddy.connect(device="abacus")


def test_a_missing_server_names_the_remedy(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(eddy.UnavailableError, match="not on PATH"):
        eddy.connect()
