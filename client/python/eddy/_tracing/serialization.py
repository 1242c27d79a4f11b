"""Writes a finished graph as protobuf."""

from collections.abc import Sequence
from typing import Any

from eddy._dtypes import as_dtype
from eddy._tracing.graph import Graph, Value
from eddy._tracing.op_table import ATTRIBUTE_KINDS, IR_VERSION
from eddy.v1 import program_pb2

# Tracing makes these on the chance that they are needed, as `x.shape` does for every axis.
_SPECULATIVE = ("constant", "size")


def serialize(graph: Graph, input_names: Sequence[str], output_names: Sequence[str]) -> program_pb2.Program:
    program = program_pb2.Program(ir_version=IR_VERSION, input_names=input_names, output_names=output_names)
    ids: dict[Value, int] = {}
    files: dict[str, int] = {}

    def define(value: Value, definition: program_pb2.Definition) -> None:
        definition.id = ids[value] = len(ids)
        message = definition.type
        message.dtype, message.array_depth = value.type.dtype._wire, value.type.depth
        for dim in value.type.shape:
            if isinstance(dim, int):
                message.sizes.add(fixed=dim)
            else:
                message.sizes.add(name=dim.name if dim else None)

    # The list grows as it is read. Breadth first, a region comes after all whose values it can capture.
    regions = [graph.body]
    for region in regions:
        written = program.regions.add()
        for argument in region.arguments:
            define(argument, written.arguments.add())
        for op in region.ops:
            if op.name in _SPECULATIVE and not op.results[0].used:
                continue
            message = written.ops.add(name=op.name, operands=[ids[operand] for operand in op.operands])
            for result in op.results:
                define(result, message.results.add())
            for name, setting in op.attributes.items():
                _write_attribute(ATTRIBUTE_KINDS[name], setting, message.attributes[name])
            message.regions.extend(range(len(regions), len(regions) + len(op.regions)))
            regions.extend(op.regions)
            message.location.file = files.setdefault(op.location[0], len(files))
            message.location.line = op.location[1]
        written.results.extend(ids[result] for result in region.results)
    program.files.extend(file.encode(errors="backslashreplace").decode() for file in files)
    return program


def _write_attribute(kind: str, setting: Any, message: program_pb2.Attribute) -> None:
    if kind == "ints":
        message.ints_value.SetInParent()
        message.ints_value.values.extend(setting)
    elif kind == "dtype":
        message.dtype_value = setting._wire
    elif kind == "tensor":
        message.tensor_value.dtype = as_dtype(setting.dtype)._wire
        message.tensor_value.shape.extend(setting.shape)
        message.tensor_value.data = setting.tobytes()
    else:
        setattr(message, f"{kind}_value", setting)
