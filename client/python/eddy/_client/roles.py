"""What a caller, or another tenant, may do."""

from typing import Literal, TypeAlias

from eddy.v1 import tenants_pb2

Role: TypeAlias = Literal["watch", "run", "admin", "unknown"]

ROLES: dict[Role, tenants_pb2.Role] = {
    "watch": tenants_pb2.ROLE_WATCH,
    "run": tenants_pb2.ROLE_RUN,
    "admin": tenants_pb2.ROLE_ADMIN,
}


def read_role(number: int) -> Role:
    return next((name for name, known in ROLES.items() if known == number), "unknown")
