"""The client that functions use unless they are given one."""

from __future__ import annotations

import os
import threading

from eddy._client.client import Client
from eddy._client.environment import Endpoint


class _Default:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.endpoint: Endpoint | None = None
        self.client: Client | None = None

    def forget_parents(self) -> None:
        self.lock, self.endpoint = threading.Lock(), None


_default = _Default()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_default.forget_parents)


def _is_usable(client: Client) -> bool:
    transport = client._connection.transport
    return not transport.is_closed and (transport.server is None or transport.server.cause_of_death() is None)


def default_client() -> Client:
    """The client of the server at `EDDY_ADDRESS`, with `EDDY_TOKEN`; without an address, of a private server.

    It connects at its first use, and again if it has been closed, its private server has ended, or those variables
    have changed.
    """
    endpoint = Endpoint.from_environment()
    with _default.lock:
        if _default.client is None or endpoint != _default.endpoint or not _is_usable(_default.client):
            _default.client, _default.endpoint = endpoint.connect(), endpoint
        return _default.client
