"""Splits a CSV file into rows of cells, whatever separates them."""

from __future__ import annotations

import csv
import re
from pathlib import Path
from typing import NamedTuple

from eddy._command.failure import Failure
from eddy._command.numerals import DecimalMark, read_number

# The comma comes after those that are used because it is the decimal mark.
_SEPARATORS = "\t;|, "
_SAMPLE_LINES = 200
_BREAK = re.compile(f'[{_SEPARATORS}"]')
_QUOTED = re.compile(r'"[^"]*"')
# As NumPy writes them. A spreadsheet's #N/A is a value.
_COMMENT = re.compile(r"#(\s|$)")
# Excel's way of naming the separator.
_DECLARATION = re.compile(r'"?sep=(.)"?\n')


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(path: Path, mark: DecimalMark | None) -> tuple[list[Row], str | None]:
    """The rows but for comments, and their separator, or None if there is one column. A blank line has no cells."""
    # Numbers are ASCII, so a heading in another encoding does no harm.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise Failure(f'{path} is not text in UTF-8; save it as "CSV UTF-8"')
    declared = _DECLARATION.match(text)
    written = text.split("\n")
    lines = ["" if _COMMENT.match(line) or not line.strip(" ") else f"{line}\n" for line in written]
    if declared:
        lines[0] = ""
    separator = declared[1] if declared else _separator(lines, mark)
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator or "\0", skipinitialspace=True)
    rows, start = [], 1
    try:
        for cells in reader:
            if cells or not written[start - 1].strip():
                rows.append(Row(start, [cell.strip() for cell in cells]))
                if reader.line_num > start and "".join(lines[start - 1 : reader.line_num]).count('"') % 2:
                    raise Failure(f"{path}, line {start}: a quote is left open")
            start = reader.line_num + 1
    except csv.Error as error:
        raise Failure(f"{path}, line {start}: {error}; is a quote left open?") from None
    return rows, separator


def _separator(lines: list[str], mark: DecimalMark | None) -> str | None:
    """The first that most lines with numbers have. `csv.Sniffer` would take a decimal comma for one, or a digit."""
    last = [line for line in lines if line][-_SAMPLE_LINES:]
    with_numbers = [line for line in last if any(read_number(word) is not None for word in _BREAK.split(line))]
    sample = [_QUOTED.sub("q", line).strip(" \n") for line in with_numbers or last]
    for separator in _SEPARATORS:
        # At either end of a line, a tab is only space.
        having = [line for line in sample if separator in (line.strip() if separator == "\t" else line)]
        if separator == "," and mark == "comma" and not any('"' in line for line in with_numbers):
            continue
        if 2 * len(having) > len(sample):
            return separator
        # Between digits, neither is part of a number by default, since the other rows may merely be short.
        if separator in ("," if mark else ", ") and any(re.search(rf"\d{separator}\d", line) for line in having):
            return separator
    return "\t" if all("\t" in line for line in sample) else None
