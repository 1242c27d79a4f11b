"""Where a call's time and memory went."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from eddy.v1 import service_pb2


@dataclass(frozen=True)
class ProfileRow:
    """One op as the server planned it. Its figures leave out those of the ops within it that have rows of their own.

    Attributes:
        phase: "run", "forward" or "backward".
        op: Its name. For ops that were fused, their names joined by "+".
        origin: The op in the user's program that it derives from.
        file: The source file that made that op, or None.
        line: The line in that file, or None.
        calls: How often it ran.
        seconds: The time of all those runs.
        allocated_bytes: What they allocated, whether or not it was soon freed.
    """

    phase: str
    op: str
    origin: str
    file: str | None
    line: int | None
    calls: int
    seconds: float
    allocated_bytes: int


def _place(row: ProfileRow) -> str:
    return f"{row.file}:{row.line}" if row.file and row.line else row.file or "(no source)"


_GROUPINGS: dict[str, Callable[[ProfileRow], str]] = {"line": _place, "op": lambda row: row.op}


class Profile:
    """The time and memory of one call with `profile=True`. Printing it shows a table by source line and one by op.

    Attributes:
        rows: One for each op that ran, slowest first.
        rows_left_out: How many more, all quicker than these, did not fit in the response.
    """

    def __init__(self, message: service_pb2.Profile) -> None:
        self._message = message
        self.rows = [
            ProfileRow(
                r.phase, r.op, r.origin, r.file or None, r.line or None, r.calls, r.nanoseconds / 1e9, r.allocated_bytes
            )
            for r in message.rows
        ]
        self.rows_left_out = message.rows_left_out

    @property
    def seconds(self) -> float:
        """The time of all the rows."""
        return sum(row.seconds for row in self.rows)

    def table(self, by: Literal["line", "op"] = "line", limit: int | None = 20) -> str:
        """Time, share, calls and allocated bytes, summed by source line or by op, slowest first.

        What is beyond the first `limit` entries is summed in one more. None shows them all.
        """
        if by not in ("line", "op"):
            raise ValueError(f"by must be 'line' or 'op', but is {by!r}")
        if limit is not None and (not isinstance(limit, int) or limit < 0):
            raise ValueError(f"limit must be None or an int from 0 up, but is {limit!r}")
        groups: dict[str, list[ProfileRow]] = {}
        for row in self.rows:
            groups.setdefault(_GROUPINGS[by](row), []).append(row)
        entries = sorted(groups.items(), key=lambda entry: -sum(row.seconds for row in entry[1]))
        if limit is not None and (rest := entries[limit:]):
            entries[limit:] = [(f"({len(rest)} more)", [row for _, rows in rest for row in rows])]

        total, cells = self.seconds or 1, [["ms", "share", "calls", "bytes", by]]
        for label, rows in [*entries, ("total", self.rows)]:
            seconds = sum(row.seconds for row in rows)
            calls, allocated = sum(row.calls for row in rows), sum(row.allocated_bytes for row in rows)
            cells.append([f"{1e3 * seconds:,.3f}", f"{seconds / total:.1%}", f"{calls:,}", f"{allocated:,}", label])
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join([*map(str.rjust, line[:-1], widths), line[-1]]) for line in cells]
        if self.rows_left_out:
            lines.append(f"The {self.rows_left_out:,} quickest ops are left out.")
        return "\n".join(lines)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a timeline in Chrome's trace-event JSON, which ui.perfetto.dev opens.

        It has the first 10,000 runs of ops in each phase, and some later ones that are long.
        """
        events: list[dict[str, object]] = [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "eddyd"}}]
        # A viewer nests a span in the one before it, and the server lists them as they end.
        for span in sorted(self._message.spans, key=lambda span: (span.start_nanoseconds, -span.nanoseconds)):
            row = self.rows[span.row]
            timing = {"ts": span.start_nanoseconds / 1e3, "dur": span.nanoseconds / 1e3}
            details = {"origin": row.origin, "file": row.file, "line": row.line}
            events.append({"ph": "X", "name": row.op, "cat": row.phase, "pid": 1, "tid": 1, **timing, "args": details})
        notes = {"spans_left_out": self._message.spans_left_out}
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events, "displayTimeUnit": "ns", "otherData": notes}, file, ensure_ascii=False)

    def __str__(self) -> str:
        return f"{self.table('line')}\n\n{self.table('op')}"

    def __repr__(self) -> str:
        return f"<eddy.Profile of {len(self.rows)} ops, {1e3 * self.seconds:.3f} ms>"
