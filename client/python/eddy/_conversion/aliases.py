"""Containers that may or may not be one and the same, depending on data.

After `a = b if x > 0 else c`, a is a new list that has the items of one or the other. That is right for as long as none
of the three changes, so a change is an error, unless nothing else holds b or c.
"""

from __future__ import annotations

import contextlib
import contextvars
import sys
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eddy._conversion.heap import Contents, contents_of, same_contents
from eddy._conversion.origin import is_users
from eddy._conversion.snapshot import Snapshot, names_in
from eddy._tracing.source_location import type_error, user_location


class _Promise(NamedTuple):
    container: Any
    contents: Contents
    location: tuple[str, int]


@dataclass
class _Ledger:
    # By the id of a new container: it, and all that it may be, by id.
    stand_ins: dict[int, dict[int, Any]]
    promises: list[_Promise] = field(default_factory=list)
    # What the outermost function can reach. Its caller may hold any of it.
    outside: Sequence[object] = ()


_ledger: contextvars.ContextVar[_Ledger] = contextvars.ContextVar("eddy_aliases")


def _meanings(container: object) -> dict[int, Any]:
    return _ledger.get().stand_ins.get(id(container), {id(container): container})


def may_be_same(a: object, b: object) -> bool:
    return _ledger.get(None) is not None and not _meanings(a).keys().isdisjoint(_meanings(b))


def _held_by_callers() -> Iterator[tuple[str, object]]:
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        if is_users(frame.f_code):
            variables = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
            yield from (variables | {name: frame.f_globals.get(name) for name in names_in(frame.f_code)[0]}).items()
        frame = frame.f_back


def stand_for(made: Sequence[tuple[Any, Sequence[Any]]], roots: Sequence[object]) -> None:
    """Takes each new container with its originals, once they are in place. `roots` lead to those places."""
    ledger, location = _ledger.get(), user_location()
    for container, originals in made:
        inherited = {key: each for original in originals for key, each in _meanings(original).items()}
        ledger.stand_ins[id(container)] = inherited | {id(container): container}
    held = [("", each) for each in (*roots, *ledger.outside)]
    reachable = Snapshot([*held, *_held_by_callers()], has_checksums=False).entries
    for container, _ in made:
        twins = [
            each.thing
            for each in reachable.values()
            if each.thing is not container and may_be_same(each.thing, container)
        ]
        ledger.promises += [_Promise(each, contents_of(each), location) for each in [container, *twins] if twins]


@contextlib.contextmanager
def checked(*outside: object) -> Iterator[None]:
    """Goes around the outermost converted function, and each traced block, whose changes are undone after it."""
    outer = _ledger.get(None) or _Ledger({})
    token = _ledger.set(ledger := _Ledger(outer.stand_ins, [], (*outer.outside, *outside)))
    try:
        yield
    finally:
        _ledger.reset(token)
    for container, contents, location in ledger.promises:
        if not same_contents(contents_of(container), contents):
            kind = type(container).__name__
            message = f"data decides here which {kind} a variable holds, and one of them is later changed in place"
            raise type_error(f"{message}; make a new {kind} there, as with a + [x] or {{**d, key: x}}", at=location)
