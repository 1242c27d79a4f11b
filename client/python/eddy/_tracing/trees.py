"""Nested tuples, lists and dicts of values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any


def leaves(tree: Any, like: Any = None) -> list[Any]:
    """What the containers hold, depth first; None holds nothing. Dicts are read in the order of those in `like`."""
    if isinstance(tree, dict):
        order = like or tree
        return [leaf for key in order for leaf in leaves(tree[key], like and like[key])]
    if isinstance(tree, tuple | list):
        return [leaf for i, item in enumerate(tree) for leaf in leaves(item, like and like[i])]
    return [] if tree is None else [tree]


def rebuild(like: Any, new_leaves: Iterable[Any]) -> Any:
    """The containers of `like` around other leaves."""
    return _rebuild(like, iter(new_leaves))


def _rebuild(like: Any, supply: Iterator[Any]) -> Any:
    if isinstance(like, dict):
        return {key: _rebuild(item, supply) for key, item in like.items()}
    if isinstance(like, tuple | list):
        items = [_rebuild(item, supply) for item in like]
        return like._make(items) if hasattr(like, "_make") else type(like)(items)
    return None if like is None else next(supply)


def replace(tree: Any, is_chosen: Callable[[Any], bool], new_leaves: Iterable[Any]) -> Any:
    """The tree with other leaves in place of the chosen ones."""
    supply = iter(new_leaves)
    return rebuild(tree, [next(supply) if is_chosen(leaf) else leaf for leaf in leaves(tree)])


def structure(tree: Any) -> str:
    """A description that is equal for trees whose leaves correspond, as "(*, {'a': *})"."""
    if isinstance(tree, dict):
        return "{" + ", ".join(sorted(f"{key!r}: {structure(item)}" for key, item in tree.items())) + "}"
    if isinstance(tree, tuple | list):
        return "(" + ", ".join(map(structure, tree)) + ("," if len(tree) == 1 else "") + ")"
    return "None" if tree is None else "*"
