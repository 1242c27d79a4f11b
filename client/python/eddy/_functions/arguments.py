"""Sorts a call's arguments into the program's inputs and what stays Python's."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddy._client.host_values import host_tensor, invalid_input
from eddy._client.remote import RemoteTensor
from eddy._conversion.heap import is_container
from eddy._dtypes import Array, as_dtype, float64, int64
from eddy._specs import Spec
from eddy._tracing import trees
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Tensor, TracedNumber


@dataclass(frozen=True)
class _Input:
    name: str
    is_number: bool


class _Kept:
    """Hides a value from `trees`."""

    def __init__(self, value: object) -> None:
        self.value = value


def _identity(value: object) -> Hashable:
    if isinstance(value, float):
        return repr(value)
    if type(value) is tuple:
        return tuple(map(_identity, value))
    return (type(value), value) if isinstance(value, Hashable) and not is_container(value) else id(value)


def _holds_only_numbers(value: object) -> bool:
    return (
        type(value) is list
        and bool(value)
        and all(type(x) in (bool, int, float) or _holds_only_numbers(x) for x in value)
    )


def _array_of(numbers: list[Any], path: str) -> Array:
    try:
        return np.array(numbers)
    except ValueError:
        raise invalid_input(f"the argument {path!r}", "has rows of different lengths; make each one an array") from None


class Arguments:
    """
    Attributes:
        key: Equal for calls that one program serves, so long as nothing that can be reached from `kept` has changed.
        inputs: The program's, by their paths among the arguments, such as "layers.0.weight".
        kept: The rest, with their paths.
    """

    def __init__(
        self, signature: inspect.Signature, static: Collection[str], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.inputs: dict[str, Any] = {}
        self.specs: dict[str, Spec] = {}
        self.kept: list[tuple[str, object]] = []
        self._key: list[object] = [len(args)]
        names = [name for name, each in signature.parameters.items() if each.kind <= each.VAR_POSITIONAL]
        named = [*((names[i] if i < len(names) else f"argument_{i}", x) for i, x in enumerate(args)), *kwargs.items()]
        models = [self._keep(name, x) if name in static else self._sort(name, x) for name, x in named]
        self._models = (tuple(models[: len(args)]), dict(zip(kwargs, models[len(args) :], strict=True)))
        self.key = tuple(self._key)

    def _keep(self, path: str, value: object) -> _Kept:
        self._key.append((path, _identity(value)))
        self.kept.append((path, value))
        return _Kept(value)

    def _sort(self, path: str, value: Any) -> Any:
        if _holds_only_numbers(value):
            value = _array_of(value, path)
        if isinstance(value, dict | tuple | list) or trees.is_record(value):
            items = trees.fields(value) if trees.is_record(value) else value
            pairs = list(items.items() if isinstance(items, dict) else enumerate(items))
            self._key += [path, type(value), tuple(_identity(key) for key, _ in pairs)]
            return trees.with_children(value, [self._sort(f"{path}.{key}", item) for key, item in pairs])
        if isinstance(value, Tensor):
            raise type_error(f"the argument {path!r} is a tensor of a trace that has ended, or of another thread's")
        is_number = type(value) is float or isinstance(value, np.integer)
        if is_number:
            spec = Spec(float64 if type(value) is float else int64)
        elif isinstance(value, RemoteTensor):
            spec = Spec(value.dtype, [None] * len(value.shape))
        elif hasattr(type(value), "__array__") and not isinstance(value, str | bytes):
            value = host_tensor(
                np.asarray(value) if isinstance(value, np.generic) else value, None, f"the argument {path!r}"
            )
            spec = Spec(as_dtype(value.dtype), [None] * value.ndim)
        else:
            return self._keep(path, value)
        while path in self.inputs:
            path += "'"
        self.inputs[path], self.specs[path] = value, spec
        self._key.append((path, spec, is_number))
        return _Input(path, is_number)

    def traced(self, tensors: Mapping[str, Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """New containers, with tensors in the places of the inputs."""

        def stand_in(leaf: _Input | _Kept) -> Any:
            if isinstance(leaf, _Kept):
                return leaf.value
            return TracedNumber(tensors[leaf.name]._value) if leaf.is_number else tensors[leaf.name]

        arguments: tuple[tuple[Any, ...], dict[str, Any]] = trees.rebuild(
            self._models, map(stand_in, trees.leaves(self._models))
        )
        return arguments


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.Signature()
