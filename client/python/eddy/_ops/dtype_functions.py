"""Conversions, and questions about dtypes. Only astype needs a trace."""

from __future__ import annotations

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from eddy._dtypes import DType, DTypeLike, Kind, as_dtype, promote_types, uint8
from eddy._tracing.promotion import checked_dtype, common_dtype, dtype_of, to_tensor
from eddy._tracing.tensor import Tensor, TensorLike


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def astype(x: TensorLike, dtype: DTypeLike, /, *, copy: Any = None, device: None = None) -> Tensor:
    """Converts x. Between integers it wraps. From a float to an integer it rounds towards 0 and saturates."""
    return to_tensor(x if isinstance(x, Tensor) else to_tensor(np.asarray(x)), checked_dtype(dtype))


def _dtype(x: DTypeLike | TensorLike) -> DType:
    return as_dtype(x) if isinstance(x, DType | str | np.dtype | type) else dtype_of(x)


def result_type(*arrays_and_dtypes: DTypeLike | TensorLike) -> DType:
    """The dtype that tensors, dtypes and Python numbers promote to."""
    if not arrays_and_dtypes:
        raise TypeError("result_type needs at least one argument")
    return common_dtype([x if isinstance(x, int | float) else np.empty(0, _dtype(x).dtype) for x in arrays_and_dtypes])


def can_cast(from_: DTypeLike | TensorLike, to: DTypeLike, /) -> bool:
    """Whether the first dtype promotes to the second, within one kind, as the array API standard defines it."""
    source, target = _dtype(from_), as_dtype(to)
    return source._kind == target._kind and promote_types(source, target) is target


def finfo(type: DTypeLike | TensorLike, /) -> FloatInfo:
    """The limits of a floating-point dtype."""
    dtype = _dtype(type)
    if dtype._kind != Kind.FLOAT:
        raise ValueError(f"{dtype} is not a floating-point dtype")
    info = ml_dtypes.finfo(dtype.dtype)  # type: ignore[no-untyped-call]
    return FloatInfo(info.bits, float(info.eps), float(info.max), float(info.min), float(info.smallest_normal), dtype)


def iinfo(type: DTypeLike | TensorLike, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = _dtype(type)
    if dtype._kind != Kind.INTEGER:
        raise ValueError(f"{dtype} is not an integer dtype")
    info = np.iinfo(dtype.dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether the dtype is one given, or of a kind such as "integral", "real floating" or "numeric"."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    dtype = as_dtype(dtype)
    kinds = {
        "signed integer": dtype._kind == Kind.INTEGER and dtype is not uint8,
        "unsigned integer": dtype is uint8,
        "integral": dtype._kind == Kind.INTEGER,
        "real floating": dtype._kind == Kind.FLOAT,
        "complex floating": False,
        "numeric": dtype._kind != Kind.BOOL,
    }
    return kinds[kind] if isinstance(kind, str) and kind in kinds else dtype is as_dtype(kind)
