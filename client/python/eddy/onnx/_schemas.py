"""What ONNX's schemas say about an op: whether Eddy covers it, and whether a node suits it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import defs

from eddy._dtypes import DType, Kind
from eddy._importing.errors import Unsupported
from eddy._tracing.tensor import Tensor
from eddy.onnx._rules import RULES
from eddy.onnx._values import type_proto

# The rules are written for these. An op that has not changed since an older opset is as good in that.
OLDEST_OPSET, NEWEST_OPSET = 7, 26
# Before that, a Scan has an axis of batches.
_OLDEST_SCAN = 9
_KINDS = {Kind.BOOL: ("bool",), Kind.INTEGER: ("int",), Kind.FLOAT: ("float", "double")}
_INDEX_TYPES, _MOST_AXES = (onnx.TensorProto.INT32, onnx.TensorProto.INT64), 64
_Option = defs.OpSchema.FormalParameterOption


@functools.lru_cache(maxsize=1024)
def find(domain: str, op: str, version: int) -> defs.OpSchema | None:
    """The schema in force, if the op has a rule or a function body. Raises Unsupported for another opset."""
    if not isinstance(domain, str) or not defs.has(op, domain):
        return None
    if not 0 < version < 2**31 or not defs.has(op, version, domain):
        raise Unsupported(f"not in opset {version}")
    schema = defs.get_schema(op, version, domain)
    if not domain and version > defs.onnx_opset_version():
        raise Unsupported(f"opset {version}, which is newer than the onnx package")
    if domain or op not in RULES:
        return schema if _static_versions(schema) or _dependent_versions(schema) else None
    if schema.since_version > NEWEST_OPSET:
        raise Unsupported(f"opset {version}")
    oldest = _OLDEST_SCAN if op == "Scan" else OLDEST_OPSET
    if version < oldest and schema.since_version != defs.get_schema(op, oldest).since_version:
        raise Unsupported(f"opset {version}; onnx.version_converter can bring it to {oldest}")
    return schema


def _static_versions(schema: Any) -> list[int]:
    return list(schema.function_opset_versions)


def _dependent_versions(schema: Any) -> list[int]:
    return list(schema.context_dependent_function_opset_versions)


def function_body(schema: Any, version: int, node: onnx.NodeProto, inputs: Sequence[Any]) -> onnx.FunctionProto:
    """The schema's own definition of a node, whose attributes refer to no others."""
    versions = _static_versions(schema) or _dependent_versions(schema)
    chosen = max((each for each in versions if each <= version), default=min(versions))
    if _static_versions(schema):
        data = schema.get_function_with_opset_version(chosen)
    else:
        types = [type_proto(value).SerializeToString() for value in inputs]
        data = schema.get_context_dependent_function_with_opset_version(chosen, node.SerializeToString(), types)
    if not data:
        raise Unsupported("no function body for these inputs and attributes")
    function = onnx.FunctionProto.FromString(data)
    # It lists even the optional outputs that it leaves out, as the node does.
    made = [name for each in function.node for name in each.output if name]
    function.output[:] = [name if name in made else made[-1] for name in function.output]
    return function


def inferred_types(schema: defs.OpSchema, node: onnx.NodeProto, inputs: Sequence[Any]) -> dict[str, onnx.TypeProto]:
    """Those of a checked node's outputs, as far as ONNX can tell."""
    types = {name: type_proto(value) for name, value in zip(node.input, inputs, strict=True) if name}
    # Inference makes an axis for each element of a shape, however many a file declares.
    shapes = [each.tensor_type.shape.dim for each in types.values() if each.tensor_type.elem_type in _INDEX_TYPES]
    for dims in shapes:
        if len(dims) == 1 and dims[0].dim_value > _MOST_AXES:
            dims[0].Clear()
    try:
        return onnx.shape_inference.infer_node_outputs(schema, node, types)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError):
        return {}


def defaults(schema: defs.OpSchema) -> list[onnx.AttributeProto]:
    return [each.default_value for each in schema.attributes.values() if each.default_value.type]


def check(
    schema: defs.OpSchema, inputs: Sequence[Any], attributes: Mapping[str, onnx.AttributeProto], output_count: int
) -> None:
    """Raises ValueError unless a node suits its schema."""
    if not schema.min_input <= len(inputs) <= schema.max_input:
        raise ValueError(f"it cannot have {len(inputs)} inputs")
    if output_count > schema.max_output:
        raise ValueError(f"it cannot have {output_count} outputs")
    declared: Mapping[str, Any] = schema.attributes
    for name, attribute in attributes.items():
        if name not in declared:
            raise Unsupported(f"attribute {name}")
        if attribute.type != int(declared[name].type):
            raise ValueError(f"its attribute {name!r} must be of type {declared[name].type.name}")
    for name, wanted in declared.items():
        if wanted.required and name not in attributes:
            raise ValueError(f"it lacks the attribute {name!r}")
    _check_inputs(schema, inputs)


def _check_inputs(schema: defs.OpSchema, inputs: Sequence[Any]) -> None:
    """Eddy's functions would promote dtypes that differ, which ONNX never does."""
    formals = schema.inputs
    bound: dict[str, tuple[str, DType]] = {}
    for i, value in enumerate(inputs):
        formal = formals[min(i, len(formals) - 1)]
        if value is None and formal.option != _Option.Optional:
            raise ValueError(f"it lacks the input {formal.name}")
        if not isinstance(value, Tensor):
            continue
        # Only the kind is held to, since exporters use half types in opsets that do not list them.
        if not any(word in allowed for allowed in formal.types for word in _KINDS[value.dtype._kind]):
            raise ValueError(f"its input {formal.name} cannot be {value.dtype}")
        first, dtype = bound.setdefault(formal.type_str, (formal.name, value.dtype))
        if formal.is_homogeneous and dtype is not value.dtype and "(" not in formal.type_str:
            raise ValueError(f"its inputs {first} and {formal.name} must agree, but are {dtype} and {value.dtype}")
