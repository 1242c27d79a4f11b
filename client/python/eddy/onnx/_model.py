"""A model's graphs and functions, checked for names that are defined once and before they are used."""

from __future__ import annotations

import graphlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import onnx
from google.protobuf.message import DecodeError

from eddy._importing import files
from eddy._importing.errors import bad_model
from eddy.onnx._tensors import TensorReader

ModelLike: TypeAlias = onnx.ModelProto | bytes | str | os.PathLike[str]
_DEEPEST = 32


@dataclass(eq=False)
class Initializer:
    name: str
    tensor: onnx.TensorProto | onnx.SparseTensorProto

    @property
    def data_type(self) -> int:
        return (self.tensor if isinstance(self.tensor, onnx.TensorProto) else self.tensor.values).data_type


@dataclass(eq=False)
class Call:
    """A node. Its line is its place among all the nodes of the file, from 1."""

    proto: onnx.NodeProto
    line: int
    bodies: dict[str, Body]

    @property
    def target(self) -> tuple[str, str, str]:
        return _domain(self.proto.domain), self.proto.op_type, self.proto.overload

    @property
    def title(self) -> str:
        domain, op, overload = self.target
        return f"{domain}{'.' if domain else ''}{op}{':' if overload else ''}{overload}"

    def needs(self) -> set[str]:
        return set(filter(None, self.proto.input)).union(*(body.captures() for body in self.bodies.values()))


@dataclass(eq=False)
class Body:
    """A graph, or the nodes of a function. `types` are those that it declares."""

    inputs: list[str]
    outputs: list[str]
    calls: list[Call]
    initializers: dict[str, Initializer] = field(default_factory=dict)
    types: dict[str, onnx.TypeProto] = field(default_factory=dict)
    _captures: set[str] | None = None

    def defined(self) -> set[str]:
        return {*self.inputs, *self.initializers, *(name for call in self.calls for name in call.proto.output)} - {""}

    def used(self) -> set[str]:
        return set(self.outputs).union(*(call.needs() for call in self.calls))

    def captures(self) -> set[str]:
        if self._captures is None:
            self._captures = self.used() - self.defined()
        return self._captures

    def nested(self) -> Iterator[Body]:
        """This one, and all inside it."""
        yield self
        for call in self.calls:
            for body in call.bodies.values():
                yield from body.nested()

    def cut(self, outputs: Sequence[str]) -> Body:
        """The part that these values need."""
        needed, kept = set(outputs), []
        for call in reversed(self.calls):
            if needed.intersection(call.proto.output):
                needed |= call.needs()
                kept.append(call)
        inputs = [name for name in self.inputs if name in needed]
        return Body(inputs, list(outputs), kept[::-1], self.initializers, self.types)


@dataclass(eq=False)
class Function:
    body: Body
    opsets: dict[str, int]
    defaults: Sequence[onnx.AttributeProto]


class Model:
    """A model whose tensors have not been read yet. `file` is its name in messages."""

    def __init__(self, source: ModelLike, folder: str | os.PathLike[str] | None = None) -> None:
        folders = [] if folder is None else [Path(folder).resolve()]
        self.file = "<ONNX model>"
        if isinstance(source, str | os.PathLike):
            self.file, path = os.fspath(source), Path(source)
            source = files.read_bytes(path)
            # In a hub's cache, the model and its data are both links into one other folder.
            folders = folders or [path.parent.resolve(), path.resolve().parent]
        proto = self._decoded(source)
        self._lines = itertools.count(1)
        self.reader = TensorReader(self.file, folders)
        self.producer = proto.producer_name
        self.opsets = _opsets(proto.opset_import)
        self.body = self._closed(self._graph(proto.graph, 0), "the graph")
        self.functions = {
            (_domain(f.domain), f.name, f.overload): self.function(f, self.opsets) for f in proto.functions
        }

    def _decoded(self, source: object) -> onnx.ModelProto:
        if isinstance(source, bytes | bytearray | memoryview):
            files.check_start(self.file, bytes(source[: files.START_BYTES]))
            try:
                source = onnx.ModelProto.FromString(bytes(source))
            except DecodeError:
                raise bad_model(self.file, "it is truncated or damaged, or is not an ONNX model") from None
        if not isinstance(source, onnx.ModelProto):
            raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")
        for part, is_there in (("graph", source.HasField("graph")), ("opset", source.opset_import)):
            if not is_there:
                raise bad_model(self.file, f"it has no {part}, so it is truncated, or is not an ONNX model")
        return source

    def function(self, proto: onnx.FunctionProto, opsets: Mapping[str, int]) -> Function:
        """`opsets` are for the domains that it does not import itself."""
        body = self._ordered(Body(list(proto.input), list(proto.output), self._calls(proto.node, 0)))
        own = _opsets(proto.opset_import)
        return Function(self._closed(body, f"the function {proto.name!r}"), {**opsets, **own}, proto.attribute_proto)

    def _graph(self, proto: onnx.GraphProto, depth: int) -> Body:
        if depth > _DEEPEST:
            raise bad_model(self.file, f"its graphs are nested more than {_DEEPEST} deep")
        stored = [Initializer(tensor.name, tensor) for tensor in proto.initializer]
        stored += [Initializer(tensor.values.name, tensor) for tensor in proto.sparse_initializer]
        self._check_names([each.name for each in stored])
        initializers = {each.name: each for each in stored}
        # An initializer may be listed as an input too, of which it is the default.
        inputs = [each.name for each in proto.input if each.name not in initializers]
        types = {each.name: each.type for each in (*proto.value_info, *proto.output, *proto.input)}
        outputs = [each.name for each in proto.output]
        return self._ordered(Body(inputs, outputs, self._calls(proto.node, depth), initializers, types))

    def _calls(self, nodes: Sequence[onnx.NodeProto], depth: int) -> list[Call]:
        self._check_names({node.op_type for node in nodes})
        return [
            Call(
                node,
                next(self._lines),
                {a.name: self._graph(a.g, depth + 1) for a in node.attribute if a.HasField("g")},
            )
            for node in nodes
        ]

    def _check_names(self, names: Iterable[object]) -> None:
        seen = set()
        for name in names:
            # Protobuf gives bytes for text that is not UTF-8.
            if not isinstance(name, str) or not name:
                raise bad_model(self.file, f"{name!r} is not a name")
            if name in seen:
                raise bad_model(self.file, f"it defines {name!r} twice")
            seen.add(name)

    def _ordered(self, body: Body) -> Body:
        """The format asks for nodes in order, but some tools write them in any."""
        made = [(name, call) for call in body.calls for name in call.proto.output if name]
        self._check_names([*body.inputs, *body.initializers, *(name for name, _ in made)])
        makers = dict(made)
        before = {
            call: [makers[name] for name in sorted(call.needs(), key=str) if name in makers] for call in body.calls
        }
        if any(maker.line >= call.line for call in before for maker in before[call]):
            try:
                body.calls = list(graphlib.TopologicalSorter(before).static_order())
            except graphlib.CycleError as error:
                call = error.args[1][0]
                raise bad_model(f"{self.file}:{call.line}", f"this {call.title!r} depends on its own result") from None
        return body

    def _closed(self, body: Body, what: str) -> Body:
        if missing := sorted(map(repr, body.captures())):
            cause = f"{what} uses {', '.join(missing[:10])}, which no input, initializer or node gives"
            raise bad_model(self.file, cause)
        return body


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}
