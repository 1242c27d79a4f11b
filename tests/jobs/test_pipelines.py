"""Contributions that do not wait for each other's answers."""

import numpy as np
import pytest
from tests.harness.waiting import eventually

import eddy

from .models import BOWL, SPIN, w_of


@pytest.mark.parametrize("depth", [1, 8])
def test_contributions_are_taken_in_order_each_on_the_latest_weights(create, depth):
    job, w, x = create(BOWL, eddy.optim.SGD(0.25)), 0.0, np.zeros(1)
    with job.pipeline(depth) as pipeline:
        futures = []
        for i in range(40):
            x[0] = i % 7  # The pipeline must not read the array after its call.
            futures.append(pipeline.contribute({"x": x}))
            w -= 0.25 * (w - x[0])
    assert [future.result(timeout=0) for future in futures] == list(range(1, 41))
    assert w_of(job) == pytest.approx(w, rel=1e-12)


def test_a_pipeline_takes_every_kind_of_contribution(create):
    job = create()
    with job.pipeline() as pipeline:
        pipeline.accumulate({"x": np.full(1 << 18, 1.0)})
        pipeline.accumulate_gradients({"w": 2.0}, weight=2)
        assert pipeline.contribute_gradients({"w": 7.0}).result(timeout=60) == 1
        assert pipeline.contribute({"x": [1.0]}).result(timeout=60) == 2
    assert w_of(job) == -4


def test_an_empty_pipeline_closes_and_then_takes_nothing(create):
    with create().pipeline() as pipeline:
        pass
    with pytest.raises(eddy.FailedPreconditionError, match="closed"):
        pipeline.contribute({"x": [1.0]})


def test_leaving_raises_the_first_error_that_nobody_looked_at(create):
    job = create()
    with pytest.raises(eddy.AlreadyExistsError), job.pipeline() as pipeline:
        seen = pipeline.contribute({"x": [[1.0]]})
        pipeline.contribute({"x": [1.0]}, request_id="a")
        pipeline.contribute({"x": [2.0]}, request_id="a")
        pipeline.contribute_gradients({"w": 1.0}, step=0)
        last = pipeline.contribute({"x": [10.0]})
        assert seen.exception(timeout=60).reason == "INVALID_INPUT"
    assert (last.result(timeout=0), w_of(job)) == (2, -11)


def test_an_error_that_was_caught_is_not_raised_again(create):
    with create().pipeline() as pipeline, pytest.raises(eddy.InvalidArgumentError):
        pipeline.contribute({"x": [[1.0]]}).result(timeout=60)


def test_no_more_than_depth_are_unanswered(create):
    job = create(paused=True)
    with job.pipeline(depth=3) as pipeline:
        futures = [pipeline.contribute({"x": [1.0]}) for _ in range(3)]
        with pytest.raises(eddy.DeadlineExceededError, match="full"):
            pipeline.contribute({"x": [100.0]}, timeout=0.05)
        assert not any(future.done() for future in futures)
        job.resume()
    assert w_of(job) == -3


def test_an_exception_in_the_block_cancels_what_is_unanswered(create):
    job = create(SPIN)
    with pytest.raises(KeyError), job.pipeline() as pipeline:
        endless = pipeline.contribute({"x": [100.0], "ballast": 1})
        raise KeyError
    assert isinstance(endless.exception(timeout=0), eddy.CancelledError)
    assert job.contribute({"x": [1.0], "ballast": 0}, timeout=60) == 1


def test_a_timeout_ends_the_whole_pipeline(create):
    with pytest.raises(eddy.DeadlineExceededError), create(paused=True).pipeline(timeout=0.1) as pipeline:
        pipeline.contribute({"x": [1.0]})


def test_closing_the_client_fails_what_is_unanswered(client, create):
    create(paused=True)
    with eddy.connect(client.address) as other:
        future = other.job("job").pipeline().contribute({"x": [1.0]})
    assert isinstance(future.exception(timeout=60), eddy.Error)


def test_after_a_broken_connection_the_unanswered_are_sent_again(create, relayed):
    job, (relay, client) = create(), relayed
    with client.job("job").pipeline() as pipeline:
        futures = [pipeline.contribute({"x": [1.0]})]
        futures[0].result(timeout=60)
        relay.is_mute = True
        futures += [pipeline.contribute({"x": [x]}) for x in (10.0, 100.0)]
        eventually(lambda: job.status().step == 3)
        relay.cut()
        futures.append(pipeline.contribute({"x": [1000.0]}))
    assert [future.result(timeout=0) for future in futures] == [1, 2, 3, 4]
    assert w_of(job) == -1111


def test_a_released_value_lasts_until_the_contributions_that_name_it_are_answered(client, create):
    job, x = create(paused=True), client.put(np.full(100, 10.0))
    with job.pipeline() as pipeline:
        for value in ([1.0], x, x):
            pipeline.contribute({"x": value})
        x.release()
        job.resume()
    assert w_of(job) == pytest.approx(-21)
    client.info()
    with pytest.raises(eddy.NotFoundError):
        x.fetch()


def test_a_cancelled_pipeline_lets_go_of_a_released_value(client, create):
    pipeline, x = create(paused=True).pipeline(), client.put(np.full(100, 10.0))
    pipeline.contribute({"x": x})
    x.release()
    pipeline.cancel()
    client.info()
    with pytest.raises(eddy.NotFoundError):
        x.fetch()
