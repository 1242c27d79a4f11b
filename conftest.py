"""Fixtures that the client's tests and the end-to-end tests share."""

import os

import pytest

import eddy

# Also on a machine with a GPU.
os.environ.setdefault("EDDY_DEVICE", "cpu")


@pytest.fixture(scope="session")
def client():
    """A real, private server for the whole run."""
    with eddy.connect() as connected:
        yield connected


@pytest.fixture
def free_names(client):
    """Deletes what the test has left under a name on that server."""
    yield
    for named in [*client.jobs(), *client.datasets()]:
        named.delete()
    for saved in client.saved_programs():
        client.delete_saved_program(saved.name)
