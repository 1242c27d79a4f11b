"""A call with one response, which a task can cancel without leaving a handle on the server.

The server drops the handles of a call that it sees cancelled. But gRPC also discards an answer that is on its way, and
its handles would stay until their leases end. Such an answer is recovered and returned like any other, so that the
usual objects come to hold its handles, and free them when they are dropped.
"""

from __future__ import annotations

import contextlib
import functools
import queue
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import grpc

from eddy._client.errand import Errand
from eddy._errors import CancelledError, from_rpc

# Starts the method with a request and a deadline, and gives a grpc.Future.
_Start: TypeAlias = Callable[[Any, float | None], Any]

_EXECUTING = frozenset({"Run", "Forward", "Backward", "ValueAndGrad", "GetWeights"})
_MAKING_HANDLES = _EXECUTING | {
    "LoadProgram",
    "OpenSavedProgram",
    "SplitProgram",
    "Upload",
    "SnapshotJob",
    "OpenJobProgram",
}
# How long a call that may make handles is given to end by itself, and then the server to stop it.
_GRACE_SECONDS = 0.1
_RECOVERY_SECONDS = 2.0


def call_cancellably(errand: Errand, start: _Start, method: str, request: Any, deadline: float | None) -> Any:
    """One attempt. For a stream of requests, `request` is a function that starts them afresh."""
    errand.check()
    call = start(request() if callable(request) else request, deadline)
    makes_handles = method in _MAKING_HANDLES
    news: queue.SimpleQueue[object] = queue.SimpleQueue()
    wake = functools.partial(news.put, None)
    call.add_done_callback(lambda _: wake())
    with errand.interrupted_by(wake if makes_handles else call.cancel):
        news.get()
    if not call.done():
        with contextlib.suppress(grpc.FutureTimeoutError):
            call.exception(_GRACE_SECONDS)
        call.cancel()
    if not call.cancelled():
        return call.result()
    if makes_handles and (answer := _recover(start, method, request)) is not None:
        return answer
    raise CancelledError("the task was cancelled")


def _recover(start: _Start, method: str, request: Any) -> Any:
    """The answer that the server has kept for the request's id, or None."""
    first = next(request()) if callable(request) else request
    blank = type(first)()
    if method in _EXECUTING:
        request_id = blank.options.request_id = first.options.request_id
    else:
        request_id = blank.request_id = first.request_id
    if not request_id:
        return None
    time.sleep(_GRACE_SECONDS)
    deadline = time.monotonic() + _RECOVERY_SECONDS
    # A repeat of a request that has failed would do its work again. A blank one always fails, and its error says
    # whether the id has an answer.
    refusal = start(iter([blank]) if callable(request) else blank, deadline).exception()
    if refusal is None or from_rpc(refusal).reason != "REQUEST_ID_REUSED":
        return None
    repeat = start(request() if callable(request) else request, deadline)
    return None if repeat.exception() else repeat.result()
