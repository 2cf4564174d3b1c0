"""A webhook, as it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from wakeline.publisher.v1.audit_pb2 import DeliveryStatus


@dataclass(frozen=True, slots=True)
class Delivery:
    delivery_id: str
    connection_id: str
    event: str
    pull_request: str
    # What its worker leases. Empty if it needs none.
    subject: str
    # GitHub's JSON. It is dropped once it has been acted on, because it holds users' text.
    payload: bytes
    status: DeliveryStatus.ValueType
    reason: str
    task_ids: Sequence[str]
    create_time: datetime
