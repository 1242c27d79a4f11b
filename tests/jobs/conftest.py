"""Jobs on the shared server, and other ways to reach it."""

import pytest

import eddy

from .models import SLOPE
from .relay import Relay
from .worker import Worker


@pytest.fixture(autouse=True)
def _free_names(free_names):
    """For every test here."""


@pytest.fixture
def create(client):
    """Creates a job, by default "job", whose steps subtract the mean gradient."""

    def create(program=SLOPE, optimizer=None, *, name="job", **settings):
        return client.create_job(name, program, optimizer=optimizer or eddy.optim.SGD(1.0), **settings)

    return create


@pytest.fixture(scope="module")
def workers(client):
    """Four client processes."""
    started = [Worker(client.address) for _ in range(4)]
    yield started
    for worker in started:
        worker.kill()


@pytest.fixture
def victim(client):
    """A client process that the test may stall or kill."""
    worker = Worker(client.address)
    yield worker
    worker.kill()


@pytest.fixture
def relayed(client):
    """A relay to the server, and a client that goes through it."""
    relay = Relay(client.address)
    with eddy.connect(relay.address) as connected:
        yield relay, connected
    relay.close()
