"""Comprehensions whose length depends on data."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from eddy._conversion.frame import Frame
from eddy._conversion.iteration import traced_sequence
from eddy._conversion.lists import Items, TracedList, plain
from eddy._conversion.sequences import MOST_UNROLLED, Derived, TracedSequence
from eddy._tracing.tensor import Tensor


def unsized(value: Any) -> TracedSequence | None:
    """What is traced, and too long or too uncertain in length for Python to run over."""
    if (sequence := traced_sequence(value)) is None:
        return None
    return sequence if isinstance(count := sequence.length(), Tensor) or count > MOST_UNROLLED else None


def comprehend(iterable: Any, comprehension: Callable[[Any], Iterable[Any]]) -> Any:
    """`comprehension` is the user's, over any iterable in place of this one."""
    items: Any = []
    if (sequence := unsized(iterable)) is None:
        items = comprehension(iterable)
    else:
        Frame().each(sequence, True, lambda item: items.extend(comprehension((item,))), None)
    return TracedList(items).copy() if type(items) is list and Items in map(type, items) else items


def generate(iterable: Any, generator: Callable[[Any], Iterable[Any]]) -> Any:
    if type(items := comprehend(iterable, generator)) is not TracedList:
        return iter(items)
    return Derived(items.length, items.at, is_iterator=True)


def items_if(condition: Any, more: Callable[[], Any]) -> list[Any]:
    items: list[Any] = []
    Frame().branch(condition, lambda: items.extend(plain(more())), None)
    return items
