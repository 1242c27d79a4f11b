"""Copies a finished program's ops into the graph that is being traced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eddy._dtypes import read_dtype
from eddy._specs import ArraySpec, Spec, read_spec, shape_and_depth
from eddy._tracing.graph import Region, Value, current_graph
from eddy._tracing.promotion import is_literal
from eddy._tracing.sizes import has_shape, operands, require_equal
from eddy._tracing.source_location import located_at, type_error, user_location, value_error
from eddy._tracing.tensor import Size, Tensor, apply
from eddy._tracing.tensor_array import unwrap
from eddy._tracing.value_type import Dim, ValueType
from eddy.v1 import program_pb2


def conformed_inputs(specs: Mapping[str, Spec | ArraySpec], given: Mapping[str, Any]) -> dict[str, Value]:
    """Makes the checks of a call, after which the values provably have the inputs' types."""
    if unknown := [name for name in given if name not in specs]:
        raise type_error(f"the program has no input {unknown[0]!r}; it has {', '.join(map(repr, specs))}")
    if missing := [name for name in specs if name not in given]:
        raise type_error(f"the program needs the input {missing[0]!r}")
    named: dict[str, Size] = {}
    return {name: _conformed(name, spec, given[name], named) for name, spec in specs.items()}


def _conformed(name: str, spec: Spec | ArraySpec, given: Any, named: dict[str, Size]) -> Value:
    value = unwrap(given, spec.dtype if is_literal(given) else None)
    shape, depth = shape_and_depth(spec)
    if not value.type.same_kind(ValueType(spec.dtype, (None,) * len(shape), depth)):
        raise type_error(f"the input {name!r} must be {spec}, but is {value.type}")
    if depth:
        return value
    x, sizes = Tensor(value), []
    for axis, (wanted, size) in enumerate(zip(shape, x.shape, strict=True)):
        sizes.append(named.setdefault(wanted, size) if isinstance(wanted, str) else size if wanted is None else wanted)
        if sizes[-1] is not size:
            require_equal(size, sizes[-1], f"axis {axis} must have the size {wanted}", f"the input {name!r}")
    return value if has_shape(x, sizes) else apply("reshape", x, *operands(sizes))._value


def inline(program: program_pb2.Program, inputs: Sequence[Value]) -> list[Value]:
    """`inputs` must come from `conformed_inputs`."""
    body = program.regions[0]
    names = {
        size.name: dim
        for argument, value in zip(body.arguments, inputs, strict=True)
        for size, dim in zip(argument.type.sizes, value.type.shape, strict=True)
        if size.name and not value.type.depth
    }
    try:
        return _Copier(program, names).copy(body, inputs)
    except (LookupError, RecursionError):
        raise value_error("the program is malformed; loading it on a server will say how") from None


class _Copier:
    def __init__(self, program: program_pb2.Program, names: Mapping[str, Dim]) -> None:
        self._program, self._names = program, names
        self._graph = current_graph()
        self._values: dict[int, Value] = {}

    def copy(self, region: program_pb2.Region, arguments: Sequence[Value]) -> list[Value]:
        self._define(region.arguments, arguments)
        for op in region.ops:
            regions = [self._nested(self._program.regions[index]) for index in op.regions]
            attributes = {name: _read_attribute(message) for name, message in op.attributes.items()}
            types = list(map(self._type, op.results))
            with located_at(*self._location(op)):
                results = self._graph.add_typed(op.name, self._read(op.operands), regions, types, attributes)
            self._define(op.results, results)
        return self._read(region.results)

    def _nested(self, source: program_pb2.Region) -> Region:
        region = Region(self._graph, list(map(self._type, source.arguments)))
        with self._graph.inside(region):
            self._graph.set_results(self.copy(source, region.arguments))
        return region

    def _define(self, definitions: Sequence[program_pb2.Definition], values: Sequence[Value]) -> None:
        self._values.update(zip((definition.id for definition in definitions), values, strict=True))

    def _read(self, ids: Sequence[int]) -> list[Value]:
        return [self._values[each] for each in ids]

    def _type(self, definition: program_pb2.Definition) -> ValueType:
        if not definition.type.dtype:
            raise value_error("the program leaves out its values' types; call `client.load(program).export()` instead")
        spec = read_spec(definition.type)
        shape, depth = shape_and_depth(spec)
        return ValueType(spec.dtype, tuple(self._names.get(s) if isinstance(s, str) else s for s in shape), depth)

    def _location(self, op: program_pb2.Op) -> tuple[str, int]:
        if not op.HasField("location"):
            return user_location()
        return self._program.files[op.location.file], op.location.line


def _read_attribute(message: program_pb2.Attribute) -> Any:
    match kind := message.WhichOneof("kind"):
        case "ints_value":
            return tuple(message.ints_value.values)
        case "dtype_value":
            return read_dtype(message.dtype_value)
        case "tensor_value":
            tensor = message.tensor_value
            return np.frombuffer(tensor.data, read_dtype(tensor.dtype).dtype).reshape(tensor.shape)
        case _:
            return getattr(message, kind or "int_value")
