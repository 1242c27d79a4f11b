"""One call that executes a program: its arguments on the way out, and its results on the way back.

A small call takes some 100 microseconds in all, so the usual arguments pass through as little Python as they can.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from eddy._client.arguments import listing
from eddy._client.connection import Connection, Lease
from eddy._client.host_values import (
    CHUNK_BYTES,
    HostValue,
    host_value,
    invalid_input,
    read_tensor,
    read_value,
    wire_size,
    write_plain,
    write_value,
)
from eddy._client.profile import Profile
from eddy._client.remote import RemoteValue, adopt, upload
from eddy._client.transport import Deadline, Responses, deadline_after, new_request_id
from eddy._errors import Error, UnavailableError
from eddy._specs import ArraySpec, Spec
from eddy.v1 import service_pb2, tensor_pb2

Tier: TypeAlias = Literal["interpreted", "compiled"] | None

_TIERS = {"interpreted": service_pb2.CallOptions.TIER_INTERPRETED, "compiled": service_pb2.CallOptions.TIER_COMPILED}
# How often a call uploads again what the server has lost.
_MOST_REPAIRS = 4


@dataclass
class _Upload:
    """A value that the request had no room for, and the part of the request that names it."""

    host: HostValue
    spec: Spec | ArraySpec | None
    message: tensor_pb2.Value
    remote: RemoteValue


class Call:
    """Holds the handles that its request names, so it must live until the server has answered."""

    __slots__ = (
        "_check_numerics",
        "_held",
        "_profile",
        "_repairs",
        "_resident",
        "_room",
        "_tier",
        "connection",
        "deadline",
        "uploads",
    )

    def __init__(
        self,
        connection: Connection,
        timeout: float | None,
        resident: bool = False,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
    ) -> None:
        if tier is not None and not (isinstance(tier, str) and tier in _TIERS):
            raise invalid_input("tier", f"must be None, 'interpreted' or 'compiled', but is {tier!r}")
        self.connection = connection
        self.deadline = None if timeout is None else deadline_after(timeout)
        self._resident = resident
        self._tier = tier
        self._profile = profile
        self._check_numerics = check_numerics
        self._room = CHUNK_BYTES
        # The user's own.
        self._held: list[Lease] = []
        self.uploads: tuple[_Upload, ...] = ()
        self._repairs = 0

    @classmethod
    def until(cls, connection: Connection, deadline: Deadline) -> Call:
        """A call that is one part of what the user asked for."""
        call = cls(connection, None)
        call.deadline = deadline
        return call

    def hold(self, lease: Lease) -> str:
        """The handle, for the request. It is not freed for being dropped while the request is on its way."""
        self._held.append(lease)
        return lease.handle

    def write(self, value: object, spec: Spec | ArraySpec | None, what: str, message: tensor_pb2.Value) -> None:
        """Fills one value, after an upload if the request has no room for it."""
        if not isinstance(value, RemoteValue):
            host = host_value(value, spec, what)
            size = wire_size(host)
            if size <= self._room:
                self._room -= size
                write_value(host, message)
                return
            value = upload(self.connection, host, spec, self.deadline)
            self.uploads += (_Upload(host, spec, message, value),)
        else:
            self.hold(value._lease)
        message.remote.handle = value._lease.handle

    def write_inputs(
        self, inputs: Mapping[str, Any] | None, specs: Mapping[str, Spec | ArraySpec] | None, messages: Any
    ) -> None:
        """Fills a map of values. Without `specs`, their types are left for the server to check."""
        if inputs is None:
            return
        if type(inputs) is not dict and not isinstance(inputs, Mapping):
            raise invalid_input("the inputs", f"must be a dict of name to value, but are {type(inputs).__name__}")
        for name, value in inputs.items():
            spec = None
            if specs is not None and (spec := specs.get(name)) is None:
                raise invalid_input(f"the input {name!r}", f"is unknown; the program's inputs are {listing(specs)}")
            if isinstance(value, RemoteValue):
                messages[name].remote.handle = self.hold(value._lease)
            elif type(spec) is Spec and (size := write_plain(value, spec.dtype, self._room, messages[name])):
                self._room -= size
            else:
                self.write(value, spec, f"the input {name!r}", messages[name])

    def write_cotangents(self, cotangents: Sequence[Any], specs: Sequence[Spec | ArraySpec], messages: Any) -> None:
        if not isinstance(cotangents, (list, Sequence)) or len(cotangents) != len(specs):
            wanted = f"must be a list with one for each of the {len(specs)} outputs, and None where there is none"
            raise invalid_input("the cotangents", wanted)
        for i, value in enumerate(cotangents):
            spec, message = specs[i], messages.add()
            if type(spec) is Spec and (size := write_plain(value, spec.dtype, self._room, message)):
                self._room -= size
            elif value is not None:
                self.write(value, spec, f"the cotangent of output {i}", message)

    def detach(self) -> None:
        """Lets the user change its arrays and release its remote values before the answer. `end` must follow."""
        for each in self.uploads:
            each.host = copy.deepcopy(each.host)
        for lease in self._held:
            lease.pin()

    def end(self) -> None:
        """Lets go of all that a detached call holds."""
        held, self._held, self.uploads = self._held, [], ()
        for lease in held:
            lease.unpin()

    def submit(self, method: str, request: Any) -> Any:
        """Sends a request that names no handle but its values, again if a restart has lost its uploads."""
        while True:
            try:
                return self.connection.call_with_releases(method, request, request.release, self.deadline)
            except Error as refusal:
                if not self.repair(refusal, self.deadline):
                    raise

    def repair(self, refusal: Error, deadline: Deadline) -> bool:
        """Whether a refusal was only for uploads that the server has lost. The request then names new ones."""
        uploads = self.uploads
        if not uploads or refusal.reason != "STALE_HANDLE":
            return False
        users = [lease.handle for lease in self._held]
        request = service_pb2.RenewLeasesRequest(handles=users + [each.remote.handle for each in uploads])
        lost = set(self.connection.transport.call("RenewLeases", request, deadline).unknown_handles)
        if not lost or not lost.isdisjoint(users):
            return False
        self._repairs += 1
        if self._repairs > _MOST_REPAIRS:
            address = self.connection.transport.address
            raise UnavailableError(f"the server at {address} has lost the call's uploads in each attempt")
        for each in uploads:
            if each.remote.handle in lost:
                each.remote = upload(self.connection, each.host, each.spec, deadline)
                each.message.remote.handle = each.remote.handle
        return True

    def _set_options(self, options: service_pb2.CallOptions, changes_state: bool) -> None:
        if self._resident or changes_state:
            options.resident = self._resident
            options.request_id = new_request_id()
        if self._tier is not None:
            options.tier = _TIERS[self._tier]
        if self._profile:
            options.profile = True
            self.connection.this_thread.profile = None
        if self._check_numerics:
            options.check_numerics = True

    def send(self, method: str, request: Any, changes_state: bool = False) -> service_pb2.Results:
        connection = self.connection
        results: service_pb2.Results
        if self._resident or changes_state or self._tier or self._profile or self._check_numerics:
            self._set_options(request.options, changes_state)
        if connection.keeper.dropped:
            results = connection.call_with_releases(method, request, request.options.release, self.deadline)
        else:
            results = connection.transport.call(method, request, self.deadline)
        if self._profile:
            self.read_profile(results)
        return results

    def start_stream(self, method: str, request: Any, changes_state: bool = False) -> Responses:
        self._set_options(request.options, changes_state)
        # Whether a stream was received is known only much later, so releases do not ride on it.
        self.connection.keeper.flush(self.deadline)
        return Responses(self.connection.transport, f"Stream{method}", request, self.deadline)

    def read_profile(self, results: service_pb2.Results) -> Profile | None:
        """The profile, if one was asked for. It also becomes this thread's last."""
        if not self._profile:
            return None
        profile = self.connection.this_thread.profile = Profile(results.profile)
        return profile

    def read(self, messages: Sequence[tensor_pb2.Value], is_emit: bool = False) -> list[Any]:
        values: list[Any] = []
        has_remote = False
        try:
            for message in messages:
                kind = message.WhichOneof("kind")
                if kind == "remote":
                    has_remote = True
                    values.append(adopt(self.connection, message.remote))
                else:
                    values.append(read_tensor(message.tensor) if kind == "tensor" else read_value(message))
        except Error:
            self.connection.keeper.put_back([each.remote.handle for each in messages if each.HasField("remote")])
            raise
        if not has_remote or (self._resident and not is_emit):
            return values
        # Every handle was adopted before the first download, so that all are freed if one fails.
        return [value._fetch(self.deadline) if isinstance(value, RemoteValue) else value for value in values]
