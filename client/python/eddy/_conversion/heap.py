"""Python's objects, as mappings of keys to values that can be read and replaced.

That goes for a variable, a list, a dict, and an object's attributes.
"""

from __future__ import annotations

import argparse
import collections
import os
import pickle
import random
import types
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from eddy._conversion.origin import is_users
from eddy._tracing import trees

Contents: TypeAlias = dict[Any, Any]
# The one key of a variable that has a value.
VALUE = 0

SCALARS = frozenset([bool, int, float, str, bytes, type(None)])
_CONTAINERS = (list, dict, types.SimpleNamespace, argparse.Namespace, collections.UserDict, collections.UserList)
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
# Changes to these can be seen, but not undone or merged.
_OPAQUE = (np.ndarray, set, collections.deque, bytearray, Iterator, type(os.environ), *_GENERATORS)


class Global(NamedTuple):
    namespace: dict[str, Any]
    name: str


def is_variable(thing: object) -> bool:
    return isinstance(thing, types.CellType | Global)


def is_opaque(thing: object) -> bool:
    is_torchs = hasattr(type(thing), "__torch_function__") and hasattr(thing, "_version")
    return is_torchs or (issubclass(type(thing), _OPAQUE) and not is_users(type(thing)))


def is_container(thing: object) -> bool:
    """Whether it holds values that can be replaced."""
    kind = type(thing)
    return issubclass(kind, _CONTAINERS) or trees.is_record(thing) or is_users(kind)


def same(a: object, b: object) -> bool:
    # The text tells 0.0 from -0.0, and finds a NaN equal to itself.
    return a is b or (type(a) is type(b) and (type(a) in SCALARS or isinstance(a, np.generic)) and repr(a) == repr(b))


def attributes_of(thing: Any) -> Contents:
    if isinstance(thing, type):
        return {name: item for name, item in vars(thing).items() if not name.startswith("__") or callable(item)}
    found = dict(getattr(thing, "__dict__", {}))
    for kind in type(thing).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(thing, name):
                found[name] = getattr(thing, name)
    return found


def _fingerprint(thing: Any) -> Contents:
    if isinstance(thing, np.ndarray):
        data = thing
        while not data.flags.writeable and isinstance(data.base, np.ndarray):
            data = data.base
        # An array that nobody can write needs no checksum, which would take time at every call.
        data = np.ascontiguousarray(data) if data.flags.writeable and not data.dtype.hasobject else np.empty(0)
        return {VALUE: f"{thing.shape} {zlib.crc32(data.reshape(-1).view(np.uint8).data)}"}
    if thing is os.environ:
        return dict(thing)
    if hasattr(thing, "_version"):
        return {VALUE: thing._version}
    if isinstance(thing, _GENERATORS):
        return {} if isinstance(thing, random.SystemRandom) else {VALUE: pickle.dumps(thing)}
    # An iterator's changes are reported, by `snapshot.note_change`.
    return {} if isinstance(thing, Iterator) else dict(enumerate(thing))


def contents_of(thing: Any) -> Contents:
    if isinstance(thing, types.CellType):
        try:
            return {VALUE: thing.cell_contents}
        except ValueError:
            return {}
    if isinstance(thing, Global):
        return {VALUE: thing.namespace[thing.name]} if thing.name in thing.namespace else {}
    if issubclass(type(thing), list | tuple):
        return dict(enumerate(thing))
    if isinstance(thing, dict):
        return dict(thing)
    return _fingerprint(thing) if is_opaque(thing) else attributes_of(thing)


def overwrite(thing: Any, contents: Contents) -> None:
    if isinstance(thing, types.CellType):
        thing.cell_contents = contents.get(VALUE)
        if not contents:
            del thing.cell_contents
    elif isinstance(thing, Global):
        thing.namespace[thing.name] = contents.get(VALUE)
        if not contents:
            del thing.namespace[thing.name]
    elif isinstance(thing, list):
        thing[:] = contents.values()
    elif isinstance(thing, dict):
        # A loop may be running over it.
        if list(thing) != list(contents):
            thing.clear()
        for key, item in contents.items():
            thing[key] = item
    else:
        base: Any = type if isinstance(thing, type) else object
        present = attributes_of(thing)
        for name in present.keys() - contents.keys():
            base.__delattr__(thing, name)
        for name, item in contents.items():
            if name not in present or present[name] is not item:
                base.__setattr__(thing, name, item)


def same_contents(a: Contents, b: Contents) -> bool:
    return len(a) == len(b) and list(a) == list(b) and all(map(same, a.values(), b.values()))
