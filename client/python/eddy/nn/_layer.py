"""A layer's parameters, and the checks of them against its input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from eddy._dtypes import float32, promote_types
from eddy._tracing.promotion import to_float, to_tensor
from eddy._tracing.sizes import require_equal
from eddy._tracing.source_location import shape_error, type_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike

Layer: TypeAlias = Mapping[str, Any]


def has(layer: Layer, name: str, op: str) -> bool:
    if not isinstance(layer, Mapping):
        raise type_error(f"the first argument must be a dict of parameters, but is {type(layer).__name__}", op)
    return layer.get(name) is not None


def entry(layer: Layer, name: str, op: str) -> Any:
    if not has(layer, name, op):
        raise value_error(f"the parameters lack {name!r}; they have {', '.join(map(repr, layer)) or 'nothing'}", op)
    return layer[name]


def required(layer: Layer, name: str, op: str, shape: Sequence[Size | None] | None = None) -> Tensor:
    parameter = to_tensor(entry(layer, name, op))
    return parameter if shape is None else shaped(parameter, shape, repr(name), op)


def optional(layer: Layer, name: str, op: str, shape: Sequence[Size | None] | None = None) -> Tensor | None:
    return required(layer, name, op, shape) if has(layer, name, op) else None


def shaped(x: TensorLike, shape: Sequence[Size | None], what: str, op: str) -> Tensor:
    """x, which must have this shape without broadcasting. None stands for any size."""
    x = to_tensor(x)
    if x.ndim != len(shape):
        raise shape_error(f"{what} must have rank {len(shape)}, but is {x._value.type}", op)
    for axis, (size, wanted) in enumerate(zip(x.shape, shape, strict=True)):
        if wanted is not None:
            require_equal(size, wanted, f"axis {axis} of {what} differs from the size it needs", op)
    return x


def with_rank(x: TensorLike, least: int, op: str) -> Tensor:
    """x as floats, which must have at least so many axes."""
    x = to_float(x)
    if x.ndim < least:
        raise shape_error(f"needs an input of rank {least} or more, but has {x._value.type}", op)
    return x


def widened(x: TensorLike) -> Tensor:
    """x in at least f32."""
    x = to_float(x)
    return to_tensor(x, promote_types(x.dtype, float32))
