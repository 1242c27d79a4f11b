"""Notes all that some code could change, so that its changes can be found, undone and merged.

Whatever can change is a mapping of keys to values: a variable, a list, a dict, or an object's attributes.
"""

from __future__ import annotations

import abc
import collections
import contextlib
import contextvars
import dis
import functools
import pickle
import random
import types
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from eddy._conversion.origin import is_users
from eddy._conversion.source import codes_in
from eddy._tracing import trees

Contents: TypeAlias = dict[Any, Any]
# The one key of a variable that has a value.
VALUE = 0

_SCALARS = frozenset([bool, int, float, str, bytes, type(None)])
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
# Changes to these can be seen, but not undone or merged.
_OPAQUE = (np.ndarray, set, collections.deque, bytearray, Iterator, *_GENERATORS)
_watching: contextvars.ContextVar[tuple[Snapshot, ...]] = contextvars.ContextVar("eddy_snapshots", default=())


class Holder(abc.ABC):
    """An object of Eddy's through which the user's can be reached."""

    __slots__ = ()

    @abc.abstractmethod
    def _held(self) -> Iterable[tuple[str, object]]:
        """Each with its name, or "" for the holder's."""


class Global(NamedTuple):
    namespace: dict[str, Any]
    name: str


def is_variable(thing: object) -> bool:
    return isinstance(thing, types.CellType | Global)


def is_opaque(thing: object) -> bool:
    return isinstance(thing, _OPAQUE) and not is_users(type(thing))


def is_container(thing: object) -> bool:
    """Whether it holds values that can be replaced."""
    kind = type(thing)
    return issubclass(kind, list | dict | types.SimpleNamespace) or trees.is_record(thing) or is_users(kind)


def same(a: object, b: object) -> bool:
    # The text tells 0.0 from -0.0, and finds a NaN equal to itself.
    return a is b or (type(a) is type(b) and (type(a) in _SCALARS or isinstance(a, np.generic)) and repr(a) == repr(b))


def _attributes(thing: Any) -> Contents:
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
        # An array that is read-only needs no checksum, which would take time at every call.
        data = np.ascontiguousarray(thing) if thing.flags.writeable and not thing.dtype.hasobject else np.empty(0)
        return {VALUE: f"{thing.shape} {zlib.crc32(data.reshape(-1).view(np.uint8).data)}"}
    if isinstance(thing, _GENERATORS):
        return {} if isinstance(thing, random.SystemRandom) else {VALUE: pickle.dumps(thing)}
    # An iterator's changes are reported, by `note_advance`.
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
    return _fingerprint(thing) if is_opaque(thing) else _attributes(thing)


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
        thing.clear()
        for key, item in contents.items():
            thing[key] = item
    else:
        base: Any = type if isinstance(thing, type) else object
        present = _attributes(thing)
        for name in present.keys() - contents.keys():
            base.__delattr__(thing, name)
        for name, item in contents.items():
            if name not in present or present[name] is not item:
                base.__setattr__(thing, name, item)


def same_contents(a: Contents, b: Contents) -> bool:
    return len(a) == len(b) and list(a) == list(b) and all(map(same, a.values(), b.values()))


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """Those of the globals that it uses, and those of everything, attributes included."""
    codes = list(codes_in(code))
    steps = (step for each in codes for step in dis.get_instructions(each))
    of_globals = frozenset(step.argval for step in steps if step.opname.endswith("_GLOBAL"))
    return of_globals, frozenset(name for each in codes for name in each.co_names)


class Entry(NamedTuple):
    thing: Any
    name: str
    contents: Contents


class Snapshot:
    """All that can be reached from some roots, by the names that their code has, short of the insides of libraries."""

    def __init__(self, roots: Iterable[tuple[str, object]]) -> None:
        # By id.
        self.entries: dict[int, Entry] = {}
        self._advanced: set[int] = set()
        self._globals: dict[tuple[int, str], Global] = {}
        # It keeps them alive, so that no id is used again.
        seen: dict[object, object] = {}
        pending: list[tuple[str, Any, frozenset[str]]] = [(name, root, frozenset()) for name, root in roots]
        for name, thing, attributes in pending:
            key = (id(thing), attributes) if isinstance(thing, types.ModuleType) else id(thing)
            if type(thing) in _SCALARS or key in seen:
                continue
            seen[key] = thing
            if isinstance(thing, types.FunctionType) and is_users(thing.__code__):
                of_globals, attributes = _names_in(thing.__code__)
                pending += [(each, self._global(thing.__globals__, each), attributes) for each in sorted(of_globals)]
            pending += [(inner or name, each, attributes) for inner, each in self._visit(name, thing, attributes)]

    def _global(self, namespace: dict[str, Any], name: str) -> Global:
        return self._globals.setdefault((id(namespace), name), Global(namespace, name))

    def _visit(self, name: str, thing: Any, attributes: frozenset[str]) -> Iterable[tuple[str, object]]:
        """Notes it if it can change, and returns what it leads to."""
        kind = type(thing)
        if issubclass(kind, Holder):
            return list(thing._held())
        if kind is types.FunctionType:
            defaults = [("", thing.__defaults__), ("", tuple((thing.__kwdefaults__ or {}).values()))]
            return [*zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True), *defaults]
        if kind is types.BuiltinMethodType and isinstance(thing.__self__, types.ModuleType):
            return ()
        if kind in (types.MethodType, types.BuiltinMethodType, staticmethod, classmethod, property):
            return [("", getattr(thing, part, None)) for part in ("__self__", "__func__", "fget", "fset")]
        if kind is functools.partial:
            return [("", (thing.func, *thing.args, *thing.keywords.values()))]
        if issubclass(kind, types.ModuleType):
            return self._visit_module(name, thing, attributes)
        if issubclass(kind, tuple) and kind is not Global:
            return [(f"{name}[{i}]", item) for i, item in enumerate(thing) if type(item) not in _SCALARS]
        is_class = issubclass(kind, type)
        if not (is_users(thing) if is_class else is_variable(thing) or is_container(thing) or is_opaque(thing)):
            return ()
        self.entries[id(thing)] = Entry(thing, name, contents := contents_of(thing))
        form = "{0}" if is_variable(thing) else "{0}[{1!r}]" if issubclass(kind, list | dict) else "{0}.{1}"
        inner = [(form.format(name, key), item) for key, item in contents.items() if type(item) not in _SCALARS]
        return [*inner, *((each.__name__, each) for each in (thing.__bases__ if is_class else [kind]))]

    def _visit_module(self, name: str, module: Any, attributes: frozenset[str]) -> Iterable[tuple[str, object]]:
        if module is random or module is np.random or (module is np and "random" in attributes):
            # Their functions are methods of one hidden generator.
            return [("random", random.random) if module is random else ("np.random", np.random.mtrand._rand)]
        used = sorted(attributes & vars(module).keys()) if "__file__" in vars(module) and is_users(module) else []
        return [(f"{name}.{each}", self._global(vars(module), each)) for each in used]

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Hears of the iterators that are advanced meanwhile."""
        token = _watching.set((*_watching.get(), self))
        try:
            yield
        finally:
            _watching.reset(token)

    def changes(self) -> dict[int, Contents]:
        """The present contents of each entry that has changed."""
        present = ((key, entry, contents_of(entry.thing)) for key, entry in self.entries.items())
        return {
            key: now for key, entry, now in present if key in self._advanced or not same_contents(now, entry.contents)
        }

    def restore(self, keys: Iterable[int]) -> None:
        for key in keys:
            if not is_opaque((entry := self.entries[key]).thing):
                overwrite(entry.thing, entry.contents)


def note_advance(iterator: object) -> None:
    for snapshot in _watching.get():
        if isinstance(iterator, Iterator) and id(iterator) in snapshot.entries:
            snapshot._advanced.add(id(iterator))
