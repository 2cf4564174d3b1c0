"""A stored session, with its concurrency checks and its conversion to the API's message."""

import uuid
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple, Self

from wakeline._replay_sessions import REPLAY_LABEL
from wakeline.history.v1 import session_pb2
from wakeline.history.v1.session_pb2 import SessionSettings
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_chassis.search.words import fold
from wakeline_session_history.domain.errors import HeadMoved, RevisionChanged, SessionChanged
from wakeline_session_history.domain.head_summary import Head, Preview
from wakeline_session_history.domain.segment_tree import START, Checkpoint
from wakeline_session_history.domain.truncation import shorten

_AUTOMATIC_NAME_CHARACTERS = 80


# A tuple, because each append makes two of these, and a frozen dataclass is slow to make.
class Session(NamedTuple):
    session_id: str
    owner: str
    name: str
    settings: SessionSettings
    labels: Mapping[str, str]
    create_time: datetime
    update_time: datetime
    # A session and all its forks, direct or not, have the same tree id.
    tree_id: uuid.UUID
    # The segment that the session appends to, and the position that this segment continues from.
    segment_id: uuid.UUID
    base_position: int
    head: Head
    source_session_id: str = ""
    # A fork reaches the transcript that ends here, and its own segments. It reaches nothing else.
    source_checkpoint: Checkpoint = START
    revision: int = 1
    delete_time: datetime | None = None
    # The user who created the session, or empty if that was its owner.
    created_by: str = ""
    alias: str = ""
    # The start of the first user text that the session did not inherit.
    opening: str = ""

    @property
    def title(self) -> str:
        return self.name or self.opening or _one_line(self.head.preview) or self.alias

    @property
    def keywords(self) -> str:
        """The folded text in which a list's `query` is looked for."""
        return fold(f"{self.session_id} {self.alias} {self.name} {self.opening}")

    @property
    def has_own_user_text(self) -> bool:
        return self.head.preview.position > self.source_checkpoint.position

    @property
    def etag(self) -> str:
        # The segment id keeps one session's etag from matching another's.
        return f"{self.segment_id.hex[:8]}-{self.revision}"

    def check_preconditions(
        self, *, etag: str = "", revision: int = 0, position: int | None = None, checkpoint_id: str = ""
    ) -> None:
        if revision and revision != self.revision:
            raise RevisionChanged(revision, self.revision)
        if etag and etag != self.etag:
            raise SessionChanged
        if position is not None and position != self.head.position:
            raise HeadMoved(position, self.head.position)
        if checkpoint_id and checkpoint_id != str(self.head.checkpoint):
            raise HeadMoved(checkpoint_id, str(self.head.checkpoint))

    def with_changes(self, now: datetime, **changes: Any) -> Self:
        # A transaction that waited for the lock may have begun before the one that held it.
        return self._replace(revision=self.revision + 1, update_time=max(now, self.update_time), **changes)

    def opened_with(self, first: Preview) -> Self:
        return self._replace(opening=_one_line(first))

    def moved_to(self, head: Head, now: datetime) -> Self:
        """Moves the head, for a rewind. It starts a new segment, because the later entries stay in the old one."""
        return self.with_changes(now, segment_id=uuid.uuid4(), base_position=head.position, head=head)

    def deleted(self, now: datetime) -> Self:
        """Returns the session's tombstone, which keeps only what prevents reuse of the id."""
        texts = dict.fromkeys(("name", "created_by", "alias", "opening"), "")
        if REPLAY_LABEL in self.labels:
            # It has no forks that an erasure would have to trace through it, so it need not name another's session.
            texts["source_session_id"] = ""
        return self.with_changes(now, **texts, settings=SessionSettings(), labels={}, head=Head(), delete_time=now)

    def message(self) -> session_pb2.Session:
        return session_pb2.Session(
            session_id=self.session_id,
            owner=self.owner,
            name=self.name,
            automatic_name=_one_line(self.head.preview),
            title=self.title,
            settings=self.settings,
            labels=self.labels,
            etag=self.etag,
            head_position=self.head.position,
            checkpoint_id=str(self.head.checkpoint),
            preview=self.head.preview_message(),
            source_session_id=self.source_session_id,
            source_checkpoint_id=str(self.source_checkpoint),
            created_by=self.created_by,
            alias=self.alias,
            revision=self.revision,
            create_time=timestamp(self.create_time),
            update_time=timestamp(self.update_time),
        )


def _one_line(preview: Preview) -> str:
    return shorten(" ".join(preview.text.split()), characters=_AUTOMATIC_NAME_CHARACTERS).rstrip()


def check_labels(caller: Caller, labels: Mapping[str, str], *, before: Collection[str] = ()) -> None:
    """Refuses a user the label of a replay's sessions, with which they could hide a session from operators."""
    if REPLAY_LABEL in before and REPLAY_LABEL not in labels:
        raise InvalidArgument({"labels": f"must keep {REPLAY_LABEL}, which marks the session as a replay's"})
    if REPLAY_LABEL in labels and REPLAY_LABEL not in before and caller.role is not Role.PLATFORM:
        raise InvalidArgument({"labels": f"has {REPLAY_LABEL}, which is only for the sessions of replays"})
