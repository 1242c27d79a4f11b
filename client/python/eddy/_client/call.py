"""One call that executes a program: its arguments on the way out, and its results on the way back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from eddy._client.connection import Connection
from eddy._client.host_values import CHUNK_BYTES, host_value, invalid_input, read_value, wire_size, write_value
from eddy._client.remote import RemoteValue, adopt, upload
from eddy._client.transport import Responses, deadline_after, new_request_id
from eddy._specs import ArraySpec, Spec
from eddy.v1 import service_pb2, tensor_pb2


class Call:
    """Holds the remote values that its request names, so it must live until the server has answered."""

    __slots__ = ("_held", "_resident", "_room", "connection", "deadline")

    def __init__(self, connection: Connection, timeout: float | None, resident: bool = False) -> None:
        self.connection = connection
        self.deadline = deadline_after(timeout)
        self._resident = resident
        self._room = CHUNK_BYTES
        self._held: list[RemoteValue] = []

    def _write(self, value: object, spec: Spec | ArraySpec | None, what: str, message: tensor_pb2.Value) -> None:
        if not isinstance(value, RemoteValue):
            host = host_value(value, spec, what)
            size = wire_size(host)
            if size <= self._room:
                self._room -= size
                write_value(host, message)
                return
            value = upload(self.connection, host, spec, self.deadline)
        self._held.append(value)
        message.remote.handle = value._lease.handle

    def write_inputs(
        self, inputs: Mapping[str, Any] | None, specs: Mapping[str, Spec | ArraySpec] | None, messages: Any
    ) -> None:
        """Fills a map of values. Without `specs`, their types are left for the server to check."""
        if inputs is None:
            return
        if not isinstance(inputs, Mapping):
            raise invalid_input("the inputs", f"must be a dict of name to value, but are {type(inputs).__name__}")
        for name, value in inputs.items():
            if specs is not None and name not in specs:
                known = ", ".join(map(repr, specs)) or "none"
                raise invalid_input(f"the input {name!r}", f"is unknown; the program's inputs are {known}")
            self._write(value, specs[name] if specs else None, f"the input {name!r}", messages[name])

    def write_cotangents(self, cotangents: Sequence[Any], specs: Sequence[Spec | ArraySpec], messages: Any) -> None:
        if isinstance(cotangents, np.ndarray) or not isinstance(cotangents, Sequence) or len(cotangents) != len(specs):
            wanted = f"must be a list with one for each of the {len(specs)} outputs, and None where there is none"
            raise invalid_input("the cotangents", wanted)
        for i, (value, spec) in enumerate(zip(cotangents, specs, strict=True)):
            message = messages.add()
            if value is not None:
                self._write(value, spec, f"the cotangent of output {i}", message)

    def _set_options(self, options: service_pb2.CallOptions, changes_state: bool) -> None:
        if self._resident or changes_state:
            options.resident = self._resident
            options.request_id = new_request_id()

    def send(self, method: str, request: Any, changes_state: bool = False) -> service_pb2.Results:
        options = request.options
        self._set_options(options, changes_state)
        results: service_pb2.Results
        results = self.connection.call_with_releases(method, request, options.release, self.deadline)
        return results

    def start_stream(self, method: str, request: Any, changes_state: bool = False) -> Responses:
        self._set_options(request.options, changes_state)
        # Whether a stream was received is known only much later, so releases do not ride on it.
        self.connection.keeper.flush(self.deadline)
        return Responses(self.connection.transport, f"Stream{method}", request, self.deadline)

    def read(self, messages: Iterable[tensor_pb2.Value], is_emit: bool = False) -> list[Any]:
        # Every handle is adopted before the first download, so that all are freed if one fails.
        values = [adopt(self.connection, m.remote) if m.HasField("remote") else read_value(m) for m in messages]
        if self._resident and not is_emit:
            return values
        return [value._fetch(self.deadline) if isinstance(value, RemoteValue) else value for value in values]
