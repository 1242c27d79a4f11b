"""The words in a drawing, and their way through Graphviz's escapes."""

from __future__ import annotations

import html
import linecache
import math
import sys
from collections.abc import Iterable

import graphviz
import numpy as np

from eddy._dtypes import BY_WIRE
from eddy.v1 import program_pb2, tensor_pb2

_LONGEST_LINE = 72
_LONGEST_TOOLTIP_LINE = 300
_MOST_ITEMS = 8
_MOST_FOLDED_ELEMENTS = 4


def printable(text: str, longest: int = _LONGEST_TOOLTIP_LINE) -> str:
    """One line, with no character that could steer a terminal or break XML."""
    short = text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in short)


def label(title: str, *notes: str) -> str:
    """A line, above smaller ones. Graphviz expands backslashes even in an HTML label."""
    first, *others = (
        html.escape(printable(line, _LONGEST_LINE)).replace("\\", "\\\\").replace("]", "&#93;")
        for line in (title or " ", *filter(None, notes))
    )
    small = "".join(f'<tr><td><font point-size="10" color="#4b5563">{line}</font></td></tr>' for line in others)
    return f'<<table border="0" cellspacing="2" cellpadding="0"><tr><td>{first}</td></tr>{small}</table>>'


def tooltip(*lines: str) -> str:
    """Graphviz expands entities in a tooltip once, and backslashes twice."""
    escaped = (html.escape(printable(line)).replace("\\", "\\" * 4) for line in lines if line)
    return str(graphviz.nohtml("\\n".join(escaped) or " "))


def listed(items: Iterable[object]) -> str:
    words = [str(item) for item in items]
    if len(words) > _MOST_ITEMS:
        words[_MOST_ITEMS - 1 :] = [f"and {len(words) - _MOST_ITEMS + 1} more"]
    return ", ".join(words)


def type_text(message: tensor_pb2.Type) -> str:
    """Empty where the program leaves the type for the server to infer."""
    if not message.dtype:
        return ""
    sizes = listed(size.fixed if size.HasField("fixed") else size.name or "?" for size in message.sizes)
    depth = min(message.array_depth, _LONGEST_LINE)
    return f"{'array<' * depth}{_dtype_text(message.dtype)}[{sizes}]{'>' * depth}"


def small_tensor_text(tensor: tensor_pb2.Tensor) -> str | None:
    """The elements, if they are few enough to be written where they are used."""
    count, dtype = math.prod(tensor.shape), BY_WIRE.get(tensor.dtype)
    if dtype is None or len(tensor.shape) > 1 or not 0 <= count <= _MOST_FOLDED_ELEMENTS:
        return None
    numbers: list[float] = [*tensor.floats, *tensor.ints]
    if not numbers and len(tensor.data) == count * dtype.dtype.itemsize:
        numbers = np.frombuffer(tensor.data, dtype.dtype).tolist()
    if len(numbers) != count:
        return None
    words = [str(bool(x)).lower() if dtype == "bool" else f"{x:g}" if isinstance(x, float) else x for x in numbers]
    return f"[{listed(words)}]" if tensor.shape else str(words[0])


def attribute_text(attribute: program_pb2.Attribute) -> str:
    match attribute.WhichOneof("kind"):
        case "int_value":
            return str(attribute.int_value)
        case "bool_value":
            return str(attribute.bool_value).lower()
        case "ints_value":
            return f"[{listed(attribute.ints_value.values)}]"
        case "string_value":
            return f'"{attribute.string_value}"'
        case "dtype_value":
            return _dtype_text(attribute.dtype_value)
        case "tensor_value":
            tensor = attribute.tensor_value
            return small_tensor_text(tensor) or f"{_dtype_text(tensor.dtype)}[{listed(tensor.shape)}]"
    return "?"


def _dtype_text(number: tensor_pb2.Dtype) -> str:
    return str(BY_WIRE.get(number, "?"))


class Sources:
    """Says where a program's ops come from."""

    def __init__(self, program: program_pb2.Program) -> None:
        self._files = list(program.files)
        # A program may be someone else's, and name any file. So only this process's own code and cells are quoted.
        modules = (getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.copy().values())
        self._quotable = {*(file for file in modules if isinstance(file, str)), *linecache.cache}

    def of(self, op: program_pb2.Op) -> tuple[str, ...]:
        """The op's place, and the code there."""
        if op.location.line <= 0 or op.location.file >= len(self._files):
            return ()
        file, line = self._files[op.location.file], op.location.line
        return f"{file}:{line}", linecache.getline(file, line).strip() if file in self._quotable else ""
