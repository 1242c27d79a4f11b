"""The client's side of checkpoints and restarts."""

import contextlib
import math
import subprocess

import pytest
from tests.harness.waiting import eventually

import eddy

from .models import SLOPE, events_of, w_of
from .scalars import read_scalars

SGD = eddy.optim.SGD(1.0)


def test_without_a_state_folder_only_a_private_server_lets_checkpoint_pass(client, create):
    assert not client.info().durable
    with pytest.warns(UserWarning, match="state_dir") as warnings:
        assert create().checkpoint() is None
    assert warnings[0].filename == __file__
    with eddy.connect(client.address) as other, pytest.raises(eddy.FailedPreconditionError) as caught:
        other.job("job").checkpoint()
    assert caught.value.reason == "NO_STATE_FOLDER"


def test_only_a_private_server_takes_a_state_folder(client, tmp_path):
    with pytest.raises(ValueError, match="private server"):
        eddy.connect(client.address, state_dir=tmp_path)


def test_a_private_server_saves_its_jobs_when_the_client_closes(tmp_path):
    with eddy.connect(state_dir=tmp_path) as client:
        assert client.info().durable
        job = client.create_job("job", SLOPE, optimizer=SGD, checkpoint_seconds=math.inf)
        job.contribute({"x": [1.0]}, request_id="a-1")
        assert job.checkpoint() == 1
        assert job.last_contribution("a-").durable
        job.wait(job.contribute({"x": [2.0]}, request_id="a-2"))
        assert not job.last_contribution("a-").durable
    with eddy.connect(state_dir=str(tmp_path)) as client:
        job = client.create_job("job", SLOPE, optimizer=SGD, checkpoint_seconds=math.inf, exist_ok=True)
        assert (w_of(job), job.last_contribution("a-").request_id) == (-3, "a-2")


@pytest.mark.parametrize(
    ("policy", "kept"), [({"checkpoint_every": 2}, (4, 6)), ({"checkpoint_seconds": 0.01}, (5, 6))]
)
def test_checkpoints_are_written_and_kept_as_asked(tmp_path, policy, kept):
    with eddy.connect(state_dir=tmp_path) as client:
        job = client.create_job("job", SLOPE, optimizer=SGD, keep_checkpoints=2, **policy)
        for step in range(1, 7):
            job.contribute({"x": [1.0]})
            if step % policy.get("checkpoint_every", 1) == 0:
                eventually(lambda step=step: step in job.status().checkpoint_steps)
        assert (job.status().checkpoint_steps, job.status().checkpoint_error) == (kept, None)
        assert [(e.step, e.error) for e in events_of(job, eddy.CheckpointEvent)[-2:]] == [(x, None) for x in kept]


@contextlib.contextmanager
def server_until_killed(folder, address="127.0.0.1:0"):
    command = ["eddyd", f"--listen={address}", f"--state_dir={folder}", "--exit_on_stdin_close"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def test_a_job_object_its_watcher_and_its_export_outlast_a_restart(tmp_path):
    state, run = tmp_path / "state", tmp_path / "run"
    with server_until_killed(state) as address:
        client = eddy.connect(address)
        job = client.create_job("job", SLOPE, optimizer=SGD, checkpoint_seconds=math.inf)
        job.contribute_gradients({"w": 1.0}, loss=10)
        job.checkpoint()
        for loss in (20, 30):
            job.contribute_gradients({"w": 1.0}, loss=loss)
        assert job.run(None, {"x": [1.0]}) == job.run(SLOPE, {"x": [1.0]}) == eddy.Answer(3, (-3,))
        job.export_tensorboard(run)
        events = job.watch(timeout=60)
        while next(events).step < 3:
            pass
    with server_until_killed(state, address), client:
        restore = next(events)
        assert (type(restore), restore.step) == (eddy.RestoreEvent, 1)
        assert job.run(None, {"x": [1.0]}) == eddy.Answer(1, (-1,))
        assert job.stream(SLOPE, {"x": [1.0]}).outputs == (-1,)
        job.wait(job.contribute_gradients({"w": 1.0}, loss=21))
        job.export_tensorboard(run)
        assert read_scalars(run)["train/loss"] == [(1, 10), (2, 21)]
        job.export_tensorboard(tmp_path / "afresh")
        assert read_scalars(tmp_path / "afresh")["train/loss"] == [(1, 10), (2, 21)]
