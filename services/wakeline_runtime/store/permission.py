"""An outside agent's request for permission that the profile leaves to a person."""

from dataclasses import dataclass

from wakeline.runtime.v1.execution_pb2 import PERMISSION_ANSWER_UNSPECIFIED, PermissionAnswer


@dataclass(frozen=True, slots=True)
class Permission:
    execution_id: str
    permission_id: str
    run_id: str
    # Unspecified while it waits.
    answer: PermissionAnswer.ValueType = PERMISSION_ANSWER_UNSPECIFIED
