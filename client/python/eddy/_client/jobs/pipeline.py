"""Contributions that do not wait for each other's answers."""

from __future__ import annotations

import collections
import queue
import threading
import time
from concurrent.futures import Future
from typing import Any, NamedTuple, Self

import grpc

from eddy._client.call import Call
from eddy._client.jobs.contributions import Contributor
from eddy._client.jobs.link import Link
from eddy._client.trail import Trail
from eddy._client.transport import Deadline
from eddy._errors import CancelledError, DeadlineExceededError, FailedPreconditionError, InternalError, from_status
from eddy.v1.training_pb2 import ContributeRequest, ContributeResponse


class _Promise(Future[int]):
    """Notes whether anybody has learnt how it ended."""

    was_seen = False

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        self.was_seen = True
        return error

    def result(self, timeout: float | None = None) -> int:
        self.exception(timeout)
        return super().result()


class _Sent(NamedTuple):
    # It holds the remote values that the request names.
    call: Call
    request: ContributeRequest
    promise: _Promise


class Pipeline(Contributor[Future[int]]):
    """Sends contributions in order on one stream, and returns a Future of each one's step. `Job.pipeline` makes one.

    A call blocks only while `depth` contributions are unanswered, and its `timeout` covers that wait and its uploads.
    One that the server refuses fails its own Future alone. If the connection breaks, the unanswered are sent again;
    but if a crash has undone one that was answered, they all fail, and so does the pipeline.

    Leaving the `with` block calls `close`, or on an exception `cancel`.
    """

    def __init__(self, link: Link, depth: int, deadline: Deadline) -> None:
        self._link = link
        self._own_trail = link.trail
        self._transport = link.connection.transport
        self._depth = depth
        self._deadline = deadline
        self._attempt = 0
        self._failed: list[_Promise] = []
        # It guards all that follows.
        self._changed = threading.Condition()
        self._unanswered: collections.deque[_Sent] = collections.deque()
        self._outbox: queue.SimpleQueue[ContributeRequest | None] | None = None
        self._stream: Any = None
        self._is_closed = False
        self._breakdown: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="eddy pipeline", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Waits for all answers, and raises the first error that nobody has taken from its Future."""
        with self._changed:
            self._is_closed = True
            self._end_requests()
            self._changed.notify_all()
        try:
            self._thread.join()
        except KeyboardInterrupt:
            self.cancel()
            raise
        failed, self._failed = self._failed, []
        for promise in failed:
            if not promise.was_seen:
                promise.result()

    def cancel(self) -> None:
        """Stops now. Those that are unanswered fail with `CancelledError`, though the job may have accepted some."""
        self._break_down(CancelledError("the pipeline was cancelled"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self.close()
        else:
            self.cancel()

    @property
    def _trail(self) -> Trail:
        return self._own_trail

    def _send(self, call: Call, request: ContributeRequest) -> Future[int]:
        patience = None if call.deadline is None else call.deadline - time.monotonic()
        with self._changed:
            if not self._changed.wait_for(lambda: len(self._unanswered) < self._depth, patience):
                raise DeadlineExceededError("the timeout ran out while the pipeline was full")
            if self._breakdown is not None:
                raise self._breakdown
            if self._is_closed:
                raise FailedPreconditionError("the pipeline is closed")
            # If the stream breaks these may never be freed, and then expire.
            request.release.extend(self._link.connection.keeper.take_dropped())
            promise = _Promise()
            promise.set_running_or_notify_cancel()
            self._unanswered.append(_Sent(call, request, promise))
            if self._outbox is not None:
                self._outbox.put(request)
            self._changed.notify_all()
        return promise

    def _run(self) -> None:
        try:
            while (stream := self._open_stream()) is not None:
                try:
                    with self._trail.followed():
                        self._read(stream)
                except grpc.RpcError as failure:
                    self._transport.pause_or_raise(failure, self._attempt, self._deadline)
                    self._attempt += 1
        except Exception as error:
            self._break_down(error)

    def _open_stream(self) -> Any:
        """Waits until there is something to send, or returns None if there never will be."""
        with self._changed:
            self._changed.wait_for(lambda: self._unanswered or self._is_closed)
            if not self._unanswered:
                return None
            self._outbox = queue.SimpleQueue()
            for sent in self._unanswered:
                if sent.request.HasField("previous"):
                    sent.request.previous.CopyFrom(self._trail.last)
                self._outbox.put(sent.request)
            requests = iter(self._outbox.get, None)
            if self._is_closed:
                self._end_requests()
            self._stream = self._transport.start("StreamContribute", requests, self._deadline)
            return self._stream

    def _read(self, stream: Any) -> None:
        try:
            for response in stream:
                self._attempt = 0
                self._answer(response)
            if self._unanswered:
                raise InternalError("the server ended a stream of contributions before it had answered them")
        finally:
            with self._changed:
                self._end_requests()

    def _answer(self, response: ContributeResponse) -> None:
        error = None if response.HasField("accepted") else from_status(response.error)
        if error is not None and Trail.is_broken_by(error):
            raise error
        with self._changed:
            if self._breakdown is not None:
                return
            _, request, promise = self._unanswered.popleft()
            self._changed.notify_all()
        if error is None:
            promise.set_result(self._trail.extend(request, response.accepted))
        else:
            self._fail(promise, error)

    def _fail(self, promise: _Promise, error: Exception) -> None:
        self._failed.append(promise)
        promise.set_exception(error)

    def _end_requests(self) -> None:
        if self._outbox is not None:
            self._outbox.put(None)
            self._outbox = None

    def _break_down(self, error: Exception) -> None:
        with self._changed:
            self._breakdown = self._breakdown or error
            self._is_closed = True
            if self._stream is not None:
                self._stream.cancel()
            self._end_requests()
            lost, self._unanswered = self._unanswered, collections.deque()
            self._changed.notify_all()
        for sent in lost:
            self._fail(sent.promise, error)
