"""What a client remembers about one job."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import cast

from eddy._client.connection import Connection
from eddy._client.jobs.status import JobStatus, read_status
from eddy._client.loaded_program import LoadedProgram, load
from eddy._client.trail import Trail
from eddy._client.transport import Deadline, new_request_id
from eddy._errors import from_status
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


def describe(connection: Connection, name: str, deadline: Deadline) -> training_pb2.Job:
    """With its definition, unless the server cannot read the job, and gives an error in its place."""
    request = training_pb2.GetJobRequest(name=name, with_definition=True)
    return cast(training_pb2.Job, connection.transport.call("GetJob", request, deadline))


class Link:
    """A job's name, and what is fetched for it only once. A `Job` shares it with its snapshots and pipelines."""

    def __init__(self, connection: Connection, message: training_pb2.Job) -> None:
        self.connection = connection
        self.name = message.name
        # Types are read at their first use, so that a job with one from a later version can be watched and controlled.
        self._message = message
        self._definition: Definition | None = None
        self._own_program: LoadedProgram | None = None
        self._programs: weakref.WeakKeyDictionary[Program, LoadedProgram] = weakref.WeakKeyDictionary()

    @property
    def trail(self) -> Trail:
        """This thread's."""
        return self.connection.this_thread.trails[self.name]

    def status(self, deadline: Deadline) -> JobStatus:
        return read_status(
            self.connection.transport.call("GetJob", training_pb2.GetJobRequest(name=self.name), deadline)
        )

    def definition(self, deadline: Deadline) -> Definition:
        if self._definition is None:
            message = self._message
            if not message.HasField("definition"):
                message = describe(self.connection, self.name, deadline)
            if not message.HasField("definition"):
                raise from_status(message.error)
            self._definition = _read_definition(message.definition)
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
