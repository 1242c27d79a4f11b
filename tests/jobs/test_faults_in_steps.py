"""Numbers that are not finite, and rounds that do not fit."""

import concurrent.futures

import numpy as np
import pytest
from tests.harness.waiting import eventually

import eddy

from .models import VECTOR, w_of


def test_a_contribution_that_is_not_finite_does_not_spoil_the_round(create):
    job = create(contributions_per_step=2)
    job.contribute({"x": [1.0]})
    with pytest.raises(eddy.InvalidArgumentError, match="loss of the contribution is not finite"):
        job.contribute({"x": [np.nan]}, request_id="b")
    with pytest.raises(eddy.InvalidArgumentError, match="gradient of the contribution is not finite"):
        job.contribute_gradients({"w": np.inf})
    assert job.contribute({"x": [3.0]}, request_id="b") == 1
    assert w_of(job) == -2


def test_a_state_that_would_not_be_finite_skips_the_step(create):
    def function(x, w, spread):
        return {"loss": eddy.mean(w * x), "spread": eddy.var(x, correction=1)}

    program = eddy.trace(function, {"x": VECTOR}, parameters={"w": np.float64(0), "spread": np.float64(1)})
    job = create(program, state={"spread": "spread"})
    for x in ([1.0, 5.0], [7.0]):
        job.contribute({"x": x})
    assert (job.parameters(), job.status().skipped_steps) == ({"w": -3, "spread": 8}, 1)


def test_so_does_the_state_of_a_custom_rule(create):
    def update(parameters, gradients, state, step, rate):
        return {"w": parameters["w"] - gradients["w"]}, {"inverse": 1 / gradients["w"]}

    job = create(optimizer=eddy.optim.Custom(update, lambda _: {"inverse": np.float64(0)}))
    for gradient in (4.0, 0.0):
        job.contribute_gradients({"w": gradient})
    assert (job.optimizer_state(), job.status().skipped_steps) == ({"state/inverse": 0.25}, 1)


def test_a_gradient_whose_square_overflows_is_still_clipped(create):
    program = eddy.trace(lambda w: eddy.sum(w), parameters={"w": np.zeros(2, "f4")})
    job = create(program, eddy.optim.SGD(1.0, max_gradient_norm=5.0))
    job.contribute_gradients({"w": [3e25, 4e25]})
    assert w_of(job) == pytest.approx([-3, -4])


def test_a_slow_batch_does_not_turn_a_state_back(client, create):
    def function(w, seen, patience):
        held = eddy.exp(eddy.zeros((1 + patience,), "f64"))
        held = eddy.fori_loop(0, patience // 100, lambda _, x: eddy.sqrt(x), held)
        return {"loss": w * eddy.max(held), "seen": seen + 1}

    program = eddy.trace(function, {"patience": eddy.Spec("i64")}, parameters={"w": np.float64(0), "seen": np.int64(0)})
    job, idle = create(program, state={"seen": "seen"}, max_staleness=1_000_000), client.info().memory_used
    with concurrent.futures.ThreadPoolExecutor() as pool:
        slow = pool.submit(job.contribute, {"patience": 200_000})
        eventually(lambda: slow.done() or client.info().memory_used > idle + 1_000_000)
        for _ in range(10):
            job.wait(job.contribute({"patience": 0}))
    # The slow one counts only if it was not overtaken.
    assert job.parameters()["seen"] == (11 if slow.result() == 1 else 10)


def test_a_round_that_leaves_no_memory_for_its_step_can_be_skipped():
    size = 1 << 17
    program = eddy.trace(
        lambda w, x: eddy.sum(w * eddy.arange(size, dtype="f64")) * x,
        {"x": eddy.Spec("f64")},
        parameters={"w": np.zeros(size)},
    )
    with eddy.connect(memory_limit=20 << 20) as client:
        with pytest.raises(eddy.ResourceExhaustedError, match="a round holds 30 gradients"):
            client.create_job("job", program, optimizer=eddy.optim.Adam(), contributions_per_step=30)
        job = client.create_job("job", program, optimizer=eddy.optim.Adam(), contributions_per_step=19)
        with pytest.raises(eddy.ResourceExhaustedError):
            for _ in range(19):
                job.contribute({"x": 1.0})
        with pytest.raises(eddy.FailedPreconditionError, match="has failed"):
            job.step()
        job.resume()
        with pytest.raises(eddy.ResourceExhaustedError):
            job.wait(1)
        job.resume()
        assert job.wait(1).skipped_steps == 1
        job.contribute({"x": 1.0})
        assert (job.step(), job.status().skipped_steps) == (2, 1)
