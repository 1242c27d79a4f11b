"""What people read. Names and messages may come from other users, so all text is escaped here, and none is markup."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import click
import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from eddy._client.host_values import HostValue
from eddy._dtypes import Array, as_dtype, bfloat16
from eddy._specs import ArraySpec, Spec, shape_and_depth

# A table that goes to a file or a pipe keeps each row on one line.
_UNBOUNDED_WIDTH = 1_000_000
_LINE_WIDTH = 120
# How many elements are shown at each end of a long array.
_EDGE = 3


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(*lines: str) -> None:
    click.echo("\n".join(map(printable, lines)))


def complain(*lines: str) -> None:
    click.echo("eddy: " + "\n".join(map(printable, lines)), err=True)


def warn(message: str) -> None:
    complain(f"warning: {message}")


def shows_progress() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNBOUNDED_WIDTH)
    # On a closed pipe rich would exit by itself, with the status of a failure.
    with console.capture() as capture:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()))


def show_value(label: str, value: HostValue) -> None:
    """With every digit that matters, but only the corners of what is large."""
    say(*_lines(label, value))


def _lines(label: str, value: HostValue) -> list[str]:
    if value is None:
        return [f"{label}: absent"]
    if isinstance(value, np.ndarray):
        start, rows = f"{label}: {as_dtype(value.dtype)}{list(value.shape)} =", _elements(value).splitlines()
        return [f"{start} {rows[0]}"] if len(rows) == 1 else [start, *(f"  {row}".rstrip() for row in rows)]
    lines = [f"{label}: array of {len(value)}"]
    for i, element in enumerate(value):
        if min(i, len(value) - 1 - i) < _EDGE or len(value) <= 4 * _EDGE:
            lines += (f"  {line}" for line in _lines(str(i), element))
        elif i == _EDGE:
            lines.append("  ...")
    return lines


def _elements(array: Array) -> str:
    def written(number: np.generic) -> str:
        return str(np.float32(number) if array.dtype == bfloat16.dtype else number).lower()

    return np.array2string(array, _LINE_WIDTH, separator=", ", formatter={"all": written}, edgeitems=_EDGE)


def type_text(spec: Spec | ArraySpec) -> str:
    """As in the text form."""
    shape, depth = shape_and_depth(spec)
    sizes = ", ".join("?" if size is None else str(size) for size in shape)
    return f"{'array<' * depth}{spec.dtype}[{sizes}]{'>' * depth}"


def time_text(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
