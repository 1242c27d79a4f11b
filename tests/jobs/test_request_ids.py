"""A contribution takes effect once, however often it is sent."""

import concurrent.futures

import numpy as np
import pytest
from tests.harness.waiting import eventually

import eddy

from .models import BOWL, w_of

# The second does not fit in a request, and is uploaded afresh each time.
SIZES = [1, 1 << 18]


@pytest.mark.parametrize("size", SIZES)
def test_a_repeat_has_no_second_effect(client, create, size):
    job, batch = create(contributions_per_step=2), {"x": np.full(size, 4.0)}
    assert [job.contribute(batch, request_id="a") for _ in range(2)] == [1, 1]
    assert job.status().step == 0
    job.contribute({"x": [2.0]})
    job.wait(1)
    assert job.contribute(batch, request_id="a") == 1
    assert job.contribute({"x": client.put(batch["x"])}, request_id="a") == 1
    assert (w_of(job), job.status().contribution_count) == (-3, 2)


@pytest.mark.parametrize("size", SIZES)
def test_an_id_cannot_be_used_for_other_content(create, size):
    job, x = create(), np.full(size, 4.0)
    job.contribute({"x": x}, request_id="a")
    for other in [
        lambda: job.contribute({"x": np.append(x[1:], 5.0)}, request_id="a"),
        lambda: job.contribute({"x": x}, weight=2, request_id="a"),
        lambda: job.accumulate({"x": x}, request_id="a"),
        lambda: job.contribute_gradients({"w": 4.0}, request_id="a"),
        lambda: job.step("a"),
    ]:
        with pytest.raises(eddy.AlreadyExistsError) as caught:
            other()
        assert caught.value.reason == "REQUEST_ID_REUSED"
    assert w_of(job) == -4


def test_repeats_that_race_count_once(create, workers):
    job = create()
    for step in range(1, 11):
        for worker in workers:
            worker.start("contribute", {"x": np.ones(1 << 16)}, request_id=f"shared-{step}")
        assert [worker.result() for worker in workers] == [step] * 4
    assert w_of(job) == -10


def test_a_repeat_of_gradients_is_not_stale(create):
    job = create()
    assert [job.contribute_gradients({"w": 1.0}, step=0, request_id="a") for _ in range(2)] == [1, 1]


def test_each_job_has_its_own_ids(create):
    jobs = create(), create(name="other")
    for job, x in zip(jobs, [1.0, 2.0], strict=True):
        job.contribute({"x": [x]}, request_id="a")
    assert list(map(w_of, jobs)) == [-1, -2]


def test_a_worker_learns_its_last_contribution(create):
    job = create(BOWL, eddy.optim.SGD(0.0))
    assert job.last_contribution() is None
    for name, x in [("a-9", 1.0), ("a-10", 2.0), ("b-1", 4.0)]:
        job.contribute({"x": [x]}, request_id=name)
    job.contribute_gradients({"w": 1.0}, request_id="c-1")
    assert job.last_contribution("a-") == eddy.Contribution("a-10", step=2, loss=2, durable=False)
    assert job.last_contribution() == eddy.Contribution("c-1", step=4, loss=None, durable=False)
    assert job.last_contribution("d") is None


def test_a_call_whose_answer_is_lost_is_repeated_safely(create, relayed):
    job, (relay, client) = create(), relayed
    remote = client.job("job")
    relay.is_mute = True
    with concurrent.futures.ThreadPoolExecutor() as pool:
        answer = pool.submit(remote.contribute, {"x": [1.0]}, timeout=60)
        eventually(lambda: job.status().step == 1)
        relay.cut()
    assert (answer.result(), w_of(job)) == (1, -1)


def test_cancelling_forgets_the_contributions_that_it_drops(create):
    job = create(contributions_per_step=2)
    for name in "abc":
        job.wait(job.contribute({"x": [1.0]}, request_id=name) - 1)
    job.cancel()
    assert job.last_contribution().request_id == "b"
    with pytest.raises(eddy.FailedPreconditionError, match="was cancelled"):
        job.contribute({"x": [1.0]}, request_id="c")
