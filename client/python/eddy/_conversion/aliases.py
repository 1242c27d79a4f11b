"""Containers that may or may not be one and the same, depending on data.

After `a = b if x > 0 else c`, a is a new list that has the items of one or the other. That is right for as long as none
of the three changes, so a change is an error.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from eddy._conversion.heap import Contents, contents_of, same_contents
from eddy._tracing.source_location import type_error, user_location


class _Promise(NamedTuple):
    container: Any
    contents: Contents
    name: str
    location: tuple[str, int]


_promises: contextvars.ContextVar[list[_Promise] | None] = contextvars.ContextVar("eddy_aliases", default=None)


def forbid_changes(name: str, containers: Sequence[Any]) -> None:
    if (promises := _promises.get()) is not None:
        location = user_location()
        promises += [_Promise(each, contents_of(each), name, location) for each in containers]


@contextlib.contextmanager
def checked() -> Iterator[None]:
    """Goes around the outermost converted function, and each traced block, whose changes are undone after it."""
    promises: list[_Promise] = []
    token = _promises.set(promises)
    try:
        yield
    finally:
        _promises.reset(token)
    for container, contents, name, location in promises:
        if not same_contents(contents_of(container), contents):
            kind = type(container).__name__
            message = f"from here on, which {kind} {name} is depends on data, and one of them is later changed in place"
            raise type_error(f"{message}; make a new {kind} there, as with a + [x] or {{**d, key: x}}", at=location)
