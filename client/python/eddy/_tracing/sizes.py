"""Sizes, positions and axes as arguments, and arithmetic on sizes that stays static where it can."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from eddy._dtypes import Kind, bool_, int64
from eddy._tracing.graph import current_graph
from eddy._tracing.promotion import dtype_of, elementwise, to_tensor
from eddy._tracing.source_location import index_error, shape_error, type_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, apply
from eddy._tracing.value_type import Dim, differ

ShapeLike: TypeAlias = Size | Sequence[Size]
Axes: TypeAlias = int | Sequence[int]


def as_int(value: Any, what: str, op: str | None = None) -> int:
    """An argument that must be known while tracing."""
    if isinstance(value, Tensor):
        raise type_error(f"{what} must be a Python int, not a traced tensor", op)
    try:
        return operator.index(value)
    except TypeError:
        raise type_error(f"{what} must be an int, but is {value!r}", op) from None


def as_size(value: object, what: str = "a size", op: str | None = None) -> Size:
    """An int if the value is known while tracing, and else an i64[] tensor."""
    if not isinstance(value, Tensor):
        return as_int(value, what, op)
    if value.ndim or value.dtype._kind != Kind.INTEGER:
        raise type_error(f"{what} must be an integer scalar, but is {value._value.type}", op)
    return value._value.as_size if isinstance(value._value.as_size, int) else to_tensor(value, int64)


def as_shape(shape: ShapeLike, op: str) -> tuple[Size, ...]:
    is_sequence = shape.ndim > 0 if isinstance(shape, Tensor | np.ndarray) else isinstance(shape, Iterable)
    sizes: Any = shape if is_sequence else (shape,)
    return tuple(as_size(size, op=op) for size in sizes)


def as_indices(indices: TensorLike, op: str) -> Tensor:
    is_empty_list = isinstance(indices, list | tuple) and np.size(indices) == 0
    if not is_empty_list and dtype_of(indices)._kind != Kind.INTEGER:
        raise type_error(f"indices must be integers, but are {dtype_of(indices)}", op)
    return to_tensor(indices, int64)


def as_predicate(value: TensorLike, what: str, op: str) -> Tensor:
    predicate = to_tensor(value)
    if predicate.dtype is not bool_ or predicate.ndim:
        remedy = "reduce it with eddy.all or eddy.any" if predicate.ndim else "compare it with 0"
        raise type_error(f"{what} must be a bool scalar, but is {predicate._value.type}; {remedy}", op)
    return predicate


def operands(sizes: Iterable[Size]) -> list[Tensor]:
    return [to_tensor(size, int64) for size in sizes]


def one_axis(axis: int, rank: int, op: str) -> int:
    axis = as_int(axis, "an axis", op)
    if not -rank <= axis < rank:
        raise index_error(f"axis {axis} is out of range for rank {rank}", op)
    return axis % rank


def many_axes(axes: Axes | None, rank: int, op: str) -> tuple[int, ...]:
    """Distinct axes, in the order given. None is all of them."""
    if axes is None:
        return tuple(range(rank))
    checked = tuple(one_axis(axis, rank, op) for axis in (axes if isinstance(axes, Iterable) else (axes,)))
    if len(set(checked)) < len(checked):
        raise value_error(f"an axis is given twice in {axes}", op)
    return checked


def _dim(size: Size) -> Dim:
    return size._value.as_size if isinstance(size, Tensor) else size


def is_known(size: Size, value: int) -> bool:
    return _dim(size) == value


def proved_equal(a: Size, b: Size) -> bool:
    return a is b or (_dim(a) is not None and _dim(a) == _dim(b))


def has_shape(x: Tensor, shape: Sequence[Size]) -> bool:
    """Whether `x` is proved to have this shape."""
    return x._value.type.shape == tuple(map(_dim, shape))


def require_equal(a: Size, b: Size, message: str, op: str) -> None:
    """Checks now what can be, and the rest at run time."""
    if differ(_dim(a), _dim(b)):
        raise shape_error(f"{message}: {a} and {b}", op)
    if not proved_equal(a, b):
        current_graph().add("check", [elementwise("equal", a, b)._value], {"message": f"{op}: {message}"})


def plus(a: Size, b: Size) -> Size:
    return b if is_known(a, 0) else a if is_known(b, 0) else a + b


def minus(a: Size, b: Size) -> Size:
    return a if is_known(b, 0) else a - b


def times(a: Size, b: Size) -> Size:
    return b if is_known(a, 1) else a if is_known(b, 1) else a * b


def least(a: Size, b: Size) -> Size:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else elementwise("minimum", a, b)


def greatest(a: Size, b: Size) -> Size:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else elementwise("maximum", a, b)


def joint_shape(tensors: Sequence[Tensor], op: str, ignored: int = 0) -> tuple[Size, ...]:
    """The shape that tensors broadcast to, without the last `ignored` axes of each."""
    joint: list[Size] = [1] * max((x.ndim - ignored for x in tensors), default=0)
    for x in tensors:
        for axis, size in enumerate(x.shape[: x.ndim - ignored], len(joint) + ignored - x.ndim):
            known = joint[axis]
            if is_known(size, 1) or proved_equal(size, known):
                continue
            if is_known(known, 1):
                joint[axis] = size
            elif isinstance(size, int) and isinstance(known, int):
                raise shape_error(f"{' and '.join(str(x._value.type) for x in tensors)} do not broadcast", op)
            elif isinstance(size, int) or isinstance(known, int):
                joint[axis] = size if isinstance(size, int) else known
            else:
                joint[axis] = apply("broadcast_size", known, size)
    return tuple(joint)
