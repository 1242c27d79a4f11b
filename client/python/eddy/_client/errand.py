"""Lets the blocking client work for an asyncio task: wherever it waits, the task can interrupt it."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from eddy._errors import CancelledError


class Errand:
    """One call of the user's, which a thread makes for a task.

    Attributes:
        caller: The task, which has the profile and the trails that would otherwise be the thread's.
        transport: The one that it has used, if any.
        is_cancelled: Whether the task has given up on it.
    """

    def __init__(self, caller: object) -> None:
        self.caller = caller
        self.transport: object = None
        self.is_cancelled = False
        self._interrupt: Callable[[], object] | None = None

    def cancel(self) -> None:
        """Does not wait."""
        self.is_cancelled = True
        if (interrupt := self._interrupt) is not None:
            interrupt()

    def check(self) -> None:
        if self.is_cancelled:
            raise CancelledError("the task was cancelled")

    @contextlib.contextmanager
    def interrupted_by(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """For a wait that `interrupt` ends. That must not block, and may be called twice, or just after the wait."""
        self._interrupt = interrupt
        try:
            if self.is_cancelled:
                interrupt()
            yield
        finally:
            self._interrupt = None


class _Current(threading.local):
    errand: Errand | None = None


current = _Current()


def check_errand() -> None:
    """Raises if this thread works for a task that was cancelled."""
    if current.errand is not None:
        current.errand.check()


def interrupted_by(interrupt: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
    """`Errand.interrupted_by`, if this thread has an errand."""
    return contextlib.nullcontext() if current.errand is None else current.errand.interrupted_by(interrupt)


def pause(seconds: float) -> None:
    """A sleep that the cancellation of this thread's errand ends, with an error."""
    if current.errand is None:
        time.sleep(seconds)
        return
    woken = threading.Event()
    with current.errand.interrupted_by(woken.set):
        woken.wait(seconds)
    current.errand.check()
