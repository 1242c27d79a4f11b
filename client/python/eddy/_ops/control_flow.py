"""Branches and effects."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

from eddy._dtypes import DType, int64
from eddy._tracing import trees
from eddy._tracing.callbacks import callback
from eddy._tracing.counterparts import conformed, is_open
from eddy._tracing.graph import Region, current_graph
from eddy._tracing.promotion import common_dtype, dtype_of, is_literal, to_tensor
from eddy._tracing.sizes import as_predicate, as_size
from eddy._tracing.source_location import type_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, apply
from eddy._tracing.tensor_array import TensorArray, unwrap, wrap, wrap_like
from eddy._tracing.value_type import ValueType


def cond(predicate: TensorLike, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """Runs one of two functions, by a bool scalar, and returns what it does.

    Both are traced. They return tensors and arrays, bare or in like containers, which agree in dtype and rank but may
    differ in size. The untaken one does not run, and adds nothing to a gradient.
    """
    return _branch("if", as_predicate(predicate, "the predicate", "cond"), [if_true, if_false], "cond")


def switch(index: Size, branches: Sequence[Callable[[], Any]], default: Callable[[], Any] | None = None) -> Any:
    """Runs `branches[index]`, as `cond` runs one of two.

    With a default, that runs for every index that is not from 0 to len(branches) - 1. Without one, a negative index
    counts from the end, and an index out of range is an error.
    """
    position = to_tensor(as_size(index, "the index", "switch"), int64)
    functions = list(branches)
    if default is not None:
        in_range = (position >= 0) & (position < len(functions))
        position = apply("select", in_range, position, to_tensor(len(functions), int64))
        functions.append(default)
    if not functions:
        raise value_error("needs at least one branch", "switch")
    return _branch("switch", position, functions, "switch")


def _branch(op: str, selector: Tensor, functions: Sequence[Callable[[], Any]], caller: str) -> Any:
    graph = current_graph()
    regions = [Region(graph) for _ in functions]
    returned = []
    for region, function in zip(regions, functions, strict=True):
        if not callable(function):
            raise type_error("a branch must be a function without arguments, such as lambda: x + 1", caller)
        with graph.inside(region):
            returned.append(callback(function)())
    first = returned[0]
    for other in returned[1:]:
        if trees.structure(other) != trees.structure(first):
            message = f"one branch returns {trees.structure(first)}, and another {trees.structure(other)}"
            raise type_error(message, caller)

    rows = [trees.leaves(tree, first) for tree in returned]
    dtypes = [_settled_dtype(column) for column in zip(*rows, strict=True)]
    for region, row in zip(regions, rows, strict=True):
        with graph.inside(region):
            graph.set_results([conformed(leaf, dtype) for leaf, dtype in zip(row, dtypes, strict=True)])

    types = []
    for i, (head, *others) in enumerate(zip(*(region.results for region in regions), strict=True)):
        for value in others:
            if not value.type.same_kind(head.type):
                message = f"result {i} is {head.type} in one branch, and {value.type} in another"
                raise type_error(f"{message}; they must agree in dtype and rank", caller)
        types.append(functools.reduce(ValueType.join, (value.type for value in others), head.type))
    results = graph.add_typed(op, [selector._value], regions, types)
    for result, column in zip(results, zip(*rows, strict=True), strict=True):
        result.provisional = all(map(is_open, column)) and not all(map(is_literal, column))
    return trees.rebuild(first, map(wrap, results))


def _settled_dtype(counterparts: Sequence[Any]) -> DType:
    for leaf in counterparts:
        if not is_open(leaf):
            return leaf.dtype if isinstance(leaf, TensorArray) else dtype_of(leaf)
    return common_dtype(counterparts)


def emit(name: str, value: TensorLike | TensorArray) -> None:
    """Streams a value to the caller, each time the program gets here. Calls that do not stream discard it."""
    current_graph().add("emit", [unwrap(value)], {"name": _text(name, "the name", "emit")})


def check(condition: TensorLike, message: str) -> None:
    """Fails the run with `message` unless the condition, a bool scalar, holds."""
    predicate = as_predicate(condition, "the condition", "check")
    current_graph().add("check", [predicate._value], {"message": _text(message, "the message", "check")})


def _text(value: object, what: str, op: str) -> str:
    if not isinstance(value, str):
        raise type_error(f"{what} must be a string, but is {type(value).__name__}", op)
    return value


@overload
def stop_gradient(x: TensorArray, /) -> TensorArray: ...
@overload
def stop_gradient(x: TensorLike, /) -> Tensor: ...
def stop_gradient(x: TensorLike | TensorArray, /) -> Tensor | TensorArray:
    """`x`, through which no gradient passes."""
    return next(wrap_like([x], current_graph().add("stop_gradient", [unwrap(x)], {})))
