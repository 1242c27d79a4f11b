"""Programs, on the client's side."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from google.protobuf.message import DecodeError

from eddy._drawable import Drawable
from eddy._errors import InvalidArgumentError
from eddy._parameters import flatten
from eddy._skew import client_too_old
from eddy._specs import ArraySpec, Spec, read_spec
from eddy._tracing.graph import current_graph, is_tracing
from eddy._tracing.inlining import conformed_inputs, inline
from eddy._tracing.op_table import IR_VERSION
from eddy._tracing.source_location import value_error
from eddy._tracing.tensor_array import wrap
from eddy.v1 import program_pb2

if TYPE_CHECKING:
    import graphviz


class Program(Drawable):
    """A function from named inputs to outputs, which any server can load. `eddy.trace` makes one.

    Attributes:
        proto: The `eddy.v1.Program` message.
        parameters: Values for some of the inputs, by name, which `Client.load` binds on the server.
        frozen: The names of the parameters that are not trained, such as an imported model's buffers.
        state: For each parameter that changes with every batch, the name of the output that is its next value.
        key_input: The name of the input that is the random key, or None. A job starts from these three.
        text: The text form, for a program that came from a server; otherwise None. See `LoadedProgram.text`.
    """

    def __init__(
        self, proto: program_pb2.Program, parameters: Mapping[str, Any] | None = None, *, text: str | None = None
    ) -> None:
        if not proto.regions or len(proto.input_names) != len(proto.regions[0].arguments):
            # A later version alone is no obstacle: the client reads only the signature, and passes the rest on.
            if proto.ir_version > IR_VERSION:
                raise client_too_old(f"IR version {proto.ir_version}")
            raise InvalidArgumentError("a program needs a body, and one name for each input", reason="INVALID_PROGRAM")
        self.proto = proto
        self.parameters: dict[str, Any] = flatten(parameters or {})
        self.frozen: tuple[str, ...] = ()
        self.state: dict[str, str] = {}
        self.key_input: str | None = None
        self.text = text

    @classmethod
    def from_bytes(cls, data: bytes, parameters: Mapping[str, Any] | None = None) -> Program:
        """Reads a serialised `eddy.v1.Program`."""
        try:
            proto = program_pb2.Program.FromString(data)
        except DecodeError:
            raise InvalidArgumentError("the bytes are not an eddy.v1.Program", reason="INVALID_PROGRAM") from None
        return cls(proto, parameters)

    def to_bytes(self) -> bytes:
        """The serialised `eddy.v1.Program`, which does not hold the parameters' values."""
        return self.proto.SerializeToString(deterministic=True)

    @property
    def input_names(self) -> list[str]:
        return list(self.proto.input_names)

    @property
    def output_names(self) -> list[str]:
        return list(self.proto.output_names) or [f"output_{i}" for i in range(len(self.proto.regions[0].results))]

    @property
    def inputs(self) -> dict[str, Spec | ArraySpec]:
        """The type of each input, parameters included."""
        arguments = zip(self.proto.input_names, self.proto.regions[0].arguments, strict=True)
        try:
            return {name: read_spec(argument.type) for name, argument in arguments}
        except ValueError as error:
            raise InvalidArgumentError(f"an input is malformed: {error}", reason="INVALID_PROGRAM") from None

    def __call__(self, inputs: Mapping[str, Any]) -> tuple[Any, ...]:
        """Runs the program as part of one that is being traced, as to add a loss to it, or to put it in a loop.

        A parameter that `inputs` leaves out becomes a constant. To train it, give `parameters=program.parameters` to
        `eddy.trace`, and pass it on; it then keeps its part in `frozen` and `state`.
        """
        if not is_tracing():
            raise value_error("a program can be called only while another is traced; use client.load(program).run")
        given = self.parameters | flatten(inputs)
        arguments = conformed_inputs(self.inputs, given)
        results = inline(self.proto, list(arguments.values()))
        graph, outputs = current_graph(), dict(zip(self.output_names, results, strict=True))
        graph.frozen.update(arguments[name] for name in (*self.frozen, *self.state))
        graph.next_values.update((arguments[name], outputs[output]) for name, output in self.state.items())
        if self.key_input is not None:
            graph.keys.add(arguments[self.key_input])
        return tuple(map(wrap, results))

    def draw(self) -> graphviz.Digraph:
        """A Graphviz drawing. A notebook shows it, and `.render("name", format="svg")` writes it to a file."""
        from eddy._drawing import draw_program

        return draw_program(self)

    def _count_ops(self) -> int:
        return sum(len(region.ops) for region in self.proto.regions)

    def __repr__(self) -> str:
        return f"<eddy.Program ({', '.join(self.input_names)}) -> ({', '.join(self.output_names)})>"
