"""An op's settings, such as an axis or a shape. One may be an attribute, a tensor or a vector of tensors, depending on
the op and on the version of the file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

import eddy
from eddy._dtypes import DType
from eddy._importing import known
from eddy._importing.errors import Unsupported
from eddy._tracing.tensor import Size, Tensor

Integers: TypeAlias = int | Tensor | Sequence[int | Tensor]
Scalar: TypeAlias = float | Tensor
_T = TypeVar("_T")


def sizes(setting: Integers) -> list[Size]:
    if isinstance(setting, Tensor):
        return known.sizes(setting)
    return [setting] if isinstance(setting, int) else [size for part in setting for size in sizes(part)]


def size(setting: Integers) -> Size:
    (only,) = sizes(setting)
    return only


def ints(setting: Integers, what: str) -> list[int]:
    values = sizes(setting)
    static = [value for value in values if isinstance(value, int)]
    if len(static) < len(values):
        raise Unsupported(f"{what} known only at run time")
    return static


def one_int(setting: Integers, what: str) -> int:
    (only,) = ints(setting, what)
    return only


def scalar(setting: Scalar, dtype: DType) -> Tensor:
    """In `dtype`, converted as C++ would. A constant stays one."""
    value = known.constant(setting) if isinstance(setting, Tensor) else np.asarray(setting)
    if value is None:
        return eddy.astype(eddy.reshape(setting, ()), dtype)
    return eddy.asarray(converted(value, dtype).reshape(()))


def converted(value: Any, dtype: DType) -> Any:
    """A float that is out of an integer's range saturates. That is how a file says "no bound"."""
    value = np.asarray(value)
    if value.dtype.kind == "f" and dtype.dtype.kind in "iu":
        limits = np.iinfo(dtype.dtype)
        numbers = [int(max(limits.min, min(limits.max, each))) for each in value.ravel().tolist()]
        return np.array(numbers, dtype.dtype).reshape(value.shape)
    with np.errstate(over="ignore"):
        return value.astype(dtype.dtype)


def equals(x: Tensor, number: float) -> bool:
    """Whether a scalar is known to be this number."""
    value = known.constant(x)
    return value is not None and bool(value == number)


def chosen(choices: Mapping[Any, _T], setting: object, what: str) -> _T:
    if setting not in choices:
        raise Unsupported(f"{what}={setting!r}")
    return choices[setting]


def is_channels_last(data_format: str) -> bool:
    first = dict.fromkeys(("NC", "NCL", "NCW", "NCHW", "NCDHW", "AnyLayout"), False)
    return chosen(first | dict.fromkeys(("NLC", "NWC", "NHWC", "NDHWC"), True), data_format, "data_format")


def in_layout(function: Callable[[Tensor], Tensor], x: Tensor, data_format: str) -> Tensor:
    """Applies a function that wants the channels on axis 1."""
    return eddy.moveaxis(function(eddy.moveaxis(x, -1, 1)), 1, -1) if is_channels_last(data_format) else function(x)
