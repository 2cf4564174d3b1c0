"""Converts Python times to protobuf messages, and hashes messages. None stays None, which leaves a field unset."""

import hashlib
from datetime import UTC, datetime, timedelta

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def timestamp(time: datetime | None) -> Timestamp | None:
    if time is None:
        return None
    message = Timestamp()
    set_time(message, time)
    return message


def set_time(message: Timestamp, time: datetime) -> None:
    """Does what `FromDatetime` does, more quickly. A time without a zone is in UTC."""
    since = (time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH
    message.seconds, message.nanos = since.days * 86_400 + since.seconds, since.microseconds * 1000


def duration(length: timedelta | None) -> Duration | None:
    if length is None:
        return None
    message = Duration()
    message.FromTimedelta(length)
    return message


def digest(message: Message) -> bytes:
    """Hashes a message, so that a repeated write can be checked for the same content."""
    return hashlib.sha256(message.SerializeToString(deterministic=True)).digest()[:16]
