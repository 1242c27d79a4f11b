"""Rounds that several clients feed, of which some die, stall or come late."""

import itertools

import numpy as np
import pytest
from tests.harness.waiting import eventually

import eddy

from .models import BOWL, SPIN, events_of, w_of

BALLAST = 1 << 17


def test_one_gradient_of_4_and_three_of_0_apply_1(create, workers):
    job = create(contributions_per_step=2)
    assert workers[0].call("contribute", {"x": [4.0]}, weight=1) == 1
    assert job.status().step == 0
    assert workers[1].call("contribute", {"x": [-1.0, 0.0, 1.0]}, weight=3) == 1
    report = job.wait(step=1).last_step
    assert w_of(job) == -1
    assert (report.gradient_norm, report.contributions, report.weight) == (1, 2, 4)


def test_four_clients_with_uneven_batches_match_the_joined_batch(create, workers):
    rng = np.random.default_rng(0)
    xs, ys, w = rng.normal(size=(10, 17, 3)), rng.normal(size=(10, 17)), rng.normal(size=3)
    specs = {"x": eddy.Spec("f64", ["n", 3]), "y": eddy.Spec("f64", ["n"])}
    program = eddy.trace(lambda x, y, w: eddy.mean((x @ w - y) ** 2), specs, parameters={"w": w})
    shared = create(program, eddy.optim.SGD(0.1), contributions_per_step=4)
    alone = create(program, eddy.optim.SGD(0.1), name="alone")
    for step, (x, y) in enumerate(zip(xs, ys, strict=True), 1):
        for worker, (start, stop) in zip(workers, itertools.pairwise([0, 1, 4, 9, 17]), strict=True):
            worker.start("contribute", {"x": x[start:stop], "y": y[start:stop]}, weight=stop - start)
        assert [worker.result() for worker in workers] == [step] * 4
        alone.contribute({"x": x, "y": y}, weight=17)
        assert shared.wait(step).last_step.loss == pytest.approx(np.mean((x @ w - y) ** 2), rel=1e-12)
        w = w - 0.1 * 2 * x.T @ (x @ w - y) / 17
    np.testing.assert_allclose(w_of(shared), w, rtol=1e-12)
    np.testing.assert_allclose(w_of(alone), w, rtol=1e-12)


def test_clients_that_race_all_see_the_latest_weights(create, workers):
    job = create(BOWL, eddy.optim.SGD(0.01))
    for worker in workers:
        worker.start("contribute_each", [{"x": [1.0]}] * 25, 1)
    assert sorted(step for worker in workers for step in worker.result()) == list(range(1, 101))
    assert w_of(job) == pytest.approx(1 - 0.99**100, rel=1e-12)


@pytest.mark.parametrize("arrival", list(itertools.permutations("abcd"))[::5])
def test_a_round_is_summed_in_the_order_of_its_request_ids(create, arrival):
    terms = {"a": 2.0**60, "b": 1.0, "c": -(2.0**60), "d": 8.0}
    job = create(contributions_per_step=4)
    for name in arrival:
        job.contribute({"x": [terms[name]]}, request_id=name)
    assert w_of(job) == -2  # The 1 is rounded away, and the 8 is not.


def test_without_ids_one_clients_round_is_summed_as_it_was_sent(create):
    job = create(contributions_per_step=4)
    for term in [2.0**60, 1.0, -(2.0**60), 8.0] * 5:
        job.contribute({"x": [term]})
    assert w_of(job) == -10


def test_a_round_that_times_out_takes_what_it_has(create):
    job = create(contributions_per_step=3, round_timeout=0.05)
    assert job.contribute({"x": [2.0]}) == 1
    assert job.wait(1, timeout=60).last_step.contributions == 1
    assert job.contribute({"x": [3.0]}) == 2
    job.wait(2, timeout=60)
    assert w_of(job) == -5


def test_without_a_timeout_a_round_waits_for_its_quorum(create):
    job = create(contributions_per_step=2)
    job.contribute({"x": [2.0]})
    with pytest.raises(eddy.DeadlineExceededError):
        job.wait(1, timeout=0.1)
    assert w_of(job) == 0


@pytest.mark.parametrize("fate", ["kill", "stall"])
def test_a_dead_contributor_holds_nobody_up_and_its_share_counts(create, workers, victim, fate):
    job = create(contributions_per_step=2, round_timeout=0.05)
    assert victim.call("contribute_on_a_pipeline_left_open", {"x": [1.0]}) == 1
    getattr(victim, fate)()
    job.wait(1, timeout=60)
    for step in (2, 3):
        assert workers[0].call("contribute", {"x": [1.0]}, timeout=60) == step
        job.wait(step, timeout=60)
    assert w_of(job) == -3


@pytest.mark.parametrize("fate", ["kill", "stall"])
def test_an_endless_batch_holds_nobody_up(client, create, victim, fate):
    job = create(SPIN, contributions_per_step=2, round_timeout=0.05)
    idle = client.info().memory_used
    victim.start("contribute", {"x": [100.0], "ballast": BALLAST})
    eventually(lambda: client.info().memory_used > idle + 4 * BALLAST)
    getattr(victim, fate)()
    for step in (1, 2):
        assert job.contribute({"x": [1.0], "ballast": 0}, timeout=60) == step
        job.wait(step, timeout=60)
    assert w_of(job) == -2
    victim.kill()
    eventually(lambda: client.info().memory_used < idle + 4 * BALLAST)


def test_a_contribution_that_times_out_leaves_no_trace_in_the_weights(create):
    job = create(SPIN)
    with pytest.raises(eddy.DeadlineExceededError):
        job.contribute({"x": [100.0], "ballast": 1}, request_id="a", timeout=0.1)
    assert job.contribute({"x": [1.0], "ballast": 0}, timeout=60) == 1
    assert w_of(job) == -1
    assert job.last_contribution("a") is None


@pytest.mark.parametrize("limit", [0, 2])
def test_gradients_may_be_only_so_stale(create, limit):
    job = create(max_staleness=limit)
    for step in range(1, limit + 2):
        assert job.contribute_gradients({"w": 1.0}, step=0) == step
    with pytest.raises(eddy.AbortedError):
        job.contribute_gradients({"w": 1.0}, step=0)
    assert job.contribute_gradients({"w": 1.0}, step=1) == limit + 2
    assert w_of(job) == -(limit + 2)


def test_gradients_cannot_come_from_a_step_that_is_not_done(create):
    with pytest.raises(eddy.Error, match="5"):
        create().contribute_gradients({"w": 1.0}, step=5)


def test_an_asynchronous_job_takes_each_batch_once(create, workers):
    job = create(max_staleness=3)
    for i, worker in enumerate(workers):
        worker.start("contribute_each", [{"x": [10.0**i]}] * 9, 1)
    assert sorted(step for worker in workers for step in worker.result()) == list(range(1, 37))
    assert w_of(job) == -9999


def test_a_worker_can_find_its_own_gradients_for_the_latest_weights(client, create):
    job = create(BOWL, eddy.optim.SGD(0.5))
    split = job.program().split("w")
    for _ in range(3):
        answer = job.value_and_grad(split, {"x": [8.0]}, resident=True)
        job.contribute_gradients(answer.gradients, step=answer.step, loss=answer.outputs[0], metrics={"mine": 7})
    assert w_of(job) == 7
    assert [(e.loss, e.metrics) for e in events_of(job, eddy.StepEvent)] == [(x, {"mine": 7}) for x in (32, 8, 2)]


def test_batches_and_gradients_share_a_round(create):
    job = create(BOWL, contributions_per_step=2)
    job.contribute({"x": [4.0]}, weight=1)
    job.contribute_gradients({"w": 8.0}, weight=3)
    assert w_of(job) == -5
    assert job.status().last_step.loss == 8


def test_accumulating_waits_for_step(create):
    job = create()
    assert job.accumulate({"x": [4.0]}) == 1
    assert job.accumulate_gradients({"w": 8.0}, weight=3) == 1
    assert (w_of(job), job.status().step) == (0, 0)
    assert job.step() == 1
    status = job.status()
    assert (w_of(job), status.step, status.last_step.loss, status.last_step.weight) == (-7, 1, 0, 4)


def test_what_was_accumulated_joins_the_round_that_a_contribution_ends(create):
    job = create()
    job.accumulate({"x": [1.0]})
    assert job.contribute({"x": [3.0]}) == 1
    assert w_of(job) == -2


def test_step_ends_a_round_short_of_its_quorum_once_for_each_id(create):
    job = create(contributions_per_step=5)
    job.contribute({"x": [3.0]})
    assert job.step("first") == 1
    job.contribute({"x": [4.0]})
    assert job.step("first") == 1
    assert w_of(job) == -3
    assert job.step() == 2


def test_a_step_needs_something_to_apply(create):
    with pytest.raises(eddy.FailedPreconditionError):
        create().step(timeout=60)


def test_a_paused_job_holds_contributions_back(create, workers):
    job = create(paused=True)
    with pytest.raises(eddy.DeadlineExceededError):
        job.contribute({"x": [100.0]}, timeout=0.1)
    workers[0].start("contribute", {"x": [1.0]})
    assert (job.status().state, job.status().step) == ("paused", 0)
    assert job.resume().state == "running"
    assert workers[0].result() == 1
    assert w_of(job) == -1


def test_a_job_that_has_done_its_steps_takes_no_more(create):
    job = create(steps=2)
    assert [job.contribute({"x": [1.0]}, request_id=name) for name in "abb"] == [1, 2, 2]
    assert job.wait().state == "succeeded"
    with pytest.raises(eddy.FailedPreconditionError):
        job.contribute({"x": [1.0]})
    with pytest.raises(eddy.FailedPreconditionError, match="at step 2, short of step 3"):
        job.wait(3)
    assert w_of(job) == -2


@pytest.mark.parametrize(("end", "error"), [("cancel", eddy.FailedPreconditionError), ("delete", eddy.NotFoundError)])
def test_ending_a_job_wakes_those_who_wait_for_it(create, workers, end, error):
    job = create(paused=True)
    workers[0].start("contribute", {"x": [1.0]}, timeout=60)
    workers[1].start("wait", 1, timeout=60)
    with pytest.raises(eddy.DeadlineExceededError):
        job.wait(timeout=0.1)
    getattr(job, end)()
    for worker in workers[:2]:
        with pytest.raises(error):
            worker.result()
