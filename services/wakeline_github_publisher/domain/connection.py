"""A connection, as it is stored, and what it must satisfy."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from wakeline.publisher.v1.assessment_pb2 import SEVERITY_WARNING
from wakeline.publisher.v1.connection_pb2 import ConnectionSettings, Policy
from wakeline_chassis.errors import InvalidArgument
from wakeline_github_publisher.domain.errors import PermissionsMissing

# A token is asked for these and no more. Comments on a pull request fall under `pull_requests`.
PERMISSIONS = {"checks": "write", "contents": "read", "pull_requests": "write"}


@dataclass(frozen=True, slots=True)
class Connection:
    connection_id: str
    owner: str
    settings: ConnectionSettings
    sealed_credentials: bytes
    app_login: str
    revision: int
    # Of the request that created it, to tell a repeat from a clash.
    digest: bytes
    create_time: datetime

    @property
    def etag(self) -> str:
        return str(self.revision)

    def covers(self, repository_id: int) -> bool:
        return not self.settings.repository_ids or repository_id in self.settings.repository_ids


def check_reviewers(settings: ConnectionSettings) -> None:
    names = [reviewer.name for reviewer in settings.reviewers]
    if len(set(names)) < len(names):
        raise InvalidArgument({"settings.reviewers": "must have different names"})


def check_permissions(granted: Mapping[str, str]) -> None:
    missing = [f"{name}: {level}" for name, level in PERMISSIONS.items() if granted.get(name) not in (level, "write")]
    if missing:
        raise PermissionsMissing(f"The installation lacks these permissions: {', '.join(missing)}.")


def with_defaults(policy: Policy) -> Policy:
    resolved = copy.copy(policy)
    resolved.minimum_severity = policy.minimum_severity or SEVERITY_WARNING
    resolved.passing_score = policy.passing_score or 5
    return resolved
