"""Who may create, change and delete a group's jobs, and what the other members then show."""

import hashlib
import socket

import numpy as np
import pytest
from tests.harness.waiting import eventually
from tests.jobs.models import BOWL, SLOPE, SPIN, w_of

import eddy

SGD = eddy.optim.SGD(1.0)


def test_each_member_says_where_all_are(group, client):
    members = tuple(f"{socket.gethostname()}:{address.rpartition(':')[2]}" for address in group.addresses)
    assert [each.info().group for each in group.clients] == [eddy.GroupInfo(members, i) for i in range(len(members))]
    assert client.info().group is None


def test_only_the_leader_changes_jobs_and_the_others_say_where_it_is(pair):
    pair.leader.create_job("job", SLOPE, optimizer=SGD)
    other = pair.clients[1]
    job, port = other.job("job"), pair.addresses[0].rpartition(":")[2]
    changes = [job.pause, job.resume, job.cancel, job.checkpoint, job.delete, lambda: job.share("guest", "watch")]
    for change in [*changes, lambda: other.create_job("new", SLOPE, optimizer=SGD)]:
        with pytest.raises(eddy.Error, match=f"this server is member 1 .* member 0 .*, at port {port}") as caught:
            change()
        assert caught.value.reason == "NOT_LEADER"
    assert job.status().state == "running"


def test_a_member_that_is_given_another_program_is_refused_by_name(pair):
    pair.leader.create_job("job", SLOPE, optimizer=SGD)
    with pytest.raises(eddy.Error, match=r"than was given to member 1 .*: a program differs"):
        pair.clients[1].create_job("job", BOWL, optimizer=SGD, exist_ok=True)


def test_cancelling_ends_the_waits_of_every_member(pair):
    job = pair.leader.create_job("job", SLOPE, optimizer=SGD)
    replica = pair.clients[1].job("job")
    replica.contribute({"x": [1.0]})
    job.cancel()
    assert (replica.status().state, w_of(replica)) == ("cancelled", 0)


def test_a_name_can_be_used_again_at_once_and_nothing_is_left_behind(group):
    data = group.leader.create_dataset("endless", {"x": np.ones(8), "ballast": np.ones(8, int)})
    endless = eddy.trace(
        lambda x, ballast, w: SPIN({"x": x, "ballast": ballast[0], "w": w})[0],
        {"x": eddy.Spec("f64", ["n"]), "ballast": eddy.Spec("i64", ["n"])},
        parameters={"w": np.float64(0)},
    )
    for first in range(4):
        # Two batches, so that in a group of four some members compute while others wait for them.
        job = group.leader.create_job(
            "job", endless, {"w": np.float64(first)}, SGD, dataset=data, batch_size=1, contributions_per_step=2
        )
        assert [w_of(client.job("job")) for client in group.clients] == [first] * len(group.clients)
        job.delete()
    eventually(lambda: not any(client.jobs() or client.info().memory_used for client in group.clients[1:]))


def test_many_jobs_that_wait_for_a_member_hold_up_no_other(start):
    group = start(2)
    for number in range(300):
        group.leader.create_job(str(number), SLOPE, optimizer=SGD).contribute({"x": [1.0]})
    for name in ["0", "299"]:
        job = group.clients[1].job(name)
        job.wait(job.contribute({"x": [3.0]}), timeout=60)
        assert w_of(job) == -2
    group.stop()


def test_a_job_that_one_member_has_no_room_for_is_refused_by_name(launcher, launch):
    leader = launcher.member(f"--state_dir={launcher.folder() / 'state'}")
    group = launch(leader, launcher.member("--memory_limit=4000000"), launcher.member()).connect()
    large = eddy.trace(lambda w: eddy.sum(w), {}, parameters={"w": np.ones(1 << 20)})
    with pytest.raises(eddy.ResourceExhaustedError, match=r"^member 1 \(on .*memory"):
        group.leader.create_job("job", large, optimizer=SGD)
    group.leader.create_job("job", SLOPE, optimizer=SGD)
    assert [w_of(client.job("job")) for client in group.clients] == [0, 0, 0]
    group.stop()


def test_a_step_that_one_member_has_no_room_for_fails_and_can_resume(launcher, launch):
    group = launch(launcher.member(), launcher.member("--memory_limit=60000000")).connect()
    program = eddy.trace(
        lambda w, x: eddy.sum(w * w) * x[0], {"x": eddy.Spec("f64", [1])}, parameters={"w": np.ones(1 << 20)}
    )
    data = group.leader.create_dataset("data", {"x": np.full(2, 0.25)})
    job = group.leader.create_job("job", program, optimizer=SGD, dataset=data, batch_size=1, steps=2, paused=True)
    ballast = group.clients[1].put(np.ones(5 << 20))
    job.resume()
    with pytest.raises(eddy.ResourceExhaustedError, match=r"member 1 \(on .*memory"):
        job.wait(timeout=60)
    ballast.release()
    assert group.clients[1].info().handle_count == 0
    job.resume()
    for client in group.clients:
        assert client.job("job").wait(timeout=60).step == 2
        assert (client.job("job").parameters()["w"] == 0.25).all()


def test_tenants_and_guests_are_the_same_on_every_member(launcher, launch):
    def roster(*names):
        path, text = launcher.folder() / "tenants.txtpb", "version: 1"
        for name in names:
            digest = hashlib.sha256(name.encode() * 32).hexdigest()
            text += f' tenants {{ name: "{name}" credentials {{ role: ROLE_ADMIN token_sha256: "{digest}" }} }}'
        path.write_text(text)
        return f"--tenants={path}"

    group = launch(launcher.member(roster("a", "b", "c")), launcher.member(roster("a", "b"))).connect(token="a" * 32)
    job = group.leader.create_job("job", SLOPE, optimizer=SGD)
    with eddy.connect(group.addresses[1], token="b" * 32) as guest:
        job.share("b", "run")
        assert w_of(guest.job("@a/job")) == 0
        job.unshare("b")
        with pytest.raises(eddy.NotFoundError):
            guest.job("@a/job")
    with (
        eddy.connect(group.addresses[0], token="c" * 32) as unknown,
        pytest.raises(eddy.PermissionDeniedError, match=r"member 1 .*no tenant 'c'"),
    ):
        unknown.create_job("job", SLOPE, optimizer=SGD)
