"""Collects all that cannot be imported, so that one error lists it.

Some of it shows only when a rule runs. The trace then goes on with stand-ins of the types that the file declares.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

from eddy._dtypes import float32
from eddy._errors import Error, UnsupportedOpsError
from eddy._tracing.graph import current_graph
from eddy._tracing.tensor_array import wrap
from eddy._tracing.value_type import ValueType
from eddy.paddle._dtypes import BY_NAME
from eddy.paddle._graph import Block, Op, Type
from eddy.paddle._rules import RULES

INPUTS = ("data", "feed", "parameter")
_STRUCTURAL = (*INPUTS, "fetch", "if", "while", "pylayer", "create_array")


class Refusals:
    """Each op counts once, however often it is traced."""

    def __init__(self, body: Block) -> None:
        self._by_op = {op: cause for op in body.walk() if (cause := _foreseen(op))}

    def __bool__(self) -> bool:
        return bool(self._by_op)

    def __contains__(self, op: Op) -> bool:
        return op in self._by_op

    @contextlib.contextmanager
    def noting(self, op: Op) -> Iterator[None]:
        """Ends the op's conversion if it is refused. Past a refusal, any other error may be a stand-in's doing."""
        try:
            yield
        except UnsupportedOpsError as error:
            (self._by_op[op],) = error.counts
        except Error:
            if not self:
                raise

    def raise_any(self) -> None:
        if self:
            raise UnsupportedOpsError(collections.Counter(self._by_op.values()))


def stand_in(type: Type) -> Any:
    """A value of which only the type is known. A program that has one is never finished."""
    if type.kind == "vec":
        return list(map(stand_in, type.parts))
    declared = ValueType(BY_NAME.get(type.dtype, float32), type.shape, int(type.kind == "dense_tensor_array"))
    return wrap(current_graph().add_typed("stand_in", [], [], [declared])[0])


def _foreseen(op: Op) -> str | None:
    """How to list the op, if it can be told beforehand that it cannot be imported."""
    if op.name not in _STRUCTURAL:
        if op.name not in RULES:
            return op.name
        if unknown := [name for name in op.attributes if name not in RULES[op.name].attributes]:
            return f"{op.name} (attribute {unknown[0]!r})"
    problems = (problem for result in op.results[:1] if op.name != "fetch" for problem in _foreign_types(result.type))
    return next((f"{op.name} ({problem})" for problem in problems), None)


def _foreign_types(type: Type) -> Iterator[str]:
    for part in type.parts:
        yield from _foreign_types(part)
    if type.kind == "dtensor" and type.dtype not in BY_NAME:
        yield f"dtype {type.dtype}"
    elif type.kind not in ("dtensor", "dense_tensor_array", "vec", ""):
        yield f"type {type.kind}"
