"""The one type that numbers and tensors from several paths can all have."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eddy._dtypes import Kind, promote_types
from eddy._ops.creation import zeros
from eddy._tracing.graph import Value, current_graph
from eddy._tracing.promotion import dtype_of, is_number, number_dtype
from eddy._tracing.tensor import Tensor, TracedNumber
from eddy._tracing.tensor_array import TensorArray, unwrap, wrap
from eddy._tracing.value_type import Symbol, ValueType

_NUMBER_NAMES = {Kind.BOOL: "a bool", Kind.INTEGER: "an int", Kind.FLOAT: "a float"}


class MismatchError(Exception):
    """Two values that no one value of a program can stand for."""

    def __init__(self, first: str, second: str, advice: str) -> None:
        self.first, self.second, self.advice = first, second, advice


def is_leaf(value: object) -> bool:
    return is_number(value) or isinstance(value, Tensor | TensorArray | np.ndarray)


class Leaf(NamedTuple):
    """
    Attributes:
        is_number: It stands for a Python number.
        is_provisional: As for a Value.
    """

    type: ValueType
    is_number: bool = False
    is_provisional: bool = False

    def __str__(self) -> str:
        return _NUMBER_NAMES[self.type.dtype._kind] if self.is_number else str(self.type)

    def join(self, other: Leaf) -> Leaf:
        # The one that gives way comes second.
        firm, loose = sorted([self, other], key=lambda leaf: 2 * leaf.is_number + leaf.is_provisional)
        if firm.type.depth != loose.type.depth or len(firm.type.shape) != len(loose.type.shape):
            advice = "give both the same rank, as with eddy.zeros(shape) in place of 0, or with eddy.reshape"
            raise MismatchError(str(self), str(other), advice)
        dtype, is_higher = firm.type.dtype, loose.type.dtype._kind > firm.type.dtype._kind
        if firm.is_number or (firm.is_provisional and (is_higher or not loose.is_number)):
            dtype = promote_types(dtype, loose.type.dtype)
        elif loose.type.dtype is not dtype and (is_higher or not (loose.is_number or loose.is_provisional)):
            raise MismatchError(str(self), str(other), "give both one dtype, with eddy.astype")
        return firm._replace(type=firm.type.join(loose.type)._replace(dtype=dtype))

    def seen_outside(self) -> Leaf:
        """Without the sizes that only a closed region knows."""
        graph = current_graph()
        shape = tuple(None if isinstance(d, Symbol) and graph.find_size(d) is None else d for d in self.type.shape)
        return self._replace(type=self.type._replace(shape=shape))

    def pack(self, value: Any) -> Value:
        return unwrap(value, self.type.dtype)

    def filler(self) -> Value:
        """For a path on which nothing reads it."""
        graph = current_graph()
        found = [graph.find_size(dim) if isinstance(dim, Symbol) else dim for dim in self.type.shape]
        sizes = [Tensor(size) if isinstance(size, Value) else size for size in found]
        if self.type.depth:
            return TensorArray(self.type.dtype, sizes, depth=self.type.depth)._value
        return zeros([0 if size is None else size for size in sizes], dtype=self.type.dtype)._value

    def unpack(self, value: Value) -> Any:
        value.provisional = self.is_provisional
        return TracedNumber(value) if self.is_number else wrap(value)


def leaf_of(value: Any) -> Leaf:
    if is_number(value):
        return Leaf(ValueType(number_dtype([value]), ()), is_number=True)
    if isinstance(value, np.ndarray):
        return Leaf(ValueType(dtype_of(value), value.shape))
    return Leaf(value._value.type, is_provisional=value._value.provisional)


def joined(values: Sequence[Any]) -> Leaf:
    return functools.reduce(Leaf.join, map(leaf_of, values))


def describe(value: Any) -> str:
    if is_leaf(value):
        return str(leaf_of(value))
    if value is None or isinstance(value, str):
        return repr(value)
    if issubclass(type(value), dict):
        return f"a dict with the keys {list(value)}"
    return f"a tuple of {len(value)}" if type(value) is tuple else f"a {value.__class__.__name__}"
