"""Finds the user's line, for ops and for errors."""

import os
import sys
from typing import TypeVar

from eddy._errors import TraceError, TraceIndexError, TraceTypeError, TraceValueError

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_E = TypeVar("_E", bound=TraceError)


def user_location() -> tuple[str, int]:
    """The file and line of the innermost frame outside this package."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _located(kind: type[_E], reason: str, message: str, op: str | None) -> _E:
    file, line = user_location()
    return kind(f"{file}:{line}: {f'{op}: ' if op else ''}{message}", reason=reason, op=op, file=file, line=line)


def type_error(message: str, op: str | None = None) -> TraceTypeError:
    return _located(TraceTypeError, "INVALID_PROGRAM", message, op)


def value_error(message: str, op: str | None = None) -> TraceValueError:
    return _located(TraceValueError, "INVALID_PROGRAM", message, op)


def shape_error(message: str, op: str | None = None) -> TraceValueError:
    return _located(TraceValueError, "SHAPE_MISMATCH", message, op)


def index_error(message: str, op: str | None = None) -> TraceIndexError:
    return _located(TraceIndexError, "INDEX_OUT_OF_RANGE", message, op)
