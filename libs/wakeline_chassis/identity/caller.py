"""An authenticated caller's tenant, role and user, and the rules for whose data it may see."""

import enum
import math
from dataclasses import dataclass, field

from wakeline.type.v1 import options_pb2
from wakeline_chassis.errors import InvalidArgument


class Role(enum.IntEnum):
    MEMBER = options_pb2.ROLE_MEMBER
    OPERATOR = options_pb2.ROLE_OPERATOR
    PLATFORM = options_pb2.ROLE_PLATFORM
    RUN = options_pb2.ROLE_RUN


@dataclass(frozen=True, slots=True)
class Caller:
    tenant: str
    role: Role
    user: str = ""
    run_id: str = ""
    # When the caller's token expires, in seconds since 1970.
    expires_at: float = field(default=math.inf, compare=False)

    @property
    def sees_whole_tenant(self) -> bool:
        return self.role is Role.OPERATOR or (self.role is Role.PLATFORM and not self.user)

    def sees(self, owner: str) -> bool:
        return self.sees_whole_tenant or owner == self.user

    def user_other_than(self, owner: str) -> str:
        """Returns the user to record as acting on the owner's data, or "" for the owner or a service."""
        return "" if self.user == owner else self.user

    def owner_for(self, named: str, field: str = "owner") -> str:
        """Returns the owner for a new record: the named user, or else the caller. A member can name only themselves."""
        owner = named or self.user
        if not owner:
            raise InvalidArgument({field: "is required when the caller is not a user"})
        if not self.sees(owner):
            raise InvalidArgument({field: "must be the calling member"})
        return owner


# The caller for a token with an unknown role, no tenant, or a member but no user. No row has an empty tenant.
NOBODY = Caller(tenant="", role=Role.MEMBER)


def service_caller(tenant: str) -> Caller:
    """Returns the caller as which a service does its own background work in a tenant."""
    return Caller(tenant, Role.PLATFORM)
