"""A stream that is left early leaves nothing on the server."""

import gc

import pytest
from tests.harness.waiting import eventually

import eddy
from eddy._client import stream as stream_module


def emitting(x):
    for _ in range(2):
        eddy.emit("large", eddy.broadcast_to(x, (1_000_000,)))
    return x * x


@pytest.fixture
def patient(own_client, monkeypatch):
    """A client that reads an abandoned stream to its end, however busy the machine is."""
    monkeypatch.setattr(stream_module, "_DISCARD_SECONDS", 60)
    with eddy.connect(own_client.address) as client:
        yield client


@pytest.fixture
def split(patient):
    loaded = patient.load(eddy.trace(emitting, {"x": eddy.Spec("f64")}))
    made = loaded.split("x")
    loaded.delete()
    assert patient.info().handle_count == 1
    return made


def close(streams):
    streams[0].close()


def drop_in_a_cycle(streams):
    cycle = [streams.pop()]
    cycle.append(cycle)
    del cycle
    gc.collect()


@pytest.mark.parametrize("leave", [close, list.clear, drop_in_a_cycle])
@pytest.mark.parametrize("method", ["stream_forward", "stream_value_and_grad"])
def test_unread_emits_and_results_are_freed(patient, split, method, leave):
    streams = [getattr(split, method)({"x": 3.0}, resident=True)]
    # The split, two emits, the output, and the saved state or the gradient.
    eventually(lambda: patient.info().handle_count == 5)
    leave(streams)
    eventually(lambda: patient.info().handle_count == 1)


def test_they_are_freed_if_the_client_closes_next(own_client, patient, split):
    with split.stream_forward({"x": 3.0}):
        eventually(lambda: own_client.info().handle_count == 4)
    patient.close()
    eventually(lambda: own_client.info().handle_count == 0)


def test_results_that_were_read_outlast_the_stream(patient, split):
    with split.stream_forward({"x": 3.0}) as stream:
        saved = stream.saved
    del stream
    assert patient.info().handle_count == 2
    assert saved.backward([1.0]) == {"x": 6}


@pytest.mark.parametrize("leave", [close, list.clear])
def test_an_endless_run_is_stopped(own_client, leave):
    def endless(n):
        def step(v):
            eddy.emit("first", v[0])
            return (eddy.sqrt(v),)

        return eddy.while_loop(lambda v: v[0] > 0, step, (eddy.exp(eddy.zeros((n,), "f64")),))

    loaded = own_client.load(eddy.trace(endless, {"n": eddy.Spec("i64")}))
    before = own_client.info().memory_used
    streams = [loaded.stream({"n": 100_000})]
    assert next(streams[0]) == ("first", 1)
    assert own_client.info().memory_used > before
    leave(streams)
    eventually(lambda: own_client.info().memory_used == before)
