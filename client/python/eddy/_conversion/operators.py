"""The operators whose meaning for Python's own values must hold for traced ones too."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from eddy._conversion import aliases
from eddy._conversion.comprehensions import comprehend
from eddy._conversion.conditions import truth
from eddy._conversion.iteration import traced_range
from eddy._conversion.lists import TracedList, plain
from eddy._dtypes import Kind, bool_
from eddy._tracing import trees
from eddy._tracing.promotion import dtype_of, to_tensor
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Tensor, TracedNumber

# By the name of the class of the syntax tree.
_OPERATORS = {
    "Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv", "Mod": "mod", "Pow": "pow",
    "MatMult": "matmul", "LShift": "lshift", "RShift": "rshift", "BitAnd": "and", "BitOr": "or", "BitXor": "xor",
}  # fmt: skip


class ListArgument(Tensor):
    """What a list of numbers becomes when it is passed to a function."""

    __slots__ = ()


def extend(items: list[Any], others: Any) -> None:
    (TracedList(items) if type(others) is TracedList else items).extend(others)


def binary(name: str, left: Any, right: Any, is_in_place: bool = False) -> Any:
    for sequence, other in [(left, right), (right, left)]:
        if name == "Add" and isinstance(sequence, list) and isinstance(other, ListArgument):
            raise type_error(
                "an argument that is a list of numbers is a tensor here; to join to it, write list(x) + [y]"
            )
        if name == "Mult" and isinstance(sequence, list | tuple) and isinstance(other, TracedNumber):
            if isinstance(sequence, tuple) or other.dtype._kind == Kind.FLOAT or is_in_place:
                raise type_error("only a list can be repeated a traced number of times, as in a = [x] * n")
            return comprehend(traced_range(other), lambda _: plain(sequence))  # noqa: B023
    return getattr(operator, f"__{'i' * is_in_place}{_OPERATORS[name]}__")(left, right)


def update(name: str, left: Any, right: Any, is_read_again: bool = True) -> Any:
    """The new value of the target of `left += right` and the like."""
    if type(left) is list and type(right) is TracedList and name == "Add":
        extend(left, right)
        return left
    # A NumPy array cannot take what is traced, so the variable gets a tensor.
    result = binary(name, left, right, not (isinstance(left, np.ndarray) and isinstance(right, Tensor)))
    if isinstance(left, np.ndarray) and isinstance(result, Tensor) and dtype_of(left)._kind == result.dtype._kind:
        result = to_tensor(result, dtype_of(left))
    if not is_read_again and isinstance(result, Tensor) and not isinstance(result, TracedNumber):
        raise type_error("a tensor never changes, so this would change nothing; write items = [x + y for x in items]")
    return result


def identical(a: Any, b: Any) -> Any:
    for value, other in [(a, b), (b, a)]:
        if isinstance(value, TracedNumber) and value.dtype is bool_ and isinstance(other, bool):
            return value == other
    if (a := plain(a)) is not (b := plain(b)) and aliases.may_be_same(a, b):
        raise type_error("whether these are one object depends on data; keep a flag that says so")
    return a is b


def equal(a: Any, b: Any) -> Any:
    """As of shapes."""
    if type(a) is tuple and type(b) is tuple and any(isinstance(each, TracedNumber) for each in (*a, *b)):
        return len(a) == len(b) and functools.reduce(operator.and_, map(truth, map(equal, a, b)))
    return a == b


def unequal(a: Any, b: Any) -> Any:
    return truth(equal(a, b)) ^ True if type(a) is tuple and type(b) is tuple else a != b


def contained(item: Any, items: Any) -> Any:
    if isinstance(item, Tensor) and type(items) in (list, tuple, set, frozenset, range):
        return functools.reduce(operator.or_, (truth(item == each) for each in items), False)
    return item in items


def subject(value: Any) -> Any:
    """Of a `match`."""
    if any(isinstance(leaf, TracedNumber) for leaf in trees.leaves(value)) or type(value) is TracedList:
        raise type_error("`match` cannot look at what depends on data; write `if`")
    return value
