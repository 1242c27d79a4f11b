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
from eddy._client.errand import check_errand, interrupted_by
from eddy._client.jobs.contributions import Contributor
from eddy._client.jobs.link import Link
from eddy._client.trail import Trail
from eddy._client.transport import Deadline
from eddy._errors import (
    CancelledError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    from_status,
)
from eddy._skew import require_known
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


class _Pending(NamedTuple):
    # It holds the remote values that the request names.
    call: Call
    request: ContributeRequest
    promise: _Promise
    has_own_id: bool


class Pipeline(Contributor[Future[int]]):
    """Sends contributions in order on one stream, and returns a Future of each one's step. `Job.pipeline` makes one.

    A call blocks only while `depth` contributions are unanswered, and its `timeout` covers that wait and its uploads.
    Its arrays may be changed, and its remote values released, once it returns.

    One that the server refuses fails its own Future alone. If the connection breaks, the unanswered are sent again,
    with any uploads that a restart has lost; but if a crash has undone one that was answered, they all fail, and so
    does the pipeline. That holds with or without ids of your own, and even if the `Job` has reported the loss already.

    Leaving the `with` block calls `close`, or on an exception `cancel`.
    """

    def __init__(self, link: Link, depth: int, deadline: Deadline) -> None:
        self._link = link
        self._makers_trail = link.trail
        self._transport = link.connection.transport
        self._depth = depth
        self._deadline = deadline
        self._attempt = 0
        self._failed: list[_Promise] = []
        # It guards all that follows.
        self._changed = threading.Condition()
        self._unanswered: collections.deque[_Pending] = collections.deque()
        # How many of those are on the current stream.
        self._sent = 0
        # It has all the pipeline's contributions, whoever made their ids, and is never cleared.
        self._own_trail = Trail()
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
            self._feed()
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
        return self._makers_trail

    def _send(self, call: Call, request: ContributeRequest) -> Future[int]:
        call.detach()
        try:
            return self._enqueue(call, request)
        except Exception:
            call.end()
            raise

    def _enqueue(self, call: Call, request: ContributeRequest) -> Future[int]:
        patience = None if call.deadline is None else call.deadline - time.monotonic()
        with interrupted_by(self._wake), self._changed:
            if not self._changed.wait_for(self._has_room, patience):
                raise DeadlineExceededError("the timeout ran out while the pipeline was full")
            if self._breakdown is not None:
                raise self._breakdown
            if self._is_closed:
                raise FailedPreconditionError("the pipeline is closed")
            # If the stream breaks these may never be freed, and then expire.
            request.release.extend(self._link.connection.keeper.take_dropped())
            promise = _Promise()
            promise.set_running_or_notify_cancel()
            # By the time that this is sent, the thread may have heard of a loss and cleared its trail.
            self._own_trail.catch_up(self._makers_trail)
            self._unanswered.append(_Pending(call, request, promise, has_own_id=request.HasField("previous")))
            self._feed()
            self._changed.notify_all()
        return promise

    def _has_room(self) -> bool:
        check_errand()
        return len(self._unanswered) < self._depth

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _feed(self) -> None:
        """Puts on the stream, if there is one, all that may go now. It needs the lock."""
        while self._outbox is not None:
            # A new server would refuse one for the loss of its uploads, yet accept the next. So the next waits.
            if self._sent and self._unanswered[self._sent - 1].call.uploads:
                return
            if self._sent == len(self._unanswered):
                if self._is_closed:
                    self._end_requests()
                return
            request = self._unanswered[self._sent].request
            request.previous.CopyFrom(self._own_trail.last)
            self._outbox.put(request)
            self._sent += 1

    def _run(self) -> None:
        try:
            while (stream := self._open_stream()) is not None:
                try:
                    self._read(stream)
                except grpc.RpcError as failure:
                    self._transport.pause_or_raise("StreamContribute", failure, self._attempt, self._deadline)
                    self._attempt += 1
        except Exception as error:
            self._break_down(error)

    def _open_stream(self) -> Any:
        """Waits until there is something to send, or returns None if there never will be."""
        with self._changed:
            self._changed.wait_for(lambda: self._unanswered or self._is_closed)
            if not self._unanswered:
                return None
            self._outbox, self._sent = queue.SimpleQueue(), 0
            requests = iter(self._outbox.get, None)
            self._feed()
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
        error = None if response.HasField("accepted") else self._read_refusal(response)
        if error is not None and (error := self._meet(error)) is None:
            return
        with self._changed:
            if self._breakdown is not None:
                return
            pending = self._unanswered.popleft()
            self._sent -= 1
            if error is None:
                self._own_trail.extend(response.accepted)
                if pending.has_own_id:
                    self._makers_trail.extend(response.accepted)
            self._feed()
            self._changed.notify_all()
        pending.call.end()
        if error is None:
            pending.promise.set_result(response.accepted.step)
        else:
            self._fail(pending.promise, error)

    def _read_refusal(self, response: ContributeResponse) -> Error:
        if not response.HasField("error"):
            # It may not be an answer at all, so none that follows could be matched with its contribution.
            require_known(response, "the outcome of a contribution")
        refusal = from_status(response.error)
        self._transport.explain(refusal, "StreamContribute", self._deadline)
        return refusal

    def _meet(self, refusal: Error) -> Error | None:
        """The error with which the oldest fails alone, or None if it is sent again. Raises one that ends them all."""
        with self._changed:
            if self._breakdown is not None:
                return refusal
            oldest = self._unanswered[0]
        if Trail.is_broken_by(refusal):
            self._makers_trail.heed_loss(oldest.request.previous)
            raise refusal
        try:
            if not oldest.call.repair(refusal, self._deadline):
                return refusal
        except Error as error:
            if self._transport.may_come_back(error):
                raise
            return error
        with self._changed:
            # It had uploads, so it was the last on the stream.
            self._sent = 0
            self._feed()
        return None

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
        for pending in lost:
            pending.call.end()
            self._fail(pending.promise, error)
