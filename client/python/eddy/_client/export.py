"""Fetches programs from the server. `source` sets one field of ExportProgramRequest's source."""

from collections.abc import Iterator, Mapping
from typing import Any

from eddy._client.connection import Connection
from eddy._client.transport import Deadline, Responses
from eddy._program import Program
from eddy._skew import require_known
from eddy.v1 import program_pb2
from eddy.v1.service_pb2 import ExportProgramRequest


def _chunks(connection: Connection, source: Mapping[str, Any], form: str, deadline: Deadline) -> Iterator[Any]:
    request = ExportProgramRequest(format=form, **source)
    responses = Responses(connection.transport, "ExportProgram", request, deadline)
    try:
        for chunk in responses:
            if not chunk.HasField("chunk"):
                require_known(chunk, "the form of an exported program")
            yield chunk
    finally:
        responses.cancel()


def export_text(connection: Connection, source: Mapping[str, str], deadline: Deadline) -> str:
    return "".join(chunk.text for chunk in _chunks(connection, source, "FORMAT_TEXT", deadline))


def export_program(connection: Connection, source: Mapping[str, str], deadline: Deadline) -> Program:
    data = b"".join(chunk.data for chunk in _chunks(connection, source, "FORMAT_PROTOBUF", deadline))
    return Program(program_pb2.Program.FromString(data), text=export_text(connection, source, deadline))
