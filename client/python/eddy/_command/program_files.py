"""Reads and writes programs, as text or protobuf."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from eddy._client.client import Client
from eddy._client.loaded_program import LoadedProgram
from eddy._command.failure import Failure
from eddy._command.model_files import import_model
from eddy._command.options import open_client
from eddy._errors import Error, InvalidArgumentError
from eddy._program import Program
from eddy._replacement import replacing

PROTOBUF_SUFFIXES = (".pb", ".binpb")
PROGRAM_HELP = (
    "PROGRAM is a file in the text form or in protobuf; a model of ONNX (.onnx), PyTorch (.pt2) or Paddle (.json);"
    " - for standard input; or saved:NAME on the server."
)
_SAVED = "saved:"
# The server's name for the file of an op that says no other.
_TEXT = "<text>"
# The key of the field `ir_version`, with which no text starts.
_PROTOBUF_START = b"\x08"


@dataclass(frozen=True)
class OpenProgram:
    """`file` is None for a saved program. `model` is what was imported, from another framework's file."""

    client: Client
    loaded: LoadedProgram
    file: str | None
    model: Program | None = None

    @property
    def parameters(self) -> dict[str, Any]:
        """The values that came with the file."""
        return {} if self.model is None else self.model.parameters

    @property
    def untrained(self) -> set[str]:
        return set() if self.model is None else {*self.model.frozen, *self.model.state}

    def source_file(self, name: str | None) -> str | None:
        return self.file if name == _TEXT and self.file else name


@contextlib.contextmanager
def opened(argument: str, *, to_save: bool = False) -> Iterator[OpenProgram]:
    """Connects and loads. The server's errors, in the block too, are made to name the file."""
    if argument.startswith(_SAVED):
        client = open_client(needs_state=True)
        yield OpenProgram(client, client.open_program(argument.removeprefix(_SAVED)), None)
        return
    file = "<stdin>" if argument == "-" else argument
    model = None if argument == "-" else import_model(Path(argument))
    program = model or _parse(sys.stdin.buffer.read() if argument == "-" else Path(argument).read_bytes(), file)
    client = open_client(needs_state=to_save, may_create_state=to_save)
    try:
        try:
            loaded = client.load(program)
        except InvalidArgumentError as error:
            if _TEXT in str(error):
                raise
            raise Failure(f"{file}{', ' if str(error).startswith('line ') else ': '}{error}") from None
        yield OpenProgram(client, loaded, file, model)
    except Error as error:
        error.args = (str(error).replace(f"{_TEXT}:", f"{file}:"),)
        raise


def _parse(data: bytes, file: str) -> Program | str:
    if data.startswith(_PROTOBUF_START) or Path(file).suffix.lower() in PROTOBUF_SUFFIXES:
        try:
            return Program.from_bytes(data)
        except InvalidArgumentError as error:
            raise Failure(f"{file}: {error}") from None
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Failure(f"{file}, line {line}: this is neither protobuf nor text in UTF-8; save it as that") from None


def write_program(program: Program, path: Path) -> None:
    """As protobuf if the name says so, and otherwise as text."""
    with replacing(path) as file:
        file.write(program.to_bytes() if path.suffix.lower() in PROTOBUF_SUFFIXES else (program.text or "").encode())


program_argument = click.argument("program")
