"""The script's workers lose no outcome, whatever a check does."""

import time
from pathlib import Path

from .workers import Tally, run_checks

ENVIRONMENT = {"PYTHONPATH": f"{Path(__file__).parents[2]}:{Path(__file__).parents[2] / 'client/python'}"}
WORKER = """
import os, sys, time
from tests.gpu.workers import Journal
journal, names = Journal(), sys.argv[1:]
for name in (names[index] for index in journal.share_of(names)):
    print("doing", name)
    if name == "crash":
        os._exit(3)
    time.sleep(100 if name == "hang" else 0)
    journal.record(name, "failed" if name == "wrong" else "passed")
"""
TESTS = """
import os, pytest, eddy

@pytest.fixture(scope="session")
def client():
    with eddy.connect(device="cpu") as connected:
        yield connected

@pytest.mark.parametrize("number", range(3))
def test_that_kills_its_server(client, number):
    client.put(1.0)
    client._connection.transport.server._process.kill()
    client._connection.transport.server._process.wait()
    raise ValueError("it had a server to kill")

def test_that_passes(client):
    client.put(1.0)

def test_that_skips():
    pytest.skip("for a reason")
"""


def run(arguments, logs, jobs=1, seconds=60, patience=60, tally=None):
    tally = tally or Tally()
    run_checks(tally, arguments, logs, jobs, time.monotonic() + seconds, patience, ENVIRONMENT)
    return tally


def test_each_check_is_done_once(tmp_path):
    names = [f"check{i:02}" for i in range(50)]
    assert list(run(["-c", WORKER, *names], tmp_path, jobs=3).with_outcome("passed")) == names
    assert sum(log.read_text().count("doing") for log in tmp_path.glob("*.log")) == 50


def test_a_crash_or_a_hang_fails_one_check(tmp_path):
    tally = run(["-c", WORKER, "a", "crash", "b", "hang", "wrong", "c"], tmp_path, patience=2)
    failed = tally.with_outcome("failed")
    assert (list(tally.with_outcome("passed")), list(failed)) == (["a", "b", "c"], ["crash", "hang", "wrong"])
    assert "status 3" in failed["crash"] and "No answer within 2 s" in failed["hang"]


def test_what_the_deadline_cuts_off_is_left_for_later(tmp_path):
    arguments = ["-c", WORKER, "a", "hang", "b"]
    tally = run(arguments, tmp_path, seconds=3)
    assert (list(tally.outcomes), tally.not_run, tally.cut_short) == (["a"], ["b", "hang"], ["hang"])
    run(arguments, tmp_path, patience=2, tally=tally)
    assert (list(tally.with_outcome("passed")), tally.not_run, tally.cut_short) == (["a", "b"], [], [])
    assert sum(log.read_text().count("doing a") for log in tmp_path.glob("*.log")) == 1


def test_a_worker_that_cannot_start_is_a_failure(tmp_path):
    (detail,) = run(["-c", "import no_such_module"], tmp_path).with_outcome("failed").values()
    assert "No module named 'no_such_module'" in detail


def test_a_dead_server_or_a_broken_file_spares_the_other_tests(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_broken.py").write_text("import no_such_module")
    tally = run(["-m", "tests.gpu.conformance", str(tmp_path)], tmp_path / "logs")
    headlines = [detail.splitlines()[0] for detail in tally.with_outcome("failed").values()]
    assert headlines == ["It cannot be collected.", *["ValueError: it had a server to kill"] * 3]
    assert (len(tally.with_outcome("passed")), len(tally.with_outcome("set aside"))) == (1, 1)
