"""What converted code calls in place of Python's functions. Each is Python's own unless an argument is traced."""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import eddy
from eddy._conversion import iteration
from eddy._conversion.access import attribute_named, read, writable
from eddy._conversion.comprehensions import comprehend, generate, unsized
from eddy._conversion.conditions import only_element, truth
from eddy._conversion.failures import Suppress, formatted
from eddy._conversion.iteration import traced_sequence
from eddy._conversion.lists import TracedList, plain
from eddy._conversion.methods import users_method
from eddy._dtypes import DType, float64, int64
from eddy._tracing.callbacks import callback
from eddy._tracing.promotion import dtype_of, is_number, number_dtype, to_tensor
from eddy._tracing.sizes import one_axis
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Tensor, TracedNumber
from eddy._tracing.tensor_array import TensorArray


def _list(*iterable: Any) -> Any:
    if len(iterable) == 1 and type(iterable[0]) is TracedList:
        return iterable[0].copy()
    return comprehend(iterable[0], list) if len(iterable) == 1 else list(*iterable)


def _len(value: Any) -> Any:
    if (sequence := traced_sequence(value)) is not None:
        return iteration.length(sequence)
    method = users_method(value, "__len__")
    return len(value) if method is None else method()


def _map(function: Callable[..., Any], *iterables: Any, **options: Any) -> Any:
    converted = callback(function, runs_once=True)
    return generate(iteration.zip_(*iterables, **options), lambda rows: (converted(*map(read, row)) for row in rows))


def _example(value: Any) -> Any:
    """Something of the type that it would have if the function were not traced."""
    if isinstance(value, TracedNumber):
        return value.dtype.dtype.type().item()
    return np.empty(()) if isinstance(value, Tensor) else [] if type(value) is TracedList else value


def _isinstance(value: Any, kinds: Any) -> bool:
    return isinstance(value, kinds) or isinstance(_example(value), kinds)


def _type(*arguments: Any, **options: Any) -> Any:
    is_stand_in = len(arguments) == 1 and type(arguments[0]) in (TracedNumber, TracedList)
    return type(_example(arguments[0])) if is_stand_in else type(*arguments, **options)


def _getattr(owner: Any, name: str, *default: Any) -> Any:
    try:
        return attribute_named(owner, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


def _setattr(owner: Any, name: str, value: Any) -> None:
    setattr(writable(owner, name), name, value)


def _array_of(items: Any, caller: str) -> tuple[TensorArray, bool]:
    """With whether they stand for numbers."""
    if isinstance(items, TensorArray):
        return items, False
    held = TracedList(plain(_list(items))).items()
    if held.layout.structure != "*":
        raise type_error("needs tensors or numbers, but the items are tuples", caller)
    return held.arrays[0], held.layout.leaves[0].is_number


def _stacked(items: Any, caller: str) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """With what makes a number of a result, if the items are numbers."""
    if isinstance(items, Tensor):
        return items, lambda x: x
    array, are_numbers = _array_of(items, caller)
    return array.stack(), lambda x: TracedNumber(x._value) if are_numbers else x


def _stack(arrays: Any, /, axis: int = 0) -> Tensor:
    if isinstance(arrays, Tensor) or traced_sequence(arrays) is None:
        return eddy.stack(arrays, axis)
    x, like_items = _stacked(arrays, "stack")
    # Python's floats alone are f32.
    return eddy.moveaxis(to_tensor(x, dtype_of(like_items(x))), 0, axis)


def _concat(arrays: Any, /, axis: int | None = 0) -> Tensor:
    if isinstance(arrays, Tensor) or traced_sequence(arrays) is None:
        return eddy.concat(arrays, axis)
    array, _ = _array_of(arrays, "concat")
    place = 0 if axis is None else one_axis(axis, len(array.element_shape), "concat")

    def part(i: Any) -> Tensor:
        return eddy.reshape(array.read(i), -1) if axis is None else eddy.moveaxis(array.read(i), place, 0)

    def put(i: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        whole, end = state
        x = part(i)
        for size, wanted in zip(x.shape[1:], whole.shape[1:], strict=True):
            eddy.check(size == wanted, "concat: the sizes differ on another axis")
        return eddy.dynamic_update_slice(whole, x, [end, *[0] * (x.ndim - 1)]), end + x.shape[0]

    eddy.check(array.size() > 0, "concat: the list is empty")
    total = eddy.fori_loop(0, array.size(), lambda i, total: total + part(i).shape[0], 0)
    start = (eddy.zeros((total, *part(0).shape[1:]), dtype=array.dtype), 0)
    return eddy.moveaxis(eddy.fori_loop(0, array.size(), put, start)[0], 0, place)


def _sum(items: Any, /, start: Any = 0) -> Any:
    if traced_sequence(items) is None:
        return sum(map(read, items), start)
    x, like_items = _stacked(items, "sum")
    total = eddy.sum(x, axis=0)
    if total.ndim and not isinstance(items, Tensor):
        # An empty list does not know its items' sizes. This broadcasts as 0 does.
        return start + eddy.cond(x.shape[0] > 0, lambda: total, lambda: eddy.zeros([1] * total.ndim, total.dtype))
    return start + like_items(total)


def _extreme(original: Callable[..., Any], is_better: Callable[[Any, Any], Any], best: Callable[..., Tensor]) -> Any:
    """As in Python, the first of equals wins, and so gets all the gradient; and a NaN only if it is first."""

    def better(a: Any, b: Any) -> Any:
        if not isinstance(verdict := truth(is_better(b, a)), Tensor):
            return b if verdict else a
        if not (is_number(a) and is_number(b)):
            return eddy.where(verdict, b, a)
        dtype = number_dtype([a, b])
        return TracedNumber(eddy.where(verdict, to_tensor(b, dtype), to_tensor(a, dtype))._value)

    def extreme(*arguments: Any, **options: Any) -> Any:
        if options or not arguments:
            return original(*arguments, **options)
        if len(arguments) > 1 or traced_sequence(arguments[0]) is None:
            items = arguments if len(arguments) > 1 else list(arguments[0])
            return functools.reduce(better, items) if items else original(items)
        x, like_items = _stacked(arguments[0], original.__name__)
        if x.ndim > 1:
            raise type_error(f"the items are not scalars; use eddy.{original.__name__}", original.__name__)
        return like_items(x[best(eddy.where(x == x, x, x[0]))])

    return extreme


def _quantifier(decisive: bool, combine: Callable[[Any, Any], Any], reduce: Callable[[Tensor], Tensor]) -> Any:
    def quantify(items: Any) -> Any:
        if (sequence := unsized(items)) is not None:
            verdicts = comprehend(sequence, lambda one: [truth(*one)])
            return truth(reduce(_stacked(verdicts, reduce.__name__)[0]))
        result: Any = not decisive
        for verdict in map(truth, items):
            if verdict is decisive:
                return decisive
            result = combine(result, verdict)
        return result

    return quantify


def _numeric(original: Callable[..., Any], traced: Callable[..., Tensor], dtype: DType | None = None) -> Any:
    """For a function from numbers to a number."""

    def number(x: Any) -> Any:
        message = f"{original.__name__} needs a number, or a tensor of one element; use Eddy's function for more"
        return (
            TracedNumber(to_tensor(only_element(x, message), number_dtype([x]))._value) if isinstance(x, Tensor) else x
        )

    def numeric(*arguments: Any, **options: Any) -> Any:
        if not any(isinstance(each, Tensor) for each in arguments):
            return original(*arguments, **options)
        result = traced(*(numbers := list(map(number, arguments))), **options)
        if result.dtype is float64 and original is not float:
            was_finite = functools.reduce(operator.and_, map(eddy.isfinite, numbers))
            is_defined = eddy.isfinite(result) if dtype is int64 else eddy.isfinite(result) | ~was_finite
            eddy.check(is_defined, f"{original.__name__}: the argument is outside its domain, or the result too large")
        return TracedNumber(to_tensor(result, dtype or result.dtype)._value)

    return numeric


def _log(x: Any, *base: Any) -> Tensor:
    def log(y: Any) -> Any:
        return eddy.log(y) if isinstance(y, Tensor) else math.log(y)

    result: Tensor = log(x) / log(*base) if base else log(x)
    return result


def _round(x: Any, digits: None = None) -> Tensor:
    if digits is not None:
        raise type_error("cannot round a traced number to some digits; write eddy.round(x * 10**n) / 10**n", "round")
    return eddy.round(x)


def _as_floats(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *numbers: function(*(to_tensor(number, float64) for number in numbers))


_MATH = (
    "acos acosh asin asinh atan atan2 atanh copysign cos cosh erf exp expm1 hypot isfinite isinf isnan log10 log1p "
    "log2 pow sin sinh sqrt tan tanh"
)


@functools.cache
def overloads() -> dict[int, Callable[..., Any]]:
    """By the id of the original."""
    table: dict[Any, Callable[..., Any]] = {
        range: iteration.range_,
        enumerate: iteration.enumerate_,
        zip: iteration.zip_,
        reversed: iteration.reversed_,
        len: _len,
        list: _list,
        map: _map,
        type: _type,
        getattr: _getattr,
        setattr: _setattr,
        str: lambda *arguments, **options: str(*map(formatted, arguments), **options),
        np.isscalar: lambda value: np.isscalar(_example(value)),
        contextlib.suppress: Suppress,
        isinstance: _isinstance,
        sum: _sum,
        max: _extreme(builtins.max, operator.gt, eddy.argmax),
        min: _extreme(builtins.min, operator.lt, eddy.argmin),
        any: _quantifier(True, operator.or_, eddy.any),
        all: _quantifier(False, operator.and_, eddy.all),
        bool: lambda value=False: truth(value),
        int: _numeric(int, eddy.trunc, int64),
        float: _numeric(float, lambda x: x, float64),
        round: _numeric(round, _round, int64),
        math.log: _numeric(math.log, _log),
        math.fabs: _numeric(math.fabs, eddy.abs, float64),
        eddy.stack: _stack,
        eddy.concat: _concat,
    }
    for name in ["floor", "ceil", "trunc"]:
        table[getattr(math, name)] = _numeric(getattr(math, name), getattr(eddy, name), int64)
    for name in _MATH.split():
        table[getattr(math, name)] = _numeric(getattr(math, name), _as_floats(getattr(eddy, name)))
    return {id(original): overload for original, overload in table.items()}
