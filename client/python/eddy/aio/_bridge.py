"""Has a thread make a blocking call, while a task waits for it and may cancel it."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from eddy._client.errand import Errand, current
from eddy._errors import ResourceExhaustedError
from eddy.aio._threads import Threads

_T = TypeVar("_T")

_threads = Threads()
# Those that were cancelled, until their threads have done with them.
_unwinding: set[_Delegated[Any]] = set()


def caller() -> object:
    """The running task. A call that is made outside any, as in `asyncio.run(loaded.run())`, is its thread's."""
    try:
        task = asyncio.current_task()
    except RuntimeError:
        task = None
    return task or threading.current_thread()


def perform(work: Callable[[], _T], on_cancel: Callable[[], object] | None = None) -> Coroutine[Any, Any, _T]:
    """The result of `work`, which starts when this is awaited. `on_cancel` must not block.

    The work counts as the present task's, since `gather`, `shield` and `wait_for` may await it in one of their own.
    """
    return _Delegated(caller(), work).outcome(on_cancel)


def waker(future: asyncio.Future[None]) -> Callable[[], None]:
    """A function with which any thread ends the future, unless that is cancelled or its loop is closed."""

    def end() -> None:
        if not future.done():
            future.set_result(None)

    def wake() -> None:
        with contextlib.suppress(RuntimeError):
            future.get_loop().call_soon_threadsafe(end)

    return wake


def wait_for_cancelled(transport: object, seconds: float) -> None:
    """Blocks until the cancelled calls on a transport have dropped their handles."""
    limit = time.monotonic() + seconds
    for errand in _unwinding.copy():
        if errand.transport is transport:
            errand.has_ended.wait(max(0, limit - time.monotonic()))


class _Delegated(Errand, Generic[_T]):
    """It keeps no argument or result longer than a blocking call would, since dropping one frees it on the server."""

    def __init__(self, caller: object, work: Callable[[], _T]) -> None:
        super().__init__(caller)
        self.has_ended = threading.Event()
        self._work = [work]
        self._result: list[_T] = []
        self._error: list[BaseException] = []

    async def outcome(self, on_cancel: Callable[[], object] | None) -> _T:
        ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        context, wake = contextvars.copy_context(), waker(ended)
        _threads.submit(lambda refusal: context.run(self._run, refusal, wake))
        try:
            await ended
        except BaseException:
            if on_cancel is not None:
                on_cancel()
            self.cancel()
            _unwinding.add(self)
            if self.has_ended.is_set():
                self._discard()
            raise
        if self._error:
            raise self._error.pop()
        return self._result.pop()

    def _run(self, refusal: RuntimeError | None, wake: Callable[[], None]) -> None:
        current.errand = self
        try:
            if refusal is not None:
                raise ResourceExhaustedError(f"this process has no thread for another call: {refusal}")
            self._result.append(self._work.pop()())
        except BaseException as error:
            self._error.append(error)
        current.errand = self.caller = None
        if self.is_cancelled:
            self._discard()
        self.has_ended.set()
        # The task may have been cancelled meanwhile, and not have seen the end.
        if self.is_cancelled:
            self._discard()
        wake()

    def _discard(self) -> None:
        self._result.clear()
        self._error.clear()
        _unwinding.discard(self)
