"""Notes all that some code could change, so that its changes can be found, undone and merged."""

from __future__ import annotations

import abc
import contextlib
import contextvars
import dis
import functools
import os
import random
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from eddy._conversion.heap import (
    SCALARS,
    Contents,
    Global,
    contents_of,
    is_container,
    is_opaque,
    is_variable,
    overwrite,
    same,
    same_contents,
)
from eddy._conversion.origin import is_users
from eddy._conversion.source import codes_in
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import TensorArray

_watching: contextvars.ContextVar[tuple[Snapshot, ...]] = contextvars.ContextVar("eddy_snapshots", default=())


class Holder(abc.ABC):
    """An object of Eddy's through which the user's can be reached."""

    __slots__ = ()

    @abc.abstractmethod
    def _held(self) -> Iterable[tuple[str, object]]:
        """Each with its name, or "" for the holder's."""


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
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
    """All that can be reached from some roots, by the names that their code has, short of the insides of libraries.

    Of a library's object, it knows only what converted code reads and writes while it is watching.

    Attributes:
        entries: What can change, by id.
        holds_traced: A tensor can be reached.
        spoiled_by: The name and the object of a change that cannot be undone.
    """

    def __init__(self, roots: Iterable[tuple[str, object]], has_checksums: bool = True) -> None:
        self.entries: dict[int, Entry] = {}
        self.holds_traced = False
        self.spoiled_by: tuple[str, object] | None = None
        self._has_checksums = has_checksums
        self._globals: dict[tuple[int, str], Global] = {}
        # By id, with their names. It keeps them alive, so that no id is used again.
        self._seen: dict[object, tuple[str, object]] = {}
        self._readings: dict[tuple[int, object], tuple[Callable[[], object], object]] = {}
        pending: list[tuple[str, Any, frozenset[str]]] = [(name, root, frozenset()) for name, root in roots]
        for name, thing, attributes in pending:
            key = (id(thing), attributes) if isinstance(thing, types.ModuleType) else id(thing)
            if type(thing) in SCALARS or key in self._seen:
                continue
            self._seen[key] = name, thing
            if isinstance(thing, types.FunctionType) and is_users(thing.__code__):
                of_globals, attributes = names_in(thing.__code__)
                pending += [(each, self._global(thing.__globals__, each), attributes) for each in sorted(of_globals)]
            pending += [(inner or name, each, attributes) for inner, each in self._visit(name, thing, attributes)]

    def _global(self, namespace: dict[str, Any], name: str) -> Global:
        return self._globals.setdefault((id(namespace), name), Global(namespace, name))

    def _visit(self, name: str, thing: Any, attributes: frozenset[str]) -> Iterable[tuple[str, object]]:
        """Notes it if it can change, and returns what it leads to."""
        kind = type(thing)
        if issubclass(kind, Tensor | TensorArray):
            self.holds_traced = True
            return ()
        if issubclass(kind, Holder):
            return list(thing._held())
        if kind is types.FunctionType:
            rest = [("", thing.__defaults__), ("", tuple((thing.__kwdefaults__ or {}).values())), ("", vars(thing))]
            return [*zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True), *rest]
        if kind is types.BuiltinMethodType and isinstance(thing.__self__, types.ModuleType):
            return ()
        if kind in (types.MethodType, types.BuiltinMethodType, staticmethod, classmethod, property):
            return [("", getattr(thing, part, None)) for part in ("__self__", "__func__", "fget", "fset")]
        if kind is functools.partial:
            return [("", (thing.func, *thing.args, *thing.keywords.values()))]
        if issubclass(kind, types.ModuleType):
            return self._visit_module(name, thing, attributes)
        if issubclass(kind, tuple) and kind is not Global:
            return [(f"{name}[{i}]", item) for i, item in enumerate(thing) if type(item) not in SCALARS]
        if is_opaque(thing) and not self._has_checksums:
            return ()
        is_class = issubclass(kind, type)
        if not (is_users(thing) if is_class else is_variable(thing) or is_container(thing) or is_opaque(thing)):
            # A decorator's object, such as a custom_vjp, holds the user's functions.
            held = getattr(thing, "__dict__", {}) if callable(thing) else {}
            return [("", tuple(held.values()))] if "__wrapped__" in held else ()
        self.entries[id(thing)] = Entry(thing, name, contents := contents_of(thing))
        has_items = issubclass(kind, list | dict)
        form = "{0}" if is_variable(thing) else "{0}[{1!r}]" if has_items else "{0}.{1}"
        inner = [(form.format(name, key), item) for key, item in contents.items() if type(item) not in SCALARS]
        inner += [("", vars(thing))] if has_items and hasattr(thing, "__dict__") else []
        return [*inner, *((each.__name__, each) for each in (thing.__bases__ if is_class else [kind]))]

    def _visit_module(self, name: str, module: Any, attributes: frozenset[str]) -> Iterable[tuple[str, object]]:
        if module is random or module is np.random or (module is np and "random" in attributes):
            # Their functions are methods of one hidden generator.
            return [("random", random.random) if module is random else ("np.random", np.random.mtrand._rand)]
        if module is os:
            return [("os.environ", os.environ)] if attributes & {"environ", "getenv"} else []
        used = sorted(attributes & vars(module).keys()) if _is_users_module(module) else []
        return [(f"{name}.{each}", self._global(vars(module), each)) for each in used]

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        token = _watching.set((*_watching.get(), self))
        try:
            yield
        finally:
            _watching.reset(token)

    def changes(self) -> dict[int, Contents]:
        """The present contents of each entry that has changed."""
        present = ((key, entry, contents_of(entry.thing)) for key, entry in self.entries.items())
        return {key: now for key, entry, now in present if not same_contents(now, entry.contents)}

    def has_changed(self) -> bool:
        if self.spoiled_by is not None or self.changes():
            return True
        try:
            return not all(same(read(), value) for read, value in self._readings.values())
        except Exception:
            return True

    def restore(self, keys: Iterable[int]) -> None:
        for key in keys:
            if not is_opaque((entry := self.entries[key]).thing):
                overwrite(entry.thing, entry.contents)

    def _hidden_name(self, owner: object, key: object) -> str | None:
        """If it is from before, and this key of it is in no entry."""
        if isinstance(owner, types.ModuleType):
            return owner.__name__ if _is_users_module(owner) and (id(vars(owner)), key) not in self._globals else None
        is_hidden = id(owner) in self._seen and id(owner) not in self.entries
        return self._seen[id(owner)][0] if is_hidden and not isinstance(owner, _SEEN_THROUGH) else None


_SEEN_THROUGH = (tuple, Tensor, TensorArray, Holder, types.FunctionType)


def _is_users_module(module: types.ModuleType) -> bool:
    return "__file__" in vars(module) and is_users(module)


def note_reading(owner: object, key: object, read: Callable[[], object], value: object) -> None:
    """`read` has given `value`, which is an attribute or an item."""
    if not callable(value) and type(key) in SCALARS:
        for snapshot in _watching.get():
            if (name := snapshot._hidden_name(owner, key)) is not None:
                snapshot._readings.setdefault((id(owner), key), (read, value))
                if type(value) not in SCALARS:
                    snapshot._seen.setdefault(id(value), (f"{name}.{key}", value))


def note_change(thing: object, key: object = None) -> None:
    """An attribute or an item of it is about to be set; or it is an iterator, and may be advanced."""
    for snapshot in _watching.get():
        entry = snapshot.entries.get(id(thing)) if isinstance(thing, Iterator) and is_opaque(thing) else None
        if (name := snapshot._hidden_name(thing, key) if entry is None else entry.name) is not None:
            snapshot.spoiled_by = name, thing
