"""What a program's loop can run over: a length, and the item at a traced position."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from eddy._conversion.snapshot import Holder
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Size, Tensor, TracedNumber

# Up to this many trips, what could be a loop of the program may stay Python's, whose items can be of any types.
MOST_UNROLLED = 32


def as_number(size: Size) -> Size:
    return TracedNumber(size._value) if isinstance(size, Tensor) else size


class TracedSequence(Holder):
    __slots__ = ()

    @abc.abstractmethod
    def length(self) -> Size:
        """Now, since a loop may change the list that it runs over. That of an empty range may be negative."""

    @abc.abstractmethod
    def at(self, position: Size) -> Any: ...

    def _refuse(self, *_: object) -> NoReturn:
        raise type_error(
            "the length of this sequence depends on data, so Python cannot go through it or compare it. Use a `for` "
            "statement, a list comprehension, an index, eddy.stack or eddy.concat, in a function that is converted"
        )

    def __len__(self) -> int:
        length = self.length()
        return max(length, 0) if isinstance(length, int) else self._refuse()

    def __iter__(self) -> Iterator[Any]:
        return map(self.at, range(len(self)))

    __eq__ = __ne__ = _refuse


class Derived(TracedSequence):
    """What range gives; or enumerate, zip, reversed or a generator expression, which Python could go through once."""

    __slots__ = ("_at", "_length", "_uses_left")

    def __init__(self, length: Callable[[], Size], at: Callable[[Size], Any], is_iterator: bool = False) -> None:
        self._length, self._at, self._uses_left = length, at, 1 if is_iterator else math.inf

    def note_use(self) -> None:
        self._uses_left -= 1
        if self._uses_left < 0:
            raise type_error("this iterator runs over what is traced, so it can be used only once; make a list of it")

    def length(self) -> Size:
        return as_number(self._length())

    def at(self, position: Size) -> Any:
        return self._at(position)

    def _held(self) -> Iterable[tuple[str, object]]:
        return [("", self._at), ("", self._length)]
