"""Authorizes a gRPC call against the roles that the method's proto declares."""

from dataclasses import dataclass
from typing import Any, Self

from google.protobuf.descriptor_pb2 import MethodOptions

from wakeline.type.v1 import options_pb2
from wakeline_chassis.errors import PermissionDenied, StartupError
from wakeline_chassis.identity.caller import NOBODY, Caller, Role


@dataclass(frozen=True, slots=True)
class Access:
    method: str
    roles: frozenset[Role]
    is_read: bool

    @classmethod
    def declared_by(cls, method: Any, default_roles: frozenset[Role] = frozenset()) -> Self:
        """Reads a method's allowed roles from its proto. `default_roles` applies only if the proto declares none."""
        options = method.GetOptions()
        roles = frozenset(Role(role) for role in options.Extensions[options_pb2.access].roles if role) or default_roles
        if not roles:
            raise StartupError(f"{method.full_name} does not declare which roles may call it.")
        return cls(method.name, roles, options.idempotency_level == MethodOptions.NO_SIDE_EFFECTS)

    def check(self, caller: Caller) -> None:
        if caller == NOBODY:
            # A caller with no valid role may make a member's reads. They match no rows, and so reveal nothing.
            if not (self.is_read and Role.MEMBER in self.roles):
                raise PermissionDenied(f"{self.method} needs a known role and a tenant, and of a member a user.")
        elif caller.role not in self.roles or (Role.MEMBER not in self.roles and _acts_as_member(caller)):
            allowed = " or ".join(role.name.lower() for role in sorted(self.roles))
            raise PermissionDenied(f"{self.method} needs the role {allowed}, not acting as a member.")


def _acts_as_member(caller: Caller) -> bool:
    """Says whether the caller is a service acting for a member, which may do only what that member could."""
    return caller.role is Role.PLATFORM and not caller.sees_whole_tenant
