"""The thread that renews the leases of a client's handles, and frees those that are dropped."""

from __future__ import annotations

import atexit
import collections
import contextlib
import os
import queue
import threading
import time
from collections.abc import Callable

from eddy._client.transport import Deadline, Transport, deadline_after
from eddy._errors import Error
from eddy.v1 import service_pb2

# Keeps a message of handles far below gRPC's limit.
_HANDLES_PER_MESSAGE = 4096
# How long a dropped handle waits for a call to ride on.
_FLUSH_SECONDS = 1.0
_HOUSEKEEPING_TIMEOUT = 5.0
_CLOSE_SECONDS = 3.0


class Keeper:
    """The thread that renews and frees handles, and in the end shuts the transport.

    Finalizers run at any point of any thread, so they may only append to `dropped`, and call `delegate` or `dismiss`.

    A KeyboardInterrupt that lands while grpcio is starting a call leaves the channel's lock with the main thread for
    good. So this thread has a channel of its own, and nobody waits long for it to close the other.
    """

    def __init__(self, transport: Transport, lease_seconds: float) -> None:
        self._users_transport = transport
        self._transport = transport.duplicate()
        self._lease_seconds = lease_seconds
        self._pid = os.getpid()
        # Whether each handle is ours to free.
        self.held: dict[str, bool] = {}
        self.dropped: collections.deque[str] = collections.deque()
        self._flushing = threading.RLock()
        # Chores, and None for the dismissal.
        self._inbox: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._helpers: list[threading.Thread] = []
        self._thread = threading.Thread(target=self._run, name="eddy leases", daemon=True)
        self._thread.start()
        atexit.register(self.stop)

    def take_dropped(self) -> list[str]:
        handles: list[str] = []
        dropped, held = self.dropped, self.held
        while dropped and len(handles) < _HANDLES_PER_MESSAGE:
            try:
                handle = dropped.popleft()
            except IndexError:  # Another thread took it.
                break
            if held.pop(handle, False):
                handles.append(handle)
        return handles

    def put_back(self, handles: list[str]) -> None:
        self.held.update(dict.fromkeys(handles, True))
        self.dropped.extend(handles)

    def flush(self, deadline: Deadline) -> None:
        self._flush(self._users_transport, deadline)

    def _flush(self, transport: Transport, deadline: Deadline) -> None:
        # Handles that another thread is freeing must be gone too when this returns, unless that takes too long.
        patience = (
            _HOUSEKEEPING_TIMEOUT if deadline is None else min(_HOUSEKEEPING_TIMEOUT, deadline - time.monotonic())
        )
        has_turn = self._flushing.acquire(timeout=max(0, patience))
        try:
            while handles := self.take_dropped():
                try:
                    transport.call("Release", service_pb2.ReleaseRequest(handles=handles), deadline)
                except BaseException:
                    self.put_back(handles)
                    raise
        finally:
            if has_turn:
                self._flushing.release()

    def delegate(self, chore: Callable[[], None]) -> None:
        """Has a short chore run in a thread of its own. Handles that it drops are freed even if the client closes."""
        self._inbox.put(chore)

    def dismiss(self) -> None:
        self._inbox.put(None)

    def stop(self) -> None:
        if os.getpid() == self._pid:
            self.dismiss()
            self._thread.join(_CLOSE_SECONDS)
            self._users_transport.is_closed = True
            if self._transport.server is not None:
                self._transport.server.stop()

    def _is_dismissed(self, patience: float) -> bool:
        """Starts the chores that come meanwhile."""
        limit = time.monotonic() + patience
        try:
            while (chore := self._inbox.get(timeout=max(0, limit - time.monotonic()))) is not None:
                self._start_helper(chore)
        except queue.Empty:
            return False
        return True

    def _start_helper(self, chore: Callable[[], None]) -> None:
        helper = threading.Thread(target=chore, name="eddy chore", daemon=True)
        # No thread can start once Python is exiting.
        with contextlib.suppress(RuntimeError):
            helper.start()
        self._helpers = [each for each in (*self._helpers, helper) if each.is_alive()]

    def _renew(self) -> None:
        handles = list(self.held.copy())
        for first in range(0, len(handles), _HANDLES_PER_MESSAGE):
            request = service_pb2.RenewLeasesRequest(handles=handles[first : first + _HANDLES_PER_MESSAGE])
            response = self._transport.call("RenewLeases", request, deadline_after(_HOUSEKEEPING_TIMEOUT))
            self._lease_seconds = response.lease.ToNanoseconds() / 1e9 or self._lease_seconds
            for handle in response.unknown_handles:
                self.held.pop(handle, None)

    def _run(self) -> None:
        renewed = time.monotonic()
        while not self._is_dismissed(min(_FLUSH_SECONDS, self._lease_seconds / 8)):
            # A failure is met by the user's next call, and here by the next round.
            with contextlib.suppress(Error):
                self._flush(self._transport, deadline_after(_HOUSEKEEPING_TIMEOUT))
                if (now := time.monotonic()) - renewed > self._lease_seconds / 4:
                    self._renew()
                    renewed = now
        if self._transport.server is None:
            for helper in self._helpers:
                helper.join()
            self.dropped.extend(self.held.copy())
            with contextlib.suppress(Error):
                self._flush(self._transport, deadline_after(_FLUSH_SECONDS))
        self._transport.close()
        self._users_transport.close()
        if self._transport.server is not None:
            self._transport.server.stop()
        atexit.unregister(self.stop)
