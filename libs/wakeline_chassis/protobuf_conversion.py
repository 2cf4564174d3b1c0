"""Converts Python times to protobuf messages, and hashes messages. None stays None, which leaves a field unset."""

import hashlib
from datetime import datetime, timedelta

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp


def timestamp(time: datetime | None) -> Timestamp | None:
    if time is None:
        return None
    message = Timestamp()
    message.FromDatetime(time)
    return message


def duration(length: timedelta | None) -> Duration | None:
    if length is None:
        return None
    message = Duration()
    message.FromTimedelta(length)
    return message


def digest(message: Message) -> bytes:
    """Hashes a message, so that a repeated write can be checked for the same content."""
    return hashlib.sha256(message.SerializeToString(deterministic=True)).digest()[:16]
