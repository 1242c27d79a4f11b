"""The client of one server."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

from eddy._client.call import Call
from eddy._client.connection import Connection, Lease
from eddy._client.host_values import host_tensor, host_value
from eddy._client.loaded_program import LoadedProgram
from eddy._client.profile import Profile
from eddy._client.remote import RemoteArray, RemoteTensor, upload
from eddy._client.server_process import ServerProcess
from eddy._client.transport import Deadline, Transport, deadline_after, new_request_id
from eddy._dtypes import DTypeLike, as_dtype
from eddy._program import Program
from eddy._specs import ArraySpec
from eddy.v1 import service_pb2


@dataclass(frozen=True)
class ServerInfo:
    """A server, and the caller's use of it.

    Attributes:
        version: The server's version.
        ir_version: The newest version of the IR that it reads.
        device: What it computes on.
        threads: How many threads it computes with.
        lease_seconds: How long a handle lives without use or renewal.
        memory_used: The bytes that are charged to the account that the caller uses, which others may share.
        memory_limit: The most bytes that may be.
        handle_count: How many handles the caller holds.
    """

    version: str
    ir_version: int
    device: str
    threads: int
    lease_seconds: float
    memory_used: int
    memory_limit: int
    handle_count: int


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    threads: int | None = None,
    device: str | None = None,
    memory_limit: int | None = None,
    timeout: float | None = 30.0,
) -> Client:
    """Connects to the server at "host:port", or without one starts a private eddyd that ends with the client.

    Args:
        address: Where the server listens.
        token: Sent with every call, as a bearer token.
        threads: For a private server, how many threads it computes with.
        device: For a private server, "auto", "cpu" or "cuda[:N]".
        memory_limit: For a private server, the most bytes that it may hold.
        timeout: Seconds to wait for the server's first answer.
    """
    settings = {"threads": threads, "device": device, "memory_limit": memory_limit}
    flags = [f"--{name}={value}" for name, value in settings.items() if value is not None]
    if address is not None and flags:
        raise ValueError("threads, device and memory_limit apply only to a private server, so not with an address")
    if token is not None and not (token.isascii() and token.isprintable()):
        raise ValueError("a token must be printable ASCII; does it end in a newline?")
    transport = Transport(ServerProcess(flags) if address is None else address, token)
    try:
        return Client(Connection(transport, _info(transport, deadline_after(timeout)).lease_seconds))
    except BaseException:
        transport.close()
        if transport.server is not None:
            transport.server.stop()
        raise


def _info(transport: Transport, deadline: Deadline) -> ServerInfo:
    info = transport.call("GetServerInfo", service_pb2.GetServerInfoRequest(), deadline)
    return ServerInfo(
        version=info.version,
        ir_version=info.ir_version,
        device=info.device,
        threads=info.threads,
        lease_seconds=info.lease.ToNanoseconds() / 1e9,
        memory_used=info.memory_used,
        memory_limit=info.memory_limit,
        handle_count=info.handle_count,
    )


class Client:
    """A connection to a server, from `eddy.connect`. It and all that comes from it may be shared between threads.

    It renews the leases of what Python still holds, and frees on the server what Python drops.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # A program has one lease, however often it is listed.
        self._programs: weakref.WeakValueDictionary[str, Lease] = weakref.WeakValueDictionary()
        self._programs_lock = threading.Lock()

    @property
    def address(self) -> str:
        """The server's "host:port"."""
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
        call = Call(self._connection, timeout)
        request = service_pb2.LoadProgramRequest(display_name=name, request_id=new_request_id())
        if isinstance(program, str):
            request.text = program
            call.write_inputs(parameters, None, request.parameters)
        elif isinstance(program, Program):
            request.program.CopyFrom(program.proto)
            if values := {**program.parameters, **(parameters or {})}:
                call.write_inputs(values, program.inputs, request.parameters)
        else:
            raise TypeError(f"load takes a Program, as eddy.trace gives, or its text, but got {type(program).__name__}")
        message = self._connection.call_with_releases("LoadProgram", request, request.release, call.deadline)
        return self._loaded(message, owned=True)

    def programs(self, *, timeout: float | None = None) -> list[LoadedProgram]:
        """The caller's programs, oldest first. Dropping one that another client loaded does not free it."""
        deadline = deadline_after(timeout)
        self._connection.keeper.flush(deadline)
        programs, request = [], service_pb2.ListProgramsRequest()
        while True:
            page = self._connection.transport.call("ListPrograms", request, deadline)
            programs += [self._loaded(message, owned=False) for message in page.programs]
            if not page.next_page_token:
                return programs
            request.page_token = page.next_page_token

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
        return _info(self._connection.transport, deadline)

    def close(self) -> None:
        """Frees all that this client holds, cancels its calls, and stops a private server. Repeats do nothing."""
        self._connection.keeper.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<eddy.Client {self.address}>"

    def _loaded(self, message: service_pb2.LoadedProgram, owned: bool) -> LoadedProgram:
        with self._programs_lock:
            lease = self._programs.get(message.handle)
            if lease is None:
                lease = self._programs[message.handle] = Lease(self._connection, message.handle, owned)
            elif owned:
                self._connection.keeper.held[message.handle] = True
        return LoadedProgram(lease, message)
