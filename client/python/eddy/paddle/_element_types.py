"""The types of arrays' elements.

An Eddy array has one from the start. What a file declares for a new array is only a guess, so the types are taken from
the writes, and the model is traced again whenever a write proves one wrong.
"""

from __future__ import annotations

from eddy._dtypes import float32
from eddy._importing.errors import Unsupported
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import TensorArray
from eddy._tracing.value_type import ValueType
from eddy.paddle._dtypes import BY_NAME
from eddy.paddle._graph import Block, Type
from eddy.paddle._mutation import Id, Variables


class Retrace(Exception):
    pass


class ElementTypes:
    """Arrays that meet in a branch's result or a loop's state, or are copies of each other, share one type."""

    def __init__(self, body: Block, variables: Variables) -> None:
        self._variables = variables
        self._shared_with: dict[Id, Id] = {}
        self._types: dict[Id, ValueType] = {}
        self._observed: set[Id] = set()
        ops = list(body.walk())
        for op in ops:
            if op.name == "while":
                state = [[each.id for each in block.arguments] for block in op.blocks]
                rows = [op.operands[1:], *state, *(block.yielded[1:] for block in op.blocks)]
            else:
                is_copy = op.name in ("assign_array", "assign_array_", "slice_array", "create_array_like")
                rows = [op.operands[:1]] if is_copy else [block.yielded for block in op.blocks]
            for result, *others in zip(op.results, *rows, strict=False):
                for other in others if result.type.kind == "dense_tensor_array" else []:
                    if (a := self._group(result.id)) != (b := self._group(other)):
                        self._shared_with[a] = b
        for name in ("array_write_", "create_array"):
            for result in (result for op in ops if op.name == name for result in op.results):
                self._types.setdefault(self._group(result.id), _declared(result.type))

    def _group(self, id: Id) -> Id:
        id = self._variables.of(id)
        while id in self._shared_with:
            id = self._shared_with[id]
        return id

    def new_array(self, id: Id) -> TensorArray:
        type = self._types[self._group(id)]
        return TensorArray(type.dtype, [dim if isinstance(dim, int) else None for dim in type.shape])

    def admit(self, id: Id, x: Tensor) -> None:
        """Notes that `x` is written to this array."""
        group = self._group(id)
        written = ValueType(x.dtype, tuple(dim if isinstance(dim, int) else None for dim in x._value.type.shape))
        assumed = self._types[group]
        if not written.same_kind(assumed) and group in self._observed:
            raise Unsupported("elements that differ in dtype or rank")
        self._observed.add(group)
        self._types[group] = assumed.join(written) if written.same_kind(assumed) else written
        if self._types[group] != assumed:
            raise Retrace


def _declared(type: Type) -> ValueType:
    return ValueType(BY_NAME.get(type.dtype, float32), type.shape)
