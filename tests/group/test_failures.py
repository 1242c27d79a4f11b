"""Members that die, hang or stop, and the groups that take over from them."""

import signal

import pytest
from tests.harness.mpirun import FAULT_TOLERANT, LOOPBACK, SHARED_MEMORY
from tests.jobs.models import SLOPE, w_of

import eddy

from .models import ADAM, NETWORK, X, Y, assert_close, slices, trained, weights_of

EPOCHS = 300


@pytest.fixture
def state(launcher):
    return f"--state_dir={launcher.folder() / 'state'}"


@pytest.fixture(scope="module")
def expected():
    return trained(slices(75, EPOCHS))[0]


def begin(client, **settings):
    data = client.create_dataset("data", {"x": X, "y": Y}, exist_ok=True)
    # Four batches make an epoch.
    settings |= {"dataset": data, "batch_size": 19, "epochs": EPOCHS, "shuffle": False, "checkpoint_every": 5}
    return client.create_job("job", NETWORK, optimizer=ADAM, exist_ok=True, **settings)


def interrupt(group, rank, number, **settings):
    """Signals a member in the middle of the job, which has a checkpoint by then."""
    job = begin(group.leader, **settings)
    job.wait(10)
    job.checkpoint()
    group.signal(rank, number)


@pytest.mark.parametrize(
    ("size", "victim", "next_size", "transport"),
    [(2, 1, 2, SHARED_MEMORY), (2, 0, 4, LOOPBACK), (4, 2, 3, LOOPBACK), (4, 0, 2, SHARED_MEMORY)],
)
def test_the_others_name_a_member_that_is_killed_and_a_new_group_finishes_the_job(
    start, state, expected, size, victim, next_size, transport
):
    group = start(size, state, options=[*FAULT_TOLERANT, *transport])
    interrupt(group, victim, signal.SIGKILL, contributions_per_step=4)
    assert group.wait() != 0
    errors = [line for line in group.log().splitlines() if line.startswith("eddyd: ")]
    assert len(errors) == size - 1
    assert all("the group has stopped: it has lost" in line for line in errors)
    assert any(f"member {victim} (on" in line for line in errors)

    group = start(next_size, state)
    begin(group.leader)
    assert_close(weights_of(group), expected, tolerance=1e-7)
    (restore,) = [event for event in group.clients[-1].job("job").watch() if isinstance(event, eddy.RestoreEvent)]
    assert 10 <= restore.step < EPOCHS


def test_a_leader_that_outlives_a_member_loses_no_step(start, state):
    group = start(3, state)
    group.leader.create_job("job", SLOPE, optimizer=eddy.optim.SGD(1.0))
    for client in group.clients:
        client.job("job").contribute({"x": [2.0]})
    assert list(group.leader.job("job").wait(1).checkpoint_steps) == [0]
    group.signal(2, signal.SIGKILL)
    assert group.wait() != 0
    assert w_of(start(2, state).clients[1].job("job")) == -2


def test_without_fault_tolerance_mpirun_ends_them_all_and_one_server_can_finish(start, state, expected):
    group = start(4, state, options=SHARED_MEMORY)
    interrupt(group, 3, signal.SIGKILL)
    assert group.wait() != 0
    # The number of batches to a step, which was left to the first group's size, stays with the job.
    alone = start(1, state)
    assert alone.leader.info().group is None
    begin(alone.leader, contributions_per_step=4)
    assert_close(weights_of(alone), expected, tolerance=1e-7)


def test_a_member_that_hangs_is_given_up_after_the_time_out(start):
    group = start(2, "--group_timeout=3s")
    group.signal(1, signal.SIGSTOP)
    group.await_log("eddyd: the group has stopped: a member has not answered for 3s")


@pytest.mark.parametrize("rank", [0, 1])
def test_stopping_any_member_stops_all_and_loses_no_step(start, state, rank):
    group = start(2, state)
    group.leader.create_job("job", SLOPE, optimizer=eddy.optim.SGD(1.0))
    group.leader.create_job("paused", SLOPE, optimizer=eddy.optim.SGD(1.0), paused=True)
    jobs = [client.job("job") for client in group.clients]
    for job, name in zip(jobs, "ab", strict=True):
        job.contribute({"x": [3.0]}, request_id=name)
    # This one is still waiting for the leader's round.
    jobs[1].contribute({"x": [5.0]}, request_id="c")
    group.stop(rank)

    for client in start(3, state).clients:
        job = client.job("job")
        assert (w_of(job), client.job("paused").status().state) == (-3, "paused")
        assert (job.last_contribution("b").durable, job.last_contribution("c")) == (True, None)


def test_a_round_that_is_complete_everywhere_gets_its_step_before_a_stop(start, state):
    def update(parameters, gradients, state, step, learning_rate):
        slow = eddy.fori_loop(0, 20, lambda _, x: eddy.tanh(x), gradients["w"] + eddy.arange(500_000, dtype="f64"))
        return {"w": parameters["w"] - gradients["w"] * eddy.sign(eddy.sum(slow))}, state

    group = start(2, state, "--shutdown_grace=0s")
    group.leader.create_job("job", SLOPE, optimizer=eddy.optim.Custom(update))
    for job in [client.job("job") for client in group.clients] * 2:
        job.contribute({"x": [1.0]})
    group.stop()
    assert w_of(start(1, state).leader.job("job")) == -2


def test_a_checkpoint_makes_every_members_contributions_durable(start, state):
    group = start(2, state)
    job = group.leader.create_job("job", SLOPE, optimizer=eddy.optim.SGD(1.0))
    replica = group.clients[1].job("job")
    job.contribute({"x": [1.0]})
    replica.wait(replica.contribute({"x": [1.0]}, request_id="b"))
    assert not replica.last_contribution("b").durable
    job.checkpoint()
    assert replica.last_contribution("b").durable
    assert list(replica.status().checkpoint_steps) == [0, 1]
