"""The functions that users pass to Eddy's, which are converted if the call comes from within `eddy.function`."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

Converter: TypeAlias = Callable[[Any, bool], Any]
_converter: contextvars.ContextVar[Converter | None] = contextvars.ContextVar("eddy_converter", default=None)


def is_converting() -> bool:
    return _converter.get() is not None


@contextlib.contextmanager
def converting(converter: Converter) -> Iterator[None]:
    token = _converter.set(converter)
    try:
        yield
    finally:
        _converter.reset(token)


def callback(function: Callable[..., Any], runs_once: bool = False) -> Callable[..., Any]:
    """What to call in its place. `runs_once` says that the program runs it as often as it is traced."""
    converter = _converter.get()
    return function if converter is None else converter(function, runs_once)
