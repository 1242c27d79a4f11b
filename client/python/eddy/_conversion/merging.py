"""Brings together what several paths have made of Python's variables and objects."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from eddy._conversion import aliases
from eddy._conversion.forms import UNREAD, Form, Group, Path, Unifier, Unpacker, pack, types_of
from eddy._conversion.heap import VALUE, Contents, is_variable, overwrite
from eddy._conversion.leaves import MismatchError
from eddy._conversion.snapshot import Entry, Snapshot
from eddy._conversion.variables import Jump, Jumps, Partial, Unset, Variables, partial
from eddy._tracing.graph import Value
from eddy._tracing.source_location import type_error, user_location
from eddy._tracing.value_type import ValueType


class Outcome(Path):
    def __init__(self, snapshot: Snapshot, changes: dict[int, Contents], possible: Jumps) -> None:
        super().__init__(snapshot, changes)
        self.possible = possible


class Wording(NamedTuple):
    unset: str
    mismatch: str


OF_BRANCHES = Wording(
    "{name} is set on only one side of the branch at line {line}; give it a value before that, or on both sides",
    "{name} is {first} on one side of the branch at line {line}, and {second} on the other; {advice}",
)
OF_LOOPS = Wording(
    "{name} has no value unless the loop at line {line} has made a trip; give it one before the loop",
    "{name} starts the loop at line {line} as {first}, and a trip makes it {second}; {advice}",
)
_OF_RESULTS = "the function returns {first} on one path, and {second} on another; {advice}"


class _Slot(NamedTuple):
    """A variable, or a container that is changed in place. It has no form if no path can use it."""

    form: Form | None
    bad_after: Jumps = frozenset()
    why: str = ""


class Merge:
    """Its values, in the order of `types`, are the results of a branch or the state of a loop."""

    def __init__(
        self,
        snapshot: Snapshot,
        variables: Variables,
        outcomes: Sequence[Outcome],
        wording: Wording,
        is_thorough: bool = False,
    ) -> None:
        self._snapshot, self._variables, self._wording = snapshot, variables, wording
        self._unifier, self._line = Unifier(snapshot, is_thorough), user_location()[1]
        self._own = set(map(id, variables.own.values()))
        self.possible: Jumps = frozenset().union(*(outcome.possible for outcome in outcomes))
        changed = {key for outcome in outcomes for key in outcome.changes}
        self._slots = {
            key: (self._variable if is_variable(entry.thing) else self._container)(entry, outcomes)
            for key, entry in snapshot.entries.items()
            if key in changed
        }

    def _says(self, text: str, entry: Entry, error: MismatchError | None = None) -> str:
        return text.format(name=f"`{entry.name}`", line=self._line, **(vars(error) if error else {}))

    def _container(self, entry: Entry, outcomes: Sequence[Outcome]) -> _Slot:
        try:
            return _Slot(self._unifier.contents([entry.thing] * len(outcomes), outcomes))
        except MismatchError as error:
            raise type_error(self._says(self._wording.mismatch, entry, error)) from None

    def _variable(self, entry: Entry, outcomes: Sequence[Outcome]) -> _Slot:
        is_result, is_own = entry.thing is self._variables.result, id(entry.thing) in self._own
        # Nobody reads a function's variables once it has returned.
        bad_after, why = frozenset([Jump.RETURN] * is_own), ""
        for outcome in outcomes:
            held = outcome.contents(entry.thing).get(VALUE, Unset(self._says(self._wording.unset, entry)))
            if isinstance(held, Unset):
                bad = held.bad_after & outcome.possible if isinstance(held, Partial) else outcome.possible
                bad_after |= bad if is_own or is_result else self.possible
                why = why if why and Jump.NONE not in bad else held.why
        why = why or f"`{entry.name}` is read after its function may have returned at line {self._line}"
        readers = [outcome for outcome in outcomes if outcome.possible - bad_after]
        if not readers:
            return _Slot(None, self.possible, why)
        try:
            return _Slot(self._unifier.values([_value_in(each, entry) for each in readers], readers), bad_after, why)
        except MismatchError as error:
            if is_result:
                raise type_error(self._says(_OF_RESULTS, entry, error)) from None
            return _Slot(None, self.possible, self._says(self._wording.mismatch, entry, error))

    def is_like(self, other: Merge) -> bool:
        def gist(merge: Merge) -> object:
            return merge.possible, {key: slot[:2] for key, slot in merge._slots.items()}

        return gist(self) == gist(other)

    @property
    def types(self) -> list[ValueType]:
        return [type for slot in self._slots.values() if slot.form is not None for type in types_of(slot.form)]

    def pack(self, outcome: Outcome | None) -> list[Value]:
        """One path's values. None is a path that fails the run."""
        values, nothing = [], Path(self._snapshot, {})
        for key, (form, bad_after, _) in self._slots.items():
            entry = self._snapshot.entries[key]
            if form is not None and (outcome is None or not outcome.possible - bad_after):
                values += pack(form, UNREAD, nothing)
            elif form is not None and outcome is not None:
                values += pack(form, _value_in(outcome, entry) if is_variable(entry.thing) else entry.thing, outcome)
        return values

    def install(self, values: Iterable[Value]) -> None:
        """Gives Python's variables and objects these values."""
        unpacker = Unpacker(iter(values))
        for key, (form, bad_after, why) in self._slots.items():
            thing = self._snapshot.entries[key].thing
            if is_variable(thing):
                value = None if form is None else unpacker.value(form)
                overwrite(thing, {VALUE: partial(value, bad_after, self.possible, why)})
            else:
                assert isinstance(form, Group)
                overwrite(thing, unpacker.contents(form))
        if unpacker.made:
            entries = self._snapshot.entries
            places = [entry.thing for entry in entries.values() if is_variable(entry.thing)]
            aliases.stand_for(list(unpacker.made.values()), places)
        self._variables.narrow(self.possible)


def _value_in(outcome: Outcome, entry: Entry) -> Any:
    held = outcome.contents(entry.thing)[VALUE]
    return held.value if isinstance(held, Partial) else held
