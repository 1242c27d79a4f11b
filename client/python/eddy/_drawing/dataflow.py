"""Draws one program: a node for each op, an edge for each use of a value, and a cluster for each region."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from eddy._drawing.canvas import Canvas
from eddy._drawing.text import Sources, attribute_text, label, listed, small_tensor_text, tooltip, type_text
from eddy._errors import InvalidArgumentError
from eddy._program import Program
from eddy.v1.program_pb2 import Definition, Op, Region

Style: TypeAlias = Mapping[str, str]
# Each item is work that must be done before the next. Regions nest more deeply than Python's calls may.
_Work: TypeAlias = Iterator["_Work"]


def _box(fill: str, line: str, style: str = "filled") -> Style:
    return {"fillcolor": fill, "color": line, "style": style}


_OP = _box("white", "#6b7280")
_EFFECT = {**_OP, "shape": "note"}
_END = _box("#e5e7eb", "#374151", "filled,rounded")
_JOINT = _box("#dbeafe", "#2563eb", "filled,rounded")
_HOLDER = _box("#f0f6ff", "#2563eb", "filled,rounded")
_REGION = _box("white", "#93b4f0", "filled,rounded")
_CAPTURE = {"style": "dashed", "color": "#6b7280"}
_CONTROL = {"color": "#2563eb"}

_REGION_NAMES = {
    "if": ("then", "else"),
    "vjp": ("function",),
    "custom_vjp": ("function", "rule"),
    "custom_gradient": ("rule",),
    "checkpoint": ("recomputed",),
}
# How many of an op's regions give its results, if not all. The others are rules for its gradient.
_YIELDING_REGIONS = {"custom_vjp": 1, "custom_gradient": 0}


class Mark(NamedTuple):
    """Sets an input or an output apart."""

    note: str
    style: Style


class _Value(NamedTuple):
    """Its name, the node that makes it, and that node's depth in regions. A folded constant has no node."""

    name: str
    type: str
    node: str | None
    depth: int


def _malformed(problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"the program cannot be drawn: {problem}", reason="INVALID_PROGRAM")


class Dataflow:
    """One program on a canvas. `draw` fills the attributes.

    Attributes:
        inputs: The node of each input.
        outputs: The node of each output.
    """

    def __init__(self, canvas: Canvas, program: Program) -> None:
        self._canvas = canvas
        self._program = program
        self._sources = Sources(program.proto)
        # By id. Only values that are out of sight share one, so the latest is the right one.
        self._values: dict[int, _Value] = {}
        self._numbers = itertools.count()
        self._unseen_regions = set(range(1, len(program.proto.regions)))
        self._depth = 0
        self._nodes: list[str] = []
        self._edges: list[tuple[str, str, Style]] = []
        self.inputs: list[str] = []
        self.outputs: list[str] = []

    def draw(self, input_marks: Mapping[int, Mark], output_marks: Mapping[int, Mark]) -> None:
        """The marks are by position."""
        program, body = self._program, self._program.proto.regions[0]
        if len(program.output_names) != len(body.results):
            raise _malformed("it needs one name for each output")
        for i, (name, argument) in enumerate(zip(program.input_names, body.arguments, strict=True)):
            note, style = input_marks.get(i, Mark("parameter" if name in program.parameters else "input", {}))
            node = self._node(name, [type_text(argument.type), note], {**_END, **style})
            self._values[argument.id] = _Value(name, type_text(argument.type), node, 0)
            self.inputs.append(node)
        self._canvas.align(self.inputs)
        stack = [self._ops(body)]
        while stack:
            if (inner := next(stack[-1], None)) is None:
                stack.pop()
            else:
                stack.append(inner)
        for i, (name, value) in enumerate(zip(program.output_names, self._find(body.results), strict=True)):
            note, style = output_marks.get(i, Mark("output", {}))
            self.outputs.append(self._node(f"{name} = {value.name}", [value.type, note], {**_END, **style}, [value]))
        self._canvas.align(self.outputs)
        # An edge that is written inside a cluster would pull both its ends in.
        for tail, head, style in self._edges:
            self._canvas.edge(tail, head, **style)

    def _ops(self, region: Region) -> _Work:
        for op in region.ops:
            if op.name == "while" and len(op.regions) == 2:
                yield self._loop(op)
            elif op.regions:
                yield self._holder(op)
            elif not self._fold(op):
                operands, names = self._find(op.operands), [self._new_name() for _ in op.results]
                title = f"{listed(names)} = {_call(op, operands)}" if names else _call(op, operands)
                types = listed(filter(None, (type_text(result.type) for result in op.results)))
                node = self._node(title, [*_settings(op), types], _OP if names else _EFFECT, operands, op)
                for name, result in zip(names, op.results, strict=True):
                    self._values[result.id] = _Value(name, type_text(result.type), node, self._depth)

    def _fold(self, op: Op) -> bool:
        if op.name != "constant" or len(op.results) != 1 or "value" not in op.attributes:
            return False
        if (text := small_tensor_text(op.attributes["value"].tensor_value)) is None:
            return False
        self._values[op.results[0].id] = _Value(text, type_text(op.results[0].type), None, self._depth)
        return True

    def _loop(self, op: Op) -> _Work:
        """The condition and the body share a node for each carried value. Its name does for an edge back."""
        firsts, (condition, body) = self._find(op.operands), map(self._claim, op.regions)
        if {len(condition.arguments), len(body.arguments), len(body.results), len(op.results)} != {len(firsts)}:
            raise _malformed("a loop's operands, arguments and results are not equally many")
        with self._canvas.cluster("while", self._sources.of(op), **_HOLDER):
            self._depth += 1
            carried = [
                self._define(argument, f"starts as {first.name}", op, [first._replace(depth=self._depth)])
                for argument, first in zip(body.arguments, firsts, strict=True)
            ]
            self._canvas.align(state.node for state in carried if state.node)
            with self._canvas.cluster("condition", self._sources.of(op), **_REGION):
                self._values.update(zip((each.id for each in condition.arguments), carried, strict=True))
                yield self._ops(condition)
                self._say("repeat if", self._find(condition.results), op)
            with self._canvas.cluster("body", self._sources.of(op), **_REGION):
                self._values.update(zip((each.id for each in body.arguments), carried, strict=True))
                yield self._ops(body)
                pairs = zip(carried, self._find(body.results), strict=True)
                nexts = [self._say(f"next {state.name} =", [value], op) for state, value in pairs]
                self._canvas.align(nexts)
            self._depth -= 1
            for result, state, node in zip(op.results, carried, nexts, strict=True):
                self._link(node, self._define(result, f"= last {state.name}", op).node, _CONTROL)

    def _holder(self, op: Op) -> _Work:
        """Any other op that has regions."""
        operands, yields = self._find(op.operands), []
        with self._canvas.cluster(op.name, self._sources.of(op), **_HOLDER):
            head = self._node(_call(op, operands), _settings(op), _JOINT, operands, op)
            for i, region in enumerate(map(self._claim, op.regions)):
                with self._canvas.cluster(_region_name(op, i), self._sources.of(op), **_REGION) as cluster:
                    first = len(self._nodes)
                    self._depth += 1
                    for position, argument in enumerate(region.arguments):
                        self._define(argument, f"= argument {position}", op)
                    yield self._ops(region)
                    yields.append(self._say("yield", self._find(region.results), op))
                    self._depth -= 1
                self._link(head, self._nodes[first], {**_CONTROL, "lhead": cluster})
            for position, result in enumerate(op.results):
                value = self._define(result, f"= result {position}", op)
                for source in yields[: _YIELDING_REGIONS.get(op.name)] or [head]:
                    self._link(source, value.node, _CONTROL)

    def _define(self, definition: Definition, meaning: str, op: Op, uses: Sequence[_Value] = ()) -> _Value:
        name, its_type = self._new_name(), type_text(definition.type)
        node = self._node(f"{name} {meaning}", [its_type], _JOINT, uses, op)
        value = self._values[definition.id] = _Value(name, its_type, node, self._depth)
        return value

    def _say(self, words: str, values: Sequence[_Value], op: Op) -> str:
        return self._node(f"{words} {listed(value.name for value in values)}".strip(), [], _JOINT, values, op)

    def _node(
        self, title: str, notes: Sequence[str], style: Style, uses: Sequence[_Value] = (), op: Op | None = None
    ) -> str:
        source = () if op is None else self._sources.of(op)
        node = self._canvas.new_node(label=label(title, *notes), tooltip=tooltip(*(source or [title])), **style)
        self._nodes.append(node)
        for tail, depth in {value.node: value.depth for value in uses}.items():
            self._link(tail, node, _CAPTURE if depth < self._depth else {})
        return node

    def _link(self, tail: str | None, head: str | None, style: Style) -> None:
        if tail is not None and head is not None:
            self._edges.append((tail, head, style))

    def _new_name(self) -> str:
        return f"%{next(self._numbers)}"

    def _find(self, ids: Iterable[int]) -> list[_Value]:
        try:
            return [self._values[each] for each in ids]
        except KeyError as error:
            raise _malformed(f"the value {error} is used before it is defined") from None

    def _claim(self, index: int) -> Region:
        if index not in self._unseen_regions:
            raise _malformed(f"the region {index} is missing, or has two owners")
        self._unseen_regions.remove(index)
        return self._program.proto.regions[index]


def _call(op: Op, operands: Sequence[_Value]) -> str:
    return f"{op.name}({listed(value.name for value in operands)})" if operands else op.name


def _settings(op: Op) -> list[str]:
    if op.name == "constant":
        return []
    settings = ((name, attribute_text(op.attributes[name])) for name in sorted(op.attributes))
    return [f"{name}={text}" for name, text in settings if text != "false"]


def _region_name(op: Op, position: int) -> str:
    names = _REGION_NAMES.get(op.name, ())
    return names[position] if position < len(names) else f"{'case' if op.name == 'switch' else 'region'} {position}"
