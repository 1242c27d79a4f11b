"""Runs a converted function's statements: in Python while their conditions are Python's, and else into the program."""

from __future__ import annotations

import itertools
import types
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeAlias

from eddy._conversion import regions
from eddy._conversion.iteration import traced_range, traced_sequence
from eddy._conversion.lists import is_traced_list
from eddy._conversion.regions import Block
from eddy._conversion.sequences import MOST_UNROLLED, TracedSequence
from eddy._conversion.snapshot import Holder
from eddy._conversion.variables import RUNNING, Jump, Variables
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Tensor

Body: TypeAlias = Callable[[Any], object]

_MOST_GUARDED = 1000


class _Test(Holder):
    """A `while`'s condition, which notes whether it has ever been anything but true."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function, self.may_fail = function, False

    def _held(self) -> Iterable[tuple[str, object]]:
        return [("", self._function)]

    def __call__(self) -> Any:
        verdict = self._function()
        self.may_fail |= verdict is not True
        return verdict


class Frame(Variables):
    def run(self, body: Block) -> Any:
        body()
        self.proceed(lambda: self.returns(None))
        return self.result.cell_contents

    def returns(self, value: Any) -> None:
        self.result.cell_contents = value
        self.set_jump(Jump.RETURN)

    def breaks(self) -> None:
        self.set_jump(Jump.BREAK)

    def continues(self) -> None:
        self.set_jump(Jump.CONTINUE)

    def branch(self, condition: Any, if_true: Block, if_false: Block | None) -> None:
        if isinstance(condition, Tensor):
            regions.branch(condition, [if_true, if_false or (lambda: None)], self)
        elif block := if_true if condition else if_false:
            block()

    def proceed(self, block: Block) -> None:
        """Runs it on the paths that have not jumped."""
        if not isinstance(is_running := self.is_running(), Tensor):
            return self.branch(is_running, block, None)
        jumps = self.possible - RUNNING

        def run() -> None:
            self.narrow(RUNNING)
            block()

        return self.branch(is_running, run, lambda: self.narrow(jumps))

    def require_known_jump(self, clause: str) -> Jump:
        if len(self.possible) > 1:
            message = f"a return, break or continue that depends on data cannot pass through `{clause}`"
            raise type_error(f"{message}; move it out of the `try`")
        return min(self.possible)

    def regardless(self, block: Block) -> None:
        """Runs a `finally`."""
        pending = self.require_known_jump("finally")
        self.set_jump(Jump.NONE)
        block()
        self.replace_jump(Jump.NONE, pending)

    def _trip(self, body: Callable[..., object], *item: Any) -> None:
        body(*item)
        self.replace_jump(Jump.CONTINUE, Jump.NONE)

    def _end_loop(self, otherwise: Block | None) -> None:
        # A break in the `else` is one of an outer loop.
        if otherwise is not None:
            self.replace_jump(Jump.BREAK, Jump.BROKEN)
            self.proceed(otherwise)
        self.replace_jump(Jump.BREAK if otherwise is None else Jump.BROKEN, Jump.NONE)

    def repeat(self, condition: Callable[[], Any], body: Block, otherwise: Block | None) -> None:
        # The condition may have effects, so it ends each trip, and the loop carries its verdict.
        test, verdict = _Test(condition), types.CellType()

        def evaluate() -> None:
            verdict.cell_contents = test()

        def decide() -> None:
            verdict.cell_contents = False
            self.proceed(evaluate)

        def step() -> None:
            self._trip(body)
            decide()

        decide()
        while verdict.cell_contents is True:
            step()
        if verdict.cell_contents is not False:
            regions.loop(lambda: verdict.cell_contents, step, self)
            if not test.may_fail:
                self.narrow(self.possible - RUNNING)
        self._end_loop(otherwise)

    def each(self, iterable: Any, is_temporary: bool, body: Body, otherwise: Block | None) -> None:
        if (sequence := traced_sequence(iterable)) is not None:
            self._each_traced(sequence, body)
        else:
            self._each_in_python(iterable, is_temporary, body)
        self._end_loop(otherwise)

    def _each_traced(self, sequence: TracedSequence, body: Body) -> None:
        position = 0

        def more() -> Any:
            is_within, is_running = position < sequence.length(), self.is_running()
            return is_within if is_running is True else is_within & is_running

        def step() -> None:
            nonlocal position
            item, position = sequence.at(position), position + 1
            self._trip(body, item)

        regions.loop(more, step, self)

    def _each_in_python(self, iterable: Any, is_temporary: bool, body: Body) -> None:
        guarded = itertools.count(1)
        for done, item in enumerate(iterable):
            if self.possible != RUNNING:
                if isinstance(iterable, range) and len(rest := iterable[done:]) > MOST_UNROLLED:
                    return self._each_traced(traced_range(rest.start, rest.stop, rest.step), body)
                may_be_seen = isinstance(iterable, Generator) or (isinstance(iterable, Iterator) and not is_temporary)
                if may_be_seen or next(guarded) > _MOST_GUARDED:
                    raise type_error(
                        "where this loop ends depends on data, so it cannot run over a generator, an iterator that is "
                        f"used again, or more than {_MOST_GUARDED} Python values; use a list, a range or a tensor"
                    )
            self.proceed(lambda: self._trip(body, item))  # noqa: B023
            if is_traced_list(iterable):
                raise type_error("this loop changes the length of the list that it runs over; use `while` and an index")
            if Jump.NONE not in self.possible:
                break
        return None
