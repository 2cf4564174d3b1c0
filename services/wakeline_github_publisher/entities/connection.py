"""A connection, which binds a GitHub App installation to a tenant, and the webhook deliveries that it receives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from wakeline.publisher.v1 import connection_pb2
from wakeline.publisher.v1.audit_pb2 import DeliveryStatus
from wakeline.publisher.v1.connection_pb2 import CiJob, ConnectionSettings, Reviewer

# The permissions that an installation token is requested with.
PERMISSIONS = {"checks": "write", "contents": "read", "issues": "write", "pull_requests": "write"}
# A replay's token has these, so GitHub itself would refuse a write.
READ_PERMISSIONS = dict.fromkeys(PERMISSIONS, "read")
# Resolving a review thread needs a token with these permissions, which an installation may not have granted.
RESOLVE_THREAD_PERMISSIONS = {"contents": "write", "pull_requests": "write"}
MERGE_QUEUE_PERMISSIONS = {"contents": "read", "merge_queues": "read", "pull_requests": "read"}

# The status of a deleted connection, which the API reports as NOT_FOUND and whose id is never reused. It is negative so
# that it cannot collide with a status that is added to the API.
DELETED = connection_pb2.ConnectionStatus.ValueType(-1)


@dataclass(frozen=True, slots=True)
class Connection:
    connection_id: str
    owner: str
    settings: ConnectionSettings
    sealed_credentials: bytes
    app_login: str
    permissions: Mapping[str, str]
    # The digest of the request that created the connection, to tell a retry from a conflicting request.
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

    @property
    def job(self) -> CiJob | None:
        """The CI job whose token the connection uses, or None if it uses an App."""
        return self.settings.job if self.settings.HasField("job") else None

    def covers(self, repository_id: int) -> bool:
        return not self.settings.repository_ids or repository_id in self.settings.repository_ids

    def reviewer(self, name: str) -> Reviewer | None:
        return next((reviewer for reviewer in self.settings.reviewers if reviewer.name == name), None)


@dataclass(frozen=True, slots=True)
class Delivery:
    delivery_id: str
    connection_id: str
    event: str
    pull_request: str
    # The key that the delivery worker leases. Empty if the delivery needs no processing.
    subject: str
    # The webhook's JSON. It holds users' text, so it is cleared once the delivery has been processed.
    payload: bytes
    status: DeliveryStatus.ValueType
    reason: str
    task_ids: Sequence[str]
    create_time: datetime
    # The GitHub account that the policy refused, if that is the reason for ignoring the webhook.
    person_login: str = ""
    person_id: int = 0
