"""Programs that run on a job's weights while it trains."""

import numpy as np
import pytest

import eddy

from .models import BOWL, VECTOR, w_of


def _scaled(x, w, scale):
    eddy.emit("w", w)
    return x * w * scale


SCALED = eddy.trace(_scaled, {"x": VECTOR}, parameters={"w": np.float64(100), "scale": np.float64(10)})


@pytest.fixture
def job(create):
    """At step 1, with a w of 3."""
    job = create(BOWL)
    job.contribute({"x": [3.0]})
    return job


@pytest.fixture(params=["job", "snapshot"])
def weights(job, request):
    if request.param == "job":
        return job
    snapshot = job.snapshot()
    job.contribute({"x": [50.0]})
    return snapshot


def test_the_jobs_own_program_runs_on_its_weights(weights):
    assert weights.run(None, {"x": [1.0]}) == eddy.Answer(step=1, outputs=(2,))
    assert weights.run(None, {"x": [1.0], "w": 5.0}).outputs == (8,)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_another_program_takes_the_jobs_weights_over_its_own_and_keeps_the_rest(client, weights, is_loaded):
    program = client.load(SCALED) if is_loaded else SCALED
    assert weights.run(program, {"x": [1.0, 2.0]}).outputs[0].tolist() == [30, 60]
    assert weights.run(program, {"x": [1.0], "scale": 2.0}, resident=True).outputs[0].fetch().tolist() == [6]
    with weights.stream(program, {"x": [1.0]}) as stream:
        assert (list(stream), stream.outputs, stream.step) == ([("w", 3)], (30,), 1)


@pytest.mark.parametrize("inputs", [{}, {"w": eddy.Spec("f32")}])
def test_a_program_must_take_some_weight_and_agree_on_its_type(weights, inputs):
    with pytest.raises(eddy.InvalidArgumentError, match="'w'"):
        weights.run(eddy.trace(lambda **_: eddy.asarray(7), inputs))


def test_backward_uses_the_weights_that_forward_saw(job, weights):
    split = job.program().split(["x", "w"])
    both = weights.value_and_grad(split, {"x": [1.0]}, [2.0])
    assert (both.step, both.outputs, both.gradients) == (1, (2,), {"x": [-4], "w": 4})
    forward = weights.forward(split, {"x": [1.0]})
    job.wait(job.contribute({"x": [70.0]}))
    assert (forward.step, forward.outputs, forward.saved.backward([1.0])) == (1, (2,), {"x": [-2], "w": 2})


def test_parameters_can_be_chosen_and_left_on_the_server(weights):
    assert float(weights.parameters("w", resident=True)["w"]) == 3
    assert weights.parameters([]) == {}
    with pytest.raises(eddy.InvalidArgumentError, match="matches none"):
        weights.parameters("v")


def test_a_stream_on_no_jobs_weights_has_no_step(client):
    assert not hasattr(client.load(BOWL).stream({"x": [1.0]}), "step")


def test_a_stream_holds_its_program_and_snapshot_since_their_release_could_overtake_it(client, job):
    snapshot, loaded = job.snapshot(), client.load(eddy.trace(lambda w: 10 * w, {"w": eddy.Spec("f64", [])}))
    held = client.info().handle_count
    stream = snapshot.stream(loaded)
    del snapshot, loaded
    assert client.info().handle_count == held
    assert stream.outputs == (30,)
    del stream
    assert client.info().handle_count == held - 2


def test_a_snapshot_outlasts_its_job_until_it_is_released(job):
    with job.snapshot() as snapshot:
        job.delete()
        assert (snapshot.step, w_of(snapshot), snapshot.run(None, {"x": [1.0]}).outputs) == (1, 3, (2,))
        assert snapshot.run(SCALED, {"x": [1.0]}).outputs == (30,)
    with pytest.raises(eddy.NotFoundError):
        snapshot.run(None, {"x": [1.0]})


def test_weights_too_large_for_one_message_go_in_and_out(create):
    first = {name: np.arange(400_000.0) + i for i, name in enumerate("ab")}
    job = create(eddy.trace(lambda a, b: eddy.sum(a + b), parameters=first))
    job.contribute_gradients({"a": first["a"], "b": first["a"]})
    parameters = job.parameters()
    assert (set(parameters["a"]), set(parameters["b"])) == ({0}, {1})


@pytest.mark.parametrize("sparse", [(), "table"])
def test_reads_never_see_half_an_update(client, create, sparse):
    def loss(ids, table, a, steps):
        return eddy.sum(table[ids]) + eddy.sum(a), steps - 1

    def extremes(table, a, steps):
        return eddy.min(table), eddy.max(table), eddy.min(a), eddy.max(a), steps

    first = {"table": np.zeros((64, 256)), "a": np.zeros(1 << 14), "steps": np.float64(0)}
    program = eddy.trace(loss, {"ids": eddy.Spec("i64", ["n"])}, parameters=first)
    data = client.create_dataset("data", {"ids": np.arange(64)})
    job = create(program, dataset=data, batch_size=64, sparse=sparse, state={"steps": 1})
    reader, step = eddy.trace(extremes, parameters=first), 0
    for _ in range(30):
        job.wait(step + 1, timeout=60)
        answer = job.run(reader)
        assert answer.step > step
        assert answer.outputs == (-answer.step,) * 5
        with job.snapshot() as snapshot:
            step = snapshot.step
            assert len(np.unique(np.concatenate([x.ravel() for x in job.parameters().values()]))) == 1
            assert snapshot.run(reader) == eddy.Answer(step, (-step,) * 5)
