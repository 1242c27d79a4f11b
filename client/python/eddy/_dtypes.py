"""Dtypes, how they promote, and how Python's numbers take them."""

from __future__ import annotations

import enum
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

from eddy._skew import client_too_old
from eddy.v1 import tensor_pb2

Array: TypeAlias = npt.NDArray[Any]
Number: TypeAlias = bool | int | float | np.generic
NUMBERS = (int, float, np.generic)


class Kind(enum.IntEnum):
    """In the order of promotion."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2


class DType:
    """The type of a tensor's elements. It equals its name, such as "f32", and its NumPy dtype.

    Attributes:
        name: The name in programs.
        dtype: The NumPy dtype, under the name by which NumPy's own functions look for it.
    """

    __slots__ = ("_kind", "_wire", "dtype", "name")

    def __init__(self, name: str, scalar_type: type[Any], kind: Kind) -> None:
        self.name = name
        self.dtype: np.dtype[Any] = np.dtype(scalar_type)
        self._kind = kind
        self._wire: tensor_pb2.Dtype = getattr(tensor_pb2, f"DTYPE_{name.upper()}")

    def __eq__(self, other: object) -> bool:
        try:
            return self is as_dtype(other)
        except TypeError:
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"eddy.{self.dtype.name}"

    def __str__(self) -> str:
        return self.name


DTypeLike: TypeAlias = DType | str | np.dtype[Any] | type

bool_ = DType("bool", np.bool_, Kind.BOOL)
int8 = DType("i8", np.int8, Kind.INTEGER)
uint8 = DType("u8", np.uint8, Kind.INTEGER)
int32 = DType("i32", np.int32, Kind.INTEGER)
int64 = DType("i64", np.int64, Kind.INTEGER)
float16 = DType("f16", np.float16, Kind.FLOAT)
bfloat16 = DType("bf16", ml_dtypes.bfloat16, Kind.FLOAT)
float32 = DType("f32", np.float32, Kind.FLOAT)
float64 = DType("f64", np.float64, Kind.FLOAT)

_ALL = (bool_, int8, uint8, int32, int64, float16, bfloat16, float32, float64)
_BY_NAME = {name: each for each in _ALL for name in (each.name, each.dtype.name)}
_BY_NUMPY = {each.dtype: each for each in _ALL}
BY_WIRE = {each._wire: each for each in _ALL}
DEFAULTS = {Kind.BOOL: bool_, Kind.INTEGER: int64, Kind.FLOAT: float32}


def read_dtype(number: int) -> DType:
    if number not in BY_WIRE:
        raise client_too_old(f"the dtype {number}") from None
    return BY_WIRE[number]


def find_dtype(dtype: np.dtype[Any]) -> DType | None:
    """The dtype that has the same elements as NumPy's, in either byte order."""
    return _BY_NUMPY.get(dtype if dtype.isnative else dtype.newbyteorder())


def as_dtype(dtype: object) -> DType:
    if isinstance(dtype, DType):
        return dtype
    found = None
    if isinstance(dtype, str):
        found = _BY_NAME.get(dtype)
    elif isinstance(dtype, np.dtype | type):
        found = find_dtype(np.dtype(dtype))
    if found is None:
        raise TypeError(f"{dtype!r} is not one of Eddy's dtypes, which are {', '.join(map(str, _ALL))}")
    return found


def promote_types(a: DType, b: DType) -> DType:
    """The array API standard's table. Between kinds, which it leaves open, the higher kind's dtype wins."""
    if a is b:
        return a
    if a._kind != b._kind:
        return a if a._kind > b._kind else b
    if a.dtype.itemsize == b.dtype.itemsize:
        return float32 if a._kind == Kind.FLOAT else int32
    return a if a.dtype.itemsize > b.dtype.itemsize else b


def default_dtype(value: object) -> DType:
    """The dtype of a number, a nested list of numbers or a NumPy array that has nothing beside it."""
    if isinstance(value, np.ndarray | np.generic):
        return find_dtype(value.dtype) or _holder_of(value.dtype)
    if isinstance(value, int | float):
        return bool_ if isinstance(value, bool) else int64 if isinstance(value, int) else float32
    array = np.asarray(value)
    if array.dtype == object or array.dtype.kind in "SU":
        raise TypeError(f"expected a tensor, a NumPy array or numbers, but got {type(value).__name__}")
    dtype = default_dtype(array)
    if not isinstance(value, list | tuple):
        return dtype
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    return dtype if isinstance(first, np.ndarray | np.generic) else DEFAULTS[dtype._kind]


def _holder_of(dtype: np.dtype[Any]) -> DType:
    if dtype.kind not in "iu":
        raise TypeError(f"Eddy has no dtype for NumPy's {dtype}")
    return int32 if dtype.itemsize < 4 else int64


def to_array(value: object, dtype: DType) -> Array:
    """Numbers as an array of `dtype`. Floats may be rounded, but an integer or a bool must be exact."""
    source = np.asarray(value)
    if source.dtype == dtype.dtype:
        return source
    if source.dtype == object and all(isinstance(item, int | float) for item in source.flat):
        if dtype._kind != Kind.FLOAT:
            raise ValueError(f"{max(source.flat, key=abs)} does not fit in {dtype}")
        source = source.astype(np.float64)
    if source.dtype.kind not in "biuf" and source.dtype != bfloat16.dtype:
        raise TypeError(f"expected numbers, but got {type(value).__name__}")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = source.astype(dtype.dtype)
    if dtype._kind != Kind.FLOAT and (changed := converted != source).any():
        raise ValueError(f"{source[changed][0]} does not fit in {dtype}")
    return converted
