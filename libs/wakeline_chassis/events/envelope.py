"""Converts events to and from AMQP messages: a protobuf body with CloudEvents binary-mode headers."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import aio_pika
from aio_pika.abc import AbstractIncomingMessage

from wakeline._ids_and_utf8 import is_id

# The pseudo-tenant under which events with no tenant are parked.
UNATTRIBUTED = "_unattributed"


@dataclass(frozen=True, slots=True)
class Envelope:
    tenant: str
    event_id: str
    type: str
    payload: bytes
    traceparent: str = ""
    # When the event happened, by the sender's database clock. Set only on events received from the broker.
    time: datetime | None = None

    def to_amqp(self, source: str, time: datetime) -> aio_pika.Message:
        message = aio_pika.Message(
            self.payload,
            content_type="application/protobuf",
            delivery_mode=aio_pika.DeliveryMode.PERSISTENT,
            message_id=self.event_id,
            headers={
                "cloudEvents_specversion": "1.0",
                "cloudEvents_id": self.event_id,
                "cloudEvents_source": f"/wakeline/{source}",
                "cloudEvents_type": self.type,
                "cloudEvents_time": time.isoformat(),
                "cloudEvents_tenant": self.tenant,
            },
        )
        if self.traceparent:
            message.headers["traceparent"] = self.traceparent
        return message

    @classmethod
    def from_amqp(cls, message: AbstractIncomingMessage) -> Self:
        """Reads an AMQP message, using defaults for bad headers so that even a malformed one can be parked."""

        def header(name: str, otherwise: str) -> str:
            value = message.headers.get(name)
            return value if isinstance(value, str) and is_id(value) else otherwise

        return cls(
            tenant=header("cloudEvents_tenant", UNATTRIBUTED),
            event_id=header("cloudEvents_id", "") or hashlib.sha256(message.body).hexdigest()[:32],
            type=header("cloudEvents_type", "unknown"),
            payload=message.body,
            traceparent=header("traceparent", ""),
            time=_time(header("cloudEvents_time", "")),
        )


def _time(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time if time.tzinfo else None
