"""Fetches programs from the server. `source` sets one field of ExportProgramRequest's source."""

from collections.abc import Mapping
from typing import Any

from eddy._client.connection import Connection
from eddy._client.transport import Deadline, Responses
from eddy._program import Program
from eddy.v1 import program_pb2
from eddy.v1.service_pb2 import ExportProgramRequest


def _chunks(connection: Connection, source: Mapping[str, Any], form: str, deadline: Deadline) -> Responses:
    return Responses(connection.transport, "ExportProgram", ExportProgramRequest(format=form, **source), deadline)


def export_text(connection: Connection, source: Mapping[str, str], deadline: Deadline) -> str:
    return "".join(chunk.text for chunk in _chunks(connection, source, "FORMAT_TEXT", deadline))


def export_program(connection: Connection, source: Mapping[str, str], deadline: Deadline) -> Program:
    data = b"".join(chunk.data for chunk in _chunks(connection, source, "FORMAT_PROTOBUF", deadline))
    return Program(program_pb2.Program.FromString(data), text=export_text(connection, source, deadline))
