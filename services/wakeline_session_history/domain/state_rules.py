"""Validates writes to state, and ties each value of a session's state to a point in its transcript.

A value is recorded with the segment that the session was appending to. The state at a checkpoint is then, for each key,
the last value that was recorded along the path to that checkpoint.
"""

import uuid
from collections.abc import Sequence
from typing import NamedTuple

from wakeline.history.v1.state_pb2 import SharedStateValue, StateValue
from wakeline_chassis.errors import InvalidArgument
from wakeline_session_history.domain.segment_tree import START, Checkpoint, SegmentRange
from wakeline_session_history.domain.session import Session


class PlacedValue(NamedTuple):
    session_id: str
    revision: int
    segment_id: uuid.UUID
    position: int
    key: str
    base_checkpoint_id: str
    value: bytes | None


class StateAt(NamedTuple):
    """Selects a session's state at a checkpoint, by the path to that checkpoint."""

    session_id: str
    ranges: Sequence[SegmentRange]


def validate(state: Sequence[StateValue], shared_state: Sequence[SharedStateValue]) -> None:
    for each in state:
        each.checkpoint_id = each.session_id = ""
    _require_distinct("state", [each.key for each in state])
    _require_distinct("shared_state", [(each.app, each.scope, each.key) for each in shared_state])


def content(written: StateValue | SharedStateValue) -> bytes | None:
    """Returns the value to store, or None if the key is to be removed."""
    return written.value if written.HasField("value") else None


def is_any_at_base(session: Session, values: Sequence[StateValue]) -> bool:
    return session.base_position > 0 and any(_position(session, each) == session.base_position for each in values)


def place(session: Session, values: Sequence[StateValue], base: Checkpoint = START) -> list[PlacedValue]:
    """Gives each state value of a write its position in the transcript. `session` is as that write leaves it.

    `base` is the checkpoint that the session's segment continues from. Only a value at that position needs it.
    """
    placed = []
    for index, each in enumerate(values):
        position, first, last = _position(session, each), session.base_position, session.head.position
        if not first <= position <= last:
            raise InvalidArgument({f"state[{index}].position": f"must be from {first} to {last}"})
        base_id = str(base) if 0 < position == first else ""
        placed.append(
            PlacedValue(
                session.session_id, session.revision, session.segment_id, position, each.key, base_id, content(each)
            )
        )
    return placed


def _position(session: Session, value: StateValue) -> int:
    return value.position if value.HasField("position") else session.head.position


def _require_distinct(field: str, keys: Sequence[object]) -> None:
    seen = set()
    for index, key in enumerate(keys):
        if key in seen:
            raise InvalidArgument({f"{field}[{index}].key": "is repeated in this request"})
        seen.add(key)
