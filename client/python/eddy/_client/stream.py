"""A call whose emits arrive as they happen."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from eddy._client.call import Call
from eddy._client.profile import Profile
from eddy._client.transport import Responses
from eddy._errors import CancelledError, Error, InternalError
from eddy.v1 import service_pb2

if TYPE_CHECKING:
    from eddy._client.split import Saved

_T = TypeVar("_T")


class Outcome(NamedTuple):
    """What a call gave. Each way of executing gives only some of these."""

    outputs: tuple[Any, ...] | None = None
    gradients: dict[str, Any] | None = None
    saved: Saved | None = None


class Stream(Iterator[tuple[str, Any]]):
    """A running call. Iterating gives (name, value) for each `eddy.emit`; the results follow.

    Reading a result waits for the call to end, and discards the emits that were not read. Closing or dropping the
    stream, or leaving its `with` block, cancels the call.
    """

    def __init__(self, call: Call, responses: Responses, finish: Callable[[service_pb2.Results], Outcome]) -> None:
        self._call = call
        self._responses = responses
        self._finish = finish
        self._end: Outcome | Error | None = None
        self._profile: Profile | None = None
        self._step: int | None = None
        self._is_cancelled = False

    def __next__(self) -> tuple[str, Any]:
        if self._end is None and not self._is_cancelled:
            try:
                event = next(self._responses, None)
                if event is None:
                    raise InternalError("the stream ended without results")
                if event.HasField("emit"):
                    return event.emit.name, self._call.read([event.emit.value], is_emit=True)[0]
                self._end = self._finish(event.results)
                self._profile = self._call.read_profile(event.results)
                self._step = event.results.step if event.results.HasField("step") else None
                # Reading to the end lets the server see the call succeed rather than be cancelled.
                next(self._responses, None)
            except Error as error:
                self._responses.cancel()
                if not self._is_cancelled and self._end is None:
                    self._end = error
                    raise
            except KeyboardInterrupt:
                self.cancel()
                raise
        raise StopIteration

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
        """Stops the call, if it is still running, and ends the iteration. Any thread may call this."""
        self._is_cancelled = True
        self._responses.cancel()

    close = cancel

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()


def _present(part: _T | None, what: str) -> _T:
    if part is None:
        raise AttributeError(f"this kind of call gives no {what}")
    return part
