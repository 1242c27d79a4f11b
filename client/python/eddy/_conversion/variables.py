"""Variables that have a value on only some paths, and the jumps that tell those paths apart."""

from __future__ import annotations

import enum
import types
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeAlias

from eddy._conversion.heap import VALUE, contents_of
from eddy._conversion.snapshot import Holder
from eddy._ops.elementwise import where
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import TracedNumber


class Jump(enum.IntEnum):
    """What has been cut short. Code runs only while it is NONE."""

    NONE = 0
    CONTINUE = 1
    BREAK = 2
    # A break that has left its loop, and has yet to pass the loop's `else`.
    BROKEN = 3
    RETURN = 4


Jumps: TypeAlias = frozenset[Jump]
RUNNING: Jumps = frozenset([Jump.NONE])


class Unset:
    """The value of a variable that has none that could be used. Only to read it is an error."""

    __slots__ = ("why",)

    def __init__(self, why: str) -> None:
        self.why = why

    def refuse(self, *_: object) -> NoReturn:
        raise type_error(self.why)

    __bool__ = __eq__ = __ne__ = refuse


class Partial(Unset, Holder):
    """A value that is good, except after some jumps. No code that runs ever sees one."""

    __slots__ = ("bad_after", "value")

    def __init__(self, value: Any, bad_after: Jumps, why: str) -> None:
        super().__init__(why)
        self.value, self.bad_after = value, bad_after

    def _held(self) -> Iterable[tuple[str, object]]:
        return [("", self.value)]


def partial(value: Any, bad_after: Jumps, possible: Jumps, why: str) -> Any:
    bad_after &= possible
    return Unset(why) if bad_after == possible else Partial(value, bad_after, why) if bad_after else value


class Variables(Holder):
    """Those of one call of a function.

    Attributes:
        jump: Holds a Jump's number, which may be traced.
        possible: The jumps that it may hold.
        result: Holds what is returned.
    """

    def __init__(self, mention: Callable[[], object] = lambda: ()) -> None:
        """`mention` is a closure over the variables."""
        self.own = dict(zip(mention.__code__.co_freevars, mention.__closure__ or (), strict=True))
        self.jump, self.result = types.CellType(), types.CellType()
        self.set_jump(Jump.NONE)

    def _held(self) -> Iterable[tuple[str, object]]:
        return [*self.own.items(), ("the jump", self.jump), ("the result", self.result)]

    def set_jump(self, jump: Jump) -> None:
        self.jump.cell_contents, self.possible = int(jump), frozenset([jump])

    def is_running(self) -> Any:
        return self.jump.cell_contents == int(Jump.NONE) if Jump.NONE in self.possible else False

    def narrow(self, possible: Jumps, rename: Callable[[Jump], Jump] = lambda jump: jump) -> None:
        """Takes it as known that the jump is one of these."""
        self.possible = possible
        if len(possible) == 1:
            self.set_jump(*possible)
        for cell in [*self.own.values(), self.result]:
            if isinstance(held := contents_of(cell).get(VALUE), Partial):
                cell.cell_contents = partial(held.value, frozenset(map(rename, held.bad_after)), possible, held.why)

    def replace_jump(self, old: Jump, new: Jump) -> None:
        if old in self.possible:
            possible, jump = self.possible - {old} | {new}, self.jump.cell_contents
            if len(possible) > 1:
                self.jump.cell_contents = TracedNumber(where(jump == int(old), int(new), jump)._value)
            self.narrow(possible, lambda each: new if each == old else each)
