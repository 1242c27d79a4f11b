"""Assertions, exceptions and messages in converted code."""

from __future__ import annotations

import contextlib
import contextvars
import re
import sys
from collections.abc import Callable
from typing import Any

from eddy._conversion.frame import Frame
from eddy._conversion.regions import ESCAPED, RAISED
from eddy._conversion.variables import Jump
from eddy._errors import TraceError
from eddy._ops.control_flow import check
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Tensor

# A TypeError that names one of these would not have happened to the value that it stands for.
_STAND_INS = re.compile(r"'(Tensor|TracedNumber|TracedList|ListArgument|Derived)'")
_in_message: contextvars.ContextVar[bool] = contextvars.ContextVar("eddy_message", default=False)


def message(make: Callable[[], Any]) -> Any:
    """Evaluates what is only for people to read."""
    token = _in_message.set(True)
    try:
        return make()
    finally:
        _in_message.reset(token)


def formatted(value: Any) -> Any:
    if isinstance(value, Tensor) and not _in_message.get():
        raise type_error("text cannot be made of what depends on data; index a list, or see the value with eddy.emit")
    return value


def assertion(condition: Any, text: str, words: Callable[[], object] | None) -> bool:
    if isinstance(condition, Tensor):
        check(condition, f"assertion failed: {message(words) if words else text}")
    elif not condition:
        raise AssertionError(*[message(words)] if words else ())
    return True


def raised(error: Any) -> Any:
    error = error() if isinstance(error, type) else error
    if isinstance(error, BaseException):
        vars(error)[RAISED] = True
    return error


def _require_catchable(error: BaseException | None) -> None:
    """A handler would otherwise run on all paths for what has happened on some."""
    if isinstance(error, TraceError) or (isinstance(error, TypeError) and _STAND_INS.search(str(error))):
        raise error
    if hasattr(error, ESCAPED):
        origin = f"this {type(error).__name__} comes from a branch or a loop that depends on data"
        raise type_error(f"{origin}, and a program cannot catch it; test for its cause with `if`") from error


class Suppress(contextlib.suppress):
    def __exit__(self, *facts: Any) -> bool:
        if is_suppressed := bool(super().__exit__(*facts)):
            _require_catchable(facts[1])
        return is_suppressed


def caught(frame: Frame | None) -> None:
    """Starts each `except`."""
    _require_catchable(sys.exception())
    if frame is not None:
        frame.require_known_jump("except")
        frame.set_jump(Jump.NONE)
