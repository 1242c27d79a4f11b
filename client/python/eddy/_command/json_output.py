"""Results as strict JSON, which has no NaN and no infinity. Those become strings, as in protobuf's JSON."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import click
import numpy as np

from eddy._command.terminal import type_text
from eddy._dtypes import Array, Kind, as_dtype, bfloat16
from eddy._errors import Error
from eddy._specs import ArraySpec, Spec


def to_json(value: object) -> str:
    return json.dumps(_plain(value), allow_nan=False)


def show_json(value: object) -> None:
    click.echo(to_json(value))


def python_numbers(array: Array) -> Any:
    """Nested lists, whose floats print with the fewest digits that give the same element again."""
    if as_dtype(array.dtype)._kind != Kind.FLOAT or array.dtype == np.float64:
        return array.tolist()
    if array.dtype == bfloat16.dtype:
        array = array.astype(np.float32)
    short = array.astype(str).astype(np.float64)
    # A reader rounds twice, to f64 and then to the dtype, which in rare cases leads to a neighbour.
    return np.where(short.astype(array.dtype) == array, short, array).tolist()


def _plain(value: object) -> Any:
    match value:
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case np.ndarray():
            numbers = python_numbers(value)
            return numbers if np.isfinite(value).all() else _plain(numbers)
        case list() | tuple():
            return [_plain(each) for each in value]
        case Mapping():
            return {name: _plain(each) for name, each in value.items()}
        case Spec() | ArraySpec():
            return type_text(value)
        case datetime():
            return value.isoformat()
        case Error():
            return {"code": value.code.name, "reason": value.reason, "message": str(value)}
    return _plain(vars(value)) if dataclasses.is_dataclass(value) else value
