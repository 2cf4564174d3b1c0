"""Tells whether a repeated write has the same content."""

import hashlib

from google.protobuf.message import Message


def digest(message: Message) -> bytes:
    return hashlib.sha256(message.SerializeToString(deterministic=True)).digest()[:16]
