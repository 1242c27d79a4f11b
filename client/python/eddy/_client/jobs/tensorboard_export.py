"""A job's events as a TensorBoard run.

A job has one file of events, which only grows. A bookmark beside it has the last cursor and the file's length up to
there, so an export goes on where the last one stopped, even if that was killed.
"""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from eddy._client.jobs.events import EvaluationEvent, JobEvent, RestoreEvent, StepEvent
from eddy._client.jobs.link import Link
from eddy._client.jobs.watch import Watch
from eddy._client.transport import Deadline

try:
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.summary.writer.record_writer import RecordWriter
except ImportError as error:
    raise ImportError("exporting to TensorBoard needs its package: pip install tensorboard") from error


def export(link: Link, folder: Path, follow: bool, deadline: Deadline) -> None:
    created = link.status(deadline).create_time.timestamp()
    # TensorBoard reads the files that have "tfevents" in their names, in the order of those.
    path, bookmark = folder / f"events.out.tfevents.{created:.6f}.eddy", folder / f"bookmark.{created:.6f}.eddy"
    folder.mkdir(parents=True, exist_ok=True)
    cursor, length = _read_bookmark(bookmark, path)
    with path.open("ab") as file, Watch(link, cursor, follow, deadline) as events:
        file.truncate(length)
        writer = RecordWriter(file)
        if not length:
            writer.write(Event(wall_time=created, file_version="brain.Event:2").SerializeToString())
            writer.write(_start(created, 0).SerializeToString())
        for event in events:
            if (record := _record(event)) is not None:
                writer.write(record.SerializeToString())
            if not events.pending:
                file.flush()
                _write_bookmark(bookmark, event.cursor, path.stat().st_size)


def _read_bookmark(bookmark: Path, path: Path) -> tuple[int, int]:
    with contextlib.suppress(FileNotFoundError, ValueError):
        cursor, length = map(int, bookmark.read_text().split())
        if length <= path.stat().st_size:
            return cursor, length
    return 0, 0


def _write_bookmark(bookmark: Path, cursor: int, length: int) -> None:
    draft = bookmark.with_suffix(".draft")
    draft.write_text(f"{cursor} {length}\n")
    draft.replace(bookmark)


def _start(time: float, step: int) -> Any:
    """After the first of these, each makes TensorBoard drop the points from its step on."""
    return Event(wall_time=time, step=step, session_log=SessionLog(status=SessionLog.START))


def _record(event: JobEvent) -> Any:
    if isinstance(event, RestoreEvent):
        return _start(event.time.timestamp(), event.step + 1)
    if not isinstance(event, StepEvent | EvaluationEvent):
        return None
    group = "train" if isinstance(event, StepEvent) else "evaluation"
    scalars: dict[str, float | None] = {f"{group}/{name}": value for name, value in event.metrics.items()}
    scalars[f"{group}/loss"] = event.loss
    if isinstance(event, StepEvent):
        scalars["optimizer/learning_rate"] = event.learning_rate
        scalars["optimizer/gradient_norm"] = event.gradient_norm
        scalars["optimizer/skipped"] = event.skipped
    values = [{"tag": tag, "simple_value": float(value)} for tag, value in scalars.items() if value is not None]
    return Event(wall_time=event.time.timestamp(), step=event.step, summary={"value": values})
