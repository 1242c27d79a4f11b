"""Branches and loops whose values may change their dtype or rank, as Paddle's may.

That happens to a Python number, as in `total = 0` before a loop, and to the stand-in for a variable that is not yet
assigned. Such a value takes its counterpart's dtype and rank, with sizes of 1. For a list it is an empty one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from eddy._dtypes import bool_, promote_types
from eddy._importing.errors import Unsupported
from eddy._importing.known import constant
from eddy._ops.loops import while_loop
from eddy._ops.manipulation import reshape
from eddy._tracing.graph import Region, current_graph
from eddy._tracing.promotion import to_tensor
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import TensorArray, Traced, wrap
from eddy._tracing.value_type import ValueType


class _StateChanged(Exception):
    pass


def predicate(x: Tensor) -> Tensor:
    return to_tensor(reshape(x, ()), bool_)


def branch(condition: Tensor, branches: Sequence[Callable[[], list[Traced]]]) -> list[Traced]:
    graph, selector = current_graph(), predicate(condition)
    regions, rows = [Region(graph), Region(graph)], []
    for region, function in zip(regions, branches, strict=True):
        with graph.inside(region):
            rows.append(function())
    types = [_common_type(a, b._value.type) for a, b in zip(*rows, strict=True)]
    for region, row in zip(regions, rows, strict=True):
        with graph.inside(region):
            graph.set_results([_conformed(x, type)._value for x, type in zip(row, types, strict=True)])
    types = [a.type.join(b.type) for a, b in zip(*(region.results for region in regions), strict=True)]
    return list(map(wrap, graph.add_typed("if", [selector._value], regions, types)))


def loop(
    condition: Tensor, state: list[Traced], step: Callable[[Sequence[Traced]], tuple[Tensor, list[Traced]]]
) -> Sequence[Traced]:
    """`step` gives the next condition and the next state."""
    types = [x._value.type for x in state]

    def trip(_: Tensor, *current: Traced) -> tuple[Traced, ...]:
        nonlocal types
        more, following = step(current)
        wanted = [_common_type(x, y._value.type) for x, y in zip(current, following, strict=True)]
        if not all(map(ValueType.same_kind, wanted, types)):
            types = wanted
            raise _StateChanged
        return predicate(more), *map(_conformed, following, types)

    # A body may raise a rank on every trip.
    for _ in range(len(state) + 2):
        try:
            return while_loop(lambda more, *_: more, trip, (predicate(condition), *map(_conformed, state, types)))[1:]
        except _StateChanged:
            continue
    raise Unsupported("a value whose rank keeps changing")


def _common_type(x: Traced, other: ValueType) -> ValueType:
    """Only its dtype, rank and depth count."""
    type = x._value.type
    higher = max(type, other, key=lambda each: (each.depth, len(each.shape)))
    return higher if higher.depth else higher._replace(dtype=promote_types(type.dtype, other.dtype))


def _conformed(x: Traced, type: ValueType) -> Traced:
    own = x._value.type
    if own.same_kind(type):
        return x
    if isinstance(x, Tensor) and not type.depth:
        if len(own.shape) == len(type.shape):
            return to_tensor(x, type.dtype)
        if all(dim == 1 for dim in own.shape):
            return reshape(to_tensor(x, type.dtype), [1] * len(type.shape))
    elif isinstance(x, Tensor) and constant(x) is not None:
        return TensorArray(type.dtype, [dim if isinstance(dim, int) else None for dim in type.shape])
    raise Unsupported(f"a value that is either {own} or {type}")
