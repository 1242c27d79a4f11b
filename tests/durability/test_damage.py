"""Files that are damaged, disks that are full, and folders that a server must leave alone."""

import contextlib
import resource
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

import eddy


def flip(offset):
    def damage(path):
        content = bytearray(path.read_bytes())
        content[offset] ^= 0x10
        path.write_bytes(content)

    return damage


DAMAGES = {
    "empty": (lambda path: path.write_bytes(b""), "is truncated"),
    "cut": (lambda path: path.write_bytes(path.read_bytes()[:-1]), "is truncated"),
    "longer": (lambda path: path.write_bytes(path.read_bytes() + b"\0"), "is corrupt"),
    "length": (flip(7), "is corrupt"),
    "header": (flip(8), "is corrupt"),
    "name": (flip(48), "is corrupt"),
    "weights": (flip(-3), "checksum is wrong"),
    "missing": (lambda path: path.unlink(), "is missing"),
}


def count_to(job, last):
    """Step i adds 10 to the power i, and is saved."""
    for i in range(job.status().step + 1, last + 1):
        job.contribute({"x": 10.0**i}, request_id=f"a-{i}")
        assert job.checkpoint() == i


@pytest.mark.parametrize(("damage", "cause"), DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_checkpoint_leaves_the_one_before_in_use(host, counter, damage, cause):
    count_to(counter(host.start()), 3)
    host.stop()
    newest = host.named_files()["checkpoint 3"]
    damage(newest)
    remains = newest.read_bytes() if newest.exists() else None

    job = host.start().job("counter")
    status = job.status()
    assert (status.state, status.checkpoint_steps) == ("running", (1, 2))
    assert isinstance(status.checkpoint_error, eddy.DataLossError)
    assert f"checkpoint of step 3: the file {newest.name}" in str(status.checkpoint_error)
    assert cause in str(status.checkpoint_error)
    np.testing.assert_array_equal(job.parameters()["w"], np.full(3, 110))
    assert job.last_contribution().request_id == "a-2"
    count_to(job, 4)
    assert job.status().checkpoint_error is None
    assert cause in host.kill()

    job = host.start().job("counter")
    np.testing.assert_array_equal(job.parameters()["w"], np.full(3, 11110))
    assert [each.step for each in job.watch(follow=False) if isinstance(each, eddy.StepEvent)] == [1, 2, 3, 4]
    assert remains is None or newest.with_suffix(".safetensors.damaged").read_bytes() == remains


def test_a_job_whose_last_checkpoint_is_lost_does_its_last_steps_again(host):
    client = host.start()
    data = client.create_dataset("data", {"x": np.ones(1)})
    program = eddy.trace(lambda w, x: -w * x[0], {"x": eddy.Spec("f64", [1])}, parameters={"w": np.zeros(())})
    client.create_job("job", program, optimizer=eddy.optim.SGD(1.0), dataset=data, batch_size=1, epochs=9).wait()
    host.stop()
    host.named_files()["checkpoint 9"].unlink()
    job = host.start().job("job")
    assert (job.wait().state, job.parameters()["w"]) == ("succeeded", 9)


def test_a_job_that_cannot_be_read_harms_no_other_and_is_kept_for_repair(host, counter):
    count_to(counter(host.start(), keep_checkpoints=1), 1)
    only = host.named_files()["checkpoint 1"]
    counter(host.client, name="other")
    host.stop()
    whole = only.read_bytes()
    only.write_bytes(whole[:20])

    client = host.start()
    job = client.job("counter")
    assert job.status().state == "failed"
    assert "none of its checkpoints is whole" in str(job.status().error)
    with pytest.raises(eddy.DataLossError, match="is truncated"):
        job.parameters()
    with pytest.raises(eddy.DataLossError, match="is truncated"):
        job.contribute({"x": 1.0})
    with pytest.raises(eddy.DataLossError):
        counter(client, keep_checkpoints=1, exist_ok=True)
    assert client.job("other").contribute({"x": 1.0}) == 1
    only.write_bytes(whole)
    np.testing.assert_array_equal(client.job("counter").parameters()["w"], np.full(3, 10))


def test_what_cannot_be_read_can_be_deleted(host, counter):
    client = host.start()
    counter(client)
    client.create_dataset("data", {"x": np.ones(4)})
    client.load("eddy 1 (%x: f64[]) { yield %x }").save("saved")
    host.stop()
    for path in (host.folder / "tensors").iterdir():
        flip(-1)(path)

    client = host.start()
    with pytest.raises(eddy.DataLossError, match="the saved program 'saved' cannot be read"):
        client.open_program("saved")
    with pytest.raises(eddy.DataLossError, match="the data set 'data' cannot be read"):
        counter(client, name="fed", dataset="data", batch_size=1)
    client.job("counter").delete()
    client.dataset("data").delete()
    client.delete_saved_program("saved")
    assert host.files() == set()


def test_a_job_that_does_not_fit_the_memory_waits_for_a_larger_server(host, counter):
    count_to(counter(host.start(), size=1 << 20), 1)
    host.stop()
    status = host.start("--memory_limit=4000000").job("counter").status()
    assert (status.state, status.error.reason) == ("failed", "MEMORY_LIMIT")
    host.stop()
    assert host.start().job("counter").status().checkpoint_steps == (0, 1)


@contextlib.contextmanager
def no_file_past(host, size):
    """To the server, this is a disk that fills up."""
    limits = resource.prlimit(host.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(host.process.pid, resource.RLIMIT_FSIZE, (size, limits[1]))
    yield
    resource.prlimit(host.process.pid, resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("size", "limit"), [(1 << 17, 1 << 19), (3, 1000)], ids=["tensors", "database"])
def test_a_full_disk_is_reported_and_training_goes_on(host, counter, size, limit):
    job = counter(host.start(), size)
    count_to(job, 1)
    before = host.files()
    with no_file_past(host, limit):
        job.contribute({"x": 100.0}, request_id="a-2")
        with pytest.raises(eddy.ResourceExhaustedError, match=r"step 1 stays in use: the state folder's disk is full"):
            job.checkpoint()
        with pytest.raises(eddy.ResourceExhaustedError, match="disk is full"):
            counter(host.client, size, name="another")
        with pytest.raises(eddy.ResourceExhaustedError, match="disk is full"):
            host.client.create_dataset("data", {"x": np.ones(size)})
        status = job.status()
        assert (status.step, status.checkpoint_steps, status.checkpoint_error.reason) == (2, (0, 1), "DISK_FULL")
        assert not job.last_contribution().durable
        assert (len(host.client.jobs()), host.client.datasets(), host.files()) == (1, [], before)

    job = host.crash().job("counter")
    assert job.parameters()["w"][-1] == 10
    with no_file_past(host, limit), pytest.raises(eddy.ResourceExhaustedError):
        count_to(job, 2)
    assert job.checkpoint() == 2
    job = host.crash().job("counter")
    assert (job.parameters()["w"][-1], job.last_contribution().request_id) == (110, "a-2")


def test_a_pause_that_could_not_be_written_is_written_later(host, counter):
    job = counter(host.start(), checkpoint_seconds=0.02)
    with no_file_past(host, 1000), pytest.raises(eddy.ResourceExhaustedError, match="would forget that in a crash"):
        job.pause()
    next(each for each in job.watch(timeout=60) if isinstance(each, eddy.CheckpointEvent) and each.error is None)
    assert host.crash().job("counter").status().state == "paused"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_two_servers_cannot_open_one_folder(host, counter):
    job = counter(host.start())
    assert "another server is using it" in host.refusal()
    count_to(job, 1)


def run_sql(statement):
    def change(path):
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute(statement)

    return change


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (run_sql("PRAGMA user_version = 2"), "upgrade the server"),
        (run_sql("PRAGMA application_id = 7"), "is not Eddy's"),
        (lambda path: path.write_bytes(b""), "missing or empty"),
        (lambda path: path.unlink(), "missing or empty"),
        (lambda path: path.write_bytes(b"x" * 5000), "database is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "database is damaged"),
    ],
)
def test_a_folder_that_cannot_be_understood_is_refused_untouched(host, counter, change, cause):
    counter(host.start())
    host.stop()
    (host.folder / "eddy.sqlite-journal").unlink()
    change(host.folder / "eddy.sqlite")
    before = contents(host.folder)
    assert cause in host.refusal()
    assert contents(host.folder) == before


@pytest.mark.parametrize(
    "script",
    [
        # A transaction that is too large for the cache leaves a journal to roll back.
        "PRAGMA cache_size = 1; BEGIN; CREATE TABLE novelty AS SELECT zeroblob(1000000)",
        "PRAGMA journal_mode = WAL; CREATE TABLE novelty (x)",
        "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = sql || ' WITH NOVELTY' WHERE name = 'files'",
    ],
)
def test_a_folder_that_a_later_server_left_in_a_crash_is_refused_untouched(host, counter, script):
    counter(host.start())
    host.stop()
    crash = "import os, sqlite3, sys; (d := sqlite3.connect(sys.argv[1])).executescript(sys.argv[2]); os._exit(0)"
    command = [sys.executable, "-c", crash, host.folder / "eddy.sqlite", f"PRAGMA user_version = 2; {script}"]
    subprocess.run(command, check=True)
    before = contents(host.folder)
    assert "it has format 2, and this server reads up to 1; upgrade the server" in host.refusal()
    assert contents(host.folder) == before


def test_files_that_are_not_the_servers_are_left_alone(host):
    host.start()
    host.stop()
    for name in ["model.safetensors", "0" * 32 + ".safetensors"]:
        (host.folder / "tensors" / name).touch()
    host.start()
    assert host.files() == {"model.safetensors"}


def test_a_checkpoint_is_a_safetensors_file(host, counter):
    count_to(counter(host.start()), 2)
    np.testing.assert_equal(
        eddy.nn.load(host.named_files()["checkpoint 2"], prefix="parameter/"), {"w": np.full(3, 110)}
    )
