"""Jobs, data sets and saved programs are found by name, belong to their owner, and hold memory until deleted."""

import datetime
import gc

import numpy as np
import pytest
from tests.harness.waiting import eventually

import eddy

from .models import BOWL, SLOPE, VECTOR, w_of


def test_jobs_are_found_listed_by_name_and_deleted(client, create):
    names = [f"{i:03}/é ../" for i in range(105)]  # More than a page.
    for name in reversed(names):
        create(name=name, paused=True)
    jobs = client.jobs()
    assert [job.name for job in jobs] == names
    jobs[3].resume()
    assert jobs[3].contribute({"x": [1.0]}) == client.job(names[3]).wait(1).step == 1
    jobs[3].delete()
    for call in (jobs[3].status, jobs[3].delete, jobs[3].parameters, lambda: client.job(names[3])):
        with pytest.raises(eddy.NotFoundError):
            call()
    assert create(name=names[3]).status().step == 0


def test_creating_again_attaches_only_to_the_same_job(create):
    create().contribute({"x": [1.0]})
    traced_elsewhere = eddy.trace(lambda x, w: eddy.mean(w * x), {"x": VECTOR}, parameters={"w": np.float64(5)})
    assert w_of(create(traced_elsewhere, exist_ok=True)) == -1
    for settings in [
        {},
        *({"exist_ok": True} | x for x in [{"program": BOWL}, {"steps": 9}, {"optimizer": eddy.optim.Adam()}]),
    ]:
        with pytest.raises(eddy.AlreadyExistsError):
            create(**settings)


def test_a_job_takes_a_loaded_program_or_a_text(client, create):
    loaded = client.load(SLOPE)
    for name, program in [("loaded", loaded), ("text", loaded.text())]:
        job = create(program, name=name, parameters={"w": 5.0})
        job.contribute({"x": [1.0]})
        assert w_of(job) == 4
        assert (job.program().parameter_names, job.program().run({"x": [2.0], "w": 3.0})) == ([], (6,))
    with pytest.raises(eddy.InvalidArgumentError, match="'w' bound at load"):
        create(loaded)


def test_a_saved_program_keeps_its_parameters_until_it_is_replaced_or_deleted(client):
    before = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
    with eddy.connect(client.address) as other:
        other.load(SLOPE, {"w": 3.0}).save("b")
        other.load(BOWL).save("a")
    opened, replacement = client.open_program("b"), client.load(SLOPE, {"w": 4.0})
    assert [(saved.name, saved.save_time >= before) for saved in client.saved_programs()] == [("a", True), ("b", True)]
    with pytest.raises(eddy.AlreadyExistsError):
        replacement.save("b")
    replacement.save("b", overwrite=True)
    assert client.open_program("b").run({"x": [2.0]}) == (8,)
    client.delete_saved_program("b")
    assert opened.run({"x": [2.0]}) == (6,)
    for call in (client.open_program, client.delete_saved_program):
        with pytest.raises(eddy.NotFoundError):
            call("b")


def _use_everything(client):
    program = eddy.trace(lambda x, w: eddy.mean(x) * eddy.sum(w), {"x": VECTOR}, parameters={"w": np.ones(1 << 18)})
    data = client.create_dataset("data", {"x": np.ones(1 << 18)})
    adam, evaluation = eddy.optim.Adam(), eddy.Evaluation(data, 1 << 17, every_steps=2)
    fed = client.create_job("fed", program, optimizer=adam, dataset=data, batch_size=9, evaluation=evaluation)
    job = client.create_job("job", program, optimizer=adam, contributions_per_step=2)
    with job.pipeline() as pipeline:
        for _ in range(3):  # The last waits in an open round.
            pipeline.contribute({"x": np.ones(1 << 18)})
    job.accumulate_gradients({"w": np.ones(1 << 18)})
    job.snapshot().run(program, {"x": [1.0]})
    job.forward(job.program().split("w"), {"x": [1.0]})
    job.optimizer_state()
    client.load(program).save("saved")
    fed.wait(3, timeout=60)
    next(fed.watch())
    client.delete_saved_program("saved")
    for named in (data, fed, job):
        named.delete()


@pytest.mark.parametrize("is_durable", [False, True])
def test_deleting_returns_all_memory(tmp_path, is_durable):
    with eddy.connect(state_dir=tmp_path if is_durable else None) as client:
        idle = client.info()
        _use_everything(client)
        gc.collect()
        eventually(lambda: client.info() == idle)


def test_attaching_compares_the_parameters_names_and_types(create):
    create()
    with pytest.raises(eddy.AlreadyExistsError, match="parameters differ"):
        create(parameters={"x": np.zeros(7)}, exist_ok=True)
