"""Brings operands to one dtype, which the server never does."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from eddy._dtypes import (
    DEFAULTS,
    NUMBERS,
    DType,
    Kind,
    as_dtype,
    default_dtype,
    float32,
    float64,
    int64,
    promote_types,
    to_array,
)
from eddy._errors import TraceError
from eddy._tracing.graph import current_graph
from eddy._tracing.op_table import OPS
from eddy._tracing.source_location import type_error, value_error
from eddy._tracing.tensor import Tensor, TensorLike, TracedNumber, apply

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_DIVISIONS = ("divide", "floor_divide", "remainder")
_ROUNDING = ("floor", "ceil", "round", "trunc")


def checked_dtype(dtype: object) -> DType:
    try:
        return as_dtype(dtype)
    except TypeError as error:
        raise type_error(str(error)) from None


def _at_user_line(error: Exception) -> Exception:
    if isinstance(error, TraceError):
        return error
    return (type_error if isinstance(error, TypeError) else value_error)(str(error))


def dtype_of(x: object) -> DType:
    """The dtype that `x` has by itself."""
    if isinstance(x, TracedNumber):
        return DEFAULTS[x.dtype._kind]
    try:
        return x.dtype if isinstance(x, Tensor) else default_dtype(x)
    except (TypeError, ValueError) as error:
        raise _at_user_line(error) from None


def is_literal(x: object) -> bool:
    """Whether `x` takes the dtype of what is beside it."""
    return isinstance(x, (*NUMBERS, TracedNumber, list, tuple))


def may_take(x: object, dtype: DType) -> bool:
    """Whether `x` is a literal that fits. Python's own are checked when they are converted."""
    return x.dtype._kind <= dtype._kind if isinstance(x, TracedNumber) else is_literal(x)


def is_number(x: object) -> bool:
    """Whether `x` is one of Python's numbers, or stands for one."""
    return isinstance(x, (*NUMBERS, TracedNumber))


def number_dtype(numbers: Sequence[object], least: Kind = Kind.BOOL) -> DType:
    """The dtype in which arithmetic on these is Python's."""
    kind = max(least, *(dtype_of(x)._kind for x in numbers))
    return float64 if kind == Kind.FLOAT else DEFAULTS[kind]


def to_tensor(x: TensorLike, dtype: DType | None = None) -> Tensor:
    if isinstance(x, TracedNumber):
        x, dtype = Tensor(x._value), dtype or dtype_of(x)
    if isinstance(x, Tensor):
        return x if dtype is None or dtype is x.dtype else apply("cast", x, dtype=dtype)
    dtype = dtype or dtype_of(x)
    try:
        array = to_array(x, dtype)
    except (TypeError, ValueError) as error:
        raise _at_user_line(error) from None
    return Tensor(current_graph().constant(np.asarray(array)))


def common_dtype(operands: Sequence[object]) -> DType:
    """The dtype that operands promote to. A literal counts only if it is of a higher kind than all the others."""
    firm = [dtype_of(x) for x in operands if not is_literal(x)]
    literal = [dtype_of(x) for x in operands if is_literal(x)]
    if firm:
        kind = max(dtype._kind for dtype in firm)
        literal = [dtype for dtype in literal if dtype._kind > kind]
    return functools.reduce(promote_types, firm + literal)


def promote(*operands: TensorLike) -> list[Tensor]:
    dtype = common_dtype(operands)
    return [to_tensor(x, dtype) for x in operands]


def promote_to_float(*operands: TensorLike) -> list[Tensor]:
    dtype = common_dtype(operands)
    return [to_tensor(x, dtype if dtype._kind == Kind.FLOAT else float32) for x in operands]


def to_float(x: TensorLike) -> Tensor:
    return promote_to_float(x)[0]


def stored_as(x: TensorLike, dtype: DType, op: str) -> Tensor:
    """`x` as something to put among elements of `dtype`, which it may not widen."""
    if not may_take(x, dtype) and promote_types(dtype_of(x), dtype) is not dtype:
        raise type_error(f"cannot store {dtype_of(x)} in {dtype} without loss; convert it with eddy.astype", op)
    return to_tensor(x, dtype)


def _on_numbers(name: str, numbers: Sequence[TensorLike]) -> TracedNumber:
    # True + True is 2.
    least = Kind.BOOL if name.startswith("bitwise") and "shift" not in name else Kind.INTEGER
    if name == "pow" and not isinstance(numbers[1], Tensor) and np.less(numbers[1], 0):
        least = Kind.FLOAT
    dtype = number_dtype(numbers, Kind.FLOAT if OPS[name].dtype_set == "floating-point" else least)
    tensors = [to_tensor(x, dtype) for x in numbers]
    if name in _DIVISIONS and dtype is float64 and (isinstance(numbers[1], Tensor) or not numbers[1]):
        is_defined = apply("not_equal", tensors[1], to_tensor(0, dtype))
        current_graph().add("check", [is_defined._value], {"message": "ZeroDivisionError: division by zero"})
    return TracedNumber(apply(name, *tensors)._value)


def elementwise(name: str, *operands: TensorLike) -> Tensor:
    if name in _ROUNDING and dtype_of(operands[0])._kind != Kind.FLOAT:
        return to_tensor(operands[0])
    if all(map(is_number, operands)) and any(isinstance(x, TracedNumber) for x in operands):
        return _on_numbers(name, operands)
    if name in _COMPARISONS and any(isinstance(x, TracedNumber) for x in operands):
        # The number may not fit a narrow integer.
        operands = tuple(
            to_tensor(x, int64) if dtype_of(x)._kind == Kind.INTEGER and not is_literal(x) else x for x in operands
        )
    convert = promote_to_float if OPS[name].dtype_set == "floating-point" else promote
    result = apply(name, *convert(*operands))
    tensors = [x for x in operands if not is_literal(x)]
    result._value.provisional = bool(tensors) and all(isinstance(x, Tensor) and x._value.provisional for x in tensors)
    return result
