"""gRPC calls, with credentials, deadlines, retries and Eddy's errors."""

from __future__ import annotations

import functools
import os
import time
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import grpc

from eddy._client.cancellable import call_cancellably
from eddy._client.credentials import Credentials, is_local
from eddy._client.errand import check_errand, current, pause
from eddy._client.server_process import ServerProcess
from eddy._errors import (
    CancelledError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    UnavailableError,
    from_rpc,
)
from eddy._skew import explain_refusal
from eddy.v1 import service_pb2, service_pb2_grpc, training_pb2_grpc

# A time.monotonic() value, or None for never. One covers all the RPCs that a call of the user's takes.
Deadline: TypeAlias = float | None

# The seconds to wait before each repeat of a call that found the server unavailable.
_PAUSES = (0.05, 0.2, 0.75, 1.5)
# gRPC takes a timeout that overflows its clock for one that has passed.
_FOREVER_SECONDS = 1e9
# By default gRPC waits up to two minutes between tries to connect, and would miss a server that has come back.
_OPTIONS = [("grpc.max_reconnect_backoff_ms", 1000)]
# Without pings, a call to a machine that has lost its power would wait for ever.
_KEEPALIVE = [("grpc.keepalive_time_ms", 60_000), ("grpc.http2.max_pings_without_data", 0)]
# How long an error may wait for the server's version.
_VERSION_SECONDS = 2.0
_SERVICES: list[Any] = [service_pb2_grpc.EddyServiceStub, training_pb2_grpc.TrainingServiceStub]


def deadline_after(timeout: float | None) -> Deadline:
    return None if timeout is None or timeout > _FOREVER_SECONDS else time.monotonic() + timeout


def new_request_id() -> str:
    return os.urandom(16).hex()


class Transport:
    """Thread-safe. Every request that it is given must be safe to repeat: free of effects, or with a request id."""

    def __init__(self, target: str | ServerProcess, credentials: Credentials) -> None:
        self.server = target if isinstance(target, ServerProcess) else None
        self.address = target if isinstance(target, str) else target.address
        self._channels: list[grpc.Channel] = []
        self._credentials = credentials
        self._metadata = credentials.metadata
        self._open_channel()
        self.is_closed = False

    def _open_channel(self) -> None:
        # A proxy that the environment names could not reach a server on this machine.
        more = [("grpc.enable_http_proxy", 0)] if is_local(self.address) else _KEEPALIVE
        channel = self._credentials.open(self.address, _OPTIONS + more)
        self._channels.append(channel)
        methods = {name: method for service in _SERVICES for name, method in vars(service(channel)).items()}
        self._stub = types.SimpleNamespace(**methods)

    def duplicate(self) -> Transport:
        """Another channel to the same server. gRPC lets the two share one connection."""
        return Transport(self.server or self.address, self._credentials)

    def call(self, method: str, request: Any, deadline: Deadline) -> Any:
        """A call with one response. For a stream of requests, `request` is a function that starts them afresh."""
        attempt = 0
        while True:
            try:
                if (errand := current.errand) is None:
                    return self.start(method, request() if callable(request) else request, deadline)
                errand.transport = self
                start = functools.partial(self.start, method, as_future=True)
                return call_cancellably(errand, start, method, request, deadline)
            except grpc.RpcError as failure:
                self.pause_or_raise(method, failure, attempt, deadline)
            attempt += 1

    def pages(self, method: str, request: Any, deadline: Deadline) -> Iterator[Any]:
        """Each response of a method that lists."""
        while True:
            yield (page := self.call(method, request, deadline))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def start(self, method: str, request: Any, deadline: Deadline, as_future: bool = False) -> Any:
        timeout = None if deadline is None else deadline - time.monotonic()
        if timeout is not None and timeout <= 0:
            raise DeadlineExceededError("the timeout ran out")
        try:
            rpc = getattr(self._stub, method)
            return (rpc.future if as_future else rpc)(request, timeout, self._metadata)
        except KeyboardInterrupt:
            # grpcio may have been interrupted while holding the channel's lock, which would block all other threads.
            self._open_channel()
            raise
        except ValueError:
            if self.is_closed:
                raise FailedPreconditionError("the client is closed") from None
            raise

    def pause_or_raise(self, method: str, failure: grpc.RpcError, attempt: int, deadline: Deadline) -> None:
        """Returns if the call should be made again."""
        # A stream or a future raises itself, and so would be in a cycle with the frames that hold the callers' values.
        failure.__traceback__ = None
        error = from_rpc(failure)
        is_unavailable = isinstance(error, UnavailableError)
        if is_unavailable and self.server is not None and (cause := self.server.cause_of_death()):
            raise UnavailableError(cause) from None
        may_repeat = attempt < len(_PAUSES) and (deadline is None or time.monotonic() + _PAUSES[attempt] < deadline)
        if may_repeat and self.may_come_back(error):
            pause(_PAUSES[attempt])
            return
        if is_unavailable:
            error.args = (f"the server at {self.address} is unavailable: {error}",)
        self.explain(error, method, deadline)
        try:
            raise error from None
        finally:
            # Its traceback holds this frame. The cycle would keep the callers' uploads until the next collection.
            del error

    def explain(self, error: Error, method: str, deadline: Deadline) -> None:
        """Has an error of the server's say so, if the server may be too old for the call."""
        explain_refusal(error, method, self.address, lambda: self._server_version(deadline))

    def _server_version(self, deadline: Deadline) -> str:
        """Empty if it does not say. It is asked each time, since another server may have taken over the address."""
        soon = time.monotonic() + _VERSION_SECONDS
        try:
            info = self.start("GetServerInfo", service_pb2.GetServerInfoRequest(), min(soon, deadline or soon))
        except (grpc.RpcError, Error):
            return ""
        return str(info.version)

    def may_come_back(self, error: Error) -> bool:
        """Whether the error may only mean that the server is away. One that is stopping cancels the calls it gets."""
        is_stopping = isinstance(error, CancelledError) and self.server is None and not self.is_closed
        return is_stopping or isinstance(error, UnavailableError)

    def close(self) -> None:
        self.is_closed = True
        for channel in reversed(self._channels):
            channel.close()


class Responses(Iterator[Any]):
    """A call with a stream of responses. It starts at once, and is repeated only if none has arrived.

    Attributes:
        ends_with_errand: Whether cancelling the errand that waits for a response cancels the call.
    """

    def __init__(self, transport: Transport, method: str, request: Any, deadline: Deadline) -> None:
        check_errand()
        self.ends_with_errand = True
        self._transport = transport
        self._method = method
        self._deadline = deadline
        self._start: Callable[[], Any] = lambda: transport.start(method, request, deadline)
        self._attempt = 0
        self._call = self._start()

    def __next__(self) -> Any:
        while True:
            try:
                if (errand := current.errand) is None or not self.ends_with_errand:
                    response = next(self._call)
                else:
                    errand.transport = self._transport
                    with errand.interrupted_by(self.cancel):
                        response = next(self._call)
            except grpc.RpcError as failure:
                self._transport.pause_or_raise(self._method, failure, self._attempt, self._deadline)
                self._attempt += 1
                self._call = self._start()
                if self._attempt > len(_PAUSES):  # Another thread has cancelled it during the pause.
                    self._call.cancel()
            except KeyboardInterrupt:
                self.cancel()
                raise
            else:
                self._attempt = len(_PAUSES)
                return response

    def stop_repeating(self) -> None:
        self._attempt = len(_PAUSES)

    def cancel(self) -> None:
        self.stop_repeating()
        self._call.cancel()
