"""A bad contribution fails alone, and a bad spec makes no job."""

import math

import numpy as np
import pytest

import eddy
from eddy import optim

from .models import SLOPE, VECTOR, events_of, w_of


def _picky(x, i, w):
    eddy.check(eddy.all(x < 100), "x is too large")
    return w * x[i]


PICKY = eddy.trace(_picky, {"x": VECTOR, "i": eddy.Spec("i64")}, parameters={"w": np.float64(0)})
GOOD = {"x": [2.0], "i": 0}


@pytest.mark.parametrize(
    ("send", "error", "message"),
    [
        (lambda job: job.contribute({"x": [1.0], "i": 1}), eddy.OutOfRangeError, "index 1"),
        (lambda job: job.contribute({"x": [100.0], "i": 0}), eddy.FailedPreconditionError, "x is too large"),
        (lambda job: job.accumulate({"x": [100.0], "i": 0}), eddy.FailedPreconditionError, "x is too large"),
        *(
            (send, eddy.InvalidArgumentError, message)
            for send, message in [
                (lambda job: job.contribute({"x": [1.0]}), "['\"]i['\"]"),
                (lambda job: job.contribute({**GOOD, "y": 1}), "'y' is unknown"),
                (lambda job: job.contribute({**GOOD, "w": 1.0}), "parameter"),
                (lambda job: job.contribute({"x": np.ones(1, np.float32), "i": 0}), "dtype f64"),
                (lambda job: job.contribute({"x": 1.0, "i": 0}), "f64"),
                (lambda job: job.contribute([1.0]), "must be a dict"),
                (lambda job: job.contribute(GOOD, weight=0), "weight"),
                (lambda job: job.contribute(GOOD, weight=-1), "weight"),
                (lambda job: job.contribute(GOOD, weight=math.nan), "weight"),
                (lambda job: job.contribute(GOOD, weight=math.inf), "weight"),
                (lambda job: job.contribute(GOOD, weight="3"), "weight must be a number"),
                (lambda job: job.contribute(GOOD, request_id=17), "request_id must be a string"),
                (lambda job: job.contribute_gradients({}), "lack those of 'w'"),
                (lambda job: job.contribute_gradients({"w": 1.0, "x": [1.0]}), "'x', which the job does not train"),
                (lambda job: job.contribute_gradients({"w": [1.0]}), "f64"),
                (lambda job: job.contribute_gradients({"w": 1.0}, step=-1), "step must be"),
                (lambda job: job.contribute_gradients({"w": 1.0}, metrics={"m": np.ones(2)}), "'m' must be a number"),
            ]
        ),
    ],
)
def test_a_bad_contribution_fails_alone(create, send, error, message):
    job = create(PICKY, contributions_per_step=2)
    job.contribute(GOOD)
    with pytest.raises(error, match=message):
        send(job)
    assert job.contribute({"x": [4.0], "i": 0}) == 1
    assert w_of(job) == -3


def test_a_rejection_names_its_source_line_is_reported_and_leaves_its_id_free(create):
    job = create(PICKY)
    with pytest.raises(eddy.OutOfRangeError) as caught:
        job.contribute({"x": [1.0], "i": 7}, request_id="a")
    assert (caught.value.file, caught.value.line) == (__file__, _picky.__code__.co_firstlineno + 2)
    (event,) = events_of(job, eddy.RejectionEvent)
    assert (event.request_id, type(event.error), event.error.line) == ("a", eddy.OutOfRangeError, caught.value.line)
    assert job.contribute(GOOD, request_id="a") == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": ""}, "name"),
        ({"name": "n" * 257}, "name"),
        ({"program": eddy.trace(lambda w: w * 2, parameters={"w": np.ones(2)})}, "loss"),
        ({"program": eddy.trace(lambda w: w * 2, parameters={"w": np.int64(1)})}, "loss"),
        ({"program": eddy.trace(lambda w: w * 2, {"w": eddy.Spec("f64")})}, "parameter"),
        ({"program": "not a program"}, "expected"),
        ({"parameters": {"v": 1.0}}, "'v' is unknown"),
        ({"parameters": {"w": np.float32(1)[None]}}, "dtype f64"),
        ({"parameters": {"w": [1.0]}}, "w"),
        ({"parameters": [1.0]}, "must be a dict"),
        ({"frozen": "w"}, "frozen"),
        ({"frozen": "v*"}, r"frozen has 'v\*', which matches none"),
        ({"sparse": "x"}, "sparse has 'x', which matches none"),
        ({"sparse": "w"}, "w"),
        ({"state": {"w": 1}}, "index of an output"),
        ({"state": {"w": "next"}}, "'next'"),
        ({"state": {"x": 0}}, "not a parameter"),
        ({"key_input": "x"}, "i64"),
        ({"step_input": "t"}, "t"),
        ({"contributions_per_step": 0}, "contributions_per_step"),
        ({"contributions_per_step": 2**31}, "contributions_per_step"),
        ({"round_timeout": 0}, "round_timeout"),
        ({"round_timeout": math.nan}, "round_timeout"),
        ({"max_staleness": -1}, "max_staleness"),
        ({"steps": 0}, "steps"),
        ({"steps": 1e3}, "steps"),
        ({"memory_budget": -1}, "memory_budget"),
        ({"epochs": 2}, "only to a job with a dataset"),
        ({"dataset": "some"}, "batch_size"),
        ({"dataset": {"x": [1.0]}, "batch_size": 1}, "create_dataset"),
        ({"checkpoint_seconds": -1}, "checkpoint_seconds"),
        ({"keep_checkpoints": 0}, "keep_checkpoints"),
        ({"history": 1_000_001}, "history"),
        ({"optimizer_state": {"momentum/w": np.float64(1)}}, "momentum/w"),
        ({"optimizer": optim.SGD(1, 0.5), "optimizer_state": {"momentum/w": np.ones(2)}}, "momentum/w"),
        ({"optimizer": optim.SGD(-1)}, "learning rate"),
        ({"optimizer": optim.SGD(math.nan)}, "learning rate"),
        ({"optimizer": optim.SGD("fast")}, "lr must be a number"),
        ({"optimizer": optim.SGD(1, nesterov=True)}, "momentum"),
        ({"optimizer": optim.SGD(1, weight_decay=-1)}, "decay"),
        ({"optimizer": optim.SGD(1, no_decay="*.bias")}, "no_decay"),
        ({"optimizer": optim.SGD(1, max_gradient_norm=-1)}, "norm"),
        ({"optimizer": optim.Adam(betas=(0.9, 1))}, "beta2"),
        ({"optimizer": optim.Adam(betas=0.9)}, "betas"),
        ({"optimizer": optim.SGD(1, schedule="cosine")}, "schedule"),
        ({"optimizer": optim.SGD(1, schedule=optim.piecewise([2, 1], [1, 1]))}, "rise"),
        ({"optimizer": optim.SGD(1, schedule=optim.piecewise([2], []))}, "factor"),
        ({"optimizer": optim.SGD(1, schedule=lambda done: eddy.ones((2,)))}, "scalar"),
    ],
)
def test_a_bad_spec_makes_no_job(client, create, settings, message):
    with pytest.raises(eddy.InvalidArgumentError, match=message):
        create(**settings)
    assert client.jobs() == []


def test_an_argument_of_the_wrong_kind_says_what_is_wanted(client, create):
    job = create()
    for call, message in [
        (lambda: client.create_job("other", SLOPE), "needs an optimizer"),
        (lambda: client.create_job("other", SLOPE, optimizer=optim.Adam), "needs an optimizer"),
        (lambda: create(lambda w: w), "must be a Program"),
        (lambda: create(evaluation="held out"), "eddy.Evaluation"),
        (lambda: job.run({"x": [1.0]}), "None for the job's own"),
        (lambda: job.forward(SLOPE, {"x": [1.0]}), "split"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


def test_settings_too_large_to_describe_create_nothing(client, create):
    schedule = eddy.optim.piecewise(range(400_000), [1.0] * 400_000)
    with pytest.raises(eddy.InvalidArgumentError, match="may take at most"):
        create(optimizer=eddy.optim.SGD(1.0, schedule=schedule))
    assert client.jobs() == []
