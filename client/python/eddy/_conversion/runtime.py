"""What rewritten code calls, beside its Frame and the functions of conditions.py and comprehensions.py."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from eddy._conversion.frame import Frame
from eddy._conversion.iteration import as_traced, length, traced_sequence
from eddy._conversion.lists import TracedList, is_traced_list
from eddy._conversion.regions import ESCAPED, RAISED
from eddy._conversion.sequences import as_number
from eddy._conversion.variables import Jump, Unset
from eddy._errors import TraceError
from eddy._ops.control_flow import check
from eddy._tracing import trees
from eddy._tracing.promotion import to_tensor
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Tensor

# By the name of the class of the syntax tree.
_OPERATORS = {
    "Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv", "Mod": "mod", "Pow": "pow",
    "MatMult": "matmul", "LShift": "lshift", "RShift": "rshift", "BitAnd": "and", "BitOr": "or", "BitXor": "xor",
}  # fmt: skip


def read(value: Any) -> Any:
    if isinstance(value, Unset):
        value.refuse()
    return TracedList(value) if is_traced_list(value) else value


def sizes(owner: Any, name: str) -> Any:
    """x.shape or x.size, which in NumPy are Python's ints."""
    value = getattr(owner, name)
    return trees.rebuild(value, map(as_number, trees.leaves(value))) if isinstance(owner, Tensor) else read(value)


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


def indexable(value: Any) -> Any:
    return _Indexable(value) if type(value) in (list, tuple, np.ndarray) else value


def unpacked(value: Any, count: int | None) -> Any:
    """For `a, b = value`."""
    sequence = traced_sequence(value)
    if sequence is None or count is None or not isinstance(found := length(sequence), Tensor):
        return value
    check(found == count, f"there must be {count} values to unpack")
    return [sequence.at(i) for i in range(count)]


def extend(items: list[Any], others: Any) -> None:
    (TracedList(items) if type(others) is TracedList else items).extend(others)


def update(name: str, left: Any, right: Any) -> Any:
    """The new value of a variable after `left += right` and the like."""
    if type(left) is list and type(right) is TracedList and name == "Add":
        extend(left, right)
        return left
    # A NumPy array cannot take what is traced, so the variable gets a tensor.
    is_in_place = not (isinstance(left, np.ndarray) and isinstance(right, Tensor))
    return getattr(operator, f"__{'i' * is_in_place}{_OPERATORS[name]}__")(left, right)


def assign(mention: Callable[[], Any], value: Any) -> Any:
    """Sets the variable that `mention` reads."""
    if mention.__closure__:
        mention.__closure__[0].cell_contents = value
    else:
        mention.__globals__[mention.__code__.co_names[0]] = value
    return value


def assertion(condition: Any, text: str, message: Callable[[], object] | None) -> bool:
    if isinstance(condition, Tensor):
        check(condition, f"assertion failed: {message() if message else text}")
    elif not condition:
        raise AssertionError(*[message()] if message else ())
    return True


def raised(error: Any) -> Any:
    error = error() if isinstance(error, type) else error
    if isinstance(error, BaseException):
        vars(error)[RAISED] = True
    return error


def caught(frame: Frame | None) -> None:
    """Starts each `except`, which would otherwise run on all paths for what has happened on some."""
    error = sys.exception()
    if isinstance(error, TraceError):
        raise error
    if hasattr(error, ESCAPED):
        message = f"this {type(error).__name__} comes from a branch or a loop that depends on data"
        raise type_error(f"{message}, and a program cannot catch it; test for its cause with `if`") from error
    if frame is not None:
        frame.require_known_jump("except")
        frame.set_jump(Jump.NONE)
