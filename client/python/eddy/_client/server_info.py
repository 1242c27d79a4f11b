"""What a server says about itself, and about its caller."""

from __future__ import annotations

from dataclasses import dataclass

from eddy._client.roles import Role, read_role
from eddy._client.transport import Deadline, Transport
from eddy.v1 import service_pb2, tenants_pb2


@dataclass(frozen=True)
class Quotas:
    """The most that a tenant may have at a time. None is no limit.

    Attributes:
        memory_bytes: Of memory of every kind.
        disk_bytes: In the state folder.
        handles: Programs, splits, saved states, snapshots and remote values.
        jobs: In any state.
        calls: Those that run, wait for a core, or stream.
        run_seconds: For how long one call, or one step of a job, may compute.
    """

    memory_bytes: int | None
    disk_bytes: int | None
    handles: int | None
    jobs: int | None
    calls: int | None
    run_seconds: float | None


@dataclass(frozen=True)
class GroupInfo:
    """The servers that do their jobs together with this one.

    Attributes:
        members: Each as `HOST:PORT`, with the name that its machine gives itself. The first is the leader.
        rank: This server's position among them.
    """

    members: tuple[str, ...]
    rank: int


@dataclass(frozen=True)
class ServerInfo:
    """A server, and the caller's use of it.

    Attributes:
        version: The server's version.
        ir_version: The newest version of the IR that it reads.
        device: What it computes on.
        threads: How many threads it computes with.
        lease_seconds: How long a handle lives without use or renewal.
        memory_used: The bytes that are charged to the caller's tenant.
        memory_limit: The most bytes that may be.
        handle_count: How many handles that tenant holds.
        durable: Whether it has a state folder, in which jobs, data sets and saved programs outlast it.
        tenant: The caller's. On a server that asks for no credentials it is "default".
        role: The caller's: "watch", "run" or "admin"; or for one from a later version, "unknown".
        quotas: The tenant's.
        group: None unless the server is a member of one.
    """

    version: str
    ir_version: int
    device: str
    threads: int
    lease_seconds: float
    memory_used: int
    memory_limit: int
    handle_count: int
    durable: bool
    tenant: str
    role: Role
    quotas: Quotas
    group: GroupInfo | None = None


def _read_quotas(message: tenants_pb2.Quotas) -> Quotas:
    stated = {field.name: value for field, value in message.ListFields()}
    return Quotas(
        memory_bytes=stated.get("memory_bytes"),
        disk_bytes=stated.get("disk_bytes"),
        handles=stated.get("handles"),
        jobs=stated.get("jobs"),
        calls=stated.get("calls"),
        run_seconds=message.run_time.ToNanoseconds() / 1e9 if "run_time" in stated else None,
    )


def _read_group(message: service_pb2.Group) -> GroupInfo:
    return GroupInfo(tuple(f"{member.host}:{member.port}" for member in message.members), message.rank)


def fetch_info(transport: Transport, deadline: Deadline) -> ServerInfo:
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
        durable=info.durable,
        tenant=info.tenant,
        role=read_role(info.role),
        quotas=_read_quotas(info.quotas),
        group=_read_group(info.group) if info.HasField("group") else None,
    )
