"""The types of a program's inputs and outputs."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass

from eddy._dtypes import DType, DTypeLike, as_dtype, read_dtype
from eddy.v1 import tensor_pb2


@dataclass(frozen=True, init=False, repr=False)
class Spec:
    """The type of a tensor.

    Each size is an int, a name, or None for any size. Inputs' sizes that share a name must be equal at the call.
    """

    dtype: DType
    shape: tuple[int | str | None, ...]

    def __init__(self, dtype: DTypeLike, shape: Iterable[int | str | None] = ()) -> None:
        object.__setattr__(self, "dtype", as_dtype(dtype))
        object.__setattr__(self, "shape", _checked(shape))

    def __repr__(self) -> str:
        return f"Spec({self.dtype.name!r}, {list(self.shape)})"


@dataclass(frozen=True, init=False, repr=False)
class ArraySpec:
    """The type of a TensorArray, which is a list outside the program.

    Elements may differ in the sizes that are None. With a depth of 2 it is an array of such arrays, and so on.
    """

    dtype: DType
    element_shape: tuple[int | str | None, ...]
    depth: int

    def __init__(self, dtype: DTypeLike, element_shape: Iterable[int | str | None] = (), depth: int = 1) -> None:
        if operator.index(depth) < 1:
            raise ValueError(f"an array's depth must be at least 1, but is {depth}")
        object.__setattr__(self, "dtype", as_dtype(dtype))
        object.__setattr__(self, "element_shape", _checked(element_shape))
        object.__setattr__(self, "depth", depth)

    def __repr__(self) -> str:
        depth = f", depth={self.depth}" if self.depth > 1 else ""
        return f"ArraySpec({self.dtype.name!r}, {list(self.element_shape)}{depth})"


def _checked(shape: Iterable[int | str | None]) -> tuple[int | str | None, ...]:
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        raise TypeError(f"a shape is a list of sizes, such as [{shape!r}]")
    sizes = tuple(size if size is None or isinstance(size, str) else operator.index(size) for size in shape)
    for size in sizes:
        if size == "" or (isinstance(size, int) and not 0 <= size < 2**63):
            raise ValueError(f"{size!r} is not a size; use an int from 0 up, a name, or None for any size")
    return sizes


def shape_and_depth(spec: Spec | ArraySpec) -> tuple[tuple[int | str | None, ...], int]:
    return (spec.shape, 0) if isinstance(spec, Spec) else (spec.element_shape, spec.depth)


def make_spec(dtype: DType, shape: Iterable[int | str | None], depth: int) -> Spec | ArraySpec:
    return ArraySpec(dtype, shape, depth) if depth else Spec(dtype, shape)


def read_spec(message: tensor_pb2.Type) -> Spec | ArraySpec:
    if not message.dtype:
        raise ValueError("a type has no dtype")
    shape = [size.fixed if size.HasField("fixed") else size.name or None for size in message.sizes]
    return make_spec(read_dtype(message.dtype), shape, message.array_depth)


def write_spec(spec: Spec | ArraySpec, message: tensor_pb2.Type) -> None:
    shape, message.array_depth = shape_and_depth(spec)
    message.dtype = spec.dtype._wire
    for size in shape:
        if isinstance(size, int):
            message.sizes.add(fixed=size)
        else:
            message.sizes.add(name=size)
