"""Runs a Python function once, on stand-ins for its inputs, and records what it does."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from eddy._parameters import flatten, map_named
from eddy._program import Program
from eddy._specs import ArraySpec, Spec, shape_and_depth
from eddy._tracing import trees
from eddy._tracing.graph import Graph
from eddy._tracing.promotion import dtype_of
from eddy._tracing.serialization import serialize
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor_array import unwrap, wrap
from eddy._tracing.value_type import Symbol, ValueType


def trace(
    function: Callable[..., Any],
    inputs: Mapping[str, Spec | ArraySpec] | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
) -> Program:
    """Makes a program of a function. No server is needed.

    Args:
        function: Takes each input and parameter by keyword. It returns one output, or tuples, lists and dicts of them,
            which are flattened. A flat dict's keys name the outputs.
        inputs: The type of each input.
        parameters: Arrays that become `program.parameters`. One that `inputs` does not list is a further input, with
            the array's dtype and shape. They may be nested in dicts and lists of dicts, which the function then
            receives; the program knows them by dotted names, such as "layers.0.weight".
    """
    if inputs is not None and not isinstance(inputs, Mapping):
        raise type_error(f"the inputs must be a dict of name to eddy.Spec, but are {type(inputs).__name__}", "trace")
    specs, nested = dict(inputs or {}), {} if parameters is None else parameters
    arrays = flatten(nested)
    for name in nested:
        if name in specs and name not in arrays:
            raise type_error(f"{name!r} names both an input and a group of parameters", "trace")
    for name, array in arrays.items():
        if name not in specs:
            specs[name] = Spec(dtype_of(array), np.shape(array))
    symbols: dict[str, Symbol] = {}
    graph = Graph([_input_type(name, spec, symbols) for name, spec in specs.items()])
    with graph.inside(graph.body):
        traced = {name: wrap(value) for name, value in zip(specs, graph.body.arguments, strict=True)}
        keywords = {name: value for name, value in traced.items() if name in nested or name not in arrays}
        result = function(**keywords | map_named(lambda name, _: traced[name], nested))
        graph.set_results([unwrap(leaf) for leaf in trees.leaves(result)])
    is_named = isinstance(result, dict) and all(trees.structure(item) == "*" for item in result.values())
    program = Program(serialize(graph, list(specs), list(map(str, result)) if is_named else []), arrays)
    _inherit_roles(program, graph)
    return program


def _inherit_roles(program: Program, graph: Graph) -> None:
    """State whose next value is not returned is frozen instead."""
    outputs = dict(zip(graph.body.results, program.output_names, strict=True))
    for name, value in zip(program.input_names, graph.body.arguments, strict=True):
        if value in graph.keys and name not in program.parameters:
            program.key_input = name
        elif value in graph.frozen and name in program.parameters:
            if (following := graph.next_values.get(value)) in outputs:
                program.state[name] = outputs[following]
            else:
                program.frozen += (name,)


def _input_type(name: object, spec: object, symbols: dict[str, Symbol]) -> ValueType:
    if not isinstance(name, str) or not name:
        raise type_error(f"an input's name must be a string that is not empty, but is {name!r}", "trace")
    if not isinstance(spec, Spec | ArraySpec):
        example = 'eddy.Spec("f32", ["n", 3])'
        raise type_error(f"the input {name!r} needs a type such as {example}, but has {type(spec).__name__}", "trace")
    shape, depth = shape_and_depth(spec)
    dims = tuple(symbols.setdefault(size, Symbol(size)) if isinstance(size, str) else size for size in shape)
    return ValueType(spec.dtype, dims, depth)
