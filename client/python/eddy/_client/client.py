"""The client of one server."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any, Self, cast

from eddy._client import arguments
from eddy._client.connection import Connection
from eddy._client.credentials import TLS, Credentials
from eddy._client.host_values import host_tensor, host_value
from eddy._client.jobs.directory import Directory
from eddy._client.loaded_program import LoadedProgram, SavedProgram, load
from eddy._client.profile import Profile
from eddy._client.remote import RemoteArray, RemoteTensor, upload
from eddy._client.server_info import ServerInfo, fetch_info
from eddy._client.server_process import ServerProcess
from eddy._client.transport import Transport, deadline_after, new_request_id
from eddy._dtypes import DTypeLike, as_dtype
from eddy._program import Program
from eddy._specs import ArraySpec
from eddy.v1 import service_pb2


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    tls: TLS | bool = False,
    allow_plaintext_token: bool = False,
    threads: int | None = None,
    device: str | None = None,
    memory_limit: int | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    timeout: float | None = 30.0,
) -> Client:
    """Connects to the server at "host:port", or without one starts a private eddyd that ends with the client.

    Args:
        address: Where the server listens.
        token: Sent with every call, as a bearer token.
        tls: True for a server with a public certificate, or an `eddy.TLS`.
        allow_plaintext_token: Lets the token go to another machine without TLS.
        threads: For a private server, how many threads it computes with.
        device: For a private server, "auto", "cpu" or "cuda[:N]".
        memory_limit: For a private server, the most bytes that it may hold.
        state_dir: For a private server, the folder in which jobs, data sets and saved programs outlast it. Closing the
            client then waits for the jobs' last checkpoints.
        timeout: Seconds to wait for the server's first answer.
    """
    folder = None if state_dir is None else arguments.text(os.fspath(state_dir), "state_dir")
    settings = {"threads": threads, "device": device, "memory_limit": memory_limit, "state_dir": folder}
    flags = [f"--{name}={value}" for name, value in settings.items() if value is not None]
    if address is not None and flags:
        raise ValueError(
            "threads, device, memory_limit and state_dir apply only to a private server, without an address"
        )
    credentials = Credentials.checked(address, token, tls, allow_plaintext_token)
    target = ServerProcess(flags, is_durable=folder is not None) if address is None else address
    transport = Transport(target, credentials)
    try:
        return Client(Connection(transport, fetch_info(transport, deadline_after(timeout)).lease_seconds))
    except BaseException:
        transport.close()
        if transport.server is not None:
            transport.server.stop()
        raise


class Client(Directory):
    """A connection to a server, from `eddy.connect`. It and all that comes from it may be shared between threads.

    It renews the leases of what Python still holds, and frees on the server what Python drops.
    """

    @property
    def address(self) -> str:
        """The server's "host:port", or for a private one "unix:PATH". Only this user can connect to that."""
        return self._connection.transport.address

    @property
    def last_profile(self) -> Profile | None:
        """That of this thread's last call with `profile=True`. None if there was none, or it has not succeeded."""
        return self._connection.this_thread.profile

    def load(
        self,
        program: Program | str,
        parameters: Mapping[str, Any] | None = None,
        *,
        name: str = "",
        timeout: float | None = None,
    ) -> LoadedProgram:
        """Has the server verify and plan a program.

        Args:
            program: A program, or its text form.
            parameters: Values to bind to inputs, beside and over `program.parameters`. For a text, whose types the
                client does not know, Python ints are i64 and floats f32.
            name: A label for people.
            timeout: Seconds for the whole call.
        """
        if not isinstance(program, Program | str):
            raise TypeError(f"load takes a Program, as eddy.trace gives, or its text, but got {type(program).__name__}")
        values = arguments.flat(parameters, "the parameters")
        if isinstance(program, Program):
            values = {**program.parameters, **values}
        return load(self._connection, program, values, name, deadline_after(timeout))

    def programs(self, *, timeout: float | None = None) -> list[LoadedProgram]:
        """The tenant's programs, oldest first. Dropping one that another client loaded does not free it."""
        deadline = deadline_after(timeout)
        self._connection.keeper.flush(deadline)
        pages = self._connection.transport.pages("ListPrograms", service_pb2.ListProgramsRequest(), deadline)
        return [LoadedProgram(self._connection, message, owned=False) for page in pages for message in page.programs]

    def open_program(self, name: str, *, timeout: float | None = None) -> LoadedProgram:
        """The program that `LoadedProgram.save` kept under this name, with its parameters."""
        request = service_pb2.OpenSavedProgramRequest(
            name=arguments.text(name, "the name"), request_id=new_request_id()
        )
        message = self._connection.transport.call("OpenSavedProgram", request, deadline_after(timeout))
        return LoadedProgram(self._connection, message)

    def saved_programs(self, *, timeout: float | None = None) -> list[SavedProgram]:
        """The tenant's saved programs, by name."""
        request = service_pb2.ListSavedProgramsRequest()
        pages = self._connection.transport.pages("ListSavedPrograms", request, deadline_after(timeout))
        return [SavedProgram(each.name, each.save_time.ToDatetime(UTC)) for page in pages for each in page.programs]

    def delete_saved_program(self, name: str, *, timeout: float | None = None) -> None:
        """Frees the name. What was opened from it stays usable."""
        request = service_pb2.DeleteSavedProgramRequest(
            name=arguments.text(name, "the name"), request_id=new_request_id()
        )
        self._connection.transport.call("DeleteSavedProgram", request, deadline_after(timeout))

    def put(self, value: Any, dtype: DTypeLike | None = None, *, timeout: float | None = None) -> RemoteTensor:
        """Stores a tensor of any size on the server. Python numbers take `dtype`, by default i64 or f32."""
        host = host_tensor(value, None if dtype is None else as_dtype(dtype), "the value")
        return cast(RemoteTensor, upload(self._connection, host, None, deadline_after(timeout)))

    def put_array(self, elements: Sequence[Any], spec: ArraySpec, *, timeout: float | None = None) -> RemoteArray:
        """Stores a list on the server, as the value of a TensorArray."""
        if not isinstance(spec, ArraySpec):
            raise TypeError(f"put_array needs an eddy.ArraySpec, but got {type(spec).__name__}")
        host = host_value(elements, spec, "the value")
        return cast(RemoteArray, upload(self._connection, host, spec, deadline_after(timeout)))

    def info(self, *, timeout: float | None = None) -> ServerInfo:
        """Describes the server, after freeing what has been dropped."""
        deadline = deadline_after(timeout)
        self._connection.keeper.flush(deadline)
        return fetch_info(self._connection.transport, deadline)

    def close(self) -> None:
        """Frees all that this client holds, cancels its calls, and stops a private server. Repeats do nothing."""
        self._connection.keeper.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<eddy.Client {self.address}>"
