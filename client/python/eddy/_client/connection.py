"""What a client shares with all that came from it, and the leases by which those hold their handles."""

from __future__ import annotations

import collections
import threading
import weakref
from typing import Any

from eddy._client.errand import current
from eddy._client.keeper import Keeper
from eddy._client.profile import Profile
from eddy._client.trail import Trail
from eddy._client.transport import Deadline, Transport, deadline_after
from eddy.v1 import service_pb2


class CallerState:
    """What each thread, and each task of `eddy.aio`, has of its own."""

    profile: Profile | None = None

    def __init__(self) -> None:
        # By the name of a job.
        self.trails: collections.defaultdict[str, Trail] = collections.defaultdict(Trail)


class _ThreadState(CallerState, threading.local):
    pass


class Connection:
    """What a client and all the objects that came from it share. It shuts down when the last of them is dropped."""

    def __init__(self, transport: Transport, lease_seconds: float) -> None:
        self.transport = transport
        self.keeper = Keeper(transport, lease_seconds)
        self._thread_state = _ThreadState()
        self._task_states: weakref.WeakKeyDictionary[object, CallerState] = weakref.WeakKeyDictionary()
        self._programs: weakref.WeakValueDictionary[str, Lease] = weakref.WeakValueDictionary()
        self._programs_lock = threading.Lock()
        # Reentrant, since a collected generator may release a value at any point of any thread.
        self.pins_lock = threading.RLock()
        weakref.finalize(self, self.keeper.dismiss)

    @property
    def this_thread(self) -> CallerState:
        """This thread's state, or while it has an errand, that of the task that it works for."""
        return self._thread_state if current.errand is None else self.state_of(current.errand.caller)

    def state_of(self, task: object) -> CallerState:
        return self._task_states.setdefault(task, CallerState())

    def lease_program(self, handle: str, owned: bool = True) -> Lease:
        """A program has one lease, however often it is listed."""
        with self._programs_lock:
            lease = self._programs.get(handle)
            if lease is None:
                lease = self._programs[handle] = Lease(self, handle, owned)
            elif owned:
                self.keeper.held[handle] = True
            return lease

    def call_with_releases(self, method: str, request: Any, release: Any, deadline: Deadline) -> Any:
        """Makes a call, after filling `release`, a field of its request, with the handles that were dropped."""
        if not self.keeper.dropped:
            return self.transport.call(method, request, deadline)
        handles = self.keeper.take_dropped()
        release.extend(handles)
        try:
            return self.transport.call(method, request, deadline)
        except BaseException:
            self.keeper.put_back(handles)
            raise


class Lease:
    """Holds a handle. One that is `owned` is freed when this is dropped; any other is only renewed until then."""

    __slots__ = ("__weakref__", "_is_released", "_pins", "connection", "handle")

    def __init__(self, connection: Connection, handle: str, owned: bool = True) -> None:
        self.connection = connection
        self.handle = handle
        self._pins = 0
        self._is_released = False
        connection.keeper.held[handle] = owned

    def __del__(self) -> None:
        self.connection.keeper.dropped.append(self.handle)

    def __deepcopy__(self, memo: object) -> Lease:
        return self

    def __reduce__(self) -> Any:
        raise TypeError("a handle to something on an Eddy server cannot be pickled; fetch its value first")

    def forget(self) -> None:
        """Notes that the server has freed the handle."""
        self.connection.keeper.held.pop(self.handle, None)

    def pin(self) -> None:
        """Puts off any release until `unpin`."""
        with self.connection.pins_lock:
            self._pins += 1

    def unpin(self) -> None:
        with self.connection.pins_lock:
            self._pins -= 1
            if self._is_released and not self._pins:
                self.connection.keeper.dropped.append(self.handle)

    def release(self, timeout: float | None) -> None:
        with self.connection.pins_lock:
            self._is_released = True
            if self._pins:
                return
        if self.handle in self.connection.keeper.held and not self.connection.transport.is_closed:
            request = service_pb2.ReleaseRequest(handles=[self.handle])
            self.connection.transport.call("Release", request, deadline_after(timeout))
        self.forget()
