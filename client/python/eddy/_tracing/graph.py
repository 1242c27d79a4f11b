"""The program under construction. Each trace has its own, so traces on different threads share nothing."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from eddy._dtypes import Array, int64
from eddy._tracing.op_table import OPS
from eddy._tracing.source_location import shape_error, user_location, value_error
from eddy._tracing.type_rules import infer
from eddy._tracing.value_type import Dim, Symbol, ValueType


class Value:
    """An SSA value.

    Attributes:
        as_size: What an i64[] stands for when it is used as a size, once that is known.
        is_axis_size: It is the result of a `size` op, and so is not negative.
        op: The op that gives it, unless it is an argument.
        size_values: The results of `size` ops on it, by axis.
        provisional: Its dtype is only the default of a Python number in a loop's state, and may give way to another.
    """

    __slots__ = ("as_size", "is_axis_size", "op", "provisional", "region", "size_values", "type", "used")

    def __init__(self, type: ValueType, region: Region) -> None:
        if not type.depth and None in type.shape:
            type = type._replace(shape=tuple(Symbol() if dim is None else dim for dim in type.shape))
        self.type = type
        self.region = region
        self.as_size: Dim = None
        self.is_axis_size = False
        self.op: Op | None = None
        self.size_values: dict[int, Value] = {}
        self.provisional = False
        self.used = False


class Op(NamedTuple):
    name: str
    operands: Sequence[Value]
    results: Sequence[Value]
    attributes: Mapping[str, Any]
    regions: Sequence[Region]
    location: tuple[str, int]


class Region:
    """A sequence of ops. Its values are visible while it is open."""

    def __init__(self, graph: Graph, argument_types: Sequence[ValueType] = ()) -> None:
        self.graph = graph
        self.arguments = [Value(type, self) for type in argument_types]
        self.ops: list[Op] = []
        self.results: Sequence[Value] = ()
        self.is_open = False


_current: contextvars.ContextVar[Graph | None] = contextvars.ContextVar("eddy_graph", default=None)


def is_tracing() -> bool:
    graph = _current.get()
    return graph is not None and graph.body.is_open


def current_graph() -> Graph:
    graph = _current.get()
    if graph is None or not graph.body.is_open:
        raise value_error(
            "Eddy's tensor functions work only inside a function that eddy.trace is tracing, on the same thread, "
            "or one with @eddy.function; use NumPy outside it"
        )
    return graph


class Graph:
    """The body, and what is known about its values.

    Attributes:
        frozen: The values that a program called here took as parameters that are not trained.
        next_values: For those that it took as state, the output that it gave.
        keys: Those that it took as its random key.
    """

    def __init__(self, input_types: Sequence[ValueType]) -> None:
        self.body = Region(self, input_types)
        self.frozen: set[Value] = set()
        self.next_values: dict[Value, Value] = {}
        self.keys: set[Value] = set()
        self._open: list[Region] = []
        self._constants: dict[tuple[object, ...], Value] = {}

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        """Sends new ops to `region`, which is the body or lies directly in the current region."""
        token = _current.set(self)
        self._open.append(region)
        region.is_open = True
        try:
            yield
        finally:
            self._open.pop().is_open = False
            _current.reset(token)

    def use(self, values: Sequence[Value]) -> Sequence[Value]:
        for value in values:
            if value.region.graph is not self:
                raise value_error(f"this {value.type} belongs to another trace; pass it to this one as an input")
            if not value.region.is_open:
                raise value_error(
                    f"this {value.type} was made inside a branch or a loop, or a function that is differentiated or "
                    "checkpointed, and is used outside it; return it from there, or carry it in the loop's state"
                )
            value.used = True
        return values

    def set_results(self, values: Sequence[Value]) -> None:
        self._open[-1].results = self.use(values)

    def add(self, name: str, operands: Sequence[Value], attributes: Mapping[str, Any]) -> Sequence[Value]:
        """Appends an op that has no regions."""
        roles = zip(OPS[name].operands(len(operands)), self.use(operands), strict=True)
        sizes = tuple(_size_for(name, operand) for role, operand in roles if role.kind == "size")
        return self._append(name, operands, infer(name, [o.type for o in operands], sizes, attributes), attributes, ())

    def add_typed(
        self,
        name: str,
        operands: Sequence[Value],
        regions: Sequence[Region],
        types: Sequence[ValueType],
        attributes: Mapping[str, Any] | None = None,
    ) -> Sequence[Value]:
        """Appends an op whose result types the caller has found."""
        return self._append(name, self.use(operands), types, attributes or {}, regions)

    def _append(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[ValueType],
        attributes: Mapping[str, Any],
        regions: Sequence[Region],
    ) -> Sequence[Value]:
        region = self._open[-1]
        results = [Value(type, region) for type in types]
        op = Op(name, operands, results, attributes, regions, user_location())
        region.ops.append(op)
        for result in results:
            result.op = op
        return results

    def constant(self, array: Array) -> Value:
        """A constant with the elements that `array`, of one of Eddy's dtypes, has now."""
        key = (array.dtype, array.shape, array.tobytes())
        value = self._constants.get(key)
        if value is None or not value.region.is_open:
            (value,) = self.add("constant", (), {"value": array.copy()})
            if array.ndim == 0 and value.type.dtype is int64:
                value.as_size = int(array)
            self._constants[key] = value
        return value

    def size(self, tensor: Value, axis: int) -> Value:
        value = tensor.size_values.get(axis)
        if value is None or not value.region.is_open:
            (value,) = self.add("size", (tensor,), {"axis": axis})
            value.as_size, value.is_axis_size = tensor.type.shape[axis], True
            tensor.size_values[axis] = value
        return value

    def find_size(self, symbol: Symbol) -> Value | None:
        """The size that a symbol stands for, if a value that is visible here has it."""
        for region in self._open:
            for value in itertools.chain(region.arguments, *(op.results for op in region.ops)):
                if not value.type.depth and symbol in value.type.shape:
                    return self.size(value, value.type.shape.index(symbol))
                if value.as_size is symbol:
                    return value
        return None

    def named_size(self, name: str) -> Value:
        for argument in self.body.arguments:
            for axis, dim in enumerate(() if argument.type.depth else argument.type.shape):
                if isinstance(dim, Symbol) and dim.name == name:
                    return self.size(argument, axis)
        raise value_error(f"no input tensor has a size named {name!r}")


def _size_for(op: str, operand: Value) -> Dim:
    if operand.as_size is None:
        operand.as_size = Symbol()
    if operand.as_size == -1 and op in ("reshape", "array_new"):
        return None
    if isinstance(operand.as_size, int) and operand.as_size < 0:
        raise shape_error(f"the size {operand.as_size} is negative", op)
    return operand.as_size
