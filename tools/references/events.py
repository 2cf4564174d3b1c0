"""Generates the reference page of events."""

from datetime import UTC, datetime
from typing import Any

from tools.references.markdown import Blocks, table
from tools.references.proto_descriptors import Protos, is_event
from wakeline.type.v1 import options_pb2
from wakeline_chassis.events import broker
from wakeline_chassis.events.envelope import Envelope
from wakeline_chassis.services import SERVICES

_INTRODUCTION = f"""\
Events are persistent messages on RabbitMQ's topic exchange `{broker.EXCHANGE}`. The routing key is the event's full
name, and the body is its protobuf encoding. One may arrive more than once, and in any order: recognize a repeat by its
tenant and id."""


def page(protos: Protos) -> Blocks:
    events = [each for file in protos.files for each in file.message_types_by_name.values() if is_event(each)]
    yield from ("# Events", _INTRODUCTION)
    rows = [(f"[`{each.full_name}`](#{each.name.lower()})", _sender(each), _consumers(each)) for each in events]
    yield table(("Event", "From", "Acted on by"), rows)
    yield from ("## The envelope", "CloudEvents 1.0, in the binary mode of its AMQP binding.", _envelope())
    for event in events:
        yield from (f"## {event.name}", protos.comment(event.full_name), protos.fields(event, "events.md"))


def _sender(event: Any) -> str:
    (name,) = (name for name in SERVICES if name.endswith(event.file.package.split(".")[1]))
    return name


def _consumers(event: Any) -> str:
    return ", ".join(event.GetOptions().Extensions[options_pb2.event].consumers) or "Outside subscribers"


def _envelope() -> str:
    envelope = Envelope("TENANT", "ID", "FULL_NAME", b"", "W3C_TRACE_CONTEXT")
    message = envelope.to_amqp("SERVICE", datetime(2026, 3, 1, 12, tzinfo=UTC))
    values = {"content_type": message.content_type, "message_id": message.message_id, **message.headers}
    return table(("Property or header", "Such as"), [(f"`{name}`", f"`{value!s}`") for name, value in values.items()])
