"""Update rules of the user's own."""

import math

import numpy as np
import pytest

import eddy
from eddy import optim

from .models import events_of, w_of


def descend(parameters, gradients, state, step, learning_rate):
    return {name: value - learning_rate * gradients[name] for name, value in parameters.items()}, state


@pytest.mark.parametrize(("dtype", "wide"), [(np.float64, np.float64), (np.float32,) * 2, (eddy.bfloat16, np.float32)])
def test_a_rule_keeps_state_by_dotted_names(create, dtype, wide):
    def init(parameters):
        assert {name: value.dtype for name, value in parameters.items()} == {"layer.w": wide}
        return {"velocity": {name: value * 2 for name, value in parameters.items()}, "count": np.int32(10)}

    def update(parameters, gradients, state, step, learning_rate):
        velocity = {name: state["velocity"][name] / 2 + gradient for name, gradient in gradients.items()}
        moved = {name: value - learning_rate * velocity[name] for name, value in parameters.items()}
        return moved, {"count": state["count"] + 1, "velocity": velocity}

    first = {"layer": {"w": np.ones(2, dtype), "fixed": np.ones(2, dtype), "size": np.int64(2)}}
    program = eddy.trace(lambda layer: eddy.sum(layer["w"] * layer["fixed"] * 3), parameters=first)
    job = create(program, optim.Custom(update, init, lr=0.5), frozen="*.fixed")
    job.contribute({})
    job.contribute({})
    # The velocity is 2, then 4, then 5.
    np.testing.assert_array_equal(job.parameters()["layer.w"], np.full(2, -3.5, dtype), strict=True)
    state = job.optimizer_state()
    assert (state["state/count"], state["state/velocity.layer.w"].tolist()) == (12, [5, 5])


def test_a_rule_gets_clipped_gradients_and_a_scheduled_rate(create):
    job = create(optimizer=optim.Custom(descend, lr=4, schedule=optim.linear(2), max_gradient_norm=1))
    job.contribute({"x": [8.0]})
    job.contribute({"x": [0.5]})
    assert w_of(job) == pytest.approx(-4 * 1 - 2 * 0.5, rel=1e-5)


def test_a_rules_step_leaves_out_those_that_were_skipped_and_its_emits_are_metrics(create):
    def update(parameters, gradients, state, step, learning_rate):
        eddy.emit("update", step)
        return descend(parameters, gradients, state, step, learning_rate)

    job = create(optimizer=optim.Custom(update))
    for gradient in (1.0, math.nan, 1.0):
        job.contribute_gradients({"w": gradient})
    assert w_of(job) == -2
    assert [e.metrics for e in events_of(job, eddy.StepEvent) if not e.skipped] == [{"update": 1}, {"update": 2}]


def test_a_rule_may_loop_and_differentiate(create):
    def update(parameters, gradients, state, step, learning_rate):
        w, gradient = parameters["w"], gradients["w"]
        slope = eddy.grad(lambda v: gradient * v + (v - w) ** 2 / 2)
        return {"w": eddy.fori_loop(0, 3, lambda i, v: v - slope(v) / 2, w)}, state

    job = create(optimizer=optim.Custom(update))
    job.contribute({"x": [8.0]})
    assert w_of(job) == -4 - 2 - 1


def test_parameters_of_different_dtypes_each_keep_theirs(create):
    program = eddy.trace(lambda a, b: a + b, parameters={"a": np.float32(1), "b": np.float64(1)})
    job = create(program, optim.Custom(descend, lr=0.1))
    job.contribute({})
    assert job.parameters() == {"a": np.float32(0.9), "b": 0.9}


def test_a_rule_that_fails_fails_the_job_and_leaves_its_weights(create):
    def update(parameters, gradients, state, step, learning_rate):
        eddy.check(gradients["w"] < 5, "too steep")
        return descend(parameters, gradients, state, step, learning_rate)

    job = create(optimizer=optim.Custom(update))
    job.contribute({"x": [1.0]})
    job.contribute({"x": [9.0]})
    with pytest.raises(eddy.FailedPreconditionError, match=r"failed after 1 steps.*too steep") as caught:
        job.wait(2, timeout=60)
    assert (caught.value.reason, caught.value.file) == ("CHECK_FAILED", __file__)
    assert (job.wait(1).state, w_of(job)) == ("failed", -1)
    last = list(job.watch(timeout=60))[-1]
    assert (last.state, last.error.reason) == ("failed", "CHECK_FAILED")
    job.resume()
    status = job.wait(2, timeout=60)
    assert (status.state, status.skipped_steps, w_of(job)) == ("running", 1, -1)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda p, *_: p, r"must return \(parameters, state\)"),
        (lambda p, *_: ({}, {}), "each parameter that it takes, 'w', but returns none"),
        (lambda p, *_: (p, {"extra": 1.0}), "each state that it takes, none, but returns 'extra'"),
        (lambda p, *_: ([p["w"]], {}), "must be a dict"),
        (lambda p, *_: ({"w": eddy.zeros((2,))}, {}), "parameter/w"),
    ],
)
def test_a_rule_must_return_what_it_takes(create, update, message):
    with pytest.raises(eddy.InvalidArgumentError, match=message):
        create(optimizer=optim.Custom(update))


def test_a_rule_takes_any_number_of_parameters(monkeypatch):
    # The server's tables of names grow on the way. glibc overwrites what they free, so that reading it cannot pass.
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.perturb=85:glibc.malloc.tcache_count=0")
    with eddy.connect() as client:
        for count in (1, 2, 7, 40):
            first = {f"w{i}": np.zeros(i % 3 + 1) for i in range(count)}
            program = eddy.trace(lambda **w: sum(eddy.sum(each) for each in w.values()), parameters=first)
            job = client.create_job(f"job{count}", program, optimizer=optim.Custom(descend, lr=2))
            job.contribute({})
            assert {name: w.tolist() for name, w in job.parameters().items()} == {
                name: [-2] * w.size for name, w in first.items()
            }
