"""The forward and backward halves of a program."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from eddy._client.call import Call, Tier
from eddy._client.connection import Connection, Lease
from eddy._client.export import export_program
from eddy._client.sparse_rows import SparseRows
from eddy._client.stream import Outcome, Stream
from eddy._drawable import Drawable
from eddy._program import Program
from eddy._specs import ArraySpec, Spec, read_spec
from eddy.v1 import service_pb2

if TYPE_CHECKING:
    import graphviz

    from eddy._client.loaded_program import LoadedProgram

_Role: TypeAlias = Literal["input", "output", "middle", "unknown"]

_ROLES: dict[int, _Role] = {
    service_pb2.SavedValue.ROLE_INPUT: "input",
    service_pb2.SavedValue.ROLE_OUTPUT: "output",
    service_pb2.SavedValue.ROLE_MIDDLE: "middle",
}


@dataclass(frozen=True)
class SavedValue:
    """A value that backward needs from forward.

    Attributes:
        name: The name of the backward program's input.
        type: Its type.
        role: Whether it is one of the original program's inputs, one of its outputs, or neither. One from a
            later version is "unknown".
        index: Its position among the forward program's inputs (for an input) or outputs (otherwise).
        sizes_only: It has no elements, and only carries sizes.
        file: The source file that computes it; None for an input.
        line: The line in that file.
    """

    name: str
    type: Spec | ArraySpec
    role: _Role
    index: int
    sizes_only: bool
    file: str | None
    line: int | None


def _read_saved_value(row: service_pb2.SavedValue) -> SavedValue:
    role = _ROLES.get(row.role, "unknown")
    return SavedValue(
        row.name, read_spec(row.type), role, row.index, row.sizes_only, row.file or None, row.line or None
    )


class Split(Drawable):
    """A program's forward and backward, on the server. `LoadedProgram.split` makes one.

    Inputs, `resident`, `tier`, `profile`, `check_numerics` and `timeout` are as for `LoadedProgram.run`. Cotangents are
    a list with one for each output: a value of its type, or None, which adds nothing even where the output's slope is
    infinite.

    Attributes:
        wrt: The inputs whose gradients are computed.
        sparse: Those of them whose gradients come as `SparseRows`.
        memory_budget: The most bytes that forward keeps for backward, or None.
        cotangent_names: For each output, the backward program's input for its cotangent, or None if it can have none.
    """

    def __init__(self, connection: Connection, message: service_pb2.Split, program: LoadedProgram) -> None:
        self._lease = Lease(connection, message.handle)
        self._connection = connection
        self._message = message
        self._program = program
        self._inputs = program.inputs
        self._outputs = program.outputs
        self.wrt = list(message.wrt)
        self.sparse = list(message.sparse)
        self.memory_budget = message.memory_budget if message.HasField("memory_budget") else None
        self.cotangent_names = [name or None for name in message.cotangent_names]

    @property
    def handle(self) -> str:
        return self._lease.handle

    @functools.cached_property
    def saved_values(self) -> list[SavedValue]:
        """What backward needs from forward."""
        rows, token = list(self._message.saved_values), self._message.saved_values_page_token
        while token:
            request = service_pb2.ListSavedValuesRequest(split=self.handle, page_token=token)
            page = self._connection.transport.call("ListSavedValues", request, None)
            rows += page.saved_values
            token = page.next_page_token
        return [_read_saved_value(row) for row in rows]

    @functools.cached_property
    def forward_program(self) -> Program:
        """Takes the original's inputs and parameters, and gives its outputs followed by the middles."""
        return export_program(self._connection, {"forward_of": self.handle}, None)

    @functools.cached_property
    def backward_program(self) -> Program:
        """Takes the saved values and the cotangents, and gives a gradient for each of `wrt`.

        That of each of `sparse` is its rows. Their indices follow the gradients, in the order of `sparse`.
        """
        return export_program(self._connection, {"backward_of": self.handle}, None)

    def forward(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> tuple[tuple[Any, ...], Saved]:
        """Returns the outputs, and what the server keeps for backward."""
        call = Call(self._connection, timeout, resident, tier, profile, check_numerics)
        return self._forwarded(call, call.send("Forward", self._forward_request(call, inputs), changes_state=True))

    def stream_forward(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> Stream:
        """`forward`, with its emits. The stream ends with `outputs` and `saved`."""
        call = Call(self._connection, timeout, resident, tier, profile, check_numerics)

        def finish(results: service_pb2.Results) -> Outcome:
            outputs, saved = self._forwarded(call, results)
            return Outcome(outputs, saved=saved)

        return Stream(call, call.start_stream("Forward", self._forward_request(call, inputs), True), finish)

    def value_and_grad(
        self,
        inputs: Mapping[str, Any] | None = None,
        cotangents: Sequence[Any] | None = None,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Returns the outputs and the gradients, in one round trip. By default output 0 alone has a cotangent, of 1."""
        call = Call(self._connection, timeout, resident, tier, profile, check_numerics)
        return self._differentiated(call, call.send("ValueAndGrad", self._both_request(call, inputs, cotangents)))

    def stream_value_and_grad(
        self,
        inputs: Mapping[str, Any] | None = None,
        cotangents: Sequence[Any] | None = None,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> Stream:
        """`value_and_grad`, with its emits. The stream ends with `outputs` and `gradients`."""
        call = Call(self._connection, timeout, resident, tier, profile, check_numerics)
        responses = call.start_stream("ValueAndGrad", self._both_request(call, inputs, cotangents))
        return Stream(call, responses, lambda results: Outcome(*self._differentiated(call, results)))

    def release(self, *, timeout: float | None = None) -> None:
        """Frees the split now, rather than when it is dropped."""
        self._lease.release(timeout)

    def draw(self) -> graphviz.Digraph:
        """A Graphviz drawing of both halves, with a link for each saved value."""
        from eddy._drawing import draw_split

        return draw_split(self)

    def _count_ops(self) -> int:
        return self._program.op_count

    def __repr__(self) -> str:
        return f"<eddy.Split wrt={self.wrt}>"

    def _forward_request(self, call: Call, inputs: Mapping[str, Any] | None) -> service_pb2.ForwardRequest:
        request = service_pb2.ForwardRequest(split=self._lease.handle)
        call.write_inputs(inputs, self._inputs, request.inputs)
        return request

    def _forwarded(self, call: Call, results: service_pb2.Results) -> tuple[tuple[Any, ...], Saved]:
        saved = Saved(self, results.saved)
        return tuple(call.read(results.outputs)), saved

    def _both_request(
        self, call: Call, inputs: Mapping[str, Any] | None, cotangents: Sequence[Any] | None
    ) -> service_pb2.ValueAndGradRequest:
        request = service_pb2.ValueAndGradRequest()
        request.split = self._lease.handle
        call.write_inputs(inputs, self._inputs, request.inputs)
        if cotangents is not None:
            call.write_cotangents(cotangents, self._outputs, request.cotangents)
        return request

    def _differentiated(self, call: Call, results: service_pb2.Results) -> tuple[tuple[Any, ...], dict[str, Any]]:
        messages = results.outputs[:]
        count = len(messages)
        messages += results.gradients[:]
        if self.sparse:
            messages += results.gradient_indices[:]
        values = call.read(messages)
        gradients = dict(zip(self.wrt, values[count:], strict=False))
        if self.sparse:
            for name, indices in zip(self.sparse, values[-len(self.sparse) :], strict=True):
                gradients[name] = SparseRows(indices, gradients[name])
        return tuple(values[:count]), gradients


class Saved:
    """What one forward keeps on the server, until backward uses it up or it is released or dropped."""

    def __init__(self, split: Split, message: service_pb2.SavedState) -> None:
        self._lease = Lease(split._connection, message.handle)
        self._split = split
        self._nbytes = message.nbytes

    @property
    def handle(self) -> str:
        return self._lease.handle

    @property
    def nbytes(self) -> int:
        """The bytes that it holds now, beyond the forward's inputs and outputs."""
        return self._nbytes

    def backward(
        self,
        cotangents: Sequence[Any],
        retain: bool = False,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Returns the gradients by input name. The state is kept for another backward if `retain`, or on failure."""
        call = Call(self._lease.connection, timeout, resident, tier, profile, check_numerics)
        results = call.send("Backward", self._request(call, cotangents, retain), changes_state=not retain)
        return self._gradients(call, results, retain)

    def stream_backward(
        self,
        cotangents: Sequence[Any],
        retain: bool = False,
        *,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> Stream:
        """`backward`, with its emits. The stream ends with `gradients`."""
        call = Call(self._lease.connection, timeout, resident, tier, profile, check_numerics)
        responses = call.start_stream("Backward", self._request(call, cotangents, retain), changes_state=not retain)
        return Stream(call, responses, lambda results: Outcome(gradients=self._gradients(call, results, retain)))

    def release(self, *, timeout: float | None = None) -> None:
        """Frees the state now."""
        self._lease.release(timeout)
        self._nbytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<eddy.Saved, {self._nbytes} bytes>"

    def _request(self, call: Call, cotangents: Sequence[Any], retain: bool) -> service_pb2.BackwardRequest:
        request = service_pb2.BackwardRequest(saved=self._lease.handle, retain=retain)
        call.write_cotangents(cotangents, self._split._outputs, request.cotangents)
        return request

    def _gradients(self, call: Call, results: service_pb2.Results, retain: bool) -> dict[str, Any]:
        if not retain:
            self._lease.forget()
            self._nbytes = 0
        return self._split._differentiated(call, results)[1]
