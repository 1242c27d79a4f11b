"""Nested parameters, and the dotted names that programs, jobs and PyTorch's state dicts know them by.

Dicts nest, and so do lists and tuples that hold a dict. Any other list is one value: a tensor's numbers, or the
elements of an array.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from eddy._tracing.source_location import type_error, value_error

# Short, since a list is as long as its greatest index.
_INDEX = re.compile(r"0|[1-9][0-9]{0,3}")


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    """The values by dotted name: {"a": [{"b": x}]} gives {"a.0.b": x}. A flat dict's items pass unchanged."""
    flat: dict[str, Any] = {}

    def record(name: str, value: Any) -> None:
        if name in flat:
            raise value_error(f"two parameters have the name {name!r}")
        flat[name] = value

    map_named(record, nested)
    return flat


def unflatten(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Splits names at their dots: {"a.0.b": x} gives {"a": [{"b": x}]}.

    Numbered layers become a list, with an empty dict for each number left out, such as that of a ReLU in a Sequential.
    """
    root: dict[str, Any] = {}
    values = flatten(flat)
    for name, value in values.items():
        *path, last = name.split(".")
        node = root
        for depth, key in enumerate(path, 1):
            if (outer := ".".join(path[:depth])) in values:
                raise value_error(f"{outer!r} is a parameter, so it cannot also hold {name!r}")
            node = node.setdefault(key, {})
        node[last] = value
    return {key: _with_lists(node) for key, node in root.items()}


def map_named(function: Callable[[str, Any], Any], nested: Mapping[str, Any]) -> dict[str, Any]:
    """The same containers around function(dotted name, value). Within a layer, None is absent and stays None."""
    if not isinstance(nested, Mapping):
        raise type_error(f"parameters must be a dict by name, but are {type(nested).__name__}")
    return {key: _visit(function, key, node) for key, node in nested.items()}


def _visit(function: Callable[[str, Any], Any], name: str, node: Any) -> Any:
    """A closure that called itself would be a cycle, and keep remote values until it was collected."""

    def inner(key: object, item: Any) -> Any:
        return None if item is None else _visit(function, f"{name}.{key}", item)

    if isinstance(node, Mapping):
        return {key: inner(key, item) for key, item in node.items()}
    if not _is_container(node):
        return function(name, node)
    items = [inner(i, item) for i, item in enumerate(node)]
    return node._make(items) if hasattr(node, "_make") else type(node)(items)


def _is_container(node: object) -> bool:
    return isinstance(node, Mapping) or (isinstance(node, list | tuple) and any(map(_is_container, node)))


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    items = {key: _with_lists(item) for key, item in node.items()}
    if all(map(_INDEX.fullmatch, items)) and any(map(_is_container, items.values())):
        return [items.get(str(i), {}) for i in range(max(map(int, items)) + 1)]
    return items
