"""A job's events, over as many connections as it takes."""

from __future__ import annotations

import collections
import time
from collections.abc import Iterator
from typing import Self

from eddy._client.jobs.events import JobEvent, read_event
from eddy._client.jobs.link import Link
from eddy._client.transport import Deadline, Responses
from eddy._errors import Error, UnavailableError
from eddy.v1 import training_pb2

# How long a server may be away, as for a restart.
_PATIENCE_SECONDS = 60.0


class Watch(Iterator[JobEvent]):
    """A job's events, in order. If the connection breaks it goes on from its cursor, for up to a minute.

    Closing or dropping it, or leaving its `with` block, ends it.

    Attributes:
        cursor: That of the last event that it gave.
    """

    def __init__(self, link: Link, after: int, follow: bool, deadline: Deadline) -> None:
        self.cursor = after
        self._link = link
        self._transport = link.connection.transport
        self._follow = follow
        self._deadline = deadline
        self._unread: collections.deque[training_pb2.JobEvent] = collections.deque()
        self._is_closed = False
        self._responses = self._start()

    @property
    def pending(self) -> int:
        """How many events have arrived, and can be read without waiting."""
        return len(self._unread)

    def __next__(self) -> JobEvent:
        try:
            while not self._unread and not self._is_closed:
                self._receive()
        except Error:
            if not self._is_closed:
                self.close()
                raise
        if self._is_closed:
            raise StopIteration
        event = read_event(self._unread.popleft())
        self.cursor = event.cursor
        return event

    def close(self) -> None:
        """Ends the iteration. Any thread may call this."""
        self._is_closed = True
        self._responses.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self) -> Responses:
        request = training_pb2.WatchJobRequest(name=self._link.name, after=self.cursor, no_wait=not self._follow)
        return Responses(self._transport, "WatchJob", request, self._deadline)

    def _receive(self) -> None:
        try:
            self._unread.extend(next(self._responses).events)
        except Error as error:
            if self._is_closed or self._transport.server is not None or not self._transport.may_come_back(error):
                raise
            self._await_server()
            self._responses = self._start()

    def _await_server(self) -> None:
        limit = time.monotonic() + _PATIENCE_SECONDS
        while not self._is_closed:
            try:
                self._link.status(self._deadline)
            except UnavailableError:
                if time.monotonic() > limit:
                    raise
                time.sleep(0.05)
            else:
                return
