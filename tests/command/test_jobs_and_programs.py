"""`eddy jobs` and `eddy programs`."""

import numpy as np
import pytest
import safetensors.numpy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import eddy

pytestmark = pytest.mark.usefixtures("free_names")


def slope(w, x):
    eddy.check(eddy.all(x >= 0), "x is \x1b[31mnegative")
    return w * eddy.mean(x)


# With x = 2 and a rate of 1, each step takes 2 from w.
SLOPE = eddy.trace(slope, {"x": eddy.Spec("f64", ["n"])}, parameters={"w": np.array(10.0)})


def self_fed(client, x=2.0, steps=3):
    data = client.create_dataset("data", {"x": np.full(1, x)})
    return client.create_job("fit", SLOPE, optimizer=eddy.optim.SGD(1.0), dataset=data, batch_size=1, steps=steps)


def test_jobs_are_listed(command, client):
    assert command.json("jobs") == []
    self_fed(client).wait()
    (listed,) = command.json("jobs", "list")
    assert (listed["name"], listed["state"], listed["last_step"]["loss"]) == ("fit", "succeeded", 12)
    assert command("jobs").stdout.splitlines()[1].split()[:4] == ["fit", "succeeded", "3/3", "12"]


def test_a_long_name_with_markup_is_listed_as_it_is(command, client):
    client.create_job(name := "[bold]:smile:" + "x" * 200, SLOPE, optimizer=eddy.optim.SGD(1.0))
    assert command("jobs").stdout.splitlines()[1].split()[0] == name


def test_watch_prints_each_step_and_can_go_on_from_a_cursor(command, client):
    self_fed(client)
    events = list(map(command.parse, command("jobs", "watch", "fit", "--json").stdout.splitlines()))
    steps = [event for event in events if event["kind"] == "step"]
    assert [event["loss"] for event in steps] == [20, 16, 12]
    lines = command("jobs", "watch", "fit", "--after", steps[1]["cursor"]).stdout.splitlines()
    assert lines[0].endswith("step 3  loss=12 learning_rate=1 gradient_norm=2")
    assert lines[-1].endswith("succeeded")
    assert command("jobs", "watch", "fit", "--new").stdout == ""


def test_watch_fails_with_the_job(command, client):
    self_fed(client, x=-1.0, steps=1000)
    result = command("jobs", "watch", "fit", status=1)
    assert "the job 'fit' failed after" in result.stderr
    assert "rejected" in result.stdout
    assert "\x1b" not in result.output


def test_pause_resume_and_cancel_change_the_state(command, client):
    job = client.create_job("fed", SLOPE, optimizer=eddy.optim.SGD(1.0))
    for verb, state in [("pause", "paused"), ("resume", "running"), ("cancel", "cancelled")]:
        assert command("jobs", verb, "fed").stdout == f"fed: {state} at step 0\n"
        assert job.status().state == state
        assert command("jobs", "watch", "fed", "--no-follow").stdout.endswith(f"{state}\n")
    assert command.error("jobs", "pause", "other") == "eddy: there is no job 'other'\n"


def test_export_writes_the_weights_and_the_events(command, client):
    self_fed(client)
    written = command.json("jobs", "export", "fit", "--follow", "-o", "w.safetensors", "--tensorboard", "runs/fit")
    assert written["step"] == 3
    assert safetensors.numpy.load_file("w.safetensors") == {"w": 4}
    assert [point.value for point in EventAccumulator("runs/fit").Reload().Scalars("train/loss")] == [20, 16, 12]
    assert "say what to write" in command.error("jobs", "export", "fit", status=2)


def test_a_saved_program_keeps_its_parameters(command):
    assert "no state folder" in command("programs", "save", "triple", "product.eddy", "w=3,3").stderr
    assert [each["name"] for each in command.json("programs")] == ["triple"]
    assert command.json("check", "saved:triple")["parameters"] == ["w"]
    assert command.json("run", "saved:triple", "x=1,2")["outputs"]["total"] == 9
    assert command.json("grad", "saved:triple", "x=1,2", "--wrt=w")["gradients"] == {"w": [1, 2]}
    assert "pass --overwrite" in command.error("programs", "save", "triple", "grow.eddy")
    command("programs", "delete", "triple")
    assert "there is no saved program 'triple'" in command.error("run", "saved:triple")


def test_a_state_folder_can_be_looked_into(command, tmp_path):
    with eddy.connect(state_dir="state") as client:
        self_fed(client).wait()
    command("programs", "save", "product", "product.eddy", "--state-dir=state")
    assert command("programs", "--state-dir=state", "list").stdout.splitlines()[1].split()[0] == "product"
    command("--state-dir=state", "jobs", "export", "fit", "-o", "w.npy")
    assert np.load("w.npy") == 4
    assert "typo is not a state folder" in command.error("jobs", "--state-dir=typo")
    assert not (tmp_path / "typo").exists()
