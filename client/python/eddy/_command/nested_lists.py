"""Values that are written as nested lists: in JSON, and on the command line."""

from __future__ import annotations

import collections
import json
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from eddy._client.host_values import HostValue
from eddy._command.conversion import Numbers, convert, element_of
from eddy._command.failure import Failure
from eddy._command.numerals import quoted, read_number
from eddy._command.terminal import type_text
from eddy._specs import ArraySpec, Spec, make_spec

_WORD = re.compile(r"[^\[\],\s]+")


def read_json(path: Path) -> Any:
    """Numbers stay text, since a float could not hold every i64, and would hide an overflow."""

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for name, count in collections.Counter(name for name, _ in pairs).items():
            if count > 1:
                raise Failure(f"{path} has the key {name!r} more than once")
        return dict(pairs)

    try:
        return json.loads(
            path.read_bytes(), parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=members
        )
    except json.JSONDecodeError as error:
        found = quoted(error.doc[error.pos :].splitlines()[0]) if error.doc[error.pos :] else "the end of the file"
        place = f"{path}, line {error.lineno}, column {error.colno}"
        raise Failure(f"{place}: this is not JSON ({error.msg}), at {found}") from None
    except UnicodeDecodeError:
        raise Failure(f"{path} is not text in UTF-8; save it in that encoding") from None
    except RecursionError:
        raise Failure(f"{path} nests too deeply") from None


def read_literal(text: str, spec: Spec | ArraySpec, source: str) -> Any:
    """JSON, with any way of writing a number, and with or without the outermost brackets."""
    if isinstance(spec, Spec) and not spec.shape and re.fullmatch(r"[+-]?\d+,\d+", text):
        raise Failure(f"{source}: a number on the command line has a decimal point, as in {text.replace(',', '.')}")
    as_strings = _WORD.sub(lambda word: word[0] if word[0] == "null" else json.dumps(word[0].strip('"')), text)
    try:
        items = json.loads(f"[{as_strings}]")
    except (json.JSONDecodeError, RecursionError):
        items = []
    if not items:
        raise Failure(f"{source}: expected a number, a list such as [[1,2],[3,4]], or a file")
    return items[0] if len(items) == 1 else items


def convert_nested(value: Any, spec: Spec | ArraySpec, source: str, what: str) -> HostValue:
    """`value` is a NumPy array, or lists of text. For an array, each item along the first axis is an element."""
    if isinstance(spec, Spec):
        values = value if isinstance(value, np.ndarray) else _rectangular(value, source)
        return convert(Numbers(values, source), spec, what)
    if isinstance(value, np.ndarray) and value.ndim:
        value = [value[i, ...] for i in range(len(value))]
    if not isinstance(value, list):
        raise Failure(f"{source} must be a list, since {what} is {type_text(spec)}")
    inner = make_spec(spec.dtype, spec.element_shape, spec.depth - 1)
    return [
        None if item is None else convert_nested(item, inner, f"{source}, item {i}", f"an element of {what}")
        for i, item in enumerate(value)
    ]


def _rectangular(value: Any, source: str) -> np.ndarray[Any, Any]:
    shape: list[int] = []
    level = [value]

    def place(position: int) -> str:
        return element_of(source, [int(i) for i in np.unravel_index(position, shape)] if shape else [])

    while level and isinstance(level[0], list):
        size = len(level[0])
        for i, row in enumerate(level):
            if not isinstance(row, list) or len(row) != size:
                found = f"has {len(row)}" if isinstance(row, list) else "is not a list"
                raise Failure(f"{place(i)}: this {found}, but the first one has a length of {size}")
        shape.append(size)
        level = [item for row in level for item in row]
    numbers = [Decimal(x) if isinstance(x, bool) else read_number(x) if isinstance(x, str) else None for x in level]
    for i, number in enumerate(numbers):
        if number is None:
            raise Failure(f"{place(i)}: {_not_a_number(level[i])}")
    try:
        return np.array(numbers, object).reshape(shape)
    except ValueError:
        raise Failure(f"{source} nests too deeply") from None


def _not_a_number(item: object) -> str:
    if item is None:
        return 'null is not a number; write "NaN" for a missing float'
    if isinstance(item, str):
        return f"{quoted(item)} is not a number{'; write a decimal point' if read_number(item, 'comma') else ''}"
    return f"expected a number, but found {'a list' if isinstance(item, list) else 'an object'}"
