"""Traces a model's nodes, one after another."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import onnx
from onnx import AttributeProto

import eddy
from eddy._errors import TraceError, UnsupportedOpsError
from eddy._importing.errors import Unsupported, bad_model, converting
from eddy._tracing.tensor import Tensor
from eddy.onnx import _schemas, _values
from eddy.onnx._model import Body, Call, Function, Initializer, Model
from eddy.onnx._node import Node, Subgraph
from eddy.onnx._rules import RULES
from eddy.onnx._survey import refusal
from eddy.onnx._upgrading import upgraded

# Tracing goes on after a refusal, to find the others. This is the value of what follows from one and has no known type.
MISSING = object()
# A loop that changes a size traces its body again, so each such loop around a graph doubles the work.
_MOST_TRACES = 256


class Blocked(Exception):
    """A graph has an output that is missing."""


class _Attribute(NamedTuple):
    proto: AttributeProto
    subgraph: Subgraph | None = None


@dataclass(frozen=True)
class _Scope:
    """`attributes` are those of the function around, and `callers` the nodes that led to it."""

    values: ChainMap[str, Any]
    opsets: Mapping[str, int]
    attributes: Mapping[str, _Attribute] = field(default_factory=dict)
    callers: tuple[Call, ...] = ()
    # The nodes of a schema's function are not in the file, so all that they do is put down to the node that is.
    is_expansion: bool = False


class Interpreter:
    """Traces one model once.

    Attributes:
        refused: What rules have refused, which `survey` cannot know. A loop's body may be traced more than once.
    """

    def __init__(self, model: Model, initial: Callable[[Initializer], Any], key: Callable[[], Tensor]) -> None:
        self.refused: dict[tuple[Call, ...], str] = {}
        self._model, self._initial, self._key = model, initial, key
        self._trips: list[Tensor] = []
        self._draws = itertools.count()
        self._traces: Counter[tuple[Body, tuple[Call, ...]]] = Counter()

    def run(self, body: Body, inputs: Sequence[Any]) -> list[Any]:
        return self._body(body, inputs, _Scope(ChainMap(), self._model.opsets))

    def _body(self, body: Body, inputs: Sequence[Any], around: _Scope) -> list[Any]:
        values = around.values.new_child({name: self._initial(each) for name, each in body.initializers.items()})
        values.update(zip(body.inputs, inputs, strict=True))
        scope = replace(around, values=values)
        for call in body.calls:
            for name, result in zip(call.proto.output, self._guarded(call, scope), strict=False):
                values[name] = _stand_in(body.types.get(name)) if result is MISSING else result
        outputs = [values[name] for name in body.outputs]
        if any(output is MISSING for output in outputs):
            raise Blocked
        return outputs

    def _guarded(self, call: Call, scope: _Scope) -> Sequence[Any]:
        missing = [MISSING] * len(call.proto.output)
        inputs = [scope.values[name] if name else None for name in call.proto.input]
        refused = refusal(self._model, call, scope.opsets)
        if scope.is_expansion:
            if refused:
                raise Unsupported(f"needs {refused}")
            return self._call(call, inputs, scope)
        if refused or any(value is MISSING for value in inputs):
            return missing
        try:
            with converting(call.title, self._model.file, call.line):
                return self._call(call, inputs, scope)
        except UnsupportedOpsError as error:
            (self.refused[*scope.callers, call],) = error.counts
            if not call.bodies and not call.target[0] and call.target not in self._model.functions:
                schema = onnx.defs.get_schema(call.proto.op_type, scope.opsets[""])
                types = _schemas.inferred_types(schema, call.proto, inputs)
                return [_stand_in(types.get(name)) for name in call.proto.output]
        except Blocked:
            pass
        except TraceError as error:
            raise self._misfit(call, inputs, error) from None
        return missing

    def _misfit(self, call: Call, inputs: Sequence[Any], error: TraceError) -> Exception:
        named = zip(call.proto.input, inputs, strict=True)
        shown = ", ".join(f"{name!r}: {x._value.type}" for name, x in named if isinstance(x, Tensor))
        cause = str(error).removeprefix(f"{error.file}:{error.line}: ")
        return bad_model(
            f"{self._model.file}:{call.line}", f"this {call.title} does not suit its inputs ({shown}): {cause}"
        )

    def _call(self, call: Call, inputs: list[Any], scope: _Scope) -> Sequence[Any]:
        attributes = dict(self._attributes(call, scope))
        count = max((i + 1 for i, name in enumerate(call.proto.output) if name), default=0)
        domain, op, _ = call.target
        if function := self._model.functions.get(call.target):
            results = self._function(function, inputs, attributes, replace(scope, callers=(*scope.callers, call)))
        else:
            version = scope.opsets.get(domain, 1)
            schema = _schemas.find(domain, op, version)
            assert schema is not None
            _schemas.check(schema, inputs, {name: each.proto for name, each in attributes.items()}, count)
            attributes = {each.name: _Attribute(each) for each in _schemas.defaults(schema)} | attributes
            if not domain and op in RULES:
                decoded = {name: self._decoded(each) for name, each in attributes.items()}
                # Split has as many parts as outputs, whether they have names or not.
                count = len(call.proto.output) if op == "Split" else count
                node = Node(op, version, inputs, decoded, count, self._new_key, self._model.producer)
                given = RULES[op](upgraded(node))
                results = list(given) if isinstance(given, tuple | list) else [given]
            else:
                body = _schemas.function_body(schema, version, _resolved(call, inputs, attributes), inputs)
                function = self._model.function(body, scope.opsets)
                results = self._function(function, inputs, attributes, replace(scope, is_expansion=True))
        if len(results) < count:
            raise ValueError(f"it gives {len(results)} outputs, not {count}")
        return results

    def _function(
        self, function: Function, inputs: list[Any], attributes: Mapping[str, _Attribute], scope: _Scope
    ) -> list[Any]:
        if (absent := len(function.body.inputs) - len(inputs)) < 0:
            raise ValueError(f"it cannot have {len(inputs)} inputs")
        attributes = {**{each.name: _Attribute(each) for each in function.defaults}, **attributes}
        inside = replace(scope, values=ChainMap(), opsets=function.opsets, attributes=attributes)
        return self._body(function.body, inputs + [None] * absent, inside)

    def _attributes(self, call: Call, scope: _Scope) -> Iterator[tuple[str, _Attribute]]:
        for proto in call.proto.attribute:
            if proto.ref_attr_name:
                if proto.ref_attr_name in scope.attributes:
                    yield proto.name, scope.attributes[proto.ref_attr_name]
            elif body := call.bodies.get(proto.name):
                taken, given = (
                    [_values.declared(body.types.get(n)) for n in each] for each in (body.inputs, body.outputs)
                )
                ops = [each.title for each in body.calls]
                subgraph = Subgraph(taken, given, ops, functools.partial(self._subgraph, body, scope))
                yield proto.name, _Attribute(proto, subgraph)
            else:
                yield proto.name, _Attribute(proto)

    def _subgraph(self, body: Body, scope: _Scope, inputs: Sequence[Any], trip: Tensor | None) -> list[Any]:
        if len(inputs) != len(body.inputs):
            raise ValueError(f"its graph takes {len(body.inputs)} inputs, not {len(inputs)}")
        self._traces[body, scope.callers] += 1
        if self._traces[body, scope.callers] > _MOST_TRACES and not scope.is_expansion:
            raise bad_model(self._model.file, "its loops that change sizes are nested too deeply")
        with contextlib.ExitStack() as stack:
            if trip is not None:
                self._trips.append(trip)
                stack.callback(self._trips.pop)
            return self._body(body, inputs, scope)

    def _decoded(self, attribute: _Attribute) -> Any:
        proto = attribute.proto
        match proto.type:
            case AttributeProto.GRAPH:
                if attribute.subgraph is None:
                    raise Unsupported("a graph that is the default of a function's attribute")
                return attribute.subgraph
            case AttributeProto.TENSOR:
                return self._model.reader.read(proto.t)
            case AttributeProto.SPARSE_TENSOR:
                return self._model.reader.read(proto.sparse_tensor)
            case AttributeProto.STRING:
                return proto.s.decode()
            case AttributeProto.STRINGS:
                return [each.decode() for each in proto.strings]
        return onnx.helper.get_attribute_value(proto)

    def _new_key(self) -> Tensor:
        return functools.reduce(eddy.random.fold_in, self._trips, eddy.random.fold_in(self._key(), next(self._draws)))


def _stand_in(type: onnx.TypeProto | None) -> Any:
    is_tensor = type is not None and type.HasField("tensor_type")
    tensor = _values.stand_in(_values.declared(type)) if is_tensor else None
    return MISSING if tensor is None else tensor


def _resolved(call: Call, inputs: Sequence[Any], attributes: Mapping[str, _Attribute]) -> onnx.NodeProto:
    """The node, with the attributes that it refers to, and without the inputs that a function's caller left out."""
    names = ["" if value is None else name for name, value in zip(call.proto.input, inputs, strict=True)]
    node = onnx.NodeProto(op_type=call.proto.op_type, domain=call.proto.domain, input=names, output=call.proto.output)
    for name, attribute in attributes.items():
        node.attribute.append(attribute.proto)
        node.attribute[-1].name = name
    return node
