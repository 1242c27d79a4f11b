"""Finds one form for the values that a variable has on several paths, and takes each apart into a region's results."""

from __future__ import annotations

import contextlib
import copy
import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from eddy._conversion.heap import Contents, contents_of, is_container, overwrite, same
from eddy._conversion.leaves import Leaf, MismatchError, describe, is_leaf, joined
from eddy._conversion.lists import Items, Layout, gathered, layout_for, plain
from eddy._conversion.snapshot import Snapshot
from eddy._tracing.graph import Value
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import TensorArray, wrap
from eddy._tracing.value_type import ValueType

_ADVICE = "only tensors and numbers can depend on data, so give both the same containers around those"


class Path:
    """How Python's objects were at the end of a branch, or at the start of a trip."""

    def __init__(self, snapshot: Snapshot, changes: dict[int, Contents]) -> None:
        self._snapshot, self.changes = snapshot, changes

    def contents(self, thing: object) -> Contents:
        entry = self._snapshot.entries.get(id(thing))
        return contents_of(thing) if entry is None else self.changes.get(id(thing), entry.contents)


@dataclass(frozen=True, eq=False)
class Fixed:
    """The same on all paths."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and same(self.value, other.value)


@dataclass(frozen=True)
class Group:
    """A container. `parts` is a Layout for a list whose length depends on the path."""

    parts: dict[Any, Form] | Layout
    originals: Sequence[Any] = field(compare=False)


Form: TypeAlias = Fixed | Leaf | Group
# What a path has that never reads it.
UNREAD: Any = object()


def _is_structure(value: object) -> bool:
    return isinstance(value, tuple) or (is_container(value) and not isinstance(value, type | enum.Enum))


def _with_keys(container: object, contents: Contents) -> str:
    keys = f"of {len(contents)}" if isinstance(container, tuple) else f"with {list(contents)}"
    return f"a {type(container).__name__} {keys}"


class Unifier:
    """Call it once the paths' regions are closed. It raises MismatchError."""

    def __init__(self, snapshot: Snapshot, is_thorough: bool) -> None:
        """A thorough one gives all the items of a list that has changed one type, if it can."""
        self._snapshot, self._is_thorough = snapshot, is_thorough
        # By the ids of the originals, so that two variables which hold one container on each path still do.
        self._groups: dict[tuple[int, ...], Group | None] = {}

    def _is_from_before(self, value: Any) -> bool:
        if isinstance(value, Tensor | TensorArray):
            return value._value.region.is_open
        if isinstance(value, tuple):
            return all(self._is_from_before(plain(item)) for item in value)
        return not _is_structure(value) or id(value) in self._snapshot.entries

    def values(self, values: Sequence[Any], paths: Sequence[Path]) -> Form:
        first, *others = values = [plain(value) for value in values]
        if all(same(first, other) for other in others) and self._is_from_before(first):
            return Fixed(first)
        if all(map(is_leaf, values)):
            return joined(values) if any(map(self._is_from_before, values)) else joined(values).seen_outside()
        for other in others:
            if type(other) is not type(first) or not _is_structure(first):
                second = describe(other)
                raise MismatchError(describe(first), "another" if second == describe(first) else second, _ADVICE)
        key = tuple(map(id, values))
        if key not in self._groups:
            self._groups[key] = None
            try:
                self._groups[key] = self.contents(values, paths)
            except MismatchError:
                del self._groups[key]
                raise
        if (group := self._groups[key]) is None:
            raise MismatchError(f"{describe(first)} that holds itself", "another", _ADVICE)
        return group

    def contents(self, containers: Sequence[Any], paths: Sequence[Path]) -> Group:
        first, *_ = rows = [path.contents(each) for each, path in zip(containers, paths, strict=True)]
        if isinstance(containers[0], list):
            items = [item for row in rows for item in row.values()]
            if any(len(row) != len(first) for row in rows) or any(isinstance(item, Items) for item in items):
                if type(containers[0]) is not list:
                    kind = type(containers[0]).__name__
                    raise MismatchError(f"a {kind}", "one of another length", "use a plain list")
                return Group(layout_for(items), containers)
            if self._is_thorough and items and all(map(is_leaf, items)):
                with contextlib.suppress(MismatchError):
                    return Group(dict.fromkeys(first, joined(items).seen_outside()), containers)
        for row in rows:
            if row.keys() != first.keys() or (isinstance(containers[0], dict) and list(row) != list(first)):
                advice = "give it all its items beforehand, in one order; only a list can change its length"
                raise MismatchError(_with_keys(containers[0], first), _with_keys(containers[0], row), advice)
        return Group({key: self.values([row[key] for row in rows], paths) for key in first}, containers)


def types_of(form: Form) -> list[ValueType]:
    if not isinstance(form, Group):
        return [form.type] if isinstance(form, Leaf) else []
    parts = form.parts
    return parts.types if isinstance(parts, Layout) else [type for part in parts.values() for type in types_of(part)]


def pack(form: Form, value: Any, path: Path) -> list[Value]:
    """Adds ops to the current region."""
    if isinstance(form, Fixed):
        return []
    if isinstance(form, Leaf):
        return [form.filler() if value is UNREAD else form.pack(value)]
    contents = {} if value is UNREAD else path.contents(plain(value))
    if isinstance(form.parts, Layout):
        return [array._value for array in gathered(list(contents.values()), form.parts).arrays]
    return [each for key, part in form.parts.items() for each in pack(part, contents.get(key, UNREAD), path)]


class Unpacker:
    """Makes Python values of a region's arguments or an op's results, in the order of `types_of`.

    Attributes:
        made: Each new container that can change, with those that it stands for.
    """

    def __init__(self, supply: Iterator[Value]) -> None:
        self._supply = supply
        self.made: dict[int, tuple[Any, Sequence[Any]]] = {}

    def value(self, form: Form) -> Any:
        if not isinstance(form, Group):
            return form.unpack(next(self._supply)) if isinstance(form, Leaf) else form.value
        model, contents = form.originals[0], self.contents(form)
        if isinstance(model, tuple):
            return model._make(contents.values()) if hasattr(model, "_make") else type(model)(contents.values())
        if id(form) not in self.made:
            overwrite(container := copy.copy(model), contents)
            self.made[id(form)] = container, form.originals
        return self.made[id(form)][0]

    def contents(self, group: Group) -> Contents:
        if isinstance(group.parts, Layout):
            arrays: list[Any] = [wrap(next(self._supply)) for _ in group.parts.leaves]
            return {0: Items(group.parts, arrays)}
        return {key: self.value(part) for key, part in group.parts.items()}
