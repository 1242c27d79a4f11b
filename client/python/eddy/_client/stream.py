"""A call whose emits arrive as they happen."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from eddy._client.call import Call
from eddy._client.profile import Profile
from eddy._client.transport import Responses
from eddy._errors import CancelledError, Error, InternalError
from eddy._skew import require_known
from eddy.v1 import service_pb2

if TYPE_CHECKING:
    from eddy._client.split import Saved

_T = TypeVar("_T")

# How long a stream that was left is read on. gRPC can neither say what has arrived, nor give it after a cancellation.
_DISCARD_SECONDS = 0.1


class Outcome(NamedTuple):
    """What a call gave. Each way of executing gives only some of these."""

    outputs: tuple[Any, ...] | None = None
    gradients: dict[str, Any] | None = None
    saved: Saved | None = None


class Stream(Iterator[tuple[str, Any]]):
    """A running call. Iterating gives (name, value) for each `eddy.emit`; the results follow.

    Reading a result waits for the call to end, and discards the emits that were not read. Closing or dropping the
    stream, or leaving its `with` block, frees what has arrived unread and cancels the call, in the background.
    """

    def __init__(self, call: Call, responses: Responses, finish: Callable[[service_pb2.Results], Outcome]) -> None:
        self._call = call
        self._responses = responses
        # A task that gives up calls `cancel`, which first frees what has arrived.
        responses.ends_with_errand = False
        self._finish = finish
        self._end: Outcome | Error | None = None
        self._profile: Profile | None = None
        self._step: int | None = None
        self._is_cancelled = False
        self._reading = threading.Lock()
        keeper = call.connection.keeper
        discard = functools.partial(_discard_unread, responses, self._reading, keeper.put_back)
        self._abandon = weakref.finalize(self, keeper.delegate, discard)

    def __next__(self) -> tuple[str, Any]:
        if self._end is None and not self._is_cancelled:
            try:
                event = self._next_event()
                if event.HasField("emit"):
                    return event.emit.name, self._call.read([event.emit.value], is_emit=True)[0]
                self._end = self._finish(event.results)
                self._profile = self._call.read_profile(event.results)
                self._step = event.results.step if event.results.HasField("step") else None
            except Error as error:
                self._abandon()
                if not self._is_cancelled:
                    self._end = error
                    raise
            except KeyboardInterrupt:
                self.cancel()
                raise
        raise StopIteration

    def _next_event(self) -> service_pb2.Event:
        """An emit or the results. It passes over the kinds of later versions."""
        with self._reading:
            event: service_pb2.Event | None = None
            for event in self._responses:
                if event.HasField("emit"):
                    return event
                if event.HasField("results"):
                    self._abandon.detach()
                    # Reading to the end lets the server see the call succeed rather than be cancelled.
                    with contextlib.suppress(Error):
                        next(self._responses, None)
                    return event
        if event is not None:
            require_known(event, "the event with which a stream ended")
        raise InternalError("the stream ended without results")

    def _outcome(self) -> Outcome:
        for _ in self:
            pass
        if isinstance(self._end, Outcome):
            return self._end
        raise self._end or CancelledError("the stream was cancelled before its results arrived")

    @property
    def outputs(self) -> tuple[Any, ...]:
        """The outputs of run, forward or value_and_grad."""
        return _present(self._outcome().outputs, "outputs")

    @property
    def gradients(self) -> dict[str, Any]:
        """The gradients of backward or value_and_grad."""
        return _present(self._outcome().gradients, "gradients")

    @property
    def saved(self) -> Saved:
        """What forward kept."""
        return _present(self._outcome().saved, "saved state")

    @property
    def step(self) -> int:
        """The step of the weights, for a call on those of a job or a snapshot."""
        self._outcome()
        return _present(self._step, "step")

    @property
    def profile(self) -> Profile | None:
        """Where the time and memory went, or None for a call without `profile=True`."""
        self._outcome()
        return self._profile

    def cancel(self) -> None:
        """Ends the iteration, and soon after the call, if it is still running. Any thread may call this."""
        self._is_cancelled = True
        self._abandon()

    close = cancel

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()


def _discard_unread(responses: Responses, reading: threading.Lock, free: Callable[[list[str]], None]) -> None:
    """Frees the handles of the events that nobody will read, and cancels the call."""
    responses.stop_repeating()
    timer = threading.Timer(_DISCARD_SECONDS, responses.cancel)
    try:
        timer.start()
    except RuntimeError:  # Python is exiting.
        responses.cancel()
    with reading, contextlib.suppress(Error):
        for event in responses:
            results = event.results
            values = [event.emit.value, *results.outputs, *results.gradients, *results.gradient_indices]
            handles = [results.saved.handle, *(value.remote.handle for value in values)]
            free([handle for handle in handles if handle])
    timer.cancel()


def _present(part: _T | None, what: str) -> _T:
    if part is None:
        raise AttributeError(f"this kind of call gives no {what}")
    return part
