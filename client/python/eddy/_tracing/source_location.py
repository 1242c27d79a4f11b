"""Finds the user's line, for ops and for errors."""

import contextlib
import contextvars
import os
import sys
import traceback
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from eddy._errors import TraceError, TraceIndexError, TraceTypeError, TraceValueError

# An error may come from within NumPy, which has been given a tensor.
_PACKAGES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(np.__file__) + os.sep)
_E = TypeVar("_E", bound=TraceError)
_given: contextvars.ContextVar[tuple[str, int] | None] = contextvars.ContextVar("eddy_location", default=None)


@contextlib.contextmanager
def located_at(file: str, line: int) -> Iterator[None]:
    """For ops whose source is not running now: those of an imported model, or of another program."""
    token = _given.set((file, line))
    try:
        yield
    finally:
        _given.reset(token)


def user_location() -> tuple[str, int]:
    """The file and line of the innermost frame outside this package, unless `located_at` gives another."""
    if given := _given.get():
        return given
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_PACKAGES) and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def raised_at(error: BaseException) -> tuple[str, int]:
    """The file and line of the innermost frame of its traceback that is outside this package."""
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((place for place in reversed(places) if not place[0].startswith(_PACKAGES)), None) or user_location()


def _located(kind: type[_E], reason: str, message: str, op: str | None, at: tuple[str, int] | None = None) -> _E:
    file, line = at or user_location()
    return kind(f"{file}:{line}: {f'{op}: ' if op else ''}{message}", reason=reason, op=op, file=file, line=line)


def type_error(message: str, op: str | None = None, at: tuple[str, int] | None = None) -> TraceTypeError:
    return _located(TraceTypeError, "INVALID_PROGRAM", message, op, at)


def value_error(message: str, op: str | None = None) -> TraceValueError:
    return _located(TraceValueError, "INVALID_PROGRAM", message, op)


def shape_error(message: str, op: str | None = None) -> TraceValueError:
    return _located(TraceValueError, "SHAPE_MISMATCH", message, op)


def index_error(message: str, op: str | None = None) -> TraceIndexError:
    return _located(TraceIndexError, "INDEX_OUT_OF_RANGE", message, op)
