"""Sorts a call's arguments into the program's inputs and what stays Python's."""

from __future__ import annotations

import copy
import enum
import inspect
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np

from eddy._client.host_values import host_tensor, invalid_input
from eddy._client.remote import RemoteTensor
from eddy._conversion.heap import attributes_of, contents_of, is_container, overwrite
from eddy._conversion.operators import ListArgument
from eddy._dtypes import Array, as_dtype, float64, int64
from eddy._specs import Spec
from eddy._tracing import trees
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Tensor, TracedNumber

# Makes an argument, or a part of one, from the program's inputs.
_Maker: TypeAlias = Callable[[Mapping[str, Tensor]], Any]


class Sizes(enum.Enum):
    """Which are static. A function is traced with the first of these that it can do with."""

    NONE = enum.auto()
    # Such arrays are usually weights.
    WITHIN_CONTAINERS = enum.auto()
    ALL = enum.auto()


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
        self.kept: list[tuple[str, object]] = []
        self._specs: dict[str, tuple[Spec, bool]] = {}
        self._key: list[object] = [len(args)]
        names = [name for name, each in signature.parameters.items() if each.kind <= each.VAR_POSITIONAL]
        named = [*((names[i] if i < len(names) else f"argument_{i}", x) for i, x in enumerate(args)), *kwargs.items()]
        makers = [self._keep(name, x) if name in static else self._sort(name, x, False) for name, x in named]
        self._positional, self._named = makers[: len(args)], dict(zip(kwargs, makers[len(args) :], strict=True))
        self.key = tuple(self._key)

    def _keep(self, path: str, value: object) -> _Maker:
        self._key.append((path, _identity(value)))
        self.kept.append((path, value))
        return lambda _: value

    def _container(self, path: str, value: Any) -> _Maker:
        contents = attributes_of(value) if trees.is_record(value) else contents_of(value)
        self._key += [path, type(value), tuple(map(_identity, contents))]
        makers = {key: self._sort(f"{path}.{key}", item, True) for key, item in contents.items()}

        def make(tensors: Mapping[str, Tensor]) -> Any:
            items = {key: maker(tensors) for key, maker in makers.items()}
            if isinstance(value, tuple):
                return trees.with_children(value, list(items.values()))
            overwrite(made := copy.copy(value), items)
            return made

        return make

    def _sort(self, path: str, value: Any, is_within: bool) -> _Maker:
        kind: type[Tensor] = Tensor
        if _holds_only_numbers(value):
            value, kind = _array_of(value, path), ListArgument
        if isinstance(value, dict | tuple | list) or trees.is_record(value):
            return self._container(path, value)
        if isinstance(value, Tensor):
            raise type_error(f"the argument {path!r} is a tensor of a trace that has ended, or of another thread's")
        if type(value) is float or isinstance(value, np.integer):
            spec, kind = Spec(float64 if type(value) is float else int64), TracedNumber
        elif isinstance(value, RemoteTensor):
            spec = Spec(value.dtype, value.shape)
        elif hasattr(type(value), "__array__") and not isinstance(value, str | bytes):
            array = np.asarray(value) if isinstance(value, np.generic) else value
            value = host_tensor(array, None, f"the argument {path!r}")
            spec = Spec(as_dtype(value.dtype), value.shape)
        else:
            return self._keep(path, value)
        while path in self.inputs:
            path += "'"
        self.inputs[path], self._specs[path] = value, (spec, is_within)
        self._key.append((path, spec.dtype, len(spec.shape), kind))
        return lambda tensors: kind(tensors[path]._value)

    def shapes(self, static: Sizes) -> tuple[tuple[int | str | None, ...], ...]:
        return tuple(
            spec.shape if static is Sizes.ALL or (is_within and static is not Sizes.NONE) else (None,) * len(spec.shape)
            for spec, is_within in self._specs.values()
        )

    def specs(self, static: Sizes) -> dict[str, Spec]:
        pairs = zip(self._specs.items(), self.shapes(static), strict=True)
        return {name: Spec(spec.dtype, shape) for (name, (spec, _)), shape in pairs}

    def traced(self, tensors: Mapping[str, Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """New containers, with tensors in the places of the inputs."""
        return tuple(make(tensors) for make in self._positional), {k: make(tensors) for k, make in self._named.items()}


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.Signature()
