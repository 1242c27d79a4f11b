"""What is left after kill -9."""

import contextlib
import random
import threading
import time

import numpy as np
import pytest
from ml_dtypes import bfloat16

import eddy


def network(table, hidden, readout, scale, mean, tokens, tokens_offsets, y, key):
    x = eddy.segment_mean(table[tokens], tokens_offsets)
    h = eddy.dropout(key, eddy.tanh((x - mean) @ hidden), 0.25)
    loss = eddy.mean((scale * (h @ eddy.astype(readout, "f32")) - y) ** 2)
    return {"loss": loss, "mean": 0.9 * mean + 0.1 * eddy.mean(x, axis=0)}


def create_network(client, **settings):
    """It has one of everything that a step depends on."""
    rng = np.random.default_rng(0)
    tokens = [rng.integers(3000, size=rng.integers(1, 9)) for _ in range(50)]
    client.create_dataset("data", {"tokens": tokens, "y": rng.normal(size=50).astype("f4")})
    parameters = {
        "table": rng.normal(size=(3000, 32)).astype("f4"),
        "hidden": rng.normal(size=(32, 512)).astype("f4") / 6,
        "readout": (rng.normal(size=512) / 20).astype(bfloat16),
        "scale": np.float32(0.5),
        "mean": np.zeros(32, "f4"),
    }
    specs = {name: eddy.Spec("i64", [None]) for name in ["tokens", "tokens_offsets"]}
    specs |= {"y": eddy.Spec("f32", [None]), "key": eddy.Spec("i64", [])}
    schedule = eddy.optim.exponential(500, 0.5, warmup_steps=20)
    return client.create_job(
        "network",
        eddy.trace(network, specs, parameters=parameters),
        optimizer=eddy.optim.AdamW(1e-3, schedule=schedule, max_gradient_norm=1.0),
        sparse="table",
        frozen="scale",
        state={"mean": "mean"},
        key_input="key",
        dataset="data",
        batch_size=8,
        contributions_per_step=2,
        evaluation=eddy.Evaluation("data", every_steps=25),
        **settings,
    )


def bits(job):
    return {name: x.tobytes() for name, x in (job.parameters() | job.optimizer_state()).items()}


def losses(job):
    kinds = (eddy.StepEvent, eddy.EvaluationEvent)
    return [(type(each), each.step, each.loss) for each in job.watch(follow=False) if isinstance(each, kinds)]


def test_fifty_kills_lose_nothing_durable_and_change_no_bit(host):
    rng, durable, torn_writes, steps = random.Random(0), 0, 0, set()
    create_network(host.start(), checkpoint_every=1, keep_checkpoints=2)
    for _ in range(50):
        # Some servers die while they are still reading the folder.
        if rng.random() < 0.85:
            job = host.client.job("network")
            status = job.status()
            assert (status.state, status.checkpoint_error) == ("running", None)
            assert status.checkpoint_steps[-1] >= durable
            job.wait(status.step + rng.randrange(4))
            durable = job.checkpoint() if rng.random() < 0.5 else job.status().checkpoint_steps[-1]
            steps.add(durable)
        time.sleep(rng.uniform(0, 0.02))
        assert host.kill() == ""
        torn_writes += bool(host.files() - {path.name for path in host.named_files().values()})
        host.start()
    assert torn_writes > 0
    assert len(steps) > 10

    job = host.client.job("network")
    last = job.cancel().step
    assert last >= durable
    # The examples, the frozen weights, and two checkpoints.
    assert len(host.files()) == 4
    with eddy.connect(threads=2) as client:
        unbroken = create_network(client, steps=last)
        unbroken.wait()
        assert bits(job) == bits(unbroken)
        # Only the job that was told where to end evaluates there.
        assert losses(job) in (losses(unbroken), losses(unbroken)[:-1])


def test_a_worker_sends_again_what_a_crash_has_lost_and_each_counts_once(host, counter):
    rng, total = random.Random(1), 600
    counter(host.start(), checkpoint_every=7)

    def work(job):
        last = job.last_contribution("a-")
        # It overlaps what has survived, as a worker might that is not sure.
        first = max(0, int(last.request_id[2:]) - 2) if last else 0
        for i in range(first, min(total, first + 150)):
            assert job.contribute({"x": float(i)}, request_id=f"a-{i}") == i + 1

    for _ in range(3):
        killer = threading.Timer(rng.uniform(0, 0.04), host.process.kill)
        job = counter(host.client, checkpoint_every=7, exist_ok=True)
        killer.start()
        with contextlib.suppress(eddy.UnavailableError):
            work(job)
        killer.join()
        host.crash()
    job = host.client.job("counter")
    while job.status().step < total:
        work(job)
        weights = job.parameters()
    np.testing.assert_array_equal(weights["w"], np.full(3, total * (total - 1) / 2))


def test_request_ids_roll_back_with_the_weights(host, counter):
    job = counter(host.start(), contributions_per_step=2)
    for name, x in [("a-1", 2.0), ("b-1", 4.0), ("a-2", 100.0)]:
        job.contribute({"x": x}, request_id=name)
    assert job.checkpoint() == 1
    assert (job.last_contribution("a-").durable, job.last_contribution("b-").durable) == (False, True)
    job.contribute({"x": 200.0}, request_id="b-2")
    cursor = job.wait(2).cursor

    job = host.crash().job("counter")
    assert job.last_contribution("a-").request_id == "a-1"
    restore = next(job.watch(cursor))
    assert (type(restore), restore.step) == (eddy.RestoreEvent, 1)
    assert job.contribute({"x": 2.0}, request_id="a-1") == 1
    with pytest.raises(eddy.AlreadyExistsError, match="other content"):
        job.contribute({"x": 5.0}, request_id="b-1")
    assert [job.contribute({"x": x}, request_id=name) for name, x in [("a-2", 10.0), ("b-2", 30.0)]] == [2, 2]
    np.testing.assert_array_equal(job.parameters()["w"], np.full(3, 3 + 20))


@pytest.mark.parametrize("pipelined", [False, True])
@pytest.mark.parametrize("is_saved", [False, True])
def test_a_quick_restart_cannot_hide_a_gap(host, counter, pipelined, is_saved):
    counter(host.start())
    with eddy.connect(host.address) as worker:
        job = worker.job("counter")

        def send(i):
            if not pipelined:
                return worker.job("counter").contribute({"x": 10.0**i}, request_id=f"a-{i}")
            with job.pipeline() as pipeline:
                return pipeline.contribute({"x": 10.0**i}, request_id=f"a-{i}").result()

        for i in (1, 2):
            send(i)
            if i == 1 or is_saved:
                job.checkpoint()
        host.kill()
        host.start(f"--listen={host.address}")
        if not is_saved:
            with pytest.raises(eddy.AbortedError, match="'a-2' is lost"):
                send(3)
            assert job.last_contribution("a-").request_id == "a-1"
            send(2)
        assert (send(3), job.parameters()["w"][0]) == (3, 1110)


def test_nor_can_a_checkpoint_after_it(host, counter):
    counter(host.start())
    with eddy.connect(host.address) as worker:
        worker.job("counter").contribute({"x": 1.0}, request_id="a-1")
        host.kill()
        host.start(f"--listen={host.address}")
        with pytest.raises(eddy.AbortedError, match="'a-1' is lost"):
            worker.job("counter").checkpoint()


def test_what_was_acknowledged_is_there_after_a_crash(host, counter):
    client = host.start()
    for name in ["paused", "cancelled", "succeeded", "deleted"]:
        job = counter(client, name=name, steps=1 if name == "succeeded" else None)
        job.wait(job.contribute({"x": 5.0}))
        {"paused": job.pause, "cancelled": job.cancel, "succeeded": job.wait, "deleted": job.delete}[name]()
    data = client.create_dataset("data", {"x": [np.arange(3), np.arange(1)], "flag": np.array([True, False])})
    specs = {"parts": eddy.ArraySpec("f64", [None]), "by": eddy.Spec("bf16", [2])}
    for by in (1, 7):
        program = eddy.trace(lambda parts, by: eddy.sum(parts.read(1)) * eddy.astype(by, "f64"), specs)
        client.load(program, {"parts": [[1.0], [2.0, 3.0]], "by": [by, 2]}).save('odd "name"\0/..', overwrite=True)

    client = host.crash()
    assert [job.name for job in client.jobs()] == ["cancelled", "paused", "succeeded"]
    for job in client.jobs():
        job.wait(1)
        assert job.name in (job.status().state, "succeeded")
        np.testing.assert_array_equal(job.parameters()["w"], np.full(3, 5))
    assert client.job("succeeded").wait().state == "succeeded"
    assert client.dataset("data").nbytes == data.nbytes
    np.testing.assert_array_equal(client.open_program('odd "name"\0/..').run()[0], [35, 10])


def test_a_job_keeps_the_examples_of_a_data_set_that_is_deleted(host, counter):
    client = host.start()
    data = client.create_dataset("data", {"x": np.array([1.0, 10.0, 100.0])})
    program = eddy.trace(lambda w, x: -w * eddy.sum(x), {"x": eddy.Spec("f64", [None])}, parameters={"w": np.zeros(())})
    for name in "ab":
        client.create_job(
            name, program, optimizer=eddy.optim.SGD(1.0), dataset=data, batch_size=2, epochs=2, paused=True
        )
    data.delete()
    client.job("a").delete()

    job = host.crash().job("b")
    job.resume()
    job.wait()
    assert job.parameters()["w"] == 222
    job.delete()
    assert host.files() == set()


def test_a_step_is_saved_within_the_stated_time(host, counter):
    job = counter(host.start(), checkpoint_seconds=0.05)
    job.contribute({"x": 1.0})
    assert next(each for each in job.watch(timeout=60) if isinstance(each, eddy.CheckpointEvent)).step == 1
    assert host.crash().job("counter").status().step == 1


def test_ids_are_kept_for_the_stated_window(host, counter):
    window, job = 65536, counter(host.start(), contributions_per_step=64, max_staleness=8)
    with job.pipeline(64) as pipeline:
        for i in range(window + 64):
            pipeline.contribute({"x": 1.0}, request_id=f"{i:06}")
    job.checkpoint()

    def ends_of_the_window(job):
        return job.last_contribution("000063"), job.last_contribution("000064").step

    assert ends_of_the_window(job) == ends_of_the_window(host.crash().job("counter")) == (None, 2)
