"""Jobs that one tenant shares with another."""

import pytest
from tests.harness.waiting import eventually
from tests.tenancy.programs import SQUARE, counter
from tests.tenancy.shared_server import roster, tenant_entry

import eddy
from eddy.v1 import training_pb2


def test_tenants_have_their_own_things_under_the_same_name(server):
    ann, bob = counter(server.connect("ann")), counter(server.connect("bob"))
    bob.contribute({"x": 2.0})
    assert (ann.parameters()["w"], bob.parameters()["w"]) == (0, 2)
    bob.delete()
    assert ann.status().state == "running"


def test_a_guest_feeds_a_job_at_its_owners_expense_and_sees_no_other_guest(server):
    ann, bob = server.connect("ann"), server.connect("bob", "run")
    job = counter(ann, size=1 << 17)
    job.share("cy")
    assert job.share("bob", "run").shared_with == {"bob": "run", "cy": "watch"}
    (shared,) = bob.jobs(shared=True)
    assert (shared.name, shared.status().shared_with, bob.jobs()) == ("@ann/job", {"bob": "run"}, [])
    with shared.pipeline() as pipeline:
        for x in (1.0, 2.0):
            pipeline.contribute({"x": x})
    assert job.parameters()["w"][0] == 3
    assert bob.info().memory_used == 0
    assert ann.info().memory_used > 8 << 17


def test_a_callers_own_role_limits_it_on_a_shared_job_too(server):
    counter(server.connect("ann")).share("bob", "run")
    shared = server.connect("bob", "watch").job("@ann/job")
    with pytest.raises(eddy.PermissionDeniedError, match="Contribute needs the role run, and the caller has watch"):
        shared.contribute({"x": 1.0})


def test_unsharing_refuses_a_contribution_that_was_waiting(server):
    job = counter(server.connect("ann"), paused=True)
    job.share("bob", "run")
    batch = {"inputs": {"x": {"tensor": {"dtype": "DTYPE_F64", "floats": [1]}}}}
    request = training_pb2.ContributeRequest(job="@ann/job", batch=batch, request_id="first")
    waiting = server.stub.Contribute.future(request, metadata=server.header("bob"))
    # The checksum has then been taken, which comes after the first check of the grant.
    eventually(lambda: server.of_tenant("eddy_compute_seconds_total", "bob") > 0)
    job.unshare("bob")
    job.resume()
    assert waiting.exception().details() == "there is no job '@ann/job'"
    assert job.parameters()["w"] == 0


def test_unsharing_ends_a_guests_watch_before_it_sees_more(server):
    job = counter(server.connect("ann"))
    cursor = job.share("bob").cursor
    watch = server.connect("bob").job("@ann/job").watch(after=cursor - 1)
    assert isinstance(next(watch), eddy.SharingEvent)
    assert job.unshare("bob").shared_with == {}
    job.contribute({"x": 1.0})
    with pytest.raises(eddy.NotFoundError, match="there is no job '@ann/job'"):
        next(watch)


def test_a_new_job_does_not_inherit_the_guests_of_its_name(server):
    ann = server.connect("ann")
    counter(ann).share("bob")
    shared = server.connect("bob").job("@ann/job")
    ann.job("job").delete()
    counter(ann)
    with pytest.raises(eddy.NotFoundError):
        shared.status()


def test_sharing_and_unsharing_survive_a_crash_without_a_checkpoint(start, three_tenants, tmp_path):
    server = start(three_tenants, f"--state_dir={tmp_path}/state")
    job = counter(server.connect("ann"))
    job.share("cy", "run")
    job.wait(job.contribute({"x": 4.0}))
    job.pause()
    job.share("bob", "run")
    job.unshare("cy")
    server.kill()
    server = start(three_tenants, f"--state_dir={tmp_path}/state")
    assert server.connect("cy").jobs(shared=True) == []
    bob = server.connect("bob")
    assert bob.job("@ann/job").parameters()["w"] == 4
    assert bob.info().memory_used == 0
    assert server.connect("ann").job("job").status().shared_with == {"bob": "run"}


def test_shared_jobs_are_listed_a_page_at_a_time(server):
    for owner in ("ann", "cy"):
        for name in ("a/b", "hidden", "z"):
            counter(server.connect(owner), name).share("nobody" if name == "hidden" else "bob")
    request, names = training_pb2.ListJobsRequest(shared=True, page_size=3), []
    for _ in range(2):
        page = server.stub.ListJobs(request, metadata=server.header("bob", "watch"))
        names.append([job.name for job in page.jobs])
        request.page_token = page.next_page_token
    assert (names, request.page_token) == ([["@ann/a/b", "@ann/z", "@cy/a/b"], ["@cy/z"]], "")


def test_the_job_of_a_tenant_that_is_no_longer_listed_is_closed_to_its_guests(server):
    counter(server.connect("ann")).share("bob")
    server.replace_tenants(roster(tenant_entry("bob")))
    assert server.connect("bob").jobs(shared=True) == []


def test_bad_uses_are_named(server):
    ann = server.connect("ann")
    job = counter(ann)
    for call, cause in [
        (lambda: job.share("ann"), "belongs to the tenant 'ann' already"),
        (lambda: job.share("bob/"), "letters, digits"),
        (lambda: job.share("bob", "admin"), '"watch" or "run"'),
        (lambda: counter(ann, "@bob/job"), "starts with '@'"),
    ]:
        with pytest.raises(eddy.InvalidArgumentError, match=cause):
            call()
    loaded = server.connect("ann", "run").load(SQUARE)
    loaded.save("saved")
    with pytest.raises(eddy.PermissionDeniedError, match="to overwrite a program needs the role admin"):
        loaded.save("saved", overwrite=True)
