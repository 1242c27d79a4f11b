"""Finds the header, the columns and the numbers of a CSV file. Where it can be read in two ways, this says so."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from eddy._client.arguments import listing
from eddy._command.conversion import Numbers, fitted_shape
from eddy._command.csv_rows import Row, read_rows
from eddy._command.failure import Failure
from eddy._command.numerals import DecimalMark, quoted, read_number
from eddy._command.terminal import counted, warn
from eddy._dtypes import Kind
from eddy._specs import Spec

_MISSING = re.compile(r"n/?a|null|none|missing|#[a-z/0]+[!?]?|[-?.]*", re.IGNORECASE)
# A value with a slip, a unit or a currency is no heading, and must not be dropped as one.
_HEADING = re.compile(r"[\W_]*[^\W\d_]|[#%]$")
_SPLIT_DECIMAL = re.compile(r"[+-]?\d+(,\d+([eE][+-]?\d+)?)?")
_COMMA_HINT = "if its commas are decimal marks, pass --decimal comma"


@dataclass(frozen=True)
class CsvSettings:
    """What the user has said about the files. None leaves it to their content."""

    mark: DecimalMark | None = None
    header: bool | None = None


class CsvTable:
    """Only the columns that are asked for need to hold numbers.

    Attributes:
        names: The heading of each column, or none.
    """

    def __init__(self, path: Path, settings: CsvSettings) -> None:
        self._path, self._settings = path, settings
        rows, self._separator = read_rows(path, settings.mark)
        filled = [row for row in rows if any(row.cells)]
        start = self._first_data_row(filled)
        self._rows = filled[start:]
        if not self._rows:
            raise Failure(
                f"{path} holds no numbers" + (f"; it starts with {quoted(filled[0].cells[0])}" if filled else "")
            )
        if start > 1:
            warn(f"{path}: all before line {self._rows[0].line} is taken for a title and a header")
        self.names = filled[start - 1].cells if start else []
        self._columns = self._used_columns(filled[max(0, start - 1) :])
        self._warn_of_gaps(rows, filled[start - 1].line if start else 0)

    def numbers(self, spec: Spec, chosen: Collection[str] = ()) -> Numbers:
        """The columns with these headings, or else all, as a matrix."""
        columns = [self._column(name) for name in chosen] or self._without_row_numbers()
        shape = (len(self._rows), len(columns))
        if self._may_be_one_column() and spec.dtype._kind == Kind.FLOAT and fitted_shape((shape[0], 1), spec):
            doubt = f"{self._path}, line {self._rows[0].line}: {quoted(','.join(self._rows[0].cells))} is two columns"
            if not fitted_shape(shape, spec):
                raise Failure(f"{doubt}, but one is needed; {_COMMA_HINT}")
            warn(f"{doubt}; {_COMMA_HINT}, and otherwise --decimal point")
        if self.names and len(spec.shape) == 1 and min(shape) > 1:
            headings = listing(self.names[i] for i in columns)
            raise Failure(f"{self._path} has the columns {headings}; choose one for a vector, as {self._path}:COLUMN")

        def place(index: tuple[int, ...]) -> str:
            return f"{self._path}, line {self._rows[index[0]].line}, column {columns[index[1]] + 1}"

        cells = [row.cells[i] if i < len(row.cells) else "" for row in self._rows for i in columns]
        try:
            values = self._parsed(cells)
        except _BadCell as bad:
            raise Failure(f"{place(divmod(bad.position, len(columns)))}: {bad}") from None
        return Numbers(np.array(values, object).reshape(shape), str(self._path), place)

    def _warn_of_gaps(self, rows: list[Row], header_line: int) -> None:
        """In a single column, a missing value looks like a blank line."""
        for row in rows:
            is_gap = not any(row.cells) and (row.cells or len(self._columns) == 1)
            if is_gap and header_line < row.line < self._rows[-1].line:
                warn(f"{self._path}, line {row.line}: empty rows are left out; write nan for a missing float")
                return

    def _first_data_row(self, rows: list[Row]) -> int:
        if self._settings.header is False or not rows:
            return 0
        start = next((i for i, row in enumerate(rows) if not _is_header(row.cells)), len(rows))
        if self._settings.header:
            return start or 1
        first = rows[0].cells
        if start == 1 and len(first) == 1 and any(map(_is_number, first[0].split())):
            doubt = f"{quoted(first[0])} may be a heading or a faulty value"
            raise Failure(f"{self._path}, line {rows[0].line}: {doubt}; correct it, or pass --header")
        if len(rows) > 1 and len(first) > 1 and first[1:] == [str(i) for i in range(len(first) - 1)] and not first[0]:
            return 1
        if len(rows) > 1 and len(first) > 1 and first == [str(i) for i in range(len(first))]:
            doubt = f"{self._path}, line {rows[0].line}: 0, 1 and so on may be the header that pandas writes"
            if any("." in cell or "," in cell for cell in rows[1].cells):
                raise Failure(f"{doubt}; pass --header or --no-header")
            warn(f"{doubt}, but is read as data; pass --header or --no-header")
        return start

    def _used_columns(self, rows: list[Row]) -> list[int]:
        """Spreadsheets add columns that are wholly empty."""
        used = sorted({i for row in rows for i, cell in enumerate(row.cells) if cell})
        for row in rows[1:]:
            lengths = len(rows[0].cells), len(row.cells)
            if lengths[0] != lengths[1] and min(lengths) <= used[-1]:
                problem = f"it has {counted(lengths[1], 'cell')}, but line {rows[0].line} has {lengths[0]}"
                hint = f"; {_COMMA_HINT}" if self._separator == "," and sorted(lengths) == [1, 2] else ""
                raise Failure(f"{self._path}, line {row.line}: {problem}{hint}")
        if gaps := sorted(set(range(used[-1])) - set(used)):
            warn(f"{self._path}: column {gaps[0] + 1} is empty, and is left out")
        return used

    def _column(self, name: str) -> int:
        if self.names.count(name) > 1:
            raise Failure(f"{self._path} has more than one column {name!r}")
        if name not in self.names:
            known = f"its columns are {listing(filter(None, self.names))}" if self.names else "it has no header"
            raise Failure(f"{self._path} has no column {name!r}; {known}")
        return self.names.index(name)

    def _without_row_numbers(self) -> list[int]:
        """pandas and R write them as a first column without a heading."""
        first, *others = self._columns
        if not self.names or self.names[first] not in ("", "Unnamed: 0") or not others:
            return self._columns
        labels = [row.cells[first] for row in self._rows]
        if any(labels == [str(i + base) for i in range(len(labels))] for base in (0, 1)):
            return others
        raise Failure(
            f"{self._path}: column {first + 1} has no heading, so it may be data or the labels of the rows; "
            f"give it one, or choose columns as {self._path}:A,B"
        )

    def _may_be_one_column(self) -> bool:
        if self._separator != "," or self._settings.mark or self.names or len(self._columns) != 2:
            return False
        return all(_SPLIT_DECIMAL.fullmatch(",".join(row.cells)) for row in self._rows)

    def _parsed(self, cells: list[str]) -> list[Decimal | None]:
        """With the one decimal mark that suits every cell."""
        mark = self._settings.mark
        if mark is None and self._separator != ";" and not any("," in cell for cell in cells):
            mark = "point"
        marks: list[DecimalMark] = [mark] if mark else ["point", "comma"]
        readings = [[read_number(cell, each) for cell in cells] for each in marks]
        gaps = [next((i for i, x in enumerate(reading) if x is None), None) for reading in readings]
        whole = [reading for reading, gap in zip(readings, gaps, strict=True) if gap is None]
        if not whole:
            position = max(gap or 0 for gap in gaps)
            raise _BadCell(position, self._diagnosis(cells[position]))
        for i, (a, b) in enumerate(zip(*whole, strict=True) if len(whole) == 2 else ()):
            if str(a) != str(b):
                raise _BadCell(i, f"{cells[i]!r} is {a} with --decimal point, and {b} with --decimal comma; pass one")
        return whole[0]

    def _diagnosis(self, cell: str) -> str:
        if _MISSING.fullmatch(cell):
            return f"{f'{cell!r} is not a number' if cell else 'the cell is empty'}; write nan for a missing float"
        if _is_number(cell):
            source = f"--decimal {self._settings.mark}" if self._settings.mark else "the cells before it"
            return f"{quoted(cell)} has another decimal mark than {source}"
        problem = f"{quoted(cell)} is not a number such as -1.5e3; correct it"
        if len(self.names) > 1:
            return f"{problem}, or choose other columns as {self._path}:A,B"
        is_first = not self.names and cell in self._rows[0].cells
        return f"{problem}, or if this row is a header, pass --header" if is_first else problem


class _BadCell(Exception):
    def __init__(self, position: int, problem: str) -> None:
        super().__init__(problem)
        self.position = position


def _is_number(cell: str) -> bool:
    return read_number(cell, "point") is not None or read_number(cell, "comma") is not None


def _is_header(cells: list[str]) -> bool:
    words = [cell for cell in cells if not _MISSING.fullmatch(cell)]
    return any(map(_HEADING.match, words)) and not any(map(_is_number, words))
