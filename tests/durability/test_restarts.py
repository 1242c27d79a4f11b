"""What a client that stays connected does when its server is replaced."""

import numpy as np
import pytest

import eddy
from eddy._client import transport

# So many f64 do not fit in a request.
LARGE = 1 << 18
# A step takes w to 10 * w + mean(x), so that the digits of w are the contributions in their order.
DIGITS = eddy.trace(
    lambda w, x: -4.5 * w * w - w * eddy.mean(x), {"x": eddy.Spec("f64", [None])}, parameters={"w": np.zeros(())}
)


@pytest.fixture
def worker(host, monkeypatch):
    """A client that waits for the next server however long that takes to start."""
    monkeypatch.setattr(transport, "_PAUSES", (0.05,) * 1200)
    host.start()
    with eddy.connect(host.address) as client:
        yield client


@pytest.fixture
def job(worker):
    return worker.create_job("digits", DIGITS, optimizer=eddy.optim.SGD(1.0))


@pytest.fixture
def restart(host):
    def replace():
        host.kill()
        host.start(f"--listen={host.address}")

    return replace


@pytest.fixture
def restart_before(restart, monkeypatch):
    """Replaces the server between a call's uploads and its request, so many times."""

    def arrange(wanted, times=1):
        call, left = transport.Transport.call, [None] * times

        def delayed(self, method, *arguments):
            if method == wanted and left:
                left.pop()
                restart()
            return call(self, method, *arguments)

        monkeypatch.setattr(transport.Transport, "call", delayed)

    return arrange


@pytest.mark.parametrize("times", [1, 2])
def test_a_contribution_is_uploaded_again(worker, job, restart_before, times):
    restart_before("Contribute", times)
    assert job.contribute({"x": np.full(LARGE, 7.0)}) == 1
    assert worker.info().handle_count == 0
    assert job.parameters()["w"] == 7


def test_a_call_gives_up_on_a_server_that_keeps_losing_its_uploads(job, restart_before):
    restart_before("Contribute", 100)
    with pytest.raises(eddy.UnavailableError, match="uploads"):
        job.contribute({"x": np.ones(LARGE)})


def test_a_jobs_first_weights_are_uploaded_again(worker, counter, restart_before):
    restart_before("CreateJob")
    w = np.arange(float(LARGE))
    np.testing.assert_array_equal(counter(worker, LARGE, parameters={"w": w}).parameters()["w"], w)


def test_a_data_set_is_uploaded_again(worker, restart_before):
    restart_before("CreateDataset")
    data = worker.create_dataset("data", {"x": np.ones(LARGE), "y": np.ones(LARGE)})
    assert (data.example_count, set(data.columns)) == (LARGE, {"x", "y"})


def test_a_programs_parameters_are_uploaded_again(worker, restart_before):
    restart_before("LoadProgram")
    program = eddy.trace(lambda parts: eddy.sum(parts.read(1)), {"parts": eddy.ArraySpec("f64", [None])})
    assert worker.load(program, {"parts": [[5.0], np.ones(LARGE)]}).run() == (LARGE,)


def test_a_remote_value_of_the_old_server_fails_its_call(worker, restart_before):
    restart_before("CreateDataset")
    with pytest.raises(eddy.NotFoundError) as caught:
        worker.create_dataset("data", {"x": np.ones(LARGE), "y": worker.put(np.ones(LARGE))})
    assert caught.value.reason == "STALE_HANDLE"


def test_a_pipeline_uploads_again_and_keeps_its_order(host, worker, job, restart):
    job.pause()
    futures, x = [], np.empty(LARGE)
    with job.pipeline() as pipeline:
        for digit, size in [(1, 1), (2, LARGE), (3, 1), (4, LARGE), (5, LARGE)]:
            x[:] = digit
            futures.append(pipeline.contribute({"x": x[:size]}))
        x[:] = 9
        restart()
        host.client.job("digits").resume()
    assert [future.result() for future in futures] == [1, 2, 3, 4, 5]
    assert job.parameters()["w"] == 12345
    assert worker.info().handle_count == 0


def test_a_remote_value_of_the_old_server_fails_alone_in_a_pipeline(worker, job, restart):
    x = worker.put(np.ones(1))
    restart()
    with job.pipeline() as pipeline:
        stale, fresh = pipeline.contribute({"x": x}), pipeline.contribute({"x": [2.0]})
        assert (stale.exception().reason, fresh.result()) == ("STALE_HANDLE", 1)


def hear_from_a_checkpoint(job):
    with pytest.raises(eddy.AbortedError, match="'a-1' is lost"):
        job.checkpoint()


@pytest.mark.parametrize("size", [1, LARGE])
@pytest.mark.parametrize(
    ("ids", "meanwhile"),
    [
        ([None, None], lambda job: None),
        (["a-1", "a-2"], hear_from_a_checkpoint),
        (["a-1", "a-2"], lambda job: job.last_contribution("a-")),
    ],
    ids=["default ids", "checkpoint", "last_contribution"],
)
def test_a_pipeline_does_not_go_on_after_a_gap(job, restart, ids, meanwhile, size):
    with job.pipeline() as pipeline:
        assert pipeline.contribute({"x": [1.0]}, request_id=ids[0]).result() == 1
        restart()
        meanwhile(job)
        with pytest.raises(eddy.AbortedError) as caught:
            pipeline.contribute({"x": np.full(size, 2.0)}, request_id=ids[1]).result()
        assert caught.value.reason == "CONTRIBUTIONS_LOST"
        with pytest.raises(eddy.AbortedError):
            pipeline.contribute({"x": [3.0]})
    assert job.contribute({"x": [4.0]}, request_id="a-1") == 1
    assert job.parameters()["w"] == 4


def test_a_pipeline_goes_on_if_all_that_it_sent_has_survived(job, restart):
    with job.pipeline() as pipeline:
        pipeline.contribute({"x": [1.0]}).result()
        job.checkpoint()
        restart()
        pipeline.contribute({"x": [2.0]})
    assert job.parameters()["w"] == 12


def test_a_pipeline_hears_of_what_its_thread_has_lost_beside_it(job, restart):
    with job.pipeline() as pipeline:
        pipeline.contribute({"x": [1.0]}, request_id="a-1").result()
        job.checkpoint()
        job.contribute({"x": [2.0]}, request_id="a-2")
        restart()
        with pytest.raises(eddy.AbortedError, match="'a-2' is lost"):
            pipeline.contribute({"x": [3.0]}, request_id="a-3").result()
