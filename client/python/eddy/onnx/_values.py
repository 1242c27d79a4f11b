"""Sequences and optionals. A value is a Tensor, a TensorArray, a `Listed` or a `Maybe`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import onnx

import eddy
from eddy._dtypes import DType
from eddy._importing.errors import Unsupported
from eddy._tracing.graph import Region, current_graph
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import TensorArray, Traced
from eddy._tracing.value_type import ValueType
from eddy.onnx._tensors import DTYPES, dtype_of

_T = TypeVar("_T")


@dataclass(frozen=True)
class Listed:
    """A sequence whose length is known at import. It costs no ops, and its items keep their own shapes.

    If it is empty, `rank` is that of the tensors that it would hold, which may be unknown.
    """

    dtype: DType
    items: tuple[Any, ...] = ()
    rank: int | None = None
    depth: int = 1


@dataclass(frozen=True)
class Maybe:
    """An optional, as a sequence of no item or one."""

    items: Listed | TensorArray


@dataclass(frozen=True)
class Declared:
    """What a TypeProto says. A dtype of 0 and a shape of None are not known. An optional adds one to the depth."""

    data_type: int
    shape: tuple[int | str | None, ...] | None
    depth: int = 0
    is_optional: bool = False

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    def empty(self) -> Listed:
        return Listed(dtype_of(self.data_type), (), self.rank, self.depth)


def declared(proto: onnx.TypeProto | None) -> Declared:
    proto, depth = proto or onnx.TypeProto(), 0
    is_optional = proto.HasField("optional_type")
    while (kind := proto.WhichOneof("value")) in ("sequence_type", "optional_type"):
        proto, depth = getattr(proto, kind).elem_type, depth + 1
    if kind not in (None, "tensor_type", "sparse_tensor_type"):
        raise Unsupported(str(kind))
    tensor = getattr(proto, kind or "tensor_type")
    shape = tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Declared(tensor.elem_type, shape, depth, is_optional)


def _size(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    # Some exporters give one such name to all sizes that they know nothing about.
    return (
        dim.dim_param if isinstance(dim.dim_param, str) and dim.dim_param not in ("", "?", "*", "None", "-1") else None
    )


def type_proto(value: Any) -> onnx.TypeProto:
    if not isinstance(value, Tensor):
        return onnx.TypeProto()
    number = next(number for number, dtype in DTYPES.items() if dtype is value.dtype)
    return onnx.helper.make_tensor_type_proto(
        number, [d if isinstance(d, int) else None for d in value._value.type.shape]
    )


def rank_of(value: Any) -> int | None:
    """The rank of the tensors in a value."""
    if isinstance(value, Maybe):
        return rank_of(value.items)
    if isinstance(value, Listed):
        return rank_of(value.items[0]) if value.items else value.rank
    return len(value._value.type.shape)


def traced(value: Any, rank: int | None = None, *, loose: bool = False) -> Traced:
    """The value as one of the program's. `rank` is for one that has none yet. A loose array takes items of any size."""
    if isinstance(value, Maybe):
        return traced(value.items, rank, loose=loose)
    if isinstance(value, TensorArray) and loose:
        return loosened(value)
    if not isinstance(value, Listed):
        plain: Traced = value
        return plain
    items = [traced(item, rank, loose=True) for item in value.items]
    types = [item._value.type for item in items]
    if not all(type.same_kind(types[0]) for type in types):
        raise Unsupported("a sequence of tensors of different ranks")
    shape = functools.reduce(ValueType.join, types).shape if types else (None,) * (value.rank or rank or 0)
    sizes = [dim if isinstance(dim, int) and not loose else None for dim in shape]
    depth = types[0].depth + 1 if types else value.depth
    return functools.reduce(TensorArray.append, items, TensorArray(value.dtype, sizes, depth=depth))


def loosened(array: TensorArray) -> TensorArray:
    type = array._value.type
    if all(dim is None for dim in type.shape):
        return array
    empty = TensorArray(type.dtype, [None] * len(type.shape), depth=type.depth)
    copy: TensorArray = eddy.fori_loop(
        0, array.size(), lambda i, out: out.append(traced(array.read(i), loose=True)), empty
    )
    return copy


def like(model: Any, value: Traced) -> Any:
    """Undoes `traced`, for a value that is an optional if `model` is."""
    return Maybe(value) if isinstance(model, Maybe) and isinstance(value, TensorArray) else value


def present(value: Any) -> Maybe:
    return value if isinstance(value, Maybe) else Maybe(Listed(value.dtype, (value,)))


def content(value: Any) -> Any:
    """What an optional holds. Any other value is its own content."""
    if not isinstance(value, Maybe):
        return value
    items = value.items
    if isinstance(items, Listed) and items.items:
        return items.items[0]
    array = traced(items)
    assert isinstance(array, TensorArray)
    eddy.check(array.size() > 0, "an optional is empty")
    return array.read(0)


def stand_in(type: Declared) -> Tensor | None:
    """A tensor of this type, if that is known, for a program that will never run."""
    if type.depth or type.shape is None or type.data_type not in DTYPES:
        return None
    tensor: Tensor = TensorArray(DTYPES[type.data_type], [s if isinstance(s, int) else None for s in type.shape]).read(
        0
    )
    return tensor


def rehearsed(function: Callable[[], _T]) -> _T:
    """Traces a function only for the types of its results. Its ops are thrown away."""
    graph = current_graph()
    with graph.inside(Region(graph)):
        return function()
