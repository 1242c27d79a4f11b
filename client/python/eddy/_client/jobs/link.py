"""What a client remembers about one job."""

from __future__ import annotations

import weakref
from dataclasses import dataclass

from eddy._client.connection import Connection
from eddy._client.jobs.status import JobStatus, read_status
from eddy._client.loaded_program import LoadedProgram, load
from eddy._client.transport import Deadline, new_request_id
from eddy._program import Program
from eddy._specs import ArraySpec, Spec, read_spec
from eddy.v1 import training_pb2


@dataclass(frozen=True)
class Definition:
    """The types that a job's contributions must have."""

    inputs: dict[str, Spec | ArraySpec]
    parameters: dict[str, Spec | ArraySpec]
    trained: list[str]
    sparse: frozenset[str]


def _read_definition(message: training_pb2.Job.Definition) -> Definition:
    return Definition(
        inputs={each.name: read_spec(each.type) for each in message.inputs},
        parameters={each.name: read_spec(each.type) for each in message.parameters},
        trained=list(message.trained),
        sparse=frozenset(message.spec.sparse),
    )


class Link:
    """A job's name, and what is fetched for it only once. A `Job` shares it with its snapshots and pipelines."""

    def __init__(
        self, connection: Connection, name: str, definition: training_pb2.Job.Definition | None = None
    ) -> None:
        self.connection = connection
        self.name = name
        self._definition = None if definition is None else _read_definition(definition)
        self._own_program: LoadedProgram | None = None
        self._programs: weakref.WeakKeyDictionary[Program, LoadedProgram] = weakref.WeakKeyDictionary()

    def status(self, deadline: Deadline) -> JobStatus:
        return read_status(
            self.connection.transport.call("GetJob", training_pb2.GetJobRequest(name=self.name), deadline)
        )

    def definition(self, deadline: Deadline) -> Definition:
        if self._definition is None:
            request = training_pb2.GetJobRequest(name=self.name, with_definition=True)
            self._definition = _read_definition(self.connection.transport.call("GetJob", request, deadline).definition)
        return self._definition

    def open_program(self, deadline: Deadline) -> LoadedProgram:
        request = training_pb2.OpenJobProgramRequest(name=self.name, request_id=new_request_id())
        return LoadedProgram(self.connection, self.connection.transport.call("OpenJobProgram", request, deadline))

    def loaded(self, program: Program | None, deadline: Deadline) -> LoadedProgram:
        """A program, or for None the job's own, with no parameters bound. It is kept while its handle is held."""
        loaded = self._own_program if program is None else self._programs.get(program)
        if loaded is not None and loaded.handle in self.connection.keeper.held:
            return loaded
        if program is None:
            loaded = self._own_program = self.open_program(deadline)
        else:
            loaded = self._programs[program] = load(self.connection, program, {}, "", deadline)
        return loaded
