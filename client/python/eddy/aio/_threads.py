"""A thread for each call in progress. Their number has no bound, so that no call waits for another's thread."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable
from typing import TypeAlias

# It is given None, or else the reason why there is no thread to spare, and must then return without waiting.
Work: TypeAlias = Callable[[RuntimeError | None], None]

_MOST_IDLE = 32


class Threads:
    """One thread is always idle. Whichever takes the work starts the next, since starting a thread waits for it.

    `ThreadPoolExecutor` starts its threads from the event loop, keeps them all, and holds up Python's exit for them.
    """

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._inbox: queue.SimpleQueue[Work] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._has_started = False
        self._idle = 0

    def submit(self, work: Work) -> None:
        if not self._has_started:
            with self._lock:
                if not self._has_started:
                    self._add()
                    self._has_started = True
        self._inbox.put(work)

    def _add(self) -> None:
        threading.Thread(target=self._serve, name="eddy aio", daemon=True).start()
        self._idle += 1

    def _serve(self) -> None:
        while True:
            self._do(self._inbox.get())
            with self._lock:
                if self._idle >= _MOST_IDLE:
                    return
                self._idle += 1

    def _do(self, work: Work) -> None:
        refusal = None
        with self._lock:
            self._idle -= 1
            if not self._idle:
                try:
                    self._add()
                except RuntimeError as error:
                    refusal = error
        work(refusal)
