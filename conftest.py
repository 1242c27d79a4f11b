"""Fixtures that the client's tests and the end-to-end tests share."""

import pytest

import eddy


@pytest.fixture(scope="session")
def client():
    """A real, private server for the whole run."""
    with eddy.connect() as connected:
        yield connected
