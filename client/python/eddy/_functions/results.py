"""Takes a function's result apart into a program's outputs, and puts it together again from theirs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from eddy._conversion.lists import Items, TracedList, is_traced_list, plain
from eddy._conversion.runtime import read
from eddy._tracing import trees
from eddy._tracing.tensor import Tensor, TracedNumber
from eddy._tracing.tensor_array import TensorArray


def settled(result: Any) -> Any:
    """With one Items in place of each list whose length depends on data."""
    result = plain(read(result))
    if is_traced_list(result):
        return TracedList(result).items()
    children = trees.children(result)
    if children is None:
        return result
    parts = list(map(settled, children))
    return result if all(a is b for a, b in zip(parts, children, strict=True)) else trees.with_children(result, parts)


def with_arrays(result: Any) -> Any:
    """For code that is not converted: a list whose length depends on data is a TensorArray, or tuples of them."""
    leaves = trees.leaves(result := settled(result))
    if not any(isinstance(leaf, Items) for leaf in leaves):
        return result
    return trees.rebuild(
        result, (trees.rebuild(x.layout.model, x.arrays) if isinstance(x, Items) else x for x in leaves)
    )


def _is_output(leaf: object) -> bool:
    return isinstance(leaf, Tensor | TensorArray | np.ndarray)


class Result:
    def __init__(self, returned: Any) -> None:
        self._model = settled(returned)
        self._leaves = trees.leaves(self._model)

    @property
    def outputs(self) -> list[Any]:
        return [
            x for leaf in self._leaves for x in (leaf.arrays if isinstance(leaf, Items) else [leaf]) if _is_output(x)
        ]

    def rebuilt(self, outputs: Iterator[Any]) -> Any:
        def value(leaf: Any) -> Any:
            if isinstance(leaf, Items):
                columns = [[x.item() if each.is_number else x for x in next(outputs)] for each in leaf.layout.leaves]
                return [trees.rebuild(leaf.layout.model, row) for row in zip(*columns, strict=True)]
            return (
                next(outputs).item() if isinstance(leaf, TracedNumber) else next(outputs) if _is_output(leaf) else leaf
            )

        return trees.rebuild(self._model, map(value, self._leaves))
