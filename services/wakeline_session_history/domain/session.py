"""A session, as it is stored."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from wakeline.history.v1.session_pb2 import SessionSettings


@dataclass(frozen=True, slots=True)
class Session:
    session_id: str
    owner: str
    name: str
    settings: SessionSettings
    labels: Mapping[str, str]
    # Of the request that created it, to tell a repeat from a clash.
    digest: bytes
    # Entries belong to a segment, not to a session, so that two sessions can share a prefix without a copy.
    segment_id: uuid.UUID
    head_position: int
    create_time: datetime
    update_time: datetime

    def checkpoint_id(self, position: int) -> str:
        return f"{self.segment_id.hex}.{position}"
