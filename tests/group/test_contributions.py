"""Jobs that each member's own clients feed."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from tests.harness.waiting import eventually
from tests.jobs.models import SLOPE, events_of, w_of

import eddy
from eddy.v1.training_pb2 import ContributeRequest
from eddy.v1.training_pb2_grpc import TrainingServiceStub

from .models import ADAM, NETWORK, X, Y, assert_close, trained, weights_of

SGD = eddy.optim.SGD(1.0)


def replicas(group, program=SLOPE, optimizer=SGD, **settings):
    group.leader.create_job("job", program, optimizer=optimizer, **settings)
    return [client.job("job") for client in group.clients]


def on_each(group, work):
    with ThreadPoolExecutor(len(group.clients)) as pool:
        return list(pool.map(work, range(len(group.clients))))


def test_one_script_on_every_member_trains_as_pytorch_on_the_joined_batches(group):
    def rows(step, rank):
        return np.arange(rank + 1) + 5 * rank + 3 * step

    def work(rank):
        job = group.clients[rank].create_job("job", NETWORK, optimizer=ADAM, steps=10, exist_ok=True)
        batches = [rows(step, rank) for step in range(10)]
        return [job.contribute({"x": X[each], "y": Y[each]}, weight=len(each)) for each in batches]

    assert on_each(group, work) == [list(range(1, 11))] * len(group.clients)
    joined = [np.concatenate([rows(step, rank) for rank in range(len(group.clients))]) for step in range(10)]
    assert_close(weights_of(group), trained(joined)[0])


def test_a_step_waits_for_every_members_round(pair):
    first, second = replicas(pair, contributions_per_step=2)
    for job, x in [(first, 1.0), (first, 2.0), (second, 3.0)]:
        job.contribute({"x": [x]})
    with pytest.raises(eddy.DeadlineExceededError):
        first.wait(1, timeout=0.3)
    second.contribute_gradients({"w": np.float64(10)}, weight=2)
    assert w_of(first) == w_of(second) == -(1 + 2 + 3 + 2 * 10) / 5


def test_each_member_accumulates_and_steps_for_itself(group):
    jobs = replicas(group)

    def work(rank):
        for _ in range(rank + 1):
            jobs[rank].accumulate({"x": [float(rank)]})
        jobs[rank].step()
        return w_of(jobs[rank])

    terms = [rank for rank in range(len(jobs)) for _ in range(rank + 1)]
    assert on_each(group, work) == pytest.approx([-np.mean(terms)] * len(jobs))


def test_with_a_time_out_members_need_no_clients(group):
    jobs = replicas(group, round_timeout=0.05, steps=3)
    for job, x in [(jobs[-1], 1.0), (jobs[0], 2.0), (jobs[1], 4.0)]:
        job.wait(job.contribute({"x": [x]}), timeout=60)
    assert weights_of(group)["w"] == -7


def test_every_member_learns_the_others_request_ids_at_the_step(pair):
    jobs = replicas(pair, max_staleness=1)
    for step in (1, 2):
        assert jobs[0].contribute({"x": [1.0]}, request_id=f"a-{step}") == step
    jobs[1].contribute({"x": [3.0]}, request_id="b-1")
    for job in jobs:
        job.wait(1)
        assert job.contribute({"x": [1.0]}, request_id="a-1") == job.contribute({"x": [3.0]}, request_id="b-1") == 1
    assert jobs[0].contribute({"x": [1.0]}, request_id="a-2") == 2
    jobs[1].contribute({"x": [5.0]}, request_id="b-2")
    for job in jobs:
        assert (w_of(job), job.status().contribution_count) == (-2 - 3, 4)
        assert [job.last_contribution(prefix).request_id for prefix in ("a-", "b-")] == ["a-2", "b-2"]


def test_an_id_that_two_members_took_can_still_be_retried_on_each(pair):
    jobs = replicas(pair)
    for _ in range(2):
        assert [job.contribute({"x": [x]}, request_id="same") for job, x in zip(jobs, [1.0, 3], strict=True)] == [1, 1]
        assert [w_of(job) for job in jobs] == [-2, -2]


def test_a_contribution_that_would_spoil_the_others_step_is_refused(pair):
    with pytest.raises(eddy.InvalidArgumentError, match="not finite"):
        replicas(pair)[1].contribute({"x": [np.nan]})


def test_batches_without_ids_get_other_random_keys_on_each_member(pair):
    def loss(w, key):
        noise = eddy.astype(eddy.random.normal(key, ()), "f64")
        return {"loss": w * noise, "square": noise**2, "noise": noise}

    program = eddy.trace(loss, {"key": eddy.Spec("i64")}, parameters={"w": np.float64(0)})
    jobs = replicas(pair, program, key_input="key", steps=1)
    for address in pair.addresses:
        with grpc.insecure_channel(address) as channel:
            TrainingServiceStub(channel).Contribute(ContributeRequest(job="job", batch={}))
    weights_of(pair)
    (step,) = events_of(jobs[1], eddy.StepEvent)
    assert step.metrics["square"] - step.metrics["noise"] ** 2 > 1e-9


def test_a_step_that_fails_fails_everywhere_and_is_skipped_on_resuming(pair):
    def update(parameters, gradients, state, step, learning_rate):
        eddy.check(gradients["w"] < 10, "too steep")
        return {"w": parameters["w"] - gradients["w"]}, state

    jobs = replicas(pair, optimizer=eddy.optim.Custom(update))
    # Only the mean is too steep, so a member that did not skip would make a step of its own.
    for step in range(1, 21):
        for job, x in zip(jobs, [30.0, 1.0], strict=True):
            job.contribute({"x": [x]})
        with pytest.raises(eddy.FailedPreconditionError, match=r"member 0 .*too steep"):
            jobs[step % 2].wait(step, timeout=60)
        eventually(lambda: jobs[0].status().state == "failed")
        jobs[0].resume()
        assert [job.wait(step, timeout=60).skipped_steps for job in jobs] == [step, step]
    assert [job.contribute({"x": [x]}) for job, x in zip(jobs, [1.0, 3.0], strict=True)] == [21, 21]
    assert [(w_of(job), job.status().skipped_steps) for job in jobs] == [(-2, 20)] * 2
