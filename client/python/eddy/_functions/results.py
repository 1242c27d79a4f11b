"""Takes a function's result apart into a program's outputs, and puts it together again from theirs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from eddy._conversion.access import read
from eddy._conversion.lists import Items, TracedList
from eddy._conversion.snapshot import Snapshot
from eddy._tracing import trees
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Tensor, TracedNumber
from eddy._tracing.tensor_array import TensorArray

_Maker: TypeAlias = Callable[[Iterator[Any]], Any]


def with_arrays(result: Any) -> Any:
    """For code that is not converted: a list whose length depends on data is a TensorArray, or tuples of them."""
    if type(result := read(result)) is TracedList:
        return trees.rebuild((items := result.items()).layout.model, items.arrays)
    children = trees.children(result) or []
    parts = list(map(with_arrays, children))
    return result if all(map(operator.is_, parts, children)) else trees.with_children(result, parts)


def count_traced_lists(tree: Any) -> int:
    return 1 if isinstance(tree, Items) else sum(map(count_traced_lists, trees.children(tree) or ()))


class Result:
    def __init__(self, returned: Any) -> None:
        self.outputs: list[Any] = []
        self.rebuilt = self._take_apart(returned)

    def _take_apart(self, value: Any) -> _Maker:
        if type(value := read(value)) is TracedList:
            return self._list(value.items())
        if (children := trees.children(value)) is not None:
            makers = list(map(self._take_apart, children))
            return lambda outputs: trees.with_children(value, [make(outputs) for make in makers])
        if isinstance(value, Tensor | TensorArray | np.ndarray):
            self.outputs.append(value)
            return (lambda outputs: next(outputs).item()) if isinstance(value, TracedNumber) else next
        if Snapshot([("", value)], has_checksums=False).holds_traced:
            kind = type(value).__name__
            raise type_error(
                f"the function returns a {kind} that holds tensors; use a tuple, a list, a dict or a dataclass"
            )
        return lambda _: value

    def _list(self, items: Items) -> _Maker:
        self.outputs += items.arrays

        def make(outputs: Iterator[Any]) -> list[Any]:
            columns = [[x.item() if leaf.is_number else x for x in next(outputs)] for leaf in items.layout.leaves]
            return [trees.rebuild(items.layout.model, row) for row in zip(*columns, strict=True)]

        return make
