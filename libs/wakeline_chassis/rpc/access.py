"""Who may call a method, as its proto declares."""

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
    def declared_by(cls, method: Any, stated: frozenset[Role] = frozenset()) -> Self:
        """`stated` stands in only where the proto is silent, and so can never widen what it says."""
        options = method.GetOptions()
        roles = frozenset(Role(role) for role in options.Extensions[options_pb2.access].roles if role) or stated
        if not roles:
            raise StartupError(f"{method.full_name} does not declare which roles may call it.")
        return cls(method.name, roles, options.idempotency_level == MethodOptions.NO_SIDE_EFFECTS)

    def check(self, caller: Caller) -> None:
        if caller == NOBODY:
            # Where a member could read, nobody finds nothing, and learns no more than that.
            if not (self.is_read and Role.MEMBER in self.roles):
                raise PermissionDenied(f"{self.method} needs a known role and a tenant, and of a member a user.")
        elif caller.role not in self.roles or (Role.MEMBER not in self.roles and _narrowed(caller)):
            allowed = " or ".join(role.name.lower() for role in sorted(self.roles))
            raise PermissionDenied(f"{self.method} needs the role {allowed}, not acting as a member.")


def _narrowed(caller: Caller) -> bool:
    """A service that acts for a member must not be able to do on their behalf what they could not."""
    return caller.role is Role.PLATFORM and not caller.sees_whole_tenant
