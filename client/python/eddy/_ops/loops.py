"""Loops. Each is one `while` op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddy._dtypes import DType, int64
from eddy._ops.control_flow import check
from eddy._ops.manipulation import flip, reshape
from eddy._tracing import trees
from eddy._tracing.callbacks import callback
from eddy._tracing.counterparts import conformed, is_open
from eddy._tracing.graph import Region, Value, current_graph
from eddy._tracing.promotion import dtype_of, is_literal, to_tensor
from eddy._tracing.sizes import as_predicate, as_size, require_equal
from eddy._tracing.source_location import shape_error, type_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, size_of
from eddy._tracing.tensor_array import TensorArray, Traced, unwrap, wrap
from eddy._tracing.value_type import Dim, Symbol, ValueType


class _Loop:
    """A loop whose body is traced, with types for the state that every trip keeps."""

    def __init__(self, step: Callable[..., Any], state: tuple[Any, ...], caller: str) -> None:
        """`step` takes the parts of the state, and returns containers like the state's."""
        self._graph = graph = current_graph()
        self._state, self._caller = state, caller
        initial = trees.leaves(state)
        types = [_alone(leaf).type for leaf in initial]
        # Each number's dtype may change to one it has not had, so that the search for a fixed point ends.
        tried = [{type.dtype} if is_open(leaf) else None for leaf, type in zip(initial, types, strict=True)]
        while True:
            body = Region(graph, types)
            for argument, dtypes in zip(body.arguments, tried, strict=True):
                argument.provisional = dtypes is not None
            with graph.inside(body):
                following = trees.leaves(step(*trees.rebuild(state, map(wrap, body.arguments))), state)
                graph.set_results([_carried(*each) for each in zip(following, types, tried, strict=True)])
            widened = [self._widen(i, *each) for i, each in enumerate(zip(types, body.results, tried, strict=True))]
            if widened == types:
                break
            types = widened
        self._body, self._types = body, types
        self._operands = [unwrap(leaf, type.dtype) for leaf, type in zip(initial, types, strict=True)]

    def _widen(self, index: int, type: ValueType, returned: Value, tried: set[DType] | None) -> ValueType:
        if tried is not None and returned.type.dtype not in tried:
            tried.add(returned.type.dtype)
            type = type._replace(dtype=returned.type.dtype)
        if not returned.type.same_kind(type):
            message = f"carried value {index} starts as {type}, but the step returns {returned.type}"
            raise type_error(f"{message}; it must keep its dtype and rank", self._caller)
        return type.join(returned.type)

    def collect(self, value: Tensor) -> None:
        """Carries one more array, to which each trip appends this value of the body's."""
        empty = TensorArray(value.dtype, [self._size_outside(dim) for dim in value._value.type.shape])._value
        self._operands.append(empty)
        self._types.append(empty.type)
        self._body.arguments.append(so_far := Value(empty.type, self._body))
        with self._graph.inside(self._body):
            self._graph.set_results([*self._body.results, *self._graph.add("array_append", [so_far, value._value], {})])

    def _size_outside(self, dim: Dim) -> Size | None:
        if not isinstance(dim, Symbol):
            return dim
        size = self._graph.find_size(dim)
        return None if size is None else Tensor(size)

    def run(self, more: Callable[..., TensorLike]) -> tuple[Any, ...]:
        """Appends the op. Returns the last state, and then the arrays that were collected."""
        condition = Region(self._graph, self._types)
        with self._graph.inside(condition):
            verdict = more(*trees.rebuild(self._state, map(wrap, condition.arguments)))
            self._graph.set_results([as_predicate(verdict, "the condition", self._caller)._value])
        results = map(wrap, self._graph.add_typed("while", self._operands, [condition, self._body], self._types))
        last = trees.rebuild(self._state, results)
        return (*last, *results)


def _alone(leaf: Any) -> Value:
    return unwrap(leaf, dtype_of(leaf) if is_literal(leaf) else None)


def _carried(leaf: Any, type: ValueType, tried: set[DType] | None) -> Value:
    """The value that the step returns for one part of the state."""
    is_higher_number = tried is not None and is_literal(leaf) and dtype_of(leaf)._kind > type.dtype._kind
    return _alone(leaf) if is_higher_number else conformed(leaf, type.dtype)


def _like_state(returned: Any, state: Any, caller: str) -> Any:
    expected = trees.structure(state)
    if trees.structure(returned) != expected:
        raise type_error(f"the state is {expected}, but the step returns {trees.structure(returned)}", caller)
    return returned


def while_loop(
    more: Callable[..., TensorLike], step: Callable[..., Any], state: Sequence[Any], max_trips: Size | None = None
) -> tuple[Any, ...]:
    """Replaces `state` by `step(*state)` for as long as `more(*state)` holds, and returns the last.

    The state is a tuple of tensors, arrays and containers of them. Each keeps its dtype and rank. A size stays static
    or named only if `step` preserves it; otherwise it is unknown throughout the loop, and `step` is traced again. A
    Python number starts as i64 or f32, and takes the dtype that `step` returns for it.

    If `more` still holds after `max_trips` trips, the run fails.
    """
    if not isinstance(state, tuple | list):
        raise type_error("the state must be a tuple, such as (x,)", "while_loop")
    start, more, step = tuple(state), callback(more), callback(step)

    def checked_step(*current: Any) -> Any:
        returned = step(*current)
        is_bare = trees.structure((returned,)) == trees.structure(start)
        return (returned,) if is_bare else _like_state(returned, start, "while_loop")

    if max_trips is None:
        return _Loop(checked_step, start, "while_loop").run(more)

    limit = _count(max_trips, "max_trips", "while_loop")
    shown = f"max_trips={limit}" if isinstance(limit, int) else "max_trips"

    def counted_step(current: tuple[Any, ...], trips: Tensor) -> tuple[Any, Tensor]:
        check(trips < limit, f"while_loop: the condition still holds after {shown} trips")
        return checked_step(*current), trips + 1

    loop = _Loop(counted_step, (start, to_tensor(0, int64)), "while_loop")
    return tuple(loop.run(lambda current, _: more(*current))[0])


def _count(value: Size, what: str, caller: str) -> Size:
    count = as_size(value, what, caller)
    if isinstance(count, int) and count < 0:
        raise value_error(f"{what} must not be negative, but is {count}", caller)
    if isinstance(count, Tensor) and not count._value.is_axis_size:
        check(count >= 0, f"{caller}: {what} must not be negative")
    return count


def fori_loop(lower: Size, upper: Size, body: Callable[[Tensor, Any], Any], init: Any) -> Any:
    """Replaces `init` by `body(i, init)` for each i from `lower` up to but not including `upper`, and returns the last.

    The bounds may be traced, and i is an i64 scalar. What is carried follows the rules of `while_loop`'s state.
    """
    first, end = (to_tensor(as_size(bound, "a bound", "fori_loop"), int64) for bound in (lower, upper))

    def step(carry: Any, i: Tensor) -> tuple[Any, Tensor]:
        return _like_state(callback(body)(i, carry), init, "fori_loop"), i + 1

    return _Loop(step, (init, first), "fori_loop").run(lambda _, i: i < end)[0]


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: Size | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each x along the first axis of `xs`. Returns the last carry, and all the ys.

    Args:
        f: The step. Its y is None, a tensor, or containers of tensors, which are stacked along a new first axis.
        init: The first carry, which follows the rules of `while_loop`'s state.
        xs: None, a tensor, an array, or containers of them, of one length.
        length: The number of trips, which is needed if `xs` holds nothing. It may be traced.
        reverse: Runs from the last x to the first. Each y keeps the place of its x.
    """
    sequences = [wrap(unwrap(leaf)) for leaf in trees.leaves(xs)]
    count = _scan_length(sequences, length)
    ys: Any = None

    def step(carry: Any, trip: Tensor) -> tuple[Any, Tensor]:
        nonlocal ys
        i = count - 1 - trip if reverse else trip
        returned = callback(f)(
            carry, trees.rebuild(xs, (x[i] if isinstance(x, Tensor) else x.read(i) for x in sequences))
        )
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise type_error(f"the step must return a pair (carry, y), but returns {trees.structure(returned)}", "scan")
        if any(isinstance(y, TensorArray) for y in trees.leaves(returned[1])):
            raise type_error("y must hold only tensors; stack the array, or put it in the carry", "scan")
        ys = trees.rebuild(returned[1], map(to_tensor, trees.leaves(returned[1])))
        return _like_state(returned[0], init, "scan"), trip + 1

    def stacked(array: TensorArray) -> Tensor:
        y = array.stack()
        # The reshape tells the types what the length is.
        y = reshape(y, (count, *y.shape[1:]))
        return flip(y, 0) if reverse else y

    loop = _Loop(step, (init, to_tensor(0, int64)), "scan")
    for y in trees.leaves(ys):
        loop.collect(y)
    carry, _, *arrays = loop.run(lambda _, trip: trip < count)
    return carry, trees.rebuild(ys, map(stacked, arrays))


def _scan_length(sequences: Sequence[Traced], length: Size | None) -> Size:
    lengths = [] if length is None else [_count(length, "the length", "scan")]
    for x in sequences:
        if isinstance(x, Tensor) and not x.ndim:
            raise shape_error(f"xs holds {x._value.type}, which has no axis to scan along", "scan")
        lengths.append(size_of(x, 0) if isinstance(x, Tensor) else x.size())
    if not lengths:
        raise value_error("needs xs or a length", "scan")
    count, *others = sorted(lengths, key=lambda size: isinstance(size, Tensor))
    for other in others:
        require_equal(count, other, "the lengths differ", "scan")
    return count
