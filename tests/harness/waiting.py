"""Waits for what a server does in its own time."""

import time


def eventually(condition):
    """The limit only keeps a fault from hanging the tests."""
    limit = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.005)
