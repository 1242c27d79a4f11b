"""Branches, loops and effects."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

from eddy._dtypes import DType, int64, promote_types
from eddy._tracing import trees
from eddy._tracing.graph import Region, Value, current_graph
from eddy._tracing.promotion import common_dtype, dtype_of, is_literal, to_tensor
from eddy._tracing.sizes import as_predicate, as_size
from eddy._tracing.source_location import type_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, apply
from eddy._tracing.tensor_array import TensorArray, unwrap, wrap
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
            returned.append(function())
    first = returned[0]
    for other in returned[1:]:
        if trees.structure(other) != trees.structure(first):
            message = f"one branch returns {trees.structure(first)}, and another {trees.structure(other)}"
            raise type_error(message, caller)

    rows = [trees.leaves(tree, first) for tree in returned]
    dtypes = [_settled_dtype(column) for column in zip(*rows, strict=True)]
    for region, row in zip(regions, rows, strict=True):
        with graph.inside(region):
            graph.set_results([_conformed(leaf, dtype) for leaf, dtype in zip(row, dtypes, strict=True)])

    types = []
    for i, (head, *others) in enumerate(zip(*(region.results for region in regions), strict=True)):
        for value in others:
            if not value.type.same_kind(head.type):
                message = f"result {i} is {head.type} in one branch, and {value.type} in another"
                raise type_error(f"{message}; they must agree in dtype and rank", caller)
        types.append(functools.reduce(ValueType.join, (value.type for value in others), head.type))
    results = graph.add_with_regions(op, [selector._value], regions, types)
    for result, column in zip(results, zip(*rows, strict=True), strict=True):
        result.provisional = all(map(_is_open, column)) and not all(map(is_literal, column))
    return trees.rebuild(first, map(wrap, results))


def _is_open(leaf: Any) -> bool:
    """Whether the leaf's dtype gives way to its counterpart's."""
    return is_literal(leaf) or (isinstance(leaf, Tensor) and leaf._value.provisional)


def _settled_dtype(counterparts: Sequence[Any]) -> DType:
    for leaf in counterparts:
        if not _is_open(leaf):
            return leaf.dtype if isinstance(leaf, TensorArray) else dtype_of(leaf)
    return common_dtype(counterparts)


def _conformed(leaf: Any, dtype: DType) -> Value:
    """The leaf's value, in `dtype` if it is free to take that."""
    takes_it = is_literal(leaf) or (_is_open(leaf) and promote_types(leaf.dtype, dtype) is dtype)
    return unwrap(leaf, dtype if takes_it else None)


def while_loop(more: Callable[..., TensorLike], step: Callable[..., Any], state: Sequence[Any]) -> tuple[Any, ...]:
    """Replaces `state` by `step(*state)` for as long as `more(*state)` holds, and returns the last.

    The state is a tuple of tensors, arrays and containers of them. Each keeps its dtype and rank. A size stays static
    or named only if `step` preserves it; otherwise it is unknown throughout the loop, and `step` is traced again. A
    Python number starts as i64 or f32, and takes the dtype that `step` returns for it.
    """
    if not isinstance(state, tuple | list):
        raise type_error("the state must be a tuple, such as (x,)", "while_loop")
    graph = current_graph()
    state = tuple(state)
    initial = trees.leaves(state)
    types = [unwrap(leaf).type for leaf in initial]
    # Each number's dtype may change to one it has not had, so that the search for a fixed point ends.
    tried = [{type.dtype} if _is_open(leaf) else None for leaf, type in zip(initial, types, strict=True)]
    while True:
        body = Region(graph, types)
        for argument, dtypes in zip(body.arguments, tried, strict=True):
            argument.provisional = dtypes is not None
        with graph.inside(body):
            following = _next_state(step(*trees.rebuild(state, map(wrap, body.arguments))), state)
            graph.set_results([_carried(*each) for each in zip(following, types, tried, strict=True)])
        widened = [_widen(i, *each) for i, each in enumerate(zip(types, body.results, tried, strict=True))]
        if widened == types:
            break
        types = widened

    condition = Region(graph, types)
    with graph.inside(condition):
        verdict = more(*trees.rebuild(state, map(wrap, condition.arguments)))
        graph.set_results([as_predicate(verdict, "the condition", "while_loop")._value])
    operands = [unwrap(leaf, type.dtype) for leaf, type in zip(initial, types, strict=True)]
    results = graph.add_with_regions("while", operands, [condition, body], types)
    return tuple(trees.rebuild(state, map(wrap, results)))


def _next_state(returned: Any, state: tuple[Any, ...]) -> list[Any]:
    expected = trees.structure(state)
    if trees.structure((returned,)) == expected:
        returned = (returned,)
    if trees.structure(returned) != expected:
        raise type_error(f"the state is {expected}, but the step returns {trees.structure(returned)}", "while_loop")
    return trees.leaves(returned, state)


def _carried(leaf: Any, type: ValueType, tried: set[DType] | None) -> Value:
    """The value that the step returns for one part of the state."""
    is_higher_number = tried is not None and is_literal(leaf) and dtype_of(leaf)._kind > type.dtype._kind
    return unwrap(leaf) if is_higher_number else _conformed(leaf, type.dtype)


def _widen(index: int, type: ValueType, returned: Value, tried: set[DType] | None) -> ValueType:
    if tried is not None and returned.type.dtype not in tried:
        tried.add(returned.type.dtype)
        type = type._replace(dtype=returned.type.dtype)
    if not returned.type.same_kind(type):
        message = f"carried value {index} starts as {type}, but the step returns {returned.type}"
        raise type_error(f"{message}; it must keep its dtype and rank", "while_loop")
    return type.join(returned.type)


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
    return wrap(current_graph().add("stop_gradient", [unwrap(x)], {})[0])
