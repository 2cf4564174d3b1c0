"""A session, as it is stored."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from wakeline.history.v1 import session_pb2
from wakeline.history.v1.session_pb2 import SessionSettings
from wakeline_chassis.protobuf import timestamp
from wakeline_session_history.domain.errors import HeadMoved, SessionChanged
from wakeline_session_history.domain.head import Head
from wakeline_session_history.domain.segment_tree import START, Checkpoint
from wakeline_session_history.domain.truncation import shorten

_AUTOMATIC_NAME_CHARACTERS = 80


@dataclass(frozen=True, slots=True)
class Session:
    session_id: str
    owner: str
    name: str
    settings: SessionSettings
    labels: Mapping[str, str]
    create_time: datetime
    update_time: datetime
    # Shared by a session and all that descend from it.
    tree_id: uuid.UUID
    # Where it appends, and the position that this segment goes on from.
    segment_id: uuid.UUID
    base_position: int
    head: Head
    source_session_id: str = ""
    # A fork reaches the transcript that ends here, and its own segments. It reaches nothing else.
    source_checkpoint: Checkpoint = START
    revision: int = 1
    delete_time: datetime | None = None
    # Empty if its owner did.
    created_by: str = ""

    @property
    def etag(self) -> str:
        # The segment's part keeps one session's etag from passing for another's.
        return f"{self.segment_id.hex[:8]}-{self.revision}"

    def expect(self, *, etag: str = "", position: int | None = None, checkpoint_id: str = "") -> None:
        if etag and etag != self.etag:
            raise SessionChanged
        if position is not None and position != self.head.position:
            raise HeadMoved(position, self.head.position)
        if checkpoint_id and checkpoint_id != str(self.head.checkpoint):
            raise HeadMoved(checkpoint_id, str(self.head.checkpoint))

    def changed(self, now: datetime, **changes: Any) -> Self:
        # A transaction that waited for the lock may have begun before the one that held it.
        return replace(self, revision=self.revision + 1, update_time=max(now, self.update_time), **changes)

    def moved_to(self, head: Head, now: datetime) -> Self:
        """In a new segment, because the entries that it leaves keep their positions in the old one."""
        return self.changed(now, segment_id=uuid.uuid4(), base_position=head.position, head=head)

    def deleted(self, now: datetime) -> Self:
        """All that remains is what keeps the id from being used again."""
        return self.changed(
            now, name="", settings=SessionSettings(), labels={}, head=Head(), created_by="", delete_time=now
        )

    def message(self) -> session_pb2.Session:
        preview = self.head.preview
        return session_pb2.Session(
            session_id=self.session_id,
            owner=self.owner,
            name=self.name,
            automatic_name=shorten(" ".join(preview.text.split()), characters=_AUTOMATIC_NAME_CHARACTERS).rstrip(),
            settings=self.settings,
            labels=self.labels,
            etag=self.etag,
            head_position=self.head.position,
            checkpoint_id=str(self.head.checkpoint),
            preview=self.head.preview_message(),
            source_session_id=self.source_session_id,
            source_checkpoint_id=str(self.source_checkpoint),
            created_by=self.created_by,
            create_time=timestamp(self.create_time),
            update_time=timestamp(self.update_time),
        )
