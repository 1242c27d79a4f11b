"""How converted code reads and writes variables, attributes and items."""

from __future__ import annotations

import functools
import io
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eddy._conversion.iteration import as_traced, length, traced_sequence
from eddy._conversion.lists import TracedList, is_traced_list
from eddy._conversion.methods import users_method
from eddy._conversion.sequences import Derived, as_number
from eddy._conversion.snapshot import note_change, note_reading
from eddy._conversion.variables import Unset
from eddy._ops.control_flow import check
from eddy._tracing import trees
from eddy._tracing.promotion import to_tensor
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Tensor


def read(value: Any) -> Any:
    if isinstance(value, Unset):
        value.refuse()
    # Whoever gets hold of an iterator may advance it. A file is more likely to be written.
    if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
        note_change(value)
    return TracedList(value) if is_traced_list(value) else value


def variable(value: Any) -> Any:
    if isinstance(value, Derived):
        value.note_use()
    return read(value)


def attribute_named(owner: Any, name: str) -> Any:
    if isinstance(owner, Tensor) and name in ("shape", "size"):
        # In NumPy these are Python's ints.
        sizes = getattr(owner, name)
        return trees.rebuild(sizes, map(as_number, trees.leaves(sizes)))
    if not name.startswith("__") and (getter := users_method(owner, name)) is not None:
        return read(getter())
    value = getattr(owner, name)
    note_reading(owner, name, functools.partial(getattr, owner, name), value)
    return variable(value)


def attribute(owner: Any, mention: Callable[[Any], Any]) -> Any:
    """`mention` names the attribute, as the class around it mangles that."""
    return attribute_named(owner, mention.__code__.co_names[0])


def writable(owner: Any, key: object = None) -> Any:
    note_change(owner, key)
    return owner


class _Indexable:
    """One of Python's sequences, which also takes a traced index."""

    def __init__(self, items: Any) -> None:
        self._items = items

    def __getitem__(self, key: Any) -> Any:
        items, parts = self._items, key if type(key) is tuple else [key]
        bounds = [bound for part in parts for bound in ((part.start, part.stop) if type(part) is slice else [part])]
        if not any(isinstance(bound, Tensor) for bound in bounds):
            return items[key]
        if isinstance(items, np.ndarray):
            return to_tensor(items)[key]
        if not items:
            return items[0] if isinstance(key, Tensor) else items[:]
        if as_traced(items) is None and not isinstance(items[0], tuple):
            raise type_error("a traced index can pick only a tensor or a number; write an `if`, or use eddy.switch")
        return TracedList(list(items))[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(self._items, np.ndarray) and any(isinstance(x, Tensor) for x in trees.leaves((key, value))):
            raise type_error(
                "a NumPy array cannot hold what is traced; start with eddy.zeros, and write x = x.at[i].set(v)"
            )
        is_traced = isinstance(key, Tensor) and isinstance(self._items, list) and self._items
        (TracedList(self._items) if is_traced else self._items)[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._items[key]


class _Other:
    """Anything else that takes an index."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, key: Any) -> Any:
        if (method := users_method(self._owner, "__getitem__")) is not None:
            return method(key)
        if isinstance(key, Tensor) and isinstance(self._owner, dict):
            raise type_error("the key of a dict cannot depend on data; use a list, or write an `if`")
        value = self._owner[key]
        note_reading(self._owner, key, functools.partial(operator.getitem, self._owner, key), value)
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        writable(self._owner)[key] = value

    def __delitem__(self, key: Any) -> None:
        del writable(self._owner)[key]


def indexable(value: Any) -> Any:
    return _Indexable(value) if type(value) in (list, tuple, np.ndarray) else _Other(value)


# KEY[a:b] is the slice.
KEY = np.s_


def unpacked(value: Any, count: int | None) -> Any:
    """For `a, b = value`."""
    sequence = traced_sequence(value)
    if sequence is None or count is None or not isinstance(found := length(sequence), Tensor):
        return value
    check(found == count, f"there must be {count} values to unpack")
    return [sequence.at(i) for i in range(count)]


def assign(mention: Callable[[], Any], value: Any) -> Any:
    """Sets the variable that `mention` reads."""
    if mention.__closure__:
        mention.__closure__[0].cell_contents = value
    else:
        mention.__globals__[mention.__code__.co_names[0]] = value
    return value
