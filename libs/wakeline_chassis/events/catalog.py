"""Lists every event type, with the service that sends it and the consumers that its proto declares."""

import importlib
from collections.abc import Iterator
from typing import NamedTuple

from wakeline.type.v1 import options_pb2
from wakeline_chassis.services import GITHUB_PUBLISHER, RUNTIME, SESSION_HISTORY, TRAJECTORY, Service

_PACKAGES = {SESSION_HISTORY: "history", TRAJECTORY: "trajectory", GITHUB_PUBLISHER: "publisher", RUNTIME: "runtime"}


class EventType(NamedTuple):
    name: str
    # The full name is also the event's routing key.
    full_name: str
    sender: Service
    consumers: tuple[str, ...]


def event_types() -> Iterator[EventType]:
    for service, package in _PACKAGES.items():
        file = importlib.import_module(f"wakeline.{package}.v1.events_pb2").DESCRIPTOR
        for message in file.message_types_by_name.values():
            options = message.GetOptions()
            if options.HasExtension(options_pb2.event):
                consumers = tuple(options.Extensions[options_pb2.event].consumers)
                yield EventType(message.name, message.full_name, service, consumers)
