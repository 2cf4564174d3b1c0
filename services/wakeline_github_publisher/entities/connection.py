"""A connection, as it is stored, and what it must satisfy."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from wakeline.publisher.v1 import connection_pb2
from wakeline.publisher.v1.connection_pb2 import ConnectionSettings, Reviewer
from wakeline_chassis.errors import InvalidArgument
from wakeline_github_publisher.connections.policy import check_reviewer
from wakeline_github_publisher.errors import PermissionsMissing

# A token is asked for these and no more.
PERMISSIONS = {"checks": "write", "contents": "read", "issues": "write", "pull_requests": "write"}
# But for the one that resolves a thread, where the installation allows it.
TO_RESOLVE_THREADS = {"contents": "write", "pull_requests": "write"}
# So that a page of connections fits in one response.
MAX_SETTINGS_BYTES = 256 * 1024

# Stored, and never shown: a deleted connection is NOT_FOUND, and its id is not used again. It is negative so that no
# status that is added to the API can collide with it.
DELETED = connection_pb2.ConnectionStatus.ValueType(-1)


@dataclass(frozen=True, slots=True)
class Connection:
    connection_id: str
    owner: str
    settings: ConnectionSettings
    sealed_credentials: bytes
    app_login: str
    permissions: Mapping[str, str]
    # Of the request that created it, to tell a repeat from a clash.
    digest: bytes
    create_time: datetime
    # Failed webhooks from before this time have been fetched again.
    recovered_time: datetime
    status: connection_pb2.ConnectionStatus.ValueType = connection_pb2.CONNECTION_STATUS_ACTIVE
    revision: int = 1
    generation: int = 1

    @property
    def etag(self) -> str:
        return str(self.revision)

    @property
    def is_active(self) -> bool:
        return self.status == connection_pb2.CONNECTION_STATUS_ACTIVE

    @property
    def is_deleted(self) -> bool:
        return self.status == DELETED

    def covers(self, repository_id: int) -> bool:
        return not self.settings.repository_ids or repository_id in self.settings.repository_ids

    def reviewer(self, name: str) -> Reviewer | None:
        return next((reviewer for reviewer in self.settings.reviewers if reviewer.name == name), None)


def check_settings(settings: ConnectionSettings) -> None:
    if settings.ByteSize() > MAX_SETTINGS_BYTES:
        raise InvalidArgument(
            {"settings": f"has {settings.ByteSize():,} bytes, and the limit is {MAX_SETTINGS_BYTES:,}"}
        )
    if len({reviewer.name for reviewer in settings.reviewers}) < len(settings.reviewers):
        raise InvalidArgument({"settings.reviewers": "must have different names"})
    for index, reviewer in enumerate(settings.reviewers):
        check_reviewer(reviewer, f"settings.reviewers[{index}]")


def keep_revisions(settings: ConnectionSettings, before: Connection | None) -> list[Reviewer]:
    """Gives each unchanged reviewer the revision that it had, and returns the others, which have none yet."""
    changed = []
    for reviewer in settings.reviewers:
        old = before.reviewer(reviewer.name) if before else None
        reviewer.revision = old.revision if old else 0
        if reviewer != old:
            reviewer.revision = 0
            changed.append(reviewer)
    return changed


def names_same_installation(one: ConnectionSettings, other: ConnectionSettings) -> bool:
    return (one.api_url, one.app_id, one.installation_id) == (other.api_url, other.app_id, other.installation_id)


def check_permissions(granted: Mapping[str, str]) -> None:
    missing = [f"{name}: {level}" for name, level in PERMISSIONS.items() if granted.get(name) not in (level, "write")]
    if missing:
        raise PermissionsMissing(f"The installation lacks these permissions: {', '.join(missing)}.")
