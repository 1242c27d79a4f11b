"""Lists whose length depends on data.

Such a list is still the user's own object, so that all who hold it see the same. Its first item is an `Items`, which
stands for any number of them. Converted code gets a `TracedList` over it wherever it reads it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

from eddy._conversion.leaves import Leaf, MismatchError, describe, is_leaf, leaf_of
from eddy._conversion.sequences import TracedSequence, as_number
from eddy._conversion.snapshot import Holder
from eddy._ops.elementwise import where
from eddy._ops.loops import fori_loop
from eddy._tracing import trees
from eddy._tracing.sizes import as_size, greatest, least
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Size, Tensor
from eddy._tracing.tensor_array import TensorArray, wrap
from eddy._tracing.value_type import ValueType

_ADVICE = "a list whose length depends on data holds tensors or numbers, or like tuples of them"


@dataclass(frozen=True)
class Layout:
    """What each item is like. There is an array for each of its leaves, whose elements may differ in size."""

    structure: str
    leaves: tuple[Leaf, ...]
    model: Any = field(compare=False)

    def join(self, other: Layout) -> Layout:
        try:
            if self.structure != other.structure:
                raise MismatchError(self.structure, other.structure, _ADVICE)
            return Layout(self.structure, tuple(map(Leaf.join, self.leaves, other.leaves)), self.model)
        except MismatchError as error:
            raise MismatchError(f"a list of {error.first}", f"a list of {error.second}", error.advice) from None

    @property
    def types(self) -> list[ValueType]:
        return [leaf.type._replace(depth=leaf.type.depth + 1) for leaf in self.leaves]

    def empty(self) -> list[TensorArray]:
        return [TensorArray(type.dtype, [None] * len(type.shape), depth=type.depth) for type in self.types]

    def parts(self, item: Any) -> list[Any]:
        return [wrap(leaf.pack(each)) for leaf, each in zip(self.leaves, trees.leaves(item), strict=True)]

    def item(self, parts: Iterable[Any]) -> Any:
        return trees.rebuild(self.model, (leaf.unpack(x._value) for leaf, x in zip(self.leaves, parts, strict=True)))


class Items(trees.Node, Holder):
    __slots__ = ("arrays", "layout")

    def __init__(self, layout: Layout, arrays: Iterable[TensorArray]) -> None:
        self.layout, self.arrays = layout, tuple(arrays)

    def __repr__(self) -> str:
        return f"<any number of {', '.join(map(str, self.layout.leaves))}>"

    def _held(self) -> Iterable[tuple[str, object]]:
        return [("", self.arrays)]

    def _children(self) -> list[Any]:
        return list(self.arrays)

    def _with_children(self, items: list[Any]) -> Items:
        return Items(self.layout, items)

    def read(self, position: Size) -> Any:
        return self.layout.item(array.read(position) for array in self.arrays)

    def plus(self, item: Any) -> Items:
        return Items(self.layout, map(TensorArray.append, self.arrays, self.layout.parts(item)))

    def plus_some(self, other: Items, positions: Size, first: Size = 0, step: int = 1) -> Items:
        def append(i: Tensor, arrays: Sequence[TensorArray]) -> Sequence[TensorArray]:
            return Items(self.layout, arrays).plus(other.read(first + i * step)).arrays

        return Items(self.layout, fori_loop(0, positions, append, self.arrays))


def _holds_only_tuples(item: Any) -> bool:
    return is_leaf(item) or (isinstance(item, tuple) and bool(item) and all(map(_holds_only_tuples, item)))


def _layout_of(item: Any) -> Layout:
    if isinstance(item, Items):
        return item.layout
    if not _holds_only_tuples(item):
        raise MismatchError(f"a list that holds {describe(item)}", "one of another length", _ADVICE)
    leaves = [leaf_of(each) for each in trees.leaves(item)]
    sizeless = tuple(leaf._replace(type=leaf.type._replace(shape=(None,) * len(leaf.type.shape))) for leaf in leaves)
    return Layout(trees.structure(item), sizeless, item)


def layout_for(items: Iterable[Any]) -> Layout:
    return functools.reduce(Layout.join, map(_layout_of, items))


def gathered(items: Sequence[Any], layout: Layout) -> Items:
    """What a list holds, as one Items."""
    starts_well = bool(items) and isinstance(items[0], Items) and items[0].layout == layout
    result: Items = items[0] if starts_well else Items(layout, layout.empty())
    for item in items[starts_well:]:
        result = result.plus_some(item, item.arrays[0].size()) if isinstance(item, Items) else result.plus(item)
    return result


def is_traced_list(value: object) -> bool:
    return type(value) is list and bool(value) and type(value[0]) is Items


def plain(value: Any) -> Any:
    return value._list if type(value) is TracedList else value


class TracedList(TracedSequence, trees.Node):
    """It has no state but the list, which need not hold an Items yet, and is never empty."""

    __slots__ = ("_list",)

    def __init__(self, items: list[Any]) -> None:
        self._list = items

    # For isinstance.
    __class__: Any = property(lambda _: list)

    def _held(self) -> Iterable[tuple[str, object]]:
        return [("", self._list)]

    def _children(self) -> list[Any]:
        return list(self._list)

    def _with_children(self, items: list[Any]) -> TracedList:
        return TracedList(items)

    def items(self, *coming: Any) -> Items:
        """All that it holds, in a layout that also suits what is `coming`."""
        try:
            return gathered(self._list, layout_for([*self._list, *coming]))
        except MismatchError as error:
            raise type_error(f"this would be both {error.first} and {error.second}; {error.advice}") from None

    def length(self) -> Size:
        return as_number(self.items().arrays[0].size())

    def at(self, position: Size) -> Any:
        return self.items().read(as_size(position, "the index of a list"))

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return self.at(key)
        step, length, items = 1 if key.step is None else key.step, self.length(), self.items()
        if isinstance(step, Tensor) or step not in (1, -1) or (step == -1 and not (key.start is key.stop is None)):
            raise type_error("a list whose length depends on data can be sliced only as [a:b] or [::-1]")

        def place(bound: Any, default: Size) -> Size:
            return default if bound is None else greatest(0, least(length, where(bound < 0, bound + length, bound)))

        first, end = place(key.start, 0), place(key.stop, length)
        nothing = Items(items.layout, items.layout.empty())
        return TracedList([nothing.plus_some(items, end - first, first if step == 1 else length - 1, step)])

    def __setitem__(self, position: Any, item: Any) -> None:
        items, position = self.items(item), as_size(position, "the index of a list")
        # To write at the length would append, where Python fails.
        position = where(position == self.length(), position + 1, position)
        parts = zip(items.arrays, items.layout.parts(item), strict=True)
        self._list[:] = [Items(items.layout, (array.write(position, part) for array, part in parts))]

    def append(self, item: Any) -> None:
        self._list[:] = [self.items(item).plus(item)]

    def extend(self, others: Iterable[Any]) -> None:
        self._list += list(plain(others))
        self._list[:] = [self.items()]

    def pop(self, position: int = -1) -> Any:
        if isinstance(position, Tensor) or position != -1:
            raise type_error("a list whose length depends on data can pop only its last item; read others by index")
        items = self.items()
        rest, parts = zip(*(array.pop() for array in items.arrays), strict=True)
        self._list[:] = [Items(items.layout, rest)]
        return items.layout.item(parts)

    def clear(self) -> None:
        layout = self.items().layout
        self._list[:] = [Items(layout, layout.empty())]

    def copy(self) -> TracedList:
        return TracedList([self.items()])

    def __iadd__(self, others: Any) -> Self:
        self.extend(others)
        return self

    def __add__(self, other: Any) -> Any:
        return TracedList(self._list + plain(other)).copy() if isinstance(other, list) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return TracedList(other + self._list).copy() if isinstance(other, list) else NotImplemented

    def _lacks(self, *_: object, **__: object) -> NoReturn:
        raise type_error("a list whose length depends on data has only append, pop, extend, clear, copy and indexing")

    insert = remove = index = count = sort = reverse = __delitem__ = __mul__ = _lacks

    def __repr__(self) -> str:
        return repr(self._list)
