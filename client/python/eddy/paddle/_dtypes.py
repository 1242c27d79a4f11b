"""Paddle's three ways to name a dtype."""

from __future__ import annotations

from eddy import _dtypes as dtypes
from eddy._dtypes import DType
from eddy._importing.errors import Unsupported

# The name in a type, the name in an attribute, and the number in a weights file.
_TABLE = [
    (dtypes.bool_, "bool", "bool", 0),
    (dtypes.int8, "i8", "int8", 21),
    (dtypes.uint8, "ui8", "uint8", 20),
    (dtypes.int32, "i32", "int32", 2),
    (dtypes.int64, "i64", "int64", 3),
    (dtypes.float16, "f16", "float16", 4),
    (dtypes.bfloat16, "bf16", "bfloat16", 22),
    (dtypes.float32, "f32", "float32", 5),
    (dtypes.float64, "f64", "float64", 6),
]
BY_NAME = {name: dtype for dtype, *names, _ in _TABLE for name in names}
BY_NUMBER = {number: dtype for dtype, *_, number in _TABLE}
UNDEFINED = "Undefined(ALL_DTYPE)"


def dtype_named(name: str, default: DType | None = None) -> DType:
    if name == UNDEFINED and default is not None:
        return default
    if name not in BY_NAME:
        raise Unsupported(f"dtype={name!r}")
    return BY_NAME[name]
