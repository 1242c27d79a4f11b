"""A program on the server."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from eddy._client import arguments
from eddy._client.call import Call, Tier
from eddy._client.connection import Connection
from eddy._client.export import export_program, export_text
from eddy._client.split import Split
from eddy._client.stream import Outcome, Stream
from eddy._client.transport import Deadline, deadline_after, new_request_id
from eddy._drawable import Drawable
from eddy._program import Program
from eddy._specs import ArraySpec, Spec, read_spec
from eddy.v1 import service_pb2

if TYPE_CHECKING:
    import graphviz


@dataclass(frozen=True)
class SavedProgram:
    """What `LoadedProgram.save` has kept, and `Client.open_program` opens."""

    name: str
    save_time: datetime


class LoadedProgram(Drawable):
    """A program that the server has verified and planned. `Client.load` makes one, and dropping that frees it.

    Its splits hold it too.

    Attributes:
        name: The label that it was loaded with.
        output_names: The name of each output.
        parameter_names: The inputs that were bound at load.
        op_count: The number of its ops.
    """

    def __init__(self, connection: Connection, message: service_pb2.LoadedProgram, owned: bool = True) -> None:
        self._lease = connection.lease_program(message.handle, owned)
        self._connection = connection
        # Types are read at their first use, so that one from a later version does not fail a whole list of programs.
        self._message = message
        self._inputs: dict[str, Spec | ArraySpec] | None = None
        self.name = message.display_name
        self.output_names = [each.name for each in message.outputs]
        self.parameter_names = list(message.parameter_names)
        self.op_count = message.op_count

    @property
    def handle(self) -> str:
        return self._lease.handle

    @property
    def input_names(self) -> list[str]:
        return [each.name for each in self._message.inputs]

    @property
    def inputs(self) -> dict[str, Spec | ArraySpec]:
        """The type of each input, parameters included."""
        if self._inputs is None:
            self._inputs = {each.name: read_spec(each.type) for each in self._message.inputs}
        return self._inputs

    @functools.cached_property
    def outputs(self) -> list[Spec | ArraySpec]:
        """The type of each output, as the server inferred it."""
        return [read_spec(each.type) for each in self._message.outputs]

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> tuple[Any, ...]:
        """Runs the program and returns its outputs: a NumPy array for each tensor, and a list for each array.

        Args:
            inputs: A value for each input that is not a parameter, and for any parameter to override: a remote value,
                an array of the input's dtype, or Python numbers, which take that dtype. An array's is a list.
            resident: Leaves the results on the server, and returns remote values.
            tier: "compiled" waits until all that the call runs is compiled, and "interpreted" uses no compiled code.
                None uses what has been compiled in the background by now. Only the bits of a NaN may differ.
            profile: Times each op, which slows small ones. `Client.last_profile` then has the figures.
            check_numerics: Fails at the first NaN or new infinity, with the reason NOT_FINITE, and names its op, source
                line and trips. It slows the call, and does not change the results.
            timeout: Seconds for the whole call, transfers included, after which the server stops too.
        """
        call = Call(self._connection, timeout, resident, tier, profile, check_numerics)
        return tuple(call.read(call.send("Run", self._request(call, inputs)).outputs[:]))

    def stream(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> Stream:
        """`run`, with its emits. The stream ends with `outputs`."""
        call = Call(self._connection, timeout, resident, tier, profile, check_numerics)
        responses = call.start_stream("Run", self._request(call, inputs))
        return Stream(call, responses, lambda results: Outcome(tuple(call.read(results.outputs))))

    def split(
        self,
        wrt: str | Iterable[str],
        memory_budget: int | None = None,
        *,
        sparse: str | Iterable[str] = (),
        timeout: float | None = None,
    ) -> Split:
        """Derives forward and backward.

        Args:
            wrt: The inputs or parameters whose gradients are wanted.
            memory_budget: The most bytes to keep for backward. What does not fit is computed again. If no way fits,
                forward raises `ResourceExhaustedError`, and says how many it needs.
            sparse: Those of `wrt` whose gradients come as `SparseRows`.
            timeout: Seconds for the call.
        """
        # A type from a later version must fail before the server makes a handle.
        _ = self.inputs, self.outputs
        request = service_pb2.SplitProgramRequest(
            program=self.handle,
            wrt=arguments.names(wrt, "wrt"),
            memory_budget=arguments.memory_budget(memory_budget),
            sparse=arguments.names(sparse, "sparse"),
            request_id=new_request_id(),
        )
        message = self._connection.call_with_releases("SplitProgram", request, request.release, deadline_after(timeout))
        return Split(self._connection, message, self)

    def text(self, *, timeout: float | None = None) -> str:
        """The text form, which `Client.load` also takes."""
        return export_text(self._connection, {"program": self.handle}, deadline_after(timeout))

    def export(self, *, timeout: float | None = None) -> Program:
        """The program, without its parameters' values."""
        return export_program(self._connection, {"program": self.handle}, deadline_after(timeout))

    def save(self, name: str, overwrite: bool = False, *, timeout: float | None = None) -> None:
        """Keeps the program and its parameters under a name. With a state folder, they outlast the server."""
        request = service_pb2.SaveProgramRequest(
            program=self.handle, name=arguments.text(name, "the name"), overwrite=overwrite, request_id=new_request_id()
        )
        self._connection.transport.call("SaveProgram", request, deadline_after(timeout))

    def delete(self, *, timeout: float | None = None) -> None:
        """Frees the program now. Calls under way finish, and its splits stay usable."""
        request = service_pb2.DeleteProgramRequest(program=self.handle, request_id=new_request_id())
        self._connection.transport.call("DeleteProgram", request, deadline_after(timeout))
        self._lease.forget()

    def draw(self) -> graphviz.Digraph:
        """A Graphviz drawing, as `Program.draw` gives."""
        return self.export().draw()

    def _count_ops(self) -> int:
        return self.op_count

    def __repr__(self) -> str:
        label = f" {self.name!r}" if self.name else ""
        return f"<eddy.LoadedProgram{label} ({', '.join(self.input_names)}) -> ({', '.join(self.output_names)})>"

    def _request(self, call: Call, inputs: Mapping[str, Any] | None) -> service_pb2.RunRequest:
        request = service_pb2.RunRequest()
        request.program = call.hold(self._lease)
        # A property, even a cached one, would slow each call.
        call.write_inputs(inputs, self._inputs or self.inputs, request.inputs)
        return request


def load(
    connection: Connection, program: Program | str, parameters: Mapping[str, Any], name: str, deadline: Deadline
) -> LoadedProgram:
    """Binds `parameters` alone, and not those of the program."""
    call = Call.until(connection, deadline)
    request = service_pb2.LoadProgramRequest(display_name=name, request_id=new_request_id())
    if isinstance(program, str):
        request.text = program
        call.write_inputs(parameters, None, request.parameters)
    else:
        request.program.CopyFrom(program.proto)
        if parameters:
            call.write_inputs(parameters, program.inputs, request.parameters)
    return LoadedProgram(connection, call.submit("LoadProgram", request))
