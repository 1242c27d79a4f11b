"""A state folder of each format must open whole in every later release. Never edit a sample.

In the sample, the job "by clients" has the loss -(sum(w) * scale + half) * x, and SGD with a rate of 1 and a momentum
of 0.5. It has had x = 4 and x = 8. The job "by itself" has the loss -w * sum(x), and is paused before its two epochs.
"""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

import eddy

HERE = Path(__file__).parent


@pytest.fixture(params=["state_v1"])
def stored(request, tmp_path):
    with eddy.connect(state_dir=shutil.copytree(HERE / request.param, tmp_path / "state")) as client:
        yield client


def test_a_stored_job_goes_on_with_its_momentum_ids_and_events(stored):
    job = stored.job("by clients")
    assert job.status().checkpoint_steps == (0, 1, 2)
    assert job.contribute({"x": 8.0}, request_id="a-2") == 2
    assert job.contribute({"x": 1.0}, request_id="a-3") == 3
    # The directions are 4, 4 / 2 + 8 and 10 / 2 + 1.
    np.testing.assert_equal(job.parameters(), {"w": [40, 40], "half": 20, "scale": 2, "seen": 3})
    losses = [each.loss for each in job.watch(follow=False) if isinstance(each, eddy.StepEvent)]
    assert losses == [0, -9 * 4 * 8, -9 * 14 * 1]


def test_a_stored_job_feeds_itself_from_its_stored_examples(stored):
    assert stored.dataset("data").example_count == 4
    job = stored.job("by itself")
    assert job.status().state == "paused"
    job.resume()
    assert job.wait().last_evaluation.loss == -2 * 1613 * 1613 / 4
    assert job.parameters()["w"] == 2 * 1613


def test_a_saved_program_keeps_its_parameters(stored):
    loaded = stored.open_program("saved")
    assert (loaded.name, loaded.run()[0].tolist()) == ("a label", [14, 21])


def test_there_is_a_sample_of_the_current_format(tmp_path):
    eddy.connect(state_dir=tmp_path).close()
    with contextlib.closing(sqlite3.connect(tmp_path / "eddy.sqlite")) as database:
        ((version,),) = database.execute("PRAGMA user_version")
    assert (HERE / f"state_v{version}").is_dir()
