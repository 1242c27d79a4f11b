"""Progress bars for uploads and downloads."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

# For less, a bar would only flicker.
_LONG_BYTES = 4 << 20


@contextlib.contextmanager
def transfer_bar(direction: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A `TransferWatcher` that draws on standard error, and leaves nothing behind."""
    if total is not None and total < _LONG_BYTES:
        yield lambda moved: None
        return
    columns = (f"{direction}ing", BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task(direction, total=total)
    # gRPC's thread may report once more after an upload was cancelled.
    lock, has_ended = threading.Lock(), False

    def report(moved: int) -> None:
        with lock:
            bar.update(task, completed=moved)
            if not has_ended and (total or moved) >= _LONG_BYTES:
                bar.start()

    try:
        report(0)
        yield report
    finally:
        with lock:
            has_ended = True
            if bar.live.is_started:
                bar.stop()
