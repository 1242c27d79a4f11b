"""Nested tuples, lists, dicts and dataclasses of values."""

from __future__ import annotations

import abc
import copy
import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any


class Node(abc.ABC):
    """A container of Eddy's own."""

    __slots__ = ()

    @abc.abstractmethod
    def _children(self) -> list[Any]: ...

    @abc.abstractmethod
    def _with_children(self, items: list[Any]) -> Any: ...


def is_record(node: object) -> bool:
    """Whether it is an instance of a dataclass of the user's. Eddy's own, such as layers, hold only settings."""
    return dataclasses.is_dataclass(type(node)) and not type(node).__module__.startswith("eddy.")


def fields(record: Any) -> dict[str, Any]:
    return {
        field.name: getattr(record, field.name) for field in dataclasses.fields(record) if hasattr(record, field.name)
    }


def leaves(tree: Any, like: Any = None) -> list[Any]:
    """What the containers hold, depth first; None holds nothing. Dicts are read in the order of those in `like`."""
    if isinstance(tree, Node):
        return leaves(tree._children())
    if isinstance(tree, dict):
        order = like or tree
        return [leaf for key in order for leaf in leaves(tree[key], like and like[key])]
    if isinstance(tree, tuple | list):
        return [leaf for i, item in enumerate(tree) for leaf in leaves(item, like and like[i])]
    if is_record(tree):
        return leaves(fields(tree), None if like is None else fields(like))
    return [] if tree is None else [tree]


def rebuild(like: Any, new_leaves: Iterable[Any]) -> Any:
    """The containers of `like` around other leaves."""
    return _rebuild(like, iter(new_leaves))


def children(node: Any) -> list[Any] | None:
    """None for what is not a container."""
    if isinstance(node, Node):
        return node._children()
    if isinstance(node, tuple | list):
        return list(node)
    return list(node.values()) if isinstance(node, dict) else list(fields(node).values()) if is_record(node) else None


def with_children(like: Any, items: list[Any]) -> Any:
    if isinstance(like, Node):
        return like._with_children(items)
    if isinstance(like, dict):
        mapping = {} if type(like) is dict else copy.copy(like)
        for key, item in zip(like, items, strict=True):
            mapping[key] = item
        return mapping
    if isinstance(like, tuple | list):
        return like._make(items) if hasattr(like, "_make") else type(like)(items)
    if all(map(operator.is_, items, fields(like).values())):
        return like
    # Not by its constructor, which may check or convert what it is given.
    record = copy.copy(like)
    for name, item in zip(fields(like), items, strict=True):
        object.__setattr__(record, name, item)
    return record


def _rebuild(like: Any, supply: Iterator[Any]) -> Any:
    if (items := children(like)) is not None:
        return with_children(like, [_rebuild(item, supply) for item in items])
    return None if like is None else next(supply)


def replace(tree: Any, is_chosen: Callable[[Any], bool], new_leaves: Iterable[Any]) -> Any:
    """The tree with other leaves in place of the chosen ones."""
    supply = iter(new_leaves)
    return rebuild(tree, [next(supply) if is_chosen(leaf) else leaf for leaf in leaves(tree)])


def structure(tree: Any) -> str:
    """A description that is equal for trees whose leaves correspond, as "(*, {'a': *})"."""
    if isinstance(tree, Node):
        return structure(tree._children())
    if isinstance(tree, dict):
        return "{" + ", ".join(sorted(f"{key!r}: {structure(item)}" for key, item in tree.items())) + "}"
    if isinstance(tree, tuple | list):
        return "(" + ", ".join(map(structure, tree)) + ("," if len(tree) == 1 else "") + ")"
    if is_record(tree):
        return type(tree).__qualname__ + structure(fields(tree))
    return "None" if tree is None else "*"
